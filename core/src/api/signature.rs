//! What the controller's signatures cover: all of a run's spec, and all the facts in its status.
//!
//! The text is the object's own JSON, so a new field is covered without a new version. It must be left out of the JSON
//! while it has its default, or stored runs would lose their signatures.

use serde_json::json;

use super::{MaintenanceRun, RunSpec, RunStatus, migrate::earlier_signature};

const VERSION: &str = "3:";

/// Makes and checks the digests of texts.
pub trait Key {
    fn digest(&self, text: &str) -> String;
    fn verifies(&self, text: &str, digest: &str) -> bool;
}

impl MaintenanceRun {
    pub fn sign(&mut self, key: &impl Key) {
        self.spec.seal.clear();
        self.spec.signature = format!("{VERSION}{}", key.digest(&self.spec_text()));
    }

    /// `status` with the signature that it needs as this run's.
    pub fn signed_status(&self, status: RunStatus, key: &impl Key) -> RunStatus {
        RunStatus { signature: key.digest(&self.status_text(&status)), ..status }
    }

    /// Whether nobody but the holder of `key` has written the run.
    pub fn is_signed(&self, key: &impl Key) -> bool {
        let Some(digest) = self.spec.signature.strip_prefix(VERSION) else {
            return earlier_signature(self).is_some_and(|(text, digest)| key.verifies(&text, digest));
        };
        let is_own = |status: &RunStatus| key.verifies(&self.status_text(status), &status.signature);
        key.verifies(&self.spec_text(), digest) && self.status.as_ref().is_none_or(is_own)
    }

    fn spec_text(&self) -> String {
        json!(("spec", self.key(), RunSpec { signature: String::new(), ..self.spec.clone() })).to_string()
    }

    /// The state, the stage and the message follow from the rest, and are never acted on.
    fn status_text(&self, status: &RunStatus) -> String {
        let facts =
            RunStatus { state: None, stage: None, message: String::new(), signature: String::new(), ..status.clone() };
        json!(("status", self.uid(), facts)).to_string()
    }
}
