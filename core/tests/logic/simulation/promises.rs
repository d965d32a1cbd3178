//! What must hold in every history. It goes by what the API server stored, not by what a replica believed.

use std::collections::{BTreeMap, BTreeSet};

use chrono::TimeDelta;
use maint_core::{
    api::{MaintenanceRecord, MaintenanceRun, MaintenanceWindow, Mode, ObjectChange, pacing::Pacing},
    machine::RunState,
    queue::schedule::reason::reason,
    time::Time,
};
use serde_json::Value;

use super::{
    api::Api,
    objects::value_of,
    releases::Releases,
    users::{RUN_TIMEOUT, SOAK, Setup, Trouble, WindowSetup},
};
use crate::simulation::objects::TARGETS;

/// No run starts on an older answer of a gate.
const GATE_KNOWN_WITHIN: TimeDelta = TimeDelta::seconds(12);

/// A replay on its way to the target.
#[derive(Clone)]
pub struct Replay {
    pub run: MaintenanceRun,
    /// When its reconciler began, and the API server's version by then.
    pub began: (Time, u64),
}

struct Landed {
    replay: Replay,
    at: Time,
    /// The windows in which it counts.
    windows: Vec<&'static str>,
    is_rolling: bool,
    /// The target's image before and after.
    images: [String; 2],
    is_undone: bool,
}

#[derive(Default)]
pub struct Promises {
    landed: Vec<Landed>,
    pub releases: Releases,
    pub syncs: super::syncs::Syncs,
    /// The releases whose start is on its way to the API server, by the UID and the version of their runs.
    pub starting: BTreeMap<String, (Replay, Time)>,
    /// The runs that must never be written, by UID, and why.
    barred: BTreeMap<String, &'static str>,
    /// The API server's version when each window was last replaced, and since which one has been invalid.
    pub replaced: BTreeMap<&'static str, u64>,
    pub invalid: BTreeMap<&'static str, u64>,
    /// The image of each target's newest queued request.
    newest: BTreeMap<String, String>,
    /// The targets for which somebody did something that may keep that image from shipping.
    pub disturbed: BTreeSet<String>,
    /// The UIDs of a window and a run: that has halted the namespace, and that took its slot while it was halted.
    halting: BTreeSet<(String, String)>,
    slots_under_halt: BTreeSet<(String, String)>,
    pub happened: BTreeSet<String>,
}

impl Promises {
    pub fn note(&mut self, what: &str) {
        self.happened.insert(what.to_owned());
    }

    fn has_landed(&self, uid: &str) -> bool {
        self.landed.iter().any(|landed| landed.replay.run.uid() == uid)
    }

    pub fn bar(&mut self, run: &MaintenanceRun, why: &'static str) {
        assert!(!self.has_landed(run.uid()), "{} is written, yet {why}", run.name());
        self.barred.insert(run.uid().to_owned(), why);
    }

    /// For each version of a run, and for its deletion.
    pub fn run_changed(&mut self, run: &MaintenanceRun, is_deleted: bool, api: &Api) {
        if run.spec.kind.tool().is_some() {
            return self.syncs.run_changed(run, api);
        }
        let status = run.progress();
        if run.spec.kind.mode() == Mode::Direct {
            return;
        }
        if status.attempt.is_none() && status.started_at.is_none() {
            assert!(!self.has_landed(run.uid()), "{} is written, and its status denies it", run.name());
            if is_deleted || run.facts().cancelled || status.outcome.is_some() {
                self.bar(run, "it was over before any attempt");
            }
        }
        if status.started_at.is_some() {
            assert!(self.has_landed(run.uid()), "{} is not written, and its status says so", run.name());
        }
        let is_undone = self.landed.iter().any(|landed| landed.replay.run.uid() == run.uid() && landed.is_undone);
        assert!(
            is_undone || run.spec.kind.is_release() || !status.rolled_back,
            "{} is not undone, and its status says so",
            run.name()
        );
        let replaced = run.spec.replaces.as_ref().and_then(|old| api.runs.objects.get(&old.run));
        let is_new = run.status.is_none() && run.metadata.generation == Some(1) && !run.spec.kind.is_release();
        if let Some(replaced) = replaced.filter(|_| is_new) {
            self.bar(replaced, "a denial called it superseded");
        }
    }

    /// Of two requests at once, one may join a run that the other has just superseded. It counts as the earlier one.
    pub fn request_queued(&mut self, run: &MaintenanceRun, image: &str) {
        if !self.barred.contains_key(run.uid()) {
            self.newest.insert(run.spec.target.name.clone(), image.to_owned());
        }
    }

