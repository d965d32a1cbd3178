//! Runs: the list, one in full, and its diff.

use maint_core::{
    api::{MaintenanceRun, Mode},
    machine::RunState,
    queue::schedule::readiness::{WaitReason, planned_wait},
    release::{Revisit, revisit_obstacle},
    text::shell_word,
    time::format_roughly,
};
use serde_json::Value;

use super::{Line, Page, Reader, Tone, release, table::Table};
use crate::view::{
    Run, Start,
    diff::{Change, Diff},
    release::ObjectRecord,
};

pub fn state(state: RunState) -> Line {
    let tone = match state {
        RunState::Queued => Tone::Plain,
        RunState::Running | RunState::Succeeded => Tone::Good,
        RunState::Failed | RunState::Conflicted => Tone::Bad,
        RunState::Blocked | RunState::Expired => Tone::Caution,
        RunState::Superseded | RunState::Cancelled => Tone::Faint,
    };
    Line::new(tone, state.to_string())
}

/// `NAME -n NAMESPACE`, as the `run` commands take it.
pub fn arguments(run: &MaintenanceRun) -> String {
    format!("{} -n {}", shell_word(run.name()), shell_word(run.spec.target.home()))
}

/// When the run will start, or when it started or ended.
pub fn timing(run: &Run, reader: &Reader) -> String {
    let status = run.stored.progress();
    match (run.start, status.finished_at, status.started_at) {
        _ if matches!(run.wait, Some(WaitReason::Gate { .. })) => "after gate".to_owned(),
        _ if run.state == RunState::Queued && run.stored.hold(reader.now).is_some() => "on hold".to_owned(),
        (Some(Start::AfterUnhold), ..) => "on hold".to_owned(),
        (Some(Start::AfterRelease), ..) => "after release".to_owned(),
        (Some(Start::At(time)), ..) if time <= reader.now => "next".to_owned(),
        (Some(Start::At(time)), ..) => format!("in {}", format_roughly(time - reader.now)),
        (Some(Start::AfterResume), ..) => "after resume".to_owned(),
        (Some(Start::AfterUnfreeze), ..) => "after unfreeze".to_owned(),
        (Some(Start::NoOpening), ..) => "no opening".to_owned(),
        (Some(Start::Expires), ..) => "expires first".to_owned(),
        (None, Some(end), _) => format!("ended {} ago", reader.age(end)),
        (None, None, Some(start)) => format!("began {} ago", reader.age(start)),
        _ if run.state == RunState::Queued => "no window".to_owned(),

        _ if run.state == RunState::Blocked => "when re-sent".to_owned(),
        _ => "-".to_owned(),
    }
}

fn change(run: &Run) -> Line {
    let spec = &run.stored.spec;
    let undone = if run.stored.progress().rolled_back && run.state.is_finished() { "(undone) " } else { "" };
    let awaited = if let Some(WaitReason::After { release, .. }) = &run.wait {
        format!("(after {release}) ")
    } else {
        String::new()
    };
    Line::new(Tone::Caution, awaited + undone)
        .then(Tone::Faint, spec.target.title())
        .then(Tone::Plain, format!(" {}", run.stored.summary()))
}

fn author(run: &Run, reader: &Reader) -> Line {
    let (author, width) = (run.stored.spec.author.username.as_str(), reader.width / 6);
    let short = author.strip_prefix("system:serviceaccount:").filter(|_| author.len() > width);
    Line::from(short.unwrap_or(author)).cut(width)
}

/// A line for each run, and then one for each record of a denial.
pub fn table<'a>(page: &mut Page, runs: impl IntoIterator<Item = &'a Run>, namespaces: bool, reader: &Reader) {
    let namespace = if namespaces { "NAMESPACE" } else { "" };
    let (records, runs): (Vec<&Run>, Vec<&Run>) = runs.into_iter().partition(|run| run.state == RunState::Blocked);
    let mut table = Table::new([namespace, "RUN", "STATE", "REASON", "AUTHOR", "AGE", "START", "CHANGE"]);
    for run in &runs {
        let spec = &run.stored.spec;
        let (age, timing) = (reader.age(spec.queued_at), timing(run, reader));
        table.row([
            spec.target.home().into(),
            run.stored.name().into(),
            state(run.state),
            run.reason.into(),
            author(run, reader),
            age.into(),
            timing.into(),
            change(run),
        ]);
    }
    if !runs.is_empty() {
        table.write_lines(page, &[5, 4]);
    }
    if records.is_empty() {
        return;
    }
    if !runs.is_empty() {
        page.gap();
    }
    page.push(state(RunState::Blocked).then(Tone::Plain, ", so their senders must send them again:"));
    let mut table = Table::new([namespace, "RECORD", "SENDER", "AGE", "GOES IN", "CHANGE"]);
    for run in records {
        let spec = &run.stored.spec;
        table.row([
            spec.target.home().into(),
            run.stored.name().into(),
            author(run, reader),
            reader.age(spec.queued_at).into(),
            timing(run, reader).into(),
            change(run),
        ]);
    }
    table.write_lines(page, &[3, 2]);
}

