//! Outages, recovery, credentials and hostile bodies.

use std::{
    fs,
    time::{Duration, Instant},
};

use maint_tests::{Cluster, Setup, Team, Webhook, Wire, deployment, eventually, holds_for};
use serde_json::{Value, json};

const SECRET: &str = "/api/v1/namespaces/maint-system/secrets/maint-webhook-tls";

fn await_denials(team: &Team) {
    eventually("enforcement", || {
        team.alice("delete deploy/web --dry-run=server").stderr.contains("would be denied").then_some(())
    });
}

#[test]
fn with_every_replica_down_only_guarded_changes_fail_until_fail_open() {
    let cluster = Cluster::start("outage");
    let team = Team::on(&cluster, "shop");
    team.deploy("web");
    team.alice("create ingress web --rule a.example.com/=web:80").ok();
    cluster.set_window("spare", &json!({"match": {"namespaces": ["elsewhere"]}}));
    team.close_with(&json!({"match": {"presets": maint_core::policy::presets::names().collect::<Vec<_>>()}}));
    let run = team.alice("set env deploy/web A=1").queued();
    let log = cluster.webhooks().remove(0).process.log();
    assert!(log.contains("\"verdict\":\"queued\"") && !log.contains("nginx"), "{log}");

    team.alice("set image deploy/web app=nginx:1.27").fails("failed calling webhook \"window");
    team.alice("scale deploy/web --replicas=2").ok();
    team.alice("label deploy/web a=b").ok();
    team.alice(r#"patch ingress web --type json -p '[{"op":"replace","path":"/spec/rules/0/http/paths/0/path","value":"/x"}]'"#).ok();
    team.alice("create secret generic plain").ok();
    team.alice("create service clusterip web --tcp 80").ok();
    team.await_rollout("web");
    cluster.shell.run("kubectl create deployment web --image nginx:1").ok();
    cluster.shell.run("kubectl set image deploy/web nginx=nginx:2").ok();
    // Nothing checks this edit, so the window is stored although it cannot be read.
    cluster.store_window("broken", &json!({"timeZone": "Nowhere", "match": {"namespaces": ["default"]}}));
    cluster.shell.run("kubectl delete mw spare").ok();

    cluster.shell.run("kubectl maint fail-open --reason drill").ok();
    eventually("failures to be ignored", || {
        (team.alice("set image deploy/web app=nginx:1.27").code == 0).then_some(())
    });
    // A replica that leads but that the API server cannot reach must not end it.
    let unreachable =
        Webhook::spawn(&cluster, &format!("--url https://127.0.0.1:{}", maint_tests::free_port())).await_ready();
    eventually("the condition", || {
        cluster.window("shop")["status"]["conditions"].to_string().contains("FailOpen").then_some(())
    });
    holds_for(Duration::from_secs(3), "changes still pass", || {
        team.alice("delete deploy/web --dry-run=server").code == 0
    });
    assert_eq!(unreachable.metric("maint_fail_open "), 1.0);
    unreachable.process.signal("TERM");

    cluster.add_webhook("");
    cluster.await_enforced("shop");
    assert!(cluster.api.get(Cluster::CONFIGURATION).to_string().contains("\"failurePolicy\":\"Fail\""));
    cluster.await_state("broken", "Invalid");
    cluster
        .shell
        .run("kubectl delete deploy/web")
        .fails("window \"broken\" is invalid (spec.timeZone: \"Nowhere\" is not a time zone");
    team.open();
    team.await_run(&run, "Succeeded");
}

#[test]
fn it_recovers_by_itself_with_no_run_lost_or_applied_twice() {
    let cluster = Cluster::bare("recovery", &Setup::default());
    cluster.install("manifests");
    let together: Vec<_> = (0..2).map(|_| Webhook::spawn(&cluster, "--lease-duration 4s")).collect();
    cluster.webhooks().extend(together.into_iter().map(Webhook::await_ready));
    cluster.await_reachable();
    let team = Team::on(&cluster, "shop");
    let names = ["web", "a", "b", "c", "d"];
    names.iter().for_each(|name| team.deploy(name));
    team.close();
    for webhook in cluster.webhooks().iter() {
        assert_eq!(Wire::tls(webhook.port, &cluster.bundle()).unwrap().post("/validate", b"{}").unwrap().0, 400);
    }
    let mut runs = vec![team.alice("set image deploy/web app=nginx:1.27").queued()];
    let mut queue = |name: &str| runs.push(team.alice(&format!("set image deploy/{name} app=nginx:1.27")).queued());

    cluster.restart_api_server();
    cluster.await_reachable();
    await_denials(&team);
    queue("a");

    let key = || cluster.api.get(SECRET)["data"]["ca.key"].take();
    let old_key = key();
    cluster.shell.run("kubectl -n maint-system delete secrets --all").ok();
    eventually("a new CA", || {
        team.alice("set env deploy/b A=1").queued();
        Some(key()).filter(|key| key.is_string() && *key != old_key)
    });
    queue("b");

    cluster.shell.run("kubectl replace -f manifests/base/webhook.yaml").ok();
    eventually("the entries", || cluster.api.get(Cluster::CONFIGURATION)["webhooks"].as_array().map(drop));
    cluster.await_reachable();
    await_denials(&team);
    queue("c");
    queue("d");

    cluster.kubelet.hold("shop");
    team.open();
    team.await_run(&runs[0], "Running");
    let leader = eventually("a leader", || cluster.webhooks().iter().position(Webhook::leads));
    cluster.webhooks()[leader].process.signal("STOP");
    cluster.kubelet.release("shop");
    team.await_run(&runs[1], "Succeeded");
    cluster.webhooks()[leader].process.signal("CONT");
    for (run, name) in runs.iter().zip(names) {
        team.await_run(run, "Succeeded");
        let replays = cluster.audit(&format!("/run\":\"shop/{run}\""));
        assert_eq!(
            (replays.iter().filter(|entry| entry["responseStatus"]["code"] == 200).count(), team.image(name).as_str()),
            (1, "nginx:1.27")
        );
    }
    assert_eq!(cluster.webhooks().iter().filter(|webhook| webhook.leads()).count(), 1);

    // A replica that is asked to stop does so cleanly, and hands over.
    let leader = eventually("a leader", || cluster.webhooks().iter().position(Webhook::leads));
    let mut leaving = cluster.webhooks().remove(leader);
    leaving.process.signal("TERM");
    assert!(eventually("the replica to end", || leaving.process.ended()).success());
    eventually("the other to lead", || cluster.webhooks()[0].leads().then_some(()));
}

#[test]
fn a_replica_that_cannot_watch_the_windows_admits_nothing_until_it_has_read_them_again() {
    let cluster = Cluster::bare("cut-off", &Setup { no_controllers: true, ..Setup::default() });
    cluster.install("manifests");
    cluster.add_webhook("");
    let team = Team::on(&cluster, "shop");
    team.feed("alice", "create -f -", &deployment("web", &json!({}))).ok();
    team.open_with(&json!({}));
    team.alice("set image deploy/web app=nginx:1.27").ok();
    let current = || cluster.webhooks()[0].metric("maint_cache_current ");
    holds_for(Duration::from_secs(16), "quiet watches are believed", || current() == 1.0);
    assert!(!cluster.webhooks()[0].process.log().contains("no verdicts"), "renewing the watches was not enough");

    cluster.shell.run("kubectl delete clusterrolebinding maint-webhook").ok();
    eventually("the replica to be unready", || (!cluster.webhooks()[0].is_ready()).then_some(()));
    assert_eq!(current(), 0.0);
    cluster.store_window("shop", &team.spec(&json!({"freezes": [{"reason": "incident"}], "whenClosed": "Deny"})));
    team.alice("set image deploy/web app=nginx:1.28").fails("cannot read the maintenance windows");
    team.alice("scale deploy/web --replicas=2").ok();

    // The first verdict after the gap must already go by the freeze that was made in it.
    cluster.shell.run("kubectl apply -k manifests").ok();
    let denial = eventually("a verdict", || {
        let answer = team.alice("set image deploy/web app=nginx:1.28");
        (!answer.stderr.contains("cannot read the maintenance windows")).then_some(answer)
    });
    denial.fails("is frozen");
    assert!(cluster.webhooks()[0].is_ready());
    assert_eq!(team.image("web"), "nginx:1.27");
}

#[test]
fn a_deny_only_install_with_a_mounted_certificate_that_checks_its_callers() {
    let (files, port) = (tempfile::tempdir().unwrap(), maint_tests::free_port());
    let (client, served) = (files.path().join("client"), files.path().join("served"));
    issue(&client, "kube-apiserver");
    let user = json!({"client-certificate": client.join("tls.crt"), "client-key": client.join("tls.key")});
    let users = json!({"apiVersion": "v1", "kind": "Config", "users": [{"name": "*", "user": user}]});
    fs::write(files.path().join("users"), users.to_string()).unwrap();
    let webhooks = json!({
        "apiVersion": "apiserver.config.k8s.io/v1",
        "kind": "WebhookAdmissionConfiguration",
        "kubeConfigFile": files.path().join("users"),
    });
    let plugins = json!([{"name": "ValidatingAdmissionWebhook", "configuration": webhooks}]);
    let admission =
        json!({"apiVersion": "apiserver.config.k8s.io/v1", "kind": "AdmissionConfiguration", "plugins": plugins});
    fs::write(files.path().join("admission"), admission.to_string()).unwrap();
    let flags = vec![format!("--admission-control-config-file={}/admission", files.path().display())];
    let cluster = Cluster::bare("deny-only", &Setup { no_controllers: true, flags });
    cluster.install("manifests/deny-only");

    let first_ca = issue(&served, "first");
    let flags = |name| {
        format!("--tls-dir '{}' --client-ca '{}/ca.crt' --client-name {name}", served.display(), client.display())
    };
    let stranger = Webhook::spawn_at(&cluster, &flags("somebody-else"), port, maint_tests::free_port()).await_ready();
    let team = Team::on(&cluster, "shop");
    team.feed("alice", "create -f -", &deployment("web", &json!({}))).ok();
    team.close();
    team.alice("set image deploy/web app=nginx:1.27").fails("failed calling webhook");
    stranger.process.signal("TERM");

    // Without --deny-only too, it finds out that it may not impersonate.
    cluster.add_webhook(&flags("kube-apiserver"));
    team.alice("set image deploy/web app=nginx:1.27")
        .not_queued("this installation is deny-only, so Queue acts as Deny");
    let release = deployment("web", &json!({"image": "nginx:1.27"}));
    team.feed("alice", "maint apply --force-conflicts -f -", &release).not_queued("this installation is deny-only");
    assert!(cluster.window("shop")["status"]["conditions"].to_string().contains("DenyOnly") && team.runs().is_empty());
    assert!(cluster.wire().post("/validate", b"{}").is_err(), "a caller with no certificate was answered");

    let (second_ca, port) = (issue(&served, "second"), cluster.webhooks()[0].port);
    eventually("the new certificate", || {
        team.alice("set image deploy/web app=nginx:1.27").not_queued("this installation is deny-only");
        let error = Wire::tls(port, &first_ca).unwrap().post("/validate", b"{}").unwrap_err();
        error.to_string().contains("invalid peer certificate").then_some(())
    });
    assert!(cluster.bundle().contains(&second_ca));
}

#[test]
fn a_bad_body_gets_a_refusal_and_the_next_good_one_an_answer() {
    let cluster = Cluster::shared();
    let good = fs::read(maint_tests::repository().join("core/tests/data/reviews/scale.json")).unwrap();
    let mut wire = cluster.wire();
    for body in [
        &b"\xff\xfe"[..],
        b"null",
        b"{\"request\":{}}",
        &good[..good.len() / 2],
        "[".repeat(1 << 20).as_bytes(),
        "{\"a\":".repeat(200_000).as_bytes(),
    ] {
        let (status, text) = wire.post("/validate", body).unwrap();
        assert!(status == 400 && text.starts_with("not an admission review"), "{status} {text}");
        assert!(wire.post("/validate", &good).unwrap().1.contains("\"allowed\":true"));
    }
    let head = |length: usize| format!("POST /validate HTTP/1.1\r\nhost: x\r\ncontent-length: {length}\r\n\r\n{{");
    wire.send(head((32 << 20) + 1).as_bytes()).unwrap();
    assert_eq!(wire.receive().unwrap(), (413, "the body is larger than the limit of 32 MiB\n".into()));

    let (mut cut_off, mut silent, began) = (cluster.wire(), cluster.wire(), Instant::now());
    cut_off.send(head(100).as_bytes()).unwrap();
    silent.send(b"POST /vali").unwrap();
    assert_eq!(cut_off.receive().unwrap().0, 408);
    assert!(
        silent.receive().is_err() && began.elapsed() < Duration::from_secs(29),
        "a silent client was not hung up on"
    );
}

#[test]
fn the_largest_review_that_the_api_server_can_send_gets_its_verdict() {
    let cluster = Cluster::bare("largest", &Setup { no_controllers: true, ..Setup::default() });
    cluster.install("manifests");
    cluster.add_webhook("");
    let team = Team::on(&cluster, "shop");
    // The API server writes each < as six bytes. etcd takes 1.5 MB, and a request may have 3 MiB.
    let sized = |bytes: usize| deployment("web", &json!({"env": [{"name": "A", "value": "<".repeat(bytes)}]}));
    let path = team.path("/apis/apps/v1", "deployments");
    cluster.api.must("POST", &path, &sized(1_500_000));
    team.close_bare();
    // The API server's own work on such a request counts against its timeout, and on a busy machine can use it up.
    let (code, message) = maint_tests::eventually_within(Duration::from_secs(180), "an answer in time", || {
        let answer = cluster.api.send("PUT", &format!("{path}/web?fieldManager=kubectl-replace"), &sized(3_100_000));
        Some(answer.unwrap_err()).filter(|(_, message)| !message.contains("deadline exceeded"))
    });
    assert!(code == 403 && message.contains("is closed. NOT QUEUED: it is larger than the limit"), "{message}");

    let webhooks = cluster.webhooks();
    let metric = |series| webhooks[0].metric(series);
    assert!(metric("maint_verdicts_total{verdict=\"denied\"}") >= 1.0);
    assert_eq!(metric("maint_window_state{window=\"shop\",state=\"Closed\"}"), 1.0);
    let next_open = crate::story::time(&cluster.window("shop")["status"]["nextOpen"]).timestamp() as f64;
    assert_eq!(metric("maint_window_next_open_timestamp_seconds"), next_open);
    assert!(metric("maint_certificate_expiry_timestamp_seconds") > next_open);
    assert_eq!(team.runs(), [] as [Value; 0]);
}

/// Saves a new certificate in `folder`, and gives its CA.
fn issue(folder: &std::path::Path, name: &str) -> String {
    let identity = maint_tests::Identity::new(name);
    identity.save(folder);
    identity.ca
}
