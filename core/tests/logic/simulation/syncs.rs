//! What must hold of syncs, going by what their tools have written.

use std::collections::{BTreeMap, BTreeSet};

use chrono::TimeDelta;
use maint_core::{api::MaintenanceRun, machine::RunState, time::Time};

use super::{
    api::Api,
    objects::{is_workload, value_of},
    users::Setup,
};

/// Every replica knows of a run by then, also one that is slow to answer.
const KNOWN_WITHIN: TimeDelta = TimeDelta::seconds(5);

#[derive(Default)]
struct Pass {
    /// The run in which the sync was known to wait as the pass began.
    held_in: Option<String>,
    has_written: bool,
    has_met_a_fault: bool,
    was_open: bool,
}

#[derive(Default)]
pub struct Syncs {
    passes: BTreeMap<String, Pass>,
    /// When each run was made, by its name.
    made: BTreeMap<String, Time>,
    /// The runs that have had their turn and written, and when they began to.
    starts: Vec<(String, Time)>,
    /// The Deployments that are rolling, each with the run that has written it.
    rolling: BTreeMap<&'static str, String>,
    /// The syncs whose objects a fault has left in two versions.
    mixed: BTreeSet<String>,
    /// The syncs whose end may not be on record, so that their next pass can count as their rest.
    unended: BTreeSet<String>,
    pub happened: BTreeSet<String>,
}

impl Syncs {
    pub fn pass_began(&mut self, name: &str, api: &Api) {
        let waits = |run: &&MaintenanceRun| {
            run.spec.target.name == name
                && run.spec.kind.is_held_sync()
                && !run.facts().written
                && !run.state().is_finished()
                && self.made[run.name()] + KNOWN_WITHIN < api.now
        };
        let held_in = api.runs.objects.values().find(waits).map(|run| run.name().to_owned());
        self.passes.insert(name.to_owned(), Pass { held_in, ..Pass::default() });
    }

    pub fn met_a_fault(&mut self, name: &str) {
        self.passes.entry(name.to_owned()).or_default().has_met_a_fault = true;
        self.unended.insert(name.to_owned());
    }

    /// A window has let a request in on its own merits. `clock` is the replica's.
    pub fn judged(&mut self, name: &str, clock: Time, setup: &Setup) {
        assert!(setup.windows[0].is_open(clock), "{name} is let in while the window is closed");
        self.passes.get_mut(name).unwrap().was_open = true;
    }

    /// Promise 4: a held sync writes only in its turn, and so no more at a time and no more often than the window says.
    pub fn written(&mut self, name: &str, object: &'static str, setup: &Setup, api: &Api) {
        let (pass, window) = (self.passes.get_mut(name).unwrap(), &setup.windows[0]);
        let run = pass.held_in.as_ref().map(|name| &api.runs.objects[name]).filter(|run| !run.state().is_finished());
        if is_workload(object) {
            self.rolling.remove(object);
            self.rolling.extend(run.map(|run| (object, run.name().to_owned())));
        }
        if !window.is_open(api.now) {
            self.happened.insert("sync: it finished past a closing".into());
        }
        if std::mem::replace(&mut pass.has_written, true) || self.unended.contains(name) {
            return;
        }
        assert!(
            pass.was_open || setup.skew > TimeDelta::zero() || window.is_open(api.now - KNOWN_WITHIN * 3),
            "no window has let {name} begin"
        );
        let Some(run) = run.filter(|run| self.starts.iter().all(|(other, _)| other != run.name())) else { return };
        assert!(api.windows.objects[window.name].pacing().holds(run.slot()), "{} writes with no slot", run.name());
        let in_progress =
            self.starts.iter().filter(|(other, _)| !api.runs.objects[other].state().is_finished()).count();
        assert!(in_progress < window.max_concurrent, "{} writes beside {in_progress} others", run.name());
        // Argo CD's start is its operation, whose first write may come a request later.
        let least = window.min_interval - setup.skew * 2 - KNOWN_WITHIN;
        assert!(self.starts.last().is_none_or(|(_, last)| api.now - *last >= least), "{} writes too soon", run.name());
        self.starts.push((run.name().to_owned(), api.now));
    }

    /// Promise 10: whenever a tool is at rest, its objects are of one commit.
    pub fn pass_ended(&mut self, name: &str, objects: [&str; 2], api: &Api) {
        let [settings, image] = objects.map(|name| value_of(&api.targets[name]));
        if settings == image {
            self.mixed.remove(name);
        } else if self.passes[name].has_met_a_fault {
            self.mixed.insert(name.to_owned());
        } else {
            assert!(self.mixed.contains(name), "{name} has left {settings} under {image}");
        }
    }

    pub fn rollout_ended(&mut self, object: &str) {
        self.rolling.remove(object);
    }

    /// No run succeeds while what it has written is rolling.
    pub fn run_changed(&mut self, run: &MaintenanceRun, api: &Api) {
        self.made.entry(run.name().to_owned()).or_insert(api.now);
        let Some(outcome) = run.progress().outcome else { return };
        assert!(
            outcome != RunState::Succeeded || self.rolling.values().all(|by| by != run.name()),
            "{} has succeeded too soon",
            run.name()
        );
        self.happened.insert(format!("sync: {:?} {outcome}", run.spec.kind.mode()));
    }
}
