//! `freeze`.

use chrono::TimeDelta;
use maint_core::{
    WhenClosed,
    machine::RunState,
    names::MAX_SPANS,
    resources::{MaintenanceRun, Span, WindowSpec},
    text::{printable, shell_word},
    time::{Moment, Time, Zone},
};

use super::window::DEFAULT;
use crate::{
    cluster::{Cluster, Edit, Settled, pick},
    failure::{Answer, Failure, Result},
    kubeconfig::Flags,
    phrases::count,
    render::windows,
    terminal, values,
    view::Window,
    when::When,
};

/// Shut windows, whatever their schedules say. Returns once the freeze is in force
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  # Every window, until somebody runs unfreeze
  kubectl maint freeze --reason 'incident 4711'
  # One window, for two hours
  kubectl maint freeze nightly --for 2h --reason 'database failover'
  # Ahead of time; a date as --until includes that day
  kubectl maint freeze --from 2027-12-20 --until 2028-01-03 --reason 'year end'")]
pub struct Freeze {
    /// The window; all if left out. With no window yet, one named default is made
    #[arg(value_parser = values::name)]
    window: Option<String>,
    /// Why; shown in every denial
    #[arg(long, value_parser = values::reason)]
    reason: String,
    /// When it starts, in the window's zone [default: now]
    #[arg(long, value_name = "TIME")]
    from: Option<When>,
    /// When it ends, in the window's zone [default: when it is lifted]
    #[arg(long, value_name = "TIME")]
    until: Option<When>,
    /// How long it lasts
    #[arg(long = "for", value_name = "DURATION", conflicts_with = "until", value_parser = values::length)]
    length: Option<TimeDelta>,
}

impl Freeze {
    pub async fn run(self, flags: &Flags) -> Result<Answer> {
        let cluster = Cluster::connect(flags)?;
        let (all, now) = (cluster.windows().await?, cluster.now());
        let makes_default = self.window.as_deref().map_or(all.is_empty(), |name| name == DEFAULT);
        let chosen = if makes_default { Vec::new() } else { pick(all, self.window.as_deref())? };
        // Nothing is written unless the times make sense in every window's zone.
        chosen.iter().try_for_each(|window| self.span(window.policy.zone(), now).map(drop))?;
        let (mut edits, mut failures) = (Vec::new(), Vec::new());
        for name in chosen.iter().map(Window::name).chain(makes_default.then_some(DEFAULT)) {
            match cluster.edit_window(name, false, |window| self.add_to(window, makes_default, now)).await {
                Ok(edit) => edits.push(edit),
                Err(failure) => failures.push(failure),
            }
        }
        for edit in edits {
            failures.extend(confirm(&cluster, edit).await.err());
        }
        let last = failures.pop();
        failures.iter().for_each(|failure| terminal::error(failure.to_string()));
        last.map_or(Ok(Answer::Yes), Err)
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
        Ok(Span { from, until, reason: Some(self.reason.clone()), ..Span::default() })
    }

    fn add_to(&self, window: Option<&Window>, may_create: bool, now: Time) -> Result<WindowSpec> {
        let is_full = |spec: &WindowSpec| spec.schedule.len() + spec.freezes.len() >= MAX_SPANS;
        let mut spec = match window {
            Some(window) if is_full(&window.stored.spec) => {
                window.without_freezes(|_, _, until| until.is_some_and(|until| until <= now))
            }
            Some(window) => window.stored.spec.clone(),
            None if may_create => WindowSpec::default(),
            None => return Err(deleted()),
        };
        let span = self.span(window.map_or(&Zone::UTC, |window| window.policy.zone()), now)?;
        if !spec.freezes.contains(&span) {
            spec.freezes.push(span);
        }
        Ok(spec)
    }
}

pub fn deleted() -> Failure {
    Failure::Cluster("somebody has just deleted the window".into())
}

async fn confirm(cluster: &Cluster, edit: Edit) -> Result<()> {
    let Edit { before, after } = &edit;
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
    let lagging = if edit.is_change() { cluster.await_replicas(&after.stored).await? } else { Vec::new() };
    if !lagging.is_empty() {
        return Err(not_in_force(&format!("replica {} has not seen it", lagging.join(", "))));
    }
    if window.policy.when_closed == WhenClosed::Warn {
        let advice = cluster.kubectl.command(format!("maint window set {} --when-closed Deny", shell_word(name)));
        terminal::warn(format!("{name} only warns, so the freeze stops nothing. To make it deny: {advice}"));
    }
    before.iter().for_each(warn_of_gitops);
    let what = match (before, window.policy.outlook(cluster.now()).frozen) {
        (None, _) => "created, with the freeze",
        (_, true) => "frozen",
        (_, false) => "has the freeze planned",
    };
    terminal::show(&windows::edited(&window, &cluster.in_context(what), &cluster.reader()))?;
    if window.policy.outlook(cluster.now()).frozen {
        mention_runs_in_progress(cluster, &window).await;
    }
    Ok(())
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

/// `window` is as it was before the edit, which takes the field over.
pub fn warn_of_gitops(window: &Window) {
    if let Some(tool) = window.gitops_owner_of_freezes() {
        let name = window.name();
        terminal::warn(format!(
            "{tool} applies the freezes of {name}, and may undo this at its next sync; change them in Git too"
        ));
    }
}
