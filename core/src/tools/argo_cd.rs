//! Argo CD: where a sync begins and ends, and which requests belong to it.

use std::borrow::Cow;

use chrono::TimeDelta;
use serde_json::Value;

use super::{
    application::{
        Applications, Destination, OWN_CLUSTER, OWN_SERVERS, TRACKING_ID, TRACKING_LABELS, application, commits,
        has_failed, is_automated, spelling,
    },
    gitops::{Deployed, GitOps},
    integration::{Event, Integration, Milestone, Part, Scopes, Stateful, ToolEntry, at_the_opening},
};
use crate::{
    api::{InProgress, Target, Tool, ToolChange, ToolPhase},
    cel::{LONGEST_LOOP, NAMESPACE, TERMINATING, USER, all, any, list, not, quote},
    json::Object,
    names::COLLECTORS,
    review::{Operation, Review},
    text::{digest, printable, shell_word, shorten},
    time::Time,
};

/// With this finalizer, which may have a suffix, an Application takes its objects with it.
const CASCADE: &str = "resources-finalizer.argocd.argoproj.io";

/// How the names of Argo CD's accounts end: that of the controller, and the others that start syncs.
pub(super) const CONTROLLER: &str = "application-controller";
const STARTERS: [&str; 3] = [CONTROLLER, "argocd-server", GENERATOR];
const GENERATOR: &str = "applicationset-controller";

/// With its hooks and waves.
const SYNC_LASTS: TimeDelta = TimeDelta::minutes(30);
const APPLICATION: &str = "dyn(object != null ? dyn(object) : dyn(oldObject))";

pub(super) struct ArgoCd;

impl Integration for ArgoCd {
    fn entries(&self, scopes: &Scopes) -> Vec<ToolEntry> {
        let begins = any([starts_sync(), deletes_application(), retries_anew()]);
        let entry = |name, is_judging, condition| ToolEntry {
            name,
            is_judging,
            resources: vec![("argoproj.io", "applications")],
            operations: &[Operation::Create, Operation::Update, Operation::Delete],
            label: None,
            condition: all([condition, deploys_to(scopes.may_have)]),
        };
        vec![
            entry("argo-cd", true, begins),
            entry("observer-argo-cd", false, all([ends_sync(), not(starts_sync()), not(retries_anew())])),
        ]
    }

    fn relocations(&self, review: &Review) -> Vec<String> {
        if review.starts_sync() || review.deletes_application() {
            review.destinations()
        } else if review.deletes_namespace() && review.tracking_sync().is_some() {
            vec![review.target.name.clone()]
        } else {
            Vec::new()
        }
    }

    fn advice(&self, review: &Review) -> Option<String> {
        let again = at_the_opening(review);
        (review.relocated_by == Some(Tool::ArgoCd) && review.target.is_argo_application()).then(|| {
            match review.operation {
                Operation::Delete => format!("The Application and its objects are all still there. Delete it {again}"),
                _ if sender(review).is_some() => "The sync has not begun. Argo CD tries again by itself.".into(),
                _ => format!("The sync has not begun. Start it again {again}"),
            }
        })
    }

    fn undoes_edits_of(&self, object: &Value) -> Option<String> {
        let name = shorten(&printable(&Applications.deployer_of(object)?.name), 100);
        Some(format!("Argo CD's Application {name}, whose next sync will undo this; commit the change instead"))
    }

    fn as_stateful(&self) -> Option<&dyn Stateful> {
        Some(self)
    }
}

impl Stateful for ArgoCd {
    fn milestone(&self, review: &Review) -> Option<Milestone> {
        let Some(part) = review.application_sync() else {
            return Some(Milestone { tool: Tool::ArgoCd, part: self.part(review)?, revision: 0, event: Event::Part });
        };
        let event = if review.ends_operation() || review.retries_anew() {
            Event::End
        } else if review.deletes_application() {
            Event::BeginDeletion
        } else {
            review.starts_sync().then_some(Event::Begin)?
        };
        Some(Milestone { tool: Tool::ArgoCd, part, revision: 0, event })
    }

