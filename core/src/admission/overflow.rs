//! What a denial adds when the run that it has queued will not fit the next opening.

use std::{collections::HashMap, sync::Arc};

use crate::{
    api::MaintenanceRun,
    index::{Entry, Index},
    machine::RunState,
    policy::Policy,
    queue::schedule::forecast::{QueuedRun, Start, duration, forecast, misses_next_opening, next_opening},
    text::shell_word,
    time::Time,
};

/// A longer queue is not played through while its author waits.
const MOST_FORECAST: usize = 500;

/// A sentence for the author of `run`, which `windows` hold. None if it is expected to start in the next opening.
pub fn warning(index: &Index, run: &MaintenanceRun, windows: &[Arc<Policy>], now: Time) -> Option<String> {
    let catalog = index.windows.catalog();
    let pacing: HashMap<&str, _> =
        windows.iter().map(|policy| (&*policy.name, index.windows.pacing(&policy.name))).collect();
    let own = QueuedRun::new(index, run, windows.to_vec());
    let is_paced = windows.iter().any(|policy| !policy.pace.min_interval.is_zero());
    if run.waits().is_some() || (!is_paced && duration(&own, &pacing).is_zero()) {
        return None;
    }
    let shares_a_window = |entry: &&Arc<Entry>| {
        entry.run.state() == RunState::Queued && entry.run.spec.windows.iter().any(|name| pacing.contains_key(&**name))
    };
    let all = index.runs.unfinished().filter(shares_a_window).take(MOST_FORECAST + 1);
    let mut all: Vec<QueuedRun> =
        all.map(|entry| QueuedRun::new(index, &entry.run, index.holders(entry).unwrap_or_default().to_vec())).collect();
    let is_cut_short = all.len() > MOST_FORECAST;
    let at = all.iter().position(|other| other.run.uid() == run.uid()).unwrap_or_else(|| {
        all.push(own);
        all.len() - 1
    });
    let starts = forecast(&all, catalog, &pacing, &[], now);
    if !misses_next_opening(windows, catalog, starts[at], now) {
        return None;
    }
    let end = next_opening(windows, catalog, now).and_then(|(_, end)| end);
    let is_late = |start: &&Start| matches!(start, Start::At(time) if Some(*time) >= end) || **start == Start::Expires;
    let late = starts.iter().filter(is_late).count();
    let (at_least, command) = (if is_cut_short { "at least " } else { "" }, "kubectl maint status");
    let fate = match starts[at] {
        Start::At(time) if is_cut_short => {
            format!("It starts {} or later", windows.first()?.zone().show_ahead(time, now))
        }
        Start::At(time) => format!("It is expected to start {}", windows.first()?.zone().show_ahead(time, now)),
        _ => "It is expected to EXPIRE before it can start".to_owned(),
    };
    let (runs, namespace) = (if late == 1 { "run" } else { "runs" }, shell_word(run.spec.target.home()));
    Some(format!(
        "{at_least}{late} queued {runs}, this one included, will not fit the next opening. {fate}: {command} -n {namespace}"
    ))
}
