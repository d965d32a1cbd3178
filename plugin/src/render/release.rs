//! A release: its objects, their rollouts, and what `apply` has done with it.

use maint_core::{
    api::{MaintenanceRun, ObjectChange, Phase, Rollback},
    machine::Stage,
    release::qualified_name,
    text::shell_word,
};

use super::{Line, Page, Reader, Tone, table::Table};
use crate::{
    phrases::count,
    view::release::{ObjectRecord, Outcome},
};

/// Each object of a begun release that has a rollout, with what that waits for unless it is complete.
pub fn rollouts(run: &MaintenanceRun) -> Vec<(String, Option<String>)> {
    let objects = run.spec.kind.release().map_or(&[][..], |release| &release.objects);
    let all = run.progress().release.iter().flat_map(|progress| &progress.rollouts);
    all.filter_map(|one| {
        let name = qualified_name(&objects.get(one.object as usize)?.target);
        Some((name, (!one.complete).then(|| one.message.clone())))
    })
    .collect()
}

/// A line for each rollout that is no longer waited for.
pub fn ended_rollouts(run: &MaintenanceRun) -> impl Iterator<Item = String> {
    let status = run.progress();
    let ended = status.release.iter().flat_map(|progress| &progress.rollouts).filter(|one| one.complete);
    ended.filter_map(|one| {
        let how = match (&status.rollback, one.message.as_str()) {
            (Some(Rollback { written_at: None, .. }), _) => return None,
            (Some(_), "") => "back on the old version",
            (None, "") => "rolled out",
            (_, unfollowed) => unfollowed,
        };
        Some(format!("{} is {how}", qualified_name(&run.release_objects().get(one.object as usize)?.target)))
    })
}

/// One line about the rollouts that are under way, if any is.
pub fn awaited(rollouts: &[(String, Option<String>)]) -> Option<String> {
    let under_way = rollouts.iter().filter_map(|(object, awaited)| Some((object, awaited.as_ref()?)));
    let said = under_way.filter(|(_, awaited)| !awaited.is_empty());
    let parts: Vec<String> = said.map(|(object, awaited)| format!("{object}: {awaited}")).collect();
    (!parts.is_empty()).then(|| parts.join("; "))
}

/// How far each object of a release has come. Empty until it begins.
pub fn progress(run: &MaintenanceRun) -> Vec<String> {
    let Some((release, progress)) = run.spec.kind.release().zip(run.progress().release.as_ref()) else {
        return Vec::new();
    };
    let record = |at: u32| progress.changed.iter().find(|record| record.object == at);
    let was_changed = |at: u32| at < progress.written && release.objects[at as usize].change != ObjectChange::Created;
    let describe = |at: u32| match progress.rollouts.iter().find(|one| one.object == at) {
        _ if release.objects[at as usize].change == ObjectChange::Unchanged => "",
        _ if release.objects[at as usize].phase == Phase::Prune => match record(at) {
            Some(_) => "kept",
            None if at < progress.written => "deleted",
            None => "not deleted",
        },
        _ if !release.objects[at as usize].is_applied() => {
            match progress.hook.as_ref().filter(|hook| hook.object == at) {
                _ if at < progress.written => "succeeded",
                Some(_) if run.state().is_finished() || run.progress().rollback.is_some() => "did not succeed",
                Some(_) => "running",
                None => "not run",
            }
        }
        _ if record(at).is_some_and(|record| !record.stays.is_empty()) => "could not be undone",
        _ if run.progress().rolled_back && record(at).map_or(was_changed(at), |record| record.undo) => "undone",
        _ if at >= progress.written && run.state().is_finished() => "not written",
        _ if at >= progress.written && run.progress().stage.is_some_and(|stage| stage != Stage::Writing) => "waits",
        _ if at >= progress.written => "being written",
        Some(one) if one.complete && one.message.is_empty() => "rolled out",
        Some(one) if !one.message.is_empty() => &one.message,
        _ => "written",
    };
    (0..release.objects.len() as u32).map(describe).map(str::to_owned).collect()
}

/// What changes, and one line for the rest.
pub fn objects(page: &mut Page, objects: &[ObjectRecord], progress: &[String]) {
    let mut table = Table::new(["NAMESPACE", "OBJECT", "CHANGE", if progress.is_empty() { "" } else { "PROGRESS" }]);
    let changed: Vec<&ObjectRecord> = objects.iter().filter(|object| !object.is_unchanged()).collect();
    for object in &changed {
        let guarded = if object.guarded { ", guarded" } else { "" };
        let why = object.note.as_ref().filter(|_| ["skipped", "kept"].contains(&object.change));
        table.row([
            object.namespace.as_deref().unwrap_or("-").into(),
            format!("{}/{}", object.kind.to_lowercase(), object.name).into(),
            Line::new(Tone::Plain, change(object))
                .then(Tone::Caution, guarded)
                .then(Tone::Faint, why.map(|why| format!(": {why}")).unwrap_or_default()),
            progress.get(object.at).cloned().unwrap_or_default().into(),
        ]);
    }
    if !changed.is_empty() {
        table.write(page);
    }
    unchanged(page, objects.len() - changed.len());
}

/// `created, hook before`.
pub fn change(object: &ObjectRecord) -> String {
    object.change.to_owned() + &object.hook.map(|when| format!(", hook {when}")).unwrap_or_default()
}

pub fn unchanged(page: &mut Page, number: usize) {
    if number > 0 {
        page.push(Line::new(Tone::Faint, format!("{} unchanged.", count(number, "object"))));
    }
}

/// What `apply` prints, unless it is refused.
pub fn outcome(outcome: &Outcome, context: &str, reader: &Reader) -> Page {
    let mut page = reader.page();
    objects(&mut page, &outcome.objects, &[]);
    page.gap();
    let Outcome { name, namespace, why, .. } = outcome;
    match &outcome.run {
        None if outcome.applied => page.paragraph(format!("Release {name} is applied in context {context}.")),
        None if why.is_empty() => page.paragraph(format!("Release {name} would be applied now (dry run).")),
        None => page.paragraph(format!("Release {name} would be queued (dry run): {why}")),
        Some(run) if outcome.applied => {
            page.paragraph(format!("Release {name} is applied in context {context}, as run {run}."));
            let command = format!("maint wait --run {} -n {}", shell_word(run), shell_word(namespace));
            page.push(format!("To follow:   {}", reader.kubectl.command(command)));
        }
        Some(run) => {
            let lead = format!("Release {name} is queued as run {run} in context {context}, and nothing was changed");
            page.paragraph(Line::new(Tone::Strong, lead).then(Tone::Plain, format!(": {why}")));
            let arguments = format!("{} -n {}", shell_word(run), shell_word(namespace));
            let command = |verb: &str, rest: &str| reader.kubectl.command(format!("maint {verb} {arguments}{rest}"));
            page.push(format!("To see it:   {}", command("run diff", "")));
            page.push(format!("To follow:   {}", command("wait --run", "")));
            page.push(format!("To cancel:   {}", command("run cancel", "")));
            if outcome.may_run_now {
                page.push(format!("To run now:  {}", command("run now", " --reason WHY")));
            }
        }
    }
    page
}
