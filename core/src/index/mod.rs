//! What a replica knows of the cluster, arranged for the questions that are asked of it. The webhook's watches fill it.
//!
//! Users write most of these objects, so only what is read is kept of them.

pub mod gates;
pub mod holders;
pub mod links;
pub mod naming;
mod records;
pub mod reversals;
mod runs;
mod windows;

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use gates::{Answer, Answers};
use holders::concerned_namespaces;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
pub use records::Records;
pub use runs::{Entry, RunKey, Runs};
pub use windows::Windows;

use crate::{
    api::{
        AlertmanagerGate, Fact, Labels, MaintenanceOverride, MaintenanceRun, Topic, migrate, pacing::Failure, precedes,
    },
    index::holders::{guarded_namespaces, guards_of, holders},
    names,
    policy::{Catalog, Drain, Policy},
    room::make_fit,
    text::shorten,
    time::Time,
};

/// Of an object with more labels than this, only those that a window selects by are kept.
const MOST_LABEL_BYTES: usize = 4096;

const MOST_DELETED_OVERRIDES: usize = 500;

#[derive(Default)]
pub struct Index {
    pub windows: Windows,
    pub runs: Runs,
    pub records: Records,
    pub namespaces: HashMap<String, Arc<Namespace>>,
    /// By `namespace/name`.
    pub overrides: BTreeMap<String, Arc<MaintenanceOverride>>,
    /// The nodes that are to be emptied, by name.
    pub drains: BTreeMap<String, Drain>,
    pub replay_blocker: Option<ReplayBlocker>,
    /// Whether the installation may act only as those whom its roles name.
    pub acts_only_as_named: bool,
    /// Whether another version has written the webhook configuration, as during an upgrade.
    pub has_foreign_entries: bool,
    /// What each gate has last said. Only the leader asks them.
    pub gates: Answers,
    /// How each receiver fares, as far as the leader knows.
    pub receivers: BTreeMap<String, ReceiverState>,
    /// The latest overrides that were deleted, of which receivers may not have been told yet.
    pub(crate) deleted_overrides: Vec<Arc<MaintenanceOverride>>,
    /// Rises when a window's status should say something else of a gate or a receiver.
    pub(crate) outside_version: u64,
    /// Rises when the labels of a namespace that has runs change.
    relabellings: u64,
}

#[derive(Debug, Default, PartialEq)]
pub struct Namespace {
    pub uid: String,
    /// A map would take several times the room.
    labels: Box<[(String, String)]>,
    /// Whether labels that no window selected by at the time were left out.
    pub is_partial: bool,
    pub terminating: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ReceiverState {
    pub secret_problem: Option<String>,
    /// Why the latest message did not arrive.
    pub delivery_problem: Option<String>,
    /// The ids of the notices in the latest one that did.
    pub last_delivered: Vec<String>,
}

/// Why no run at all can be replayed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error, strum::EnumString)]
pub enum ReplayBlocker {
    #[error("this installation is deny-only, so Queue acts as Deny")]
    DenyOnly,
    #[error("the ValidatingAdmissionPolicy maint-webhook or its binding is missing; install again")]
    PolicyMissing,
    #[error("the webhook cannot tell that requests come from the API server, so nothing is queued")]
    Untrusted,
}

impl Namespace {
    pub fn new(metadata: ObjectMeta, catalog: &Catalog) -> Self {
        let mut labels = metadata.labels.unwrap_or_default();
        let is_partial = trim_labels(&mut labels, catalog);
        let terminating = metadata.deletion_timestamp.is_some();
        Self { uid: metadata.uid.unwrap_or_default(), labels: labels.into_iter().collect(), is_partial, terminating }
    }

