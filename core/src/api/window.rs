//! `MaintenanceWindow` as it is stored. Values stay the text that people wrote; a `Policy` reads them.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, LabelSelector};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::is_default;
use crate::{api::pacing::Pacing, machine::WindowState, time::Time};

/// When changes are let in, which changes are guarded, and how queued ones are paced.
#[derive(CustomResource, JsonSchema, Clone, Debug, PartialEq, Serialize, Deserialize)]
#[kube(
    group = "kubemaint.dev",
    version = "v1alpha1",
    kind = "MaintenanceWindow",
    shortname = "mw",
    category = "maint",
    status = "WindowStatus",
    derive = "PartialEq",
    doc = "A MaintenanceWindow holds back changes that would start an update until it is open.",
    printcolumn(name = "State", type_ = "string", json_path = ".status.state"),
    printcolumn(name = "Next open", type_ = "string", json_path = ".status.nextOpen"),
    printcolumn(name = "Next close", type_ = "string", json_path = ".status.nextClose"),
    printcolumn(name = "Queued", type_ = "integer", json_path = ".status.queued"),
    printcolumn(name = "Zone", type_ = "string", json_path = ".spec.timeZone", priority = 1),
    printcolumn(name = "When closed", type_ = "string", json_path = ".spec.whenClosed", priority = 1),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "(has(self.schedule) ? size(self.schedule) : 0) + (has(self.freezes) ? size(self.freezes) : 0) <= 200",
    "message": "a window holds at most 200 spans and freezes"
}]))]
#[serde(rename_all = "camelCase", default)]
pub struct WindowSpec {
    /// The IANA time zone of every local time in this window, such as Europe/Berlin.
    pub time_zone: String,
    /// The window is open when any span holds. With no spans it is always open.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 200))]
    pub schedule: Vec<Span>,
    /// The window is shut while any freeze holds, whatever the schedule says.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 200))]
    pub freezes: Vec<Span>,
    /// A copy of the freezes that `kubectl maint freeze` has set. They hold even if a sync takes them out of freezes,
    /// until `unfreeze` lifts them. Leave this out of your files.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 200))]
    pub kept_freezes: Vec<Span>,
    /// Nothing new starts this long before any closing.
    pub close_buffer: String,
    /// What happens to a guarded change outside the window: Queue, Deny or Warn.
    #[schemars(length(max = 32))]
    #[schemars(extend("x-kubernetes-validations" = [{
        "rule": "self.trim().lowerAscii() in ['queue', 'deny', 'warn']",
        "messageExpression": "'\"' + self + '\" is not Queue, Deny or Warn'"
    }]))]
    pub when_closed: String,
    /// Which changes to which objects are guarded.
    #[serde(rename = "match")]
    pub matches: Match,
    /// Who may make guarded changes at any time, as far as this window is concerned.
    #[serde(skip_serializing_if = "is_default")]
    pub exempt: Exempt,
    /// How runs are paced.
    pub queue: Queue,
    /// The longest that an override counts, from its creation. 0s forbids overrides.
    pub max_override: String,
    /// An override counts only once so many other users, each with the right to override there, have approved it.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(range(min = 0, max = 10))]
    pub override_approvals: i32,
    /// For this long after a guarded change has gone in, its exact reverse is admitted, even in a freeze.
    pub allow_rollbacks_for: String,
    /// Who is told of failed runs, freezes and the like.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notify: Vec<super::Receiver>,
}

impl Default for WindowSpec {
    fn default() -> Self {
        Self {
            time_zone: "UTC".into(),
            schedule: Vec::new(),
            freezes: Vec::new(),
            kept_freezes: Vec::new(),
            close_buffer: "6m".into(),
            when_closed: "Queue".into(),
            matches: Match::default(),
            exempt: Exempt::default(),
            queue: Queue::default(),
            max_override: "4h".into(),
            override_approvals: 0,
            allow_rollbacks_for: "0s".into(),
            notify: Vec::new(),
        }
    }
}

