//! A release in which Helm upgrades: whether the Helm release is still the one that its author saw.

use serde_json::Value;

use crate::{
    api::{Conflict, Target},
    api_error::ApiError,
    lifecycle::{Listing, Request, active::ActiveRun, listing::items},
};
/// The conflict with a revision that has come or gone since, or else the request that shows it.
pub(super) fn helm_conflict(active: &ActiveRun) -> Result<Result<Option<Conflict>, ApiError>, Request> {
    let Some(seen) = active.run.helm_upgrade().map(|helm| helm.revision).filter(|_| !active.is_local) else {
        return Ok(Ok(None));
    };
    let (home, name) = (active.run.spec.target.home(), &active.run.spec.target.name);
    let labels = format!("owner=helm,name={name},version>{}", seen.saturating_sub(1));
    let listing = Listing::new(Target::named("", "Secret", "secrets", home, ""), 2).labelled(&labels);
    let revision = |secret: &Value| secret["metadata"]["labels"]["version"].as_str()?.parse::<u32>().ok();
    let words = |number: u32| if number == 0 { "not installed".to_owned() } else { format!("revision {number}") };
    Ok(active.page(&listing)?.map(|page| {
        let live = items(&page).iter().filter_map(revision).max().unwrap_or(0);
        (live != seen).then(|| Conflict {
            field: format!("Helm release {name}"),
            old: words(seen),
            queued: words(seen.saturating_add(1)),
            live: words(live),
        })
    }))
}
