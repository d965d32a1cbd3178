//! `completion`.

use clap::ValueEnum;
use clap_complete::aot::{
    generate, {self},
};

use crate::{
    failure::{Answer, Result},
    terminal,
};

/// kubectl looks for this on the PATH, under the name `kubectl_complete-maint`.
const HELPER: &str = include_str!("../../kubectl_complete-maint");

/// Print the script that makes kubectl complete this plugin's commands, windows and runs
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  # For `kubectl maint` in any shell in which kubectl's own completion works
  kubectl maint completion > ~/.local/bin/kubectl_complete-maint
  chmod +x ~/.local/bin/kubectl_complete-maint
  # For `kubectl-maint` on its own: commands and flags only
  kubectl maint completion bash > ~/.kubectl-maint.bash")]
pub struct Args {
    /// What the script is for
    #[arg(ignore_case = true, default_value = "kubectl")]
    shell: Shell,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Shell {
    Kubectl,
    Bash,
    Zsh,
    Fish,
    Powershell,
}

impl Args {
    /// `command` is the whole command tree.
    pub fn run(self, mut command: clap::Command) -> Result<Answer> {
        let shell = match self.shell {
            Shell::Kubectl => return terminal::print(HELPER).map(|()| Answer::Yes),
            Shell::Bash => aot::Shell::Bash,
            Shell::Zsh => aot::Shell::Zsh,
            Shell::Fish => aot::Shell::Fish,
            Shell::Powershell => aot::Shell::PowerShell,
        };
        let mut script = Vec::new();
        generate(shell, &mut command, "kubectl-maint", &mut script);
        terminal::print(&String::from_utf8_lossy(&script)).map(|()| Answer::Yes)
    }
}
