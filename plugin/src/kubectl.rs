//! Commands that are printed for people to paste.

use maint_core::text::shell_word;

/// The flags that chose the cluster and the user, so that a printed command goes where this one went.
#[derive(Clone, Debug, Default)]
pub struct Kubectl {
    flags: String,
    /// The flag that names the context, which is the only one of any use to somebody else.
    context: String,
}

impl Kubectl {
    /// Adds a flag, unless its value is empty.
    pub fn keep(&mut self, flag: &str, value: &str) {
        if !value.is_empty() {
            let separator = if value.starts_with('-') { '=' } else { ' ' };
            let text = format!(" --{flag}{separator}{}", shell_word(value));
            self.flags += &text;
            if flag == "context" {
                self.context = text;
            }
        }
    }

    /// Adds a flag that takes no value.
    pub fn keep_switch(&mut self, flag: &str) {
        self.flags += &format!(" --{flag}");
    }

    /// For a command that somebody else is to run, with their own credentials.
    pub fn for_others(&self) -> Self {
        Self { flags: self.context.clone(), context: self.context.clone() }
    }

    /// `arguments` must be quoted already. The flags come last, since kubectl takes none before a plugin's name.
    pub fn command(&self, arguments: impl AsRef<str>) -> String {
        format!("kubectl {}{}", arguments.as_ref(), self.flags)
    }
}
