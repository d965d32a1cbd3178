//! Every screen at a fixed time, at 80 and at 120 columns.

use chrono::TimeDelta;
use maint_core::{
    api::{Author, Labels, MaintenanceOverride, MaintenanceRun, MaintenanceWindow, Target},
    machine::WindowState,
    probe::{Build, Echo},
    schedule::Interval,
    time::Time,
};
use serde_json::{Value, json};

use super::{Format, Page, Reader, calendar, check, doctor, document, runs, status, windows};
use crate::{
    failure::Failure,
    installation,
    view::{
        Controller, Health, Snapshot, Status, Window,
        calendar::{Calendar, Sheet},
        check::{Extent, Inputs, Subject},
        diff::Diff,
        doctor::{Observations, Report},
        queue,
        replicas::Replicas,
    },
};

/// A Friday: 18:48 in Berlin.
const EVENING: &str = "2027-01-08T17:48:00Z";
/// 23:10 in Berlin.
const NIGHT: &str = "2027-01-08T22:10:00Z";
/// 01:57 in Berlin.
const LAST_MINUTES: &str = "2027-01-09T00:57:00Z";

fn time(text: &str) -> Time {
    text.parse().unwrap()
}

/// `base`, with each top-level field of `changes` in place of its own.
fn with(mut base: Value, changes: Value) -> Value {
    base.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    base
}

fn window(name: &str, spec: Value, status: Value) -> Window {
    let nightly =
        json!({"timeZone": "Europe/Berlin", "schedule": [{"days": ["Mon-Fri"], "start": "22:00", "stop": "02:00"}]});
    let stored = json!({"metadata": {"name": name}, "spec": with(nightly, spec), "status": status});
    serde_json::from_value::<MaintenanceWindow>(stored).unwrap().into()
}

fn nightly() -> Window {
    window("default", json!({}), json!({}))
}

fn run(key: &str, author: &str, minutes_old: i64, spec: Value, status: Value) -> MaintenanceRun {
    let (namespace, name) = key.split_once('/').unwrap();
    let queued = time(EVENING) - TimeDelta::minutes(minutes_old);
    let target = json!({
        "group": "apps",
        "version": "v1",
        "kind": "Deployment",
        "resource": "deployments",
        "namespace": namespace,
        "name": name.split('-').next(),
    });
    let usual = json!({
        "mode": "Replay", "target": target, "author": {"username": author}, "queuedAt": queued, "requestedAt": queued,
        "windows": ["default"], "summary": "app: nginx:1.26 → 1.27",
    });
    let metadata = json!({"namespace": namespace, "name": name, "uid": key});
    serde_json::from_value(json!({"metadata": metadata, "spec": with(usual, spec), "status": status})).unwrap()
}

fn waiting() -> Vec<MaintenanceRun> {
    vec![
        run("billing/api-90c1e", "bob", 12, json!({"summary": "api: env LOG_LEVEL"}), json!({})),
        run("shop/web-4f7a2", "alice", 95, json!({}), json!({})),
    ]
}

fn granted(name: &str, spec: Value) -> MaintenanceOverride {
    let usual = json!({"until": "2027-01-08T18:15:00Z", "reason": "hotfix for the checkout", "createdBy": "carol"});
    let metadata = json!({"namespace": "shop", "name": name, "creationTimestamp": "2027-01-08T17:45:00Z"});
    serde_json::from_value(json!({"metadata": metadata, "spec": with(usual, spec)})).unwrap()
}

fn snapshot(windows: Vec<Window>, runs: Vec<MaintenanceRun>) -> Snapshot {
    let controller = Controller::Up { leader: "maint-webhook-0".into(), build: None };
    let health = Health { controller, registered: Some(true), fail_open: None };
    Snapshot { context: "prod-eu".into(), health, windows, runs, ..Snapshot::default() }
}

