//! A replica of the webhook: its watches, and the requests that it sends for `core`'s decisions. Every `await` is a
//! point at which anything else can happen, its own death included.

use std::{
    cell::{Cell, RefCell},
    collections::HashMap,
    rc::Rc,
    sync::Arc,
};

use chrono::TimeDelta;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use maint_core::{
    admission::replays,
    api::{MaintenanceRecord, MaintenanceRun, MaintenanceWindow, Phase, RunStatus, pacing::Wait, split_window_key},
    api_error::ErrorKind,
    change::{Call, Write},
    index::{
        Entry, Index,
        gates::{
            Alert, {self},
        },
    },
    lifecycle::{Lifecycle, Purpose, Request, TargetRead, is_announced_write},
    machine::RunState,
    policy::Policy,
    queue::{
        intake::withdrawal::RunUpdate,
        schedule::{
            readiness::{WaitReason, wait_reason},
            scheduler::{Scheduler, Task},
            slots::{
                Claim, {self},
            },
        },
    },
    release::PayloadSecrets,
    time::Time,
};
use serde_json::Value;

use super::{
    api::{Answer, Api, Event, error},
    history::{Shared, World},
    hooks,
    objects::{is_workload, value_of},
    promises::Replay,
    users::updated,
};

pub struct Replica {
    pub world: Shared,
    pub index: RefCell<Index>,
    /// Some while it takes itself for the leader.
    pub scheduler: RefCell<Option<Scheduler>>,
    pub wake_at: Cell<Time>,
    pub offset: Cell<TimeDelta>,
    /// The targets of the runs that it has made, as it saw them then.
    pub new_targets: RefCell<HashMap<String, Value>>,
    /// How much it has seen of the logs of windows, runs and records.
    seen: Cell<[usize; 3]>,
}

impl Replica {
    /// Starts with a list of each kind.
    pub fn start(world: &Shared) -> Rc<Self> {
        let api = &world.state.borrow().api;
        let mut index = Index::default();
        index.acts_only_as_named = true;
        index.put_namespace("shop".into(), ObjectMeta::default());
        api.windows.objects.values().for_each(|window| put_window(&mut index, window));
        api.runs.objects.values().for_each(|run| put_run(&mut index, run, api.now));
        api.records.objects.values().for_each(|record| index.records.put(record.clone(), true));
        Rc::new(Self {
            world: world.clone(),
            index: index.into(),
            scheduler: None.into(),
            wake_at: Cell::default(),
            offset: Cell::default(),
            new_targets: RefCell::default(),
            seen: [api.windows.log.len(), api.runs.log.len(), api.records.log.len()].into(),
        })
    }

    pub fn now(&self) -> Time {
        self.world.state.borrow().api.now + self.offset.get()
    }

    /// Takes in the events of windows, runs and records, up to the given times.
    pub fn watch(&self, [windows_until, runs_until, records_until]: [Time; 3]) {
        let (api, index) = (&self.world.state.borrow().api, &mut self.index.borrow_mut());
        let [mut windows, mut runs, mut records] = self.seen.get();
        for Event { object, is_deleted, .. } in
            api.records.log[records..].iter().take_while(|event| event.at <= records_until)
        {
            records += 1;
            if *is_deleted {
                index.records.delete(
                    &format!("shop/{}", object.metadata.name.as_ref().unwrap()),
                    object.metadata.uid.clone().unwrap(),
                );
            } else {
                index.records.put(object.clone(), false);
            }
        }
        for event in api.windows.log[windows..].iter().take_while(|event| event.at <= windows_until) {
            windows += 1;
            if event.is_deleted {
                index.windows.retain(|name| name != event.object.key());
                index.windows.publish();
            } else {
                put_window(index, &event.object);
            }
        }
        for event in api.runs.log[runs..].iter().take_while(|event| event.at <= runs_until) {
            runs += 1;
            if event.is_deleted {
                index.runs.delete(event.object.uid(), self.now());
            } else {
                put_run(index, &event.object, self.now());
            }
        }
        for (number, found) in api.overrides.iter().enumerate().skip(index.overrides.len()) {
            index.put_override(format!("shop/{number}"), found.clone());
            self.wake_at.take();
        }
        if self.seen.replace([windows, runs, records]) != [windows, runs, records] {
            self.wake_at.take();
        }
    }

