//! What each tool's file says of its tool.

use std::fmt;

use chrono::{SubsecRound, TimeDelta};
use serde_json::Value;

use crate::{
    api::{FollowedObject, InProgress, Revision, Target, Tool, ToolChange, ToolPhase, Wake},
    review::{Operation, Review},
    text::{printable, shell_word, shorten},
    time::Time,
};

pub(crate) trait Integration: Sync {
    /// The entries for the tool's requests that no rule describes. `in_scope` turns the expression for a namespace into
    /// the condition that a window with this tool is over it.
    fn entries(&self, in_scope: &dyn Fn(&str) -> String) -> Vec<ToolEntry>;

    /// The namespaces in which the request counts as a part of what the tool does, whatever the object's own is.
    fn relocations(&self, review: &Review) -> Vec<String>;

    /// What to do about a denied request, if it is one of several that are held together. `is_woken` says that this
    /// installation wakes tools at the opening.
    fn advice(&self, review: &Review, is_woken: bool) -> Option<String>;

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

    /// Whether the request may follow a milestone that another replica has only just put on record.
    fn may_be_ahead_of(&self, _review: &Review, _change: Option<&InProgress>, _is_replayed: bool, _now: Time) -> bool {
        false
    }

    /// If the request begins a change that a run can follow: the run's target, and what it follows.
    fn begun_change(&self, _review: &Review) -> Option<(Target, ToolChange)> {
        None
    }

    /// The target of the runs about `subject` in `namespace`.
    fn run_target(&self, _subject: &str, _namespace: &str) -> Option<Target> {
        None
    }

    /// What the first object of a [`ToolChange`] says, if it is this tool's.
    fn progress(&self, _followed: &FollowedObject, _live: &Value) -> Option<ToolProgress> {
        None
    }

    /// The merge patch that asks the tool to look at `live` again, if that is this tool's.
    fn wake_patch(&self, _target: &Target, _live: &Value, _now: Time) -> Option<Value> {
        None
    }

    /// `change`, which counts in `namespace`, in words.
    fn describe(&self, change: &InProgress, namespace: &str) -> String;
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
    Failed(String),
}

/// The object that a tool acts for.
#[derive(Clone, Debug, PartialEq)]
pub struct Sender {
    /// It names the namespace in which the change is held, so that its record lies beside what it would change.
    pub target: Target,
    pub wake: Wake,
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
            Event::Begin | Event::Write(_) => "a change began",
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
    pub(super) fn following(target: Target, signal: Option<String>, undo_command: Option<String>) -> Self {
        Self {
            objects: vec![FollowedObject { target, before: Revision { signal, ..Revision::default() } }],
            undo_command: undo_command.unwrap_or_default(),
        }
    }
}

/// How advice ends that asks for a request to be sent again.
pub(super) fn at_the_opening(review: &Review) -> String {
    format!("when the window opens: kubectl maint wait -n {}", shell_word(review.target.home()))
}

/// How advice says that a tool tries again by itself.
pub(super) fn waking(is_woken: bool) -> &'static str {
    if is_woken { "is woken at the opening" } else { "goes in at its first retry after the opening" }
}

/// One of the `labels` or `annotations` of `object`, fit to be shown.
pub(super) fn metadata_text(object: &Value, part: &str, key: &str) -> Option<String> {
    object["metadata"][part][key].as_str().map(|text| shorten(&printable(text), 100))
}