/// Compares both widths with their snapshots. No line may be wider than its terminal.
fn screen(name: &str, now: &str, zone: &str, page: impl Fn(&Reader) -> Page) {
    for width in [80, 100] {
        let text =
            page(&Reader { now: time(now), zone: zone.parse().ok(), width, kubectl: Default::default() }).paint(false);
        assert!(text.lines().all(|line| super::Line::from(line).width() <= width), "wider than {width}:\n{text}");
        insta::with_settings!({prepend_module_to_snapshot => false, omit_expression => true}, {
            insta::assert_snapshot!(format!("{name}_{width}"), text);
        });
    }
}

fn status_screen(name: &str, now: &str, snapshot: Snapshot) {
    let view = Status::new(snapshot, None, time(now));
    screen(&format!("status_{name}"), now, "Europe/Berlin", |reader| status::page(&view, reader));
}

fn state_screen(state: WindowState, now: &str, window: Window, runs: Vec<MaintenanceRun>) {
    assert_eq!(window.state(time(now)), state);
    status_screen(&state.to_string().to_lowercase(), now, snapshot(vec![window], runs));
}

/// A window with a write begun at `since`, and the runs: one that holds it and one that waits.
fn busy(since: &str) -> (Window, Vec<MaintenanceRun>) {
    let pacing = json!({"lastStart": since, "slots": [{"id": "shop/web-4f7a2", "since": since, "started": true}]});
    let mut runs = waiting();
    runs[1].status = serde_json::from_value(json!({"startedAt": since})).unwrap();
    (window("default", json!({}), json!({"queued": 1, "pacing": pacing})), runs)
}

fn ended(outcome: &str, message: &str) -> Vec<MaintenanceRun> {
    let status = json!({
        "startedAt": "2027-01-08T22:05:00Z",
        "finishedAt": "2027-01-08T22:07:00Z",
        "outcome": outcome,
        "message": message,
    });
    let mut runs = waiting();
    runs[1].status = serde_json::from_value(status).unwrap();
    runs
}

#[test]
fn status_when_closed() {
    state_screen(WindowState::Closed, EVENING, nightly(), waiting());
}

#[test]
fn status_when_open() {
    state_screen(WindowState::Open, NIGHT, nightly(), Vec::new());
}

#[test]
fn status_when_closing() {
    state_screen(WindowState::Closing, LAST_MINUTES, nightly(), waiting());
}

#[test]
fn status_when_running() {
    let (window, runs) = busy("2027-01-08T22:09:20Z");
    state_screen(WindowState::Running, NIGHT, window, runs);
}

#[test]
fn status_when_finishing() {
    let (window, runs) = busy("2027-01-09T00:53:00Z");
    state_screen(WindowState::Finishing, LAST_MINUTES, window, runs);
}

#[test]
fn status_when_cooling_down() {
    let status = json!({"queued": 1, "pacing": {"lastStart": "2027-01-08T22:05:00Z"}});
    let window = window("default", json!({"queue": {"minInterval": "15m"}}), status);
    state_screen(WindowState::CoolingDown, NIGHT, window, ended("Succeeded", ""));
}

#[test]
fn status_when_halted() {
    let failure = json!({"id": "1", "run": "shop/web-4f7a2", "at": "2027-01-08T22:07:00Z"});
    let window = window("default", json!({"queue": {"onFailure": "Halt"}}), json!({"pacing": {"failure": failure}}));
    state_screen(WindowState::Halted, NIGHT, window, ended("Failed", "the rollout exceeded its progress deadline"));
}

#[test]
fn status_when_frozen() {
    let freezes = json!([
        {"from": "2027-01-08 18:00", "reason": "incident 4711"},
        {"from": "2027-01-15", "until": "2027-01-17", "reason": "sale"},
    ]);
    state_screen(WindowState::Frozen, EVENING, window("default", json!({"freezes": freezes}), json!({})), waiting());
}

