//! Argo CD and Flux: each pass that they make over a commit, when they are woken and by their own retries.

use std::{cell::RefCell, rc::Rc};

use maint_core::{
    api::{Author, Target},
    review::Review,
};
use serde_json::{Value, json};

use super::{
    history::{Shared, World},
    objects::{SETTINGS, TARGETS, manifest, target, value_of, with_value},
    replica::Replica,
};

const REFRESH: &str = "argocd.argoproj.io/refresh";
const REQUESTED_AT: &str = "reconcile.fluxcd.io/requestedAt";

/// An Application or a Kustomization, which deploys one ConfigMap and one Deployment.
pub struct Sync {
    pub name: String,
    pub objects: [&'static str; 2],
    is_argo_cd: bool,
    pub commit: String,
    pub is_busy: bool,
}

/// The replicas that are running now.
pub type Replicas = Rc<RefCell<[Rc<Replica>; 2]>>;

impl Sync {
    pub fn install(World { api, rng, syncs, .. }: &mut World) {
        for (workload, settings) in TARGETS.into_iter().zip(SETTINGS) {
            let sync = Self {
                name: format!("sync-{workload}"),
                objects: [settings, workload],
                is_argo_cd: rng.bool(),
                commit: "v0".into(),
                is_busy: false,
            };
            for name in sync.objects {
                let mut object = api.targets.get(name).cloned().unwrap_or_else(|| manifest(name, "v0"));
                if sync.is_argo_cd {
                    object["metadata"]["annotations"] =
                        json!({"argocd.argoproj.io/tracking-id": format!("{}:", sync.name)});
                } else {
                    object["metadata"]["labels"]["kustomize.toolkit.fluxcd.io/name"] = json!(sync.name);
                    object["metadata"]["labels"]["kustomize.toolkit.fluxcd.io/namespace"] = "tools".into();
                }
                api.put_target(object);
            }
            let spec =
                json!({"destination": {"name": "in-cluster", "namespace": "shop"}, "syncPolicy": {"automated": {}}});
            let metadata = json!({"name": sync.name, "namespace": "tools", "annotations": {}});
            api.hooks.objects.insert(
                sync.name.clone(),
                json!({"kind": sync.target().kind, "metadata": metadata, "spec": spec, "status": {"conditions": []}}),
            );
            syncs.push(sync);
        }
    }

    fn target(&self) -> Target {
        match self.is_argo_cd {
            true => Target::named("argoproj.io", "Application", "applications", "tools", &self.name),
            false => {
                Target::named("kustomize.toolkit.fluxcd.io", "Kustomization", "kustomizations", "tools", &self.name)
            }
        }
    }

    pub fn is_behind(&self, world: &World) -> bool {
        self.objects.iter().any(|name| value_of(&world.api.targets[*name]) != self.commit)
    }

    pub fn is_asked(&self, world: &World) -> bool {
        let live = &world.api.hooks.objects[&self.name];
        let annotations = &live["metadata"]["annotations"];
        annotations[REFRESH].is_string() || annotations[REQUESTED_AT] != live["status"]["lastHandledReconcileAt"]
    }
}

/// `base` with a JSON merge patch.
pub fn patched(mut base: Value, patch: &Value) -> Value {
    let Some((fields, changes)) = base.as_object_mut().zip(patch.as_object()) else { return patch.clone() };
    for (name, change) in changes {
        let old = fields.remove(name).unwrap_or_default();
        fields.extend((!change.is_null()).then(|| (name.clone(), patched(old, change))));
    }
    base
}

/// One pass of one tool.
pub struct Pass {
    world: Shared,
    replicas: Replicas,
    at: usize,
    own: Target,
    objects: [&'static str; 2],
    commit: String,
}

impl Pass {
    pub fn new(world: &Shared, replicas: &Replicas, at: usize) -> Self {
        world.with(|World { syncs, promises, api, .. }| {
            let sync = &mut syncs[at];
            sync.is_busy = true;
            promises.syncs.pass_began(&sync.name, api);
            Self {
                world: world.clone(),
                replicas: replicas.clone(),
                at,
                own: sync.target(),
                objects: sync.objects,
                commit: sync.commit.clone(),
            }
        })
    }

    pub async fn run(self) {
        if self.own.is_argo_application() {
            self.sync().await
        } else {
            self.reconcile().await
        }
        self.world.with(|World { syncs, promises, api, .. }| {
            syncs[self.at].is_busy = false;
            promises.syncs.pass_ended(&self.own.name, self.objects, api);
        });
    }

