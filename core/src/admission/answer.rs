//! A judgement as the API server is told it.

use std::collections::BTreeMap;

use serde::Serialize;
use strum::{EnumIter, IntoStaticStr};

use super::{
    denial::{Denial, Fate, Forecast},
    facts::Caller,
    judgement::{Decision, Judgement},
    rollbacks::admission_notice,
    wording,
    wording::without_immutable,
};
use crate::policy::WhenClosed;
/// The answer to a request, as it is counted, logged and audited.
#[derive(Clone, Copy, Debug, PartialEq, EnumIter, IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum VerdictLabel {
    Allowed,
    Denied,
    Queued,
    Warned,
    Overridden,
    Replayed,
    /// The reverse of a recent change, or of a failed run.
    Rollback,
    DryRun,
    /// The body is no admission review.
    Unreadable,
    /// The request was refused because the windows could not be checked.
    Error,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Answer {
    #[serde(skip)]
    pub label: VerdictLabel,
    uid: String,
    allowed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<Refusal>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
    audit_annotations: BTreeMap<&'static str, String>,
}

#[derive(Serialize)]
struct Refusal {
    code: u16,
    reason: &'static str,
    message: String,
}

impl Answer {
    /// The run that the answer is about, as `namespace/name`.
    pub fn run(&self) -> Option<&str> {
        self.audit_annotations.get("run").map(String::as_str)
    }

    /// The AdmissionReview.
    pub fn body(&self) -> serde_json::Result<Vec<u8>> {
        #[derive(Serialize)]
        #[serde(rename_all = "camelCase")]
        struct Envelope<'a> {
            api_version: &'static str,
            kind: &'static str,
            response: &'a Answer,
        }
        serde_json::to_vec(&Envelope { api_version: "admission.k8s.io/v1", kind: "AdmissionReview", response: self })
    }

    fn refuse(&mut self, is_retried: bool, message: String) {
        // After a 409 or a 422, `kubectl apply --force` would delete the object. After a 429, a drain tries again.
        let (code, reason) = if is_retried { (429, "TooManyRequests") } else { (403, "Forbidden") };
        self.allowed = false;
        self.status = Some(Refusal { code, reason, message: without_immutable(message) });
    }

    fn audit(&mut self, key: &'static str, value: String) {
        self.audit_annotations.insert(key, value);
    }
}

impl Judgement<'_> {
    pub fn answer(self) -> Answer {
        let (review, verdict, now) = (&*self.review, &self.verdict, self.now);
        let mut answer = Answer {
            label: VerdictLabel::Allowed,
            uid: review.uid.to_string(),
            allowed: true,
            status: None,
            warnings: Vec::new(),
            audit_annotations: BTreeMap::new(),
        };
        let windows: Vec<&str> = verdict.guards.iter().take(20).map(|guard| guard.policy.name.as_str()).collect();
        answer.audit("windows", windows.join(","));
        answer.label = match &self.decision {
            Decision::Admit => self.explain_admission(&mut answer),
            Decision::Replay { .. } => {
                self.explain_admission(&mut answer);
                VerdictLabel::Replayed
            }
            Decision::Undo { .. } => VerdictLabel::Rollback,
            Decision::Foretell(fate) => {
                answer.warnings.push(Forecast::new(&review.target, verdict, fate, now).to_string());
                VerdictLabel::DryRun
            }
            Decision::Deny(denial) => {
                answer.refuse(review.is_eviction() && !denial.ends_drain, denial.message(review, verdict, now));
                answer.warnings.extend(denial.warning(review, verdict, now));
                if matches!(denial.fate, Fate::Queued(_)) { VerdictLabel::Queued } else { VerdictLabel::Denied }
            }
            Decision::Refuse(message) => {
                answer.refuse(review.is_eviction(), message.clone());
                VerdictLabel::Denied
            }
            Decision::Fail(why) => {
                let message = format!("NOT APPLIED: the maintenance windows could not be checked: {why}. Try again.");
                answer.refuse(review.is_eviction(), message);
                VerdictLabel::Error
            }
        };
        match self.decision {
            _ if self.caller != Caller::ApiServer => {}
            Decision::Replay { run } | Decision::Undo { run } => answer.audit("run", run),
            Decision::Deny(Denial { fate: Fate::Queued(run) | Fate::Withdrew(run), .. }) => {
                answer.audit("run", run.key())
            }
            _ => {}
        }
        answer.audit("verdict", <&str>::from(answer.label).to_owned());
        answer.warnings.extend(self.warnings);
        answer
    }

    fn explain_admission(&self, answer: &mut Answer) -> VerdictLabel {
        let (review, verdict) = (&*self.review, &self.verdict);
        let mut label = VerdictLabel::Allowed;
        if verdict.effect() == Some(WhenClosed::Warn) {
            label = VerdictLabel::Warned;
            answer.warnings.push(wording::closed_warning(&review.target, verdict, self.now));
        }
        let overrides = if review.dry_run { Vec::new() } else { verdict.overrides() };
        if !overrides.is_empty() {
            label = VerdictLabel::Overridden;
            let notices: Vec<String> = match self.caller {
                Caller::ApiServer => overrides.into_iter().map(|used| wording::override_notice(used)).collect(),
                _ => vec!["let in by an override".to_owned()],
            };
            answer.audit("override", notices.join("; "));
            answer.warnings.extend(notices);
        }
        if review.dry_run {
            return VerdictLabel::DryRun;
        }
        if let Some(policy) = verdict.reversals(self.now).last() {
            label = VerdictLabel::Rollback;
            let notice = admission_notice(policy);
            answer.warnings.push(format!("{}: {notice}", review.target.reference()));
            answer.audit("rollback", notice);
        }
        label
    }
}
