//! `MaintenanceHistory` as it is stored.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Action;
use crate::time::Time;

/// One page of a namespace's history. Only the controller may write or delete it.
#[derive(CustomResource, JsonSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[kube(
    group = "kubemaint.dev",
    version = "v1alpha1",
    kind = "MaintenanceHistory",
    plural = "maintenancehistories",
    namespaced,
    derive = "PartialEq",
    doc = "A MaintenanceHistory records who let what in. `kubectl maint history` shows it."
)]
pub struct HistorySpec {
    /// The earliest first.
    #[serde(default)]
    pub entries: Vec<HistoryEntry>,
    /// For how many days entries are kept; 7 if absent.
    #[serde(default, rename = "keptDays", skip_serializing_if = "Option::is_none")]
    pub kept_days: Option<u32>,
}

/// Something that has happened once, or several times.
#[derive(JsonSchema, Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct HistoryEntry {
    /// The same for every report of the same thing.
    pub id: String,
    /// When it last happened.
    pub time: Time,
    /// When it first happened.
    pub first_time: Time,
    /// How often it has happened.
    pub count: u64,
    /// What happened.
    pub action: Action,
    /// Who did it, or whose run it is about, as the API server authenticated them.
    pub actor: String,
    /// Where; absent for what concerns one of the cluster's windows as a whole.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    /// To what, such as deployment/web.
    pub subject: String,
    /// Why.
    pub reason: String,
    /// For the edit of one of the cluster's windows: the namespaces that it listed before or after, where * is any text.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub covers: Vec<String>,
    /// The run that it is about, if any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub run: Option<String>,
}

/// Who has set one of a window's freezes.
#[derive(JsonSchema, Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FreezeAuthor {
    /// A digest of the freeze.
    pub freeze: String,
    /// The user, as the API server authenticated them.
    pub user: String,
}
