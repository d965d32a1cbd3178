//! The line that `status -n` and `calendar -n` lead with.

use maint_core::text::some_of;

use super::{Line, Page, Reader, Tone};
use crate::view::team::Together;

pub fn together(page: &mut Page, together: &Together, reader: &Reader) {
    let Together { namespace, windows, opens, closes, zone } = together;
    let which = match windows.as_slice() {
        [] => return page.paragraph(format!("No window holds changes in namespace {namespace}.")),
        [only] => format!("Its window {only} is"),
        several => format!("Its windows ({}) are all", some_of(several, 5)),
    };
    let lead = |tone, state: &str| {
        Line::new(Tone::Strong, format!("Namespace {namespace}")).then(Tone::Plain, " is ").then(tone, state)
    };
    // The buffer before a closing is taken off, so this is not the time that the schedule has.
    let until = closes.map(|time| format!(" Changes are let in until {}.", zone.show_ahead(time, reader.now)));
    let until = until.unwrap_or_default();
    page.paragraph(match opens {
        _ if together.is_open(reader.now) => {
            lead(Tone::Good, "open").then(Tone::Plain, format!(". {which} open.{until}"))
        }
        Some(opens) => {
            let from = reader.ahead(*opens, zone);
            lead(Tone::Caution, "closed").then(Tone::Plain, format!(". {which} open from {from}.{until}"))
        }
        None if windows.len() == 1 => lead(Tone::Bad, "closed").then(Tone::Plain, ", and no opening lies ahead."),
        None => {
            let text = format!(", and its windows ({}) have no opening in common ahead.", some_of(windows, 5));
            lead(Tone::Bad, "closed").then(Tone::Plain, text)
        }
    });
}
