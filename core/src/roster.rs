//! Which replicas give verdicts, and how recent their windows are. Each keeps an annotation on one Lease.

use std::collections::BTreeMap;

use chrono::TimeDelta;
use serde::{Deserialize, Serialize};

use crate::{text::digest, time::Time};

/// The Lease in maint-system. Everybody may read it.
pub const LEASE: &str = "maint-webhook-replicas";
/// How often a replica renews its annotation, besides whenever a window changes.
pub const RENEW_EVERY: TimeDelta = TimeDelta::seconds(5);
/// How long a replica that is cut off from the API server goes on giving verdicts.
pub const WATCH_TRUSTED_FOR: TimeDelta = TimeDelta::seconds(15);
/// A replica that has not renewed for this long gives no verdicts any more.
pub const SILENT_FOR: TimeDelta = TimeDelta::seconds(RENEW_EVERY.num_seconds() + WATCH_TRUSTED_FOR.num_seconds());
const PREFIX: &str = "replica.kubemaint.dev/";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Replica {
    /// Its pod and its port.
    pub name: String,
    /// The latest resourceVersion of any window that its verdicts go by.
    pub windows_version: u64,
    /// The same for namespaces' own windows, which come by another watch.
    #[serde(default)]
    pub team_windows_version: u64,
    pub renewed_at: Time,
    /// Whether it serves the trusted route. During an upgrade some replicas may not.
    #[serde(default)]
    pub trusts: bool,
}

/// The annotation under which a replica keeps itself.
pub fn annotation(name: &str) -> String {
    format!("{PREFIX}{}", digest([name]))
}

/// Every replica in the Lease's annotations, and whether it may still be giving verdicts. That is judged against the
/// latest renewal, so the reader's clock takes no part.
pub fn replicas(annotations: &BTreeMap<String, String>) -> Vec<(Replica, bool)> {
    let ours = annotations.iter().filter(|(key, _)| key.starts_with(PREFIX));
    let all: Vec<Replica> = ours.filter_map(|(_, value)| serde_json::from_str(value).ok()).collect();
    let latest = all.iter().map(|replica| replica.renewed_at).max().unwrap_or_default();
    let judged = |replica: Replica| {
        let is_alive = latest - replica.renewed_at < SILENT_FOR;
        (replica, is_alive)
    };
    all.into_iter().map(judged).collect()
}

/// The replicas that may still give verdicts without the window that was stored with this resourceVersion.
pub fn lagging(annotations: &BTreeMap<String, String>, window_version: u64, is_namespaced: bool) -> Vec<String> {
    let version = |one: &Replica| if is_namespaced { one.team_windows_version } else { one.windows_version };
    let behind = replicas(annotations).into_iter().filter(|(one, is_alive)| *is_alive && version(one) < window_version);
    behind.map(|(replica, _)| replica.name).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_replica_that_is_behind_and_may_still_be_answering_is_waited_for() {
        let entry = |name: &str, windows_version, seconds| {
            let renewed_at = Time::default() + TimeDelta::seconds(seconds);
            (
                annotation(name),
                serde_json::json!(Replica {
                    name: name.into(),
                    windows_version,
                    team_windows_version: 1,
                    renewed_at,
                    trusts: true
                })
                .to_string(),
            )
        };
        let annotations = [entry("current", 7, 100), entry("behind", 6, 81), entry("dead", 6, 80)].into();
        assert_eq!(lagging(&annotations, 7, false), ["behind"]);
        assert_eq!(lagging(&annotations, 6, false), [""; 0]);
        assert_eq!(lagging(&annotations, 6, true).len(), 2);
    }
}
