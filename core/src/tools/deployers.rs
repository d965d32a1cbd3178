//! Deployers: programs that send a release one object at a time, and show nothing of it before its first write.
//!
//! Nobody knows whether a deployer's next request will be held. So while a window holds changes, a deployer may change
//! nothing that exists, and start no Job or Pod. A deletion does not say who sends it, so nobody may delete what a
//! deployer has made.

use std::borrow::Cow;

use chrono::TimeDelta;
use serde_json::Value;

use super::integration::{Event, Integration, Milestone, Part, Scopes, Stateful, ToolEntry, at_the_opening};
use crate::{
    api::{InProgress, Tool, ToolPhase},
    cel::{MANAGER, NAMESPACE, SUBRESOURCE, TERMINATING, USER, all, any, fits, is_for_a_run, list, not, quote},
    json::{Object, Raw},
    names::{CONTROLLERS, GROUP, HOOK_MARK, LAST_APPLIED, QUEUED_MARK},
    review::{Operation, Review},
    text::{digest, shell_word},
    time::Time,
};

pub(crate) struct Deployer {
    /// Its field manager. A `*` matches any text.
    manager: &'static str,
    /// If not, the API server takes the manager from the user agent, and only `managedFields` shows it.
    is_named: bool,
    pub name: &'static str,
    /// The longest pause between two requests of one command.
    pub pause: TimeDelta,
}

const KUBECTL: &str = "kubectl apply";
const AT_ONCE: TimeDelta = TimeDelta::seconds(10);
const AFTER_ROLLOUTS: TimeDelta = TimeDelta::minutes(5);
/// It creates only what it has just been allowed to delete.
const REPLACE: &str = "kubectl-replace";
/// The cluster's own components.
const UPKEEP: [&str; 3] = [CONTROLLERS, "system:kube-", "system:node:"];
const DEPLOYERS: [Deployer; 7] = [
    // No other command names any of these.
    Deployer { manager: "kubectl", is_named: true, name: KUBECTL, pause: AT_ONCE },
    Deployer { manager: "kubectl-client-side-apply", is_named: true, name: KUBECTL, pause: AT_ONCE },
    Deployer { manager: REPLACE, is_named: true, name: "kubectl replace", pause: AT_ONCE },
    Deployer { manager: "Terraform", is_named: true, name: "Terraform", pause: AFTER_ROLLOUTS },
    Deployer { manager: "HashiCorp", is_named: false, name: "Terraform", pause: AFTER_ROLLOUTS },
    Deployer { manager: "terraform-provider-*", is_named: false, name: "Terraform", pause: AFTER_ROLLOUTS },
    Deployer { manager: "argocd-controller", is_named: true, name: "Argo CD", pause: AFTER_ROLLOUTS },
];
/// The Argo CD of this cluster has an Application, by which its sync is held.
const LOCAL_ARGO_CD: &str = "application-controller";

/// Group and resource.
const STARTED_BY_CREATION: [(&str, &str); 2] = [("batch", "jobs"), ("", "pods")];
pub(super) const NEW_WORKLOADS: [(&str, &str); 5] = [
    ("apps", "deployments"),
    ("apps", "statefulsets"),
    ("apps", "daemonsets"),
    ("batch", "cronjobs"),
    ("argoproj.io", "rollouts"),
];

impl Deployer {
    pub fn of_manager(manager: &str) -> Option<&'static Self> {
        DEPLOYERS.iter().find(|deployer| crate::text::fits(deployer.manager, manager))
    }

    /// What a denial calls it, if it is a command that keeps no state of its own.
    pub fn command(&self) -> Option<&'static str> {
        self.is_kubectl().then_some(if self.name == KUBECTL { "a plain kubectl apply" } else { self.name })
    }

    pub fn is_kubectl(&self) -> bool {
        self.name.starts_with("kubectl")
    }
}

pub(super) struct Deployers;

impl Integration for Deployers {
    /// Their requests share the entries of the rules; see [`watches`].
    fn entries(&self, _: &Scopes) -> Vec<ToolEntry> {
        Vec::new()
    }

    fn relocations(&self, _: &Review) -> Vec<String> {
        Vec::new()
    }

