//! Completion for kubectl, which runs `kubectl_complete-maint` with the words after `maint`.

use std::{ffi::OsString, path::Path, time::Duration};

use clap::{Arg, Command, FromArgMatches};
use clap_complete::engine::{ArgValueCandidates, CompletionCandidate, complete};
use k8s_openapi::api::core::v1::Namespace;
use kube::{ResourceExt, config::ExecInteractiveMode};
use maint_core::{policy::presets, text::printable};

use crate::{
    cluster::Cluster,
    failure::{Answer, Result},
    kubeconfig::{
        Flags, {self},
    },
    terminal,
};

/// Tells the shell not to offer file names besides.
const NO_FILES: &str = ":4\n";
/// Somebody is waiting with a finger on the tab key.
const PATIENCE: Duration = Duration::from_secs(2);

/// The words to complete, if this process was started for that.
pub fn request(arguments: &[OsString]) -> Option<&[OsString]> {
    match arguments {
        [program, words @ ..] if Path::new(program).file_stem()? == "kubectl_complete-maint" => Some(words),
        [_, verb, words @ ..] if verb == "__complete" => Some(words),
        _ => None,
    }
}

/// Prints the candidates for the last word. Whatever goes wrong, there are just none.
pub fn answer(words: &[OsString]) -> Result<Answer> {
    let mut line: Vec<OsString> = ["kubectl-maint".into()].into_iter().chain(words.iter().cloned()).collect();
    line.extend(words.is_empty().then(OsString::new));
    let last = line.len() - 1;
    let so_far = super::command().ignore_errors(true).try_get_matches_from(&line[..last]);
    let flags = so_far.and_then(|matches| Flags::from_arg_matches(&matches)).unwrap_or_default();
    let typed = line[last].to_string_lossy().into_owned();
    // After `--flag=`, the shell expects the value alone.
    let flag = typed.split_once('=').filter(|_| typed.starts_with("--")).map(|(flag, _)| format!("{flag}="));
    let folder = std::env::current_dir().ok();
    let candidates =
        complete(&mut with_names(super::command(), &flags), line, last, folder.as_deref()).unwrap_or_default();
    let lines = candidates.iter().filter_map(|candidate| {
        let value = candidate.get_value().to_str().filter(|value| typed.starts_with('-') || !value.starts_with('-'))?;
        let value = flag.as_ref().and_then(|flag| value.strip_prefix(flag)).unwrap_or(value);
        let help = candidate.get_help().map(|help| format!("\t{}", printable(&help.to_string())));
        Some(format!("{}{}\n", printable(value), help.unwrap_or_default()))
    });
    terminal::print(&(lines.collect::<String>() + NO_FILES)).map(|()| Answer::Yes)
}

fn with_names(command: Command, flags: &Flags) -> Command {
    let offer = |argument: Arg| {
        let sort = argument.get_value_names().and_then(<[_]>::first).map(ToString::to_string).unwrap_or_default();
        if !["WINDOW", "RUN", "NAMESPACE", "CONTEXT", "PRESET"].contains(&sort.as_str()) {
            return argument;
        }
        let flags = flags.clone();
        argument.add(ArgValueCandidates::new(move || {
            let names = crate::runtime::block_on(async {
                tokio::time::timeout(PATIENCE, names(&sort, &flags)).await.unwrap_or(Ok(Vec::new()))
            });
            names.unwrap_or_default().into_iter().map(CompletionCandidate::new).collect::<Vec<_>>()
        }))
    };
    command.mut_args(offer).mut_subcommands(|child| with_names(child, flags))
}

async fn names(sort: &str, flags: &Flags) -> Result<Vec<String>> {
    let connect = || {
        let mut choice = kubeconfig::choose(flags)?;
        if let Some(exec) = &mut choice.config.auth_info.exec {
            exec.interactive_mode = Some(ExecInteractiveMode::Never);
        }
        Cluster::new(choice, PATIENCE)
    };
    Ok(match sort {
        "PRESET" => presets::names().map(Into::into).collect(),
        "CONTEXT" => kubeconfig::load(flags)?.contexts.into_iter().map(|context| context.name).collect(),
        "WINDOW" => connect()?.windows().await?.iter().map(|window| window.name().to_owned()).collect(),
        "RUN" => {
            let cluster = connect()?;
            cluster.runs(Some(cluster.namespace())).await?.iter().map(ResourceExt::name_any).collect()
        }
        _ => {
            let cluster = connect()?;
            cluster.list(&cluster.all::<Namespace>()).await?.iter().map(ResourceExt::name_any).collect()
        }
    })
}
