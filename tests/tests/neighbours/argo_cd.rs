//! Argo CD's application controller and repo-server, on Git repositories in folders.

use std::{path::PathBuf, process::Command, sync::OnceLock, time::Duration};

use maint_tests::{Cluster, Process, Team, eventually, free_port, holds_for, merged, neighbour};
use serde_json::{Value, json};

use crate::{
    command_as,
    commits::{
        Deployer, await_blocked, await_version, begin, objects, play_all, presets, versions, whole_version, write_files,
    },
    recording, start,
};

const ACCOUNT: &str = "argocd-application-controller";
const APPLICATIONS: &str = "/apis/argoproj.io/v1alpha1/namespaces/argocd/applications";
const REFRESH: &str = "argocd.argoproj.io/refresh";

fn cluster() -> &'static Cluster {
    static RUNNING: OnceLock<(Cluster, [Process; 3])> = OnceLock::new();
    &RUNNING.get_or_init(start_argo_cd).0
}

fn start_argo_cd() -> (Cluster, [Process; 3]) {
    let cluster = Cluster::start("argo-cd");
    ["argo-cd", "appproject-crd"].iter().for_each(|name| cluster.define_neighbours(name));
    let mut controller = command_as(&cluster, "argocd", ACCOUNT, "argocd");
    let metadata = |name: &str| json!({"name": name, "labels": {"app.kubernetes.io/part-of": "argocd"}});
    let anything = json!([{"group": "*", "kind": "*", "server": "*", "namespace": "*"}]);
    let project = json!({"sourceRepos": ["*"], "destinations": anything, "clusterResourceWhitelist": anything});
    let items = json!([
        {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata("argocd-cm")},
        {"apiVersion": "v1", "kind": "Secret", "metadata": metadata("argocd-secret"), "stringData": {"server.secretkey": "test"}},
        {"apiVersion": "argoproj.io/v1alpha1", "kind": "AppProject", "metadata": metadata("default"), "spec": project},
    ]);
    cluster
        .shell
        .feed(
            "kubectl create -n argocd --validate=false -f -",
            json!({"apiVersion": "v1", "kind": "List", "items": items}),
        )
        .ok();

    let [redis, repositories, metrics, more_metrics] = [(); 4].map(|()| free_port());
    let flags = format!("--bind 127.0.0.1 --port {redis} --appendonly no");
    let cache = start(&cluster, "redis", &mut Command::new(neighbour("redis-server")), &flags);
    let mut server = Command::new(neighbour("argocd"));
    let script = neighbour("git-verify-wrapper.sh");
    server
        .env("PATH", format!("{}:{}", script.parent().unwrap().display(), std::env::var("PATH").unwrap()))
        .env("ARGOCD_BINARY_NAME", "argocd-repo-server")
        .env("ARGOCD_GPG_ENABLED", "false")
        .env("TMPDIR", &cluster.folder);
    let flags = format!(
        "--address 127.0.0.1 --port {repositories} --metrics-address 127.0.0.1 --metrics-port {metrics} --disable-tls
         --redis 127.0.0.1:{redis} --client-ca-path="
    );
    let mut server = start(&cluster, "repo-server", &mut server, &flags);
    eventually("the repo-server", || {
        assert!(server.ended().is_none(), "{}", server.log());
        std::net::TcpStream::connect(("127.0.0.1", repositories)).ok()
    });
    controller.env("ARGOCD_BINARY_NAME", ACCOUNT).env("ARGOCD_FAKE_IN_CLUSTER", "true");
    // It looks by itself too seldom to pass a test, so only a wake-up can.
    let flags = format!(
        "--repo-server 127.0.0.1:{repositories} --repo-server-plaintext --redis 127.0.0.1:{redis} --app-resync 3600
         --metrics-port {more_metrics} --repo-server-client-cert-path= --repo-server-client-cert-key-path="
    );
    let controller = start(&cluster, ACCOUNT, &mut controller, &flags);
    (cluster, [cache, server, controller])
}

struct Application {
    path: String,
    repository: PathBuf,
}

impl Application {
    fn new(team: &Team, changes: &Value) -> Self {
        let repository = cluster().folder.join("git").join(&team.name);
        let application = Self { path: format!("{APPLICATIONS}/{}", team.name), repository };
        write_files(&application.repository, &[]);
        application.git("init --initial-branch main");
        application.git("commit --allow-empty --message start");
        let spec = json!({
            "project": "default",
            "source": {"repoURL": format!("file://{}", application.repository.display()), "path": ".", "targetRevision": "main"},
            "destination": {"server": "https://kubernetes.default.svc", "namespace": team.name},
            "syncPolicy": {"automated": {"prune": true}},
        });
        let object = json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "Application", "metadata": {"name": team.name}, "spec": spec});
        cluster().api.must("POST", APPLICATIONS, &merged(object, changes));
        application
    }

    fn git(&self, arguments: &str) -> String {
        let author = "-c user.name=test -c user.email=test@example.com";
        cluster().shell.run(&format!("git -C '{}' {author} {arguments}", self.repository.display())).ok()
    }

    fn live(&self) -> Value {
        cluster().api.get(&self.path)
    }
}

