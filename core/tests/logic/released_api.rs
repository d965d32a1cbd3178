//! Every public path and signature that version 0.1 has released. This file must go on compiling: add to it, and
//! never edit it.

#![allow(clippy::type_complexity, clippy::extra_unused_lifetimes)]

use std::{borrow::Cow, collections::BTreeMap, sync::Arc};

use chrono::{DateTime, FixedOffset, NaiveDate, NaiveDateTime, TimeDelta, Utc, Weekday};
use k8s_openapi::{
    api::admissionregistration::v1::{ValidatingWebhook, WebhookClientConfig},
    apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
    apimachinery::pkg::apis::meta::v1::{Condition, LabelSelector, ObjectMeta},
};
use maint_core::{
    BadValue, Catalog, Cause, FieldPath, Guard, Hold, Interval, NotQueued, Operation, Outlook, Policy, Problem, Review,
    Rule, Schedule, Scope, Selector, Unreadable, Verdict, WhenClosed,
    change::{self, Difference, Place, Shape, Write},
    keyword,
    machine::{Edge, Machine, RUN, Row, RunAction, RunFacts, RunState, WINDOW, WindowAction, WindowFacts, WindowState},
    names, nearest, next_admission,
    pacing::{self, Failure, Pace, Pacing, Slot, Wait},
    presets,
    probe::{self, Build, Echo},
    queue,
    registration::{self, Job},
    resources::{
        self, Author, Conflict, Done, Exempt, Labels, MaintenanceOverride, MaintenanceRun, MaintenanceWindow, Match,
        Method, Mode, OverrideSpec, OverrideStatus, OverrideTarget, Queue, Replaced, Reservation, ResourceRule,
        Revision, RunSpec, RunStatus, Span, Step, Target, WindowSpec, WindowStatus,
    },
    rollout::{self, Progress, Signal},
    text,
    time::{self, Cron, Days, Moment, Time, TimeOfDay, Zone},
    wording,
};
use serde_json::Value;

/// Each value has the type beside it.
macro_rules! typed {
    ($($value:expr => $type:ty;)*) => { $(let _: $type = $value;)* };
}

/// Each struct has these fields. After `only`, it has no others, so that it can be written out in full.
macro_rules! fields {
    (only $($name:ident { $($field:ident: $type:ty),* })*) => { $(let _ = |$($field: $type),*| $name { $($field),* };)* };
    ($($name:ty { $($field:ident: $type:ty),* })*) => { $(let _ = |value: $name| { $(let _: $type = value.$field;)* };)* };
}

/// Each enum has these variants and no others.
macro_rules! variants {
    ($($name:ident: $($variant:ident)|*;)*) => { $(let _ = |value: $name| match value { $($name::$variant { .. } => {})* };)* };
}

type Texts = Vec<String>;
type Text = Option<String>;
type RunMachine = Machine<RunFacts, RunState, RunAction>;
type RunRow = Row<RunFacts, RunState, RunAction>;

