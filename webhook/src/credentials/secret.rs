//! Keeps one of our Secrets in existence and readable, whichever replica notices first.

use std::sync::Arc;

use anyhow::Context;
use k8s_openapi::api::core::v1::Secret;
use kube::{Api, Client, api::ObjectMeta, runtime::watcher::Event};
use maint_core::names::{COMPONENT, SYSTEM_NAMESPACE};
use tokio::sync::Notify;

use crate::{
    api::{classify, only, retry_forever, watch},
    metrics::Failure,
    tasks::Tasks,
};

pub trait SecretUser: Send + Sync + 'static {
    /// Takes what the Secret holds into use, or says why it cannot be used.
    fn adopt(&self, secret: &Secret) -> anyhow::Result<()>;
    /// What to store in place of a Secret that is missing or cannot be used.
    fn replacement(&self) -> anyhow::Result<Secret>;
}

/// Returns once the Secret has been adopted, and adopts each later version too.
pub async fn maintain_secret(client: &Client, name: &'static str, user: Arc<impl SecretUser>, tasks: &mut Tasks) {
    let api: Api<Secret> = Api::namespaced(client.clone(), SYSTEM_NAMESPACE);
    let changed = Arc::new(Notify::new());
    let notify = changed.clone();
    tasks.spawn(watch(api.clone(), only(name), move |event| {
        if !matches!(event, Event::Init | Event::InitApply(_)) {
            notify.notify_one();
        }
    }));
    load(&api, name, &*user).await;
    tasks.spawn(async move {
        loop {
            changed.notified().await;
            load(&api, name, &*user).await;
        }
    });
}

async fn load(api: &Api<Secret>, name: &str, user: &impl SecretUser) {
    let attempt = || async { ensure(api, name, user).await.with_context(|| format!("loading the Secret {name}")) };
    retry_forever(Failure::Credentials, attempt).await;
}

/// Of replicas that write at once, one wins, and the others adopt its Secret when they try again.
async fn ensure(api: &Api<Secret>, name: &str, user: &impl SecretUser) -> anyhow::Result<()> {
    let stored = match api.get_opt(name).await.map_err(classify)? {
        Some(found) => {
            let Err(error) = user.adopt(&found) else { return Ok(()) };
            Failure::Credentials.report(format!("the Secret {name} cannot be used and is replaced: {error}"));
            api.replace(name, &Default::default(), &Secret { data: user.replacement()?.data, ..found }).await
        }
        None => {
            let labels = Some([("app.kubernetes.io/name".into(), COMPONENT.into())].into());
            let metadata = ObjectMeta { name: Some(name.into()), labels, ..ObjectMeta::default() };
            api.create(&Default::default(), &Secret { metadata, ..user.replacement()? }).await
        }
    };
    user.adopt(&stored.map_err(classify)?)
}
