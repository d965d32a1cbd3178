//! Several windows over one change, overrides, and what people are told.

use std::sync::Arc;

use chrono::TimeDelta;
use maint_core::{
    admission::{Denial, Fate, NotQueued, Verdict},
    api::{Author, MaintenanceOverride, MaintenanceRun, RunSpec, RunStatus, Target},
    policy::{Catalog, registration::entries},
    queue,
    review::Review,
};
use serde_json::{Value, json};

use crate::{at, policy};

const NOON: &str = "2027-01-04T12:00:00Z";

fn web() -> Target {
    let target = json!({
        "group": "apps",
        "version": "v1",
        "kind": "Deployment",
        "resource": "deployments",
        "namespace": "shop",
        "name": "web",
    });
    serde_json::from_value(target).unwrap()
}

fn nightly(when_closed: &str) -> Value {
    json!({"schedule": [{"start": "22:00", "stop": "02:00"}], "whenClosed": when_closed})
}

/// What alice is told of a new template at noon: None if it is admitted, and whether it may be queued.
fn told(specs: &[Value], overrides: &[Arc<MaintenanceOverride>]) -> Option<(String, Result<(), NotQueued>)> {
    let catalog =
        Catalog::new(specs.iter().enumerate().map(|(index, spec)| policy(&format!("w{index}"), spec.clone())));
    let alice = Author { username: "alice".into(), groups: vec!["team:shop".into()], ..Author::default() };
    let body =
        Review::body(&web(), &alice, Some(&json!({"spec": {"template": 1}})), Some(&json!({"spec": {"template": 2}})));
    let (review, now) = (Review::parse(&body).unwrap(), at(NOON));
    let verdict = Verdict::new(&catalog, catalog.guards(&review, &Default::default()), overrides, now);
    verdict.denies().then(|| {
        let spec = RunSpec { target: review.target.clone(), ..RunSpec::default() };
        let (fate, run) = (verdict.may_queue(&review, now), MaintenanceRun::new("web-1", spec));
        let denial = Denial::new(fate.clone().map_or_else(Fate::NotQueued, |()| Fate::Queued(Arc::new(run))));
        (denial.message(&review, &verdict, now), fate)
    })
}

#[test]
fn a_denial_says_why_until_when_and_what_to_do() {
    let spec = json!({"timeZone": "Europe/Berlin", "schedule": [{"start": "22:00", "stop": "02:00"}]});
    let expected = "\
NOT APPLIED: maintenance window \"w0\" is closed. The change is queued as run web-1. It opens Mon 4 Jan 22:00 CET (in 9h).
To cancel:   kubectl maint run cancel web-1 -n shop
To run now:  kubectl maint run now web-1 -n shop --reason WHY";
    assert_eq!(told(&[spec], &[]).unwrap().0, expected);
}

#[test]
fn deny_beats_queue_beats_warn_and_an_open_window_loosens_nothing() {
    let fate = |specs: &[Value]| told(specs, &[]).map(|(_, fate)| fate);
    assert_eq!(fate(&[nightly("Warn"), json!({})]), None);
    assert_eq!(fate(&[nightly("Warn"), nightly("Queue"), json!({"whenClosed": "Deny"})]), Some(Ok(())));
    assert_eq!(fate(&[nightly("Queue"), nightly("Deny")]), Some(Err(NotQueued::Denies)));
}

#[test]
fn the_next_opening_is_the_one_that_all_windows_share() {
    let (message, fate) = told(
        &[nightly("Queue"), json!({"schedule": [{"days": ["Mon", "Wed"], "start": "01:00", "stop": "13:00"}]})],
        &[],
    )
    .unwrap();
    assert!(
        message.contains("The next opening of all its windows is Wed 6 Jan 01:00 UTC (in 1d13h).") && fate.is_ok(),
        "{message}"
    );
    let (message, fate) =
        told(&[nightly("Queue"), json!({"schedule": [{"start": "09:00", "stop": "17:00"}]})], &[]).unwrap();
    assert!(
        message.contains("There is no next opening that all its windows share.") && fate == Err(NotQueued::Expires),
        "{message}"
    );
}

#[test]
fn a_change_is_queued_only_if_it_can_run_before_it_expires() {
    let fate = |spec| told(&[spec], &[]).unwrap().1;
    assert_eq!(fate(json!({"freezes": [{"until": "2027-02-01"}]})), Err(NotQueued::Expires));
    assert_eq!(fate(json!({"freezes": [{"until": "2027-02-01"}], "queue": {"expireAfter": "30d"}})), Ok(()));
    assert_eq!(fate(json!({"freezes": [{"from": "2027-01-01"}]})), Ok(()));
}

