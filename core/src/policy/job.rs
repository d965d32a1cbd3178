//! The two entries of the webhook configuration.

/// What an entry is for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Job {
    /// Allows or denies.
    Verdict,
    /// Stores what follows from a verdict, and sees every edit of an object that has a queued run.
    Recorder,
}

impl Job {
    /// The path at which the entry is served. `token` is the recorder's secret.
    pub fn path(self, token: &str) -> String {
        match self {
            Self::Verdict => "/validate".to_owned(),
            Self::Recorder => format!("/record/{token}"),
        }
    }
}
