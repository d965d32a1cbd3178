//! `window`.

mod consequences;
mod set;
mod settings;
mod unattended;

use maint_core::text::some_of;
use serde_json::json;

use crate::{
    cluster::{Cluster, pick},
    commands::Output,
    failure::{Answer, Failure, Result},
    kubeconfig::Flags,
    phrases::count,
    render::windows,
    terminal, values,
    view::Window,
};

/// The window that is meant when none is named.
pub const DEFAULT: &str = "default";

/// Create, change, show and delete windows
#[derive(Debug, clap::Subcommand)]
#[command(after_help = "Examples:
  kubectl maint window set --days weekdays --start 9pm --stop 2am
  kubectl maint window list")]
pub enum Command {
    Set(Box<set::Args>),
    /// List the windows
    #[command(
        visible_alias = "ls",
        after_help = "Examples:\n  kubectl maint window list\n  kubectl maint window list -o json"
    )]
    List(Output),
    /// Show one window in full
    #[command(
        after_help = "Examples:\n  kubectl maint window get\n  kubectl maint window get nightly -o yaml > nightly.yaml"
    )]
    #[command(alias = "show")]
    Get {
        /// The window; may be left out if there is only one, or one is named default
        #[arg(value_parser = values::window)]
        window: Option<String>,
        #[command(flatten)]
        output: Output,
    },
    /// Delete a window. Runs that only it holds are cancelled, not applied
    #[command(after_help = "Examples:\n  kubectl maint window delete nightly")]
    Delete {
        /// The window
        #[arg(value_parser = values::window, default_value = DEFAULT)]
        window: String,
    },
}

impl Command {
    /// The window that was named, or is meant.
    pub fn window(&self) -> Option<&str> {
        match self {
            Self::Set(args) => Some(&args.window),
            Self::List(_) => None,
            Self::Get { window, .. } => window.as_deref(),
            Self::Delete { window } => Some(window),
        }
    }

    pub async fn run(self, flags: &Flags) -> Result<Answer> {
        match self {
            Self::Set(args) => args.run(flags).await?,
            Self::List(output) => list(&Cluster::connect(flags)?, output).await?,
            Self::Get { window, output } => get(&Cluster::connect(flags)?, window.as_deref(), output).await?,
            Self::Delete { window } => delete(&Cluster::connect(flags)?, &window).await?,
        }
        Ok(Answer::Yes)
    }
}

async fn list(cluster: &Cluster, output: Output) -> Result<()> {
    let all = cluster.windows_with_records(None).await?;
    let reader = cluster.reader();
    let records: Vec<_> = all.iter().map(|window| window.record(reader.now)).collect();
    terminal::present(output.format, &json!({"windows": records}), || {
        let mut page = reader.page();
        if all.is_empty() {
            windows::none_yet(&mut page, &reader)
        } else {
            windows::table(&mut page, &all, reader.now)
        }
        page
    })
}

async fn one(cluster: &Cluster, name: Option<&str>) -> Result<Window> {
    let mut all = cluster.windows().await?;
    if name.is_none() && all.len() > 1 && all.iter().all(|window| window.name() != DEFAULT) {
        return Err(Failure::Input(format!("name one of the windows: {}", some_of(all.iter().map(Window::name), 10))));
    }
    if name.is_some() || all.len() != 1 {
        all = pick(all, name.or(Some(DEFAULT)))?;
    }
    all.pop().ok_or_else(|| Failure::Input("there is no maintenance window".into()))
}

async fn get(cluster: &Cluster, name: Option<&str>, output: Output) -> Result<()> {
    let mut window = one(cluster, name).await?;
    window.stored.metadata.managed_fields = None;
    terminal::present(output.format, &window.stored.manifest(), || windows::detail(&window, &cluster.reader()))
}

async fn delete(cluster: &Cluster, name: &str) -> Result<()> {
    let window = one(cluster, Some(name)).await?;
    cluster.delete_window(name).await?;
    if window.queued() > 0 {
        let runs = count(window.queued(), "queued run");
        terminal::warn(format!("{runs} waited for this window; those that no other window holds are cancelled"));
    }
    terminal::say(cluster.in_context(format!("{} deleted", window.reference())))
}
