//! The credential plugins that the user's kuberc allows. kubectl refuses to run any other, and so do we.

use std::{
    env, fs, io,
    path::{Path, PathBuf},
};

use serde::Deserialize;

use crate::failure::{Failure, Result};

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Preference {
    credential_plugin_policy: Option<String>,
    credential_plugin_allowlist: Option<Vec<Allowed>>,
}

/// kubectl 1.35 has `name`, and later versions `command`.
#[derive(Deserialize)]
struct Allowed {
    name: Option<String>,
    command: Option<String>,
}

/// `flag` is the value of `--kuberc`. A file that cannot be understood allows nothing.
pub fn check(command: &str, flag: Option<&Path>) -> Result<()> {
    let variable = env::var_os("KUBERC").filter(|value| !value.is_empty());
    let is_off = env::var("KUBECTL_KUBERC").is_ok_and(|value| value.eq_ignore_ascii_case("false"));
    if is_off || (flag.is_none() && variable.as_ref().is_some_and(|value| value == "off")) {
        return Ok(());
    }
    let named = flag.map(Path::to_owned).or(variable.map(PathBuf::from));
    let Some(path) = named.clone().or_else(|| Some(env::home_dir()?.join(".kube/kuberc"))) else { return Ok(()) };
    let verdict = match fs::read_to_string(&path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound && named.is_none() => Ok(()),
        Err(error) => Err(error.to_string()),
        Ok(text) => allows(&text, command),
    };
    verdict.map_err(|why| {
        Failure::Input(format!("the credential plugin {command:?} is not allowed by {}: {why}", path.display()))
    })
}

fn allows(kuberc: &str, command: &str) -> Result<(), String> {
    let documents: Vec<Option<Preference>> = serde_saphyr::from_multiple(kuberc)
        .map_err(|error| error.to_string().lines().next().unwrap_or_default().to_owned())?;
    for Preference { credential_plugin_policy: policy, credential_plugin_allowlist: list } in
        documents.into_iter().flatten()
    {
        let is_it = |allowed: &Allowed| {
            let mut names = allowed.command.iter().chain(&allowed.name);
            names.any(|name| name == command || locate(name).is_some_and(|path| Some(path) == locate(command)))
        };
        match (policy.as_deref().unwrap_or_default(), list) {
            ("" | "AllowAll", None) => {}
            ("Allowlist", Some(list)) if list.iter().any(is_it) => {}
            ("Allowlist", _) => return Err("it is not in credentialPluginAllowlist".into()),
            ("" | "AllowAll", Some(_)) => return Err("credentialPluginAllowlist needs the policy Allowlist".into()),
            (other, _) => return Err(format!("credentialPluginPolicy is {other}")),
        }
    }
    Ok(())
}

/// Where a program is found. As in kubectl, links are not followed.
fn locate(program: &str) -> Option<PathBuf> {
    if Path::new(program).components().count() > 1 {
        return Some(program.into());
    }
    env::split_paths(&env::var_os("PATH")?).map(|folder| folder.join(program)).find(|path| path.is_file())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_the_policy_allows_may_run() {
        let listed =
            "credentialPluginPolicy: Allowlist\ncredentialPluginAllowlist: [{name: sh}, {command: /opt/login}]";
        let shell = locate("sh").unwrap();
        for (kuberc, command, is_allowed) in [
            ("", "login", true),
            ("aliases: []\ncredentialPluginPolicy: AllowAll", "login", true),
            ("credentialPluginPolicy: DenyAll", "login", false),
            ("credentialPluginPolicy: denyall", "login", false),
            ("credentialPluginPolicy: [", "login", false),
            ("credentialPluginAllowlist: [{name: login}]", "login", false),
            (listed, "/opt/login", true),
            (listed, shell.to_str().unwrap(), true),
            (listed, "/elsewhere/sh", false),
            (listed, "login", false),
        ] {
            assert_eq!(allows(kuberc, command).is_ok(), is_allowed, "{command} under {kuberc}");
        }
    }
}
