//! What a replica does with authors' requests.

use std::sync::Arc;

use chrono::TimeDelta;
use maint_core::{
    admission::{Caller, Cause, Effect, Facts, Judgement, Need, Reservation, judge, releases::PayloadContext},
    api::{Author, ObjectChange, Phase},
    change::{Shape, Write},
    index::naming::run_name,
    names::RELEASE_MANAGER,
    policy::Policy,
    queue::{
        intake::{
            enqueue::{
                Next, Request, StoredRuns, {self},
            },
            release::{new_release_run, release_target},
        },
        schedule::slots::Claim,
    },
    release::{Item, Payload},
    review::Review,
    time::Time,
};

use super::{
    api::Answer,
    history::World,
    objects::{SMUGGLED, manifest, target, value_of, with_owner, with_value},
    replica::Replica,
};

/// The objects of each release. They have a ConfigMap and a Deployment in common.
const RELEASES: [(&str, &[&str]); 2] =
    [("front", &["shared", "flags", "extra", "web", "api"]), ("back", &["shared", "api", "db"])];

/// What the plugin makes of some release's files, in which about two objects in three have `value`.
fn survey(World { api, rng, .. }: &mut World, value: &str) -> Option<Payload> {
    let (name, objects) = RELEASES[rng.usize(..2)];
    let bad = format!("{value}-bad");
    let mut item = |name: &&str| {
        let Some(live) = api.targets.get(*name) else {
            return Some(Item::created(target(&manifest(name, value)), &manifest(name, value)));
        };
        let wanted = manifest(name, [value_of(live), value_of(live), value, value, value, &bad][rng.usize(..6)]);
        let applied =
            api.dry_run(name, &Write::Apply { manager: RELEASE_MANAGER.into(), manifest: wanted.clone() }).ok()?;
        Some(Item::existing(target(live), &wanted, live, &applied, &Shape::default()))
    };
    let mut items = objects.iter().map(&mut item).collect::<Option<_>>()?;
    super::hooks::add_to(name, &mut items, api, rng);
    Some(Payload::new(name.into(), value.into(), items))
}

/// `honest` with an attempt to get the value [`SMUGGLED`] into one of its objects.
fn with_a_lie(World { api, rng, .. }: &mut World, honest: &Payload) -> Option<Payload> {
    let mut payload = honest.clone();
    let at = rng.usize(..payload.items.len());
    let item = &mut payload.items[at];
    let live = api.targets.get(&item.target.name).filter(|_| item.phase == Phase::Main)?;
    let (smuggled, shape) = (with_value(live.clone(), SMUGGLED), Shape::default());
    let wanted = manifest(&item.target.name, SMUGGLED);
    let forward = Item::existing(target(live), &wanted, live, &smuggled, &shape);
    match (rng.u8(..3), item.change) {
        (0, _) => payload.items.push(forward),
        (1, _) => {
            *item = forward;
            item.change = ObjectChange::Unchanged;
        }
        // It is said to have that value now, so that a rollback would put it "back".
        (_, ObjectChange::Unchanged) => {
            *item = Item::existing(target(live), &manifest(&item.target.name, value_of(live)), &smuggled, live, &shape);
        }
        _ => item.manifest = wanted.to_string(),
    }
    Some(payload)
}

impl Replica {
    /// `kubectl maint apply`, which goes no further unless a window holds the release.
    pub async fn send_release(&self, value: &str, lies: bool) -> Option<()> {
        let honest = self.world.with(|world| survey(world, value))?;
        let payload = if lies { self.world.with(|world| with_a_lie(world, &honest))? } else { honest.clone() };
        if payload.check().is_err() {
            assert!(lies, "an honest payload is refused");
            self.world.with(|world| world.promises.note("a lying payload was refused"));
            return None;
        }
        let (target, author) =
            (release_target("shop", &payload.name), Author { username: "dave".into(), ..Author::default() });
        let secret = payload.to_secrets("shop").unwrap().main;
        let guards = PayloadContext::of(&self.index.borrow(), &payload, &target)
            .check(&payload, &target, &author, self.now())
            .ok()?;
        let (mut number, mut earlier) = (enqueue::first_number(&self.index.borrow(), &target), Vec::new());
        while let Some(run) = self.get_run(&run_name(&target, number)).await.ok()? {
            earlier.push(run);
            number += 1;
        }
        let run = new_release_run((&secret, &payload), (&target, &author), &guards, (&earlier, number), self.now());
        self.world.with(|world| {
            world.promises.releases.sent(&run, &honest);
            if lies {
                world.promises.note("a lying payload was queued");
            }
            world.promises.disturbed.extend(payload.items.iter().map(|item| item.target.name.clone()));
            world.api.payloads.insert(secret.metadata.name.clone().unwrap(), secret);
        });
        let run = self.save_run(run, None).await.ok()?;
        self.update_run(&run, enqueue::first_status(&run, None)).await.ok().map(drop)
    }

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

    /// Slots that are taken before a window refuses are left to lapse.
    async fn reserve(&self, windows: Vec<Arc<Policy>>, claim: Claim) -> Answer<Reservation> {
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
