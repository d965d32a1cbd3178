//! A namespace with two users and a window of the same name: what one test works in.

use chrono::{TimeDelta, Utc};
use serde_json::{Value, json};

use crate::{Cluster, Output, Shell, eventually};

pub struct Team<'a> {
    pub cluster: &'a Cluster,
    /// The name of the namespace, and of its window.
    pub name: String,
}

/// `base` with `changes` merged in, as a JSON merge patch would.
pub fn merged(mut base: Value, changes: &Value) -> Value {
    let Some((fields, changes)) = base.as_object_mut().zip(changes.as_object()) else { return changes.clone() };
    for (name, change) in changes {
        let old = fields.remove(name).unwrap_or_default();
        fields.extend((!change.is_null()).then(|| (name.clone(), merged(old, change))));
    }
    base
}

/// A Deployment with one container, `app`, to which `container` adds.
pub fn deployment(name: &str, container: &Value) -> Value {
    let container = merged(json!({"name": "app", "image": "nginx:1.26"}), container);
    json!({
        "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name},
        "spec": {
            "selector": {"matchLabels": {"app": name}},
            "template": {"metadata": {"labels": {"app": name}}, "spec": {"containers": [container]}},
        },
    })
}

impl Team<'static> {
    /// In the shared cluster.
    pub fn new(name: &str) -> Self {
        Self::on(Cluster::shared(), name)
    }
}

impl<'a> Team<'a> {
    /// Makes the namespace, in which alice and bob may do everything but override.
    pub fn on(cluster: &'a Cluster, name: &str) -> Self {
        cluster.api.must("POST", "/api/v1/namespaces", &json!({"metadata": {"name": name}}));
        let team = Self { cluster, name: name.to_owned() };
        let groups = ["", "apps", "networking.k8s.io", "policy", "test.kubemaint.dev"];
        let role =
            json!({"metadata": {"name": "work"}, "rules": [{"apiGroups": groups, "resources": ["*"], "verbs": ["*"]}]});
        cluster.api.must("POST", &team.path("/apis/rbac.authorization.k8s.io/v1", "roles"), &role);
        for user in ["alice", "bob"] {
            team.grant(user, "ClusterRole", "maint-canceller");
            team.grant(user, "Role", "work");
        }
        let may_work =
            || crate::Api::new(&cluster.kubeconfig("bob")).get(&team.path("/api/v1", "pods")).as_object().map(drop);
        eventually("the roles to take effect", may_work);
        team
    }

    /// Binds a role in the namespace. The binding is called `user-role`.
    pub fn grant(&self, user: &str, kind: &str, role: &str) {
        let name = format!("{}-{role}", user.rsplit(':').next().unwrap_or(user));
        let binding = json!({
            "metadata": {"name": name},
            "roleRef": {"kind": kind, "name": role},
            "subjects": [{"kind": "User", "name": user}],
        });
        self.cluster.api.must("POST", &self.path("/apis/rbac.authorization.k8s.io/v1", "rolebindings"), &binding);
    }

    /// `/apis/apps/v1/namespaces/NAME/deployments`.
    pub fn path(&self, root: &str, rest: &str) -> String {
        format!("{root}/namespaces/{}/{rest}", self.name)
    }

    /// Runs kubectl with these arguments in the namespace.
    pub fn kubectl(&self, shell: &Shell, arguments: &str, input: impl ToString) -> Output {
        shell.feed(&format!("kubectl {arguments} -n {}", self.name), input)
    }

    pub fn admin(&self, arguments: &str) -> Output {
        self.kubectl(&self.cluster.shell, arguments, "")
    }

    pub fn alice(&self, arguments: &str) -> Output {
        self.feed("alice", arguments, &Value::Null)
    }

    pub fn bob(&self, arguments: &str) -> Output {
        self.feed("bob", arguments, &Value::Null)
    }

    /// Runs kubectl as `user`, with `manifest` for `-f -`.
    pub fn feed(&self, user: &str, arguments: &str, manifest: &Value) -> Output {
        self.kubectl(&self.cluster.shell_of(user), arguments, manifest)
    }

    /// Creates a Deployment of nginx:1.26, and waits for its rollout.
    pub fn deploy(&self, name: &str) {
        self.cluster.api.must("POST", &self.path("/apis/apps/v1", "deployments"), &deployment(name, &json!({})));
        self.await_rollout(name);
    }

    pub fn await_rollout(&self, name: &str) {
        eventually("the rollout", || {
            let live = self.deployment(name);
            let settled = ["replicas", "updatedReplicas", "availableReplicas"]
                .iter()
                .all(|n| live["status"][n] == live["spec"]["replicas"]);
            (settled && live["status"]["observedGeneration"] == live["metadata"]["generation"]).then_some(())
        });
    }

    pub fn deployment(&self, name: &str) -> Value {
        self.cluster.api.get(&self.path("/apis/apps/v1", &format!("deployments/{name}")))
    }

