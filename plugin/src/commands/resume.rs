//! `resume`.

use kube::api::Patch;
use maint_core::{names::RESUME_ANNOTATION, resources::MaintenanceWindow};
use serde_json::json;

use crate::{
    cluster::{Cluster, patch_params, pick},
    failure::{Answer, Result},
    kubeconfig::Flags,
    phrases::count,
    terminal, values,
};

/// Let a queue go on that a failed rollout has halted
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:\n  kubectl maint resume\n  kubectl maint resume databases")]
pub struct Args {
    /// The window; all that are halted if left out
    #[arg(value_parser = values::name)]
    pub window: Option<String>,
}

impl Args {
    pub async fn run(self, flags: &Flags) -> Result<Answer> {
        let cluster = Cluster::connect(flags)?;
        let windows = pick(cluster.windows().await?, self.window.as_deref())?;
        let halted: Vec<_> =
            windows.iter().filter_map(|window| Some((window, window.stored.pacing().failure?))).collect();
        if halted.is_empty() {
            terminal::say(
                self.window.map_or("No window is halted.".into(), |name| format!("Window {name} is not halted.")),
            )?;
        }
        for (window, failure) in halted {
            // Naming the failure means that a later one, which the user has not seen, still halts the queue.
            let patch = Patch::Merge(json!({"metadata": {"annotations": {RESUME_ANNOTATION: failure.id}}}));
            cluster.call(cluster.all::<MaintenanceWindow>().patch(window.name(), &patch_params(false), &patch)).await?;
            let resumed = cluster.in_context(format!("maintenancewindow.kubemaint.dev/{} resumed", window.name()));
            let runs = count(window.queued(), "run");
            terminal::say(format!("{resumed} after the failure of {}; {runs} queued", failure.run))?;
        }
        Ok(Answer::Yes)
    }
}