#[rustfmt::skip]
fn functions<'a>() {
    typed! {
        Catalog::new => fn(Vec<Arc<Policy>>) -> Catalog;
        Catalog::policies => fn(&Catalog) -> &[Arc<Policy>];
        Catalog::get => fn(&'a Catalog, &str) -> Option<&'a Arc<Policy>>;
        Catalog::guards => fn(&Catalog, &Review, &Labels) -> Vec<Guard>;
        Catalog::covering => fn(&Catalog, &Target, &Author, &Labels) -> Vec<Guard>;
        Catalog::next_admission => fn(&Catalog, &[&Policy], Time) -> Option<Time>;
        Place::contains => fn(&Place, &Place) -> bool;
        Place::is_last_applied => fn(&Place) -> bool;
        change::differences => fn(&Value, &Value, &Shape) -> Vec<Difference>;
        change::prune => fn(&Value, &Value, &Shape) -> (Value, Value);
        change::merge => fn(&Value, &Value, &Value, &Shape) -> (Value, Vec<(Place, Conflict)>);
        change::is_apply_by => fn(&Step, &Value, &Value, &str, &Shape) -> bool;
        change::restore_ownership => fn(&[Step], &Value, &Shape) -> Option<Value>;
        Shape::from_openapi => fn(&str, &str, &str) -> Option<Arc<Shape>>;
        Shape::from_crd => fn(&Value) -> Option<Arc<Shape>>;
        Shape::misses => fn(&Shape, &FieldPath) -> Text;
        change::capture => fn(&Value, &Value, Option<&str>, &Shape) -> Option<Step>;
        change::fold => fn(&[Step], Step, &Shape) -> Vec<Step>;
        change::rebase => fn(Step, &Value, &[Step], &Shape) -> Step;
        change::replay => fn(&[Step], &Value, &Shape) -> Result<Value, Vec<Conflict>>;
        change::step_differences => fn(&Step) -> Vec<Difference>;
        change::summarize => fn(&[Step], &Shape) -> String;
        Write::replay => fn(&MaintenanceRun, &Value, Value, &Shape) -> Write;
        Write::ownership => fn(&Value, Value) -> Write;
        change::receipt => fn(&Value) -> Option<&str>;
        change::mark => fn(&MaintenanceRun, &Value) -> Option<Write>;
        change::unmark => fn(&MaintenanceRun, &Value) -> Option<Write>;
        Interval::new => fn(Time, Time) -> Interval;
        Interval::contains => fn(&Interval, Time) -> bool;
        Machine::edges => fn(&RunMachine) -> Vec<Edge<RunState>>;
        Machine::text => fn(&RunMachine) -> String;
        Machine::mermaid => fn(&RunMachine) -> String;
        Machine::dot => fn(&RunMachine) -> String;
        Machine::decide => fn(&'a RunMachine, &RunFacts) -> &'a RunRow;
        RUN.table().collect() => Vec<&RunRow>;
        WINDOW.situations().collect() => Vec<WindowFacts>;
        &WINDOW => &Machine<WindowFacts, WindowState, WindowAction>;
        RunState::is_finished => fn(RunState) -> bool;
        WindowState::is_open => fn(WindowState) -> bool;
        Pacing::cooling_until => fn(&Pacing, &Pace, Time) -> Option<Time>;
        Pacing::halted => fn(&Pacing, &Pace) -> bool;
        Pacing::wait => fn(&Pacing, &Pace, Time) -> Option<Wait>;
        Pacing::wait_direct => fn(&Pacing, &Pace, Time) -> Option<Wait>;
        Pacing::holds => fn(&Pacing, &str) -> bool;
        Pacing::reserved_for => fn(&'a Pacing, &str) -> Option<&'a Slot>;
        Pacing::start => fn(&mut Pacing, &str, Time);
        Pacing::release => fn(&mut Pacing, &str);
        FieldPath::keys => fn(&FieldPath) -> Option<Vec<&str>>;
        Policy::read => fn(&MaintenanceWindow) -> Policy;
        Policy::read_with => fn(&MaintenanceWindow, Vec<Problem>) -> Policy;
        Policy::schedule => fn(&Policy) -> Option<&Schedule>;
        Policy::zone => fn(&Policy) -> &Zone;
        Policy::outlook => fn(&Policy, Time) -> Arc<Outlook>;
        Policy::facts => fn(&Policy, &Pacing, bool, Time) -> WindowFacts;
        Policy::replays => fn(&Policy, &str) -> bool;
        Policy::covers => fn(&Policy, &Target, &Author, &Labels) -> bool;
        Policy::guard => fn(&Arc<Policy>, &Review, &Labels) -> Option<Guard>;
        presets::names().collect() => Vec<&'static str>;
        presets::rules => fn(&str) -> Result<&'static [Arc<Rule>], BadValue>;
        Build::this => fn(bool) -> Build;
        Echo::message => fn(&Echo) -> String;
        Echo::from_message => fn(&str) -> Option<Echo>;
        BadValue::new => fn(&str, String) -> BadValue;
        BadValue::at => fn(BadValue, String) -> Problem;
        Problem::new => fn(String, u8) -> Problem;
        nearest => fn(&str, Vec<&'a str>) -> Option<&'a str>;
        keyword => fn(&str, &[(&str, u8)]) -> Result<u8, BadValue>;
        queue::run_name => fn(&Target, u64) -> String;
        queue::run_number => fn(&MaintenanceRun) -> Option<u64>;
        queue::guards_between => fn(&Catalog, &MaintenanceRun, &Value, &Value, &Labels) -> Vec<Guard>;
        queue::guards_of => fn(&Catalog, &MaintenanceRun, &Labels) -> Vec<Guard>;
        queue::holders => fn(&MaintenanceRun, Vec<Guard>) -> Vec<Arc<Policy>>;
        queue::surplus => fn(Vec<&'a MaintenanceRun>, Time) -> Vec<&'a MaintenanceRun>;
        registration::entries => fn(&Catalog, bool, fn(Job) -> WebhookClientConfig) -> Vec<ValidatingWebhook>;
        resources::definitions => fn() -> [CustomResourceDefinition; 3];
        MaintenanceOverride::new => fn(&str, OverrideSpec) -> MaintenanceOverride;
        MaintenanceOverride::end => fn(&MaintenanceOverride, TimeDelta) -> Time;
        MaintenanceOverride::in_force => fn(&MaintenanceOverride, TimeDelta, Time) -> bool;
        MaintenanceOverride::covers => fn(&MaintenanceOverride, &Target) -> bool;
        MaintenanceOverride::releases => fn(&MaintenanceOverride, &MaintenanceRun) -> bool;
        Target::home => fn(&Target) -> &str;
        [Target::reference, Target::api_version, Target::key] => [fn(&Target) -> String; 3];
        Step::is_replace => fn(&Step) -> bool;
        RunStatus::finish => fn(&mut RunStatus, RunState, String, Time);
        MaintenanceRun::new => fn(&str, RunSpec) -> MaintenanceRun;
        [MaintenanceRun::name, MaintenanceRun::uid, MaintenanceRun::slot] => [fn(&MaintenanceRun) -> &str; 3];
        MaintenanceRun::key => fn(&MaintenanceRun) -> String;
        MaintenanceRun::progress => fn(&MaintenanceRun) -> &RunStatus;
        MaintenanceRun::cancellation => fn(&MaintenanceRun) -> Option<&str>;
        MaintenanceRun::facts => fn(&MaintenanceRun) -> RunFacts;
        MaintenanceRun::state => fn(&MaintenanceRun) -> RunState;
        MaintenanceWindow::new => fn(&str, WindowSpec) -> MaintenanceWindow;
        MaintenanceWindow::pacing => fn(&MaintenanceWindow) -> Pacing;
        MaintenanceWindow::condition => fn(&'a MaintenanceWindow, &str) -> Option<&'a Condition>;
        Operation::as_str => fn(Operation) -> &'static str;
        Review::parse => fn(&'a [u8]) -> Result<Review<'a>, Unreadable>;
        Review::body => fn(&Target, &Author, Option<&Value>, Option<&Value>) -> Vec<u8>;
        [Review::is_eviction, Review::is_terminating, Review::may_be_stored] => [fn(&Review<'a>) -> bool; 3];
        Review::run => fn(&'a Review<'a>) -> Option<&'a str>;
        Review::owner => fn(&Review<'a>) -> Text;
        Review::base => fn(&Review<'a>) -> Revision;
        [Review::change_id, Review::request_id] => [fn(&Review<'a>) -> String; 2];
        Review::objects => fn(&Review<'a>) -> Option<(Value, Value)>;
        Review::object => fn(&Review<'a>) -> Option<Value>;
        rollout::signal => fn(&'a [Arc<Policy>], &Target) -> Option<&'a Signal>;
        rollout::revision => fn(&Value, Option<&Signal>) -> Revision;
        rollout::progress => fn(&Target, &Value, Option<&Signal>, &Revision) -> Progress;
        Rule::read => fn(&ResourceRule, &str) -> Result<Rule, Problem>;
        Rule::is_for => fn(&Rule, &Target) -> bool;
        Rule::qualified_name => fn(&Rule) -> String;
        Outlook::admits => fn(&Outlook) -> bool;
        Schedule::read => fn(&WindowSpec) -> Result<Schedule, Problem>;
        Schedule::warnings => fn(&Schedule) -> Vec<Problem>;
        Schedule::thawed => fn(&Schedule) -> Schedule;
        Schedule::zone => fn(&Schedule) -> &Zone;
        Schedule::buffer => fn(&Schedule) -> TimeDelta;
        [Schedule::frozen, Schedule::openings, Schedule::admissions] => [fn(&Schedule, Interval) -> Vec<Interval>; 3];
        |all, range| Schedule::each_freeze(all, range).collect() => fn(&Schedule, Interval) -> Vec<(usize, Interval, Option<&str>)>;
        Schedule::next_closing => fn(&Schedule, Time) -> Option<Time>;
        Schedule::outlook => fn(&Schedule, Time) -> Outlook;
        Schedule::admits => fn(&Schedule, Time) -> bool;
        next_admission => fn(&[&Schedule], Time) -> Option<Time>;
        Scope::exempts => fn(&Scope, &Author) -> bool;
        Scope::names => fn(&Scope, &str) -> bool;
        Scope::has_namespace => fn(&Scope, &str, &Labels) -> bool;
        Scope::selects_namespaces => fn(&Scope) -> bool;
        Selector::read => fn(&LabelSelector, &str) -> Result<Selector, Problem>;
        Selector::is_empty => fn(&Selector) -> bool;
        Selector::matches => fn(&Selector, &Labels) -> bool;
        [text::printable, text::shell_word] => [fn(&str) -> String; 2];
        text::shorten => fn(&str, usize) -> String;
        text::fits => fn(&str, &str) -> bool;
        text::hex => fn(&[u8]) -> String;
        text::digest => fn(Vec<&'a str>) -> String;
        Cron::matches_date => fn(&Cron, NaiveDate) -> bool;
        Cron::minutes => fn(&Cron) -> &[u16];
        Cron::ors_days => fn(&Cron) -> bool;
        Days::contains => fn(Days, Weekday) -> bool;
        Days::union => fn(Days, Days) -> Days;
        Days::items => fn(Days) -> Texts;
        time::parse_duration => fn(&str) -> Result<TimeDelta, BadValue>;
        [time::format_duration, time::format_roughly] => [fn(TimeDelta) -> String; 2];
        time::from_timestamp => fn(jiff::Timestamp) -> DateTime<Utc>;
        time::to_timestamp => fn(Time) -> jiff::Timestamp;
        time::created => fn(&ObjectMeta) -> Option<Time>;
        time::rfc3339 => fn(Time) -> String;
        time::zone_data_version => fn() -> &'static str;
        [Moment::start, Moment::end] => [fn(Moment, &Zone) -> Time; 2];
        TimeOfDay::on => fn(TimeOfDay, NaiveDate) -> NaiveDateTime;
        Zone::name => fn(&Zone) -> &str;
        Zone::local => fn(&Zone, Time) -> DateTime<FixedOffset>;
        Zone::resolve => fn(&Zone, NaiveDateTime) -> Time;
        Zone::abbreviation => fn(&Zone, Time) -> String;
        [Zone::show, Zone::show_ahead] => [fn(&Zone, Time, Time) -> String; 2];
        Verdict::new => fn(&Catalog, Vec<Guard>, &[Arc<MaintenanceOverride>], Time) -> Verdict;
        Verdict::effect => fn(&Verdict) -> Option<WhenClosed>;
        [Verdict::denies, Verdict::needs_slot, Verdict::may_override] => [fn(&Verdict) -> bool; 3];
        Verdict::settle_pacing => fn(&mut Verdict, fn(&Policy) -> Option<Wait>, Time);
        |verdict| Verdict::deciding(verdict).collect() => fn(&Verdict) -> Vec<&Hold>;
        Verdict::may_queue => fn(&Verdict, &Review, Time) -> Result<(), NotQueued>;
        Verdict::may_replay => fn(&Verdict, &str) -> Result<(), NotQueued>;
        [wording::cause, wording::opening] => [fn(&Verdict, Time) -> String; 2];
        wording::denial => fn(&Review, &Verdict, Result<&MaintenanceRun, &NotQueued>, Time) -> String;
        wording::dry_run_warning => fn(&Target, &Verdict, Result<(), &NotQueued>, Time) -> String;
        wording::closed_warning => fn(&Target, &Verdict, Time) -> String;
        wording::override_notice => fn(&MaintenanceOverride) -> String;
        [wording::queued_warning, wording::pending_warning, wording::withdrawn_warning] => [fn(&MaintenanceRun) -> String; 3];
    }
}

#[rustfmt::skip]
fn constants() {
    use names::*;
    typed! {
        [GROUP, SYSTEM_NAMESPACE, COMPONENT, CONTROLLER_USER, FIELD_MANAGER, RUN_EXTRA, QUEUED_MARK] => [&str; 7];
        [RECEIPT_MARK, CANCEL_ANNOTATION, RESUME_ANNOTATION, FAIL_OPEN_ANNOTATION, LAST_APPLIED] => [&str; 5];
        [MAX_BODY_BYTES, MAX_RUN_BYTES, MAX_UNFINISHED_RUNS, MAX_SPANS] => [usize; 4];
        [resources::ENFORCED, resources::VALID, resources::RESOURCES_FOUND, resources::CAN_REPLAY] => [&str; 4];
        [presets::DEFAULT, probe::NAME, probe::BUILD_ANNOTATION] => [&str; 3];
        [pacing::RESERVATION_LAPSES, queue::HISTORY] => [TimeDelta; 2];
        registration::TIMEOUT_SECONDS => i32;
        (Days::ALL, TimeOfDay::MIDNIGHT, TimeOfDay::END_OF_DAY, Zone::UTC) => (Days, TimeOfDay, TimeOfDay, Zone);
    }
}

#[rustfmt::skip]
fn types() {
    fields! { only
        Difference { place: Place, old: Option<Value>, new: Option<Value> }
        Interval { start: Time, stop: Time }
        Edge { from: RunState, to: RunState, causes: Vec<&'static str> }
        RunFacts { blocked: bool, due: bool, writing: bool, written: bool, complete: bool, rollout_failed: bool,
            timed_out: bool, target_gone: bool, cancelled: bool, replaced: bool, unmatched: bool, expired: bool,
            conflict: bool, refused: bool, already_live: bool }
        WindowFacts { invalid: bool, in_span: bool, frozen: bool, in_buffer: bool, running: bool, halted: bool, cooling: bool }
        Pace { min_interval: TimeDelta, max_concurrent: usize, run_timeout: TimeDelta, halt_on_failure: bool,
            expire_after: TimeDelta, direct_changes: bool }
        Slot { id: String, since: Time, started: bool, change: Text, unfollowed: bool }
        Failure { id: String, run: String, at: Time }
        Guard { policy: Arc<Policy>, queueable: bool, unlabels: bool }
        Build { version: String, zone_data: String, deny_only: bool }
        Echo { build: Build, time: Time }
        Problem { field: String, message: String }
        Replaced { run: String, author: String }
        Reservation { slot: String, base: Revision }
        Conflict { field: String, old: String, queued: String, live: String }
        Hold { policy: Arc<Policy>, cause: Cause }
        Verdict { guards: Vec<Guard>, holds: Vec<Hold>, paced: Vec<Arc<Policy>>, overrides: Vec<Arc<MaintenanceOverride>>,
            opens: Option<Time> }
    }
    fields! {
        &RunMachine { name: &'static str, rows: &'static [RunRow] }
        &RunRow { when: &'static str, state: RunState, action: RunAction }
        Pacing { last_start: Option<Time>, slots: Vec<Slot>, failure: Option<Failure> }
        Policy { name: String, generation: i64, problems: Vec<Problem>, when_closed: WhenClosed, scope: Scope,
            rules: Vec<Arc<Rule>>, pace: Pace, max_override: TimeDelta }
        OverrideSpec { until: Time, reason: String, created_by: String, target: Option<OverrideTarget>, run: Text, run_uid: Text }
        OverrideTarget { group: Text, kind: String, name: String }
        OverrideStatus { active: bool }
        RunSpec { mode: Mode, target: Target, author: Author, queued_at: Time, requested_at: Time, windows: Texts,
            summary: String, steps: Vec<Step>, requests: Texts, replaces: Option<Replaced>, not_queued: Text,
            reservation: Option<Reservation>, seal: String }
        Target { group: String, version: String, kind: String, resource: String, namespace: Text, name: String,
            uid: String, labels: BTreeMap<String, String> }
        Author { username: String, uid: String, groups: Texts, extra: BTreeMap<String, Texts> }
        Step { manager: String, method: Method, old: String, new: String, claimed: String, released: String }
        Revision { resource_version: String, generation: Option<i64>, signal: Text }
        RunStatus { state: Option<RunState>, message: String, rehearsed: Option<i64>, attempt: Option<Revision>,
            applied_version: Text, started_at: Option<Time>, finished_at: Option<Time>, outcome: Option<RunState>,
            conflicts: Vec<Conflict> }
        WindowSpec { time_zone: String, schedule: Vec<Span>, freezes: Vec<Span>, close_buffer: String,
            when_closed: String, matches: Match, exempt: Exempt, queue: Queue, max_override: String }
        Span { days: Texts, start: Text, stop: Text, cron: Text, duration: Text, from: Text, until: Text, reason: Text }
        Match { presets: Texts, resources: Vec<ResourceRule>, namespaces: Texts, namespace_selector: LabelSelector,
            object_selector: LabelSelector }
        ResourceRule { group: String, resource: String, fields: Texts, from: Texts, to: Texts, decrease: bool,
            operations: Texts, object_selector: LabelSelector, except_users: Texts, queue: Option<bool>, done: Option<Done> }
        Done { condition: Text, failed_reasons: Texts, field: Text, values: Texts, failed_values: Texts }
        Exempt { users: Texts, groups: Texts }
        Queue { min_interval: String, max_concurrent: i32, run_timeout: String, on_failure: String,
            expire_after: String, pace_direct_changes: bool, managers: Texts }
        WindowStatus { state: Option<WindowState>, open: Option<bool>, next_open: Option<Time>, next_close: Option<Time>,
            queued: Option<i32>, pacing: Pacing, draining: Texts, conditions: Vec<Condition>, observed_generation: Option<i64> }
        Review { uid: Cow<str>, operation: Operation, target: Target, subresource: Cow<str>, new_labels: Option<Labels>,
            labels_known: bool, node: Text, author: Author, dry_run: bool, manager: Option<Cow<str>> }
        Rule { group: String, resource: String, subresource: String, fields: Vec<FieldPath>, operations: Vec<Operation>,
            queue: bool, done: Option<Signal> }
        Outlook { in_span: bool, frozen: bool, freeze_reasons: Texts, in_buffer: bool, next_open: Option<Time>,
            next_close: Option<Time>, steady_until: Time }
    }
    typed! {
        &RUN.otherwise => &RunRow;
        |manager, manifest| Write::Apply { manager, manifest } => fn(String, Value) -> Write;
        |manager, patch, object| Write::Update { manager, patch, object } => fn(String, Value, Value) -> Write;
        |name, failed_reasons| Signal::Condition { name, failed_reasons } => fn(String, Texts) -> Signal;
        |keys, done, failed| Signal::Field { keys, done, failed } => fn(Texts, Texts, Texts) -> Signal;
    }
    variants! {
        Write: Apply | Update;
        RunState: Queued | Running | Succeeded | Failed | Conflicted | Superseded | Cancelled | Expired | Blocked;
        RunAction: Wait | Start | Follow | Finish | FinishAndHalt;
        WindowState: Invalid | Finishing | Frozen | Closed | Closing | Halted | Running | CoolingDown | Open;
        WindowAction: Hold | Admit | AdmitAndStart;
        Wait: Halted | Slot | Interval;
        WhenClosed: Warn | Queue | Deny;
        Job: Verdict | Recorder;
        Mode: Replay | Direct | Blocked;
        Method: Edit | ClientSideApply | ServerSideApply;
        Operation: Create | Update | Delete;
        Progress: Underway | Complete | Failed;
        Signal: Condition | Field;
        Moment: Date | Local | Instant;
        Cause: Shut | NoSlot;
        NotQueued: Denies | DenyOnly | Never | Rule | Manager | NoManager | Owned | Expires | TooLarge | TooMany
            | Terminating | Identity | Replay | Storage | Unconfirmed;
    }
}

#[test]
fn a_program_written_for_the_first_release_compiles_and_finds_a_closed_window() {
    functions();
    constants();
    types();
    let night = Span { start: Some("22:00".into()), stop: Some("02:00".into()), ..Span::default() };
    let window = MaintenanceWindow::new("night", WindowSpec { schedule: vec![night], ..WindowSpec::default() });
    let facts = Policy::read(&window).facts(&Pacing::default(), false, crate::at("2027-01-09T12:00:00Z"));
    assert_eq!(WINDOW.decide(&facts).state, WindowState::Closed);
}

#[test]
fn policies_and_verdicts_still_cross_threads_and_caught_panics() {
    fn is_shareable<T: Send + Sync + std::panic::UnwindSafe + std::panic::RefUnwindSafe>() {}
    is_shareable::<(Policy, Guard, Hold, Verdict, Catalog)>();
    let policy = Policy::read(&MaintenanceWindow::new("night", WindowSpec::default()));
    assert_eq!(std::panic::catch_unwind(|| policy.name.as_str()).ok(), Some("night"));
}
