//! Flux: which of its objects a request is sent for.

use chrono::TimeDelta;
use serde_json::Value;

use super::{
    flux_objects::{FluxController, HELM, KUSTOMIZE, KUSTOMIZE_CONTROLLER, KUSTOMIZE_GROUP, ready},
    gitops::text,
    integration::{Event, Integration, Milestone, Part, Scopes, Stateful, ToolEntry, metadata_text},
};
use crate::{
    api::{InProgress, Target, Tool, ToolPhase},
    cel::{NAMESPACE, TERMINATING, USER, all, any, not, quote},
    json::Object,
    names,
    names::{CONTROLLERS, RESTARTED_AT},
    review::{Operation, Review},
    text::digest,
    time::Time,
};

/// What kustomize-controller labels all its objects with.
const KUSTOMIZATION_NAME: &str = "kustomize.toolkit.fluxcd.io/name";
const KUSTOMIZATION_NAMESPACE: &str = "kustomize.toolkit.fluxcd.io/namespace";

/// Flux waits for nothing between its writes but CRDs.
const RECONCILIATION_LASTS: TimeDelta = TimeDelta::minutes(5);

/// How the API server and the webhook say that a request could not be judged.
const OUTAGE: [&str; 2] = [".kubemaint.dev\": failed to call webhook", "the maintenance windows could not be checked"];

pub(super) struct Flux;

impl Integration for Flux {
    fn entries(&self, scopes: &Scopes) -> Vec<ToolEntry> {
        let pruning = ToolEntry {
            name: "flux-prune",
            is_judging: true,
            resources: vec![("*", "*")],
            operations: &[Operation::Delete],
            label: Some((KUSTOMIZATION_NAME, "")),
            condition: all([prunes(), (scopes.may_have)(&pruned_in())]),
        };
        let report = ToolEntry {
            name: "observer-flux",
            is_judging: false,
            resources: vec![(KUSTOMIZE_GROUP, "kustomizations/status")],
            operations: &[Operation::Update],
            label: None,
            condition: all([ends_reconciliation(), not(reports_outage())]),
        };
        let outage = ToolEntry {
            name: "flux-outage",
            is_judging: true,
            resources: report.resources.clone(),
            condition: reports_outage(),
            ..report
        };
        vec![pruning, outage, report]
    }

    fn relocations(&self, review: &Review) -> Vec<String> {
        Vec::from_iter(review.pruned_in())
    }

    fn advice(&self, review: &Review) -> Option<String> {
        let target = sender(review)?;
        Some(format!("{} {}/{} tries again by itself.", target.kind, target.home(), target.name))
    }

    fn undoes_edits_of(&self, object: &Value) -> Option<String> {
        if let Some(name) = metadata_text(object, "labels", KUSTOMIZATION_NAME) {
            return Some(format!(
                "Flux's Kustomization {name}, whose next reconciliation will undo this; commit the change instead"
            ));
        }
        let name = metadata_text(object, "labels", &format!("{}/name", HELM.group))?;
        Some(format!(
            "Flux's HelmRelease {name}, whose next upgrade or drift correction will undo this; change its values instead"
        ))
    }

    fn as_stateful(&self) -> Option<&dyn Stateful> {
        Some(self)
    }
}

impl Stateful for Flux {
    /// Any request of a reconciliation may be its first.
    fn milestone(&self, review: &Review) -> Option<Milestone> {
        let (part, event) = match review.finished_reconciliation() {
            Some((part, _)) => (part, Event::End),
            None => (review.reconciliation()?, if review.dry_run { Event::Check } else { Event::Begin }),
        };
        Some(Milestone { tool: Tool::Flux, part, revision: 0, event })
    }

    fn advance(&self, milestone: &Milestone, earlier: Option<InProgress>, now: Time) -> Option<InProgress> {
        let phase = match milestone.event {
            Event::Check => ToolPhase::Checked,
            Event::Begin => ToolPhase::Upgrading,
            Event::End => return None,
            _ => return earlier,
        };
        // A reconciliation's later requests do not give it more time.
        let is_as_far = |change: &InProgress| change.phase == phase || change.phase == ToolPhase::Upgrading;
        let kept = earlier.filter(|change| change.user == milestone.part.user && is_as_far(change));
        kept.or_else(|| Some(milestone.begin(phase, RECONCILIATION_LASTS, now)))
    }

