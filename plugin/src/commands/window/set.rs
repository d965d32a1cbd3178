//! `window set`.

use chrono::Utc;
use clap::ValueEnum;
use maint_core::api::{MaintenanceWindow, WindowSpec};

use super::{DEFAULT, consequences::consequences, settings::Settings};
use crate::{
    cluster::{Cluster, Edit},
    commands::Output,
    failure::{Failure, Result},
    kubeconfig::Flags,
    render::{Reader, windows},
    terminal, values,
    view::Window,
};

/// Create a window, or change what is given of it
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  # Every night, Berlin time
  kubectl maint window set --start 22:00 --stop 02:00 --timezone Europe/Berlin
  # And on the second Saturday of each month
  kubectl maint window set --add --cron '0 8 * * SAT#2' --duration 4h
  # Every other Saturday
  kubectl maint window set --days Sat --every-weeks 2 --starting-on 2027-01-09
  # A second window, for nodes
  kubectl maint window set nodes --days Sun --preset nodes,evictions
  # A team's own window, which guards its namespace only
  kubectl maint window set shop/nightly --days Sun
  # A manifest to keep in Git; this needs no cluster
  kubectl maint window set --days weekends --dry-run -o yaml > window.yaml")]
pub struct Args {
    /// The window; NAMESPACE/NAME for a namespace's own
    #[arg(value_parser = values::window, default_value = DEFAULT)]
    pub window: String,
    /// Store nothing. client starts from a new window and needs no cluster; server starts from the stored one
    #[arg(
        long,
        value_name = "WHERE",
        num_args = 0..=1,
        require_equals = true,
        default_missing_value = "client",
        ignore_case = true,
    )]
    dry_run: Option<DryRun>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    settings: Settings,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
enum DryRun {
    None,
    Client,
    Server,
}

impl Args {
    pub async fn run(self, flags: &Flags) -> Result<()> {
        if self.dry_run == Some(DryRun::Client) {
            return self.draft(flags);
        }
        // What is wrong whatever is stored is said without a cluster.
        self.check(|problem| problem.field.starts_with("spec.schedule"))?;
        let (cluster, dry_run) = (Cluster::connect(flags)?, self.dry_run == Some(DryRun::Server));
        let change = |window: Option<&Window>| {
            self.settings.apply(window.map(|window| window.stored.spec.clone()).unwrap_or_default(), cluster.now())
        };
        let edit = cluster.edit_window(&self.window, dry_run, change).await?;
        let doubts = edit.after.policy.schedule().into_iter().flat_map(|schedule| schedule.warnings());
        doubts.for_each(|doubt| cluster.warn(doubt));
        consequences(&edit, cluster.now()).iter().for_each(terminal::warn);
        self.mention_zone(&edit, &cluster.reader());
        let what = match (&edit.before, edit.is_change()) {
            (None, _) => "created",
            (_, true) => "configured",
            (_, false) => "unchanged",
        };
        let what = cluster.in_context(if dry_run { format!("{what} (server dry run)") } else { what.to_owned() });
        let mut window = if dry_run { edit.after } else { cluster.enforced_or_warn(edit.after).await? };
        self.output.name_context(&cluster);
        window.stored.metadata.managed_fields = None;
        terminal::present(self.output.format, &window.stored.manifest(), || {
            windows::edited(&window, &what, &cluster.reader())
        })
    }

    /// A new window with these settings, unless it has a problem that `counts`.
    fn check(&self, counts: impl Fn(&maint_core::problem::Problem) -> bool) -> Result<Window> {
        let window = Window::from(MaintenanceWindow::with_key(
            &self.window,
            self.settings.apply(WindowSpec::default(), Utc::now())?,
        ));
        let problems: Vec<_> = window.policy.problems.iter().filter(|problem| counts(problem)).cloned().collect();
        if problems.is_empty() {
            Ok(window)
        } else {
            Err(Failure::problems(&format!("window {}", self.window), &problems))
        }
    }

    fn draft(&self, flags: &Flags) -> Result<()> {
        let window = self.check(|_| true)?;
        let doubts = window.policy.schedule().into_iter().flat_map(|schedule| schedule.warnings());
        doubts.for_each(|doubt| terminal::warn(doubt.to_string()));
        let reader = terminal::reader(Utc::now(), flags.kubectl());
        let page = || windows::edited(&window, "created (dry run)", &reader);
        terminal::present(self.output.format, &window.stored.manifest(), page)
    }

    /// People type their own clock's times.
    fn mention_zone(&self, edit: &Edit, reader: &Reader) {
        let differs = reader.translate(reader.now, edit.after.policy.zone()).is_some();
        if differs
            && edit.before.is_none()
            && self.settings.timezone.is_none()
            && !edit.after.stored.spec.schedule.is_empty()
        {
            terminal::warn(format!(
                "the times are in UTC; for your own clock, add --timezone {}",
                reader.zone().name()
            ));
        }
    }
}
