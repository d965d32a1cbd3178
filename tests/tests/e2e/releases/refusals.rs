//! What can be neither applied nor queued leaves nothing behind.

use super::*;

#[test]
fn bad_input_names_the_file_and_the_cause_and_nothing_is_written_or_queued() {
    let team = closed_on_first_version(Team::new("release-bad"));
    team.bob(r#"patch service web -p '{"metadata": {"labels": {"tier": "bob"}}}'"#).ok();
    let before = writes(&team).len();
    let object = |api_version: &str, kind: &str, rest: Value| {
        maint_tests::merged(json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "x"}}), &rest)
    };
    let numbered = |number: usize, data: String| {
        object("v1", "ConfigMap", json!({"metadata": {"name": format!("c{number}")}, "data": {"a": data}}))
    };
    let noise = || (0..20_000).map(|_| format!("{:032x}", rand::random::<u128>())).collect::<String>();
    let many: Vec<Value> = (0..1000).map(|number| numbered(number, String::new())).collect();
    let large: Vec<Value> = (0..14).map(|number| numbered(number, noise())).collect();
    let relabelled = maint_tests::merged(objects(2).remove(2), &json!({"metadata": {"labels": {"tier": "alice"}}}));
    let cases = [
        ("kind: [".to_owned(), 2, "not YAML or JSON"),
        (object("v1", "ConfigMop", json!({})).to_string(), 2, "no kind \"configmop\"; did you mean configmap?"),
        (objects(2)[0].to_string(), 2, "deployment/web in release-bad is a duplicate; it is also in"),
        (object("v1", "ConfigMap", json!({"metadata": {"name": "../x"}})).to_string(), 2, "that no object can have"),
        (list(&many).to_string(), 2, "it has 1004 objects, and the limit is 1000"),
        (list(&large).to_string(), 2, "and the limit is 4,096 KiB"),
        (object("batch/v1", "Job", json!({})).to_string(), 1, "User \"alice\" cannot"),
        (object("v1", "ConfigMap", json!({"date": {}})).to_string(), 1, "field not declared in schema"),
        (object("v1", "Secret", json!({"stringData": {"a": ["hunter2"]}})).to_string(), 1, "secret/x in release-bad"),
        (relabelled.to_string(), 1, "add --force-conflicts"),
    ];
    let good: Vec<Value> = objects(2).into_iter().filter(|object| object["kind"] != "Service").collect();
    for (text, code, cause) in cases {
        let folder = folder(&team, "shop", &[("good.json", list(&good).to_string()), ("wrong.yaml", text)]);
        let output = team.alice(&format!("maint apply -f {}", folder.display()));
        assert_eq!(output.code, code, "{output:?}");
        let said = output.fails(cause);
        assert!(said.contains("wrong.yaml") && !said.contains("hunter2"), "{said}");
    }
    team.alice("maint apply -k /nowhere").fails("/nowhere: kubectl kustomize failed");

    team.close_with(&json!({"whenClosed": "Deny"}));
    let denied = apply(&team, "alice", "-o json", &objects(2));
    assert_eq!(denied.code, 1);
    assert_eq!(serde_json::from_str::<Value>(&denied.stdout).unwrap()["verdict"], "Denied");
    denied.not_queued("the window's whenClosed is Deny");
    assert_eq!(writes(&team).len(), before);
    assert!(team.runs().is_empty());
    assert_eq!(team.cluster.audit("/namespaces/release-bad/secrets?").len(), 0, "a payload was stored");
}
