//! What is stored so that nobody has to be awake: gates, receivers, and the records of rollbacks.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Revision, is_default};
use crate::{
    machine::{Reason, RunState},
    time::Time,
};

/// The condition that is False while one of the window's gates cannot be asked.
pub const GATES_REACHABLE: &str = "GatesReachable";
/// The condition that is False while one of the window's receivers has no Secret or takes no messages.
pub const CAN_NOTIFY: &str = "CanNotify";

/// Holds queued runs while something is wrong.
#[derive(JsonSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Gate {
    /// Runs wait while a matching alert is active and neither silenced nor inhibited, and while it cannot be asked.
    pub alertmanager: AlertmanagerGate,
}

/// Which alerts of which Alertmanager count.
#[derive(JsonSchema, Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct AlertmanagerGate {
    /// Its address, such as http://alertmanager.monitoring:9093.
    pub url: String,
    /// At least one, such as severity="critical". An alert must match them all.
    pub matchers: Vec<String>,
    /// If true, only alerts whose label namespace is the run's namespace count.
    pub same_namespace: bool,
    /// A Secret in maint-system. Its keys may be token, or username and password; tenant for the header
    /// X-Scope-OrgID; and ca.crt.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secret_name: Option<String>,
}

/// Who is told, and of what.
#[derive(JsonSchema, Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Receiver {
    /// A Secret in maint-system whose key url is the address to post to. It may have a CA in ca.crt.
    pub secret_name: String,
    /// slack, teams or cloudevents. Mattermost and Google Chat take slack.
    pub format: String,
    /// Any of the run states, RolledBack, Froze, Unfroze, Overrode, WindowChanged and Summary. None means Failed,
    /// Conflicted, Expired, Froze, Unfroze and Overrode, and with announceBefore also Summary.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub events: Vec<String>,
    /// Tell only of these namespaces, and of the window itself. One * in a name matches any text.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub namespaces: Vec<String>,
    /// How long before each opening the event Upcoming says what will ship, such as 6h.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub announce_before: Option<String>,
}

impl Default for Receiver {
    fn default() -> Self {
        Self {
            secret_name: String::new(),
            format: "slack".into(),
            events: Vec::new(),
            namespaces: Vec::new(),
            announce_before: None,
        }
    }
}

/// What a gate last said.
#[derive(JsonSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct GateStatus {
    /// The first few names of the matching alerts.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub firing: Vec<String>,
    /// Under sameNamespace: the namespaces of those alerts.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub namespaces: Vec<String>,
    /// Why the gate cannot be asked.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub problem: Option<String>,
}

/// A guarded change that has gone in, and whose exact reverse is admitted for allowRollbacksFor.
#[derive(JsonSchema, Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ReversibleChange {
    /// A digest of the object's UID and of the guarded fields before and after.
    pub digest: String,
    /// When it was admitted.
    pub at: Time,
    /// The release that it is a part of, if that has changed other objects too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub whole: Option<WholeChange>,
}

/// A release's changes to objects that existed, which go back together.
#[derive(JsonSchema, Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WholeChange {
    /// Its run, as NAMESPACE/NAME.
    pub run: String,
    /// How many objects it has changed.
    pub parts: u32,
}

/// Something that has happened, and that people may want to be told of.
#[derive(JsonSchema, Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Notice {
    /// The same however often it is sent.
    pub id: String,
    /// When it happened.
    pub time: Time,
    /// What happened.
    pub action: Action,
    /// Who did it, or whose change it is about, as the API server authenticated them.
    pub actor: String,
    /// Where; absent for what concerns a window as a whole.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    /// To what, such as deployment/web.
    pub subject: String,
    /// Why.
    pub reason: String,
    /// The command to run next.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub command: String,
}

#[derive(JsonSchema, Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Action {
    WindowChanged,
    Froze,
    Unfroze,
    Overrode,
    RolledBack,
    Queued,
    Running,
    Succeeded,
    Failed,
    Conflicted,
    Superseded,
    Cancelled,
    Expired,
    Blocked,
    Test,
    Approved,
    Warned,
    Upcoming,
    Summary,
}

impl From<RunState> for Action {
    fn from(state: RunState) -> Self {
        match state {
            RunState::Queued => Self::Queued,
            RunState::Running => Self::Running,
            RunState::Succeeded => Self::Succeeded,
            RunState::Failed => Self::Failed,
            RunState::Conflicted => Self::Conflicted,
            RunState::Superseded => Self::Superseded,
            RunState::Cancelled => Self::Cancelled,
            RunState::Expired => Self::Expired,
            RunState::Blocked => Self::Blocked,
        }
    }
}

/// A rollout that is complete and is being watched.
#[derive(JsonSchema, Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Soak {
    /// When the rollout was complete.
    pub since: Time,
    /// How many pods were available then, for each rollout of the run.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub available: Vec<i64>,
}

/// The undoing of a failed run.
#[derive(JsonSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Rollback {
    /// Why the run has failed.
    pub cause: String,
    /// Why the run has failed, in one word.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub reason: Option<Reason>,
    /// When it was found to have.
    pub since: Time,
    /// The target just before the reverse write. Set first, so that a controller that takes over looks for its receipt.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attempt: Option<Revision>,
    /// When the reverse write was known to have landed.
    #[serde(rename = "writtenAt", skip_serializing_if = "Option::is_none")]
    pub written_at: Option<Time>,
    /// Whether the rollback has failed too, which halts the run's windows.
    #[serde(skip_serializing_if = "is_default")]
    pub failed: bool,
}

impl AlertmanagerGate {
    pub(crate) fn unanswered(&self) -> String {
        format!("{} has not answered yet", self.url)
    }

    pub(crate) fn unreachable(&self, problem: &str) -> String {
        format!("{} cannot be asked: {problem}", self.url)
    }
}

impl GateStatus {
    /// Why `gate` holds a change to the namespaces that `is_concerned` picks.
    pub(crate) fn objection(&self, gate: &AlertmanagerGate, is_concerned: impl Fn(&str) -> bool) -> Option<String> {
        if let Some(problem) = &self.problem {
            return Some(gate.unreachable(problem));
        }
        let counts = !gate.same_namespace || self.namespaces.iter().any(|name| is_concerned(name));
        (!self.firing.is_empty() && counts).then(|| are_firing(&self.firing))
    }
}

pub(crate) fn are_firing(alerts: &[String]) -> String {
    match alerts {
        [one] => format!("alert {one} is firing"),
        several => format!("alerts {} are firing", several.join(", ")),
    }
}
