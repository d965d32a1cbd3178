//! A release with a date or a link starts never before, and never after a failure. This goes by the stored runs.

use chrono::TimeDelta;
use maint_core::{
    api::{Link, MaintenanceRun},
    index::naming::run_number,
    machine::RunState,
};

use super::api::Api;

/// What the API server has stored is known to every replica by then, and acted on.
const KNOWN_WITHIN: TimeDelta = TimeDelta::seconds(30);

/// The linked run and those of its release that came later, in order.
fn from_link<'a>(link: &Link, api: &'a Api) -> Vec<&'a MaintenanceRun> {
    let mut runs: Vec<_> = api
        .runs
        .objects
        .values()
        .filter(|run| run.spec.target.name == link.release && run_number(run) >= Some(link.number))
        .collect();
    runs.sort_by_key(|run| run_number(run));
    runs
}

/// `skew` is the most that two clocks differ by.
pub fn started(run: &MaintenanceRun, skew: TimeDelta, api: &Api) {
    let (Some(waits), name) = (run.waits(), run.name()) else { return };
    assert!(waits.not_before.is_none_or(|at| at <= api.now + skew), "{name} starts before its date");
    for link in &waits.after {
        let runs = from_link(link, api);
        let first = runs.iter().position(|run| run.progress().outcome == Some(RunState::Succeeded));
        let first = first.unwrap_or_else(|| panic!("{name} starts before {} has succeeded", link.release));
        let has_failed = |run: &&MaintenanceRun| run.state() == RunState::Failed && run.facts().written;
        assert!(!runs[..first].iter().any(has_failed), "{name} starts after a failure of {}", link.release);
        assert!(
            runs[first].progress().finished_at.unwrap() + waits.soak() <= api.now + skew,
            "{name} starts during the soak"
        );
        let undoes =
            |other: &&&MaintenanceRun| other.spec.kind.release().unwrap().undoes.as_deref() == Some(runs[first].name());
        let undone_at = runs.iter().filter(undoes).find_map(|undo| undo.progress().started_at);
        assert!(
            undone_at.is_none_or(|at| api.now < at + KNOWN_WITHIN),
            "{name} starts after {} was undone",
            link.release
        );
    }
}

/// The notable things that have happened to a run.
pub fn ended(run: &MaintenanceRun, api: &Api) -> Vec<String> {
    let (status, has_shipped) = (run.progress(), run.state() == RunState::Succeeded && run.facts().written);
    let was_handed_on =
        |link: &Link| from_link(link, api).first().is_some_and(|first| first.state() != RunState::Succeeded);
    let notable = [
        (has_shipped && run.waits().is_some_and(|waits| waits.not_before.is_some()), "it kept its date"),
        (has_shipped && !run.links().is_empty(), "it followed another"),
        (has_shipped && run.links().iter().any(was_handed_on), "its link was carried over"),
        (status.message.contains("its run ended Failed"), "a failure cancelled it"),
        (status.message.contains("has been undone"), "an undo cancelled it"),
    ];
    notable.into_iter().filter(|(happened, _)| *happened).map(|(_, what)| format!("order: {what}")).collect()
}
