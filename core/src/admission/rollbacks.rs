//! `allowRollbacksFor`: for a while after a guarded change has gone in, its exact reverse is admitted.
//!
//! The recorder keeps a digest of each admitted change in the window's status, which no user can write. A request is a
//! rollback if the digest of its reverse is there. A rollback is not recorded itself, so undoing it is an ordinary
//! change. The record of a change that never landed is harmless: its reverse starts from a version that is not live.

use std::{io::Read, sync::Arc};

use flate2::read::GzDecoder;
use k8s_openapi::ByteString;
use serde_json::Value;

use super::{
    Verdict,
    helm::{HelmStep, RevisionWrite},
};
use crate::{
    api::{Action, Notice, ReversibleChange, WindowStatus},
    index::Index,
    json::Object,
    policy::{Guard, Policy},
    queue::{intake::withdrawal::undone_at, schedule::readiness::REQUEST_LASTS},
    review::{Operation, Review},
    room::make_fit,
    text::{digest, printable, shell_word, shorten},
    time::{Time, format_duration},
    tools::argo_cd::commits,
};

/// The most changes in one window's status.
const MOST_RECORDS: usize = 1000;
/// A Helm release begins with its name, three times and its description. The rest may unpack to any size.
const DESCRIBED_WITHIN: u64 = 8 << 10;