impl WindowSpec {
    /// The spec with every freeze that counts in `freezes`.
    pub fn with_kept_freezes(mut self) -> Self {
        let dropped: Vec<Span> =
            self.kept_freezes.iter().filter(|kept| !self.freezes.contains(kept)).cloned().collect();
        self.freezes.extend(dropped);
        self
    }

    /// For an edit by the plugin: keeps the freezes that it adds to `before`, and no longer those that it lifts.
    pub fn keeping_new_freezes(mut self, before: &[Span]) -> Self {
        let is_kept = |freeze: &&Span| self.kept_freezes.contains(freeze) || !before.contains(freeze);
        self.kept_freezes = self.freezes.iter().filter(is_kept).cloned().collect();
        self
    }
}

/// A stretch of time in one of three forms: days, start and stop; cron and duration; or from and until.
#[derive(JsonSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "has(self.start) == has(self.stop)", "message": "start and stop go together"},
    {"rule": "has(self.cron) == has(self.duration)", "message": "cron and duration go together"}
]))]
#[serde(rename_all = "camelCase", default)]
pub struct Span {
    /// The days on which the span starts, such as Mon-Fri or Sat. None means daily; days alone mean whole days.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub days: Vec<String>,
    /// The local time at which the span starts, such as 22:00 or 9pm.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub start: Option<String>,
    /// The local time at which the span stops. One earlier than the start is on the next day; "Sun 18:00" is on
    /// the next such day.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stop: Option<String>,
    /// When the span starts, in five fields, such as "0 8 * * SAT#2"; or @daily, @weekly and the like.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cron: Option<String>,
    /// The elapsed time from each cron start, such as 4h.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub duration: Option<String>,
    /// The span repeats only in every so many weeks, from 1 to 52. The first week is the seven days from startingOn.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub every_weeks: Option<i32>,
    /// The first date on which the days or the cron line count, such as 2027-01-09.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub starting_on: Option<String>,
    /// Moves each start so many days later, or earlier if negative; at most 31.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub offset_days: Option<i32>,
    /// The start of a span that happens once: a date, a local time such as "2027-01-09 08:00", or RFC 3339.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from: Option<String>,
    /// The end of a span that happens once. A date alone includes that whole day.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub until: Option<String>,
    /// Why. A freeze's reason is shown in denials and in status.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// The calendar that `freeze --import` took this freeze from. The next import of that calendar replaces it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub calendar: Option<String>,
}

impl Span {
    /// Tells a freeze from the others, wherever it stands in the list.
    pub fn id(&self) -> String {
        crate::text::digest([serde_json::json!(self).to_string().as_str()])
    }
}

/// Which changes to which objects are guarded.
#[derive(JsonSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Match {
    /// Ready-made rules: workloads, nodes, evictions, karpenter, bottlerocket, dns, oran, helm, argo-cd, flux,
    /// kubectl-apply, argo-rollouts, cluster-api, cloudnative-pg. With neither presets nor resources, workloads is used.
    /// That implies helm, argo-cd and flux, and holds a plain apply whole.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub presets: Vec<String>,
    /// Rules of your own, for any kind.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub resources: Vec<ResourceRule>,
    /// The namespaces to guard. One * in a name matches any text, but never kube-system. None means all but
    /// kube-system. maint-system is never guarded.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub namespaces: Vec<String>,
    /// Guard only namespaces with these labels.
    #[serde(skip_serializing_if = "is_default")]
    pub namespace_selector: LabelSelector,
    /// Guard only objects with these labels, before or after the change.
    #[serde(skip_serializing_if = "is_default")]
    pub object_selector: LabelSelector,
}