    pub fn ask_gates(&self) {
        let (index, now) = (&mut self.index.borrow_mut(), self.now());
        let windows_version = index.windows.cluster_version();
        for (gate, good_until) in gates::to_ask(index.windows.catalog(), now) {
            if index.gates.get(&gate).and_then(|answer| answer.renew_at(windows_version, now)).is_some() {
                continue;
            }
            let alerts =
                match self.world.with(|world| world.trouble.clone().filter(|it| it.during.contains(&world.api.now))) {
                    Some(trouble) if trouble.is_outage => Err("down".to_owned()),
                    trouble => {
                        Ok(Vec::from_iter(trouble.map(|_| Alert { name: "Down".into(), namespace: None, since: None })))
                    }
                };
            index.put_gate_answer(gate, gates::Answer { asked_at: now, good_until, windows_version, alerts });
            self.wake_at.take();
            let is_held = |entry: &Arc<Entry>| matches!(wait_reason(index, entry, now), Some(WaitReason::Gate { .. }));
            if index.runs.unfinished().filter(|entry| entry.run.state() == RunState::Queued).any(is_held) {
                self.world.with(|world| world.promises.note("a gate held a run"));
            }
        }
    }

    pub async fn execute(&self, task: Task) -> Answer<Option<TimeDelta>> {
        match task {
            Task::Run { entry, is_due } => self.reconcile(&entry, is_due).await,
            Task::Window(window) => self.put_window(*window).await.map(|()| None),
        }
    }

