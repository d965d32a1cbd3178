//! The requests that make up a tool's change, as its run keeps them.

use std::sync::Arc;

use super::{
    finishing::lets_finish,
    gitops::{Standing, is_on_record},
};
use crate::{
    api::{Admitted, FollowedObject, MaintenanceRun, Revision, RunKind, Target, ToolChange},
    index::{Index, holders::guarded_namespaces},
    lifecycle::rollout,
    machine::RunState,
    names::HELM_GROUP,
    policy::Policy,
    release::Tier,
    review::{Operation, Review},
    time::Time,
};

/// An admitted request that belongs to a run.
pub struct ToolPart {
    pub run: MaintenanceRun,
    /// Whether it is let in only because the run has its turn.
    needs_turn: bool,
    /// Whether the request must fail if it cannot be noted. A sync's tool sends it again, and its run could otherwise
    /// succeed without a workload.
    pub is_required: bool,
    namespaces: Vec<String>,
}

/// The run's turn has ended since the request was judged.
#[derive(Debug, thiserror::Error)]
#[error("the turn of its run has just ended")]
pub struct TooLate;

impl ToolPart {
    /// None unless the request adds something to a run. `namespaces` are those in which it is guarded.
    pub(super) fn of(
        index: &Index,
        review: &Review,
        standing: Standing,
        namespaces: &[String],
        now: Time,
    ) -> Option<Self> {
        let run = match standing {
            Standing::PartOf(run) => run,
            _ => helm_run(index, review, now)?,
        };
        let is_first = review.is_first_request() || !is_on_record(index, run, now);
        let needs_turn = run.has_turn() && is_first && !namespaces.is_empty();
        let part = Self {
            run: run.clone(),
            needs_turn,
            is_required: run.sync_object().is_some(),
            namespaces: namespaces.to_vec(),
        };
        (needs_turn || matches!(part.added_to(index, Some(run), review, now), Ok(Some(_)))).then_some(part)
    }

    /// The `stored` run with the request. None if it has all of that already.
    pub fn added_to(
        &self,
        index: &Index,
        stored: Option<&MaintenanceRun>,
        review: &Review,
        now: Time,
    ) -> Result<Option<MaintenanceRun>, TooLate> {
        let Some(stored) = stored.filter(|run| run.uid() == self.run.uid()) else {
            return if self.needs_turn { Err(TooLate) } else { Ok(None) };
        };
        let mut run = stored.clone();
        let windows: Vec<Arc<Policy>> =
            run.spec.windows.iter().filter_map(|name| index.windows.catalog().get(name)).cloned().collect();
        let Some(change) = run.spec.kind.tool_mut() else { return Ok(None) };
        // A turn is for one sync. The next would take the place of what the run follows.
        if self.needs_turn && review.starts_sync() && change.has_written {
            return Err(TooLate);
        }
        if self.needs_turn && stored.has_turn() {
            change.admitted = Some(Admitted { attempt: stored.progress().attempts, at: now });
            if let Some((.., begun)) = review.tool_change().filter(|_| review.starts_sync()) {
                change.objects = begun.objects;
                change.undo_command =
                    way_past_failure(index, review, &stored.spec.target).unwrap_or(begun.undo_command);
            }
        } else if self.needs_turn && !(stored.facts().written && stored.state() == RunState::Running) {
            return Err(TooLate);
        }
        change.add_namespaces(&self.namespaces);
        add_write(change, &windows, review);
        Ok((run.spec != stored.spec).then_some(run))
    }
}

/// If the commit that a sync of `target` replaces has failed too: the command that goes back to the one before that.
pub(super) fn way_past_failure(index: &Index, review: &Review, target: &Target) -> Option<String> {
    let deployed = review.deployed_commits().filter(|_| review.starts_sync())?;
    let runs = index.runs.of(target).iter().filter(|entry| entry.is_signed).map(|entry| &entry.run);
    let ended = runs.filter(|run| run.facts().written && run.state().is_finished());
    let last = ended.max_by_key(|run| run.progress().started_at)?;
    let is_live = last.state() == RunState::Failed && deployed == last.progress().tool.commit;
    Some(last.spec.kind.tool().filter(|_| is_live)?.undo_command.clone())
}

/// The run of the Helm upgrade that the request belongs to.
fn helm_run<'a>(index: &'a Index, review: &Review, now: Time) -> Option<&'a MaintenanceRun> {
    index.runs.running().next()?;
    let release = review.helm_release()?;
    let is_its = |run: &&MaintenanceRun| {
        let mut windows = run.spec.windows.iter().filter_map(|name| index.windows.catalog().get(name));
        matches!(run.spec.kind, RunKind::Tool(..))
            && run.spec.target.group == HELM_GROUP
            && run.spec.target.name == release.name
            && run.spec.author.username == review.author.username
            && guarded_namespaces(run).contains(review.target.home())
            && windows.any(|policy| lets_finish(index, review, policy, now))
    };
    index.runs.running().map(|entry| &entry.run).filter(is_its).max_by_key(|run| run.spec.queued_at)
}

/// Notes that the tool writes, and follows the object if it has a rollout.
pub(super) fn add_write(change: &mut ToolChange, windows: &[Arc<Policy>], review: &Review) {
    let is_report = change.objects.first().is_some_and(|own| own.target.key() == review.target.key());
    if review.dry_run || review.starts_sync() || is_report || !review.subresource.is_empty() {
        return;
    }
    change.has_written = true;
    let target = Target { labels: Default::default(), ..review.target.clone() };
    let signal = rollout::signal(windows, &target);
    let rolls_out = if Tier::of(&target) == Tier::Workload { !target.runs_to_an_end() } else { signal.is_some() };
    // Workloads have the first claim on the room.
    let room =
        if Tier::of(&target) == Tier::Workload { ToolChange::MOST_FOLLOWED } else { ToolChange::MOST_FOLLOWED / 2 };
    if !rolls_out
        || review.operation == Operation::Delete
        || change.objects.len() >= room
        || change.objects.iter().any(|it| it.target == target)
    {
        return;
    }
    let before = review.old_object().map_or_else(Revision::default, |old| rollout::revision(&old, signal));
    change.objects.push(FollowedObject { target, before });
}
