//! `version`.

use maint_core::probe::Build;
use serde_json::json;

use crate::{
    cluster::Cluster,
    commands::Output,
    failure::{Answer, Failure, Result},
    kubeconfig::Flags,
    terminal,
};

/// Print the versions of the plugin and of the webhook, and of their time zone data
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:\n  kubectl maint version\n  kubectl maint version --client -o json")]
pub struct Args {
    /// Do not ask the cluster
    #[arg(long)]
    client: bool,
    #[command(flatten)]
    output: Output,
}

impl Args {
    pub async fn run(self, flags: &Flags) -> Result<Answer> {
        let plugin = Build::this(false);
        let webhook = if self.client { None } else { Some(running(flags).await) };
        let build = webhook.as_ref().and_then(|found| found.as_ref().ok());
        let data = json!({"plugin": {"version": plugin.version, "zoneData": plugin.zone_data}, "webhook": build});
        terminal::present(self.output.format, &data, || {
            let mut page = terminal::reader(chrono::Utc::now(), flags.kubectl()).page();
            page.push(format!("Plugin:  {}, zone data {}", plugin.version, plugin.zone_data));
            if let Some(Build { version, zone_data, deny_only }) = build {
                page.push(format!(
                    "Webhook: {version}, zone data {zone_data}{}",
                    if *deny_only { ", deny-only" } else { "" }
                ));
            }
            page
        })?;
        webhook.transpose().map(|_| Answer::Yes)
    }
}

async fn running(flags: &Flags) -> Result<Build> {
    let cluster = Cluster::connect(flags)?;
    let (windows, controller) = tokio::join!(cluster.windows(), cluster.controller());
    windows?;
    controller.build().cloned().ok_or_else(|| Failure::Cluster("the webhook is down, so its version is unknown".into()))
}
