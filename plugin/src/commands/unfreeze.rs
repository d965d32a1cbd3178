//! `unfreeze`.

use chrono::TimeDelta;
use maint_core::{
    resources::{Span, WindowSpec},
    text::{printable, shell_word},
    time::Time,
};

use super::freeze::{deleted, warn_of_gitops};
use crate::{
    cluster::{Cluster, Edit, pick},
    failure::{Answer, Result},
    kubeconfig::Flags,
    phrases::count,
    render::windows,
    terminal, values,
    view::Window,
};

/// Lift the freezes that hold now, and name each. Those that repeat stay
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  kubectl maint unfreeze
  # End the freeze of an incident, and leave the year-end freeze
  kubectl maint unfreeze --reason 'incident 4711'
  # Also drop the freezes that are planned for later
  kubectl maint unfreeze nightly --planned")]
pub struct Args {
    /// The window; all if left out
    #[arg(value_parser = values::name)]
    window: Option<String>,
    /// Lift only the freezes whose reason contains this, in any letter case
    #[arg(long, value_name = "TEXT", value_parser = values::reason)]
    reason: Option<String>,
    /// Also remove dated freezes that have not begun
    #[arg(long)]
    planned: bool,
}

impl Args {
    pub async fn run(self, flags: &Flags) -> Result<Answer> {
        let cluster = Cluster::connect(flags)?;
        let chosen = pick(cluster.windows().await?, self.window.as_deref())?;
        let now = cluster.now();
        let (changing, others): (Vec<_>, Vec<_>) =
            chosen.into_iter().partition(|window| self.lift(window, now) != window.stored.spec);
        let mut edited = Vec::new();
        for window in &changing {
            let lift = |live: Option<&Window>| live.map(|live| self.lift(live, now)).ok_or_else(deleted);
            let edit = cluster.edit_window(window.name(), false, lift).await?;
            name_what_is_lifted(&edit)?;
            edited.push(edit.after);
        }
        if edited.is_empty() {
            let which = self.reason.as_ref().map(|text| format!(" whose reason contains {text:?}"));
            terminal::say(
                cluster.in_context(format!("There is no freeze to lift{}", which.unwrap_or_default())) + ".",
            )?;
        }
        for window in &others {
            mention_what_stays(&cluster, window, now);
        }
        for window in edited {
            let window = cluster.enforced_or_warn(window).await?;
            mention_what_stays(&cluster, &window, now);
            let what = if window.policy.outlook(now).frozen { "still frozen" } else { "unfrozen" };
            terminal::show(&windows::edited(&window, &cluster.in_context(what), &cluster.reader()))?;
        }
        Ok(Answer::Yes)
    }

    fn lift(&self, window: &Window, now: Time) -> WindowSpec {
        window.without_freezes(|freeze, from, until| {
            let has_ended = until.is_some_and(|until| until <= now);
            let has_begun = from.is_none_or(|from| from <= now);
            !has_ended && (has_begun || self.planned) && self.is_meant(freeze)
        })
    }

    fn is_meant(&self, freeze: &Span) -> bool {
        let reason = freeze.reason.as_deref().unwrap_or_default().to_lowercase();
        self.reason.as_ref().is_none_or(|text| reason.contains(&text.to_lowercase()))
    }
}

fn name_what_is_lifted(Edit { before, after }: &Edit) -> Result<()> {
    let Some(before) = before else { return Ok(()) };
    warn_of_gitops(before);
    for freeze in before.stored.spec.freezes.iter().filter(|freeze| !after.stored.spec.freezes.contains(freeze)) {
        let reason = freeze.reason.as_deref().unwrap_or("no reason given");
        terminal::say(format!("Lifted from {}: {reason} ({})", after.name(), windows::span(freeze)))?;
    }
    Ok(())
}

fn mention_what_stays(cluster: &Cluster, window: &Window, now: Time) {
    let name = shell_word(window.name());
    for freeze in window.freezes(now, TimeDelta::seconds(1)).iter().filter(|freeze| freeze.start <= now) {
        let until = freeze.stop.map(|stop| format!(" until {}", window.policy.zone().show_ahead(stop, now)));
        let until = until.unwrap_or_default();
        if freeze.dated {
            let reason = freeze.reason.as_deref().unwrap_or("no reason given");
            terminal::note(format!("{name} stays frozen{until}: {}", printable(reason)));
        } else {
            let edit = cluster.kubectl.command(format!("edit maintenancewindow {name}"));
            let index = freeze.index;
            terminal::warn(format!(
                "a recurring freeze still holds {name}{until}. To remove spec.freezes[{index}]: {edit}"
            ));
        }
    }
    let planned = window.dated_freezes().filter(|(_, from, _)| *from > Some(now)).count();
    if planned > 0 {
        let command = cluster.kubectl.command(format!("maint unfreeze {name} --planned"));
        terminal::note(format!("{name} keeps {}. To drop what is planned: {command}", count(planned, "future freeze")));
    }
}
