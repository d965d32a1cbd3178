//! Whether `kubectl maint apply` writes a release now, queues it, or does neither.

use chrono::TimeDelta;

use super::{
    exemptions::covering,
    facts::{Caller, Facts},
    judge::judge,
    judgement::Judgement,
    releases::{has_no_nodes, may_queue, whole_verdict},
    verdict::{NotQueued, Pass, Verdict},
    wording,
};
use crate::{
    api::{Author, ObjectChange, Phase, Target},
    index::{Index, ReplayBlocker},
    lifecycle::rollout,
    machine::RunState,
    policy::{Guard, Policy, WhenClosed},
    release::{Payload, Plan, PlannedObject},
    review::Review,
    time::Time,
};
/// What writing a release is taken to need: for all of it, and for each object.
const WRITING_TAKES: (TimeDelta, TimeDelta) = (TimeDelta::seconds(2), TimeDelta::milliseconds(100));

/// What becomes of a release that is sent now.
#[derive(Debug, PartialEq)]
pub enum ApplyDecision {
    Apply,
    Queue,
    Refuse(NotQueued),
}

pub struct ApplyJudgement {
    pub decision: ApplyDecision,
    /// On the release as a whole.
    pub verdict: Verdict,
    /// For each object, whether a window guards its change.
    pub guarded: Vec<bool>,
    /// Why it cannot simply be applied, in whole sentences.
    pub why_held: String,
}

/// A release that could be let in only in part goes through the queue, which finishes what it has begun: one that
/// needs several slots in a window, and one whose window is about to close. If it cannot be queued, it is refused.
/// So that it gets a run, a release under a window that supervises goes through the queue too.
///
/// `index` has the namespaces whose labels the author may read. Elsewhere the webhook's word on the dry runs counts.
pub fn judge_apply(
    index: &Index,
    (plan, payload): (&Plan, &Payload),
    (target, author): (&Target, &Author),
    now: Time,
) -> ApplyJudgement {
    let catalog = index.windows.catalog();
    let objects: Vec<_> =
        plan.objects.iter().map(|it| (&it.item.target, guards(index, it, payload, author, now))).collect();
    let overrides = |target| covering(index, target);
    let verdicts = |at| -> Vec<Verdict> {
        objects.iter().map(|(target, guards)| Verdict::new(catalog, guards.clone(), &overrides(target), at)).collect()
    };
    let whole = whole_verdict(catalog, objects.iter().flat_map(|(_, guards)| guards.clone()), now);
    let windows: Vec<_> = whole.guards.iter().map(|guard| guard.policy.clone()).collect();
    let waiting = rollout::timeout(&windows) * plan.waits() as i32;
    let (present, later) =
        (verdicts(now), verdicts(now + WRITING_TAKES.0 + WRITING_TAKES.1 * objects.len() as i32 + waiting));

    let foretold = plan.objects.iter().find_map(|object| object.denial.clone());
    let is_held = foretold.is_some() || present.iter().any(Verdict::denies);
    let needs_slots = present.iter().filter(|verdict| verdict.needs_slot()).count() > 1;
    let closes_soon = later.iter().any(Verdict::denies);
    let is_supervised = objects.iter().any(|(target, guards)| {
        let is_overridden = |policy: &Policy| overrides(target).iter().any(|found| policy.honours(found, now));
        guards.iter().any(|guard| guard.policy.supervises() && !is_overridden(&guard.policy))
    });
    let queueable = match index.replay_blocker {
        Some(ReplayBlocker::DenyOnly) => Err(NotQueued::DenyOnly),
        _ if later.iter().any(|verdict| verdict.effect() == Some(WhenClosed::Deny)) => Err(NotQueued::Denies),
        // Only the webhook knows of the window, so it decides.
        _ if whole.guards.is_empty() => Ok(()),
        _ => {
            let guarded = objects.iter().filter(|(_, guards)| !guards.is_empty()).map(|(target, _)| *target);
            has_no_nodes(guarded).and_then(|()| may_queue(&whole, target, author, now))
        }
    };
    let is_on_hold =
        index.runs.stored_for(target).any(|run| run.state() == RunState::Queued && run.hold(now).is_some())
            && plan.objects.iter().any(|object| object.item.change != ObjectChange::Unchanged);
    let decision = match queueable {
        Ok(()) if is_on_hold && !is_held && whole.guards.is_empty() => {
            ApplyDecision::Refuse(NotQueued::Never("a release that no window holds"))
        }
        Ok(()) if is_on_hold => ApplyDecision::Queue,
        Err(why) if is_on_hold => ApplyDecision::Refuse(why),
        Ok(()) if is_held || needs_slots || closes_soon || is_supervised => ApplyDecision::Queue,
        Err(why) if is_held || needs_slots || (closes_soon && objects.len() > 1) => ApplyDecision::Refuse(why),
        _ => ApplyDecision::Apply,
    };
    let is_guarded =
        |(object, (_, guards)): (&PlannedObject, &(_, Vec<Guard>))| object.denial.is_some() || !guards.is_empty();
    let guarded = plan.objects.iter().zip(&objects).map(is_guarded).collect();
    let why_held = match is_on_hold {
        true => "the release is on hold, and stays so until `kubectl maint run unhold`.".into(),
        false => why_held(&whole, foretold, now),
    };
    ApplyJudgement { decision, guarded, why_held, verdict: whole }
}

/// The windows that judge the change of one object.
fn guards(index: &Index, object: &PlannedObject, payload: &Payload, author: &Author, now: Time) -> Vec<Guard> {
    let (PlannedObject { item, live, applied, .. }, catalog) = (object, index.windows.catalog());
    let known = index.labels_of(item.target.home());
    let is_known = known.is_some() || item.target.namespace.is_none();
    let labels = payload.namespace_labels(item.target.home(), known);
    let mut guards = item.guards(catalog, author, &labels);
    if let Some(live) = live.as_ref().filter(|_| item.phase == Phase::Prune) {
        guards.extend(item.guards_of_deletion(catalog, author, live, &labels));
    }
    let body = applied.as_ref().map(|applied| Review::body(&item.target, author, live.as_ref(), Some(applied)));
    if let Some(review) = body.as_ref().and_then(|body| Review::parse(body).ok()) {
        let namespaces = [(item.target.home().to_owned(), labels)].into();
        let facts = Facts { namespaces, has_awaited_record: true, ..Facts::default() };
        if let Ok(Judgement { verdict, .. }) =
            judge(index, &Review { dry_run: true, ..review }, Caller::Planner, &facts, now)
        {
            let reverses = |guard: &Guard| {
                verdict.passes.iter().any(|(policy, pass)| *pass == Pass::Rollback && policy.name == guard.policy.name)
            };
            guards.retain(|guard| !reverses(guard));
            guards.extend(verdict.guards);
        }
    }
    guards.retain(|guard| is_known || !guard.policy.scope.selects_namespaces());
    guards
}

fn why_held(verdict: &Verdict, foretold: Option<String>, now: Time) -> String {
    match foretold {
        _ if verdict.denies() => format!("{}. {}", wording::cause(verdict, now), wording::opening(verdict, now)),
        Some(cause) => cause,
        None if verdict.guards.iter().any(|guard| guard.policy.supervises()) => {
            "a maintenance window supervises its changes, so it is a run.".into()
        }
        None if verdict.needs_slot() => "a maintenance window paces its changes, and it takes one slot.".into(),
        None => "a maintenance window is about to close, and only a queued release is finished past that.".into(),
    }
}