#[test]
fn status_when_invalid() {
    state_screen(
        WindowState::Invalid,
        EVENING,
        window("default", json!({"timeZone": "Europe/Berln"}), json!({})),
        waiting(),
    );
}

#[test]
fn status_with_no_window() {
    status_screen("no_window", EVENING, snapshot(Vec::new(), Vec::new()));
}

#[test]
fn status_in_an_outage() {
    let down =
        Health { controller: Controller::Down { since: Some(time("2027-01-08T17:41:00Z")) }, ..Health::default() };
    let failing_open = Health { fail_open: Some("no node for the pods".into()), ..down.clone() };
    let unregistered = Health { registered: Some(false), ..down.clone() };
    for (name, health) in [("down", down), ("failing_open", failing_open), ("unregistered", unregistered)] {
        status_screen(name, EVENING, Snapshot { health, ..snapshot(vec![nightly()], Vec::new()) });
    }
}

#[test]
fn status_for_a_user_of_one_namespace_in_another_zone() {
    let blocked = json!({"mode": "Blocked", "notQueued": "helm keeps its own state"});
    let runs =
        vec![waiting().remove(1), run("shop/cart-77b0d", "system:serviceaccount:ci:deployer", 3, blocked, json!({}))];
    let overrides = vec![
        granted("a", json!({"target": {"kind": "Deployment", "name": "checkout"}})),
        granted("over", json!({"until": EVENING})),
    ];
    let view = Status::new(
        Snapshot { namespace: Some("shop".into()), overrides, ..snapshot(vec![nightly()], runs) },
        None,
        time(EVENING),
    );
    screen("status_one_namespace", EVENING, "America/New_York", |reader| status::page(&view, reader));
    insta::with_settings!({prepend_module_to_snapshot => false, omit_expression => true}, {
        insta::assert_snapshot!("status_json", document(Format::Json, &view.record(time(EVENING))).unwrap());
    });
}

#[test]
fn status_with_many_windows_and_a_long_queue() {
    let windows = vec![
        window("default", json!({}), json!({"queued": 500})),
        window("dns", json!({"schedule": [], "match": {"presets": ["dns"]}}), json!({})),
        window(
            "nodes",
            json!({"schedule": [{"cron": "0 8 * * SAT#2", "duration": "4h"}], "match": {"presets": ["nodes"]}}),
            json!({}),
        ),
        window(
            "shop",
            json!({"freezes": [{"until": "2027-01-12", "reason": "sale"}], "match": {"namespaces": ["shop"]}}),
            json!({}),
        ),
    ];
    let runs = (0..500).map(|n| run(&format!("team-{}/web-{n:05}", n % 7), "alice", 600 - n, json!({}), json!({})));
    status_screen("crowded", EVENING, snapshot(windows, runs.collect()));
}

#[test]
fn window_screens() {
    let spec = json!({
        "freezes": [
            {"from": "2027-01-11", "until": "2027-01-12", "reason": "audit"},
            {"cron": "0 0 L * *", "duration": "24h", "reason": "month end"},
        ],
        "match": {"presets": ["workloads", "helm"], "namespaceSelector": {"matchLabels": {"stage": "live"}}},
        "exempt": {"groups": ["on-call"]},
    });
    let all = [nightly(), window("live", spec, json!({"queued": 2}))];
    screen("window_get", EVENING, "Europe/Berlin", |reader| windows::detail(&all[1], reader));
    screen("window_set", EVENING, "Europe/Berlin", |reader| windows::edited(&all[0], "created", reader));
    screen("window_list", EVENING, "Europe/Berlin", |reader| {
        let mut page = reader.page();
        windows::table(&mut page, &all, reader.now);
        page
    });
}

