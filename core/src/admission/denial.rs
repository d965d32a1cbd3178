//! A denial says why, until when, and what to do. It is a value until it is sent.

use std::{fmt, sync::Arc};

use kube::ResourceExt;

use super::{
    verdict::{Cause, NotQueued, Verdict},
    wording::{MOST_NAMED, cause, harmless, hold_notice, namespace_flag, opening},
};
use crate::{
    api::{MaintenanceOverride, MaintenanceRun, RunSpec, Target, Tool},
    machine::WindowState,
    policy::Ground,
    review::{Operation, Review},
    text::shell_word,
    time::{Time, format_duration},
    tools::{
        helm::Helm,
        integration::{Event, Stateful},
    },
};
/// What becomes of a denied change.
#[derive(Clone, Debug)]
pub enum Fate {
    /// Nothing is known against queueing it, and that has not been tried.
    Queueable,
    Queued(Arc<MaintenanceRun>),
    /// The request was an undo, and has withdrawn this run.
    Withdrew(Arc<MaintenanceRun>),
    NotQueued(NotQueued),
}

pub struct Denial {
    pub fate: Fate,
    /// An override that would let the change in once it has its approvals.
    pub(super) pending_override: Option<Arc<MaintenanceOverride>>,
    /// None if they are not known, and then every command is offered.
    pub rights: Option<Rights>,
    /// What `overflow::warning` says of its run.
    pub overflow: Option<String>,
    /// Whether it is of an eviction whose drain must stop, because its node is not cordoned.
    pub(super) ends_drain: bool,
    /// The run of which the request would take back only a part, as `namespace/name`.
    pub(super) undoes_part_of: Option<String>,
}

/// The warning for a dry run whose change would be denied. The plugin reads it back.
#[derive(Clone, Debug, PartialEq)]
pub struct Forecast {
    reference: String,
    fate: String,
    /// Why it is held, and until when.
    pub cause: String,
}

impl Denial {
    pub fn new(fate: Fate) -> Self {
        Self { fate, pending_override: None, rights: None, overflow: None, ends_drain: false, undoes_part_of: None }
    }