    /// Promise 3: a replay is sent only while all its windows are open. `clock` is its sender's.
    pub fn replay_sent(&mut self, replay: &Replay, clock: Time, trouble: Option<&Trouble>, setup: &Setup, api: &Api) {
        let (run, (_, began)) = (&replay.run, replay.began);
        assert!(run.hold(clock + setup.skew * 2).is_none(), "{} is sent while it is held", run.name());
        let is_known = |trouble: &Trouble| trouble.during.start + GATE_KNOWN_WITHIN + setup.skew * 2 < replay.began.0;
        let is_gated = trouble.is_some_and(|trouble| is_known(trouble) && api.now < trouble.during.end);
        let is_passed =
            |other: &MaintenanceRun| other.hold(clock).is_some() && other.progress().sequence < run.progress().sequence;
        if api.runs.objects.values().any(is_passed) {
            self.note("a run passed a held one");
        }
        let mut is_queued = false;
        if is_overridden(run, api) {
            return self.note("an override started a run");
        }
        let is_halted = self.slots_under_halt.iter().any(|(_, slot)| slot == run.uid());
        assert!(!is_halted, "{} is sent while its namespace is halted", run.name());
        for window in windows_of(run, setup) {
            if window.is_team {
                self.note("a team's window held a run");
            }
            assert!(window.is_open(clock), "{} is sent while {} is closed", run.name(), window.name);
            assert!(!(is_gated && window.is_unattended), "{} is sent past the gate of {}", run.name(), window.name);
            let is_invalid = self.invalid.get(window.name).is_some_and(|since| *since <= began);
            assert!(!is_invalid, "{} is sent while {} is invalid", run.name(), window.name);
            let uid = api.windows.objects[window.name].metadata.uid.as_ref().unwrap();
            is_queued |= run.spec.window_uids.contains(uid) || self.replaced.get(window.name) > Some(&began);
        }
        assert!(is_queued, "{} is sent, though the windows that queued it are gone", run.name());
    }

    /// Promise 9: what goes in at once past a window that is closed or paces only puts back what has been live.
    pub fn sent_at_once(&mut self, run: &MaintenanceRun, clock: Time, setup: &Setup) {
        self.note("release: it went in at once");
        for window in windows_of(run, setup).filter(|window| !window.is_open(clock) || window.paces_direct_changes) {
            // A window that is being made anew is not there for a moment.
            if self.replaced.contains_key(window.name) {
                continue;
            }
            assert!(window.allows_rollbacks, "{} goes in at once past {}", run.name(), window.name);
            for name in TARGETS.into_iter().filter(|name| window.guards(name)) {
                assert!(
                    self.releases.only_puts_back(run, name),
                    "{} gets a new {name} past {}",
                    run.name(),
                    window.name
                );
            }
            if !window.is_open(clock) && run.spec.kind.release().is_some_and(|release| release.undoes.is_some()) {
                self.note("release: an undo passed a closed window");
            }
        }
    }

    pub fn replay_landed(&mut self, replay: Replay, before: &Value, setup: &Setup, api: &Api) {
        let images = [before, &api.targets[&replay.run.spec.target.name]].map(|target| value_of(target).to_owned());
        let windows = windows_of(&replay.run, setup).map(|window| window.name).collect();
        self.started(Landed { replay, at: api.now, windows, is_rolling: true, images, is_undone: false }, setup, api);
    }

    /// `at` is when its controller set out to record that.
    pub fn release_started(&mut self, replay: Replay, at: Time, setup: &Setup, api: &Api) {
        let run = &replay.run;
        super::order::started(run, setup.skew * 2, api);
        let is_beside = |other: &&MaintenanceRun| {
            other.spec.target == run.spec.target
                && other.uid() != run.uid()
                && other.facts().written
                && other.progress().outcome.is_none()
        };
        let beside = api.runs.objects.values().find(is_beside).filter(|_| !is_overridden(run, api));
        assert!(beside.is_none(), "{} starts beside another run of its release", run.name());
        let windows = windows_of(run, setup).filter(|_| !run.starts_at_once()).map(|window| window.name).collect();
        self.started(
            Landed { replay, at, windows, is_rolling: false, images: Default::default(), is_undone: false },
            setup,
            api,
        );
    }

    pub fn halted(&mut self, record: &MaintenanceRecord) {
        assert_eq!(record.spec.namespace, "shop");
        self.note("a namespace was halted");
        self.halting.insert((record.spec.window_uid.clone(), record.halt().unwrap().id.clone()));
    }

    pub fn resumed(&mut self, record: &MaintenanceRecord) {
        self.slots_under_halt.retain(|(window, _)| *window != record.spec.window_uid);
    }

