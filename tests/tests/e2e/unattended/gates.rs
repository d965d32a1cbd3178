//! Gates, against a real Alertmanager.

use std::time::{Duration, Instant};

use axum::{Router, body::Body, routing::get};
use maint_tests::{Alertmanager, Cluster, Server, Team, holds_for};
use serde_json::json;

use super::{await_condition, await_entry, await_reason, says, set, shown, store_secret};

#[test]
fn a_firing_alert_holds_the_queue_and_one_in_the_soak_undoes_the_run() {
    let team = Team::new("gate");
    ["web", "api", "fix"].iter().for_each(|name| team.deploy(name));
    let alerts = Alertmanager::start(&team.cluster.folder);
    let alert = |name: &str| json!({"alertname": name, "severity": "critical", "namespace": "gate"});
    team.close();
    let gate = format!("--gate {}/ --gate-matcher severity=critical --gate-same-namespace", alerts.url);
    assert!(
        set(&team, &format!("{gate} --rollback-on-failure --supervise-direct-changes=false"))
            .ok()
            .contains("asks 1 gate, undoes a failed run")
    );
    alerts.fire(&json!({"alertname": "Mild", "severity": "warning", "namespace": "gate"}));
    alerts.fire(&json!({"alertname": "Elsewhere", "severity": "critical", "namespace": "other"}));
    alerts.fire(&json!({"alertname": "Inhibited", "severity": "critical", "namespace": "gate", "mutable": "yes"}));
    alerts.fire(&json!({"alertname": "Muting"}));
    let [web, api, fix] =
        ["web", "api", "fix"].map(|name| team.alice(&format!("set image deploy/{name} app=nginx:1.27")).queued());

    alerts.fire(&alert("CheckoutDown"));
    team.open();
    await_reason(&team, &web, "Gate");
    assert!(team.alice(&format!("maint run show {web}")).ok().contains("CheckoutDown"));
    assert!(team.alice("maint status gate").ok().contains("wait for the end of CheckoutDown"));
    team.alice("set env deploy/fix DIRECT=1").ok();
    // What was firing before does not fail the soak of the run that is to mend it.
    set(&team, "--soak 1s").ok();
    team.admin(&format!("maint run now {fix} --reason mends")).ok();
    team.await_run(&fix, "Succeeded");
    assert_eq!(team.run(&web)["status"]["state"], "Queued");

    set(&team, "--soak 1h").ok();
    alerts.silence("CheckoutDown");
    let silenced = Instant::now();
    team.await_run(&web, "Running");
    assert!(silenced.elapsed() < Duration::from_secs(15), "{:?}", silenced.elapsed());
    await_reason(&team, &web, "Soaking");
    alerts.fire(&alert("ErrorRate"));
    let status = team.await_run(&web, "Failed");
    assert!(says(&status, "alert ErrorRate fired during the soak. It was rolled back"), "{status:#}");
    assert_eq!((team.image("web").as_str(), &shown(&team, &web)["reason"]), ("nginx:1.26", &json!("SoakFailed")));

    team.alice(&format!("maint run hold {api}")).ok();
    alerts.resolve(&alert("ErrorRate"));
    drop(alerts);
    await_condition(&team, "GatesReachable", "False", "cannot be asked: the connection was refused");
    team.alice(&format!("maint run unhold {api}")).ok();
    holds_for(Duration::from_secs(1), "the run waits", || shown(&team, &api)["reason"] == "Gate");
    assert!(team.alice(&format!("maint run show {api}")).ok().contains("cannot be asked"));
    assert!(team.alice("maint status gate").ok().contains("GatesReachable is False"));
    let checks =
        serde_json::from_str::<serde_json::Value>(&team.cluster.shell.run("kubectl maint doctor -o json").stdout)
            .unwrap();
    assert!(
        checks["checks"].as_array().unwrap().iter().any(|check| check["name"] == "Gates" && check["result"] != "Ok")
    );
    set(&team, "--gate '' --soak 0s").ok();
    team.await_run(&api, "Succeeded");
}

