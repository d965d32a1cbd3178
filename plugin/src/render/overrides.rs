//! The list of overrides.

use maint_core::{text::shorten, time::format_roughly};

use super::{Line, Page, Reader, Tone, status::override_scope, table::Table};
use crate::view::overrides::Override;

pub fn page(overrides: &[Override], namespaces: bool, reader: &Reader) -> Page {
    let mut page = reader.page();
    let namespace = if namespaces { "NAMESPACE" } else { "" };
    let mut table = Table::new([namespace, "NAME", "STATE", "LEFT", "BY", "APPROVED BY", "LETS IN"]);
    for one in overrides {
        let (spec, has_ended) = (&one.stored.spec, one.state == "Ended");
        let lacking =
            (one.approvals_lacking > 0 && !has_ended).then(|| format!("needs {} more", one.approvals_lacking));
        let approvals: Vec<&str> = one.approvals.iter().copied().chain(lacking.as_deref()).collect();
        table.row([
            one.namespace.into(),
            one.name.into(),
            Line::new(if has_ended { Tone::Faint } else { Tone::Caution }, one.state),
            if has_ended { "-".into() } else { format_roughly(spec.until - reader.now).into() },
            spec.created_by.as_str().into(),
            if approvals.is_empty() { "-".into() } else { approvals.join(", ").into() },
            format!("{}: {}", override_scope(one.stored), shorten(&spec.reason, 200)).into(),
        ]);
    }
    table.write(&mut page);
    page
}
