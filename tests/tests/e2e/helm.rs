//! Real Helm, which keeps its own state and so is never replayed.

use std::time::Duration;

use maint_tests::{Output, Team, eventually, holds_for, tools};
use serde_json::{Value, json};

fn helm(team: &Team, version: &str, arguments: &str) -> Output {
    let line = format!("'{}' -n {} {arguments}", tools(version).join("helm").display(), team.name);
    team.cluster.shell_of("alice").run(&line)
}

fn upgrade(team: &Team, version: &str, tag: &str) -> Output {
    helm(team, version, &format!("upgrade --install app tests/data/chart --set-string tag={tag}"))
}

#[test]
fn a_denied_upgrade_shows_as_blocked_is_never_replayed_and_succeeds_when_re_run() {
    for version in ["helm3", "helm4"] {
        let team = Team::new(version);
        upgrade(&team, version, "1.26").ok();
        team.close_bare();
        let message = upgrade(&team, version, "1.27").not_queued("helm keeps its own state");
        assert!(message.contains("The release may be partly applied. Re-run it when the window opens"), "{message}");
        let record = eventually("the record", || team.runs().pop().filter(|run| run["status"]["state"] == "Blocked"));
        assert!(record["spec"]["steps"].is_null() && record["spec"]["target"]["name"] == "web", "{record}");
        upgrade(&team, version, "1.27").not_queued("helm");
        assert_eq!(team.alice(&format!("maint status {version} -o json")).json()["runs"][0]["state"], "Blocked");

        team.open();
        holds_for(Duration::from_secs(1), "nothing is replayed or written again", || {
            team.image("web") == "nginx:1.26" && team.runs() == [record.clone()]
        });
        upgrade(&team, version, "1.27").ok();
        assert_eq!(team.image("web"), "nginx:1.27");
        eventually("the record to be cleared", || team.runs().is_empty().then_some(()));
    }
}

#[test]
fn the_preset_stops_helm_before_it_writes_anything_and_sees_no_other_secret() {
    for version in ["helm3", "helm4"] {
        let team = Team::new(&format!("{version}-preset"));
        team.close_with(&json!({"match": {"presets": ["helm"]}}));
        upgrade(&team, version, "1.26").ok();
        assert!(
            upgrade(&team, version, "1.27").not_queued("Helm keeps its own state").contains("Helm has changed nothing")
        );
        helm(&team, version, "rollback app 1").not_queued("Helm keeps its own state");
        assert_eq!(team.alice("get configmap web -o jsonpath={.data.tag}").ok(), "1.26");
        team.alice("create secret generic other --from-literal a=b").ok();
        team.alice("label secret other owner=helm").ok();
        team.alice("delete secret other").ok();

        let writes = team.cluster.audit(&format!("/namespaces/{}/secrets", team.name));
        let (seen, unseen): (Vec<_>, Vec<_>) =
            writes.iter().partition(|entry| entry["annotations"].to_string().contains("kubemaint.dev/verdict"));
        assert!(
            seen.len() == 2 && seen.iter().all(|entry| entry["responseStatus"]["code"] == 403) && unseen.len() >= 4,
            "{seen:#?}"
        );
        team.open();
        upgrade(&team, version, "1.27").ok();
    }
}

const INSTALL: &str = "upgrade --install app tests/data/release-chart --set-string tag=";

/// A team with an open window that has the preset, and with the release installed.
fn with_release(name: &str, version: &str, values: &str) -> Team<'static> {
    let team = Team::new(&format!("{version}-{name}"));
    team.grant("alice", "ClusterRole", "admin");
    team.open_with(&presets());
    helm(&team, version, &format!("{INSTALL}1.26 {values}")).ok();
    team
}

fn presets() -> Value {
    json!({"match": {"presets": ["workloads", "helm"]}})
}

fn objects(team: &Team) -> String {
    team.alice("get configmaps,services,deployments,jobs,secrets -o name").ok()
}

fn upgrades(team: &Team) -> Value {
    team.records("inProgress").into()
}

