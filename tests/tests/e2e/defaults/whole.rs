//! Whichever tool sends a release, and whatever holds it, what exists is all old or all new.

use std::fs;

use maint_tests::tools;
use rand::{SeedableRng, rngs::StdRng, seq::SliceRandom};

use super::*;
use crate::gitops::recorded::Recording;

/// Sends one version.
type Way = fn(&Team, u32) -> Output;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Hold {
    Closed,
    Frozen,
    Gated,
    Paced,
}

impl Hold {
    fn begin(self, team: &Team, alerts: &Server) {
        match self {
            Self::Closed => team.close(),
            Self::Frozen => team.open_with(&json!({"freezes": [{"reason": "sale"}]})),
            Self::Gated => {
                team.open_with(&gate(&alerts.url));
                await_firing(team);
            }
            Self::Paced => {
                team.bob("create deployment other --image app:1").ok();
                team.open_with(&json!({"queue": {"paceDirectChanges": true}}));
                team.bob("set image deploy/other app=broken").ok();
            }
        }
    }

    fn end(self, team: &Team) {
        team.open_with(&json!({}));
        team.bob("delete deployment other --ignore-not-found").ok();
    }
}

fn service(version: u32) -> Value {
    let ports = json!([{"port": 80, "targetPort": 8000 + version}]);
    json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "web"}, "spec": {"ports": ports}})
}

fn migration(version: u32, metadata: Value) -> Value {
    let pod =
        json!({"restartPolicy": "Never", "containers": [{"name": "app", "image": format!("succeeds:{version}")}]});
    json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": {"template": {"spec": pod}}})
}

fn release(version: u32, job: Value) -> Value {
    list(&[settings(version), service(version), migration(version, job), web(&format!("app:{version}"))])
}

/// That of the ConfigMap, the Service, the latest migration and the image.
fn versions(team: &Team) -> [Option<u64>; 4] {
    let api = &team.cluster.api;
    let tag = |image: &str| image.split_once(':')?.1.parse().ok();
    let jobs = api.list(&team.path("/apis/batch/v1", "jobs"));
    [
        live(team).0.as_str().and_then(|text| text.parse().ok()),
        api.get(&team.path("/api/v1", "services/web"))["spec"]["ports"][0]["targetPort"]
            .as_u64()
            .map(|port| port - 8000),
        jobs.iter().filter_map(|job| tag(job["spec"]["template"]["spec"]["containers"][0]["image"].as_str()?)).max(),
        tag(&team.image("web")),
    ]
}

fn by_kubectl(team: &Team, flags: &str, version: u32) -> Output {
    // Only --force can change a Job that exists.
    let name = if flags == "--force" { "migrate".to_owned() } else { format!("migrate-{version}") };
    team.feed("admin", &format!("apply {flags} -f -"), &release(version, json!({"name": name})))
}

fn by_plugin(team: &Team, version: u32) -> Output {
    let hook = json!({"name": "migrate", "annotations": {"kubemaint.dev/hook": "before"}});
    team.feed("admin", "maint apply -f - --name shop", &release(version, hook))
}

fn by_helm(team: &Team, version: u32) -> Output {
    let chart = team.cluster.folder.join(&team.name);
    fs::create_dir_all(chart.join("templates")).unwrap();
    fs::write(chart.join("Chart.yaml"), "{apiVersion: v2, name: shop, version: 1.0.0}").unwrap();
    let hook = json!({"name": "migrate", "annotations": {"helm.sh/hook": "pre-install,pre-upgrade"}});
    for (at, object) in release(version, hook)["items"].as_array().unwrap().iter().enumerate() {
        fs::write(chart.join(format!("templates/{at}.yaml")), format!("{object:#}")).unwrap();
    }
    let helm = tools("helm4").join("helm");
    team.cluster.shell.run(&format!(
        "'{}' -n {} upgrade --install shop '{}'",
        helm.display(),
        team.name,
        chart.display()
    ))
}

