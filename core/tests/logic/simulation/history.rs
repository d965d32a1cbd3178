//! Plays one history: picks what happens next, and which requests fail.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeSet,
    future::poll_fn,
    pin::Pin,
    rc::Rc,
    sync::Arc,
    task::{Context, Poll, Waker},
};

use chrono::TimeDelta;
use fastrand::Rng;
use maint_core::{
    admission::Caller,
    api::MaintenanceRun,
    api_error::ErrorKind,
    queue::schedule::{scheduler::Scheduler, window_status::Enforcement},
    time::Time,
};
use serde_json::json;

use super::{
    api::{Answer, Api, error},
    hooks::LEAVES,
    notices::all_are_told,
    objects::{SETTINGS, TARGETS, manifest, value_of, with_owner},
    promises::Promises,
    replica::Replica,
    second,
    senders::Files,
    tools::{Pass, Replicas, Sync},
    users::{
        Incident, Setup, Trouble, {self},
    },
};

/// After this second there are no more faults and one leader. A broken target stays broken for longer.
pub const CALM_FROM: i64 = 45;
/// Every run must have ended by this second.
const ENDS_BY: i64 = 2000;
/// The most that a watch is behind. A replica that has heard nothing for longer stops working.
const LONGEST_LAG: TimeDelta = TimeDelta::seconds(5);
/// The API server gives up on a write after this long.
const LONGEST_WRITE: TimeDelta = TimeDelta::seconds(10);

pub struct World {
    pub api: Api,
    pub setup: Setup,
    pub promises: Promises,
    pub rng: Rng,
    /// The target for which another webhook fails, and whether it stalls first.
    pub broken: Option<(&'static str, bool)>,
    pub trouble: Option<Trouble>,
    /// Those that were last sent.
    pub files: Option<Files>,
    pub syncs: Vec<Sync>,
    /// Faults in a thousand requests.
    fault_rate: u32,
    pub interruptions: u8,
    is_traced: bool,
}

/// Work that is under way. It dies with its owner; the API server's own work has none.
struct Job {
    owner: Option<usize>,
    future: Pin<Box<dyn Future<Output = ()>>>,
    not_before: Time,
}

#[derive(Clone)]
pub struct Shared {
    pub state: Rc<RefCell<World>>,
    spawned: Rc<RefCell<Vec<Job>>>,
    /// Set by the job that is being polled, if it has nothing to do for a while.
    sleeps_until: Rc<Cell<Time>>,
}

impl World {
    pub fn trace(&self, what: impl FnOnce() -> String) {
        if self.is_traced {
            println!("{:8.3} v{} {}", (self.api.now - second(0)).as_seconds_f64(), self.api.version, what());
        }
    }

    /// Now and then somebody does something between two requests of a release.
    pub fn interrupt(&mut self) {
        if self.interruptions > 0 && self.rng.u8(..12) == 0 {
            self.interruptions -= 1;
            let (incident, name) = users::interruption(&mut self.rng);
            self.trace(|| format!("{incident:?} {name}"));
            users::cause(self, incident, name);
        }
    }

    fn has_fault(&mut self) -> bool {
        self.rng.u32(..1000) < self.fault_rate
    }

    /// When a request that is sent now goes on: at once, as a rule.
    fn after_delay(&mut self) -> Time {
        self.api.now + if self.has_fault() { TimeDelta::milliseconds(self.rng.i64(0..6000)) } else { TimeDelta::zero() }
    }
}

impl Shared {
    pub fn with<T>(&self, act: impl FnOnce(&mut World) -> T) -> T {
        act(&mut self.state.borrow_mut())
    }

    fn spawn(&self, owner: Option<usize>, future: impl Future<Output = ()> + 'static) {
        self.spawned.borrow_mut().push(Job { owner, future: Box::pin(future), not_before: Time::default() });
    }

    async fn sleep_until(&self, time: Time) {
        self.sleeps_until.set(time);
        let mut has_slept = false;
        poll_fn(|_| if std::mem::replace(&mut has_slept, true) { Poll::Ready(()) } else { Poll::Pending }).await;
    }

    /// The answer may be stale by the time that it arrives.
    pub async fn read<T>(&self, read: impl FnOnce(&Api) -> T) -> Answer<T> {
        let answer =
            self.with(|world| if world.has_fault() { error(ErrorKind::Unavailable) } else { Ok(read(&world.api)) });
        self.sleep_until(self.with(World::after_delay)).await;
        answer
    }

    pub async fn write<T: 'static>(&self, write: impl FnOnce(&mut World) -> Answer<T> + 'static) -> Answer<T> {
        let shared = self.clone();
        self.send(async move { shared.with(write) }).await
    }

