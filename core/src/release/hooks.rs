//! Hooks: when an object of a release has its turn, by our annotation, Helm's or Argo CD's, and how a hook ends.

use serde_json::{Value, json};

use crate::{
    api::{Phase, Target},
    names::{HOOK_MARK, SERVICE_ACCOUNT},
    text::{printable, shell_word, shorten},
};

pub const HOOK_ANNOTATION: &str = "kubemaint.dev/hook";

/// A hook's Job stays for at least this long, so that the next leader finds it.
const LEAST_TTL_SECONDS: i64 = 3600;

/// The hooks of a release together have so many times `runTimeout`.
pub(crate) const HOOKS_HAVE_TIMEOUTS: i32 = 4;
const HELM_HOOK: &str = "helm.sh/hook";
const HELM_WEIGHT: &str = "helm.sh/hook-weight";
const HELM_EVENTS: [&str; 11] = [
    "pre-install",
    "post-install",
    "pre-upgrade",
    "post-upgrade",
    "pre-delete",
    "post-delete",
    "pre-rollback",
    "post-rollback",
    "test",
    "test-success",
    "test-failure",
];
const DELETE_POLICIES: [&str; 2] = ["helm.sh/hook-delete-policy", "argocd.argoproj.io/hook-delete-policy"];
const ARGO_HOOK: &str = "argocd.argoproj.io/hook";
pub const ARGO_WAVE: &str = "argocd.argoproj.io/sync-wave";
const ARGO_EVENTS: [&str; 7] = ["presync", "sync", "postsync", "syncfail", "skip", "predelete", "postdelete"];

/// What the annotations of a manifest say.
#[derive(Debug, PartialEq)]
pub struct Timing {
    /// None if it is skipped, and two if it is both before and after.
    pub phases: Vec<Phase>,
    /// Helm's weight or Argo CD's wave.
    pub weight: i64,
}

impl Timing {
    /// `is_upgrade` says that something of the release exists.
    pub fn of(manifest: &Value, is_upgrade: bool) -> Result<Self, String> {
        let annotation = |key: &str| manifest["metadata"]["annotations"][key].as_str();
        let words = |text: &str| text.split(',').map(|word| word.trim().to_lowercase()).collect::<Vec<_>>();
        let known = |key: &str, all: &[&str], advice: &str| {
            let found = annotation(key).map(words);
            match found.iter().flatten().find(|word| !all.contains(&word.as_str())) {
                Some(word) => Err(format!("{key} is {:?}, {advice}", shorten(word, 60))),
                None => Ok(found),
            }
        };
        known(
            DELETE_POLICIES[0],
            &["before-hook-creation", "hook-succeeded", "hook-failed"],
            "which Helm does not know",
        )?;
        known(
            DELETE_POLICIES[1],
            &["beforehookcreation", "hooksucceeded", "hookfailed"],
            "which Argo CD does not know",
        )?;
        let own = known(HOOK_ANNOTATION, &["before", "after"], "and must be before or after")?;
        let helm = known(HELM_HOOK, &HELM_EVENTS, "which Helm does not know")?;
        // Argo CD too ignores Helm's annotation where it finds its own. Charts add Sync only for its sake.
        let argo = known(ARGO_HOOK, &ARGO_EVENTS, "which Argo CD does not know")?;
        let is_of_chart = helm.is_some() || manifest["metadata"]["labels"]["app.kubernetes.io/managed-by"] == "Helm";
        let argo = argo.filter(|words| !is_of_chart || words != &["sync"]);
        let (words, meanings, weights) = match (own, argo, helm) {
            (Some(words), ..) => (words, ["before", "after"], [HELM_WEIGHT, ARGO_WAVE]),
            (_, Some(words), _) if words.iter().any(|word| word == "sync") => {
                return Err(format!(
                    "{ARGO_HOOK}: Sync cannot be honoured, since a release has no waves; use PreSync or PostSync"
                ));
            }
            (_, Some(words), _) => (words, ["presync", "postsync"], [ARGO_WAVE, HELM_WEIGHT]),
            (.., Some(words)) if is_upgrade => (words, ["pre-upgrade", "post-upgrade"], [HELM_WEIGHT; 2]),
            (.., Some(words)) => (words, ["pre-install", "post-install"], [HELM_WEIGHT; 2]),
            _ => (Vec::new(), ["", ""], [ARGO_WAVE; 2]),
        };
        let weight =
            weights.into_iter().find_map(|key| Some((key, annotation(key)?))).map_or(Ok(0), |(key, text)| {
                text.trim().parse().map_err(|_| format!("{key} is {:?}, and must be a whole number", shorten(text, 60)))
            })?;
        if words.is_empty() {
            return Ok(Self { phases: vec![Phase::Main], weight });
        }
        let meant = [Phase::Before, Phase::After].into_iter().zip(meanings);
        let phases = meant.filter(|(_, meaning)| words.iter().any(|word| word == meaning)).map(|(phase, _)| phase);
        let phases: Vec<Phase> = phases.collect();
        let restarts = manifest["spec"]["restartPolicy"].as_str().is_none_or(|policy| policy == "Always");
        if manifest["kind"] == "Pod" && restarts && !phases.is_empty() {
            return Err("a Pod that is a hook would never end; give it restartPolicy: Never".into());
        }
        Ok(Self { phases, weight })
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
        annotations.insert(HOOK_MARK.into(), id.into());
    }
    manifest
}