fn by_tofu(team: &Team, version: u32) -> Output {
    let (programs, folder) = (tools("tofu"), team.cluster.folder.join(&team.name));
    let named = |name: &str, rest: Value| json!({"it": merged(json!({"metadata": {"name": name, "namespace": team.name}}), &rest)});
    let labels = json!({"app": "web"});
    let pod = |image: &str| json!({"container": {"name": "app", "image": format!("{image}:{version}")}});
    let job =
        json!({"template": {"metadata": {}, "spec": merged(pod("succeeds"), &json!({"restart_policy": "Never"}))}});
    let workload =
        json!({"selector": {"match_labels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod("app")}});
    let configuration = json!({
        "terraform": {"required_providers": {"kubernetes": {"source": "registry.terraform.io/hashicorp/kubernetes"}}},
        "provider": {"kubernetes": {"config_path": team.cluster.kubeconfig("admin")}},
        "resource": {
            "kubernetes_config_map_v1": named("web", json!({"data": {"version": version.to_string()}})),
            "kubernetes_service_v1": named("web", json!({"spec": {"port": {"port": 80, "target_port": 8000 + version}}})),
            "kubernetes_job_v1": named("migrate", json!({"wait_for_completion": false, "spec": job})),
            "kubernetes_deployment_v1": named("web", json!({"wait_for_rollout": false, "spec": workload})),
        },
    });
    fs::create_dir_all(&folder).unwrap();
    fs::write(folder.join("main.tf.json"), configuration.to_string()).unwrap();
    let tofu = |arguments: &str| {
        let program = programs.join("tofu");
        team.cluster.shell.run(&format!("'{}' '-chdir={}' {arguments} -no-color", program.display(), folder.display()))
    };
    if version == 1 {
        tofu(&format!("init '-plugin-dir={}'", programs.with_file_name("plugins").display())).ok();
    }
    tofu("apply -auto-approve")
}

#[test]
fn a_release_is_all_old_or_all_new_whoever_sends_it_and_whatever_holds_it() {
    let seed = std::env::var("MAINT_SEED").map_or(1, |seed| seed.parse().expect("a number"));
    let mut rng = StdRng::seed_from_u64(seed);
    let mut holds = || {
        let mut all = [Hold::Closed, Hold::Frozen, Hold::Gated, Hold::Paced];
        all.shuffle(&mut rng);
        all
    };
    let alerts = Server::plain(Router::new().route("/api/v2/alerts", get(async || FIRING)));
    let ways: [(&str, Way); 7] = [
        ("client-side", |team, version| by_kubectl(team, "", version)),
        ("server-side", |team, version| by_kubectl(team, "--server-side", version)),
        ("forced", |team, version| by_kubectl(team, "--force", version)),
        ("replaced", |team, version| {
            team.feed("admin", "replace --force -f -", &release(version, json!({"name": "migrate"})))
        }),
        ("plugin", by_plugin),
        ("helm", by_helm),
        ("tofu", by_tofu),
    ];
    for (way, send) in ways {
        let team = Team::new(&format!("whole-{way}"));
        send(&team, 1).ok();
        for (old, hold) in (1..).zip(holds()) {
            let case = format!("{way}, {hold:?}, seed {seed}");
            hold.begin(&team, &alerts);
            let held = send(&team, old + 1);
            let expected = if way == "plugin" { "is queued as run" } else { "NOT APPLIED" };
            assert!(format!("{}{}", held.stdout, held.stderr).contains(expected), "{case}: {held:#?}");
            assert_eq!(versions(&team), [Some(old.into()); 4], "{case}: {held:#?}");

            hold.end(&team);
            if way == "plugin" {
                eventually("the run", || {
                    team.runs().iter().all(|run| run["status"]["outcome"].is_string()).then_some(())
                });
            } else {
                send(&team, old + 1).ok();
            }
            assert_eq!(versions(&team), [Some(u64::from(old) + 1); 4], "{case}");
        }
    }
    for recording in [Recording::of_argo_cd("whole-argo"), Recording::of_flux("whole-flux")] {
        for hold in holds() {
            recording.begin();
            hold.begin(&recording.team, &alerts);
            recording.send_all(&recording.second).unwrap_err();
            assert_eq!(recording.versions(), ["1"; 4], "{}, {hold:?}, seed {seed}", recording.team.name);
            hold.end(&recording.team);
        }
    }
}

#[test]
fn what_starts_no_update_passes_by_day() {
    let team = shipped("by-day");
    team.close();

    team.alice("scale deploy/web --replicas 2").ok();
    team.alice("label configmap/web deploy/web tier=front").ok();
    team.admin("create job by-hand --image succeeds").ok();
    team.admin("delete job by-hand").ok();
    team.cluster.api.must("PATCH", &team.path("/api/v1", "configmaps/web"), &json!({"data": {"leader": "a"}}));
    team.feed("alice", "apply -f -", &files(1)).ok();
    team.feed("alice", "apply -f -", &list(&[service(1), deployment("new", &json!({}))])).ok();
    let only_settings = list(&[settings(2), web("app:1")]);
    team.feed("alice", "apply -f -", &only_settings).fails("kubectl maint apply -f PATH -n by-day");
    assert_eq!(team.feed("alice", "maint check -f - -o json", &only_settings).code, 1);
    assert_eq!(team.feed("alice", "maint apply -f - -o json", &only_settings).json()["applied"], true);

    assert_eq!(live(&team), (json!("2"), "app:1".into()));
    assert!(team.runs().iter().all(|run| run["spec"]["release"]["atOnce"] == true));
}

#[test]
fn nothing_that_a_deployer_has_made_is_deleted_by_force() {
    let team = Team::new("forced");
    let fixed = |version| merged(settings(version), &json!({"immutable": true}));
    let reselected: Value =
        serde_json::from_str(&web("app:2").to_string().replace(r#""app":"web""#, r#""app":"new""#)).unwrap();
    let release =
        |version, web| list(&[fixed(version), service(1), migration(version, json!({"name": "migrate"})), web]);
    team.feed("admin", "apply --server-side -f -", &release(1, web("app:1"))).ok();
    for presets in [json!([]), json!(["kubectl-apply"])] {
        team.close_with(&json!({"match": {"presets": presets}}));
        for command in ["apply --force", "replace --force", "delete"] {
            team.feed("admin", &format!("{command} -f -"), &release(2, reselected.clone())).not_queued("a deletion");
            assert_eq!(versions(&team), [Some(1); 4], "{command}, {presets}");
        }
    }
}

#[test]
fn a_team_s_freeze_holds_a_plain_apply_whole_and_an_override_of_its_workload_lets_it_in_whole() {
    let team = shipped("team-freeze");
    team.admin("maint freeze --reason sale").ok();
    team.feed("admin", "apply -f -", &files(2)).not_queued("a plain kubectl apply");
    assert_eq!(live(&team), version(1));

    team.admin("maint override deploy/web --for 5m --reason hotfix").ok();
    team.feed("admin", "apply -f -", &files(2)).warns("let in by override");
    assert_eq!(live(&team), version(2));
}

#[test]
fn a_plain_apply_that_has_taken_the_last_slot_finishes_and_the_next_user_s_is_held_whole() {
    let team = shipped("paced-apply");
    let both = |version: u32| {
        let image = json!({"image": format!("app:{version}")});
        list(&[deployment("web", &image), deployment("worker", &image), settings(version)])
    };
    team.feed("alice", "apply -f -", &both(1)).ok();
    team.open_with(&json!({"queue": {"paceDirectChanges": true, "minInterval": "1h"}}));

    team.feed("alice", "apply -f -", &both(2)).ok();
    team.feed("bob", "apply -f -", &both(3)).fails("has no free slot");

    assert_eq!((live(&team), team.image("worker")), (version(2), "app:2".into()));
}

#[test]
fn an_allowed_rollback_by_a_plain_apply_is_whole() {
    let team = shipped("whole-rollback");
    let allows = json!({"allowRollbacksFor": "1h"});
    team.open_with(&allows);
    team.feed("alice", "apply -f -", &files(2)).ok();
    eventually("both records", || (team.records("reversible").len() == 2).then_some(()));
    team.close_with(&allows);

    team.feed("alice", "apply -f -", &files(1)).warns("let in as a rollback");

    assert_eq!(live(&team), version(1));
}

#[test]
fn with_the_webhook_down_only_what_the_manual_lists_fails() {
    let cluster = Cluster::start("default-outage");
    let team = Team::on(&cluster, "shop");
    team.feed("alice", "apply --server-side -f -", &files(1)).ok();
    by_helm(&Team::on(&cluster, "charted"), 1).ok();
    let charted = Team { cluster: &cluster, name: "charted".into() };
    cluster.set_window("default", &json!({}));
    cluster.webhooks().clear();

    for failing in [
        team.feed("alice", "apply --server-side -f -", &settings(2)),
        by_helm(&charted, 2),
        charted.alice("delete service web"),
        team.alice("delete configmap web"),
    ] {
        failing.fails("failed calling webhook");
    }
    team.feed("alice", "apply --server-side -f -", &files(1)).ok();
    team.feed("alice", "apply -f -", &service(1)).ok();
    team.alice("scale deploy/web --replicas 2").ok();
    team.alice("label configmap/web tier=front").ok();
    team.alice("create configmap scratch").ok();
    team.alice("delete configmap scratch").ok();
    team.feed("alice", "maint apply -f -", &list(&[settings(2), web("app:1")])).ok();
    cluster.api.must("PATCH", &team.path("/api/v1", "configmaps/web"), &json!({"data": {"leader": "a"}}));
    team.await_rollout("web");
}
