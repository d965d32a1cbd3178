//! What sort of thing a run is. It is stored as a mode with optional fields, of which only these combinations exist.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Release, Revision, ToolChange, Wake};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "StoredKind", into = "StoredKind")]
pub enum RunKind {
    /// A denied change to one object, which is replayed from the run's steps.
    #[default]
    Change,
    /// The objects of `kubectl maint apply`, which are written from a payload.
    Release(Release),
    /// An admitted change to one object, which its author writes.
    Direct(Reservation),
    /// An admitted upgrade or sync, which its tool writes.
    Tool(Reservation, ToolChange),
    /// A denied change that is only shown.
    Blocked { why: String },
    /// A denied upgrade or sync, whose tool is woken at the opening.
    Wake { why: String, wake: Wake },
}

/// Who writes a run's change: we do, somebody else does, or nobody does.
#[derive(JsonSchema, Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Mode {
    #[default]
    Replay,
    Direct,
    Blocked,
}

/// What admission knew of a Direct change before the API server stored it.
#[derive(JsonSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Reservation {
    /// The id of the slot in each window.
    pub slot: String,
    /// The target before the change. It has a generation only if the change raises it.
    pub base: Revision,
}

#[derive(JsonSchema, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct StoredKind {
    /// Replay: denied, and applied later. Direct: admitted, and followed for pacing or supervision. Blocked: denied,
    /// and only recorded.
    mode: Mode,
    /// The objects that `kubectl maint apply` sent, if the target is a Release. Such a run has no steps.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    release: Option<Release>,
    /// Why a Blocked change could not be queued.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    not_queued: Option<String>,
    /// For a Blocked Application, Kustomization or HelmRelease: how to find it when it is woken.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    wake: Option<Wake>,
    /// The slot that admission reserved for a Direct change.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    reservation: Option<Reservation>,
    /// For a Direct change that a tool makes to several objects.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    tool: Option<ToolChange>,
}

impl RunKind {
    pub fn mode(&self) -> Mode {
        match self {
            Self::Change | Self::Release(_) => Mode::Replay,
            Self::Direct(_) | Self::Tool(..) => Mode::Direct,
            Self::Blocked { .. } | Self::Wake { .. } => Mode::Blocked,
        }
    }

    pub fn is_release(&self) -> bool {
        self.release().is_some()
    }

    pub fn release(&self) -> Option<&Release> {
        if let Self::Release(release) = self { Some(release) } else { None }
    }

    pub fn tool(&self) -> Option<&ToolChange> {
        if let Self::Tool(_, change) = self { Some(change) } else { None }
    }

    pub fn wake(&self) -> Option<&Wake> {
        if let Self::Wake { wake, .. } = self { Some(wake) } else { None }
    }

    pub fn reservation(&self) -> Option<&Reservation> {
        if let Self::Direct(reservation) | Self::Tool(reservation, _) = self { Some(reservation) } else { None }
    }

    /// Why a Blocked change could not be queued.
    pub fn not_queued(&self) -> Option<&str> {
        if let Self::Blocked { why } | Self::Wake { why, .. } = self { Some(why) } else { None }
    }
}

impl From<StoredKind> for RunKind {
    fn from(stored: StoredKind) -> Self {
        let reservation = stored.reservation.unwrap_or_default();
        let why = stored.not_queued.unwrap_or_default();
        match (stored.mode, stored.release, stored.tool, stored.wake) {
            (Mode::Replay, None, ..) => Self::Change,
            (Mode::Replay, Some(release), ..) => Self::Release(release),
            (Mode::Direct, _, None, _) => Self::Direct(reservation),
            (Mode::Direct, _, Some(change), _) => Self::Tool(reservation, change),
            (Mode::Blocked, .., None) => Self::Blocked { why },
            (Mode::Blocked, .., Some(wake)) => Self::Wake { why, wake },
        }
    }
}

impl From<RunKind> for StoredKind {
    fn from(kind: RunKind) -> Self {
        let bare = Self { mode: kind.mode(), ..Self::default() };
        match kind {
            RunKind::Change => bare,
            RunKind::Release(release) => Self { release: Some(release), ..bare },
            RunKind::Direct(reservation) => Self { reservation: Some(reservation), ..bare },
            RunKind::Tool(reservation, change) => Self { reservation: Some(reservation), tool: Some(change), ..bare },
            RunKind::Blocked { why } => Self { not_queued: Some(why), ..bare },
            RunKind::Wake { why, wake } => Self { not_queued: Some(why), wake: Some(wake), ..bare },
        }
    }
}