    async fn reconcile(&self, entry: &Entry, is_due: bool) -> Answer<Option<TimeDelta>> {
        let mut run = entry.run.clone();
        if !entry.is_whole && entry.deleted_at.is_none() {
            match self.get_run(run.name()).await?.filter(|stored| stored.uid() == run.uid()) {
                Some(stored) if stored.version() == run.version() => run = stored,
                Some(newer) => return Ok(Some(self.remember(newer)).and(None)),
                None => {
                    self.index.borrow_mut().runs.delete(run.uid(), self.now());
                    return Ok(None);
                }
            }
        }
        let began = self.world.with(|world| (world.api.now, world.api.version));
        let remembered = self.new_targets.borrow_mut().remove(run.uid());
        let mut remembered = remembered.filter(|_| !is_due && run.state() == RunState::Queued);
        let payload = run.spec.kind.release().map(|release| release.payload.clone()).unwrap_or_default();
        let mut lifecycle = Lifecycle::new(run, true, is_due, self.now());
        loop {
            if !payload.is_empty() {
                self.world.with(World::interrupt);
            }
            let request = lifecycle.next(&self.index.borrow(), self.now());
            let replay = || Replay { run: lifecycle.run().clone(), began };
            match request {
                Request::Read(_) if let Some(copy) = remembered.take() => {
                    lifecycle.on_remembered(TargetRead::Found(Arc::new(copy), Arc::default()));
                }
                Request::Read(all) => {
                    for at in all {
                        lifecycle.on_read(at, self.read_object(&lifecycle.target(at).name).await);
                    }
                }
                Request::Write(all) => {
                    let replay = replay();
                    for (at, purpose, call) in all {
                        let (name, run) = (lifecycle.target(at).name.clone(), replay.run.clone());
                        let written = match call {
                            Call::Write(Write::Update { patch, .. }) if purpose == Purpose::Wake => {
                                self.world
                                    .write(move |World { api, .. }| {
                                        let live = api.hooks.objects.get_mut(&name).unwrap();
                                        *live = super::tools::patched(live.take(), &patch);
                                        Ok(live.clone())
                                    })
                                    .await
                            }
                            Call::Write(write) if run.release_objects().get(at).is_none_or(|it| it.is_applied()) => {
                                self.write(&name, purpose, write, replay.clone()).await
                            }
                            // It changes nothing, or the API server refuses it for a conflict.
                            Call::ApplyUnforced(manifest) => {
                                let fits = |live: &Value| {
                                    ["spec", "data"]
                                        .iter()
                                        .all(|part| manifest.get(part).is_none_or(|it| *it == live[part]))
                                };
                                let is_same = self.world.read(|api| api.targets.get(&name).is_some_and(fits)).await;
                                is_same
                                    .and_then(|is_same| if is_same { Ok(manifest) } else { error(ErrorKind::Conflict) })
                            }
                            call => {
                                self.world
                                    .write(move |world| hooks::carry_out(world, &run, &name, purpose, &call))
                                    .await
                            }
                        };
                        lifecycle.on_write(at, purpose, written);
                    }
                }
                Request::ReadPayload => {
                    let read = self.world.read(|api| api.payloads.get(&payload).cloned()).await;
                    lifecycle.on_payload(read.map(|main| Some(PayloadSecrets { main: main?, annexes: Vec::new() })));
                }
                Request::DeletePayload => {
                    let payload = payload.clone();
                    let deleted = self.world.write(move |world| Ok(world.api.payloads.remove(&payload))).await;
                    lifecycle.on_payload_settled(deleted.map(drop));
                }
                Request::KeepPayload { instead_of } => {
                    let own = payload.clone();
                    let kept = self.world.write(move |World { api, .. }| {
                        api.owned_payloads.insert(own);
                        let earlier = instead_of.and_then(|name| api.runs.objects.get(&name)?.spec.kind.release());
                        Ok(earlier.map(|release| api.payloads.remove(&release.payload)))
                    });
                    lifecycle.on_payload_settled(kept.await.map(drop));
                }
                Request::OwnPayload(owns) => {
                    let own = payload.clone();
                    let owned = self.world.write(move |World { api, .. }| {
                        Ok(if owns { api.owned_payloads.insert(own) } else { api.owned_payloads.remove(&own) })
                    });
                    drop(owned.await);
                }
                Request::List(listing) => {
                    let is_listed = |object: &&Value| object["kind"] == *listing.kind.kind;
                    let page = |api: &Api| serde_json::json!({"items": api.hooks.objects.values().filter(is_listed).collect::<Vec<_>>()});
                    let page = self.world.read(page).await;
                    lifecycle.on_list(*listing, page);
                }
                Request::ReadRun(name) => lifecycle.on_run(self.get_run(&name).await),
                Request::UpdateStatus(status) => lifecycle.on_status(self.put_status(replay(), *status).await),
                Request::TakeSlots(windows, claim) => lifecycle.on_slots(self.take_slots(&windows, &claim).await),
                Request::Record(records) => lifecycle.on_recorded(self.record(records).await),
                Request::UpdateSpec(run) => {
                    self.world
                        .with(|world| world.promises.note("a run was put on top of a change that was sent with it"));
                    return self.save_run(*run, None).await.map(|_| Some(TimeDelta::zero()));
                }
                Request::ReadServiceAccount { .. } => lifecycle.on_service_account(Ok(Some(String::new()))),
                Request::UnmarkReplicaSets(_) => {}
                Request::Done(result) => return result,
                other => unreachable!("{other:?}"),
            }
        }
    }

