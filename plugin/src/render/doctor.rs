//! The report of `doctor`.

use super::{Line, Page, Reader, Tone};
use crate::{
    phrases::count,
    view::doctor::{Check, Grade, Report},
};

const GRADE: usize = 6;
const MESSAGE: usize = 21;

pub fn page(report: &Report, reader: &Reader) -> Page {
    let mut page = reader.page();
    let total = |grade| report.checks.iter().filter(|check| check.finding.result == grade).count();
    let (failures, warnings) = (count(total(Grade::Failed), "failure"), count(total(Grade::Warning), "warning"));
    let context = Line::new(Tone::Faint, "Context ").then(Tone::Strong, &report.context);
    page.paragraph(context.then(Tone::Plain, format!(": {failures}, {warnings}, {} skipped.", total(Grade::Skipped))));
    page.gap();
    for Check { name, finding } in &report.checks {
        let grade = match finding.result {
            Grade::Ok => Line::new(Tone::Good, "ok"),
            Grade::Warning => Line::new(Tone::Caution, "WARN"),
            Grade::Failed => Line::new(Tone::Bad, "FAIL"),
            Grade::Skipped => Line::new(Tone::Faint, "skip"),
        };
        page.hang(grade.pad(GRADE).then(Tone::Plain, name).pad(MESSAGE), reader.localize(&finding.message));
        for (index, line) in finding.remedy.iter().flat_map(|remedy| remedy.lines()).enumerate() {
            let lead = Line::spaces(MESSAGE - 2).then(Tone::Strong, if index == 0 { "→" } else { "" });
            let text = Line::new(Tone::Strong, line);
            if line.starts_with("kubectl ") {
                page.push(lead.pad(MESSAGE).join(text));
            } else {
                page.hang(lead.pad(MESSAGE), text);
            }
        }
    }
    page
}
