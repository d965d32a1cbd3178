//! `uninstall`.

use futures::{StreamExt, stream};
use maint_core::{
    api::{MaintenanceRun, Mode, RunSpec},
    names::{COMPONENT, GROUP, SYSTEM_NAMESPACE},
};
use serde_json::json;

use crate::{
    cluster::Cluster,
    failure::{Answer, Failure, Result},
    installation::{
        Options, Part, {self},
    },
    kubeconfig::Flags,
    phrases::count,
    terminal,
};

/// What stored runs need: their definition, the policy that protects them, and the namespace with the key that
/// signed them.
const KEPT: [&str; 4] =
    ["CustomResourceDefinition", "ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding", "Namespace"];
/// How many targets are cleaned at once.
const AT_ONCE: usize = 8;

/// Remove the webhook and controller. Windows and runs are kept, so that installing again carries on
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  kubectl maint uninstall
  # Leave nothing behind
  kubectl maint uninstall --purge")]
pub struct Args {
    /// Also delete every window, run and override, their definitions, and maint-system. Names the queued runs
    #[arg(long)]
    purge: bool,
    /// List what would be deleted
    #[arg(long)]
    dry_run: bool,
}

impl Args {
    pub async fn run(self, flags: &Flags) -> Result<Answer> {
        let cluster = Cluster::connect(flags)?;
        let live = cluster.own_deployment("uninstall").await?.and_then(|deployment| Options::of(&json!(deployment)));
        let (kept, running): (Vec<Part>, Vec<Part>) = self
            .parts(&live.unwrap_or_else(Options::shipped))
            .into_iter()
            .partition(|part| KEPT.contains(&part.kind()));
        let mut found = self.delete(&cluster, &running).await?;
        if self.purge {
            // The controller has lost its rights by now, so it marks nothing again.
            self.drop_runs(&cluster).await?;
            found |= self.delete(&cluster, &kept).await?;
        }
        if !found {
            terminal::say(format!("There is nothing to remove from {}.", cluster.label))?;
        }
        if !self.purge {
            mention_what_is_kept(&cluster).await?;
        }
        Ok(Answer::Yes)
    }

    fn dry_run_suffix(&self) -> &str {
        if self.dry_run { " (dry run)" } else { "" }
    }

    /// Whether any of `parts` existed.
    async fn delete(&self, cluster: &Cluster, parts: &[Part]) -> Result<bool> {
        let mut found = false;
        for part in parts {
            let existed = if self.dry_run { cluster.part(part).await?.is_some() } else { cluster.remove(part).await? };
            if existed {
                terminal::say(cluster.in_context(format!("{} deleted{}", part.reference(), self.dry_run_suffix())))?;
                found = true;
            }
        }
        Ok(found)
    }

    /// Names the changes that will now never be applied, and takes the runs' marks off their targets.
    async fn drop_runs(&self, cluster: &Cluster) -> Result<()> {
        let mut runs = match cluster.runs(None).await {
            Err(Failure::NotInstalled { .. }) => return Ok(()),
            runs => runs?,
        };
        runs.retain(|run| run.spec.kind.mode() == Mode::Replay);
        for run in runs.iter().filter(|run| !run.state().is_finished() && run.progress().started_at.is_none()) {
            let RunSpec { author, target, summary, .. } = &run.spec;
            let dropped = format!("queued run {} by {} dropped{}", run.key(), author.username, self.dry_run_suffix());
            terminal::say(format!("{dropped}: {} {summary}", target.reference()))?;
        }
        if self.dry_run {
            return Ok(());
        }
        let unmark = async |run: &MaintenanceRun| {
            if let Err(failure) = cluster.unmark(run).await {
                let target = &run.spec.target;
                let place = format!("{} in {}", target.reference(), target.home());
                terminal::warn(format!("{place} may keep annotations that start with {GROUP}/: {failure}"));
            }
        };
        stream::iter(&runs).for_each_concurrent(AT_ONCE, unmark).await;
        Ok(())
    }

    /// The webhook configuration and the APIService go first, so that neither is ever left without a webhook.
    /// What the controller makes for itself goes after its rights, so that it cannot make them again.
    fn parts(&self, options: &Options) -> Vec<Part> {
        let mut parts: Vec<Part> =
            installation::extras(options).into_iter().chain(installation::base()).rev().collect();
        parts.push(Part::new("coordination.k8s.io/v1", "Lease", SYSTEM_NAMESPACE, COMPONENT));
        parts.push(Part::new("v1", "Secret", SYSTEM_NAMESPACE, "maint-webhook-tls"));
        parts.retain(|part| self.purge || !KEPT.contains(&part.kind()));
        parts.sort_by_key(|part| {
            (
                part.kind() != "ValidatingWebhookConfiguration",
                part.kind() != "APIService",
                KEPT.iter().position(|kind| *kind == part.kind()),
            )
        });
        parts
    }
}

async fn mention_what_is_kept(cluster: &Cluster) -> Result<()> {
    let Ok((windows, runs)) = tokio::try_join!(cluster.windows(), cluster.runs(None)) else { return Ok(()) };
    let windows = count(windows.len(), "window");
    let runs = count(runs.iter().filter(|run| !run.state().is_finished()).count(), "unfinished run");
    terminal::say(format!("Kept {windows} and {runs}. They take effect again with the next install."))?;
    terminal::say(format!("To delete them too: {}", cluster.kubectl.command("maint uninstall --purge")))
}
