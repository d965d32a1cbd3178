//! Releases as people really keep them.

use super::*;

#[test]
fn a_kustomization_with_a_hashed_config_map_a_job_a_new_namespace_and_a_crd_ships_whole() {
    let team = Team::new("release-kustomize");
    let mut web = deployment("web", &json!({"envFrom": [{"configMapRef": {"name": "settings"}}]}));
    web["metadata"]["namespace"] = json!(team.name);
    let kustomization = |version: u32, resources: &str| {
        let generator = format!("{{name: settings, namespace: {}, literals: [version={version}]}}", team.name);
        format!("resources: [{resources}]\nconfigMapGenerator: [{generator}]")
    };
    let more = |restart_policy: &str| {
        format!("
apiVersion: releases.kubemaint.example/v1
kind: Gadget
metadata: {{name: first, namespace: release-kustomize-new}}
spec: {{size: 1}}
---
apiVersion: batch/v1
kind: Job
metadata: {{name: migrate, namespace: release-kustomize-new}}
spec: {{template: {{spec: {{restartPolicy: {restart_policy}, containers: [{{name: app, image: app}}]}}}}}}
---
apiVersion: v1
kind: Namespace
metadata: {{name: release-kustomize-new}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {{name: gadgets.releases.kubemaint.example}}
spec:
  group: releases.kubemaint.example
  scope: Namespaced
  names: {{plural: gadgets, kind: Gadget}}
  versions:
  - {{name: v1, served: true, storage: true, schema: {{openAPIV3Schema: {{type: object, x-kubernetes-preserve-unknown-fields: true}}}}}}
")
    };
    let write = |kustomization: String, more: String| {
        let files = [("kustomization.yaml", kustomization), ("web.json", web.to_string()), ("more/all.yaml", more)];
        folder(&team, "prod", &files).display().to_string()
    };
    let path = write(kustomization(1, "web.json"), String::new());
    team.admin(&format!("maint apply -k {path}")).ok();
    team.close();
    team.admin(&format!("maint check -k {path}")).ok();

    write(kustomization(2, "web.json, more/all.yaml"), more("Sometimes"));
    team.admin(&format!("maint apply -k {path}")).fails("job/migrate in release-kustomize-new: ");
    write(kustomization(2, "web.json, more/all.yaml"), more("Never"));
    assert_eq!(team.admin(&format!("maint check -k {path}")).code, 1);
    team.admin(&format!("maint wait -k {path} --timeout 0s")).fails("Timed out");
    let run = rehearsed(&team, team.admin(&format!("maint apply -k {path} -o json")));
    let config_maps = || team.cluster.api.list(&team.path("/api/v1", "configmaps")).len();
    assert_eq!((team.cluster.api.get("/api/v1/namespaces/release-kustomize-new"), config_maps()), (Value::Null, 1));
    assert_eq!(team.run(&run)["spec"]["target"]["name"], "prod");

    team.open();
    team.await_run(&run, "Succeeded");
    let settings = team.container("web")["envFrom"][0]["configMapRef"]["name"].as_str().unwrap().to_owned();
    assert_eq!(live(&team, &format!("configmaps/{settings}"))["data"]["version"], "2");
    let made = team.cluster.shell.run("kubectl get job/migrate gadget/first -n release-kustomize-new -o name").ok();
    assert_eq!(made.lines().count(), 2);

    // The same again, at once.
    let again = more("Never").replace("release-kustomize-new", "release-kustomize-now").replace("releases.", "now.");
    team.kubectl(&team.cluster.shell, "maint apply -f -", again).ok();
    team.cluster.shell.run("kubectl get gadgets.now.kubemaint.example first -n release-kustomize-now").ok();
}

#[test]
fn objects_in_two_namespaces_wait_for_both_windows_and_keep_their_secrets_apart() {
    let [front, back] = ["release-front", "release-back"].map(|name| closed_on_first_version(Team::new(name)));
    let write = |version: u32| {
        let placed = |object: Value| maint_tests::merged(object, &json!({"metadata": {"namespace": back.name}}));
        let theirs: Vec<Value> = objects(version).into_iter().map(placed).collect();
        let files =
            [("front.json", list(&objects(version)[..1]).to_string()), ("a/b/back.json", list(&theirs).to_string())];
        folder(&front, "both", &files).display().to_string()
    };
    let path = write(2);
    assert_eq!(front.alice(&format!("maint check -R -f {path} -o json")).stdout.matches("\"Denied\"").count(), 6);
    let run = rehearsed(&front, front.alice(&format!("maint apply -R -f {path} -o json")));
    assert_eq!(front.run(&run)["spec"]["windows"], json!(["release-back", "release-front"]));
    let holds_token = |team: &Team| {
        let stored = serde_json::from_value(payloads(team).remove(0)).unwrap();
        let payload = maint_core::release::Payload::from_secret(&stored);
        format!("{payload:?}").contains("hunter2")
    };
    assert!(!holds_token(&front) && payloads(&back).len() == 1);

    front.open();
    let reason = front.alice(&format!("maint run show {run} -o json")).json()["reason"].clone();
    assert_eq!((reason, front.image("web")), (json!("WindowClosed"), "app:1".into()));
    front.grant("alice", "ClusterRole", "maint-overrider");
    let now = || front.alice(&format!("maint run now {run} --reason test"));
    now().fails("bound in namespace release-back");
    back.grant("alice", "ClusterRole", "maint-overrider");
    eventually("the right to override", || (now().code == 0).then_some(()));
    front.await_run(&run, "Succeeded");
    assert_eq!([front.image("web"), back.image("worker")], ["app:2"; 2]);
    assert_eq!(live(&back, "secrets/token")["data"]["token"], token(2));
    assert_eq!([payloads(&front).len(), payloads(&back).len()], [1, 1], "they are kept for `run undo`");

    assert!(front.alice(&format!("maint apply -R -f {}", write(3))).ok().contains("To run now:"));
    let run = rehearsed(&front, front.alice(&format!("maint apply -R -f {} -o json", write(4))));
    front.alice(&format!("delete maintenancerun {run}")).ok();
    for team in [&front, &back] {
        eventually("only the payload that has shipped", || (payloads(team).len() == 1).then_some(()));
    }
}

#[test]
fn an_object_that_its_new_crd_refuses_stops_the_release_before_any_configuration() {
    let team = closed_on_first_version(Team::new("release-misfit"));
    let release = |group: &str| {
        let schema = json!({"type": "object", "properties": {"size": {"type": "integer"}}});
        let version = json!({"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}});
        let names = json!({"plural": "sprockets", "kind": "Sprocket"});
        let definition = json!({
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": format!("sprockets.{group}")},
            "spec": {"group": group, "scope": "Namespaced", "names": names, "versions": [version]},
        });
        let misfit =
            json!({"apiVersion": format!("{group}/v1"), "kind": "Sprocket", "metadata": {"name": "a"}, "size": "big"});
        [objects(2), vec![definition, misfit]].concat()
    };
    let stopped = "after 1 of 7 objects";
    let run = rehearsed(&team, apply(&team, "admin", "-o json", &release("queued.kubemaint.example")));
    team.open();
    assert_has(&team.await_run(&run, "Failed").to_string(), &[stopped, "sprocket/a in release-misfit"]);
    apply(&team, "admin", "", &release("direct.kubemaint.example")).fails(stopped);
    assert_eq!(live(&team, "configmaps/settings")["data"]["version"], "1");
}