    /// Promise 9: a namespace's failure halts its own runs before it frees its slot, and never the window.
    pub fn pacing_changed(&mut self, window: &MaintenanceWindow, before: &Pacing, api: &Api) {
        let (after, uid) = (window.pacing(), window.metadata.uid.clone().unwrap());
        if window.spec.queue.halt_scope.is_none() {
            return;
        }
        assert!(after.failure.is_none(), "{after:?}");
        for run in api.runs.objects.values().filter(|run| before.holds(run.slot()) && !after.holds(run.slot())) {
            let has_failed = run.state() == RunState::Failed && run.progress().started_at.is_some();
            let is_exempt = !run.spec.window_uids.contains(&uid) || !self.invalid.is_empty();
            assert!(
                !has_failed || is_exempt || self.halting.contains(&(uid.clone(), run.uid().into())),
                "{} halts nothing",
                run.name()
            );
        }
        let is_halted =
            api.records.objects.values().any(|record| record.halt().is_some() && record.spec.window_uid == uid);
        for slot in after.slots.iter().filter(|slot| !slot.started && !before.slots.contains(slot)) {
            let key = (uid.clone(), slot.id.clone());
            if is_halted {
                self.slots_under_halt.insert(key)
            } else {
                self.slots_under_halt.remove(&key)
            };
        }
    }

    pub fn direct_change_landed(&mut self, run: MaintenanceRun, old: &Value, sent: Time, setup: &Setup, api: &Api) {
        if run.spec.windows.iter().any(|name| setup.windows.iter().any(|it| it.name == name && it.paces_direct_changes))
        {
            self.note("a direct change took a slot");
        }
        self.disturbed.insert(run.spec.target.name.clone());
        let is_paced = |window: &&WindowSetup| window.paces_direct_changes && !self.replaced.contains_key(window.name);
        let windows = windows_of(&run, setup).filter(is_paced).map(|window| window.name).collect();
        let images = [old, &api.targets[&run.spec.target.name]].map(|target| value_of(target).to_owned());
        let replay = Replay { run, began: (sent, api.version) };
        self.started(Landed { replay, at: api.now, windows, is_rolling: true, images, is_undone: false }, setup, api);
    }

    /// Promise 3: at most once. Promise 4: no more at a time, and no more often, than each window says.
    fn started(&mut self, landed: Landed, setup: &Setup, api: &Api) {
        let run = &landed.replay.run;
        assert!(!self.has_landed(run.uid()), "{} is written twice", run.name());
        assert!(!self.barred.contains_key(run.uid()), "{} is written, yet {}", run.name(), self.barred[run.uid()]);
        for window in setup.windows.iter().filter(|it| landed.windows.contains(&it.name) && !is_overridden(run, api)) {
            let earlier: Vec<&Landed> =
                self.landed.iter().filter(|other| other.windows.contains(&window.name)).collect();
            let in_progress = earlier.iter().filter(|other| self.is_in_progress(other, window, setup, api));
            let in_progress = in_progress.filter(|other| !is_overridden(&other.replay.run, api));
            let in_progress: Vec<&str> = in_progress.map(|other| other.replay.run.name()).collect();
            assert!(in_progress.len() < window.max_concurrent, "{} starts beside {in_progress:?}", run.name());
            // A window's memory of its last start goes with it.
            let is_remembered = |other: &&&Landed| self.replaced.get(window.name) < Some(&other.replay.began.1);
            let last = earlier.iter().rfind(|other| !is_overridden(&other.replay.run, api));
            if let Some(last) = last.filter(is_remembered).filter(|_| !window.min_interval.is_zero()) {
                let (gap, least) = (landed.at - last.at, window.min_interval - setup.skew * 2);
                assert!(gap >= least, "{} starts {gap} after {}", run.name(), last.replay.run.name());
            }
        }
        if run.progress().failures > 0 {
            self.note("a run was started after a failure");
        }
        self.landed.push(landed);
    }

    /// Promise 8: a run is undone at most once, only if it was written, and never over somebody's later change.
    pub fn rollback_landed(&mut self, run: &MaintenanceRun, before: &Value, after: &Value) {
        let landed = self.landed.iter_mut().find(|landed| landed.replay.run.uid() == run.uid());
        let landed = landed.unwrap_or_else(|| panic!("{} is undone, and was never written", run.name()));
        assert!(!std::mem::replace(&mut landed.is_undone, true), "{} is undone twice", run.name());
        assert_eq!(
            [value_of(after), value_of(before)],
            landed.images,
            "the rollback of {} is not its reverse",
            run.name()
        );
        self.disturbed.insert(run.spec.target.name.clone());
        self.note(if run.spec.kind.mode() == Mode::Direct { "a supervised change was undone" } else { "RolledBack" });
    }

    pub fn rollout_ended(&mut self, target: &str) {
        self.syncs.rollout_ended(target);
        let of_target = self.landed.iter_mut().filter(|landed| landed.replay.run.spec.target.name == target);
        of_target.for_each(|landed| landed.is_rolling = false);
    }

