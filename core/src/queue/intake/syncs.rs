//! The run that a denied sync of Argo CD or Flux becomes. Each Application, Kustomization or HelmRelease has one that
//! waits, however often and in however many namespaces its tool is held.

use std::sync::Arc;

use super::{
    enqueue::{add_windows, new_run},
    withdrawal::{RunUpdate, status_update},
};
use crate::{
    api::{Author, MaintenanceRun, RunKind, Target, ToolChange, Wake},
    index::{
        Index,
        naming::{run_name, sequence},
    },
    machine::RunState,
    policy::Policy,
    queue::run_status::waiting_message,
    text::{printable, shorten},
    time::Time,
};

/// The most namespaces that the run of a tool's change names.
const MOST_NAMESPACES: usize = 200;

/// A denied request of a sync.
#[derive(Clone)]
pub struct SyncRequest {
    /// The Application, Kustomization or HelmRelease.
    pub object: Target,
    pub author: Author,
    /// Where it counts, the run's own namespace first.
    pub namespaces: Vec<String>,
    pub windows: Vec<Arc<Policy>>,
    pub wake: Wake,
    /// If the request names it.
    pub commit: Option<String>,
}

impl SyncRequest {
    /// The target of a new run.
    pub fn target(&self) -> Target {
        Target { namespace: self.namespaces.first().cloned(), ..self.object.clone() }
    }

    /// The run that the request joins, as far as the index knows.
    pub fn known_run<'a>(&self, index: &'a Index) -> Option<&'a MaintenanceRun> {
        let stored = index.runs.syncs_of(&self.object.key()).filter(|entry| entry.deleted_at.is_none());
        stored.map(|entry| &entry.run).filter(|run| self.may_join(run)).min_by_key(|run| sequence(run))
    }

    /// Whether `run` waits for the same sync, or is waking its tool as the same user.
    pub fn may_join(&self, run: &MaintenanceRun) -> bool {
        is_waiting(run) && run.sync_object() == Some(&self.object) && run.spec.author.username == self.author.username
    }

    pub fn new_run(&self, number: u64, now: Time) -> MaintenanceRun {
        let target = self.target();
        let kind = RunKind::Sync(self.wake.clone().into(), ToolChange::following(self.object.clone(), None, None));
        let mut run = new_run(&run_name(&target, number), kind, &target, &self.author, now);
        run.spec.summary = "sync".into();
        self.widened(&run).unwrap_or(run)
    }

    /// `run` with the windows and namespaces that it lacks. None if it has them all.
    pub fn widened(&self, run: &MaintenanceRun) -> Option<MaintenanceRun> {
        let mut wide = run.clone();
        add_windows(&mut wide.spec, &self.windows);
        wide.spec.kind.tool_mut()?.add_namespaces(&self.namespaces);
        (wide.spec != run.spec).then_some(wide)
    }

    /// Gives a waiting `run` the commit of the request, or else has the controller look for it.
    pub fn commit_update(&self, run: &MaintenanceRun) -> Option<RunUpdate> {
        let status = run.progress();
        match &self.commit {
            _ if run.state() != RunState::Queued => None,
            Some(commit) if *commit == status.tool.commit => None,
            Some(commit) => Some(status_update(run, |status| {
                status.tool.commit = shorten(&printable(commit), 200);
                status.message = waiting_message(run);
            })),
            None => status.rehearsed.map(|_| status_update(run, |status| status.rehearsed = None)),
        }
    }
}

impl ToolChange {
    pub(crate) fn add_namespaces(&mut self, more: &[String]) {
        for name in more {
            if !self.namespaces.contains(name) && self.namespaces.len() < MOST_NAMESPACES {
                self.namespaces.push(name.clone());
            }
        }
    }
}

/// Whether `run` is a held sync that has neither begun nor ended.
pub(crate) fn is_waiting(run: &MaintenanceRun) -> bool {
    let has_ended = run.state().is_finished() || run.progress().reason.is_some();
    run.spec.kind.is_held_sync() && !has_ended && !run.facts().written
}

/// The run that waits for the same sync in this one's place. Two replicas can each make one, in different namespaces.
pub(crate) fn twin<'a>(index: &'a Index, run: &'a MaintenanceRun) -> Option<&'a MaintenanceRun> {
    let counts = |other: &&MaintenanceRun| {
        let is_first = sequence(other) < sequence(run);
        // A Kustomization that is given another account is woken as that.
        is_waiting(other) && is_first == (other.spec.author.username == run.spec.author.username)
    };
    index.runs.same_sync(run).find(counts)
}

/// The run of the same sync that is in progress.
pub(crate) fn running<'a>(index: &'a Index, run: &'a MaintenanceRun) -> Option<&'a MaintenanceRun> {
    index.runs.same_sync(run).find(|other| other.state() == RunState::Running)
}

/// The slot of the sync that has made this one's object and now waits for it. Neither would end if it kept that to itself.
pub(crate) fn lent_slot<'a>(index: &'a Index, run: &MaintenanceRun) -> Option<&'a str> {
    let mut parents = index.runs.syncs_of(&run.progress().tool.parent).map(|entry| &entry.run);
    parents.find(|parent| parent.progress().tool.lends_slots && parent.uid() != run.uid()).map(MaintenanceRun::slot)
}
