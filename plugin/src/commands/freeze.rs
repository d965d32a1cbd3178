//! `freeze`.

use chrono::TimeDelta;
use maint_core::{
    api::{MaintenanceRun, MaintenanceWindow, Span, WindowSpec, split_window_key},
    machine::RunState,
    names::MAX_SPANS,
    policy::WhenClosed,
    text::{printable, shell_word},
    time::{Moment, Time, Zone},
};
use serde_json::json;

use super::{
    Output,
    fleet::{Fleet, Report},
    import::{
        Import, {self},
    },
    window::DEFAULT,
};
use crate::{
    cluster::{Cluster, Edit, Settled, pick_owned},
    failure::{Answer, Failure, Result},
    kubeconfig::Flags,
    phrases::count,
    render::{
        Page,
        fleet::Summary,
        windows, {self},
    },
    terminal, values,
    view::{
        Window,
        freezes::FreezeChanges,
        {self},
    },
    when::When,
};

const SENT_AGAIN_WITHIN: TimeDelta = TimeDelta::minutes(1);
const AUTHOR_LOOKS: u32 = 10;
const AUTHOR_POLL: std::time::Duration = std::time::Duration::from_millis(50);

/// Shut windows, whatever their schedules say. Returns once the freeze is in force
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  # Every window, until somebody runs unfreeze
  kubectl maint freeze --reason 'incident 4711'
  # One window, for two hours
  kubectl maint freeze nightly --for 2h --reason 'database failover'
  # One team's namespace
  kubectl maint freeze -n shop --reason 'stocktaking'
  # Ahead of time; a date as --until includes that day
  kubectl maint freeze --from 2027-12-20 --until 2028-01-03 --reason 'year end'
  # The coming year of a calendar from Outlook, Google or Apple
  kubectl maint freeze --import holidays.ics
  # Several clusters at once
  kubectl maint freeze --contexts 'prod-*' --reason 'incident 4711'")]
pub struct Freeze {
    /// The window; if left out, all of the cluster, or with -n that namespace's own. If there is none, default is made
    #[arg(value_parser = values::window)]
    pub window: Option<String>,
    /// Why; shown in every denial
    #[arg(long, required_unless_present = "import", value_parser = values::reason)]
    reason: Option<String>,
    /// When it starts, in the window's zone [default: now]
    #[arg(long, value_name = "TIME")]
    from: Option<When>,
    /// When it ends, in the window's zone [default: when it is lifted]
    #[arg(long, value_name = "TIME")]
    until: Option<When>,
    /// How long it lasts
    #[arg(long = "for", value_name = "DURATION", conflicts_with = "until", value_parser = values::length)]
    length: Option<TimeDelta>,
    #[command(flatten)]
    fleet: Fleet,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    import: import::Args,
}

/// The windows of one cluster whose freeze is in force, and what went wrong with the others.
struct Outcome {
    edits: Vec<Edit>,
    failure: Option<Failure>,
}

impl Freeze {
    pub async fn run(self, flags: &Flags) -> Result<Answer> {
        let import = self.import.read(self.from, self.until)?;
        let calendar = import.as_ref().map(|import| import.name.as_str());
        if self.fleet.is_given() {
            let report = async |cluster: &Cluster| {
                let Outcome { edits, failure } = self.freeze(cluster, flags.given_namespace(), import.as_ref()).await?;
                let mut report = report(cluster, &edits, calendar);
                let dry = if self.import.dry_run { " (dry run)" } else { "" };
                let totals = calendar.map(|_| render::import::totals(&changes(&edits, calendar)) + dry);
                report.summary = report.summary.and(totals);
                failure.map_or(Ok(report), Err)
            };
            return self.fleet.run(flags, self.output, report).await;
        }
        let cluster = Cluster::connect(flags)?;
        let Outcome { edits, failure } = self.freeze(&cluster, flags.given_namespace(), import.as_ref()).await?;
        match self.output.format {
            Some(format) => {
                self.output.name_context(&cluster);
                terminal::print(&render::document(format, &report(&cluster, &edits, calendar).data)?)?;
            }
            None => edits.iter().try_for_each(|edit| terminal::show(&self.page(&cluster, edit, calendar)))?,
        }
        failure.map_or(Ok(Answer::Yes), Err)
    }

