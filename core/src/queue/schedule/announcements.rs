//! When an opening is announced. Each waiting run gets another dry run for that.

use std::sync::Arc;

use crate::{
    api::{Action, MaintenanceRun, RunKind},
    policy::Policy,
    time::Time,
};
/// When `policy` next opens, unless it is open.
pub(crate) fn coming_opening(policy: &Policy, now: Time) -> Option<Time> {
    let outlook = policy.outlook(now);
    outlook.next_open.filter(|_| !outlook.in_span || outlook.frozen)
}

/// When the coming openings of `windows` are announced to a receiver of `run`, each with its opening.
fn announcements<'a>(
    run: &'a MaintenanceRun,
    windows: &'a [Arc<Policy>],
    now: Time,
) -> impl Iterator<Item = [Time; 2]> + 'a {
    windows.iter().flat_map(move |policy| {
        let wanting = policy
            .unattended
            .subscriptions
            .iter()
            .filter(|one| one.wants(Action::Upcoming, Some(run.spec.target.home())));
        wanting.filter_map(move |one| {
            let opening = coming_opening(policy, now)?;
            Some([opening - one.announce_before?, opening])
        })
    })
}

/// Whether `run`, which `windows` hold, has had no dry run since the latest announcement was due.
pub(crate) fn needs_preview(run: &MaintenanceRun, windows: &[Arc<Policy>], now: Time) -> bool {
    let status = run.progress();
    let tried = status.preview.as_ref().map(|preview| preview.at).unwrap_or_default().max(run.spec.requested_at);
    matches!(run.spec.kind, RunKind::Change | RunKind::Release(_))
        && !run.starts_at_once()
        && status.rehearsed == run.metadata.generation
        && announcements(run, windows, now).any(|[at, _]| tried < at && at <= now)
}

/// When [`needs_preview`] may next change by the clock alone.
pub(super) fn next_change(run: &MaintenanceRun, windows: &[Arc<Policy>], now: Time) -> Option<Time> {
    let announcing = windows.iter().filter(|policy| policy.unattended.reports_openings());
    let of_schedules = announcing.map(|policy| policy.outlook(now).steady_until);
    announcements(run, windows, now).flatten().chain(of_schedules).filter(|at| now < *at).min()
}