    fn advance(&self, milestone: &Milestone, earlier: Option<InProgress>, now: Time) -> Option<InProgress> {
        match milestone.event {
            Event::Begin => Some(milestone.begin(ToolPhase::Upgrading, SYNC_LASTS, now)),
            Event::Part => earlier.or_else(|| Some(milestone.begin(ToolPhase::Upgrading, SYNC_LASTS, now))),
            Event::BeginReversal => earlier.or_else(|| Some(milestone.begin(ToolPhase::RollingBack, SYNC_LASTS, now))),
            Event::BeginDeletion => Some(milestone.begin(ToolPhase::Uninstalling, SYNC_LASTS, now)),
            // An operation that ends does not end the deletion that has been waiting for it.
            Event::End => earlier.filter(|change| change.phase == ToolPhase::Uninstalling),
            _ => earlier,
        }
    }

    fn part(&self, review: &Review) -> Option<Part> {
        // The controller's reports on an Application are no part of the sync that has made it.
        let is_report = review.target.is_argo_application() && review.operation != Operation::Delete;
        (review.subresource.is_empty() && !is_report).then(|| review.tracking_sync())?
    }

    fn lets_finish(&self, review: &Review, change: &InProgress, _: bool, _: Time) -> bool {
        // A rollback creates and prunes what it needs to, and each of its updates must be the reverse of one on record.
        change.phase == ToolPhase::Upgrading || review.operation != Operation::Update
    }

    fn may_be_ahead_of(&self, review: &Review, change: Option<&InProgress>, _: bool, _: Time) -> bool {
        change.is_none() && !review.dry_run
    }

    fn describe(&self, InProgress { subject, phase, .. }: &InProgress, namespace: &str) -> String {
        match phase {
            ToolPhase::Uninstalling => format!("Application {subject} may finish its deletion"),
            _ => format!("Application {subject} is syncing into {namespace}"),
        }
    }
}

fn sync_of(namespace: &str, name: &str, controller_namespace: &str) -> Part {
    Part { subject: format!("{namespace}/{name}"), user: digest([CONTROLLER, controller_namespace]) }
}

fn application_of(sync: &Part) -> Target {
    let (namespace, name) = sync.subject.split_once('/').unwrap_or_default();
    application(namespace, name)
}

impl Target {
    pub fn is_argo_application(&self) -> bool {
        self.gitops_tool() == Some(Tool::ArgoCd)
    }
}

/// The Application for which the controller starts a sync or writes an object. It sends those again by itself.
pub(super) fn sender(review: &Review) -> Option<Target> {
    let is_automated = review.operation == Operation::Update && review.author.username.ends_with(CONTROLLER);
    started(review).filter(|_| is_automated).or_else(|| Some(application_of(&ArgoCd.part(review)?)))
}

/// The Application whose sync anybody starts, or that an ApplicationSet deletes.
pub(super) fn started(review: &Review) -> Option<Target> {
    let is_dropped = review.deletes_application() && review.author.username.ends_with(GENERATOR);
    (review.starts_sync() || is_dropped).then(|| Some(application_of(&review.application_sync()?)))?
}

/// What a run follows of the sync of `application`, which this request begins.
pub(super) fn change(review: &Review, application: Target) -> ToolChange {
    if !review.starts_sync() {
        return ToolChange::following(application, None, None);
    }
    ToolChange::following(application, Some(review.last_operation().unwrap_or_default()), review.sync_back_command())
}

/// What must come before the command that takes a sync back, while its operation goes on.
pub(super) fn stop_command(application: &Target) -> String {
    let name = shell_word(&format!("{}/{}", application.home(), application.name));
    format!("argocd app terminate-op {name}; argocd app wait {name} --operation")
}

/// The Application that this request reports to have nothing left to deploy.
pub(crate) fn settled(review: &Review) -> Option<Target> {
    review.application_sync().filter(|_| review.turns_synced()).map(|sync| application_of(&sync))
}

fn has_operation(object: &Object) -> bool {
    object.top.get("operation").is_some()
}

/// The Application that tracks `object`, as `NAME` or `NAMESPACE_NAME`.
fn tracker(object: &Object) -> Option<String> {
    let annotated = object.text_at(&["metadata", "annotations", TRACKING_ID]);
    let labelled = || TRACKING_LABELS.iter().find_map(|key| object.text_at(&["metadata", "labels", key]));
    Some(annotated.or_else(labelled)?.split(':').next()?.to_owned())
}

