//! `allowRollbacksFor`: which changes are the exact reverse of one that is on record.
//!
//! A digest of each admitted change is kept in a record, which no user can write. A rollback is not recorded itself, so
//! undoing it is an ordinary change. The record of a change that never landed is harmless: its reverse starts from a
//! version that is not live.

use std::sync::Arc;

use serde_json::Value;

use crate::{
    api::{Author, Fact, Labels, MaintenanceRecord, MaintenanceRun, ReversibleChange, Target, Topic, WholeChange},
    index::{Index, holders::distinct},
    json::Object,
    policy::{Ground, Guard, Policy},
    review::{Operation, Review},
    text::digest,
    time::Time,
    tools::{
        commits,
        helm::Helm,
        integration::{Event, Milestone, Stateful},
        rollback_target,
    },
};

/// What one window makes of the change to one object of a release.
#[derive(Clone)]
pub struct Reversal {
    pub policy: Arc<Policy>,
    /// The digest of the change itself.
    digest: String,
    is_update: bool,
    /// The change that it takes back, if that is on record.
    reverses: Option<ReversibleChange>,
}

impl Reversal {
    /// For each window over the object that allows rollbacks. None stands for no object.
    pub fn of(
        index: &Index,
        target: &Target,
        [old, new]: [Option<&Value>; 2],
        labels: &Labels,
        now: Time,
    ) -> Vec<Self> {
        let catalog = index.windows.catalog();
        if !catalog.allows_rollbacks() || (old.is_none() && new.is_none()) {
            return Vec::new();
        }
        let body = Review::body(target, &Author::default(), old, new);
        let Ok(review) = Review::parse(&body) else { return Vec::new() };
        let allowing = catalog.policies().iter().filter(|policy| !policy.unattended.rollbacks_for.is_zero());
        let of_window = |policy: &Arc<Policy>| {
            let [digest, _] = digests(policy, &review)?;
            let is_update = review.operation == Operation::Update;
            Some(Self {
                policy: policy.clone(),
                digest,
                is_update,
                reverses: reversed_change(index, policy, &review, now),
            })
        };
        allowing.filter(|policy| policy.is_over(target, labels)).filter_map(of_window).collect()
    }
}

/// One object of a release, as the windows see it.
pub struct JudgedObject<'a> {
    pub target: &'a Target,
    pub guards: &'a [Guard],
    pub reversals: &'a [Reversal],
}

impl JudgedObject<'_> {
    fn reversal(&self, policy: &Policy) -> Option<&Reversal> {
        self.reversals.iter().find(|one| one.policy.name == policy.name)
    }
}

/// The run of which a release takes back some changes, and leaves others.
pub fn reversed_in_part<'a>(policy: &Policy, objects: &'a [JudgedObject]) -> Option<&'a str> {
    let wholes = || objects.iter().filter_map(|object| object.reversal(policy)?.reverses.as_ref()?.whole.as_ref());
    let is_partial = |whole: &&WholeChange| wholes().filter(|other| other == whole).count() < whole.parts as usize;
    wholes().find(is_partial).map(|whole| whole.run.as_str())
}

/// Whether `policy` lets a release in as a rollback: all that it guards is a reverse, and no release goes back in part.
pub fn is_whole_reverse(policy: &Policy, objects: &[JudgedObject]) -> bool {
    let guard_of = |object: &JudgedObject| object.guards.iter().find(|guard| guard.policy.name == policy.name).cloned();
    let is_allowed = |object: &JudgedObject| {
        let is_reverse = object.reversal(policy).is_some_and(|one| one.reverses.is_some());
        guard_of(object).is_none_or(|guard| is_reverse && guard.ground != Ground::Unlabelling)
    };
    !policy.unattended.rollbacks_for.is_zero()
        && objects.iter().any(|object| guard_of(object).is_some())
        && objects.iter().all(is_allowed)
        && reversed_in_part(policy, objects).is_none()
}

/// What the windows keep of the release `run`, which is about to begin.
pub fn records_of_release(run: &MaintenanceRun, objects: &[JudgedObject], now: Time) -> Vec<MaintenanceRecord> {
    let guarding = distinct(objects.iter().flat_map(|object| object.guards.to_vec()));
    let mut records = Vec::new();
    for Guard { policy, .. } in guarding.iter().filter(|guard| !is_whole_reverse(&guard.policy, objects)) {
        let changes = || objects.iter().filter_map(|object| Some((object.target, object.reversal(policy)?)));
        let parts = changes().filter(|(_, change)| change.is_update).count() as u32;
        for (target, change) in changes() {
            let whole = (change.is_update && parts > 1).then(|| WholeChange { run: run.key(), parts });
            let fact = Fact::Reversible(ReversibleChange { digest: change.digest.clone(), at: now, whole });
            records.push(MaintenanceRecord::of(&policy.name, &policy.uid, target.home(), fact));
        }
    }
    records
}

