//! Random commands go to a guarded object and to an unguarded twin. After the opening the two are equal, or else the
//! author was told why not.
//!
//! `MAINT_SEQUENCES=0..1000` picks other seeds.

use std::collections::BTreeMap;

use maint_tests::{Cluster, Output, Setup, Team, eventually, merged};
use rand::{RngExt, SeedableRng, rngs::StdRng};
use serde_json::{Value, json};

use super::owners;

const KINDS: [&str; 3] = ["deployment", "statefulset", "gadget"];
/// What a denial or a warning says when the queue will not end as the twin does.
const TOLD: [&str; 3] = ["This request drops what you queued earlier", "is withdrawn", "both changes are kept"];
/// Sequences that share one closing and one opening.
const BATCH: usize = 30;

struct Sequence {
    kind: &'static str,
    name: String,
    dice: StdRng,
    log: Vec<String>,
    /// Why the two may differ, if they may.
    excuse: Option<&'static str>,
}

impl Sequence {
    fn pick<const N: usize>(&mut self, options: [&'static str; N]) -> &'static str {
        options[self.dice.random_range(0..N)]
    }

    fn container(&mut self) -> Value {
        let names: Vec<&str> = ["A", "B", "C"].into_iter().filter(|_| self.dice.random_bool(0.5)).collect();
        let env: Value = names.into_iter().map(|name| json!({"name": name, "value": self.pick(["1", "2"])})).collect();
        let mut container =
            json!({"name": "app", "image": self.pick(["app:1", "app:2", "app:3"]), "env": env, "args": ["--a"]});
        if self.dice.random_bool(0.3) {
            container["ports"] = json!([{"containerPort": 80}]);
        }
        container
    }

    fn manifest(&mut self) -> Value {
        let labels = json!({"app": self.name});
        let template = json!({"metadata": {"labels": labels}, "spec": {"containers": [self.container()]}});
        let mut spec = json!({"selector": {"matchLabels": labels}, "template": template});
        if self.dice.random_bool(0.3) {
            spec["minReadySeconds"] = self.dice.random_range(0..2).into();
        }
        let (version, kind) = match self.kind {
            "deployment" => ("apps/v1", "Deployment"),
            "statefulset" => ("apps/v1", "StatefulSet"),
            _ => ("test.kubemaint.dev/v1", "Gadget"),
        };
        json!({"apiVersion": version, "kind": kind, "metadata": {"name": self.name}, "spec": spec})
    }

    fn command(&mut self) -> (String, Value) {
        let object = format!("{}/{}", self.kind, self.name);
        let (variable, value, image) =
            (self.pick(["A", "B", "D"]), self.pick(["1", "2", "3"]), self.pick(["app:2", "app:4"]));
        let in_template = |template: Value| json!({"spec": {"template": template}});
        let path = "/spec/template/spec/containers/0";
        let patch = |kind: &str, patch: Value| format!("patch {object} --type {kind} -p '{patch}'");
        let choices = [("gadget", 7), ("statefulset", 12), ("deployment", 14)]
            .iter()
            .find(|(kind, _)| *kind == self.kind)
            .unwrap()
            .1;
        let line = match self.dice.random_range(0..choices) {
            0 => return ("apply -f -".into(), self.manifest()),
            1 => return ("apply --server-side --force-conflicts -f -".into(), self.manifest()),
            2 => return ("replace -f -".into(), self.manifest()),
            3 => patch("json", json!([{"op": "replace", "path": format!("{path}/image"), "value": image}])),
            4 => patch(
                "json",
                json!([{"op": "add", "path": format!("{path}/args/-"), "value": format!("--{variable}{}", self.log.len())}]),
            ),
            5 => patch("merge", in_template(json!({"metadata": {"annotations": {variable: value}}}))),
            6 => patch("merge", in_template(json!({"spec": {"containers": [self.container()]}}))),
            7 => patch(
                "strategic",
                in_template(
                    json!({"spec": {"containers": [{"name": "app", "env": [{"name": variable, "value": value}]}]}}),
                ),
            ),
            8 => format!("set image {object} app={image}"),
            9 => format!("set env {object} {variable}={value}"),
            10 => format!("set env {object} {variable}-"),
            11 => format!("rollout restart {object}"),
            12 => format!("rollout pause {object}"),
            _ => format!("rollout resume {object}"),
        };
        (line, Value::Null)
    }

    fn object(&self, team: &Team) -> Value {
        let root = if self.kind == "gadget" { "/apis/test.kubemaint.dev/v1" } else { "/apis/apps/v1" };
        team.cluster.api.get(&team.path(root, &format!("{}s/{}", self.kind, self.name)))
    }

    fn runs(&self, team: &Team) -> Vec<Value> {
        team.runs().into_iter().filter(|run| run["spec"]["target"]["name"] == self.name).collect()
    }

    fn create(&mut self, teams: [&Team; 2]) {
        let (verb, manifest) = (self.pick(["apply -f -", "apply --server-side -f -", "create -f -"]), self.manifest());
        self.log.push(format!("{verb} {}", manifest["spec"]));
        teams.iter().for_each(|team| drop(team.feed("alice", verb, &manifest).ok()));
    }

    fn send_one(&mut self, [team, twin]: [&Team; 2]) {
        let (line, manifest) = self.command();
        let (before, twin_before) = (self.object(team), self.object(twin));
        let (guarded, direct) = (team.feed("alice", &line, &manifest), twin.feed("alice", &line, &manifest));
        self.log.push(format!("{line} {}\n    {}{}", manifest["spec"], guarded.stdout, guarded.stderr));
        let is_denied = guarded.stderr.contains("NOT APPLIED: maintenance window");
        assert!(!is_denied || guarded.stderr.contains("is queued as run"), "{}", self.log.join("\n"));
        let is_failure = |output: &Output| output.code != 0 && !output.stderr.contains("NOT APPLIED");
        let has_changed =
            |before: &Value, after: &Value| before["spec"] != after["spec"] || owners(before) != owners(after);
        let is_unseen = !is_denied && !has_changed(&before, &self.object(team));
        if is_failure(&guarded) != is_failure(&direct) {
            self.excuse = Some("kubectl refused the command for one of the two");
        } else if TOLD.iter().any(|text| guarded.stderr.contains(text)) {
            self.excuse = Some("the author was told");
        } else if is_unseen && manifest.is_null() && has_changed(&twin_before, &self.object(twin)) {
            self.excuse = Some("the edit changed nothing in the live object, so no webhook saw it");
        }
    }

    /// What differs, if anything does.
    fn compare(&self, [team, twin]: [&Team; 2]) -> Option<String> {
        let [replayed, direct] = [team, twin].map(|team| {
            let mut object = self.object(team);
            let restart = "/spec/template/metadata/annotations/kubectl.kubernetes.io~1restartedAt";
            object.pointer_mut(restart).map(Value::take);
            object
        });
        let (own, twins) = (owners(&replayed), owners(&direct));
        let only = |one: &BTreeMap<String, Vec<String>>, other: &BTreeMap<String, Vec<String>>| -> Vec<String> {
            let all = one.iter().flat_map(|(manager, fields)| fields.iter().map(move |field| (manager, field)));
            let lone = all.filter(|(manager, field)| !other.get(*manager).is_some_and(|fields| fields.contains(field)));
            lone.map(|(manager, field)| format!("{manager} {field}")).collect()
        };
        if replayed["spec"] != direct["spec"] {
            Some(format!("replayed {}\ndirect   {}", replayed["spec"], direct["spec"]))
        } else {
            (own != twins)
                .then(|| format!("replayed owns {:#?}\ndirect owns {:#?}", only(&own, &twins), only(&twins, &own)))
        }
    }
}

fn define_gadgets(cluster: &Cluster) {
    let open = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let keyed = |key: &str, kind: &str, more: Value| {
        let properties = merged(json!({key: {"type": kind}}), &more);
        let item = json!({"type": "object", "required": [key], "properties": properties});
        json!({"type": "array", "items": item, "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": [key]})
    };
    let text = json!({"type": "string"});
    let container = json!({
        "image": text,
        "args": {"type": "array", "items": text},
        "env": keyed("name", "string", json!({"value": text})),
        "ports": keyed("containerPort", "integer", json!({"protocol": {"type": "string", "default": "TCP"}})),
    });
    let object = |properties: Value| json!({"type": "object", "properties": properties});
    let template =
        object(json!({"metadata": open, "spec": object(json!({"containers": keyed("name", "string", container)}))}));
    let spec = object(json!({"selector": open, "minReadySeconds": {"type": "integer"}, "template": template}));
    cluster.define("gadgets.test.kubemaint.dev", "Gadget", "Namespaced", "v1", &spec);
}

#[test]
fn a_guarded_object_ends_as_its_twin_does_or_its_author_was_told() {
    let seeds = std::env::var("MAINT_SEQUENCES").unwrap_or("0..30".into());
    let (first, end) = seeds.split_once("..").expect("FIRST..END");
    let seeds: Vec<u64> = (first.parse().unwrap()..end.parse().unwrap()).collect();
    let cluster = Cluster::bare("differential", &Setup { no_controllers: true, ..Setup::default() });
    cluster.install("manifests");
    cluster.add_webhook("");
    define_gadgets(&cluster);
    let (mut tally, mut failures) = (BTreeMap::<&str, usize>::new(), Vec::new());
    for batch in seeds.chunks(BATCH) {
        let (team, twin) =
            (Team::on(&cluster, &format!("from-{}", batch[0])), Team::on(&cluster, &format!("twin-{}", batch[0])));
        let new = |seed: &u64| Sequence {
            kind: KINDS[*seed as usize % 3],
            name: format!("s{seed}"),
            dice: StdRng::seed_from_u64(*seed),
            log: Vec::new(),
            excuse: None,
        };
        let mut sequences: Vec<Sequence> = batch.iter().map(new).collect();
        sequences.iter_mut().for_each(|sequence| sequence.create([&team, &twin]));
        let rule = json!({"group": "test.kubemaint.dev", "resource": "gadgets", "fields": ["spec.template"]});
        // No controller runs here, so a run ends by its timeout.
        let queue = json!({"maxConcurrent": BATCH, "runTimeout": "1s", "rollbackOnFailure": false});
        let mut window = maint_tests::merged(Team::bare_rules(), &json!({"queue": queue}));
        window["match"]["resources"].as_array_mut().unwrap().push(rule);
        team.close_with(&window);
        for sequence in &mut sequences {
            (0..sequence.dice.random_range(1..=4)).for_each(|_| sequence.send_one([&team, &twin]));
        }
        team.open();
        eventually("the runs to end", || {
            team.runs().iter().all(|run| run["status"]["outcome"].is_string()).then_some(())
        });
        for sequence in &sequences {
            let difference = sequence.compare([&team, &twin]);
            *tally.entry(difference.as_ref().map_or("equal", |_| sequence.excuse.unwrap_or("wrong"))).or_default() += 1;
            if let Some(difference) = difference.filter(|_| sequence.excuse.is_none()) {
                let ends: Vec<String> =
                    sequence.runs(&team).iter().map(|run| run["status"]["message"].to_string()).collect();
                failures.push(format!(
                    "== {} {}\n{}\n{ends:?}\n{difference}",
                    sequence.kind,
                    sequence.name,
                    sequence.log.join("\n")
                ));
            }
        }
    }
    println!("{tally:#?}");
    assert!(failures.is_empty(), "{}", failures.join("\n\n"));
    assert!(seeds.len() < BATCH || tally["equal"] > seeds.len() / 2, "too many were excused: {tally:#?}");
}

#[test]
fn a_release_leaves_what_a_server_side_apply_does_whether_it_is_queued_or_not() {
    let seeds = std::env::var("MAINT_SEQUENCES").unwrap_or("0..12".into());
    let (first, end) = seeds.split_once("..").expect("FIRST..END");
    let [team, twin] = ["differential-release", "differential-twin"].map(Team::new);
    let new = |seed: u64| {
        let (kind, dice) = (KINDS[seed as usize % 2], StdRng::seed_from_u64(seed));
        Sequence { kind, name: format!("s{seed}"), dice, log: Vec::new(), excuse: None }
    };
    let mut sequences: Vec<Sequence> = (first.parse().unwrap()..end.parse().unwrap()).map(new).collect();
    sequences.iter_mut().for_each(|sequence| sequence.create([&team, &twin]));
    for is_queued in [true, false, true] {
        // An edit first, so that the objects have other managers too.
        team.open_with(&json!({}));
        for sequence in sequences.iter_mut().step_by(2) {
            let variable = sequence.pick(["A", "D"]);
            let line = format!("set env {}/{} {variable}=3", sequence.kind, sequence.name);
            [&team, &twin].iter().for_each(|team| drop(team.bob(&line).ok()));
            sequence.log.push(line);
        }
        if is_queued {
            team.close();
        }
        let items: Vec<Value> = sequences.iter_mut().map(Sequence::manifest).collect();
        let files = json!({"apiVersion": "v1", "kind": "List", "items": items});
        let outcome = team.feed("alice", "maint apply --force-conflicts -o json -f -", &files).json();
        twin.feed("alice", "apply --server-side --force-conflicts -f -", &files).ok();
        assert_eq!(outcome["applied"], !is_queued);
        if let Some(run) = outcome["run"].as_str().filter(|_| is_queued) {
            team.open();
            eventually("the writes", || (team.run(run)["status"]["release"]["written"] == items.len()).then_some(()));
            // The run may just have ended by itself.
            let abandoned = team.alice(&format!("maint run cancel {run} --abandon"));
            assert!(abandoned.code == 0 || team.run(run)["status"]["outcome"].is_string(), "{abandoned:?}");
            eventually("the run to end", || team.run(run)["status"]["outcome"].as_str().map(drop));
        }
        for (sequence, manifest) in sequences.iter_mut().zip(items) {
            sequence.log.push(format!("maint apply {}", manifest["spec"]));
            assert_eq!(sequence.compare([&team, &twin]), None, "queued: {is_queued}\n{}", sequence.log.join("\n"));
        }
    }
}
