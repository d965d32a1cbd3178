//! The sentences that people are told.

use super::gitops::Standing;
use crate::{
    admission::{Cause, Hold, Verdict},
    api::{MaintenanceOverride, MaintenanceRun, Target, pacing::Wait},
    api_error::ApiError,
    index::Index,
    machine::WindowState,
    policy::Policy,
    queue::{
        intake::{syncs::is_waiting, withdrawal::restart_alone},
        run_status::{marking_problem, unmarked_message},
    },
    review::{Operation, Review},
    text::{printable, shell_word, shorten},
    time::{Time, format_duration, rfc3339},
    tools::syncs::deployer_of,
};

/// How many windows a sentence names before it counts the rest.
pub(super) const MOST_NAMED: usize = 3;

/// Why the change is held: `maintenance window "default" is frozen (year end)`.
pub fn cause(verdict: &Verdict, now: Time) -> String {
    let mut parts: Vec<String> = verdict.deciding().take(MOST_NAMED).map(|hold| one_cause(hold, now)).collect();
    let more = verdict.deciding().count().saturating_sub(MOST_NAMED);
    parts.extend((more > 0).then(|| format!("{more} more windows hold it too")));
    parts.join(", and ")
}

fn one_cause(Hold { policy, cause }: &Hold, now: Time) -> String {
    let aside = |text: String| if text.is_empty() { text } else { format!(" ({})", shorten(&text, 200)) };
    let state = match cause {
        Cause::Shut(WindowState::Invalid) => {
            format!("is invalid{}", aside(policy.problems.first().map(ToString::to_string).unwrap_or_default()))
        }
        Cause::Shut(WindowState::Frozen) => {
            format!("is frozen{}", aside(policy.outlook(now).freeze_reasons.join("; ")))
        }
        Cause::Shut(WindowState::Closing) => {
            let buffer = policy.schedule().map(|schedule| schedule.buffer()).unwrap_or_default();
            format!("is closing (nothing new starts in its last {})", format_duration(buffer))
        }
        Cause::Shut(_) => "is closed".to_owned(),
        Cause::NoSlot(Wait::Interval(_)) => {
            format!("has no free slot (changes start {} apart)", format_duration(policy.pace.min_interval))
        }
        Cause::Gate => {
            format!("waits for a gate{}", aside(policy.gate_objection(None).unwrap_or_default()))
        }
        Cause::Turn => "lets this sync in when its run has its turn".to_owned(),
        Cause::NoSlot(Wait::Edited) => "was edited as the change asked for a slot".to_owned(),
        Cause::NoSlot(_) => "has no free slot (another change is in progress or waiting)".to_owned(),
    };
    format!("maintenance window {:?} {state}", policy.name)
}

/// When the hold ends: `It opens Fri 25 Dec 22:00 CET (in 3h12m).`
pub fn opening(verdict: &Verdict, now: Time) -> String {
    let Some(first) = verdict.holds.first() else { return String::new() };
    let has = |state| verdict.deciding().any(|hold| hold.cause == Cause::Shut(state));
    let only_pacing = verdict.deciding().all(|hold| !matches!(hold.cause, Cause::Shut(_)));
    let when = |time| first.policy.zone().show_ahead(time, now);
    let is_gated = verdict.deciding().any(|hold| hold.cause == Cause::Gate);
    match verdict.opens {
        _ if only_pacing && is_gated => "Changes are let in again once the gate is clear.".to_owned(),
        _ if verdict.deciding().all(|hold| hold.cause == Cause::Turn) => "Its tool is woken then.".to_owned(),
        Some(time) if only_pacing && time > now => format!("A slot opens {}.", when(time)),
        Some(_) if only_pacing => "A slot opens when the changes ahead of it have finished.".to_owned(),
        Some(time) if verdict.guards.len() > 1 => format!("The next opening of all its windows is {}.", when(time)),
        Some(time) => format!("It opens {}.", when(time)),
        None if has(WindowState::Invalid) => "There is no next opening until the window is mended.".to_owned(),
        None if has(WindowState::Frozen) => "There is no next opening until the freeze is lifted.".to_owned(),
        None if verdict.guards.len() > 1 => "There is no next opening that all its windows share.".to_owned(),
        None => "There is no next opening.".to_owned(),
    }
}

/// For a change whose run may or may not have been stored.
pub fn unconfirmed_warning(target: &Target, cause: &str) -> String {
    harmless(&format!("{}: MAY BE QUEUED: {cause}", target.reference()))
}

/// For a queued apply whose target could not be marked.
pub fn unmarked_warning(run: &MaintenanceRun, error: &ApiError) -> String {
    harmless(&format!("run {} is likely to fail: {}", run.name(), unmarked_message(&marking_problem(Some(error)))))
}

