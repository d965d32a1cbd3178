//! Which runs and windows to work on now. Of the runs that may start, the first in each window gets its turn.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use chrono::TimeDelta;

use super::{
    backlog::Backlog,
    missed::missed_opening,
    observation::{RunObservation, needs_preparing},
    readiness::{
        REQUEST_LASTS, SUCCESSOR_COMES_WITHIN, WaitReason, is_overridden, request_in_flight, retry_at, wait_reason,
    },
    settled_windows::SettledWindows,
    shared_forecast::SharedForecast,
    window_status::{
        Enforcement, {self},
    },
};
use crate::{
    api::{MaintenanceRun, MaintenanceWindow, Mode, WindowStatus},
    api_error::ApiError,
    index::{Entry, Index, RunKey},
    machine::{RUN, RunAction, RunState},
    policy::Policy,
    time::Time,
};

/// How many dry runs and clean-ups, and how many writes of windows, go on at once. Starts never wait for either.
const MOST_AT_ONCE: usize = 4;
/// One that has taken this long is stalled, most likely in another webhook, and makes room for the next.
const STALLED_AFTER: TimeDelta = TimeDelta::seconds(1);
const MOST_STALLED: usize = 32;
/// Wall clocks jump, so no wait is trusted for longer.
const LONGEST_SLEEP: TimeDelta = TimeDelta::seconds(5);
const LONGEST_BACKOFF: TimeDelta = TimeDelta::seconds(15);
/// Through this many outages in a row a run keeps its turn. After that it lets the others try.
const KEEPS_TURN_FOR: u32 = 10;
/// While a queue grows or drains, its window's status is brought up to date no more often than this.
const RECOUNT_EVERY: TimeDelta = TimeDelta::milliseconds(500);
/// The target of each waiting run is looked at this often, in case it has changed unseen, but no two sooner after each
/// other than [`RECHECK_GAP`].
pub(crate) const RECHECK_EVERY: TimeDelta = TimeDelta::seconds(30);
const RECHECK_GAP: TimeDelta = TimeDelta::milliseconds(200);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Subject {
    /// By UID.
    Run(String),
    Window(String),
}

pub enum Task {
    /// Reconcile this run. `is_due` gives it its turn to start.
    Run { entry: Arc<Entry>, is_due: bool },
    /// Write this status, over this very version of the window.
    Window(Box<MaintenanceWindow>),
}

pub struct Plan {
    /// Each must be reported to [`Scheduler::finished`].
    pub tasks: Vec<(Subject, Task)>,
    /// When to plan again even if nothing changes.
    pub wake_at: Time,
}

#[derive(Clone, Copy, PartialEq)]
enum Job {
    Start,
    Follow,
    /// Marks, a dry run, a look at the target, or the end of a run that never started.
    Upkeep,
    WindowStatus,
}

struct Backoff {
    failures: u32,
    until: Time,
}

/// What one leader remembers. None of it is needed for safety, and a new leader starts with none.
#[derive(Default)]
pub struct Scheduler {
    /// What is being worked on, and since when.
    busy: HashMap<Subject, (Job, Time)>,
    backoffs: HashMap<Subject, Backoff>,
    backlog: Backlog,
    /// The run whose target was last looked at, and when.
    rechecked: Option<(RunKey, Time)>,
    /// When each window's status was last written, if that was a moment ago.
    written: HashMap<String, Time>,
    settled: SettledWindows,
    forecast: SharedForecast,
}

/// How many runs wait for each window.
type Counts = HashMap<*const Policy, i32>;

impl Plan {
    fn wake_by(&mut self, time: Option<Time>, now: Time) {
        self.wake_at = time.filter(|time| *time > now).map_or(self.wake_at, |time| time.min(self.wake_at));
    }
}

impl Scheduler {
    pub fn plan(&mut self, index: &Index, enforcement: &Arc<Enforcement>, now: Time) -> Plan {
        let mut plan = Plan { tasks: Vec::new(), wake_at: now + LONGEST_SLEEP };
        self.backoffs.retain(|_, backoff| (-LONGEST_BACKOFF..=TimeDelta::minutes(1)).contains(&(now - backoff.until)));
        self.written.retain(|_, at| (now - *at).abs() < RECOUNT_EVERY);
        let queued = self.plan_runs(&mut plan, index, now);
        self.plan_recheck(&mut plan, index, now);
        self.plan_windows(&mut plan, index, enforcement, &queued, now);
        plan
    }

    /// `result` has the time after which the subject wants to be looked at again, if it does.
    pub fn finished(&mut self, subject: Subject, result: &Result<Option<TimeDelta>, ApiError>, now: Time) {
        self.busy.remove(&subject);
        let failures = self.backoffs.remove(&subject).map_or(0, |backoff| backoff.failures);
        let doubled = (TimeDelta::milliseconds(50) * (1 << failures.min(12))).min(LONGEST_BACKOFF);
        let (failures, pause) = match result {
            Ok(None) => return,
            Ok(Some(pause)) => (0, *pause),
            // Somebody else wrote first, and the index is about to show it.
            Err(error) if error.is_stale() => (failures + 1, doubled / 10),
            Err(_) => (failures + 1, doubled),
        };
        self.backoffs.insert(subject, Backoff { failures, until: now + pause });
    }