#[test]
fn run_screens() {
    let side = |image: &str, env: Value| {
        json!({"spec": {"template": {"spec": {"containers": [{"name": "app", "image": image, "env": env}]}}}})
            .to_string()
    };
    let (old, new) = (side("nginx:1.26", json!([])), side("nginx:1.27", json!([{"name": "MODE", "value": "fast"}])));
    let spec = json!({"steps": [{"manager": "kubectl-edit", "method": "Edit", "old": old, "new": new}]});
    let conflict = json!({
        "field": "spec.template.spec.containers[app].image",
        "old": "\"nginx:1.26\"",
        "queued": "\"nginx:1.27\"",
        "live": "\"nginx:1.26.3\"",
    });
    let status = json!({
        "outcome": "Conflicted",
        "finishedAt": "2027-01-08T17:00:00Z",
        "message": "somebody changed the same field",
        "conflicts": [conflict],
    });
    let stored = vec![
        run("shop/cart-1d9e0", "bob", 300, spec.clone(), status),
        run("shop/web-4f7a2", "alice", 95, spec, json!({})),
    ];
    let failed = json!({
        "outcome": "Failed", "reason": "RolloutFailed", "rolledBack": true, "rollback": {}, "finishedAt": "2027-01-08T16:00:00Z",
        "message": "all its new pods are stuck. It was rolled back, and the old version is back",
        "cause": {
            "object": "deployment/api", "pod": "api-5d9c7-x2x4k", "container": "app", "reason": "CrashLoopBackOff",
            "exitCode": 3, "terminationMessage": "cannot read /etc/api.yaml",
        },
    });
    let denied = json!({"mode": "Blocked", "notQueued": "Helm keeps its own state", "summary": "upgrade"});
    let more =
        [run("shop/api-8c1b3", "bob", 400, json!({}), failed), run("shop/db-blocked", "ci", 9, denied, json!({}))];
    let all = queue([stored, more.into()].concat(), &[nightly()], &Default::default(), &[], time(EVENING));
    screen("run_show", EVENING, "Europe/Berlin", |reader| runs::detail(&all[0], reader));
    screen("run_failed", EVENING, "Europe/Berlin", |reader| runs::detail(&all[3], reader));
    screen("run_diff", EVENING, "Europe/Berlin", |reader| {
        runs::diff(&all[2].stored, &Diff::new(&all[2].stored), reader)
    });
    screen("runs", EVENING, "Europe/Berlin", |reader| {
        let mut page = reader.page();
        runs::table(&mut page, &all, false, reader);
        page
    });
}

#[test]
fn a_run_that_cannot_start_does_not_hold_up_the_forecast_of_others() {
    let monday = json!({"schedule": [{"days": ["Mon"]}], "match": {"namespaces": ["data"]}});
    let windows = [nightly(), window("monday", monday, json!({}))];
    let mut stored = waiting();
    stored.push(run("data/db-00001", "carol", 999, json!({}), json!({})));
    stored.push(run("shop/old-00002", "carol", 14 * 24 * 60 - 1, json!({}), json!({})));
    stored.push(run("shop/now-00003", "carol", 30, json!({}), json!({})));
    let all = json!(queue(
        stored,
        &windows,
        &Default::default(),
        &[granted("a", json!({"run": "now-00003"}))],
        time(EVENING)
    ));
    let starts: Vec<_> = all.as_array().unwrap().iter().map(|run| json!([run["name"], run["earliestStart"]])).collect();
    let expected = json!([
        ["now-00003", EVENING],
        ["web-4f7a2", "2027-01-08T21:00:00Z"],
        ["api-90c1e", "2027-01-08T21:01:00Z"],
        ["db-00001", "2027-01-11T21:00:00Z"],
        ["old-00002", null],
    ]);
    assert_eq!(json!(starts), expected);
}

