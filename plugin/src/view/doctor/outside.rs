//! Gates and receivers, as the controller finds them from inside the cluster.

use std::collections::BTreeSet;

use k8s_openapi::api::networking::v1::NetworkPolicy;
use kube::ResourceExt;
use maint_core::{api::CAN_NOTIFY, text::some_of};

use super::{Finding, failed, ok, skipped};
use crate::{phrases::count, view::Window};

/// The namespaces of the gates that are Services and cannot be asked.
pub fn unreached_namespaces(windows: &[Window]) -> BTreeSet<String> {
    let dead =
        windows.iter().flat_map(Window::gates).filter(|(_, said)| said.is_some_and(|said| said.problem.is_some()));
    dead.filter_map(|(gate, _)| service_namespace(&gate.url)).collect()
}

fn service_namespace(url: &str) -> Option<String> {
    let url: http::Uri = url.parse().ok()?;
    match url.host()?.split('.').collect::<Vec<_>>()[..] {
        [_, namespace] | [_, namespace, "svc", ..] | [_, _, namespace, "svc", ..] => Some(namespace.to_owned()),
        _ => None,
    }
}

/// The policy that is most likely to keep the webhook from a gate, as `NAMESPACE/NAME`.
fn suspect(policies: &[NetworkPolicy]) -> Option<String> {
    let limits_ingress = |policy: &&NetworkPolicy| {
        policy.spec.iter().flat_map(|spec| spec.policy_types.iter().flatten()).any(|kind| kind == "Ingress")
    };
    let policy = policies.iter().filter(limits_ingress).min_by_key(|it| !it.name_any().contains("alertmanager"))?;
    Some(format!("{}/{}", policy.namespace()?, policy.name_any()))
}

/// None if no window has a gate. `policies` are the NetworkPolicies in the [`unreached_namespaces`].
pub fn gates(windows: &[Window], policies: &[NetworkPolicy], is_down: bool) -> Option<Finding> {
    let all: Vec<_> = windows.iter().flat_map(|window| window.gates().map(move |gate| (window.name(), gate))).collect();
    let dead = all.iter().filter_map(|(window, (gate, said))| {
        Some(format!("{} of window {window} cannot be asked: {}", gate.url, (*said)?.problem.as_ref()?))
    });
    let dead: Vec<String> = dead.collect();
    let firing = windows.iter().flat_map(|window| window.gate_objections(None)).next();
    (!all.is_empty()).then(|| {
        if is_down || all.iter().any(|(_, (_, said))| said.is_none()) {
            skipped("the controller has not asked them")
        } else if dead.is_empty() {
            let holding = firing.map(|why| format!("; {why}")).unwrap_or_default();
            ok(format!("{} asked from inside the cluster{holding}", count(all.len(), "gate")))
        } else {
            let remedy =
                "queued runs wait meanwhile; mend the gate, or remove it:\nkubectl maint window set WINDOW --gate ''";
            let cause = suspect(policies).map(|name| {
                format!(". If no connection is made, the likely cause is NetworkPolicy {name}: let maint-system in")
            });
            failed(some_of(dead, 3) + &cause.unwrap_or_default(), remedy)
        }
    })
}

/// None if no window has a receiver. `tested` says whether a test message has arrived, if one was sent.
pub fn receivers(windows: &[Window], tested: Option<bool>, is_down: bool) -> Option<Finding> {
    let notifying: Vec<&Window> =
        windows.iter().filter(|window| !window.policy.unattended.subscriptions.is_empty()).collect();
    let conditions: Option<Vec<_>> = notifying.iter().map(|window| window.stored.condition(CAN_NOTIFY)).collect();
    let test = "kubectl maint doctor --send-test";
    if notifying.is_empty() {
        return tested
            .map(|_| failed("no window has a receiver to send to", "kubectl maint window set --notify SECRET"));
    }
    let Some(conditions) = conditions.filter(|_| !is_down) else {
        return Some(skipped("the controller has not looked at them"));
    };
    let mut problems: Vec<&str> =
        conditions.iter().filter(|one| one.status == "False").map(|one| one.message.as_str()).collect();
    problems.dedup();
    Some(match (problems.is_empty(), tested) {
        (false, _) => failed(
            some_of(problems, 3),
            format!("each needs a Secret in maint-system whose key url takes a POST; then:\n{test}"),
        ),
        (true, Some(false)) => failed("the test message has not arrived in time", super::LOGS),
        (true, Some(true)) => ok("each has taken a test message"),
        (true, None) => Finding { remedy: Some(test.into()), ..ok("each has its Secret") },
    })
}

#[cfg(test)]
mod tests {
    use maint_core::api::MaintenanceWindow;
    use serde_json::{from_value, json};

    use super::*;

    fn with_gate(url: &str, problem: Option<&str>) -> [Window; 1] {
        let window = json!({
            "metadata": {"name": "default"},
            "spec": {"queue": {"gates": [{"alertmanager": {"url": url, "matchers": ["severity=critical"]}}]}},
            "status": {"gates": [{"problem": problem}]},
        });
        [from_value::<MaintenanceWindow>(window).unwrap().into()]
    }

    #[test]
    fn policies_are_looked_for_only_beside_a_service_that_cannot_be_asked() {
        for (host, namespace) in [
            ("main.monitoring:9093", Some("monitoring")),
            ("main.monitoring.svc.cluster.local", Some("monitoring")),
            ("main-0.operated.monitoring.svc", Some("monitoring")),
            ("alerts.monitoring.example.com", None),
            ("10.0.0.5:9093", None),
        ] {
            let url = format!("http://{host}");
            let found = unreached_namespaces(&with_gate(&url, Some("it did not answer in time")));
            assert_eq!(found.first().map(String::as_str), namespace, "{host}");
            assert!(unreached_namespaces(&with_gate(&url, None)).is_empty());
        }
    }

    #[test]
    fn a_dead_gate_names_the_policy_that_limits_who_may_call_it() {
        let policies = [("alertmanager-out", "Egress"), ("grafana", "Ingress"), ("alertmanager-main", "Ingress")];
        let policies: [NetworkPolicy; 3] = policies.map(|(name, kind)| {
            let metadata = json!({"name": name, "namespace": "monitoring"});
            from_value(json!({"metadata": metadata, "spec": {"policyTypes": [kind]}})).unwrap()
        });
        let windows = with_gate("http://main.monitoring:9093", Some("it did not answer in time"));
        let message = |policies| gates(&windows, policies, false).unwrap().message;
        assert!(message(&policies).contains("the likely cause is NetworkPolicy monitoring/alertmanager-main"));
        assert!(message(&policies[..1]).ends_with("cannot be asked: it did not answer in time"));
    }
}
