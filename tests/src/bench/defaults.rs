//! What a window with nothing set adds to the writes that it lets in.

use std::time::Instant;

use maint_tests::{Cluster, Setup, Team, Webhook, built, deployment, merged};
use serde_json::json;

use super::{
    Samples, Target, report,
    writes::{create_paused, set_image},
};

const ROUNDS: usize = 15;
const WRITES: usize = 200;

/// A namespace under an open window, and one that no entry of the webhook configuration selects.
fn guarded_and_not(cluster: &Cluster) -> [Team<'_>; 2] {
    let teams = ["guarded", "unguarded"].map(|name| Team::on(cluster, name));
    let selector = json!({"matchLabels": {"kubernetes.io/metadata.name": "guarded"}});
    cluster.set_window("default", &json!({"match": {"namespaceSelector": selector}}));
    teams.iter().for_each(|team| create_paused(team, "web"));
    teams
}

/// A Deployment with what `helm create` gives one: labels, a port, probes and resources. It has ten variables too.
fn create_usual(team: &Team) {
    let probe = json!({"httpGet": {"path": "/", "port": "http"}});
    let amounts = json!({"cpu": "100m", "memory": "128Mi"});
    let container = json!({
    "ports": [{"name": "http", "containerPort": 80}],
    "livenessProbe": probe,
    "readinessProbe": probe,
    "resources": {"requests": amounts, "limits": amounts},
    "env": (0..10).map(|at| json!({"name": format!("SETTING_{at}"), "value": "on"})).collect::<Vec<_>>(),
    });
    let labels: serde_json::Map<_, _> = ["name", "instance", "version"]
        .map(|key| (format!("app.kubernetes.io/{key}"), json!("usual")))
        .into_iter()
        .collect();
    let metadata = json!({"labels": labels});
    let rest = json!({"metadata": metadata, "spec": {"paused": true, "template": {"metadata": metadata}}});
    team.cluster.api.must(
        "POST",
        &team.path("/apis/apps/v1", "deployments"),
        &merged(deployment("usual", &container), &rest),
    );
}

/// Round by round, the median time of a `write` in the first team over that in the second. They take turns.
fn ratio(teams: [&Team; 2], write: impl Fn(&Team, usize)) -> Samples {
    let round = |round: usize| {
        let mut times: [Samples; 2] = Default::default();
        for number in round * WRITES..(round + 1) * WRITES {
            for at in [number % 2, 1 - number % 2] {
                let began = Instant::now();
                write(teams[at], number);
                times[at].0.push(began.elapsed().as_secs_f64());
            }
        }
        times[0].median() / times[1].median()
    };
    (0..=ROUNDS).map(round).skip(1).collect()
}

pub fn run(cluster: &Cluster) {
    let [guarded, unguarded] = &guarded_and_not(cluster);
    let settings = |n: usize| json!({"data": {"n": n.to_string(), "rest": "x".repeat(500)}});
    let lease = |n: usize| json!({"spec": {"holderIdentity": "a", "leaseTransitions": n}});
    let kinds: [(_, _, _, &dyn Fn(usize) -> _, _); 2] = [
        ("a Lease", "/apis/coordination.k8s.io/v1", "leases", &lease, 1.02),
        ("a controller's ConfigMap", "/api/v1", "configmaps", &settings, 1.1),
    ];
    for (what, root, resource, content, most) in kinds {
        for team in [guarded, unguarded] {
            cluster.api.must("POST", &team.path(root, resource), &json!({"metadata": {"name": "own"}}));
        }
        let write =
            |team: &Team, n| drop(cluster.api.must("PATCH", &team.path(root, &format!("{resource}/own")), &content(n)));
        report(
            &format!("an update of {what}, guarded / unguarded"),
            ratio([guarded, unguarded], write),
            Target::AtMost(most),
        );
    }

    let Some(program) = std::env::var_os("MAINT_EARLIER") else {
        return println!("| an admitted write, ours / an earlier version's | not run: MAINT_EARLIER is not set | | |");
    };
    // Both start anew, since an API server's heap grows with what it has served.
    let clusters =
        [("bench-ours", built().join("maint-webhook")), ("bench-earlier", program.into())].map(|(name, program)| {
            let cluster = Cluster::bare(name, &Setup { no_controllers: true, ..Setup::default() });
            cluster.install("manifests");
            cluster.webhooks().push(Webhook::spawn_program(&cluster, &program).await_ready());
            cluster
        });
    clusters[0].await_reachable();
    let [[ours, _], [theirs, _]] = &clusters.each_ref().map(guarded_and_not);
    [ours, theirs].into_iter().for_each(create_usual);
    let bare = |team: &Team, n| set_image(team, "web", n).expect("an admitted write");
    let usual = |team: &Team, n: usize| {
        let patch =
            json!([{"op": "replace", "path": "/spec/template/spec/containers/0/image", "value": format!("nginx:{n}")}]);
        team.cluster.api.must(
            "PATCH",
            &team.path("/apis/apps/v1", "deployments/usual?fieldManager=kubectl-patch"),
            &patch,
        );
    };
    for (what, ratios) in [("a bare", ratio([ours, theirs], bare)), ("a usual", ratio([ours, theirs], usual))] {
        report(
            &format!("an admitted write of {what} Deployment, ours / an earlier version's"),
            ratios,
            Target::AtMost(1.0),
        );
    }
    let calls = |cluster: &Cluster| cluster.webhooks()[0].metric("maint_admission_duration_seconds_count");
    assert!(clusters.iter().all(|it| calls(it) >= (ROUNDS * WRITES) as f64), "a webhook was not called");
}
