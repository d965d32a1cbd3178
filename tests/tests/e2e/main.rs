//! The product against a real kube-apiserver, with real kubectl. One binary, so that tests can share a cluster.

mod chaos;
mod chart;
mod conditions;
mod documents;
mod guards;
mod helm;
mod operating;
mod overrides;
mod pacing;
mod plugin;
mod presets;
mod queue;
mod registration;
mod replays;
mod story;
mod trust;
