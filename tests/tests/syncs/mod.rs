//! GitOps nights, under a window with no preset named. These tests run twice: beside the real controllers in
//! `make test-neighbours`, and in `make test` on the requests that those sent there.

mod holding;
mod overrides;
mod pacing;
mod results;

use maint_tests::{Cluster, Team, deployment, merged};
use serde_json::{Value, json};

use crate::controllers::Controllers;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Application,
    Kustomization,
    HelmRelease,
}

pub const HERE: &str = "https://kubernetes.default.svc";

impl Kind {
    pub fn home(self) -> &'static str {
        if self == Self::Application { "argocd" } else { "flux-system" }
    }

    fn api_version(self) -> &'static str {
        match self {
            Self::Application => "argoproj.io/v1alpha1",
            Self::Kustomization => "kustomize.toolkit.fluxcd.io/v1",
            Self::HelmRelease => "helm.toolkit.fluxcd.io/v2",
        }
    }

    pub fn word(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    pub fn path(self, name: &str) -> String {
        format!("/apis/{}/namespaces/{}/{}s/{name}", self.api_version(), self.home(), self.word())
    }

    /// An object that deploys the repository or the source of its name to `namespace`. It is not looked at again within a
    /// test, unless it is woken or poked.
    pub fn manifest(self, name: &str, namespace: &str, repository: &str) -> Value {
        let spec = match self {
            Self::Application => json!({
            "project": "default",
            "source": {"repoURL": repository, "path": ".", "targetRevision": "main"},
            "destination": {"server": HERE, "namespace": namespace},
            "syncPolicy": {"automated": {"prune": true}},
            }),
            Self::Kustomization => {
                json!({"interval": "1h", "prune": true, "sourceRef": {"kind": "GitRepository", "name": name}})
            }
            Self::HelmRelease => {
                json!({"interval": "1h", "chartRef": {"kind": "HelmChart", "name": name}, "releaseName": name, "targetNamespace": namespace})
            }
        };
        let metadata = json!({"name": name, "namespace": self.home()});
        json!({"apiVersion": self.api_version(), "kind": format!("{self:?}"), "metadata": metadata, "spec": spec})
    }
}

/// Two namespaces under one window, and a tool that deploys to them. Whatever it deploys has the case's name in its own,
/// or in that of its namespace.
struct Scene {
    team: Team<'static>,
    second: Team<'static>,
    kind: Kind,
    tool: Controllers,
}

impl Scene {
    fn new(case: &str, kind: Kind) -> Self {
        Self::of(Controllers::shared(kind, &format!("{case}-{}", kind.word())), kind)
    }

    fn of(tool: Controllers, kind: Kind) -> Self {
        let [team, second] = ["", "-2"].map(|end| Team::on(tool.cluster, &format!("{}{end}", tool.case)));
        Self { team, second, kind, tool }
    }

    /// With version 1 of [`service`] in the first namespace, and no window.
    fn shipped(case: &str, kind: Kind, changes: &Value) -> Self {
        let scene = Self::new(case, kind);
        scene.ship(&scene.team, changes);
        scene
    }

    fn name(&self) -> &str {
        &self.team.name
    }

