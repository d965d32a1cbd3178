//! The text of `/metrics`. Gauges are worked out afresh from the index, and labelled only by the names of windows.

use maint_core::{
    machine::{RunState, WINDOW},
    names::FAIL_OPEN_ANNOTATION,
    resources::{CAN_REPLAY, ENFORCED},
};
use prometheus_client::{
    encoding::text::encode,
    metrics::{family::Family, gauge::Gauge},
    registry::Registry,
};

use crate::{clock, credentials::ServedCertificate, index::SharedIndex, metrics::METRICS};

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
        for found in [ENFORCED, CAN_REPLAY].into_iter().filter_map(|kind| window.condition(kind)) {
            condition(&[name, ("condition", &found.type_)], (found.status == "True").into());
        }
    }
    let queued =
        index.runs.unfinished().filter(|entry| entry.deleted_at.is_none() && entry.run.state() == RunState::Queued);
    age(&[], queued.map(|entry| (now - entry.run.spec.queued_at).num_seconds()).max().unwrap_or(0));
    overrides(&[], index.overrides.values().filter(|found| now < found.spec.until).count() as i64);
    let configuration = shared.configuration.borrow().clone();
    let annotations = configuration.as_ref().and_then(|found| found.metadata.annotations.as_ref());
    fail_open(&[], annotations.is_some_and(|all| all.contains_key(FAIL_OPEN_ANNOTATION)).into());
    certificate.expiry().inspect(|seconds| expiry(&[], *seconds));
    drop(index);

    let mut text = String::new();
    encode(&mut text, &registry).map(|()| text).unwrap_or_default()
}
