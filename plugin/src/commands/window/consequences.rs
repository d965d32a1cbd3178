//! What an edit of a window does at once, where that could come as a surprise.

use std::collections::BTreeSet;

use maint_core::{policy::WhenClosed, text::some_of, time::Time};

use crate::{cluster::Edit, phrases::count, render::windows::effect, view::Window};

pub fn consequences(Edit { before, after }: &Edit, now: Time) -> Vec<String> {
    let mut found = Vec::new();
    let is_open = |window: &Window| window.state(now).is_open();
    match (before.as_ref().is_none_or(is_open), is_open(after)) {
        (true, false) => found.push(format!("this closes the window now: {}", effect(after, now))),
        (false, true) => {
            let queued = before.as_ref().map_or(0, Window::queued);
            let runs = if queued == 0 {
                String::new()
            } else {
                format!(", and its queue of {} begins to move", count(queued, "run"))
            };
            found.push(format!("this opens the window now: {}{runs}", effect(after, now)));
        }
        _ => {}
    }
    let Some(before) = before else { return found };
    let (old, new) = (&before.policy, &after.policy);
    if new.when_closed < old.when_closed {
        let fate =
            if new.when_closed == WhenClosed::Warn { "let in with only a warning" } else { "queued, not just denied" };
        found.push(format!("this loosens the window: changes outside it are {fate}"));
    }
    let dropped = old.rules.iter().filter(|rule| !new.rules.contains(rule));
    let dropped: BTreeSet<String> = dropped.map(|rule| rule.qualified_name()).collect();
    if !dropped.is_empty() {
        found.push(format!("this loosens the window: it no longer guards {}", some_of(dropped, 5)));
    }
    let (was, is) = (&before.stored.spec.matches, &after.stored.spec.matches);
    let left: Vec<&String> =
        was.namespaces.iter().filter(|name| !new.scope.names(&name.trim().to_lowercase())).collect();
    if was.namespaces.is_empty() && !is.namespaces.is_empty() {
        found.push(format!("this loosens the window: it guards no namespace but {}", some_of(&is.namespaces, 5)));
    } else if !left.is_empty() {
        found.push(format!("this loosens the window: it no longer guards namespace {}", some_of(left, 5)));
    }
    for (what, was, is) in [
        ("namespaces", &was.namespace_selector, &is.namespace_selector),
        ("objects", &was.object_selector, &is.object_selector),
    ] {
        if was != is && *is != Default::default() {
            found.push(format!("this may loosen the window: it guards only {what} with {}", crate::selector::show(is)));
        }
    }
    if new.max_override > old.max_override {
        found.push(format!("this loosens the window: overrides may last {}", after.stored.spec.max_override));
    }
    if new.override_approvals < old.override_approvals {
        found.push(format!("this loosens the window: an override needs {}", count(new.override_approvals, "approval")));
    }
    let hastens = new.pace.min_interval < old.pace.min_interval || new.pace.max_concurrent > old.pace.max_concurrent;
    if hastens && is_open(after) && before.queued() > 0 {
        found.push(format!("this speeds up the queue now, which holds {}", count(before.queued(), "run")));
    }
    found
}

#[cfg(test)]
mod tests {
    use maint_core::api::MaintenanceWindow;

    use super::*;

    fn of(before: Option<&str>, after: &str) -> Vec<String> {
        let window = |spec: &str| Window::from(MaintenanceWindow::new("a", serde_saphyr::from_str(spec).unwrap()));
        consequences(
            &Edit { before: before.map(window), after: window(after) },
            "2027-01-08T12:00:00Z".parse().unwrap(),
        )
    }

    #[test]
    fn opening_and_closing_now_are_told() {
        let (friday, sunday) = ("schedule: [{days: [Fri]}]", "schedule: [{days: [Sun]}]");
        assert_eq!(of(None, sunday), ["this closes the window now: changes are denied and queued"]);
        assert_eq!(of(Some(sunday), friday), ["this opens the window now: changes are let in"]);
        assert_eq!(of(None, friday), [""; 0]);
    }

    #[test]
    fn guarding_less_is_told_and_guarding_more_is_not() {
        let (more, less) = (
            "match: {presets: [nodes, helm], namespaces: [a, b]}",
            "{whenClosed: warn, match: {presets: [helm], namespaces: [a]}}",
        );
        assert_eq!(of(Some(less), more), [""; 0]);
        assert_eq!(
            of(Some(more), less),
            [
                "this loosens the window: changes outside it are let in with only a warning",
                "this loosens the window: it no longer guards nodes, pods",
                "this loosens the window: it no longer guards namespace b",
            ]
        );
    }
}
