//! Stores the payload of a release, which makes its run, and withdraws an earlier one.

use futures::future::try_join_all;
use k8s_openapi::api::core::v1::Secret;
use kube::{
    ResourceExt,
    api::{DeleteParams, Patch},
    core::Request,
};
use maint_core::{
    admission::{NotQueued, releases::PayloadReply},
    api::MaintenanceRun,
    change::Call,
    names::{CANCEL_ANNOTATION, GROUP},
    release::{Item, PayloadSecrets},
};
use serde_json::{Value, json};

use crate::{
    cluster::{Cluster, patch_params, post_params},
    failure::{ErrorKind, Failure, Result},
};

impl Cluster {
    /// Gives the name of the run. If there is none, nothing stays stored.
    pub async fn store_release(&self, secrets: &PayloadSecrets) -> Result<String> {
        // Admission makes the run before a quota or another webhook refuses its payload.
        self.try_storing_release(secrets).await?;
        let all = || secrets.annexes.iter().chain([&secrets.main]);
        let mut reply = None;
        for (count, secret) in all().enumerate() {
            match self.create_payload(secret).await {
                Ok(found) => reply = found,
                Err(failure) => {
                    // A request that got no answer may have been carried out.
                    self.delete_payloads(all().take(count + usize::from(!failure.is_rejection()))).await;
                    return Err(not_stored(secret, &failure));
                }
            }
        }
        // Warnings are dropped when there are very many.
        if !matches!(reply, Some(PayloadReply::Queued(_))) {
            let (home, payload) = (secrets.main.namespace().unwrap_or_default(), secrets.main.name_any());
            let holds_it = |run: &MaintenanceRun| run.spec.kind.release().is_some_and(|it| it.payload == payload);
            if let Some(run) = self.runs(Some(&home)).await.unwrap_or_default().into_iter().find(holds_it) {
                return Ok(run.name().to_owned());
            }
        }
        let failure = match reply {
            Some(PayloadReply::Queued(run)) => return Ok(run),
            Some(PayloadReply::NotQueued(why)) if why == NotQueued::Untrusted.to_string() => Failure::Rejected(
                format!("NOT APPLIED. NOT QUEUED: {why}.\nTo find out: {}", self.kubectl.command("maint doctor")),
            ),
            Some(PayloadReply::NotQueued(why)) => Failure::Rejected(format!("NOT APPLIED. NOT QUEUED: {why}.")),
            Some(PayloadReply::Failed(why)) => Failure::Cluster(format!("NOT APPLIED. NOT QUEUED: {why}.")),
            None => Failure::Cluster(format!(
                "NOT APPLIED. NOT QUEUED: the webhook did not answer.\nTo find out: {}",
                self.kubectl.command("maint doctor")
            )),
        };
        // A run that was made after all fails without its payload, and writes nothing.
        self.delete_payloads(all()).await;
        Err(failure)
    }

    /// Creates one object of a release that is still to be queued.
    pub async fn create_ahead(&self, item: &Item) -> Result<()> {
        self.send::<Value>(Call::ApplyUnforced(item.manifest()).request(&item.target, false)).await.map(drop)
    }

    /// Whether the user has the rights that it takes to send a release as a run, and to follow that.
    pub(super) async fn may_have_run(&self, namespace: &str) -> Result<bool> {
        let rights = [
            ("", "secrets", "get"),
            ("", "secrets", "patch"),
            ("", "secrets", "delete"),
            (GROUP, "maintenanceruns", "list"),
        ];
        let answers = rights.map(|(group, resource, verb)| self.may(verb, (group, resource), Some(namespace), None));
        Ok(try_join_all(answers).await?.into_iter().all(|is_allowed| is_allowed))
    }

    /// Whether the user could store the payload.
    pub async fn try_storing_release(&self, secrets: &PayloadSecrets) -> Result<()> {
        for secret in secrets.annexes.iter().chain([&secrets.main]) {
            let api = self.within::<Secret>(&secret.namespace().unwrap_or_default());
            self.call(api.create(&post_params(true), secret)).await.map_err(|failure| not_stored(secret, &failure))?;
        }
        Ok(())
    }

    async fn create_payload(&self, secret: &Secret) -> Result<Option<PayloadReply>> {
        let api = self.within::<Secret>(&secret.namespace().unwrap_or_default());
        let body = json!(secret).to_string().into_bytes();
        let request = Request::new(api.resource_url()).create(&post_params(false), body);
        let (created, warnings) = self.send_for_warnings(request).await;
        let is_ours = |warning: &&String| PayloadReply::from_warning(warning).is_some();
        warnings.iter().filter(|warning| !is_ours(warning)).for_each(|warning| self.warn(warning));
        created.map(|_| warnings.iter().find_map(|warning| PayloadReply::from_warning(warning)))
    }

    async fn delete_payloads(&self, secrets: impl Iterator<Item = &Secret>) {
        for secret in secrets {
            let (namespace, name) = (secret.namespace().unwrap_or_default(), secret.name_any());
            let api = self.within::<Secret>(&namespace);
            if let Err(failure) = self.find(api.delete(&name, &DeleteParams::default())).await {
                self.warn(format!("secret/{name} in {namespace} may be left behind: {failure}"));
            }
        }
    }

    /// Cancels a queued run, unless it has changed since it was read. Says whether it did.
    pub async fn withdraw(&self, run: &MaintenanceRun, why: &str) -> Result<bool> {
        let metadata = json!({"resourceVersion": run.version(), "annotations": {CANCEL_ANNOTATION: why}});
        let api = self.within::<MaintenanceRun>(run.spec.target.home());
        let patch = Patch::Merge(json!({"metadata": metadata}));
        match self.call(api.patch(run.name(), &patch_params(false), &patch)).await {
            Ok(_) => Ok(true),
            Err(failure) if failure.is(ErrorKind::Conflict) || failure.is_absent() => Ok(false),
            Err(failure) if failure.is_rejection() => Err(Failure::Rejected(format!(
                "nothing was applied, because queued run {} of this release cannot be withdrawn: {failure}",
                run.name()
            ))),
            Err(failure) => Err(failure),
        }
    }
}

fn not_stored(secret: &Secret, failure: &Failure) -> Failure {
    let namespace = secret.namespace().unwrap_or_default();
    let advice = match failure {
        _ if failure.is_absent() => "\nIts run needs a namespace that exists already; name one with -n.",
        _ if failure.is(ErrorKind::Forbidden) => "\nThat takes the rights to create, get, patch and delete Secrets.",
        _ => "",
    };
    let message =
        format!("NOT APPLIED. NOT QUEUED: the release cannot be stored in namespace {namespace}: {failure}{advice}");
    if failure.is_rejection() { Failure::Rejected(message) } else { Failure::Cluster(message) }
}