#[test]
fn a_held_uninstall_removes_nothing() {
    for version in ["helm3", "helm4"] {
        let team = with_release("uninstall", version, "--set cleanUp=true");
        team.close_with(&presets());
        let before = objects(&team);
        assert!(helm(&team, version, "uninstall app").not_queued("a creation").contains("The uninstall is held"));
        helm(&team, version, "uninstall app --no-hooks").fails("The uninstall of release app is held");
        assert_eq!(objects(&team), before);
        assert_eq!(helm(&team, version, "status app -o json").json()["info"]["status"], "deployed");
        team.alice("delete service web").fails("It belongs to Helm release app");

        // The record of an upgrade that was killed must not let a part of the uninstall in.
        team.open();
        let pending = "owner=helm name=app status=pending-upgrade version=2";
        let secret = team.alice("create secret generic killed --dry-run=client -o json").json();
        let secret = team.feed("alice", &format!("label --local -f - -o json {pending}"), &secret).json();
        team.feed("alice", "create -f -", &secret).ok();
        team.alice("delete secret killed").ok();
        assert_eq!(upgrades(&team)[0]["phase"], "Upgrading");
        team.close_with(&presets());
        helm(&team, version, "uninstall app --no-hooks").fails("The uninstall of release app is held");
        assert_eq!(objects(&team), before);

        team.open();
        helm(&team, version, "uninstall app --no-hooks").ok();
        assert_eq!(objects(&team), "");
        // That uninstall may finish past a closing, but the next one may not begin.
        assert_eq!(upgrades(&team)[0]["phase"], "Uninstalling");
        team.close_with(&presets());
        helm(&team, version, &format!("{INSTALL}1.26")).ok();
        helm(&team, version, "uninstall app").fails("The uninstall of release app is held");
        assert_eq!(objects(&team), before);
    }
}

#[test]
fn an_upgrade_that_began_in_the_window_rolls_back_after_the_closing() {
    for (version, flag) in [("helm3", "--atomic"), ("helm4", "--rollback-on-failure")] {
        let team = with_release("atomic", version, "");
        let smoke_test = team.path("/api/v1", "pods/smoke-test");
        let upgrade = format!("{INSTALL}1.27 --set extra=true,smokeTest=true --timeout 60s --cleanup-on-fail {flag}");
        let message = std::thread::scope(|scope| {
            let upgrade = scope.spawn(|| helm(&team, version, &upgrade));
            eventually("the hook", || team.cluster.api.get(&smoke_test).as_object().map(drop));
            team.close_with(&presets());
            assert_eq!(team.image("web"), "nginx:1.27");
            let status = team.alice(&format!("maint status {}", team.name)).ok();
            assert!(status.contains(&format!("{}/app is upgrading", team.name)), "{status}");
            team.bob("delete service web").not_queued("a deletion");
            team.cluster.api.must("PATCH", &format!("{smoke_test}/status"), &json!({"status": {"phase": "Failed"}}));
            upgrade.join().unwrap().fails("has been rolled back")
        });
        assert_eq!(team.image("web"), "nginx:1.26", "{message}");
        assert_eq!(team.alice("get configmaps -o jsonpath={..data.tag}").ok(), "1.26");
        team.alice("get configmap extra").fails("NotFound");
        assert_eq!(helm(&team, version, "status app -o json").json()["info"]["status"], "deployed");

        // It was let in once, and no user can write the record that let it in.
        assert_eq!(upgrades(&team), json!([]));
        helm(&team, version, "rollback app 2").not_queued("Helm keeps its own state");
        let time = "2100-01-01T00:00:00Z";
        let upgrade = json!({
            "tool": "Helm", "subject": "app", "revision": 3, "user": "x", "phase": "Failed", "since": time, "until": time,
        });
        let forged = json!({
            "apiVersion": "kubemaint.dev/v1alpha1", "kind": "MaintenanceRecord", "metadata": {"name": "forged"},
            "spec": {"window": team.name, "windowUid": "x", "namespace": team.name, "inProgress": upgrade},
        });
        team.feed("admin", "create -f -", &forged).fails("only maint-webhook may write a record");
    }
}

