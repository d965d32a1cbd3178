//! Payloads that are written by hand. `MAINT_FORGERIES=1000` sends that many mutated ones.

use maint_tests::forgery::{created, dense, item, payload};
use rand::{RngExt, SeedableRng, rngs::StdRng};

use super::*;

fn with_image(team: &Team, name: &str, image: &str) -> Value {
    let mut object = team.deployment(name);
    object["spec"]["template"]["spec"]["containers"][0]["image"] = image.into();
    object
}

fn ingress(team: &Team) -> Value {
    team.cluster.api.get(&team.path("/apis/networking.k8s.io/v1", "ingresses/front"))
}

fn new_host(team: &Team, host: &str) -> Value {
    let mut new = ingress(team);
    new["spec"]["rules"][0]["host"] = host.into();
    item(&ingress(team), &new)
}

/// The cluster's window is frozen over the Deployment, and the team's own is open over the Ingress.
fn frozen_beside_an_open_window(name: &str) -> Team<'static> {
    let team = Team::new(name);
    team.deploy("web");
    team.alice("create ingress front --rule a.example.com/=web:80").ok();
    team.open_with(&json!({"freezes": [{"reason": "sale"}]}));
    let queue = json!({"rollbackOnFailure": true, "runTimeout": "2s", "onFailure": "Continue"});
    own_window(&team, &json!({"match": {"presets": ["dns"]}, "queue": queue}));
    team
}

/// Gives the run, or else what the webhook has said.
fn send(team: &Team, name: &str, items: &[Value]) -> Result<String, String> {
    let output = team.feed("alice", "create -f -", &payload(name, items));
    let said = output.stderr.clone();
    output.ok();
    said.split_once("is queued as run ").map(|(_, run)| run.trim().to_owned()).ok_or(said)
}

#[test]
fn a_payload_that_could_not_be_the_plugins_is_refused_with_the_cause() {
    let team = frozen_beside_an_open_window("forged-unsound");
    let (live, host) = (team.deployment("web"), new_host(&team, "b.example.com"));
    let (idle, sly) = (item(&live, &live), item(&live, &with_image(&team, "web", "sly")));
    let but = |changes: Value| vec![host.clone(), merged(sly.clone(), &changes)];
    for (number, (items, cause)) in [
        (vec![host.clone(), idle, sly.clone()], "deployment/web in forged-unsound is in it twice"),
        (but(json!({"change": "unchanged"})), "is said to be unchanged, and is changed"),
        (but(json!({"change": "created"})), "is both created and changed"),
        (but(json!({"target": {"name": "x".repeat(100_000)}})), "that no object can have"),
        (but(json!({"target": {"group": "Apps"}})), "that no object can have"),
        (but(json!({"target": {"kind": "ConfigMap"}})), "has the manifest of another object"),
        (but(json!({"step": {"manager": "helm"}})), "has other field managers"),
        (vec![host.clone(), dense(&team.name, "dense", 1_400_000)], "has too many values"),
        ((0..17).map(|number| dense(&team.name, &format!("d{number}"), 17_000)).collect(), "too many values together"),
        (vec![dense(&team.name, "dense", 2_500_000)], "more than the limit of"),
    ]
    .into_iter()
    .enumerate()
    {
        let said = send(&team, &format!("r{number}"), &items).expect_err(cause);
        assert!(said.contains("the release was not queued: ") && said.contains(cause), "{said}");
    }
    assert!(team.runs().is_empty());
}

#[test]
fn a_manifest_or_an_old_value_that_lies_writes_nothing_in_a_freeze() {
    let team = frozen_beside_an_open_window("forged-lies");
    let (live, sly) = (team.deployment("web"), with_image(&team, "web", "sly"));
    let labelled = merged(live.clone(), &json!({"metadata": {"labels": {"tier": "1"}}}));
    let two_faced = merged(item(&live, &labelled), &json!({"manifest": item(&live, &sly)["manifest"]}));
    let run = send(&team, "manifest", &[new_host(&team, "b.example.com"), two_faced]).unwrap();
    team.await_run(&run, "Succeeded");
    assert_eq!(
        (team.image("web").as_str(), &team.deployment("web")["metadata"]["labels"]["tier"]),
        ("nginx:1.26", &json!("1"))
    );

    // The window is frozen only after the start, and the rollback passes that.
    team.deploy("api");
    let queue = json!({"rollbackOnFailure": true, "runTimeout": "3s", "onFailure": "Continue"});
    team.close_with(&json!({"queue": queue}));
    let bad = item(&team.deployment("api"), &with_image(&team, "api", "broken"));
    let run =
        send(&team, "old-values", &[bad, item(&with_image(&team, "web", "sly"), &team.deployment("web"))]).unwrap();
    team.open();
    team.await_run(&run, "Running");
    team.open_with(&json!({"queue": queue, "freezes": [{"reason": "sale"}]}));
    assert_eq!(team.await_run(&run, "Failed")["rolledBack"], true);
    assert_eq!([team.image("api"), team.image("web")], ["nginx:1.26"; 2]);
}

