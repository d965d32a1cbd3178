//! What is stored to plan a night: what a release waits for, the Helm upgrade in it, and the look ahead.

use chrono::TimeDelta;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    api::{MaintenanceRun, is_default},
    time::Time,
};
/// What a release waits for besides its windows.
#[derive(JsonSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Waits {
    /// It does not start before this time.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub not_before: Option<Time>,
    /// The releases that must have succeeded.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub after: Vec<Link>,
    /// How long ago they must have, in seconds.
    #[serde(skip_serializing_if = "is_default")]
    pub after_soak_seconds: u32,
}

/// A run of another release.
#[derive(JsonSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Link {
    /// The release's namespace.
    pub namespace: String,
    /// Its name.
    pub release: String,
    /// The number at the end of the run's name. A run that takes its place inherits the link.
    pub number: u64,
}

/// How far one link has come.
#[derive(JsonSchema, Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Awaited {
    /// The release, as NAMESPACE/NAME.
    pub release: String,
    /// From when it no longer keeps this run waiting. Absent until it has succeeded.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ready_at: Option<Time>,
}

/// The upgrade that Helm makes in a release's hook. The Helm release has the release's name.
#[derive(JsonSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct HelmUpgrade {
    /// The latest revision when it was sent; 0 for an install.
    pub revision: u32,
    /// The chart and its version then.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub from: String,
    /// The chart and its version that it goes to.
    pub to: String,
    /// The objects that change, such as "deployment/web configured".
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub objects: Vec<String>,
}

/// The dry run that a waiting run has had for the announcement of an opening.
#[derive(JsonSchema, Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Preview {
    /// When it began.
    pub at: Time,
    /// Why it was refused, if it was.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub problem: String,
}

/// An opening of a window, as the controller has seen it.
#[derive(JsonSchema, Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct SeenOpening {
    /// When it began.
    pub from: Time,
    /// When it ended, if it has.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub until: Option<Time>,
}

impl Waits {
    pub const MOST_LINKS: usize = 10;

    pub fn is_empty(&self) -> bool {
        self.not_before.is_none() && self.after.is_empty()
    }

    pub fn soak(&self) -> TimeDelta {
        TimeDelta::seconds(self.after_soak_seconds.into())
    }
}

impl Link {
    /// `namespace/release`.
    pub fn key(&self) -> String {
        format!("{}/{}", self.namespace, self.release)
    }
}

impl Awaited {
    pub(crate) fn pending(link: &Link) -> Self {
        Self { release: link.key(), ready_at: None }
    }
}

impl HelmUpgrade {
    pub const MOST_OBJECTS: usize = 200;

    /// `shop-1.0.0 → shop-2.0.0`.
    pub fn charts(&self) -> String {
        if self.revision == 0 { format!("installs {}", self.to) } else { format!("{} → {}", self.from, self.to) }
    }
}

impl MaintenanceRun {
    /// None unless it is a release with a date or a link.
    pub fn waits(&self) -> Option<&Waits> {
        Some(&self.spec.kind.release()?.waits).filter(|waits| !waits.is_empty())
    }

    pub fn links(&self) -> &[Link] {
        self.waits().map_or(&[], |waits| &waits.after)
    }

    /// The run that this one takes back.
    pub fn undoes(&self) -> Option<&str> {
        self.spec.kind.release()?.undoes.as_deref()
    }

    pub fn helm_upgrade(&self) -> Option<&HelmUpgrade> {
        self.spec.kind.release()?.helm.as_ref()
    }

    /// How far its links have come, going by its status.
    pub fn awaited(&self) -> Vec<Awaited> {
        let unseen = || self.links().iter().map(Awaited::pending).collect();
        if self.progress().after.is_empty() { unseen() } else { self.progress().after.clone() }
    }

    /// From when it waits only for its windows, and `expireAfter` counts. None until all that is `awaited` has succeeded.
    pub fn ready_at(&self, awaited: &[Awaited]) -> Option<Time> {
        let own = self.waits().and_then(|waits| waits.not_before).unwrap_or_default().max(self.spec.requested_at);
        awaited.iter().try_fold(own, |latest, one| Some(latest.max(one.ready_at?)))
    }

    /// Whether later runs pass it: it is on hold, or has a date or a link.
    pub fn lets_others_by(&self, now: Time) -> bool {
        self.hold(now).is_some() || self.waits().is_some()
    }
}
