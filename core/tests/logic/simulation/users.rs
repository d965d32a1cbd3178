//! The cluster that a history starts with, and what people do to it.

use std::ops::Range;

use chrono::TimeDelta;
use fastrand::Rng;
use k8s_openapi::apimachinery::pkg::apis::meta::v1 as meta;
use maint_core::{
    api::{Author, Labels, MaintenanceOverride, MaintenanceRun, MaintenanceWindow, OverrideSpec},
    change::Shape,
    index::Index,
    machine::RunState,
    names::{ABANDON_ANNOTATION, CANCEL_ANNOTATION, HOLD_ANNOTATION, HOLD_UNTIL_ANNOTATION, RESUME_ANNOTATION},
    queue::intake::withdrawal::{
        Effect, RunUpdate, {self},
    },
    release::Revisit,
    review::Review,
    time::{Time, rfc3339, to_timestamp},
};
use serde_json::json;

use super::{
    api::Api,
    history::World,
    objects::{SETTINGS, TARGETS, manifest, target, value_of, with_owner, with_value},
    promises::Promises,
    second,
    senders::Sender,
};

pub const RUN_TIMEOUT: TimeDelta = TimeDelta::seconds(60);
pub const SOAK: TimeDelta = TimeDelta::seconds(10);

const ENDS: [&str; 6] = ["Succeeded", "Failed", "Conflicted", "Superseded", "Cancelled", "Expired"];

pub struct Setup {
    pub windows: Vec<WindowSetup>,
    /// The most that a replica's clock is off by.
    pub skew: TimeDelta,
}

pub struct WindowSetup {
    pub name: &'static str,
    /// Whether it is the namespace's own, and not the cluster's.
    pub is_team: bool,
    /// The target that it leaves out, if any.
    spares: &'static str,
    openings: [(Time, Time); 2],
    pub max_concurrent: usize,
    pub min_interval: TimeDelta,
    /// Whether it has a gate and a soak, and undoes failed runs.
    pub is_unattended: bool,
    pub paces_direct_changes: bool,
    pub supervises: bool,
    pub halts_by_namespace: bool,
    pub notifies: bool,
    pub allows_rollbacks: bool,
    /// Whether it has the default preset, and no selector.
    pub is_plain: bool,
}

/// A time for which the gate has an alert, or else cannot be asked.
#[derive(Clone)]
pub struct Trouble {
    pub during: Range<Time>,
    pub is_outage: bool,
}

impl Setup {
    pub fn draw(rng: &mut Rng) -> Self {
        let notifies = rng.u8(..4) == 0;
        let allows_rollbacks = rng.u8(..3) == 0;
        let mut window = |name, spares| WindowSetup {
            name,
            is_team: name == "team",
            spares,
            openings: [(rng.i64(10..14), rng.i64(16..26)), (rng.i64(32..36), 9999)]
                .map(|(a, b)| (second(a), second(b))),
            max_concurrent: rng.usize(1..=2),
            min_interval: TimeDelta::seconds(rng.i64(0..=1) * 10),
            is_unattended: rng.u8(..3) == 0 && name != "team",
            paces_direct_changes: rng.u8(..4) == 0,
            supervises: rng.u8(..3) == 0 && name == "all",
            halts_by_namespace: rng.u8(..4) == 0 && name != "team",
            notifies: notifies && name != "team",
            allows_rollbacks,
            is_plain: false,
        };
        let mut windows = vec![window("all", ""), window("some", "web"), window("team", "db")];
        windows.truncate(2 + usize::from(rng.u8(..4) == 0));
        Self { windows, skew: TimeDelta::seconds(rng.i64(0..=1) * 4) }
    }
}

impl WindowSetup {
    pub fn guards(&self, target: &str) -> bool {
        target != self.spares && TARGETS.contains(&target)
    }

    /// The team's is too short for any rollout.
    pub fn run_timeout(&self) -> TimeDelta {
        if self.is_team { TimeDelta::seconds(2) } else { RUN_TIMEOUT }
    }

    pub fn is_open(&self, at: Time) -> bool {
        self.openings.iter().any(|(from, until)| (*from..*until).contains(&at))
    }

