//! Windows that Argo CD or Flux deploys. A freeze that is committed beside other objects waits with their sync.

use maint_core::{api::Target, text::some_of};
use serde_json::Value;

use super::{Finding, ok, warning};

/// A window's name, with the Application or Kustomization that deploys it, as that is now.
pub type Committed = (String, Target, Value);

/// None if no window comes from Git.
pub fn check(all: &[Committed]) -> Option<Finding> {
    let is_mixed =
        |(_, object, live): &&Committed| object.contents(live).iter().any(|one| !one.is_ours() && !one.is_tools_own());
    let describe = |(window, object, _): &Committed| {
        format!("window {window} is synced with other objects, by {} {}/{}", object.kind, object.home(), object.name)
    };
    let mixed: Vec<String> = all.iter().filter(is_mixed).map(describe).collect();
    (!all.is_empty()).then(|| match mixed.is_empty() {
        true => ok("no window's own sync can be held"),
        false => warning(
            format!("{}. While that sync is held, so is a freeze or its end", some_of(mixed, 5)),
            "give windows an Application or a Kustomization of their own",
        ),
    })
}
