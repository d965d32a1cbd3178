//! The checks of `doctor`. Each failure has a remedy.

mod committed;
mod fields;
mod outside;

use chrono::TimeDelta;
pub use committed::Committed;
use k8s_openapi::{
    api::{admissionregistration::v1::ValidatingWebhookConfiguration, networking::v1::NetworkPolicy},
    apimachinery::pkg::apis::meta::v1::LabelSelector,
    kube_aggregator::pkg::apis::apiregistration::v1::APIService,
};
use maint_core::{
    api::CAN_REPLAY,
    index::ReplayBlocker,
    names::{API_SERVICE, FAIL_OPEN_ANNOTATION},
    policy::route,
    probe::{Build, Echo},
    reach::Reach,
    text::some_of,
    time::{Time, format_roughly, rfc3339},
};
pub use outside::unreached_namespaces;
use serde::Serialize;
use serde_json::Value;
use x509_parser::pem::Pem;

use super::{
    Controller, NamespaceLabels, Window, catalog,
    replicas::{Replicas, runs_outside},
};
use crate::{
    failure::{ErrorKind, Result},
    installation::Part,
    kubectl::Kubectl,
    phrases::count,
    selector,
};

const INSTALL: &str = "kubectl maint install";
const LOGS: &str = "kubectl logs -n maint-system deploy/maint-webhook";
const PODS: &str = "kubectl describe pods -n maint-system";
const MOST_SKEW: TimeDelta = TimeDelta::seconds(5);
const EXPIRY_NOTICE: TimeDelta = TimeDelta::days(7);

/// Shipped objects, each with what the cluster holds under its name.
type Comparison = Vec<(Part, Option<Value>)>;

/// What was fetched. A look-up that fails spoils only its own check.
pub struct Observations {
    pub context: String,
    pub kubectl: Kubectl,
    pub now: Time,
    /// How far this machine's clock is ahead of the API server's.
    pub own_skew: TimeDelta,
    pub windows: Result<Vec<Window>>,
    /// Those that the user may list.
    pub namespaces: NamespaceLabels,
    pub definitions: Result<Comparison>,
    /// The installed CRDs of the kinds that windows guard.
    pub guarded_definitions: Result<Vec<Value>>,
    pub policy: Result<Comparison>,
    pub configuration: Result<Option<ValidatingWebhookConfiguration>>,
    pub api_service: Result<Option<APIService>>,
    pub replicas: Result<Option<Replicas>>,
    pub controller: Controller,
    /// Who answered the probe, and how far their clock is ahead of the API server's.
    pub probe: Result<Option<(Echo, TimeDelta)>>,
    /// Those beside the gates that cannot be asked.
    pub network_policies: Vec<NetworkPolicy>,
    pub committed: Vec<Committed>,
    pub impersonates: Result<(Reach, Vec<String>)>,
    /// Whether a test message has reached every receiver, if one was asked for.
    pub tested: Option<bool>,
}

#[derive(Debug, Serialize)]
pub struct Report {
    pub context: String,
    pub healthy: bool,
    pub checks: Vec<Check>,
}

#[derive(Debug, Serialize)]
pub struct Check {
    pub name: &'static str,
    #[serde(flatten)]
    pub finding: Finding,
}

