//! The counters of this process. Labels are fixed words, never text from a request.

use std::{fmt::Display, sync::LazyLock, time::Duration};

use maint_core::{
    admission::VerdictLabel,
    machine::{RUN, RunState},
};
use parking_lot::Mutex;
use prometheus_client::{
    metrics::{
        counter::Counter,
        family::Family,
        gauge::Gauge,
        histogram::{Histogram, exponential_buckets},
    },
    registry::Registry,
};
use strum::{EnumIter, IntoEnumIterator, IntoStaticStr};

use crate::clock::now;

/// How many verdicts, and how many failures of each sort, are logged in a second. A client in a loop gets no more.
const LINES_A_SECOND: u32 = 20;

type Label = [(&'static str, &'static str); 1];

pub static METRICS: LazyLock<Metrics> = LazyLock::new(Metrics::new);

/// Something that failed or was dropped, and that no caller is told of in full.
#[derive(Clone, Copy, EnumIter, IntoStaticStr, strum::EnumCount)]
#[strum(serialize_all = "snake_case")]
pub enum Failure {
    Verdict,
    StoreRun,
    FirstStatus,
    SupersedeRun,
    WithdrawRun,
    FollowDirectChange,
    ReleaseSlot,
    WriteBlockedRecord,
    DropBlockedRecord,
    RecordHelmUpgrade,
    WriteWindowNote,
    AskGate,
    Notify,
    StoreOutbox,
    DropNotice,
    WriteHistory,
    DropHistory,
    ReviewAccess,
    WriteEvent,
    ReconcileRun,
    WriteTarget,
    UnmarkReplicaSets,
    AdoptPayload,
    DeletePayload,
    WriteWindowStatus,
    WriteOverrideStatus,
    DeleteOldRecord,
    Register,
    Lease,
    Roster,
    Credentials,
    Watch,
    ReadObject,
    Discovery,
    AcceptConnection,
    DropConnection,
    DropBody,
}

pub struct Metrics {
    verdicts: Family<Label, Counter>,
    latency: Family<Label, Histogram, fn() -> Histogram>,
    runs: Family<[(&'static str, String); 1], Counter>,
    failures: Family<Label, Counter>,
    store_failures: Counter,
    pub wake_ups: Counter,
    pub notices_sent: Counter,
    pub leader: Gauge,
    verdict_lines: LineLimit,
    failure_lines: [LineLimit; <Failure as strum::EnumCount>::COUNT],
}

/// The second in which lines are being logged, and how many have been.
#[derive(Default)]
struct LineLimit(Mutex<(i64, u32)>);

impl LineLimit {
    fn allows(&self) -> bool {
        let second = now().timestamp();
        let mut logged = self.0.lock();
        *logged = (second, if logged.0 == second { logged.1.saturating_add(1) } else { 1 });
        logged.1 <= LINES_A_SECOND
    }
}

impl Failure {
    /// Counts this failure, and logs it in the current span.
    pub fn report(self, error: impl Display) {
        let failure: &str = self.into();
        METRICS.failures.get_or_create(&[("what", failure)]).inc();
        METRICS.store_failures.inc_by(matches!(self, Self::StoreRun).into());
        if METRICS.failure_lines[self as usize].allows() {
            tracing::warn!(failure, error = format!("{error:#}"), "failed");
        }
    }
}

impl Metrics {
    fn new() -> Self {
        let metrics = Self {
            verdicts: Family::default(),
            latency: Family::new_with_constructor(|| Histogram::new(exponential_buckets(0.0001, 4.0, 9))),
            runs: Family::default(),
            failures: Family::default(),
            store_failures: Counter::default(),
            wake_ups: Counter::default(),
            notices_sent: Counter::default(),
            leader: Gauge::default(),
            verdict_lines: LineLimit::default(),
            failure_lines: std::array::from_fn(|_| LineLimit::default()),
        };
        // A counter that appears only with its first event hides that event from increase().
        RUN.table().for_each(|row| drop(metrics.runs.get_or_create(&[("state", row.state.to_string())])));
        VerdictLabel::iter().for_each(|label| drop(metrics.verdicts.get_or_create(&[("verdict", label.into())])));
        Failure::iter().for_each(|failure| drop(metrics.failures.get_or_create(&[("what", failure.into())])));
        metrics
    }

    pub fn verdict(&self, label: VerdictLabel) {
        self.verdicts.get_or_create(&[("verdict", label.into())]).inc();
    }

    pub fn may_log_verdict(&self) -> bool {
        self.verdict_lines.allows()
    }

    pub fn answered(&self, entry: &'static str, took: Duration) {
        self.latency.get_or_create(&[("entry", entry)]).observe(took.as_secs_f64());
    }

    pub fn run_reached(&self, state: RunState) {
        self.runs.get_or_create(&[("state", state.to_string())]).inc();
    }

    pub fn register(&self, registry: &mut Registry) {
        registry.register("verdicts", "Verdicts given", self.verdicts.clone());
        registry.register("admission_duration_seconds", "Time taken to answer", self.latency.clone());
        registry.register("runs", "Runs that have reached each state", self.runs.clone());
        registry.register("failures", "What has failed or been dropped", self.failures.clone());
        registry.register(
            "store_failures",
            "Changes that could not be queued for an error",
            self.store_failures.clone(),
        );
        registry.register("wake_ups", "Held Argo CD and Flux objects that were woken", self.wake_ups.clone());
        registry.register("notices_sent", "Notices that have reached a receiver", self.notices_sent.clone());
        registry.register("leader", "Whether this replica runs the controller", self.leader.clone());
    }
}
