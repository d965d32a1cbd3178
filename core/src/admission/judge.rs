//! The order of admission's rules.

use std::borrow::Cow;

use super::{
    admitted,
    blocked::blocked_record,
    denial::{Denial, Fate},
    direct,
    direct::DirectChange,
    effects::Effect,
    exemptions,
    facts::{Caller, Facts, Need, Reservation},
    finishing::{doubtful_record, may_be_ahead_of_record, may_end_unseen_record, record_updates},
    gitops::{Standing, begins_reconciliation, sync_request},
    judgement::{Decision, Judgement},
    own_resources,
    own_resources::WindowAdvice,
    parts::ToolPart,
    places::{Place, combine},
    queueing,
    releases::PayloadReply,
    replays, rollbacks,
    verdict::{Cause, NotQueued, Verdict},
    wording,
};
use crate::{
    api::{Labels, Tool, pacing::Wait},
    index::{Index, ReplayBlocker, reversals::reversed_change},
    names::GROUP,
    policy::{Guard, Policy, WhenClosed},
    probe,
    probe::{Build, Echo},
    queue::{
        intake::{enqueue::Request, sharing::affected_releases},
        schedule::slots::{Claim, run_ahead},
    },
    release::is_payload,
    report::history,
    review::{Operation, Review},
    time::Time,
    tools::{KUSTOMIZE_CONTROLLER, flux::is_flux_dry_run},
};
/// Says what is to become of a request, or which fact is needed first. Whoever has got that asks again.
pub fn judge<'a>(
    index: &Index,
    review: &'a Review<'a>,
    caller: Caller,
    facts: &Facts,
    now: Time,
) -> Result<Judgement<'a>, Need> {
    let judge = Judge { index, caller, facts, now };
    let mut judgement = Judgement::new(review, Decision::Admit, caller, now);
    if review.target.group == GROUP {
        judge.own_resource(&mut judgement)?;
    } else if is_payload(&review.target) {
        judge.payload(&mut judgement)?;
    } else if review.reports_outage() {
        judgement.decision = Decision::Refuse("NOT APPLIED: the webhook is back, so try again.".into());
    } else if review.run().is_some() {
        judge.write_for_run(&mut judgement)?;
    } else {
        judge.change(&mut judgement)?;
    }
    if caller != Caller::ApiServer {
        judgement.effects.clear();
    }
    Ok(judgement)
}

struct Judge<'j> {
    index: &'j Index,
    caller: Caller,
    facts: &'j Facts,
    now: Time,
}

