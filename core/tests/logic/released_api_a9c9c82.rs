//! Every public path of commit a9c9c82, with the signatures, fields and variants behind it. This file must go on
//! compiling: add to it, and never edit it.

#![allow(clippy::type_complexity, unused_imports)]

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use chrono::{DateTime, FixedOffset, NaiveDate, NaiveDateTime, TimeDelta, Utc, Weekday};
use jiff::Timestamp;
use k8s_openapi::{
    api::{
        admissionregistration::v1::{ValidatingWebhook, ValidatingWebhookConfiguration},
        core::v1::{Node, Secret},
    },
    apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
    apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement, ObjectMeta},
};
use maint_core::{resources::*, time::Time, *};
use serde_json::Value;

macro_rules! typed {
    ($($value:expr => $type:ty;)*) => { $(let _: $type = $value;)* };
}

/// Without `..`, a struct has no other fields.
macro_rules! fields {
    ($($($name:ident)::+ { $($field:tt)* })*) => { $(let _ = |$($name)::+ { $($field)* }: $($name)::+| {};)* };
}

/// Without `_`, an enum has no other variants.
macro_rules! variants {
    ($($name:ty: $($variant:ident)|+ $(, $rest:tt)?;)*) => {
        $(let _ = |value: $name| { type It = $name; match value { $(It::$variant { .. } => {})+ $($rest => {})? } };)*
    };
}

#[rustfmt::skip]
fn paths() {
    use maint_core::admission::gitops::{HELM_RELEASES as _, Sender as _};
    use maint_core::admission::helm::{RevisionWrite as _};
    use maint_core::admission::own_resources::{Neighbours as _};
    use maint_core::admission::recording::{RecorderOutcome as _, PendingVerdict as _};
    use maint_core::admission::records::{BLOCKED_RECORD_EVERY as _, BlockedWrite as _};
    use maint_core::admission::releases::{Course as _, Surveyed as _, PayloadReply as _};
    use maint_core::admission::wording::{Rights as _};
    use maint_core::admission::{Cause as _, Hold as _, NotQueued as _, Verdict as _};
    use maint_core::api_error::{MISFIT as _, ApiError as _, ErrorKind as _};
    use maint_core::calendar::{FREEZE_SUMMARY as _, Freeze as _, OPENING_SUMMARY as _, UID_SUFFIX as _, ImportError
 as            _, Calendar as _, Import as _};
    use maint_core::change::{Difference as _, Place as _, Folded as _, Shape as _, Write as _};
    use maint_core::history::{KEPT_FOR as _, MOST_ENTRIES as _, PageKey as _, Pending as _};
    use maint_core::machine::{Edge as _, RUN as _, RunAction as _, RunFacts as _, RunState as _, WINDOW as _,
            WindowAction as _, WindowFacts as _, WindowState as _, Machine as _, Row as _};
    use maint_core::names::{GROUP as _, SYSTEM_NAMESPACE as _, COMPONENT as _, CONTROLLER_USER as _, FIELD_MANAGER
 as            _, RUN_EXTRA as _, QUEUED_MARK as _, RECEIPT_MARK as _, FENCE_MARK as _, UNDO_ANNOTATION as _,
            CANCEL_ANNOTATION as _, ABANDON_ANNOTATION as _, HOLD_ANNOTATION as _, HOLD_UNTIL_ANNOTATION as _,
            TEST_ANNOTATION as _, RESUME_ANNOTATION as _, FAIL_OPEN_ANNOTATION as _, RELEASE_LABEL as _, LAST_APPLIED
            as _, RESTARTED_AT as _, MAX_BODY_BYTES as _, MAX_RUN_BYTES as _, MAX_UNFINISHED_RUNS as _, MAX_SPANS
 as            _};
    use maint_core::notify::message::{Message as _};
    use maint_core::notify::outbox::{Outbox as _, Mailbox as _};
    use maint_core::probe::{NAME as _, BUILD_ANNOTATION as _, Build as _, Echo as _};
    use maint_core::queue::enqueue::{Request as _, StoredRuns as _, Next as _, add_windows as _, fits as _};
    use maint_core::queue::forecast::{Start as _, QueuedRun as _, last_rollout as _};
    use maint_core::queue::gates::{ASK_EVERY as _, Alert as _, Answer as _, Answers as _};
    use maint_core::queue::index::{Entry as _, RunKey as _, Runs as _, Windows as _, Index as _, Namespace as _,
            ReceiverState as _, ReplayBlocker as _};
    use maint_core::queue::readiness::{WaitReason as _, gate_wait as _};
    use maint_core::queue::reconcile::{Action as _, Purpose as _, TargetRead as _, Reconciler as _};
    use maint_core::queue::release::reconcile::{Action as _, Live as _, ReleaseReconciler as _};
    use maint_core::queue::release::{Item as _, MANAGER as _, Plan as _, MAX_OBJECTS as _, Payload as _, PayloadError
            as _, PayloadSecrets as _, annex_namespaces as _, AffectedReleases as _};
    use maint_core::queue::rollout::{Signal as _, Progress as _};
    use maint_core::queue::run_status::{changed as _};
    use maint_core::queue::scheduler::{Subject as _, Task as _, Plan as _, Scheduler as _};
    use maint_core::queue::signature::{CURRENT as _};
    use maint_core::queue::slots::{Claim as _, run_ahead as _};
    use maint_core::queue::window_status::{Enforcement as _};
    use maint_core::queue::withdrawal::{Withdrawal as _, RunUpdate as _, Effect as _};
    use maint_core::queue::{Position as _, run_name as _, HISTORY as _, surplus as _};
    use maint_core::resources::pacing::{RESERVATION_LAPSES as _, Pace as _, Pacing as _, Slot as _, Failure as _, Wait
            as _};
    use maint_core::resources::{Labels as _, HistorySpec as _, MaintenanceHistory as _, HistoryEntry as _,
            FreezeAuthor as _, OverrideSpec as _, MaintenanceOverride as _, OverrideTarget as _, OverrideStatus as _,
            Release as _, ReleaseObject as _, ObjectChange as _, ReleaseStatus as _, ReleaseRollout as _, RunSpec
 as            _, MaintenanceRun as _, Mode as _, Target as _, Author as _, Step as _, Method as _, Replaced as _,
            Reservation as _, Revision as _, RunStatus as _, Successor as _, Conflict as _, RunHold as _, TEAM_PRESETS
            as _, MAX_TEAM_WINDOWS as _, ClusterOnly as _, CLUSTER_ONLY as _, Manifest as _,
            NamespacedMaintenanceWindow as _, Wake as _, HelmUpgrade as _, HelmPhase as _, GATES_REACHABLE as _,
            CAN_NOTIFY as _, Gate as _, AlertmanagerGate as _, Receiver as _, GateStatus as _, ReversibleChange as _,
            Notice as _, Action as _, Soak as _, Rollback as _, WindowSpec as _, MaintenanceWindow as _, Span as _,
            Match as _, ResourceRule as _, Done as _, Exempt as _, Queue as _, ENFORCED as _, VALID as _,
            RESOURCES_FOUND as _, CAN_REPLAY as _, WindowStatus as _};
    use maint_core::roster::{LEASE as _, RENEW_EVERY as _, WATCH_TRUSTED_FOR as _, SILENT_FOR as _, Replica as _};
    use maint_core::text::{digest as _};
    use maint_core::time::{Cron as _, DayAndTime as _, Days as _, Moment as _, TimeOfDay as _, Zone as _, Time as _};
    use maint_core::{Cause as _, Hold as _, NotQueued as _, Verdict as _, FieldPath as _, Catalog as _, Destination
 as            _, Drain as _, Guard as _, Policy as _, Rule as _, Scope as _, Selector as _, WhenClosed as _, Format
 as            _, Subscription as _, Unattended as _, BadValue as _, Problem as _, keyword as _, nearest as _, Operation
            as _, Review as _, Unreadable as _, Interval as _, Outlook as _, Schedule as _};
    use maint_core::wording::{Rights as _, place_of_rights as _, within_rights as _, cause as _, opening as _, denial
            as _, undo_denial as _, not_queued_warning as _, unconfirmed_warning as _, unmarked_warning as _,
            uninstall_warning as _, without_immutable as _, queued_warning as _, dry_run_warning as _, closed_warning
            as _, override_notice as _, pending_warning as _, withdrawn_warning as _, went_live_warning as _};
    use maint_core::presets::{DEFAULT as _, names as _};
    use maint_core::registration::{TIMEOUT_SECONDS as _, Job as _, entries as _};
    use maint_core::rewrites::{Rewrites as _, Plan as _};
    use maint_core::rollout::{Signal as _, Progress as _, timeout as _, signal as _, revision as _, note_movement
 as            _, progress as _};
    use maint_core::pacing::{RESERVATION_LAPSES as _, Pace as _, Pacing as _, Slot as _, Failure as _, Wait as _};
}

