//! `-n` is a flag of every command, but many act on the whole cluster. None of those may drop it in silence.

use maint_core::{api::split_window_key, names::SYSTEM_NAMESPACE};

use super::Command;
use crate::{
    commands::{run, window},
    failure::{Failure, Result},
};

/// The warning about `-n namespace`, if it does not narrow `command`.
///
/// A command that would change more than the flag suggests is refused, since a warning would come too late.
pub fn check(command: &Command, namespace: &str) -> Result<Option<String>> {
    let refuse = |what: &str, advice: &str| {
        Err(Failure::Input(format!("-n {namespace} cannot limit {what}, so nothing was changed. {advice}")))
    };
    let warn = |why: &str| Ok(Some(format!("-n is ignored: {why}")));
    let is_own = |window: &str| split_window_key(window).0 == Some(namespace);
    let name_its_own = format!("Leave out -n, or leave out the window; the namespace's own are {namespace}/NAME.");
    match command {
        Command::Freeze(args) if args.window.as_deref().is_none_or(is_own) => Ok(None),
        Command::Unfreeze(args) if args.window.as_deref().is_none_or(is_own) => Ok(None),
        Command::Resume(_) => Ok(None),
        Command::Window(command) if command.window().is_some_and(is_own) => Ok(None),
        Command::Calendar(args) if args.takes_namespace() => Ok(None),
        Command::Freeze(_) => refuse("a freeze of a window that is not the namespace's own", &name_its_own),
        Command::Unfreeze(_) => refuse("unfreeze of a window that is not the namespace's own", &name_its_own),
        Command::Install(_) | Command::Uninstall(_) | Command::FailOpen(_) | Command::Doctor(_)
            if namespace == SYSTEM_NAMESPACE =>
        {
            Ok(None)
        }
        Command::Uninstall(_) => refuse("uninstall, which acts on the whole cluster", "Leave out -n."),
        Command::FailOpen(_) => refuse("fail-open, which acts on the whole cluster", "Leave out -n."),
        Command::Install(_) => warn(&format!("the installation always goes into {SYSTEM_NAMESPACE}")),
        Command::Doctor(_) => warn("doctor checks the whole installation"),
        Command::Window(window::Command::Set(_)) => Ok(Some(format!(
            "-n does not limit a window; use --namespaces, or name the namespace's own: {namespace}/NAME"
        ))),
        Command::Window(_) | Command::Calendar(_) => warn("a namespace's own window is named NAMESPACE/NAME"),
        Command::Run(run::Command::List(args)) if args.all_namespaces => warn("-A lists every namespace"),
        Command::Run(run::Command::Cancel(args)) if args.all_namespaces => {
            refuse("--all-namespaces", "Leave out one of the two.")
        }

        Command::Override(args) if args.lists_all_namespaces() => warn("-A lists every namespace"),
        Command::History(args) if args.all_namespaces => warn("-A shows every namespace"),
        Command::Status(args) if args.all_namespaces => warn("-A shows every namespace"),
        Command::Status(_)
        | Command::Apply(_)
        | Command::Helm(_)
        | Command::Run(_)
        | Command::Override(_)
        | Command::History(_)
        | Command::Check(_)
        | Command::Wait(_) => Ok(None),
        Command::Fsm(_) | Command::Completion(_) | Command::Version(_) => Ok(None),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with_namespace(line: &str) -> Result<Option<String>> {
        check(&crate::read(line.split(' ').map(Into::into).collect()).unwrap().command, "shop")
    }

    #[test]
    fn what_would_change_the_whole_cluster_refuses_a_namespace() {
        for line in ["freeze b/a --reason x", "freeze a --reason x", "unfreeze a", "uninstall", "fail-open --reason x"]
        {
            assert!(with_namespace(line).unwrap_err().to_string().starts_with("-n shop cannot limit"), "{line}");
        }
    }

    #[test]
    fn what_cannot_use_a_namespace_says_so() {
        let windows = ["window set --namespaces a", "window list", "window get", "window delete a", "calendar a"];
        for line in windows.into_iter().chain(["install", "doctor", "run list -A", "status -A"]) {
            assert!(with_namespace(line).unwrap().is_some_and(|warning| warning.starts_with("-n ")), "{line}");
        }
    }
}
