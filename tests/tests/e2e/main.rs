//! The product against a real kube-apiserver, with real kubectl. One binary, so that tests can share a cluster.

// Tests start in the order of their names. This one takes the longest, and mostly waits.
mod a_whole_night;
mod callers;
mod chaos;
mod chart;
mod conditions;
mod controllers;
mod crowds;
mod dashboard;
mod defaults;
mod documents;
mod first_week;
mod gitops;
mod guards;
mod helm;
mod hostile;
mod named_authors;
mod operating;
mod overrides;
mod pacing;
mod plugin;
mod presets;
mod queue;
mod registration;
mod releases;
mod replays;
mod requests;
mod story;
#[path = "../syncs/mod.rs"]
mod syncs;
mod teams;
mod terraform;
mod trust;
mod unattended;
