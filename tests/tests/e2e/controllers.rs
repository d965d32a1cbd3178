//! Stands in for Argo CD and Flux in the tests of `syncs`: it sends what the real ones sent in the same test, and expects
//! each request to be admitted or denied as it was then.

use std::{
    collections::{HashMap, VecDeque},
    io::Read,
    sync::{Mutex, Once},
};

use flate2::read::GzDecoder;
use maint_tests::{Api, Cluster, Output, eventually, repository};
use serde_json::{Value, json};

use crate::{
    gitops::{define_kinds, recorded::send},
    syncs::Kind,
};

const ACCOUNTS: [(&str, &[&str]); 2] = [
    ("argocd", &["argocd-application-controller", "argocd-server", "argocd-applicationset-controller"]),
    ("flux-system", &["kustomize-controller", "helm-controller"]),
];

pub struct Controllers {
    pub cluster: &'static Cluster,
    pub case: String,
    recording: Mutex<VecDeque<Value>>,
    /// How many wake-ups of each object have been waited for.
    wake_ups: Mutex<HashMap<String, usize>>,
}

fn install(cluster: &Cluster) {
    define_kinds(cluster);
    for (namespace, accounts) in ACCOUNTS {
        cluster.shell.run(&format!("kubectl create namespace {namespace}")).ok();
        for account in accounts {
            cluster.api.must(
                "POST",
                &format!("/api/v1/namespaces/{namespace}/serviceaccounts"),
                &json!({"metadata": {"name": account}}),
            );
            cluster.sign_in(namespace, account);
        }
        cluster.shell.run(&format!("kubectl create clusterrolebinding {namespace} --clusterrole cluster-admin --group system:serviceaccounts:{namespace}")).ok();
        let api = Api::new(&cluster.kubeconfig(accounts[0]));
        eventually("the role", || api.get("/api/v1/namespaces/default").as_object().map(drop));
    }
}

impl Controllers {
    pub fn shared(_: Kind, case: &str) -> Self {
        static INSTALLED: Once = Once::new();
        INSTALLED.call_once(|| install(Cluster::shared()));
        Self::on(Cluster::shared(), case)
    }

    pub fn alone(_: Kind, case: &str) -> Self {
        let cluster = Box::leak(Box::new(Cluster::start(case)));
        install(cluster);
        Self::on(cluster, case)
    }

    fn on(cluster: &'static Cluster, case: &str) -> Self {
        let (file, mut text) = (repository().join(format!("tests/data/recorded/{case}.jsonl.gz")), String::new());
        GzDecoder::new(std::fs::File::open(file).unwrap()).read_to_string(&mut text).unwrap();
        let recording = Mutex::new(text.lines().map(|line| serde_json::from_str(line).unwrap()).collect());
        Self { cluster, case: case.to_owned(), recording, wake_ups: Mutex::default() }
    }

    pub fn repository(&self, name: &str) -> String {
        format!("file:///git/{name}")
    }

    // What the real controllers made of these is in the recording.
    pub fn commit(&self, _: &str, _: &[Value]) {}
    pub fn announce(&self, _: &str) {}
    pub fn poke(&self, _: &str) {}
    pub fn argocd(&self, _: &str) -> Option<Output> {
        None
    }

    /// Sends the next step's requests, and waits for what they bring about.
    #[track_caller]
    pub fn until(&self, what: &str, holds: impl Fn() -> bool) {
        let next = || self.recording.lock().unwrap().pop_front().expect("the test has changed, so record it again");
        for line in std::iter::repeat_with(next).take_while(|line| line != "step") {
            match line["woken"].as_str() {
                Some(path) => self.await_wake_up(path),
                None => self.replay(line),
            }
        }
        eventually(what, || holds().then_some(()));
    }

    fn await_wake_up(&self, path: &str) {
        let wanted = *self.wake_ups.lock().unwrap().entry(path.to_owned()).and_modify(|count| *count += 1).or_insert(1);
        let is_ours = |entry: &&Value| entry["impersonatedUser"].is_object() && entry["responseStatus"]["code"] == 200;
        eventually("a wake-up", || {
            (self.cluster.audit(&format!("{path}?")).iter().filter(is_ours).count() >= wanted).then_some(())
        });
    }

    fn replay(&self, mut write: Value) {
        let (api, path) = (
            Api::new(&self.cluster.kubeconfig(write["user"].as_str().unwrap())),
            write["path"].as_str().unwrap().to_owned(),
        );
        // What is made anew in each test takes its value from this one.
        if let Some(handled) = write.pointer_mut("/body/status/lastHandledReconcileAt") {
            *handled =
                api.get(path.split('?').next().unwrap())["metadata"]["annotations"]["reconcile.fluxcd.io/requestedAt"]
                    .take();
        }
        if let Some(owner) = write.pointer_mut("/body/metadata/ownerReferences/0") {
            let set = format!(
                "/apis/argoproj.io/v1alpha1/namespaces/argocd/applicationsets/{}",
                owner["name"].as_str().unwrap()
            );
            owner["uid"] = api.get(&set)["metadata"]["uid"].take();
        }
        let answer = send(&api, &write).err();
        let is_denied = answer.as_ref().is_some_and(|(_, message)| message.contains(".kubemaint.dev\""));
        // A Job's selector has its UID, and its controller is not a part of the recording.
        let is_as_recorded = if write["denied"] == true {
            is_denied
        } else {
            answer.is_none() || (path.contains("/jobs/") && !is_denied)
        };
        assert!(is_as_recorded, "{answer:?} for {write}");
    }
}
