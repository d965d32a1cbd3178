//! The command reference, made from the same definitions as the help.

use clap::{Arg, Command};

/// Every command, each before its subcommands.
pub(super) fn tree() -> Vec<Command> {
    fn walk(command: &Command) -> Vec<Command> {
        let children = command.get_subcommands().filter(|child| child.get_name() != "help" && !child.is_hide_set());
        [command.clone()].into_iter().chain(children.flat_map(walk)).collect()
    }
    let mut root = super::command();
    root.build();
    walk(&root)
}

/// The reference for every command, in Markdown.
pub fn reference() -> String {
    let sections = tree().into_iter().enumerate().map(|(index, command)| section(command, index == 0));
    format!("# Commands\n{}", sections.collect::<String>())
}

fn section(mut command: Command, is_root: bool) -> String {
    let usage = command.render_usage().to_string();
    let about = command.get_long_about().or(command.get_about()).map(ToString::to_string).unwrap_or_default();
    let mut text = format!("\n## {}\n\n{about}\n\n", command.get_bin_name().unwrap_or_default());
    text += &format!("```text\n{}\n```\n", usage.trim_start_matches("Usage: "));
    let is_own = |argument: &&Arg| argument.is_global_set() == is_root && argument.get_id() != "help";
    let rows: String = command.get_arguments().filter(is_own).map(row).collect();
    if !rows.is_empty() {
        text += &format!(
            "\n| {} | Meaning |\n| --- | --- |\n{rows}",
            if is_root { "For every command" } else { "Argument" }
        );
    }
    text.extend(command.get_after_help().map(|examples| format!("\n```text\n{examples}\n```\n")));
    text
}

fn row(argument: &Arg) -> String {
    let short = argument.get_short().map(|short| format!("-{short}, ")).unwrap_or_default();
    let mut meaning = argument.get_help().map(ToString::to_string).unwrap_or_default();
    if argument.get_action().takes_values() {
        let values: Vec<String> =
            argument.get_possible_values().iter().map(|value| format!("`{}`", value.get_name())).collect();
        meaning.extend((!values.is_empty()).then(|| format!(": {}", values.join(", "))));
        meaning.extend(argument.get_default_values().iter().map(|value| format!(" [default: {}]", value.display())));
    }
    format!("| `{short}{argument}` | {} |\n", meaning.replace('|', r"\|").replace('*', r"\*"))
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_reference_has_nested_commands_and_lists_global_flags_once() {
        let text = super::reference();
        assert!(text.contains("\n## kubectl maint window set\n") && text.contains("| `--from-brupop <CRON>` |"));
        assert_eq!(text.matches("| `--kubeconfig <FILE>` |").count(), 1);
    }
}
