//! The text of `/metrics`. Gauges are worked out afresh from the index, and labelled only by the names of windows and
//! namespaces.

use std::collections::BTreeMap;

use chrono::TimeDelta;
use maint_core::{
    api::{CAN_NOTIFY, CAN_REPLAY, ENFORCED, GATES_REACHABLE, RecordSpec},
    machine::{RunState, WINDOW},
    names::FAIL_OPEN_ANNOTATION,
};
use prometheus_client::{
    encoding::text::encode,
    metrics::{family::Family, gauge::Gauge},
    registry::Registry,
};

use crate::{clock, credentials::ServedCertificate, index::SharedIndex, metrics::METRICS};

const RECENT: TimeDelta = TimeDelta::hours(1);

type Gauges = Family<Vec<(&'static str, String)>, Gauge>;

pub fn scrape(shared: &SharedIndex, certificate: &ServedCertificate) -> String {
    let mut registry = Registry::with_prefix("maint");
    METRICS.register(&mut registry);
    let mut family = |name, help| {
        let gauges = Gauges::default();
        registry.register(name, help, gauges.clone());
        move |labels: &[(&'static str, &str)], value: i64| {
            gauges.get_or_create(&labels.iter().map(|(name, text)| (*name, (*text).to_owned())).collect()).set(value);
        }
    };
    let state = family("window_state", "1 for the state that the window is in");
    let open = family("window_open", "Whether the window admits changes");
    let next_open = family("window_next_open_timestamp_seconds", "When the window next opens");
    let next_close = family("window_next_close_timestamp_seconds", "When the window next closes");
    let condition = family("window_condition", "Whether a condition of the window is True");
    let depth = family("queue_depth", "Runs that wait for the window");
    let age = family("queue_oldest_age_seconds", "How long the first of the queued runs has waited");
    let gated = family("window_gated", "Whether a gate of the window has a firing alert, or cannot be asked");
    let not_applied =
        family("recent_runs_not_applied", "Runs that ended Failed, Conflicted or Expired in the last hour");
    let outcomes = family("runs_ended_last_day", "Runs that have ended in the last 24 hours");
    let failed_rollbacks = family("recent_failed_rollbacks", "Runs whose rollback failed in the last hour");
    let halted = family("namespace_halted", "1 while the window starts no run in the namespace");
    let overrides = family("overrides_active", "Overrides that have not ended");
    let fail_open = family("fail_open", "Whether failures of the webhook are being ignored");
    let current = family("cache_current", "Whether this replica's watches are recent enough to give verdicts");
    let clock_offset = family("clock_offset_milliseconds", "How far this node's clock is behind the API server's");
    let expiry = family("certificate_expiry_timestamp_seconds", "When the served certificate expires");

    current(&[], shared.is_fresh().into());
    clock_offset(&[], clock::offset().num_milliseconds());
    let index = shared.read();
    let now = clock::now();
    for (window, policy) in index.windows.iter() {
        let (name, outlook) = (("window", policy.name.as_str()), policy.outlook(now));
        let queued = window.status.as_ref().and_then(|status| status.queued).unwrap_or(0);
        let current = WINDOW.decide(&policy.facts(&window.pacing(), queued > 0, now)).state;
        state(&[name, ("state", &current.to_string())], 1);
        open(&[name], current.is_open().into());
        depth(&[name], queued.into());
        outlook.next_open.inspect(|time| next_open(&[name], time.timestamp()));
        outlook.next_close.inspect(|time| next_close(&[name], time.timestamp()));
        if let Some(gates) = window.status.as_ref().map(|status| &status.gates).filter(|gates| !gates.is_empty()) {
            gated(&[name], gates.iter().any(|gate| *gate != Default::default()).into());
        }
        for found in
            [ENFORCED, CAN_REPLAY, GATES_REACHABLE, CAN_NOTIFY].into_iter().filter_map(|kind| window.condition(kind))
        {
            condition(&[name, ("condition", &found.type_)], (found.status == "True").into());
        }
    }
    let queued =
        index.runs.unfinished().filter(|entry| entry.deleted_at.is_none() && entry.run.state() == RunState::Queued);
    age(&[], queued.map(|entry| (now - entry.run.spec.queued_at).num_seconds()).max().unwrap_or(0));
    // Prometheus gives the label `namespace` to the pod that it scrapes, so a run's has another name.
    let mut ended: BTreeMap<(&str, RunState), [i64; 2]> = BTreeMap::new();
    for run in index.runs.stored().filter(|run| run.progress().finished_at.is_some_and(|at| now - at < RECENT)) {
        if matches!(run.state(), RunState::Failed | RunState::Conflicted | RunState::Expired) {
            let [all, unreversed] = ended.entry((run.spec.target.home(), run.state())).or_default();
            *all += 1;
            *unreversed += i64::from(run.progress().rollback.as_ref().is_some_and(|rollback| rollback.failed));
        }
    }
    for ((namespace, state), [all, unreversed]) in ended {
        not_applied(&[("run_namespace", namespace), ("state", &state.to_string())], all);
        if unreversed > 0 {
            failed_rollbacks(&[("run_namespace", namespace)], unreversed);
        }
    }
    let mut of_day: BTreeMap<(&str, RunState), i64> = BTreeMap::new();
    for run in index.runs.stored().filter(|run| {
        !run.was_turned_back() && run.progress().finished_at.is_some_and(|at| now - at < TimeDelta::days(1))
    }) {
        *of_day.entry((run.spec.target.home(), run.state())).or_default() += 1;
    }
    of_day.into_iter().for_each(|((namespace, state), count)| {
        outcomes(&[("run_namespace", namespace), ("state", &state.to_string())], count)
    });
    for RecordSpec { window, namespace, .. } in index.records.iter().filter(|it| it.halt().is_some()).map(|it| &it.spec)
    {
        halted(&[("window", window), ("run_namespace", namespace)], 1);
    }
    overrides(&[], index.overrides.values().filter(|found| now < found.spec.until).count() as i64);
    let configuration = shared.registered.borrow().configuration.clone();
    let annotations = configuration.as_ref().and_then(|found| found.metadata.annotations.as_ref());
    fail_open(&[], annotations.is_some_and(|all| all.contains_key(FAIL_OPEN_ANNOTATION)).into());
    certificate.expiry().inspect(|seconds| expiry(&[], *seconds));
    drop(index);

    let mut text = String::new();
    encode(&mut text, &registry).map(|()| text).unwrap_or_default()
}
