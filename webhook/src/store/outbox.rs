//! The outbox, in a Secret of ours. Only the leader uses it.

use k8s_openapi::{ByteString, api::core::v1::Secret};
use kube::{Api, Client, api::ObjectMeta};
use maint_core::{
    api_error::{ApiError, ErrorKind},
    names::{COMPONENT, SYSTEM_NAMESPACE},
    report::outbox::Outbox,
};

use crate::{
    api::{ApiResult, classify},
    metrics::Failure,
};

const SECRET: &str = "maint-webhook-outbox";
const FIELD: &str = "outbox.json";

pub struct StoredOutbox {
    api: Api<Secret>,
    /// With the resourceVersion of its Secret, if there is one. None until it is read.
    known: Option<(Outbox, Option<String>)>,
}

impl StoredOutbox {
    pub fn new(client: Client) -> Self {
        Self { api: Api::namespaced(client, SYSTEM_NAMESPACE), known: None }
    }

    pub async fn read(&mut self) -> ApiResult<Outbox> {
        if let Some((outbox, _)) = &self.known {
            return Ok(outbox.clone());
        }
        let secret = self.api.get_opt(SECRET).await.map_err(classify)?.unwrap_or_default();
        let stored = secret.data.as_ref().and_then(|data| data.get(FIELD)).map(|json| serde_json::from_slice(&json.0));
        let outbox = stored.transpose().inspect_err(|error| Failure::DropNotice.report(format!("{SECRET}: {error}")));
        let outbox: Outbox = outbox.ok().flatten().unwrap_or_default();
        self.known = Some((outbox.clone(), secret.metadata.resource_version));
        Ok(outbox)
    }

    /// Replaces the version that was read, unless that says the same.
    pub async fn write(&mut self, outbox: &Outbox) -> ApiResult<()> {
        let Some((_, resource_version)) = self.known.clone().filter(|(known, _)| known != outbox) else {
            return Ok(());
        };
        let json = serde_json::to_vec(outbox).map_err(|error| ApiError::new(ErrorKind::Refused, &error.to_string()))?;
        let labels = Some([("app.kubernetes.io/name".into(), COMPONENT.into())].into());
        let metadata = ObjectMeta { name: Some(SECRET.into()), labels, resource_version, ..ObjectMeta::default() };
        let secret = Secret { metadata, data: Some([(FIELD.into(), ByteString(json))].into()), ..Secret::default() };
        let written = match secret.metadata.resource_version {
            Some(_) => self.api.replace(SECRET, &Default::default(), &secret).await,
            None => self.api.create(&Default::default(), &secret).await,
        };
        let written = written.map_err(classify);
        match &written {
            Ok(secret) => self.known = Some((outbox.clone(), secret.metadata.resource_version.clone())),
            // A Secret that was deleted is put back with what it held.
            Err(error) if error.kind == ErrorKind::NotFound => self.known.iter_mut().for_each(|known| known.1 = None),
            Err(_) => self.known = None,
        }
        written.map(drop)
    }
}