    pub fn manifest(&self) -> MaintenanceWindow {
        let guarded: Vec<&str> = TARGETS.into_iter().filter(|target| self.guards(target)).collect();
        let gate = json!({"alertmanager": {"url": "http://alertmanager", "matchers": ["severity=critical"]}});
        let mut spec = json!({
            "schedule": self.openings.map(|(from, until)| json!({"from": rfc3339(from), "until": rfc3339(until)})),
            "closeBuffer": "0s",
            "allowRollbacksFor": if self.allows_rollbacks { "10m" } else { "0s" },
            "notify": Vec::from_iter(self.notifies.then(|| json!({"secretName": "chat", "events": ENDS}))),
            "match": {
                "resources": [{"group": "apps", "resource": "deployments", "fields": ["spec.template"]}],
                "objectSelector": {"matchExpressions": [{"key": "app", "operator": "In", "values": guarded}]},
            },
            "queue": {
                "minInterval": format!("{}s", self.min_interval.num_seconds()),
                "maxConcurrent": self.max_concurrent,
                "runTimeout": format!("{}s", self.run_timeout().num_seconds()),
                "onFailure": if self.halts_by_namespace { "Halt" } else { "Continue" },
                "haltScope": self.halts_by_namespace.then_some("Namespace"),
                "superviseDirectChanges": self.supervises,
                "paceDirectChanges": self.paces_direct_changes,
                "rollbackOnFailure": self.is_unattended,
                "soak": format!("{}s", SOAK.num_seconds() * i64::from(self.is_unattended)),
                "gates": Vec::from_iter(self.is_unattended.then_some(gate)),
            },
        });
        if self.is_team {
            spec["match"]["resources"] = json!([]);
        }
        if self.is_plain {
            spec["match"] = json!({});
        }
        let mut window = MaintenanceWindow::new(self.name, serde_json::from_value(spec).unwrap());
        window.metadata.namespace = self.is_team.then(|| "shop".into());
        window
    }
}

/// Something that happens at a time of its own.
#[derive(Clone, Copy, Debug)]
pub enum Incident {
    /// This many authors at once.
    SetImage(usize),
    /// By this many senders at once.
    Release(Sender, usize),
    DeleteJob,
    /// To the repository of a sync.
    Commit,
    /// The team changes its own window, to no effect.
    EditTeamWindow,
    /// Under an override.
    Hotfix,
    /// Under an override: the image of a queued release, and then the old one again.
    TryAndUndo,
    /// Somebody makes an object that is missing.
    Create,
    RunNow,
    /// The API server refuses to change an object from now on, or else to change it back.
    Refuse,
    Cancel,
    DeleteRun,
    DeleteRunWithFinalizer,
    DeleteTarget,
    /// Another webhook fails or stalls for the target from now on.
    BreakTarget,
    ReplaceWindow,
    InvalidateWindow,
    Alert,
    GateOutage,
    Hold,
    Abandon,
}

/// The incidents of one history, the latest first.
pub fn script(rng: &mut Rng) -> Vec<(Time, Incident)> {
    use Incident::*;
    let others =
        [Hotfix, Cancel, DeleteRun, DeleteRunWithFinalizer, DeleteTarget, BreakTarget, ReplaceWindow, InvalidateWindow];
    let mut script = Vec::new();
    for _ in 0..rng.usize(2..=4) {
        let at = if rng.bool() { rng.i64(5..11) } else { rng.i64(5..34) };
        script.push((second(at), SetImage(1 + rng.usize(0..5) / 3 * rng.usize(1..=2))));
    }
    for _ in 0..rng.usize(0..=2) {
        script.push((second(rng.i64(8..40)), others[rng.usize(..others.len())]));
    }
    if rng.u8(..3) > 0 {
        script.truncate(rng.usize(..=script.len()));
        for _ in 0..rng.usize(1..=2) {
            script.push((second(rng.i64(5..30)), Release(Sender::NewFiles, 1 + rng.usize(..4) / 3)));
        }
        for _ in 0..rng.usize(0..=2) {
            let sender =
                [Sender::SameFiles, Sender::Revisits(Revisit::Retry), Sender::Revisits(Revisit::Undo)][rng.usize(..3)];
            script.push((
                second(if rng.bool() { rng.i64(18..34) } else { rng.i64(34..180) }),
                Release(sender, 1 + rng.usize(..4) / 3),
            ));
        }
    }
    if rng.u8(..3) == 0 {
        script.push((second(rng.i64(8..40)), [TryAndUndo, RunNow, Refuse, Refuse][rng.usize(..4)]));
    }
    if rng.bool() {
        script.push((second(rng.i64(5..40)), [Alert, Alert, GateOutage, Hold, Abandon][rng.usize(..5)]));
    }
    if rng.u8(..5) == 0 {
        script.push((second(rng.i64(5..30)), Release(Sender::Liar, 1)));
        script.extend((10..rng.i64(0..40)).map(|at| (second(at), EditTeamWindow)));
    }
    script.sort_by_key(|(at, _)| std::cmp::Reverse(*at));
    script
}