    /// The API server carries a request out also if its sender dies or stops waiting.
    pub async fn send<T: 'static>(&self, request: impl Future<Output = Answer<T>> + 'static) -> Answer<T> {
        let (answer, shared) = (Rc::new(Cell::new(None)), self.clone());
        let (sent, arrives, is_lost) = self.with(|world| (world.api.now, world.after_delay(), world.has_fault()));
        let reply = answer.clone();
        self.spawn(None, async move {
            shared.sleep_until(arrives).await;
            let is_late = shared.with(|world| world.api.now - sent > LONGEST_WRITE || world.has_fault());
            let result = if is_late { error(ErrorKind::TimedOut) } else { request.await };
            if result.is_ok() && Rc::strong_count(&reply) == 1 {
                shared.with(|world| world.promises.note("a write outlived its sender"));
            }
            reply.set(Some(result));
        });
        loop {
            self.sleep_until(if is_lost { sent } else { arrives.max(self.with(|world| world.api.now)) }).await;
            match answer.take() {
                _ if is_lost => return error(ErrorKind::Unknown),
                Some(answer) => return answer,
                None if self.with(|world| world.api.now > arrives) => self.sleep_until(self.soon()).await,
                None => self.with(|world| world.api.now += TimeDelta::milliseconds(20)),
            }
        }
    }

    fn soon(&self) -> Time {
        self.with(|world| world.api.now + TimeDelta::seconds(1))
    }

    pub async fn pass_other_webhooks(&self, target: &str) -> Answer<()> {
        let (now, delayed, broken) = self.with(|world| (world.api.now, world.after_delay(), world.broken));
        match broken.filter(|(name, _)| *name == target) {
            None => self.sleep_until(delayed).await,
            Some((_, false)) => return error(ErrorKind::WebhookFailed),
            Some((_, true)) => self.sleep_until(now + LONGEST_WRITE + TimeDelta::seconds(1)).await,
        }
        if self.with(|world| world.api.now - now > LONGEST_WRITE) { error(ErrorKind::TimedOut) } else { Ok(()) }
    }
}

pub struct History {
    pub world: Shared,
    replicas: [Rc<Replica>; 2],
    jobs: Vec<Job>,
    /// For the tools, whose passes outlast a replica.
    reachable: Replicas,
    script: Vec<(Time, Incident)>,
    requests: u32,
    enforcement: Arc<Enforcement>,
}

/// Gives the notable things that happened.
pub fn play(seed: u64, is_traced: bool) -> BTreeSet<String> {
    let mut history = History::new(seed, is_traced, |_, _, _| {});
    history.play_until("the faults end", |world| world.api.now >= second(CALM_FROM));
    history.calm_down();
    let last = history.script.first().map_or(second(0), |(at, _)| *at + TimeDelta::seconds(20));
    history.play_until("everything is sent", |world| world.api.now >= last);
    history.play_until("the runs beside a broken one end", |world| {
        let mut unfinished = world.api.runs.objects.values().filter(|run| run.progress().outcome.is_none());
        let is_broken =
            |run: &MaintenanceRun| run.object_targets().any(|it| world.broken.is_some_and(|(name, _)| name == it.name));
        // A release that waits may have others behind it. One that has begun ends all the same.
        let is_waiting = |run: &&MaintenanceRun| run.spec.kind.is_release() && !run.facts().written;
        let has_queue = unfinished.clone().filter(is_waiting).any(is_broken);
        unfinished.all(|run| {
            if run.facts().written {
                is_broken(run) && !run.spec.kind.is_release()
            } else {
                has_queue || is_broken(run)
            }
        })
    });
    history.world.with(|world| {
        let runs = || world.api.runs.objects.values().map(|run| run.progress());
        let is_passed = |sequence| runs().any(|later| later.sequence > sequence && later.started_at.is_some());
        world.interruptions = 0;
        if world.broken.take().is_some() && runs().any(|run| run.outcome.is_none() && is_passed(run.sequence)) {
            world.promises.note("a run passed a broken one");
        }
    });
    history.play_until("every run ends and every slot is freed", |World { api, .. }| {
        api.runs.objects.values().all(|run| run.progress().outcome.is_some())
            && api.windows.objects.values().all(|window| window.pacing().slots.is_empty())
    });
    history.play_until("every end is told", |world| !world.setup.windows[0].notifies || all_are_told(&world.api));
    history.world.with(|world| {
        world.promises.at_the_end(&world.setup, &world.api);
        std::mem::take(&mut world.promises.happened)
    })
}

