//! A harmless question to the webhook by way of the API server.
//!
//! A dry-run creation of any of our kinds under the name [`NAME`] is refused, and the refusal is an [`Echo`].

use serde::{Deserialize, Serialize};

use crate::time::Time;

pub const NAME: &str = "kubemaint-probe";
/// The same for a run, by way of the trusted route.
pub const ROUTE_NAME: &str = "kubemaint-route-probe";
const LEAD: &str = "probe answered: ";

/// On the Lease: the leader's [`Build`], as JSON.
pub const BUILD_ANNOTATION: &str = "kubemaint.dev/build";

/// What a webhook process is.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Build {
    pub version: String,
    pub zone_data: String,
    pub deny_only: bool,
}

impl Build {
    pub fn this(deny_only: bool) -> Self {
        let zone_data = crate::time::zone_data_version().into();
        Self { version: env!("CARGO_PKG_VERSION").into(), zone_data, deny_only }
    }
}

/// The answer of the replica that a probe reached.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Echo {
    #[serde(flatten)]
    pub build: Build,
    /// That replica's clock.
    pub time: Time,
    /// Whether it could tell that the API server had sent the probe.
    #[serde(default)]
    pub trusted: bool,
}

impl Echo {
    pub fn message(&self) -> String {
        format!("{LEAD}{}", serde_json::json!(self))
    }

    /// Finds the answer in the API server's error message.
    pub fn from_message(message: &str) -> Option<Self> {
        serde_json::from_str(message.split_once(LEAD)?.1).ok()
    }
}