    /// `namespace` is that of `-n`.
    async fn freeze(&self, cluster: &Cluster, namespace: Option<&str>, import: Option<&Import>) -> Result<Outcome> {
        let (all, now) = (cluster.windows().await?, cluster.now());
        let owner = namespace.or(self.window.as_deref().and_then(|key| split_window_key(key).0));
        let default = &owner.map_or(DEFAULT.to_owned(), |namespace| format!("{namespace}/{DEFAULT}"));
        let has_none = all.iter().all(|window| window.policy.namespace() != owner);
        let name = self.window.as_ref().or(has_none.then_some(default));
        let makes_default = name == Some(default) && all.iter().all(|window| window.name() != default);
        let chosen = if makes_default {
            vec![None]
        } else {
            pick_owned(all, name.map(String::as_str), owner)?.into_iter().map(Some).collect()
        };
        // Nothing is written unless the times make sense in every window's zone.
        let drafts = chosen.into_iter().map(|before| self.draft(cluster, before, default, import, now));
        let drafts: Vec<Edit> = drafts.collect::<Result<_>>()?;
        if self.import.dry_run {
            return Ok(Outcome { edits: drafts, failure: None });
        }
        let (mut written, mut edits, mut failures) = (Vec::new(), Vec::new(), Vec::new());
        for Edit { after, .. } in &drafts {
            let edit = |window: Option<&Window>| match window {
                None if after.name() != default => Err(deleted()),
                _ => self.add_to(window, import, now).map(|(spec, _)| spec),
            };
            match cluster.edit_window(after.name(), false, edit).await {
                Ok(edit) => written.push(edit),
                Err(failure) => failures.push(failure),
            }
        }
        for edit in written {
            match confirm(cluster, &edit).await {
                Ok(after) => edits.push(Edit { after, ..edit }),
                Err(failure) => failures.push(failure),
            }
        }
        let failure = failures.pop();
        failures.iter().for_each(|failure| terminal::error(failure.to_string()));
        Ok(Outcome { edits, failure })
    }

    /// The edit that would be made, with a word on what an import leaves out.
    fn draft(
        &self,
        cluster: &Cluster,
        before: Option<Window>,
        default: &str,
        import: Option<&Import>,
        now: Time,
    ) -> Result<Edit> {
        let (spec, left_out) = self.add_to(before.as_ref(), import, now)?;
        let name = before.as_ref().map_or(default, Window::name);
        let edit = Edit {
            after: MaintenanceWindow::with_key(name, WindowSpec { kept_freezes: Vec::new(), ..spec }).into(),
            before,
        };
        let Some(Import { name: calendar, .. }) = import else { return Ok(edit) };
        left_out.iter().for_each(|text| cluster.warn(format!("not imported: {text}")));
        let FreezeChanges { freezes, added, removed } = changes(std::slice::from_ref(&edit), Some(calendar));
        if freezes.len() == added.len() && removed.iter().filter(|freeze| freeze.end > Some(now)).count() > 1 {
            cluster.warn(format!(
                "no earlier freeze of calendar {calendar:?} remains; if this is another calendar, give each a --name"
            ));
        }
        Ok(edit)
    }

    fn page(&self, cluster: &Cluster, edit: &Edit, calendar: Option<&str>) -> Page {
        let Some(calendar) = calendar else {
            let what = match (&edit.before, edit.after.policy.outlook(cluster.now()).frozen) {
                (None, _) => "created, with the freeze",
                (_, true) => "frozen",
                (_, false) => "has the freeze planned",
            };
            return windows::edited(&edit.after, &cluster.in_context(what), &cluster.reader());
        };
        let what = match (&edit.before, edit.is_change()) {
            (None, _) => "created",
            (_, true) => "configured",
            (_, false) => "unchanged",
        };
        let what = cluster.in_context(if self.import.dry_run { format!("{what} (dry run)") } else { what.to_owned() });
        let changes = changes(std::slice::from_ref(edit), Some(calendar));
        render::import::page(&edit.after, &changes, calendar, &what, &cluster.reader())
    }

    fn span(&self, zone: &Zone, now: Time) -> Result<Span> {
        let from = self.from.unwrap_or(When::Now).moment(zone, now);
        let start = from.start(zone);
        let until = self.until.map(|until| until.after(start, zone, now));
        let until = until.or(self.length.map(|length| Moment::Instant(start + length)));
        if let Some(until) = until.filter(|until| until.end(zone) <= start.max(now)) {
            let why = if until.end(zone) <= now { "has passed" } else { "is not later than the start" };
            return Err(Failure::Input(format!(
                "the end of the freeze, {:?} in {}, {why}",
                until.to_string(),
                zone.name()
            )));
        }
        let (from, until) = (Some(from.to_string()), until.map(|until| until.to_string()));
        Ok(Span { from, until, reason: self.reason.clone(), ..Span::default() })
    }

