//! The list in a window's status of what tools have begun and may finish.

use crate::{
    api::{HelmUpgrade, MaintenanceWindow},
    index::Index,
    policy::Policy,
    room::make_fit,
    time::Time,
};

/// The most records in one window's status, and of one namespace among them.
const MOST_RECORDS: usize = 500;
const MOST_IN_NAMESPACE: usize = 50;

pub(super) fn recorded<'a>(index: &'a Index, policy: &Policy) -> &'a [HelmUpgrade] {
    let status = index.windows.get(&policy.name).and_then(|window| window.status.as_ref());
    status.map_or(&[], |status| &status.helm_upgrades)
}

/// `window` with what `advance` makes of the record that `is_it` picks. None if that changes nothing.
pub(super) fn with_record(
    window: &MaintenanceWindow,
    is_it: impl Fn(&HelmUpgrade) -> bool,
    advance: impl FnOnce(Option<HelmUpgrade>) -> Option<HelmUpgrade>,
    now: Time,
) -> Option<MaintenanceWindow> {
    let mut status = window.status.clone().unwrap_or_default();
    let records = &mut status.helm_upgrades;
    records.retain(|record| now < record.until);
    let earlier = records.extract_if(.., |record| is_it(record)).last();
    let next = advance(earlier.clone());
    if next == earlier {
        return None;
    }
    let neighbours = |next: &HelmUpgrade| records.iter().filter(|other| other.namespace == next.namespace).count();
    let next = next.filter(|next| neighbours(next) < MOST_IN_NAMESPACE);
    records.extend(next);
    make_fit(records, MOST_RECORDS, |_| 1, |record| &record.namespace);
    Some(MaintenanceWindow { status: Some(status), ..window.clone() })
}