impl History {
    pub fn new(seed: u64, is_traced: bool, adapt: fn(&mut Setup, &mut Vec<(Time, Incident)>, &mut Rng)) -> Self {
        let mut rng = Rng::with_seed(seed);
        let (mut setup, mut script, fault_rate) =
            (Setup::draw(&mut rng), users::script(&mut rng), [0, 20, 60][rng.usize(..3)]);
        adapt(&mut setup, &mut script, &mut rng);
        let mut api = Api { now: second(5), ..Api::default() };
        for name in TARGETS.iter().chain(&SETTINGS[..2]) {
            let mut object = api.put_target(with_owner(manifest(name, "v0"), "kubectl", "Apply", 0));
            object.get_mut("status").into_iter().for_each(|status| status["updatedReplicas"] = 1.into());
            api.put_target(object);
        }
        setup.windows.iter().for_each(|window| drop(api.put_window(window.manifest())));
        if rng.u8(..4) == 0 {
            api.hooks.objects.insert("reader".into(), json!({"kind": "Pod", "metadata": {"name": "reader"}, "spec": {"volumes": [{"configMap": {"name": LEAVES}}]}}));
        }
        let (leaders, interruptions) = (rng.usize(1..=2), rng.u8(..4));
        let state = World {
            api,
            setup,
            promises: Promises::default(),
            rng,
            broken: None,
            trouble: None,
            files: None,
            syncs: Vec::new(),
            fault_rate,
            interruptions,
            is_traced,
        };
        let world = Shared { state: Rc::new(state.into()), spawned: Rc::default(), sleeps_until: Rc::default() };
        let replicas = [(); 2].map(|()| Replica::start(&world));
        replicas.iter().take(leaders).for_each(|replica| *replica.scheduler.borrow_mut() = Some(Scheduler::default()));
        world.with(|world| world.api.post.outbox.collect(&replicas[0].index.borrow(), world.api.now));
        Self {
            reachable: Rc::new(replicas.clone().into()),
            world,
            replicas,
            jobs: Vec::new(),
            script,
            requests: 0,
            enforcement: Arc::default(),
        }
    }

    pub fn calm_down(&mut self) {
        self.world.with(|world| world.fault_rate = 0);
        self.world.with(users::mend_windows);
        self.restart(1, false);
        self.replicas[0].scheduler.borrow_mut().get_or_insert_default();
    }

    pub fn play_until(&mut self, what: &str, is_reached: impl Fn(&World) -> bool) {
        for steps in 0.. {
            let is_quiet = self.jobs.iter().all(|job| job.owner.is_some());
            let is_storm = self.world.with(|world| world.api.now < second(CALM_FROM + 5));
            if (is_quiet || is_storm) && is_reached(&self.world.state.borrow()) {
                return;
            }
            assert!(self.now() < second(ENDS_BY) && steps < 100_000, "it never comes about that {what}");
            self.step();
        }
    }

    fn now(&self) -> Time {
        self.world.with(|world| world.api.now)
    }

    fn draw(&self, below: usize) -> usize {
        self.world.with(|world| world.rng.usize(..below))
    }

