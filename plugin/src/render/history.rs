//! The history, as a table and as CSV.

use chrono::SubsecRound;
use maint_core::{api::Action, text::printable};

use super::{Line, Page, Reader, Tone, table::Table};
use crate::view::history::{Entry, History};

pub fn page(history: &History, namespaces: bool, reader: &Reader) -> Page {
    let mut page = reader.page();
    let mut table = Table::new(["TIME", if namespaces { "NAMESPACE" } else { "" }, "ACTION", "COUNT", "ACTOR", "WHAT"]);
    for entry in &history.entries {
        let tone = match entry.action {
            Action::Failed | Action::Conflicted | Action::RolledBack => Tone::Bad,
            Action::Overrode | Action::Approved | Action::Warned => Tone::Caution,
            Action::Froze | Action::Unfroze => Tone::Cold,
            _ => Tone::Plain,
        };
        table.row([
            reader.show(entry.at.trunc_subsecs(0)).into(),
            entry.namespace.as_deref().unwrap_or("-").into(),
            Line::new(tone, format!("{:?}", entry.action)),
            entry.count.to_string().into(),
            Line::from(&entry.actor).cut(reader.width / 4),
            Line::new(Tone::Strong, entry.run.as_ref().map(|run| format!("{run} ")).unwrap_or_default())
                .then(Tone::Plain, reader.localize(&entry.subject))
                .then(Tone::Faint, format!(": {}", entry.reason)),
        ]);
    }
    table.write(&mut page);
    page
}

pub fn csv(history: &History) -> String {
    let row = |Entry { time, action, actor, namespace, subject, reason, count, first_time, run, .. }: &Entry| {
        let (action, namespace) = (format!("{action:?}"), namespace.clone().unwrap_or_default());
        [
            time,
            &action,
            actor,
            &namespace,
            subject,
            reason,
            &count.to_string(),
            first_time,
            &run.clone().unwrap_or_default(),
        ]
        .map(|text| cell(text))
        .join(",")
            + "\n"
    };
    "time,action,actor,namespace,subject,reason,count,firstTime,run\n".to_owned()
        + &history.entries.iter().map(row).collect::<String>()
}

/// A spreadsheet takes a cell that starts with one of `=+-@` for a formula, unless an apostrophe comes first.
fn cell(text: &str) -> String {
    let mut text = printable(text);
    if text.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']) {
        text.insert(0, '\'');
    }
    if text.contains([',', ';', '"']) { format!("\"{}\"", text.replace('"', "\"\"")) } else { text }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cell_stays_one_cell_of_text() {
        assert_eq!(cell("=HYPERLINK(\"a\",1)"), "\"'=HYPERLINK(\"\"a\"\",1)\"");
        assert_eq!([cell("\t@x"), cell("a\nb"), cell("plain")], ["' @x", "a b", "plain"]);
    }
}
