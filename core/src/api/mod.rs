//! The custom resources. Their doc comments are what `kubectl explain` prints.

#![allow(clippy::duplicated_attributes, reason = "printer columns repeat their types")]

mod history;
mod kind;
pub mod migrate;
mod overrides;
pub mod pacing;
mod planning;
mod progress;
mod record;
mod release;
mod run;
mod run_status;
pub mod signature;
mod teams;
mod tools;
mod unattended;
mod window;

pub use history::*;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
pub use kind::*;
use kube::CustomResourceExt;
pub use overrides::*;
pub use planning::*;
pub use record::*;
pub use release::*;
pub use run::*;
pub use run_status::*;
pub use teams::*;
pub use tools::*;
pub use unattended::*;
pub use window::*;

/// The labels of an object.
pub type Labels = std::collections::BTreeMap<String, String>;

/// The definitions of every kind.
pub fn definitions() -> Vec<CustomResourceDefinition> {
    vec![
        MaintenanceWindow::crd(),
        MaintenanceRun::crd(),
        MaintenanceOverride::crd(),
        NamespacedMaintenanceWindow::crd(),
        MaintenanceHistory::crd(),
        MaintenanceRecord::crd(),
    ]
}

/// Compares two resource versions of one kind. They are decimal numbers; any that are not count as unordered.
pub fn precedes(a: &str, b: &str) -> bool {
    a.parse::<u128>().ok().zip(b.parse().ok()).is_some_and(|(a, b)| a < b)
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
