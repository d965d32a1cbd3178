//! Guarded paths against the schemas of the installed CRDs. A path that a schema lacks guards nothing.

use std::{collections::BTreeSet, sync::Arc};

use maint_core::{change::Shape, json::FieldPath, lifecycle::rollout::Signal, policy::Rule, text::some_of};
use serde_json::Value;

use super::{Finding, ok, warning};
use crate::{phrases::count, view::Window};

pub fn check(windows: &[Window], definitions: &[Value]) -> Finding {
    let mut lacking = BTreeSet::new();
    for definition in definitions {
        let name = definition["metadata"]["name"].as_str().unwrap_or_default();
        let shapes = served_shapes(definition);
        let rules = windows.iter().flat_map(|window| &window.policy.rules);
        let paths = rules.filter(|rule| rule.qualified_name() == name).flat_map(|rule| paths(rule));
        // A rule lists the paths of every version, so one version that has a path is enough.
        let missed = paths.filter(|path| !shapes.is_empty() && shapes.iter().all(|shape| shape.misses(path).is_some()));
        lacking.extend(missed.map(|path| format!("{name} has no {path}")));
    }
    if definitions.is_empty() {
        return ok("no installed CRD is guarded");
    }
    if lacking.is_empty() {
        return ok(format!("every guarded path is in its schema, in {}", count(definitions.len(), "CRD")));
    }
    warning(
        some_of(lacking, 20),
        "correct the path; if it is a preset's, see what your version of the CRD calls it, and add a rule for that",
    )
}

fn served_shapes(definition: &Value) -> Vec<Arc<Shape>> {
    let versions = definition["spec"]["versions"].as_array().into_iter().flatten();
    let served = versions.filter(|version| version["served"] == true);
    served.filter_map(|version| Shape::from_crd(&version["schema"]["openAPIV3Schema"])).collect()
}

/// The paths that a rule reads in the object itself: those it guards, and the one that ends its runs.
fn paths(rule: &Rule) -> Vec<FieldPath> {
    let mut paths = if rule.subresource.is_empty() { rule.fields.clone() } else { Vec::new() };
    if let Some(Signal::Field { keys, .. }) = &rule.done {
        paths.extend(keys.iter().map(|key| format!("[{key:?}]")).collect::<String>().parse());
    }
    paths
}
