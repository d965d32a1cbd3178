//! A release knows how its last try ended, and obeys or refuses the annotations of other tools.

use super::{hooks::helm_hook, pruning::named, *};

fn team_with_jobs(name: &str) -> Team<'static> {
    let team = Team::new(name);
    allow_jobs(&team, "create,patch,delete");
    apply(&team, "alice", "--name shop", &objects(1)).ok();
    team
}

fn send(team: &Team, version: u32, extra: &[Value]) -> Output {
    apply(team, "alice", "--name shop", &[&objects(version), extra].concat())
}

fn tries(team: &Team, job: &str) -> usize {
    alices_writes(team).iter().filter(|write| write.starts_with(&format!("create jobs/{job}"))).count()
}

#[test]
fn a_hook_runs_again_until_its_files_have_succeeded_and_when_only_it_changes() {
    let team = team_with_jobs("retry-hook");
    for count in 1..=2 {
        send(&team, 2, &[hook("smoke", "fails", "after")]).fails("job/smoke in retry-hook has failed");
        assert_eq!(tries(&team, "smoke"), count);
    }
    for (image, count) in [("succeeds", 3), ("succeeds", 3), ("succeeds:2", 4)] {
        send(&team, 2, &[hook("smoke", image, "after")]).ok();
        assert_eq!(tries(&team, "smoke"), count, "{image}");
    }
}

#[test]
fn a_release_is_an_install_until_its_hooks_have_succeeded_and_never_after_whatever_workloads_it_has() {
    let team = Team::new("retry-install");
    allow_jobs(&team, "create,patch,delete");
    let ship = |version: u32, image: &str| {
        let password = job("password", image, json!({"helm.sh/hook": "pre-install"}));
        apply(
            &team,
            "alice",
            "--name shop",
            &[objects(version).remove(3), password, helm_hook("migrate", "pre-upgrade", 0)],
        )
    };
    ship(1, "fails").fails("job/password in retry-install has failed");
    ship(1, "succeeds").ok();
    ship(2, "succeeds").ok();
    assert_eq!((tries(&team, "password"), tries(&team, "migrate")), (2, 1));
}

#[test]
fn a_workload_that_a_hook_has_stopped_is_started_again() {
    let cluster = maint_tests::Cluster::start("retry-scale");
    let team = Team::on(&cluster, "shop");
    allow_jobs(&team, "create,patch,delete");
    let web = |version: u32| merged(objects(version).remove(0), &json!({"spec": {"replicas": 2}}));
    apply(&team, "alice", "--name shop", &[web(1)]).ok();
    team.await_rollout("web");
    team.close();
    let run = queue(&team, &[web(2), hook("migrate", "succeeds", "before")]);
    cluster.kubelet.hold("shop");
    team.open();
    eventually("the hook", || (tries(&team, "migrate") == 1).then_some(()));
    team.admin("scale deploy/web --replicas 0").ok();
    cluster.kubelet.release("shop");
    team.await_run(&run, "Succeeded");
    assert_eq!((team.image("web").as_str(), &team.deployment("web")["spec"]["replicas"]), ("app:2", &json!(2)));
}

#[test]
fn hooks_that_are_to_go_on_success_go_and_sync_beside_helms_annotation_hides_nothing() {
    let team = team_with_jobs("retry-policies");
    let marks =
        json!({"helm.sh/hook": "pre-upgrade", "helm.sh/hook-delete-policy": "before-hook-creation, hook-succeeded"});
    let page = named(objects(1).remove(2), "maintenance-page", marks.clone());
    let migrate = job("migrate", "succeeds", merged(marks, &json!({"argocd.argoproj.io/hook": "Sync"})));
    send(&team, 2, &[page.clone(), migrate.clone()]).ok();
    team.close();
    let run = queue(&team, &[objects(3), vec![page, migrate]].concat());
    team.open();
    team.await_run(&run, "Succeeded");
    assert_eq!(tries(&team, "migrate"), 2);
    assert_eq!(alices_writes(&team).iter().filter(|it| *it == "delete services/maintenance-page").count(), 2);
    assert_eq!(team.admin("get jobs,services -o name").ok().trim(), "service/web");
}

#[test]
fn what_cannot_be_honoured_is_refused_by_name_before_a_write_and_a_stale_value_is_told() {
    let team = team_with_jobs("retry-refusals");
    let pod =
        json!({"apiVersion": "v1", "kind": "Pod", "spec": {"containers": [{"name": "app", "image": "succeeds"}]}});
    let before = alices_writes(&team).len();
    for (object, why) in [
        (
            job("a", "succeeds", json!({"argocd.argoproj.io/hook": "Sync"})),
            "argocd.argoproj.io/hook: Sync cannot be honoured",
        ),
        (job("a", "succeeds", json!({"argocd.argoproj.io/sync-wave": "-1"})), "sync-wave cannot be honoured"),
        (helm_hook("a", "pre-upgarde", 0), r#"helm.sh/hook is "pre-upgarde""#),
        (named(pod, "a", json!({"kubemaint.dev/hook": "before"})), "give it restartPolicy: Never"),
    ] {
        send(&team, 2, &[object]).fails(why);
    }
    assert_eq!(alices_writes(&team).len(), before);
    let mut reader = hook("migrate", "succeeds", "before");
    reader["spec"]["template"]["spec"]["containers"][0]["envFrom"] = json!([{"configMapRef": {"name": "settings"}}]);
    send(&team, 2, &[reader]).warns("reads configmap/settings before the release changes it");
}

#[test]
fn a_signal_among_the_writes_leaves_the_release_to_its_run() {
    let team = team_with_jobs("retry-signal");
    let [is_reached, goes_on] = [false; 2].map(|flag| Arc::new(AtomicBool::new(flag)));
    let flags = (is_reached.clone(), goes_on.clone());
    let _slow = Neighbour::start(&team, 30, move |request| {
        let is_hit = request["name"] == "web" && request["dryRun"] != true;
        flags.0.fetch_or(is_hit, Ordering::Relaxed);
        if is_hit { Reply::AllowOnce(flags.1.clone()) } else { Reply::Allow }
    });
    let smoke = [hook("smoke", "succeeds", "after")];
    let files = folder(&team, "shop", &[("all.json", list(&[&objects(2)[..], &smoke].concat()).to_string())]);
    let line = format!("kubectl maint apply -f {} -n {}", files.display(), team.name);
    let mut command =
        maint_tests::Process::start(&mut team.cluster.shell_of("alice").command(&line), &files.join("log"));
    eventually("the writes", || is_reached.load(Ordering::Relaxed).then_some(()));
    command.signal("INT");
    goes_on.store(true, Ordering::Relaxed);
    assert_eq!(eventually("its end", || command.ended()).code(), Some(130));
    assert_has(&command.log(), &["interrupted. The release goes on as run shop-", "kubectl maint wait --run"]);
    eventually("its hook", || (tries(&team, "smoke") > 0).then_some(()));
    assert_eq!(["web", "worker"].map(|name| team.image(name)), ["app:2"; 2]);
}
