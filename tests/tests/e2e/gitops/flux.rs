//! kustomize-controller dry-runs a whole stage before it applies any of it. helm-controller is Helm.

use chrono::{TimeDelta, Utc};
use maint_tests::{Team, deployment, merged, tools};
use serde_json::{Value, json};

use super::{account, assert_prompt, await_held, await_wake_up, schedule_opening, teams};

const APPLY: &str = "apply --server-side --force-conflicts --field-manager kustomize-controller -f -";
const REQUESTED_AT: &str = "reconcile.fluxcd.io/requestedAt";
const QUEUED: &str = "The sync is queued as run";
const RESET_AT: &str = "reconcile.fluxcd.io/resetAt";

fn presets() -> Value {
    json!({"match": {"presets": ["workloads", "flux"]}, "queue": {"maxConcurrent": 3}})
}

/// Creates a Kustomization, and gives its path.
fn kustomization(home: &Team, name: &str) -> String {
    let object = json!({
        "apiVersion": "kustomize.toolkit.fluxcd.io/v1", "kind": "Kustomization", "metadata": {"name": name},
        "spec": {"interval": "1h", "prune": true, "sourceRef": {"kind": "GitRepository", "name": "shop"}},
    });
    home.feed("admin", "create -f -", &object).ok();
    home.path("/apis/kustomize.toolkit.fluxcd.io/v1", &format!("kustomizations/{name}"))
}

/// The Deployment of the Kustomization `name`, as the controller sends it.
fn labelled(home: &Team, name: &str, image: &str) -> Value {
    let labels = json!({"kustomize.toolkit.fluxcd.io/name": name, "kustomize.toolkit.fluxcd.io/namespace": home.name});
    merged(deployment(name, &json!({"image": image})), &json!({"metadata": {"labels": labels}}))
}

#[test]
fn a_kustomization_is_held_at_its_dry_run_and_asked_to_reconcile_at_the_opening() {
    let (team, home) = teams("flux-dry-run");
    let controller = account(&home, &team, "kustomize-controller");
    let tenant = account(&home, &team, "tenant");
    let [web, api, old] = ["web", "api", "old"].map(|name| {
        team.feed(&controller, APPLY, &labelled(&home, name, "nginx:1.26")).ok();
        kustomization(&home, name)
    });
    let until = Utc::now() + TimeDelta::hours(1);
    let freezes = json!([{"until": until, "reason": "the schema is immutable, like any immutable\tfield"}]);
    team.open_with(&merged(presets(), &json!({"freezes": freezes})));
    let dry_run =
        |user: &str, name, image| team.feed(user, &format!("{APPLY} --dry-run=server"), &labelled(&home, name, image));

    // `flux diff` sends the same request as a person, and every reconciliation dry-runs what has not changed.
    dry_run("alice", "web", "nginx:1.27").warns("this change would be denied");
    dry_run(&controller, "web", "nginx:1.26").ok();
    let message = dry_run(&controller, "web", "nginx:1.27").fails(QUEUED);

    let words = message.split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(words.contains("the schema") && !words.contains("is immutable") && !words.contains("immutable field"));
    team.close_with(&presets());
    dry_run(&tenant, "api", "nginx:1.27").fails(QUEUED);
    team.feed(&controller, "delete deployment old", &Value::Null).fails(QUEUED);
    for name in ["web", "api", "old"] {
        assert_eq!(await_held(&team, "Kustomization", name)["wake"]["namespace"], home.name);
    }
    assert_eq!(team.runs().len(), 3);

    let opening = schedule_opening(&team);
    for (path, account) in [(web, "kustomize-controller"), (api, "tenant"), (old, "kustomize-controller")] {
        let (time, user) = await_wake_up(&team, &path);
        assert_prompt(time, opening);
        assert_eq!(user, format!("system:serviceaccount:{}:{account}", home.name));
        assert!(team.cluster.api.get(&path)["metadata"]["annotations"][REQUESTED_AT].is_string());
    }
    assert_eq!(team.image("web"), "nginx:1.26");
    dry_run(&controller, "web", "nginx:1.27").ok();
    team.feed(&controller, APPLY, &labelled(&home, "web", "nginx:1.27")).ok();

    // Without the preset, the dry run passes as everybody's does.
    team.close_bare();
    dry_run(&controller, "web", "nginx:1.28").warns("this change would be denied");
}

#[test]
fn a_helm_release_is_held_at_its_secret_and_reset_if_it_has_stalled() {
    let (team, home) = teams("flux-helm");
    let controller = account(&home, &team, "helm-controller");
    let helm = |user: &str, arguments: &str| {
        let program = tools("helm4").join("helm");
        team.cluster.shell_of(user).run(&format!("'{}' -n {} {arguments}", program.display(), team.name))
    };
    let upgrade = |user: &str, tag| helm(user, &format!("upgrade --install app tests/data/chart --set tag={tag}"));
    let release = json!({
        "apiVersion": "helm.toolkit.fluxcd.io/v2", "kind": "HelmRelease", "metadata": {"name": "shop"},
        "spec": {
            "interval": "1h", "releaseName": "app", "targetNamespace": team.name, "storageNamespace": team.name,
            "chartRef": {"kind": "OCIRepository", "name": "shop"},
        },
    });
    home.feed("admin", "create -f -", &release).ok();
    let path = home.path("/apis/helm.toolkit.fluxcd.io/v2", "helmreleases/shop");
    let stalled = json!({
        "type": "Stalled", "status": "True", "reason": "RetriesExceeded", "message": "",
        "lastTransitionTime": "2026-01-01T00:00:00Z",
    });
    team.cluster.api.must("PATCH", &format!("{path}/status"), &json!({"status": {"conditions": [stalled]}}));
    upgrade(&controller, "v1").ok();
    team.close_with(&json!({"match": {"presets": ["flux"]}}));

    upgrade("alice", "v2").ok();
    upgrade(&controller, "v3").fails(QUEUED);
    helm(&controller, "uninstall app").fails("The uninstall of release app is held");
    assert_eq!(team.alice("get configmap web -o jsonpath={.data.tag}").ok(), "v2");
    assert_eq!(await_held(&team, "HelmRelease", "shop")["wake"], json!({"namespace": home.name, "helmRelease": "app"}));
    assert_eq!(team.runs().len(), 1);

    let opening = schedule_opening(&team);
    assert_prompt(await_wake_up(&team, &path).0, opening);
    let annotations = team.cluster.api.get(&path)["metadata"]["annotations"].clone();
    assert!(annotations[RESET_AT].is_string() && annotations[RESET_AT] == annotations[REQUESTED_AT], "{annotations}");
    upgrade(&controller, "v3").ok();
}
