//! Real OpenTofu with Terraform's Kubernetes provider.

use std::fs;

use maint_tests::{Team, eventually, tools};
use serde_json::json;

#[test]
fn a_denial_names_terraform_and_the_next_apply_sends_the_change_again() {
    let team = Team::new("terraform");
    let (programs, folder) = (tools("tofu"), team.cluster.folder.join("terraform"));
    let namespace = &team.name;
    let mut manifest = maint_tests::deployment("api", &json!({"image": "nginx:${var.tag}"}));
    manifest["metadata"]["namespace"] = json!(namespace);
    let labels = json!({"app": "web"});
    let configuration = json!({
        "terraform": {"required_providers": {"kubernetes": {"source": "registry.terraform.io/hashicorp/kubernetes"}}},
        "provider": {"kubernetes": {"config_path": team.cluster.kubeconfig("admin")}},
        "variable": {"tag": {}},
        "resource": {
            "kubernetes_config_map_v1": {"web": {
                "metadata": {"name": "web", "namespace": namespace},
                "data": {"tag": "${var.tag}"},
            }},
            "kubernetes_deployment_v1": {"web": {
                "metadata": {"name": "web", "namespace": namespace},
                "wait_for_rollout": false,
                "spec": {
                    "selector": {"match_labels": labels},
                    "template": {
                        "metadata": {"labels": labels},
                        "spec": {"container": {"name": "app", "image": "nginx:${var.tag}"}},
                    },
                },
            }},
            "kubernetes_manifest": {"api": {"manifest": manifest}},
        },
    });
    fs::create_dir_all(&folder).unwrap();
    fs::write(folder.join("main.tf.json"), configuration.to_string()).unwrap();
    let tofu = |arguments: &str| {
        let program = programs.join("tofu");
        team.cluster.shell.run(&format!("'{}' '-chdir={}' {arguments} -no-color", program.display(), folder.display()))
    };
    tofu(&format!("init '-plugin-dir={}'", programs.with_file_name("plugins").display())).ok();
    tofu("apply -auto-approve -var tag=1.26").ok();

    team.close();
    let message = tofu("apply -auto-approve -var tag=1.27").fails("NOT APPLIED");
    // Terraform wraps a long message.
    let message = message.split_whitespace().collect::<Vec<_>>().join(" ");
    assert_eq!(message.matches("NOT QUEUED: Terraform keeps its own state").count(), 3, "{message}");
    assert_eq!(message.matches("Terraform may change nothing that exists").count(), 3, "{message}");
    assert!(!message.contains("HashiCorp") && !message.contains("OpenAPI-Generator"), "{message}");
    assert_eq!(team.alice("get configmap web -o jsonpath={.data.tag}").ok(), "1.26");
    let records = eventually("the records", || Some(team.runs()).filter(|runs| runs.len() == 3));
    assert!(records.iter().all(|run| run["spec"]["summary"] == "update by Terraform"), "{records:#?}");

    team.open();
    tofu("apply -auto-approve -var tag=1.27").ok();
    assert_eq!([team.image("web"), team.image("api")], ["nginx:1.27"; 2]);
}
