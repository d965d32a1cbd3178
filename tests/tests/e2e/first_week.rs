//! The commands of `docs/first-week.md`, in their order.

use std::fs;

use maint_tests::{Cluster, Inbox, Server, Team, deployment, repository};
use serde_json::json;

#[test]
fn the_first_week_leads_to_a_release_with_a_migration_that_ships_at_night() {
    let (cluster, inbox) = (Cluster::start("first-week"), Inbox::default());
    let (team, server, files) =
        (Team::on(&cluster, "shop"), Server::plain(inbox.routes()), tempfile::tempdir().unwrap());
    let web = |image: &str| deployment("web", &json!({"image": image}));
    team.feed("admin", "apply -f -", &web("shop:1")).ok();
    fs::write(files.path().join("web.json"), web("shop:2").to_string()).unwrap();
    // It is day whenever this runs.
    let night = Team::later()[0].take();
    let page = fs::read_to_string(repository().join("docs/first-week.md")).unwrap();
    let page = page
        .replace("22:00 --stop 02:00 --timezone Europe/Berlin", &format!("{} --stop {}", night["start"], night["stop"]))
        .replace("https://hooks.example.com/YOUR/WEBHOOK", &Inbox::url(&server))
        .replace("registry.example.com/shop:2", "succeeds")
        .replace("-f manifests/", &format!("-f {}", files.path().display()))
        .replace("\\\n", " ");
    for (language, block) in page.split("```").skip(1).step_by(2).map(|block| block.split_once('\n').unwrap()) {
        if language == "yaml" {
            fs::write(files.path().join("migrate.yaml"), block).unwrap();
            continue;
        }
        for line in block.lines() {
            let output = cluster.shell.run(line);
            if line.contains("doctor") {
                // It also looks for pods, and the webhook has none here.
                assert!(output.stdout.contains("each has taken a test message"), "{output:#?}");
            } else {
                output.ok();
            }
        }
    }

    let queued: Vec<_> = team.runs().into_iter().filter(|run| run["status"]["state"] == "Queued").collect();
    assert_eq!((queued.len(), team.image("web").as_str()), (1, "shop:1"));
    team.admin(r#"patch maintenancewindow default --type merge -p '{"spec": {"schedule": null}}'"#).ok();
    team.await_run(queued[0]["metadata"]["name"].as_str().unwrap(), "Succeeded");
    assert_eq!(team.image("web"), "shop:2");
    assert_eq!(team.admin("get job migrate -o jsonpath={.status.succeeded}").ok(), "1");
}
