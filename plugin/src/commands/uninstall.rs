//! `uninstall`.

use maint_core::names::{COMPONENT, SYSTEM_NAMESPACE};

use crate::{
    cluster::Cluster,
    failure::{Answer, Result},
    installation::{self, Part},
    kubeconfig::Flags,
    phrases::count,
    terminal,
};

/// What stored runs need: their definition, the policy that protects them, and the namespace with the key that
/// signed them.
const KEPT: [&str; 4] =
    ["CustomResourceDefinition", "ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding", "Namespace"];

/// Remove the webhook and controller. Windows and runs are kept, so that installing again carries on
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  kubectl maint uninstall
  # Leave nothing behind
  kubectl maint uninstall --purge")]
pub struct Args {
    /// Also delete every window, run and override, their definitions, and maint-system
    #[arg(long)]
    purge: bool,
    /// List what would be deleted
    #[arg(long)]
    dry_run: bool,
}

impl Args {
    pub async fn run(self, flags: &Flags) -> Result<Answer> {
        let cluster = Cluster::connect(flags)?;
        cluster.own_deployment("uninstall").await?;
        let mut found = false;
        for part in self.parts() {
            let existed = match self.dry_run {
                true => cluster.part(&part).await?.is_some(),
                false => cluster.remove(&part).await?,
            };
            if existed {
                terminal::say(format!("{} deleted{}", part.reference(), if self.dry_run { " (dry run)" } else { "" }))?;
                found = true;
            }
        }
        if !found {
            terminal::say(format!("There is nothing to remove from {}.", cluster.label))?;
        }
        if let (false, Ok(windows), Ok(runs)) = (self.purge, cluster.windows().await, cluster.runs(None).await) {
            let waiting = runs.iter().filter(|run| !run.state().is_finished()).count();
            let (windows, runs) = (count(windows.len(), "window"), count(waiting, "unfinished run"));
            terminal::say(format!("Kept {windows} and {runs}. They take effect again with the next install."))?;
            terminal::say("To delete them too: kubectl maint uninstall --purge")?;
        }
        Ok(Answer::Yes)
    }

    /// The webhook configuration goes first, so that stopping at any point leaves none without a webhook behind it.
    /// What the controller makes for itself goes after its rights, so that it cannot make them again.
    fn parts(&self) -> Vec<Part> {
        let mut parts: Vec<Part> =
            installation::impersonation().into_iter().chain(installation::base()).rev().collect();
        parts.push(Part::new("coordination.k8s.io/v1", "Lease", SYSTEM_NAMESPACE, COMPONENT));
        parts.push(Part::new("v1", "Secret", SYSTEM_NAMESPACE, "maint-webhook-tls"));
        parts.retain(|part| self.purge || !KEPT.contains(&part.kind()));
        parts.sort_by_key(|part| {
            (part.kind() != "ValidatingWebhookConfiguration", KEPT.iter().position(|kind| *kind == part.kind()))
        });
        parts
    }
}
