//! What each tool's file says of its tool.

use std::fmt;

use chrono::{SubsecRound, TimeDelta};
use serde_json::Value;

use crate::{
    api::{FollowedObject, InProgress, Revision, Target, Tool, ToolChange, ToolPhase},
    review::{Operation, Review},
    text::{printable, shell_word, shorten},
    time::Time,
};

pub(crate) trait Integration: Sync {
    /// The entries for the tool's requests that no rule describes.
    fn entries(&self, scopes: &Scopes) -> Vec<ToolEntry>;

    /// The namespaces in which the request counts as a part of what the tool does, whatever the object's own is.
    fn relocations(&self, review: &Review) -> Vec<String>;

    /// What to do about a denied request that is not queued, if it is one of several that are held together.
    fn advice(&self, review: &Review) -> Option<String>;

    /// If the tool manages the live `object`: what of it will undo a change that it did not make.
    fn undoes_edits_of(&self, object: &Value) -> Option<String>;

    fn as_stateful(&self) -> Option<&dyn Stateful>;
}

/// A tool whose changes have a beginning and an end that admission can see.
pub(crate) trait Stateful: Sync {
    /// The beginning or the end that an admitted request is.
    fn milestone(&self, review: &Review) -> Option<Milestone>;

    /// The record of a change after `milestone`. None once the change is over.
    fn advance(&self, milestone: &Milestone, earlier: Option<InProgress>, now: Time) -> Option<InProgress>;

    /// The change that the request claims to belong to.
    fn part(&self, review: &Review) -> Option<Part>;

    /// Whether the request may go in as a part of `change`. `is_replayed` says that windows queue what its field
    /// manager sends, so that it is a change of its own.
    fn lets_finish(&self, _review: &Review, _change: &InProgress, _is_replayed: bool, _now: Time) -> bool {
        false
    }

    /// Whether a request that a record lets finish could as well be the first of the tool's next change.
    fn may_begin_anew(&self, _review: &Review) -> bool {
        false
    }

    /// Whether the request may follow a milestone that another replica has only just put on record.
    fn may_be_ahead_of(&self, _review: &Review, _change: Option<&InProgress>, _is_replayed: bool, _now: Time) -> bool {
        false
    }

    /// `change`, which counts in `namespace`, in words.
    fn describe(&self, change: &InProgress, namespace: &str) -> String;
}

/// Each turns the expression for a namespace into a condition on the windows that have a tool.
pub(crate) struct Scopes<'a> {
    /// One of them may be over it.
    pub may_have: &'a dyn Fn(&str) -> String,
    /// One of them is over all of it, so that the entries of its rules get the request.
    pub surely_has: &'a dyn Fn(&str) -> String,
}

/// What an entry of the webhook configuration is made from.
pub(crate) struct ToolEntry {
    pub name: &'static str,
    /// False if its requests are only observed.
    pub is_judging: bool,
    /// Group and resource.
    pub resources: Vec<(&'static str, &'static str)>,
    pub operations: &'static [Operation],
    /// A label that the object must have; with any value if that is empty.
    pub label: Option<(&'static str, &'static str)>,
    /// The twin of what the tool's file says in Rust.
    pub condition: String,
}

/// Which change, and who is making it.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Part {
    /// As in [`InProgress`].
    pub subject: String,
    pub user: String,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Milestone {
    pub tool: Tool,
    pub part: Part,
    pub revision: u32,
    pub event: Event,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Event {
    /// A dry run has passed.
    Check,
    Begin,
    /// A request of a sync, which begins it unless an earlier one has.
    Part,
    /// A deployer has sent a request, and its next may take this long.
    Write(TimeDelta),
    BeginRollback,
    /// It was let in as the reverse of a recent change, which vouches for none of its objects.
    BeginReversal,
    BeginDeletion,
    HoldDeletion,
    Fail,
    End,
}

/// What a tool's own object says of a change.
#[derive(Debug, PartialEq)]
pub(crate) enum ToolProgress {
    NotBegun,
    Underway,
    Complete,
    /// A window has kept it from going on.
    Held,
    /// The tool has gone on to another commit.
    Overtaken,
    Failed(String),
}

impl Milestone {
    pub fn begin(&self, phase: ToolPhase, lasts: TimeDelta, now: Time) -> InProgress {
        let Part { subject, user } = self.part.clone();
        InProgress {
            tool: self.tool,
            subject,
            phase,
            revision: self.revision,
            user,
            since: now.trunc_subsecs(0),
            until: now + lasts,
        }
    }
}

impl fmt::Display for Milestone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let event = match self.event {
            Event::Check => "a dry run has passed",
            Event::Begin | Event::Part | Event::Write(_) => "a change began",
            Event::BeginRollback | Event::BeginReversal => "a rollback began",
            Event::BeginDeletion => "its deletion began",
            Event::HoldDeletion => "its deletion was held",
            Event::Fail => "the change failed, and may be rolled back",
            Event::End => "the change ended",
        };
        write!(f, "{:?} {}: {event}", self.tool, self.part.subject)
    }
}

impl ToolChange {
    /// `signal` is what `target` showed before the change.
    pub(crate) fn following(target: Target, signal: Option<String>, undo_command: Option<String>) -> Self {
        Self {
            objects: vec![FollowedObject { target, before: Revision { signal, ..Revision::default() } }],
            undo_command: undo_command.unwrap_or_default(),
            ..Self::default()
        }
    }
}

/// How advice ends that asks for a request to be sent again.
pub(super) fn at_the_opening(review: &Review) -> String {
    format!("when the window opens: kubectl maint wait -n {}", shell_word(review.target.home()))
}

/// One of the `labels` or `annotations` of `object`, fit to be shown.
pub(super) fn metadata_text(object: &Value, part: &str, key: &str) -> Option<String> {
    object["metadata"][part][key].as_str().map(|text| shorten(&printable(text), 100))
}