impl Judge<'_> {
    fn own_resource(&self, judgement: &mut Judgement) -> Result<(), Need> {
        let (review, is_trusted) = (&judgement.review, self.caller == Caller::ApiServer);
        if [probe::NAME, probe::ROUTE_NAME].contains(&review.target.name.as_str()) {
            let build = Build::this(self.index.replay_blocker == Some(ReplayBlocker::DenyOnly));
            judgement.decision = Decision::Refuse(Echo { build, time: self.now, trusted: is_trusted }.message());
            return Ok(());
        }
        let bare = WindowAdvice::default();
        let advice = if is_trusted { self.facts.window_advice.as_ref() } else { Some(&bare) };
        match own_resources::check(self.index, review, advice, self.now).map_err(Need::WindowAdvice)? {
            Ok(warnings) => {
                judgement.warnings = warnings;
                judgement.effects.extend((!review.dry_run).then_some(Effect::NoteEdit));
            }
            Err(problems) => judgement.decision = Decision::Refuse(problems),
        }
        Ok(())
    }

    /// A window that guards Secrets must not keep a release from being queued, nor its payload from going.
    fn payload(&self, judgement: &mut Judgement) -> Result<(), Need> {
        let review = &judgement.review;
        if review.operation == Operation::Create && !review.dry_run && review.run().is_none() {
            self.add_author(&mut judgement.review)?;
            judgement.effects.push(Effect::EnqueueRelease);
            if self.caller == Caller::Unknown {
                judgement.warnings.push(PayloadReply::NotQueued(NotQueued::Untrusted.to_string()).to_string());
            }
        }
        Ok(())
    }

    fn write_for_run(&self, judgement: &mut Judgement) -> Result<(), Need> {
        let Self { index, facts, now, .. } = *self;
        let review = &judgement.review;
        let guards = self.guards(review)?;
        (judgement.decision, judgement.verdict) = replays::decide(index, review, &guards, facts, now)?;
        let own = review.run().and_then(|run| index.runs.get(run.rsplit('/').next()?));
        let is_direct = own.is_some_and(|entry| entry.run.starts_at_once() && entry.run.progress().rollback.is_none());
        if is_direct && matches!(judgement.decision, Decision::Replay { .. }) {
            // It counts for the history and for queued runs as if its author had sent it.
            let verdict = exemptions::verdict(index, review, &guards, (Caller::Planner, Standing::Direct), now);
            judgement.effects.extend(admitted::rollback_effects(index, review, (&guards, &verdict), now));
            judgement.effects.extend(admitted::effects(index, review, &verdict, now));
        } else if matches!(judgement.decision, Decision::Replay { .. }) {
            let records = rollbacks::records(index, review, &guards, now);
            judgement.effects.extend(records.into_iter().map(|record| Effect::Remember(Box::new(record))));
        }
        Ok(())
    }

    fn change(&self, judgement: &mut Judgement) -> Result<(), Need> {
        let Self { index, now, .. } = *self;
        if judgement.review.is_eviction() && !self.add_pod(&mut judgement.review)? {
            return Ok(());
        }
        if self.caller == Caller::ApiServer
            && !self.facts.has_awaited_record
            && may_end_unseen_record(index, &judgement.review)
        {
            return Err(Need::Record);
        }
        if let Some(Some(found)) = &self.facts.helm_release {
            judgement.review.to_mut().helm_release_object = Some(found.clone());
        }
        let standing = match self.caller {
            Caller::ApiServer => Standing::of(index, &judgement.review, self.facts.run.iter().flatten().next(), now),
            _ => Standing::Direct,
        };
        let relocations = judgement.review.relocations().into_iter().map(Cow::Owned);
        let places =
            [judgement.review.clone()].into_iter().chain(relocations).map(|review| self.place(review, standing));
        let places: Vec<Place> = places.collect::<Result<_, _>>()?;
        let namespaces;
        (judgement.review, judgement.verdict, namespaces) = combine(&places);
        self.ask_about_sync(judgement, standing)?;

        let is_real = !judgement.review.dry_run || begins_reconciliation(&judgement.review, &judgement.verdict);
        if !judgement.verdict.denies() && !matches!(standing, Standing::PartOf(_)) {
            self.pace(judgement, &namespaces, is_real)?;
        }
        let is_admitted = !judgement.verdict.denies();
        if !is_admitted {
            self.deny(judgement, &namespaces)?;
            let lacks_cordon = judgement.review.node.as_ref().is_some_and(|node| !index.drains.contains_key(node));
            let ends_drain = lacks_cordon && judgement.verdict.deciding().any(|hold| hold.policy.guards_cordon());
            judgement.denial_mut().into_iter().for_each(|denial| denial.ends_drain = ends_drain);
        } else if is_real {
            let part = ToolPart::of(index, &judgement.review, standing, &namespaces, now);
            judgement.effects.extend(part.map(|part| Effect::FollowPart(Box::new(part))));
        }
        for Place { review, guards, verdict } in places.iter().filter(|_| is_real) {
            let updates = record_updates(index, review, (guards, verdict), is_admitted, now);
            judgement.effects.extend(updates.into_iter().map(|update| Effect::Advance(Box::new(update))));
        }
        let Judgement { review, verdict, effects, warnings, .. } = judgement;
        if is_admitted && !review.dry_run {
            for Place { review, guards, verdict } in &places {
                effects.extend(admitted::rollback_effects(index, review, (guards, verdict), now));
            }
            effects.extend(admitted::effects(index, review, verdict, now));
            if !verdict.overrides().is_empty() {
                warnings.extend(wording::hotfix_warning(index, review, verdict, now));
            }
        }

        Ok(())
    }

    /// Asks for the HelmRelease behind a guarded Secret, and whether a queued sync has just got its turn.
    fn ask_about_sync(&self, Judgement { review, verdict, .. }: &Judgement, standing: Standing) -> Result<(), Need> {
        let holds_flux = verdict.guards.iter().any(|guard| guard.policy.has_tool(Tool::Flux));
        if self.caller == Caller::ApiServer
            && self.facts.helm_release.is_none()
            && holds_flux
            && review.is_by_helm_controller()
            && let Some((namespace, release)) = review.own_namespace().zip(review.target.helm_release_target())
        {
            return Err(Need::HelmRelease { namespace, release: release.name });
        }
        match standing {
            Standing::Queued(run) if self.facts.run.is_none() && verdict.denies() => {
                let may_have_turn = verdict.deciding().all(|hold| !matches!(hold.cause, Cause::Shut(_)))
                    || !self.index.overrides_for(run).is_empty();
                if may_have_turn {
                    Err(Need::Run { namespace: run.spec.target.home().into(), name: run.name().into() })
                } else {
                    Ok(())
                }
            }
            _ => Ok(()),
        }
    }

    /// Gives an eviction the pod's node and labels, which it does not carry. False if there is nothing to guard:
    /// evicting a pod that is gone or going starts nothing.
    fn add_pod(&self, review: &mut Cow<Review>) -> Result<bool, Need> {
        if self.guards(review)?.is_empty() {
            return Ok(false);
        }
        let Some(pod) = self.facts.pod.as_ref().ok_or(Need::Pod)? else { return Ok(false) };
        let review = review.to_mut();
        review.target.labels.clone_from(&pod.labels);
        review.target.uid.clone_from(&pod.uid);
        review.node.clone_from(&pod.node);
        review.labels_known = true;
        Ok(true)
    }

    /// Notes whether a run could act as the author. Only a request that may get a run is worth the question.
    fn add_author(&self, review: &mut Cow<Review>) -> Result<(), Need> {
        if self.index.acts_only_as_named && self.caller == Caller::ApiServer {
            review.to_mut().is_replayable = self.facts.is_author_named.ok_or(Need::Author)?;
        }
        Ok(())
    }

    fn guards(&self, review: &Review) -> Result<Vec<Guard>, Need> {
        let (catalog, name) = (self.index.windows.catalog(), review.target.home());
        let labels = match self.index.namespaces.get(name).filter(|known| !known.is_partial) {
            _ if !catalog.selects_namespaces() => Labels::new(),
            Some(known) => known.labels(),
            None => self.facts.namespaces.get(name).ok_or_else(|| Need::Namespace(name.to_owned()))?.clone(),
        };
        Ok(catalog.guards_of_request(review, &labels))
    }

    fn place<'a>(&self, review: Cow<'a, Review<'a>>, standing: Standing) -> Result<Place<'a>, Need> {
        let Self { index, caller, facts, now } = *self;
        let guards = self.guards(&review)?;
        if !facts.has_awaited_record
            && guards.iter().any(|guard| may_be_ahead_of_record(index, &review, &guard.policy, now))
        {
            return Err(Need::Record);
        }
        let mut doubtful = guards.iter().filter_map(|guard| doubtful_record(index, &review, &guard.policy, now));
        if caller == Caller::ApiServer
            && let Some(name) = doubtful.find(|name| !facts.read_records.contains(name))
        {
            return Err(Need::StoredRecord { namespace: review.target.home().to_owned(), name });
        }
        Ok(Place { verdict: exemptions::verdict(index, &review, &guards, (caller, standing), now), review, guards })
    }

    /// Gets a change that no window holds its slots and its run, or else makes the verdict say which has no slot.
    fn pace(&self, judgement: &mut Judgement, namespaces: &[String], is_real: bool) -> Result<(), Need> {
        let Self { index, facts, now, .. } = *self;
        let Judgement { review, verdict, effects, .. } = judgement;
        let supervising = direct::supervising(index, review, verdict, now);
        if verdict.paced.is_empty() && supervising.is_empty() {
            return Ok(());
        }
        self.add_author(review)?;
        let change = DirectChange::of(index, review, verdict, namespaces);
        if !is_real || self.caller != Caller::ApiServer {
            // A dry run reserves nothing, so it has a slot if one is free. Nobody else gets one without reserving it.
            let unreserved =
                |policy: &Policy| (is_real && policy.when_closed != WhenClosed::Warn).then_some(Wait::Slot);
            verdict.settle_pacing(|policy| change.slot_wait(index, review, policy, now).or(unreserved(policy)), now);
            return Ok(());
        }
        if !facts.has_turn {
            return Err(Need::Turn(Box::new(change.subject().clone())));
        }
        let Some(Reservation { claim, held, refused }) = &facts.reservation else {
            if change.is_reserved(index, verdict) || (verdict.paced.is_empty() && change.has_run(index)) {
                return Ok(());
            }
            let ahead = run_ahead(index.runs.stored_for(&review.target));
            let claim = Claim::for_direct_change(change.id.clone(), ahead, change.can_follow(index, review), now);
            return Err(Need::Slots(verdict.paced.clone(), Box::new(claim)));
        };
        verdict.settle_pacing(|policy| Some(refused.iter().find(|(name, _)| *name == policy.name)?.1), now);
        let is_supervised = !supervising.is_empty();
        let windows: Vec<_> = held.iter().cloned().chain(supervising).collect();
        if verdict.denies() || windows.is_empty() {
            return Ok(());
        }
        if claim.slot.unfollowed {
            let entry = (is_supervised && !review.dry_run).then(|| history::unfollowed(review, now));
            effects.extend(entry.map(|entry| Effect::History(Box::new(entry))));
            return Ok(());
        }
        let shape = if change.is_by_tool() { None } else { facts.shape.clone().ok_or(Need::Shape)?.ok() };
        let request = shape.and_then(|shape| queueing::describe_request(review, shape).ok());
        effects.push(Effect::Follow(Box::new(change.run(review, request, &windows, claim.slot.id.clone(), now))));
        Ok(())
    }

    fn deny(&self, judgement: &mut Judgement, namespaces: &[String]) -> Result<(), Need> {
        let Self { index, now, .. } = *self;
        self.add_author(&mut judgement.review)?;
        let (review, verdict) = (&*judgement.review, &judgement.verdict);
        // Only Flux's dry run is denied, since Flux then applies nothing.
        let is_foretold =
            review.dry_run && !(is_flux_dry_run(review) && verdict.holds_whole(Tool::Flux, &review.author));
        if self.caller == Caller::Unknown {
            // Entries that another version has written may bring the same request to a replica of that version.
            let fate =
                Fate::NotQueued(if index.has_foreign_entries { NotQueued::Unconfirmed } else { NotQueued::Untrusted });
            judgement.decision = if is_foretold { Decision::Foretell(fate) } else { Decision::Deny(Denial::new(fate)) };
            return Ok(());
        }
        if is_foretold {
            let fate =
                queueing::predict(index, review, verdict, now).map_or_else(Fate::NotQueued, |()| Fate::Queueable);
            judgement.decision = Decision::Foretell(fate);
            return Ok(());
        }
        let can_queue = index.replay_blocker != Some(ReplayBlocker::DenyOnly) && review.check_author().is_ok();
        if let Some(request) = sync_request(index, review, verdict, namespaces).filter(|_| can_queue) {
            if !self.facts.has_turn {
                return Err(Need::Turn(Box::new(request.object)));
            }
            judgement.effects.push(Effect::EnqueueSync(Box::new(request)));
            judgement.decision = Decision::Deny(Denial::new(Fate::Queueable));
            return Ok(());
        }
        let fate = match self.queue_request(review, verdict)? {
            Ok(request) => {
                let releases = affected_releases(index, &request.target, &request.author, &request.step);
                judgement.effects.push(Effect::Enqueue(Box::new(request), releases));
                Fate::Queueable
            }
            Err(why) => {
                let record = blocked_record(index, review, verdict, &why, now);
                judgement.effects.extend(record.map(|record| Effect::Block(Box::new(record))));
                Fate::NotQueued(why)
            }
        };
        let pending_override = queueing::pending_override(index, review, verdict, now);
        let reversed = verdict.deciding().find_map(|hold| reversed_change(index, &hold.policy, review, now));
        let undoes_part_of = reversed.and_then(|change| rollbacks::left_behind(review, change));
        judgement.decision = Decision::Deny(Denial { pending_override, undoes_part_of, ..Denial::new(fate) });
        Ok(())
    }

    fn queue_request(&self, review: &Review, verdict: &Verdict) -> Result<Result<Request, NotQueued>, Need> {
        if review.dry_run {
            let is_deny_only = self.index.replay_blocker == Some(ReplayBlocker::DenyOnly);
            return Ok(Err(if is_deny_only {
                NotQueued::DenyOnly
            } else {
                NotQueued::Manager(KUSTOMIZE_CONTROLLER.into())
            }));
        }
        if let Err(why) = queueing::check(self.index, review, verdict, self.now) {
            return Ok(Err(why));
        }
        if !self.facts.has_turn {
            return Err(Need::Turn(Box::new(review.target.clone())));
        }
        let shape = self.facts.shape.clone().ok_or(Need::Shape)?;
        Ok(shape.map_err(NotQueued::Storage).and_then(|shape| queueing::queue_request(review, verdict, shape)))
    }
}
