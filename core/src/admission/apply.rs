//! Whether `kubectl maint apply` writes a release now, queues it, or does neither.

use std::collections::BTreeSet;

use chrono::TimeDelta;

use super::{
    denial::undo_advice,
    exemptions::covering,
    releases::{has_no_nodes, may_queue, whole_verdict},
    rollbacks::admission_notice,
    verdict::{NotQueued, Verdict},
    wording,
};
use crate::{
    admission::releases::may_wait,
    api::{Author, ObjectChange, Phase, Target, Waits},
    index::{
        Index, ReplayBlocker,
        holders::distinct,
        reversals::{JudgedObject, Reversal, is_whole_reverse, reversed_in_part},
    },
    lifecycle::rollout,
    machine::RunState,
    policy::{Guard, Policy, WhenClosed},
    queue::intake::at_once::admit,
    release::{Payload, Plan, PlannedObject},
    schedule::next_admission,
    time::{Time, Zone, format_duration},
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
    /// For where it cannot be a run that starts at once.
    pub decision: ApplyDecision,
    /// Whether its windows let such a run begin.
    pub at_once: bool,
    /// By which overrides, or as whose rollback, it is let in.
    pub notices: Vec<String>,
    /// On the release as a whole.
    pub verdict: Verdict,
    /// For each object, whether a window guards its change.
    pub guarded: Vec<bool>,
    /// Why it cannot simply be applied, in whole sentences.
    pub why_held: String,
}

/// A release that could be let in only in part goes through the queue, which finishes what it has begun: one that
/// needs several slots in a window, and one whose window is about to close. If it cannot be queued, it is refused.
/// So does one under a window that supervises it, if it cannot start at once.
///
/// `index` has the namespaces whose labels the author may read. Elsewhere the webhook's word on the dry runs counts.
pub fn judge_apply(
    index: &Index,
    (plan, payload): (&Plan, &Payload),
    (target, author): (&Target, &Author),
    now: Time,
) -> ApplyJudgement {
    let catalog = index.windows.catalog();
    let looks: Vec<_> = plan.objects.iter().map(|object| look(index, object, payload, author, now)).collect();
    let judged = plan.objects.iter().zip(&looks);
    let judged: Vec<_> =
        judged.map(|(it, (guards, reversals))| JudgedObject { target: &it.item.target, guards, reversals }).collect();
    let guarding = distinct(looks.iter().flat_map(|(guards, _)| guards.clone()));
    let reversing: Vec<_> =
        guarding.iter().map(|guard| &guard.policy).filter(|policy| is_whole_reverse(policy, &judged)).collect();
    let counts = |guard: &&Guard| reversing.iter().all(|policy| policy.name != guard.policy.name);
    let objects: Vec<(_, Vec<Guard>)> =
        judged.iter().map(|it| (it.target, it.guards.iter().filter(counts).cloned().collect())).collect();
    let objection = admit(index, &judged, now).err();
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
    let waits = Some(&payload.sending.waits).filter(|waits| !waits.is_empty());
    let queueable = match index.replay_blocker {
        Some(ReplayBlocker::DenyOnly) => Err(NotQueued::DenyOnly),
        _ if waits.is_some() => {
            let labels = |home: &str| payload.namespace_labels(home, index.labels_of(home));
            let selects = catalog.policies().iter().any(|policy| policy.scope.selects_namespaces());
            match may_wait(catalog, (payload, whole.guards.clone()), labels, (target, author), now) {
                Err(NotQueued::NowhereToWait) if selects => Ok(()),
                result => result.map(drop),
            }
        }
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
        Ok(()) if waits.is_some() => ApplyDecision::Queue,
        Err(why) if waits.is_some() => ApplyDecision::Refuse(why),
        Ok(()) if is_on_hold && !is_held && whole.guards.is_empty() => {
            ApplyDecision::Refuse(NotQueued::Never("a release that no window holds"))
        }
        Ok(()) if is_on_hold => ApplyDecision::Queue,
        Err(why) if is_on_hold => ApplyDecision::Refuse(why),
        Ok(()) if is_held || objection.is_some() || needs_slots || closes_soon || is_supervised => ApplyDecision::Queue,
        Err(why) if is_held || needs_slots || (closes_soon && objects.len() > 1) => ApplyDecision::Refuse(why),
        _ => ApplyDecision::Apply,
    };
    let has_nodes =
        has_no_nodes(objects.iter().filter(|(_, guards)| !guards.is_empty()).map(|(target, _)| *target)).is_err();
    let at_once = waits.is_none()
        && !is_held
        && !is_on_hold
        && !has_nodes
        && objection.is_none()
        && index.replay_blocker.is_none()
        && !matches!(decision, ApplyDecision::Refuse(_));
    let is_guarded =
        |(object, (_, guards)): (&PlannedObject, &(_, Vec<Guard>))| object.denial.is_some() || !guards.is_empty();
    let guarded = plan.objects.iter().zip(&objects).map(is_guarded).collect();
    let why_held = match is_on_hold {
        false if let Some(waits) = waits => why_it_waits(waits, &whole, now),
        true => "the release is on hold, and stays so until `kubectl maint run unhold`.".into(),
        false => why_held(&whole, foretold.or(objection.map(|why| why + ".")), now),
    };
    let partial = guarding.iter().find_map(|guard| reversed_in_part(&guard.policy, &judged)).filter(|_| is_held);
    let why_held = partial.into_iter().fold(why_held, |why, run| format!("{why} {}.", undo_advice(run)));
    let overrides = present.iter().flat_map(Verdict::overrides).map(|used| wording::override_notice(used));
    let reversals =
        reversing.iter().filter(|policy| !policy.outlook(now).admits()).map(|policy| admission_notice(policy));
    let notices = overrides.chain(reversals).collect::<BTreeSet<_>>().into_iter().collect();
    ApplyJudgement { decision, at_once, notices, guarded, why_held, verdict: whole }
}

