//! The plugin picks the cluster and the user that real kubectl picks.

use std::{
    fs,
    io::{
        BufRead, BufReader, Write, {self},
    },
    net::{TcpListener, TcpStream},
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    thread,
};

use maint_tests::{Cluster, Shell, free_port, merged};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::exits;

/// A folder of kubeconfigs for the shared cluster.
struct Files(TempDir);

impl Files {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn write(&self, name: &str, text: impl ToString) -> String {
        let path = self.0.path().join(name);
        fs::write(&path, text.to_string()).unwrap();
        path.display().to_string()
    }

    /// `user`'s kubeconfig with `changes`.
    fn of(&self, user: &str, name: &str, changes: &Value) -> String {
        self.write(name, merged(kubeconfig(user), changes))
    }
}

fn kubeconfig(user: &str) -> Value {
    serde_json::from_str(&fs::read_to_string(Cluster::shared().kubeconfig(user)).unwrap()).unwrap()
}

fn token(user: &str) -> String {
    kubeconfig(user)["users"][0]["user"]["token"].as_str().unwrap().to_owned()
}

/// The list of clusters, with `changes` to the only one.
fn clusters(changes: &Value) -> Value {
    json!({"clusters": [merged(kubeconfig("alice")["clusters"][0].clone(), &json!({"cluster": changes}))]})
}

fn shell(files: &[&str]) -> Shell {
    Cluster::shared().shell.with("KUBECONFIG", files.join(":"))
}

/// Asserts that both act as `user` in `namespace`. Nobody here may list runs, and the refusal names both.
#[track_caller]
fn both_are(shell: &Shell, flags: &str, user: &str, namespace: &str) {
    let refusal = format!(
        r#"User "{user}" cannot list resource "maintenanceruns" in API group "kubemaint.dev" in the namespace "{namespace}""#
    );
    shell.run(&format!("kubectl get maintenanceruns {flags}")).fails(&refusal);
    exits(shell.run(&format!("kubectl maint run list {flags}")), 3, &refusal);
}

#[track_caller]
fn both_refuse(shell: &Shell, flags: &str, code: i32, text: &str) {
    shell.run(&format!("kubectl get maintenancewindows {flags}")).fails(text);
    exits(shell.run(&format!("kubectl maint window list {flags}")), code, text);
}

#[test]
fn a_missing_file_in_the_list_is_skipped_but_a_named_one_is_an_error() {
    let files = Files::new();
    let shell = shell(&["/no/such/file", &files.of("alice", "alice", &json!({}))]);
    both_are(&shell, "", "alice", "default");
    both_refuse(&shell, "--kubeconfig /no/such/file", 2, "/no/such/file");
}

#[test]
fn the_first_file_wins_but_not_with_an_empty_current_context() {
    let files = Files::new();
    let first = json!({"current-context": "", "users": [{"name": "user", "user": {"token": token("bob")}}]});
    let contexts = json!({
        "contexts": [{"name": "local", "context": {"cluster": "local", "user": "user", "namespace": "second"}}],
    });
    both_are(&shell(&[&files.write("first", first), &files.of("alice", "second", &contexts)]), "", "bob", "second");
}

