//! Only what the API server sends is stored.

use std::time::Duration;

use maint_core::names::{BARE_PATH, TRUSTED_PATH};
use maint_tests::{
    Cluster, Identity, Team, Wire, deployment, eventually, eventually_within, holds_for, merged, repository,
};
use serde_json::{Value, json};
/// A review in which alice gives the Deployment `web` another image.
fn review(team: &Team) -> Value {
    let text = std::fs::read_to_string(repository().join("core/tests/data/reviews/set-image.json")).unwrap();
    let mut review: Value = serde_json::from_str(&text).unwrap();
    let request = &mut review["request"];
    request["namespace"] = json!(team.name);
    request["userInfo"] = json!({"username": "alice"});
    for side in ["object", "oldObject"] {
        request[side]["metadata"] = team.deployment("web")["metadata"].clone();
    }
    review
}

fn denial((status, answer): (u16, String)) -> String {
    let response = serde_json::from_str::<Value>(&answer).unwrap()["response"].take();
    assert_eq!(
        (status, &response["allowed"], &response["status"]["code"]),
        (200, &json!(false), &json!(403)),
        "{answer}"
    );
    response["status"]["message"].as_str().unwrap().to_owned()
}

#[track_caller]
fn assert_bare(message: &str) {
    assert!(message.starts_with("NOT APPLIED: maintenance window"), "{message}");
    assert!(
        message.contains("NOT QUEUED: the webhook cannot tell that this request comes from the API server"),
        "{message}"
    );
    assert!(!message.contains("run ") && !message.contains("override") && !message.contains("role"), "{message}");
}

#[test]
fn any_other_caller_gets_a_bare_verdict_and_has_nothing_stored() {
    let team = Team::new("posted");
    team.deploy("web");
    team.close();
    let (cluster, review) = (team.cluster, review(&team));
    let (body, port) = (review.to_string().into_bytes(), cluster.webhooks()[0].port);
    let impostor = Identity::new("front-proxy-client");

    for path in [BARE_PATH, TRUSTED_PATH] {
        assert_bare(&denial(cluster.wire().post(path, &body).unwrap()));
        assert_bare(&denial(cluster.wire().post_for("system:apiserver", path, &body).unwrap()));
        let mut wire = Wire::tls_as(port, &cluster.bundle(), Some(&impostor)).unwrap();
        assert_bare(&denial(wire.post_for("system:apiserver", path, &body).unwrap()));
    }
    assert_bare(&denial((200, cluster.api.must("POST", TRUSTED_PATH, &review).to_string())));
    let conversion = merged(review.clone(), &json!({"kind": "ConversionReview"})).to_string();
    let answer = cluster.wire_as_front_proxy().post_for("system:apiserver", TRUSTED_PATH, conversion.as_bytes());
    assert_eq!(answer.unwrap(), (400, "not an admission review: it is of another kind\n".into()));

    // Nor does such a caller take a slot, or leave a mark in the history.
    team.open_with(&json!({"queue": {"paceDirectChanges": true}}));
    assert_bare(&denial(cluster.wire().post(TRUSTED_PATH, &body).unwrap()));
    holds_for(Duration::from_secs(2), "nothing is stored", || {
        let stored = team.admin("get maintenanceruns,maintenancerecords,maintenancehistories -o name").ok();
        stored.is_empty() && cluster.window("posted")["status"]["pacing"].is_null()
    });
}

#[test]
fn the_front_proxys_ca_can_rotate_and_without_the_api_service_changes_are_still_denied() {
    let cluster = Cluster::start("route");
    let team = Team::on(&cluster, "shop");
    ["web", "api", "cart"].iter().for_each(|name| team.deploy(name));
    team.close();
    let early = team.alice("set image deploy/cart app=nginx:1.27").queued();

    // While both CAs are published, either counts. A connection does not outlast its CA.
    const PUBLISHED: &str = "/api/v1/namespaces/kube-system/configmaps/extension-apiserver-authentication";
    let dry_run = merged(review(&team), &json!({"request": {"dryRun": true}})).to_string();
    let mut old = cluster.wire_as_front_proxy();
    let mut is_old_trusted = || {
        let (_, answer) = old.post_for("system:apiserver", TRUSTED_PATH, dry_run.as_bytes()).unwrap();
        answer.contains("would be denied and queued")
    };
    assert!(is_old_trusted());
    let new = Identity::new("front-proxy-client");
    new.save(&cluster.folder.join("front-proxy"));
    cluster.restart_api_server();
    cluster.await_reachable();
    assert!(is_old_trusted());
    let patch = json!({"data": {"requestheader-client-ca-file": new.ca}});
    cluster.api.must("PATCH", PUBLISHED, &patch);
    eventually("the old CA to go", || (!is_old_trusted()).then_some(()));
    cluster.await_reachable();
    team.alice("set image deploy/api app=nginx:1.27").queued();

    cluster.api.must("DELETE", Cluster::API_SERVICE, &Value::Null);
    let message = eventually_within(Duration::from_secs(30), "a denial", || {
        let answer = team.alice("delete deploy/web");
        assert_ne!(answer.code, 0);
        Some(answer.stderr).filter(|message| message.contains("cannot tell"))
    });
    assert!(message.contains("is closed") && message.contains("kubectl maint doctor"), "{message}");
    team.alice("set image deploy/web app=nginx:1.27").not_queued("the webhook cannot tell");
    let release = deployment("web", &json!({"image": "nginx:1.27"}));
    team.feed("alice", "maint apply --force-conflicts -f -", &release).fails("NOT QUEUED: the webhook cannot tell");
    let doctor = cluster.shell.run("kubectl maint doctor");
    assert!(
        doctor.code == 1 && doctor.stdout.contains("APIService v1.admission.kubemaint.dev is missing"),
        "{doctor:#?}"
    );
    eventually("the condition", || {
        let conditions = cluster.window("shop")["status"]["conditions"].to_string();
        conditions.contains("so nothing is queued: the APIService v1.admission.kubemaint.dev is missing").then_some(())
    });
    assert_eq!(team.runs().len(), 2);

    cluster.install("manifests");
    cluster.await_reachable();
    team.alice("set image deploy/web app=nginx:1.27").queued();
    team.open();
    team.await_run(&early, "Succeeded");
}

#[test]
fn a_connection_that_the_api_server_has_not_used_yet_stays_open() {
    let cluster = Cluster::shared();
    let (mut spare, mut stranger) = (cluster.wire_as_front_proxy(), cluster.wire());
    [&mut spare, &mut stranger].into_iter().for_each(|wire| wire.send(b"").expect("a handshake"));
    std::thread::sleep(std::time::Duration::from_secs(7));
    assert!(stranger.post(TRUSTED_PATH, b"{}").is_err());
    assert_eq!(spare.post(TRUSTED_PATH, b"{}").unwrap().0, 400);
}
