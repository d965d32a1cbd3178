//! The objects of a release, compressed into a Secret beside its run.
//!
//! A Secret's values stay in its own namespace. For a Secret elsewhere the payload has only the keys, and the rest is
//! in an annex: a Secret of the payload's name in that namespace.

use std::{
    collections::{BTreeMap, BTreeSet},
    io::Read,
    sync::OnceLock,
};

use flate2::{Compression, read::GzDecoder, read::GzEncoder};
use k8s_openapi::{ByteString, api::core::v1::Secret, apimachinery::pkg::apis::meta::v1::ObjectMeta};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use sha2::{Digest, Sha256};

use super::{Item, item::labels, secrets::is_secret};
use crate::{
    json::{HEAVIEST_OBJECT, weight},
    names::RELEASE_LABEL,
    resources::{Labels, MaintenanceRun, ObjectChange, Target},
    text::{digest, hex},
};

/// The most objects in one release.
pub const MAX_OBJECTS: usize = 500;
/// What the API server lets one Secret hold.
const MAX_COMPRESSED_BYTES: usize = 1 << 20;
/// What the controller is willing to unpack.
const MAX_BYTES: usize = 16 << 20;
/// Most releases are far smaller than this.
const LARGE_BYTES: usize = 64 << 10;
const NAME_PREFIX: &str = "maint-release-";
const FIELD: &str = "release.json.gz";
const ANNEX_TYPE: &str = "kubemaint.dev/release-annex";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Payload {
    pub name: String,
    /// Random, so that the digest in the run cannot be used to test guesses at a Secret's value.
    salt: String,
    /// In the order in which they are written.
    pub items: Vec<Item>,
    /// The digest of the annex in each namespace.
    #[serde(default)]
    annexes: BTreeMap<String, String>,
    /// The labels in the manifests of its namespaces.
    #[serde(skip)]
    planned_labels: OnceLock<BTreeMap<String, Labels>>,
}

/// What is stored of one release.
#[derive(Debug, Default)]
pub struct PayloadSecrets {
    /// Its creation makes the run, so it is stored last.
    pub main: Secret,
    pub annexes: Vec<Secret>,
}

#[derive(Serialize, Deserialize)]
struct Annex {
    salt: String,
    /// By their index in the payload.
    items: BTreeMap<usize, Item>,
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
    #[error("the part of its payload in namespace {0} has been edited or deleted")]
    Annex(String),
}

/// Where a release in `home` with these objects has annexes. A namespace that it creates can have none.
pub fn annex_namespaces<'a>(home: &str, objects: impl Iterator<Item = (&'a Target, ObjectChange)>) -> BTreeSet<String> {
    let mut with_secrets = BTreeSet::new();
    let mut left_out = BTreeSet::from([home.to_owned()]);
    for (target, change) in objects {
        if is_secret(target) {
            with_secrets.insert(target.home().to_owned());
        } else if target.resource == "namespaces" && change == ObjectChange::Created {
            left_out.insert(target.name.clone());
        }
    }
    &with_secrets - &left_out
}

fn compress(content: &impl Serialize) -> Result<BTreeMap<String, ByteString>, PayloadError> {
    let json = serde_json::to_vec(content).map_err(|_| PayloadError::Unreadable)?;
    if json.len() > MAX_BYTES {
        return Err(PayloadError::TooLong);
    }
    let mut bytes = Vec::new();
    let mut encoder = GzEncoder::new(json.as_slice(), Compression::default());
    encoder.read_to_end(&mut bytes).map_err(|_| PayloadError::Unreadable)?;
    if bytes.len() > MAX_COMPRESSED_BYTES {
        return Err(PayloadError::TooLarge(bytes.len()));
    }
    Ok([(FIELD.to_owned(), ByteString(bytes))].into())
}

/// What a gzip file says that it unpacks to.
fn stated_length(bytes: &[u8]) -> usize {
    bytes.last_chunk().map_or(0, |length| u32::from_le_bytes(*length) as usize)
}

