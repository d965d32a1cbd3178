//! Authors who race each other, and denials at the edge of a limit.

use std::thread;

use maint_core::names::MAX_RUN_BYTES;
use maint_tests::{Api, Cluster, Setup, Team, deployment};
use serde_json::{Value, json};

use super::{await_all, queued_run};
use crate::guards::{WIDGETS, widget, widgets};

/// Has each of `authors` set `spec.version` to their own name at once, and gives the run that each was told of.
pub fn race(cluster: &Cluster, path: &str, authors: &[String]) -> Vec<String> {
    let clients: Vec<Api> = authors.iter().map(|author| Api::new(&cluster.kubeconfig(author))).collect();
    let send = |(api, author): (&Api, &String)| {
        queued_run(&api.denial(
            "PATCH",
            &format!("{path}?fieldManager=kubectl-patch"),
            &json!({"spec": {"version": author}}),
        ))
    };
    thread::scope(|scope| {
        let racers: Vec<_> = clients.iter().zip(authors).map(|racer| scope.spawn(move || send(racer))).collect();
        racers.into_iter().map(|racer| racer.join().unwrap()).collect()
    })
}

/// The index of the run with the highest number.
pub fn last_in_line(runs: &[String]) -> usize {
    (0..runs.len()).max_by_key(|at| runs[*at].rsplit('-').next().unwrap().parse::<u32>().unwrap()).unwrap()
}

/// Service accounts that may do what alice may.
pub fn authors(team: &Team, count: usize) -> Vec<String> {
    let sign_in = |name: &String| {
        team.admin(&format!("create serviceaccount {name}")).ok();
        team.grant(&format!("system:serviceaccount:{}:{name}", team.name), "Role", "work");
        team.cluster.sign_in(&team.name, name);
    };
    (0..count).map(|number| format!("author{number}")).inspect(sign_in).collect()
}

#[test]
fn of_six_authors_at_once_only_the_last_in_line_is_applied() {
    let cluster = Cluster::bare("racers", &Setup { no_controllers: true, ..Setup::default() });
    cluster.install("manifests");
    (0..2).for_each(|_| cluster.add_webhook(""));
    widgets(&cluster);
    let team = Team::on(&cluster, "shop");
    let (authors, path) = (authors(&team, 6), team.path(WIDGETS, "widgets"));
    let rule = json!({"group": "test.kubemaint.dev", "resource": "widgets", "fields": ["spec.version"]});
    team.close_with(&json!({"match": {"resources": [rule]}, "queue": {"maxConcurrent": 8}}));
    let told: Vec<Vec<String>> = (0..40)
        .map(|number| {
            cluster.api.must("POST", &path, &widget(&format!("w{number}"), &json!({"version": "0"})));
            race(&cluster, &format!("{path}/w{number}"), &authors)
        })
        .collect();
    team.open();
    let runs = await_all(&team);
    for (number, told) in told.iter().enumerate() {
        // The API server may try a request twice, so there can be more runs than authors.
        let own = runs.iter().filter(|run| run["spec"]["target"]["name"] == format!("w{number}"));
        let (shipped, others): (Vec<&Value>, Vec<&Value>) =
            own.partition(|run| run["status"]["outcome"] == "Succeeded");
        assert!(
            shipped.len() == 1 && others.iter().all(|run| run["status"]["outcome"] == "Superseded"),
            "{shipped:#?}"
        );
        let last = last_in_line(told);
        assert_eq!(shipped[0]["metadata"]["name"], told[last]);
        let live = cluster.api.get(&format!("{path}/w{number}"));
        assert_eq!((&live["spec"]["version"], &live["metadata"]["generation"]), (&json!(authors[last]), &json!(2)));
    }
}

#[test]
fn at_the_size_limit_a_denial_says_what_happens() {
    let team = Team::new("size-edge");
    team.deploy("web");
    team.close_bare();
    let (alice, path) = (Api::new(&team.cluster.kubeconfig("alice")), team.path("/apis/apps/v1", "deployments/web"));
    // Gives whether a change of this size is queued, by its denial, and checks that against the runs.
    let is_queued = |bytes: usize| {
        let manifest = deployment("web", &json!({"env": [{"name": "A", "value": "x".repeat(bytes)}]}));
        let message = alice.denial("PUT", &format!("{path}?fieldManager=kubectl-replace"), &manifest);
        let is_held = |run: &Value| run["spec"]["steps"].to_string().contains(&format!("\"{}\\", "x".repeat(bytes)));
        let says_queued = message.contains("is queued as run");
        assert!(says_queued || message.contains("NOT QUEUED: it is larger than the limit"), "{message}");
        assert_eq!(team.runs().iter().any(is_held), says_queued, "{bytes} bytes: {message}");
        says_queued
    };
    let (mut fits, mut too_large) = (MAX_RUN_BYTES - 4096, MAX_RUN_BYTES);
    assert!(is_queued(fits) && !is_queued(too_large));
    while too_large - fits > 1 {
        let middle = fits.midpoint(too_large);
        *(if is_queued(middle) { &mut fits } else { &mut too_large }) = middle;
    }
}
