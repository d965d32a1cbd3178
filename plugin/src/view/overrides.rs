//! Overrides, and what each still lacks.

use maint_core::{
    api::{MaintenanceOverride, OverrideTarget},
    names::SYSTEM_NAMESPACE,
    policy::WhenClosed,
    time::{Time, rfc3339},
};
use serde::Serialize;

use super::Window;

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Override<'a> {
    #[serde(skip)]
    pub stored: &'a MaintenanceOverride,
    pub namespace: &'a str,
    pub name: &'a str,
    /// Active, Pending or Ended.
    pub state: &'static str,
    until: String,
    reason: &'a str,
    created_by: &'a str,
    target: Option<&'a OverrideTarget>,
    run: Option<&'a str>,
    pub approvals: Vec<&'a str>,
    /// How many more the strictest window over its namespace asks for.
    pub approvals_lacking: usize,
}

/// Of `windows`, only the names of their namespaces are looked at, so leave out those that select others.
pub fn lacking_approvals(granted: &MaintenanceOverride, windows: &[Window]) -> usize {
    let home = granted.metadata.namespace.as_deref().unwrap_or_default();
    let policies = windows.iter().map(|window| &window.policy).filter(|policy| {
        let is_there = policy.scope.names(home) || (home == SYSTEM_NAMESPACE && policy.namespace().is_none());
        is_there && policy.when_closed != WhenClosed::Warn
    });
    policies.map(|policy| policy.override_approvals).max().unwrap_or_default().saturating_sub(granted.approvers().len())
}

impl<'a> Override<'a> {
    /// `windows` are those over its namespace.
    pub fn new(stored: &'a MaintenanceOverride, windows: &[Window], now: Time) -> Self {
        let longest = windows.iter().map(|window| window.policy.max_override).max();
        let end = longest.map_or(stored.spec.until, |longest| stored.end(longest));
        let approvals_lacking = lacking_approvals(stored, windows);
        let state = match approvals_lacking {
            _ if end <= now => "Ended",
            0 => "Active",
            _ => "Pending",
        };
        Self {
            stored,
            namespace: stored.metadata.namespace.as_deref().unwrap_or_default(),
            name: stored.metadata.name.as_deref().unwrap_or_default(),
            state,
            until: rfc3339(end),
            reason: &stored.spec.reason,
            created_by: &stored.spec.created_by,
            target: stored.spec.target.as_ref(),
            run: stored.spec.run.as_deref(),
            approvals: stored.approvers().into_iter().collect(),
            approvals_lacking,
        }
    }
}
