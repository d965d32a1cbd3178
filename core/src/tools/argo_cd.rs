//! Argo CD: where a sync begins and ends, which requests belong to it, and how an Application is woken.

use std::collections::BTreeSet;

use chrono::TimeDelta;
use serde::Deserialize;
use serde_json::{Value, json};

use super::integration::{
    Event, Integration, Milestone, Part, Sender, Stateful, ToolEntry, ToolProgress, at_the_opening, metadata_text,
    waking,
};
use crate::{
    api::{FollowedObject, InProgress, Target, Tool, ToolChange, ToolPhase, Wake},
    cel::{LONGEST_LOOP, NAMESPACE, TERMINATING, USER, all, any, list, not, quote},
    json::Object,
    names::COLLECTORS,
    review::{Operation, Review},
    text::{digest, shell_word, shorten},
    time::Time,
};

/// How an Application's destination says "this cluster": by one of these servers, or by this name.
const OWN_SERVERS: [&str; 2] = ["https://kubernetes.default.svc", "https://kubernetes.default.svc/"];
const OWN_CLUSTER: &str = "in-cluster";
/// With this finalizer, which may have a suffix, an Application takes its objects with it.
const CASCADE: &str = "resources-finalizer.argocd.argoproj.io";

const REFRESH: &str = "argocd.argoproj.io/refresh";
const GENERATE_PATHS: &str = "argocd.argoproj.io/manifest-generate-paths";
const TRACKING_ID: &str = "argocd.argoproj.io/tracking-id";
const TRACKING_LABELS: [&str; 2] = ["argocd.argoproj.io/instance", "app.kubernetes.io/instance"];
/// How the names of Argo CD's accounts end: that of the controller, and the others that start syncs.
const CONTROLLER: &str = "application-controller";
const STARTERS: [&str; 3] = [CONTROLLER, "argocd-server", "applicationset-controller"];
/// The most namespaces in which one sync is judged.
const MOST_NAMESPACES: usize = 50;

/// With its hooks and waves.
const SYNC_LASTS: TimeDelta = TimeDelta::minutes(30);
const APPLICATION: &str = "dyn(object != null ? dyn(object) : dyn(oldObject))";

pub(super) struct ArgoCd;

impl Integration for ArgoCd {
    fn entries(&self, in_scope: &dyn Fn(&str) -> String) -> Vec<ToolEntry> {
        let begins = any([starts_sync(), deletes_application()]);
        let entry = |name, is_judging, condition| ToolEntry {
            name,
            is_judging,
            resources: vec![("argoproj.io", "applications")],
            operations: &[Operation::Create, Operation::Update, Operation::Delete],
            label: None,
            condition: all([condition, deploys_to(in_scope)]),
        };
        vec![entry("argo-cd", true, begins), entry("observer-argo-cd", false, all([ends_sync(), not(starts_sync())]))]
    }

    fn relocations(&self, review: &Review) -> Vec<String> {
        if review.starts_sync() || review.deletes_application() { review.destinations() } else { Vec::new() }
    }

    fn advice(&self, review: &Review, is_woken: bool) -> Option<String> {
        let (again, woken) = (at_the_opening(review), waking(is_woken));
        (review.relocated_by == Some(Tool::ArgoCd)).then(|| match review.operation {
            Operation::Delete => format!("The Application and its objects are all still there. Delete it {again}"),
            _ => format!("The sync has not begun. An automated sync {woken}. Re-run a manual one {again}"),
        })
    }

    fn undoes_edits_of(&self, object: &Value) -> Option<String> {
        let tracked =
            metadata_text(object, "annotations", TRACKING_ID).and_then(|id| Some(id.split_once(':')?.0.to_owned()));
        let name = tracked.or_else(|| metadata_text(object, "labels", TRACKING_LABELS[0]))?;
        Some(format!("Argo CD's Application {name}, whose next sync will undo this; commit the change instead"))
    }

    fn as_stateful(&self) -> Option<&dyn Stateful> {
        Some(self)
    }
}