    fn advice(&self, review: &Review) -> Option<String> {
        let (deployer, namespace) = (review.deployer()?, shell_word(review.target.home()));
        Some(if review.operation == Operation::Delete {
            let why = format!("{} has made it, and a deletion may be the first step of replacing it", deployer.name);
            format!("{why}. Delete it {}", at_the_opening(review))
        } else if deployer.is_kubectl() {
            format!("To send the files as one release: kubectl maint apply -f PATH -n {namespace}")
        } else {
            format!("{} may change nothing that exists. Re-run it {}", deployer.name, at_the_opening(review))
        })
    }

    fn undoes_edits_of(&self, _: &Value) -> Option<String> {
        None
    }

    fn as_stateful(&self) -> Option<&dyn Stateful> {
        Some(self)
    }
}

/// A command has no name, so all that one user deploys to a namespace without a pause counts as one.
impl Stateful for Deployers {
    fn milestone(&self, review: &Review) -> Option<Milestone> {
        let event = Event::Write(review.deployer()?.pause);
        Some(Milestone { tool: Tool::Deployer, part: command_of(review), revision: 0, event })
    }

    fn advance(&self, milestone: &Milestone, earlier: Option<InProgress>, now: Time) -> Option<InProgress> {
        let Event::Write(pause) = milestone.event else { return earlier };
        let is_recent = |change: &InProgress| change.until - now > pause * 3 / 4;
        earlier.filter(is_recent).or_else(|| Some(milestone.begin(ToolPhase::Upgrading, pause, now)))
    }

    /// Its record is too vague to let it past a freeze, so `finishing::has_begun` reads it instead.
    fn part(&self, _: &Review) -> Option<Part> {
        None
    }

    fn describe(&self, _: &InProgress, namespace: &str) -> String {
        format!("an apply to {namespace} may finish past a closing")
    }
}

pub(crate) fn command_of(review: &Review) -> Part {
    let user = digest([review.author.username.as_str()]);
    Part { subject: user.clone(), user }
}

fn managed_fields<'a>(object: Option<&Object<'a>>) -> Vec<Raw<'a>> {
    object.and_then(|object| object.metadata.get("managedFields")?.parse()).unwrap_or_default()
}

fn text_of<'a>(entry: &Raw<'a>, name: &str) -> Option<Cow<'a, str>> {
    entry.fields()?.text(name)
}

impl Review<'_> {
    /// Who sends this request for a namespaced object, if a deployer does.
    pub(crate) fn deployer(&self) -> Option<&'static Deployer> {
        let may_be = self.target.namespace.is_some()
            && self.target.group != GROUP
            && self.subresource.is_empty()
            && self.run().is_none()
            && !self.is_relocated()
            && !self.author.username.ends_with(LOCAL_ARGO_CD);
        match (self.operation, &self.manager) {
            _ if !may_be => None,
            (Operation::Delete, _) => self.maker(),
            (_, Some(manager)) => Deployer::of_manager(manager),
            (_, None) => self.unnamed_deployer(),
        }
    }

    /// A writer's entry gets a new time, unless it only removes fields. Others' entries can only shrink.
    fn unnamed_deployer(&self) -> Option<&'static Deployer> {
        let [old, mut changed] = [&self.old, &self.new].map(|object| managed_fields(object.as_ref()));
        changed.retain(|entry| old.iter().all(|earlier| earlier.0 != entry.0));
        let stamp = |entry: &Raw<'_>| ["manager", "time"].map(|name| text_of(entry, name).map(Cow::into_owned));
        let writer = changed.iter().find(|entry| old.iter().all(|earlier| stamp(earlier) != stamp(entry)));
        let writer = writer.or(changed.first().filter(|_| changed.len() == 1))?;
        Deployer::of_manager(&text_of(writer, "manager")?).filter(|deployer| !deployer.is_named)
    }

    /// `--force` and Terraform replace an object by deleting it first. Controllers and our releases name the UID.
    fn maker(&self) -> Option<&'static Deployer> {
        let is_upkeep = UPKEEP.iter().any(|prefix| self.author.username.starts_with(prefix));
        let is_hook = self.old.as_ref()?.text_at(&["metadata", "annotations", HOOK_MARK]).is_some();
        if self.names_uid || self.is_terminating() || is_upkeep || is_hook {
            return None;
        }
        managed_fields(self.old.as_ref()).iter().find_map(|entry| Deployer::of_manager(&text_of(entry, "manager")?))
    }

    /// Whether this is a request that a deployer may not make while changes are held. A window that `is_strict` also
    /// holds new workloads, and makes no exception for `kubectl maint apply`.
    pub(crate) fn is_part_of_deployment(&self, is_strict: bool) -> bool {
        let kind = (self.target.group.as_str(), self.target.resource.as_str());
        (is_strict || !self.is_of_whole_release)
            && self.deployer().is_some()
            && match (&self.old, &self.new) {
                (None, _) if self.manager.as_deref() == Some(REPLACE) => false,
                (None, _) => STARTED_BY_CREATION.contains(&kind) || (is_strict && NEW_WORKLOADS.contains(&kind)),
                (Some(old), Some(new)) => changes(old, new),
                (_, None) => true,
            }
    }
}

