//! `resume`.

use maint_core::names::RESUME_ANNOTATION;
use serde_json::json;

use crate::{
    cluster::{Cluster, pick_owned},
    failure::{Answer, Result},
    kubeconfig::Flags,
    phrases::count,
    terminal, values,
};

/// Let a queue go on that a failed rollout has halted
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:\n  kubectl maint resume\n  kubectl maint resume databases")]
pub struct Args {
    /// The window; if left out, all of the cluster's that are halted
    #[arg(value_parser = values::window)]
    pub window: Option<String>,
}

impl Args {
    pub async fn run(self, flags: &Flags) -> Result<Answer> {
        let cluster = Cluster::connect(flags)?;
        let windows = pick_owned(cluster.windows().await?, self.window.as_deref(), None)?;
        let halted: Vec<_> =
            windows.iter().filter_map(|window| Some((window, window.stored.pacing().failure?))).collect();
        if halted.is_empty() {
            terminal::say(
                self.window.map_or("No window is halted.".into(), |name| format!("Window {name} is not halted.")),
            )?;
        }
        for (window, failure) in halted {
            // Naming the failure means that a later one, which the user has not seen, still halts the queue.
            let patch = json!({"metadata": {"annotations": {RESUME_ANNOTATION: failure.id}}});
            cluster.patch_window(window.name(), patch, false).await?;
            let resumed = cluster.in_context(format!("{} resumed", window.reference()));
            let runs = count(window.queued(), "run");
            terminal::say(format!("{resumed} after the failure of {}; {runs} queued", failure.run))?;
        }
        Ok(Answer::Yes)
    }
}
