//! A release that waits: whether it is over, and whether every one of its objects can be written.

use std::sync::Arc;

use chrono::TimeDelta;
use serde_json::{Value, json};

use super::{Action, Context, Live, PayloadRead, ReleaseReconciler, starting::Checked};
use crate::{
    api_error::{ApiError, ErrorKind},
    change::Write,
    machine::{RUN, RunFacts},
    policy::Guard,
    queue::{
        holders,
        holders::invalid_guards,
        release::{Item, MANAGER, Payload, Plan, guarded_namespaces, hide_values, qualified_name},
        run_status::{note_failure, unmatched_message, waiting_message},
    },
    resources::{Conflict, RunStatus},
    time::Time,
};

pub(super) const FORGED: &str = "the run was not made by this installation, or has been edited since";
/// The run is made while its payload is still being admitted. This is how long the payload may take to be stored.
const PAYLOAD_COMES_WITHIN: TimeDelta = TimeDelta::seconds(10);
const MOST_CONFLICTS: usize = 20;

impl ReleaseReconciler {
    /// `answer` is the object as the write would leave it.
    pub fn on_dry_run(&mut self, object: usize, answer: Result<Value, ApiError>) {
        if !answer.as_ref().is_err_and(|error| self.reads_again(object, error)) {
            self.dry_runs.insert(object, answer);
        }
    }

    pub(super) fn wait_or_start(&mut self, context: &Context) -> Option<Action> {
        let Context { index, entry, observed, now } = context;
        if RUN.decide(&observed.facts).state.is_finished() {
            return self.end(observed.facts.clone(), observed.ending_message(index, entry));
        }
        if index.replay_blocker.is_some() || observed.windows.is_empty() {
            return self.keep_waiting(|_| {});
        }
        if !self.is_trusted {
            return self.refuse(FORGED);
        }
        if let Some((namespace, name)) = self.run.spec.author.service_account() {
            // Impersonation works for a service account that is gone, as long as its bindings are still there.
            let wanted = &self.run.spec.author.uid;
            match &self.account_uid {
                None => return Some(Action::ReadServiceAccount { namespace, name }),
                Some(Some(uid)) if wanted.is_empty() || uid == wanted => {}
                Some(_) => return self.refuse(&format!("the service account {namespace}/{name} has been deleted")),
            }
        }
        let is_new = self.run.progress().rehearsed.is_none();
        match self.payload.clone() {
            None => Some(Action::ReadPayload),
            Some(PayloadRead::Missing) if is_new && *now < self.run.spec.requested_at + PAYLOAD_COMES_WITHIN => {
                Some(Action::Done(Ok(Some(TimeDelta::milliseconds(100)))))
            }
            Some(PayloadRead::Missing) => self.refuse("its payload has been deleted, or was never stored"),
            Some(PayloadRead::Unusable(why)) => self.refuse(&why),
            Some(PayloadRead::Failed(error)) => self.retry_later(error, *now, |_| {}),
            Some(PayloadRead::Found(_)) if is_new && !self.has_adopted_payload => {
                self.has_adopted_payload = true;
                Some(Action::AdoptPayload)
            }
            Some(PayloadRead::Found(payload)) => self.merge_all(&payload, context),
        }
    }

    fn merge_all(&mut self, payload: &Payload, context: &Context) -> Option<Action> {
        let unread: Vec<usize> = (0..payload.items.len()).filter(|at| !self.live.contains_key(at)).collect();
        if !unread.is_empty() {
            return Some(Action::Read(unread));
        }
        let mut live = Vec::new();
        for (item, read) in payload.items.iter().zip(self.live.values().cloned().collect::<Vec<_>>()) {
            match read {
                Ok(read) => live.push(read),
                Err(error) => return self.refuse_or_retry(item, &error, context.now),
            }
        }
        let plan = |(item, live): (&Item, &Live)| item.plan(live.object.as_deref(), &live.shape);
        let plans: Vec<Plan> = payload.items.iter().zip(&live).map(plan).collect();
        let conflicts = plans.iter().filter_map(|plan| if let Plan::Conflicts(all) = plan { Some(all) } else { None });
        let conflicts: Vec<Conflict> = conflicts.flatten().cloned().collect();
        if !conflicts.is_empty() {
            return self.end_in_conflict(conflicts);
        }
        if plans.iter().all(|plan| *plan == Plan::Nothing) {
            return self.end_as_live();
        }
        if !self.is_due && self.run.progress().rehearsed.is_some() {
            return self.keep_waiting(|_| {});
        }
        self.dry_run_all(payload, &live, &plans, context)
    }

