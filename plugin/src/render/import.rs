//! What an import has added and removed.

use super::{Line, Page, Reader, Tone, windows};
use crate::view::{
    Window,
    freezes::{FreezeChanges, FreezeRecord},
};

/// `3 added, 1 removed, 20 kept`.
pub fn totals(changes: &FreezeChanges) -> String {
    let kept = changes.freezes.len().saturating_sub(changes.added.len());
    format!("{} added, {} removed, {kept} kept", changes.added.len(), changes.removed.len())
}

/// `what` says what has become of the window.
pub fn page(window: &Window, changes: &FreezeChanges, calendar: &str, what: &str, reader: &Reader) -> Page {
    let mut page = reader.page();
    page.push(format!("maintenancewindow.kubemaint.dev/{} {what}", window.name()));
    page.field("Calendar", format!("{calendar}: {}", totals(changes)));
    let describe = |freeze: &FreezeRecord| {
        let show = |text: &Option<String>| {
            let instant = text.as_ref().and_then(|text| text.parse().ok());
            instant.map(|time| window.policy.zone().show(time, reader.now))
        };
        let times = show(&freeze.span.from).zip(show(&freeze.span.until));
        let times = times.map_or_else(|| windows::span(freeze.span), |(from, until)| format!("{from} to {until}"));
        let ended = if freeze.end.is_some_and(|end| end <= reader.now) { " (over)" } else { "" };
        format!("{times}{ended}: {}", freeze.reason.unwrap_or("no reason given"))
    };
    for (label, tone, freezes) in [("Added", Tone::Cold, &changes.added), ("Removed", Tone::Caution, &changes.removed)]
    {
        freezes.iter().for_each(|freeze| page.field(label, Line::new(tone, describe(freeze))));
    }
    page
}
