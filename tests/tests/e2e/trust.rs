//! A run is applied only if its author could apply it themselves, and only if it is genuine.

use maint_tests::{Cluster, Team, deployment, eventually, merged};
use serde_json::{Value, json};

const ADMISSION: &str = "/apis/admissionregistration.k8s.io/v1";

fn fails_with(team: &Team, run: &str, text: &str) {
    let status = team.await_run(run, "Failed");
    assert!(status["message"].as_str().unwrap().contains(text) && status["startedAt"].is_null(), "{status}");
    assert_eq!(team.image("web"), "nginx:1.26");
}

fn queued_in(name: &str) -> (Team<'static>, String) {
    let team = Team::new(name);
    team.deploy("web");
    team.close();
    let run = team.alice("set image deploy/web app=nginx:1.27").queued();
    team.await_rehearsed(&run);
    (team, run)
}

/// Installs a policy that refuses alice's image changes in the team's namespace.
fn refuse_alice(team: &Team) {
    let rule =
        json!({"apiGroups": ["apps"], "apiVersions": ["v1"], "resources": ["deployments"], "operations": ["UPDATE"]});
    let policy = json!({"metadata": {"name": team.name}, "spec": {
        "matchConstraints": {
            "resourceRules": [rule],
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": team.name}},
        },
        "validations": [
            {
                "expression": "request.userInfo.username != 'alice' || object.spec == oldObject.spec",
                "message": "not alice",
            },
        ],
    }});
    team.cluster.api.must("POST", &format!("{ADMISSION}/validatingadmissionpolicies"), &policy);
    let binding =
        json!({"metadata": {"name": team.name}, "spec": {"policyName": team.name, "validationActions": ["Deny"]}});
    team.cluster.api.must("POST", &format!("{ADMISSION}/validatingadmissionpolicybindings"), &binding);
    eventually("the policy", || {
        team.alice("set image deploy/web app=x --dry-run=server").stderr.contains("not alice").then_some(())
    });
}

#[test]
fn an_author_who_has_lost_the_right_changes_nothing() {
    let (team, run) = queued_in("lost-right");
    team.admin("delete rolebinding alice-work").ok();
    eventually("the right to go", || (team.alice("get deploy").code != 0).then_some(()));
    team.open();
    fails_with(&team, &run, "User \"alice\" cannot get resource");
}

#[test]
fn a_deleted_service_account_changes_nothing_and_a_live_one_does() {
    let team = Team::new("accounts");
    ["web", "api"].iter().for_each(|name| team.deploy(name));
    team.close();
    let [gone, kept] = [("robot-gone", "web"), ("robot-kept", "api")].map(|(account, target)| {
        team.admin(&format!("create serviceaccount {account}")).ok();
        team.grant(&format!("system:serviceaccount:accounts:{account}"), "Role", "work");
        team.cluster.sign_in("accounts", account);
        let run = team.feed(account, &format!("set image deploy/{target} app=nginx:1.27"), &Value::Null).queued();
        team.await_rehearsed(&run);
        run
    });
    team.admin("delete serviceaccount robot-gone").ok();
    team.admin("create serviceaccount robot-gone").ok();
    team.open();
    fails_with(&team, &gone, "the service account accounts/robot-gone has been deleted");
    team.await_run(&kept, "Succeeded");
}

#[test]
fn an_author_who_may_update_but_not_patch_is_replayed() {
    let team = Team::new("update-only");
    team.deploy("web");
    team.admin("create role replace --verb get,update --resource deployments").ok();
    team.grant("carol", "Role", "replace");
    team.close_bare();
    let run =
        team.feed("admin", "replace --as carol -f -", &deployment("web", &json!({"image": "nginx:1.27"}))).queued();
    team.open();
    team.await_run(&run, "Succeeded");
}

#[test]
fn a_policy_that_refuses_the_author_refuses_the_replay() {
    let (team, run) = queued_in("refused");
    refuse_alice(&team);
    team.open();
    fails_with(&team, &run, "not alice");
}

#[test]
fn a_change_that_another_policy_would_refuse_fails_as_soon_as_it_is_queued() {
    let team = Team::new("rehearsal");
    team.deploy("web");
    team.close();
    // Each edit is fine by itself, so nothing but a dry run of the folded run meets the refusal.
    let run = team.alice("set resources deploy/web --requests cpu=2").queued();
    team.alice("set resources deploy/web --limits cpu=1").queued();
    fails_with(&team, &run, "a dry run was refused");
    team.await_event("MaintenanceFailed", "must be less than or equal to cpu limit");
    assert_eq!(team.cluster.window("rehearsal")["status"]["state"], "Closed");
}

#[test]
fn deleting_a_window_cancels_its_runs_even_if_an_open_one_still_matches() {
    let (team, run) = queued_in("deleted-window");
    team.cluster.set_window("deleted-window-open", &team.spec(&json!({})));
    team.admin("delete mw deleted-window").ok();
    assert!(team.await_run(&run, "Cancelled")["message"].as_str().unwrap().contains("is gone"));
    assert_eq!(team.image("web"), "nginx:1.26");
}

