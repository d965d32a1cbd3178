//! `install`, `doctor`, `fail-open` and `uninstall`, on a cluster of their own.

use std::collections::BTreeMap;

use maint_tests::{Cluster, Setup, Shell, Team, eventually};
use serde_json::{Value, json};

use super::{Background, exits};

const DEPLOYMENT: &str = "/apis/apps/v1/namespaces/maint-system/deployments/maint-webhook";
const IMPERSONATION: &str = "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings/maint-webhook-impersonate";

/// kustomize writes 1.0 as 1.
fn with_floats(value: Value) -> Value {
    match value {
        Value::Number(number) => json!(number.as_f64()),
        Value::Array(items) => items.into_iter().map(with_floats).collect(),
        Value::Object(fields) => fields.into_iter().map(|(name, field)| (name, with_floats(field))).collect(),
        other => other,
    }
}

#[test]
fn install_holds_the_same_objects_as_the_kustomizations() {
    let shell =
        Shell::new(&[maint_tests::built(), maint_tests::tools("control-plane")]).with("KUBECONFIG", "no-such-file");
    let objects = |line: &str| -> BTreeMap<String, Value> {
        let all: Vec<Value> = serde_saphyr::from_multiple(&shell.run(line).ok()).unwrap();
        all.into_iter()
            .map(|object| (format!("{} {}", object["kind"], object["metadata"]["name"]), with_floats(object)))
            .collect()
    };
    assert_eq!(objects("kubectl maint install --dry-run -o yaml"), objects("kubectl kustomize manifests"));
    assert_eq!(
        objects("kubectl maint install --deny-only --dry-run -o yaml"),
        objects("kubectl kustomize manifests/deny-only")
    );
}

