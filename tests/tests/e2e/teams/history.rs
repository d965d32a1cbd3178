//! Who let what in.

use maint_tests::{Cluster, repository};

use super::*;

/// The entries with this action that bob sees in the team's namespace, once there are `count`.
#[track_caller]
pub fn await_entries(team: &Team, action: &str, count: usize) -> Vec<Value> {
    eventually(&format!("{count} times {action}"), || {
        let all = team.bob("maint history -o json").json()["entries"].as_array()?.clone();
        Some(all.into_iter().filter(|entry| entry["action"] == action).collect::<Vec<_>>())
            .filter(|all| all.len() == count)
    })
}

#[test]
fn entries_have_their_true_authors_and_outlast_what_they_are_about() {
    let team = administered(Team::new("record"));
    team.alice("maint window set record/own").ok();
    let editor = "sed -i 's/^spec:$/spec:\\n  freezes: [{from: \"2020-01-01\", reason: set by mallory}]/'";
    let shell = team.cluster.shell_of("alice").with("KUBE_EDITOR", editor);
    shell.run("kubectl edit nmw own -n record").ok();
    assert_eq!(await_entries(&team, "Froze", 1)[0]["actor"], "alice");
    eventually("the author in status", || team.bob("maint status").ok().contains(", set by alice").then_some(()));
    team.alice(r#"patch nmw own --type merge -p '{"spec": {"timeZone": "Mars/Olympus"}}'"#).fails("Mars/Olympus");

    let run = set_image(&team, 2).queued();
    team.bob(&format!("delete maintenancerun {run}")).ok();
    team.admin("maint override --for 1m --reason hotfix").ok();
    team.admin("delete maintenanceoverrides --all").ok();
    team.admin("delete nmw own").ok();
    assert_eq!(await_entries(&team, "Unfroze", 1)[0]["actor"], "admin");
    let changes = await_entries(&team, "WindowChanged", 2);
    assert_eq!(
        [&changes[0]["reason"], &changes[1]["reason"], &changes[1]["subject"]],
        ["created", "deleted", "window record/own"]
    );
    for (action, actor) in [("Queued", "bob"), ("Cancelled", "bob")] {
        assert_eq!(await_entries(&team, action, 1)[0]["actor"], actor);
    }
    let overrode = await_entries(&team, "Overrode", 2);
    assert!(overrode.iter().all(|entry| entry["actor"] == "admin"), "{overrode:#?}");
    assert_has(&overrode[1]["reason"].to_string(), &["ended early"]);
    team.admin("delete maintenancehistories --all").fails("only maint-webhook may write or delete the history");
    team.admin(r#"patch maintenancehistory runs --type merge -p '{"spec": {"entries": []}}'"#)
        .fails("only maint-webhook");
    let log = team.cluster.webhooks()[0].process.log();
    assert_eq!(log.lines().filter(|line| line.contains("\"Froze\"") && line.contains("record/own")).count(), 1);

    // A cluster's window is recorded in maint-system, which bob may not read.
    team.open_with(&json!({}));
    let has_it = |output: Output| output.ok().contains("\"window record\"");
    eventually("the cluster's window", || has_it(team.admin("maint history -o json")).then_some(()));
    let bob = team.cluster.shell_of("bob");
    assert!(!has_it(team.bob("maint history -A -o json")));
    bob.run("kubectl maint history -n default").fails("forbidden");
}

#[test]
fn under_warn_it_counts_what_would_have_been_held_and_an_invented_review_adds_nothing() {
    let team = Team::new("record-warn");
    team.deploy("web");
    team.close_with(&json!({"whenClosed": "Warn"}));
    let text = std::fs::read_to_string(repository().join("core/tests/data/reviews/set-image.json")).unwrap();
    let mut invented: Value = serde_json::from_str(&text).unwrap();
    invented["request"]["namespace"] = json!(team.name);
    let (_, answer) = Cluster::shared().wire().post("/validate?timeout=10s", invented.to_string().as_bytes()).unwrap();
    assert_has(&answer, &["whenClosed is Warn"]);
    team.bob("set image deploy/web app=app:9 --dry-run=server").warns("whenClosed is Warn");
    (2..5).for_each(|tag| drop(set_image(&team, tag).warns("whenClosed is Warn")));
    team.alice("set image deploy/web app=app:5").ok();
    let report = eventually("the counts", || {
        Some(await_entries(&team, "Warned", 2)).filter(|all| all[0]["count"].as_u64() >= Some(3))
    });
    let rows: Vec<Value> =
        report.iter().map(|entry| json!([entry["subject"], entry["actor"], entry["count"]])).collect();
    assert_eq!(rows, [json!(["deployment/web", "bob", 3]), json!(["deployment/web", "alice", 1])]);
    assert_has(
        &team.bob("maint history --since 1h").ok(),
        &["Warned", r#"maintenance window "record-warn" is closed"#],
    );
    team.bob("maint history --since 90d").warns("the history is kept for 7 days, not 90d");
}

#[test]
fn an_edit_of_a_window_is_recorded_with_its_values_and_a_setting_that_will_not_count_is_warned_of() {
    let team = administered(Team::new("record-edit"));
    team.open_with(&json!({}));
    team.alice("maint window set record-edit/own --min-interval 1m").ok();
    let ignored = "rollbackOnFailure of window record-edit/own will not count: the cluster's window record-edit";
    team.alice("maint window set record-edit/own --min-interval 5m --rollback-on-failure").warns(ignored);
    let edit = await_entries(&team, "WindowChanged", 2)[1]["reason"].to_string();
    assert_has(&edit, &["queue.minInterval: 1m → 5m", "queue.rollbackOnFailure: ", "→ true"]);
}
