//! What an edit has done to the freezes of a window.

use maint_core::{
    api::Span,
    time::{Time, rfc3339},
};
use serde::Serialize;

use super::Window;

/// A dated freeze, with its times in UTC.
#[derive(Debug, Serialize)]
pub struct FreezeRecord<'a> {
    pub window: &'a str,
    from: Option<String>,
    until: Option<String>,
    pub reason: Option<&'a str>,
    #[serde(skip)]
    pub span: &'a Span,
    #[serde(skip)]
    pub end: Option<Time>,
}

#[derive(Debug, Default, Serialize)]
pub struct FreezeChanges<'a> {
    /// The dated freezes after the edit. For an import, those of its calendar.
    pub freezes: Vec<FreezeRecord<'a>>,
    pub added: Vec<FreezeRecord<'a>>,
    pub removed: Vec<FreezeRecord<'a>>,
}

/// In order of time.
fn records(window: &Window, is_wanted: impl Fn(&Span) -> bool) -> Vec<FreezeRecord<'_>> {
    let mut dated: Vec<_> = window.dated_freezes().collect();
    dated.sort_by_key(|(_, from, until)| (*from, *until));
    let records = dated.into_iter().map(|(index, from, end)| {
        let span = &window.stored.spec.freezes[index];
        let (from, until) = (from.map(rfc3339), end.map(rfc3339));
        FreezeRecord { window: window.name(), from, until, reason: span.reason.as_deref(), span, end }
    });
    records.filter(|record| is_wanted(record.span)).collect()
}

impl<'a> FreezeChanges<'a> {
    /// Of several windows, each before and after.
    pub fn new(edits: impl IntoIterator<Item = (Option<&'a Window>, &'a Window)>, calendar: Option<&str>) -> Self {
        let has = |window: &Window, span: &Span| window.stored.spec.freezes.contains(span);
        let mut changes = Self::default();
        for (before, after) in edits {
            changes.freezes.extend(records(after, |span| calendar.is_none_or(|name| span.is_from(name))));
            changes.added.extend(records(after, |span| !before.is_some_and(|before| has(before, span))));
            changes.removed.extend(before.into_iter().flat_map(|before| records(before, |span| !has(after, span))));
        }
        changes
    }
}
