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
    /// A denied sync of Argo CD or Flux. Its tool is woken and let in when it has its turn, and writes it.
    Sync(HeldSync, ToolChange),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct HeldSync {
    pub wake: Wake,
    /// A run keeps the mode with which it was stored. One that has this was stored as Blocked.
    pub(super) not_queued: Option<String>,
}

impl From<Wake> for HeldSync {
    fn from(wake: Wake) -> Self {
        Self { wake, not_queued: None }
    }
}

/// What becomes of a run's change: it is queued, it has been admitted, or it is only shown.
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
    /// For a held Application, Kustomization or HelmRelease: how to find it when it is woken.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    wake: Option<Wake>,
    /// The slot that admission reserved for a Direct change.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    reservation: Option<Reservation>,
    /// For a change that a tool makes to several objects.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    tool: Option<ToolChange>,
}

impl RunKind {
    pub fn mode(&self) -> Mode {
        match self {
            Self::Change | Self::Release(_) | Self::Sync(..) => Mode::Replay,
            Self::Direct(_) | Self::Tool(..) => Mode::Direct,
            Self::Blocked { .. } => Mode::Blocked,
        }
    }

    pub(super) fn stored_mode(&self) -> Mode {
        if matches!(self, Self::Sync(HeldSync { not_queued: Some(_), .. }, _)) { Mode::Blocked } else { self.mode() }
    }

    pub fn is_release(&self) -> bool {
        self.release().is_some()
    }

    pub fn release(&self) -> Option<&Release> {
        if let Self::Release(release) = self { Some(release) } else { None }
    }

    pub fn tool(&self) -> Option<&ToolChange> {
        if let Self::Tool(_, change) | Self::Sync(_, change) = self { Some(change) } else { None }
    }

    pub fn tool_mut(&mut self) -> Option<&mut ToolChange> {
        if let Self::Tool(_, change) | Self::Sync(_, change) = self { Some(change) } else { None }
    }

    pub fn is_held_sync(&self) -> bool {
        matches!(self, Self::Sync(..))
    }

    pub fn wake(&self) -> Option<&Wake> {
        if let Self::Sync(held, _) = self { Some(&held.wake) } else { None }
    }

    pub fn reservation(&self) -> Option<&Reservation> {
        if let Self::Direct(reservation) | Self::Tool(reservation, _) = self { Some(reservation) } else { None }
    }

    /// Why a Blocked change could not be queued.
    pub fn not_queued(&self) -> Option<&str> {
        if let Self::Blocked { why } = self { Some(why) } else { None }
    }
}

impl From<StoredKind> for RunKind {
    fn from(stored: StoredKind) -> Self {
        let reservation = stored.reservation.unwrap_or_default();
        let not_queued = stored.not_queued;
        match (stored.mode, stored.release, stored.tool, stored.wake) {
            (_, _, change, Some(wake)) => Self::Sync(HeldSync { wake, not_queued }, change.unwrap_or_default()),
            (Mode::Replay, None, ..) => Self::Change,
            (Mode::Replay, Some(release), ..) => Self::Release(release),
            (Mode::Direct, _, None, _) => Self::Direct(reservation),
            (Mode::Direct, _, Some(change), _) => Self::Tool(reservation, change),
            (Mode::Blocked, ..) => Self::Blocked { why: not_queued.unwrap_or_default() },
        }
    }
}

impl From<RunKind> for StoredKind {
    fn from(kind: RunKind) -> Self {
        let bare = Self { mode: kind.stored_mode(), ..Self::default() };
        match kind {
            RunKind::Change => bare,
            RunKind::Release(release) => Self { release: Some(release), ..bare },
            RunKind::Direct(reservation) => Self { reservation: Some(reservation), ..bare },
            RunKind::Tool(reservation, change) => Self { reservation: Some(reservation), tool: Some(change), ..bare },
            RunKind::Blocked { why } => Self { not_queued: Some(why), ..bare },
            RunKind::Sync(HeldSync { wake, not_queued }, change) => {
                Self { not_queued, wake: Some(wake), tool: Some(change), ..bare }
            }
        }
    }
}
