//! What is wrong with the pods of a rollout or a hook, and whether waiting any longer can help.

use chrono::TimeDelta;
use serde_json::Value;

use super::{
    listing::items,
    rollout::condition,
    workload::{NewPods, REVISION, Workload},
};
use crate::{
    api::PodProblem,
    lifecycle::{
        Request,
        active::{ActiveRun, Context},
    },
    machine::Reason,
    text::{printable, shorten},
    time::Time,
};

/// A pod that has been stuck for so long will not come free.
const STUCK_FOR: TimeDelta = TimeDelta::minutes(1);
const MOST_RESTARTS: i64 = 4;
/// How many of a workload's new pods are looked at.
const MOST_PODS: u32 = 20;
/// How registries and runtimes say that there is no such image, and not that they cannot be reached.
const NO_SUCH_IMAGE: [&str; 4] = ["not found", "manifest unknown", "does not exist", "name unknown"];

pub(super) struct Finding {
    pub problem: PodProblem,
    /// Whether every new pod is stuck.
    pub is_hopeless: bool,
}

impl ActiveRun {
    /// Gives the request for what must be read first. What the author may not read tells nothing.
    pub(super) fn diagnose(&self, workload: &Workload, now: Time) -> Result<Option<Finding>, Request> {
        let Some(pods) = self.new_pods(workload)? else { return Ok(None) };
        let mut findings = Vec::new();
        // The kubelet tells of a volume that it cannot mount only in an Event, and pods of one template share theirs.
        let mut mount_failure = None;
        for pod in pods.iter().filter(|pod| pod["metadata"]["deletionTimestamp"].is_null()) {
            if is_being_created(pod) && mount_failure.is_none() {
                mount_failure = Some(self.warning(workload, &pod["metadata"]["uid"], "FailedMount")?);
            }
            findings.push(examine(pod, mount_failure.clone().flatten().filter(|_| is_being_created(pod)), now));
        }
        let is_hopeless = findings.iter().all(|found| found.as_ref().is_some_and(|found| found.is_hopeless));
        let has_pods = !findings.is_empty();
        let mut found = findings.into_iter().flatten().max_by_key(|found| found.is_hopeless);
        if found.is_none() {
            let refusal = match &workload.refusal {
                None if !has_pods => self.warning(workload, &workload.uid.as_str().into(), "FailedCreate")?,
                said => said.clone(),
            };
            let problem = |why: String| PodProblem {
                reason: "FailedCreate".into(),
                message: text(&why),
                ..PodProblem::default()
            };
            found = refusal.map(|why| Finding { problem: problem(why), is_hopeless: false });
        }
        let object = workload.target.reference();
        Ok(found.map(|found| Finding {
            problem: PodProblem { object, ..found.problem },
            is_hopeless: is_hopeless && has_pods,
        }))
    }

    /// None if it is not known which they are.
    fn new_pods(&self, workload: &Workload) -> Result<Option<Vec<Value>>, Request> {
        let label = match &workload.pods {
            NewPods::Itself(pod) => return Ok(Some(vec![Value::clone(pod)])),
            NewPods::All => String::new(),
            NewPods::Labelled(label) => label.clone(),
            NewPods::OfRevision(revision) => {
                let listing = workload.listing("apps", "ReplicaSet", "replicasets", 100).labelled(&workload.selector);
                let Ok(page) = self.page(&listing)? else { return Ok(None) };
                let is_new =
                    |set: &&Value| workload.is_owner_of(set) && set["metadata"]["annotations"][REVISION] == *revision;
                let hash = items(&page)
                    .iter()
                    .find(is_new)
                    .and_then(|set| set["metadata"]["labels"]["pod-template-hash"].as_str());
                let Some(hash) = hash else { return Ok(None) };
                format!("pod-template-hash={hash}")
            }
        };
        let labels = [workload.selector.as_str(), &label].join(",");
        let listing = workload.listing("", "Pod", "pods", MOST_PODS).labelled(labels.trim_matches(','));
        Ok(self.page(&listing)?.ok().map(|page| items(&page).to_vec()))
    }

