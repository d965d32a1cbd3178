//! `unfreeze`.

use std::collections::BTreeSet;

use chrono::TimeDelta;
use maint_core::{
    api::{Span, WindowSpec},
    text::{printable, shell_word, some_of},
    time::Time,
};

use super::{
    Output,
    fleet::Fleet,
    freeze::{changes, deleted, report},
};
use crate::{
    cluster::{Cluster, Edit, pick_owned},
    failure::{Answer, Failure, Result},
    kubeconfig::Flags,
    phrases::count,
    render::{document, windows},
    terminal, values,
    view::Window,
};

/// Lift the freeze that holds now. Of several, say which. Those that repeat stay
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  kubectl maint unfreeze
  # End the freeze of an incident, and leave the year-end freeze
  kubectl maint unfreeze --reason 'incident 4711'
  # Also drop the freezes that are planned for later
  kubectl maint unfreeze nightly --planned")]
pub struct Args {
    /// The window; if left out, all of the cluster, or with -n that namespace's own
    #[arg(value_parser = values::window)]
    pub window: Option<String>,
    /// Lift only the freezes whose reason contains this, in any letter case
    #[arg(long, value_name = "TEXT", value_parser = values::reason)]
    reason: Option<String>,
    /// Lift every freeze that holds now, whatever its reason
    #[arg(long, conflicts_with = "reason")]
    all: bool,
    /// Also remove dated freezes that have not begun
    #[arg(long)]
    planned: bool,
    #[command(flatten)]
    fleet: Fleet,
    #[command(flatten)]
    output: Output,
}

impl Args {
    pub async fn run(self, flags: &Flags) -> Result<Answer> {
        if self.fleet.is_given() {
            let report = async |cluster: &Cluster| {
                let edits = self.unfreeze(cluster, flags.given_namespace()).await?;
                let lifted = changes(&edits, None).removed;
                let reasons = some_of(lifted.iter().map(|freeze| freeze.reason.unwrap_or("no reason given")), 3);
                let mut report = report(cluster, &edits, None);
                let lifted =
                    if lifted.is_empty() { "no freeze to lift".to_owned() } else { format!("lifted: {reasons}") };
                report.summary = report.summary.and([lifted]);
                Ok(report)
            };
            return self.fleet.run(flags, self.output, report).await;
        }
        let cluster = Cluster::connect(flags)?;
        let edits = self.unfreeze(&cluster, flags.given_namespace()).await?;
        if let Some(format) = self.output.format {
            self.output.name_context(&cluster);
            return terminal::print(&document(format, &report(&cluster, &edits, None).data)?).map(|()| Answer::Yes);
        }
        if !edits.iter().any(Edit::is_change) {
            let which = self.reason.as_ref().map(|text| format!(" whose reason contains {text:?}"));
            terminal::say(
                cluster.in_context(format!("There is no freeze to lift{}", which.unwrap_or_default())) + ".",
            )?;
        }
        for Edit { after, .. } in edits.iter().filter(|edit| edit.is_change()) {
            let what = if after.policy.outlook(cluster.now()).frozen { "still frozen" } else { "unfrozen" };
            terminal::show(&windows::edited(after, &cluster.in_context(what), &cluster.reader()))?;
        }
        Ok(Answer::Yes)
    }

    /// An edit for each window that was chosen, also if it had nothing to lift.
    async fn unfreeze(&self, cluster: &Cluster, namespace: Option<&str>) -> Result<Vec<Edit>> {
        let chosen = pick_owned(cluster.windows().await?, self.window.as_deref(), namespace)?;
        let now = cluster.now();
        self.check_choice(&chosen, now)?;
        let mut edits = Vec::new();
        for window in chosen {
            if self.lift(&window, now) == window.stored.spec {
                edits.push(Edit { before: Some(window.clone()), after: window });
                continue;
            }
            let lift = |live: Option<&Window>| live.map(|live| self.lift(live, now)).ok_or_else(deleted);
            let edit = cluster.edit_window(window.name(), false, lift).await?;
            self.name_what_is_lifted(cluster, &edit)?;
            edits.push(edit);
        }
        for edit in &mut edits {
            if edit.is_change() {
                edit.after = cluster.enforced_or_warn(edit.after.clone()).await?;
            }
            mention_what_stays(cluster, &edit.after, now);
        }
        Ok(edits)
    }

    /// Whoever ends an incident's freeze may not know of the year end's.
    fn check_choice(&self, windows: &[Window], now: Time) -> Result<()> {
        let holding = windows.iter().flat_map(|window| window.freezes(now, TimeDelta::seconds(1)));
        let reasons: BTreeSet<String> = holding
            .filter(|freeze| freeze.dated && freeze.start <= now)
            .map(|freeze| printable(freeze.reason.as_deref().unwrap_or("no reason given")))
            .collect();
        if self.all || self.reason.is_some() || reasons.len() < 2 {
            return Ok(());
        }
        let lines: Vec<String> = reasons.iter().map(|reason| format!("  {reason}")).collect();
        Err(Failure::Input(format!(
            "{} freezes hold, so none was lifted:\n{}\nName one with --reason TEXT, or lift them all with --all.",
            lines.len(),
            lines.join("\n")
        )))
    }

    /// At once, since the edit of the next window may fail.
    fn name_what_is_lifted(&self, cluster: &Cluster, Edit { before, after }: &Edit) -> Result<()> {
        let Some(before) = before else { return Ok(()) };

        let is_lifted = |freeze: &&Span| !after.stored.spec.freezes.contains(freeze);
        let lifted: Vec<&Span> = before.stored.spec.freezes.iter().filter(is_lifted).collect();
        if lifted.iter().any(|freeze| !before.stored.spec.kept_freezes.contains(freeze)) {
            warn_of_gitops(before);
        }
        for freeze in lifted.iter().filter(|_| !self.fleet.is_given() && self.output.format.is_none()) {
            let reason = freeze.reason.as_deref().unwrap_or("no reason given");
            let times = cluster.reader().localize(&windows::span(freeze));
            terminal::say(format!("Lifted from {}: {reason} ({times})", after.name()))?;
        }
        for calendar in lifted.iter().filter_map(|freeze| freeze.calendar.as_ref()).collect::<BTreeSet<_>>() {
            terminal::warn(format!("the next import of calendar {calendar:?} brings its freezes back"));
        }
        Ok(())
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

fn mention_what_stays(cluster: &Cluster, window: &Window, now: Time) {
    let name = shell_word(window.name());
    for freeze in window.freezes(now, TimeDelta::seconds(1)).iter().filter(|freeze| freeze.start <= now) {
        let until = freeze.stop.map(|stop| format!(" until {}", window.policy.zone().show_ahead(stop, now)));
        let until = until.unwrap_or_default();
        if freeze.dated {
            let reason = freeze.reason.as_deref().unwrap_or("no reason given");
            terminal::note(format!("{name} stays frozen{until}: {}", printable(reason)));
        } else {
            let edit = cluster.kubectl.command(window.edit_arguments());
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

/// `window` is as it was before the edit, which takes the field over.
fn warn_of_gitops(window: &Window) {
    if let Some(tool) = window.gitops_owner_of_freezes() {
        let name = window.name();
        terminal::warn(format!(
            "{tool} applies the freezes of {name}, and may undo this at its next sync; change them in Git too"
        ));
    }
}