/// `room` is how many bytes may still be unpacked.
fn decompress<T: DeserializeOwned>(secret: &Secret, room: &mut usize) -> Result<T, PayloadError> {
    let bytes = secret.data.as_ref().and_then(|data| data.get(FIELD)).ok_or(PayloadError::Unreadable)?;
    let mut json =
        Vec::with_capacity(Some(stated_length(&bytes.0)).filter(|it| it <= room).ok_or(PayloadError::TooLong)?);
    let mut decoder = GzDecoder::new(bytes.0.as_slice()).take(json.capacity() as u64 + 1);
    decoder.read_to_end(&mut json).map_err(|_| PayloadError::Unreadable)?;
    *room = room.saturating_sub(json.len());
    if json.len() != stated_length(&bytes.0) || weight(&json) > json.len() + HEAVIEST_OBJECT {
        return Err(PayloadError::Unreadable);
    }
    // The parser's own message may quote a value.
    serde_json::from_slice(&json).map_err(|_| PayloadError::Unreadable)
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
        Self { name, salt, items, annexes: BTreeMap::new(), planned_labels: OnceLock::new() }
    }

    /// The Secrets that hold the release, whose run is to be in `home`.
    pub fn to_secrets(&self, home: &str) -> Result<PayloadSecrets, PayloadError> {
        let secret = |namespace: &str, type_: &str, data| {
            let metadata = ObjectMeta {
                name: Some(format!("{NAME_PREFIX}{}", digest([self.salt.as_str()]))),
                namespace: Some(namespace.to_owned()),
                labels: Some([(RELEASE_LABEL.to_owned(), self.name.clone())].into()),
                ..ObjectMeta::default()
            };
            Secret { metadata, data: Some(data), type_: Some(type_.into()), ..Secret::default() }
        };
        let mut main = self.clone();
        let mut annexes = Vec::new();
        for namespace in annex_namespaces(home, self.items.iter().map(|item| (&item.target, item.change))) {
            let mut annex = Annex { salt: digest([self.salt.as_str(), &namespace]), items: BTreeMap::new() };
            for (at, item) in main.items.iter_mut().enumerate() {
                if is_secret(&item.target) && item.target.home() == namespace {
                    annex.items.insert(at, std::mem::replace(item, item.without_values()));
                }
            }
            let stored = secret(&namespace, ANNEX_TYPE, compress(&annex)?);
            main.annexes.insert(namespace, Self::digest(&stored));
            annexes.push(stored);
        }
        // With the first salt, whoever reads only the payload could test guesses against an annex's digest.
        main.salt = digest([self.salt.as_str(), ""]);
        Ok(PayloadSecrets { main: secret(home, RELEASE_LABEL, compress(&main)?), annexes })
    }

    /// The whole release, with the values of all its Secrets.
    pub fn from_secrets(PayloadSecrets { main, annexes }: &PayloadSecrets) -> Result<Self, PayloadError> {
        let mut payload = Self::from_secret(main)?;
        let mut room = MAX_BYTES;
        for (namespace, digest) in std::mem::take(&mut payload.annexes) {
            let found = annexes.iter().find(|annex| Self::digest(annex) == digest);
            let annex: Annex = decompress(found.ok_or(PayloadError::Annex(namespace))?, &mut room)?;
            for (at, item) in annex.items {
                // People are shown the outline, so it must be true.
                let is_it = |known: &&mut Item| is_secret(&known.target) && **known == item.without_values();
                *payload.items.get_mut(at).filter(is_it).ok_or(PayloadError::Unreadable)? = item.clone();
            }
        }
        Ok(payload)
    }

    /// The release of `run`, or why `secrets` do not hold it.
    pub(in crate::queue) fn of_run(run: &MaintenanceRun, secrets: &PayloadSecrets) -> Result<Self, String> {
        if run.spec.release.as_ref().is_none_or(|release| release.digest != Self::digest(&secrets.main)) {
            return Err("its payload has been edited".into());
        }
        let payload = Self::from_secrets(secrets).map_err(|error| error.to_string())?;
        payload.check().map(|()| payload)
    }

    /// The release without its annexes, which is enough to judge and to describe it.
    pub fn from_secret(secret: &Secret) -> Result<Self, PayloadError> {
        let mut room = MAX_BYTES;
        let payload: Self = decompress(secret, &mut room)?;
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

    /// The objects that can be tried only once the release's namespaces and CRDs exist, and need nothing else of it.
    pub fn dependents(&self) -> Vec<usize> {
        let created = self.items.iter().filter(|item| item.change == ObjectChange::Created);
        let first: Vec<&Item> = created.filter(|item| Item::stage(&item.target) == 0).collect();
        let depends = |Item { target, change, .. }: &Item| {
            // A pod needs its service account, and a binding its role.
            let needs_more = target.resource == "pods" || target.resource.ends_with("rolebindings");
            let needs_first = first.iter().any(|needed| Item::is_needed_by(&needed.target, target));
            *change == ObjectChange::Created && needs_first && !needs_more
        };
        (0..self.items.len()).filter(|at| depends(&self.items[*at])).collect()
    }

    /// The object before whose write the [`Self::dependents`] are tried, if there are any.
    pub(in crate::queue) fn first_dependent(&self) -> Option<usize> {
        self.items.iter().position(|item| Item::stage(&item.target) > 0).filter(|_| !self.dependents().is_empty())
    }

    /// The labels of a namespace once the release is in. `known` are those that it has now.
    pub fn namespace_labels(&self, name: &str, known: Option<Labels>) -> Labels {
        let planned = self.planned_labels.get_or_init(|| {
            let namespaces = self.items.iter().filter(|item| item.target.resource == "namespaces");
            namespaces.map(|item| (item.target.name.clone(), labels(&item.manifest()))).collect()
        });
        let mut labels = planned.get(name).cloned().unwrap_or_default();
        labels.extend(known.unwrap_or_default());
        labels.insert("kubernetes.io/metadata.name".into(), name.into());
        labels
    }
}

impl PayloadSecrets {
    /// Whether they say that they unpack to so much that a replica should hold only one such release at a time.
    pub fn is_large(&self) -> bool {
        let data = self.annexes.iter().chain([&self.main]).flat_map(|secret| secret.data.iter().flatten());
        data.map(|(_, bytes)| stated_length(&bytes.0)).sum::<usize>() > LARGE_BYTES
    }
}
