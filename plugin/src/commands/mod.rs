//! One module for each verb, with its flags, its help and its code.

pub mod apply;
pub mod calendar;
pub mod check;
pub mod completion;
pub mod doctor;
pub mod fail_open;
mod fleet;
pub mod freeze;
pub mod fsm;
pub mod helm;
pub mod history;
mod import;
pub mod install;
pub mod override_list;
pub mod overrides;
pub mod resume;
pub mod run;
pub mod runs;
mod shipping;
pub mod status;
pub mod unfreeze;
pub mod uninstall;
pub mod version;
pub mod wait;
pub mod window;

use crate::{cluster::Cluster, render::Format, terminal};

#[derive(clap::Args, Clone, Copy, Debug)]
pub struct Output {
    /// Print data instead of text
    #[arg(short = 'o', long = "output", value_name = "FORMAT", ignore_case = true)]
    pub format: Option<Format>,
}

impl Output {
    /// For a command that changes something: data has no place for the context, so it goes to standard error.
    pub fn name_context(self, cluster: &Cluster) {
        if self.format.is_some() {
            terminal::note(format!("Context {}", cluster.label));
        }
    }
}
