//! `helm upgrade` up to its Job, which runs in `make test-node`.

use maint_tests::tools;

use super::*;

fn shell(team: &Team, version: &str, line: &str) -> Output {
    let line = format!("env PATH='{}':\"$PATH\" {line} -n {}", tools(version).display(), team.name);
    team.cluster.shell_of("alice").run(&format!("sh -c {}", maint_core::text::shell_word(&line)))
}

const UPGRADE: &str = "kubectl maint helm upgrade app tests/data/chart --image helm:1";

#[test]
fn an_upgrade_is_tried_when_it_is_sent_shows_no_value_and_conflicts_with_a_direct_one() {
    for version in ["helm3", "helm4"] {
        let team = Team::new(&format!("maint-{version}"));
        team.grant("alice", "ClusterRole", "edit");
        let run = |line: &str| shell(&team, version, line);
        run("helm install app tests/data/chart --set tag=1").ok();
        team.close();

        let advice = run(UPGRADE).fails("Its admin runs once:");
        advice
            .lines()
            .filter(|line| line.starts_with("  kubectl "))
            .for_each(|line| drop(team.cluster.shell.run(line).ok()));
        run(&format!("{UPGRADE} --force")).fails("unexpected argument '--force'");
        run("kubectl maint helm upgrade app tests/data/chart").fails("maint install --helm-image IMAGE");
        run("kubectl maint helm upgrade absent tests/data/chart --image helm:1").fails("has no deployed releases");
        run("kubectl maint helm upgrade app ./absent --image helm:1").fails("./absent: No such file");
        let refusal = run(&format!("{UPGRADE} --set 'tag=\"hunter2: ['")).fails("Helm's dry run has failed");
        assert!(!refusal.contains("hunter2") && team.runs().is_empty(), "{refusal}");

        let first = rehearsed(&team, run(&format!("{UPGRADE} --set tag=hunter2 -o json")));
        let second = rehearsed(&team, run(&format!("{UPGRADE} --set tag=hunter2b --atomic -o json")));
        team.await_run(&first, "Superseded");
        let shown = team.alice(&format!("maint run show {second}")).ok();
        assert!(
            shown.contains("release app: app-") && shown.contains("deployment/web in") && shown.contains("configured"),
            "{shown}"
        );
        let visible = [shown, team.alice(&format!("maint run diff {second}")).ok(), json!(team.runs()).to_string()];
        assert!(visible.iter().all(|text| !text.contains("hunter2")), "{visible:#?}");

        team.admin("maint override --for 5m --reason hotfix").ok();
        eventually("the override", || (team.alice("maint check").code == 0).then_some(()));
        run("helm upgrade app tests/data/chart --set tag=hotfix").ok();
        team.open();
        let conflict = team.await_run(&second, "Conflicted")["conflicts"][0].take();
        assert_eq!((&conflict["field"], &conflict["live"]), (&json!("Helm release app"), &json!("revision 2")));
        assert_eq!(team.image("web"), "nginx:hotfix");
    }
}