/// The checks of `doctor` that fail. Each must have a remedy.
fn failures(cluster: &Cluster) -> Vec<String> {
    let output = cluster.shell.run("kubectl maint doctor -o json");
    let report: Value = serde_json::from_str(&output.stdout).unwrap_or_else(|_| panic!("{output:#?}"));
    let failed: Vec<_> =
        report["checks"].as_array().unwrap().iter().filter(|check| check["result"] == "Failed").collect();
    assert!(failed.iter().all(|check| check["remedy"].is_string()), "{report:#}");
    assert_eq!(output.code, i32::from(!failed.is_empty()));
    failed.iter().map(|check| check["name"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn an_installation_from_first_install_through_an_outage_to_a_purge() {
    let cluster = Cluster::bare("plugin-installation", &Setup::default());
    install(&cluster);
    let team = Team::on(&cluster, "shop");
    team.deploy("web");
    exits(cluster.shell.run("kubectl maint freeze --reason 'first day'"), 0, "default created");
    let run = team.alice("set image deploy/web app=nginx:1.27").queued();
    upgrade(&team);
    outage(&team);
    restart(&team);
    uninstall(&team, &run);
}

fn install(cluster: &Cluster) {
    for verb in ["status", "run list", "doctor", "window set", "freeze --reason x", "check", "fail-open --reason x"] {
        exits(cluster.shell.run(&format!("kubectl maint {verb}")), 3, "To install it: kubectl maint install");
    }
    exits(cluster.shell_of("alice").run("kubectl maint install"), 3, "forbidden");
    exits(
        cluster.shell.run("kubectl maint install --image example.com/broken:1 --timeout 1s"),
        1,
        "0 of 2 replicas ready",
    );
    let installing = Background::start(&cluster.shell, "install");
    installing.await_text("keeping the image example.com/broken:1");
    installing.await_text("Waiting for the rollout");
    cluster.await_installed();
    cluster.add_webhook("");
    installing.await_exit(0, "is enforcing");
    assert_eq!(failures(cluster), [""; 0]);
    exits(cluster.shell_of("alice").run("kubectl maint doctor"), 0, "you lack the rights");
    exits(cluster.shell_of("alice").run("kubectl maint status"), 0, "kubectl maint window set");
    exits(cluster.shell_of("alice").run("kubectl maint version"), 0, "Webhook: 0.");
}

fn upgrade(team: &Team) {
    let cluster = team.cluster;
    let container = || cluster.api.get(DEPLOYMENT)["spec"]["template"]["spec"]["containers"][0].clone();
    let entries = cluster.api.get(Cluster::CONFIGURATION)["webhooks"].clone();
    exits(cluster.shell.run("kubectl maint install --deny-only"), 0, "clusterrole/maint-webhook-impersonate deleted");
    exits(cluster.shell.run("kubectl maint install --image example.com/broken:2"), 0, "It stays deny-only");
    assert_eq!(
        (&container()["image"], &container()["args"]),
        (&json!("example.com/broken:2"), &json!(["--deny-only"]))
    );
    assert!(cluster.api.get(IMPERSONATION).is_null());
    assert_eq!(failures(cluster), ["Replay"]);
    // Release 0.1 applied under another name, and its fields must not outlive it.
    let former = cluster.shell.run("kubectl maint install --dry-run -o yaml --deny-only --host-network").ok();
    cluster.shell.feed("kubectl apply --server-side --force-conflicts --field-manager kubectl-maint -f -", former).ok();
    cluster.shell.run("kubectl maint install --deny-only=false --host-network=false").ok();
    let upgraded = cluster.api.get(DEPLOYMENT).to_string();
    assert!(!upgraded.contains("kubectl-maint") && !upgraded.contains("hostNetwork"), "{upgraded}");
    assert!(container()["args"].is_null() && cluster.api.get(IMPERSONATION).is_object());
    assert_eq!(cluster.api.get(Cluster::CONFIGURATION)["webhooks"], entries);

    exits(cluster.shell.run("kubectl maint install --history-days 401"), 2, "not a number of days from 1 to 400");
    cluster.shell.run("kubectl maint install --history-days 90 --cluster-name prod-eu").ok();
    cluster.shell.run("kubectl delete validatingadmissionpolicybinding maint-webhook").ok();
    assert_eq!(failures(cluster), ["Policy"]);
    exits(cluster.shell.run("kubectl maint install"), 0, "validatingadmissionpolicybinding/maint-webhook created");
    assert_eq!(container()["args"], json!(["--cluster-name=prod-eu", "--history-days=90"]));
}

/// Lets the leader give up its Lease first, so that the next one need not wait for it to run out.
fn stop_webhook(cluster: &Cluster) {
    cluster.webhooks()[0].process.signal("TERM");
    let lease = "/apis/coordination.k8s.io/v1/namespaces/maint-system/leases/maint-webhook";
    let is_free = || cluster.api.get(lease)["spec"]["holderIdentity"].as_str().is_none_or(str::is_empty);
    eventually("the Lease to be given up", || is_free().then_some(()));
    cluster.webhooks().clear();
}

fn outage(team: &Team) {
    let (cluster, maint) =
        (team.cluster, |arguments: &str| team.cluster.shell.run(&format!("kubectl maint {arguments}")));
    team.deploy("api");
    team.deploy("cart");
    let attempted = team.alice("set image deploy/cart app=nginx:1.27").queued();
    stop_webhook(cluster);
    exits(team.alice("maint status"), 0, "The webhook is down");
    assert_eq!(failures(cluster)[..2], ["Leader", "Probe"]);
    let controller = maint_tests::Api::new(&cluster.kubeconfig("maint-webhook"));
    let status = json!({"status": {"attempt": {"resourceVersion": "1"}}});
    let path = team.path(Cluster::API, &format!("maintenanceruns/{attempted}/status"));
    eventually("the attempt", || {
        let run = maint_tests::merged(team.run(&attempted), &status);
        controller.send("PUT", &path, &maint_tests::forgery::with_signed_status(cluster, run)).ok()
    });
    std::thread::scope(|scope| {
        scope.spawn(|| exits(team.alice(&format!("maint run cancel {attempted}")), 3, "may or may not have landed"));
        scope
            .spawn(|| maint("window set --min-interval 0s").warns("stored, but not in force yet: the webhook is down"));
        scope.spawn(|| exits(maint("freeze --for 1h --reason again"), 3, "stored, but not in force yet"));
        scope.spawn(|| exits(maint("override --for 1m --reason hotfix"), 3, "kubectl maint fail-open"));
    });

    team.alice("set image deploy/api app=nginx:1.27").fails("failed calling webhook");
    exits(maint("fail-open --reason 'no pods'"), 0, "fails open");
    eventually("the change to pass", || (team.alice("set image deploy/api app=nginx:1.27").code == 0).then_some(()));
    exits(maint("status"), 0, "FAILING OPEN (no pods)");
    exits(maint("doctor"), 1, "failing open (no pods)");

    cluster.add_webhook("");
    eventually("enforcement to return", || {
        maint("status -o json").json()["health"]["failOpen"].is_null().then_some(())
    });
    team.await_run(&attempted, "Cancelled");
    assert_eq!(team.image("cart"), "nginx:1.26");
}

fn restart(team: &Team) {
    let waiting = Background::start(&team.cluster.shell_of("alice"), "wait deploy/api -n shop");
    waiting.await_text("is frozen");
    team.cluster.restart_api_server();
    team.admin("maint override deploy/api --for 10m --reason hotfix").ok();
    waiting.await_exit(0, "let in by override");
    team.admin("delete maintenanceoverrides --all").ok();
}

fn uninstall(team: &Team, run: &str) {
    let (cluster, maint) =
        (team.cluster, |arguments: &str| team.cluster.shell.run(&format!("kubectl maint {arguments}")));
    stop_webhook(cluster);
    exits(maint("uninstall --dry-run"), 0, "deployment/maint-webhook deleted (dry run)");
    assert!(cluster.api.get(Cluster::CONFIGURATION).is_object());
    let printed = exits(maint("uninstall"), 0, "Kept 1 window and 1 unfinished run");
    assert!(printed.starts_with("validatingwebhookconfiguration/maint-webhook deleted"), "{printed}");
    eventually("changes to pass", || (team.alice("set image deploy/api app=nginx:1.28").code == 0).then_some(()));
    exits(maint("status"), 0, "NOT ENFORCED");

    // The run's seal is still good after installing again.
    maint("install --wait=false").ok();
    cluster.await_installed();
    cluster.add_webhook("");
    maint("unfreeze --all").ok();
    team.await_run(run, "Succeeded");

    maint("freeze --reason last").ok();
    let annotations = || team.deployment("web")["metadata"]["annotations"].to_string();
    let dropped = team.alice("set image deploy/web app=nginx:1.29").queued();
    eventually("the mark", || annotations().contains(&dropped).then_some(()));
    exits(maint("uninstall --purge --dry-run"), 0, &format!("queued run shop/{dropped} by alice dropped (dry run)"));
    exits(maint("uninstall --purge"), 0, &format!("queued run shop/{dropped} by alice dropped: deployment/web app:"));
    assert!(!annotations().contains("kubemaint.dev/"), "{}", annotations());
    cluster.webhooks().clear();
    let kinds = "crd,clusterrole,clusterrolebinding,validatingadmissionpolicy,validatingadmissionpolicybinding,validatingwebhookconfiguration,ns";
    eventually("everything to go", || {
        (!cluster.shell.run(&format!("kubectl get {kinds} -o name")).ok().contains("maint")).then_some(())
    });
    exits(maint("uninstall"), 0, "There is nothing to remove");
}
