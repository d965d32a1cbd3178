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
    Policy, Review,
    admission::judging,
    api_error::ErrorKind,
    change::{Shape, Write},
    machine::RunState,
    pacing::Wait,
    queue::{
        enqueue::{self, Next, Request, StoredRuns},
        gates::{self, Alert},
        index::{Entry, Index},
        readiness::{WaitReason, wait_reason},
        reconcile::{Action, Purpose, Reconciler, TargetRead},
        run_name,
        scheduler::{Scheduler, Task},
        slots::{self, Claim},
        withdrawal::RunUpdate,
    },
    resources::{Author, Labels, MaintenanceRun, MaintenanceWindow},
    time::Time,
};
use serde_json::Value;

use super::{
    api::{Answer, Api, error},
    history::{Shared, World},
    promises::Replay,
    users::target,
};

pub struct Replica {
    pub world: Shared,
    pub index: RefCell<Index>,
    /// Some while it takes itself for the leader.
    pub scheduler: RefCell<Option<Scheduler>>,
    pub wake_at: Cell<Time>,
    pub offset: Cell<TimeDelta>,
    /// The targets of the runs that it has made, as it saw them then.
    new_targets: RefCell<HashMap<String, Value>>,
    /// How much it has seen of the logs of windows and of runs.
    seen: Cell<(usize, usize)>,
}

impl Replica {
    /// Starts with a list of each kind.
    pub fn start(world: &Shared) -> Rc<Self> {
        let api = &world.state.borrow().api;
        let mut index = Index::default();
        index.put_namespace("shop".into(), ObjectMeta::default());
        api.windows.objects.values().for_each(|window| put_window(&mut index, window));
        api.runs.objects.values().for_each(|run| put_run(&mut index, run, api.now));
        Rc::new(Self {
            world: world.clone(),
            index: index.into(),
            scheduler: None.into(),
            wake_at: Cell::default(),
            offset: Cell::default(),
            new_targets: RefCell::default(),
            seen: (api.windows.log.len(), api.runs.log.len()).into(),
        })
    }

    pub fn now(&self) -> Time {
        self.world.state.borrow().api.now + self.offset.get()
    }

