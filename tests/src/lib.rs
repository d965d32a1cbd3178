//! A real control plane on loopback with the product installed, for the tests, the demo and the benchmarks.
//!
//! Everything here panics with a message when it fails, as a test should.

mod alertmanager;
mod api;
mod cluster;
mod command;
mod control_plane;
pub mod forgery;
mod identity;
mod inbox;
mod kubelet;
mod neighbour;
mod process;
mod server;
mod team;
mod tools;
mod webhook;
mod wire;

pub use alertmanager::Alertmanager;
pub use api::Api;
pub use cluster::Cluster;
pub use command::{Output, Shell};
pub use control_plane::{ControlPlane, Setup};
pub use identity::Identity;
pub use inbox::{Delivery, Inbox};
pub use kubelet::Kubelet;
pub use neighbour::{Neighbour, Reply};
pub use process::{Process, eventually, eventually_within, free_port, holds_for};
pub use server::Server;
pub use team::{Team, deployment, merged};
pub use tools::{built, neighbour, repository, tools};
pub use webhook::Webhook;
pub use wire::Wire;