    fn part(&self, review: &Review) -> Option<Part> {
        review.subresource.is_empty().then(|| review.reconciliation())?
    }

    /// Until Flux has written something, each of its dry runs is judged, since any of them can still hold the whole.
    fn lets_finish(&self, review: &Review, change: &InProgress, _: bool, _: Time) -> bool {
        change.phase != ToolPhase::Checked || !review.dry_run
    }

    fn may_begin_anew(&self, review: &Review) -> bool {
        review.dry_run || review.operation == Operation::Delete
    }

    fn may_be_ahead_of(&self, review: &Review, change: Option<&InProgress>, _: bool, _: Time) -> bool {
        change.is_none() && !review.dry_run && review.operation != Operation::Delete
    }

    fn describe(&self, change: &InProgress, namespace: &str) -> String {
        format!("Kustomization {} is syncing into {namespace}", change.subject)
    }
}

impl FluxController {
    fn label<'r>(&self, review: &'r Review, key: &str) -> Option<&'r str> {
        let labels = review.new_labels.as_ref().unwrap_or(&review.target.labels);
        labels.get(&format!("{}/{key}", self.group)).map(String::as_str).filter(|value| !value.is_empty())
    }

    /// `flux diff` uses the controller's field manager, so the user decides: the controller's own account, or one
    /// that it impersonates, which is in the namespace of its object.
    fn sends(&self, review: &Review) -> bool {
        let account = review.author.username.strip_prefix("system:serviceaccount:");
        let Some((namespace, name)) = account.and_then(|account| account.split_once(':')) else { return false };
        let is_its_manager = review.operation == Operation::Delete || review.manager.as_deref() == Some(self.name);
        name == self.name || (is_its_manager && self.label(review, "namespace") == Some(namespace))
    }

    fn sender_of(&self, review: &Review) -> Option<Target> {
        let (namespace, name) = self.label(review, "namespace").zip(self.label(review, "name"))?;
        self.sends(review).then(|| self.object(namespace, name))
    }
}

/// The Kustomization or HelmRelease for which its controller sends the request.
pub(super) fn sender(review: &Review) -> Option<Target> {
    let kustomization = review.reconciliation().map(|sync| kustomization(&sync.subject));
    kustomization.or_else(|| HELM.sender_of(review)).or_else(|| review.helm_release_object.clone())
}

fn sync_of(namespace: &str, name: &str, user: &str) -> Part {
    Part { subject: format!("{namespace}/{name}"), user: digest([user]) }
}

/// The Kustomization `NAMESPACE/NAME`.
fn kustomization(subject: &str) -> Target {
    let (namespace, name) = subject.split_once('/').unwrap_or_default();
    KUSTOMIZE.object(namespace, name)
}

/// The subject of the reconciliation that this request ends, if that has failed or has applied a new revision.
pub(crate) fn ends_eventful(review: &Review) -> Option<String> {
    let (sync, is_ready) = review.finished_reconciliation()?;
    let [before, after] = [&review.old, &review.new].map(|it| it.as_ref()?.text_at(&["status", "lastAppliedRevision"]));
    (!is_ready || before != after).then_some(sync.subject)
}

/// The Kustomization that this request reports to have nothing left to deploy.
pub(crate) fn settled(review: &Review) -> Option<Target> {
    review.finished_reconciliation().filter(|(_, is_ready)| *is_ready).map(|(sync, _)| kustomization(&sync.subject))
}