    /// Takes in the events of windows, and those of runs, up to the given times.
    pub fn watch(&self, windows_until: Time, runs_until: Time) {
        let (api, index) = (&self.world.state.borrow().api, &mut self.index.borrow_mut());
        let (mut windows, mut runs) = self.seen.get();
        for event in api.windows.log[windows..].iter().take_while(|event| event.at <= windows_until) {
            windows += 1;
            if event.is_deleted {
                index.windows.retain(|name| Some(name) != event.object.metadata.name.as_deref());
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
        if self.seen.replace((windows, runs)) != (windows, runs) {
            self.wake_at.take();
        }
    }

    pub fn ask_gates(&self) {
        let (index, now) = (&mut self.index.borrow_mut(), self.now());
        let windows_version = index.windows.version();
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
        let mut reconciler = Reconciler::new(run, true, is_due, self.now());
        loop {
            let action = reconciler.next(&self.index.borrow(), self.now());
            let run = reconciler.run();
            match action {
                Action::ReadTarget if let Some(copy) = remembered.take() => {
                    reconciler.on_remembered_target(TargetRead::Found(Arc::new(copy), Arc::default()));
                }
                Action::ReadTarget => {
                    let read = self.world.read(|api| api.targets.get(&run.spec.target.name).cloned()).await;
                    reconciler.on_target(match read {
                        Ok(Some(live)) => TargetRead::Found(Arc::new(live), Arc::default()),
                        Ok(None) => TargetRead::Gone,
                        Err(error) => TargetRead::Failed(error),
                    });
                }
                Action::WriteTarget(purpose, write) => {
                    let written = self.write_target(purpose, write, Replay { run: run.clone(), began }).await;
                    reconciler.on_write(purpose, written);
                }
                Action::ReadRun(name) => reconciler.on_run(self.get_run(&name).await),
                Action::UpdateStatus(status) => {
                    let stored = self.update_run(run, RunUpdate::Status(status)).await;
                    reconciler.on_status(stored);
                }
                Action::TakeSlots(windows, claim) => reconciler.on_slots(self.take_slots(&windows, &claim).await),
                Action::UnmarkReplicaSets(_) => {}
                Action::ReadServiceAccount { .. } => unreachable!("the authors are people"),
                Action::Done(result) => return result,
            }
        }
    }

    /// Admission's own look at the window is left out, so that the controller's is tested.
    async fn write_target(&self, purpose: Purpose, write: Write, replay: Replay) -> Answer<Value> {
        let Write::Update { object, .. } = write else { unreachable!("the authors send edits") };
        let (clock, shared) = (self.now(), self.world.clone());
        self.world.with(|World { promises, setup, api, trouble, .. }| match purpose {
            Purpose::Replay => promises.replay_sent(&replay, clock, trouble.as_ref(), setup, api),
            Purpose::Fence => promises.note("fence"),
            _ => {}
        });
        // Admission may go by a copy of the run that is as old as this one.
        let (offset, known) = (self.offset.get(), replay.run.clone());
        let admitted = async move {
            let (run, target) = (&replay.run, &replay.run.spec.target);
            shared.with(|world| {
                let stored = world.api.runs.objects.get(run.name()).filter(|stored| stored.uid() == run.uid());
                let is_fresh = purpose == Purpose::Replay && judging::is_fresh_attempt(&known, world.api.now + offset);
                let stored = if is_fresh { Some(&known) } else { stored };
                let is_announced = match purpose {
                    Purpose::Replay => judging::is_announced_replay,
                    Purpose::Rollback => judging::is_announced_rollback,
                    _ => return Ok(()),
                };
                let is_admitted = stored.is_some_and(|stored| is_announced(stored, target, &run.spec.author.username));
                if is_admitted { Ok(()) } else { error(ErrorKind::Held) }
            })?;
            shared.pass_other_webhooks(&target.name).await?;
            shared.with(|world| {
                if purpose == Purpose::DryRun {
                    return Ok(object);
                }
                let before = world.api.targets.get(&replay.run.spec.target.name).cloned();
                let stored = world.api.put_target(object)?;
                world.trace(|| format!("{purpose:?} of {}: {stored}", replay.run.name()));
                match (purpose, before) {
                    (Purpose::Replay, Some(before)) => {
                        world.promises.replay_landed(replay, &before, &world.setup, &world.api)
                    }
                    (Purpose::Rollback, Some(before)) => world.promises.rollback_landed(&replay.run, &before, &stored),
                    _ => {}
                }
                Ok(stored)
            })
        };
        self.world.send(admitted).await
    }

    async fn take_slots(&self, windows: &[Arc<Policy>], claim: &Claim) -> Answer<Option<Wait>> {
        for policy in windows {
            let mut known = self.index.borrow().windows.get(&policy.name).map(|window| window.as_ref().clone());
            loop {
                let take = |window| slots::take(window, policy, claim, &self.index.borrow(), self.now());
                let taken = match known.as_ref().map_or(Err(Wait::Slot), take) {
                    Ok(taken) => taken,
                    Err(wait) => return Ok(Some(wait)),
                };
                match self.put_window(taken).await {
                    Err(error) if error.is_stale() => {}
                    result => break result?,
                }
                known = self.world.read(|api| api.windows.objects.get(&policy.name).cloned()).await?;
                if known.iter().flat_map(|window| window.pacing().slots).any(|slot| !slot.started) {
                    self.world.with(|world| world.promises.note("two leaders wanted one slot"));
                }
            }
        }
        Ok(None)
    }

    async fn put_window(&self, mut window: MaintenanceWindow) -> Answer<()> {
        let stored = self.world.write(move |world| {
            let stored = world.api.windows.objects.get(window.metadata.name.as_ref().unwrap());
            window.spec = stored.map(|stored| stored.spec.clone()).unwrap_or_default();
            let stored = world.api.put_window(window)?;
            world.trace(|| format!("{:?}: {:?}", stored.metadata.name, stored.pacing()));
            Ok(stored)
        });
        let stored = stored.await?;
        self.index.borrow_mut().windows.refresh(stored);
        Ok(())
    }

    async fn get_run(&self, name: &str) -> Answer<Option<MaintenanceRun>> {
        self.world.read(|api: &Api| api.runs.objects.get(name).cloned()).await
    }

    async fn update_run(&self, run: &MaintenanceRun, update: RunUpdate) -> Answer<MaintenanceRun> {
        let mut run = run.clone();
        match update {
            RunUpdate::Status(status) => run.status = Some(*status),
            RunUpdate::Patch(patch) => {
                let added: Labels = serde_json::from_value(patch["metadata"]["annotations"].clone()).unwrap();
                run.metadata.annotations.get_or_insert_default().extend(added);
            }
        }
        let is_deleted = self.index.borrow().runs.get(run.uid()).is_some_and(|entry| entry.deleted_at.is_some());
        if is_deleted { Ok(self.remember(run)) } else { self.save_run(run, None).await }
    }

    /// `image` is what the request asks for, if this write queues one.
    async fn save_run(&self, run: MaintenanceRun, image: Option<String>) -> Answer<MaintenanceRun> {
        let stored = self.world.write(move |world| {
            let run = world.api.put_run(run)?;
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

    /// An author's request, which goes no further if the windows would let it in.
    pub async fn set_image(&self, name: &str, user: &str, image: String) -> Option<()> {
        let (old, deadline) =
            self.world.with(|world| (world.api.targets.get(name).cloned(), world.api.now + TimeDelta::seconds(8)));
        let (old, author) = (old?, Author { username: user.into(), ..Author::default() });
        let mut new = old.clone();
        new["spec"]["template"] = image.as_str().into();
        let body = Review::body(&target(name), &author, Some(&old), Some(&new));
        let mut review = Review::parse(&body).unwrap();
        review.manager = Some("kubectl-set".into());
        let request = {
            let index = self.index.borrow();
            let guards = index.windows.catalog().guards(&review, &Default::default());
            let verdict =
                Some(judging::judge(&index, &review, guards, self.now())).filter(|verdict| verdict.denies())?;
            judging::queue_request(&review, &verdict, Arc::<Shape>::default()).unwrap()
        };
        let mut presumed = enqueue::presumed_runs(&self.index.borrow(), &request, self.now());
        while self.enqueue(&request, presumed.take(), &image, deadline).await.is_err()
            && self.world.with(|world| world.api.now < deadline)
        {}
        Some(())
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

fn put_window(index: &mut Index, window: &MaintenanceWindow) {
    let policy = index.windows.known_policy(window).unwrap_or_else(|| Arc::new(Policy::read(window)));
    index.windows.put(window.clone(), policy, false);
    index.windows.publish();
}

fn put_run(index: &mut Index, run: &MaintenanceRun, now: Time) {
    let entry = Entry::new(run.clone(), true, index.windows.catalog());
    index.runs.put(entry, false, now);
}
