//! `freeze` and `unfreeze`.

use chrono::TimeDelta;
use maint_core::{
    WhenClosed,
    names::MAX_SPANS,
    resources::{Span, WindowSpec},
    text::shell_word,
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

/// Lift the freezes that hold now. Those that repeat stay
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  kubectl maint unfreeze
  # Also drop the freezes that are planned for later
  kubectl maint unfreeze nightly --planned")]
pub struct Unfreeze {
    /// The window; all if left out
    #[arg(value_parser = values::name)]
    window: Option<String>,
    /// Also remove dated freezes that have not begun
    #[arg(long)]
    planned: bool,
}

/// `window`'s spec without the dated freezes whose start and end `drop` picks.
fn without(window: &Window, drop: impl Fn(Option<Time>, Option<Time>) -> bool) -> WindowSpec {
    let mut spec = window.stored.spec.clone();
    let dropped: Vec<usize> =
        window.dated_freezes().filter(|(_, from, until)| drop(*from, *until)).map(|(index, ..)| index).collect();
    for index in dropped.into_iter().rev() {
        spec.freezes.remove(index);
    }
    spec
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
                without(window, |_, until| until.is_some_and(|until| until <= now))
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

fn deleted() -> Failure {
    Failure::Cluster("somebody has just deleted the window".into())
}

async fn confirm(cluster: &Cluster, Edit { before, after }: Edit) -> Result<()> {
    let name = after.name();
    let window = match cluster.await_enforcement(&after).await? {
        Settled::Done(window) => window,
        Settled::Pending(why) => {
            let advice = "To find out why: kubectl maint doctor";
            return Err(Failure::Cluster(format!(
                "the freeze of {name} is stored, but not in force yet: {why}.\n{advice}"
            )));
        }
    };
    if window.policy.when_closed == WhenClosed::Warn {
        let advice = format!("kubectl maint window set {} --when-closed Deny", shell_word(name));
        terminal::warn(format!("{name} only warns, so the freeze stops nothing. To make it deny: {advice}"));
    }
    let what = match (before, window.policy.outlook(cluster.now()).frozen) {
        (None, _) => "created, with the freeze",
        (_, true) => "frozen",
        (_, false) => "has the freeze planned",
    };
    terminal::show(&windows::edited(&window, what, &terminal::reader(cluster.now())))
}

impl Unfreeze {
    pub async fn run(self, flags: &Flags) -> Result<Answer> {
        let cluster = Cluster::connect(flags)?;
        let (chosen, now) = (pick(cluster.windows().await?, self.window.as_deref())?, cluster.now());
        let lift = |window: &Window| {
            without(window, |from, until| until.is_none_or(|until| now < until) && (self.planned || from <= Some(now)))
        };
        let mut edited = Vec::new();
        for window in &chosen {
            if lift(window) == window.stored.spec {
                mention_what_stays(window, now);
            } else {
                edited.push(
                    cluster.edit_window(window.name(), false, |live| live.map(lift).ok_or_else(deleted)).await?.after,
                );
            }
        }
        if edited.is_empty() {
            terminal::say("There is no freeze to lift.")?;
        }
        for window in edited {
            let window = cluster.enforced_or_warn(window).await?;
            mention_what_stays(&window, now);
            let what = if window.policy.outlook(now).frozen { "still frozen" } else { "unfrozen" };
            terminal::show(&windows::edited(&window, what, &terminal::reader(cluster.now())))?;
        }
        Ok(Answer::Yes)
    }
}

fn mention_what_stays(window: &Window, now: Time) {
    let name = shell_word(window.name());
    for freeze in
        window.freezes(now, TimeDelta::seconds(1)).iter().filter(|freeze| !freeze.dated && freeze.start <= now)
    {
        let until = freeze
            .stop
            .map(|stop| format!(" until {}", window.policy.zone().show_ahead(stop, now)))
            .unwrap_or_default();
        let advice = format!("To remove spec.freezes[{}]: kubectl edit maintenancewindow {name}", freeze.index);
        terminal::warn(format!("a recurring freeze still holds {name}{until}. {advice}"));
    }
    let planned = window.dated_freezes().filter(|(_, from, _)| *from > Some(now)).count();
    if planned > 0 {
        let advice = format!("To drop what is planned: kubectl maint unfreeze {name} --planned");
        terminal::note(format!("{name} keeps {}. {advice}", count(planned, "future freeze")));
    }
}