    fn cluster(&self) -> &'static Cluster {
        self.tool.cluster
    }

    /// Makes the object that deploys to the namespace of `team`, and has its name.
    fn create(&self, team: &Team, objects: &[Value], changes: &Value) {
        self.tool.commit(&team.name, objects);
        let object = self.kind.manifest(&team.name, &team.name, &self.tool.repository(&team.name));
        self.cluster().api.must("POST", &self.kind.path(""), &merged(object, changes));
    }

    fn ship(&self, team: &Team, changes: &Value) {
        self.create(team, &service(team, 1), changes);
        self.until("the first version", || version(team) == Some(1) && self.is_at_rest(team));
    }

    fn push(&self, team: &Team, objects: &[Value]) {
        self.tool.commit(&team.name, objects);
        self.tool.announce(&team.name);
    }

    /// Pushes, and gives the name of the run in which the sync waits.
    #[track_caller]
    fn push_held(&self, team: &Team, objects: &[Value]) -> String {
        self.push(team, objects);
        self.await_queued(team)
    }

    #[track_caller]
    fn await_queued(&self, team: &Team) -> String {
        let queued = || {
            self.runs().into_iter().find(|run| {
                run["spec"]["target"]["name"] == team.name
                    && run["status"]["state"] == "Queued"
                    && run["status"]["rehearsed"].is_number()
            })
        };
        self.until("a queued run", || queued().is_some());
        queued().unwrap()["metadata"]["name"].as_str().unwrap().to_owned()
    }

    /// Has the tool try again, as its own timer would, and waits until it has been denied with `text`.
    #[track_caller]
    fn retry_denied(&self, team: &Team, text: &str) {
        self.tool.poke(&team.name);
        self.until(text, || self.live(team)["status"].to_string().contains(text));
    }

    #[track_caller]
    fn until(&self, what: &str, holds: impl Fn() -> bool) {
        self.tool.until(what, holds);
    }

    /// Ends a step of the recording whose requests change nothing that could be waited for.
    fn await_requests(&self, what: &str) {
        self.tool.until(what, || true);
    }

    fn runs(&self) -> Vec<Value> {
        [&self.team, &self.second].into_iter().flat_map(Team::runs).collect()
    }

    fn run(&self, name: &str) -> Value {
        self.runs().into_iter().find(|run| run["metadata"]["name"] == name).unwrap_or_default()
    }

    /// Gives the run's status.
    #[track_caller]
    fn ends(&self, name: &str, state: &str) -> Value {
        self.until(&format!("run {name} to end"), || self.run(name)["status"]["outcome"].is_string());
        let status = self.run(name)["status"].take();
        assert_eq!(status["state"], state, "{status:#}");
        status
    }

    fn live(&self, team: &Team) -> Value {
        self.cluster().api.get(&self.kind.path(&team.name))
    }

    fn is_at_rest(&self, team: &Team) -> bool {
        let live = self.live(team);
        let mut conditions = live["status"]["conditions"].as_array().into_iter().flatten();
        let is_ready = conditions.any(|one| one["type"] == "Ready" && one["status"] == "True");
        is_ready || (live["operation"].is_null() && live["status"]["sync"]["status"] == "Synced")
    }

    /// The commit that the tool has last seen.
    fn commit(&self, team: &Team) -> String {
        let status = self.live(team)["status"].take();
        status["lastAttemptedRevision"].as_str().or(status["sync"]["revision"].as_str()).unwrap().to_owned()
    }

    fn spec(&self, changes: &Value) -> Value {
        merged(json!({"match": {"namespaces": [self.team.name, self.second.name]}}), changes)
    }

    fn open_with(&self, changes: &Value) {
        self.team.open_with(&self.spec(changes));
    }

    fn close_with(&self, changes: &Value) {
        self.team.close_with(&self.spec(changes));
    }

    fn close(&self) {
        self.close_with(&json!({}));
    }

    /// Runs the command that follows `lead` in `text`, as an administrator would paste it.
    #[track_caller]
    fn paste(&self, text: &str, lead: &str) -> String {
        let rest = text.split_once(lead).unwrap_or_else(|| panic!("no {lead:?} in {text}")).1;
        let command = rest.split(['\n', '\\', '"']).next().unwrap();
        self.cluster().shell.run(command.trim()).ok()
    }
}

impl Drop for Scene {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.cluster()
                .api
                .send("DELETE", &format!("{}/maintenancewindows/{}", Cluster::API, self.name()), &Value::Null)
                .ok();
        }
    }
}

fn placed(team: &Team, object: Value) -> Value {
    merged(object, &json!({"metadata": {"namespace": team.name}}))
}

fn workload(team: &Team, name: &str, image: &str) -> Value {
    let quick = json!({"spec": {"progressDeadlineSeconds": if image.contains("broken") { 3 } else { 600 }}});
    placed(team, merged(deployment(name, &json!({"image": image})), &quick))
}

/// A ConfigMap, a Service and the Deployment web.
pub fn service(team: &Team, version: u32) -> Vec<Value> {
    let settings = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "web"}, "data": {"version": version.to_string()}});
    let spec = json!({"selector": {"app": "web"}, "ports": [{"port": 80}]});
    let address = json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "web"}, "spec": spec});
    vec![placed(team, settings), placed(team, address), workload(team, "web", &format!("app:{version}"))]
}

/// [`service`], whose pods never become ready.
pub fn broken_service(team: &Team, version: u32) -> Vec<Value> {
    let mut objects = service(team, version);
    objects[2] = workload(team, "web", &format!("broken:{version}"));
    objects
}

fn settings(team: &Team) -> Option<u32> {
    team.cluster.api.get(&team.path("/api/v1", "configmaps/web"))["data"]["version"].as_str()?.parse().ok()
}

/// The version of [`service`] that is live, if its objects agree.
pub fn version(team: &Team) -> Option<u32> {
    settings(team).filter(|version| team.image("web").ends_with(&format!(":{version}")))
}

fn no_retries() -> Value {
    json!({"spec": {"syncPolicy": {"retry": {"limit": 0}}}})
}

#[track_caller]
fn assert_says(status: &Value, text: &str) {
    assert!(status["message"].as_str().is_some_and(|message| message.contains(text)), "no {text:?} in {status:#}");
}

/// One test for each of these kinds.
macro_rules! for_each {
($case:ident: $($name:ident $kind:ident),+) => {
mod $case { $(#[test] fn $name() { super::$case(crate::syncs::Kind::$kind) })+ }
};
}
use for_each;