    fn live(&self) -> Value {
        self.world.with(|world| world.api.hooks.objects[&self.own.name].clone())
    }

    fn store(&self, patch: &Value) {
        let stored = patched(self.live(), patch);
        self.world.with(|world| world.api.hooks.objects.insert(self.own.name.clone(), stored));
    }

    /// Gives our message, unless the request is admitted.
    async fn ask(
        &self,
        target: &Target,
        [old, new]: [&Value; 2],
        adjust: impl FnOnce(&mut Review),
    ) -> Result<(), String> {
        let account =
            if self.own.is_argo_application() { "argocd-application-controller" } else { "kustomize-controller" };
        let author = Author { username: format!("system:serviceaccount:tools:{account}"), ..Author::default() };
        let body = Review::body(target, &author, Some(old), Some(new));
        let mut review = Review::parse(&body).unwrap();
        review.manager = Some(account.into());
        adjust(&mut review);
        let replica = self.replicas.borrow()[self.world.with(|world| world.rng.usize(..2))].clone();
        replica.admit_tool(&self.own.name, &review).await
    }

    async fn report(&self, patch: &Value, subresource: &'static str) -> Result<(), String> {
        let old = self.live();
        self.ask(&self.own, [&old, &patched(old.clone(), patch)], |review| review.subresource = subresource.into())
            .await
    }

    /// Sends what differs from the commit, and stops at the first denial.
    async fn apply(&self, is_dry_run: bool) -> Result<(), String> {
        for name in self.objects {
            let old = self.world.with(|world| world.api.targets[name].clone());
            if value_of(&old) == self.commit {
                continue;
            }
            self.ask(&target(&old), [&old, &with_value(old.clone(), &self.commit)], |review| {
                review.dry_run = is_dry_run
            })
            .await?;
            if !is_dry_run {
                self.world.with(|World { api, promises, setup, .. }| {
                    api.put_target(with_value(api.targets[name].clone(), &self.commit));
                    promises.syncs.written(&self.own.name, name, setup, api);
                });
            }
        }
        Ok(())
    }

    async fn sync(&self) {
        let refreshed = |error: Option<String>, state: &str| {
            let conditions = error.map(|message| json!([{"type": "SyncError", "message": message}]));
            json!({"metadata": {"annotations": {REFRESH: null}}, "status": {"conditions": conditions, "sync": {"status": state}}})
        };
        if !self.world.with(|world| world.syncs[self.at].is_behind(world)) {
            drop(self.report(&refreshed(None, "Synced"), "").await);
            return self.store(&refreshed(None, "Synced"));
        }
        let start = json!({"operation": {"sync": {"revision": self.commit}}});
        if let Err(denial) = self.report(&start, "").await {
            return self.store(&refreshed(Some(denial), "OutOfSync"));
        }
        let began = self.world.with(|world| format!("{} {}", world.api.now, world.api.version));
        let state = json!({"startedAt": began, "phase": "Running", "syncResult": {"revision": self.commit}});
        [start, refreshed(None, "OutOfSync"), json!({"status": {"operationState": state}})]
            .iter()
            .for_each(|patch| self.store(patch));
        let error = self.apply(false).await.err();
        let state = json!({"phase": if error.is_some() { "Failed" } else { "Succeeded" }, "message": error});
        let end = json!({"operation": null, "status": {"operationState": state}});
        drop(self.report(&end, "").await);
        self.store(&end);
    }

    async fn reconcile(&self) {
        let asked = self.live()["metadata"]["annotations"][REQUESTED_AT].take();
        let ready = |status: &str, message: &str| json!([{"type": "Ready", "status": status, "message": message}]);
        self.store(&json!({"status": {"conditions": ready("Unknown", ""), "lastAttemptedRevision": self.commit}}));
        let result = match self.apply(true).await {
            Ok(()) => self.apply(false).await,
            denied => denied,
        };
        let status = match result {
            Ok(()) => json!({"conditions": ready("True", ""), "lastAppliedRevision": self.commit}),
            Err(denial) => json!({"conditions": ready("False", &denial)}),
        };
        drop(self.report(&json!({"status": status}), "status").await);
        self.store(&json!({"status": patched(status, &json!({"lastHandledReconcileAt": asked}))}));
    }
}