#[rustfmt::skip]
fn functions() {
    typed! {
        admission::gitops::sender => fn(&queue::index::Index, &Review) -> Option<admission::gitops::Sender>;
        admission::gitops::is_flux_dry_run => fn(&Review) -> bool;
        admission::gitops::holds_dry_run => fn(&Review, &Verdict) -> bool;
        admission::gitops::why_not_queued => fn(_) -> _;
        admission::gitops::helm_release => fn(&Review) -> Option<String>;
        admission::gitops::held_helm_release => fn(&Review, &Verdict) -> Option<String>;
        admission::gitops::find_helm_release => fn(&[Value], &str, &str) -> Option<admission::gitops::Sender>;
        admission::gitops::recorded_helm_release => fn(&queue::index::Index, &str, &str) ->
            Option<admission::gitops::Sender>;
        admission::helm::RevisionWrite::of => fn(&Review) -> Option<admission::helm::RevisionWrite>;
        admission::helm::RevisionWrite::denied => fn(admission::helm::RevisionWrite) ->
            Option<admission::helm::RevisionWrite>;
        admission::helm::RevisionWrite::windows => fn(&admission::helm::RevisionWrite, &queue::index::Index, &[Guard])
            -> Vec<Arc<Policy>>;
        admission::helm::RevisionWrite::record_in => fn(&admission::helm::RevisionWrite, &MaintenanceWindow, Time) ->
            Option<MaintenanceWindow>;
        admission::helm::may_be_ahead_of_record => fn(&queue::index::Index, &Review, &[Guard], Time) -> bool;
        admission::helm::upgrade_guards => fn(&Catalog, &Target, &Author, &Labels) -> (Target, Vec<Guard>);
        admission::judging::judge => fn(&queue::index::Index, &Review, Vec<Guard>, Time) -> Verdict;
        admission::judging::relocated_decides => fn(&Verdict, &Verdict) -> bool;
        admission::judging::settle_dry_run => fn(&queue::index::Index, &Review, &mut Verdict, Time);
        admission::judging::judge_replay => fn(&queue::index::Index, &MaintenanceRun, Vec<Guard>, Time) -> Verdict;
        admission::judging::is_announced_replay => fn(&MaintenanceRun, &Target, &str) -> bool;
        admission::judging::is_fresh_attempt => fn(&MaintenanceRun, Time) -> bool;
        admission::judging::is_announced_rollback => fn(&MaintenanceRun, &Target, &str) -> bool;
        admission::judging::check_queueable => fn(_, _, _, _) -> _;
        admission::judging::predict_queueing => fn(_, _, _, _) -> _;
        admission::judging::describe_request => fn(_, _) -> _;
        admission::judging::queue_request => fn(_, _, _) -> _;
        admission::overflow::warning => fn(&queue::index::Index, &MaintenanceRun, &[Arc<Policy>], Time) ->
            Option<String>;
        admission::own_resources::check_window => fn(&MaintenanceWindow) -> Result<Vec<Problem>, Vec<Problem>>;
        admission::own_resources::check_among_others => fn(&MaintenanceWindow, bool,
            &admission::own_resources::Neighbours, Time) -> Vec<String>;
        admission::own_resources::Neighbours::of => fn(&MaintenanceWindow, &queue::index::Index) ->
            admission::own_resources::Neighbours;
        admission::own_resources::check_room => fn(usize) -> Result<(), Problem>;
        admission::own_resources::check_override => fn(&MaintenanceOverride, &queue::index::Index, Time) ->
            Result<Vec<Problem>, Problem>;
        admission::recording::is_enforcing => fn(&Policy) -> bool;
        admission::recording::is_reserved => fn(&queue::index::Index, &Verdict, &str) -> bool;
        admission::recording::slot_wait => fn(&queue::index::Index, &Target, &str, &Policy, Time) ->
            Option<pacing::Wait>;
        admission::recording::PendingVerdict::new => fn(&queue::index::Index, &Review, Verdict, Time) ->
            admission::recording::PendingVerdict;
        admission::recording::PendingVerdict::needs_slot => fn(&admission::recording::PendingVerdict) -> bool;
        admission::recording::PendingVerdict::outcome => fn(&admission::recording::PendingVerdict,
            &queue::index::Index) -> Option<admission::recording::RecorderOutcome>;
        admission::recording::PendingVerdict::may_be_outdated => fn(&admission::recording::PendingVerdict,
            &admission::recording::RecorderOutcome) -> bool;
        admission::recording::PendingVerdict::is_hopeless => fn(&admission::recording::PendingVerdict,
            &queue::index::Index, Time) -> bool;
        admission::recording::PendingVerdict::conclude => fn(admission::recording::PendingVerdict,
            Option<admission::recording::RecorderOutcome>, &queue::index::Index, Time) -> (Verdict,
            Option<admission::recording::RecorderOutcome>);
        admission::records::can_follow => fn(&queue::index::Index, &Review) -> bool;
        admission::records::direct_run => fn(&Review, Option<queue::enqueue::Request>, &[Arc<Policy>], String, Time)
            -> MaintenanceRun;
        admission::records::blocked_name => fn(&Target) -> String;
        admission::records::blocked_record => fn(&queue::index::Index, &Review, &Verdict, &NotQueued, Time) ->
            Option<MaintenanceRun>;
        admission::records::wake_record => fn(MaintenanceRun, admission::gitops::Sender, &Author) -> MaintenanceRun;
        admission::records::has_been_woken => fn(&queue::index::Index, &Target) -> bool;
        admission::records::blocked_write => fn(&queue::index::Index, MaintenanceRun) ->
            Option<admission::records::BlockedWrite>;
        admission::releases::PayloadReply::from_warning => fn(&str) -> Option<admission::releases::PayloadReply>;
        admission::releases::predicts_denial => fn(&str) -> bool;
        admission::releases::course => fn(&Catalog, &[admission::releases::Surveyed], &[Arc<MaintenanceOverride>],
            (&Target, &Author), bool, Time) -> (admission::releases::Course, Verdict);
        admission::releases::check_payload => fn(_, _, _, _, _) -> _;
        admission::releases::superseded_warning => fn(&MaintenanceRun) -> String;
        admission::releases::followed_warning => fn(&MaintenanceRun) -> String;
        admission::rollbacks::reverses => fn(Option<&WindowStatus>, &Policy, &Review, Time) -> bool;
        admission::rollbacks::admitted_by => fn(&queue::index::Index, &Review, &[Guard], Time) -> Vec<Arc<Policy>>;
        admission::rollbacks::records => fn(&queue::index::Index, &Review, &[Guard], Time) -> Vec<(Arc<Policy>,
            ReversibleChange)>;
        admission::rollbacks::add_record => fn(&mut WindowStatus, ReversibleChange);
        admission::rollbacks::admission_notice => fn(&Policy) -> String;
        admission::rollbacks::notice => fn(&Policy, &Review, Time) -> Notice;
        admission::wording::place_of_rights => fn(_) -> _;
        admission::wording::within_rights => fn(&str, wording::Rights, &str) -> String;
        admission::wording::cause => fn(&Verdict, Time) -> String;
        admission::wording::opening => fn(&Verdict, Time) -> String;
        admission::wording::denial => fn(&Review, &Verdict, Result<&MaintenanceRun, &NotQueued>, Time) -> String;
        admission::wording::undo_denial => fn(&Verdict, &MaintenanceRun, Time) -> String;
        admission::wording::not_queued_warning => fn(&Target, &NotQueued) -> String;
        admission::wording::unconfirmed_warning => fn(&Target, &str) -> String;
        admission::wording::unmarked_warning => fn(&MaintenanceRun, &api_error::ApiError) -> String;
        admission::wording::uninstall_warning => fn(&Review, &Verdict, Time) -> Option<String>;
        admission::wording::without_immutable => fn(String) -> String;
        admission::wording::queued_warning => fn(&MaintenanceRun) -> String;
        admission::wording::dry_run_warning => fn(&Target, &Verdict, Result<(), &NotQueued>, Time) -> String;
        admission::wording::closed_warning => fn(&Target, &Verdict, Time) -> String;
        admission::wording::override_notice => fn(&MaintenanceOverride) -> String;
        admission::wording::pending_warning => fn(&MaintenanceRun) -> String;
        admission::wording::withdrawn_warning => fn(&MaintenanceRun) -> String;
        admission::wording::went_live_warning => fn(&MaintenanceRun) -> String;
        admission::Verdict::new => fn(&Catalog, Vec<Guard>, &[Arc<MaintenanceOverride>], Time) -> admission::Verdict;
        admission::Verdict::effect => fn(&admission::Verdict) -> Option<WhenClosed>;
        admission::Verdict::denies => fn(&admission::Verdict) -> bool;
        admission::Verdict::needs_slot => fn(&admission::Verdict) -> bool;
        admission::Verdict::may_queue => fn(_, _, _) -> _;
        admission::Verdict::may_replay => fn(_, _) -> _;
        admission::Verdict::may_override => fn(&admission::Verdict) -> bool;
        api_error::ApiError::new => fn(api_error::ErrorKind, &str) -> api_error::ApiError;
        api_error::ApiError::from_status => fn(u16, &str, bool) -> api_error::ApiError;
        api_error::ApiError::is_refusal => fn(&api_error::ApiError) -> bool;
        api_error::ApiError::is_stale => fn(&api_error::ApiError) -> bool;
        api_error::ApiError::may_have_landed => fn(&api_error::ApiError) -> bool;
        api_error::ApiError::is_outage => fn(&api_error::ApiError) -> bool;
        api_error::ApiError::is_too_large => fn(&api_error::ApiError) -> bool;
        api_error::ApiError::forbids => fn(&api_error::ApiError, &str) -> bool;
        calendar::Freeze::span => fn(&calendar::Freeze, &time::Zone, &str) -> Span;
        calendar::Calendar::parse => fn(&str) -> Result<calendar::Calendar, calendar::ImportError>;
        calendar::Calendar::name => fn(&calendar::Calendar) -> Option<String>;
        calendar::Calendar::import => fn(&calendar::Calendar, &time::Zone, Interval, usize) ->
            Result<calendar::Import, calendar::ImportError>;
        calendar::Calendar::update => fn(&calendar::Calendar, &mut WindowSpec, &str, &time::Zone, Interval) ->
            Result<Vec<String>, calendar::ImportError>;
        change::Place::contains => fn(&change::Place, &change::Place) -> bool;
        change::Place::is_restart => fn(&change::Place) -> bool;
        change::Place::is_last_applied => fn(&change::Place) -> bool;
        change::differences => fn(&Value, &Value, &change::Shape) -> Vec<change::Difference>;
        change::prune => fn(&Value, &Value, &change::Shape) -> (Value, Value);
        change::add_request => fn(&[Step], Step, &Value, &change::Shape) -> change::Folded;
        change::fence => fn(&Value) -> change::Write;
        change::is_marked => fn(&Value) -> bool;
        change::is_nudged => fn(&Value) -> bool;
        change::mark => fn(&MaintenanceRun, &Value) -> Option<change::Write>;
        change::marked_replica_sets => fn(&Value, &[Value]) -> Vec<String>;
        change::receipt => fn(_) -> _;
        change::unmark => fn(&MaintenanceRun, &Value) -> Option<change::Write>;
        change::unmark_among => fn(&MaintenanceRun, &Value, &[&MaintenanceRun]) -> Option<change::Write>;
        change::unmarking_patch => fn() -> Value;
        change::merge => fn(&Value, &Value, &Value, &change::Shape) -> (Value, Vec<(change::Place, Conflict)>);
        change::is_apply_by => fn(&Step, &Value, &Value, &str, &change::Shape) -> bool;
        change::restore_ownership => fn(&[Step], &Value, &change::Shape) -> Option<Value>;
        change::has_rollback_receipt => fn(&MaintenanceRun, &Value) -> bool;
        change::restore_reversed_ownership => fn(&[Step], &Value, &change::Shape) -> Option<Value>;
        change::reversed => fn(&[Step]) -> Vec<Step>;
        change::apply_overrules => fn(&[Step], &Value, &Value, &str, &change::Shape) -> bool;
        change::changes_template => fn(&[Step]) -> bool;
        change::is_live => fn(&[Step], &Value, &change::Shape) -> bool;
        change::is_same_content => fn(&Value, &Value, &change::Shape) -> bool;
        change::last_applied_overrules => fn(&[Step], &Value, &change::Shape) -> bool;
        change::undoes_a_part => fn(&[Step], &Value, &Value, &change::Shape) -> bool;
        change::Shape::from_openapi => fn(&str, &str, &str) -> Option<Arc<change::Shape>>;
        change::Shape::from_crd => fn(&Value) -> Option<Arc<change::Shape>>;
        change::Shape::misses => fn(&change::Shape, &FieldPath) -> Option<String>;
        change::capture => fn(&Value, &Value, Option<&str>, &change::Shape) -> Option<Step>;
        change::fold => fn(&[Step], Step, &change::Shape) -> Vec<Step>;
        change::only_restarts => fn(&[Step]) -> bool;
        change::rebase => fn(Step, &Value, &[Step], &change::Shape) -> Step;
        change::replay => fn(&[Step], &Value, &change::Shape) -> Result<Value, Vec<Conflict>>;
        change::replay_except => fn(&[Step], &Value, &change::Shape, &[change::Place]) -> (Value, Vec<(change::Place,
            Conflict)>);
        change::step_differences => fn(&Step) -> Vec<change::Difference>;
        change::summarize => fn(&[Step], &change::Shape) -> String;
        change::Write::reverse => fn(&[Step], &Value, Value) -> change::Write;
        change::Write::rollback => fn(&MaintenanceRun, &Value, Value) -> change::Write;
        change::Write::replay => fn(&MaintenanceRun, &Value, Value, &change::Shape) -> change::Write;
        change::Write::ownership => fn(&Value, Value) -> change::Write;
        history::warned => fn(&Target, &str, String, Time) -> HistoryEntry;
        history::of_override => fn(&MaintenanceOverride, Time) -> Vec<HistoryEntry>;
        history::of_window => fn(Option<&MaintenanceWindow>, Option<&MaintenanceWindow>, &str, Time) ->
            Vec<HistoryEntry>;
        history::Pending::add => fn(&mut history::Pending, HistoryEntry) -> bool;
        history::Pending::take => fn(&mut history::Pending) -> Vec<(history::PageKey, Vec<HistoryEntry>)>;
        history::merge => fn(&mut Vec<HistoryEntry>, &[HistoryEntry], Time) -> Vec<HistoryEntry>;
        machine::RunState::is_finished => fn(machine::RunState) -> bool;
        machine::WindowState::is_open => fn(machine::WindowState) -> bool;
        notify::message::compose => fn(Format, &[Notice]) -> Option<notify::message::Message>;
        notify::notices::by_receiver => fn(&queue::index::Index, Time) -> BTreeMap<String, Vec<Notice>>;
        notify::notices::of_run => fn(&MaintenanceRun, Action, Time) -> Notice;
        notify::notices::of_override => fn(&MaintenanceOverride) -> Notice;
        notify::notices::test => fn(&MaintenanceWindow) -> Option<Notice>;
        notify::notices::of_edit => fn(&WindowSpec, &MaintenanceWindow, &str, Time) -> Vec<Notice>;
        notify::notices::add_to_status => fn(&mut WindowStatus, Notice);
        notify::outbox::Outbox::collect => fn(&mut notify::outbox::Outbox, &queue::index::Index, Time) -> usize;
        notify::outbox::Outbox::delivered => fn(&mut notify::outbox::Outbox, &str, &[String]);
        notify::outbox::Mailbox::due_at => fn(&notify::outbox::Mailbox) -> Option<Time>;
        notify::outbox::receivers => fn(&Catalog) -> BTreeMap<String, Subscription>;
        notify::outbox::pause => fn(u32, Option<&str>, Time) -> TimeDelta;
        probe::Build::this => fn(bool) -> probe::Build;
        probe::Echo::message => fn(&probe::Echo) -> String;
        probe::Echo::from_message => fn(&str) -> Option<probe::Echo>;
        queue::drains::is_draining => fn(&str, &Policy, &queue::index::Index) -> bool;
        queue::enqueue::new_run => fn(&str, Mode, &Target, &Author, Time) -> MaintenanceRun;
        queue::enqueue::first_number => fn(&queue::index::Index, &Target) -> u64;
        queue::enqueue::names_to_read => fn(&queue::index::Index, &queue::enqueue::Request, u64) -> Vec<String>;
        queue::enqueue::presumed_runs => fn(&queue::index::Index, &queue::enqueue::Request, Time) ->
            Option<queue::enqueue::StoredRuns>;
        queue::enqueue::next => fn(&queue::enqueue::Request, &queue::enqueue::StoredRuns, &queue::index::Index, Time)
            -> queue::enqueue::Next;
        queue::enqueue::is_full => fn(&queue::index::Index, &Target) -> bool;
        queue::enqueue::marks_at_once => fn(&MaintenanceRun) -> bool;
        queue::enqueue::first_status => fn(&MaintenanceRun, Option<&Value>) -> queue::withdrawal::RunUpdate;
        queue::enqueue::superseded => fn(&MaintenanceRun, &MaintenanceRun, Time) -> queue::withdrawal::RunUpdate;
        queue::forecast::rollout_time => fn(&MaintenanceRun) -> Option<TimeDelta>;
        queue::forecast::forecast => fn(&[queue::forecast::QueuedRun], &Catalog, &HashMap<&str, pacing::Pacing>,
            &[MaintenanceOverride], Time) -> Vec<queue::forecast::Start>;
        queue::forecast::misses_next_opening => fn(&[Arc<Policy>], &Catalog, queue::forecast::Start, Time) -> bool;
        queue::forecast::next_opening => fn(&[Arc<Policy>], &Catalog, Time) -> Option<(Time, Option<Time>)>;
        queue::gates::Answer::is_current => fn(&queue::gates::Answer, u64, Time) -> bool;
        queue::gates::Answer::renew_at => fn(&queue::gates::Answer, u64, Time) -> Option<Time>;
        queue::gates::Answer::status => fn(&queue::gates::Answer, &AlertmanagerGate) -> GateStatus;
        queue::gates::to_ask => fn(&Catalog, Time) -> HashMap<AlertmanagerGate, Time>;
        queue::gates::query => fn(_) -> _;
        queue::gates::read_alerts => fn(&[u8]) -> Result<Vec<queue::gates::Alert>, String>;
        queue::gates::shown_objection => fn(&AlertmanagerGate, &GateStatus, Option<&MaintenanceRun>) ->
            Option<String>;
        queue::index::Entry::new => fn(MaintenanceRun, bool, &Catalog) -> queue::index::Entry;
        queue::index::Entry::is_unfinished => fn(&queue::index::Entry) -> bool;
        queue::index::Entry::key => fn(&queue::index::Entry) -> queue::index::RunKey;
        queue::index::Runs::get => fn(_, _) -> _;
        queue::index::Runs::in_slot => fn(_, _) -> _;
        queue::index::Runs::unfinished_after => fn(_, _) -> _;
        queue::index::Runs::unfinished_count => fn(&queue::index::Runs) -> usize;
        queue::index::Runs::revision => fn(&queue::index::Runs) -> u64;
        queue::index::Runs::unfinished_in => fn(&queue::index::Runs, &str) -> usize;
        queue::index::Runs::of => fn(_, _) -> _;
        queue::index::Runs::releases_with => fn(_, _) -> _;
        queue::index::Runs::sharing => fn(_, _) -> _;
        queue::index::Runs::queued => fn(_, _) -> _;
        queue::index::Runs::put => fn(&mut queue::index::Runs, queue::index::Entry, bool, Time);
        queue::index::Runs::refresh => fn(&mut queue::index::Runs, MaintenanceRun, &Catalog);
        queue::index::Runs::delete => fn(&mut queue::index::Runs, &str, Time);
        queue::index::Windows::catalog => fn(_) -> _;
        queue::index::Windows::version => fn(&queue::index::Windows) -> u64;
        queue::index::Windows::get => fn(_, _) -> _;
        queue::index::Windows::pacing => fn(&queue::index::Windows, &str) -> pacing::Pacing;
        queue::index::Windows::is_surplus => fn(&queue::index::Windows, &Policy) -> bool;
        queue::index::Windows::known_policy => fn(&queue::index::Windows, &MaintenanceWindow) -> Option<Arc<Policy>>;
        queue::index::Windows::put => fn(&mut queue::index::Windows, MaintenanceWindow, Arc<Policy>, bool);
        queue::index::Windows::refresh => fn(&mut queue::index::Windows, MaintenanceWindow);
        queue::index::Windows::publish => fn(&mut queue::index::Windows);
        queue::index::Index::put_namespace => fn(&mut queue::index::Index, String, ObjectMeta);
        queue::index::Index::labels_of => fn(&queue::index::Index, &str) -> Option<Labels>;
        queue::index::Index::put_override => fn(&mut queue::index::Index, String, MaintenanceOverride);
        queue::index::Index::put_gate_answer => fn(&mut queue::index::Index, AlertmanagerGate, queue::gates::Answer)
            -> bool;
        queue::index::Index::put_receiver => fn(&mut queue::index::Index, String, queue::index::ReceiverState);
        queue::index::Index::overrides_for => fn(&queue::index::Index, &MaintenanceRun) ->
            Vec<Arc<MaintenanceOverride>>;
        queue::index::Index::forget_deleted_runs => fn(&mut queue::index::Index, Time);
        queue::index::Index::holders => fn(&queue::index::Index, &queue::index::Entry) -> Option<Arc<[Arc<Policy>]>>;
        queue::index::Namespace::new => fn(ObjectMeta, &Catalog) -> queue::index::Namespace;
        queue::index::Namespace::labels => fn(&queue::index::Namespace) -> Labels;
        queue::readiness::wait_reason => fn(&queue::index::Index, &queue::index::Entry, Time) ->
            Option<queue::readiness::WaitReason>;
        queue::readiness::hold_wait => fn(&MaintenanceRun, Time) -> Option<queue::readiness::WaitReason>;
        queue::readiness::window_wait => fn(&Policy, &pacing::Pacing, &[Arc<MaintenanceOverride>], Time) ->
            Option<queue::readiness::WaitReason>;
        queue::readiness::is_open_for => fn(&[Arc<Policy>], &[Arc<MaintenanceOverride>], Time) -> bool;
        queue::readiness::honoured_override => fn(_, _, _) -> _;
        queue::reconcile::Reconciler::new => fn(MaintenanceRun, bool, bool, Time) -> queue::reconcile::Reconciler;
        queue::reconcile::Reconciler::run => fn(_) -> _;
        queue::reconcile::Reconciler::next => fn(&mut queue::reconcile::Reconciler, &queue::index::Index, Time) ->
            queue::reconcile::Action;
        queue::reconcile::Reconciler::on_target => fn(&mut queue::reconcile::Reconciler,
            queue::reconcile::TargetRead);
        queue::reconcile::Reconciler::on_remembered_target => fn(&mut queue::reconcile::Reconciler,
            queue::reconcile::TargetRead);
        queue::reconcile::Reconciler::on_write => fn(&mut queue::reconcile::Reconciler, queue::reconcile::Purpose,
            Result<Value, api_error::ApiError>);
        queue::reconcile::Reconciler::on_service_account => fn(&mut queue::reconcile::Reconciler,
            Result<Option<String>, api_error::ApiError>);
        queue::reconcile::Reconciler::on_run => fn(&mut queue::reconcile::Reconciler, Result<Option<MaintenanceRun>,
            api_error::ApiError>);
        queue::reconcile::Reconciler::on_status => fn(&mut queue::reconcile::Reconciler, Result<MaintenanceRun,
            api_error::ApiError>);
        queue::reconcile::Reconciler::on_slots => fn(&mut queue::reconcile::Reconciler, Result<Option<pacing::Wait>,
            api_error::ApiError>);
        queue::release::reconcile::ReleaseReconciler::on_dry_run => fn(&mut
            queue::release::reconcile::ReleaseReconciler, usize, Result<Value, api_error::ApiError>);
        queue::release::reconcile::ReleaseReconciler::on_write => fn(&mut
            queue::release::reconcile::ReleaseReconciler, usize, Result<Value, api_error::ApiError>);
        queue::release::reconcile::ReleaseReconciler::new => fn(MaintenanceRun, bool, bool) ->
            queue::release::reconcile::ReleaseReconciler;
        queue::release::reconcile::ReleaseReconciler::run => fn(_) -> _;
        queue::release::reconcile::ReleaseReconciler::objects => fn(_) -> _;
        queue::release::reconcile::ReleaseReconciler::next => fn(&mut queue::release::reconcile::ReleaseReconciler,
            &queue::index::Index, Time) -> queue::release::reconcile::Action;
        queue::release::reconcile::ReleaseReconciler::on_payload => fn(&mut
            queue::release::reconcile::ReleaseReconciler, Result<Option<queue::release::PayloadSecrets>,
            api_error::ApiError>);
        queue::release::reconcile::ReleaseReconciler::on_payload_deleted => fn(&mut
            queue::release::reconcile::ReleaseReconciler, Result<(), api_error::ApiError>);
        queue::release::reconcile::ReleaseReconciler::on_service_account => fn(&mut
            queue::release::reconcile::ReleaseReconciler, Result<Option<String>, api_error::ApiError>);
        queue::release::reconcile::ReleaseReconciler::on_read => fn(&mut queue::release::reconcile::ReleaseReconciler,
            usize, Result<queue::release::reconcile::Live, api_error::ApiError>);
        queue::release::reconcile::ReleaseReconciler::on_status => fn(&mut
            queue::release::reconcile::ReleaseReconciler, Result<MaintenanceRun, api_error::ApiError>);
        queue::release::reconcile::ReleaseReconciler::on_slots => fn(&mut
            queue::release::reconcile::ReleaseReconciler, Result<Option<pacing::Wait>, api_error::ApiError>);
        queue::release::is_announced_write => fn(&MaintenanceRun, &Target, &str) -> bool;
        queue::release::new_release_run => fn((&Secret, &queue::release::Payload), (&Target, &Author), &[Vec<Guard>],
            (&[MaintenanceRun], u64), Time) -> MaintenanceRun;
        queue::release::release_target => fn(&str, &str) -> Target;
        queue::release::Item::created => fn(Target, &Value) -> queue::release::Item;
        queue::release::Item::existing => fn(Target, &Value, &Value, &Value, &change::Shape) -> queue::release::Item;
        queue::release::Item::manifest => fn(&queue::release::Item) -> Value;
        queue::release::Item::stage => fn(&Target) -> u8;
        queue::release::Item::is_needed_by => fn(&Target, &Target) -> bool;
        queue::release::Item::guards => fn(&queue::release::Item, &Catalog, &Author, &Labels) -> Vec<Guard>;
        queue::release::Item::guards_between => fn(&queue::release::Item, &Catalog, &Author, Option<&Value>, &Value,
            &Labels) -> Vec<Guard>;
        queue::release::Item::plan => fn(&queue::release::Item, Option<&Value>, &change::Shape) ->
            queue::release::Plan;
        queue::release::Item::apply => fn(&queue::release::Item, Option<&Value>) -> change::Write;
        queue::release::Item::migrates => fn(&queue::release::Item) -> bool;
        queue::release::Item::restore_owners => fn(&queue::release::Item, &Value, &change::Shape) ->
            Option<change::Write>;
        queue::release::qualified_name => fn(&Target) -> String;
        queue::release::Payload::new => fn(String, String, Vec<queue::release::Item>) -> queue::release::Payload;
        queue::release::Payload::to_secrets => fn(&queue::release::Payload, &str) ->
            Result<queue::release::PayloadSecrets, queue::release::PayloadError>;
        queue::release::Payload::from_secrets => fn(&queue::release::PayloadSecrets) ->
            Result<queue::release::Payload, queue::release::PayloadError>;
        queue::release::Payload::from_secret => fn(&Secret) -> Result<queue::release::Payload,
            queue::release::PayloadError>;
        queue::release::Payload::digest => fn(&Secret) -> String;
        queue::release::Payload::prepares_for => fn(&queue::release::Payload, &Target) -> bool;
        queue::release::Payload::dependents => fn(&queue::release::Payload) -> Vec<usize>;
        queue::release::Payload::namespace_labels => fn(&queue::release::Payload, &str, Option<Labels>) -> Labels;
        queue::release::is_payload => fn(&Target) -> bool;
        queue::release::hide_values => fn(&str, &Value) -> String;
        queue::release::is_secret => fn(&Target) -> bool;
        queue::release::affected_releases => fn(&queue::index::Index, &Target, &Author, &Step) ->
            queue::release::AffectedReleases;
        queue::release::guarded_namespaces => fn(_) -> _;
        queue::release::step_for => fn(&MaintenanceRun, &Target) -> Option<Step>;
        queue::release::takes_the_place_of => fn(&MaintenanceRun, &MaintenanceRun) -> bool;
        queue::rollback::is_announced => fn(&MaintenanceRun) -> bool;
        queue::rollout::timeout => fn(&[Arc<Policy>]) -> TimeDelta;
        queue::rollout::signal => fn(_, _) -> _;
        queue::rollout::revision => fn(&Value, Option<&rollout::Signal>) -> Revision;
        queue::rollout::note_movement => fn(&mut Revision, &Value, Option<&rollout::Signal>);
        queue::rollout::progress => fn(&Target, &Value, Option<&rollout::Signal>, &Revision) -> rollout::Progress;
        queue::run_status::reached => fn(&RunStatus, &RunStatus) -> Option<machine::RunState>;
        queue::run_status::waiting_message => fn(&MaintenanceRun) -> String;
        queue::scheduler::Scheduler::plan => fn(&mut queue::scheduler::Scheduler, &queue::index::Index,
            &Arc<queue::window_status::Enforcement>, Time) -> queue::scheduler::Plan;
        queue::scheduler::Scheduler::finished => fn(&mut queue::scheduler::Scheduler, queue::scheduler::Subject,
            &Result<Option<TimeDelta>, api_error::ApiError>, Time);
        queue::signature::claimed => fn(_) -> _;
        queue::signature::signed_text => fn(&MaintenanceRun, u32) -> Option<String>;
        queue::slots::Claim::for_direct_change => fn(String, Option<machine::RunState>, bool, Time) ->
            queue::slots::Claim;
        queue::slots::take => fn(&MaintenanceWindow, &Policy, &queue::slots::Claim, &queue::index::Index, Time) ->
            Result<MaintenanceWindow, pacing::Wait>;
        queue::slots::give_back => fn(&MaintenanceWindow, &Policy, &str, Time) -> Option<MaintenanceWindow>;
        queue::slots::observed_pacing => fn(&MaintenanceWindow, &Policy, &queue::index::Index, Time) ->
            pacing::Pacing;
        queue::slots::direct_change_wait => fn(&pacing::Pacing, &pacing::Pace, Option<machine::RunState>, Time) ->
            Option<pacing::Wait>;
        queue::slots::reservation_wait => fn(&pacing::Pacing, &pacing::Pace, Option<&str>, Option<machine::RunState>,
            Time) -> Option<pacing::Wait>;
        queue::soak::length => fn(&[Arc<Policy>]) -> TimeDelta;
        queue::waking::waiting => fn(&queue::index::Index) -> Vec<Arc<queue::index::Entry>>;
        queue::waking::due => fn(&queue::index::Index, &queue::index::Entry, Time) -> Option<Vec<Arc<Policy>>>;
        queue::waking::take_turn => fn(&MaintenanceWindow, &Policy, &queue::index::Index, Time) ->
            Result<MaintenanceWindow, pacing::Wait>;
        queue::waking::with_start => fn(&MaintenanceWindow, Time) -> MaintenanceWindow;
        queue::waking::sleeper => fn(&MaintenanceRun) -> Option<Target>;
        queue::waking::patch => fn(&Target, &Value, Time) -> Value;
        queue::waking::ending => fn(&MaintenanceRun, &Result<(), api_error::ApiError>, Time) -> Option<RunStatus>;
        queue::window_status::wanted => fn(&MaintenanceWindow, &Arc<Policy>, i32, &queue::index::Index,
            &queue::window_status::Enforcement, Time) -> WindowStatus;
        queue::withdrawal::Withdrawal::update => fn(&queue::withdrawal::Withdrawal, &MaintenanceRun) ->
            queue::withdrawal::RunUpdate;
        queue::withdrawal::undone_at => fn(&MaintenanceRun, &str) -> Option<Time>;
        queue::withdrawal::by_admitted_request => fn(&MaintenanceRun, &Review, Option<&(Value, Value)>,
            &change::Shape, &queue::index::Index, Time) -> queue::withdrawal::Effect;
        queue::guards_between => fn(&Catalog, &MaintenanceRun, &Value, &Value, &Labels) -> Vec<Guard>;
        queue::guards_of => fn(&Catalog, &MaintenanceRun, &Labels) -> Vec<Guard>;
        queue::holders => fn(&MaintenanceRun, Vec<Guard>) -> Vec<Arc<Policy>>;
        queue::position => fn(&MaintenanceRun) -> queue::Position;
        queue::run_number => fn(&MaintenanceRun) -> Option<u64>;
        queue::reason => fn(_, _) -> _;
        queue::may_go_by_watch => fn(&queue::index::Index, &MaintenanceRun, Time) -> bool;
        resources::pacing::Pacing::cooling_until => fn(&resources::pacing::Pacing, &pacing::Pace, Time) ->
            Option<Time>;
        resources::pacing::Pacing::halted => fn(&resources::pacing::Pacing, &pacing::Pace) -> bool;
        resources::pacing::Pacing::wait => fn(&resources::pacing::Pacing, &pacing::Pace, Time) ->
            Option<pacing::Wait>;
        resources::pacing::Pacing::wait_direct => fn(&resources::pacing::Pacing, &pacing::Pace, Time) ->
            Option<pacing::Wait>;
        resources::pacing::Pacing::usual_rollout => fn(&resources::pacing::Pacing) -> Option<TimeDelta>;
        resources::pacing::Pacing::note_rollout => fn(&mut resources::pacing::Pacing, TimeDelta);
        resources::pacing::Pacing::holds => fn(&resources::pacing::Pacing, &str) -> bool;
        resources::pacing::Pacing::reserved_for => fn(_, _) -> _;
        resources::pacing::Pacing::start => fn(&mut resources::pacing::Pacing, &str, Time);
        resources::pacing::Pacing::release => fn(&mut resources::pacing::Pacing, &str);
        resources::definitions => fn() -> [CustomResourceDefinition; 3];
        resources::all_definitions => fn() -> Vec<CustomResourceDefinition>;
        resources::precedes => fn(&str, &str) -> bool;
        resources::MaintenanceHistory::new => fn(&str, HistorySpec) -> resources::MaintenanceHistory;
        resources::HistoryEntry::page => fn(&resources::HistoryEntry) -> history::PageKey;
        resources::MaintenanceOverride::new => fn(&str, OverrideSpec) -> resources::MaintenanceOverride;
        resources::MaintenanceOverride::end => fn(&resources::MaintenanceOverride, TimeDelta) -> Time;
        resources::MaintenanceOverride::in_force => fn(&resources::MaintenanceOverride, TimeDelta, Time) -> bool;
        resources::MaintenanceOverride::approvers => fn(_) -> _;
        resources::MaintenanceOverride::covers => fn(&resources::MaintenanceOverride, &Target) -> bool;
        resources::MaintenanceOverride::releases => fn(&resources::MaintenanceOverride, &MaintenanceRun) -> bool;
        resources::ObjectChange::as_str => fn(_) -> _;
        resources::MaintenanceRun::new => fn(&str, RunSpec) -> resources::MaintenanceRun;
        resources::MaintenanceRun::name => fn(_) -> _;
        resources::MaintenanceRun::uid => fn(_) -> _;
        resources::MaintenanceRun::version => fn(_) -> _;
        resources::MaintenanceRun::key => fn(&resources::MaintenanceRun) -> String;
        resources::MaintenanceRun::progress => fn(_) -> _;
        resources::MaintenanceRun::is_written_in_full => fn(&resources::MaintenanceRun) -> bool;
        resources::MaintenanceRun::cancellation => fn(_) -> _;
        resources::MaintenanceRun::hold => fn(_, _) -> _;
        resources::MaintenanceRun::is_abandoned => fn(&resources::MaintenanceRun) -> bool;
        resources::MaintenanceRun::slot => fn(_) -> _;
        resources::MaintenanceRun::facts => fn(&resources::MaintenanceRun) -> machine::RunFacts;
        resources::MaintenanceRun::state => fn(&resources::MaintenanceRun) -> machine::RunState;
        resources::Target::is_argo_application => fn(&resources::Target) -> bool;
        resources::Target::is_managed_by_helm => fn(&resources::Target) -> bool;
        resources::Target::home => fn(_) -> _;
        resources::Target::reference => fn(&resources::Target) -> String;
        resources::Target::api_version => fn(&resources::Target) -> String;
        resources::Target::key => fn(&resources::Target) -> String;
        resources::Author::service_account => fn(&resources::Author) -> Option<(String, String)>;
        resources::Step::is_replace => fn(&resources::Step) -> bool;
        resources::Step::is_whole => fn(&resources::Step) -> bool;
        resources::RunStatus::finish => fn(&mut resources::RunStatus, machine::RunState, String, Time);
        resources::team_presets_rule => fn() -> String;
        resources::split_window_key => fn(_) -> _;
        resources::NamespacedMaintenanceWindow::crd => fn() -> CustomResourceDefinition;
        resources::MaintenanceWindow::with_key => fn(&str, WindowSpec) -> resources::MaintenanceWindow;
        resources::MaintenanceWindow::key => fn(&resources::MaintenanceWindow) -> String;
        resources::MaintenanceWindow::manifest => fn(&resources::MaintenanceWindow) -> Manifest;
        resources::MaintenanceWindow::collection => fn(Option<&str>) -> String;
        resources::MaintenanceWindow::new => fn(&str, WindowSpec) -> resources::MaintenanceWindow;
        resources::MaintenanceWindow::pacing => fn(&resources::MaintenanceWindow) -> pacing::Pacing;
        resources::MaintenanceWindow::condition => fn(_, _) -> _;
        resources::Span::is_from => fn(&resources::Span, &str) -> bool;
        resources::Span::id => fn(&resources::Span) -> String;
        roster::annotation => fn(&str) -> String;
        roster::replicas => fn(&BTreeMap<String, String>) -> Vec<(roster::Replica, bool)>;
        roster::lagging => fn(&BTreeMap<String, String>, u64, bool) -> Vec<String>;
        text::printable => fn(&str) -> String;
        text::shorten => fn(&str, usize) -> String;
        text::shell_word => fn(&str) -> String;
        text::fits => fn(&str, &str) -> bool;
        text::hex => fn(&[u8]) -> String;
        time::Cron::matches_date => fn(&time::Cron, NaiveDate) -> bool;
        time::Cron::minutes => fn(_) -> _;
        time::Cron::ors_days => fn(&time::Cron) -> bool;
        time::Cron::doubts => fn(&time::Cron) -> Vec<String>;
        time::Days::contains => fn(time::Days, Weekday) -> bool;
        time::Days::union => fn(time::Days, time::Days) -> time::Days;
        time::Days::items => fn(time::Days) -> Vec<String>;
        time::format_duration => fn(TimeDelta) -> String;
        time::format_roughly => fn(TimeDelta) -> String;
        time::parse_duration => fn(&str) -> Result<TimeDelta, BadValue>;
        time::Moment::start => fn(time::Moment, &time::Zone) -> Time;
        time::Moment::end => fn(time::Moment, &time::Zone) -> Time;
        time::TimeOfDay::on => fn(time::TimeOfDay, NaiveDate) -> NaiveDateTime;
        time::Zone::name => fn(_) -> _;
        time::Zone::sign_warning => fn(&time::Zone) -> Option<String>;
        time::Zone::local => fn(&time::Zone, Time) -> DateTime<FixedOffset>;
        time::Zone::resolve => fn(&time::Zone, NaiveDateTime) -> Time;
        time::Zone::abbreviation => fn(&time::Zone, Time) -> String;
        time::Zone::show => fn(&time::Zone, Time, Time) -> String;
        time::Zone::show_ahead => fn(&time::Zone, Time, Time) -> String;
        time::zone_data_version => fn() -> _;
        time::from_timestamp => fn(Timestamp) -> Time;
        time::to_timestamp => fn(Time) -> Timestamp;
        time::created => fn(&ObjectMeta) -> Option<Time>;
        time::rfc3339 => fn(Time) -> String;
        FieldPath::keys => fn(_) -> _;
        Catalog::policies => fn(_) -> _;
        Catalog::allows_rollbacks => fn(&Catalog) -> bool;
        Catalog::selects_namespaces => fn(&Catalog) -> bool;
        Catalog::get => fn(_, _) -> _;
        Catalog::selects_by => fn(&Catalog, &str) -> bool;
        Catalog::guards => fn(&Catalog, &Review, &Labels) -> Vec<Guard>;
        Catalog::covering => fn(&Catalog, &Target, &Author, &Labels) -> Vec<Guard>;
        Catalog::next_admission => fn(&Catalog, &[&Policy], Time) -> Option<Time>;
        Catalog::foreign_terms => fn(&Catalog, &[ValidatingWebhook]) -> Vec<LabelSelectorRequirement>;
        Catalog::missed_freeze => fn(&Catalog, &Policy, Time) -> Option<String>;
        Destination::local_namespace => fn(Destination) -> Option<String>;
        Drain::of => fn(&Node) -> Option<Drain>;
        Policy::namespace => fn(_) -> _;
        Policy::binds => fn(&Policy, &str, &Labels) -> bool;
        Policy::read => fn(&MaintenanceWindow) -> Policy;
        Policy::read_with => fn(&MaintenanceWindow, Vec<Problem>) -> Policy;
        Policy::note_freeze_authors => fn(&Policy, &MaintenanceWindow);
        Policy::has_freeze => fn(&Policy, &str) -> bool;
        Policy::freeze_author => fn(&Policy, usize) -> Option<String>;
        Policy::frozen_by => fn(&Policy, Time) -> BTreeSet<String>;
        Policy::honours => fn(&Policy, &MaintenanceOverride, Time) -> bool;
        Policy::last_valid => fn(_) -> _;
        Policy::schedule => fn(_) -> _;
        Policy::zone => fn(_) -> _;
        Policy::outlook => fn(&Policy, Time) -> Arc<Outlook>;
        Policy::facts => fn(&Policy, &pacing::Pacing, bool, Time) -> machine::WindowFacts;
        Policy::replays => fn(&Policy, &str) -> bool;
        Policy::covers => fn(&Policy, &Target, &Author, &Labels) -> bool;
        Policy::guard => fn(&Arc<Policy>, &Review, &Labels) -> Option<Guard>;
        Rule::read => fn(&ResourceRule, &str) -> Result<Rule, Problem>;
        Rule::is_for => fn(&Rule, &Target) -> bool;
        Rule::qualified_name => fn(&Rule) -> String;
        Scope::exempts => fn(&Scope, &Author) -> bool;
        Scope::exempts_in => fn(&Scope, &Target, &Author) -> bool;
        Scope::names => fn(&Scope, &str) -> bool;
        Scope::has_namespace => fn(&Scope, &str, &Labels) -> bool;
        Scope::selects_namespaces => fn(&Scope) -> bool;
        Selector::read => fn(&LabelSelector, &str) -> Result<Selector, Problem>;
        Selector::is_empty => fn(&Selector) -> bool;
        Selector::matches => fn(&Selector, &Labels) -> bool;
        presets::rules => fn(_) -> _;
        registration::Job::path => fn(registration::Job, &str) -> String;
        rewrites::Rewrites::plan => fn(&mut rewrites::Rewrites, &ValidatingWebhookConfiguration, &[ValidatingWebhook],
            Time) -> rewrites::Plan;
        rewrites::Rewrites::note_write => fn(&mut rewrites::Rewrites, &ValidatingWebhookConfiguration,
            &ValidatingWebhookConfiguration, Vec<ValidatingWebhook>, Time);
        rewrites::Rewrites::reset_backoff => fn(&mut rewrites::Rewrites);
        rewrites::Rewrites::kept => fn(_) -> _;
        rewrites::last_writer => fn(_) -> _;
        Format::as_str => fn(_) -> _;
        Subscription::receiver => fn(&Subscription) -> String;
        Subscription::wants => fn(&Subscription, Action, Option<&str>) -> bool;
        Unattended::notifies => fn(&Unattended, Action, Option<&str>) -> bool;
        gate_url => fn(&str) -> Result<String, BadValue>;
        matcher => fn(&str) -> Result<String, BadValue>;
        secret_name => fn(&str) -> Result<String, BadValue>;
        Operation::as_str => fn(_) -> _;
        Review::may_be_stored => fn(_) -> _;
        Review::relocated => fn(_) -> _;
        Review::parse => fn(_) -> _;
        Review::body => fn(_, _, _, _) -> _;
        Review::is_eviction => fn(_) -> _;
        Review::run => fn(_) -> _;
        Review::owner => fn(_) -> _;
        Review::is_terminating => fn(_) -> _;
        Review::base => fn(_) -> _;
        Review::change_id => fn(_) -> _;
        Review::request_id => fn(_) -> _;
        Review::attempts_id => fn(_) -> _;
        Review::undo_id => fn(_) -> _;
        Review::objects => fn(_) -> _;
        Review::old_object => fn(_) -> _;
        Review::object => fn(_) -> _;
        Interval::new => fn(Time, Time) -> Interval;
        Interval::contains => fn(&Interval, Time) -> bool;
        Outlook::admits => fn(&Outlook) -> bool;
        Schedule::read => fn(&WindowSpec) -> Result<Schedule, Problem>;
        Schedule::warnings => fn(&Schedule) -> Vec<Problem>;
        Schedule::thawed => fn(&Schedule) -> Schedule;
        Schedule::zone => fn(_) -> _;
        Schedule::buffer => fn(&Schedule) -> TimeDelta;
        Schedule::frozen => fn(&Schedule, Interval) -> Vec<Interval>;
        Schedule::opening_start => fn(&Schedule, Time) -> Option<Time>;
        Schedule::freeze_start => fn(&Schedule, usize, Time) -> Option<Time>;
        Schedule::openings => fn(&Schedule, Interval) -> Vec<Interval>;
        Schedule::admissions => fn(&Schedule, Interval) -> Vec<Interval>;
        Schedule::next_closing => fn(&Schedule, Time) -> Option<Time>;
        Schedule::outlook => fn(&Schedule, Time) -> Outlook;
        Schedule::admits => fn(&Schedule, Time) -> bool;
        next_admission => fn(&[&Schedule], Time) -> Option<Time>;
    }
}

