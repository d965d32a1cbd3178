//! The controller's signature on runs, and the encryption of their authors' `extra`.
//!
//! The admission policy keeps others from writing runs, but only while it is there. The signature tells, afterwards,
//! whether a run was made or edited while it was not.

use std::sync::Arc;

use anyhow::anyhow;
use base64::{Engine, prelude::BASE64_STANDARD};
use k8s_openapi::{ByteString, api::core::v1::Secret};
use kube::Client;
use maint_core::{
    api::{Author, signature::Key},
    text::hex,
};
use parking_lot::RwLock;
use ring::{
    aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce, UnboundKey},
    hmac,
};

use super::{
    random, random_bytes,
    secret::{SecretUser, maintain_secret},
};
use crate::tasks::Tasks;

const SECRET: &str = "maint-webhook-seal";
const FIELD: &str = "key";
/// The one key of a stored author's `extra`. Authenticators put tokens there, and whoever has `edit` reads runs.
const ENCRYPTED_EXTRA: &str = "kubemaint.dev/encrypted";

/// Every key that the Secret has held while this process ran. The last one signs.
#[derive(Default)]
pub struct RunSigner(RwLock<Vec<Vec<u8>>>);

impl RunSigner {
    /// Loads or makes the key, and from then on puts it back if its Secret is deleted.
    pub async fn start(self: &Arc<Self>, client: &Client, tasks: &mut Tasks) {
        maintain_secret(client, SECRET, self.clone(), tasks).await;
    }

    /// Encrypts the author's `extra`, which must be in the clear.
    pub fn encrypt(&self, author: &mut Author) -> anyhow::Result<()> {
        let key = self.0.read().last().cloned().ok_or_else(|| anyhow!("there is no key to encrypt with"))?;

        if !author.extra.is_empty() {
            let nonce = random_bytes::<NONCE_LEN>()?;
            let mut text = serde_json::to_vec(&author.extra)?;
            let sealed = cipher(&key).and_then(|cipher| {
                cipher
                    .seal_in_place_append_tag(
                        Nonce::assume_unique_for_key(nonce),
                        Aad::from(&author.username),
                        &mut text,
                    )
                    .ok()
            });
            sealed.ok_or_else(|| anyhow!("the author's extra cannot be encrypted"))?;
            author.extra =
                [(ENCRYPTED_EXTRA.to_owned(), vec![BASE64_STANDARD.encode([&nonce, &text[..]].concat())])].into();
        }

        Ok(())
    }

    /// A stored author, with their `extra` in the clear.
    pub fn reveal(&self, author: &Author) -> Option<Author> {
        let Some(encrypted) = author.extra.get(ENCRYPTED_EXTRA) else { return Some(author.clone()) };
        let bytes = BASE64_STANDARD.decode(encrypted.first()?).ok()?;
        let (nonce, text) = bytes.split_first_chunk::<NONCE_LEN>()?;
        let extra = self.0.read().iter().find_map(|key| {
            let (nonce, mut text) = (Nonce::assume_unique_for_key(*nonce), text.to_vec());
            serde_json::from_slice(cipher(key)?.open_in_place(nonce, Aad::from(&author.username), &mut text).ok()?).ok()
        })?;
        Some(Author { extra, ..author.clone() })
    }
}

fn mac(key: &[u8], text: &str) -> hmac::Tag {
    hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key), text.as_bytes())
}

impl Key for RunSigner {
    fn digest(&self, text: &str) -> String {
        self.0.read().last().map(|key| hex(mac(key, text).as_ref())).unwrap_or_default()
    }

    fn verifies(&self, text: &str, digest: &str) -> bool {
        self.0.read().iter().any(|key| hex(mac(key, text).as_ref()) == digest)
    }
}

/// Signed texts are JSON arrays, so no signature gives this key away.
fn cipher(key: &[u8]) -> Option<LessSafeKey> {
    UnboundKey::new(&CHACHA20_POLY1305, mac(key, "extra").as_ref()).ok().map(LessSafeKey::new)
}