/// The digest of the change that `review` makes in the eyes of `policy`, and that of its reverse.
fn digests(policy: &Policy, review: &Review) -> Option<[String; 2]> {
    let (subject, before, after) = match RevisionWrite::of(review) {
        Some(write) => helm_versions(review, &write)?,
        None if review.starts_sync() => sync_versions(review)?,
        None => guarded_versions(policy, review)?,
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
fn helm_versions(review: &Review, write: &RevisionWrite) -> Option<(String, String, String)> {
    let wanted = match write.step {
        HelmStep::BeginUpgrade => write.revision,
        HelmStep::BeginRollback => helm_rollback_target(review)?,
        _ => return None,
    };
    let subject = format!("helm {}/{}", review.target.home(), write.release);
    Some((subject, write.revision.checked_sub(1)?.to_string(), wanted.to_string()))
}

/// The revision that a rollback goes to. Helm compresses a release and encodes it in base64, and the Secret encodes
/// that again. Newer versions have a field for the number, and let users replace the description.
fn helm_rollback_target(review: &Review) -> Option<u32> {
    let decode = |text: &str| serde_json::from_value::<ByteString>(text.into()).ok().map(|bytes| bytes.0);
    let stored = review.new.as_ref()?.top.get("data")?.fields()?.text("release")?;
    let packed = decode(str::from_utf8(&decode(&stored)?).ok()?)?;
    let mut start = Vec::new();
    GzDecoder::new(packed.as_slice()).take(DESCRIBED_WITHIN).read_to_end(&mut start).ok()?;
    let start = String::from_utf8_lossy(&start);
    let number_after = |lead| start.split_once(lead)?.1.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok();
    number_after(r#""rollback_revision":"#).or_else(|| number_after(r#""description":"Rollback to "#))
}

/// A sync goes from the commits that were last deployed to those that it names.
fn sync_versions(review: &Review) -> Option<(String, String, String)> {
    let operation: Value = review.new.as_ref()?.top.get("operation")?.parse()?;
    let (before, after) = review.deployed_commits().zip(commits(&operation["sync"]))?;
    (before != after).then(|| (review.target.uid.clone(), before.to_string(), after.to_string()))
}

/// Whether `review` puts back exactly what a change on record in `status` has replaced.
pub fn reverses(status: Option<&WindowStatus>, policy: &Policy, review: &Review, now: Time) -> bool {
    let lasts = policy.unattended.rollbacks_for;
    let is_candidate = |change: &&ReversibleChange| change.namespace == review.target.home() && now < change.at + lasts;
    let mut recent = status.into_iter().flat_map(|status| &status.reversible).filter(is_candidate).peekable();
    !lasts.is_zero()
        && recent.peek().is_some()
        && digests(policy, review).is_some_and(|[_, reverse]| recent.any(|change| change.digest == reverse))
}

/// Whether the window of `guard` admits the request as a rollback.
pub(super) fn is_rollback(index: &Index, review: &Review, guard: &Guard, now: Time) -> bool {
    let policy = &guard.policy;
    !policy.unattended.rollbacks_for.is_zero()
        && !guard.unlabels
        && reverses(index.windows.get(&policy.name).and_then(|window| window.status.as_ref()), policy, review, now)
        && !undoes_queued_change(index, review, now)
}

/// A `kubectl rollout undo` beside a queued change takes that change back, and leaves the live version alone.
fn undoes_queued_change(index: &Index, review: &Review, now: Time) -> bool {
    let Some(undo) = review.undo_id() else { return false };
    let has_withdrawn = |run| undone_at(run, &undo).is_some_and(|at| now - at < REQUEST_LASTS);
    !index.runs.queued(&review.target).is_empty() || index.runs.stored_for(&review.target).any(has_withdrawn)
}

/// The windows among `guards` that would have held the request, or made it wait for a slot, were it no rollback.
pub fn admitted_by(index: &Index, review: &Review, guards: &[Guard], now: Time) -> Vec<Arc<Policy>> {
    let would_hold = |policy: &Policy| !policy.outlook(now).admits() || policy.pace.direct_changes;
    let passed = guards.iter().filter(|guard| would_hold(&guard.policy) && is_rollback(index, review, guard, now));
    passed.map(|guard| guard.policy.clone()).collect()
}

/// What each window among `guards` should keep of an admitted request.
pub fn records(index: &Index, review: &Review, guards: &[Guard], now: Time) -> Vec<(Arc<Policy>, ReversibleChange)> {
    let own_run = review.run().and_then(|run| index.runs.get(run.rsplit('/').next()?));
    if own_run.is_some_and(|entry| entry.run.progress().rollback.is_some()) {
        return Vec::new();
    }
    let record = |guard: &Guard| {
        let is_kept = !guard.policy.unattended.rollbacks_for.is_zero() && !is_rollback(index, review, guard, now);
        let [digest, _] = is_kept.then(|| digests(&guard.policy, review))??;
        Some((guard.policy.clone(), ReversibleChange { namespace: review.target.home().to_owned(), digest, at: now }))
    };
    guards.iter().filter_map(record).collect()
}

/// Adds `change` to `status`. When there are too many, the namespace with the most loses its oldest.
pub fn add_record(status: &mut WindowStatus, change: ReversibleChange) {
    let all = &mut status.reversible;
    all.retain(|earlier| earlier.digest != change.digest);
    all.push(change);
    make_fit(all, MOST_RECORDS, |_| 1, |change| &change.namespace);
}

/// For the warning, the Event and the audit log.
pub fn admission_notice(policy: &Policy) -> String {
    let lasts = format_duration(policy.unattended.rollbacks_for);
    printable(&format!(
        "let in as a rollback: window {:?} allows the exact reverse of a change for {lasts}",
        policy.name
    ))
}

/// What the receivers of `policy` are told of an admitted rollback.
pub fn notice(policy: &Policy, review: &Review, now: Time) -> Notice {
    let target = &review.target;
    let subject =
        RevisionWrite::of(review).map_or(target.reference(), |write| format!("Helm release {}", write.release));
    Notice {
        id: digest(["rollback", review.request_id().as_str()]),
        time: now,
        action: Action::RolledBack,
        actor: shorten(&review.author.username, 253),
        namespace: Some(target.home().to_owned()),
        subject: shorten(&subject, 300),
        reason: admission_notice(policy),
        command: format!("kubectl maint status -n {}", shell_word(target.home())),
    }
}

/// For the denial of what looks like a rollback.
pub(super) fn advice(review: &Review, verdict: &Verdict) -> Option<String> {
    let is_helm = || RevisionWrite::of(review).is_some_and(|write| write.step == HelmStep::BeginRollback);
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