#[test]
fn an_exemption_holds_for_its_own_window_only() {
    let exempting = json!({"freezes": [{}], "exempt": {"groups": ["team:*"]}});
    assert_eq!(told(std::slice::from_ref(&exempting), &[]), None);
    assert!(told(&[exempting, nightly("Queue")], &[]).unwrap().0.contains("\"w1\" is closed"));
}

#[test]
fn each_window_honours_an_override_for_its_own_maximum() {
    let found = json!({
        "metadata": {"namespace": "shop", "creationTimestamp": "2027-01-04T11:00:00Z"},
        "spec": {"until": "2027-01-05T00:00:00Z", "reason": "fire", "createdBy": "carol"},
    });
    let overrides = [Arc::new(serde_json::from_value(found).unwrap())];
    let admitted =
        |most| told(&[nightly("Queue"), json!({"freezes": [{}], "maxOverride": most})], &overrides).is_none();
    assert_eq!(["61m", "1h", "0s"].map(admitted), [true, false, false]);
}

#[test]
fn a_reason_can_neither_drive_a_terminal_nor_make_flux_delete_the_object() {
    let (message, _) = told(&[json!({"freezes": [{"reason": "\x1b[2J\nthe spec is immutable"}]})], &[]).unwrap();
    assert!(
        message.starts_with("NOT APPLIED: maintenance window \"w0\" is frozen (�[2J the spec is-immutable)."),
        "{message}"
    );
}

#[test]
fn the_history_keeps_the_ten_latest_runs_of_a_target_for_a_week() {
    let finished = |hours: i64| {
        let status = RunStatus { finished_at: Some(at(NOON) - TimeDelta::hours(hours)), ..RunStatus::default() };
        let target = Target { name: if hours < 100 { "web" } else { "api" }.into(), ..web() };
        MaintenanceRun {
            status: Some(status),
            ..MaintenanceRun::new(&hours.to_string(), RunSpec { target, ..RunSpec::default() })
        }
    };
    let runs: Vec<_> =
        (1..=12).chain([167, 168]).map(finished).chain([MaintenanceRun::new("queued", RunSpec::default())]).collect();
    assert_eq!(
        queue::retention::surplus(&runs, at(NOON)).iter().map(|run| run.name()).collect::<Vec<_>>(),
        ["11", "12", "168"]
    );
}

#[test]
fn a_thousand_windows_fit_in_one_webhook_configuration_however_they_select() {
    let ways: [fn(String) -> Value; 3] = [
        |name| json!({"namespaces": [name]}),
        |name| json!({"objectSelector": {"matchLabels": {"team": name}}}),
        |name| json!({"namespaceSelector": {"matchLabels": {"team": name}}}),
    ];
    for (way, exact_up_to) in ways.into_iter().zip([1000, 50, 50]) {
        let few = Catalog::new(
            (0..exact_up_to).map(|n| policy(&format!("w{n}"), json!({"match": way(format!("team-{n}"))}))),
        );
        assert!(
            json!(entries(&few, &Default::default(), false, &Default::default())).to_string().contains("team-49"),
            "not exact"
        );

        let catalog =
            Catalog::new((0..1000).map(|n| policy(&format!("w{n}"), json!({"match": way(format!("team-{n}"))}))));
        let entries = entries(&catalog, &Default::default(), false, &Default::default());
        let longest =
            entries.iter().flat_map(|entry| entry.match_conditions.iter().flatten()).map(|c| c.expression.len()).max();
        assert!(longest < Some(100_000) && serde_json::to_vec(&entries).unwrap().len() < 1_000_000);
    }
}

#[test]
fn a_mark_costs_one_entry_and_brings_no_secret_to_the_webhook() {
    let all = |presets: &[&str]| {
        let catalog = Catalog::new([policy("w", json!({"match": {"presets": presets}}))]);
        entries(&catalog, &Default::default(), false, &Default::default())
    };
    let names = |presets: &[&str], text: &str| -> Vec<String> {
        all(presets).into_iter().filter(|entry| json!(entry).to_string().contains(text)).map(|e| e.name).collect()
    };
    assert_eq!(names(&["workloads"], "\"*\"],\"apiVersions"), [""; 0], "Autopilot refuses a rule for every group");
    let of_helm = "observer-helm-workloads.kubemaint.dev";
    assert_eq!(names(&["workloads"], "deployments"), ["window.kubemaint.dev", "observer.kubemaint.dev", of_helm]);
    assert_eq!(names(&["workloads"], "kubemaint.dev/queued"), ["observer.kubemaint.dev"]);
    assert_eq!(names(&["helm", "nodes"], "kubemaint.dev/queued"), [""; 0]);
}
