//! The facts about a run that the index shows, without a look at its target.

use std::sync::Arc;

use super::announcements;
use crate::{
    api::{Awaited, MaintenanceRun, Mode, RunKind},
    change::only_restarts,
    index::{
        Entry, Index, links,
        naming::{REQUEST_LASTS, run_number, supersedes},
    },
    machine::{RUN, Reason, RunFacts, RunState},
    policy::Policy,
    queue::{
        intake::{
            at_once::{STARTS_WITHIN, intervening},
            sharing, syncs,
        },
        run_status::{ALREADY_LIVE, superseded_message, unmatched_message},
        schedule::observation::sharing::is_proven,
    },
    text::printable,
    time::Time,
};

pub struct RunObservation {
    /// The windows in which the run needs a slot.
    pub windows: Arc<[Arc<Policy>]>,
    /// Every fact but `due` and those that only the target shows.
    pub facts: RunFacts,
    /// When the run expires, if it is still waiting then.
    pub expires_at: Option<Time>,
    /// How far its links have come, or why one is broken. Empty once it has begun.
    pub awaited: Result<Vec<Awaited>, String>,
}

impl RunObservation {
    pub fn of(index: &Index, entry: &Entry, now: Time) -> Self {
        let run = &entry.run;
        let known = index.holders(entry);
        let windows = known.clone().unwrap_or_default();
        let patience = if run.starts_at_once() {
            Some(STARTS_WITHIN)
        } else {
            windows.iter().map(|policy| policy.pace.expire_after).min()
        };

        let mut facts = run.facts();
        let awaited = if facts.writing || facts.written { Ok(Vec::new()) } else { links::awaited(index, run, now) };
        let ready_at = awaited.as_ref().ok().and_then(|awaited| run.ready_at(awaited));
        let expires_at = patience.zip(ready_at).map(|(patience, ready_at)| ready_at + patience);
        facts.cancelled |= entry.deleted_at.is_some() || awaited.is_err();
        if !facts.writing && !facts.written {
            // Another replica may have queued the run for a window that this one is only about to see.
            facts.unmatched = known.is_some()
                && windows.is_empty()
                && !run.starts_at_once()
                && now >= run.spec.requested_at + REQUEST_LASTS;
            facts.expired = expires_at.is_some_and(|at| now >= at);
            facts.replaced = successor(index, entry).is_some();
            facts.conflict |= run.progress().reason.is_none() && intervening(index, entry).is_some();
        }
        Self { windows, facts, expires_at, awaited }
    }

    /// What the run's status should say of its links, if it says something else.
    pub(crate) fn news_of_links(&self, run: &MaintenanceRun) -> Option<&Vec<Awaited>> {
        self.awaited.as_ref().ok().filter(|awaited| !awaited.is_empty() && **awaited != run.progress().after)
    }

    /// Why these facts end the run, if they do.
    pub(crate) fn ending(&self, index: &Index, entry: &Entry) -> Option<(Reason, String)> {
        if !RUN.decide(&self.facts).state.is_finished() {
            return None;
        }
        let is_taken_back = entry.deleted_at.is_some() || entry.run.facts().cancelled;
        Some(
            if let Err(why) = &self.awaited
                && !is_taken_back
                && successor(index, entry).is_none()
            {
                (Reason::LinkBroken, format!("nothing was applied: {why}; send both again"))
            } else if is_taken_back {
                let why = entry.run.cancellation().map_or("the run was deleted".into(), printable);
                (Reason::TakenBack, if why.is_empty() { "cancelled".into() } else { why })
            } else if let Some(newer) = successor(index, entry) {
                (Reason::LaterChange, superseded_message(newer))
            } else if self.facts.unmatched {
                (Reason::WindowGone, unmatched_message(&entry.run))
            } else if let Some(earlier) = intervening(index, entry) {
                let reason = if entry.run.starts_at_once() { Reason::Outdated } else { Reason::FieldChanged };
                (
                    reason,
                    format!("nothing was applied: run {} has come between; send the release again", earlier.name()),
                )
            } else if self.facts.expired && entry.run.starts_at_once() {
                (Reason::Outdated, "nothing was applied: it could not start at once; send the release again".into())
            } else if self.facts.expired {
                (Reason::WaitedTooLong, "it did not start within expireAfter; send the change again".into())
            } else {
                (Reason::AlreadyLive, ALREADY_LIVE.into())
            },
        )
    }
}

