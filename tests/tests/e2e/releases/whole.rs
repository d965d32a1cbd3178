//! A release waits as a whole, and goes in as a whole.

use maint_tests::Cluster;

use super::*;

#[test]
fn nothing_is_written_before_the_opening_and_then_each_object_once_as_kubectl_would() {
    let (team, twin) = (closed_on_first_version(Team::new("release-whole")), Team::new("release-whole-twin"));
    for version in [1, 2] {
        twin.feed("alice", "apply --server-side -f -", &list(&objects(version))).ok();
    }
    let before = writes(&team).len();
    let documents: Vec<String> = objects(2).iter().map(Value::to_string).collect();
    let folder =
        folder(&team, "shop", &[("a.yaml", documents[..3].join("\n---\n")), ("b.json", documents[3..].concat())]);
    let line = format!("maint apply -f {}", folder.display());
    assert_has(&team.alice(&format!("{line} --dry-run")).ok(), &["would be queued", "configured, guarded"]);
    assert!(team.runs().is_empty() && payloads(&team).is_empty());

    let mut shown = team.alice(&line).ok();
    let run = team.runs()[0]["metadata"]["name"].as_str().unwrap().to_owned();
    assert_has(&shown, &[&format!("Release shop is queued as run {run}"), "is closed. It opens"]);
    assert!(shown.contains("To cancel:") && !shown.contains("To run now:"), "alice may not override: {shown}");
    team.await_rehearsed(&run);
    let listed = team.alice("maint run list -o json").json()["runs"][0].clone();
    assert_eq!(listed["target"], json!({"kind": "Release", "name": "shop"}));
    assert_eq!((&listed["author"], &listed["reason"]), (&json!("alice"), &json!("WindowClosed")));
    assert_has(&team.alice("maint status").ok(), &["release/shop changes 5 of 5 objects", "app:1 → 2"]);
    let diff = team.alice(&format!("maint run diff {run}")).ok();
    assert_has(&diff, &["secret/token in release-whole: configured", "data.token", "(new value)", "+ app:2", "8002"]);
    for command in ["show", "show -o json", "diff -o yaml"] {
        shown += &team.alice(&format!("maint run {command} {run}")).ok();
    }
    assert_eq!((writes(&team).len(), payloads(&team).len()), (before, 1));

    team.open();
    let waited = team.alice(&format!("maint wait --run {run} -o json"));
    assert_has(&waited.stderr, &["deployment/web in release-whole is rolled out"]);
    assert_eq!(waited.json()["reason"], "RolledOut");
    let written = writes(&team).split_off(before);
    assert_eq!(written.iter().map(|(name, _)| name).collect::<Vec<_>>(), NAMES);
    assert!(written.iter().all(|(_, entry)| entry["impersonatedUser"]["username"] == "alice"));
    assert_twins(&team, &twin);
    assert_eq!(payloads(&team).len(), 1, "it is kept for `run undo`");

    team.await_event("MaintenanceSucceeded", &run);
    let events = team.cluster.api.get(&team.path("/api/v1", "events"));
    let everything = format!("{shown}{diff}{}{events}{}", team.run(&run), team.cluster.webhooks()[0].process.log());
    assert!(!everything.contains("hunter2"), "{everything}");
}

#[test]
fn objects_of_a_client_side_apply_end_as_kubectl_would_leave_them_and_others_edits_survive() {
    let [team, twin] = ["release-migrates", "release-migrates-twin"].map(Team::new);
    let scale = |team: &Team| team.bob("scale deploy/worker --replicas 3").ok();
    for team in [&team, &twin] {
        team.feed("alice", "apply -f -", &list(&objects(1))).ok();
    }
    team.close();
    let run = queue(&team, &objects(2));
    scale(&team);
    team.open();
    team.await_run(&run, "Succeeded");
    twin.feed("alice", "apply --server-side -f -", &list(&objects(2))).ok();
    scale(&twin);
    assert_twins(&team, &twin);

    // Such objects keep their last-applied annotation, which the API server rewrites at each apply.
    team.close_bare();
    let single = team.feed("alice", "apply --server-side -f -", &objects(3)[0]).queued();
    team.open();
    team.await_run(&single, "Succeeded");
    twin.feed("alice", "apply --server-side -f -", &objects(3)[0]).ok();
    let annotations = |team: &Team| essence(team.deployment("web"))["metadata"]["annotations"].clone();
    assert_eq!(annotations(&team), annotations(&twin));
    assert_eq!(
        (&team.container("web")["env"], &team.deployment("worker")["spec"]["replicas"]),
        (&Value::Null, &json!(3))
    );
}

