//! The objects of a release, compressed into a Secret beside its run.
//!
//! A Secret's values stay in its own namespace. For a Secret elsewhere the payload has only the keys, and the rest is
//! in an annex: a Secret of the payload's name in that namespace.
//!
//! If the payload is too large for one Secret, it has only outlines of its largest items. Those are compressed together
//! and cut into parts, each of which is a Secret beside it.

use std::{
    collections::{BTreeMap, BTreeSet},
    io::Read,
    sync::OnceLock,
};

use flate2::{
    Compression,
    read::{GzDecoder, GzEncoder},
};
use k8s_openapi::{ByteString, api::core::v1::Secret, apimachinery::pkg::apis::meta::v1::ObjectMeta};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use sha2::{Digest, Sha256};

use super::{Attempt, Item, item::labels, secrets::is_secret};
use crate::{
    api::{HelmUpgrade, Labels, MaintenanceRun, ObjectChange, Phase, Predecessor, Release, Target, Waits},
    json::{HEAVIEST_OBJECT, weight},
    names::RELEASE_LABEL,
    release::Tier,
    text::{digest, hex},
};

/// The most objects in one release.
pub const MAX_OBJECTS: usize = 1000;
/// What the API server lets one Secret hold, and what a payload and its parts may.
const SECRET_BYTES: usize = 1 << 20;
const MAX_COMPRESSED_BYTES: usize = 4 << 20;
/// What the controller is willing to unpack, and how much of that admission is.
const MAX_BYTES: usize = 32 << 20;
const MAX_MAIN_BYTES: usize = 16 << 20;
/// Most releases are far smaller than this.
const LARGE_BYTES: usize = 64 << 10;
const NAME_PREFIX: &str = "maint-release-";
const FIELD: &str = "release.json.gz";
/// For a payload with hooks, deletions, untried items or parts, which an earlier version must not take for a plain one.
const FIELD_V2: &str = "release.v2.json.gz";
/// For one with a date, a link or a Helm upgrade, which an earlier version must not ship regardless.
const FIELD_V3: &str = "release.v3.json.gz";
const PART_FIELD: &str = "part";
const ANNEX_TYPE: &str = "kubemaint.dev/release-annex";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Payload {
    pub name: String,
    /// Random, so that the digest in the run cannot be used to test guesses at a Secret's value.
    salt: String,
    /// In the order in which they are written.
    pub items: Vec<Item>,
    /// For its list.
    #[serde(default)]
    pub attempt: Attempt,
    #[serde(default)]
    pub sending: Sending,
    /// The digest of the annex in each namespace.
    #[serde(default)]
    annexes: BTreeMap<String, String>,
    /// The digest of each part.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    parts: Vec<String>,
    /// The labels in the manifests of its namespaces.
    #[serde(skip)]
    planned_labels: OnceLock<BTreeMap<String, Labels>>,
}

/// How a release is sent. Its run has the same fields.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Sending {
    pub at_once: bool,
    pub follows: Option<Predecessor>,
    pub undoes: Option<String>,
    #[serde(default)]
    pub waits: Waits,
    #[serde(default)]
    pub helm: Option<HelmUpgrade>,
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
    #[error("it takes {} KiB compressed, and the limit is 4,096 KiB, of which the Secrets for another namespace may take 1,024", .0.div_ceil(1024))]
    TooLarge(usize),
    #[error("it takes more than the limit of 32 MiB before compression")]
    TooLong,
    #[error("its payload cannot be read")]
    Unreadable,
    #[error("the part of its payload in namespace {0} has been edited or deleted")]
    Annex(String),
}