#[test]
fn an_unknown_user_context_or_cluster_is_an_error() {
    let shell = Cluster::shared().shell_of("alice");
    both_refuse(&shell, "--user nobody", 2, r#""nobody" does not exist"#);
    both_refuse(&shell, "--context elsewhere", 2, "elsewhere");
    both_refuse(&shell, "--cluster elsewhere", 2, "elsewhere");
}

#[test]
fn a_broken_kubeconfig_is_an_error_even_in_a_pod_and_its_token_is_not_shown() {
    let files = Files::new();
    let broken = files.write("broken", "users:\n- name: a\n  user: {token: hunter2\nclusters: 3\n");
    let port = Cluster::shared().server.rsplit(':').next().unwrap();
    let shell = shell(&[&broken]).with("KUBERNETES_SERVICE_HOST", "127.0.0.1").with("KUBERNETES_SERVICE_PORT", port);
    both_refuse(&shell, "", 2, &broken);
    assert!(!shell.run("kubectl maint status").fails(&broken).contains("hunter2"));
}

#[test]
fn flags_override_the_kubeconfig_or_stand_in_for_it() {
    let (cluster, files) = (Cluster::shared(), Files::new());
    both_are(
        &cluster.shell,
        "--as carol --as-group a --as-group b --as-uid 7 -n other --request-timeout 20",
        "carol",
        "other",
    );
    both_are(&cluster.shell, &format!("--token {}", token("bob")), "bob", "default");
    both_refuse(&cluster.shell, "--tls-server-name wrong.test", 3, "wrong.test");
    let (nothing, authority) = (shell(&[&files.write("empty", "")]), cluster.folder.join("server.crt"));
    let flags = format!("--server {} --token {}", cluster.server, token("alice"));
    both_are(&nothing, &format!("{flags} --certificate-authority {}", authority.display()), "alice", "default");
    both_are(&nothing, &format!("{flags} --insecure-skip-tls-verify"), "alice", "default");
    both_refuse(&nothing, &flags, 3, "signed by");
}

#[test]
fn a_credential_plugin_runs_once() {
    let files = Files::new();
    let credential = json!({
        "apiVersion": "client.authentication.k8s.io/v1",
        "kind": "ExecCredential",
        "status": {"token": token("bob")},
    });
    let calls = files.write("calls", "");
    let script = files.write("login", format!("echo >> {calls}\necho '{credential}'\n"));
    let exec = |command: &str| {
        let exec = json!({
            "apiVersion": credential["apiVersion"], "command": command, "args": [script], "interactiveMode": "Never",
            "installHint": "ask the platform team",
        });
        shell(&[&files.of("alice", "config", &json!({"users": [{"name": "user", "user": {"exec": exec}}]}))])
    };
    exec("sh").run("kubectl maint window list").ok();
    assert_eq!(fs::read_to_string(&calls).unwrap().lines().count(), 1);
    both_are(&exec("sh"), "", "bob", "default");
    both_refuse(&exec("no-such-login"), "", 3, "ask the platform team");
}

/// Serves on loopback. `answer` gets each connection after the head of its first request.
fn listen(answer: impl Fn(TcpStream) + Send + Sync + 'static) -> (u16, Arc<AtomicUsize>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (port, requests, answer) =
        (listener.local_addr().unwrap().port(), Arc::<AtomicUsize>::default(), Arc::new(answer));
    let counter = requests.clone();
    thread::spawn(move || {
        for client in listener.incoming().map_while(Result::ok) {
            let (counter, answer) = (counter.clone(), answer.clone());
            thread::spawn(move || {
                BufReader::new(&client)
                    .lines()
                    .map_while(Result::ok)
                    .take_while(|line| !line.is_empty())
                    .for_each(drop);
                counter.fetch_add(1, Ordering::SeqCst);
                answer(client);
            });
        }
    });
    (port, requests)
}

#[test]
fn the_kubeconfigs_proxy_is_always_used_and_the_environments_never_for_loopback() {
    let (cluster, files) = (Cluster::shared(), Files::new());
    let (port, tunnels) = listen(|mut client| {
        let mut server = TcpStream::connect(cluster.server.trim_start_matches("https://")).unwrap();
        client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
        let (mut from, mut to) = (client.try_clone().unwrap(), server.try_clone().unwrap());
        thread::spawn(move || io::copy(&mut from, &mut to));
        drop(io::copy(&mut server, &mut client));
    });
    let proxied = files.of("alice", "proxied", &clusters(&json!({"proxy-url": format!("http://127.0.0.1:{port}")})));
    for line in ["kubectl get maintenancewindows", "kubectl maint window list"] {
        let before = tunnels.load(Ordering::SeqCst);
        shell(&[&proxied]).with("NO_PROXY", "127.0.0.1").run(line).ok();
        assert!(tunnels.load(Ordering::SeqCst) > before, "{line} went past the proxy");
    }
    let dead = format!("http://127.0.0.1:{}", free_port());
    both_are(
        &cluster.shell_of("alice").with("HTTPS_PROXY", dead).with("NO_PROXY", "").with("no_proxy", ""),
        "",
        "alice",
        "default",
    );
}

#[test]
fn a_cluster_that_is_away_is_given_up_on_as_soon_as_kubectl_does() {
    let files = Files::new();
    let at = |server: String| shell(&[&files.of("alice", "away", &clusters(&json!({"server": server})))]);
    let closed = format!("https://127.0.0.1:{}", free_port());
    both_refuse(&at(closed.clone()), "", 3, "refused");
    assert_eq!(
        at(closed.clone()).run("kubectl maint status").stderr,
        format!("error: cannot reach the cluster at {closed}: Connection refused\n")
    );

    // A load balancer with nothing behind it.
    let (port, requests) = listen(|mut client| {
        drop(client.write_all(b"HTTP/1.1 503 Unavailable\r\nconnection: close\r\n\r\nno upstream"))
    });
    let balancer = at(format!("http://127.0.0.1:{port}"));
    exits(balancer.run("kubectl maint window list"), 3, "no upstream");
    assert_eq!(requests.load(Ordering::SeqCst), 3);
    balancer.run("kubectl get maintenancewindows").fails("unable to handle the request");

    let (port, _) = listen(|mut client| drop(io::copy(&mut client, &mut io::sink())));
    let mute = at(format!("http://127.0.0.1:{port}"));
    exits(mute.run("kubectl maint window list --request-timeout 300ms"), 3, "no answer within 300ms");
    mute.run("kubectl get maintenancewindows --request-timeout 300ms").fails("exceeded");
}

#[test]
fn the_servers_warnings_are_shown() {
    let cluster = Cluster::shared();
    let rule = json!({"group": "apps", "resource": "deployments", "fields": ["spec.tempalte"]});
    cluster.set_window("plugin-warned", &json!({"match": {"namespaces": ["plugin-warned"], "resources": [rule]}}));
    let of_kubectl = cluster
        .shell
        .run(r#"kubectl patch mw plugin-warned --type merge -p '{"spec": {"closeBuffer": "1m"}}'"#)
        .warns("tempalte");
    cluster.shell.run("kubectl maint window set plugin-warned --close-buffer 2m").warns(&of_kubectl);
}

#[test]
fn a_credential_plugin_that_kuberc_forbids_is_not_run() {
    let files = Files::new();
    let trace = files.0.path().join("trace");
    let exec = json!({"apiVersion": "client.authentication.k8s.io/v1", "command": "touch", "args": [trace], "interactiveMode": "Never"});
    let config = files.of("alice", "exec", &json!({"users": [{"name": "user", "user": {"exec": exec}}]}));
    let kuberc = |policy: &str| {
        files.write(
            "kuberc",
            format!("apiVersion: kubectl.config.k8s.io/v1beta1\nkind: Preference\ncredentialPluginPolicy: {policy}"),
        )
    };
    let list = |policy: &str| shell(&[&config]).with("KUBERC", kuberc(policy)).run("kubectl-maint window list");
    exits(list("DenyAll"), 2, r#"the credential plugin "touch" is not allowed"#);
    assert!(!trace.exists());
    assert!(list("AllowAll").code != 0 && trace.exists());
}