/// What may happen between two requests of a release.
pub fn interruption(rng: &mut Rng) -> (Incident, &'static str) {
    use Incident::*;
    let incident =
        [Hotfix, Hotfix, Hotfix, Create, DeleteTarget, Refuse, BreakTarget, Abandon, DeleteJob][rng.usize(..9)];
    let name = *rng.choice(&[TARGETS, SETTINGS].concat()).unwrap();
    (incident, if matches!(incident, Create) { "extra" } else { name })
}

/// A person's own write, which an override lets in. Admission tells queued releases of it.
fn edit(World { api, promises, .. }: &mut World, name: &str, value: &str) {
    let Some(old) = api.targets.get(name).filter(|old| value_of(old) != value).cloned() else { return };
    let new = with_owner(with_value(old.clone(), value), "kubectl-edit", "Update", api.version);
    let body = Review::body(&target(&old), &Author::default(), Some(&old), Some(&new));
    let (review, objects) = (Review::parse(&body).unwrap(), (old, new));
    let is_waiting = |run: &&MaintenanceRun| run.spec.kind.is_release() && run.state() == RunState::Queued;
    for run in api.runs.objects.values().filter(is_waiting).cloned().collect::<Vec<_>>() {
        let effect = withdrawal::by_admitted_request(
            &run,
            &review,
            Some(&objects),
            &Shape::default(),
            &Index::default(),
            api.now,
        );
        if let Effect::Withdraws(withdrawal) = effect {
            api.put_run(updated(&run, withdrawal.update(&run))).unwrap();
        }
        if promises.releases.is_undone_by(&run, name, value_of(&objects.0)) {
            promises.bar(&run, "its image has been live, and was undone");
            promises.note("a release went live and was undone");
        }
    }
    promises.releases.stored(name, Some(value_of(&objects.0)), Some(value), None);
    api.put_target(objects.1);
}

pub fn updated(run: &MaintenanceRun, update: RunUpdate) -> MaintenanceRun {
    let mut run = run.clone();
    match update {
        RunUpdate::Status(status) => run.status = Some(*status),
        RunUpdate::Spec(changed) => run = *changed,
        RunUpdate::Patch(patch) => {
            let added: Labels = serde_json::from_value(patch["metadata"]["annotations"].clone()).unwrap();
            run.metadata.annotations.get_or_insert_default().extend(added);
        }
    }
    run
}

