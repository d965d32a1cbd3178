//! `fail-open`.

use k8s_openapi::api::admissionregistration::v1::ValidatingWebhookConfiguration;
use kube::api::Patch;
use maint_core::names::{COMPONENT, FAIL_OPEN_ANNOTATION};
use serde_json::{Value, json};

use crate::{
    cluster::{ATTEMPTS, Cluster, adopted, patch_params},
    failure::{Answer, ErrorKind, Failure, Result},
    kubeconfig::Flags,
    render::{Line, Tone},
    terminal, values,
};

/// Let every change in while the webhook is down. Enforcement returns by itself once the webhook answers
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:\n  kubectl maint fail-open --reason 'webhook pods cannot be scheduled'")]
pub struct Args {
    /// Why; shown in status until enforcement returns
    #[arg(long, value_parser = values::reason)]
    reason: String,
}

impl Args {
    pub async fn run(self, flags: &Flags) -> Result<Answer> {
        let cluster = Cluster::connect(flags)?;
        self.ignore_failures(&cluster).await?;
        let mut page = cluster.reader().page();
        let reference = format!("validatingwebhookconfiguration.admissionregistration.k8s.io/{COMPONENT}");
        page.push(cluster.in_context(format!("{reference} fails open")));
        page.paragraph(Line::new(
            Tone::Caution,
            "Whenever the webhook cannot be reached, guarded changes now pass unchecked.",
        ));
        page.paragraph("Enforcement returns by itself once the webhook answers again.");
        terminal::show(&page)?;
        if cluster.controller().await.build().is_some() {
            let command = cluster.kubectl.command("maint override -n NAMESPACE --for 30m --reason WHY");
            terminal::warn(format!(
                "the webhook seems to be up. If it answers, it still denies; to get past a window: {command}"
            ));
        }
        Ok(Answer::Yes)
    }

    /// One write, so that the controller never sees the policies without the annotation that explains them.
    async fn ignore_failures(&self, cluster: &Cluster) -> Result<()> {
        let api = cluster.all::<ValidatingWebhookConfiguration>();
        for _ in 0..ATTEMPTS {
            let live = cluster.find(api.get(COMPONENT)).await?.ok_or_else(|| cluster.not_installed())?;
            let entries =
                live.webhooks.iter().flatten().map(|entry| json!({"name": entry.name, "failurePolicy": "Ignore"}));
            let mut patch = json!({
                "metadata": {
                    "resourceVersion": live.metadata.resource_version,
                    "annotations": {FAIL_OPEN_ANNOTATION: self.reason},
                },
                "webhooks": entries.collect::<Value>(),
            });
            if let Some(entries) = adopted(&live.metadata) {
                patch["metadata"]["managedFields"] = json!(entries);
            }
            match cluster.call(api.patch_metadata(COMPONENT, &patch_params(false), &Patch::Strategic(patch))).await {
                Err(failure) if failure.is(ErrorKind::Conflict) => {}
                written => return written.map(drop),
            }
        }
        Err(Failure::Cluster("the webhook configuration keeps changing, so nothing was written; try again".into()))
    }
}