    /// The message of the latest Event with this reason about the object with this UID.
    fn warning(&self, workload: &Workload, uid: &Value, reason: &str) -> Result<Option<String>, Request> {
        let fields = format!("involvedObject.uid={},reason={reason}", uid.as_str().unwrap_or_default());
        let Ok(page) = self.page(&workload.listing("", "Event", "events", 20).with_fields(fields))? else {
            return Ok(None);
        };
        let latest = items(&page).iter().max_by_key(|event| event["lastTimestamp"].as_str());
        Ok(latest.and_then(|event| event["message"].as_str()).map(str::to_owned))
    }

    /// Notes what is wrong with the first of `workloads` that shows anything, or gives the request for that.
    pub(super) fn note_cause(&mut self, workloads: &[Workload], now: Time) -> Option<Request> {
        for workload in workloads {
            match self.diagnose(workload, now) {
                _ if self.status.cause.is_some() => break,
                Err(request) => return Some(request),
                Ok(found) => self.status.cause = found.map(|found| found.problem),
            }
        }
        None
    }

    pub(super) fn with_cause(&self, why: String) -> String {
        self.status.cause.iter().fold(why, |why, cause| format!("{why}; {cause}"))
    }

    /// Fails the run, once it has noted the cause.
    pub(super) fn fail_with_cause(
        &mut self,
        workloads: &[Workload],
        (reason, why): (Reason, String),
        context: &Context,
    ) -> Option<Request> {
        self.note_cause(workloads, context.now).or_else(|| self.fail(reason, self.with_cause(why), context))
    }
}

fn containers(pod: &Value) -> impl Iterator<Item = &Value> {
    ["initContainerStatuses", "containerStatuses"]
        .into_iter()
        .filter_map(|name| pod["status"][name].as_array())
        .flatten()
}

fn is_being_created(pod: &Value) -> bool {
    let waits = |container: &Value| {
        matches!(container["state"]["waiting"]["reason"].as_str(), Some("ContainerCreating" | "PodInitializing"))
    };
    containers(pod).next().is_some() && containers(pod).all(waits)
}

fn text(said: &str) -> String {
    shorten(&printable(said), 300)
}

/// What keeps `pod` from being ready, if it shows anything.
fn examine(pod: &Value, mount_failure: Option<String>, now: Time) -> Option<Finding> {
    if condition(pod, "Ready")["status"] == "True" {
        return None;
    }
    let said = |value: &Value| text(value.as_str().unwrap_or_default());
    let of_pod = |reason: String, message: String| PodProblem { reason, message, ..PodProblem::default() };
    let placement = condition(pod, "PodScheduled");
    let (problem, is_stuck) =
        match (containers(pod).filter_map(examine_container).max_by_key(|(_, is_stuck)| *is_stuck), mount_failure) {
            (Some(found), _) => found,
            (_, Some(why)) => {
                (of_pod("FailedMount".into(), text(&why)), why.contains("not found") || why.contains("non-existent"))
            }
            _ if placement["status"] == "False" => {
                (of_pod(said(&placement["reason"]), said(&placement["message"])), false)
            }
            _ if pod["status"]["reason"].is_string() => {
                (of_pod(said(&pod["status"]["reason"]), said(&pod["status"]["message"])), false)
            }
            _ => {
                let unready = containers(pod)
                    .find(|container| container["ready"] == false && container["state"]["running"].is_object())?;
                let problem = of_pod("NotReady".into(), "it runs, and does not pass its probes".into());
                (PodProblem { container: said(&unready["name"]), ..problem }, false)
            }
        };
    let since = pod["status"]["startTime"].as_str().and_then(|text| text.parse::<Time>().ok());
    let is_hopeless = is_stuck && since.is_some_and(|since| now - since >= STUCK_FOR);
    Some(Finding { problem: PodProblem { pod: said(&pod["metadata"]["name"]), ..problem }, is_hopeless })
}

