//! A state machine on one screen.

use std::fmt::Display;

use maint_core::machine::Machine;

use super::{Line, Page, Reader, Tone};

/// Where a window or a run is.
pub struct Place<S> {
    /// Such as `window default`.
    pub subject: String,
    pub state: S,
    /// The row that holds. None for a run that has ended, since only its outcome is stored.
    pub when: Option<&'static str>,
}

pub fn page<F: Default + Clone, S: Copy + Ord + Display, A: Display>(
    machine: &Machine<F, S, A>,
    place: Option<&Place<S>>,
    reader: &Reader,
) -> Page {
    let mut page = reader.page();
    if let Some(Place { subject, state, .. }) = place {
        page.paragraph(Line::new(Tone::Strong, format!("{subject} is {state}")));
    }
    page.paragraph(format!("A {} is in the state of the first row that holds.", machine.name));
    page.gap();
    let width = machine.table().map(|row| row.when.len()).max().unwrap_or_default();
    page.push(Line::new(Tone::Faint, format!("  {:<11} {:<width$}  ACTION", "STATE", "WHEN")));
    for row in machine.table() {
        let is_here = place.is_some_and(|place| place.state == row.state && place.when.is_none_or(|it| it == row.when));
        let (tone, mark) = if is_here { (Tone::Strong, '▶') } else { (Tone::Plain, ' ') };
        page.push(Line::new(tone, format!("{mark} {:<11} {:<width$}  {}", row.state, row.when, row.action)));
    }
    page.gap();
    let Some(place) = place else {
        page.push(format!("For every transition: kubectl maint fsm {} --transitions", machine.name));
        return page;
    };
    let ways = machine.edges().into_iter().filter(|edge| edge.from == place.state);
    let ways: Vec<String> = ways.map(|edge| format!("{} ({})", edge.to, edge.causes.join(", "))).collect();
    page.hang("Next: ", if ways.is_empty() { "nothing; it has ended".into() } else { ways.join("; ") });
    page
}
