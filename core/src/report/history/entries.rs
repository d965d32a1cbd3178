//! What becomes an entry of the history.

use std::collections::BTreeSet;

use crate::{
    api::{
        Action, HistoryEntry, MaintenanceOverride, MaintenanceRun, MaintenanceWindow, Notice, ObjectChange, Phase,
        ReleaseObject, Step, Target, WindowSpec, pacing::Failure,
    },
    change::summarize_step,
    index::Index,
    json::Object,
    names::{HOLD_ANNOTATION, HOLD_UNTIL_ANNOTATION, RESUME_ANNOTATION},
    policy::Policy,
    report::notices,
    review::Review,
    text::{digest, shorten},
    time::{Time, rfc3339},
};

/// How many of the latest milestones of runs a new leader reports again.
const MOST_REPEATED: usize = 300;
/// The most namespaces that the entry of a window's edit names.
const MOST_COVERED: usize = 50;

fn entry(
    id: String,
    action: Action,
    actor: &str,
    namespace: Option<String>,
    text: [String; 2],
    now: Time,
) -> HistoryEntry {
    let [subject, reason] = text;
    Notice { id, time: now, action, actor: actor.to_owned(), namespace, subject, reason, command: String::new() }.into()
}

/// For a change that only Warn windows held. `why` names them.
pub fn warned(target: &Target, user: &str, why: String, now: Time) -> HistoryEntry {
    let id = digest(["Warned", &target.key(), user]);
    entry(id, Action::Warned, user, Some(target.home().to_owned()), [target.reference(), why], now)
}

fn making_and_name(found: &MaintenanceOverride) -> (HistoryEntry, String) {
    let made = HistoryEntry::from(notices::of_override(found));
    let name = format!("override {} by {}", found.metadata.name.as_deref().unwrap_or_default(), made.actor);
    (made, name)
}

/// The making of an override, and each approval of it.
pub fn of_override(found: &MaintenanceOverride, now: Time) -> Vec<HistoryEntry> {
    let (made, subject) = making_and_name(found);
    let approval = |user: &str| {
        let text = [format!("{subject}: {}", made.subject), made.reason.clone()];
        entry(digest([made.id.as_str(), user]), Action::Approved, user, made.namespace.clone(), text, now)
    };
    let approvals: Vec<HistoryEntry> = found.approvers().into_iter().map(approval).collect();
    [made].into_iter().chain(approvals).collect()
}

/// What `user` does by creating, editing or deleting a window.
pub fn of_window(
    old: Option<&MaintenanceWindow>,
    new: Option<&MaintenanceWindow>,
    user: &str,
    now: Time,
) -> Vec<HistoryEntry> {
    let versions = || old.into_iter().chain(new).filter(|window| window.metadata.namespace.is_none()).map(Policy::read);
    let listed = |policy: Policy| {
        if policy.scope.namespaces.is_empty() { ["*".to_owned()].into() } else { policy.scope.namespaces }
    };
    let mut covers: BTreeSet<String> = versions().flat_map(listed).collect();
    if covers.len() > MOST_COVERED || versions().any(|policy| policy.scope.selects_namespaces()) {
        covers.clear();
    }
    let covering = |entry| HistoryEntry { covers: covers.iter().cloned().collect(), ..entry };
    window_entries(old, new, user, now).into_iter().map(covering).collect()
}

fn window_entries(
    old: Option<&MaintenanceWindow>,
    new: Option<&MaintenanceWindow>,
    user: &str,
    now: Time,
) -> Vec<HistoryEntry> {
    let with_freezes = |window: &MaintenanceWindow, freezes| WindowSpec { freezes, ..window.spec.clone() };
    let (window, what, freezes) = match (old, new) {
        (Some(old), Some(new)) => {
            return notices::of_edit(&old.spec, new, user, now).into_iter().map(Into::into).collect();
        }
        (None, Some(new)) => (new, "created", notices::of_edit(&with_freezes(new, Vec::new()), new, user, now)),
        (Some(old), None) => {
            let mut thawed = MaintenanceWindow { spec: with_freezes(old, Vec::new()), ..old.clone() };
            // The deletion must not take the ids of the last edit.
            thawed.metadata.generation = None;
            (old, "deleted", notices::of_edit(&old.spec, &thawed, user, now))
        }
        (None, None) => return Vec::new(),
    };
    let id = digest([window.metadata.uid.as_deref().unwrap_or_default(), what]);
    let text = [format!("window {}", window.key()), what.to_owned()];
    let whole = entry(id, Action::WindowChanged, user, window.metadata.namespace.clone(), text, now);
    [whole].into_iter().chain(freezes.into_iter().map(Into::into)).collect()
}

