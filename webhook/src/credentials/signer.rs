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
    api::{
        Author, MaintenanceRun,
        signature::{CURRENT, claimed, signed_text},
    },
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

    /// Encrypts the `extra` of the run's author, which must be in the clear, and signs the run.
    pub fn sign(&self, run: &mut MaintenanceRun) -> anyhow::Result<()> {
        let key = self.0.read().last().cloned().ok_or_else(|| anyhow!("there is no key to sign with"))?;
        let author = &mut run.spec.author;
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
        run.spec.seal = digest(&key, run, 1).unwrap_or_default();
        run.spec.signature = format!("{CURRENT}:{}", digest(&key, run, CURRENT).unwrap_or_default());
        Ok(())
    }

    pub fn verifies(&self, run: &MaintenanceRun) -> bool {
        let Some((version, given)) = claimed(run) else { return false };
        self.0.read().iter().any(|key| digest(key, run, version).is_some_and(|right| right == given))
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

fn digest(key: &[u8], run: &MaintenanceRun, version: u32) -> Option<String> {
    Some(hex(mac(key, &signed_text(run, version)?).as_ref()))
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
    use super::*;

    fn signed() -> (RunSigner, MaintenanceRun) {
        let signer = RunSigner(RwLock::new(vec![vec![7; 32]]));
        let mut run = MaintenanceRun::new("web-1", Default::default());
        run.spec.author.extra = [("token".to_owned(), vec!["hunter2".to_owned()])].into();
        signer.sign(&mut run).unwrap();
        (signer, run)
    }

    #[test]
    fn a_run_is_verified_by_the_version_that_it_names_or_else_by_the_first() {
        let (signer, run) = signed();
        let verifies = |change: fn(&mut MaintenanceRun)| {
            let mut run = run.clone();
            change(&mut run);
            signer.verifies(&run)
        };
        assert!(verifies(|_| {}) && verifies(|run| run.spec.signature.clear()));
        assert!(!verifies(|run| run.spec.windows.push("open".into())));
        assert!(!verifies(|run| run.spec.signature.replace_range(..1, "3")));
        assert!(!verifies(|run| (run.spec.signature, run.spec.author.username) = (String::new(), "admin".into())));
    }

    #[test]
    fn only_the_key_reveals_an_authors_extra() {
        let (signer, run) = signed();
        assert!(!serde_json::json!(run).to_string().contains("hunter2"));
        assert_eq!(signer.reveal(&run.spec.author).unwrap().extra["token"], ["hunter2"]);
        assert_eq!(RunSigner(RwLock::new(vec![vec![8; 32]])).reveal(&run.spec.author), None);
    }
}
