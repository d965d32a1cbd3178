//! The table of `--contexts`, with a row for each cluster.

use std::{collections::BTreeMap, time::Duration};

use maint_core::{
    machine::RunState,
    policy::WhenClosed,
    text::{shorten, some_of},
};

use super::{Line, Page, Reader, Tone, table::Table, windows};
use crate::{
    phrases::count,
    view::{
        Status, Window,
        check::{Check, Decision},
    },
};

/// One cluster's answer in a few words.
#[derive(Clone)]
pub struct Summary {
    pub state: Line,
    pub detail: String,
}

pub struct Row<'a> {
    pub context: &'a str,
    pub took: Duration,
    pub is_reached: bool,
    pub is_slow: bool,
    pub summary: Summary,
}

pub fn page(rows: Vec<Row>, reader: &Reader) -> Page {
    let mut page = reader.page();
    let names =
        |is_it: fn(&Row) -> bool| rows.iter().filter(|row| is_it(row)).map(|row| row.context).collect::<Vec<_>>();
    let groups = [
        ("Reached", Tone::Plain, names(|row| row.is_reached)),
        ("Slow", Tone::Caution, names(|row| row.is_slow)),
        ("Failed", Tone::Bad, names(|row| !row.is_reached)),
    ];
    let mut table = Table::new(["CONTEXT", "STATE", "TOOK", "DETAIL"]);
    for Row { context, took, summary, .. } in rows {
        table.row([context.into(), summary.state, format!("{:.1}s", took.as_secs_f64()).into(), summary.detail.into()]);
    }
    table.write(&mut page);
    page.gap();
    for (label, tone, names) in groups.into_iter().filter(|(.., names)| !names.is_empty()) {
        page.hang(Line::new(tone, format!("{label}: ")), names.join(", "));
    }
    page
}

impl Summary {
    pub fn failed(is_unreachable: bool, message: &str) -> Self {
        let state = Line::new(Tone::Bad, if is_unreachable { "unreachable" } else { "failed" });
        Self { state, detail: message.to_owned() }
    }

    /// The states of `windows`, and why the first few are in them.
    pub fn of_windows(all: &[&Window], reader: &Reader) -> Self {
        let mut totals = BTreeMap::new();
        for window in all {
            let state = window.state(reader.now);
            let only_warns = !state.is_open() && window.policy.when_closed == WhenClosed::Warn;
            totals.entry((state.to_string(), only_warns)).or_insert((state, 0)).1 += 1;
        }
        let mut state = Line::from(if all.is_empty() { "no window" } else { "" });
        for (index, ((_, only_warns), (own, total))) in totals.into_iter().enumerate() {
            let number = if all.len() > 1 { format!("{total} ") } else { String::new() };
            state = state.then(Tone::Plain, if index > 0 { ", " } else { "" }).then(Tone::Plain, number);
            state = state.join(if only_warns { Line::new(Tone::Caution, "only warns") } else { windows::state(own) });
        }
        let mut shut_first = all.to_vec();
        shut_first.sort_by_key(|window| window.state(reader.now).is_open());
        Self { state, detail: some_of(shut_first.iter().map(|window| outlook(window, reader)), 2) }
    }

    pub fn of_status(status: &Status, reader: &Reader) -> Self {
        let mut summary = Self::of_windows(&status.windows.iter().collect::<Vec<_>>(), reader);
        let health = &status.health;
        let alarms = [
            (health.registered == Some(false), "NOT ENFORCED"),
            (health.fail_open.is_some(), "FAILING OPEN"),
            (health.controller.is_down(), "webhook down"),
        ];
        if let Some((_, alarm)) = alarms.into_iter().find(|(is_raised, _)| *is_raised) {
            summary.state = Line::new(Tone::Bad, alarm);
        }
        let mut totals: BTreeMap<RunState, usize> = BTreeMap::new();
        status.unfinished().for_each(|run| *totals.entry(run.state).or_default() += 1);
        let runs = totals.iter().map(|(state, total)| format!("{total} {state}").to_lowercase());
        let overrides = (!status.overrides.is_empty()).then(|| count(status.overrides.len(), "override"));
        let hidden = status.runs_hidden.as_ref().map(|_| "runs not shown".to_owned());
        summary.and(runs.chain(hidden).chain(overrides))
    }

    pub fn of_check(check: &Check) -> Self {
        let held: Vec<_> = check.results.iter().filter(|finding| finding.verdict != Decision::Admitted).collect();
        let state = match (check.admitted, held.is_empty()) {
            (true, true) => Line::new(Tone::Good, "admitted"),
            (true, false) => Line::new(Tone::Caution, "admitted with a warning"),
            (false, _) => Line::new(Tone::Bad, "denied"),
        };
        let first = held.iter().copied().find(|finding| !finding.admitted).or(held.first().copied());
        let detail = first.or(check.results.first()).map(|finding| format!("{}: {}", finding.subject, finding.reason));
        let more = (held.len() > 1).then(|| format!("{} more held", held.len() - 1));
        Self { state, detail: detail.unwrap_or_default() }.and(more)
    }

    /// With more to say after the detail.
    pub fn and(self, more: impl IntoIterator<Item = String>) -> Self {
        let parts: Vec<String> = [self.detail].into_iter().chain(more).filter(|part| !part.is_empty()).collect();
        Self { detail: parts.join("; "), ..self }
    }
}

fn outlook(window: &Window, reader: &Reader) -> String {
    let outlook = window.policy.outlook(reader.now);
    let show = |time| window.policy.zone().show_ahead(time, reader.now);
    let what = match (outlook.admits(), outlook.next_open, outlook.next_close) {
        _ if outlook.frozen => format!("is frozen ({})", shorten(&outlook.freeze_reasons.join("; "), 80)),
        (true, _, Some(close)) => format!("closes {}", show(close)),
        (true, _, None) => "is open".to_owned(),
        (false, Some(open), _) => format!("opens {}", show(open)),
        (false, None, _) => "has no next opening".to_owned(),
    };
    format!("{} {what}", window.name())
}