impl Deployer for Application {
    fn push(&self, objects: &[Value]) {
        write_files(&self.repository, objects);
        self.git("add .");
        self.git("commit --allow-empty --message change");
        // A request to refresh is lost if it comes during another.
        let head = self.git("rev-parse HEAD");
        eventually("Argo CD to see the commit", || {
            let live = self.live();
            let has_seen = live["status"]["sync"]["revision"] == head.trim();
            if !has_seen && live["metadata"]["annotations"][REFRESH].is_null() {
                cluster().api.must("PATCH", &self.path, &json!({"metadata": {"annotations": {REFRESH: "normal"}}}));
            }
            has_seen.then_some(())
        });
    }

    fn rest(&self) -> Option<String> {
        let live = self.live();
        let is_busy = live["operation"].is_object() || live["status"]["operationState"]["phase"] == "Running";
        live["metadata"]["resourceVersion"].as_str().filter(|_| !is_busy).map(str::to_owned)
    }
}

fn deployed(name: &str, changes: &Value) -> (Team<'static>, Application) {
    let team = Team::on(cluster(), name);
    let application = Application::new(&team, changes);
    begin(&team, &application);
    (team, application)
}

#[test]
fn at_rest_the_namespace_holds_one_whole_commit() {
    let variants = [
        json!({}),
        json!({"spec": {"destination": {"namespace": null}}}),
        json!({"spec": {"syncPolicy": {"automated": {"selfHeal": true}, "syncOptions": ["ServerSideApply=true"]}}}),
        json!({"metadata": {"annotations": {"argocd.argoproj.io/manifest-generate-paths": "."}}}),
        json!({}),
    ];
    play_all(cluster(), "argo", |team, seed| Application::new(team, &variants[seed as usize % variants.len()]));
}

#[test]
fn a_sync_that_has_begun_finishes_under_a_freeze_which_names_it() {
    let (team, application) = deployed("argo-finishing", &json!({}));
    let first = recording::writes(&team, ACCOUNT);
    team.open_with(&presets());
    team.cluster.kubelet.hold(&team.name);
    application.push(&objects(&team.name, 2));
    eventually("the first wave", || (team.image("web") == "app:2").then_some(()));
    let frozen = team.cluster.shell.run("kubectl maint freeze argo-finishing --reason incident");
    assert!(format!("{frozen:?}").contains("Application argocd/argo-finishing"), "{frozen:#?}");
    assert_eq!(team.image("worker"), "app:1");
    team.cluster.kubelet.release(&team.name);
    await_version(&team, &application, 2);
    recording::keep(&team, "argo-cd", &first, &recording::writes(&team, ACCOUNT)[first.len()..]);

    // The next commit is held, and leaves no record once it is reverted.
    application.push(&objects(&team.name, 3));
    let run = await_blocked(&team);
    assert_eq!(whole_version(&team, &application), Some(2));
    application.push(&objects(&team.name, 2));
    eventually("the record to end", || (team.run(&run)["status"]["state"] != "Blocked").then_some(()));
}

#[test]
fn a_sync_that_was_cut_and_has_given_up_is_started_again() {
    let (team, application) = deployed("argo-cut", &json!({"spec": {"syncPolicy": {"retry": {"limit": 0}}}}));
    team.cluster.kubelet.hold(&team.name);
    application.push(&objects(&team.name, 2));
    eventually("the first wave", || (team.image("web") == "app:2").then_some(()));
    // This window did not see it begin.
    team.close_with(&presets());
    team.cluster.kubelet.release(&team.name);
    eventually("it to give up", || (application.live()["status"]["operationState"]["phase"] == "Failed").then_some(()));
    team.open();
    eventually("the rest", || (versions(&team) == [2; 4]).then_some(()));
}

#[test]
fn an_application_is_deleted_with_all_its_objects_or_not_at_all() {
    let finalizers = json!({"metadata": {"finalizers": ["resources-finalizer.argocd.argoproj.io"]}});
    let (team, application) = deployed("argo-deleted", &finalizers);
    team.close_with(&presets());
    let delete = || team.cluster.shell.run("kubectl delete application argo-deleted -n argocd --wait=false");
    delete().fails("The Application and its objects are all still there");
    holds_for(Duration::from_secs(2), "everything stays", || versions(&team) == [1; 4]);
    team.open();
    delete().ok();
    team.close_with(&presets());
    eventually("everything to go", || (application.live().is_null() && versions(&team).is_empty()).then_some(()));
}

#[test]
fn a_supervised_sync_that_fails_is_one_run_and_the_way_back_is_let_in() {
    let (team, application) = deployed("argo-failing", &json!({"spec": {"syncPolicy": {"retry": {"limit": 0}}}}));
    let good = application.git("rev-parse HEAD");
    let spec = merged(presets(), &json!({"allowRollbacksFor": "1h", "queue": {"superviseDirectChanges": true}}));
    team.open_with(&spec);
    let mut files = objects(&team.name, 2);
    files[2]["spec"]["progressDeadlineSeconds"] = 2.into();
    files[2]["spec"]["template"]["spec"]["containers"][0]["image"] = "broken".into();
    application.push(&files);
    let run = eventually("the run", || team.runs().pop());
    team.await_run(run["metadata"]["name"].as_str().unwrap(), "Failed");
    assert!(team.runs().len() == 1 && run["spec"]["tool"]["undoCommand"].to_string().contains(good.trim()), "{run:#}");
    eventually("the sync to end", || application.rest());

    team.close_with(&spec);
    let sync = json!({"operation": {"sync": {"revision": good.trim(), "prune": true}}});
    team.cluster.api.must("PATCH", &application.path, &sync);
    eventually("the old version", || (versions(&team) == [1; 4]).then_some(()));
}
