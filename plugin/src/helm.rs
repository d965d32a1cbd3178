//! The user's own `helm`, which fetches a chart and tries an upgrade.

use std::{
    ffi::{OsStr, OsString},
    fmt::Display,
    fs,
    path::Path,
    process::{Command, Stdio},
};

use maint_core::{
    api::HelmUpgrade,
    release::{
        helm_job::{HelmJob, changed_objects},
        hide_values,
    },
    text::shorten,
};
use serde_json::Value;
use tempfile::TempDir;

use crate::{
    failure::{Failure, Result},
    kubeconfig::Flags,
    manifest,
};
pub struct Helm {
    /// The cluster and the namespace, in Helm's words. Variables keep a token out of the list of processes.
    variables: Vec<(&'static str, OsString)>,
    folder: TempDir,
}

fn broken(error: impl Display) -> Failure {
    Failure::Input(format!("helm cannot be used: {error}"))
}

impl Helm {
    pub fn new(flags: &Flags, namespace: &str) -> Result<Self> {
        let foreign = [
            ("cluster", &flags.cluster),
            ("user", &flags.user),
            ("as-uid", &flags.as_uid),
            ("client-certificate", &flags.client_certificate),
            ("client-key", &flags.client_key),
        ];
        if let Some((flag, _)) = foreign.into_iter().find(|(_, value)| value.is_some()) {
            return Err(Failure::Input(format!("Helm has no --{flag}; put it into a context, and use --context")));
        }
        let texts = [
            ("HELM_NAMESPACE", Some(namespace.to_owned())),
            ("HELM_KUBECONTEXT", flags.context.clone()),
            ("HELM_KUBEAPISERVER", flags.server.clone()),
            ("HELM_KUBETOKEN", flags.token.clone()),
            ("HELM_KUBEASUSER", flags.as_user.clone()),
            ("HELM_KUBEASGROUPS", Some(flags.as_group.join(","))),
            ("HELM_KUBECAFILE", flags.certificate_authority.clone()),
            ("HELM_KUBETLS_SERVER_NAME", flags.tls_server_name.clone()),
            ("HELM_KUBEINSECURE_SKIP_TLS_VERIFY", flags.insecure_skip_tls_verify.map(|skips| skips.to_string())),
            ("HELM_DRIVER", Some("secret".to_owned())),
        ];
        // One that the user has exported must not point Helm at another cluster than ours.
        let variables = texts.into_iter().map(|(name, value)| (name, value.unwrap_or_default().into()));
        let kubeconfig = flags.kubeconfig.clone().map(|path| ("KUBECONFIG", path.into_os_string()));
        Ok(Self { variables: variables.chain(kubeconfig).collect(), folder: TempDir::new().map_err(broken)? })
    }

    /// What Helm prints, or else its error.
    fn run(&self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Result<Result<Vec<u8>, String>> {
        let mut command = Command::new("helm");
        for (name, value) in &self.variables {
            if value.is_empty() {
                command.env_remove(name)
            } else {
                command.env(name, value)
            };
        }
        let output = command.args(arguments).stdin(Stdio::null()).output().map_err(broken)?;
        let said = || String::from_utf8_lossy(&output.stderr).trim().to_owned();
        Ok(if output.status.success() { Ok(output.stdout) } else { Err(said()) })
    }

    /// The package of `chart`. `source` are the arguments that say where to find one that is not local.
    pub fn package(&self, chart: &str, source: &[String]) -> Result<Vec<u8>> {
        let (path, folder) = (Path::new(chart), self.folder.path().join("package"));
        let is_local = source.is_empty() || chart.starts_with(['.', '/']);
        if is_local && !source.is_empty() {
            return Err(Failure::Input(format!("{chart} is a local chart, so {} does not apply", source[0])));
        } else if chart.starts_with(['.', '/']) && !path.is_dir() || is_local && path.is_file() {
            return fs::read(path).map_err(|error| Failure::Input(format!("{chart}: {error}")));
        }
        fs::create_dir(&folder).map_err(broken)?;
        let verb = if is_local && path.is_dir() { "package" } else { "pull" };
        let lead = [verb.to_owned(), format!("--destination={}", folder.display())];
        self.run(lead.iter().chain(source).map(String::as_str).chain(["--", chart]))?.map_err(Failure::Input)?;
        let made =
            fs::read_dir(&folder).map_err(broken)?.flatten().next().ok_or_else(|| broken("it has made no package"))?;
        fs::read(made.path()).map_err(broken)
    }

    /// Tries `job` as a dry run against the cluster. `secret` has the values that no error may show.
    pub fn rehearse(&self, job: &HelmJob, secret: &Value) -> Result<HelmUpgrade> {
        job.contents().try_for_each(|(name, bytes)| fs::write(self.folder.path().join(name), bytes)).map_err(broken)?;
        let refused = |said: String| {
            Failure::Rejected(format!(
                "NOT APPLIED. NOT QUEUED: Helm's dry run has failed:\n{}",
                hide_values(&said, secret)
            ))
        };
        let json = |arguments: Vec<String>| {
            serde_json::from_slice::<Value>(&self.run(arguments)?.map_err(refused)?).map_err(broken)
        };
        let words = |all: &[&str]| all.iter().map(|word| (*word).to_owned()).collect::<Vec<_>>();
        let arguments = job.arguments(&self.folder.path().to_string_lossy());
        let new = json([arguments, job.settings.clone(), words(&["--dry-run=server", "--output=json"])].concat())?;
        let text = |value: &Value| shorten(value.as_str().unwrap_or_default(), 45);
        let chart = &new["chart"]["metadata"];
        let revision = new["version"].as_u64().and_then(|next| u32::try_from(next).ok()?.checked_sub(1));
        let revision = revision.ok_or_else(|| broken("its dry run names no revision"))?;
        let (mut from, mut old) = (String::new(), Vec::new());
        if revision > 0 {
            let history = json(words(&["history", &job.release, "--output=json"]))?;
            let all = || history.as_array().into_iter().flatten();
            let live = all().rfind(|one| one["status"] == "deployed").or(all().next_back()).unwrap_or(&Value::Null);
            from = shorten(live["chart"].as_str().unwrap_or_default(), 90);
            old = self
                .run(["get", "manifest", &job.release, &format!("--revision={}", live["revision"])])?
                .map_err(refused)?;
        }
        let objects = |text: &str| manifest::parse(text).map_err(refused);
        let objects = changed_objects(
            &objects(&String::from_utf8_lossy(&old))?,
            &objects(new["manifest"].as_str().unwrap_or_default())?,
        );
        Ok(HelmUpgrade { revision, from, to: format!("{}-{}", text(&chart["name"]), text(&chart["version"])), objects })
    }
}
