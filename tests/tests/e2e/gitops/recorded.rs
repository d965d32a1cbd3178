//! Replays the writes with which the real controllers took a service from version 1 to version 2.

use std::fs;

use maint_tests::{Api, Team, eventually, merged, repository};
use serde_json::{Value, json};

use super::{account, teams};

/// Sends a recorded write to the object that now has its name.
pub fn send(api: &Api, write: &Value) -> Result<(), (u16, String)> {
    let (path, mut body) = (write["path"].as_str().unwrap(), write["body"].clone());
    let method = match write["verb"].as_str().unwrap() {
        "create" => "POST",
        "update" => "PUT",
        "patch" => "PATCH",
        _ => "DELETE",
    };
    if method == "DELETE" {
        body = Value::Null;
    }
    // A wake-up may come between the read and the write.
    let answer = eventually("a write without a conflict", || {
        if let Some(metadata) = body.get_mut("metadata").and_then(Value::as_object_mut) {
            let live = api.get(path.split('?').next().unwrap())["metadata"].clone();
            for key in ["uid", "resourceVersion"] {
                metadata.entry(key).and_modify(|value| *value = live[key].clone());
            }
        }
        Some(api.send(method, path, &body)).filter(|answer| !matches!(answer, Err((409, _))))
    });
    answer.map(drop)
}

/// A controller's account, and its recorded writes as they would be for these teams.
pub struct Recording {
    pub team: Team<'static>,
    controller: Api,
    /// The Application or Kustomization, and where it is created.
    own: (String, Value),
    first: Vec<Value>,
    pub second: Vec<Value>,
}

