//! How a command ends, and the exit code of each ending.

use std::process::ExitCode;

use kube::core::Status;
pub use maint_core::api_error::ErrorKind;
use maint_core::{
    api_error::{ApiError, MISFIT},
    problem::{BadValue, Problem},
};

pub type Result<T, E = Failure> = std::result::Result<T, E>;

/// The ending of a command that did its work. "No" is a value, not an error.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Answer {
    Yes,
    No,
}

/// Why a command could not do its work.
#[derive(Debug, thiserror::Error)]
pub enum Failure {
    /// A flag, a file or a name is wrong.
    #[error("{0}")]
    Input(String),
    /// A release can be neither applied nor queued. The exit code is that of "no".
    #[error("{0}")]
    Rejected(String),
    /// No answer came. Trying again may help.
    #[error("{0}")]
    Unreachable(String),
    /// The API server answered with an error.
    #[error("{}", refusal(.0))]
    Refused(Box<Status>),
    #[error("kubectl maint is not installed in {context}.\nTo install it: {command}")]
    NotInstalled { context: String, command: String },
    /// The cluster is in no state to do what was asked.
    #[error("{0}")]
    Cluster(String),
    #[error("cannot write the output: {0}")]
    Output(String),
}

fn refusal(status: &Status) -> String {
    match status.code {
        401 => "the cluster does not accept your credentials; log in again".to_owned(),
        code if status.message.is_empty() => format!("the cluster answered with HTTP status {code}"),
        _ => status.message.clone(),
    }
}

impl Failure {
    pub fn exit_code(&self) -> u8 {
        match self {
            Self::Rejected(_) => 1,
            Self::Input(_) | Self::Output(_) => 2,
            _ => 3,
        }
    }

    /// What the failure of a request means.
    pub fn classify(&self) -> ApiError {
        let Self::Refused(status) = self else { return ApiError::new(ErrorKind::Unknown, &self.to_string()) };
        let names_object = status.details.as_ref().is_some_and(|details| !details.name.is_empty());
        ApiError::from_status(status.code, &refusal(status), names_object)
    }

    /// Whether the API server answered with an error of this kind.
    pub fn is(&self, kind: ErrorKind) -> bool {
        matches!(self, Self::Refused(_)) && self.classify().kind == kind
    }

    /// Whether the object, or its whole kind, does not exist.
    pub fn is_absent(&self) -> bool {
        self.is(ErrorKind::NotFound) || self.is(ErrorKind::NotServed)
    }

    /// Whether the API server found fault with the object that was sent.
    pub fn is_invalid(&self) -> bool {
        matches!(self, Self::Refused(status) if [400, 422].contains(&status.code))
    }

    /// Whether the object that was sent is at fault wherever it is sent.
    pub fn is_malformed(&self) -> bool {
        self.is_invalid() || matches!(self, Self::Refused(status) if status.message.starts_with(MISFIT))
    }

    /// Whether the answer is about the request, and not about the cluster or the user's credentials.
    pub fn is_rejection(&self) -> bool {
        let kinds = [ErrorKind::Conflict, ErrorKind::Forbidden, ErrorKind::Refused, ErrorKind::Held];
        matches!(self, Self::Rejected(_)) || self.is_absent() || kinds.into_iter().any(|kind| self.is(kind))
    }

    /// Whether a command that waits should try again.
    pub fn is_transient(&self) -> bool {
        match self {
            Self::Refused(status) => status.code == 429 || status.code >= 500,
            other => matches!(other, Self::Unreachable(_)),
        }
    }

    /// For a refused list. People who may read only their own namespaces often have another in their kubeconfig.
    pub fn or_other_namespace(self) -> Self {
        if self.is(ErrorKind::Forbidden) {
            return Self::Cluster(format!("{self}\nName a namespace that you work in with -n."));
        }
        self
    }

    /// Everything that is wrong with `subject`, one problem a line.
    pub fn problems(subject: &str, problems: &[Problem]) -> Self {
        Self::Input(problems.iter().map(|problem| format!("{subject}: {problem}")).collect::<Vec<_>>().join("\n"))
    }
}

impl From<BadValue> for Failure {
    fn from(bad: BadValue) -> Self {
        Self::Input(bad.to_string())
    }
}

impl From<Problem> for Failure {
    fn from(problem: Problem) -> Self {
        Self::Input(problem.to_string())
    }
}

impl From<bool> for Answer {
    fn from(yes: bool) -> Self {
        if yes { Self::Yes } else { Self::No }
    }
}

impl From<Answer> for ExitCode {
    fn from(answer: Answer) -> Self {
        Self::from(u8::from(answer == Answer::No))
    }
}

impl From<Failure> for ExitCode {
    fn from(failure: Failure) -> Self {
        Self::from(failure.exit_code())
    }
}

/// What the user may not read is left out.
pub fn readable<T>(found: Result<Vec<T>>) -> Result<Vec<T>> {
    found.or_else(|failure| if failure.is(ErrorKind::Forbidden) { Ok(Vec::new()) } else { Err(failure) })
}
