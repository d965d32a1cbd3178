//! `MaintenanceOverride` as it is stored, and what one covers.

use std::collections::BTreeSet;

use chrono::TimeDelta;
use kube::{CustomResource, KubeSchema};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{MaintenanceRun, Target};
use crate::time::{Time, created};

/// Lets changes into a namespace, or into one object, or lets one run start. It cannot be edited.
#[derive(CustomResource, KubeSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[kube(
    group = "kubemaint.dev",
    version = "v1alpha1",
    kind = "MaintenanceOverride",
    namespaced,
    category = "maint",
    status = "OverrideStatus",
    derive = "PartialEq",
    doc = "A MaintenanceOverride lets changes past schedules, freezes and pacing for a while.",
    printcolumn(name = "Active", type_ = "boolean", json_path = ".status.active"),
    printcolumn(name = "Until", type_ = "string", json_path = ".spec.until"),
    printcolumn(name = "Target", type_ = "string", json_path = ".spec.target.name"),
    printcolumn(name = "Run", type_ = "string", json_path = ".spec.run"),
    printcolumn(name = "By", type_ = "string", json_path = ".spec.createdBy"),
    printcolumn(name = "Approvals", type_ = "integer", json_path = ".status.observedApprovals", priority = 1),
    printcolumn(name = "Reason", type_ = "string", json_path = ".spec.reason"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[x_kube(validation = Rule::new("self == oldSelf").message("an override cannot be edited; create another"))]
#[x_kube(validation = Rule::new("!(has(self.target) && has(self.run))").message("give a target or a run, not both"))]
#[serde(rename_all = "camelCase")]
pub struct OverrideSpec {
    /// When the override ends, in RFC 3339. Each window's maxOverride may end it sooner.
    pub until: Time,
    /// Why the change cannot wait.
    #[schemars(length(min = 1, max = 1024))]
    pub reason: String,
    /// The name of the user who creates the override, as `kubectl auth whoami` prints it. Any other is refused.
    #[schemars(length(max = 1024))]
    pub created_by: String,
    /// The one object to let changes into. With neither target nor run, the whole namespace.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub target: Option<OverrideTarget>,
    /// The name of the one run to start at once.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253))]
    pub run: Option<String>,
    /// That run's UID, so that a later run of the same name is not released.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 64))]
    pub run_uid: Option<String>,
    /// That run's generation, so that nothing which is added to it later is released.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub run_generation: Option<i64>,
}

/// An object in the override's namespace, or a cluster-scoped one if that is maint-system.
#[derive(JsonSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct OverrideTarget {
    /// The API group; any if not given.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253))]
    pub group: Option<String>,
    /// The kind, such as Deployment.
    #[schemars(length(min = 1, max = 63))]
    pub kind: String,
    /// The object's name.
    #[schemars(length(min = 1, max = 253))]
    pub name: String,
}

/// Who has approved the override, and what the controller last observed.
#[derive(JsonSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct OverrideStatus {
    /// True from when the controller has seen the override until it ends.
    pub active: bool,
    /// The users who have approved it. Each may add only their own name, and needs the right to override here.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 20), inner(length(max = 1024)))]
    pub approvals: Vec<String>,
    /// How many of them the controller has seen.
    #[serde(skip_serializing_if = "super::is_default")]
    pub observed_approvals: u32,
}

impl MaintenanceOverride {
    /// When the override ends for a window that allows `max_override`.
    pub fn end(&self, max_override: TimeDelta) -> Time {
        self.spec.until.min(created(&self.metadata).unwrap_or_default() + max_override)
    }

    /// Whether it counts at `now` for a window that allows `max_override`.
    pub fn in_force(&self, max_override: TimeDelta, now: Time) -> bool {
        !max_override.is_zero() && now < self.end(max_override)
    }

    /// The users other than its creator who have approved it.
    pub fn approvers(&self) -> BTreeSet<&str> {
        let all = self.status.iter().flat_map(|status| &status.approvals);
        all.filter(|user| **user != self.spec.created_by).map(String::as_str).collect()
    }

    /// Whether direct changes to `target` are in its scope.
    pub fn covers(&self, target: &Target) -> bool {
        let names_it = |named: &OverrideTarget| {
            named.name.trim() == target.name
                && named.kind.trim().eq_ignore_ascii_case(&target.kind)
                && named.group.as_ref().is_none_or(|group| group.trim().eq_ignore_ascii_case(&target.group))
        };
        self.metadata.namespace.as_deref() == Some(target.home())
            && self.spec.run.is_none()
            && self.spec.target.as_ref().is_none_or(names_it)
    }

    /// Whether it names `target` itself. Only such a one lets in the sync of an Application, Kustomization or HelmRelease.
    pub fn names(&self, target: &Target) -> bool {
        self.spec.target.is_some() && self.covers(target)
    }

    /// Whether it names the object of the held sync `run`, in the namespace in which the override is.
    pub fn names_sync(&self, run: &MaintenanceRun) -> bool {
        run.spec.kind.is_held_sync()
            && self.names(&Target { namespace: self.metadata.namespace.clone(), ..run.spec.target.clone() })
    }

    /// Whether `run` is as it was when the override was made. The author of an override may name no generation, or one
    /// that is still to come, so the times are compared too.
    pub fn is_for_content_of(&self, run: &MaintenanceRun) -> bool {
        // A sync holds no change: it deploys what is newest when it is let in.
        if run.spec.kind.is_held_sync() {
            return true;
        }
        // A creationTimestamp is cut to the second, and a replica's clock is right to within another.
        let made_by = created(&self.metadata).unwrap_or_default() + TimeDelta::seconds(2);
        self.spec.run_generation.is_none_or(|own| Some(own) == run.metadata.generation)
            && run.spec.requested_at < made_by
    }

    /// Whether it names `run` as it is now, and not an earlier run of the same name; or else the object of its sync.
    pub fn releases(&self, run: &MaintenanceRun) -> bool {
        let names_run = self.spec.run.as_deref() == Some(run.name())
            && self.spec.run_uid.as_deref().is_none_or(|uid| uid == run.uid())
            && created(&self.metadata) >= created(&run.metadata)
            && self.is_for_content_of(run);
        self.metadata.namespace == run.metadata.namespace && (names_run || self.names_sync(run))
    }
}