impl Recording {
    pub fn of_argo_cd(name: &str) -> Self {
        let destination = json!({"server": "https://kubernetes.default.svc", "namespace": name});
        let own =
            json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "Application", "spec": {"destination": destination}});
        Self::new(name, ["argo-cd", "argocd", "argocd-application-controller", "applications"], own)
    }

    pub fn of_flux(name: &str) -> Self {
        let own = json!({"apiVersion": "kustomize.toolkit.fluxcd.io/v1", "kind": "Kustomization", "spec": {}});
        Self::new(name, ["flux", "flux-system", "kustomize-controller", "kustomizations"], own)
    }

    fn new(name: &str, [file, namespace, user, plural]: [&str; 4], own: Value) -> Self {
        let (team, home) = teams(name);
        let controller = Api::new(&team.cluster.kubeconfig(&account(&home, &team, user)));
        let [first, second] = [1, 2].map(|version| {
            let text = fs::read_to_string(repository().join(format!("tests/data/recorded/{file}-{version}.jsonl")));
            let text = text.unwrap().replace("TEAM", name);
            let text = text.replace(&format!("/{namespace}/"), &format!("/{}/", home.name));
            let text = text.replace(&format!("\"{namespace}\""), &format!("\"{}\"", home.name));
            text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
        });
        let place = home.path(&format!("/apis/{}", own["apiVersion"].as_str().unwrap()), plural);
        Self { team, controller, own: (place, merged(own, &json!({"metadata": {"name": name}}))), first, second }
    }

    /// Gives the message of a denial.
    fn send(&self, write: &Value) -> Result<(), String> {
        send(&self.controller, write).map_err(|(code, message)| {
            assert!(code == 403 && message.contains("NOT APPLIED: maintenance window"), "{write}: {message}");
            message
        })
    }

    /// Like a controller, it stops at the first denial.
    pub fn send_all(&self, writes: &[Value]) -> Result<(), String> {
        writes.iter().try_for_each(|write| self.send(write))
    }

    /// Starts again from version 1, in an open window.
    pub fn begin(&self) {
        let (api, (place, own)) = (&self.team.cluster.api, &self.own);
        self.team.admin("maint run cancel --all").ok();
        eventually("no run to wait", || {
            self.team.runs().iter().all(|run| run["status"]["outcome"].is_string()).then_some(())
        });
        self.team.open_with(&json!({}));
        drop(api.send("PATCH", &format!("{place}/{}", self.team.name), &json!({"metadata": {"finalizers": null}})));
        for all in [place, &self.team.path("/api/v1", "configmaps"), &self.team.path("/apis/apps/v1", "deployments")] {
            api.must("DELETE", all, &Value::Null);
        }
        api.must("POST", place, own);
        self.send_all(&self.first).unwrap();
    }

    pub fn versions(&self) -> Vec<String> {
        let maps = self.team.cluster.api.list(&self.team.path("/api/v1", "configmaps"));
        let maps = maps.iter().filter_map(|map| map["data"]["version"].as_str().map(str::to_owned));
        maps.chain(["web", "worker"].map(|name| self.team.image(name).replace("app:", ""))).collect()
    }

    fn is_of_service(&self, write: &Value) -> bool {
        write["path"].as_str().unwrap().contains(&format!("/namespaces/{}/", self.team.name))
    }

    fn close_between_any_two_writes(&self) {
        // The reports between two of the service's writes are all alike.
        let matters = |cut: &usize| *cut < 3 || self.is_of_service(&self.second[*cut]);
        let mut ends = Vec::new();
        for cut in (0..self.second.len()).filter(matters) {
            self.begin();
            self.send_all(&self.second[..cut]).unwrap();
            self.team.close();
            let version = if self.send_all(&self.second[cut..]).is_ok() { "2" } else { "1" };
            assert_eq!(self.versions(), [version; 4], "the window closed before {}", self.second[cut]);
            ends.push(version);
        }
        assert!(ends.is_sorted() && ends.contains(&"1") && ends.contains(&"2"), "{ends:?}");
    }

    /// `marks` is the metadata that gives an object to the Application or Kustomization of a name.
    fn finish_and_try_the_rest(&self, marks: impl Fn(&str) -> Value) {
        let team = &self.team;
        let is_real = |write: &Value| self.is_of_service(write) && !write["path"].to_string().contains("dryRun");
        let cut = self.second.iter().position(is_real).unwrap() + 1;
        self.begin();
        team.deploy("other");
        let path = |name: &str| team.path("/apis/apps/v1", &format!("deployments/{name}"));
        team.cluster.api.must("PATCH", &path("other"), &json!({"metadata": marks("other")}));
        self.send_all(&self.second[..cut]).unwrap();
        team.close();

        let change = |api: &Api, name: &str, owner: &str| {
            let template = json!({"metadata": {"annotations": {"sneaked": "in"}}});
            let message =
                api.denial("PATCH", &path(name), &json!({"metadata": marks(owner), "spec": {"template": template}}));
            assert!(message.contains("NOT APPLIED: maintenance window"), "{message}");
        };
        change(&self.controller, "other", "other");
        change(&self.controller, "other", &team.name);
        change(&Api::new(&team.cluster.kubeconfig("alice")), "web", &team.name);
        self.send_all(&self.second[cut..]).unwrap();
        assert_eq!(self.versions(), ["2"; 4]);

        // Once it has ended, neither a late write nor the next commit gets in.
        change(&self.controller, "web", &team.name);
        let next = json!(self.second).to_string().replace("app:2", "app:3").replace("settings-2", "settings-3");
        self.send_all(&serde_json::from_str::<Vec<Value>>(&next).unwrap()).unwrap_err();
        assert_eq!(self.versions(), ["2"; 4]);
    }
}

#[test]
fn a_sync_is_whole_or_nothing_wherever_the_window_closes() {
    Recording::of_argo_cd("argo-recorded").close_between_any_two_writes();
}

#[test]
fn a_reconciliation_is_whole_or_nothing_wherever_the_window_closes() {
    Recording::of_flux("flux-recorded").close_between_any_two_writes();
}

#[test]
fn a_sync_that_finishes_lets_nothing_else_in() {
    let marks =
        |name: &str| json!({"annotations": {"argocd.argoproj.io/tracking-id": format!("{name}:apps/Deployment:")}});
    Recording::of_argo_cd("argo-only").finish_and_try_the_rest(marks);
}

#[test]
fn a_reconciliation_that_finishes_lets_nothing_else_in() {
    let group = "kustomize.toolkit.fluxcd.io";
    let marks = |name: &str| json!({"labels": {format!("{group}/name"): name, format!("{group}/namespace"): "flux-only-system"}});
    Recording::of_flux("flux-only").finish_and_try_the_rest(marks);
}