#[derive(Debug, Serialize)]
pub struct Finding {
    pub result: Grade,
    pub message: String,
    pub remedy: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub enum Grade {
    Ok,
    Warning,
    Failed,
    Skipped,
}

impl Finding {
    /// Adds the flags that chose the cluster to each line of the remedy that is a command.
    fn for_cluster(self, kubectl: &Kubectl) -> Self {
        let line = |line: &str| line.strip_prefix("kubectl ").map_or(line.to_owned(), |rest| kubectl.command(rest));
        let remedy = self.remedy.map(|remedy| remedy.lines().map(line).collect::<Vec<_>>().join("\n"));
        Self { remedy, ..self }
    }
}

fn ok(message: impl Into<String>) -> Finding {
    Finding { result: Grade::Ok, message: message.into(), remedy: None }
}

fn skipped(message: impl Into<String>) -> Finding {
    Finding { result: Grade::Skipped, ..ok(message) }
}

fn warning(message: impl Into<String>, remedy: impl Into<String>) -> Finding {
    Finding { result: Grade::Warning, message: message.into(), remedy: Some(remedy.into()) }
}

fn failed(message: impl Into<String>, remedy: impl Into<String>) -> Finding {
    Finding { result: Grade::Failed, ..warning(message, remedy) }
}

/// Checks what could be fetched.
fn given<T>(fetched: &Result<T>, check: impl FnOnce(&T) -> Finding) -> Finding {
    match fetched {
        Ok(found) => check(found),
        Err(failure) if failure.is(ErrorKind::Forbidden) => skipped("you lack the rights for this check"),
        Err(failure) => failed(failure.to_string(), "check the API server, and run this again"),
    }
}

impl Report {
    pub fn new(seen: &Observations) -> Self {
        let answered = seen.probe.as_ref().ok().and_then(Option::as_ref);
        let build = answered.map(|(echo, _)| &echo.build).or(seen.controller.build());
        let of_build =
            |check: &dyn Fn(&Build) -> Finding| build.map_or_else(|| skipped("the webhook is not running"), check);
        let registered = seen.configuration.as_ref().ok().and_then(Option::as_ref);
        let api_service = seen.api_service.as_ref().ok().and_then(Option::as_ref);
        let known_windows = seen.windows.as_deref().unwrap_or_default();
        let checks = [
            ("CRDs", given(&seen.definitions, |parts| shipped(parts, "windows, runs and overrides are defined"))),
            ("Policy", given(&seen.policy, |parts| shipped(parts, "only the controller may write runs"))),
            (
                "Configuration",
                given(&seen.configuration, |found| configuration(found.as_ref(), seen.windows.as_deref().ok())),
            ),
            ("Certificate", given(&seen.configuration, |found| certificate(found.as_ref(), api_service, seen.now))),
            (
                "Replicas",
                given(&seen.replicas, |found| replicas(found.as_ref(), runs_outside(registered, api_service))),
            ),
            ("Leader", leader(&seen.controller, seen.now)),
            ("Probe", given(&seen.probe, |answer| probe(answer.is_some(), seen.controller.is_down()))),
            ("Route", route(seen, answered.map(|(echo, _)| echo.trusted))),
            ("Version", of_build(&version)),
            ("Zone data", of_build(&zone_data)),
            ("Clock", clock(answered.map(|(_, skew)| *skew), seen.own_skew)),
            (
                "Replay",
                of_build(&|build| given(&seen.impersonates, |(reach, named)| replay(*reach, named, build.deny_only))),
            ),
            ("Windows", given(&seen.windows, |all| windows(all, &seen.namespaces, seen.now))),
            ("Fields", given(&seen.guarded_definitions, |found| fields::check(known_windows, found))),
        ];
        let is_down = seen.controller.is_down();
        let gates = outside::gates(known_windows, &seen.network_policies, is_down).map(|finding| ("Gates", finding));
        let receivers = outside::receivers(known_windows, seen.tested, is_down).map(|finding| ("Receivers", finding));
        let checks: Vec<_> = checks
            .into_iter()
            .chain(gates)
            .chain(receivers)
            .chain(committed::check(&seen.committed).map(|finding| ("Git", finding)))
            .collect();
        let healthy = checks.iter().all(|(_, finding)| finding.result != Grade::Failed);
        Self {
            context: seen.context.clone(),
            healthy,
            checks: checks
                .into_iter()
                .map(|(name, found)| Check { name, finding: found.for_cluster(&seen.kubectl) })
                .collect(),
        }
    }
}

/// Whether `live` has all that `wanted` has. The API server adds defaults and drops what is empty.
fn includes(live: &Value, wanted: &Value) -> bool {
    match (live, wanted) {
        (Value::Object(_), Value::Object(wanted)) => wanted.iter().all(|(key, value)| includes(&live[key], value)),
        (Value::Array(live), Value::Array(wanted)) => {
            live.len() == wanted.len() && live.iter().zip(wanted).all(|(a, b)| includes(a, b))
        }
        (Value::Number(live), Value::Number(wanted)) => live.as_f64() == wanted.as_f64(),
        (Value::Null, Value::Array(wanted)) => wanted.is_empty(),
        (Value::Null, Value::Object(wanted)) => wanted.is_empty(),
        (Value::Null, Value::Bool(false)) => true,
        _ => live == wanted,
    }
}

fn shipped(parts: &Comparison, fine: &str) -> Finding {
    let names = |pick: fn(&Part, Option<&Value>) -> bool| {
        some_of(parts.iter().filter(|(part, live)| pick(part, live.as_ref())).map(|(part, _)| part.reference()), 3)
    };
    let missing = names(|_, live| live.is_none());
    let different = names(|part, live| live.is_some_and(|live| !includes(&live["spec"], &part.0["spec"])));
    match (missing.is_empty(), different.is_empty()) {
        (false, _) => failed(format!("missing: {missing}"), INSTALL),
        (_, false) => warning(format!("not as this version ships it: {different}"), INSTALL),
        _ => ok(fine),
    }
}

fn configuration(found: Option<&ValidatingWebhookConfiguration>, windows: Option<&[Window]>) -> Finding {
    let Some(found) = found else { return failed("it is missing, so every change is let in", INSTALL) };
    let fail_open = found.metadata.annotations.as_ref().and_then(|all| all.get(FAIL_OPEN_ANNOTATION));
    let stored = found.webhooks.as_deref().unwrap_or_default();
    let foreign = windows.map(|windows| catalog(windows).foreign_terms(stored)).filter(|terms| !terms.is_empty());
    match (stored.len(), fail_open) {
        (0, _) => failed("the controller has written no entries, so every change is let in", LOGS),
        (_, Some(reason)) => {
            warning(format!("failing open ({reason})"), "get the webhook running; enforcement then returns by itself")
        }
        _ if foreign.is_some() => {
            let terms = selector::show(&LabelSelector { match_expressions: foreign, match_labels: None });
            warning(
                format!("it guards only namespaces with {terms}, which no window asks for"),
                "a hosted platform adds such terms for its own namespaces; if this is not one, find what adds them",
            )
        }
        (1, None) => ok("1 entry"),
        (entries, None) => ok(format!("{entries} entries")),
    }
}

/// The end of each certificate in `pem` that has begun.
fn expiries(pem: &[u8], now: Time) -> Vec<Time> {
    let validity = |block: Pem| {
        let validity = block.parse_x509().ok()?.validity().clone();
        Time::from_timestamp(validity.not_after.timestamp(), 0)
            .filter(|_| validity.not_before.timestamp() <= now.timestamp())
    };
    Pem::iter_from_buffer(pem).map_while(Result::ok).filter_map(validity).collect()
}

/// The CA that the API server trusts. Whether the served certificate fits it is what the probe shows.
fn certificate(found: Option<&ValidatingWebhookConfiguration>, api_service: Option<&APIService>, now: Time) -> Finding {
    let bundles = route::bundles(found, api_service);
    let trusted = bundles.map(|bundle| expiries(&bundle?.0, now).into_iter().max());
    let remedy = format!("the controller renews it; to see why it has not:\n{LOGS}");
    match trusted.min() {
        None => skipped("there is no entry that would need one"),
        Some(None) => failed("it is missing, unreadable or not valid yet", remedy),
        Some(Some(end)) if end <= now => failed(format!("it expired at {}", rfc3339(end)), remedy),
        Some(Some(end)) if end < now + EXPIRY_NOTICE => {
            warning(format!("it expires in {}", format_roughly(end - now)), remedy)
        }
        Some(Some(end)) => ok(format!("valid until {}", rfc3339(end))),
    }
}

fn replicas(found: Option<&Replicas>, outside: bool) -> Finding {
    let Some(Replicas { wanted, ready, obstacle, .. }) = found.filter(|_| !outside) else {
        return if outside {
            skipped("the webhook runs outside the cluster")
        } else {
            failed("the Deployment is missing", INSTALL)
        };
    };
    let message =
        format!("{ready} of {wanted} ready{}", obstacle.as_ref().map(|why| format!(": {why}")).unwrap_or_default());
    let bad_image = obstacle.as_ref().is_some_and(|why| why.contains("Image"));
    let remedy = if bad_image {
        "kubectl maint install --image IMAGE"
    } else if *wanted == 0 {
        INSTALL
    } else {
        PODS
    };
    match *ready {
        0 => failed(message, remedy),
        ready if ready < *wanted || obstacle.is_some() => warning(message, remedy),
        _ => ok(message),
    }
}

fn leader(controller: &Controller, now: Time) -> Finding {
    match controller {
        Controller::Up { leader, .. } => ok(leader),
        Controller::Down { since: Some(since) } => {
            failed(format!("none for {}, so no run starts", format_roughly(now - *since)), LOGS)
        }
        Controller::Down { since: None } => failed("there has never been one, so no run starts", LOGS),
        Controller::Unknown => skipped("the Lease cannot be read"),
    }
}

fn probe(answered: bool, is_down: bool) -> Finding {
    let message = "a dry run through the API server did not reach the webhook";
    match (answered, is_down) {
        (true, _) => ok("a dry run through the API server reached the webhook"),
        (false, true) => failed(message, "get the webhook running; until then:\nkubectl maint fail-open --reason WHY"),
        (false, false) => failed(
            message,
            "let the control plane reach the pods' admission port (8443): see firewalls and NetworkPolicies",
        ),
    }
}

/// `is_trusted` is what the probe's answer says.
fn route(seen: &Observations, is_trusted: Option<bool>) -> Finding {
    let conditions = seen.windows.iter().flatten().filter_map(|window| window.stored.condition(CAN_REPLAY));
    let told = conditions.into_iter().find(|condition| condition.reason.parse() == Ok(ReplayBlocker::Untrusted));
    let lead = "changes are denied and not queued";
    let remedy = format!("let the control plane reach the pods, and see:\nkubectl describe apiservice {API_SERVICE}");
    match (is_trusted, &seen.api_service, told) {
        (Some(true), ..) => ok("the webhook can tell that reviews come from the API server"),
        (_, Ok(None), _) => failed(format!("the APIService {API_SERVICE} is missing, so {lead}"), INSTALL),
        (_, Ok(Some(service)), _) if let Some(why) = route::unavailability(service) => failed(
            format!("the APIService is not available, so nothing is queued and no namespace is deleted: {why}"),
            remedy,
        ),
        (None, ..) => skipped("the probe got no answer"),
        (.., Some(condition)) => failed(&condition.message, remedy),
        _ => failed(format!("the webhook cannot tell that reviews come from the API server, so {lead}"), LOGS),
    }
}

fn version(webhook: &Build) -> Finding {
    match Build::this(false).version {
        plugin if plugin == webhook.version => ok(plugin),
        plugin => warning(
            format!("the plugin is {plugin}, the webhook {}", webhook.version),
            format!("upgrade the older; for the webhook:\n{INSTALL}"),
        ),
    }
}

fn zone_data(webhook: &Build) -> Finding {
    match Build::this(false).zone_data {
        plugin if plugin == webhook.zone_data => ok(plugin),
        plugin => warning(
            format!("the plugin has {plugin}, the webhook {}, so they may disagree on local times", webhook.zone_data),
            "upgrade the one with the older data",
        ),
    }
}

fn clock(webhook: Option<TimeDelta>, own: TimeDelta) -> Finding {
    let off = |skew: TimeDelta| {
        format!(
            "{} {} the API server's",
            format_roughly(skew.abs()),
            if skew > TimeDelta::zero() { "ahead of" } else { "behind" }
        )
    };
    match webhook {
        Some(skew) if skew.abs() > MOST_SKEW => {
            failed(format!("the webhook's clock is {}", off(skew)), "synchronise the nodes' clocks")
        }
        _ if own.abs() > MOST_SKEW => {
            warning(format!("this machine's clock is {}", off(own)), "synchronise this machine's clock")
        }
        Some(_) => ok("the webhook, the API server and this machine agree"),
        None => skipped("the probe got no answer"),
    }
}

fn replay(reach: Reach, named: &[String], deny_only: bool) -> Finding {
    match (reach, deny_only) {
        (Reach::Anybody, false) => ok("the controller may act as anybody; `install --replay-as` narrows that"),
        (Reach::Named, false) if named.is_empty() => warning(
            "the controller's own roles name nobody to act as, so nothing may be queued",
            "kubectl maint install --replay-as USER",
        ),
        (Reach::Named, false) => ok(format!("the controller may act only as {}", some_of(named, 20))),
        (Reach::Nobody, true) => ok("deny-only: nothing is queued or replayed"),
        (Reach::Nobody, false) => failed("the controller may not impersonate, so no run can be applied", INSTALL),
        (_, true) => {
            warning("deny-only, but the controller may still impersonate", "kubectl maint install --deny-only")
        }
    }
}

fn windows(all: &[Window], namespaces: &NamespaceLabels, now: Time) -> Finding {
    let invalid = all.iter().find_map(|window| Some((window, window.policy.problems.first()?)));
    let catalog = catalog(all);
    let never_open = |window: &Window| {
        let namespaces = namespaces.iter().map(|(name, labels)| (name.as_str(), labels));
        catalog.never_open_with(&window.policy, namespaces, now)
    };
    let apart = all.iter().rev().find_map(|window| Some((window.name(), never_open(window)?)));
    let ignored = |window: &Window| {
        let labels = window.policy.namespace().and_then(|name| namespaces.get(name)).cloned().unwrap_or_default();
        catalog.ignored_settings(&window.policy, &window.stored.spec, &labels)
    };
    let apart = apart.or_else(|| all.iter().find_map(|window| Some((window.name(), ignored(window)?))));
    let troubled = apart.or_else(|| all.iter().find_map(|window| Some((window.name(), window.problems().next()?))));
    match (invalid, troubled) {
        (Some((window, problem)), _) => {
            failed(format!("{} is invalid: {problem}", window.name()), format!("kubectl {}", window.edit_arguments()))
        }
        (_, Some((name, trouble))) => warning(format!("{name}: {trouble}"), format!("kubectl maint window get {name}")),
        _ if all.is_empty() => warning("there is none, so nothing is guarded", "kubectl maint window set --help"),
        _ => ok(format!("{} in force", count(all.len(), "window"))),
    }
}
