//! A change that was taken back, or has been live already, never ships. This is how either is noticed.

use chrono::TimeDelta;
use serde_json::{Value, json};

use super::sharing::step_for;
use crate::{
    api::{MaintenanceRun, Method, RunStatus, precedes},
    change::{
        Shape, apply_overrules, changes_template, is_apply_by, is_live, is_marked, is_nudged, last_applied_overrules,
        only_restarts, replay, summarize, undoes_a_part,
    },
    index::{
        Index,
        holders::{guards_between, held_targets},
    },
    names::{CANCEL_ANNOTATION, UNDO_ANNOTATION},
    queue::run_status,
    review::{Operation, Review},
    time::Time,
};

/// How long after an admitted request its target is looked at, so that the write has landed.
const LANDS_WITHIN: TimeDelta = TimeDelta::seconds(1);

#[derive(Clone, Debug, PartialEq)]
pub enum Withdrawal {
    /// The target has, or has had, the change.
    WentLive,
    /// Says by what.
    TakenBack(String),
}

/// A write to a queued run. It must land on the very version that was judged, so that it cannot cross an attempt.
#[derive(Clone, Debug, PartialEq)]
pub enum RunUpdate {
    Status(Box<RunStatus>),
    /// A JSON merge patch.
    Patch(Value),
    /// The run with other steps.
    Spec(Box<MaintenanceRun>),
}

impl Withdrawal {
    /// The write after which the controller ends the run and removes its marks.
    pub fn update(&self, run: &MaintenanceRun) -> RunUpdate {
        match self {
            Self::WentLive => status_update(run, |status| status.found_live = true),
            Self::TakenBack(_) if let Some(rest) = restart_alone(run) => RunUpdate::Spec(rest),
            Self::TakenBack(why) => annotation_update(run, json!({CANCEL_ANNOTATION: why})),
        }
    }
}

/// `run` without its other steps, if it has a restart among them. No manifest takes that back.
pub fn restart_alone(run: &MaintenanceRun) -> Option<Box<MaintenanceRun>> {
    let restart = run.spec.steps.iter().rfind(|step| only_restarts(std::slice::from_ref(step)))?;
    let mut rest = (!only_restarts(&run.spec.steps)).then(|| Box::new(run.clone()))?;
    rest.spec.steps = vec![restart.clone()];
    rest.spec.summary = summarize(&rest.spec.steps, &Shape::default());
    rest.spec.notes.clear();
    rest.spec.requests.clear();
    Some(rest)
}

pub(crate) fn status_update(run: &MaintenanceRun, change: impl FnOnce(&mut RunStatus)) -> RunUpdate {
    RunUpdate::Status(Box::new(run_status::changed(run, change).unwrap_or_else(|| run.progress().clone())))
}

fn annotation_update(run: &MaintenanceRun, annotations: Value) -> RunUpdate {
    RunUpdate::Patch(json!({"metadata": {"resourceVersion": run.version(), "annotations": annotations}}))
}

/// Withdraws `run` for the `kubectl rollout undo` with this id. Had the run been live, that would have undone it.
pub(crate) fn undo_update(run: &MaintenanceRun, user: &str, undo: &str, now: Time) -> RunUpdate {
    let why = format!("taken back: {user} ran kubectl rollout undo");
    annotation_update(run, json!({CANCEL_ANNOTATION: why, UNDO_ANNOTATION: format!("{undo} {}", now.to_rfc3339())}))
}

/// When the undo with this id withdrew `run`, if it did.
pub fn undone_at(run: &MaintenanceRun, undo: &str) -> Option<Time> {
    let text = run.metadata.annotations.as_ref()?.get(UNDO_ANNOTATION)?;
    text.strip_prefix(undo)?.trim().parse().ok()
}

/// What a stored version of the target shows. One that the run's author had already seen past shows nothing.
pub(crate) fn by_stored_version(run: &MaintenanceRun, stored: &Value, shape: &Shape) -> Option<Withdrawal> {
    let version = stored["metadata"]["resourceVersion"].as_str().unwrap_or_default();
    if !precedes(&run.spec.seen_version, version) && !is_marked(stored) {
        None
    } else if is_live(&run.spec.steps, stored, shape) {
        Some(Withdrawal::WentLive)
    } else {
        by_lost_marks(run, stored, shape).filter(|_| precedes(&run.progress().marked_version, version))
    }
}

