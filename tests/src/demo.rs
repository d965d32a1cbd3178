//! The main job, shown with real kubectl on a real API server.

use chrono::{TimeDelta, Utc};
use maint_core::time::Zone;
use maint_tests::{Cluster, Shell, Team, deployment};
use serde_json::json;

/// Long enough to queue a change and look at it, on a slow machine too.
const UNTIL_OPENING: TimeDelta = TimeDelta::seconds(20);

fn say(text: &str) {
    println!("\n# {text}");
}

/// Shows a command and its output.
fn show(shell: &Shell, line: &str) -> maint_tests::Output {
    println!("$ {line}");
    let output = shell.run(line);
    print!("{}{}", output.stdout, output.stderr);
    output
}

pub fn run(stay: bool) {
    say("Starting etcd, kube-apiserver and kube-controller-manager on loopback, and applying manifests/.");
    println!("# There is no node. A stand-in for the kubelet marks pods ready, and maint-webhook runs as a local");
    println!("# process under its shipped service account.");
    let cluster = Cluster::start("demo");
    let team = Team::on(&cluster, "shop");
    team.deploy("web");
    let alice = cluster.shell_of("alice");
    alice.run("kubectl config set-context --current --namespace shop").ok();

    say("An administrator sets a nightly window. So that you need not wait for the night, it opens in 20 seconds.");
    let (zone, opens): (Zone, _) = ("Europe/Berlin".parse().expect("a zone"), Utc::now() + UNTIL_OPENING);
    let [start, stop] = [opens, opens + TimeDelta::hours(4)].map(|time| zone.local(time).format("%H:%M:%S"));
    show(&cluster.shell, &format!("kubectl maint window set --start {start} --stop {stop} --timezone Europe/Berlin"))
        .ok();

    say("Outside the window, the user alice may scale, but her new image is denied and queued.");
    show(&alice, "kubectl scale deploy/web --replicas=3").ok();
    team.await_rollout("web");
    let run = show(&alice, "kubectl set image deploy/web app=nginx:1.27").queued();
    println!();
    show(&alice, "kubectl maint status").ok();

    say("Waiting for the window to open. The change is then applied as alice.");
    cluster.kubelet.hold("shop");
    team.await_run(&run, "Running");
    show(&alice, "kubectl maint status").ok();

    say("The run ends when the rollout does.");
    cluster.kubelet.release("shop");
    team.await_run(&run, "Succeeded");
    show(&alice, "kubectl maint run list").ok();
    assert!(show(&alice, "kubectl get deploy/web -o wide").ok().contains("nginx:1.27"));

    say(
        "A night needs nobody awake. To spare you ten minutes, runs get ten seconds. Alice ships a ConfigMap with its Deployment.",
    );
    show(&cluster.shell, "kubectl maint window set --run-timeout 10s --min-interval 0s").ok();
    let apply = |image: &str, greeting: &str| {
        let metadata = json!({"name": "api"});
        let settings =
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"greeting": greeting}});
        let files = format!("{settings}\n---\n{}", deployment("api", &json!({"image": image})));
        println!("$ kubectl maint apply -f -    # image {image}, greeting {greeting}");
        let output = alice.feed("kubectl maint apply -f -", files);
        print!("{}{}", output.stdout, output.stderr);
        output.ok();
    };
    apply("api:1", "hello");
    team.await_rollout("api");

    say("During a freeze, her next release is held whole. Its image was never pushed.");
    show(&cluster.shell, "kubectl maint freeze --reason 'office hours'").ok();
    apply("api:unpublished", "goodbye");
    let release = team.runs().into_iter().find(|run| run["status"]["outcome"].is_null()).expect("a release");
    let run = release["metadata"]["name"].as_str().expect("a name");
    println!();
    show(&cluster.shell, "kubectl maint unfreeze").ok();

    say("The rollout does not end within runTimeout, so the whole release is undone, as alice.");
    assert_eq!(team.await_run(run, "Failed")["rolledBack"], true);
    assert!(show(&alice, &format!("kubectl maint run show {run}")).ok().contains("ErrImagePull"));
    assert!(show(&alice, "kubectl get deploy/api -o wide").ok().contains("api:1"));
    assert!(show(&alice, "kubectl get configmap/api -o custom-columns=GREETING:.data.greeting").ok().contains("hello"));

    if stay {
        cluster.shell.run("kubectl delete maintenancewindows --all").ok();
        say(
            "It has no real containers. A Job ends if its image has `succeeds` or `fails` in its name, and a `broken` one never starts.",
        );
        println!("# An `unpublished` one cannot be pulled, which fails its release after a minute, with that cause.");
        say("The cluster stays up, with no window. To try things, paste this into another terminal:");
        let (programs, built) = (maint_tests::tools("control-plane"), maint_tests::built());
        println!(
            "export KUBECONFIG='{}' PATH='{}:{}':\"$PATH\"",
            cluster.kubeconfig("admin").display(),
            built.display(),
            programs.display()
        );
        say("Press Enter or Ctrl-C to stop it.");
        // With no terminal there is no Enter to wait for, only a signal.
        while !std::io::stdin().read_line(&mut String::new()).is_ok_and(|length| length > 0) {
            std::thread::park();
        }
    }
    drop(team);
    drop(cluster);
    say("Done. Every process has been stopped.");
}