/// Where a release in `home` with these objects has annexes. A namespace that it creates can have none, so the
/// plugin creates such a one first.
fn annex_namespaces<'a>(home: &str, objects: impl Iterator<Item = (&'a Target, ObjectChange)>) -> BTreeSet<String> {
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

/// The name of the Secret with this part, counted from 1, of the payload `name`.
fn part_name(name: &str, number: usize) -> String {
    format!("{name}-{number}")
}

/// `room` is how many bytes may still be packed.
fn compress(content: &impl Serialize, room: &mut usize) -> Result<Vec<u8>, PayloadError> {
    let json = serde_json::to_vec(content).map_err(|_| PayloadError::Unreadable)?;
    *room = room.checked_sub(json.len()).ok_or(PayloadError::TooLong)?;
    let mut bytes = Vec::new();
    let mut encoder = GzEncoder::new(json.as_slice(), Compression::default());
    encoder.read_to_end(&mut bytes).map_err(|_| PayloadError::Unreadable)?;
    Ok(bytes)
}

fn packed(secret: &Secret) -> &[u8] {
    let data = |field: &str| secret.data.as_ref()?.get(field);
    [FIELD, FIELD_V2, FIELD_V3, PART_FIELD].into_iter().find_map(data).map_or(&[], |bytes| &bytes.0)
}

/// What a gzip file says that it unpacks to.
fn stated_length(bytes: &[u8]) -> usize {
    bytes.last_chunk().map_or(0, |length| u32::from_le_bytes(*length) as usize)
}

/// `room` is how many bytes may still be unpacked.
fn decompress<T: DeserializeOwned>(bytes: &[u8], room: &mut usize) -> Result<T, PayloadError> {
    let length = stated_length(bytes);
    *room = room.checked_sub(length).ok_or(PayloadError::TooLong)?;
    let mut json = Vec::with_capacity(length);
    GzDecoder::new(bytes).take(length as u64).read_to_end(&mut json).map_err(|_| PayloadError::Unreadable)?;
    if weight(&json) > json.len() + HEAVIEST_OBJECT {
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
        if items.iter().all(|item| item.phase == Phase::Main) {
            items.sort_by_key(|item| Tier::of(&item.target));
        }
        Self {
            name,
            salt,
            items,
            attempt: Attempt::default(),
            sending: Sending::default(),
            annexes: BTreeMap::new(),
            parts: Vec::new(),
            planned_labels: OnceLock::new(),
        }
    }

    /// The Secrets that hold the release, whose run is to be in `home`.
    pub fn to_secrets(&self, home: &str) -> Result<PayloadSecrets, PayloadError> {
        let name = format!("{NAME_PREFIX}{}", digest([self.salt.as_str()]));
        let secret = |namespace: &str, name: &str, type_: &str, field: &str, bytes: &[u8]| {
            let metadata = ObjectMeta {
                name: Some(name.to_owned()),
                namespace: Some(namespace.to_owned()),
                labels: Some([(RELEASE_LABEL.to_owned(), self.name.clone())].into()),
                ..ObjectMeta::default()
            };
            let data = Some([(field.to_owned(), ByteString(bytes.to_vec()))].into());
            Secret { metadata, data, type_: Some(type_.into()), ..Secret::default() }
        };
        // Before anything is copied or compressed.
        if self.items.iter().map(|item| item.manifest.len()).sum::<usize>() > MAX_BYTES {
            return Err(PayloadError::TooLong);
        }
        let (mut main, mut annexes, mut room) = (self.clone(), Vec::new(), MAX_BYTES);
        for namespace in annex_namespaces(home, self.items.iter().map(|item| (&item.target, item.change))) {
            let mut annex = Annex { salt: digest([self.salt.as_str(), &namespace]), items: BTreeMap::new() };
            for (at, item) in main.items.iter_mut().enumerate() {
                if is_secret(&item.target) && item.target.home() == namespace {
                    annex.items.insert(at, std::mem::replace(item, item.without_values()));
                }
            }
            let stored = secret(&namespace, &name, ANNEX_TYPE, FIELD, &compress(&annex, &mut room)?);
            main.annexes.insert(namespace, Self::digest(&stored));
            annexes.push(stored);
        }
        // With the first salt, whoever reads only the payload could test guesses against an annex's digest.
        main.salt = digest([self.salt.as_str(), ""]);
        let mut overflow = Annex { salt: String::new(), items: BTreeMap::new() };
        // The digests of the parts are still to be added.
        let fits =
            |main: &Self| compress(main, &mut (MAX_MAIN_BYTES - 1024)).ok().filter(|it| it.len() < SECRET_BYTES - 1024);
        let mut bytes = fits(&main);
        while bytes.is_none() && main.outline_largest(&mut overflow) {
            bytes = fits(&main);
        }
        if !overflow.items.is_empty() {
            for part in compress(&overflow, &mut room)?.chunks(SECRET_BYTES) {
                annexes.push(secret(home, &part_name(&name, main.parts.len() + 1), ANNEX_TYPE, PART_FIELD, part));
                main.parts.extend(annexes.last().map(Self::digest));
            }
            bytes = None;
        }
        let bytes = bytes.map_or_else(|| compress(&main, &mut room), Ok)?;
        let is_plain =
            main.parts.is_empty() && main.items.iter().all(|it| it.phase == Phase::Main && it.untried.is_none());
        let is_planned = !main.sending.waits.is_empty() || main.sending.helm.is_some();
        let field = if is_planned {
            FIELD_V3
        } else if is_plain {
            FIELD
        } else {
            FIELD_V2
        };
        let main = secret(home, &name, RELEASE_LABEL, field, &bytes);
        let sizes = || annexes.iter().chain([&main]).map(|secret| packed(secret).len());
        if sizes().sum::<usize>() > MAX_COMPRESSED_BYTES || sizes().any(|size| size > SECRET_BYTES) {
            return Err(PayloadError::TooLarge(sizes().sum()));
        }
        Ok(PayloadSecrets { main, annexes })
    }

    /// Moves the largest items to `overflow`, until a third of the bytes have gone. False if none is left to move.
    fn outline_largest(&mut self, overflow: &mut Annex) -> bool {
        let mut to_move = self.items.iter().map(Item::length).sum::<usize>().div_ceil(3);
        let mut by_size: Vec<(usize, &mut Item)> = self.items.iter_mut().enumerate().collect();
        by_size.sort_by_key(|(_, item)| std::cmp::Reverse(item.length()));
        let has_any = to_move > 0;
        for (at, item) in by_size {
            if to_move > 0 {
                to_move = to_move.saturating_sub(item.length());
                overflow.items.insert(at, std::mem::replace(item, item.outline()));
            }
        }
        has_any
    }

    pub(crate) fn part_count(&self) -> u32 {
        self.parts.len() as u32
    }

    /// Tells this turn of the item with this index from any other.
    pub(crate) fn id_of(&self, at: usize) -> String {
        digest([self.salt.as_str(), &at.to_string()])
    }

    /// The whole release, with the values of all its Secrets.
    pub fn from_secrets(PayloadSecrets { main, annexes }: &PayloadSecrets) -> Result<Self, PayloadError> {
        let mut payload = Self::from_secret(main)?;
        let mut room = MAX_BYTES - stated_length(packed(main));
        let by_digest: BTreeMap<String, &[u8]> = annexes.iter().map(|it| (Self::digest(it), packed(it))).collect();
        let find = |digest: &String, namespace: &str| {
            by_digest.get(digest).copied().ok_or(PayloadError::Annex(namespace.into()))
        };
        let home = main.metadata.namespace.as_deref().unwrap_or_default();
        let parts =
            std::mem::take(&mut payload.parts).iter().map(|it| find(it, home)).collect::<Result<Vec<_>, _>>()?;
        if !parts.is_empty() {
            payload.fill_in(decompress(&parts.concat(), &mut room)?, Item::outline)?;
        }
        for (namespace, digest) in std::mem::take(&mut payload.annexes) {
            payload.fill_in(decompress(find(&digest, &namespace)?, &mut room)?, Item::without_values)?;
        }
        Ok(payload)
    }

    /// People are shown the outline of each item, so that must be true.
    fn fill_in(&mut self, annex: Annex, outline: fn(&Item) -> Item) -> Result<(), PayloadError> {
        for (at, item) in annex.items {
            let is_light = item.texts().all(|text| weight(text.as_bytes()) <= HEAVIEST_OBJECT);
            let known = self.items.get_mut(at).filter(|known| is_light && **known == outline(&item));
            *known.ok_or(PayloadError::Unreadable)? = item;
        }
        Ok(())
    }

    /// The release of `run`, or why `secrets` do not hold it.
    pub fn of_run(run: &MaintenanceRun, secrets: &PayloadSecrets) -> Result<Self, String> {
        if run.spec.kind.release().is_none_or(|release| release.digest != Self::digest(&secrets.main)) {
            return Err("its payload has been edited".into());
        }
        let payload = Self::from_secrets(secrets).map_err(|error| error.to_string())?;
        payload.check().map(|()| payload)
    }

    /// The release without its annexes, which is enough to judge and to describe it.
    pub fn from_secret(secret: &Secret) -> Result<Self, PayloadError> {
        let mut room = MAX_MAIN_BYTES;
        let payload: Self = decompress(packed(secret), &mut room)?;
        // It may prune as many, and has its list.
        if payload.items.iter().filter(|item| item.phase < Phase::List || item.phase == Phase::After).count()
            > MAX_OBJECTS
            || payload.items.len() > 2 * MAX_OBJECTS + 1
        {
            return Err(PayloadError::TooMany(payload.items.len()));
        }
        let label = secret.metadata.labels.as_ref().and_then(|labels| labels.get(RELEASE_LABEL));
        if label != Some(&payload.name)
            || payload.name.is_empty()
            || payload.parts.len() > MAX_COMPRESSED_BYTES / SECRET_BYTES
        {
            return Err(PayloadError::Unreadable);
        }
        Ok(payload)
    }

    /// A digest of all the Secret's data.
    pub fn digest(secret: &Secret) -> String {
        hex(&Sha256::digest(serde_json::json!(secret.data).to_string()))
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
    /// What is past the limit is refused unopened.
    pub fn is_large(&self) -> bool {
        let is_part = |secret: &Secret| secret.data.as_ref().is_some_and(|data| data.contains_key(PART_FIELD));
        let lengths = self.annexes.iter().chain([&self.main]).map(|secret| stated_length(packed(secret)));
        stated_length(packed(&self.main)) <= MAX_MAIN_BYTES
            && (self.annexes.iter().any(is_part) || lengths.sum::<usize>() > LARGE_BYTES)
    }

    /// Whether they take more than any payload may, so that no more of them should be read.
    pub fn is_overfull(&self) -> bool {
        let data = self.annexes.iter().chain([&self.main]).flat_map(|secret| secret.data.iter().flatten());
        data.map(|(_, bytes)| bytes.0.len()).sum::<usize>() > 2 * MAX_COMPRESSED_BYTES
    }
}

/// The Secrets that hold the payload of `run`: the main one, its parts, and its annexes in other namespaces.
pub fn payload_targets(run: &MaintenanceRun) -> Vec<Target> {
    let Some(Release { payload, parts, objects, .. }) = run.spec.kind.release() else { return Vec::new() };
    let secret = |namespace: &str, name: String| Target::named("", "Secret", "secrets", namespace, &name);
    let home = run.spec.target.home();
    let mut all = vec![secret(home, payload.clone())];
    all.extend((1..=*parts as usize).map(|number| secret(home, part_name(payload, number))));
    let elsewhere = annex_namespaces(home, objects.iter().map(|object| (&object.target, object.change)));
    all.extend(elsewhere.iter().map(|namespace| secret(namespace, payload.clone())));
    all
}
