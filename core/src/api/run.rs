//! `MaintenanceRun` as it is stored.

use std::collections::BTreeMap;

use http::{HeaderMap, HeaderName, HeaderValue};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Labels, ReleaseObject, RunKind, RunStatus, kind::StoredKind};
use crate::{
    api::{Mode, Tool},
    machine::{
        RunFacts, RunState, {self},
    },
    names,
    time::Time,
};

/// One target's waiting, running or finished change. Only the controller may write it.
#[derive(CustomResource, JsonSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[kube(
    group = "kubemaint.dev",
    version = "v1alpha1",
    kind = "MaintenanceRun",
    namespaced,
    shortname = "mrun",
    category = "maint",
    status = "RunStatus",
    derive = "PartialEq",
    doc = "A MaintenanceRun is one target's waiting, running or finished change. Users may cancel and delete it.",
    selectable = ".status.state",
    printcolumn(name = "State", type_ = "string", json_path = ".status.state"),
    printcolumn(name = "Kind", type_ = "string", json_path = ".spec.target.kind"),
    printcolumn(name = "Target", type_ = "string", json_path = ".spec.target.name"),
    printcolumn(name = "Author", type_ = "string", json_path = ".spec.author.username"),
    printcolumn(name = "Change", type_ = "string", json_path = ".spec.summary"),
    printcolumn(name = "Message", type_ = "string", json_path = ".status.message", priority = 1),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    validation = Rule::new(
        "self.spec.author.username == oldSelf.spec.author.username && self.spec.mode == oldSelf.spec.mode"
    )
        .message("a run keeps its author and its mode")
)]
#[serde(rename_all = "camelCase")]
pub struct RunSpec {
    #[serde(flatten)]
    #[schemars(with = "StoredKind")]
    pub kind: RunKind,
    /// The object that is changed.
    pub target: Target,
    /// Who asked for the change. Every read and write of the target impersonates them.
    pub author: Author,
    /// The run's place in the queue.
    pub queued_at: Time,
    /// When the author last sent this change or added to it. Expiry counts from here.
    pub requested_at: Time,
    /// The windows that held the change.
    pub windows: Vec<String>,
    /// Their UIDs. A window that is deleted and made again does not inherit the run.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub window_uids: Vec<String>,
    /// The change in a few words.
    pub summary: String,
    /// What the latest request dropped from the run, or what had to be guessed in adding it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    /// The target's resourceVersion when the latest request was sent.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub seen_version: String,
    /// The author's requests, in order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub steps: Vec<Step>,
    /// Digests of the latest requests, by which a denial finds the run that it should name.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub requests: Vec<String>,
    /// Another author's run that this one supersedes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replaces: Option<Replaced>,
    /// The controller's signature in its first form, which only runs of earlier versions have.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub seal: String,
    /// The controller's signature over the rest of the spec, as VERSION:DIGEST.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub signature: String,
}

/// The object that a run changes.
#[derive(JsonSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Target {
    /// The API group; empty for the core group.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub group: String,
    /// The API version in which the change was sent.
    pub version: String,
    /// The kind, such as Deployment.
    pub kind: String,
    /// The plural name of the resource, such as deployments.
    pub resource: String,
    /// The object's namespace; absent if it is cluster-scoped.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    /// The object's name.
    pub name: String,
    /// The object's UID. A run is never applied to another object of the same name.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub uid: String,
    /// The object's labels when the change was sent.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: Labels,
}

impl Target {
    /// An object of a built-in kind, in version v1.
    pub fn named(group: &str, kind: &str, resource: &str, namespace: &str, name: &str) -> Self {
        let [group, version, kind, resource, name] = [group, "v1", kind, resource, name].map(str::to_owned);
        Self { group, version, kind, resource, namespace: Some(namespace.to_owned()), name, ..Self::default() }
    }

    /// The namespace in which this target's runs and overrides live.
    pub fn home(&self) -> &str {
        self.namespace.as_deref().unwrap_or(names::SYSTEM_NAMESPACE)
    }

    /// `deployment/web`.
    pub fn reference(&self) -> String {
        format!("{}/{}", self.kind.to_lowercase(), self.name)
    }

    /// [`Self::reference`], or `Helm release web`.
    pub fn title(&self) -> String {
        if self.group == names::HELM_GROUP { format!("Helm release {}", self.name) } else { self.reference() }
    }

    /// For an Application, a Kustomization or a HelmRelease: whose it is.
    pub fn gitops_tool(&self) -> Option<Tool> {
        match (self.group.as_str(), self.resource.as_str()) {
            ("argoproj.io", "applications") => Some(Tool::ArgoCd),
            ("kustomize.toolkit.fluxcd.io", "kustomizations") | ("helm.toolkit.fluxcd.io", "helmreleases") => {
                Some(Tool::Flux)
            }
            _ => None,
        }
    }