#[test]
fn the_denial_and_check_tell_the_truth_about_an_upgrade() {
    let team = with_release("truth", "helm4", "");
    helm(&team, "helm4", &format!("{INSTALL}1.27")).ok();
    team.close_with(&presets());
    let upgrade = || helm(&team, "helm4", &format!("{INSTALL}1.28 --history-max 2"));
    let message = upgrade().not_queued("Helm keeps its own state");
    assert!(message.contains("may have pruned its history") && !message.contains("changed nothing"), "{message}");
    team.alice("get secret sh.helm.release.v1.app.v1").fails("NotFound");

    team.grant("alice", "ClusterRole", "maint-overrider");
    let own = eventually("the right", || {
        Some(team.alice("maint override deploy/web --for 10m --reason test")).filter(|it| it.code == 0)
    });
    own.warns("does not cover a Helm upgrade of it");
    upgrade().not_queued("Helm keeps its own state");
    let check = team.alice("maint check deploy/web");
    assert!(check.code == 1 && check.stdout.contains("Helm manages this object"), "{check:#?}");
    let rendered = helm(&team, "helm4", "template app tests/data/release-chart --set-string tag=1.28").ok();
    let check_as = |manager| {
        let arguments = format!("maint check -f - --field-manager {manager}");
        team.kubectl(&team.cluster.shell_of("alice"), &arguments, &rendered).code
    };
    assert_eq!((check_as("helm"), check_as("kubectl")), (1, 0));

    team.admin("maint override --for 10m --reason test").ok();
    team.alice("maint check deploy/web").ok();
    upgrade().ok();
}

#[test]
fn helmfile_is_held_whole_and_goes_in_when_re_run() {
    let team = with_release("helmfile", "helm4", "");
    let cache = team.cluster.folder.join("helmfile");
    let shell = team.cluster.shell_of("alice").with("HELMFILE_CACHE_HOME", cache);
    let (program, helm) = (tools("helmfile").join("helmfile"), tools("helm4").join("helm"));
    let helmfile = |arguments: &str| {
        let flags = format!("-f tests/data/helmfile.yaml -b '{}' -n {}", helm.display(), team.name);
        shell.with("HELMFILE_UPGRADE_NOTICE_DISABLED", "1").run(&format!("'{}' {flags} {arguments}", program.display()))
    };
    team.close_with(&presets());
    let before = objects(&team);
    helmfile("sync --skip-deps --set tag=v2").not_queued("Helm keeps its own state");
    helmfile("destroy --skip-deps").fails("The uninstall of release app is held");
    assert_eq!(objects(&team), before);
    assert_eq!(team.alice("get configmap web -o jsonpath={.data.tag}").ok(), "1.26");
    team.open();
    helmfile("sync --skip-deps --set tag=v2").ok();
    assert_eq!(team.image("web"), "nginx:v2");
}

#[test]
fn a_release_whose_secret_is_in_another_namespace_is_held_whole_and_takes_one_slot() {
    for version in ["helm3", "helm4"] {
        let (team, home) = (Team::new(&format!("{version}-target")), Team::new(&format!("{version}-storage")));
        let values = |tag| format!("--set-string tag={tag},namespace={}", team.name);
        let upgrade = |tag| helm(&home, version, &format!("upgrade --install app tests/data/chart {}", values(tag)));
        let live = || (team.alice("get configmap web -o jsonpath={.data.tag}").ok(), team.image("web"));
        upgrade("1.26").ok();
        team.close_with(&json!({"queue": {"paceDirectChanges": true, "minInterval": "1h"}}));

        upgrade("1.27").not_queued("Helm keeps its own state");
        assert_eq!(live(), ("1.26".into(), "nginx:1.26".into()));
        team.open();
        upgrade("1.27").ok();
        assert_eq!(live(), ("1.27".into(), "nginx:1.27".into()));
    }
}
