//! Picks the cluster and the credentials that kubectl would pick.
//!
//! The `kube` crate's own choice differs in ways that could aim a command at the wrong cluster, or send it as the wrong
//! user. So the choice is made here, and the crate is handed a kubeconfig with one entry of each sort.

mod contexts;
mod flags;
mod kuberc;

use std::{
    env, fs,
    net::IpAddr,
    path::{Path, PathBuf},
};

pub use contexts::matching_contexts;
pub use flags::Flags;
use http::Uri;
use kube::{
    Config,
    config::{AuthInfo, Cluster, Context, Kubeconfig, NamedAuthInfo, NamedCluster, NamedContext},
};
use maint_core::problem::nearest;

use crate::failure::{Failure, Result};

const SERVICE_ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

/// Where to send requests, and as whom.
pub struct Choice {
    pub config: Config,
    /// What to call the cluster: the context's name, unless a flag points elsewhere.
    pub label: String,
}

/// What a pod is given to reach its own cluster.
struct Pod {
    server: String,
    service_account: PathBuf,
}

pub fn choose(flags: &Flags) -> Result<Choice> {
    let choice = resolve(flags, &load(flags)?, Pod::detect().as_ref())?;
    if let Some(command) = choice.config.auth_info.exec.as_ref().and_then(|exec| exec.command.as_ref()) {
        kuberc::check(command, flags.kuberc.as_deref())?;
    }
    Ok(choice)
}

/// As in kubectl, an empty value is no value.
fn given(value: &Option<String>) -> Option<&str> {
    value.as_deref().filter(|value| !value.is_empty())
}

/// The merged kubeconfig files. The first to set a value wins.
pub fn load(flags: &Flags) -> Result<Kubeconfig> {
    let listed = env::var_os("KUBECONFIG").filter(|list| !list.is_empty());
    let paths: Vec<PathBuf> = match (flags.kubeconfig.as_ref().filter(|path| !path.as_os_str().is_empty()), listed) {
        (Some(path), _) => vec![path.clone()],
        (None, Some(list)) => env::split_paths(&list).filter(|path| path.exists()).collect(),
        (None, None) => {
            env::home_dir().map(|home| home.join(".kube/config")).into_iter().filter(|path| path.exists()).collect()
        }
    };
    paths.iter().try_fold(Kubeconfig::default(), |merged, path| {
        let mut next = Kubeconfig::read_from(path).map_err(|error| unusable(path, &error))?;
        next.current_context.take_if(|name| name.is_empty());
        (next.kind, next.api_version) = (None, None);
        merged.merge(next).map_err(|error| unusable(path, &error))
    })
}

/// The parser's later lines quote the file, which holds credentials.
fn unusable(path: &Path, error: &kube::config::KubeconfigError) -> Failure {
    let cause = std::error::Error::source(error).map_or_else(|| error.to_string(), ToString::to_string);
    Failure::Input(format!(
        "cannot use the kubeconfig {}: {}",
        path.display(),
        cause.lines().next().unwrap_or_default()
    ))
}

fn find<'a, T>(what: &str, wanted: &str, entries: &'a [T], name: fn(&T) -> &str) -> Result<&'a T> {
    entries.iter().find(|entry| name(entry) == wanted).ok_or_else(|| {
        let hint = nearest(wanted, entries.iter().map(name)).map(|name| format!("; did you mean {name}?"));
        Failure::Input(format!("{what} {wanted:?} does not exist in the kubeconfig{}", hint.unwrap_or_default()))
    })
}