/// Our mark and the last-applied annotation do not count: an old manifest that takes a queued edit back changes only those.
pub(super) fn changes(old: &Object, new: &Object) -> bool {
    let part = |object: &Object, name: &str| {
        let mut value: Value =
            object.metadata.get(name).and_then(|raw| serde_json::from_str(raw.0).ok()).unwrap_or_default();
        value
            .as_object_mut()
            .into_iter()
            .for_each(|keys| keys.retain(|key, _| key != LAST_APPLIED && key != QUEUED_MARK));
        Some(value).filter(|value| !value.is_null() && value.as_object().is_none_or(|keys| !keys.is_empty()))
    };
    !old.has_content_of(new)
        || ["labels", "annotations", "finalizers", "ownerReferences"]
            .iter()
            .any(|name| part(old, name) != part(new, name))
}

/// The requests of [`Review::is_part_of_deployment`] as group, resource and operation, and its twin in CEL.
pub(crate) fn watches(is_strict: bool) -> (Vec<(&'static str, &'static str, Operation)>, String) {
    let created = STARTED_BY_CREATION.into_iter().chain(NEW_WORKLOADS.into_iter().filter(|_| is_strict));
    let mut routes = vec![("*", "*", Operation::Update), ("*", "*", Operation::Delete)];
    routes.extend(created.clone().map(|(group, resource)| (group, resource, Operation::Create)));

    let named = list(DEPLOYERS.iter().filter(|it| it.is_named).map(|it| it.manager));
    let unnamed = any(DEPLOYERS.iter().filter(|it| !it.is_named).map(|it| fits(it.manager, "m.manager")));
    let [old, new] = ["oldObject", "object"].map(|root| format!("{root}.?metadata.?managedFields.orValue([])"));
    let option = |name: &str| format!("dyn(request).?options.?{name}");
    let is_whole = format!("({MANAGER} == 'kubectl' && {}.orValue('') == 'Warn')", option("fieldValidation"));
    let writes = format!(
        "({MANAGER} == '' ? {new}.exists(m, has(m.manager) && {unnamed} && !(m in {old})) : {MANAGER} in {named})"
    );
    let deletes = all([
        format!("!{}.?uid.hasValue() && !{TERMINATING}", option("preconditions")),
        format!("!{}.exists(p, {USER}.startsWith(p))", list(UPKEEP)),
        format!("!oldObject.?metadata.?annotations[?{}].hasValue()", quote(HOOK_MARK)),
        format!("{old}.exists(m, has(m.manager) && ({unnamed} || m.manager in {named}))"),
    ]);
    let is_held = format!(
        "(oldObject == null ? request.resource.resource in {} && {MANAGER} != {} : object != oldObject)",
        list(created.map(|(_, name)| name)),
        quote(REPLACE)
    );
    let writes = all([writes, is_held, if is_strict { "true".into() } else { not(is_whole) }]);
    let condition = all([
        format!("(request.operation == 'DELETE' ? {deletes} : {writes})"),
        format!("{NAMESPACE} != '' && request.resource.resource != 'namespaces' && {SUBRESOURCE} == ''"),
        format!("!{USER}.endsWith({})", quote(LOCAL_ARGO_CD)),
        not(is_for_a_run()),
    ]);
    (routes, condition)
}
