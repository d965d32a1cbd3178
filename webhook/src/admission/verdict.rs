//! The verdict entry: allows or denies, and names the run that the recorder made. It writes nothing.

use std::{sync::Arc, time::Duration};

use maint_core::{
    admission::{
        NotQueued, Verdict, gitops, judging, overflow,
        recording::{PendingVerdict, RecorderOutcome},
        rollbacks::admission_notice,
        wording,
    },
    api::{MaintenanceOverride, MaintenanceRun},
    index::{Index, holders::holders},
    policy::WhenClosed,
    review::Review,
    text::shorten,
    time::Time,
};
use tokio::time::{Instant, sleep_until};
use tracing::Instrument;

use super::{answer::Answer, lookups, outcomes::RecorderOutcomes, rights::RightsCache, rollbacks, span};
use crate::{
    api::{ApiResult, Schemas},
    clock::now,
    metrics::{Failure, METRICS, VerdictLabel},
    store::Store,
};

/// Longer than the recorder keeps trying, and shorter than the API server waits.
const RECORDER_WAIT: Duration = Duration::from_secs(7);
/// For an outcome that is unlikely to come.
const BRIEF_WAIT: Duration = Duration::from_millis(250);
/// For a request that a run seems to hold already. If that is so, a recorder on another replica writes nothing.
const REPEAT_WAIT: Duration = Duration::from_secs(1);

pub struct VerdictEntry {
    pub store: Store,
    pub schemas: Arc<Schemas>,
    pub outcomes: Arc<RecorderOutcomes>,
    pub rights: RightsCache,
}

type Decision = (VerdictLabel, Answer);

impl VerdictEntry {
    /// `has_recorder` says that the API server is calling the recorder with the same request.
    pub async fn answer(&self, review: &mut Review<'_>, has_recorder: bool) -> Answer {
        let decision = match review.run() {
            Some(_) => Box::pin(on_replay(&self.store, review)).await,
            None => self.on_direct_change(review, has_recorder).await,
        };
        let (mut label, mut answer) = decision.unwrap_or_else(|error| {
            span(review).in_scope(|| Failure::Verdict.report(&error));
            let message = format!("NOT APPLIED: the maintenance windows could not be checked: {error}. Try again.");
            (VerdictLabel::Error, refusal(review, message))
        });
        if matches!(label, VerdictLabel::Allowed | VerdictLabel::Warned | VerdictLabel::Overridden)
            && review.run().is_none()
            && rollbacks::are_allowed(&self.store)
            && let Some(policy) = Box::pin(rollbacks::admitting_window(&self.store, review)).await
        {
            let notice = admission_notice(&policy);
            label = VerdictLabel::Rollback;
            answer = answer.warn([format!("{}: {notice}", review.target.reference())]).audit("rollback", notice);
        }
        let place = wording::place_of_rights(review);
        if matches!(label, VerdictLabel::Denied | VerdictLabel::Queued)
            && review.run().is_none()
            && let Some(rights) = self.rights.of(&self.store.client, &review.author, place).await
            && !(rights.may_cancel && rights.may_override)
        {
            answer = answer.reword(|denial| wording::within_rights(denial, rights, place));
        }
        METRICS.verdict(label);
        let verdict: &str = label.into();
        if label != VerdictLabel::Allowed && METRICS.may_log_verdict() {
            let (user, operation) = (shorten(&review.author.username, 253), review.operation.as_str());
            let namespace = review.target.namespace.as_deref().map(|name| shorten(name, 253));
            let (uid, object) = (shorten(&review.uid, 253), shorten(&review.target.reference(), 253));
            tracing::info!(verdict, uid, namespace, object, user, operation, run = answer.audited("run"));
        }
        answer.audit("verdict", verdict)
    }

    async fn on_direct_change(&self, review: &mut Review<'_>, has_recorder: bool) -> ApiResult<Decision> {
        let at = now();
        let verdict = lookups::judge(&self.store, review, at).await?;
        if review.dry_run && !(verdict.needs_slot() && gitops::begins_reconciliation(review, &verdict)) {
            return Ok(on_dry_run(&self.store.index.read(), review, verdict, at));
        }
        if !verdict.denies() && !verdict.needs_slot() {
            return Ok(admission(review, &verdict, at));
        }
        let pending = judging::pending_override(&self.store.index.read(), review, &verdict, at);
        if verdict.denies()
            && let Err(why) = judging::check_queueable(&self.store.index.read(), review, &verdict, at)
        {
            return Ok(naming(pending, denial(review, &verdict, RecorderOutcome::NotQueued(why), at)));
        }
        let span = span(review);
        Ok(naming(pending, Box::pin(self.with_recorder(review, verdict, has_recorder, at).instrument(span)).await?))
    }

