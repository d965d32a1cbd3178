//! Gates and receivers, as the controller finds them from inside the cluster.

use std::collections::BTreeSet;

use k8s_openapi::api::networking::v1::NetworkPolicy;
use kube::ResourceExt;
use maint_core::resources::CAN_NOTIFY;

use super::{Finding, failed, ok, skipped};
use crate::{
    phrases::{count, some_of},
    view::Window,
};

/// The namespace of a gate that is a Service and cannot be reached.
pub fn unreached_namespaces(windows: &[Window]) -> BTreeSet<String> {
    let dead =
        windows.iter().flat_map(Window::gates).filter(|(_, said)| said.is_some_and(|said| said.problem.is_some()));
    dead.filter_map(|(gate, _)| Some(gate.url.parse::<http::Uri>().ok()?.host()?.split('.').nth(1)?.to_owned()))
        .collect()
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
            let limits_ingress = |policy: &&NetworkPolicy| {
                policy.spec.iter().flat_map(|spec| spec.policy_types.iter().flatten()).any(|kind| kind == "Ingress")
            };
            let mut suspects: Vec<String> = policies
                .iter()
                .filter(limits_ingress)
                .map(|it| format!("{}/{}", it.namespace().unwrap_or_default(), it.name_any()))
                .collect();
            suspects.sort_by_key(|name| !name.contains("alertmanager"));
            let cause = match suspects.first() {
                Some(name) => format!(". The likely cause is NetworkPolicy {name}, unless it lets maint-system in"),
                None => String::new(),
            };
            failed(some_of(dead, 3) + &cause, remedy)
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
