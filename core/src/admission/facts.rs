//! What a verdict may depend on besides the request and the index, and how `judge` asks for it.

use std::{collections::HashMap, sync::Arc};

use super::own_resources::WindowAdvice;
use crate::{
    api::{Labels, MaintenanceRun, MaintenanceWindow, Target, pacing::Wait},
    change::Shape,
    policy::Policy,
    queue::schedule::slots::Claim,
};
/// Who wants the verdict.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Caller {
    /// Proven to be the API server, so that the request and its author are real.
    ApiServer,
    /// Anybody else. Nothing is stored for them, and they learn nothing of runs, overrides or rights.
    Unknown,
    /// Somebody who asks about another time, for which slots and alerts are not known.
    Planner,
}

/// What has been looked up for one request so far.
#[derive(Default)]
pub struct Facts {
    /// For an eviction: its pod, unless that is gone or going.
    pub pod: Option<Option<Pod>>,
    /// The labels of namespaces that the index lacks, or has only in part.
    pub namespaces: HashMap<String, Labels>,
    /// The run that the request claims to be for, or in which its sync waits, as it is stored now, if there is one with our signature.
    pub run: Option<Option<MaintenanceRun>>,
    /// Whether the installation, which may act only as those whom its roles name, may act as the author.
    pub is_author_named: Option<bool>,
    pub has_awaited_record: bool,
    /// The names of the records that have been read for this request.
    pub read_records: Vec<String>,
    /// For a Secret that helm-controller writes: its HelmRelease, if the user may list one.
    pub helm_release: Option<Option<Target>>,
    /// The schema of the target's kind, or why it cannot be had.
    pub shape: Option<Result<Arc<Shape>, String>>,
    /// Whether no other request for the same target is being worked on by this replica.
    pub has_turn: bool,
    pub reservation: Option<Reservation>,
    pub window_advice: Option<WindowAdvice>,
}

pub struct Pod {
    pub uid: String,
    pub labels: Labels,
    pub node: Option<String>,
}

/// What came of [`Need::Slots`].
pub struct Reservation {
    pub claim: Claim,
    /// The windows in which the change has a slot.
    pub held: Vec<Arc<Policy>>,
    /// The names of those that had none for it, and why.
    pub refused: Vec<(String, Wait)>,
}

/// The fact that `judge` needs next.
#[derive(Debug)]
pub enum Need {
    Pod,
    Namespace(String),
    Run {
        namespace: String,
        name: String,
    },
    Author,
    /// The time for a record that another replica has just written to arrive. `judge` stops asking once it has.
    Record,
    /// That the index has this record as it is stored now, since another replica may just have deleted it.
    StoredRecord {
        namespace: String,
        name: String,
    },
    /// The one that keeps this Helm release in the Secrets of this namespace.
    HelmRelease {
        namespace: String,
        release: String,
    },
    Shape,
    Turn(Box<Target>),
    /// A slot in each window. If one that enforces has none, those that were taken are given back.
    Slots(Vec<Arc<Policy>>, Box<Claim>),
    WindowAdvice(Box<MaintenanceWindow>),
}
