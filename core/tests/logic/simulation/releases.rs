//! What must hold of releases, going by every value that the API server has stored.

use std::collections::BTreeMap;

use maint_core::{
    api::{MaintenanceRun, ObjectChange, Phase},
    lifecycle::Purpose,
    machine::RunState,
    queue::schedule::reason::reason,
    release::Payload,
};
use serde_json::Value;

use super::{
    api::Api,
    objects::{SMUGGLED, is_workload, value_of},
};

/// An object's value before and after. None is no object.
type Values = [Option<String>; 2];

/// One change of an object's value.
struct Change {
    name: String,
    values: Values,
    /// The payload of the release that made it, and what for.
    by: Option<(String, Purpose)>,
}

#[derive(Default)]
pub struct Releases {
    /// What each release changes, as its author saw it, by payload and by object.
    sent: BTreeMap<String, BTreeMap<String, Values>>,
    log: Vec<Change>,
}

fn payload_of(run: &MaintenanceRun) -> Option<&String> {
    run.spec.kind.release().map(|release| &release.payload)
}

impl Releases {
    pub fn sent(&mut self, run: &MaintenanceRun, payload: &Payload) {
        let value = |text: &str| serde_json::from_str::<Value>(text).ok().map(|side| value_of(&side).to_owned());
        let changed = payload
            .items
            .iter()
            .filter(|item| item.change != ObjectChange::Unchanged && item.phase == Phase::Main)
            .map(|item| {
                let old = item.step.as_ref().and_then(|step| value(&step.old));
                (item.target.name.clone(), [old, value(&item.manifest).or_else(|| value(&item.step.as_ref()?.new))])
            });
        self.sent.insert(payload_of(run).unwrap().clone(), changed.collect());
    }

    pub fn change_of(&self, run: &MaintenanceRun, name: &str) -> Option<Values> {
        self.sent.get(payload_of(run)?)?.get(name).cloned()
    }

    /// Whether the object has had the value that `run` gives it, if that changes it.
    pub fn only_puts_back(&self, run: &MaintenanceRun, name: &str) -> bool {
        let was_live =
            |value: &Option<String>| self.log.iter().any(|change| change.name == name && change.values[0] == *value);
        self.change_of(run, name).is_none_or(|[old, new]| old.is_none() || was_live(&new))
    }

    /// Promise 6: whether taking `value` away from an object undoes a guarded change of the waiting release `run`.
    pub fn is_undone_by(&self, run: &MaintenanceRun, name: &str, value: &str) -> bool {
        is_workload(name)
            && self.change_of(run, name).is_some_and(|[old, new]| old.is_some() && new.as_deref() == Some(value))
    }

