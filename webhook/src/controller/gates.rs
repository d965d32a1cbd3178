//! Asks each gate every few seconds, and puts its answer in the index.

use std::{
    collections::{HashMap, HashSet},
    time::Duration,
};

use http::Method;
use maint_core::{
    api::AlertmanagerGate,
    index::gates::{
        ASK_EVERY, Alert, Answer, {self},
    },
    time::Time,
};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use tokio::{task::JoinSet, time::Instant};

use super::outbound::{Access, describe, describe_status, read_body};
use crate::{clock::now, metrics::Failure, store::Store};

const TIMEOUT: Duration = Duration::from_secs(4);
const LONGEST_ANSWER: usize = 8 << 20;
/// However often windows are edited, no gate is asked more often than this.
const SHORTEST_PAUSE: Duration = Duration::from_millis(50);

pub async fn run(store: Store) -> anyhow::Result<()> {
    store.index.write(|index| index.retain_gates(|_| false));
    let mut asking: HashSet<AlertmanagerGate> = HashSet::new();
    let mut requests = JoinSet::new();
    // For each gate, the earliest start of its Alertmanager that is known.
    let mut known_since: HashMap<AlertmanagerGate, Time> = gates::doubted(&store.index.read().windows);
    loop {
        let at = now();
        let (windows_version, wanted) = {
            let index = store.index.read();
            (index.windows.cluster_version(), gates::to_ask(index.windows.catalog(), at))
        };
        if store.index.read().gates.keys().any(|gate| !wanted.contains_key(gate)) {
            store.index.write(|index| index.retain_gates(|gate| wanted.contains_key(gate)));
        }
        known_since.retain(|gate, _| wanted.contains_key(gate));
        let mut wake_at = at + ASK_EVERY;
        for (gate, good_until) in wanted {
            let due = store.index.read().gates.get(&gate).and_then(|answer| answer.renew_at(windows_version, at));
            if let Some(due) = due {
                wake_at = wake_at.min(due);
            } else if asking.insert(gate.clone()) {
                let cluster = store.client.clone();
                requests.spawn(async move {
                    let answer = Answer { asked_at: at, good_until, windows_version, alerts: Ok(Vec::new()) };
                    (ask(&cluster, &gate).await, gate, answer)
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
                    let Some(started) = started else { return Ok(alerts) };
                    let known = *known_since.entry(gate.clone()).or_insert(started);
                    gates::restart_problem(started, known, now()).map_or(Ok(alerts), Err)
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

/// Gives the alerts, and when the Alertmanager was started if it says so.
async fn ask(cluster: &kube::Client, gate: &AlertmanagerGate) -> Result<(Vec<Alert>, Option<Time>), String> {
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
    let alerts = gates::read_alerts(&get(format!("alerts?{}", query.join("&"))).await?)?;
    // Asked second, so that a restart between the two counts. A proxy may serve nothing but the alerts.
    Ok((alerts, get("status".into()).await.ok().and_then(|body| gates::read_start(&body))))
}
