//! What a window with nothing set adds to the writes that it lets in.

use std::{path::Path, time::Instant};

use maint_tests::{Cluster, Setup, Team, Webhook};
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
    let earlier = Cluster::bare("bench-earlier", &Setup { no_controllers: true, ..Setup::default() });
    earlier.install("manifests");
    earlier.webhooks().push(Webhook::spawn_program(&earlier, Path::new(&program)).await_ready());
    let [theirs, _] = &guarded_and_not(&earlier);
    let write = |team: &Team, n| set_image(team, "web", n).expect("an admitted write");
    report("an admitted write, ours / an earlier version's", ratio([guarded, theirs], write), Target::AtMost(1.0));
    let calls = |cluster: &Cluster| cluster.webhooks()[0].metric("maint_admission_duration_seconds_count");
    assert!(
        [cluster, &earlier].into_iter().all(|it| calls(it) >= (ROUNDS * WRITES) as f64),
        "a webhook was not called"
    );
}
