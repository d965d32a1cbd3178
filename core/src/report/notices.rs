//! What has happened, and who wants to know.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use serde_json::Value;

use crate::{
    api::{
        Action, Fact, MaintenanceOverride, MaintenanceRecord, MaintenanceRun, MaintenanceWindow, Mode, Notice, Span,
        WindowSpec,
    },
    index::{Index, Namespace},
    machine::Reason,
    names::{SYSTEM_NAMESPACE, TEST_ANNOTATION},
    policy::Policy,
    queue::{intake::syncs::is_waiting, schedule::window_status::test_id},
    text::{digest, shell_word, shorten},
    time::{Moment, Time, Zone, created, rfc3339},
};

/// The most characters in the reason of a notice or an entry.
pub(crate) const LONGEST_REASON: usize = 2000;
/// An edit that adds or lifts more freezes than this is told of in one notice.
const MOST_FREEZES_NAMED: usize = 3;

/// For each receiver, what it wants to know of all that has happened from `since` on, the earliest first.
pub fn by_receiver(index: &Index, since: Time) -> BTreeMap<String, Vec<Notice>> {
    let mut all: BTreeMap<String, Vec<Notice>> = BTreeMap::new();
    let mut add = |policy: &Policy, notice: &Notice, event: Action| {
        let wanting = policy.unattended.subscriptions.iter();
        for subscription in wanting.filter(|one| one.wants(event, notice.namespace.as_deref())) {
            all.entry(subscription.receiver()).or_default().push(notice.clone());
        }
    };
    let catalog = index.windows.catalog();
    for run in index.runs.signed() {
        let windows = || run.spec.windows.iter().filter_map(|name| catalog.get(name));
        // Nobody has asked for the end of a release whose predecessor has failed, so that counts as a failure too.
        let events = |action| {
            [
                Some(action),
                Some(Action::Failed)
                    .filter(|_| action == Action::Cancelled && run.progress().reason == Some(Reason::LinkBroken)),
            ]
            .into_iter()
            .flatten()
        };
        let is_wanted = |action| {
            windows().any(|policy| {
                events(action).any(|event| policy.unattended.notifies(event, Some(run.spec.target.home())))
            })
        };
        for (action, time) in milestones(run).filter(|(action, time)| *time >= since && is_wanted(*action)) {
            let notice = of_run(run, action, time);
            windows().for_each(|policy| events(action).for_each(|event| add(policy, &notice, event)));
        }
        // Whoever wants to know that a run has expired wants to know that it is on its way there.
        if let Some(notice) = of_missed_opening(run).filter(|notice| notice.time >= since) {
            windows().for_each(|policy| add(policy, &notice, Action::Expired));
        }
    }
    let overrides = index.overrides.values().chain(&index.deleted_overrides);
    for found in overrides.filter(|found| created(&found.metadata) >= Some(since)) {
        let lifted: Vec<_> = catalog.policies().iter().filter(|policy| is_lifted(index, policy, found)).collect();
        let notice = announcement(found, lifted.iter().map(|policy| policy.override_approvals).max().unwrap_or(0));
        lifted.iter().for_each(|policy| add(policy, &notice, notice.action));
    }
    for (window, policy) in index.windows.iter() {
        test(window).filter(|notice| notice.time >= since).inspect(|notice| add(policy, notice, notice.action));
    }
    for record in index.records.iter() {
        if let (Fact::Notice(notice), Some(policy)) = (&record.spec.fact, catalog.get(&record.spec.window))
            && notice.time >= since
        {
            add(policy, notice, notice.action);
        }
    }
    for notices in all.values_mut() {
        notices.sort_by(|a, b| (a.time, &a.id).cmp(&(b.time, &b.id)));
        notices.dedup_by(|a, b| a.id == b.id);
    }
    all
}

/// What a run has been through, and when.
pub(crate) fn milestones(run: &MaintenanceRun) -> impl Iterator<Item = (Action, Time)> {
    let status = run.progress();
    let first = match run.spec.kind.mode() {
        Mode::Replay if run.starts_at_once() => None,
        Mode::Replay => Some(Action::Queued),
        Mode::Blocked => Some(Action::Blocked),
        Mode::Direct => None,
    };
    let all = [
        // The controller has yet to find out the commit of a sync.
        (first, Some(run.spec.queued_at).filter(|_| !is_waiting(run) || status.rehearsed.is_some())),
        (Some(Action::Running), status.started_at),
        (Some(Action::RolledBack), status.rollback.as_ref().and_then(|rollback| rollback.written_at)),
        // A direct change that never landed is news to nobody.
        (
            status.outcome.map(Action::from),
            status.finished_at.filter(|_| first.is_some() || status.started_at.is_some()),
        ),
    ];
    all.into_iter().filter_map(|(action, time)| action.zip(time))
}

