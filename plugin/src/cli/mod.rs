//! The command line. Each command's own flags are beside its code in `commands`.

pub mod complete;
mod help;
mod namespace;
mod reference;

use clap::{CommandFactory, Parser, Subcommand};
pub use reference::reference;

use crate::{
    commands::{
        apply, calendar, check, completion, doctor, fail_open, freeze, fsm, helm, history, install, overrides, resume,
        run, status, unfreeze, uninstall, version, wait, window,
    },
    failure::{Answer, Result},
    kubeconfig::Flags,
    terminal,
};

/// Maintenance windows for Kubernetes: changes made outside the window are held, and applied when it opens
#[derive(Debug, Parser)]
#[command(name = "kubectl-maint", bin_name = "kubectl maint", version, max_term_width = 120)]
#[command(after_help = "Examples:
  kubectl maint install
  kubectl maint window set --start 22:00 --stop 02:00 --timezone Europe/Berlin
  kubectl maint apply -f manifests/ -n shop
  kubectl maint status

Exit codes:
  0  yes, or done
  1  no: a change would be denied, a wait timed out, a run did not succeed
  2  bad usage or input
  3  the cluster cannot be reached, refuses, or has no kubectl maint installed")]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub flags: Flags,
}

#[derive(Debug, Subcommand)]
pub enum Command {
    Status(status::Args),
    Apply(apply::Args),
    #[command(subcommand)]
    Helm(helm::Command),
    #[command(subcommand, visible_alias = "windows")]
    Window(window::Command),
    Freeze(freeze::Freeze),
    Unfreeze(unfreeze::Args),
    Override(overrides::Args),

    History(history::Args),

    #[command(subcommand)]
    Run(run::Command),
    Resume(resume::Args),
    Check(check::Args),
    Wait(wait::Args),
    Calendar(calendar::Args),
    Fsm(fsm::Args),
    Install(install::Args),
    Uninstall(uninstall::Args),
    Doctor(doctor::Args),
    FailOpen(fail_open::Args),
    Completion(completion::Args),
    Version(version::Args),
}

/// Runs the command that was given.
pub async fn run(Cli { command, flags }: Cli) -> Result<Answer> {
    if let Some(name) = flags.given_namespace() {
        namespace::check(&command, name)?.iter().for_each(terminal::warn);
    }
    match command {
        Command::Status(args) => args.run(&flags).await,
        Command::Apply(args) => args.run(&flags).await,
        Command::Helm(helm::Command::Upgrade(args)) => args.run(&flags).await,
        Command::Window(command) => command.run(&flags).await,
        Command::Freeze(args) => args.run(&flags).await,
        Command::Unfreeze(args) => args.run(&flags).await,
        Command::Override(args) => args.run(&flags).await,

        Command::History(args) => args.run(&flags).await,

        Command::Run(command) => command.run(&flags).await,
        Command::Resume(args) => args.run(&flags).await,
        Command::Check(args) => args.run(&flags).await,
        Command::Wait(args) => args.run(&flags).await,
        Command::Calendar(args) => args.run(&flags).await,
        Command::Fsm(args) => args.run(&flags).await,
        Command::Install(args) => args.run(&flags).await,
        Command::Uninstall(args) => args.run(&flags).await,
        Command::Doctor(args) => args.run(&flags).await,
        Command::FailOpen(args) => args.run(&flags).await,
        Command::Completion(args) => args.run(self::command()),
        Command::Version(args) => args.run(&flags).await,
    }
}

/// The whole command tree.
pub fn command() -> clap::Command {
    help::with_templates(Cli::command())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_help_starts_with_kubectl_maint_and_has_examples_that_parse() {
        command().debug_assert();
        for mut command in reference::tree() {
            let (path, help) = (command.get_bin_name().unwrap().to_owned(), command.render_help().to_string());
            assert!(path.starts_with("kubectl maint") && help.starts_with(&path), "{help}");
            let examples = command.get_after_help().unwrap().to_string().replace("\\\n", "");
            let lines: Vec<&str> =
                examples.lines().filter_map(|line| line.trim().strip_prefix("kubectl maint ")).collect();
            assert!(!lines.is_empty(), "{path} has no example");
            for line in lines {
                let line = line.split(['>', '|', '&']).next().unwrap();
                let parts = line.split('\'').enumerate();
                let words =
                    parts.flat_map(|(i, part)| if i % 2 == 1 { vec![part] } else { part.split_whitespace().collect() });
                crate::parse(words).unwrap_or_else(|error| panic!("{line}: {error}"));
            }
            assert!(command.get_after_help().unwrap().to_string().lines().all(|line| line.len() <= 80), "{path}");
        }
    }
}
