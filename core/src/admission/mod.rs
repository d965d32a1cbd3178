//! The answer to a request, and the effects that go with it.
//!
//! [`judge`] is the one way to a verdict. The webhook, the plugin and the simulation differ only in where its facts
//! come from, and in whether they carry out its effects.

mod admitted;
mod answer;
pub mod apply;
pub mod blocked;
mod denial;
mod direct;
mod effects;
mod exemptions;
mod facts;
mod finishing;
mod gitops;
mod judge;
mod judgement;
pub mod overflow;
pub mod own_resources;
mod parts;
mod places;
mod queueing;
pub mod releases;
pub mod replays;
mod rollbacks;
mod verdict;
pub mod wording;

pub use answer::{Answer, VerdictLabel};
pub use denial::{Denial, Fate, Forecast, Rights};
pub use effects::Effect;
pub use exemptions::{helm_upgrade_guards, judge_any_change};
pub use facts::{Caller, Facts, Need, Pod, Reservation};
pub use finishing::{RecordUpdate, RecordWrite};
pub use judge::judge;
pub use judgement::{Decision, Judgement};
pub use parts::ToolPart;
pub use rollbacks::admission_notice;
pub use verdict::{Cause, Hold, NotQueued, Pass, Verdict};
