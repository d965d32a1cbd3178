//! Hooks: when an object of a release has its turn, by our annotation, Helm's or Argo CD's, and how a hook ends.

use serde_json::{Value, json};

use crate::{
    api::{Phase, Target},
    names::SERVICE_ACCOUNT,
    text::{printable, shell_word, shorten},
};

pub const HOOK_ANNOTATION: &str = "kubemaint.dev/hook";
/// Tells the Job or the Pod that a release has made from an earlier one of the same name.
const MARK: &str = "kubemaint.dev/hook-id";
/// A hook's Job stays for at least this long, so that the next leader finds it.
const LEAST_TTL_SECONDS: i64 = 3600;

/// What the annotations of a manifest say.
#[derive(Debug, PartialEq)]
pub struct Timing {
    /// None if it is skipped, and two if it is both before and after.
    pub phases: Vec<Phase>,
    /// Helm's weight or Argo CD's wave.
    pub weight: i64,
}

impl Timing {
    /// `is_upgrade` says that some workload of the release exists.
    pub fn of(manifest: &Value, is_upgrade: bool) -> Result<Self, String> {
        let annotation = |key: &str| manifest["metadata"]["annotations"][key].as_str();
        let words = |text: &str| text.split(',').map(|word| word.trim().to_lowercase()).collect::<Vec<_>>();
        let (words, meanings, weight) = if let Some(text) = annotation(HOOK_ANNOTATION) {
            if let Some(word) = words(text).iter().find(|word| !["before", "after"].contains(&word.as_str())) {
                return Err(format!("{HOOK_ANNOTATION} is {:?}, and must be before or after", shorten(word, 60)));
            }
            (
                words(text),
                ["before", "after"],
                annotation("helm.sh/hook-weight").or(annotation("argocd.argoproj.io/sync-wave")),
            )
        } else if let Some(text) = annotation("argocd.argoproj.io/hook") {
            // Argo CD too ignores Helm's annotation where it finds its own.
            if words(text) == ["sync"] {
                return Ok(Self { phases: vec![Phase::Main], weight: 0 });
            }
            (words(text), ["presync", "postsync"], annotation("argocd.argoproj.io/sync-wave"))
        } else if let Some(text) = annotation("helm.sh/hook") {
            let meanings = if is_upgrade { ["pre-upgrade", "post-upgrade"] } else { ["pre-install", "post-install"] };
            (words(text), meanings, annotation("helm.sh/hook-weight"))
        } else {
            return Ok(Self { phases: vec![Phase::Main], weight: 0 });
        };
        let meant = [Phase::Before, Phase::After].into_iter().zip(meanings);
        let phases = meant.filter(|(_, meaning)| words.iter().any(|word| word == meaning)).map(|(phase, _)| phase);
        Ok(Self { phases: phases.collect(), weight: weight.and_then(|text| text.trim().parse().ok()).unwrap_or(0) })
    }
}

/// The Job or the Pod to create for a hook. `id` is this turn's own.
pub(crate) fn marked(mut manifest: Value, id: &str) -> Value {
    if let Some(ttl) = manifest.pointer_mut("/spec/ttlSecondsAfterFinished").filter(|ttl| ttl.is_i64()) {
        *ttl = ttl.as_i64().max(Some(LEAST_TTL_SECONDS)).into();
    }
    if let Some(metadata) = manifest.get_mut("metadata").and_then(Value::as_object_mut)
        && let Value::Object(annotations) = metadata.entry("annotations").or_insert(json!({}))
    {
        annotations.insert(MARK.into(), id.into());
    }
    manifest
}

pub(crate) fn has_mark(live: &Value, id: &str) -> bool {
    live["metadata"]["annotations"][MARK] == id
}

/// The user as whom a hook's pods act.
pub(crate) fn user(target: &Target, manifest: &Value) -> String {
    let pod = manifest.pointer("/spec/template/spec").unwrap_or(&manifest["spec"]);
    let names = ["serviceAccountName", "serviceAccount"].into_iter().filter_map(|field| pod[field].as_str());
    let name = names.into_iter().find(|name| !name.is_empty()).unwrap_or("default");
    format!("{SERVICE_ACCOUNT}{}:{}", target.home(), shorten(name, 253))
}

/// How a hook has ended, if it has. An error says why it has failed.
pub(crate) fn ending(live: &Value) -> Option<Result<(), String>> {
    let status = &live["status"];
    let condition =
        |kind: &str| status["conditions"].as_array()?.iter().find(|one| one["type"] == kind && one["status"] == "True");
    let why = |of: &Value| {
        shorten(&printable(of["message"].as_str().or(of["reason"].as_str()).unwrap_or("its pod has failed")), 200)
    };
    match (status["phase"].as_str(), condition("Failed")) {
        (Some("Failed"), _) => Some(Err(why(status))),
        (_, Some(failed)) => Some(Err(why(failed))),
        (phase, None) => (phase == Some("Succeeded") || condition("Complete").is_some()).then_some(Ok(())),
    }
}

pub(crate) fn log_command(target: &Target) -> String {
    format!("kubectl logs {} -n {}", shell_word(&target.reference()), shell_word(target.home()))
}

#[cfg(test)]
mod tests {
    use super::{Phase::*, *};

    #[test]
    fn each_tools_annotation_says_when() {
        let phases = |key: &str, value: &str, is_upgrade| {
            Timing::of(&json!({"metadata": {"annotations": {key: value}}}), is_upgrade).map(|timing| timing.phases)
        };
        for (key, value, is_upgrade, wanted) in [
            (HOOK_ANNOTATION, " After", true, vec![After]),
            ("helm.sh/hook", "pre-install, pre-upgrade,post-upgrade", true, vec![Before, After]),
            ("helm.sh/hook", "pre-install", true, vec![]),
            ("helm.sh/hook", "pre-install,post-upgrade", false, vec![Before]),
            ("helm.sh/hook", "test,pre-delete,post-rollback", true, vec![]),
            ("argocd.argoproj.io/hook", "PreSync", false, vec![Before]),
            ("argocd.argoproj.io/hook", "Sync", false, vec![Main]),
            ("argocd.argoproj.io/hook", "SyncFail", false, vec![]),
            ("other", "before", false, vec![Main]),
        ] {
            assert_eq!(phases(key, value, is_upgrade), Ok(wanted), "{key}: {value}");
        }
        assert!(phases(HOOK_ANNOTATION, "pre", true).unwrap_err().contains("must be before or after"));
    }
}