/// The changes to one kind that start an update.
#[derive(JsonSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ResourceRule {
    /// The API group, such as apps. Empty for the core group.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub group: String,
    /// The plural name of the resource, such as deployments.
    pub resource: String,
    /// The guarded fields, such as spec.version, spec.rules[].host or metadata.annotations["example.com/*"].
    /// None means everything but metadata and status.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub fields: Vec<String>,
    /// Guard a field only when it had one of these values. "" stands for no value.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub from: Vec<String>,
    /// Guard a field only when it gets one of these values. "" stands for no value.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub to: Vec<String>,
    /// Guard a field only when it gains one of these values, as a list does that had no such item.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub gains: Vec<String>,
    /// Guard a field only when its number goes down. No value counts as 0.
    #[serde(default, skip_serializing_if = "is_default")]
    pub decrease: bool,
    /// Any of CREATE, UPDATE and DELETE; UPDATE if none is given. With fields, a creation or a deletion is guarded
    /// when the object has one of them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub operations: Vec<String>,
    /// Apply this rule only to objects with these labels.
    #[serde(default, skip_serializing_if = "is_default")]
    pub object_selector: LabelSelector,
    /// Apply this rule only to objects that have one of these fields, before or after the change.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub having: Vec<String>,
    /// Users that this rule leaves alone. One * in a name matches any text.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub except_users: Vec<String>,
    /// If true, this rule leaves alone objects that have a deletionTimestamp.
    #[serde(default, skip_serializing_if = "is_default")]
    pub except_terminating: bool,
    /// Whether a denied update may be queued; true if not given. Secrets and nodes are never queued.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub queue: Option<bool>,
    /// How to tell that a run has ended. Without it a run is done at the write, unless its target is a workload.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub done: Option<Done>,
}

/// How to tell that a run has ended: by a condition, or by a field.
#[derive(JsonSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Done {
    /// The type of the condition that is True when the run is done, such as Ready.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub condition: Option<String>,
    /// The reasons of that condition which mean that the run has failed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub failed_reasons: Vec<String>,
    /// The field to follow instead of a condition, such as status.phase.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub field: Option<String>,
    /// The values of that field which mean that the run is done.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub values: Vec<String>,
    /// The values of that field which mean that the run has failed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub failed_values: Vec<String>,
    /// For a kind with no observedGeneration: a field that has not moved for this long after the write, or for half of
    /// runTimeout, counts as it is. Without this, it must first take another value.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unchanged_after: Option<String>,
}

/// Who is not held by a window.
#[derive(JsonSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Exempt {
    /// User names. A trailing * matches any rest.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub users: Vec<String>,
    /// Group names. A trailing * matches any rest.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub groups: Vec<String>,
}

/// How runs are paced.
#[derive(JsonSchema, Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Queue {
    /// The least time between the starts of two runs.
    pub min_interval: String,
    /// The most runs in progress at once.
    #[schemars(range(min = 1, max = 1000))]
    pub max_concurrent: i32,
    /// A rollout that takes longer than this has failed.
    pub run_timeout: String,
    /// What a failed rollout does to the queue: Continue, or Halt until somebody resumes it.
    #[schemars(length(max = 32))]
    #[schemars(extend("x-kubernetes-validations" = [{
        "rule": "self.trim().lowerAscii() in ['continue', 'halt']",
        "messageExpression": "'\"' + self + '\" is not Continue or Halt'"
    }]))]
    pub on_failure: String,
    /// Whose runs a halt stops: those in the Namespace of the failed objects, which is the default, or of the whole Window.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 32))]
    pub halt_scope: Option<String>,
    /// A run that has not started this long after it was queued expires.
    pub expire_after: String,
    /// If true, a change made in the open window takes a slot too, or is treated as in a closed one.
    pub pace_direct_changes: bool,
    /// If true, a change made in the open window waits for the gates too, and is followed, soaked and undone as a run.
    /// If not given, a gate, a soak, a receiver or rollbackOnFailure: true turns it on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub supervise_direct_changes: Option<bool>,
    /// The field managers whose changes may be replayed. A trailing * matches any rest.
    pub managers: Vec<String>,
    /// If true, a run that fails is undone as its author, also after the window has closed. If not given, what we
    /// have written is undone, unless its guarded change is to another kind than a workload.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rollback_on_failure: Option<bool>,
    /// After its rollout a run stays Running this long. It fails if a gate's alert fires or its workload is not available.
    pub soak: String,
    /// Queued runs wait while any of these objects.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub gates: Vec<super::Gate>,
}