    /// For a change that may be queued, or needs a slot.
    async fn with_recorder(
        &self,
        review: &mut Review<'_>,
        verdict: Verdict,
        has_recorder: bool,
        at: Time,
    ) -> ApiResult<Decision> {
        let arrival = Instant::now();
        let mut pending = PendingVerdict::new(&self.store.index.read(), review, verdict, at);
        if pending.obstacle.is_none() {
            // If the schema cannot be had here, the recorder may still have it.
            let request = lookups::queue_request(&self.store, &self.schemas, review, &pending.without_slot, at).await;
            pending.obstacle = request.ok().and_then(Result::err);
        }
        let outcome =
            self.await_outcome(&pending, arrival, if has_recorder { RECORDER_WAIT } else { BRIEF_WAIT }).await;
        let (verdict, outcome) = pending.conclude(outcome, &self.store.index.read(), at);
        if !verdict.denies() {
            return Ok(admission(review, &verdict, at));
        }
        let why = match outcome {
            Some(RecorderOutcome::Admitted) => NotQueued::Storage("the window closed as the change came in".into()),
            Some(RecorderOutcome::Queued(run)) => {
                let windows = holders(&run, verdict.guards.clone());
                let late = overflow::warning(&self.store.index.read(), &run, &windows, at);
                let (label, answer) = denial(review, &verdict, RecorderOutcome::Queued(run), at);
                return Ok((label, answer.with_line(late)));
            }
            Some(outcome) => return Ok(denial(review, &verdict, outcome, at)),
            None if has_recorder => NotQueued::Unconfirmed,
            None => NotQueued::Storage("the request did not come from the API server".into()),
        };
        // The window may have opened between our look at the clock and the recorder's.
        let again = lookups::judge(&self.store, review, now()).await?;
        if !again.denies() && !again.needs_slot() {
            return Ok(admission(review, &again, at));
        }
        Ok(denial(review, &verdict, RecorderOutcome::NotQueued(why), at))
    }

    /// What the recorder makes of the same request, on this replica or another.
    async fn await_outcome(
        &self,
        pending: &PendingVerdict,
        arrival: Instant,
        limit: Duration,
    ) -> Option<RecorderOutcome> {
        let (mut index_changes, mut outcome_changes) = (self.store.index.changes(), self.outcomes.changes());
        let mut deadline = arrival + limit;
        loop {
            let (shown, is_hopeless) = {
                let index = self.store.index.read();
                (pending.outcome(&index), pending.is_hopeless(&index, now()))
            };
            let current = shown.clone().filter(|shown| !pending.may_be_outdated(shown));
            if let Some(outcome) = self.outcomes.find(&pending.request, arrival).or(current) {
                return Some(outcome);
            }
            if shown.is_some() {
                deadline = deadline.min(arrival + REPEAT_WAIT);
            }
            if is_hopeless {
                let grace = if pending.needs_slot() { BRIEF_WAIT } else { Duration::ZERO };
                deadline = deadline.min(Instant::now() + grace);
            }
            tokio::select! {
                biased;
                () = sleep_until(deadline) => return shown,
                _ = index_changes.changed() => {}
                _ = outcome_changes.changed() => {}
            }
        }
    }
}

/// Has a denial name the override that waits for approvals, if there is one.
fn naming(pending: Option<Arc<MaintenanceOverride>>, (label, answer): Decision) -> Decision {
    match pending {
        Some(found) => (label, answer.reword(|denial| wording::with_pending_override(denial, &found))),
        None => (label, answer),
    }
}

fn refusal(review: &Review, message: String) -> Answer {
    if review.is_eviction() { Answer::postpone(message) } else { Answer::deny(message) }
}

fn window_names(verdict: &Verdict) -> String {
    verdict.guards.iter().take(20).map(|guard| guard.policy.name.as_str()).collect::<Vec<_>>().join(",")
}