    pub fn message(&self, review: &Review, verdict: &Verdict, now: Time) -> String {
        let (cause, opening) = (cause(verdict, now), opening(verdict, now));
        let mut lines = Vec::new();
        match &self.fate {
            Fate::Queued(run) if run.spec.kind.is_held_sync() => {
                let (name, flag) = (run.name(), namespace_flag(run.spec.target.home()));
                lines.push(format!("NOT APPLIED: {cause}. The sync is queued as run {name}. {opening}"));
                lines.extend(
                    review
                        .drops_restart()
                        .then(|| "Flux also undoes a kubectl rollout restart, which restarts the pods.".to_owned()),
                );
                if let Some(hold) = hold_notice(run, now) {
                    lines.push(hold);
                    return join(&lines);
                }
                lines.push(format!(
                    "It deploys what is newest by then. To keep it out: kubectl maint run hold {name}{flag}"
                ));
            }
            Fate::Queued(run) => {
                let RunSpec { steps, summary, notes, replaces, .. } = &run.spec;
                lines.push(format!("NOT APPLIED: {cause}. The change is queued as run {}. {opening}", run.name()));
                lines.extend(
                    (steps.len() > 1).then(|| format!("With your earlier edits, the run now holds: {summary}")),
                );
                lines.extend(notes.iter().cloned());
                if let Some(old) = replaces {
                    lines.push(format!("It supersedes run {} by {}, which will not be applied.", old.run, old.author));
                }
                lines.push(self.way_to_cancel(review, run));
            }
            Fate::Withdrew(run) => {
                let RunSpec { author, summary, target, .. } = &run.spec;
                let (name, author) = (run.name(), &author.username);
                lines.push(format!("NOT APPLIED: {cause}. NOT QUEUED: this undo withdraws queued run {name} instead."));
                lines.push(format!("That change by {author} ({summary}) was never live, and will not be applied."));
                lines.push(format!("To take {} back from its live revision, run the undo again.", target.reference()));
                return join(&lines);
            }
            Fate::Queueable | Fate::NotQueued(NotQueued::Unconfirmed) => {
                lines.push(format!("NOT APPLIED: {cause}. MAY BE QUEUED: {}. {opening}", NotQueued::Unconfirmed));
            }
            Fate::NotQueued(why @ NotQueued::Untrusted) => {
                lines.push(format!("NOT APPLIED: {cause}. NOT QUEUED: {why}. {opening}"));
                lines.push("Send it again later. To find out what is wrong: kubectl maint doctor".to_owned());
                return join(&lines);
            }
            Fate::NotQueued(why) => {
                lines.push(format!("NOT APPLIED: {cause}. NOT QUEUED: {why}. {opening}"));
                let of_tool = tool_advice(review, verdict);
                let of_drain = self.ends_drain.then(|| {
                    format!("The node is not cordoned, so the drain stops. Re-run it {}.", next_chance(verdict))
                });
                lines.push(of_tool.or(of_drain).unwrap_or_else(|| advice(review, verdict, why)));
            }
        }
        lines.extend(frozen_by(verdict, now));
        lines.extend(self.undoes_part_of.as_deref().map(undo_advice).or_else(|| rollback_advice(review, verdict)));
        lines.extend(other_objects(review, verdict).filter(|_| review.sender().is_none()).map(str::to_owned));
        lines.push(self.way_past(review, verdict));
        let approvals = verdict.deciding().map(|hold| hold.policy.override_approvals).max().unwrap_or_default();
        if approvals > 0 && verdict.may_override() {
            let others =
                if approvals == 1 { "another user has".to_owned() } else { format!("{approvals} others have") };
            lines.push(format!("An override counts only once {others} approved it."));
        }
        lines.extend(self.overflow.clone());
        join(&lines)
    }

    /// What must arrive even if the message does not: another webhook's error can hide it, and Helm 3 shows no more
    /// of a denied uninstall than "failed to delete release".
    pub(super) fn warning(&self, review: &Review, verdict: &Verdict, now: Time) -> Option<String> {
        let reference = review.target.reference();
        Some(harmless(&match &self.fate {
            Fate::Queued(run) if !run.spec.kind.is_held_sync() => {
                format!("{reference} was not changed: the change is queued as run {}", run.name())
            }
            Fate::NotQueued(why @ (NotQueued::Storage(_) | NotQueued::TooLarge | NotQueued::TooMany)) => {
                format!("{reference}: NOT QUEUED: {why}")
            }
            _ => {
                let release = Helm.milestone(review).filter(|it| it.event == Event::BeginDeletion)?.part.subject;
                let (cause, opening) = (cause(verdict, now), opening(verdict, now));
                format!("NOT APPLIED: {cause}. The uninstall of release {release} is held. {opening}")
            }
        }))
    }

    fn way_to_cancel(&self, review: &Review, run: &MaintenanceRun) -> String {
        if self.rights.is_some_and(|rights| !rights.may_cancel) {
            return format!("To drop it, {}", ask_somebody(review, "maint-canceller or edit"));
        }
        format!("To cancel:   kubectl maint run cancel {}{}", run.name(), namespace_flag(review.target.home()))
    }

