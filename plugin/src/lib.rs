//! `kubectl maint`.
//!
//! A command in `commands` fetches from the `cluster`, builds a `view`, and hands it to `render`. Views and rendering
//! do no I/O and never read the clock. Every answer about a window comes from `maint_core`, as the webhook's does.

mod brupop;
mod cli;
mod cluster;
mod commands;
mod failure;
mod helm;
mod installation;
mod kubeconfig;
mod kubectl;
mod manifest;
mod phrases;
mod render;
mod runtime;
mod selector;
mod terminal;
mod values;
mod view;
mod when;
mod window_files;

use std::{ffi::OsString, process::ExitCode};

use clap::FromArgMatches;
pub use cli::{command, reference};

use crate::{
    cli::{Cli, complete},
    failure::{Answer, Failure},
    runtime::block_on,
};

/// Checks the words that follow `kubectl maint`, without running anything.
///
/// ```
/// assert!(kubectl_maint::parse(["window", "set", "--start", "9pm", "--stop", "2am"]).is_ok());
/// assert!(kubectl_maint::parse(["window", "set", "--start", "25:00", "--stop", "2am"]).is_err());
/// ```
pub fn parse(words: impl IntoIterator<Item = impl Into<OsString>>) -> Result<(), clap::Error> {
    match read(words.into_iter().map(Into::into).collect()) {
        Err(error) if error.use_stderr() => Err(error),
        _ => Ok(()),
    }
}

fn read(words: Vec<OsString>) -> Result<Cli, clap::Error> {
    Cli::from_arg_matches(&command().no_binary_name(true).try_get_matches_from(words)?)
}

/// Runs the plugin on a process's arguments, the first being its own name.
pub fn run(arguments: impl IntoIterator<Item = OsString>) -> ExitCode {
    let arguments: Vec<OsString> = arguments.into_iter().collect();
    let ending = match complete::request(&arguments) {
        Some(words) => complete::answer(words),
        None => match read(arguments.into_iter().skip(1).collect()) {
            Ok(cli) => block_on(cli::run(cli)),
            Err(error) if error.use_stderr() => {
                terminal::note(error.render().to_string());
                return Failure::Input(String::new()).into();
            }
            Err(help) => terminal::print(&help.render().to_string()).map(|()| Answer::Yes),
        },
    };
    ending.map_or_else(
        |failure| {
            terminal::error(failure.to_string());
            failure.into()
        },
        Into::into,
    )
}