    /// A release that will be refused fails now and not at night, and is tried once more just before it begins.
    fn dry_run_all(&mut self, payload: &Payload, live: &[Live], plans: &[Plan], context: &Context) -> Option<Action> {
        let untried = (0..plans.len()).filter(|at| !self.dry_runs.contains_key(at));
        let writes: Vec<_> = untried.map(|at| (at, dry_run(&payload.items[at], &live[at], &plans[at]))).collect();
        if !writes.is_empty() {
            return Some(Action::DryRun(writes));
        }
        let mut conflicts = Vec::new();
        for (at, item) in payload.items.iter().enumerate() {
            match (self.dry_runs.get(&at)?, live[at].object.as_deref()) {
                (Ok(applied), Some(object)) if plans[at] == Plan::Exists => {
                    conflicts.extend(item.conflicts_with_existing(object, applied));
                }
                (Ok(_), _) => {}
                (Err(error), None) if is_absent(error) && payload.prepares_for(&item.target) => {}
                (Err(error), _) => return self.refuse_or_retry(item, &error.clone(), context.now),
            }
        }
        if !conflicts.is_empty() {
            return self.end_in_conflict(conflicts);
        }
        if !plans.iter().any(|plan| matches!(plan, Plan::Write(_))) {
            return self.end_as_live();
        }
        let checked = self.windows_of(payload, live, context);
        if checked.windows.is_empty() {
            return self.end(RunFacts { unmatched: true, ..RunFacts::default() }, unmatched_message(&self.run));
        }
        if self.is_due {
            return self.begin_attempt(checked, context);
        }
        let generation = self.run.metadata.generation;
        self.keep_waiting(|status| {
            status.rehearsed = generation;
            status.failures = 0;
            status.retry_at = None;
        })
    }

    /// The payload is its author's word. The dry runs show what would really change, so both are judged.
    fn windows_of(&self, payload: &Payload, live: &[Live], Context { index, .. }: &Context) -> Checked {
        let (catalog, author) = (index.windows.catalog(), &self.run.spec.author);
        let overridable = guarded_namespaces(&self.run);
        let mut all: Vec<Guard> = invalid_guards(catalog, &self.run).collect();
        let mut beyond_overrides = Vec::new();
        for (at, item) in payload.items.iter().enumerate() {
            let home = item.target.home();
            let labels = payload.namespace_labels(home, index.labels_of(home));
            let mut guards = item.guards(catalog, author, &labels);
            if let Some(Ok(applied)) = self.dry_runs.get(&at) {
                guards.extend(item.guards_between(catalog, author, live[at].object.as_deref(), applied, &labels));
            }
            if !overridable.contains(home) {
                beyond_overrides.extend(guards.iter().map(|guard| guard.policy.clone()));
            }
            all.extend(guards);
        }
        all.sort_by(|a, b| a.policy.name.cmp(&b.policy.name));
        all.dedup_by(|a, b| a.policy.name == b.policy.name);
        let windows = holders(&self.run, all);
        beyond_overrides.retain(|policy| windows.iter().any(|held| Arc::ptr_eq(held, policy)));
        Checked { windows, beyond_overrides }
    }

    fn refuse_or_retry(&mut self, item: &Item, error: &ApiError, now: Time) -> Option<Action> {
        let error = about(item, error);
        if error.is_refusal() || is_absent(&error) {
            return self.refuse(&error.message);
        }
        self.retry_later(error, now, |_| {})
    }

    pub(super) fn retry_later(
        &mut self,
        error: ApiError,
        now: Time,
        also: impl FnOnce(&mut RunStatus),
    ) -> Option<Action> {
        self.update_and_stop(Err(error.clone()), |status| {
            also(status);
            note_failure(status, &error, now);
        })
    }

    /// Stops, with the status of a run that waits. The cause of a failure stays in view.
    pub(super) fn keep_waiting(&mut self, change: impl FnOnce(&mut RunStatus)) -> Option<Action> {
        let message = waiting_message(&self.run);
        self.update_and_stop(Ok(None), |status| {
            change(status);
            if status.failures == 0 {
                status.message = message;
            }
        })
    }

    fn refuse(&mut self, why: &str) -> Option<Action> {
        self.end(RunFacts { refused: true, ..RunFacts::default() }, format!("nothing was applied: {why}"))
    }

    fn end_as_live(&mut self) -> Option<Action> {
        self.end(RunFacts { already_live: true, ..RunFacts::default() }, "the objects already have this release")
    }

    fn end_in_conflict(&mut self, mut conflicts: Vec<Conflict>) -> Option<Action> {
        conflicts.truncate(MOST_CONFLICTS);
        let message = format!("nothing was applied: {}", changed_since(&conflicts));
        self.end(RunFacts { conflict: true, ..RunFacts::default() }, message);
        self.ending.as_mut()?.conflicts = conflicts;
        None
    }
}

pub(super) fn changed_since(conflicts: &[Conflict]) -> String {
    let fields: Vec<&str> = conflicts.iter().take(3).map(|conflict| conflict.field.as_str()).collect();
    format!("{} has been changed since the release was queued", fields.join(", "))
}

/// `error` with the name of the object, and without its values if it is a Secret.
pub(super) fn about(item: &Item, error: &ApiError) -> ApiError {
    let message = hide_values(&error.message, &item.manifest());
    ApiError::new(error.kind, &format!("{}: {message}", qualified_name(&item.target)))
}

fn is_absent(error: &ApiError) -> bool {
    matches!(error.kind, ErrorKind::NotFound | ErrorKind::NotServed)
}

/// An object that needs no write gets an empty patch, which shows that the author may write it.
fn dry_run(item: &Item, live: &Live, plan: &Plan) -> Write {
    match plan {
        Plan::Write(write) => write.clone(),
        Plan::Exists => item.apply(live.object.as_deref()),
        _ => {
            let object = live.object.as_deref().cloned().unwrap_or_default();
            Write::Update { manager: MANAGER.into(), patch: json!({}), object }
        }
    }
}
