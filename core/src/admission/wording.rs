//! What people are told. A refusal says why, until when, and what to do.

use crate::{
    admission::{
        Cause, Hold, NotQueued, Verdict, gitops,
        helm::{HelmStep, RevisionWrite},
    },
    api::{MaintenanceOverride, MaintenanceRun, Target, pacing::Wait},
    api_error::ApiError,
    machine::WindowState,
    queue::run_status::{marking_problem, unmarked_message},
    review::{Operation, Review},
    text::{printable, shell_word, shorten},
    time::{Time, format_duration, rfc3339},
    tools::Tool,
};

/// How many windows a sentence names before it counts the rest.
const MOST_NAMED: usize = 3;

/// How the lines of a denial start that offer a command which takes a right.
const TO_CANCEL: &str = "To cancel:   ";
const TO_RUN_NOW: &str = "To run now:  ";
const TO_OVERRIDE: &str = "To override: ";

/// What the reader of a denial may do in the namespace of its run and its overrides.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rights {
    pub may_cancel: bool,
    pub may_override: bool,
}

/// Where the reader's rights count for the denial of `review`.
pub fn place_of_rights<'a>(review: &'a Review) -> &'a str {
    if review.node.is_some() { crate::names::SYSTEM_NAMESPACE } else { review.target.home() }
}

/// A denial with whom to ask in the place of each command that its reader may not run.
pub fn within_rights(denial: &str, rights: Rights, namespace: &str) -> String {
    let ask = |lead: &str, role: &str| {
        harmless(&format!("{lead}, ask somebody who has the role {role} in namespace {namespace}."))
    };
    let line = |line: &str| match line {
        _ if line.starts_with(TO_CANCEL) && !rights.may_cancel => ask("To drop it", "maint-canceller or edit"),
        _ if offers_way_past(line) && !rights.may_override => ask("If it cannot wait", "maint-overrider"),
        _ => line.to_owned(),
    };
    denial.lines().map(line).collect::<Vec<_>>().join("\n")
}

/// A denial has one such line: for its run if it has one, and else for the object.
fn offers_way_past(line: &str) -> bool {
    line.starts_with(TO_RUN_NOW) || line.starts_with(TO_OVERRIDE)
}

fn frozen_by(verdict: &Verdict, now: Time) -> Option<String> {
    let frozen = verdict.deciding().filter(|hold| hold.cause == Cause::Shut(WindowState::Frozen));
    let users: std::collections::BTreeSet<String> = frozen.flat_map(|hold| hold.policy.frozen_by(now)).collect();
    let users: Vec<String> = users.into_iter().take(MOST_NAMED).collect();
    (!users.is_empty()).then(|| format!("The freeze was set by {}.", users.join(" and ")))
}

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
        Cause::NoSlot(Wait::Halted) => {
            format!("waits for a gate{}", aside(policy.gate_objection(None).unwrap_or_default()))
        }
        Cause::NoSlot(_) => "has no free slot (another change is in progress or waiting)".to_owned(),
    };
    format!("maintenance window {:?} {state}", policy.name)
}

