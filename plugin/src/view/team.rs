//! One answer for a team: the windows over its namespace, and when all of them are open.

use maint_core::{
    api::Labels,
    names::SYSTEM_NAMESPACE,
    policy::{Policy, WhenClosed},
    schedule::{Schedule, next_admission},
    time::{Time, Zone, rfc3339},
};
use serde::Serialize;

use super::{Window, catalog, window::without_namespace_selectors};

/// `labels` are None if the user may not read them. The runs of cluster-scoped objects live in maint-system, so all of
/// the cluster's windows count there.
pub fn windows_over(windows: &[Window], namespace: &str, labels: Option<&Labels>) -> Vec<Window> {
    let catalog = if labels.is_some() { catalog(windows) } else { catalog(&without_namespace_selectors(windows)) };
    let labels = labels.cloned().unwrap_or_default();
    let binds = |window: &&Window| match window.policy.namespace() {
        Some(own) => own == namespace,
        None if namespace == SYSTEM_NAMESPACE => true,
        None => catalog.get(window.name()).is_some_and(|policy| policy.binds(namespace, &labels)),
    };
    windows.iter().filter(binds).cloned().collect()
}

/// When the windows that hold changes in a namespace are open together.
#[derive(Debug)]
pub struct Together {
    pub namespace: String,
    pub windows: Vec<String>,
    /// The start of the next common opening, which is now if changes are let in.
    pub opens: Option<Time>,
    /// Until when something new may start in that opening.
    pub closes: Option<Time>,
    pub zone: Zone,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct TogetherRecord<'a> {
    namespace: &'a str,
    windows: &'a [String],
    open: bool,
    next_open: Option<String>,
    next_close: Option<String>,
}

impl Together {
    /// `windows` are those over the namespace. Those that only warn hold nothing, and are left out.
    pub fn new(namespace: &str, windows: &[Window], now: Time) -> Self {
        let policies = windows.iter().map(|window| &*window.policy);
        let holding: Vec<&Policy> = policies.filter(|policy| policy.when_closed != WhenClosed::Warn).collect();
        let schedules: Option<Vec<&Schedule>> = holding.iter().map(|policy| policy.schedule()).collect();
        let opens = schedules.as_ref().and_then(|schedules| next_admission(schedules, now));
        let last_start = |times: &&Schedule| Some(times.next_closing(opens?)? - times.buffer());
        Self {
            namespace: namespace.to_owned(),
            windows: holding.iter().map(|policy| policy.name.clone()).collect(),
            opens,
            closes: schedules.iter().flatten().filter_map(last_start).min(),
            zone: holding.last().map_or(Zone::UTC, |policy| policy.zone().clone()),
        }
    }

    pub fn is_open(&self, now: Time) -> bool {
        self.opens.is_some_and(|opens| opens <= now) && self.closes.is_none_or(|closes| now < closes)
    }

    pub fn record(&self, now: Time) -> TogetherRecord<'_> {
        TogetherRecord {
            namespace: &self.namespace,
            windows: &self.windows,
            open: self.is_open(now),
            next_open: self.opens.filter(|opens| *opens > now).map(rfc3339),
            next_close: self.closes.map(rfc3339),
        }
    }
}
