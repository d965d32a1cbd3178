//! The operators of hosted platforms. Holding their changes to their own namespaces would halt a cluster upgrade.

use crate::{names::SERVICE_ACCOUNT, text::fits};

/// For each platform, its namespaces. One of them often updates the others, as OpenShift's version operator does.
pub(crate) const PLATFORMS: [&[&str]; 2] = [&["openshift-*"], &["gke-managed-*", "gke-gmp-system", "gmp-system"]];

/// Whether `user` is a service account of the platform that `namespace` belongs to.
pub(crate) fn is_upkeep(namespace: &str, user: &str) -> bool {
    let account = user.strip_prefix(SERVICE_ACCOUNT).and_then(|rest| rest.split_once(':'));
    let Some((home, _)) = account else { return false };
    let has = |patterns: &[&str], name: &str| patterns.iter().any(|pattern| fits(pattern, name));
    PLATFORMS.iter().any(|patterns| has(patterns, namespace) && has(patterns, home))
}
