//! `MaintenanceRecord` as it is stored.
//!
//! A window's status is one object that everybody can read. What grows with the number of teams is kept in these
//! instead, one fact to an object, so that no two teams write the same one.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{InProgress, Notice, ReversibleChange, Tool, pacing::Failure};
use crate::{text::digest, time::Time};

/// One thing that a window remembers about one namespace.
#[derive(CustomResource, JsonSchema, Clone, Debug, PartialEq, Serialize, Deserialize)]
#[kube(
    group = "kubemaint.dev",
    version = "v1alpha1",
    kind = "MaintenanceRecord",
    namespaced,
    derive = "PartialEq",
    doc = "A MaintenanceRecord is one thing that a window remembers about a namespace. Only the controller writes it.",
    printcolumn(name = "Window", type_ = "string", json_path = ".spec.window"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
pub struct RecordSpec {
    /// The window, as NAME or NAMESPACE/NAME.
    pub window: String,
    /// Its UID. A window that is deleted and made again does not inherit the record.
    pub window_uid: String,
    /// The namespace that it is about. The record is in maint-system if it cannot be stored there.
    pub namespace: String,
    #[serde(flatten)]
    pub fact: Fact,
}

#[derive(JsonSchema, Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Fact {
    /// An upgrade or a sync that may finish, also after a closing.
    InProgress(InProgress),
    /// A change whose exact reverse is admitted for allowRollbacksFor.
    Reversible(ReversibleChange),
    /// The failure that halts the namespace's runs. Deleting the record resumes them.
    Halt(Failure),
    /// An edit or an admitted rollback that the window's receivers are to be told of.
    Notice(Notice),
}

/// Tells a record from the others of its window and its namespace.
#[derive(Clone, Copy)]
pub enum Topic<'a> {
    InProgress(Tool, &'a str),
    Reversible(&'a str),
    Halt,
    Notice(&'a str),
}

impl Topic<'_> {
    pub fn record_name(self, window_uid: &str, namespace: &str) -> String {
        let (sort, own) = match self {
            Self::InProgress(tool, subject) => ("in-progress", format!("{tool:?} {subject}")),
            Self::Reversible(change) => ("reversible", change.to_owned()),
            Self::Halt => ("halt", String::new()),
            Self::Notice(id) => ("notice", id.to_owned()),
        };
        format!("{sort}-{}", digest([window_uid, namespace, &own]))
    }
}

impl Fact {
    fn topic(&self) -> Topic<'_> {
        match self {
            Self::InProgress(change) => Topic::InProgress(change.tool, &change.subject),
            Self::Reversible(change) => Topic::Reversible(&change.digest),
            Self::Halt(_) => Topic::Halt,
            Self::Notice(notice) => Topic::Notice(&notice.id),
        }
    }

    /// When it came about.
    pub(crate) fn time(&self) -> Time {
        match self {
            Self::InProgress(change) => change.since,
            Self::Reversible(change) => change.at,
            Self::Halt(failure) => failure.at,
            Self::Notice(notice) => notice.time,
        }
    }
}

impl MaintenanceRecord {
    pub fn of(window: &str, window_uid: &str, namespace: &str, fact: Fact) -> Self {
        let name = fact.topic().record_name(window_uid, namespace);
        let spec =
            RecordSpec { window: window.into(), window_uid: window_uid.into(), namespace: namespace.into(), fact };
        let mut record = Self::new(&name, spec);
        record.metadata.namespace = Some(namespace.to_owned());
        record
    }

    pub fn in_progress(&self) -> Option<&InProgress> {
        if let Fact::InProgress(change) = &self.spec.fact { Some(change) } else { None }
    }

    pub fn halt(&self) -> Option<&Failure> {
        if let Fact::Halt(failure) = &self.spec.fact { Some(failure) } else { None }
    }
}
