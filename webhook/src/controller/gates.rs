//! Asks each gate every few seconds, and puts its answer in the index.

use std::{
    collections::{HashMap, HashSet},
    time::Duration,
};

use futures::future::join_all;
use http::Method;
use maint_core::{
    api::AlertmanagerGate,
    index::gates::{
        ASK_EVERY, Alert, Answer, Starts, {self},
    },
    time::Time,
};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use tokio::{task::JoinSet, time::Instant};

use super::outbound::{Access, describe, describe_status, read_body};
use crate::{clock::now, metrics::Failure, store::Store};

const TIMEOUT: Duration = Duration::from_secs(4);
const LONGEST_ANSWER: usize = 8 << 20;
/// How often a gate is asked at once before it is believed that an alert has gone, so that every peer answers.
const SAMPLES: usize = 16;
/// However often windows are edited, no gate is asked more often than this.
const SHORTEST_PAUSE: Duration = Duration::from_millis(50);

pub async fn run(store: Store) -> anyhow::Result<()> {
    store.index.write(|index| index.retain_gates(|_| false));
    let mut asking: HashSet<AlertmanagerGate> = HashSet::new();
    let mut requests = JoinSet::new();
    let mut starts: HashMap<AlertmanagerGate, Starts> = gates::doubted(&store.index.read().windows);
    loop {
        let at = now();
        let (windows_version, wanted) = {
            let index = store.index.read();
            (index.windows.cluster_version(), gates::to_ask(index.windows.catalog(), at))
        };
        if store.index.read().gates.keys().any(|gate| !wanted.contains_key(gate)) {
            store.index.write(|index| index.retain_gates(|gate| wanted.contains_key(gate)));
        }
        starts.retain(|gate, _| wanted.contains_key(gate));
        let mut wake_at = at + ASK_EVERY;
        for (gate, good_until) in wanted {
            let due = store.index.read().gates.get(&gate).and_then(|answer| answer.renew_at(windows_version, at));
            if let Some(due) = due {
                wake_at = wake_at.min(due);
            } else if asking.insert(gate.clone()) {
                let cluster = store.client.clone();
                let last = store.index.read().gates.get(&gate).and_then(|answer| answer.alerts.clone().ok());
                requests.spawn(async move {
                    let answer = Answer { asked_at: at, good_until, windows_version, alerts: Ok(Vec::new()) };
                    (ask(&cluster, &gate, last).await, gate, answer)
                });
            }
        }
        let deadline = Instant::now() + (wake_at - at).to_std().unwrap_or_default();
        tokio::select! {
            _ = store.index.wait(deadline, |index| (index.windows.cluster_version() != windows_version).then_some(())) => {
                tokio::time::sleep(SHORTEST_PAUSE).await;
            }
            Some(answered) = requests.join_next() => {
                let (said, gate, mut answer) = answered?;
                answer.alerts = said.and_then(|(alerts, started)| {
                    started.inspect(|at| starts.entry(gate.clone()).or_insert(Starts::first(*at)).note(*at));
                    starts.get(&gate).and_then(|known| known.problem(now())).map_or(Ok(alerts), Err)
                });
                asking.remove(&gate);
                if let Err(problem) = &answer.alerts {
                    Failure::AskGate.report(format!("{}: {problem}", gate.url));
                }
                let firing = answer.status(&gate).firing.join(", ");
                if store.index.write(|index| index.put_gate_answer(gate.clone(), answer)) {
                    tracing::info!(gate = gate.url, firing, "a gate has changed");
                }
            }
        }
    }
}

/// Gives the alerts, and the latest start that an Alertmanager tells of. `last` are the alerts of the answer before.
///
/// Behind a balancer each request may reach another peer, and one that has restarted has forgotten its alerts.
async fn ask(
    cluster: &kube::Client,
    gate: &AlertmanagerGate,
    last: Option<Vec<Alert>>,
) -> Result<(Vec<Alert>, Option<Time>), String> {
    let access = match &gate.secret_name {
        Some(name) => Access::read(cluster, name).await?,
        None => Access::default(),
    };
    let get = async |path: String| {
        let request = access.request(Method::GET, format!("{}/api/v2/{path}", gate.url))?.timeout(TIMEOUT);
        let response = request.send().await.map_err(|error| describe(&error))?;
        if !response.status().is_success() {
            return Err(describe_status(response.status()));
        }
        let body = Some(read_body(response, LONGEST_ANSWER).await?).filter(|body| body.len() <= LONGEST_ANSWER);
        body.ok_or_else(|| "its answer is longer than 8 MiB; narrow the matchers".to_owned())
    };
    let query: Vec<String> = gates::query(gate)
        .iter()
        .map(|(key, value)| format!("{key}={}", utf8_percent_encode(value, NON_ALPHANUMERIC)))
        .collect();
    let read = async || gates::read_alerts(&get(format!("alerts?{}", query.join("&"))).await?);
    let mut alerts = read().await?;
    let more = if gates::has_all(&alerts, last.as_deref()) { 0 } else { SAMPLES };
    for said in join_all((0..more).map(|_| read())).await {
        gates::add_missing(&mut alerts, said?);
    }
    // Asked second, so that a restart between the two counts. A proxy may serve nothing but the alerts.
    let statuses = join_all((0..=more).map(|_| get("status".into()))).await;
    Ok((alerts, statuses.iter().flatten().filter_map(|body| gates::read_start(body)).max()))
}