#[test]
fn calendar_across_a_freeze_and_a_change_of_the_clocks() {
    let schedule = json!([{"days": ["Mon-Fri"], "start": "22:15", "stop": "02:00"}, {"days": ["Sun"]}]);
    let spec = json!({
        "schedule": schedule,
        "freezes": [{"from": "2027-03-25 12:00", "until": "2027-03-26", "reason": "release"}],
    });
    let window = window("default", spec, json!({}));
    let range = Interval::new(time("2027-03-22T23:00:00Z"), time("2027-03-29T22:00:00Z"));
    let view = Calendar { sheets: Vec::from_iter(Sheet::new(&window, range)) };
    screen("calendar", "2027-03-23T10:00:00Z", "Europe/Berlin", |reader| calendar::page(&view, reader));
}

#[test]
fn check_of_held_overridden_and_unguarded_objects() {
    let subject = |namespace: &str, name: &str| {
        let target = Target {
            group: "apps".into(),
            kind: "Deployment".into(),
            resource: "deployments".into(),
            namespace: Some(namespace.into()),
            name: name.into(),
            ..Target::default()
        };
        Subject { target, namespace_labels: Some(Labels::new()), extent: Extent::Object }
    };
    let overrides = [granted("override-x7k2p", json!({"target": {"kind": "Deployment", "name": "checkout"}}))];
    let inputs = Inputs { windows: &[nightly()], overrides: &overrides, runs: &[], user: &Author::default() };
    let subjects = [subject("shop", "web"), subject("shop", "checkout"), subject("kube-system", "coredns")];
    for (name, at) in [("check_closed", EVENING), ("check_open", NIGHT)] {
        let view = inputs.check(&subjects, time(at), time(EVENING));
        screen(name, EVENING, "Europe/Berlin", |reader| check::page(&view, reader));
    }
}