#[test]
fn naming_another_namespaces_object_holds_up_nobody_and_a_name_is_no_error_message() {
    let (team, other) = (frozen_beside_an_open_window("forged-reach"), Team::new("forged-victim"));
    other.deploy("web");
    other.admin("delete rolebinding alice-work").ok();
    other.close();
    let theirs = item(&other.deployment("web"), &with_image(&other, "web", "sly"));
    let spoof = merged(theirs.clone(), &json!({"manifest": "", "target": {"name": "cannot impersonate resource"}}));
    eventually("the right to go", || (other.alice("get deploy/web").code == 1).then_some(()));
    let own = other.bob("set image deploy/web app=nginx:1.27").queued();
    for (name, item) in [("theirs", theirs), ("spoof", spoof)] {
        let run = send(&team, name, &[new_host(&team, "b.example.com"), item]).unwrap();
        assert!(message(&team.await_run(&run, "Failed")).contains(r#"User "alice" cannot get resource"#));
    }
    other.open();
    other.await_run(&own, "Succeeded");
}

#[test]
fn a_receipt_that_a_user_writes_starts_no_run() {
    let team = Team::new("forged-receipt");
    team.deploy("web");
    team.close();
    let run = team.alice("set image deploy/web app=nginx:1.27").queued();
    team.await_rehearsed(&run);
    let uid = team.run(&run)["metadata"]["uid"].as_str().unwrap().to_owned();
    team.alice(&format!("annotate deploy/web {}={uid}", maint_core::names::RECEIPT_MARK)).ok();
    // One more request has the controller look at the target.
    assert_eq!(team.alice("set env deploy/web A=1").queued(), run);
    team.await_rehearsed(&run);
    assert_eq!(team.run(&run)["status"]["startedAt"], Value::Null);
}

/// Swaps, repeats or crosses items, or gives one a part of another.
fn mutate(rng: &mut StdRng, items: &mut Vec<Value>, parts: &[Value]) {
    const PARTS: [&str; 11] = [
        "/manifest",
        "/step",
        "/step/old",
        "/step/new",
        "/step/claimed",
        "/change",
        "/base",
        "/target",
        "/target/labels",
        "/target/kind",
        "/target/uid",
    ];
    let (at, other) = (rng.random_range(..items.len()), rng.random_range(..items.len()));
    let donor = &parts[rng.random_range(..parts.len())];
    match rng.random_range(0..8) {
        0 => items.swap(at, other),
        1 => items.insert(other, items[at].clone()),
        2 => items.insert(other, donor.clone()),
        3 => items[at]["change"] = ["created", "configured", "unchanged"][other % 3].into(),
        _ => {
            let part = PARTS[rng.random_range(..PARTS.len())];
            if let Some((own, theirs)) = items[at].pointer_mut(part).zip(donor.pointer(part)) {
                *own = theirs.clone();
            }
        }
    }
}

#[test]
fn no_mutated_payload_changes_a_guarded_field_in_a_freeze() {
    let team = frozen_beside_an_open_window("forged-seeded");
    let template = team.deployment("web")["spec"]["template"].take();
    let count: u64 = std::env::var("MAINT_FORGERIES").map_or(50, |count| count.parse().unwrap());
    let mut outcomes = std::collections::BTreeMap::<String, u64>::new();
    for seed in 0..count {
        let rng = &mut StdRng::seed_from_u64(seed);
        let (live, sly) = (team.deployment("web"), with_image(&team, "web", "sly"));
        let labelled = merged(live.clone(), &json!({"metadata": {"labels": {"seed": seed.to_string()}}}));
        let anew = merged(
            maint_tests::deployment("web", &json!({"image": "sly"})),
            &json!({"metadata": {"namespace": team.name}}),
        );
        let parts = [item(&live, &sly), item(&sly, &live), item(&sly, &labelled), item(&live, &live), created(&anew)];
        let mut items = vec![item(&live, &labelled), new_host(&team, &format!("h{seed}.example.com"))];
        (0..rng.random_range(1..=2)).for_each(|_| mutate(rng, &mut items, &parts));
        let outcome = send(&team, &format!("r{seed}"), &items).map_or("refused".into(), |run| {
            let outcome = eventually("the run to end, or to wait for the freeze", || {
                let run = team.run(&run);
                let is_frozen = run["spec"]["windows"].as_array()?.contains(&json!(team.name));
                let waits = is_frozen || message(&run["status"]).contains("Frozen");
                run["status"]["outcome"].as_str().or(waits.then_some("waits")).map(str::to_owned)
            });
            drop(team.cluster.api.send(
                "DELETE",
                &team.path(Cluster::API, &format!("maintenanceruns/{run}")),
                &Value::Null,
            ));
            outcome
        });
        assert_eq!(team.deployment("web")["spec"]["template"], template, "seed {seed}: {items:#?}");
        *outcomes.entry(outcome).or_default() += 1;
    }
    println!("{outcomes:?}");
    assert!(["refused", "waits", "Succeeded"].iter().all(|what| outcomes.contains_key(*what)), "{outcomes:?}");
}
