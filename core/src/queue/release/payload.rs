//! The objects of a release, compressed into one Secret. It is the only place that has a Secret's values.

use std::io::Read;

use flate2::{Compression, read::GzDecoder, read::GzEncoder};
use k8s_openapi::{ByteString, api::core::v1::Secret, apimachinery::pkg::apis::meta::v1::ObjectMeta};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::Item;
use crate::{
    names::RELEASE_LABEL,
    resources::{Labels, ObjectChange, Target},
    text::{digest, hex},
};

/// The most objects in one release.
pub const MAX_OBJECTS: usize = 500;
/// What the API server lets one Secret hold.
const MAX_COMPRESSED_BYTES: usize = 1 << 20;
/// What the controller is willing to unpack.
const MAX_BYTES: usize = 16 << 20;
const NAME_PREFIX: &str = "maint-release-";
const FIELD: &str = "release.json.gz";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Payload {
    pub name: String,
    /// Random, so that the digest in the run cannot be used to test guesses at a Secret's value.
    salt: String,
    /// In the order in which they are written.
    pub items: Vec<Item>,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum PayloadError {
    #[error("it has {0} objects, and the limit is {MAX_OBJECTS}")]
    TooMany(usize),
    #[error("it takes {} KiB compressed, and the limit is the 1,024 KiB that one Secret holds", .0.div_ceil(1024))]
    TooLarge(usize),
    #[error("it takes more than the limit of 16 MiB before compression")]
    TooLong,
    #[error("its payload cannot be read")]
    Unreadable,
}

/// Whether `target` is a Secret in which the plugin has stored a release.
pub fn is_payload(target: &Target) -> bool {
    target.resource == "secrets"
        && target.group.is_empty()
        && target.name.starts_with(NAME_PREFIX)
        && target.labels.contains_key(RELEASE_LABEL)
}

impl Payload {
    pub fn new(name: String, salt: String, mut items: Vec<Item>) -> Self {
        items.sort_by_key(|item| Item::stage(&item.target));
        Self { name, salt, items }
    }

    pub fn to_secret(&self) -> Result<Secret, PayloadError> {
        let json = serde_json::to_vec(self).map_err(|_| PayloadError::Unreadable)?;
        if json.len() > MAX_BYTES {
            return Err(PayloadError::TooLong);
        }
        let mut bytes = Vec::new();
        let mut encoder = GzEncoder::new(json.as_slice(), Compression::default());
        encoder.read_to_end(&mut bytes).map_err(|_| PayloadError::Unreadable)?;
        if bytes.len() > MAX_COMPRESSED_BYTES {
            return Err(PayloadError::TooLarge(bytes.len()));
        }
        let metadata = ObjectMeta {
            name: Some(format!("{NAME_PREFIX}{}", digest([self.salt.as_str()]))),
            labels: Some([(RELEASE_LABEL.to_owned(), self.name.clone())].into()),
            ..ObjectMeta::default()
        };
        let data = Some([(FIELD.to_owned(), ByteString(bytes))].into());
        Ok(Secret { metadata, data, type_: Some(RELEASE_LABEL.into()), ..Secret::default() })
    }

    pub fn from_secret(secret: &Secret) -> Result<Self, PayloadError> {
        let bytes = secret.data.as_ref().and_then(|data| data.get(FIELD)).ok_or(PayloadError::Unreadable)?;
        let mut json = Vec::new();
        let mut decoder = GzDecoder::new(bytes.0.as_slice()).take(MAX_BYTES as u64 + 1);
        decoder.read_to_end(&mut json).map_err(|_| PayloadError::Unreadable)?;
        if json.len() > MAX_BYTES {
            return Err(PayloadError::TooLong);
        }
        // The parser's own message may quote a value.
        let payload: Self = serde_json::from_slice(&json).map_err(|_| PayloadError::Unreadable)?;
        if payload.items.len() > MAX_OBJECTS {
            return Err(PayloadError::TooMany(payload.items.len()));
        }
        let label = secret.metadata.labels.as_ref().and_then(|labels| labels.get(RELEASE_LABEL));
        if label != Some(&payload.name) || payload.name.is_empty() {
            return Err(PayloadError::Unreadable);
        }
        Ok(payload)
    }

    /// A digest of all the Secret's data.
    pub fn digest(secret: &Secret) -> String {
        hex(&Sha256::digest(serde_json::json!(secret.data).to_string()))
    }

    /// Whether the API server cannot find something that `target` needs until the release has created it: its
    /// namespace, its CRD, or the role that it binds.
    pub fn prepares_for(&self, target: &Target) -> bool {
        let mut created = self.items.iter().filter(|item| item.change == ObjectChange::Created);
        created.any(|item| Item::is_needed_by(&item.target, target))
    }

    /// The labels of a namespace once the release is in. `known` are those that it has now.
    pub fn namespace_labels(&self, name: &str, known: Option<&Labels>) -> Labels {
        let own = self.items.iter().filter(|item| item.target.resource == "namespaces" && item.target.name == name);
        let planned = own.filter_map(|item| serde_json::from_value(item.manifest()["metadata"]["labels"].take()).ok());
        let mut labels: Labels = planned.flat_map(|labels: Labels| labels).collect();
        labels.extend(known.cloned().unwrap_or_default());
        labels.insert("kubernetes.io/metadata.name".into(), name.into());
        labels
    }
}