#[test]
fn doctor_with_much_to_mend() {
    let part = |kind: &str| installation::base().into_iter().find(|part| part.kind() == kind).unwrap();
    let entry = json!({
        "name": "window.kubemaint.dev",
        "admissionReviewVersions": [],
        "sideEffects": "None",
        "clientConfig": {"service": {"name": "a", "namespace": "b", "path": "/validate"}},
    });
    let forbidden = Failure::Refused(
        kube::core::Status::failure(r#"cannot get resource "x" in API group "y""#, "Forbidden").with_code(403).boxed(),
    );
    let report = Report::new(&Observations {
        committed: Vec::new(),
        network_policies: Default::default(),
        context: "prod-eu".into(),
        now: time(EVENING),
        kubectl: Default::default(),
        namespaces: Default::default(),
        own_skew: TimeDelta::zero(),
        guarded_definitions: Ok(Vec::new()),
        windows: Ok(vec![nightly()]),
        definitions: Err(forbidden),
        policy: Ok(vec![(part("ValidatingAdmissionPolicy"), None)]),
        configuration: Ok(serde_json::from_value(json!({"webhooks": [entry]})).unwrap()),
        replicas: Ok(Some(Replicas {
            wanted: 2,
            ready: 1,
            complete: false,
            obstacle: Some("ImagePullBackOff (maint-webhook:next)".into()),
        })),
        controller: Controller::Down { since: Some(time("2027-01-08T17:41:00Z")) },
        probe: Ok(Some((
            Echo { build: Build::this(false), time: time(EVENING), trusted: false },
            TimeDelta::seconds(90),
        ))),
        impersonates: Ok(Default::default()),
        tested: None,
        api_service: Ok(None),
    });
    // The versions change with every release.
    let checks = report.checks.into_iter().filter(|check| !["Version", "Zone data"].contains(&check.name)).collect();
    let report = Report { checks, ..report };
    screen("doctor", EVENING, "Europe/Berlin", |reader| doctor::page(&report, reader));
}

#[test]
fn both_state_machines() {
    use maint_core::machine::{RUN, WINDOW};
    let text = format!("{}\n{}", WINDOW.text(), RUN.text());
    assert!(text.lines().all(|line| line.len() <= 80), "{text}");
    insta::with_settings!({prepend_module_to_snapshot => false, omit_expression => true}, {
        insta::assert_snapshot!("fsm", text);
    });
}

#[test]
fn each_state_machine_fits_one_screen_wherever_its_subject_is() {
    use maint_core::machine::{RUN, WINDOW};

    use super::fsm::{Place, page};
    let reader = Reader { now: Time::default(), zone: None, width: 80, kubectl: Default::default() };
    let window = |row: &maint_core::machine::Row<_, _, _>| {
        page(
            &WINDOW,
            Some(&Place { subject: "Window default".into(), state: row.state, when: Some(row.when) }),
            &reader,
        )
    };
    let run = |row: &maint_core::machine::Row<_, _, _>| {
        page(&RUN, Some(&Place { subject: "Run shop/web-1".into(), state: row.state, when: Some(row.when) }), &reader)
    };
    for text in WINDOW.table().map(window).chain(RUN.table().map(run)).map(|page| page.paint(false)) {
        assert!(text.lines().count() <= 24 && text.lines().all(|line| line.chars().count() <= 80), "{text}");
        assert_eq!(text.matches('▶').count(), 1, "{text}");
    }
}

#[test]
fn a_release_object_by_object() {
    let object = |kind: &str, name: &str, old: Value, new: Value| {
        let target = json!({"version": "v1", "kind": kind, "resource": "any", "namespace": "shop", "name": name});
        let (old, new) = (old.to_string(), new.to_string());
        json!({"target": target, "change": "configured", "guarded": kind == "Deployment", "old": old, "new": new})
    };
    let objects = [
        object("Secret", "token", json!({"data": {"key": "(old value)"}}), json!({"data": {"key": "(new value)"}})),
        object("Deployment", "web", json!({"spec": {"replicas": 2}}), json!({"spec": {"replicas": 3}})),
    ];
    let target =
        json!({"version": "v1", "kind": "Release", "resource": "releases", "namespace": "shop", "name": "shop"});
    let release = json!({"payload": "", "digest": "", "objects": objects});
    let spec = json!({"target": target, "summary": "changes 2 of 2 objects", "release": release});
    let rollouts = json!([{"object": 1, "message": "1 of 3 pods are available"}]);
    let status = json!({"startedAt": "2027-01-08T22:09:00Z", "release": {"written": 2, "rollouts": rollouts}});
    let stored = run("shop/shop-5d0c1-1", "alice", 95, spec, status);
    let shown = queue(vec![stored.clone()], &[nightly()], &Default::default(), &[], time(NIGHT));
    screen("release_show", NIGHT, "Europe/Berlin", |reader| runs::detail(&shown[0], reader));
    screen("release_diff", NIGHT, "Europe/Berlin", |reader| runs::diff(&stored, &Diff::new(&stored), reader));
}

#[test]
fn a_teams_windows_overrides_and_history() {
    use crate::view::{history::History, overrides::Override};

    let spec = json!({"timeZone": "Europe/Berlin", "schedule": [{"days": ["Tue"]}], "overrideApprovals": 1});
    let own = MaintenanceWindow::with_key("shop/tuesdays", serde_json::from_value(spec).unwrap());
    let windows = vec![nightly(), own.into()];
    let pending = granted("override-x7k2p", json!({}));
    let (namespace, binding, overrides) = (Some("shop".into()), Some(windows.clone()), vec![pending.clone()]);
    status_screen("team", EVENING, Snapshot { namespace, binding, overrides, ..snapshot(windows.clone(), Vec::new()) });
    let listed = [Override::new(&pending, &windows, time(EVENING))];
    screen("overrides", EVENING, "Europe/Berlin", |reader| super::overrides::page(&listed, false, reader));
    let mut entries = maint_core::report::history::of_override(&pending, time(EVENING));
    let why = "maintenance window \"default\" is closed".to_owned();
    entries.push(maint_core::report::history::warned(&waiting()[1].spec.target, "bob", why, time(EVENING)));
    let history = History::new(entries, Time::default());
    screen("history", EVENING, "Europe/Berlin", |reader| super::history::page(&history, false, reader));
}