pub fn of_run(run: &MaintenanceRun, action: Action, time: Time) -> Notice {
    let (spec, status) = (&run.spec, run.progress());
    let why = match action {
        Action::Queued => format!("waits for window {}", spec.windows.join(", ")),
        Action::Blocked => spec.kind.not_queued().unwrap_or_default().to_owned(),
        Action::Running => "the change is written".to_owned(),
        Action::RolledBack => status.rollback.as_ref().map(|rollback| rollback.cause.clone()).unwrap_or_default(),
        Action::Failed
            if spec.target.gitops_tool().is_some() && spec.kind.tool().is_some() && status.started_at.is_some() =>
        {
            format!("{}. Nothing was undone: to go back, revert the commit", status.message)
        }
        _ => status.message.clone(),
    };
    let undo = run.tool_undo_command().filter(|_| action == Action::Failed);
    let show = || format!("kubectl maint run show {} -n {}", shell_word(run.name()), shell_word(spec.target.home()));
    Notice {
        id: digest([run.uid(), &format!("{action:?}")]),
        time,
        action,
        actor: shorten(&spec.author.username, 253),
        namespace: Some(spec.target.home().to_owned()),
        subject: format!("{} ({})", spec.target.title(), shorten(&run.summary(), 200)),
        reason: shorten(&why, LONGEST_REASON),
        command: undo.unwrap_or_else(show),
    }
}

/// The latest opening that `run` has missed.
pub fn of_missed_opening(run: &MaintenanceRun) -> Option<Notice> {
    let missed = run.progress().missed.as_ref()?;
    Some(Notice {
        id: digest([run.uid(), "Missed", &rfc3339(missed.at)]),
        reason: format!("missed an opening of window {}: {}", run.spec.windows.join(", "), missed.why),
        ..of_run(run, Action::Queued, missed.at)
    })
}

/// [`of_override`] with its name, and with what is left to do if it needs so many `approvals`.
fn announcement(found: &MaintenanceOverride, approvals: usize) -> Notice {
    let (mut notice, name) = (of_override(found), found.metadata.name.as_deref().unwrap_or_default());
    notice.subject += &format!(" (override {name})");
    if found.approvers().len() < approvals {
        let home = shell_word(notice.namespace.as_deref().unwrap_or_default());
        notice.reason += " (it awaits approval)";
        notice.command = format!("kubectl maint override approve {} -n {home}", shell_word(name));
    }
    notice
}

/// Whether the override may lift `policy` somewhere.
fn is_lifted(index: &Index, policy: &Arc<Policy>, found: &MaintenanceOverride) -> bool {
    let home = found.metadata.namespace.as_deref().unwrap_or_default();
    let has = |namespace: &Arc<Namespace>| policy.scope.has_namespace(home, &namespace.labels());
    !policy.unattended.subscriptions.is_empty()
        && !policy.max_override.is_zero()
        && (home == SYSTEM_NAMESPACE || index.namespaces.get(home).is_some_and(has))
}

pub fn of_override(found: &MaintenanceOverride) -> Notice {
    let (spec, home) = (&found.spec, found.metadata.namespace.clone().unwrap_or_default());
    let scope = match (&spec.target, &spec.run) {
        (Some(target), _) => format!("{}/{}", target.kind.to_lowercase(), target.name),
        (_, Some(run)) => format!("run {run}"),
        _ => "every object".to_owned(),
    };
    Notice {
        id: digest([found.metadata.uid.as_deref().unwrap_or_default(), "Overrode"]),
        time: created(&found.metadata).unwrap_or_default(),
        action: Action::Overrode,
        actor: shorten(&spec.created_by, 253),
        subject: format!("{scope}, until {}", rfc3339(spec.until)),
        reason: shorten(&spec.reason, 600),
        command: format!("kubectl maint status -n {}", shell_word(&home)),
        namespace: Some(home),
    }
}