    pub fn api_version(&self) -> String {
        if self.group.is_empty() { self.version.clone() } else { format!("{}/{}", self.group, self.version) }
    }

    /// Tells this target from every other in the cluster, but not from an earlier one of the same name.
    pub fn key(&self) -> String {
        format!("{}/{}/{}/{}", self.home(), self.group, self.resource, self.name)
    }
}

/// A user, as the API server authenticated them.
#[derive(JsonSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Author {
    /// The user's name.
    #[serde(default)]
    pub username: String,
    /// The user's UID, if the authenticator gives one.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub uid: String,
    /// The user's groups.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub groups: Vec<String>,
    /// Further facts from the authenticator. A run keeps them encrypted.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub extra: BTreeMap<String, Vec<String>>,
}

impl Author {
    /// The headers that make a request this user's. None if HTTP would not carry the identity unchanged.
    pub fn impersonation_headers(&self) -> Option<HeaderMap> {
        let mut headers = HeaderMap::new();
        let mut add = |name: &str, value: &str| {
            let value = HeaderValue::from_bytes(value.as_bytes()).ok().filter(|_| value.trim() == value)?;
            headers.try_append(HeaderName::from_bytes(name.as_bytes()).ok()?, value).ok()
        };
        // With no name, the request would be the controller's own.
        add("impersonate-user", Some(self.username.as_str()).filter(|name| !name.is_empty())?)?;
        if !self.uid.is_empty() {
            add("impersonate-uid", &self.uid)?;
        }
        for group in &self.groups {
            add("impersonate-group", group)?;
        }
        for (key, values) in &self.extra {
            // The API server lowers the case of a key before it unescapes it.
            let escape = |byte: u8| match byte {
                b'a'..=b'z' | b'0'..=b'9' | b'.' | b'-' => char::from(byte).to_string(),
                _ => format!("%{byte:02x}"),
            };
            let name = format!("impersonate-extra-{}", key.bytes().map(escape).collect::<String>());
            for value in values {
                add(&name, value)?;
            }
        }
        Some(headers)
    }

    /// The namespace and the name, if the user is a service account.
    pub fn service_account(&self) -> Option<(String, String)> {
        let (namespace, name) = self.username.strip_prefix("system:serviceaccount:")?.split_once(':')?;
        Some((namespace.to_owned(), name.to_owned()))
    }
}

/// One request. Its JSON is kept as text, so that the API server neither prunes nor tracks it.
#[derive(JsonSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Step {
    /// The field manager that sent the request.
    pub manager: String,
    /// How the request was sent.
    pub method: Method,
    /// The parts of the object that the request changed, as they were.
    pub old: String,
    /// The same parts as the request wanted them.
    pub new: String,
    /// The fields that a server-side apply took, in the form of managedFields.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub claimed: String,
    /// The fields that a server-side apply gave up.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub released: String,
    /// The client-side managers whose fields a first server-side apply takes over.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub migrated: Vec<String>,
}

impl Step {
    /// Whether `kubectl replace` sent it, as a whole object with a resourceVersion.
    pub fn is_replace(&self) -> bool {
        self.manager == "kubectl-replace"
    }

    /// Whether it was sent as a whole manifest, which says all that its author wants.
    pub fn is_whole(&self) -> bool {
        self.method != Method::Edit || self.is_replace()
    }
}

#[derive(JsonSchema, Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Method {
    #[default]
    Edit,
    ClientSideApply,
    ServerSideApply,
}

/// A run that another supersedes.
#[derive(JsonSchema, Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Replaced {
    /// The superseded run's name.
    pub run: String,
    /// Its author.
    pub author: String,
}

/// One version of a target.
#[derive(JsonSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Revision {
    /// The target's resourceVersion.
    pub resource_version: String,
    /// The target's generation.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub generation: Option<i64>,
    /// A digest of the condition or field that tells when a run is done, so that an old value is not taken for news.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub signal: Option<String>,
}

/// Somebody's request that a queued run does not start.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RunHold<'a> {
    pub why: &'a str,
    pub until: Option<Time>,
}

impl MaintenanceRun {
    pub fn name(&self) -> &str {
        self.metadata.name.as_deref().unwrap_or_default()
    }

    pub fn uid(&self) -> &str {
        self.metadata.uid.as_deref().unwrap_or_default()
    }

    /// The run's own resourceVersion.
    pub fn version(&self) -> &str {
        self.metadata.resource_version.as_deref().unwrap_or_default()
    }

    /// `namespace/name`.
    pub fn key(&self) -> String {
        format!("{}/{}", self.metadata.namespace.as_deref().unwrap_or_default(), self.name())
    }