    pub fn labels(&self) -> Labels {
        self.labels.iter().cloned().collect()
    }
}

impl Index {
    pub fn put_namespace(&mut self, name: String, metadata: ObjectMeta) {
        let namespace = Namespace::new(metadata, self.windows.catalog());
        let is_relabelled = self.namespaces.get(&name).is_none_or(|known| known.labels != namespace.labels);
        self.relabellings += u64::from(is_relabelled && self.runs.unfinished_in(&name) > 0);
        self.namespaces.insert(name, Arc::new(namespace));
    }

    /// None if the namespace is not known.
    pub fn labels_of(&self, namespace: &str) -> Option<Labels> {
        self.namespaces.get(namespace).map(|known| known.labels())
    }

    pub fn put_override(&mut self, key: String, mut found: MaintenanceOverride) {
        found.metadata = essentials(found.metadata);
        self.overrides.insert(key, Arc::new(found));
    }

    /// Forgets the overrides whose keys `keep` does not pick.
    pub fn retain_overrides(&mut self, keep: impl Fn(&str) -> bool) {
        self.deleted_overrides.extend(self.overrides.extract_if(.., |key, _| !keep(key)).map(|(_, found)| found));
        let all = &mut self.deleted_overrides;
        make_fit(all, MOST_DELETED_OVERRIDES, |_| 1, |found| found.metadata.namespace.as_deref().unwrap_or_default());
    }

    /// Says whether the gate says something new.
    pub fn put_gate_answer(&mut self, gate: AlertmanagerGate, answer: Answer) -> bool {
        let is_new = self.gates.get(&gate).is_none_or(|known| known.status(&gate) != answer.status(&gate));
        self.outside_version += u64::from(is_new);
        self.gates.insert(gate, answer);
        is_new
    }

    pub fn retain_gates(&mut self, keep: impl Fn(&AlertmanagerGate) -> bool) {
        self.gates.retain(|gate, _| keep(gate));
    }

    pub fn put_receiver(&mut self, name: String, state: ReceiverState) {
        self.outside_version += 1;
        self.receivers.insert(name, state);
    }

    pub fn retain_receivers(&mut self, keep: impl Fn(&str) -> bool) {
        self.receivers.retain(|name, _| keep(name));
    }

    /// What `policy` remembers on this topic about `namespace`.
    pub fn recorded(&self, policy: &Policy, namespace: &str, topic: Topic) -> Option<Fact> {
        let name = topic.record_name(&policy.uid, namespace);
        let stored = self.records.get(namespace, &name).map(|record| record.spec.fact.clone());
        stored.or_else(|| {
            let mut earlier = migrate::records(self.windows.get(&policy.name)?);
            earlier.find(|record| record.metadata.name.as_ref() == Some(&name)).map(|record| record.spec.fact)
        })
    }

    /// The failure for which `policy` starts no run in `namespace`.
    pub fn halt(&self, policy: &Policy, namespace: &str) -> Option<Failure> {
        if !policy.halts_by_namespace {
            return None;
        }
        let Fact::Halt(failure) = self.recorded(policy, namespace, Topic::Halt)? else { return None };
        (!self.windows.get(&policy.name)?.resumes(&failure)).then_some(failure)
    }

    /// Whether `policy` is halted in one of the namespaces that `run` is about.
    pub fn halts(&self, policy: &Policy, run: &MaintenanceRun) -> bool {
        concerned_namespaces(run).into_iter().any(|namespace| self.halt(policy, namespace).is_some())
    }

    pub fn overrides_in(&self, namespace: &str) -> impl Iterator<Item = &Arc<MaintenanceOverride>> {
        // '0' follows '/'.
        let range = (!self.overrides.is_empty()).then(|| format!("{namespace}/")..format!("{namespace}0"));
        range.into_iter().flat_map(|range| self.overrides.range(range).map(|(_, found)| found))
    }