impl Review<'_> {
    /// Whether an Application gets an operation that is no dry run.
    pub(crate) fn starts_sync(&self) -> bool {
        let is_dry = |object: &Object| object.text_at(&["operation", "sync", "dryRun"]).as_deref() == Some("true");
        self.target.is_argo_application()
            && self.subresource.is_empty()
            && self.new.as_ref().is_some_and(|new| has_operation(new) && !is_dry(new))
            && !self.old.as_ref().is_some_and(has_operation)
    }

    /// Whether an Application is deleted with all its objects. That sets no operation.
    pub(crate) fn deletes_application(&self) -> bool {
        let finalizers = || self.old.as_ref()?.metadata.get("finalizers")?.parse::<Vec<String>>();
        self.operation == Operation::Delete
            && self.target.is_argo_application()
            && !self.is_terminating()
            && !COLLECTORS.contains(&self.author.username.as_str())
            && finalizers().is_some_and(|all| all.iter().any(|one| one.starts_with(CASCADE)))
    }

    /// Where the Application deploys to. Nowhere for the sync of one that has only windows and other Applications.
    fn destinations(&self) -> Vec<String> {
        let part = |top: &str, key: &str| self.new.as_ref().or(self.old.as_ref())?.top.get(top)?.fields()?.get(key);
        let destination: Destination = part("spec", "destination").and_then(|raw| raw.parse()).unwrap_or_default();
        let deployed: Vec<Deployed> =
            part("status", "resources").and_then(|raw| serde_json::from_str(raw.0).ok()).unwrap_or_default();
        if self.starts_sync() && !deployed.is_empty() && deployed.iter().all(|one| one.is_ours() || one.is_tools_own())
        {
            return Vec::new();
        }
        destination.namespaces(deployed, &self.own_namespace().unwrap_or_default())
    }

    /// Whether a failed operation is tried again with the newest commit, which no window has judged.
    fn retries_anew(&self) -> bool {
        let state = |object: &Option<Object<'_>>, path: &[&str]| {
            object.as_ref()?.text_at(&[&["status", "operationState"], path].concat()).map(Cow::into_owned)
        };
        state(&self.old, &["phase"]).as_deref() == Some("Running")
            && state(&self.old, &["finishedAt"]).is_some()
            && state(&self.new, &["finishedAt"]).is_none()
            && state(&self.new, &["operation", "retry", "refresh"]).as_deref() == Some("true")
    }

    /// The commit that the request starts a sync to.
    pub(crate) fn commit_to_sync(&self) -> Option<String> {
        let operation: Value = self.new.as_ref().filter(|_| self.starts_sync())?.top.get("operation")?.parse()?;
        spelling(&commits(&operation["sync"])?)
    }

    /// The sync of the Application that this request is to. Its controller is beside the account of Argo CD's that
    /// sends the request, or else beside the Application.
    fn application_sync(&self) -> Option<Part> {
        let home = self.own_namespace().filter(|_| self.target.is_argo_application())?;
        let starter = self.author.service_account().filter(|(_, name)| STARTERS.iter().any(|end| name.ends_with(end)));
        Some(sync_of(&home, &self.target.name, &starter.map_or(home.clone(), |(namespace, _)| namespace)))
    }

    /// The sync for which the application controller writes an object.
    fn tracking_sync(&self) -> Option<Part> {
        self.author.username.ends_with(CONTROLLER).then_some(())?;
        let (controller_namespace, _) = self.author.service_account()?;
        let [before, after] = [&self.old, &self.new].map(|object| object.as_ref().and_then(tracker));
        let tracker = after.or(before.clone()).filter(|name| before.is_none_or(|before| before == *name))?;
        let (namespace, name) = tracker.split_once('_').unwrap_or((&controller_namespace, &tracker));
        Some(sync_of(namespace, name, &controller_namespace))
    }

    fn ends_operation(&self) -> bool {
        self.old.as_ref().is_some_and(has_operation) && self.new.as_ref().is_some_and(|new| !has_operation(new))
    }

    fn turns_synced(&self) -> bool {
        let is_synced = |object: &Object| object.text_at(&["status", "sync", "status"]).as_deref() == Some("Synced");
        self.new.as_ref().is_some_and(is_synced) && !self.old.as_ref().is_some_and(is_synced)
    }

    /// The commits that the cluster has from this Application. A failed sync is not in its history.
    pub(crate) fn deployed_commits(&self) -> Option<Value> {
        let status = self.old.as_ref()?.top.get("status")?.fields()?;
        let state: Value = status.get("operationState").and_then(|raw| raw.parse()).unwrap_or_default();
        let tried = commits(&state["syncResult"]).filter(|_| has_failed(&state));
        tried.or_else(|| commits(status.get("history")?.parse::<Vec<Value>>()?.last()?))
    }

    /// The start of the sync before this one, by which its result is told from ours.
    fn last_operation(&self) -> Option<String> {
        Some(shorten(&self.old.as_ref()?.text_at(&["status", "operationState", "startedAt"])?, 40))
    }

    /// The command that syncs the Application back to what it has now. Argo CD refuses that while the sync is automated, and
    /// whatever has made the Application would turn that on again.
    fn sync_back_command(&self) -> Option<String> {
        let (new, commit) = (self.new.as_ref()?, shell_word(&shorten(self.deployed_commits()?.as_str()?, 100)));
        let name = shell_word(&format!("{}/{}", self.own_namespace()?, self.target.name));
        let sync = format!("argocd app sync {name} --prune --revision={commit}");
        let policy: Value =
            new.top.get("spec")?.fields()?.get("syncPolicy").and_then(|raw| raw.parse()).unwrap_or_default();
        if !is_automated(&policy) {
            return Some(sync);
        }
        let is_managed = new.metadata.get("ownerReferences").is_some() || tracker(new).is_some();
        (!is_managed).then(|| format!("argocd app set {name} --sync-policy manual && {sync}"))
    }
}

