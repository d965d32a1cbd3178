//! Jobs that run before a release and after it.

use std::time::Duration;

use maint_tests::{Cluster, holds_for};

use super::*;

pub(super) fn with_jobs(team: Team) -> Team {
    allow_jobs(&team, "create,patch,delete");
    closed_on_first_version(team)
}

pub(super) fn helm_hook(name: &str, when: &str, weight: i32) -> Value {
    job(name, "succeeds", json!({"helm.sh/hook": when, "helm.sh/hook-weight": weight.to_string()}))
}

#[test]
fn hooks_run_in_their_order_around_the_writes_queued_or_at_once_and_again_under_the_same_name() {
    let team = with_jobs(Team::new("hook-order"));
    let files = |version: u32| {
        let fresh = merged(objects(version).remove(4), &json!({"metadata": {"name": format!("fresh-{version}")}}));
        let hooks = [
            hook("smoke", "succeeds", "after"),
            helm_hook("second", "pre-install,pre-upgrade", 5),
            helm_hook("z-first", "pre-upgrade", -5),
            helm_hook("install", "pre-install", 0),
            helm_hook("cleanup", "pre-delete,post-rollback", 0),
            job("on-failure", "succeeds", json!({"argocd.argoproj.io/hook": "SyncFail"})),
        ];
        [&objects(version)[..1], &objects(version)[3..4], &hooks, &[fresh]].concat()
    };
    let shown = apply(&team, "alice", "--dry-run", &files(2)).ok();
    assert_has(&shown, &["job/z-first", "created, hook before, guarded", "job/cleanup", "skipped"]);
    let wanted = |version: u32| {
        let all = format!(
            "patch secrets/fresh-{version},create jobs/z-first,patch jobs/z-first,create jobs/second,patch jobs/second,\
             patch configmaps/settings,patch deployments/web,create jobs/smoke,patch jobs/smoke"
        );
        all.split(',').map(str::to_owned).collect::<Vec<_>>()
    };
    let since = |before: usize| {
        let mut all = alices_writes(&team).split_off(before);
        all.retain(|write| !write.starts_with("delete"));
        all.dedup();
        all
    };
    let before = alices_writes(&team).len();
    let run = queue(&team, &files(2));
    team.open();
    assert_eq!(message(&team.await_run(&run, "Succeeded")), "the release is rolled out");
    assert_eq!(since(before), wanted(2));

    let before = alices_writes(&team).len();
    assert_eq!(apply(&team, "alice", "--name shop -o json", &files(3)).json()["applied"], true);
    assert_eq!(since(before), wanted(3));
    assert_has(
        &apply(&team, "alice", "--name shop", &files(3)).ok(),
        &["skipped: these files have succeeded", "3 objects unchanged"],
    );
    assert_eq!(since(before), wanted(3));
}

#[test]
fn a_failing_hook_before_changes_nothing_and_one_after_rolls_the_release_back() {
    let team = with_jobs(Team::new("hook-fails"));
    let ship = |hook: Value| {
        team.close_with(&json!({"queue": {"rollbackOnFailure": true, "onFailure": "Continue", "runTimeout": "8s"}}));
        let run = queue(&team, &[objects(2), vec![hook]].concat());
        team.open();
        let status = team.await_run(&run, "Failed");
        assert_eq!(status["reason"], "HookFailed");
        assert_eq!(
            (team.image("web").as_str(), &live(&team, "configmaps/settings")["data"]["version"]),
            ("app:1", &json!("1"))
        );
        status
    };
    let before = writes(&team).len();
    assert_has(
        message(&ship(hook("migrate", "fails", "before"))),
        &["job/migrate in hook-fails has failed", "kubectl logs job/migrate -n hook-fails"],
    );
    assert_has(message(&ship(hook("migrate", "endless", "before"))), &["did not end within runTimeout (8s)"]);
    let beside = ship(hook("migrate", "fails", "before"));
    assert_has(message(&beside), &["was not run: an earlier try has not ended"]);
    team.admin("delete job migrate").ok();
    apply(&team, "alice", "", &[objects(2), vec![hook("migrate", "fails", "before")]].concat())
        .fails("kubectl logs job/migrate");
    assert_eq!(writes(&team).len(), before);
    let status = ship(hook("smoke", "fails", "after"));
    assert_has(
        message(&status),
        &["It was rolled back, and the old version is back. What its hooks did is not undone"],
    );
}

#[test]
fn a_release_of_one_hook_is_held_runs_once_across_a_crash_and_its_account_needs_no_slot() {
    let cluster = Cluster::start("hook-crash");
    let team = with_jobs(Team::on(&cluster, "shop"));
    team.grant("system:serviceaccount:shop:default", "Role", "work");
    team.close_with(&json!({"queue": {"paceDirectChanges": true}}));
    let mut tool = hook("", "succeeds", "before");
    tool["metadata"] = merged(tool["metadata"].take(), &json!({"name": null, "generateName": "tool-"}));
    let run = queue(&team, &[tool]);
    cluster.kubelet.hold("shop");
    team.open();
    let jobs = || alices_writes(&team).into_iter().filter(|write| write.starts_with("create jobs/tool-")).count();
    eventually("the hook", || (jobs() == 1).then_some(()));
    cluster.webhooks().clear();
    cluster.add_webhook("");
    team.admin("set image deploy/web app=app:2 --as system:serviceaccount:shop:default").ok();
    assert_has(&team.bob("set image deploy/worker app=app:2").stderr, &["has no free slot"]);
    holds_for(Duration::from_secs(1), "the hook runs", || team.run(&run)["status"]["stage"] == "HooksBefore");
    cluster.kubelet.release("shop");
    team.await_run(&run, "Succeeded");
    assert_eq!(jobs(), 1);
}

#[test]
fn a_hook_that_cannot_run_is_refused_and_a_plain_job_is_told_how_to_be_one() {
    let team = closed_on_first_version(Team::new("hook-bad"));
    let send = |extra: Value| apply(&team, "alice", "--name shop", &[objects(2), vec![extra]].concat());
    send(hook("migrate", "succeeds", "first")).fails(r#"kubemaint.dev/hook is "first", and must be before or after"#);
    allow_jobs(&team, "create,patch");
    team.feed("admin", "create --field-manager kubectl-create -f -", &job("migrate", "succeeds", json!({}))).ok();
    send(hook("migrate", "succeeds", "before")).fails(r#"User "alice" cannot delete resource "jobs""#);
    apply(
        &team,
        "alice",
        "--name shop --force-conflicts",
        &[objects(2), vec![job("migrate", "succeeds:2", json!({}))]].concat(),
    )
    .fails("give it the annotation kubemaint.dev/hook: before");
    assert!(team.runs().is_empty());
    send(job("seed", "succeeds", json!({}))).warns("job/seed starts with the workloads, and is not waited for");
}