    async fn write(&self, name: &str, purpose: Purpose, write: Write, replay: Replay) -> Answer<Value> {
        let (clock, shared, name) = (self.now(), self.world.clone(), name.to_owned());
        let is_release = replay.run.spec.kind.is_release();
        self.world.with(|World { promises, setup, api, trouble, .. }| match purpose {
            Purpose::Replay if !is_release => promises.replay_sent(&replay, clock, trouble.as_ref(), setup, api),
            Purpose::Fence => promises.note("fence"),
            _ => {}
        });
        let offset = self.offset.get();
        let admitted = async move {
            shared.with(|world| admit(&replay.run, &name, purpose, &world.api, offset))?;
            shared.pass_other_webhooks(&name).await?;
            shared.with(|world| {
                let object = world.api.dry_run(&name, &write)?;
                if purpose == Purpose::DryRun {
                    return Ok(object);
                }
                let before = world.api.targets.get(&name).cloned();
                let stored = world.api.put_target(object);
                world.trace(|| format!("{purpose:?} of {}: {stored}", replay.run.name()));
                let World { promises, setup, api, .. } = world;
                if purpose == Purpose::Replay && before.is_some() {
                    api.hooks.assert_succeeded(&replay.run, Phase::Before);
                }
                let by = Some((&replay.run, purpose));
                promises.releases.stored(&name, before.as_ref().map(value_of), Some(value_of(&stored)), by);
                match (purpose, before) {
                    _ if is_release => {}
                    (Purpose::Replay, Some(before)) => promises.replay_landed(replay, &before, setup, api),
                    (Purpose::Rollback, Some(before)) => promises.rollback_landed(&replay.run, &before, &stored),
                    _ => {}
                }
                Ok(stored)
            })
        };
        self.world.send(admitted).await
    }

    async fn read_object(&self, name: &str) -> TargetRead {
        match self.world.read(|api| api.targets.get(name).or(api.hooks.objects.get(name)).cloned()).await {
            Ok(Some(live)) => TargetRead::Found(Arc::new(live), Arc::default()),
            Ok(None) => TargetRead::Gone,
            Err(error) => TargetRead::Failed(error),
        }
    }

    /// The start of a release is the status that records it.
    async fn put_status(&self, replay: Replay, status: RunStatus) -> Answer<MaintenanceRun> {
        let (run, clock) = (replay.run.clone(), self.now());
        let begins = run.spec.kind.is_release() && !run.facts().written && status.started_at.is_some();
        if begins {
            self.world.with(|World { promises, setup, api, trouble, .. }| {
                if run.starts_at_once() {
                    promises.sent_at_once(&run, clock, setup);
                } else {
                    promises.replay_sent(&replay, clock, trouble.as_ref(), setup, api);
                }
                promises.starting.insert(run.uid().to_owned() + run.version(), (replay, api.now));
            });
        }
        self.update_run(&run, RunUpdate::Status(Box::new(status))).await
    }

    pub async fn take_slots(&self, windows: &[Arc<Policy>], claim: &Claim) -> Answer<Option<Wait>> {
        for policy in windows {
            let mut known = self.index.borrow().windows.get(&policy.name).map(|window| window.as_ref().clone());
            loop {
                let take = |window| slots::take(window, policy, claim, &self.index.borrow(), self.now());
                let taken = match known.as_ref().map_or(Err(Wait::Edited), take) {
                    Ok(taken) => taken,
                    Err(wait) => return Ok(Some(wait)),
                };
                match self.put_window(taken).await {
                    Err(error) if error.is_stale() => {}
                    result => break result?,
                }
                known =
                    self.world.read(|api| api.windows.objects.get(split_window_key(&policy.name).1).cloned()).await?;
                if known.iter().flat_map(|window| window.pacing().slots).any(|slot| !slot.started) {
                    self.world.with(|world| world.promises.note("two leaders wanted one slot"));
                }
            }
        }
        for (_, name) in &claim.halts {
            let stored = self.world.read(|api| api.records.objects.get(name).cloned()).await?;
            let index = &mut self.index.borrow_mut();
            stored.into_iter().for_each(|record| index.records.put(record, false));
        }
        Ok(None)
    }

    async fn record(&self, records: Vec<MaintenanceRecord>) -> Answer<()> {
        for record in records {
            let stored = self.world.write(move |World { api, promises, .. }| {
                api.put_record(record).inspect(|stored| stored.halt().into_iter().for_each(|_| promises.halted(stored)))
            });
            let stored = stored.await?;
            self.index.borrow_mut().records.put(stored, false);
        }
        Ok(())
    }