/// For a run that has reached a milestone. The first entry of a release says what it changes.
pub fn of_run(run: &MaintenanceRun, action: Action, time: Time) -> HistoryEntry {
    let mut notice = notices::of_run(run, action, time);
    let first = if run.starts_at_once() { Action::Running } else { Action::Queued };
    let describe = |object: &ReleaseObject| {
        let step = Step { old: object.old.clone(), new: object.new.clone(), ..Step::default() };
        let what = match object.change {
            _ if object.phase == Phase::Prune => "pruned".to_owned(),
            ObjectChange::Configured if object.guarded && object.target.resource != "secrets" => summarize_step(&step),
            change => change.as_str().to_owned(),
        };
        format!("; {} ({what})", object.target.reference())
    };
    let objects =
        run.release_objects().iter().filter(|it| it.change != ObjectChange::Unchanged && it.phase != Phase::List);
    let (guarded, others): (Vec<_>, Vec<_>) = objects.filter(|_| action == first).partition(|it| it.guarded);
    let mut changed = guarded.into_iter().chain(others);
    while notice.reason.len() < notices::LONGEST_REASON * 3 / 4
        && let Some(object) = changed.next()
    {
        notice.reason += &describe(object);
    }
    notice.reason.extend(Some(changed.count()).filter(|more| *more > 0).map(|more| format!("; and {more} more")));
    HistoryEntry { run: Some(run.name().to_owned()), ..notice.into() }
}

/// What a leader that has died may have seen happen to runs and not have stored.
pub fn of_latest_runs(index: &Index) -> Vec<HistoryEntry> {
    let all =
        index.runs.signed().flat_map(|run| notices::milestones(run).map(move |(action, time)| (time, action, run)));
    let mut all: Vec<_> = all.collect();
    all.sort_by_key(|(time, ..)| std::cmp::Reverse(*time));
    let missed = index.runs.signed().filter_map(notices::of_missed_opening).take(MOST_REPEATED).map(Into::into);
    all.into_iter().take(MOST_REPEATED).map(|(time, action, run)| of_run(run, action, time)).chain(missed).collect()
}

/// For a change to `target` that an override has let in. `occasion` is the same for each try, and `why` names it.
pub fn overridden(target: &Target, user: &str, occasion: &str, why: String, now: Time) -> HistoryEntry {
    let subject = target.helm_release_target().as_ref().unwrap_or(target).title();
    entry(digest(["Overridden", occasion]), Action::Overrode, user, Some(target.home().into()), [subject, why], now)
}

/// For a supervised change that has no rollout to follow, such as a deletion.
pub fn unfollowed(review: &Review, now: Time) -> HistoryEntry {
    let Review { target, author, .. } = review;
    let what = if review.is_eviction() { "evict".to_owned() } else { review.operation.as_str().to_lowercase() };
    let subject = format!("{} ({what})", target.helm_release_target().as_ref().unwrap_or(target).title());
    let text = [subject, "admitted in the open window; no rollout was followed".into()];
    entry(
        digest(["Unfollowed", &review.request_id()]),
        Action::Running,
        &author.username,
        Some(target.home().into()),
        text,
        now,
    )
}