fn successor<'a>(index: &'a Index, entry: &'a Entry) -> Option<&'a MaintenanceRun> {
    // A run is made before its payload is stored, which a quota may then refuse.
    let has_payload = |newer: &&MaintenanceRun| {
        is_proven(newer) || newer.progress().reason.is_some_and(|reason| reason != Reason::Refused)
    };
    // Runs that are sent faster than they can be tried must not pile up.
    let overtaker = || later_runs(index, entry).nth(1).filter(|_| !is_proven(&entry.run));
    later_runs(index, entry)
        .find(has_payload)
        .or_else(overtaker)
        .or_else(|| sharing::successor(index, entry))
        .or_else(|| syncs::twin(index, &entry.run))
}

/// The runs of the same target that take this one's place, or are about to.
pub(crate) fn later_runs<'a>(index: &'a Index, entry: &'a Entry) -> impl Iterator<Item = &'a MaintenanceRun> {
    let signed = index.runs.siblings(entry).filter(|other| other.is_signed).map(|other| &other.run);
    signed.filter(|other| match entry.run.spec.kind {
        RunKind::Release(_) => !other.starts_at_once() && run_number(other) > run_number(&entry.run),
        _ => supersedes(other, &entry.run),
    })
}

/// The unfinished runs of the same object that go before this one.
fn runs_ahead<'a>(index: &'a Index, entry: &'a Entry) -> impl Iterator<Item = &'a MaintenanceRun> {
    index.runs.siblings(entry).map(|other| &other.run).filter(|other| match other.state() {
        RunState::Running => true,
        RunState::Queued => other.spec.kind.mode() == Mode::Replay && run_number(other) < run_number(&entry.run),
        _ => false,
    })
}

/// A run that must end before this one starts: of the same target, or with an object of a release in common.
pub(crate) fn first_ahead<'a>(index: &'a Index, entry: &'a Entry, now: Time) -> Option<&'a MaintenanceRun> {
    runs_ahead(index, entry)
        .next()
        .or_else(|| syncs::running(index, &entry.run))
        .or_else(|| sharing::runs_ahead(index, entry, now).first().copied())
}

/// Whether the run builds on another that is not written yet, so that it cannot be tried on the live target.
pub(crate) fn builds_on_unwritten(index: &Index, entry: &Entry, now: Time) -> bool {
    let is_basis = |other: &MaintenanceRun| !other.facts().written && !only_restarts(&other.spec.steps);
    // An edit comes on top of its author's release. A release is made from the live objects.
    let releases = if !entry.run.spec.kind.is_release() { sharing::runs_ahead(index, entry, now) } else { Vec::new() };
    let is_being_written = |other: &&MaintenanceRun| !other.is_written_in_full();
    let has_basis = runs_ahead(index, entry).any(is_basis) || releases.iter().any(is_being_written);
    has_basis && entry.run.spec.kind == RunKind::Change && !only_restarts(&entry.run.spec.steps)
}

/// Whether a waiting run lacks its state, or its marks and a dry run of what it now holds.
pub(crate) fn needs_preparing(index: &Index, entry: &Entry, now: Time) -> bool {
    let (run, status) = (&entry.run, entry.run.progress());
    let is_untried = run.spec.kind.mode() == Mode::Replay && status.rehearsed != run.metadata.generation;
    let needs_dry_run = is_untried || announcements::needs_preview(run, &index.holders(entry).unwrap_or_default(), now);
    status.state != Some(run.state())
        || (needs_dry_run && index.replay_blocker.is_none() && !builds_on_unwritten(index, entry, now))
}
