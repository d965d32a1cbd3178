//! kubectl's global flags.

use std::{path::PathBuf, time::Duration};

use clap::{ArgAction, Args};
use maint_core::{problem::BadValue, time::parse_duration};

use crate::kubectl::Kubectl;

#[derive(Args, Clone, Debug, Default)]
#[command(next_help_heading = "kubectl's options")]
pub struct Flags {
    /// The namespace, instead of the context's
    #[arg(short, long, global = true, value_parser = namespace)]
    pub namespace: Option<String>,
    /// The kubeconfig context to use
    #[arg(long, global = true)]
    pub context: Option<String>,
    /// The kubeconfig file, instead of $KUBECONFIG or ~/.kube/config
    #[arg(long, global = true, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// The preferences that say which credential plugins may run, instead of $KUBERC or ~/.kube/kuberc
    #[arg(long, global = true, value_name = "FILE")]
    pub kuberc: Option<PathBuf>,
    /// The kubeconfig cluster to use
    #[arg(long, global = true, value_name = "NAME")]
    pub cluster: Option<String>,
    /// The kubeconfig user to use
    #[arg(long, global = true, value_name = "NAME")]
    pub user: Option<String>,
    /// The user to impersonate
    #[arg(long = "as", global = true, value_name = "USER")]
    pub as_user: Option<String>,
    /// A group to impersonate; can be repeated
    #[arg(long, global = true, value_name = "GROUP")]
    pub as_group: Vec<String>,
    /// The UID to impersonate
    #[arg(long, global = true, value_name = "UID")]
    pub as_uid: Option<String>,
    /// The address of the API server
    #[arg(short, long, global = true, value_name = "URL")]
    pub server: Option<String>,
    /// A bearer token for the API server
    #[arg(long, global = true)]
    pub token: Option<String>,
    /// How long one request may take; 0 for no limit [default: 30s]
    #[arg(long, global = true, value_name = "DURATION", value_parser = timeout)]
    pub request_timeout: Option<Duration>,
    /// The certificate authority to trust
    #[arg(long, global = true, value_name = "FILE")]
    pub certificate_authority: Option<String>,
    /// The client's certificate
    #[arg(long, global = true, value_name = "FILE")]
    pub client_certificate: Option<String>,
    /// The client's key
    #[arg(long, global = true, value_name = "FILE")]
    pub client_key: Option<String>,
    /// The name to expect in the server's certificate
    #[arg(long, global = true, value_name = "NAME")]
    pub tls_server_name: Option<String>,
    /// Do not check the server's certificate
    #[arg(long, global = true, value_name = "BOOL", action = ArgAction::Set, num_args = 0..=1, require_equals = true,
        default_missing_value = "true", value_parser = crate::values::boolean)]
    pub insecure_skip_tls_verify: Option<bool>,
}

impl Flags {
    /// The namespace of `-n`, and not the context's.
    pub fn given_namespace(&self) -> Option<&str> {
        self.namespace.as_deref().filter(|name| !name.is_empty())
    }

    /// What a printed command must repeat. The token is a secret, and is left out.
    pub fn kubectl(&self) -> Kubectl {
        let kubeconfig = self.kubeconfig.as_ref().map(|path| path.display().to_string());
        let mut kubectl = Kubectl::default();
        for (flag, value) in [
            ("kubeconfig", &kubeconfig),
            ("context", &self.context),
            ("cluster", &self.cluster),
            ("server", &self.server),
            ("tls-server-name", &self.tls_server_name),
            ("certificate-authority", &self.certificate_authority),
            ("user", &self.user),
            ("client-certificate", &self.client_certificate),
            ("client-key", &self.client_key),
            ("as", &self.as_user),
            ("as-uid", &self.as_uid),
        ] {
            kubectl.keep(flag, value.as_deref().unwrap_or_default());
        }
        for group in &self.as_group {
            kubectl.keep("as-group", group);
        }
        if self.insecure_skip_tls_verify == Some(true) {
            kubectl.keep_switch("insecure-skip-tls-verify");
        }
        kubectl
    }
}

/// As in kubectl, a number alone is seconds.
fn timeout(text: &str) -> Result<Duration, BadValue> {
    match text.trim().parse::<u32>() {
        Ok(seconds) => Ok(Duration::from_secs(seconds.into())),
        Err(_) => Ok(parse_duration(text)?.to_std().unwrap_or_default()),
    }
}

/// As in kubectl, an empty one means the context's.
fn namespace(text: &str) -> Result<String, BadValue> {
    if text.is_empty() { Ok(String::new()) } else { crate::values::name(text) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_printed_command_keeps_the_cluster_and_the_user_but_no_secret() {
        let flags = Flags {
            context: Some("prod eu; $x".into()),
            kubeconfig: Some("/home/a/it's".into()),
            as_user: Some("-bob".into()),
            token: Some("secret".into()),
            namespace: Some("shop".into()),
            ..Flags::default()
        };
        assert_eq!(
            flags.kubectl().command("maint unfreeze"),
            r"kubectl maint unfreeze --kubeconfig '/home/a/it'\''s' --context 'prod eu; $x' --as=-bob"
        );
    }
}