impl SecretUser for RunSigner {
    fn adopt(&self, secret: &Secret) -> anyhow::Result<()> {
        let key = secret.data.as_ref().and_then(|data| data.get(FIELD)).filter(|key| key.0.len() >= 32);
        let key = key.ok_or_else(|| anyhow!("it has no {FIELD} of 32 bytes"))?;
        let mut keys = self.0.write();
        keys.retain(|known| *known != key.0);
        keys.push(key.0.clone());
        Ok(())
    }

    fn replacement(&self) -> anyhow::Result<Secret> {
        let key = self.0.read().last().cloned().map_or_else(|| random().map(String::into_bytes), Ok)?;
        Ok(Secret { data: Some([(FIELD.into(), ByteString(key))].into()), ..Secret::default() })
    }
}

#[cfg(test)]
mod tests {
    use maint_core::api::{MaintenanceRun, RunKind, RunStatus, migrate};
    use serde_json::{Value, json};

    use super::*;

    fn signed() -> (RunSigner, MaintenanceRun) {
        let signer = RunSigner(RwLock::new(vec![vec![7; 32]]));
        let mut run = MaintenanceRun::new("web-1", Default::default());
        run.spec.author.extra = [("token".to_owned(), vec!["hunter2".to_owned()])].into();
        signer.encrypt(&mut run.spec.author).unwrap();
        run.sign(&signer);
        (signer, run)
    }

    #[test]
    fn no_edit_of_a_runs_spec_or_of_the_facts_in_its_status_goes_unnoticed() {
        let (signer, mut run) = signed();
        run.spec.kind = RunKind::Tool(Default::default(), Default::default());
        run.sign(&signer);
        run.status =
            Some(run.signed_status(RunStatus { release: Some(Default::default()), ..Default::default() }, &signer));
        let stays_signed = |patch: Value| {
            let mut edited = json!(run);
            for (pointer, value) in patch.as_object().unwrap() {
                let (parent, field) = pointer.rsplit_once('/').unwrap();
                edited.pointer_mut(parent).unwrap()[field] = value.clone();
            }
            serde_json::from_value::<MaintenanceRun>(edited).unwrap().is_signed(&signer)
        };
        assert!(stays_signed(json!({"/status/message": "anything", "/status/state": "Failed"})));
        for patch in [
            json!({"/spec/signature": ""}),
            json!({"/spec/signature": run.spec.signature.replacen('3', "2", 1)}),
            json!({"/spec/windows": ["open"]}),
            json!({"/spec/author/username": "admin"}),
            json!({"/spec/tool/undoCommand": "rm -rf ."}),
            json!({"/status/signature": ""}),
            json!({"/status/startedAt": "2027-01-08T10:00:00Z"}),
            json!({"/status/release/changed": [{"object": 0, "new": "{}"}]}),
        ] {
            assert!(!stays_signed(patch.clone()), "{patch}");
        }
    }

    #[test]
    fn the_runs_of_every_format_are_signed_but_not_once_their_stronger_signature_is_cleared() {
        let stored = |name: &str| {
            let path = format!("{}/../tests/data/stored/{name}.json", env!("CARGO_MANIFEST_DIR"));
            serde_json::from_slice::<Value>(&std::fs::read(path).unwrap()).unwrap()
        };
        for (format, names) in [
            ("0.1", &["queued", "succeeded"][..]),
            ("2026-12", &["held", "release-queued", "to-wake"]),
            ("2027-01", &["apply-queued", "direct-failed", "sync", "to-wake", "release-in-hook", "release-in-parts"]),
        ] {
            let signer = RunSigner::default();
            signer.adopt(&serde_json::from_value(stored(&format!("{format}/secret-seal"))).unwrap()).unwrap();
            for name in names {
                let mut run = migrate::run(serde_json::from_value(stored(&format!("{format}/run-{name}"))).unwrap());
                assert!(run.is_signed(&signer), "{format} {name}");
                run.spec.signature.clear();
                assert_eq!(run.is_signed(&signer), format == "0.1", "{format} {name}");
            }
        }
    }

    #[test]
    fn only_the_key_reveals_an_authors_extra() {
        let (signer, run) = signed();
        assert!(!serde_json::json!(run).to_string().contains("hunter2"));
        assert_eq!(signer.reveal(&run.spec.author).unwrap().extra["token"], ["hunter2"]);
        assert_eq!(RunSigner(RwLock::new(vec![vec![8; 32]])).reveal(&run.spec.author), None);
    }
}