pub(crate) fn has_mark(live: &Value, id: &str) -> bool {
    live["metadata"]["annotations"][HOOK_MARK] == id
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

/// Whether a pod of the hook has run.
pub(crate) fn has_started(live: &Value) -> bool {
    let status = &live["status"];
    ["ready", "succeeded", "failed"].iter().any(|name| status[name].as_i64() > Some(0))
        || status["phase"].as_str().is_some_and(|phase| phase != "Pending")
}

/// Whether Helm or Argo CD would delete the hook once those of its phase have succeeded.
pub(crate) fn goes_on_success(manifest: &Value) -> bool {
    has_delete_policy(manifest, ["hook-succeeded", "HookSucceeded"])
}

pub(crate) fn goes_on_failure(manifest: &Value) -> bool {
    has_delete_policy(manifest, ["hook-failed", "HookFailed"])
}

/// `words` are Helm's and Argo CD's.
fn has_delete_policy(manifest: &Value, words: [&str; 2]) -> bool {
    DELETE_POLICIES.iter().zip(words).any(|(key, word)| has_word(&manifest["metadata"]["annotations"][key], word))
}

/// Whether nobody else, such as Kueue, decides when the Job starts.
pub(crate) fn starts_by_itself(job: &Value) -> bool {
    job["spec"]["suspend"] != true && job["metadata"]["labels"]["kueue.x-k8s.io/queue-name"].is_null()
}

pub(crate) fn suspended(mut job: Value) -> Value {
    if let Some(spec) = job.get_mut("spec").and_then(Value::as_object_mut) {
        spec.insert("suspend".into(), true.into());
    }
    job
}

/// Whether `live` is a hook that a release has created and never started.
pub(crate) fn was_left_suspended(live: &Value) -> bool {
    live["spec"]["suspend"] == true
        && live["status"]["startTime"].is_null()
        && live["metadata"]["annotations"][HOOK_MARK].is_string()
}

/// Whether an annotation or a label has `word` among those that its commas part.
pub(super) fn has_word(value: &Value, word: &str) -> bool {
    value.as_str().is_some_and(|text| text.split(',').any(|one| one.trim().eq_ignore_ascii_case(word)))
}

/// Whether a pod in `manifest` needs `source`, a ConfigMap, a Secret or a service account.
pub(crate) fn reads(manifest: &Value, source: &Target) -> bool {
    let names_it = |value: &Value| ["name", "secretName"].iter().any(|field| value[field] == *source.name);
    let refers = |key: &str, value: &Value| match source.resource.as_str() {
        "serviceaccounts" => key == "serviceAccountName" && *value == *source.name,
        "secrets" if key == "imagePullSecrets" => value.as_array().into_iter().flatten().any(names_it),
        "secrets" => (key.starts_with("secret") || key.ends_with("SecretRef")) && names_it(value),
        _ => key.starts_with("configMap") && names_it(value),
    };
    match manifest {
        Value::Object(fields) => fields.iter().any(|(key, value)| refers(key, value) || reads(value, source)),
        Value::Array(items) => items.iter().any(|item| reads(item, source)),
        _ => false,
    }
}

/// Whether the dry run of a hook is refused only because the earlier one of its name still counts against a quota.
pub fn lacks_own_room(message: &str, has_earlier: bool) -> bool {
    has_earlier && message.contains("exceeded quota")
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
            ("argocd.argoproj.io/hook", "SyncFail", false, vec![]),
            ("other", "before", false, vec![Main]),
        ] {
            assert_eq!(phases(key, value, is_upgrade), Ok(wanted), "{key}: {value}");
        }
        assert!(phases(ARGO_HOOK, "Sync", true).unwrap_err().contains("cannot be honoured"));
        assert!(phases(HELM_HOOK, "pre-upgarde", true).unwrap_err().contains("which Helm does not know"));
        let labels = json!({"app.kubernetes.io/managed-by": "Helm"});
        let of_chart = json!({"metadata": {"annotations": {ARGO_HOOK: "Sync"}, "labels": labels}});
        assert_eq!(Timing::of(&of_chart, false).unwrap().phases, [Phase::Main]);
        let both = json!({"metadata": {"annotations": {ARGO_HOOK: "Sync", HELM_HOOK: "pre-upgrade"}}});
        assert_eq!(Timing::of(&both, true).unwrap().phases, [Before]);
        assert!(phases(HOOK_ANNOTATION, "pre", true).unwrap_err().contains("must be before or after"));
    }
}
