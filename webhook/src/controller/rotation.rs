//! Replaces our CA, in steps that each leave every replica reachable.

use std::{sync::Arc, time::Duration};

use chrono::TimeDelta;
use k8s_openapi::api::core::v1::Secret;
use kube::Api;
use maint_core::names::SYSTEM_NAMESPACE;
use tokio::time::Instant;

use crate::{
    api::classify,
    clock::now,
    credentials::{Authority, Credentials, SECRET},
    metrics::Failure,
    store::Store,
};

/// The time that every API server and every replica gets to learn of the next generation before it is used.
const NOTICE: Duration = Duration::from_secs(3);
/// How long after its issue a generation's predecessor is still accepted.
const OVERLAP: TimeDelta = TimeDelta::minutes(10);

pub async fn run(store: Store, credentials: Arc<Credentials>, rotate_every: Duration) -> anyhow::Result<()> {
    let api: Api<Secret> = Api::namespaced(store.client.clone(), SYSTEM_NAMESPACE);
    let mut trusted: Option<(Authority, Instant)> = None;
    loop {
        tokio::time::sleep(Duration::from_millis(500)).await;
        let Some(stored) = credentials.stored() else { continue };
        let (mut keyring, at) = (stored.1.clone(), now());
        let age = at - keyring.current.issued;
        let next = keyring
            .next
            .clone()
            .filter(|next| credentials.is_mounted() || store.index.registered.borrow().trusts(&next.certificate));
        trusted = next.map(|next| trusted.take().filter(|(known, _)| *known == next).unwrap_or((next, Instant::now())));
        match &trusted {
            Some((next, since)) if since.elapsed() >= NOTICE => {
                keyring.previous = Some(std::mem::replace(&mut keyring.current, next.clone()));
                keyring.next = None;
            }
            _ if keyring.next.is_some() => continue,
            _ if age.to_std().is_ok_and(|age| age >= rotate_every) => keyring.next = Some(Authority::new(at)?),
            _ if keyring.previous.is_some() && age >= OVERLAP => keyring.previous = None,
            _ => continue,
        }
        match api
            .replace(SECRET, &Default::default(), &Secret { data: keyring.to_secret().data, ..stored.0.clone() })
            .await
            .map_err(classify)
        {
            Ok(_) => tracing::info!(
                next = keyring.next.is_some(),
                previous = keyring.previous.is_some(),
                "rotating credentials"
            ),
            Err(error) if error.is_stale() => {}
            Err(error) => Failure::Credentials.report(format!("rotating: {error}")),
        }
    }
}
