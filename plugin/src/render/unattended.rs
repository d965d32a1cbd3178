//! What looks after a window's runs at night, and what will not fit the night.

use maint_core::{queue::schedule::forecast::Start, text::some_of, time::format_duration};

use super::{Line, Page, Tone};
use crate::{
    phrases::count,
    view::{Run, Window},
};

/// The alerts that hold the queue. A gate that cannot be asked is among the window's conditions.
pub fn gates(page: &mut Page, window: &Window) {
    for (gate, said) in window.gates() {
        let Some(said) = said.filter(|said| !said.firing.is_empty()) else { continue };
        let place = if gate.same_namespace { format!(" in {}", some_of(&said.namespaces, 4)) } else { String::new() };
        let who = if window.policy.supervises() { "changes" } else { "runs" };
        page.field(
            "Gate",
            Line::new(Tone::Caution, format!("{who}{place} wait for the end of {}", said.firing.join(", "))),
        );
    }
}

/// One line, for a window that has any of it.
pub fn summary(page: &mut Page, window: &Window) {
    let own = &window.policy.unattended;
    let unless = if window.policy.namespace().is_some() { " that no window of the cluster holds" } else { "" };
    let parts = [
        (!own.gates.is_empty()).then(|| format!("asks {}", count(own.gates.len(), "gate"))),
        (!own.soak.is_zero()).then(|| format!("soaks for {}", format_duration(own.soak))),
        match own.rollback_on_failure {
            Some(true) => Some(format!("undoes a failed run{unless}")),
            Some(false) => Some("leaves a failed run as it is".to_owned()),
            None => None,
        },
        window.policy.supervises().then(|| "supervises direct changes".to_owned()),
        (!own.rollbacks_for.is_zero()).then(|| format!("lets rollbacks in for {}", format_duration(own.rollbacks_for))),
        (!own.subscriptions.is_empty())
            .then(|| format!("tells {}", some_of(own.subscriptions.iter().map(|one| &one.secret), 3))),
    ];
    let parts: Vec<String> = parts.into_iter().flatten().collect();
    if !parts.is_empty() {
        page.field("Safety", parts.join(", "));
    }
}

/// Each gate and each receiver in full.
pub fn settings(page: &mut Page, window: &Window) {
    for gate in &window.policy.unattended.gates {
        let scope = if gate.same_namespace { ", in the run's namespace" } else { "" };
        page.field("Asks", format!("{} for {}{scope}", gate.url, gate.matchers.join(" and ")));
    }
    for one in &window.policy.unattended.subscriptions {
        let events: Vec<String> = one.events.iter().map(|event| format!("{event:?}")).collect();
        let scope =
            if one.namespaces.is_empty() { String::new() } else { format!(" in {}", one.namespaces.join(", ")) };
        let ahead = one
            .announce_before
            .map(|length| format!("; Upcoming comes {} ahead", format_duration(length)))
            .unwrap_or_default();
        page.field("Tells", format!("{} of {}{scope}{ahead}", one.receiver(), events.join(", ")));
    }
}

/// How many of `runs` will not fit the next opening, and which will expire before they can start.
pub fn overflow(page: &mut Page, runs: &[&Run]) {
    let late = runs.iter().filter(|run| run.is_late).count();
    let mut expiring: Vec<&&Run> = runs.iter().filter(|run| run.start == Some(Start::Expires)).collect();
    expiring.sort_by_key(|run| run.stored.spec.requested_at);
    if late == 0 {
        return;
    }
    let mut text = format!("{} will not fit the next opening.", count(late, "run"));
    if !expiring.is_empty() {
        let names = some_of(expiring.iter().map(|run| run.stored.key()), 3);
        text += &format!(" {} will expire first: {names}.", count(expiring.len(), "run"));
    }
    page.paragraph(Line::new(Tone::Caution, text));
}