fn copy_of(run: &Value, name: &str) -> Value {
    json!({"apiVersion": run["apiVersion"], "kind": run["kind"], "metadata": {"name": name}, "spec": run["spec"]})
}

fn tampered(run: &Value) -> Value {
    serde_json::from_str(&run.to_string().replace("nginx:1.27", "evil")).unwrap()
}

#[test]
fn not_even_an_administrator_can_forge_a_run_edit_one_or_reset_a_windows_record() {
    let (team, run) = queued_in("forged");
    let (stored, refusal) = (team.run(&run), "only maint-webhook may");
    team.feed("admin", "create -f -", &copy_of(&stored, "forged")).fails(refusal);
    team.feed("admin", "replace -f -", &tampered(&stored)).fails(refusal);
    team.admin(&format!(r#"patch mrun {run} --subresource status --type merge -p '{{"status":{{"attempt":{{"resourceVersion":"1"}}}}}}'"#)).fails(refusal);
    team.admin(r#"patch mw forged --subresource status --type merge -p '{"status":{"pacing":{"lastStart":"2020-01-01T00:00:00Z"}}}'"#).fails(refusal);

    // Claiming to be the replay, even with the run's own identity, lets nothing in.
    let claim = format!("forged/{run}/{}", stored["metadata"]["uid"].as_str().unwrap());
    let mut config: Value =
        serde_json::from_str(&std::fs::read_to_string(team.cluster.kubeconfig("admin")).unwrap()).unwrap();
    config["users"][0]["user"] = merged(
        config["users"][0]["user"].take(),
        &json!({"as": "alice", "as-user-extra": {"kubemaint.dev/run": [claim]}}),
    );
    std::fs::write(team.cluster.kubeconfig("claimant"), config.to_string()).unwrap();
    team.feed("claimant", "set image deploy/web app=evil", &Value::Null)
        .fails("says it is a replay, but no run is being applied");

    team.alice(&format!("annotate mrun {run} kubemaint.dev/cancel=no")).ok();
    team.alice(&format!("annotate mrun {run} kubemaint.dev/cancel-")).fails("a cancelled run stays cancelled");
    assert_eq!((team.runs().len(), team.image("web").as_str()), (1, "nginx:1.26"));
}

#[test]
fn nothing_is_replayed_without_the_policy_and_what_was_forged_meanwhile_never_is() {
    let cluster = Cluster::start("unprotected");
    let team = Team::on(&cluster, "shop");
    ["web", "api"].iter().for_each(|name| team.deploy(name));
    team.close();
    let [edited, genuine] =
        ["web", "api"].map(|name| team.alice(&format!("set image deploy/{name} app=nginx:1.27")).queued());
    team.await_rehearsed(&edited);
    cluster.shell.run("kubectl delete validatingadmissionpolicybinding maint-webhook").ok();
    eventually("the policy to lapse", || {
        (team.feed("admin", "replace -f -", &tampered(&team.run(&edited))).code == 0).then_some(())
    });
    team.feed("admin", "create -f -", &copy_of(&team.run(&edited), "forged")).ok();
    team.open();
    eventually("the condition", || {
        cluster.window("shop")["status"]["conditions"].to_string().contains("PolicyMissing").then_some(())
    });
    maint_tests::holds_for(std::time::Duration::from_secs(2), "nothing is replayed", || {
        team.image("api") == "nginx:1.26"
    });

    cluster.install("manifests");
    team.await_run(&genuine, "Succeeded");
    fails_with(&team, &edited, "was not made by this installation, or has been edited");
    fails_with(&team, "forged", "was not made by this installation");
}

#[test]
fn an_authors_extra_is_replayed_but_cannot_be_read_in_the_run() {
    let team = Team::new("extra");
    team.deploy("web");
    team.close();
    let mut config: Value =
        serde_json::from_str(&std::fs::read_to_string(team.cluster.kubeconfig("admin")).unwrap()).unwrap();
    let identity = json!({"as": "alice", "as-user-extra": {"example.com/token": ["hunter2"]}});
    config["users"][0]["user"] = merged(config["users"][0]["user"].take(), &identity);
    std::fs::write(team.cluster.kubeconfig("with-extra"), config.to_string()).unwrap();
    let run = team.feed("with-extra", "set image deploy/web app=nginx:1.27", &Value::Null).queued();
    assert!(!team.run(&run).to_string().contains("hunter2"));
    team.open();
    team.await_run(&run, "Succeeded");
    let writes = team.cluster.audit("/namespaces/extra/deployments/web");
    let replay =
        writes.iter().rfind(|entry| entry["impersonatedUser"]["extra"]["kubemaint.dev/run"].is_array()).unwrap();
    assert_eq!(replay["impersonatedUser"]["extra"]["example.com/token"], json!(["hunter2"]));
}