/// Reverts are noticed through the marks. If they have gone, a manifest was put in place while nobody was looking.
pub(crate) fn by_lost_marks(run: &MaintenanceRun, live: &Value, shape: &Shape) -> Option<Withdrawal> {
    let (status, steps) = (run.progress(), &run.spec.steps);
    let was_applied = steps.iter().any(|step| step.method == Method::ClientSideApply);
    let why = if status.marked.is_none() || status.marked != run.metadata.generation {
        return None;
    } else if !is_marked(live) {
        "taken back: the target was replaced by a manifest without this run's mark"
    } else if status.nudged && !is_nudged(live) && (was_applied || last_applied_overrules(steps, live, shape)) {
        "taken back: a manifest without this change was applied"
    } else {
        return None;
    };
    Some(Withdrawal::TakenBack(why.to_owned()))
}

/// What an admitted request means for a queued run of its target.
#[derive(Debug, PartialEq)]
pub enum Effect {
    None,
    /// Once the request has landed, the run will probably end, so the controller should look.
    Recheck(RunUpdate),
    Withdraws(Withdrawal),
}

/// `objects` are the request's old and new object, unless it is a deletion or they are too large to read.
pub fn by_admitted_request(
    run: &MaintenanceRun,
    review: &Review,
    objects: Option<&(Value, Value)>,
    shape: &Shape,
    index: &Index,
    now: Time,
) -> Effect {
    if run.spec.kind.is_release() {
        return release_effect(run, review, objects, shape);
    }
    let recheck = || {
        Effect::Recheck(status_update(run, |status| {
            status.rehearsed = None;
            status.retry_at = Some(now + LANDS_WITHIN);
        }))
    };
    let Some((old, new)) = objects.filter(|_| review.operation == Operation::Update) else { return recheck() };
    if let Some(withdrawal) = by_stored_version(run, old, shape) {
        return Effect::Withdraws(withdrawal);
    }
    let steps = &run.spec.steps;
    if is_live(steps, new, shape) {
        return recheck();
    }
    if let Some(how) = how_taken_back(run, review, (old, new), shape, index) {
        return Effect::Withdraws(Withdrawal::TakenBack(format!("taken back: {} {how}", review.author.username)));
    }
    let loses_marks = (is_marked(old) && !is_marked(new)) || (is_nudged(old) && !is_nudged(new));
    if loses_marks || replay(steps, new, shape).is_err() { recheck() } else { Effect::None }
}

fn how_taken_back(
    run: &MaintenanceRun,
    review: &Review,
    (old, new): (&Value, &Value),
    shape: &Shape,
    index: &Index,
) -> Option<&'static str> {
    let (steps, catalog) = (&run.spec.steps, index.windows.catalog());
    let applies = |manager: &str| {
        // Tools apply their manifests all day, and say nothing of a person's queued edit by that.
        let is_replayed = run.spec.windows.iter().filter_map(|name| catalog.get(name)).any(|w| w.replays(manager));
        steps.iter().any(|step| is_apply_by(step, old, new, manager, shape))
            || (is_replayed && apply_overrules(steps, old, new, manager, shape))
    };
    let starts_update = || {
        let labels = index.labels_of(run.spec.target.home());
        !guards_between(catalog, run, old, new, &labels.unwrap_or_default()).is_empty()
    };
    if review.undo_id().is_some() && changes_template(steps) {
        Some("ran kubectl rollout undo")
    } else if review.manager.as_deref().is_some_and(applies) {
        Some("applied a manifest without this change")
    } else if is_marked(old) && !is_marked(new) {
        Some("replaced the target by a manifest without this change")
    } else if undoes_a_part(steps, old, new, shape) && starts_update() {
        Some("undid a part of this change that had gone live")
    } else {
        None
    }
}

/// A release leaves no marks, so all that is noticed is a guarded part of it that has gone live and is now undone.
fn release_effect(run: &MaintenanceRun, review: &Review, objects: Option<&(Value, Value)>, shape: &Shape) -> Effect {
    let is_guarded = held_targets(run).any(|held| held.key() == review.target.key());
    match step_for(run, &review.target).zip(objects) {
        Some((step, (old, new))) if is_guarded && undoes_a_part(std::slice::from_ref(&step), old, new, shape) => {
            let (user, object) = (&review.author.username, review.target.reference());
            let why = format!("taken back: {user} undid its change to {object}, which had gone live");
            Effect::Withdraws(Withdrawal::TakenBack(why))
        }
        _ => Effect::None,
    }
}