/// The change on record of which `review` is the exact reverse, while `policy` allows that.
pub fn reversed_change(index: &Index, policy: &Policy, review: &Review, now: Time) -> Option<ReversibleChange> {
    let lasts = policy.unattended.rollbacks_for;
    if lasts.is_zero() {
        return None;
    }
    let [_, reverse] = digests(policy, review)?;
    match index.recorded(policy, review.target.home(), Topic::Reversible(&reverse))? {
        Fact::Reversible(change) if now < change.at + lasts => Some(change),
        _ => None,
    }
}

/// The digest of the change that `review` makes in the eyes of `policy`, and that of its reverse.
pub(crate) fn digests(policy: &Policy, review: &Review) -> Option<[String; 2]> {
    let (subject, before, after) = match Helm.milestone(review) {
        Some(write) => helm_versions(review, &write)?,
        None if review.starts_sync() => sync_versions(review)?,
        None if review.operation == Operation::Update => guarded_versions(policy, review)?,
        None => existence(policy, review)?,
    };
    Some([[&before, &after], [&after, &before]].map(|[from, to]| digest([subject.as_str(), from, to])))
}

/// The guarded fields that the request changes, before and after.
fn guarded_versions(policy: &Policy, review: &Review) -> Option<(String, String, String)> {
    let (old, new) = review.old.as_ref().zip(review.new.as_ref())?;
    let rules = policy.rules.iter().filter(|rule| rule.is_for(&review.target));
    let mut changed: Vec<(String, [String; 2])> = Vec::new();
    for rule in rules.filter(|rule| rule.operations.contains(&Operation::Update)) {
        if rule.fields.is_empty() {
            changed.push((String::new(), [content(old)?, content(new)?]));
        }
        for path in &rule.fields {
            changed.push((path.to_string(), [path.pick(Some(old)).digest()?, path.pick(Some(new)).digest()?]));
        }
    }
    changed.retain(|(_, [before, after])| before != after);
    // The rest of a release goes back with its workloads.
    if changed.is_empty() && !old.has_content_of(new) {
        changed.push((String::new(), [content(old)?, content(new)?]));
    } else if changed.is_empty() {
        let labels = |object: &Object| object.metadata.get("labels").map_or(Some(String::new()), |raw| raw.digest());
        changed.push(("labels".into(), [labels(old)?, labels(new)?]));
    }
    changed.sort();
    changed.dedup();
    let side = |at: usize| digest(changed.iter().flat_map(|(path, sides)| [path.as_str(), &sides[at]]));
    (!changed.is_empty() && !review.target.uid.is_empty()).then(|| (review.target.uid.clone(), side(0), side(1)))
}

fn content(object: &Object) -> Option<String> {
    let fields = object.top.0.iter().filter(|(key, _)| key != "status");
    let mut parts: Vec<String> =
        fields.map(|(key, raw)| Some(format!("{key} {}", raw.digest()?))).collect::<Option<_>>()?;
    parts.sort();
    Some(digest(parts.iter().map(String::as_str)))
}

/// An upgrade goes from the revision before it to its own, and a rollback from there to the one that it names. What
/// the Secret claims lets in the Secret alone; each of the release's objects is judged by its own record.
fn helm_versions(review: &Review, write: &Milestone) -> Option<(String, String, String)> {
    let wanted = match write.event {
        Event::Begin => write.revision,
        Event::BeginRollback => rollback_target(review)?,
        _ => return None,
    };
    let subject = format!("helm {}/{}", review.target.home(), write.part.subject);
    Some((subject, write.revision.checked_sub(1)?.to_string(), wanted.to_string()))
}

/// A sync goes from the commits that were last deployed to those that it names.
fn sync_versions(review: &Review) -> Option<(String, String, String)> {
    let operation: Value = review.new.as_ref()?.top.get("operation")?.parse()?;
    let (before, after) = review.deployed_commits().zip(commits(&operation["sync"]))?;
    (before != after).then(|| (review.target.uid.clone(), before.to_string(), after.to_string()))
}

/// A creation or a deletion goes between nothing and what the window would guard of the object. A Job or a Pod that
/// came back would run again.
fn existence(policy: &Policy, review: &Review) -> Option<(String, String, String)> {
    if review.target.runs_to_an_end() || !review.subresource.is_empty() {
        return None;
    }
    let object = review.old.as_ref().or(review.new.as_ref())?;
    let template = object.top.get("spec").and_then(|spec| spec.fields()?.get("template"));
    let mut parts = vec![template.map_or(Some(String::new()), |raw| raw.digest())?];
    for rule in policy.rules.iter().filter(|rule| rule.is_for(&review.target)) {
        if rule.fields.is_empty() && rule.operations.contains(&Operation::Create) {
            parts.push(content(object)?);
        }
        for path in &rule.fields {
            parts.push(path.pick(Some(object)).digest()?);
        }
    }
    let present = digest(parts.iter().map(String::as_str));
    let side = |object: &Option<Object>| object.as_ref().map_or("absent".into(), |_| present.clone());
    Some((review.target.key(), side(&review.old), side(&review.new)))
}
