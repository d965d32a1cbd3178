//! A sync begins with an update that gives an Application its `operation`.

use chrono::TimeDelta;
use maint_tests::{Api, Team, eventually, merged};
use serde_json::{Value, json};

use super::{account, assert_prompt, await_held, await_wake_up, schedule_opening, teams};

const HERE: &str = "https://kubernetes.default.svc";

fn path(home: &Team, name: &str) -> String {
    home.path("/apis/argoproj.io/v1alpha1", &format!("applications/{name}"))
}

fn create(home: &Team, name: &str, destination: &Value) {
    let source = json!({"repoURL": "https://git.example.com/shop.git", "path": "."});
    let application = json!({
        "apiVersion": "argoproj.io/v1alpha1", "kind": "Application", "metadata": {"name": name},
        "spec": {"project": "default", "source": source, "destination": destination},
    });
    home.feed("admin", "create -f -", &application).ok();
}

#[test]
fn a_sync_is_held_where_it_deploys_to_and_refreshed_at_the_opening() {
    let (team, home) = teams("argo");
    let controller = Api::new(&team.cluster.kubeconfig(&account(&home, &team, "argocd-application-controller")));
    let update = |name: &str, change: Value| {
        controller.send("PUT", &path(&home, name), &merged(controller.get(&path(&home, name)), &change))
    };
    let sync = |name: &str| update(name, json!({"operation": {"sync": {}, "initiatedBy": {"automated": true}}}));
    let end = |name: &str| update(name, json!({"operation": null})).unwrap();
    create(&home, "shop", &json!({"server": HERE, "namespace": team.name}));
    create(&home, "by-name", &json!({"name": "in-cluster", "namespace": team.name}));
    create(&home, "elsewhere", &json!({"server": HERE, "namespace": home.name}));
    create(&home, "remote", &json!({"server": "https://other.example.com", "namespace": team.name}));
    sync("shop").unwrap();
    team.close_with(
        &json!({"match": {"presets": ["workloads", "argo-cd"]}, "queue": {"minInterval": "2s", "maxConcurrent": 2}}),
    );

    // A sync that has begun goes on and ends, and nothing else is held.
    update("shop", json!({"operation": {"retry": {"limit": 5}}})).unwrap();
    end("shop");
    update("shop", json!({"status": {"sync": {"status": "OutOfSync"}}})).unwrap();
    update("shop", json!({"operation": {"sync": {"dryRun": true}}})).unwrap();
    end("shop");
    sync("elsewhere").unwrap();
    sync("remote").unwrap();

    for name in ["shop", "by-name", "shop"] {
        // Argo CD retries a 409 in a loop without a pause.
        let (code, message) = sync(name).unwrap_err();
        assert!(code == 403 && message.contains("is closed. The sync is queued as run"), "{message}");

        assert!(message.contains(&format!("-n {} --reason WHY", team.name)), "{message}");
        assert_eq!(await_held(&team, "Application", name)["wake"]["namespace"], home.name);
    }
    let status = team.alice(&format!("maint status {}", team.name)).ok();
    assert!(status.contains("application/shop") && status.contains("WindowClosed"), "{status}");
    let check = home.admin("maint check application/shop");
    assert!(check.code == 1 && check.stdout.contains("is closed"), "{check:#?}");
    home.admin("maint check application/remote").ok();

    let [record, other] = ["shop", "by-name"].map(|name| await_held(&team, "Application", name));
    let held = other["name"].as_str().unwrap();
    team.alice(&format!("maint run hold {held}")).ok();
    eventually("the denial to name the hold", || {
        sync("by-name").unwrap_err().1.contains("maint run unhold").then_some(())
    });
    team.alice(&format!("maint run unhold {held}")).ok();
    let opening = schedule_opening(&team);
    let (first, user) = await_wake_up(&team, &path(&home, "shop"));
    assert!(controller.get(&path(&home, "shop"))["operation"].is_null());
    assert_prompt(first, opening);
    assert_eq!(user, format!("system:serviceaccount:{}:argocd-application-controller", home.name));
    sync("shop").unwrap();
    let (second, _) = await_wake_up(&team, &path(&home, "by-name"));
    assert!(second - first >= TimeDelta::seconds(2), "{first} and {second}");
    let woken = controller.get(&path(&home, "shop"));
    assert_eq!(woken["metadata"]["annotations"], json!({"argocd.argoproj.io/refresh": "normal"}));

    team.await_run(record["name"].as_str().unwrap(), "Running");
    team.alice(&format!("maint run cancel {held} --abandon")).ok();
    team.close_with(&json!({"match": {"presets": ["workloads", "argo-cd"]}}));

    // An override of one Application lets its sync begin, and so finish.

    eventually("the closing", || (home.admin("maint check application/by-name").code == 1).then_some(()));
    assert_eq!(home.admin("maint override application/by-name --for 1m --reason test").stderr, "");
    sync("by-name").unwrap();
    let freeze = format!("kubectl maint freeze {} --reason incident", team.name);
    team.cluster.shell.run(&freeze).warns(&format!("already under way: Application {}/by-name is syncing", home.name));
}