    /// The overrides that name `run`, as `kubectl maint run now` makes them, or the object of its sync. The right to override is given by
    /// namespace, so one counts for a release only if every other namespace of its held objects has one as long,
    /// and as often approved.
    pub fn overrides_for(&self, run: &MaintenanceRun) -> Vec<Arc<MaintenanceOverride>> {
        let is_seconded = |own: &MaintenanceOverride| {
            let seconds = |other: &Arc<MaintenanceOverride>| {
                (other.spec.run_uid.as_deref() == Some(run.uid()) || other.names_sync(run))
                    && other.is_for_content_of(run)
                    && other.spec.until >= own.spec.until
                    && other.approvers().len() >= own.approvers().len()
            };
            let mut others = guarded_namespaces(run).into_iter().filter(|name| *name != run.spec.target.home());
            others.all(|name| self.overrides_in(name).any(seconds))
        };
        let own = self.overrides_in(run.spec.target.home());
        own.filter(|found| found.releases(run) && is_seconded(found)).cloned().collect()
    }

    /// For a new leader. The one before it has dealt with the runs that were deleted before `cutoff`, unless one
    /// still has a slot.
    pub fn forget_deleted_runs(&mut self, cutoff: Time) {
        let has_slot = |run: &MaintenanceRun| self.windows.iter().any(|(window, _)| window.pacing().holds(run.slot()));
        self.runs.forget(|run, deleted_at| deleted_at < cutoff && !has_slot(run));
    }

    /// Changes whenever the windows that hold a run may have.
    pub(crate) fn holders_version(&self) -> (u64, u64) {
        (self.windows.version(), self.relabellings)
    }

    /// The windows that hold a run, going by what it stores. None if its namespace is not known.
    pub fn holders(&self, entry: &Entry) -> Option<Arc<[Arc<Policy>]>> {
        entry.holders(self.holders_version(), |run| {
            let labels = &self.labels_of(run.spec.target.home())?;
            Some(holders(run, guards_of(self.windows.catalog(), run, labels)).into())
        })
    }
}

/// Whether `a` is an earlier version of the object that `b` is. Our own writes arrive before their events do.
fn is_older(a: &ObjectMeta, b: &ObjectMeta) -> bool {
    let versions = a.resource_version.as_deref().zip(b.resource_version.as_deref());
    a.uid == b.uid && versions.is_some_and(|(a, b)| precedes(a, b))
}

/// The parts of the metadata of one of our resources that are ever read.
fn essentials(metadata: ObjectMeta) -> ObjectMeta {
    let ours = [
        names::CANCEL_ANNOTATION,
        names::ABANDON_ANNOTATION,
        names::HOLD_ANNOTATION,
        names::HOLD_UNTIL_ANNOTATION,
        names::UNDO_ANNOTATION,
        names::RESUME_ANNOTATION,
        names::TEST_ANNOTATION,
    ];
    let annotations = metadata.annotations.into_iter().flatten().filter(|(name, _)| ours.contains(&name.as_str()));
    let annotations: Labels = annotations.map(|(name, value)| (name, shorten(&value, 300))).collect();
    ObjectMeta {
        name: metadata.name,
        namespace: metadata.namespace,
        uid: metadata.uid,
        resource_version: metadata.resource_version,
        generation: metadata.generation,
        creation_timestamp: metadata.creation_timestamp,
        deletion_timestamp: metadata.deletion_timestamp,
        annotations: (!annotations.is_empty()).then_some(annotations),
        ..ObjectMeta::default()
    }
}

/// If there are very many, keeps only the labels that a window selects by. Says whether there were.
pub(crate) fn trim_labels(labels: &mut Labels, catalog: &Catalog) -> bool {
    const OVERHEAD: usize = 48;
    let bytes: usize = labels.iter().map(|(key, value)| key.len() + value.len() + OVERHEAD).sum();
    if bytes > MOST_LABEL_BYTES {
        *labels = std::mem::take(labels).into_iter().filter(|(key, _)| catalog.selects_by(key)).collect();
    }
    bytes > MOST_LABEL_BYTES
}