/// With whether it is stuck.
fn examine_container(container: &Value) -> Option<(PodProblem, bool)> {
    let said = |value: &Value| text(value.as_str().unwrap_or_default());
    let (state, name) = (&container["state"], said(&container["name"]));
    let (reason, message) =
        (said(&state["waiting"]["reason"]), state["waiting"]["message"].as_str().unwrap_or_default());
    let is_stuck = match reason.as_str() {
        _ if container["ready"] == true => return None,
        "ErrImagePull" | "ImagePullBackOff" => NO_SUCH_IMAGE.iter().any(|words| message.contains(words)),
        "InvalidImageName" | "ErrImageNeverPull" | "CreateContainerConfigError" => true,
        "CreateContainerError" => false,
        _ => {
            let ended = [state, &container["lastState"]].into_iter().find_map(|state| state.get("terminated"))?;
            let restarts = container["restartCount"].as_i64().unwrap_or_default();
            if restarts == 0 && ended["exitCode"] == 0 {
                return None;
            }
            let is_looping = restarts > 0 && ended["reason"] != "OOMKilled";
            let problem = PodProblem {
                container: name,
                reason: if is_looping { "CrashLoopBackOff".into() } else { said(&ended["reason"]) },
                exit_code: ended["exitCode"].as_i64(),
                termination_message: printable(&both_ends(ended["message"].as_str().unwrap_or_default().trim(), 250)),
                ..PodProblem::default()
            };
            // One that runs again may be about to pass its probes.
            return Some((problem, restarts >= MOST_RESTARTS && !state["running"].is_object()));
        }
    };
    Some((PodProblem { container: name, reason, message: text(message), ..PodProblem::default() }, is_stuck))
}

/// So many characters from each end. A program's own message has the error first, and the tail of its log last.
fn both_ends(text: &str, each: usize) -> String {
    let head = text.char_indices().nth(each).map(|(at, _)| at);
    let tail = text.char_indices().nth_back(each - 1).map(|(at, _)| at);
    match head.zip(tail) {
        Some((head, tail)) if head < tail => format!("{} … {}", &text[..head], &text[tail..]),
        _ => text.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn is_hopeless(container: Value, seconds: i64) -> bool {
        let pod = json!({"status": {"startTime": "1970-01-01T00:00:00Z", "containerStatuses": [container]}});
        examine(&pod, None, Time::default() + TimeDelta::seconds(seconds)).is_some_and(|found| found.is_hopeless)
    }

    #[test]
    fn only_what_cannot_pass_is_hopeless_and_only_after_a_minute() {
        let waiting =
            |reason: &str, message: &str| json!({"state": {"waiting": {"reason": reason, "message": message}}});
        let crashed = |restarts: u32, state: Value| json!({"restartCount": restarts, "state": state, "lastState": {"terminated": {"exitCode": 1}}});
        let backing_off = json!({"waiting": {"reason": "CrashLoopBackOff"}});
        for (container, is_stuck) in [
            (waiting("ErrImagePull", "app:9: not found"), true),
            (waiting("ImagePullBackOff", "dial tcp: i/o timeout"), false),
            (waiting("CreateContainerConfigError", "secret \"a\" not found"), true),
            (waiting("ContainerCreating", ""), false),
            (crashed(4, backing_off.clone()), true),
            (crashed(3, backing_off), false),
            (crashed(4, json!({"running": {}})), false),
        ] {
            assert_eq!(
                (is_hopeless(container.clone(), 59), is_hopeless(container.clone(), 60)),
                (false, is_stuck),
                "{container}"
            );
        }
    }

    #[test]
    fn a_huge_termination_message_is_cut_and_is_in_no_sentence() {
        let ended = json!({"exitCode": 2, "reason": "Error", "message": "\u{1b}[2Jhunter2".repeat(100_000) + "panic"});
        let (problem, _) = examine_container(&json!({"name": "app", "state": {"terminated": ended}})).unwrap();
        assert!(problem.termination_message.len() < 4000 && !problem.termination_message.contains('\u{1b}'));
        assert!(problem.termination_message.ends_with("panic"));
        assert!(problem.termination_message.contains("hunter2") && !problem.to_string().contains("hunter2"));
    }
}