fn generic_methods(index: &mut queue::index::Index, entry: &queue::index::Entry) {
    index.runs.forget(|_, _| false);
    index.windows.retain(|_| true);
    index.retain_gates(|_| true);
    index.retain_receivers(|_| true);
    let (runs, run) = (&index.runs, &entry.run);
    let _ = (runs.stored(), runs.signed(), runs.unfinished(), runs.running(), runs.changed_since(0));
    let _ = (runs.siblings(entry), runs.stored_for(&run.spec.target), run.object_targets());
    let _ = (index.windows.iter(), index.overrides_in(""), index.windows.catalog().over("", &Labels::new()));
    let _ = |policy, now| index.windows.catalog().never_open_with(policy, std::iter::empty(), now);
}

#[rustfmt::skip]
#[allow(unused_variables)]
fn types() {
    fields! {
        admission::gitops::Sender { target, wake }
        admission::recording::PendingVerdict { without_slot, obstacle, request, .. }
        admission::records::BlockedWrite { record, deletes_earlier }
        admission::releases::Surveyed { target, guards, is_denied }
        admission::wording::Rights { may_cancel, may_override }
        admission::Hold { policy, cause }
        admission::Verdict { guards, holds, paced, overrides, opens }
        api_error::ApiError { kind, message }
        calendar::Freeze { interval, reason, .. }
        calendar::Import { freezes, left_out }
        change::Difference { place, old, new }
        change::Folded { steps, notes }
        machine::RunFacts { blocked, due, writing, written, complete, rollout_failed, timed_out, target_gone,
            cancelled, replaced, unmatched, expired, conflict, refused, already_live }
        machine::WindowFacts { invalid, in_span, frozen, in_buffer, running, halted, cooling }
        notify::message::Message { id, content_type, body, notices }
        notify::outbox::Mailbox { pending, .. }
        probe::Build { version, zone_data, deny_only }
        probe::Echo { build, time }
        queue::enqueue::Request { id, target, author, step, old, shape, windows, undo, follows }
        queue::enqueue::StoredRuns { runs, free_number }
        queue::forecast::QueuedRun { run, windows, rollout }
        queue::gates::Alert { name, namespace, since }
        queue::gates::Answer { asked_at, good_until, windows_version, alerts }
        queue::index::Entry { run, is_signed, deleted_at, is_whole, .. }
        queue::index::Index { windows, runs, namespaces, overrides, drains, replay_blocker, gates, receivers, .. }
        queue::index::Namespace { uid, is_partial, terminating, .. }
        queue::index::ReceiverState { secret_problem, delivery_problem, last_delivered }
        queue::release::reconcile::Live { object, shape }
        queue::release::Item { target, change, manifest, step, summary, .. }
        queue::release::Payload { name, items, .. }
        queue::release::PayloadSecrets { main, annexes }
        queue::release::AffectedReleases { superseded, followed }
        queue::scheduler::Plan { tasks, wake_at }
        queue::slots::Claim { slot, ahead }
        queue::window_status::Enforcement { catalog, problem, missing }
        resources::pacing::Pace { min_interval, max_concurrent, run_timeout, halt_on_failure, expire_after,
            direct_changes }
        resources::pacing::Pacing { last_start, slots, failure, rollback_failed, rollout_seconds, .. }
        resources::pacing::Slot { id, since, started, change, unfollowed }
        resources::pacing::Failure { id, run, at }
        resources::HistorySpec { entries, .. }
        resources::MaintenanceHistory { metadata, spec }
        resources::HistoryEntry { id, time, first_time, count, action, actor, namespace, subject, reason }
        resources::FreezeAuthor { freeze, user }
        resources::OverrideSpec { until, reason, created_by, target, run, run_uid, .. }
        resources::MaintenanceOverride { metadata, spec, status }
        resources::OverrideTarget { group, kind, name, .. }
        resources::OverrideStatus { active, approvals, observed_approvals, .. }
        resources::Release { payload, digest, objects, .. }
        resources::ReleaseObject { target, change, guarded, old, new, .. }
        resources::ReleaseStatus { written, rollouts, .. }
        resources::ReleaseRollout { object, before, complete, message, .. }
        resources::RunSpec { mode, target, author, queued_at, requested_at, windows, window_uids, summary, notes,
            seen_version, steps, release, requests, replaces, not_queued, wake, reservation, seal, signature, .. }
        resources::MaintenanceRun { metadata, spec, status }
        resources::Target { group, version, kind, resource, namespace, name, uid, labels, .. }
        resources::Author { username, uid, groups, extra, .. }
        resources::Step { manager, method, old, new, claimed, released, migrated, .. }
        resources::Replaced { run, author }
        resources::Reservation { slot, base }
        resources::Revision { resource_version, generation, signal, .. }
        resources::RunStatus { state, message, rehearsed, sequence, marked, marked_version, nudged, found_live,
            successor, attempts, failures, retry_at, abandoned_at, attempt, attempted_at, applied_version, started_at,
            release, overridden, soak, rollback, rolled_back, finished_at, outcome, conflicts, kept, .. }
        resources::Successor { run, at }
        resources::Conflict { field, old, queued, live }
        resources::RunHold { why, until }
        resources::ClusterOnly { field, why, is_set, .. }
        resources::Wake { namespace, helm_release, .. }
        resources::HelmUpgrade { namespace, release, revision, user, phase, since, until }
        resources::Gate { alertmanager, .. }
        resources::AlertmanagerGate { url, matchers, same_namespace, secret_name, .. }
        resources::Receiver { secret_name, format, events, namespaces, .. }
        resources::GateStatus { firing, namespaces, problem, .. }
        resources::ReversibleChange { namespace, digest, at }
        resources::Notice { id, time, action, actor, namespace, subject, reason, command }
        resources::Soak { since, available }
        resources::Rollback { cause, since, attempt, written_at, failed, .. }
        resources::WindowSpec { time_zone, schedule, freezes, close_buffer, when_closed, matches, exempt, queue,
            max_override, override_approvals, allow_rollbacks_for, notify, .. }
        resources::MaintenanceWindow { metadata, spec, status }
        resources::Span { days, start, stop, cron, duration, every_weeks, starting_on, offset_days, from, until,
            reason, calendar, .. }
        resources::Match { presets, resources, namespaces, namespace_selector, object_selector, .. }
        resources::ResourceRule { group, resource, fields, from, to, gains, decrease, operations, object_selector,
            except_users, except_terminating, queue, done, .. }
        resources::Done { condition, failed_reasons, field, values, failed_values, .. }
        resources::Exempt { users, groups, .. }
        resources::Queue { min_interval, max_concurrent, run_timeout, on_failure, expire_after, pace_direct_changes,
            managers, rollback_on_failure, soak, gates, .. }
        resources::WindowStatus { state, open, next_open, next_close, queued, pacing, draining, helm_upgrades,
            reversible, gates, notices, test_message, freeze_authors, last_valid, conditions, observed_generation, ..
            }
        roster::Replica { name, windows_version, team_windows_version, renewed_at }
        time::DayAndTime { day, time }
        Guard { policy, queueable, unlabels }
        Policy { name, uid, created, generation, problems, when_closed, scope, rules, pace, max_override,
            override_approvals, unattended, .. }
        Rule { group, resource, subresource, fields, operations, queue, done, .. }
        Subscription { secret, format, events, namespaces }
        Unattended { rollbacks_for, rollback_on_failure, soak, gates, subscriptions }
        Problem { field, message }
        Review { uid, operation, target, subresource, new_labels, labels_known, node, author, dry_run, manager, .. }
        Interval { start, stop }
        Outlook { in_span, frozen, freeze_reasons, in_buffer, next_open, next_close, steady_until }
    }
    variants! {
        admission::recording::RecorderOutcome: Admitted | Queued | Withdrew | NotQueued;
        admission::releases::Course: Apply | Queue | Refuse;
        admission::releases::PayloadReply: Queued | NotQueued | Failed;
        admission::Cause: Shut | NoSlot;
        admission::NotQueued: Denies | DenyOnly | Never | Rule | Manager | NoManager | Owned | Expires | TooLarge |
            TooMany | Terminating | Identity | Replay | Storage | Unconfirmed;
        api_error::ErrorKind: NotFound | NotServed | Conflict | Forbidden | Refused | Held | WebhookFailed |
            Unavailable | TimedOut | Unknown, _;
        change::Write: Apply | Update;
        machine::RunAction: Wait | Start | Follow | Finish | FinishAndHalt;
        machine::RunState: Queued | Running | Succeeded | Failed | Conflicted | Superseded | Cancelled | Expired |
            Blocked;
        machine::WindowAction: Hold | Admit | AdmitAndStart;
        machine::WindowState: Invalid | Finishing | Frozen | Closed | Closing | Halted | Running | CoolingDown | Open;
        queue::enqueue::Next: Update | Store | Queued | Withdrew | TooLarge | TooMany;
        queue::forecast::Start: At | AfterResume | AfterUnfreeze | AfterUnhold | NoOpening | Expires;
        queue::index::ReplayBlocker: DenyOnly | PolicyMissing;
        queue::readiness::WaitReason: CannotReplay | NoWindow | BeingSuperseded | Held | Retry | Shut | Halted |
            NoSlot | Interval | Gate | Behind | RequestInFlight, _;
        queue::reconcile::Action: ReadTarget | WriteTarget | ReadServiceAccount | ReadRun | UpdateStatus | TakeSlots |
            UnmarkReplicaSets | Done;
        queue::reconcile::Purpose: Mark | DryRun | Replay | RestoreOwners | Fence | Rollback | Unmark;
        queue::reconcile::TargetRead: Found | Gone | Failed;
        queue::release::reconcile::Action: ReadPayload | AdoptPayload | DeletePayload | ReadServiceAccount | Read |
            DryRun | Write | UpdateStatus | TakeSlots | Done;
        queue::release::Plan: Nothing | Write | Exists | Conflicts;
        queue::release::PayloadError: TooMany | TooLarge | TooLong | Unreadable | Annex;
        queue::rollout::Signal: Condition | Field;
        queue::rollout::Progress: Underway | Complete | Failed;
        queue::scheduler::Subject: Run | Window;
        queue::scheduler::Task: Run | Window;
        queue::withdrawal::Withdrawal: WentLive | TakenBack;
        queue::withdrawal::RunUpdate: Status | Patch;
        queue::withdrawal::Effect: None | Recheck | Withdraws;
        resources::pacing::Wait: Halted | Slot | Interval;
        resources::ObjectChange: Created | Configured | Unchanged;
        resources::Mode: Replay | Direct | Blocked;
        resources::Method: Edit | ClientSideApply | ServerSideApply;
        resources::HelmPhase: Upgrading | Failed | RollingBack | Uninstalling;
        resources::Action: WindowChanged | Froze | Unfroze | Overrode | RolledBack | Queued | Running | Succeeded |
            Failed | Conflicted | Superseded | Cancelled | Expired | Blocked | Test | Approved | Warned;
        time::Moment: Date | Local | Instant;
        Drain: Marked | Terminating;
        WhenClosed: Warn | Queue | Deny;
        registration::Job: Verdict | Recorder;
        rewrites::Plan: Store | BackOff;
        Format: Slack | Teams | CloudEvents;
        Operation: Create | Update | Delete;
    }
}

#[test]
fn a_program_written_for_a9c9c82_compiles_and_its_reconcilers_leave_an_unknown_run_alone() {
    use queue::{index::Index, reconcile, release::reconcile as release};
    paths();
    functions();
    types();
    let _ = generic_methods;
    let (run, now) = (MaintenanceRun::new("web-1", RunSpec::default()), crate::at("2027-01-09T12:00:00Z"));
    let action = reconcile::Reconciler::new(run.clone(), true, true, now).next(&Index::default(), now);
    assert!(matches!(action, reconcile::Action::Done(Ok(None))));
    let action = release::ReleaseReconciler::new(run, true, true).next(&Index::default(), now);
    assert!(matches!(action, release::Action::Done(Ok(None))));
}