impl Review<'_> {
    /// The reconciliation for which kustomize-controller writes an object that is no other Kustomization's.
    pub(super) fn reconciliation(&self) -> Option<Part> {
        let (before, after) = (&self.target.labels, self.new_labels.as_ref().unwrap_or(&self.target.labels));
        let label = |key| after.get(key).filter(|value| before.get(key).is_none_or(|earlier| earlier == *value));
        let (namespace, name) = label(KUSTOMIZATION_NAMESPACE).zip(label(KUSTOMIZATION_NAME))?;
        KUSTOMIZE.sends(self).then(|| sync_of(namespace, name, &self.author.username))
    }

    /// For a deletion by kustomize-controller, which no dry run announces: the namespace in which it counts.
    fn pruned_in(&self) -> Option<String> {
        let sync = (self.operation == Operation::Delete).then(|| self.reconciliation())??;
        let is_upkeep = self.is_terminating() || self.author.username.starts_with(CONTROLLERS);
        if is_upkeep || !self.subresource.is_empty() || self.target.group == names::GROUP {
            return None;
        }
        self.deletes_namespace()
            .then(|| self.target.name.clone())
            .or(self.own_namespace())
            .or(kustomization(&sync.subject).namespace)
    }

    /// For the report with which a reconciliation ends: which one, and whether it has succeeded.
    fn finished_reconciliation(&self) -> Option<(Part, bool)> {
        let is_status = self.target.group == KUSTOMIZE_GROUP && self.subresource == "status";
        let status = |object: &Option<Object>| {
            let conditions: Value = object.as_ref()?.top.get("status")?.fields()?.get("conditions")?.parse()?;
            Some(ready(&conditions)["status"].as_str()?.to_owned())
        };
        let after = is_status.then(|| status(&self.new))?.filter(|after| after != "Unknown")?;
        let sync = sync_of(self.target.home(), &self.target.name, "");
        (status(&self.old).as_ref() != Some(&after)).then(|| (sync, after == "True"))
    }

    /// Whether kustomize-controller reports that it could not reach us. It would then wait out its interval, and no run
    /// would wake it. If it cannot report that, it tries again soon.
    pub(crate) fn reports_outage(&self) -> bool {
        let conditions = || self.new.as_ref()?.top.get("status")?.fields()?.get("conditions")?.parse::<Value>();
        let says_so = |message: &str| OUTAGE.iter().any(|words| message.contains(words));
        self.finished_reconciliation().is_some()
            && conditions().is_some_and(|all| says_so(text(&ready(&all)["message"])))
    }

    /// Whether helm-controller writes this Secret of Helm's, under any account.
    pub(crate) fn is_by_helm_controller(&self) -> bool {
        let managers = self.new.as_ref().and_then(|new| new.metadata.get("managedFields"));
        let is_manager = managers.is_some_and(|raw| raw.0.contains(&format!("\"{}\"", HELM.name)));
        self.target.is_helm_revision()
            && self.author.service_account().is_some_and(|(_, name)| is_manager || name == HELM.name)
    }

    /// Whether Flux takes away the annotation of a `kubectl rollout restart`, which restarts the workload again.
    pub(crate) fn drops_restart(&self) -> bool {
        let path = ["spec", "template", "metadata", "annotations", RESTARTED_AT];
        let has_it = |object: &Object| object.text_at(&path).is_some();
        self.old.as_ref().is_some_and(has_it) && self.new.as_ref().is_some_and(|new| !has_it(new))
    }
}

/// Whether a dry run is kustomize-controller's, which applies nothing of a stage if one of them is denied.
pub(crate) fn is_flux_dry_run(review: &Review) -> bool {
    review.dry_run && review.manager.as_deref() == Some(KUSTOMIZE_CONTROLLER) && KUSTOMIZE.sends(review)
}

fn kustomization_namespace() -> String {
    format!("oldObject.?metadata.?labels[?{}].orValue('')", quote(KUSTOMIZATION_NAMESPACE))
}

fn prunes() -> String {
    let is_own = format!("{USER}.endsWith({})", quote(&format!(":{KUSTOMIZE_CONTROLLER}")));
    let is_tenant =
        format!("{USER}.startsWith({} + {} + ':')", quote(names::SERVICE_ACCOUNT), kustomization_namespace());
    all([
        any([is_own, is_tenant]),
        format!("!{TERMINATING} && !{USER}.startsWith({})", quote(CONTROLLERS)),
        format!("request.resource.group != {}", quote(names::GROUP)),
    ])
}

/// The request to delete a namespace is in that namespace.
fn pruned_in() -> String {
    format!("({NAMESPACE} != '' ? dyn({NAMESPACE}) : dyn({}))", kustomization_namespace())
}

fn ends_reconciliation() -> String {
    let ready = |root| format!("{root}.?status.?conditions.orValue([]).filter(c, c.type == 'Ready').map(c, c.status)");
    format!("{new} != {} && !('Unknown' in {new})", ready("oldObject"), new = ready("object"))
}

fn reports_outage() -> String {
    let says_so = any(OUTAGE.map(|words| format!("c.?message.orValue('').contains({})", quote(words))));
    all([
        ends_reconciliation(),
        format!("object.?status.?conditions.orValue([]).exists(c, c.type == 'Ready' && {says_so})"),
    ])
}