    /// The status, which is empty just after the run was created.
    pub fn progress(&self) -> &RunStatus {
        static EMPTY: std::sync::LazyLock<RunStatus> = std::sync::LazyLock::new(RunStatus::default);
        self.status.as_ref().unwrap_or(&EMPTY)
    }

    /// The objects that the run is about: those of its release, or else its target.
    pub fn object_targets(&self) -> impl Iterator<Item = &Target> {
        let objects = self.release_objects().iter().map(|object| &object.target);
        objects.chain((!self.spec.kind.is_release()).then_some(&self.spec.target))
    }

    /// Empty unless the run is that of a release.
    pub fn release_objects(&self) -> &[ReleaseObject] {
        self.spec.kind.release().map_or(&[], |release| &release.objects)
    }

    /// Whether it is a release that goes in now or never.
    pub fn starts_at_once(&self) -> bool {
        self.spec.kind.release().is_some_and(|release| release.at_once)
    }

    /// For a sync: its Application, Kustomization or HelmRelease, in its own namespace.
    pub fn sync_object(&self) -> Option<&Target> {
        Some(&self.spec.kind.tool()?.objects.first()?.target).filter(|target| target.gitops_tool().is_some())
    }

    /// Whether it is a held sync whose tool may begin.
    pub fn has_turn(&self) -> bool {
        let facts = self.facts();
        facts.writing
            && !facts.cancelled
            && self.progress().tool.turn_since.is_some()
            && self.progress().reason.is_none()
    }

    /// The change in a few words, with the commit of a sync.
    pub fn summary(&self) -> String {
        match self.progress().tool.commit.as_str() {
            "" => self.spec.summary.clone(),
            commit => format!("{} of {}", self.spec.summary, short_commit(commit)),
        }
    }

    pub(crate) fn noun(&self) -> &'static str {
        if self.spec.kind.is_release() {
            "release"
        } else if self.sync_object().is_some() {
            "sync"
        } else {
            "change"
        }
    }

    /// Why somebody asked to cancel the run, if they did.
    pub fn cancellation(&self) -> Option<&str> {
        self.metadata.annotations.as_ref()?.get(names::CANCEL_ANNOTATION).map(String::as_str)
    }

    /// The hold that is on the run at `now`. One whose end cannot be read has none.
    pub fn hold(&self, now: Time) -> Option<RunHold<'_>> {
        let annotations = self.metadata.annotations.as_ref()?;
        let until = annotations.get(names::HOLD_UNTIL_ANNOTATION).and_then(|text| text.trim().parse().ok());
        let hold = RunHold { why: annotations.get(names::HOLD_ANNOTATION)?, until };
        until.is_none_or(|until| now < until).then_some(hold)
    }

    /// Whether somebody has asked that the run ends although its change is written.
    pub fn is_abandoned(&self) -> bool {
        self.metadata.annotations.as_ref().is_some_and(|all| all.contains_key(names::ABANDON_ANNOTATION))
    }

    /// The id under which the run holds slots.
    pub fn slot(&self) -> &str {
        self.spec.kind.reservation().map_or(self.uid(), |reservation| &reservation.slot)
    }

    /// The facts that the run itself shows. The controller adds those of the windows and the target.
    pub fn facts(&self) -> RunFacts {
        self.facts_with(self.progress())
    }

    pub(super) fn facts_with(&self, status: &RunStatus) -> RunFacts {
        let written = status.started_at.is_some();
        let writing = !written && (status.attempt.is_some() || self.spec.kind.mode() == Mode::Direct);
        // A run that has begun keeps its slots until its outcome is recorded.
        if let Some(reason) = status.reason.filter(|_| !written && !writing) {
            return reason.facts();
        }
        RunFacts {
            written,
            writing,
            blocked: self.spec.kind.mode() == Mode::Blocked,
            cancelled: self.cancellation().is_some() || self.metadata.deletion_timestamp.is_some(),
            already_live: status.found_live,
            ..RunFacts::default()
        }
    }

    /// How the run ended, or else the state that its facts give. `status.state` is never read.
    pub fn state(&self) -> RunState {
        self.state_with(self.progress())
    }

    /// The state that the run would be in with another status.
    pub(crate) fn state_with(&self, status: &RunStatus) -> RunState {
        status.outcome.unwrap_or_else(|| machine::RUN.decide(&self.facts_with(status)).state)
    }
}

/// Twelve digits of each hash in `commit`.
fn short_commit(commit: &str) -> String {
    fn shortened(word: &str) -> &str {
        let digits = word.len() - word.trim_start_matches(|c: char| c.is_ascii_hexdigit()).len();
        if digits >= 40 { &word[..12] } else { word }
    }
    let short = |one: &str| one.split(':').map(shortened).collect::<Vec<_>>().join(":");
    commit.split(", ").map(short).collect::<Vec<_>>().join(", ")
}