    /// The Deployment's container `app`.
    pub fn container(&self, name: &str) -> Value {
        let containers = self.deployment(name)["spec"]["template"]["spec"]["containers"].clone();
        containers.as_array().and_then(|all| all.iter().find(|one| one["name"] == "app")).cloned().unwrap_or_default()
    }

    pub fn image(&self, name: &str) -> String {
        self.container(name)["image"].as_str().unwrap_or_default().to_owned()
    }

    /// The spec of an always open window over the namespace, with no buffer and no interval, and with `changes`.
    pub fn spec(&self, changes: &Value) -> Value {
        merged(
            json!({"closeBuffer": "0s", "match": {"namespaces": [self.name]}, "queue": {"minInterval": "0s"}}),
            changes,
        )
    }

    /// The changes for a window that judges each object by itself, and so queues a plain apply.
    pub fn bare_rules() -> Value {
        let example = std::fs::read_to_string(crate::repository().join("manifests/examples/bare-workloads.yaml"));
        let example: Value = serde_saphyr::from_str(&example.expect("the example")).expect("YAML");
        json!({"match": example["spec"]["match"]})
    }

    /// A schedule that opens in about two hours.
    pub fn later() -> Value {
        let at = |hours| (Utc::now() + TimeDelta::hours(hours)).format("%H:%M").to_string();
        json!([{"start": at(2), "stop": at(4)}])
    }

    /// Sets the team's window to an open one.
    pub fn open_with(&self, changes: &Value) {
        self.cluster.set_window(&self.name, &self.spec(changes));
    }

    /// Sets the team's window to one that opens in about two hours.
    pub fn close_with(&self, changes: &Value) {
        self.open_with(&merged(json!({"schedule": Self::later()}), changes));
    }

    pub fn close(&self) {
        self.close_with(&json!({}));
    }

    /// [`Self::close`], with [`Self::bare_rules`].
    pub fn close_bare(&self) {
        self.close_with(&Self::bare_rules());
    }

    /// Takes the schedule away from the team's window, and leaves the rest.
    pub fn open(&self) {
        self.cluster.set_window(
            &self.name,
            &merged(self.cluster.window(&self.name)["spec"].clone(), &json!({"schedule": null})),
        );
    }

    pub fn runs(&self) -> Vec<Value> {
        self.cluster.api.list(&self.path(Cluster::API, "maintenanceruns"))
    }

    /// The facts of this sort, such as `halt`, that are on record in the namespace.
    pub fn records(&self, sort: &str) -> Vec<Value> {
        let all = self.cluster.api.list(&self.path(Cluster::API, "maintenancerecords"));
        all.iter().filter_map(|record| record["spec"].get(sort).cloned()).collect()
    }

    pub fn run(&self, name: &str) -> Value {
        self.cluster.api.get(&self.path(Cluster::API, &format!("maintenanceruns/{name}")))
    }

    /// Waits for a run to reach `state`, and gives its status. Fails at once if it ends in another.
    #[track_caller]
    pub fn await_run(&self, name: &str, state: &str) -> Value {
        let status = eventually(&format!("run {name} to be {state}"), || {
            let status = self.run(name)["status"].clone();
            let reached = status["state"] == state && (state != "Running" || status["startedAt"].is_string());
            (reached || status["outcome"].is_string()).then_some(status)
        });
        assert_eq!(status["state"], state, "{status:#}");
        status
    }

    /// Waits until the controller has tried the run, as it is now, with a dry run.
    pub fn await_rehearsed(&self, name: &str) {
        eventually("the dry run", || {
            let run = self.run(name);
            assert_eq!(run["status"]["state"], "Queued", "{run:#}");
            (run["status"]["rehearsed"] == run["metadata"]["generation"]).then_some(())
        });
    }

    /// Waits for an Event in the namespace with this reason and `text` in its message.
    #[track_caller]
    pub fn await_event(&self, reason: &str, text: &str) -> Value {
        let fits =
            |event: &Value| event["reason"] == reason && event["message"].as_str().is_some_and(|m| m.contains(text));
        eventually(&format!("an Event {reason} with {text:?}"), || {
            self.cluster.api.list(&self.path("/api/v1", "events")).into_iter().find(fits)
        })
    }
}

/// The API server compiles the conditions of all windows whenever one changes, and tests them on every write. So the
/// windows of a test that has passed do not stay to slow the others down.
impl Drop for Team<'_> {
    fn drop(&mut self) {
        if !self.cluster.is_shared() || std::thread::panicking() {
            return;
        }
        let path = format!("{}/maintenancewindows", Cluster::API);
        let is_own = |window: &Value| {
            window["metadata"]["name"] == self.name || window["spec"]["match"]["namespaces"] == json!([self.name])
        };
        for window in self.cluster.api.list(&path).into_iter().filter(is_own) {
            let name = window["metadata"]["name"].as_str().expect("a name");
            self.cluster.api.must("DELETE", &format!("{path}/{name}"), &Value::Null);
        }
        self.cluster.api.must("DELETE", &self.path(Cluster::API, "namespacedmaintenancewindows"), &Value::Null);
    }
}