impl Stateful for ArgoCd {
    fn milestone(&self, review: &Review) -> Option<Milestone> {
        let part = review.application_sync()?;
        let event = if review.ends_operation() {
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
            Event::BeginDeletion => Some(milestone.begin(ToolPhase::Uninstalling, SYNC_LASTS, now)),
            // An operation that ends does not end the deletion that has been waiting for it.
            Event::End => earlier.filter(|change| change.phase == ToolPhase::Uninstalling),
            _ => earlier,
        }
    }

    fn part(&self, review: &Review) -> Option<Part> {
        (review.subresource.is_empty() && !review.starts_sync()).then(|| review.tracking_sync())?
    }

    fn lets_finish(&self, review: &Review, change: &InProgress, _: bool, _: Time) -> bool {
        change.phase != ToolPhase::Uninstalling || review.operation != Operation::Update
    }

    fn may_be_ahead_of(&self, review: &Review, change: Option<&InProgress>, _: bool, _: Time) -> bool {
        change.is_none() && !review.dry_run
    }

    fn begun_change(&self, review: &Review) -> Option<(Target, ToolChange)> {
        let subject = review.application_sync().filter(|_| review.starts_sync())?.subject;
        let change = ToolChange::following(application(&subject), review.last_operation(), review.sync_back_command());
        Some((self.run_target(&subject, review.target.home())?, change))
    }

    fn run_target(&self, subject: &str, namespace: &str) -> Option<Target> {
        Some(Target { namespace: Some(namespace.into()), ..application(subject) })
    }

    fn progress(&self, followed: &FollowedObject, live: &Value) -> Option<ToolProgress> {
        followed.target.is_argo_application().then(|| progress(live, followed.before.signal.as_deref()))
    }

    fn wake_patch(&self, target: &Target, live: &Value, _: Time) -> Option<Value> {
        target.is_argo_application().then(|| wake_patch(live))
    }

    fn describe(&self, InProgress { subject, phase, .. }: &InProgress, namespace: &str) -> String {
        match phase {
            ToolPhase::Uninstalling => format!("Application {subject} may finish its deletion"),
            _ => format!("Application {subject} is syncing into {namespace}"),
        }
    }
}

/// The `spec.destination` of an Application.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Destination {
    server: String,
    name: String,
    namespace: String,
}

impl Destination {
    fn is_here(&self) -> bool {
        OWN_SERVERS.contains(&self.server.as_str()) || self.name == OWN_CLUSTER
    }

    /// The namespace, if it is one of this cluster.
    pub fn local_namespace(self) -> Option<String> {
        (self.is_here() && !self.namespace.is_empty()).then_some(self.namespace)
    }
}

impl Target {
    pub fn is_argo_application(&self) -> bool {
        self.resource == "applications" && self.group == "argoproj.io"
    }
}

fn sync_of(namespace: &str, name: &str, controller_namespace: &str) -> Part {
    Part { subject: format!("{namespace}/{name}"), user: digest([CONTROLLER, controller_namespace]) }
}

/// The Application `NAMESPACE/NAME`.
fn application(subject: &str) -> Target {
    let (namespace, name) = subject.split_once('/').unwrap_or_default();
    Target {
        group: "argoproj.io".into(),
        version: "v1alpha1".into(),
        kind: "Application".into(),
        resource: "applications".into(),
        namespace: Some(namespace.into()),
        name: name.into(),
        ..Target::default()
    }
}

/// The Application for which the controller writes an object.
pub(crate) fn sender(review: &Review) -> Option<Sender> {
    let subject = ArgoCd.part(review)?.subject;
    let wake = Wake { namespace: application(&subject).namespace?, ..Wake::default() };
    Some(Sender { target: ArgoCd.run_target(&subject, review.target.home())?, wake })
}

