//! How the help is laid out. clap has no headings for subcommands, so the first page lists them itself.

use clap::{Arg, Command};

/// The commands by job, each in a line that fits 80 columns.
const JOBS: [(&str, &[(&str, &str)]); 5] = [
    (
        "Ship a change",
        &[
            ("apply", "Apply a set of objects as a whole, now or at the opening"),
            ("helm", "Let Helm itself upgrade a release, now or at the opening"),
            ("check", "Say whether a change would be let in"),
            ("wait", "Wait until changes are let in, or until a run ends"),
        ],
    ),
    (
        "See what is going on",
        &[
            ("status", "Show whether changes are let in, and what is queued"),
            ("history", "Show who changed what, and who let what in"),
            ("calendar", "Show openings and freezes, or export them"),
            ("fsm", "Show the state machine, and where a window or a run is"),
        ],
    ),
    (
        "Step in",
        &[
            ("run", "List runs; look at, hold, cancel or start one"),
            ("freeze", "Shut windows, whatever their schedules say"),
            ("unfreeze", "Lift freezes"),
            ("override", "Let changes in for a while; list, approve or end that"),
            ("resume", "Restart a queue that a failed rollout has halted"),
            ("fail-open", "Let every change in while the webhook is down"),
        ],
    ),
    (
        "Set up",
        &[
            ("window", "Create, change, show and delete windows"),
            ("install", "Install or upgrade the webhook"),
            ("uninstall", "Remove the webhook"),
            ("doctor", "Check the installation, and say how to mend it"),
        ],
    ),
    (
        "Other",
        &[
            ("completion", "Print the script for completion in a shell"),
            ("version", "Print the versions of the plugin and the webhook"),
        ],
    ),
];

/// What `-h` shows of the flags that every command has, and of those of `window set`. `--help` shows all.
const SHORT_HELP: [&str; 12] = [
    "namespace",
    "context",
    "start",
    "stop",
    "days",
    "timezone",
    "when_closed",
    "preset",
    "namespaces",
    "min_interval",
    "rollback_on_failure",
    "notify",
];

fn shorten(argument: Arg) -> Arg {
    let is_rare = argument.get_help_heading().is_some() && !SHORT_HELP.contains(&argument.get_id().as_str());
    argument.hide_short_help(is_rare)
}

pub fn with_templates(root: Command) -> Command {
    fn with_examples_first(command: Command) -> Command {
        command.help_template("{usage}\n\n{about}{after-help}\n\n{all-args}").mut_subcommands(with_examples_first)
    }
    let root =
        root.mut_args(shorten).mut_subcommand("window", |it| it.mut_subcommand("set", |set| set.mut_args(shorten)));
    let job = |(heading, commands): (&str, &[(&str, &str)])| {
        let lines: String = commands.iter().map(|(name, line)| format!("\n  {name:<10}  {line}")).collect();
        format!("\n\n{heading}:{lines}")
    };
    let jobs: String = JOBS.into_iter().map(job).collect();
    let template = format!("{{usage}}\n\n{{about}}{jobs}{{after-help}}\n\nOptions:\n{{options}}");
    root.mut_subcommands(with_examples_first).help_template(template)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    #[test]
    fn every_command_has_a_job() {
        let listed = super::JOBS.iter().flat_map(|(_, commands)| commands.iter().map(|(name, _)| *name));
        let root = crate::cli::command();
        let shown = root.get_subcommands().filter(|command| !command.is_hide_set());
        assert_eq!(BTreeSet::from_iter(listed), shown.map(clap::Command::get_name).collect());
    }

    #[test]
    fn the_short_help_leaves_out_what_the_long_one_has() {
        let help = |flag| crate::read(["window", "set", flag].map(Into::into).into()).unwrap_err().to_string();
        let (short, long) = (help("-h"), help("--help"));
        assert!(short.lines().count() < 60 && short.contains("--start") && short.contains("--context"), "{short}");
        for flag in ["--close-buffer", "--gate-secret", "--client-key"] {
            assert!(!short.contains(flag) && long.contains(flag), "{flag}");
        }
    }
}
