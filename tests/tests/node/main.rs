//! The shipped image and manifests in real pods, reached through their Service. `make test-node` runs this inside
//! `scripts/real-node`.

mod availability;
mod bodies;
mod exhaustion;
mod health;
mod hooks;
mod installing;
mod node;
mod planning;
mod releases;
mod replica;
mod rollouts;
mod supervision;
mod traffic;
mod upgrading;
