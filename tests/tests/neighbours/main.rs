//! The product beside the real controllers of other projects, which `make test-neighbours` takes from the folder
//! `MAINT_NEIGHBOURS`. Each runs on loopback, under a service account of its usual name.

mod argo_cd;
mod brupop;
mod commits;
mod controllers;
mod external_dns;
mod flux;
mod night;
mod recording;
#[path = "../syncs/mod.rs"]
mod syncs;

use std::process::Command;

use maint_tests::{Cluster, Process, neighbour};
use serde_json::json;

/// Makes an account that may do anything, and gives the command that runs `program` under it.
fn command_as(cluster: &Cluster, namespace: &str, account: &str, program: &str) -> Command {
    let home = format!("/api/v1/namespaces/{namespace}");
    cluster.api.must(
        "PATCH",
        &format!("{home}?fieldManager=harness&force=true"),
        &json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}}),
    );
    cluster.api.must("POST", &format!("{home}/serviceaccounts"), &json!({"metadata": {"name": account}}));
    let binding =
        format!("clusterrolebinding {account} --clusterrole cluster-admin --serviceaccount {namespace}:{account}");
    cluster.shell.run(&format!("kubectl create {binding}")).ok();
    let kubeconfig = cluster.sign_in(namespace, account);
    cluster.shell_of(account).run(&format!("kubectl config set-context --current --namespace {namespace}")).ok();
    let mut command = Command::new(neighbour(program));
    command.env("KUBECONFIG", kubeconfig).env("HOME", &cluster.folder).env("TMPDIR", &cluster.folder);
    command
}

fn start(cluster: &Cluster, name: &str, command: &mut Command, flags: &str) -> Process {
    command.args(flags.split_whitespace()).current_dir(&cluster.folder);
    Process::start(command, &cluster.folder.join(format!("{name}.log")))
}