/// Everything about one run but its payload.
pub fn detail(run: &Run, reader: &Reader) -> Page {
    let mut page = reader.page();
    let (spec, status) = (&run.stored.spec, run.stored.progress());
    let ago = |time| format!("{} ({} ago)", reader.show(time), reader.age(time));
    page.paragraph(Line::new(Tone::Strong, run.stored.key()).then(Tone::Plain, " is ").join(state(run.state)));
    if let Some(why) = spec.kind.not_queued().or(Some(status.message.as_str())).filter(|why| !why.is_empty()) {
        page.field("Why", reader.localize(why));
    }
    if let Some(cause) = &status.cause {
        page.field("Cause", Line::new(Tone::Bad, format!("{}: {cause}", cause.object)));
        if !cause.termination_message.is_empty() {
            page.field("It said", &cause.termination_message);
        }
    }
    if let Some(
        wait @ (WaitReason::Gate { .. }
        | WaitReason::Held { .. }
        | WaitReason::After { .. }
        | WaitReason::NotBefore { .. }),
    ) = &run.wait
    {
        page.field("Waits", Line::new(Tone::Caution, reader.localize(&wait.to_string())));
    }
    if let Some(missed) = &status.missed {
        page.field("Missed", format!("the opening that ended {}: {}", reader.show(missed.at), missed.why));
    }
    page.field("Target", spec.target.title());
    page.field("Change", &spec.summary);
    if let Some(helm) = run.stored.helm_upgrade() {
        page.field("Helm", format!("release {}: {}", spec.target.name, helm.charts()));
        helm.objects.iter().for_each(|object| page.field("", object));
    }
    if let Some(preview) = status.preview.as_ref().filter(|it| run.state == RunState::Queued && !it.problem.is_empty())
    {
        page.field("Would fail", Line::new(Tone::Caution, &preview.problem));
    }
    if !status.tool.commit.is_empty() {
        page.field("Commit", &status.tool.commit);
    }
    if let Some(change) = spec.kind.tool().filter(|change| change.namespaces.len() > 1) {
        page.field("In", change.namespaces.join(", "));
    }
    spec.notes.iter().for_each(|note| page.field("Note", Line::new(Tone::Caution, note)));
    if let Some(wake) = spec.kind.wake().filter(|_| run.state == RunState::Queued) {
        let object = format!("{} {}/{}", spec.target.kind, wake.namespace, spec.target.name);
        page.field("Wakes", format!("{object}, when the run has its turn"));
    }
    page.field("Author", &spec.author.username);
    if !spec.steps.is_empty() {
        page.field("Sent by", spec.steps.iter().map(|step| step.manager.as_str()).collect::<Vec<_>>().join(", then "));
    }
    page.field("Windows", run.windows.join(", "));
    if let Some(old) = &spec.replaces {
        page.field("Replaces", format!("run {} by {}", old.run, old.author));
    }
    page.field(
        if spec.kind.mode() == Mode::Replay && !run.stored.starts_at_once() { "Queued" } else { "Sent" },
        ago(spec.queued_at),
    );
    match run.start {
        Some(Start::At(time)) if time > reader.now => {
            page.field("Starts", format!("{} at the earliest", reader.zone().show_ahead(time, reader.now)));
        }
        Some(_) => page.field("Starts", timing(run, reader)),
        None => {}
    }
    status.started_at.into_iter().for_each(|time| page.field("Started", ago(time)));
    status.rollback.iter().filter_map(|rollback| rollback.written_at).for_each(|time| page.field("Undone", ago(time)));
    status.finished_at.into_iter().for_each(|time| page.field("Ended", ago(time)));
    for kept in &status.kept {
        page.field("Kept", format!("{} stays {}, as somebody else set it, not {}", kept.field, kept.live, kept.queued));
    }
    if spec.kind.is_release() {
        page.gap();
        release::objects(&mut page, &ObjectRecord::of_run(&run.stored), &release::progress(&run.stored));
    }
    conflicts(&mut page, &Diff::new(&run.stored));
    page.gap();
    let command =
        |verb: &str, rest: &str| reader.kubectl.command(format!("maint run {verb} {}{rest}", arguments(&run.stored)));
    if !spec.steps.is_empty() || spec.kind.is_release() {
        page.push(format!("To see it:   {}", command("diff", "")));
    }
    let is_kept = spec.kind.is_release() || !spec.steps.is_empty();
    let is_possible = |how| is_kept && revisit_obstacle(&run.stored, &[], how).is_none();
    if is_possible(Revisit::Undo) {
        page.push(format!("To undo it:  {}", command("undo", "")));
    }
    if run.state == RunState::Failed && is_possible(Revisit::Retry) {
        page.push(format!("To retry:    {}", command("retry", "")));
    }
    if let Some(command) = run.stored.tool_undo_command().filter(|_| run.state == RunState::Failed) {
        if spec.target.is_argo_application() {
            page.paragraph("If automated sync is on, going back turns it off. Turn it on again once Git is mended.");
        }
        page.push(format!("To undo it:  {command}"));
    }
    if run.state == RunState::Queued {
        // A tool would only send a cancelled sync again.
        let (label, verb) =
            if spec.kind.is_held_sync() { ("To hold it: ", "hold") } else { ("To cancel:  ", "cancel") };
        page.push(format!("{label} {}", command(verb, "")));
        if run.stored.hold(reader.now).is_some() {
            page.push(format!("To let go:   {}", command("unhold", "")));
        } else if planned_wait(&run.stored, &run.stored.awaited(), reader.now).is_none() {
            page.push(format!("To run now:  {}", command("now", " --reason WHY")));
        }
    }
    page
}

