//! What a replica does with authors' requests.

use std::sync::Arc;

use chrono::TimeDelta;
use maint_core::{
    admission::{Caller, Cause, Effect, Facts, Judgement, Need, Reservation, judge},
    api::Author,
    index::naming::run_name,
    policy::Policy,
    queue::{
        intake::enqueue::{
            Next, Request, StoredRuns, {self},
        },
        schedule::slots::Claim,
    },
    review::Review,
    time::Time,
};

use super::{
    api::Answer,
    history::World,
    objects::{target, value_of, with_owner, with_value},
    replica::Replica,
};

impl Replica {
    /// An author's request, which goes no further if the windows would let it in with no run. An unknown caller only
    /// claims that there is one.
    pub async fn set_image(&self, name: &str, user: &str, image: String, caller: Caller) -> Option<()> {
        let (old, sent) = self.world.with(|world| (world.api.targets.get(name).cloned(), world.api.now));
        let (old, author) = (old?, Author { username: user.into(), ..Author::default() });
        let new = with_owner(with_value(old.clone(), &image), "kubectl-set", "Update", 0);
        let body = Review::body(&target(&old), &author, Some(&old), Some(&new));
        let mut review = Review::parse(&body).unwrap();
        review.manager = Some("kubectl-set".into());

        let (mut facts, now) =
            (Facts { shape: Some(Ok(Arc::default())), has_turn: true, ..Facts::default() }, self.now());
        let Judgement { verdict, effects, .. } = loop {
            let judged = judge(&self.index.borrow(), &review, caller, &facts, now);
            match judged {
                Ok(judgement) => break judgement,
                Err(Need::Author) => facts.is_author_named = Some(true),
                Err(Need::Slots(windows, claim)) => {
                    assert_eq!(caller, Caller::ApiServer, "an unknown caller asks for a slot");
                    facts.reservation = Some(self.reserve(windows, *claim).await.ok()?);
                }
                Err(other) => unreachable!("{other:?}"),
            }
        };
        let note = |what| self.world.with(|world| world.promises.note(what));
        if caller == Caller::Unknown {
            assert!(effects.is_empty(), "something is stored for an unknown caller");
            return verdict.denies().then(|| note("an unknown caller was denied"));
        }
        if effects.iter().any(|effect| matches!(effect, Effect::Enqueue(..) | Effect::Follow(_))) {
            self.judge_as_unnamed(&review, facts, now);
        }
        if verdict.holds.iter().any(|hold| hold.cause == Cause::Gate) {
            note("a gate held a direct change");
        }
        for effect in effects {
            match effect {
                Effect::Enqueue(request, _) => {
                    let deadline = sent + TimeDelta::seconds(8);
                    let mut presumed = enqueue::presumed_runs(&self.index.borrow(), &request, self.now());
                    while self.enqueue(&request, presumed.take(), &image, deadline).await.is_err()
                        && self.world.with(|world| world.api.now < deadline)
                    {}
                }
                Effect::Follow(run) => {
                    let run = self.save_run(*run, None).await.ok()?;
                    self.world.with(|World { api, promises, setup, .. }| {
                        if api.targets.get(name) == Some(&old) && api.now - sent < TimeDelta::seconds(10) {
                            promises.releases.stored(name, Some(value_of(&old)), Some(value_of(&new)), None);
                            api.put_target(new.clone());
                            promises.direct_change_landed(run, &old, sent, setup, api);
                        }
                    });
                }
                _ => {}
            }
        }
        Some(())
    }

    /// The same request, had `--replay-as` not named its author.
    fn judge_as_unnamed(&self, review: &Review, facts: Facts, now: Time) {
        let facts = Facts { is_author_named: Some(false), reservation: None, ..facts };
        match judge(&self.index.borrow(), review, Caller::ApiServer, &facts, now) {
            Ok(Judgement { effects, .. }) => {
                let has_run = effects.iter().any(|effect| matches!(effect, Effect::Enqueue(..) | Effect::Follow(_)));
                assert!(!has_run, "an author who is not named gets a run");
                self.world.with(|world| world.promises.note("an author who is not named got no run"));
            }
            Err(Need::Slots(_, claim)) => assert!(claim.slot.unfollowed, "an author who is not named is followed"),
            Err(other) => unreachable!("{other:?}"),
        }
    }

    /// Slots that are taken before a window refuses are left to lapse.
    pub async fn reserve(&self, windows: Vec<Arc<Policy>>, claim: Claim) -> Answer<Reservation> {
        for policy in &windows {
            if let Some(wait) = self.take_slots(std::slice::from_ref(policy), &claim).await? {
                return Ok(Reservation { claim, held: Vec::new(), refused: vec![(policy.name.clone(), wait)] });
            }
        }
        Ok(Reservation { claim, held: windows, refused: Vec::new() })
    }

    async fn read_runs(&self, request: &Request) -> Answer<StoredRuns> {
        let first = enqueue::first_number(&self.index.borrow(), &request.target);
        let mut names = enqueue::names_to_read(&self.index.borrow(), request, first);
        let mut stored = StoredRuns { runs: Vec::new(), free_number: first };
        while let Some(run) = self.get_run(&run_name(&request.target, stored.free_number)).await? {
            names.extend(stored.runs.pop().map(|earlier| earlier.name().to_owned()));
            stored.runs.push(run);
            stored.free_number += 1;
        }
        for name in names {
            stored.runs.extend(self.get_run(&name).await?);
        }
        Ok(stored)
    }

    async fn enqueue(
        &self,
        request: &Request,
        presumed: Option<StoredRuns>,
        image: &str,
        deadline: Time,
    ) -> Answer<()> {
        let mut stored = match presumed {
            Some(presumed) => presumed,
            None => self.read_runs(request).await?,
        };
        let run = loop {
            if self.world.with(|world| world.api.now > deadline) {
                return Ok(());
            }
            let next = enqueue::next(request, &stored, &self.index.borrow(), self.now());
            match next {
                Next::Update(at, update) => stored.runs[at] = self.update_run(&stored.runs[at], update).await?,
                Next::Store(mut run) => {
                    run.metadata.generation = run.metadata.generation.map(|n| n + 1);
                    break self.save_run(*run, Some(image.to_owned())).await?;
                }
                Next::Queued(_) => return Ok(()),
                other => unreachable!("{other:?}"),
            }
        };
        // The controller must make up for whichever of these fails.
        let replaced = stored.runs.iter().find(|old| run.spec.replaces.as_ref().is_some_and(|r| r.run == old.name()));
        if let Some(replaced) = replaced.filter(|old| old.progress().outcome.is_none()) {
            drop(self.update_run(replaced, enqueue::superseded(replaced, &run, self.now())).await);
        }
        if run.status.is_none() {
            self.new_targets.borrow_mut().insert(run.uid().to_owned(), request.old.clone());
            drop(self.update_run(&run, enqueue::first_status(&run, None)).await);
        }
        Ok(())
    }
}