    fn is_in_progress(&self, landed: &Landed, window: &WindowSetup, setup: &Setup, api: &Api) -> bool {
        let run = &landed.replay.run;
        let is_unfinished = match api.runs.objects.get(run.name()).filter(|stored| stored.uid() == run.uid()) {
            Some(stored) => stored.progress().outcome.is_none(),
            // If both a run and its window's record are deleted, nothing is left that tells of it.
            None if self.replaced.contains_key(window.name) => false,
            None => landed.is_rolling && has_target(run, api),
        };
        is_unfinished && api.now - landed.replay.began.0 < window.run_timeout() - setup.skew * 2 - TimeDelta::seconds(1)
    }

    /// Once every run has ended.
    pub fn at_the_end(&mut self, setup: &Setup, api: &Api) {
        for run in api.runs.objects.values().filter(|run| run.spec.kind.mode() == Mode::Replay) {
            if run.spec.kind.is_release() {
                self.happened.extend(self.releases.ended(run, api));
            }
            let (status, name) = (run.progress(), run.name());
            let is_gone = !run.spec.kind.is_release() && !has_target(run, api);
            let is_unsure = status.message.contains("cannot tell") || is_gone;
            assert!(is_unsure || self.has_landed(run.uid()) == status.started_at.is_some(), "{name}: {status:?}");
            if status.message.contains("cannot tell") {
                self.disturbed.insert(run.spec.target.name.clone());
            }
            let soaks = self.replaced.is_empty() && windows_of(run, setup).any(|it| it.is_unattended);
            let is_watched = !run.starts_at_once() || setup.windows[0].supervises;
            if let Some(finished) =
                status.finished_at.filter(|_| soaks && is_watched && reason(run, None) == "RolledOut")
            {
                assert!(
                    status.soak.as_ref().is_some_and(|soak| finished >= soak.since + SOAK - setup.skew * 2),
                    "{name} has not soaked"
                );
            }
            // Promise 9: a team's window fails no run that the cluster's holds.
            if let Some((started, finished)) = status.started_at.zip(status.finished_at) {
                let is_early = finished - started < RUN_TIMEOUT - setup.skew * 2 && self.replaced.is_empty();
                let is_held = run.spec.windows.iter().any(|window| !window.contains('/'));
                assert!(!is_early || !is_held || reason(run, None) != "TimedOut", "{name} has timed out early");
            }
            let is_left_broken =
                soaks && run.state() == RunState::Failed && status.started_at.is_some() && status.rollback.is_none();
            assert!(!is_left_broken, "{name} has failed, and nothing was done to undo it");
            self.note(&run.state().to_string());
            self.note(reason(run, None));
        }
        let all = &setup.windows[0];
        for run in api.runs.objects.values().filter(|run| run.spec.kind.mode() == Mode::Direct && all.supervises) {
            let (status, name) = (run.progress(), run.name());
            if !self.has_landed(run.uid()) {
                self.note("a supervised change never landed");
            }
            let is_left_broken = all.is_unattended && self.replaced.is_empty() && status.rollback.is_none();
            assert!(run.state() != RunState::Failed || !is_left_broken, "{name} has failed, and was not undone");
            assert!(run.state() != RunState::Failed || self.has_landed(run.uid()), "{name} has failed unwritten");
        }
        self.disturbed.extend(api.refuses.map(|(name, _)| name.to_owned()));
        for (name, image) in self.newest.iter().filter(|(name, _)| !self.disturbed.contains(*name)) {
            assert_eq!(value_of(&api.targets[name]), image, "the newest request for {name} has not shipped");
        }
    }
}

/// The windows that guard something that `run` changes. A creation is guarded by none.
fn windows_of<'a>(run: &'a MaintenanceRun, setup: &'a Setup) -> impl Iterator<Item = &'a WindowSetup> {
    let changed = || run.release_objects().iter().filter(|object| object.change == ObjectChange::Configured);
    let has_hook = run.release_objects().iter().any(|object| object.phase.runs(&object.target));
    let is_own = move |window: &WindowSetup| {
        (!run.spec.kind.is_release() && window.guards(&run.spec.target.name)) || (has_hook && window.is_team)
    };
    setup.windows.iter().filter(move |window| is_own(window) || changed().any(|it| window.guards(&it.target.name)))
}

/// An object that was made anew under the same name is another one.
fn has_target(run: &MaintenanceRun, api: &Api) -> bool {
    api.targets.get(&run.spec.target.name).is_some_and(|live| live["metadata"]["uid"] == *run.spec.target.uid)
}

fn is_overridden(run: &MaintenanceRun, api: &Api) -> bool {
    let mut specs = api.overrides.iter().map(|found| &found.spec);
    specs.any(|spec| spec.run_uid.as_deref() == Some(run.uid()) && spec.run_generation == run.metadata.generation)
}