impl Default for Queue {
    fn default() -> Self {
        Self {
            min_interval: "1m".into(),
            max_concurrent: 1,
            run_timeout: "10m".into(),
            on_failure: "Continue".into(),
            expire_after: "14d".into(),
            pace_direct_changes: false,
            halt_scope: None,
            supervise_direct_changes: None,
            managers: vec!["kubectl*".into(), "Reloader".into()],
            rollback_on_failure: None,
            soak: "0s".into(),
            gates: Vec::new(),
        }
    }
}

/// The condition that is True when the webhook configuration covers this generation of the window.
pub const ENFORCED: &str = "Enforced";
/// The condition that is False when the spec cannot be evaluated.
pub const VALID: &str = "Valid";
/// The condition that is False while a guarded kind is not installed.
pub const RESOURCES_FOUND: &str = "ResourcesFound";
/// The condition that is False while nothing can be replayed.
pub const CAN_REPLAY: &str = "CanReplay";

/// What the controller last observed. The state is never read back.
#[derive(JsonSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct WindowStatus {
    /// The state of the window's state machine.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub state: Option<WindowState>,
    /// Whether guarded changes are admitted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub open: Option<bool>,
    /// The start of the next opening that is longer than closeBuffer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_open: Option<Time>,
    /// The end of the present opening, or else of the next one. closeBuffer is not subtracted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_close: Option<Time>,
    /// How many runs wait for this window.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub queued: Option<i32>,
    /// When the window last closed on runs that were waiting.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub closed_at: Option<Time>,
    /// The latest opening, if a receiver is told of Upcoming or Summary.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub opening: Option<super::SeenOpening>,
    /// When the first runs are expected to start, for readers who may not see them all. Only while several
    /// namespaces have runs waiting.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub forecast: Vec<ExpectedStart>,
    /// The record of starts, slots and failures. Only the controller may write it.
    #[serde(skip_serializing_if = "is_default")]
    pub pacing: Pacing,
    /// The nodes that were cordoned or tainted for a drain while the window was open, and still are. Their pods
    /// may be evicted.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub draining: Vec<String>,

    /// What each of the gates last said, in their order.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub gates: Vec<super::GateStatus>,

    /// The value of the annotation kubemaint.dev/test-message, once that message has reached every receiver.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub test_message: Option<String>,
    /// Who has set the freezes. Only the controller may write them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub freeze_authors: Vec<super::FreezeAuthor>,
    /// The latest valid spec without its times, as JSON. An Invalid window stays shut for what this guards.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_valid: Option<String>,
    /// Valid, Enforced, ResourcesFound and CanReplay; with gates GatesReachable, and with receivers CanNotify.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
    /// The generation of the spec that this status describes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    #[serde(flatten)]
    pub earlier: super::migrate::EarlierRecords,
}

/// When one run is expected to start.
#[derive(JsonSchema, Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ExpectedStart {
    /// The start of the run's UID.
    pub run: String,
    /// Absent if it will expire first.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub at: Option<Time>,
}

impl MaintenanceWindow {
    /// The pacing record, less a failure that somebody has resumed from.
    pub fn pacing(&self) -> Pacing {
        let mut pacing = self.status.as_ref().map(|status| status.pacing.clone()).unwrap_or_default();
        pacing.failure.take_if(|failure| self.resumes(failure));
        pacing.rollback_failed &= pacing.failure.is_some();
        pacing
    }

    /// Whether somebody has annotated the window to go on after `failure`.
    pub fn resumes(&self, failure: &super::pacing::Failure) -> bool {
        self.metadata.annotations.as_ref().and_then(|all| all.get(crate::names::RESUME_ANNOTATION)) == Some(&failure.id)
    }

    pub fn condition(&self, name: &str) -> Option<&Condition> {
        self.status.as_ref()?.conditions.iter().find(|condition| condition.type_ == name)
    }
}