    /// The spec with the freeze or the calendar, and what was left out of that.
    fn add_to(&self, window: Option<&Window>, import: Option<&Import>, now: Time) -> Result<(WindowSpec, Vec<String>)> {
        let is_full = |spec: &WindowSpec| spec.schedule.len() + spec.freezes.len() >= MAX_SPANS;
        let mut spec = match window {
            Some(window) if is_full(&window.stored.spec) => {
                window.without_freezes(|_, _, until| until.is_some_and(|until| until <= now))
            }
            Some(window) => window.stored.spec.clone(),
            None => WindowSpec::default(),
        };
        let utc = Zone::UTC;
        let zone = window.map_or(&utc, |window| window.policy.zone());
        if let Some(import) = import {
            let left_out = import.update(&mut spec, zone, now)?;
            return Ok((spec, left_out));
        }
        let span = self.span(zone, now)?;
        // The same command, sent again, has a later start and so a later end.
        let is_it = |freeze: &view::Freeze| {
            let end = span.until.as_ref().and_then(|until| until.parse::<Moment>().ok()).map(|until| until.end(zone));
            let ends_alike = freeze.stop.zip(end).map_or(freeze.stop == end, |(known, end)| {
                known == end || (self.length.is_some() && (end - known).abs() <= SENT_AGAIN_WITHIN)
            });
            self.from.is_none() && freeze.dated && freeze.start <= now && freeze.reason == span.reason && ends_alike
        };
        let is_known = window.is_some_and(|window| window.freezes(now, TimeDelta::seconds(1)).iter().any(is_it));
        if !is_known && !spec.freezes.contains(&span) {
            spec.freezes.push(span);
        }
        Ok((spec, Vec::new()))
    }
}

pub fn changes<'a>(edits: &'a [Edit], calendar: Option<&str>) -> FreezeChanges<'a> {
    FreezeChanges::new(edits.iter().map(|edit| (edit.before.as_ref(), &edit.after)), calendar)
}

/// The windows after `edits`, and what has become of their freezes.
pub fn report(cluster: &Cluster, edits: &[Edit], calendar: Option<&str>) -> Report {
    let windows: Vec<&Window> = edits.iter().map(|edit| &edit.after).collect();
    let reader = cluster.reader();
    let mut data = json!(changes(edits, calendar));
    data["windows"] = windows.iter().map(|window| json!(window.record(reader.now))).collect();
    Report { answer: Answer::Yes, data, summary: Summary::of_windows(&windows, &reader) }
}

pub fn deleted() -> Failure {
    Failure::Cluster("somebody has just deleted the window".into())
}

/// The window, once the edit is in force.
async fn confirm(cluster: &Cluster, edit: &Edit) -> Result<Window> {
    let after = &edit.after;
    let name = after.name();
    let not_in_force = |why: &str| {
        let doctor = cluster.kubectl.command("maint doctor");
        Failure::Cluster(format!(
            "the freeze of {name} is stored, but not in force yet: {why}.\nTo find out why: {doctor}"
        ))
    };
    let window = match cluster.await_enforcement(after).await? {
        Settled::Done(window) => window,
        Settled::Pending(why) => return Err(not_in_force(why)),
    };
    let mut window = with_author(cluster, window, edit).await;
    let lagging = if edit.is_change() { cluster.await_replicas(&after.stored).await? } else { Vec::new() };
    if !lagging.is_empty() {
        return Err(not_in_force(&format!("replica {} has not seen it", lagging.join(", "))));
    }
    if window.policy.when_closed == WhenClosed::Warn {
        let advice = cluster.kubectl.command(format!("maint window set {} --when-closed Deny", shell_word(name)));
        terminal::warn(format!("{name} only warns, so the freeze stops nothing. To make it deny: {advice}"));
    }

    if window.policy.outlook(cluster.now()).frozen {
        let home = window.stored.metadata.namespace.clone();
        if let Err(failure) = cluster.add_records(std::slice::from_mut(&mut window), [home.as_deref()]).await {
            cluster.warn(format!("cannot tell which upgrades are already under way: {failure}"));
        }
        for begun in window.may_finish(cluster.now()) {
            cluster.warn(format!("the freeze does not stop what is already under way: {begun}"));
        }
        mention_runs_in_progress(cluster, &window).await;
    }
    Ok(window)
}

/// The webhook notes who has set a freeze a moment after it has landed.
async fn with_author(cluster: &Cluster, mut window: Window, edit: &Edit) -> Window {
    let added = edit.after.stored.spec.freezes.len().saturating_sub(1);
    for _ in 0..AUTHOR_LOOKS {
        if !edit.is_change() || window.policy.freeze_author(added).is_some() {
            break;
        }
        tokio::time::sleep(AUTHOR_POLL).await;
        window = cluster.window(window.name()).await.ok().flatten().unwrap_or(window);
    }
    window
}

/// A freeze stops nothing that has begun. Whatever has begun holds a slot.
async fn mention_runs_in_progress(cluster: &Cluster, window: &Window) {
    let slots = window.stored.pacing().slots;
    if slots.is_empty() {
        return;
    }
    let Ok(runs) = cluster.runs(None).await else {
        let runs = count(slots.len(), "run");
        return terminal::warn(format!("the freeze does not stop {runs} already under way in {}", window.name()));
    };
    let has_slot = |run: &&MaintenanceRun| slots.iter().any(|slot| slot.id == run.slot());
    for run in runs.iter().filter(|run| run.state() == RunState::Running).filter(has_slot) {
        let change = printable(&format!("{} {}", run.spec.target.reference(), run.spec.summary));
        terminal::warn(format!("the freeze does not stop run {}, which is already under way: {change}", run.key()));
    }
}
