//! The custom resources. Their doc comments are what `kubectl explain` prints.

#![allow(clippy::duplicated_attributes, reason = "printer columns repeat their types")]

mod overrides;
pub mod pacing;
mod run;
mod window;

pub use overrides::*;
pub use run::*;
pub use window::*;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::CustomResourceExt;

/// The labels of an object.
pub type Labels = std::collections::BTreeMap<String, String>;

/// The definitions of all three kinds.
pub fn definitions() -> [CustomResourceDefinition; 3] {
    [MaintenanceWindow::crd(), MaintenanceRun::crd(), MaintenanceOverride::crd()]
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