/// When the hold ends: `It opens Fri 25 Dec 22:00 CET (in 3h12m).`
pub fn opening(verdict: &Verdict, now: Time) -> String {
    let Some(first) = verdict.holds.first() else { return String::new() };
    let has = |state| verdict.deciding().any(|hold| hold.cause == Cause::Shut(state));
    let only_pacing = verdict.deciding().all(|hold| matches!(hold.cause, Cause::NoSlot(_)));
    let when = |time| first.policy.zone().show_ahead(time, now);
    let is_gated = verdict.deciding().any(|hold| hold.cause == Cause::NoSlot(Wait::Halted));
    match verdict.opens {
        _ if only_pacing && is_gated => "Changes are let in again once the gate is clear.".to_owned(),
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

/// The message of a denial. `fate` is the run that the change joined, or why there is none.
pub fn denial(review: &Review, verdict: &Verdict, fate: Result<&MaintenanceRun, &NotQueued>, now: Time) -> String {
    let (cause, opening, target) = (cause(verdict, now), opening(verdict, now), &review.target);
    let mut lines = Vec::new();
    match fate {
        Ok(run) => {
            let (name, flag) = (run.name(), namespace_flag(target.home()));
            lines.push(format!("NOT APPLIED: {cause}. The change is queued as run {name}. {opening}"));
            if run.spec.steps.len() > 1 {
                lines.push(format!("With your earlier edits, the run now holds: {}", run.spec.summary));
            }
            lines.extend(run.spec.notes.iter().cloned());
            if let Some(old) = &run.spec.replaces {
                lines.push(format!("It supersedes run {} by {}, which will not be applied.", old.run, old.author));
            }
            lines.push(format!("{TO_CANCEL}kubectl maint run cancel {name}{flag}"));
        }
        Err(why @ NotQueued::Unconfirmed) => {
            lines.push(format!("NOT APPLIED: {cause}. MAY BE QUEUED: {why}. {opening}"))
        }
        Err(why) => {
            lines.push(format!("NOT APPLIED: {cause}. NOT QUEUED: {why}. {opening}"));
            lines.push(tool_advice(review, verdict, why).unwrap_or_else(|| advice(review, verdict, why)));
        }
    }
    lines.extend(frozen_by(verdict, now));
    lines.extend(super::rollbacks::advice(review, verdict));
    lines.extend(other_objects(review, verdict).map(str::to_owned));
    lines.push(match fate {
        _ if !verdict.may_override() => "The window allows no overrides (maxOverride is 0s).".to_owned(),
        Ok(run) => {
            format!("{TO_RUN_NOW}kubectl maint run now {}{} --reason WHY", run.name(), namespace_flag(target.home()))
        }
        Err(_) => format!("{TO_OVERRIDE}{} --for 30m --reason WHY", override_command(review, verdict)),
    });
    let approvals = verdict.deciding().map(|hold| hold.policy.override_approvals).max().unwrap_or_default();
    if approvals > 0 && verdict.may_override() {
        let others = if approvals == 1 { "another user has".to_owned() } else { format!("{approvals} others have") };
        lines.push(format!("An override counts only once {others} approved it."));
    }
    lines.iter().map(|line| harmless(line)).collect::<Vec<_>>().join("\n")
}

/// `denial` with the override that waits for approvals, in the place of the offer to make one.
pub fn with_pending_override(denial: &str, pending: &MaintenanceOverride) -> String {
    let (name, home) = (pending.metadata.name.as_deref(), pending.metadata.namespace.as_deref());
    let (name, flag) = (name.unwrap_or_default(), namespace_flag(home.unwrap_or_default()));
    let advice = format!(
        "Override {name} by {} waits for approval: kubectl maint override approve {}{flag}",
        pending.spec.created_by,
        shell_word(name)
    );
    let line = |line: &str| if offers_way_past(line) { harmless(&advice) } else { line.to_owned() };
    denial.lines().map(line).collect::<Vec<_>>().join("\n")
}

/// The message for a `kubectl rollout undo` that has withdrawn `run` instead of being queued.
pub fn undo_denial(verdict: &Verdict, run: &MaintenanceRun, now: Time) -> String {
    let (name, spec) = (run.name(), &run.spec);
    let lines = [
        format!("NOT APPLIED: {}. NOT QUEUED: this undo withdraws queued run {name} instead.", cause(verdict, now)),
        format!("That change by {} ({}) was never live, and will not be applied.", spec.author.username, spec.summary),
        format!("To take {} back from its live revision, run the undo again.", spec.target.reference()),
    ];
    lines.map(|line| harmless(&line)).join("\n")
}

/// From the recorder, which knows. The verdict entry may be on another replica, and then sees only that no run came.
pub fn not_queued_warning(target: &Target, why: &NotQueued) -> String {
    harmless(&format!("{}: NOT QUEUED: {why}", target.reference()))
}

/// For a change whose run may or may not have been stored.
pub fn unconfirmed_warning(target: &Target, cause: &str) -> String {
    harmless(&format!("{}: MAY BE QUEUED: {cause}", target.reference()))
}

/// For a queued apply whose target could not be marked.
pub fn unmarked_warning(run: &MaintenanceRun, error: &ApiError) -> String {
    harmless(&format!("run {} is likely to fail: {}", run.name(), unmarked_message(&marking_problem(Some(error)))))
}

/// kubectl goes on with the other objects of a command when one is denied. A deletion does not say which client sent it.
fn other_objects(review: &Review, verdict: &Verdict) -> Option<&'static str> {
    let is_apply = matches!(review.manager.as_deref(), Some("kubectl" | "kubectl-client-side-apply"));
    if verdict.holds_plain_apply(review) {
        None
    } else if is_apply && review.operation != Operation::Delete && review.run().is_none() {
        Some("Other objects in the same command were not held. To hold them together: kubectl maint apply -f PATH")
    } else if review.operation == Operation::Delete && !is_part_of_release(review, verdict) {
        Some("Other objects in the same command were not held. To hold them together: kubectl maint apply --prune")
    } else {
        None
    }
}

/// Whether the request is one of several that a preset holds together.
fn is_part_of_release(review: &Review, verdict: &Verdict) -> bool {
    let holds_helm = || verdict.deciding().any(|hold| hold.policy.holds_whole(Tool::Helm, &review.author));
    review.is_relocated
        || verdict.holds_plain_apply(review)
        || gitops::held_flux_object(review, verdict).is_some()
        || ((review.uninstalled_release().is_some() || is_uninstall_hook(review)) && holds_helm())
}

fn is_uninstall_hook(review: &Review) -> bool {
    let hook = || review.new.as_ref()?.metadata.get("annotations")?.fields()?.text("helm.sh/hook");
    review.operation == Operation::Create && review.target.resource == "jobs" && hook().as_deref() == Some("pre-delete")
}

/// For the requests that the presets for Helm, Argo CD and Flux hold.
fn tool_advice(review: &Review, verdict: &Verdict, why: &NotQueued) -> Option<String> {
    let again = format!("when the window opens: kubectl maint wait{}", namespace_flag(review.target.home()));
    let woken = if *why == NotQueued::DenyOnly { "goes in at its first retry after" } else { "is woken at" };
    if let Some(object) = gitops::held_flux_object(review, verdict) {
        let restart = " Flux also undoes a kubectl rollout restart, which restarts the pods, so any commit is held.";
        return Some(format!("{object} {woken} the opening.{}", if review.drops_restart() { restart } else { "" }));
    }
    if review.is_relocated && review.deletes_application() {
        return Some(format!("The Application and its objects are all still there. Delete it {again}"));
    }
    if verdict.holds_plain_apply(review) {
        return Some(format!(
            "To queue the files as one release: kubectl maint apply -f PATH{}",
            namespace_flag(review.target.home())
        ));
    }
    if review.is_relocated && review.starts_sync() {
        return Some(format!(
            "The sync has not begun. An automated sync {woken} the opening. Re-run a manual one {again}"
        ));
    }
    let done = match RevisionWrite::of(review) {
        Some(write) if write.step == HelmStep::BeginUninstall => "The uninstall is held.".to_owned(),
        // Helm prunes its history first, but keeps the deployed revision.
        Some(write) if write.revision <= 2 => "Helm has changed nothing.".to_owned(),
        Some(_) => "Helm has changed none of the release's objects, but may have pruned its history.".to_owned(),
        None if !is_part_of_release(review, verdict) => return None,
        None => match review.uninstalled_release() {
            Some(release) => format!("It belongs to Helm release {}, whose objects are all held.", release.name),
            None => "The uninstall is held.".to_owned(),
        },
    };
    Some(format!("{done} Re-run it {again}"))
}

/// Helm 3 shows no more of a denied uninstall than "failed to delete release", but it does show warnings.
pub fn uninstall_warning(review: &Review, verdict: &Verdict, now: Time) -> Option<String> {
    let write = RevisionWrite::of(review).filter(|write| write.step == HelmStep::BeginUninstall)?;
    let (cause, opening) = (cause(verdict, now), opening(verdict, now));
    Some(harmless(&format!("NOT APPLIED: {cause}. The uninstall of release {} is held. {opening}", write.release)))
}

fn advice(review: &Review, verdict: &Verdict, why: &NotQueued) -> String {
    // With no argument, `wait` is about a namespace, and so not about a node.
    let by_name = || format!(" {}", shell_word(&review.target.reference()));
    let wait = review.target.namespace.as_deref().map_or_else(by_name, namespace_flag);
    let by_tool = matches!(why, NotQueued::Manager(_))
        || review.manager.as_deref().is_some_and(|manager| verdict.may_replay(manager).is_err());
    let mut rules = verdict.guards.iter().flat_map(|guard| &guard.policy.rules);
    if verdict.guards.iter().any(|guard| guard.unlabels) {
        "This change would take away a label that the window selects on. Re-run it in the window.".to_owned()
    } else if review.is_eviction() {
        "kubectl drain keeps trying, and goes on when the window opens.".to_owned()
    } else if rules.any(|rule| rule.guards_cordon() && rule.fires(review)) {
        format!(
            "kubectl drain goes on without the cordon, so stop it. Re-run it in the window: kubectl maint wait{wait}"
        )
    } else if by_tool {
        format!("The release may be partly applied. Re-run it when the window opens: kubectl maint wait{wait}")
    } else {
        format!("Re-run it when the window opens: kubectl maint wait{wait}")
    }
}

fn override_command(review: &Review, verdict: &Verdict) -> String {
    let Review { target, node, .. } = review;
    if let Some(node) = node {
        return format!("kubectl maint override {}", shell_word(&format!("node/{node}")));
    }
    // The name of Helm's next release Secret is of no use to anybody, and Helm goes on to change other objects.
    let whole_namespace = is_part_of_release(review, verdict)
        || target.resource == "secrets"
        || target.kind == "Scale"
        || target.name.is_empty();
    let object = if whole_namespace { String::new() } else { format!(" {}", shell_word(&target.reference())) };
    format!("kubectl maint override{object}{}", target.namespace.as_deref().map(namespace_flag).unwrap_or_default())
}

fn namespace_flag(namespace: &str) -> String {
    format!(" -n {}", shell_word(namespace))
}

fn harmless(line: &str) -> String {
    without_immutable(printable(line))
}

/// Flux deletes and recreates an object when a refusal has "is immutable" or "immutable field" in it, with any white
/// space between the words. Users' text must not bring either, so every refusal goes through here.
pub fn without_immutable(message: String) -> String {
    if !message.contains("immutable") {
        return message;
    }
    [' ', '\t', '\n', '\x0c', '\r'].iter().fold(message, |message, space| {
        message
            .replace(&format!("is{space}immutable"), "is-immutable")
            .replace(&format!("immutable{space}field"), "immutable-field")
    })
}

/// Repeats the run's name, in case another webhook's error hides the denial.
pub fn queued_warning(run: &MaintenanceRun) -> String {
    harmless(&format!("{} was not changed: the change is queued as run {}", run.spec.target.reference(), run.name()))
}

/// For a dry run that would be denied. `fate` says whether it would be queued.
pub fn dry_run_warning(target: &Target, verdict: &Verdict, fate: Result<(), &NotQueued>, now: Time) -> String {
    let fate = fate.map_or_else(|why| format!("not queued ({why})"), |()| "queued".to_owned());
    let (reference, cause, opening) = (target.reference(), cause(verdict, now), opening(verdict, now));
    harmless(&format!("{reference}: this change would be denied and {fate}: {cause}. {opening}"))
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
    harmless(&format!("queued run {} is withdrawn: this request takes its place", run.name()))
}

/// For a request that shows the target with the run's change.
pub fn went_live_warning(run: &MaintenanceRun) -> String {
    harmless(&format!("queued run {} has ended: its change has been live already", run.name()))
}
