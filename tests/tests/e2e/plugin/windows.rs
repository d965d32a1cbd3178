//! `window`, `freeze`, `unfreeze` and `status`.

use maint_tests::{Cluster, Team};
use serde_json::json;

use super::{Background, exits};

#[test]
fn window_set_changes_only_what_is_given_and_says_when_that_opens_or_closes() {
    let team = Team::new("plugin-set");
    let maint = |arguments: &str| team.cluster.shell.run(&format!("kubectl maint window {arguments}"));
    team.deploy("web");
    team.close_with(&json!({"exempt": {"users": ["bob"]}, "match": {"objectSelector": {"matchLabels": {"old": "x"}}}}));
    let before = team.cluster.window("plugin-set")["spec"].clone();

    exits(maint("set plugin-set --always-open --dry-run=server"), 0, "configured (server dry run)");
    assert_eq!(team.cluster.window("plugin-set")["spec"], before);
    exits(maint("set plugin-set --selector '' --when-closed deny"), 0, "plugin-set configured");
    let expected = maint_tests::merged(before, &json!({"whenClosed": "Deny", "match": {"objectSelector": null}}));
    assert_eq!(team.cluster.window("plugin-set")["spec"], expected);
    team.alice("set image deploy/web app=nginx:1.27").not_queued("the window's whenClosed is Deny");

    maint("set plugin-set --add --days daily").warns("this opens the window now");
    team.alice("set image deploy/web app=nginx:1.27").ok();
    exits(maint("set plugin-set --add --days daily"), 0, "plugin-set unchanged");
    maint("set plugin-set --from '2099-01-01 9am' --until 5pm").warns("this closes the window now");
    assert_eq!(
        maint("get plugin-set -o json").json()["spec"]["schedule"],
        json!([{"from": "2099-01-01 09:00", "until": "2099-01-01 17:00"}])
    );

    exits(team.alice("maint window delete plugin-set"), 3, r#"User "alice" cannot delete"#);
    exits(maint("get plugin-sett"), 2, "did you mean plugin-set?");
    exits(maint("delete plugin-set"), 0, "plugin-set deleted");
    assert!(team.cluster.window("plugin-set").is_null());
}

#[test]
fn concurrent_edits_of_one_window_all_survive() {
    let cluster = Cluster::shared();
    std::thread::scope(|scope| {
        for hour in 1..=8 {
            let line = format!(
                "kubectl maint window set plugin-race --namespaces plugin-race --add --start {hour}am --stop {hour}:30"
            );
            scope.spawn(move || cluster.shell.run(&line).ok());
        }
    });
    assert_eq!(cluster.window("plugin-race")["spec"]["schedule"].as_array().unwrap().len(), 8);
}

#[test]
fn a_freeze_is_in_force_on_return_and_unfreeze_says_what_stays() {
    let team = Team::new("plugin-freeze");
    let maint = |arguments: &str| team.cluster.shell.run(&format!("kubectl maint {arguments}"));
    team.deploy("web");
    team.open_with(&json!({"whenClosed": "Deny"}));
    maint("freeze plugin-freeze --from 2099-12-20 --until 2099-12-31 --reason later").ok();
    let screen = maint("freeze plugin-freeze --reason 'incident \x1b[2J'").ok();
    assert!(screen.contains("incident �[2J, until it is lifted"), "{screen}");
    team.alice("set image deploy/web app=nginx:1.27").fails("is frozen (incident");

    exits(maint("unfreeze plugin-freeze"), 0, "keeps 1 future freeze");
    team.alice("set image deploy/web app=nginx:1.27").ok();
    exits(maint("freeze plugin-freeze --until 2020-01-01 --reason late"), 2, "has passed");

    let today = chrono::Utc::now().format("%a");
    let tomorrow = (chrono::Utc::now() + chrono::TimeDelta::days(1)).format("%a");
    team.open_with(
        &json!({"freezes": [{"days": [format!("{today},{tomorrow}")]}, {"reason": "by hand"}, {"from": "2099-01-01"}]}),
    );
    maint("unfreeze plugin-freeze --planned").warns("a recurring freeze still holds");
    assert_eq!(team.cluster.window("plugin-freeze")["spec"]["freezes"].as_array().unwrap().len(), 1);
}

#[test]
fn status_falls_back_to_the_users_namespace_and_follows_changes() {
    let team = Team::new("plugin-status");
    team.deploy("web");
    team.close();
    let folder = tempfile::tempdir().unwrap();
    let own = folder.path().join("kubeconfig");
    std::fs::copy(team.cluster.kubeconfig("alice"), &own).unwrap();
    let alice = team.cluster.shell.with("KUBECONFIG", own);
    exits(alice.run("kubectl maint status plugin-status"), 0, "you may not list them in namespace default");
    alice.run("kubectl config set-context local --namespace plugin-status").ok();

    let watch = Background::start(&alice, "status plugin-status --watch");
    watch.await_text("plugin-status is Closed: changes are denied and queued");
    watch.await_text("No run is queued in namespace plugin-status.");
    let run = team.bob("set image deploy/web app=nginx:1.27").queued();
    watch.await_text(&run);
    watch.await_text("deployment/web app: nginx:1.26 → 1.27");
    team.open();
    watch.await_text("1 succeeded");
}

#[test]
fn kubectl_completes_the_names_of_windows_and_runs() {
    let team = Team::new("plugin-complete");
    team.deploy("web");
    team.close();
    let run = team.alice("set image deploy/web app=nginx:1.27").queued();
    let shell = team.cluster.shell_of("alice");
    let helper = maint_tests::repository().join("plugin");
    assert_eq!(
        shell.run("kubectl maint completion").ok(),
        std::fs::read_to_string(helper.join("kubectl_complete-maint")).unwrap()
    );
    let path = format!("{}:{}", helper.display(), shell.variable("PATH").unwrap().display());
    let complete = |words: &str| shell.with("PATH", &path).run(&format!("kubectl __complete maint {words}")).ok();
    assert_eq!(complete("freeze plugin-comp"), "plugin-complete\n:4\n");
    assert_eq!(complete("run cancel -n plugin-complete ''"), format!("{run}\n:4\n"));
    assert_eq!(complete("wait -n plugin-complete --run w"), format!("{run}\n:4\n"));
}