fn resolve(flags: &Flags, file: &Kubeconfig, pod: Option<&Pod>) -> Result<Choice> {
    let context_name = given(&flags.context).or(given(&file.current_context));
    let context = context_name.map(|name| find("context", name, &file.contexts, |entry| &entry.name)).transpose()?;
    let context = context.and_then(|entry| entry.context.clone()).unwrap_or_default();
    let cluster = match given(&flags.cluster).or(Some(&*context.cluster).filter(|name| !name.is_empty())) {
        Some(name) => match find("cluster", name, &file.clusters, |entry| &entry.name) {
            Err(_) if given(&flags.cluster).is_none() && given(&flags.server).is_some() => None,
            found => found?.cluster.clone(),
        },
        None => None,
    };
    let user = match given(&flags.user) {
        Some(name) => Some(find("user", name, &file.auth_infos, |entry| &entry.name)?),
        None => file.auth_infos.iter().find(|entry| Some(&entry.name) == context.user.as_ref()),
    };
    let (mut cluster, mut user) =
        (cluster.unwrap_or_default(), user.and_then(|entry| entry.auth_info.clone()).unwrap_or_default());
    let mut label = given(&flags.server).or(given(&flags.cluster)).or(context_name).unwrap_or("in-cluster").to_owned();
    if given(&cluster.server).or(given(&flags.server)).is_none() {
        let advice = "no cluster is configured; set KUBECONFIG or a current context, or pass --context";
        (cluster, user) = pod.ok_or_else(|| Failure::Cluster(advice.into()))?.credentials();
        label = "in-cluster".to_owned();
    }
    override_cluster(&mut cluster, flags);
    override_user(&mut user, flags)?;
    let namespace = given(&flags.namespace).or(given(&context.namespace)).map(Into::into).or_else(|| pod?.namespace());
    Ok(Choice { config: assemble(cluster, user, namespace)?, label })
}

fn override_cluster(cluster: &mut Cluster, flags: &Flags) {
    if let Some(server) = given(&flags.server) {
        (cluster.server, cluster.tls_server_name) = (Some(server.into()), None);
    }
    if let Some(name) = given(&flags.tls_server_name) {
        cluster.tls_server_name = Some(name.into());
    }
    if given(&flags.certificate_authority).is_some() || flags.insecure_skip_tls_verify == Some(true) {
        cluster.certificate_authority = given(&flags.certificate_authority).map(Into::into);
        cluster.certificate_authority_data = None;
        cluster.insecure_skip_tls_verify = flags.insecure_skip_tls_verify;
    }
    for value in
        [&mut cluster.certificate_authority, &mut cluster.certificate_authority_data, &mut cluster.tls_server_name]
    {
        value.take_if(|value| value.is_empty());
    }
}

fn override_user(user: &mut AuthInfo, flags: &Flags) -> Result<()> {
    if let Some(token) = given(&flags.token) {
        (user.token, user.token_file, user.auth_provider, user.password) = (Some(token.into()), None, None, None);
    }
    if let Some(file) = given(&flags.client_certificate) {
        (user.client_certificate, user.client_certificate_data) = (Some(file.into()), None);
    }
    if let Some(file) = given(&flags.client_key) {
        (user.client_key, user.client_key_data) = (Some(file.into()), None);
    }
    user.impersonate = given(&flags.as_user).or(given(&user.impersonate)).map(Into::into);
    user.impersonate_uid = given(&flags.as_uid).or(given(&user.impersonate_uid)).map(Into::into);
    if !flags.as_group.is_empty() {
        user.impersonate_groups = Some(flags.as_group.clone());
    }
    let partial = user.impersonate_uid.is_some() || user.impersonate_groups.iter().flatten().next().is_some();
    if partial && user.impersonate.is_none() {
        return Err(Failure::Input("--as-group and --as-uid need --as".into()));
    }
    Ok(())
}

fn assemble(mut cluster: Cluster, mut user: AuthInfo, namespace: Option<String>) -> Result<Config> {
    let has_authority = cluster.certificate_authority.is_some() || cluster.certificate_authority_data.is_some();
    let insecure = cluster.insecure_skip_tls_verify == Some(true);
    if has_authority && insecure {
        return Err(Failure::Input("a certificate authority and insecure-skip-tls-verify exclude each other".into()));
    }
    let uses_tls =
        has_authority || insecure || user.client_certificate.is_some() || user.client_certificate_data.is_some();
    let server = with_scheme(cluster.server.as_deref().unwrap_or_default(), if uses_tls { "https" } else { "http" });
    if server.starts_with("http://") {
        // Credentials never travel in the clear.
        let AuthInfo { impersonate, impersonate_uid, impersonate_groups, .. } = user;
        user = AuthInfo { impersonate, impersonate_uid, impersonate_groups, ..AuthInfo::default() };
    }
    cluster.server = Some(server);
    let own_proxy = given(&cluster.proxy_url).map(str::to_owned);
    let name = String::from("chosen");
    let context = Context { cluster: name.clone(), user: Some(name.clone()), namespace, ..Context::default() };
    let mut config = Config::try_from(Kubeconfig {
        clusters: vec![NamedCluster { name: name.clone(), cluster: Some(cluster), ..Default::default() }],
        auth_infos: vec![NamedAuthInfo { name: name.clone(), auth_info: Some(user), ..Default::default() }],
        contexts: vec![NamedContext { name: name.clone(), context: Some(context), ..Default::default() }],
        current_context: Some(name),
        ..Kubeconfig::default()
    })
    .map_err(|error| Failure::Input(format!("cannot use the kubeconfig: {error}")))?;
    // NO_PROXY limits only the environment's proxy, and that one is never used for this machine itself.
    let inherited = config.proxy_url.take().filter(|_| !is_loopback(&config.cluster_url)).map(|url| url.to_string());
    config.proxy_url = own_proxy.or(inherited).and_then(|url| with_scheme(&url, "http").parse().ok());
    Ok(config)
}

