//! A sync that was held belongs to the queue. Its tool is let in when its run has its turn, and at no other time.

use std::sync::Arc;

use super::verdict::Verdict;
use crate::{
    api::{Fact, MaintenanceOverride, MaintenanceRun, Target, Tool, Topic, Wake},
    index::{
        Index,
        holders::{distinct, guarded_namespaces},
        naming::sequence,
    },
    machine::RunState,
    policy::{Guard, Policy, WhenClosed},
    queue::intake::syncs::{SyncRequest, is_waiting},
    review::Review,
    time::Time,
    tools::{argo_cd, flux},
};

/// What the runs of its Application, Kustomization or HelmRelease mean for a request.
#[derive(Clone, Copy, Default)]
pub(super) enum Standing<'a> {
    /// It is a direct change, or belongs to no sync.
    #[default]
    Direct,
    /// Its sync waits in this run.
    Queued(&'a MaintenanceRun),
    /// It is a part of this run, which has its slots and has passed the gates.
    PartOf(&'a MaintenanceRun),
}

impl<'a> Standing<'a> {
    /// `stored` is a run that has just been read, of which the index may have an older copy.
    pub fn of(index: &'a Index, review: &Review, stored: Option<&'a MaintenanceRun>, now: Time) -> Self {
        let Some(object) = review.sync_object().filter(|_| index.runs.unfinished_count() > 0) else {
            return Self::Direct;
        };
        let runs = || {
            let entries = index
                .runs
                .syncs_of(&object.key())
                .filter(|entry| entry.deleted_at.is_none() || entry.run.facts().written);
            entries.map(|entry| stored.filter(|run| run.uid() == entry.run.uid()).unwrap_or(&entry.run))
        };
        // Flux may be held after its first dry run has made a direct run.
        let was_held_since = |direct: &MaintenanceRun| {
            !direct.spec.kind.tool().is_some_and(|change| change.has_written)
                && runs().any(|run| is_waiting(run) && sequence(run) > sequence(direct))
        };
        let goes_on = |run: &&MaintenanceRun| match run.progress() {
            _ if run.state() != RunState::Running => false,
            status if status.started_at.is_none() => {
                run.has_turn() || !(run.spec.kind.is_held_sync() || was_held_since(run))
            }
            status if status.tool.woken => !status.tool.ended,
            // Nothing but its record tells one reconciliation from the next.
            status => {
                !review.is_first_request()
                    && !status.tool.ended
                    && (!object.is_kustomization() || is_on_record(index, run, now))
            }
        };
        if let Some(run) = runs().filter(goes_on).max_by_key(|run| sequence(run)) {
            return Self::PartOf(run);
        }
        // Whoever starts a sync by hand may have come to mend something.
        let may_wait = review.sender().is_some() && index.replay_blocker.is_none();
        runs().find(|run| may_wait && is_waiting(run)).map_or(Self::Direct, Self::Queued)
    }

    /// The overrides that count for a request of the sync of `object`. One for a namespace is for people.
    pub fn overrides(self, index: &Index, object: &Target, namespace: &str) -> Vec<Arc<MaintenanceOverride>> {
        let held_here = Target { namespace: Some(namespace.to_owned()), ..object.clone() };
        let mut all: Vec<_> = index.overrides_in(namespace).filter(|found| found.names(&held_here)).cloned().collect();
        if let Self::PartOf(run) = self
            && guarded_namespaces(run).contains(namespace)
        {
            all.extend(index.overrides_for(run));
        }
        all
    }

    /// Has each window that would let the request in hold it, if its run has yet to get its turn there.
    pub fn settle(self, index: &Index, namespace: &str, verdict: &mut Verdict, now: Time) {
        let is_held = |policy: &Policy| match self {
            Self::Direct => false,
            Self::Queued(_) => true,
            Self::PartOf(run)
                if run.spec.kind.tool().is_some_and(|change| change.has_written) || run.facts().written =>
            {
                false
            }
            Self::PartOf(_) if !verdict.is_open(policy) => false,
            // Flux shows its namespaces one dry run at a time.
            Self::PartOf(run) if !run.spec.windows.contains(&policy.name) => {
                run.spec.kind.is_held_sync() || policy.pace.direct_changes || policy.supervises()
            }
            Self::PartOf(run) => {
                let is_halted = run.spec.kind.is_held_sync() && index.halt(policy, namespace).is_some();
                !guarded_namespaces(run).contains(namespace)
                    && (is_halted || policy.gate_objection(Some(namespace)).is_some())
            }
        };
        let passing = verdict
            .guards
            .iter()
            .map(|guard| &guard.policy)
            .filter(|policy| policy.when_closed != WhenClosed::Warn && !verdict.is_held_by(policy));
        for policy in passing.filter(|policy| is_held(policy)).cloned().collect::<Vec<_>>() {
            verdict.hold_for_turn(policy, now);
        }
    }
}

/// Whether a window has let the sync that `run` follows begin, and it has not ended.
pub(super) fn is_on_record(index: &Index, run: &MaintenanceRun, now: Time) -> bool {
    let Some((object, tool)) = run.sync_object().and_then(|it| Some((it, it.gitops_tool()?))) else { return false };
    let subject = format!("{}/{}", object.home(), object.name);
    let has_record = |policy: &Arc<Policy>| {
        let recorded = |namespace| index.recorded(policy, namespace, Topic::InProgress(tool, &subject));
        guarded_namespaces(run)
            .into_iter()
            .any(|name| matches!(recorded(name), Some(Fact::InProgress(it)) if now < it.until))
    };
    run.spec.windows.iter().filter_map(|name| index.windows.catalog().get(name)).any(has_record)
}

/// What is queued of a denied request, if a window holds its sync whole. `guards` are from all its `namespaces`.
pub(super) fn sync_request(
    index: &Index,
    review: &Review,
    verdict: &Verdict,
    namespaces: &[String],
) -> Option<SyncRequest> {
    let object = review.sender()?;
    verdict.holds_whole(object.gitops_tool()?, &review.author).then_some(())?;
    let binds = |guard: &&Guard| guard.policy.when_closed != WhenClosed::Warn;
    let windows =
        distinct(verdict.guards.iter().filter(binds).cloned()).into_iter().map(|guard| guard.policy).collect();
    let mut namespaces = namespaces.to_vec();
    // The sync may be about to create its destination.
    let can_store = |name: &String| index.namespaces.get(name).is_some_and(|known| !known.terminating);
    match namespaces.iter().position(can_store) {
        Some(at) => namespaces.swap(0, at),
        None => namespaces.insert(0, object.home().to_owned()),
    }
    let held = Target { labels: Default::default(), namespace: review.own_namespace(), ..review.target.clone() };
    let wake = Wake {
        namespace: object.home().to_owned(),
        helm_release: review.target.helm_release_target().map(|release| release.name),
        held: (!review.is_first_request()).then(|| Box::new(held)),
    };
    Some(SyncRequest {
        object,
        author: review.author.clone(),
        namespaces,
        windows,
        wake,
        commit: review.commit_to_sync(),
    })
}

/// The queued runs of an Application or Kustomization that reports that it has nothing left to deploy, as after a revert.
pub(super) fn settled_runs<'a>(index: &'a Index, review: &Review) -> impl Iterator<Item = &'a MaintenanceRun> {
    let object = argo_cd::settled(review).or_else(|| flux::settled(review));
    let runs = object.into_iter().flat_map(|object| index.runs.syncs_of(&object.key())).map(|entry| &entry.run);
    runs.filter(|run| run.state() == RunState::Queued)
}

/// Whether a dry run begins a reconciliation that a window holds whole. It then counts as the change itself.
pub(super) fn begins_reconciliation(review: &Review, verdict: &Verdict) -> bool {
    flux::is_flux_dry_run(review) && verdict.guards.iter().any(|guard| guard.policy.has_tool(Tool::Flux))
}
