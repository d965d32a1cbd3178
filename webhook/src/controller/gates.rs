//! Asks each gate every few seconds, and puts its answer in the index.

use std::{collections::HashSet, time::Duration};

use maint_core::{
    queue::gates::{self, ASK_EVERY, Alert, Answer},
    resources::AlertmanagerGate,
};
use tokio::{task::JoinSet, time::Instant};

use super::outbound::{Access, describe, describe_status};
use crate::{api::segment, clock::now, metrics::Failure, store::Store};

const TIMEOUT: Duration = Duration::from_secs(4);
const LONGEST_ANSWER: usize = 8 << 20;
/// However often windows are edited, no gate is asked more often than this.
const SHORTEST_PAUSE: Duration = Duration::from_millis(50);

pub async fn run(store: Store) -> anyhow::Result<()> {
    store.index.write(|index| index.retain_gates(|_| false));
    let mut asking: HashSet<AlertmanagerGate> = HashSet::new();
    let mut requests = JoinSet::new();
    loop {
        let at = now();
        let (windows_version, wanted) = {
            let index = store.index.read();
            (index.windows.cluster_version(), gates::to_ask(index.windows.catalog(), at))
        };
        if store.index.read().gates.keys().any(|gate| !wanted.contains_key(gate)) {
            store.index.write(|index| index.retain_gates(|gate| wanted.contains_key(gate)));
        }
        let mut wake_at = at + ASK_EVERY;
        for (gate, good_until) in wanted {
            let due = store.index.read().gates.get(&gate).and_then(|answer| answer.renew_at(windows_version, at));
            if let Some(due) = due {
                wake_at = wake_at.min(due);
            } else if asking.insert(gate.clone()) {
                let cluster = store.client.clone();
                requests.spawn(async move {
                    let alerts = ask(&cluster, &gate).await;
                    (gate, Answer { asked_at: at, good_until, windows_version, alerts })
                });
            }
        }
        let deadline = Instant::now() + (wake_at - at).to_std().unwrap_or_default();
        tokio::select! {
            _ = store.index.wait(deadline, |index| (index.windows.cluster_version() != windows_version).then_some(())) => {
                tokio::time::sleep(SHORTEST_PAUSE).await;
            }
            Some(answered) = requests.join_next() => {
                let (gate, answer) = answered?;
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

async fn ask(cluster: &kube::Client, gate: &AlertmanagerGate) -> Result<Vec<Alert>, String> {
    let access = match &gate.secret_name {
        Some(name) => Access::read(cluster, name).await?,
        None => Access::default(),
    };
    let query: Vec<String> =
        gates::query(gate).iter().map(|(key, value)| format!("{key}={}", segment(value))).collect();
    let mut request = access.client()?.get(format!("{}/api/v2/alerts?{}", gate.url, query.join("&"))).timeout(TIMEOUT);
    if let Some(token) = &access.token {
        request = request.bearer_auth(token);
    }
    let mut response = request.send().await.map_err(|error| describe(&error))?;
    if !response.status().is_success() {
        return Err(describe_status(response.status()));
    }
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(|error| describe(&error))? {
        body.extend_from_slice(&chunk);
        if body.len() > LONGEST_ANSWER {
            return Err("its answer is longer than 8 MiB; narrow the matchers".into());
        }
    }
    gates::read_alerts(&body)
}