/// Carries out an incident that takes one request. It is about the target `name`.
pub fn cause(world: &mut World, incident: Incident, name: &'static str) {
    let World { api, promises, setup, rng, broken, trouble, .. } = world;
    let window = &setup.windows[rng.usize(..2)];
    let mut runs = api.runs.objects.values().filter(|run| run.object_targets().any(|own| own.name == name));
    let run = runs.find(|run| run.progress().outcome.is_none()).cloned();
    match (incident, run) {
        (Incident::BreakTarget, _) => return *broken = Some((name, rng.bool())),
        (Incident::Alert | Incident::GateOutage, _) => {
            let during = api.now..api.now + TimeDelta::seconds(rng.i64(5..90));
            return *trouble = Some(Trouble { during, is_outage: matches!(incident, Incident::GateOutage) });
        }
        (Incident::DeleteJob, _) => return api.hooks.objects.retain(|_, object| object["kind"] != "Job"),
        (Incident::Hold, Some(mut run)) if run.state() == RunState::Queued => {
            let until = rfc3339(api.now + TimeDelta::seconds(rng.i64(5..90)));
            let hold = [(HOLD_ANNOTATION.into(), String::new()), (HOLD_UNTIL_ANNOTATION.into(), until)];
            run.metadata.annotations.get_or_insert_default().extend(hold);
            return drop(api.put_run(run).unwrap());
        }
        (Incident::Abandon, Some(mut run)) if run.state() == RunState::Running => {
            let both = [CANCEL_ANNOTATION, ABANDON_ANNOTATION].map(|name| (name.into(), String::new()));
            run.metadata.annotations.get_or_insert_default().extend(both);
            api.put_run(run).unwrap();
        }
        (Incident::InvalidateWindow, _) => {
            // A window that no leader has ever seen valid has nothing to go on guarding.
            let stored = &api.windows.objects[window.name];
            if stored.status.as_ref().is_some_and(|status| status.last_valid.is_some()) {
                let mut stored = stored.clone();
                stored.spec.matches.resources.clear();
                stored.spec.matches.presets = vec!["workload".into()];
                stored.metadata.generation = stored.metadata.generation.map(|n| n + 1);
                api.put_window(stored).unwrap();
                promises.invalid.entry(window.name).or_insert(api.version);
            }
            return;
        }
        (Incident::EditTeamWindow, _) => {
            if let Some(mut stored) = api.windows.objects.get("team").cloned() {
                stored.metadata.generation = stored.metadata.generation.map(|n| n + 1);
                api.put_window(stored).unwrap();
            }
            return;
        }
        (Incident::ReplaceWindow, _) => {
            if api.runs.objects.values().any(|run| run.state() == RunState::Running) {
                promises.note("a window was replaced under a run in progress");
            }
            api.windows.delete(window.name, api.now);
            api.put_window(window.manifest()).unwrap();
            promises.replaced.insert(window.name, api.version);
            promises.invalid.remove(window.name);
            promises.disturbed.extend(TARGETS.map(str::to_owned));
        }
        (Incident::Hotfix, _) => {
            let value = ["v0", "hotfix"][rng.usize(..2)];
            edit(world, name, value);
        }
        (Incident::TryAndUndo, Some(run)) if let Some(values) = promises.releases.change_of(&run, name) => {
            values.iter().rev().flatten().for_each(|value| edit(world, name, value));
        }
        (Incident::Create, _) if !api.targets.contains_key(name) => {
            api.put_target(with_owner(manifest(name, "theirs"), "kubectl-create", "Update", api.version));
            promises.releases.stored(name, None, Some("theirs"), None);
        }
        (Incident::Refuse, _) if api.refuses.is_none() => api.refuses = Some((name, rng.bool().then_some("v0"))),
        (Incident::RunNow, Some(run)) if run.state() == RunState::Queued => {
            let (run_uid, until) = (Some(run.uid().into()), api.now + TimeDelta::hours(1));
            let (name, run_generation) = (Some(run.name().into()), run.metadata.generation);
            let spec = OverrideSpec { until, run: name, run_uid, run_generation, ..OverrideSpec::default() };
            let mut made = MaintenanceOverride::new("now", spec);
            made.metadata.namespace = Some("shop".into());
            made.metadata.creation_timestamp = Some(meta::Time(to_timestamp(api.now)));
            api.overrides.push(made);
        }
        (Incident::DeleteTarget, _) if let Some(old) = api.targets.remove(name) => {
            promises.releases.stored(name, Some(value_of(&old)), None, None);
        }
        (Incident::DeleteRun, Some(run)) => {
            promises.run_changed(&run, true, api);
            api.runs.delete(run.name(), api.now);
            let owned = run
                .spec
                .kind
                .release()
                .map(|release| &release.payload)
                .filter(|name| api.owned_payloads.contains(*name));
            api.payloads.retain(|name, _| owned != Some(name));
        }
        (Incident::Cancel | Incident::DeleteRunWithFinalizer, Some(mut run)) => {
            match incident {
                Incident::Cancel => drop(
                    run.metadata.annotations.get_or_insert_default().insert(CANCEL_ANNOTATION.into(), String::new()),
                ),
                _ => run.metadata.deletion_timestamp = Some(meta::Time(to_timestamp(api.now))),
            }
            let run = api.put_run(run).unwrap();
            promises.run_changed(&run, false, api);
        }
        _ => return,
    }
    world.promises.disturbed.insert(name.to_owned());
}

/// Mends every invalid window.
pub fn mend_windows(World { api, promises, setup, .. }: &mut World) {
    for window in &setup.windows {
        if promises.invalid.remove(window.name).is_some() {
            if api.runs.objects.values().any(|run| run.state() == RunState::Queued) {
                promises.note("a queue outlasted an invalid window");
            }
            let mut stored =
                MaintenanceWindow { spec: window.manifest().spec, ..api.windows.objects[window.name].clone() };
            stored.metadata.generation = stored.metadata.generation.map(|n| n + 1);
            api.put_window(stored).unwrap();
        }
    }
}

/// Now and then lifts a halt.
pub fn resume_windows(api: &mut Api, promises: &mut Promises, rng: &mut Rng) {
    let halted = api.windows.objects.values().filter_map(|window| Some((window.pacing().failure?, window.clone())));
    for (failure, mut window) in halted.filter(|_| rng.u8(..3) == 0).collect::<Vec<_>>() {
        window.metadata.annotations = Some([(RESUME_ANNOTATION.into(), failure.id)].into());
        api.put_window(window).unwrap();
    }
    let halts = api.records.objects.iter().filter(|(_, record)| record.halt().is_some()).map(|(name, _)| name.clone());
    for name in halts.filter(|_| rng.u8(..3) == 0).collect::<Vec<_>>() {
        promises.resumed(&api.records.objects[&name]);
        api.records.delete(&name, api.now);
    }
}