#[test]
fn a_gate_is_asked_with_its_token_and_ca_and_an_endless_answer_is_cut_off() {
    let team = Team::new("gate-secret");
    let guarded = async |headers: http::HeaderMap| match headers
        .get("authorization")
        .is_some_and(|sent| sent == "Bearer letmein")
    {
        true => Ok("[]"),
        false => Err(http::StatusCode::UNAUTHORIZED),
    };
    let endless = async || Body::from_stream(futures::stream::repeat_with(|| std::io::Result::Ok(vec![b' '; 1 << 16])));
    let routes = Router::new().route("/api/v2/alerts", get(guarded)).route("/endless/api/v2/alerts", get(endless));
    let (server, plain) = (Server::tls(routes.clone(), &team.cluster.folder), Server::plain(routes));
    let gate = |url: &str, secret: Option<&str>| {
        let gate = json!({"alertmanager": {"url": url, "matchers": ["a=b"], "secretName": secret}});
        team.open_with(&json!({"queue": {"gates": [gate]}}));
    };
    gate(&server.url, Some("gate-login"));
    await_condition(&team, "GatesReachable", "False", "the Secret gate-login is missing from maint-system");
    gate(&server.url, None);
    await_condition(&team, "GatesReachable", "False", "TLS failed");
    let authority = std::fs::read_to_string(team.cluster.folder.join("server.crt")).unwrap();
    store_secret(&team, "gate-login", &json!({"token": "letmein\n", "ca.crt": authority}));
    gate(&server.url, Some("gate-login"));
    await_condition(&team, "GatesReachable", "True", "");
    gate(&plain.url, None);
    await_condition(&team, "GatesReachable", "False", "it answered 401 Unauthorized");
    gate(&format!("{}/endless", plain.url), None);
    await_condition(&team, "GatesReachable", "False", "longer than 8 MiB");
    team.open_with(&json!({}));
}

#[test]
fn a_bad_gate_or_receiver_is_refused_when_the_window_is_written() {
    let gate = |url: &str, matchers: &[&str]| json!({"queue": {"gates": [{"alertmanager": {"url": url, "matchers": matchers}}]}});
    let cases = [
        (gate("http://127.0.0.1:1", &[]), "gates[0].alertmanager.matchers: needs 1 to 20 matchers"),
        (gate("http://127.0.0.1:1", &["severity"]), "\"severity\" is not a matcher"),
        (gate("ftp://127.0.0.1", &["a=b"]), "is not an http or https URL"),
        (json!({"notify": [{"secretName": "chat", "format": "slak"}]}), "did you mean slack?"),
        (json!({"notify": [{"secretName": "chat", "events": ["Faild"]}]}), "did you mean Failed?"),
        (json!({"notify": [{"secretName": "maint-webhook-seal"}]}), "are the webhook's own"),
        (json!({"queue": {"soak": "a while"}}), "spec.queue.soak"),
    ];
    for (spec, cause) in cases {
        let window = json!({"apiVersion": "kubemaint.dev/v1alpha1", "kind": "MaintenanceWindow", "metadata": {"name": "bad"}, "spec": spec});
        let path = format!("{}/maintenancewindows?dryRun=All", Cluster::API);
        let (_, message) = Cluster::shared().api.send("POST", &path, &window).unwrap_err();
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn a_restarted_alertmanager_is_not_believed_and_the_opening_that_a_run_misses_is_on_record() {
    let team = Team::new("gate-restart");
    team.deploy("web");
    let alerts = Alertmanager::start(&team.cluster.folder);
    let spec = json!({"queue": {"gates": [{"alertmanager": {"url": alerts.url, "matchers": ["severity=critical"]}}]}});
    alerts.fire(&json!({"alertname": "Down", "severity": "critical"}));
    team.close_with(&spec);
    let run = team.alice("set image deploy/web app=nginx:1.27").queued();
    team.open();
    await_reason(&team, &run, "Gate");
    team.alice(&format!("maint wait --run {run} --timeout 1s")).fails("alert Down is firing");

    let _alerts = alerts.restart();
    await_condition(&team, "GatesReachable", "False", "it has restarted, and may lack alerts");
    holds_for(Duration::from_secs(6), "the run waits", || team.run(&run)["status"]["state"] == "Queued");
    team.close_with(&spec);
    assert!(await_entry(&team, "Queued", "missed an opening")["reason"].to_string().contains("it has restarted"));
}

#[test]
fn a_gate_may_have_a_password_and_a_tenant_but_not_a_token_as_well() {
    let team = Team::new("gate-tenant");
    let guarded = async |headers: http::HeaderMap| {
        let has = |name: &str, value: &str| headers.get(name).is_some_and(|sent| sent == value);
        let is_known = has("authorization", "Basic bWU6c2VjcmV0") && has("x-scope-orgid", "shop");
        if is_known { Ok("[]") } else { Err(http::StatusCode::UNAUTHORIZED) }
    };
    let server = Server::plain(Router::new().route("/api/v2/alerts", get(guarded)));
    let login = json!({"username": "me", "password": "secret", "tenant": "shop"});
    store_secret(&team, "gate-both", &maint_tests::merged(login.clone(), &json!({"token": "letmein"})));
    store_secret(&team, "gate-basic", &login);
    for (secret, status, text) in [("gate-both", "False", "both a token and"), ("gate-basic", "True", "")] {
        let gate = json!({"alertmanager": {"url": server.url, "matchers": ["a=b"], "secretName": secret}});
        team.open_with(&json!({"queue": {"gates": [gate]}}));
        await_condition(&team, "GatesReachable", status, text);
    }
}
