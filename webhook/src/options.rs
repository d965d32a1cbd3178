//! The command line.

use std::{net::SocketAddr, path::PathBuf, time::Duration};

use clap::Parser;
use http::Uri;
use maint_core::{
    report::{
        history::{KEPT_FOR, history_days},
        message::cluster_name,
    },
    time::parse_duration,
};

const HISTORY_DAYS: u32 = KEPT_FOR.num_days() as u32;

/// Serves admission for maintenance windows and runs their controller.
#[derive(Parser, Clone, Debug)]
#[command(name = "maint-webhook", version)]
pub struct Options {
    /// Where to serve admission, over TLS
    #[arg(long, value_name = "ADDR", default_value = "[::]:8443")]
    pub listen: SocketAddr,

    /// Where to serve /healthz, /readyz and /metrics, in plain HTTP
    #[arg(long, value_name = "ADDR", default_value = "[::]:8080")]
    pub admin_listen: SocketAddr,

    /// Run outside the cluster, on KUBECONFIG, and register this address instead of the Service
    #[arg(long, value_name = "https://HOST:PORT", value_parser = https_url)]
    pub url: Option<Uri>,

    /// Never impersonate: nothing is replayed, and Queue acts as Deny
    #[arg(long)]
    pub deny_only: bool,

    /// Serve the tls.crt and tls.key in this folder, register its ca.crt, and reload them when they change
    #[arg(long, value_name = "DIR")]
    pub tls_dir: Option<PathBuf>,

    /// Have the API server call directly, with a certificate from a CA in this PEM file. Other callers are refused
    #[arg(long, value_name = "FILE")]
    pub client_ca: Option<PathBuf>,

    /// Accept only callers whose certificate has this common name; may be repeated
    #[arg(long, value_name = "NAME", requires = "client_ca")]
    pub client_name: Vec<String>,

    /// How often to replace our own CA
    #[arg(long, value_name = "DURATION", default_value = "7d", value_parser = between(1, 180 * 86_400))]
    pub rotate_every: Duration,

    /// How long a silent leader is waited for before another replica takes over
    #[arg(long, value_name = "DURATION", default_value = "15s", value_parser = between(2, 300))]
    pub lease_duration: Duration,

    /// How long to keep serving after SIGTERM, while the Service drops this replica [default: 5s; 0s with --url]
    #[arg(long, value_name = "DURATION", value_parser = between(0, 300))]
    pub shutdown_delay: Option<Duration>,

    /// What notices call this cluster
    #[arg(long, value_name = "NAME", value_parser = cluster_name)]
    pub cluster_name: Option<String>,

    /// The image in which `kubectl maint helm upgrade` runs Helm, unless it is given another
    #[arg(long, value_name = "IMAGE")]
    pub helm_image: Option<String>,

    /// For how many days the history is kept, from 1 to 400
    #[arg(long, value_name = "DAYS", default_value_t = HISTORY_DAYS, value_parser = history_days)]
    pub history_days: u32,

    /// The least severe messages to log: error, warn, info, or debug, which says why each run waits
    #[arg(long, value_name = "LEVEL", default_value = "info")]
    pub log_level: tracing::Level,
}

fn https_url(text: &str) -> Result<Uri, String> {
    let is_bare = |url: &Uri| url.scheme_str() == Some("https") && url.path() == "/" && url.query().is_none();
    text.parse().ok().filter(is_bare).ok_or_else(|| "write it as https://HOST:PORT, with no path".to_owned())
}

fn between(least: u64, most: u64) -> impl Fn(&str) -> Result<Duration, String> + Clone {
    move |text| {
        let duration = parse_duration(text).map_err(|bad| bad.to_string())?.to_std().unwrap_or_default();
        let fits = (least..=most).contains(&duration.as_secs());
        fits.then_some(duration).ok_or_else(|| format!("must be between {least}s and {most}s"))
    }
}
