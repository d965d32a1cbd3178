//! Denials a second, sent straight to each server. The server has one core, and the clients another.

use std::{
    fs,
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use maint_tests::{Cluster, Team, Wire, repository};
use serde_json::{Value, json};

use super::{
    Samples, Target, in_parallel,
    peers::{Peer, RIVAL_PATH},
    report, report_memory,
};

const CONNECTIONS: usize = 16;
/// Many short rounds, since a machine's speed drifts within seconds.
const ROUNDS: usize = 21;
const ROUND: Duration = Duration::from_secs(1);
pub const NAMESPACE: &str = "d-apply-client-image";

pub struct Server {
    pub port: u16,
    pub bundle: String,
    pub path: &'static str,
    /// What every answer must contain.
    pub answer: String,
}

pub fn recorded(name: &str) -> Value {
    let text = fs::read_to_string(repository().join(format!("core/tests/data/reviews/{name}.json"))).expect(name);
    let mut review: Value = serde_json::from_str(&text).expect(name);
    review["request"]["namespace"] = NAMESPACE.into();
    review
}

/// Lets a process, with all its threads, run on these cores only.
pub fn pin(process: u32, cores: &str) {
    let pinned =
        Command::new("taskset").args(["-a", "-p", "-c", cores, &process.to_string()]).stdout(Stdio::null()).status();
    assert!(pinned.is_ok_and(|status| status.success()), "the benchmarks need taskset and two cores");
}

impl Server {
    /// Requests a second, and the 99th percentile in milliseconds.
    fn round(&self, body: &str) -> (f64, f64) {
        let (request, began) = (Wire::request(self.path, body.as_bytes()), Instant::now());
        let times = in_parallel(CONNECTIONS, CONNECTIONS, |_| {
            let (mut wire, mut times) = (Wire::tls(self.port, &self.bundle).expect("a connection"), Vec::new());
            while began.elapsed() < ROUND {
                let sent = Instant::now();
                let (status, answer) = wire.send(&request).and_then(|()| wire.receive()).expect("an answer");
                times.push(sent.elapsed().as_secs_f64() * 1e3);
                assert!(status == 200 && answer.contains(&self.answer), "{status} {answer}");
            }
            // The first includes the handshake.
            times.split_off(1)
        });
        let times: Samples = times.into_iter().flatten().collect();
        (times.0.len() as f64 / began.elapsed().as_secs_f64(), times.quantile(0.99))
    }

    fn check_verdicts(&self) {
        let index = fs::read_to_string(repository().join("core/tests/data/reviews/index.tsv")).expect("the index");
        let mut wire = Wire::tls(self.port, &self.bundle).expect("a connection");
        for row in index.lines().skip(1).map(|line| line.split('\t').collect::<Vec<_>>()).filter(|row| row[1] != "warn")
        {
            let (_, answer) = wire.post(self.path, recorded(row[0]).to_string().as_bytes()).expect("an answer");
            assert!(answer.contains(&format!("\"allowed\":{}", row[1] == "allow")), "{}: {answer}", row[0]);
        }
    }
}

/// The rates and the percentiles of each server with its body. They take turns, so that all meet the same noise.
pub fn contest<const N: usize>(entrants: [(&Server, &str); N]) -> [(Samples, Samples); N] {
    let rounds: Vec<_> = (0..=ROUNDS).map(|_| entrants.map(|(server, body)| server.round(body))).collect();
    // The first round warms up.
    let column = |index: usize| rounds.iter().skip(1).map(move |round| round[index]);
    std::array::from_fn(|index| {
        (column(index).map(|pair| pair.0).collect(), column(index).map(|pair| pair.1).collect())
    })
}

pub fn run(cluster: &Cluster) {
    // Like its peers, the webhook must start on its one core, or it makes threads for two.
    pin(std::process::id(), "0");
    cluster.add_webhook("");
    let team = Team::on(cluster, NAMESPACE);
    team.close_with(&json!({"whenClosed": "Deny"}));
    let (opa, bare) = (Peer::opa(cluster, &json!({NAMESPACE: []}), true), Peer::bare(cluster));
    let rival = Peer::rival(cluster, NAMESPACE, true);
    let port = cluster.webhooks()[0].port;
    let body = recorded("apply-client-image").to_string();
    let denying = |port, bundle, path| Server { port, bundle, path, answer: "\"allowed\":false".into() };
    let (ours, theirs) = (denying(port, cluster.bundle(), "/validate"), denying(opa.port, opa.bundle.clone(), "/"));
    let limit = Server { answer: body.len().to_string(), ..denying(bare.port, bare.bundle.clone(), "/") };
    [&ours, &theirs].iter().for_each(|server| server.check_verdicts());

    pin(std::process::id(), "1");

    let [(rate, p99), (opa_rate, opa_p99), (bare_rate, _)] =
        contest([(&ours, &body), (&theirs, &body), (&limit, &body)]);
    report(&format!("denials a second, of {} bytes", body.len()), rate.clone(), Target::None);
    report("the same for OPA", opa_rate.clone(), Target::None);
    report("requests a second for the bare server", bare_rate.clone(), Target::None);
    report("ours / OPA", rate.over(&opa_rate), Target::AtLeast(18.0));
    report("ours / bare server", rate.over(&bare_rate), Target::None);
    report("p99, ms", p99.clone(), Target::None);
    report("p99 for OPA, ms", opa_p99.clone(), Target::None);
    report("p99, ours / OPA", p99.over(&opa_p99), Target::AtMost(0.2));
    report("peak memory, MiB", cluster.webhooks()[0].process.peak_memory(), Target::AtMost(18.0));
    report_memory(cluster, "after that run");
    report("peak memory for OPA, MiB", opa.process.peak_memory(), Target::None);
    if let Some(rival) = rival {
        let theirs = Server { answer: "Denied by".into(), ..denying(rival.port, rival.bundle.clone(), RIVAL_PATH) };
        let [(rate, _), (rival_rate, _)] = contest([(&ours, &body), (&theirs, &body)]);
        report("denials a second for kube-freeze-operator", rival_rate.clone(), Target::None);
        report("ours / kube-freeze-operator", rate.over(&rival_rate), Target::None);
        report("peak memory for kube-freeze-operator, MiB", rival.process.peak_memory(), Target::None);
    }

    // The added bytes go where they cost most: into the template, as many small values.
    let mut large = recorded("apply-client-image");
    for side in ["object", "oldObject"] {
        let variables: Value =
            (0..900).map(|number| json!({"name": format!("VARIABLE_{number}"), "value": "text"})).collect();
        large["request"][side]["spec"]["template"]["spec"]["containers"][0]["env"] = variables;
    }
    let [(small_rate, _), (large_rate, _)] = contest([(&ours, &body), (&ours, &large.to_string())]);
    let growth = large.to_string().len() as f64 / body.len() as f64;
    report(
        &format!("time for a review of {growth:.1} times the bytes / time for that one"),
        small_rate.over(&large_rate),
        Target::AtMost(10.0),
    );

    for (from, to) in [(1, 100), (100, 1000)] {
        for number in from..to {
            cluster.store_window(
                &format!("other-{number}"),
                &team.spec(&json!({"match": {"namespaces": [format!("other-{number}")]}})),
            );
        }
        (from..to).for_each(|number| cluster.await_enforced(&format!("other-{number}")));
        // Set against the bare server of the same minute, since the machine's speed drifts.
        let [(many, _), (bare_now, _)] = contest([(&ours, &body), (&limit, &body)]);
        report(&format!("denials a second with {to} windows"), many.clone(), Target::None);
        report(
            &format!("rate with {to} windows / rate with one"),
            many.over(&bare_now).over(&rate.over(&bare_rate)),
            Target::AtLeast(0.8),
        );
    }
    pin(std::process::id(), "0-1023");
}