pub(super) fn namespace_flag(namespace: &str) -> String {
    format!(" -n {}", shell_word(namespace))
}

pub(super) fn harmless(line: &str) -> String {
    without_immutable(printable(line))
}

/// Flux deletes and recreates an object when a refusal has "is immutable" or "immutable field" in it, with any white
/// space between the words. Users' text must not bring either, so every refusal goes through here.
pub(super) fn without_immutable(message: String) -> String {
    if !message.contains("immutable") {
        return message;
    }
    [' ', '\t', '\n', '\x0c', '\r'].iter().fold(message, |message, space| {
        message
            .replace(&format!("is{space}immutable"), "is-immutable")
            .replace(&format!("immutable{space}field"), "immutable-field")
    })
}

/// For a change that only Warn windows hold.
pub fn closed_warning(target: &Target, verdict: &Verdict, now: Time) -> String {
    let (reference, cause, opening) = (target.reference(), cause(verdict, now), opening(verdict, now));
    harmless(&format!("{reference}: {cause}; the change is let in because whenClosed is Warn. {opening}"))
}

/// For a change that an override lets in.
pub fn override_notice(used: &MaintenanceOverride) -> String {
    let (name, spec) = (used.metadata.name.as_deref().unwrap_or_default(), &used.spec);
    let (until, reason) = (rfc3339(spec.until), shorten(&spec.reason, 200));
    harmless(&format!("let in by override {name} of {}, until {until}: {reason}", spec.created_by))
}

/// For a queued change to the `live` object, if some tool manages that.
pub fn managed_warning(target: &Target, live: &serde_json::Value) -> Option<String> {
    Some(harmless(&format!("{} belongs to {}", target.reference(), crate::tools::undoing_tool(live)?)))
}

/// For a person's change that an override lets in, if some tool manages the object.
pub(super) fn hotfix_warning(index: &Index, review: &Review, verdict: &Verdict, now: Time) -> Option<String> {
    let is_by_person =
        review.sender().is_none() && review.manager.as_deref().is_none_or(|it| verdict.may_replay(it).is_ok());
    let live = (is_by_person && review.operation == Operation::Update).then(|| review.old_object())??;
    let warning = managed_warning(&review.target, &live)?;
    let windows: Vec<&Policy> = verdict.guards.iter().map(|guard| &*guard.policy).collect();
    let Some(deployer) = deployer_of(&live) else { return Some(warning) };
    let sync = Target { namespace: review.target.namespace.clone(), ..deployer };
    let overrides = Standing::Direct.overrides(index, &sync, sync.home());
    let is_let_in = |policy: &&Policy| overrides.iter().any(|found| policy.honours(found, now));
    let holding: Vec<&Policy> = windows.iter().copied().filter(|policy| !is_let_in(policy)).collect();
    let opens = if holding.is_empty() { Some(now) } else { index.windows.catalog().next_admission(&holding, now) };
    Some(match opens.zip(windows.first()) {
        Some((opens, first)) if opens > now => {
            format!("{warning}. That is let in from {}", first.zone().show_ahead(opens, now))
        }
        Some(_) => format!("{warning}. That may come at any moment"),
        None => format!("{warning}. That is let in at the next opening"),
    })
}

/// For a sync whose queued run is on hold. Neither an opening nor an override lets it in.
pub fn hold_notice(run: &MaintenanceRun, now: Time) -> Option<String> {
    let why = shorten(run.hold(now).filter(|_| is_waiting(run))?.why, 200);
    let (name, flag) = (run.name(), namespace_flag(run.spec.target.home()));
    Some(harmless(&format!(
        "Run {name} keeps the sync out ({why}). To let it go: kubectl maint run unhold {name}{flag}"
    )))
}

/// For an admitted edit of a target that has a queued run.
pub fn pending_warning(run: &MaintenanceRun) -> String {
    let (name, spec, flag) = (run.name(), &run.spec, namespace_flag(run.spec.target.home()));
    let (reference, author) = (spec.target.reference(), &spec.author.username);
    harmless(&format!(
        "{reference} has queued run {name} by {author}; to drop it: kubectl maint run cancel {name}{flag}"
    ))
}

/// For an admitted request that takes a queued change back.
pub fn withdrawn_warning(run: &MaintenanceRun) -> String {
    let rest = if restart_alone(run).is_some() { ", but for its restart" } else { "" };
    harmless(&format!("queued run {} is withdrawn{rest}: this request takes its place", run.name()))
}

/// For a request that shows the target with the run's change.
pub fn went_live_warning(run: &MaintenanceRun) -> String {
    harmless(&format!("queued run {} has ended: its change has been live already", run.name()))
}