fn denial(review: &Review, verdict: &Verdict, outcome: RecorderOutcome, now: Time) -> Decision {
    let refuse = |message| refusal(review, message).audit("windows", window_names(verdict));
    let not_queued = |why| {
        let answer = refuse(wording::denial(review, verdict, Err(why), now));
        (VerdictLabel::Denied, answer.warn(wording::uninstall_warning(review, verdict, now)))
    };
    match &outcome {
        RecorderOutcome::Queued(run) => {
            let answer = refuse(wording::denial(review, verdict, Ok(run), now));
            (VerdictLabel::Queued, answer.warn([wording::queued_warning(run)]).audit("run", run.key()))
        }
        RecorderOutcome::Withdrew(run) => {
            (VerdictLabel::Denied, refuse(wording::undo_denial(verdict, run, now)).audit("run", run.key()))
        }
        RecorderOutcome::NotQueued(why) => not_queued(why),
        RecorderOutcome::Admitted => not_queued(&NotQueued::Unconfirmed),
    }
}

fn admission(review: &Review, verdict: &Verdict, now: Time) -> Decision {
    let mut label = VerdictLabel::Allowed;
    let mut answer = Answer::allow().audit("windows", window_names(verdict));
    if verdict.effect() == Some(WhenClosed::Warn) {
        label = VerdictLabel::Warned;
        answer = answer.warn([wording::closed_warning(&review.target, verdict, now)]);
    }
    if !verdict.overrides.is_empty() {
        let notices: Vec<String> = verdict.overrides.iter().map(|used| wording::override_notice(used)).collect();
        label = VerdictLabel::Overridden;
        answer = answer.audit("override", notices.join("; ")).warn(notices);
    }
    (label, answer)
}

/// A dry run is let through, so that `kubectl diff` works. Only Flux's may be denied.
fn on_dry_run(index: &Index, review: &Review, mut verdict: Verdict, now: Time) -> Decision {
    judging::settle_dry_run(index, review, &mut verdict, now);
    if gitops::holds_dry_run(review, &verdict) {
        return denial(review, &verdict, RecorderOutcome::NotQueued(gitops::why_not_queued(index)), now);
    }
    let answer = if verdict.denies() {
        let fate = judging::predict_queueing(index, review, &verdict, now);
        Answer::allow().warn([wording::dry_run_warning(&review.target, &verdict, fate.as_ref().copied(), now)])
    } else {
        admission(review, &Verdict { overrides: Vec::new(), ..verdict }, now).1
    };
    (VerdictLabel::DryRun, answer)
}

/// A request that says it is a replay must be the write that its live run has announced.
async fn on_replay(store: &Store, review: &Review<'_>) -> ApiResult<Decision> {
    let guards = lookups::guards(store, review).await?;
    if guards.is_empty() || review.dry_run {
        return Ok((VerdictLabel::Allowed, Answer::allow()));
    }
    let (target, user) = (&review.target, &review.author.username);
    let run = match review.run().unwrap_or_default().splitn(3, '/').collect::<Vec<_>>()[..] {
        [namespace, name, uid] if !namespace.is_empty() && !name.is_empty() => {
            let known = store.index.read().runs.get(uid).filter(|entry| entry.deleted_at.is_none()).cloned();
            let vouches = |run: &&MaintenanceRun| {
                judging::is_fresh_attempt(run, now()) && judging::is_announced_replay(run, target, user)
            };
            match known.as_ref().map(|entry| &entry.run).filter(vouches) {
                Some(run) => Some(run.clone()),
                None => store.get_run(namespace, name).await?.filter(|run| run.uid() == uid),
            }
        }
        _ => None,
    };
    if let Some(run) = run.as_ref().filter(|run| judging::is_announced_rollback(run, target, user)) {
        return Ok((VerdictLabel::Rollback, Answer::allow().audit("run", run.key())));
    }
    let Some(run) = run.filter(|run| judging::is_announced_replay(run, target, user)) else {
        let message = "NOT APPLIED: the request says it is a replay, but no run is being applied to this object.";
        return Ok((VerdictLabel::Denied, refusal(review, message.into())));
    };
    let at = now();
    let verdict = judging::judge_replay(&store.index.read(), &run, guards, at);
    let (label, answer) = if verdict.denies() {
        denial(review, &verdict, RecorderOutcome::NotQueued(NotQueued::Replay), at)
    } else {
        (VerdictLabel::Replayed, admission(review, &verdict, at).1)
    };
    Ok((label, answer.audit("run", run.key())))
}
