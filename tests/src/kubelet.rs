//! A stand-in for the kubelet, which runs nothing: it says that pods are ready, and lets deleted ones go.

use std::{
    collections::HashSet,
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use futures::StreamExt;
use k8s_openapi::api::core::v1::Pod;
use kube::{
    ResourceExt,
    api::{DeleteParams, ListParams, Patch, Preconditions},
    runtime::{WatchStreamExt, watcher},
};
use serde_json::{Value, json};
use tokio::task::JoinHandle;

use crate::api::{Api, RUNTIME};

pub struct Kubelet {
    client: kube::Client,
    held: Arc<Mutex<HashSet<String>>>,
    task: JoinHandle<()>,
}

impl Kubelet {
    pub fn start(api: &Api) -> Self {
        let (client, held) = (api.0.clone(), Arc::<Mutex<HashSet<String>>>::default());
        let (pods, is_held) = (kube::Api::<Pod>::all(client.clone()), held.clone());
        let task = RUNTIME.spawn(async move {
            let mut events = watcher(pods.clone(), watcher::Config::default()).applied_objects().boxed();
            while let Some(event) = events.next().await {
                let Ok(pod) = event else {
                    tokio::time::sleep(Duration::from_millis(200)).await;
                    continue;
                };
                if !is_held
                    .lock()
                    .unwrap_or_else(PoisonError::into_inner)
                    .contains(&pod.namespace().unwrap_or_default())
                {
                    look_after(pods.clone().into_client(), &pod).await;
                }
            }
        });
        Self { client, held, task }
    }

    /// Leaves the pods of a namespace alone, so that a rollout there stays in progress.
    pub fn hold(&self, namespace: &str) {
        self.held.lock().unwrap_or_else(PoisonError::into_inner).insert(namespace.to_owned());
    }

    pub fn release(&self, namespace: &str) {
        self.held.lock().unwrap_or_else(PoisonError::into_inner).remove(namespace);
        RUNTIME.block_on(async {
            let pods = kube::Api::<Pod>::namespaced(self.client.clone(), namespace).list(&ListParams::default()).await;
            for pod in pods.expect("the pods") {
                look_after(self.client.clone(), &pod).await;
            }
        });
    }
}

impl Drop for Kubelet {
    fn drop(&mut self) {
        self.task.abort();
    }
}

/// A pod whose image has `broken` in its name never becomes ready, and one with `unpublished` says why. One with `succeeds` or `fails` ends so.
async fn look_after(client: kube::Client, pod: &Pod) {
    let api = kube::Api::<Pod>::namespaced(client, &pod.namespace().unwrap_or_default());
    let images = || pod.spec.iter().flat_map(|spec| &spec.containers).filter_map(|container| container.image.as_ref());
    let has = |word: &str| images().any(|image| image.contains(word));
    let running =
        pod.status.as_ref().and_then(|status| status.phase.as_deref()).is_some_and(|phase| phase != "Pending");
    // A StatefulSet or a hook gives the next pod the same name, so each request names the UID.
    let report = async |status: Value| {
        let patch = Patch::Merge(json!({"metadata": {"uid": pod.uid()}, "status": status}));
        drop(api.patch_status(&pod.name_any(), &Default::default(), &patch).await);
    };
    if pod.metadata.deletion_timestamp.is_some() {
        let this_one = Preconditions { uid: pod.uid(), resource_version: None };
        drop(api.delete(&pod.name_any(), &DeleteParams::default().grace_period(0).preconditions(this_one)).await);
    } else if !running && (has("succeeds") || has("fails")) {
        report(json!({"phase": if has("fails") { "Failed" } else { "Succeeded" }})).await;
    } else if !running && has("unpublished") {
        if pod.status.as_ref().is_none_or(|status| status.start_time.is_none()) {
            report(unpulled(pod)).await;
        }
    } else if !running && !has("broken") {
        let ready = json!({
            "type": "Ready",
            "status": "True",
            "lastTransitionTime": maint_core::time::rfc3339(chrono::Utc::now()),
        });
        report(json!({"phase": "Running", "conditions": [ready]})).await;
    }
}

/// The status of a pod whose images are in no registry.
fn unpulled(pod: &Pod) -> Value {
    let containers = pod.spec.iter().flat_map(|spec| &spec.containers).map(|container| {
        let image = container.image.as_deref().unwrap_or_default();
        let waiting = json!({"reason": "ErrImagePull", "message": format!("image {image}: not found")});
        json!({"name": container.name, "image": image, "imageID": "", "ready": false, "restartCount": 0, "state": {"waiting": waiting}})
    });
    json!({"startTime": maint_core::time::rfc3339(chrono::Utc::now()), "containerStatuses": Vec::from_iter(containers)})
}
