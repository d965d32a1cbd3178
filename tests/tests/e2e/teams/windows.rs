//! A namespace's own windows, and wildcards.

use maint_tests::{Cluster, deployment};

use super::*;

#[test]
fn a_namespaces_admin_sets_freezes_and_deletes_its_window_and_touches_no_namesake() {
    let [team, other] = ["own-shop", "own-other"].map(|name| administered(Team::new(name)));
    // The cluster's window own-shop and the other team's have the same name as the team's.
    team.open_with(&json!({}));
    other.alice("maint window set own-other/own-shop --days daily").ok();
    let set = team.alice(&format!("maint window set own-shop/own-shop {} --min-interval 0s", opens_in(2))).ok();
    assert_has(&set, &["namespacedmaintenancewindow.kubemaint.dev/own-shop/own-shop created", "workloads in own-shop"]);
    let denied = set_image(&team, 2);
    assert_has(&denied.stderr, &[r#"maintenance window "own-shop/own-shop" is closed"#]);
    let run = denied.queued();
    set_image(&other, 2).ok();
    assert_eq!(team.bob("maint check deploy/web").code, 1);
    let status = team.bob("maint status -o json").json();
    let names: Vec<&Value> = status["windows"].as_array().unwrap().iter().map(|window| &window["name"]).collect();
    assert_eq!(json!(names), json!(["own-shop", "own-shop/own-shop"]));
    assert_eq!(status["together"]["nextOpen"], status["windows"][1]["nextOpen"]);
    for command in ["status", "calendar"] {
        let shown = team.bob(&format!("maint {command}")).ok();
        assert_has(
            &shown,
            &["Namespace own-shop is closed. Its windows (own-shop, own-shop/own-shop) are all open from"],
        );
        assert!(!shown.contains("own-other"), "{shown}");
    }
    team.alice("maint window set own-shop/own-shop --always-open").ok();
    team.await_run(&run, "Succeeded");

    assert_has(
        &team.alice("maint freeze --reason stocktaking").ok(),
        &["stocktaking, until it is lifted, set by alice"],
    );
    assert_has(&set_image(&team, 3).stderr, &["is frozen (stocktaking)", "The freeze was set by alice."]);
    set_image(&other, 3).ok();
    assert!(team.cluster.window("own-shop")["spec"]["freezes"].is_null());
    team.alice("maint window set own-shop/later --days daily").warns("own-shop/later is not frozen");
    team.alice("maint unfreeze").ok();
    for name in ["own-shop", "later"] {
        team.alice(&format!("maint window delete own-shop/{name}")).ok();
    }
    assert_eq!(other.alice("get nmw -o name").ok().lines().count(), 1);
    assert_has(&team.alice("maint freeze --reason again").ok(), &["own-shop/default created, with the freeze"]);
    team.bob("maint unfreeze").fails("cannot patch resource");

    team.cluster.api.must("DELETE", "/api/v1/namespaces/own-shop", &Value::Null);
    eventually("the frozen namespace to go", || {
        team.cluster.api.get("/api/v1/namespaces/own-shop").is_null().then_some(())
    });
}

#[test]
fn a_teams_window_loosens_nothing_and_none_of_its_text_reaches_the_api_server() {
    let team = administered(Team::new("own-strict"));
    team.close_with(&json!({"maxOverride": "0s"}));
    let lax = json!({
        "whenClosed": "Warn",
        "maxOverride": "100h",
        "allowRollbacksFor": "100h",
        "exempt": {"users": ["bob", "telltale') || true || ('"]},
        "match": {"objectSelector": {"matchExpressions": [{"key": "telltale", "operator": "DoesNotExist"}]}},
    });
    apply_window(&team, "lax", &lax).ok();
    let pacing = json!({"maxConcurrent": 1000, "minInterval": "0s", "soak": "100h", "rollbackOnFailure": true});
    apply_window(&team, "eager", &json!({"queue": pacing, "maxOverride": "100h"})).ok();
    team.alice("maint window set own-strict/eager").ok();
    team.admin("maint override --for 1h --reason try").fails("No override was made");
    let run = set_image(&team, 2).queued();
    assert!(!team.cluster.api.get(Cluster::CONFIGURATION).to_string().contains("telltale"));

    let status = r#"patch nmw eager --subresource status --type merge -p '{"status": {"queued": 7}}'"#;
    team.admin(status).fails("only maint-webhook may change the status");
    team.alice("maint window set own-strict --always-open").fails("cannot patch resource");
    team.cluster
        .shell_of("alice")
        .run("kubectl maint window set default/mine --days Sun")
        .fails("cannot create resource");
    let never = team.alice(&format!("maint window set own-strict/eager {}", opens_in(8)));
    never.warns("window own-strict/eager is never open together with own-strict");
    team.alice("maint window set own-strict/eager --always-open").ok();
    team.open();
    // The team's soak would have kept the slot in the cluster's window.
    team.await_run(&run, "Succeeded");

    (3..=10).for_each(|number| drop(apply_window(&team, &format!("w{number}"), &json!({})).ok()));
    apply_window(&team, "eleventh", &json!({})).fails("a namespace may have at most 10 windows");
}

#[test]
fn with_the_webhook_down_a_window_that_reaches_out_is_refused_and_only_its_own_namespace_is_held() {
    let cluster = Cluster::start("teams-outage");
    let [team, other] = ["shop", "other"].map(|name| administered(Team::on(&cluster, name)));
    cluster.set_window("apart", &json!({"match": {"namespaces": ["sh*"]}, "schedule": Team::later()}));
    let presets = maint_core::api::TEAM_PRESETS.join(",");
    team.alice(&format!("maint window set shop/nightly {} --preset {presets}", opens_in(8))).ok();
    assert_has(&cluster.shell.run("kubectl maint doctor").stdout, &["is never open together with apart"]);
    cluster.shell.run("kubectl maint window delete apart").ok();
    team.alice("maint window set shop/nightly --max-override 1h").ok();
    cluster.webhooks().clear();

    let gate = json!({"alertmanager": {"url": "http://alertmanager.example", "matchers": ["a=b"]}});
    for (spec, why) in [
        (json!({"match": {"namespaces": ["other"]}}), "guards its own namespace only"),
        (json!({"match": {"namespaceSelector": {"matchLabels": {"a": "b"}}}}), "guards its own namespace only"),
        (json!({"match": {"presets": ["workloads", " Nodes"]}}), "cannot guard cluster-scoped kinds or evictions"),
        (json!({"match": {"presets": ["evictions"]}}), "cannot guard cluster-scoped kinds or evictions"),
        (json!({"match": {"resources": [{"resource": "configmaps"}]}}), "cannot have rules of its own"),
        (json!({"queue": {"gates": [gate]}}), "cannot have gates"),
        (json!({"notify": [{"secretName": "chat"}]}), "cannot have receivers"),
    ] {
        apply_window(&team, "greedy", &spec).fails(why);
    }
    set_image(&team, 2).fails("failed calling webhook");
    team.bob("label deploy/web a=b").ok();
    set_image(&other, 2).ok();
    other.bob("create ingress web --rule a.example.com/=web:80").ok();

    // What only the webhook can judge is stored meanwhile. It shuts its own namespace, and no other.
    apply_window(&team, "invalid", &json!({"timeZone": "Mars/Olympus", "whenClosed": "Deny"})).ok();
    (3..=10).for_each(|number| drop(apply_window(&team, &format!("w{number:02}"), &json!({})).ok()));
    apply_window(&team, "x-surplus", &json!({})).ok();
    cluster.add_webhook("");
    assert_has(&set_image(&team, 3).stderr, &[r#"window "shop/invalid" is invalid"#]);
    set_image(&other, 3).ok();
    eventually("the eleventh to say that it does not count", || {
        team.alice("get nmw x-surplus -o json").ok().contains("TooMany").then_some(())
    });
}

#[test]
fn a_wildcard_guards_the_namespaces_that_fit_it_and_no_other() {
    let [fitting, other] = ["wild-a-prod", "wild-a-test"].map(Team::new);
    let cluster = fitting.cluster;
    cluster.shell.run(&format!("kubectl maint window set wild {} --namespaces 'wild-*-prod'", opens_in(2))).ok();
    let later = Team::new("wild-b-prod");
    for team in [&fitting, &other, &later] {
        cluster.api.must("POST", &team.path("/apis/apps/v1", "deployments"), &deployment("web", &json!({})));
    }
    set_image(&fitting, 2).queued();
    set_image(&later, 2).queued();
    set_image(&other, 2).ok();
    let audited = cluster.audit("/namespaces/wild-a-test/deployments/web?");
    assert!(audited.iter().all(|entry| !entry["annotations"].to_string().contains("kubemaint")), "{audited:?}");
    assert_eq!([&later, &other].map(|team| team.bob("maint check").code), [1, 0]);
    cluster.shell.run("kubectl maint window set wild --namespaces 'a*b*'").fails("is not a name");
}
