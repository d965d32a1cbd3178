//! The answer of `check`.

use super::{Line, Page, Reader, Tone};
use crate::view::check::{Check, Decision};

pub fn page(check: &Check, reader: &Reader) -> Page {
    let mut page = reader.page();
    for finding in &check.results {
        let (tone, word) = match finding.verdict {
            Decision::Admitted => (Tone::Good, "admitted"),
            Decision::Warned => (Tone::Caution, "admitted with a warning"),
            Decision::Queued => (Tone::Bad, "denied and queued"),
            Decision::Denied => (Tone::Bad, "denied"),
        };
        page.paragraph(Line::new(Tone::Strong, &finding.subject).then(Tone::Plain, ": ").then(tone, word));
        page.hang("  ", reader.localize(&finding.reason));
    }
    page
}
