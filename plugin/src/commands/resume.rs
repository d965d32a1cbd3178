//! `resume`.

use kube::api::Patch;
use maint_core::{
    api::{MaintenanceRun, pacing, split_window_key},
    names::RESUME_ANNOTATION,
};
use serde_json::json;

use crate::{
    cluster::{Cluster, Settled, patch_params, pick},
    failure::{Answer, Failure, Result},
    kubeconfig::Flags,
    phrases::count,
    terminal, values,
    view::Window,
};

/// Let a queue go on that a failed rollout has halted
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  kubectl maint resume
  kubectl maint resume databases
  # One namespace, under --halt-scope Namespace; its admin may
  kubectl maint resume -n shop")]
pub struct Args {
    /// The window; if left out, all of the cluster's that are halted, or with -n those that halt that namespace
    #[arg(value_parser = values::window)]
    pub window: Option<String>,
}

impl Args {
    pub async fn run(self, flags: &Flags) -> Result<Answer> {
        let cluster = Cluster::connect(flags)?;
        let (name, namespace) = (self.window.as_deref(), flags.given_namespace());
        let mut windows = pick(cluster.windows().await?, name)?;
        let owner = name.map_or(namespace, |name| split_window_key(name).0);
        windows.retain(|window| window.policy.namespace().is_none_or(|own| Some(own) == owner));
        let (mut has_resumed, mut left_halted) = (false, None);
        for window in &windows {
            let pacing = window.stored.pacing();
            for halt in pacing.halts.iter().filter(|halt| namespace.is_none_or(|name| name == halt.namespace())) {
                resume_namespace(&cluster, window, halt).await?;
                has_resumed = true;
            }
            let Some(failure) = pacing.failure else { continue };
            if name.is_none() && window.policy.namespace() != namespace {
                left_halted = Some(window.name());
                continue;
            }
            if namespace.is_some() && window.policy.namespace().is_none() {
                terminal::warn("-n is ignored: the window is halted for all its namespaces");
            }
            cluster.patch_window(window.name(), naming(&failure), false).await?;
            let resumed = cluster.in_context(format!("{} resumed", window.reference()));
            let runs = count(window.queued(), "run");
            terminal::say(format!("{resumed} after the failure of {}; {runs} queued", failure.run))?;
            has_resumed = true;
        }
        match (left_halted.zip(namespace), name) {
            _ if has_resumed => {}
            (Some((window, namespace)), _) => {
                return Err(Failure::Input(format!(
                    "-n {namespace} cannot limit resume: window {window} is halted for all its namespaces, so nothing \
                     was changed. Leave out -n."
                )));
            }
            (None, Some(name)) => terminal::say(format!("Window {name} is not halted."))?,
            (None, None) => terminal::say("No window is halted.")?,
        }
        Ok(Answer::Yes)
    }
}

/// Naming the failure means that a later one, which the user has not seen, still halts the queue.
fn naming(failure: &pacing::Failure) -> serde_json::Value {
    json!({"metadata": {"annotations": {RESUME_ANNOTATION: failure.id}}})
}

/// A namespace's admin may not edit the cluster's window, so the annotation goes on one of its runs instead.
async fn resume_namespace(cluster: &Cluster, window: &Window, halt: &pacing::Failure) -> Result<()> {
    let namespace = halt.namespace();
    if cluster.may_edit(window).await? {
        cluster.patch_window(window.name(), naming(halt), false).await?;
    } else {
        let runs = cluster.runs(Some(namespace)).await?;
        let run = runs.iter().max_by_key(|run| run.uid() == halt.id).ok_or_else(|| {
            Failure::Rejected(format!(
                "namespace {namespace} has no run left to resume it by; queue one, and try again"
            ))
        })?;
        let api = cluster.within::<MaintenanceRun>(namespace);
        cluster.call(api.patch(run.name(), &patch_params(false), &Patch::Merge(naming(halt)))).await?;
    }
    // The window has one annotation for all its namespaces.
    let is_lifted = |live: &Window| live.stored.status.iter().all(|status| !status.pacing.halts.contains(halt));
    let look = async || Ok(cluster.window(window.name()).await?.iter().all(is_lifted).then_some(()));
    if let Settled::Pending(why) = cluster.settle(look).await? {
        return Err(Failure::Cluster(format!("namespace {namespace} is not resumed yet: {why}")));
    }
    let resumed = cluster.in_context(format!("namespace {namespace} resumed in window {}", window.name()));
    terminal::say(format!("{resumed} after the failure of {}", halt.run))
}