    async fn put_window(&self, mut window: MaintenanceWindow) -> Answer<()> {
        let stored = self.world.write(move |world| {
            let stored = world.api.windows.objects.get(window.metadata.name.as_ref().unwrap());
            window.spec = stored.map(|stored| stored.spec.clone()).unwrap_or_default();
            let before = stored.map(MaintenanceWindow::pacing).unwrap_or_default();
            let stored = world.api.put_window(window)?;
            world.promises.pacing_changed(&stored, &before, &world.api);
            world.trace(|| format!("{:?}: {:?}", stored.metadata.name, stored.pacing()));
            Ok(stored)
        });
        let stored = stored.await?;
        self.index.borrow_mut().windows.refresh(stored);
        Ok(())
    }

    pub async fn get_run(&self, name: &str) -> Answer<Option<MaintenanceRun>> {
        self.world.read(|api: &Api| api.runs.objects.get(name).cloned()).await
    }

    pub async fn update_run(&self, run: &MaintenanceRun, update: RunUpdate) -> Answer<MaintenanceRun> {
        let run = updated(run, update);
        let is_deleted = self.index.borrow().runs.get(run.uid()).is_some_and(|entry| entry.deleted_at.is_some());
        if is_deleted { Ok(self.remember(run)) } else { self.save_run(run, None).await }
    }

    /// `image` is what the request asks for, if this write queues one.
    pub async fn save_run(&self, run: MaintenanceRun, image: Option<String>) -> Answer<MaintenanceRun> {
        let stored = self.world.write(move |world| {
            let starting = world.promises.starting.remove(&(run.uid().to_owned() + run.version()));
            let run = world.api.put_run(run)?;
            if let Some((replay, at)) = starting.filter(|_| run.facts().written) {
                world.promises.release_started(replay, at, &world.setup, &world.api);
            }
            world.trace(|| format!("{} {image:?}: {}", run.name(), serde_json::json!(run.status)));
            world.promises.run_changed(&run, false, &world.api);
            image.inspect(|image| world.promises.request_queued(&run, image));
            Ok(run)
        });
        Ok(self.remember(stored.await?))
    }

    fn remember(&self, run: MaintenanceRun) -> MaintenanceRun {
        let index = &mut self.index.borrow_mut();
        let catalog = index.windows.catalog().clone();
        index.runs.refresh(run.clone(), &catalog);
        self.wake_at.take();
        run
    }
}

fn put_window(index: &mut Index, window: &MaintenanceWindow) {
    let policy = index.windows.known_policy(window).unwrap_or_else(|| Arc::new(Policy::read(window)));
    index.windows.put(window.clone(), policy, false);
    index.windows.publish();
}

fn put_run(index: &mut Index, run: &MaintenanceRun, now: Time) {
    let entry = Entry::new(run.clone(), true, index.windows.catalog());
    index.runs.put(entry, false, now);
}

/// Whether admission takes the write for one that its run has announced. Its look at the windows is left out, so that
/// the controller's is tested. It may go by a copy of the run that is as old as `known`.
fn admit(known: &MaintenanceRun, name: &str, purpose: Purpose, api: &Api, offset: TimeDelta) -> Answer<()> {
    let stored = api.runs.objects.get(known.name()).filter(|stored| stored.uid() == known.uid());
    let is_fresh = purpose == Purpose::Replay && replays::is_fresh_attempt(known, api.now + offset);
    let (is_announced, run): (fn(&_, &_, &_) -> bool, _) = match purpose {
        Purpose::Replay | Purpose::Rollback if !is_workload(name) => return Ok(()),
        Purpose::Replay | Purpose::Rollback if known.spec.kind.is_release() => {
            (is_announced_write, stored.or(Some(known)))
        }
        Purpose::Replay => (replays::is_announced_replay, if is_fresh { Some(known) } else { stored }),
        Purpose::Rollback => (replays::is_announced_rollback, stored),
        _ => return Ok(()),
    };
    let target = known.object_targets().find(|target| target.name == name).unwrap();
    let is_admitted = run.is_some_and(|run| is_announced(run, target, &known.spec.author.username));
    if is_admitted { Ok(()) } else { error(ErrorKind::Held) }
}