    fn way_past(&self, review: &Review, verdict: &Verdict) -> String {
        if !verdict.may_override() {
            return "The window allows no overrides (maxOverride is 0s).".to_owned();
        }
        if let Some(pending) = &self.pending_override {
            let (name, flag) = (pending.name_any(), namespace_flag(&pending.namespace().unwrap_or_default()));
            let command = format!("kubectl maint override approve {}{flag}", shell_word(&name));
            return format!("Override {name} by {} waits for approval: {command}", pending.spec.created_by);
        }
        match &self.fate {
            _ if self.rights.is_some_and(|rights| !rights.may_override) => {
                format!("If it cannot wait, {}", ask_somebody(review, "maint-overrider"))
            }
            Fate::Queued(run) => {
                let flag = namespace_flag(run.spec.target.home());
                format!("To run now:  kubectl maint run now {}{flag} --reason WHY", run.name())
            }
            _ => format!("To override: {} --for 30m --reason WHY", override_command(review, verdict)),
        }
    }
}

impl Forecast {
    const LEAD: &str = ": this change would be denied and ";
    const CAUSE: &str = "maintenance window ";

    pub(super) fn new(target: &Target, verdict: &Verdict, fate: &Fate, now: Time) -> Self {
        let fate = if let Fate::NotQueued(why) = fate { format!("not queued ({why})") } else { "queued".to_owned() };
        Self {
            reference: target.reference(),
            fate,
            cause: format!("{}. {}", cause(verdict, now), opening(verdict, now)),
        }
    }

    /// None for any other warning.
    pub fn from_warning(warning: &str) -> Option<Self> {
        let (reference, rest) = warning.split_once(Self::LEAD)?;
        let (fate, cause) = rest.split_once(&format!(": {}", Self::CAUSE))?;
        Some(Self { reference: reference.into(), fate: fate.into(), cause: format!("{}{cause}", Self::CAUSE) })
    }
}

impl fmt::Display for Forecast {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&harmless(&format!("{}{}{}: {}", self.reference, Self::LEAD, self.fate, self.cause)))
    }
}

fn join(lines: &[String]) -> String {
    lines.iter().map(|line| harmless(line)).collect::<Vec<_>>().join("\n")
}

fn ask_somebody(review: &Review, role: &str) -> String {
    format!("ask somebody who has the role {role} in namespace {}.", place_of_rights(review))
}

/// None unless the request is one of several that a window holds together.
fn tool_advice(review: &Review, verdict: &Verdict) -> Option<String> {
    let is_held = |tool: &Tool| match tool {
        Tool::Deployer => verdict.held_deployer(review).is_some(),
        tool => verdict.holds_whole(*tool, &review.author),
    };
    Tool::ALL.into_iter().filter(is_held).find_map(|tool| tool.integration().advice(review))
}

/// What the reader of a denial may do in the namespace of its run and its overrides.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rights {
    pub may_cancel: bool,
    pub may_override: bool,
}

/// Where the reader's rights count for the denial of `review`.
pub(super) fn place_of_rights<'a>(review: &'a Review) -> &'a str {
    if review.node.is_some() { crate::names::SYSTEM_NAMESPACE } else { review.target.home() }
}

fn frozen_by(verdict: &Verdict, now: Time) -> Option<String> {
    let frozen = verdict.deciding().filter(|hold| hold.cause == Cause::Shut(WindowState::Frozen));
    let users: std::collections::BTreeSet<String> = frozen.flat_map(|hold| hold.policy.frozen_by(now)).collect();
    let users: Vec<String> = users.into_iter().take(MOST_NAMED).collect();
    (!users.is_empty()).then(|| format!("The freeze was set by {}.", users.join(" and ")))
}

/// kubectl goes on with the other objects of a command when one is denied. A deletion does not say which client sent it.
fn other_objects(review: &Review, verdict: &Verdict) -> Option<&'static str> {
    let is_apply = matches!(review.manager.as_deref(), Some("kubectl" | "kubectl-client-side-apply"));
    if verdict.held_deployer(review).is_some() {
        None
    } else if is_apply && review.operation != Operation::Delete && review.run().is_none() {
        Some("Other objects in the same command were not held. To hold them together: kubectl maint apply -f PATH")
    } else if review.operation == Operation::Delete && tool_advice(review, verdict).is_none() {
        Some(
            "Other objects in the same command were not held. To hold them together: kubectl maint apply --name NAME --prune",
        )
    } else {
        None
    }
}

