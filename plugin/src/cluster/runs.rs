//! Runs and overrides.

use std::collections::BTreeMap;

use k8s_openapi::{
    api::authorization::v1::{ResourceAttributes, SelfSubjectAccessReview, SelfSubjectAccessReviewSpec},
    apimachinery::pkg::apis::meta::v1::Time,
};
use kube::{
    Api,
    api::{ObjectMeta, Patch},
};
use maint_core::{
    api::{MaintenanceOverride, MaintenanceRun, OverrideSpec, RunSpec, RunStatus, Target, migrate},
    names::GROUP,
    problem::nearest,
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Cluster, patch_params, post_params};
use crate::{
    failure::{ErrorKind, Failure, Result},
    view::Window,
};

/// A run without its managed fields, which are much of its bytes and are skipped unparsed.
#[derive(Clone, Debug, Deserialize)]
struct Outline {
    metadata: OutlineMeta,
    spec: RunSpec,
    status: Option<RunStatus>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct OutlineMeta {
    name: Option<String>,
    namespace: Option<String>,
    uid: Option<String>,
    resource_version: Option<String>,
    generation: Option<i64>,
    annotations: Option<BTreeMap<String, String>>,
    creation_timestamp: Option<Time>,
    deletion_timestamp: Option<Time>,
}

impl From<Outline> for MaintenanceRun {
    fn from(Outline { metadata, spec, status }: Outline) -> Self {
        let metadata = ObjectMeta {
            name: metadata.name,
            namespace: metadata.namespace,
            uid: metadata.uid,
            resource_version: metadata.resource_version,
            generation: metadata.generation,
            annotations: metadata.annotations,
            creation_timestamp: metadata.creation_timestamp,
            deletion_timestamp: metadata.deletion_timestamp,
            ..ObjectMeta::default()
        };
        migrate::run(Self { metadata, spec, status })
    }
}

impl Cluster {
    /// The runs in one namespace or in all.
    pub async fn runs(&self, namespace: Option<&str>) -> Result<Vec<MaintenanceRun>> {
        let api: Api<MaintenanceRun> = self.scoped(namespace);
        let outlines = self.list_as::<Outline>(api.resource_url()).await;
        Ok(outlines.map_err(|failure| self.or_not_installed(failure))?.into_iter().map(Into::into).collect())
    }

    /// One run in full, from the namespace of `-n`.
    pub async fn run(&self, name: &str) -> Result<MaintenanceRun> {
        let namespace = self.namespace();
        if let Some(run) = self.find(self.within(namespace).get(name)).await? {
            return Ok(migrate::run(run));
        }
        let others = match self.runs(None).await {
            Err(failure @ Failure::NotInstalled { .. }) => return Err(failure),
            Err(_) => self.runs(Some(namespace)).await.unwrap_or_default(),
            Ok(all) => all,
        };
        // An object's runs differ only in their number, and people mostly ask about the latest.
        let similar = nearest(name, others.iter().map(MaintenanceRun::name));
        let similar = others.iter().find(|run| Some(run.name()) == similar).map(|run| &run.spec.target);
        let is_meant = |target: &Target| target.name == name || similar.is_some_and(|it| it.key() == target.key());
        let meant = others
            .iter()
            .filter(|run| run.name() == name || is_meant(&run.spec.target))
            .max_by_key(|run| (run.name() == name, run.spec.target.home() == namespace, run.spec.requested_at));
        let hint = meant.map(|run| format!("; did you mean {} -n {}?", run.name(), run.spec.target.home()));
        Err(Failure::Input(format!("there is no run {name:?} in namespace {namespace}{}", hint.unwrap_or_default())))
    }

    pub async fn reread(&self, run: &MaintenanceRun) -> Result<MaintenanceRun> {
        self.call(self.within(run.spec.target.home()).get(run.name())).await.map(migrate::run)
    }

    /// Annotates this very version of the run, or says that it has changed. The controller notes an attempt on a run
    /// before it writes, so only one of us can win.
    pub async fn annotate_run(&self, run: &MaintenanceRun, annotations: Value) -> Result<bool> {
        let patch = Patch::Merge(json!({"metadata": {"resourceVersion": run.version(), "annotations": annotations}}));
        let api = self.within::<MaintenanceRun>(run.spec.target.home());
        match self.call(api.patch(run.name(), &patch_params(false), &patch)).await {
            Err(failure) if failure.is(ErrorKind::Conflict) => Ok(false),
            written => written.map(|_| true),
        }
    }

    pub async fn overrides(&self, namespace: Option<&str>) -> Result<Vec<MaintenanceOverride>> {
        self.list(&self.scoped(namespace)).await.map_err(|failure| self.or_not_installed(failure))
    }

    pub async fn may_override(&self, namespace: &str) -> Result<bool> {
        self.may("create", (GROUP, "maintenanceoverrides"), Some(namespace), None).await
    }

    pub async fn may_resume(&self, namespace: &str) -> Result<bool> {
        self.may("delete", (GROUP, "maintenancerecords"), Some(namespace), None).await
    }

    pub async fn may_edit(&self, window: &Window) -> Result<bool> {
        let namespace = window.policy.namespace();
        let resource = if namespace.is_some() { "namespacedmaintenancewindows" } else { "maintenancewindows" };
        self.may("patch", (GROUP, resource), namespace, window.stored.metadata.name.as_deref()).await
    }

    pub(super) async fn may(
        &self,
        verb: &str,
        (group, resource): (&str, &str),
        namespace: Option<&str>,
        name: Option<&str>,
    ) -> Result<bool> {
        let right = ResourceAttributes {
            verb: Some(verb.into()),
            group: Some(group.into()),
            resource: Some(resource.into()),
            namespace: namespace.map(Into::into),
            name: name.map(Into::into),
            ..Default::default()
        };
        let spec = SelfSubjectAccessReviewSpec { resource_attributes: Some(right), ..Default::default() };
        let review = SelfSubjectAccessReview { spec, ..Default::default() };
        let answer = self.call(self.all().create(&post_params(false), &review)).await?;
        Ok(answer.status.is_some_and(|status| status.allowed))
    }

    /// Creates an override in the user's own name.
    pub async fn create_override(&self, namespace: &str, spec: OverrideSpec) -> Result<MaintenanceOverride> {
        let spec = OverrideSpec { created_by: self.whoami().await?.username, ..spec };
        let metadata = ObjectMeta { generate_name: Some("override-".into()), ..ObjectMeta::default() };
        let wanted = MaintenanceOverride { metadata, spec, status: None };
        self.call(self.within(namespace).create(&post_params(false), &wanted)).await.map_err(|failure| match failure {
            failure if failure.is(ErrorKind::Forbidden) => Failure::Cluster(format!(
                "{failure}\nOverriding takes the ClusterRole maint-overrider, bound in namespace {namespace}."
            )),
            other => other,
        })
    }
}