/// For an override that `user` deletes. None if it had ended already.
pub fn of_ended_override(found: &MaintenanceOverride, user: &str, now: Time) -> Option<HistoryEntry> {
    let (made, subject) = making_and_name(found);
    let text = [subject, format!("ended early; it was to last until {}", rfc3339(found.spec.until))];
    (now < found.spec.until)
        .then(|| entry(digest([made.id.as_str(), "Ended"]), Action::Overrode, user, made.namespace, text, now))
}

/// For a change by `user` to the hold of a run.
pub fn of_hold(index: &Index, review: &Review, user: &str, now: Time) -> Option<HistoryEntry> {
    let [old, new] = [&review.old, &review.new].map(steering);
    let why = match new {
        _ if old[..2] == new[..2] => return None,
        [None, ..] => "its hold is lifted".to_owned(),
        [Some(why), until, _] => format!("put on hold until {}: {why}", until.as_deref().unwrap_or("it is let go")),
    };
    let queued = notices::of_run(&index.runs.get(&review.target.uid)?.run, Action::Queued, now);
    let id = digest(["Hold", &review.target.uid, &review.base().resource_version]);
    let held = entry(id, Action::Queued, user, queued.namespace, [queued.subject, why], now);
    Some(HistoryEntry { run: Some(review.target.name.clone()), ..held })
}

/// The annotations by which people steer runs and windows, as the index keeps them.
const STEERING: [&str; 3] = [HOLD_ANNOTATION, HOLD_UNTIL_ANNOTATION, RESUME_ANNOTATION];

fn steering(object: &Option<Object>) -> [Option<String>; 3] {
    STEERING.map(|key| Some(shorten(&object.as_ref()?.text_at(&["metadata", "annotations", key])?, 300)))
}

/// A request that steers a run or a window, or deletes an override or a halt.
pub struct Edit {
    target: Target,
    steering: [Option<String>; 3],
}

impl Edit {
    pub fn of(review: &Review) -> Self {
        Self { target: review.target.clone(), steering: steering(&review.new) }
    }

    /// Whether the index shows what it asked for.
    pub fn has_landed(&self, index: &Index) -> bool {
        let Target { resource, namespace, name, uid, .. } = &self.target;
        let key = namespace.as_ref().map_or(name.clone(), |namespace| format!("{namespace}/{name}"));
        let stored = match resource.as_str() {
            "maintenanceoverrides" => return !index.overrides.contains_key(&key),
            "maintenancerecords" => return index.records.iter().all(|it| it.metadata.uid.as_ref() != Some(uid)),
            "maintenanceruns" => index.runs.get(uid).map(|entry| &entry.run.metadata),
            _ => index.windows.get(&key).map(|window| &window.metadata),
        };
        stored.is_some_and(|it| STEERING.map(|key| it.annotations.as_ref()?.get(key).cloned()) == self.steering)
    }
}

/// For each halt that `user` lifts, by annotating a window or by deleting the halt's record.
pub fn of_resume(index: &Index, review: &Review, user: &str, now: Time) -> Vec<HistoryEntry> {
    let [[.., old], [.., new]] = [&review.old, &review.new].map(steering);
    let named = new.filter(|id| old.as_ref() != Some(id));
    let uid = Some(&review.target.uid);
    let resumed = |window: &str, failure: &Failure, namespace| {
        let text = [format!("window {window}"), format!("resumed after {failure}")];
        entry(digest(["Resume", window, &failure.id]), Action::WindowChanged, user, namespace, text, now)
    };
    let of_windows = index.windows.iter().filter_map(|(window, policy)| {
        let failure = window.pacing().failure.filter(|failure| Some(&failure.id) == named.as_ref())?;
        (Some(&policy.uid) == uid).then(|| resumed(&policy.name, &failure, window.metadata.namespace.clone()))
    });
    let of_namespaces = index.records.iter().filter_map(|record| {
        let (failure, spec) = (record.halt()?, &record.spec);
        let is_named = Some(&spec.window_uid) == uid && Some(&failure.id) == named.as_ref();
        (is_named || record.metadata.uid.as_ref() == uid)
            .then(|| resumed(&spec.window, failure, Some(spec.namespace.clone())))
    });
    of_windows.chain(of_namespaces).collect()
}