/// The windows that judge the change of one object, and what those that allow rollbacks make of it.
fn look(
    index: &Index,
    object: &PlannedObject,
    payload: &Payload,
    author: &Author,
    now: Time,
) -> (Vec<Guard>, Vec<Reversal>) {
    let (PlannedObject { item, live, applied, .. }, catalog) = (object, index.windows.catalog());
    let known = index.labels_of(item.target.home());
    let is_known = known.is_some() || item.target.namespace.is_none();
    let labels = payload.namespace_labels(item.target.home(), known);
    let mut guards = item.guards(catalog, author, &labels);
    let sides = match (item.phase, live, applied) {
        (Phase::Prune, Some(live), _) => {
            guards.extend(item.guards_of_deletion(catalog, author, live, &labels));
            [Some(live), None]
        }
        (phase, _, Some(applied)) => {
            guards.extend(item.guards_between(catalog, author, live.as_ref(), applied, &labels));
            if phase == Phase::Main && item.change != ObjectChange::Unchanged {
                [live.as_ref(), Some(applied)]
            } else {
                [None; 2]
            }
        }
        _ => [None; 2],
    };
    guards.retain(|guard| is_known || !guard.policy.scope.selects_namespaces());
    (guards, Reversal::of(index, &item.target, sides, &labels, now))
}

fn why_it_waits(waits: &Waits, verdict: &Verdict, now: Time) -> String {
    let zone = verdict.guards.first().map_or(Zone::UTC, |guard| guard.policy.zone().clone());
    let schedules: Vec<_> = verdict.guards.iter().filter_map(|guard| guard.policy.schedule()).collect();
    let opening = |from| next_admission(&schedules, from).unwrap_or(from);
    let date =
        waits.not_before.map(|at| format!("the first opening from its date, {}", zone.show_ahead(opening(at), now)));
    let soak =
        if waits.soak().is_zero() { String::new() } else { format!(" and soak for {}", format_duration(waits.soak())) };
    let links = waits.after.iter().map(|link| format!("release {} to succeed{soak}", link.key()));
    format!("it waits for {}.", links.chain(date).collect::<Vec<_>>().join(", and for "))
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