/// An open window holds a change for a slot or a gate.
fn next_chance(verdict: &Verdict) -> &'static str {
    let is_shut = verdict.deciding().any(|hold| matches!(hold.cause, Cause::Shut(_)));
    if is_shut { "when the window opens" } else { "when it has its turn" }
}

fn advice(review: &Review, verdict: &Verdict, why: &NotQueued) -> String {
    // With no argument, `wait` is about a namespace, and so not about a node.
    let by_name = || format!(" {}", shell_word(&review.target.reference()));
    let wait = review.target.namespace.as_deref().map_or_else(by_name, namespace_flag);
    let by_tool = matches!(why, NotQueued::Manager(_))
        || review.manager.as_deref().is_some_and(|manager| verdict.may_replay(manager).is_err());
    let mut rules = verdict.guards.iter().flat_map(|guard| &guard.policy.rules);
    let when = next_chance(verdict);
    if verdict.guards.iter().any(|guard| guard.ground == Ground::Unlabelling) {
        "This change would take away a label that the window selects on. Re-run it in the window.".to_owned()
    } else if review.is_eviction() {
        format!("kubectl drain keeps trying, and goes on {when}.")
    } else if rules.clone().all(|rule| rule.subresource != "eviction")
        && rules.any(|rule| rule.guards_cordon() && rule.fires(review))
    {
        format!("kubectl drain goes on without the cordon, so stop it. Re-run it {when}: kubectl maint wait{wait}")
    } else if by_tool {
        format!("The release may be partly applied. Re-run it {when}: kubectl maint wait{wait}")
    } else {
        format!("Re-run it {when}: kubectl maint wait{wait}")
    }
}

fn override_command(review: &Review, verdict: &Verdict) -> String {
    let Review { target, node, .. } = review;
    if let Some(node) = node {
        return format!("kubectl maint override {}", shell_word(&format!("node/{node}")));
    }
    if let Some(object) = review.sync_object() {
        return format!("kubectl maint override {}{}", shell_word(&object.reference()), namespace_flag(target.home()));
    }
    // The name of Helm's next release Secret is of no use to anybody, and Helm goes on to change other objects.
    let whole_namespace = tool_advice(review, verdict).is_some()
        || target.resource == "secrets"
        || target.kind == "Scale"
        || target.name.is_empty();
    let object = if whole_namespace { String::new() } else { format!(" {}", shell_word(&target.reference())) };
    format!("kubectl maint override{object}{}", target.namespace.as_deref().map(namespace_flag).unwrap_or_default())
}

/// For the denial of what looks like a rollback.
fn rollback_advice(review: &Review, verdict: &Verdict) -> Option<String> {
    let is_helm = || Helm.milestone(review).map(|it| it.event) == Some(Event::BeginRollback);
    let policy = &verdict.deciding().next().filter(|_| review.undo_id().is_some() || is_helm())?.policy;
    let lasts = policy.unattended.rollbacks_for;
    let now = if verdict.may_override() { "To get it in now, override as below and send it again. " } else { "" };
    Some(if lasts.is_zero() {
        format!(
            "This looks like a rollback. {now}To let later ones in: kubectl maint window set {} --allow-rollbacks-for 2h",
            shell_word(&policy.name)
        )
    } else {
        let lasts = format_duration(lasts);
        format!("This is no rollback of a change that the window let in within the last {lasts}. {now}")
            .trim_end()
            .into()
    })
}

/// For a change that takes back a part of the run `key`.
pub(super) fn undo_advice(key: &str) -> String {
    let (namespace, name) = key.split_once('/').unwrap_or_default();
    let command = format!("kubectl maint run undo {}{}", shell_word(name), namespace_flag(namespace));
    format!("This would take back only a part of run {name}. To take back all of it: {command}")
}