fn with_scheme(url: &str, scheme: &str) -> String {
    if url.contains("://") { url.to_owned() } else { format!("{scheme}://{url}") }
}

fn is_loopback(url: &Uri) -> bool {
    let host = url.host().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback())
}

impl Pod {
    fn detect() -> Option<Self> {
        let variable = |name| env::var(name).ok().filter(|value| !value.is_empty());
        let (host, port) = (variable("KUBERNETES_SERVICE_HOST")?, variable("KUBERNETES_SERVICE_PORT")?);
        let server =
            if host.contains(':') { format!("https://[{host}]:{port}") } else { format!("https://{host}:{port}") };
        Some(Self { server, service_account: SERVICE_ACCOUNT.into() })
            .filter(|pod| pod.service_account.join("token").is_file())
    }

    fn credentials(&self) -> (Cluster, AuthInfo) {
        let file = |name| Some(self.service_account.join(name).display().to_string());
        let cluster =
            Cluster { server: Some(self.server.clone()), certificate_authority: file("ca.crt"), ..Cluster::default() };
        (cluster, AuthInfo { token_file: file("token"), ..AuthInfo::default() })
    }

    fn namespace(&self) -> Option<String> {
        let named = env::var("POD_NAMESPACE").ok().filter(|name| !name.is_empty());
        named.or_else(|| Some(fs::read_to_string(self.service_account.join("namespace")).ok()?.trim().to_owned()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pod(folder: &Path) -> Pod {
        for (name, text) in [("ca.crt", ""), ("token", "secret"), ("namespace", "ci\n")] {
            fs::write(folder.join(name), text).unwrap();
        }
        Pod { server: "https://127.0.0.1:6443".into(), service_account: folder.into() }
    }

    #[test]
    fn a_pod_with_no_kubeconfig_uses_its_service_account() {
        let folder = tempfile::tempdir().unwrap();
        let Choice { config, label } =
            resolve(&Flags::default(), &Kubeconfig::default(), Some(&pod(folder.path()))).unwrap();
        assert_eq!((label.as_str(), config.default_namespace.as_str()), ("in-cluster", "ci"));
        assert_eq!(config.auth_info.token_file.map(PathBuf::from), Some(folder.path().join("token")));
    }

    #[test]
    fn a_pod_never_falls_back_to_its_own_cluster_when_the_context_is_wrong() {
        let folder = tempfile::tempdir().unwrap();
        let file =
            Kubeconfig::from_yaml("current-context: prod\ncontexts: [{name: prd, context: {cluster: a}}]").unwrap();
        let failure = resolve(&Flags::default(), &file, Some(&pod(folder.path()))).err().unwrap();
        assert_eq!(failure.to_string(), r#"context "prod" does not exist in the kubeconfig; did you mean prd?"#);
    }

    #[test]
    fn a_token_is_not_sent_without_tls() {
        let flags = Flags { server: Some("127.0.0.1:8001".into()), token: Some("secret".into()), ..Flags::default() };
        let config = resolve(&flags, &Kubeconfig::default(), None).unwrap().config;
        assert_eq!(config.cluster_url.scheme_str(), Some("http"));
        assert!(config.auth_info.token.is_none());
    }
}