/// The Application that this request reports to have nothing left to deploy.
pub(crate) fn settled(review: &Review) -> Option<Target> {
    review.application_sync().filter(|_| review.turns_synced()).map(|sync| application(&sync.subject))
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

    /// Where the Application deploys to: its destination or else its own namespace, and wherever it has objects.
    fn destinations(&self) -> Vec<String> {
        #[derive(Deserialize)]
        struct Listed {
            namespace: Option<String>,
        }
        let part = |top: &str, key: &str| self.new.as_ref().or(self.old.as_ref())?.top.get(top)?.fields()?.get(key);
        let destination: Destination = part("spec", "destination").and_then(|raw| raw.parse()).unwrap_or_default();
        let listed = part("status", "resources").filter(|_| destination.is_here());
        let listed: Vec<Listed> = listed.and_then(|raw| serde_json::from_str(raw.0).ok()).unwrap_or_default();
        let first = destination.local_namespace().or_else(|| self.own_namespace());
        let others: BTreeSet<String> = listed.into_iter().filter_map(|one| one.namespace).collect();
        let others = others.into_iter().filter(|name| Some(name) != first.as_ref() && (1..=63).contains(&name.len()));
        first.clone().into_iter().chain(others).take(MOST_NAMESPACES).collect()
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

    /// The command that syncs the Application back to what it has now.
    fn sync_back_command(&self) -> Option<String> {
        let commit = shell_word(&shorten(self.deployed_commits()?.as_str()?, 100));
        let name = shell_word(&format!("{}/{}", self.own_namespace()?, self.target.name));
        Some(format!("argocd app sync {name} --revision={commit}"))
    }
}

/// The commit or the list of commits in a sync, its result or an entry of the history.
pub(crate) fn commits(of: &Value) -> Option<Value> {
    of.get("revisions").or(of.get("revision")).cloned()
}

fn has_failed(operation_state: &Value) -> bool {
    matches!(operation_state["phase"].as_str(), Some("Failed" | "Error"))
}

/// How far the sync after the one that started at `last` has come.
fn progress(live: &Value, last: Option<&str>) -> ToolProgress {
    let state = &live["status"]["operationState"];
    if live["operation"].is_object() {
        ToolProgress::Underway
    } else if state["startedAt"].as_str().is_none_or(|started| Some(started) == last) {
        ToolProgress::NotBegun
    } else if has_failed(state) {
        ToolProgress::Failed(state["message"].as_str().unwrap_or("the sync has failed").to_owned())
    } else {
        ToolProgress::Complete
    }
}

/// The merge patch that wakes the Application `live`. A hard refresh that somebody has asked for stays one.
///
/// A refresh does not revive an automated sync that has given up, nor one that `manifest-generate-paths` takes for
/// done. Argo CD tries those again once it has forgotten its last operation.
fn wake_patch(live: &Value) -> Value {
    let (metadata, state) = (&live["metadata"], &live["status"]["operationState"]);
    let refresh = metadata["annotations"][REFRESH].as_str().unwrap_or("normal");
    let mut patch = json!({"metadata": {"annotations": {REFRESH: refresh}}});
    let is_automated = live["spec"]["syncPolicy"]["automated"].is_object();
    let is_stuck = has_failed(state) || (state.is_object() && metadata["annotations"][GENERATE_PATHS].is_string());
    if is_automated && is_stuck && live["operation"].is_null() {
        patch["metadata"]["resourceVersion"] = metadata["resourceVersion"].clone();
        patch["status"] = json!({"operationState": null});
    }
    patch
}

fn starts_sync() -> String {
    let is_dry = "dyn(object.?operation.?sync.?dryRun.orValue(false)) == true";
    format!("object.?operation.hasValue() && !oldObject.?operation.hasValue() && !({is_dry})")
}

fn deletes_application() -> String {
    let cascades = format!("oldObject.?metadata.?finalizers.orValue([]).exists(f, f.startsWith({}))", quote(CASCADE));
    format!("(request.operation == 'DELETE' && {cascades} && !{TERMINATING} && !({USER} in {}))", list(COLLECTORS))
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