    fn step(&mut self) {
        let now = self.now();
        if let Some((_, incident)) = self.script.pop_if(|(at, _)| *at <= now) {
            self.cause(incident);
        }
        if self.draw(4) == 0 && self.world.with(World::has_fault) {
            self.upset_replica();
        }
        self.jobs.append(&mut self.world.spawned.borrow_mut());
        let ready: Vec<usize> = (0..self.jobs.len()).filter(|at| self.jobs[*at].not_before <= now).collect();
        if ready.is_empty() || self.draw(8) == 0 {
            let first = self.draw(2);
            [first, 1 - first].into_iter().for_each(|at| self.watch_and_plan(at));
            if ready.is_empty() && self.world.spawned.borrow().is_empty() {
                self.pass_time();
                self.notify(first);
                self.start_passes();
            }
        } else {
            let at = ready[self.draw(ready.len())];
            match self.jobs[at].future.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
                Poll::Ready(()) => drop(self.jobs.swap_remove(at)),
                Poll::Pending => self.jobs[at].not_before = self.world.sleeps_until.take(),
            }
        }
    }

    fn cause(&mut self, incident: Incident) {
        let name = TARGETS[self.draw(TARGETS.len())];
        self.world.with(|world| world.trace(|| format!("{incident:?} {name}")));
        if let Incident::Commit = incident {
            self.requests += 1;
            let values = [
                format!("c{}", self.requests),
                format!("c{}", self.requests),
                format!("c{}-bad", self.requests),
                "v0".into(),
            ];
            let (value, at) = (values[self.draw(4)].clone(), self.draw(TARGETS.len()));
            return self.world.with(|world| world.syncs[at].commit = value);
        }
        if let Incident::Release(sender, senders) = incident {
            for _ in 0..senders {
                self.requests += 1;
                let (at, value) = (self.draw(2), format!("r{}", self.requests));
                let replica = self.replicas[at].clone();
                self.world.spawn(Some(at), async move {
                    replica.send_release(sender, &value).await;
                });
            }
            return;
        }
        let Incident::SetImage(authors) = incident else {
            return self.world.with(|world| users::cause(world, incident, name));
        };
        for _ in 0..authors {
            self.requests += 1;
            let (at, user, image) =
                (self.draw(2), ["alice", "bob", "carol"][self.draw(3)], format!("v{}", self.requests));
            let caller = if self.draw(10) == 0 { Caller::Unknown } else { Caller::ApiServer };
            let replica = self.replicas[at].clone();
            self.world.spawn(Some(at), async move {
                replica.set_image(name, user, image, caller).await;
            });
        }
    }

    /// A tool that has been woken comes soon, and any that is behind tries again now and then.
    fn start_passes(&self) {
        for at in 0..self.world.with(|world| world.syncs.len()) {
            let is_due = self.world.with(|world| {
                let (sync, chance) = (&world.syncs[at], world.rng.u8(..4));
                !sync.is_busy && if sync.is_asked(world) { chance > 0 } else { chance == 0 && sync.is_behind(world) }
            });
            if is_due {
                self.world.spawn(None, Pass::new(&self.world, &self.reachable, at).run());
            }
        }
    }

    fn upset_replica(&mut self) {
        let at = self.draw(2);
        if self.draw(3) == 0 {
            let skew = self.world.with(|world| world.setup.skew);
            self.replicas[at].offset.set(skew * (self.draw(3) as i32 - 1));
        } else {
            self.restart(at, self.draw(4) > 0);
        }
    }

    fn restart(&mut self, at: usize, leads: bool) {
        self.world.with(|world| world.trace(|| format!("replica {at} restarts; leads: {leads}")));
        self.jobs.append(&mut self.world.spawned.borrow_mut());
        self.jobs.retain(|job| job.owner != Some(at));
        self.replicas[at] = Replica::start(&self.world);
        self.reachable.replace(self.replicas.clone());
        *self.replicas[at].scheduler.borrow_mut() = leads.then(Scheduler::default);
    }

    fn watch_and_plan(&self, at: usize) {
        let (replica, now) = (&self.replicas[at], self.now());
        let until = || if self.world.with(|world| (0..5).any(|_| world.has_fault())) { now - LONGEST_LAG } else { now };
        // One replica always learns of halts late.
        replica.watch([until(), until(), if at == 1 { now - LONGEST_LAG } else { until() }]);
        let mut scheduler = replica.scheduler.borrow_mut();
        if scheduler.is_some() && !self.world.with(World::has_fault) {
            replica.ask_gates();
        }
        let Some(scheduler) = scheduler.as_mut().filter(|_| replica.wake_at.get() <= replica.now()) else { return };
        let plan = scheduler.plan(&replica.index.borrow(), &self.enforcement, replica.now());
        replica.wake_at.set(plan.wake_at);
        for (subject, task) in plan.tasks {
            let replica = replica.clone();
            self.world.spawn(Some(at), async move {
                let result = replica.execute(task).await;
                replica.scheduler.borrow_mut().as_mut().unwrap().finished(subject, &result, replica.now());
                replica.wake_at.take();
            });
        }
    }

    fn notify(&self, at: usize) {
        let replica = self.replicas[at].clone();
        if replica.scheduler.borrow().is_some() && self.world.with(|world| world.setup.windows[0].notifies) {
            self.world.spawn(Some(at), async move { drop(replica.notify().await) });
        }
    }

    /// Rollouts end by chance. Now and then one outlasts its timeout, and then its rollback does too.
    fn pass_time(&mut self) {
        let wakes = self.jobs.iter().map(|job| job.not_before).chain(self.script.last().map(|(at, _)| *at)).min();
        self.world.with(|World { api, rng, promises, .. }| {
            api.hooks.pass_time(rng);
            let longest = if api.now < second(CALM_FROM) { 5000 } else { 15_000 };
            let leap = api.now + TimeDelta::milliseconds(rng.i64(100..longest));
            api.now = wakes.map_or(leap, |wakes| wakes.clamp(api.now, leap));
            users::resume_windows(api, promises, rng);
            for name in TARGETS {
                let rolling = api.targets.get(name).filter(|target| target["status"]["updatedReplicas"] == 0);
                let is_stuck = |target: &&serde_json::Value| {
                    value_of(target).ends_with("-bad") || (name == "db" && ["v0", "v2"].contains(&value_of(target)))
                };
                if let Some(mut target) = rolling.filter(|target| !is_stuck(target) && rng.bool()).cloned() {
                    target["status"]["updatedReplicas"] = 1.into();
                    api.put_target(target);
                    promises.rollout_ended(name);
                }
            }
        });
    }
}