    fn writes<'a>(&'a self, run: &'a MaintenanceRun, name: &'a str) -> impl Iterator<Item = &'a Change> {
        let is_own = move |change: &&Change| change.by.as_ref().map(|(payload, _)| payload) == payload_of(run);
        self.log.iter().filter(move |change| change.name == name).filter(is_own)
    }

    /// Promises 3 and 7: only once it has started, only once, and never over somebody's later change. Promise 8: a
    /// rollback puts back what the release replaced.
    pub fn stored(&mut self, name: &str, old: Option<&str>, new: Option<&str>, by: Option<(&MaintenanceRun, Purpose)>) {
        assert_ne!(new, Some(SMUGGLED), "promise 9: a payload's lie has reached {name}");
        if old == new {
            return;
        }
        let values = [old, new].map(|value| value.map(str::to_owned));
        let by = by.and_then(|(run, purpose)| Some((run, payload_of(run)?.clone(), purpose)));
        if let Some((run, _, purpose)) = &by {
            let sent = self.change_of(run, name).unwrap_or_else(|| panic!("{} changes {name} unasked", run.name()));
            assert!(run.facts().written, "{} writes {name} before its start", run.name());
            let reverse = [sent[1].clone(), sent[0].clone()];
            // Configuration is written again if a workload turns out to stay.
            let is_redone = !is_workload(name) && values == sent;
            match purpose {
                Purpose::Replay => assert_eq!(values, sent, "{} writes over a later change to {name}", run.name()),
                _ => assert!(values == reverse || is_redone, "{} does not put {name} back: {values:?}", run.name()),
            }
            // Nothing is left of an object that was created and deleted, so a new leader creates it again.
            let is_again = self.writes(run, name).any(|change| change.values == values) && old.is_some();
            assert!(!is_again || (is_redone && *purpose == Purpose::Rollback), "{} writes {name} twice", run.name());
        }
        self.log.push(Change { name: name.into(), values, by: by.map(|(_, payload, purpose)| (payload, purpose)) });
    }

    /// Whether somebody other than `run` has ever changed the object.
    fn is_touched(&self, run: &MaintenanceRun, name: &str) -> bool {
        self.log.iter().filter(|change| change.name == name).count() > self.writes(run, name).count()
    }

    /// Promise 7: once begun it is finished, and its outcome is true. Gives the notable things that happened to it.
    pub fn ended(&self, run: &MaintenanceRun, api: &Api) -> Vec<String> {
        let (status, why) = (run.progress(), reason(run, None));
        let said = format!("{}: {}", run.name(), status.message);
        let changes = &self.sent[payload_of(run).unwrap()];
        let last_write = |name: &str| self.writes(run, name).last().map(|change| change.values.clone());
        let is_in = |name: &str| last_write(name).is_some_and(|values| values == changes[name]);
        // Somebody's edit after the rollback is not the old value, and stays.
        let is_undone = |name: &str| {
            let last = self.log.iter().rfind(|change| change.name == name).map(|change| &change.values);
            last_write(name).is_some_and(|values| values != changes[name] && last == Some(&values))
        };
        let stays = |name: &str| is_in(name) && changes[name][0].is_some() && !self.is_touched(run, name);
        let is_named = |name: &str| status.message.contains(&format!("/{name} in shop"));
        let is_touched = run.object_targets().any(|target| self.is_touched(run, &target.name));
        assert!(!status.message.contains("payload"), "{said}");
        let may_be_wanted =
            status.started_at.is_some() || matches!(run.state(), RunState::Failed | RunState::Conflicted);
        assert!(
            may_be_wanted || !api.payloads.contains_key(payload_of(run).unwrap()),
            "{} has left its payload",
            run.name()
        );
        assert!(run.state() != RunState::Conflicted || is_touched, "nobody was in the way of {said}");
        assert!(!["Refused", "PartlyWritten"].contains(&why) || api.refuses.is_some() || is_touched, "{said}");
        let has_pruned = api.hooks.have_pruned.contains(run.uid());
        assert!(!has_pruned || ["RolledOut", "PruneFailed", "Abandoned"].contains(&why), "it has pruned: {said}");
        if why == "RolledOut" {
            [Phase::Before, Phase::After].into_iter().for_each(|phase| api.hooks.assert_succeeded(run, phase));
        }
        for name in changes.keys() {
            let is_missing = why == "RolledOut" && !is_in(name) && !self.is_touched(run, name);
            assert!(!is_missing, "{name} is not written: {said}");
            let is_untold = status.message.contains("the old version is back") && stays(name) && !is_named(name);
            assert!(!is_untold, "{name} is not undone: {said}");
            let is_mixed =
                !is_workload(name) && is_undone(name) && changes.keys().any(|it| is_workload(it) && stays(it));
            assert!(!is_mixed || why == "Abandoned" || is_named(name), "the old {name} is under a new image: {said}");
        }
        let has_redone = |name: &String| self.writes(run, name).count() == 3;
        let notable = [
            (true, why),
            (status.rolled_back, "RolledBack"),
            (status.message.contains("took over"), "it made way for the next"),
            (status.message.contains("names it"), "what a pod names was kept"),
            (why == "RolledOut" && run.spec.kind.release().unwrap().undoes.is_some(), "an undo succeeded"),
            (status.rolled_back && status.message.contains(" stays: "), "a part could not be undone"),
            (changes.keys().any(has_redone), "its configuration was written again"),
            (why == "RolledOut" && !status.kept.is_empty(), "somebody's later edit stayed"),
            (status.message.contains("theirs stays"), "somebody created an object first"),
        ];
        notable.into_iter().filter(|(happened, _)| *happened).map(|(_, what)| format!("release: {what}")).collect()
    }
}