    /// Goes through the runs in the order in which they start.
    fn plan_runs(&mut self, plan: &mut Plan, index: &Index, now: Time) -> Counts {
        let mut queued = Counts::new();
        let mut count = |windows: &[Arc<Policy>], runs: usize| {
            windows.iter().for_each(|policy| *queued.entry(Arc::as_ptr(policy)).or_default() += runs as i32);
        };
        // A window starts one run at a time, so that they start in order.
        let mut starting = self.windows_with_a_start(index);
        self.backlog.update(index, now);
        plan.wake_by(Some(self.backlog.until), now);
        let is_passed_over = |entry: &Entry| {
            let subject = Subject::Run(entry.run.uid().to_owned());
            let is_occupied = self.backoffs.contains_key(&subject) || self.busy.contains_key(&subject);
            is_occupied || request_in_flight(&entry.run, now).is_some()
        };
        for entry in self.backlog.front(index, MOST_AT_ONCE, is_passed_over, &mut count) {
            let subject = Subject::Run(entry.run.uid().to_owned());
            let mut observed = RunObservation::of(index, &entry, now);
            let backoff = self.backoffs.get(&subject);
            let keeps_turn = backoff.is_none_or(|backoff| backoff.failures < KEEPS_TURN_FOR);
            if keeps_turn && was_interrupted(&entry.run) {
                starting.extend(observed.windows.iter().map(|policy| policy.name.clone()));
            }
            if RUN.decide(&observed.facts).state == RunState::Queued && entry.run.starts_at_once() {
                observed.facts.due = wait_reason(index, &entry, now).is_none();
            } else if RUN.decide(&observed.facts).state == RunState::Queued {
                count(&observed.windows, 1);
                let reason = wait_reason(index, &entry, now);
                let is_next = matches!(reason, None | Some(WaitReason::RequestInFlight { .. }))
                    && (keeps_turn || backoff.is_some_and(|backoff| backoff.until <= now));
                let is_first = observed.windows.iter().all(|policy| !starting.contains(&policy.name));
                if is_next && (is_first || is_overridden(index, &entry.run, &observed.windows, now)) {
                    starting.extend(observed.windows.iter().map(|policy| policy.name.clone()));
                    observed.facts.due = reason.is_none();
                }
            }
            let status = entry.run.progress();
            let gives_up_on_run = status.successor.as_ref().map(|next| next.at + SUCCESSOR_COMES_WITHIN);
            let unmatched_at =
                Some(entry.run.spec.requested_at + REQUEST_LASTS).filter(|_| observed.windows.is_empty());
            let (retry, in_flight) = (retry_at(&entry.run, now), request_in_flight(&entry.run, now));
            let let_go = entry.run.hold(now).and_then(|hold| hold.until);
            let ready_at = observed.awaited.as_ref().ok().and_then(|awaited| entry.run.ready_at(awaited));
            for time in [ready_at, observed.expires_at, gives_up_on_run, unmatched_at, retry, in_flight, let_go] {
                plan.wake_by(time, now);
            }
            let has_upkeep = || match gives_up_on_run {
                Some(at) => at <= now,
                None if retry.is_some() || (observed.windows.is_empty() && !entry.run.starts_at_once()) => false,
                None => {
                    needs_preparing(index, &entry, now)
                        || observed.news_of_links(&entry.run).is_some()
                        || missed_opening(index, &entry.run, &observed.windows, now).is_some()
                }
            };
            let job = match RUN.decide(&observed.facts).action {
                RunAction::Start => Job::Start,
                RunAction::Follow => Job::Follow,
                RunAction::Wait if !has_upkeep() => continue,
                _ => Job::Upkeep,
            };
            if in_flight.is_none() && self.begin(plan, &subject, job, now) {
                plan.tasks.push((subject, Task::Run { entry, is_due: job == Job::Start }));
            }
        }
        queued
    }

    fn windows_with_a_start(&self, index: &Index) -> HashSet<String> {
        let starts = self.busy.iter().filter_map(|busy| match busy {
            (Subject::Run(uid), (Job::Start, _)) => index.holders(
                index.runs.get(uid).filter(|entry| !entry.run.facts().written && !entry.run.starts_at_once())?,
            ),
            _ => None,
        });
        starts.flat_map(|windows| windows.iter().map(|policy| policy.name.clone()).collect::<Vec<_>>()).collect()
    }

