//! How the help is laid out. clap has no headings for subcommands, so the first page lists them itself.

use clap::Command;

/// The commands by job, each in a line that fits 80 columns.
const JOBS: [(&str, &[(&str, &str)]); 5] = [
    (
        "Ship a change",
        &[
            ("apply", "Apply a set of objects as a whole, now or at the opening"),
            ("check", "Say whether a change would be let in"),
            ("wait", "Wait until changes are let in, or until a run ends"),
        ],
    ),
    (
        "See what is going on",
        &[
            ("status", "Show whether changes are let in, and what is queued"),
            ("runs", "List queued and finished runs"),
            ("history", "Show who changed what, and who let what in"),
            ("calendar", "Show openings and freezes, or export them"),
            ("fsm", "Show the state machine, and where a window or a run is"),
        ],
    ),
    (
        "Step in",
        &[
            ("run", "Look at, hold, cancel or start one run"),
            ("freeze", "Shut windows, whatever their schedules say"),
            ("unfreeze", "Lift freezes"),
            ("override", "Let changes into a namespace or an object for a while"),
            ("overrides", "List, approve or end overrides"),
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

pub fn with_templates(root: Command) -> Command {
    fn with_examples_first(command: Command) -> Command {
        command.help_template("{usage}\n\n{about}{after-help}\n\n{all-args}").mut_subcommands(with_examples_first)
    }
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
        assert_eq!(BTreeSet::from_iter(listed), root.get_subcommands().map(clap::Command::get_name).collect());
    }
}