#[test]
fn a_hotfix_or_a_touched_payload_ends_the_run_with_nothing_written() {
    let team = closed_on_first_version(Team::new("release-hotfix"));
    let ends = |damage: &dyn Fn(&str) -> String, state: &str, why: &str| {
        team.close();
        let run = rehearsed(&team, apply(&team, "alice", "--force-conflicts -o json", &objects(2)));
        let payload = team.run(&run)["spec"]["release"]["payload"].take();
        team.bob(&damage(payload.as_str().unwrap())).ok();
        let before = writes(&team).len();
        team.open();
        let status = team.await_run(&run, state);
        assert_has(&status.to_string(), &["nothing was applied", why]);
        assert!(!status.to_string().contains("hunter2"), "{status}");
        assert_eq!(writes(&team).len(), before);
    };
    ends(&|name| format!("delete secret {name}"), "Failed", "its payload has been deleted");
    ends(&|name| format!(r#"patch secret {name} -p '{{"stringData": {{"a": "b"}}}}'"#), "Failed", "has been edited");
    let hotfix = format!(r#"patch secret token -p '{{"data": {{"token": "{}"}}}}'"#, token(9));
    ends(&|_| hotfix.clone(), "Conflicted", "secret/token in release-hotfix: data.token");
    assert_eq!(team.image("web"), "app:1");
}

#[test]
fn a_release_that_has_begun_is_finished_past_a_closing_and_a_killed_leader() {
    let cluster = Cluster::start("release-crash");
    let team = closed_on_first_version(Team::on(&cluster, "shop"));
    let run = queue(&team, &objects(2));
    let before = writes(&team).len();
    let snag = Snag::at(&team, "worker");
    team.open();
    eventually("the first Deployment to be written", || (team.image("web") == "app:2").then_some(()));
    team.close();
    team.alice(&format!("maint run cancel {run}")).fails("the release has begun");
    cluster.webhooks().clear();
    assert_eq!(team.image("worker"), "app:1");
    snag.lift();
    cluster.add_webhook("");
    team.await_run(&run, "Succeeded");
    assert_eq!(writes(&team)[before..].iter().map(|(name, _)| name).collect::<Vec<_>>(), NAMES);
    assert_eq!(
        (team.image("worker").as_str(), &cluster.window("shop")["status"]["state"]),
        ("app:2", &json!("Closed"))
    );
    team.alice("set image deploy/worker app=app:3").queued();
}

#[test]
fn a_terminal_shows_the_countdown_and_then_each_rollout() {
    let team = closed_on_first_version(Team::new("release-terminal"));
    ["web", "worker"].iter().for_each(|name| team.await_rollout(name));
    team.cluster.kubelet.hold(&team.name);
    let folder = folder(&team, "shop", &[("all.json", list(&objects(2)).to_string())]);
    let screen = folder.with_file_name("screen");
    let apply = format!("stty cols 300 rows 50; kubectl maint apply -f {} -n {} --wait", folder.display(), team.name);
    let shell = team.cluster.shell_of("alice").with("TERM", "xterm");
    let await_screen =
        |text: &str| eventually(text, || fs::read_to_string(&screen).ok().filter(|all| all.contains(text)));
    std::thread::scope(|scope| {
        let line = format!("script -qefc 'timeout --foreground 150 sh -c \"{apply}\"' {}", screen.display());
        let waiting = scope.spawn(move || shell.run(&line));
        await_screen("Queued: starts in 1:5");
        team.open();
        await_screen("; deployment/worker in release-terminal: ");
        team.cluster.kubelet.release(&team.name);
        assert_has(&waiting.join().unwrap().ok(), &["worker in release-terminal is rolled out", "is Succeeded"]);
    });
}