pub fn diff(run: &MaintenanceRun, diff: &Diff, reader: &Reader) -> Page {
    let mut page = reader.page();
    let spec = &run.spec;
    page.paragraph(
        Line::new(Tone::Strong, spec.target.reference()).then(Tone::Plain, format!(" by {}", spec.author.username)),
    );
    if diff.steps.is_empty() && diff.objects.is_empty() {
        page.paragraph(format!("This run holds no payload, only a summary: {}", run.summary()));
    }
    for (index, step) in diff.steps.iter().enumerate() {
        page.gap();
        page.push(Line::new(
            Tone::Faint,
            format!("Step {} of {}, sent by {}", index + 1, diff.steps.len(), step.manager),
        ));
        changes(&mut page, &step.changes);
    }
    let (same, changed): (Vec<_>, Vec<_>) = diff.objects.iter().partition(|found| found.object.is_unchanged());
    for found in changed {
        page.gap();
        page.push(Line::new(Tone::Faint, format!("{}: {}", found.object.qualified, release::change(&found.object))));
        if found.object.change != "pruned" && found.changes.is_empty() {
            page.paragraph("The run holds no details of this change.");
        }
        changes(&mut page, &found.changes);
    }
    if !same.is_empty() {
        page.gap();
        release::unchanged(&mut page, same.len());
    }
    conflicts(&mut page, diff);
    page
}

fn changes(page: &mut Page, changes: &[Change]) {
    for change in changes {
        page.push(Line::new(Tone::Strong, &change.field));
        side(page, Tone::Bad, '-', change.old.as_ref());
        side(page, Tone::Good, '+', change.new.as_ref());
    }
}

fn side(page: &mut Page, tone: Tone, sign: char, value: Option<&Value>) {
    let Some(value) = value else { return };
    let text = serde_saphyr::to_string(value).unwrap_or_else(|_| value.to_string());
    text.lines().for_each(|line| page.push(Line::new(tone, format!("{sign} {line}"))));
}

fn conflicts(page: &mut Page, diff: &Diff) {
    for conflict in diff.conflicts {
        page.gap();
        page.hang(Line::new(Tone::Bad, "Conflict "), &conflict.field);
        page.field("Was", &conflict.old);
        page.field("Queued", &conflict.queued);
        page.field("Live", &conflict.live);
    }
}