fn starts_sync() -> String {
    let is_dry = "dyn(object.?operation.?sync.?dryRun.orValue(false)) == true";
    format!("object.?operation.hasValue() && !oldObject.?operation.hasValue() && !({is_dry})")
}

fn deletes_application() -> String {
    let cascades = format!("oldObject.?metadata.?finalizers.orValue([]).exists(f, f.startsWith({}))", quote(CASCADE));
    format!("(request.operation == 'DELETE' && {cascades} && !{TERMINATING} && !({USER} in {}))", list(COLLECTORS))
}

fn retries_anew() -> String {
    let [old, new] = ["oldObject", "object"].map(|root| format!("{root}.?status.?operationState"));
    all([
        format!(
            "{old}.?phase.orValue('') == 'Running' && {old}.?finishedAt.hasValue() && !{new}.?finishedAt.hasValue()"
        ),
        format!("dyn({new}.?operation.?retry.?refresh.orValue(false)) == true"),
    ])
}

/// The operation goes, or the Application turns Synced.
fn ends_sync() -> String {
    let [was, is] = ["oldObject", "object"].map(|root| format!("{root}.?status.?sync.?status.orValue('') == 'Synced'"));
    let ends = "oldObject.?operation.hasValue() && !object.?operation.hasValue()";
    format!("(request.operation == 'UPDATE' && ({ends} || ({is} && !({was}))))")
}

/// Whether the Application deploys to a namespace that `is_in_scope`.
fn deploys_to(is_in_scope: impl Fn(&str) -> String) -> String {
    let [server, name, namespace] =
        ["server", "name", "namespace"].map(|key| format!("{APPLICATION}.?spec.?destination[?'{key}'].orValue('')"));
    let is_here = format!("({server} in {} || {name} == {})", list(OWN_SERVERS), quote(OWN_CLUSTER));
    let first = format!("({is_here} && {namespace} != '' ? dyn({namespace}) : dyn({NAMESPACE}))");
    let in_scope = is_in_scope("n");
    if in_scope == "false" {
        return in_scope;
    }
    let listed = format!("dyn({is_here} ? dyn({APPLICATION}.?status.?resources.orValue([])) : dyn([]))");
    let all = format!("([{first}] + l.map(r, dyn(r[?'namespace'].orValue(''))))");
    format!("[{listed}].exists(l, size(l) > {LONGEST_LOOP} || {all}.exists(n, n != '' && {in_scope}))")
}