    /// Marks the subject as busy, unless it is busy, backing off, or there is no room for another job of this sort.
    fn begin(&mut self, plan: &mut Plan, subject: &Subject, job: Job, now: Time) -> bool {
        let not_before = self.backoffs.get(subject).map(|backoff| backoff.until);
        plan.wake_by(not_before, now);
        if not_before > Some(now) || self.busy.contains_key(subject) {
            return false;
        }
        if matches!(job, Job::Upkeep | Job::WindowStatus) {
            let others =
                || self.busy.values().filter(|(other, _)| *other == job).map(|(_, since)| *since + STALLED_AFTER);
            if others().filter(|stalls| now < *stalls).count() >= MOST_AT_ONCE || others().count() >= MOST_STALLED {
                plan.wake_by(others().filter(|stalls| now < *stalls).min(), now);
                return false;
            }
        }
        self.busy.insert(subject.clone(), (job, now));
        true
    }

    /// Looks at the targets of waiting runs in turn. Admission tells of most changes sooner, but it can miss one.
    fn plan_recheck(&mut self, plan: &mut Plan, index: &Index, now: Time) {
        let Ok(count @ 1..) = i32::try_from(index.runs.unfinished_count()) else {
            self.rechecked = None;
            return;
        };
        let (last, at) = self.rechecked.get_or_insert_with(|| (RunKey::default(), now));
        let due = (*at).min(now) + (RECHECK_EVERY / count).max(RECHECK_GAP);
        let Some(entry) = index.runs.unfinished_after(last).filter(|_| due <= now).cloned() else {
            return plan.wake_by(Some(due), now);
        };
        self.rechecked = Some((entry.key(), now));
        plan.wake_by(Some(now + RECHECK_GAP), now);
        let subject = Subject::Run(entry.run.uid().to_owned());
        let is_paused = retry_at(&entry.run, now).or(request_in_flight(&entry.run, now)).is_some();
        let is_new = (now - entry.run.spec.requested_at).abs() < RECHECK_EVERY / 2;
        if entry.run.state() == RunState::Queued
            && !is_paused
            && !is_new
            && self.begin(plan, &subject, Job::Upkeep, now)
        {
            plan.tasks.push((subject, Task::Run { entry, is_due: false }));
        }
    }

    fn plan_windows(
        &mut self,
        plan: &mut Plan,
        index: &Index,
        enforcement: &Arc<Enforcement>,
        queued: &Counts,
        now: Time,
    ) {
        self.settled.forget_if_outdated(index, enforcement);
        plan.wake_by(self.forecast.refresh(index, now), now);
        for (window, policy) in index.windows.iter() {
            let queued = queued.get(&Arc::as_ptr(policy)).copied().unwrap_or(0);
            let has_new_forecast = self.forecast.is_news_to(window);
            if let Some(until) = self.settled.until(window, queued, now).filter(|_| !has_new_forecast) {
                plan.wake_by(Some(until), now);
                continue;
            }
            let mut wanted = window_status::wanted(window, policy, queued, index, enforcement, now);
            if has_new_forecast || window.status.as_ref() != Some(&wanted) {
                wanted.forecast = self.forecast.of(window).to_vec();
            }
            plan.wake_by(Some(policy.outlook(now).steady_until), now);
            plan.wake_by(wanted.pacing.cooling_until(&policy.pace, now), now);
            if !wanted.pacing.slots.is_empty() {
                plan.wake_by(Some(now + TimeDelta::milliseconds(500)), now);
            }
            if window.status.as_ref() == Some(&wanted) {
                self.settled.insert(window, policy, queued, now);
                continue;
            }
            if let Some(written) = self.written.get(&policy.name).filter(|_| only_recounts(window, &wanted)) {
                plan.wake_by(Some(*written + RECOUNT_EVERY), now);
                continue;
            }
            let subject = Subject::Window(policy.name.clone());
            if self.begin(plan, &subject, Job::WindowStatus, now) {
                self.written.insert(policy.name.clone(), now);
                let window = MaintenanceWindow { status: Some(wanted), ..MaintenanceWindow::clone(window) };
                plan.tasks.push((subject, Task::Window(Box::new(window))));
            }
        }
    }
}

/// Whether the run's attempt is unsettled through no fault of its own. If nothing was written, it is still the next.
fn was_interrupted(run: &MaintenanceRun) -> bool {
    let status = run.progress();
    run.spec.kind.mode() == Mode::Replay
        && run.facts().writing
        && status.failures == 0
        && status.abandoned_at.is_none()
        && status.tool.turn_since.is_none()
}

/// Whether several runs wait, and nothing differs but their count and the slots. Whoever takes a slot writes those too.
fn only_recounts(window: &MaintenanceWindow, wanted: &WindowStatus) -> bool {
    let is_same = |stored: &WindowStatus| {
        let mut recounted = WindowStatus { queued: wanted.queued, forecast: wanted.forecast.clone(), ..stored.clone() };
        if stored.open == Some(true) {
            recounted.pacing = wanted.pacing.clone();
            recounted.pacing.failure.clone_from(&stored.pacing.failure);
            recounted.state = wanted.state;
        }
        recounted == *wanted
    };
    wanted.queued > Some(1) && window.status.as_ref().is_some_and(is_same)
}
