//! What the controller's signature on a run covers.
//!
//! Stored runs depend on what each version signs, and in which order. To sign more, add a version.

use serde_json::json;

use crate::api::{MaintenanceRun, RunSpec};

/// The version in `spec.signature`. Version 1 is in `spec.seal`, and is written too, so that a replica of the release
/// before takes the run for genuine during an upgrade.
pub const CURRENT: u32 = 2;

/// The version and the digest by which a run must be verified.
pub fn claimed(run: &MaintenanceRun) -> Option<(u32, &str)> {
    if run.spec.signature.is_empty() {
        return Some((1, &run.spec.seal));
    }
    let (version, digest) = run.spec.signature.split_once(':')?;
    Some((version.parse().ok()?, digest))
}

/// The text that `version` signs. None for a version that this release does not know.
pub fn signed_text(run: &MaintenanceRun, version: u32) -> Option<String> {
    let RunSpec { mode, target: t, author: a, steps, .. } = &run.spec;
    let requests: Vec<_> =
        steps.iter().map(|s| (&s.manager, s.method, &s.old, &s.new, &s.claimed, &s.released)).collect();
    let target = (&t.group, &t.version, &t.resource, &t.namespace, &t.name, &t.uid);
    let mut first = json!((run.key(), mode, target, (&a.username, &a.uid, &a.groups, &a.extra), requests));
    // Every version covers a release, so that claiming an earlier one does not free its payload.
    if let Some(release) = &run.spec.release {
        let objects: Vec<_> = release.objects.iter().map(|o| (o.target.key(), &o.target.version, o.guarded)).collect();
        first = json!((first, &release.payload, &release.digest, objects));
    }
    let spec = &run.spec;
    // Only runs that have this field sign it, so the text of every other run stays what it was.
    let first = spec.wake.as_ref().map_or(first.clone(), |wake| json!((first, "wake", &wake.namespace)));
    let migrated: Vec<_> = steps.iter().map(|step| &step.migrated).collect();
    match version {
        1 => Some(first.to_string()),
        2 => {
            let windows = (&spec.windows, &spec.window_uids);
            Some(
                json!((version, first, migrated, windows, &spec.replaces, spec.queued_at, spec.requested_at))
                    .to_string(),
            )
        }
        _ => None,
    }
}