/// The test message that `kubectl maint doctor` has asked for. The annotation holds the time of asking.
pub fn test(window: &MaintenanceWindow) -> Option<Notice> {
    let asked = window.metadata.annotations.as_ref()?.get(TEST_ANNOTATION)?;
    Some(Notice {
        id: test_id(asked),
        time: asked.parse().ok()?,
        action: Action::Test,
        actor: "kubectl maint doctor".into(),
        namespace: None,
        subject: "this receiver".into(),
        reason: "somebody has asked for a test message".into(),
        command: "kubectl maint status".into(),
    })
}

/// What `user` does by turning the spec `old` into that of `window`.
pub fn of_edit(old: &WindowSpec, window: &MaintenanceWindow, user: &str, now: Time) -> Vec<Notice> {
    let (new, name) = (&window.spec, &window.key());
    let zone = new.time_zone.parse().unwrap_or(Zone::UTC);
    // Commands that edit freezes also drop those that are over, and that lifts nothing.
    let is_over = |span: &Span| {
        let end = span.until.as_ref().and_then(|until| until.parse::<Moment>().ok());
        end.is_some_and(|end| end.end(&zone) <= now)
    };
    let only_in = |one: &WindowSpec, other: &WindowSpec| -> Vec<String> {
        one.freezes.iter().filter(|span| !other.freezes.contains(span) && !is_over(span)).map(describe_freeze).collect()
    };
    let rest = |spec: &WindowSpec| {
        serde_json::json!(WindowSpec { freezes: Vec::new(), kept_freezes: Vec::new(), ..spec.clone() })
    };
    let changed = changed_fields("", &rest(old), &rest(new));
    let changed = (!changed.is_empty()).then(|| shorten(&format!("changed {}", changed.join("; ")), LONGEST_REASON));
    let edits = [
        (Action::Unfroze, only_in(old, new)),
        (Action::Froze, only_in(new, old)),
        (Action::WindowChanged, changed.into_iter().collect()),
    ];
    let occasion = format!("{:?} {:?}", window.metadata.uid, window.metadata.generation);
    let notice = |(action, mut reasons): (Action, Vec<String>)| {
        if reasons.len() > MOST_FREEZES_NAMED {
            let more = reasons.split_off(MOST_FREEZES_NAMED).len();
            reasons.push(format!("and {more} more"));
        }
        Notice {
            id: digest([occasion.as_str(), &format!("{action:?}")]),
            time: now,
            action,
            actor: shorten(user, 253),
            namespace: window.metadata.namespace.clone(),
            subject: format!("window {name}"),
            reason: reasons.join("; "),
            command: format!("kubectl maint status {}", shell_word(name)),
        }
    };
    edits.into_iter().filter(|(_, reasons)| !reasons.is_empty()).map(notice).collect()
}

/// `queue.minInterval: 1m → 5m`, for each field under `path` that differs.
fn changed_fields(path: &str, old: &Value, new: &Value) -> Vec<String> {
    if old == new {
        return Vec::new();
    }
    if !old.is_object() && !new.is_object() {
        let show = |value: &Value| match value {
            Value::Null => "none".to_owned(),
            value => shorten(&value.to_string().replace("\":", ": ").replace('"', ""), 300),
        };
        return vec![format!("{}: {} → {}", path.trim_start_matches('.'), show(old), show(new))];
    }
    let keys: BTreeSet<&String> =
        [old, new].into_iter().filter_map(Value::as_object).flat_map(|it| it.keys()).collect();
    keys.into_iter().flat_map(|key| changed_fields(&format!("{path}.{key}"), &old[key], &new[key])).collect()
}

fn describe_freeze(span: &Span) -> String {
    let bound = |word: &str, time: &Option<String>| time.as_ref().map(|time| format!(", {word} {}", shorten(time, 40)));
    let why = shorten(span.reason.as_deref().unwrap_or("no reason given"), 160);
    [Some(why), bound("from", &span.from), bound("until", &span.until)].into_iter().flatten().collect()
}

/// The record by which the leader learns of `notice`, if a receiver of `policy` wants it.
pub fn record(policy: &Policy, notice: Notice) -> Option<MaintenanceRecord> {
    let namespace = notice.namespace.clone().unwrap_or_else(|| SYSTEM_NAMESPACE.to_owned());
    let is_wanted = policy.unattended.notifies(notice.action, notice.namespace.as_deref());
    is_wanted.then(|| MaintenanceRecord::of(&policy.name, &policy.uid, &namespace, Fact::Notice(notice)))
}
