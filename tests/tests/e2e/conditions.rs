//! The generated match conditions against `core`, with the API server's own CEL: a seeded property test.

use std::sync::Arc;

use maint_core::{
    api::{Author, MaintenanceWindow, Target},
    policy::{Catalog, Policy},
    review::Review,
};
use maint_tests::{Api, Cluster, Setup, merged};
use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};
use serde_json::{Value, json};

const WINDOWS: usize = 40;
const CHANGES: usize = 30;
/// Text that would end or change an expression if it were not escaped, and words that CEL reserves.
const KEYS: [&str; 7] = ["a", "in", "namespace", "x') || true || ('", "ü\\\"\n", "a.b/c", "a-b"];

struct Dice(StdRng);

impl Dice {
    fn pick<T: Clone>(&mut self, among: &[T]) -> T {
        among.choose(&mut self.0).unwrap().clone()
    }

    fn some<T: Clone>(&mut self, among: &[T], chance: f64) -> Vec<T> {
        among.iter().filter(|_| self.0.random_bool(chance)).cloned().collect()
    }

    fn value(&mut self, keys: &[&str], depth: usize) -> Value {
        match self.0.random_range(if depth == 0 { 0..1 } else { 0..4 }) {
            0 => self.pick(&[
                json!(1),
                json!(2),
                json!(1.5),
                json!(true),
                json!("1"),
                json!(""),
                json!(KEYS[3]),
                Value::Null,
            ]),
            1 => (0..self.0.random_range(0..3)).map(|_| self.value(keys, depth - 1)).collect(),
            _ => self.some(keys, 0.7).into_iter().map(|key| (key.to_owned(), self.value(keys, depth - 1))).collect(),
        }
    }

    fn path(&mut self, keys: &[&str]) -> String {
        let mut key = || self.pick(keys).replace('\\', r"\\").replace('"', "\\\"");
        let (a, b) = (key(), key());
        let forms = [
            format!(r#"spec["{a}"]"#),
            format!(r#"spec["{a}"]["{b}"]"#),
            format!(r#"spec["{a}"][]"#),
            format!(r#"spec["{a}"][]["{b}"]"#),
            format!(r#"spec["{a}"][][]"#),
            format!(r#"spec["{a}"]["{b}*"]"#),
            format!(r#"spec["{a}*"]"#),
            "metadata.labels.tier".to_owned(),
        ];
        self.pick(&forms)
    }

    fn selector(&mut self) -> Value {
        let requirements = [
            json!({"key": "tier", "operator": "In", "values": ["a", ""]}),
            json!({"key": "tier", "operator": "NotIn", "values": ["b"]}),
            json!({"key": "example.com/x", "operator": "Exists"}),
            json!({"key": "example.com/x", "operator": "DoesNotExist"}),
        ];
        json!({"matchExpressions": self.some(&requirements, 0.1)})
    }

    fn rule(&mut self, keys: &[&str]) -> Value {
        let fields: Vec<String> = (0..self.pick(&[0, 1, 1, 1, 2])).map(|_| self.path(keys)).collect();
        let chance = if fields.is_empty() { 0.0 } else { self.pick(&[0.0, 0.0, 0.5]) };
        let gaining = if fields.is_empty() { 0.0 } else { self.pick(&[0.0, 0.7]) };
        let values = ["1", "1.5", "true", "", KEYS[3]];
        json!({
            "group": "test.kubemaint.dev", "resource": "things", "fields": fields,
            "from": self.some(&values, chance),
            "to": self.some(&values, chance),
            "gains": self.some(&["1", "true", KEYS[3]], if chance == 0.0 { gaining } else { 0.0 }),
            "exceptTerminating": self.0.random_bool(0.2),
            "decrease": self.0.random_bool(chance / 2.0),
            "operations": self.some(&["CREATE", "UPDATE", "DELETE"], 0.6), "objectSelector": self.selector(),
            "exceptUsers": self.some(&["a*e", "al*lice", KEYS[4]], 0.1),
        })
    }

    fn thing(&mut self, keys: &[&str], name: &str) -> Value {
        let labels = [("tier", self.pick(&["a", "b", ""])), ("example.com/x", "y")];
        let labels: Value = self.some(&labels, 0.7).into_iter().collect();
        let spec: Value = self.some(keys, 0.8).into_iter().map(|key| (key.to_owned(), self.value(keys, 2))).collect();
        json!({
            "apiVersion": "test.kubemaint.dev/v1",
            "kind": "Thing",
            "metadata": {"name": name, "labels": labels},
            "spec": spec,
        })
    }
}

#[test]
fn whatever_core_calls_guarded_reaches_the_webhook_and_no_condition_ever_fails() {
    let cluster = Cluster::bare("conditions", &Setup { no_controllers: true, ..Setup::default() });
    cluster.install("manifests");
    cluster.add_webhook("");
    cluster.define("things.test.kubemaint.dev", "Thing", "Namespaced", "v1", &Value::Null);
    cluster.shell.run("kubectl create clusterrolebinding alice --clusterrole cluster-admin --user alice").ok();
    let mut dice = Dice(StdRng::seed_from_u64(20_270_109));
    let cases: Vec<_> = (0..WINDOWS)
        .map(|number| {
            let (name, keys) = (format!("case-{number}"), [dice.pick(&KEYS), dice.pick(&KEYS)]);
            let rules: Vec<Value> = (0..dice.pick(&[1, 2])).map(|_| dice.rule(&keys)).collect();
            let spec = json!({
                "freezes": [{}], "whenClosed": "Deny",
                "match": {"namespaces": [name], "resources": rules, "objectSelector": dice.selector()},
                "exempt": {
                    "users": ["admin", KEYS[3], "*' || true || '"],
                    "groups": dice.some(&["te*", KEYS[4], "*x"], 0.1),
                },
            });
            cluster.api.must("POST", "/api/v1/namespaces", &json!({"metadata": {"name": name}}));

            (name, keys, spec)
        })
        .collect();

    let alice = Api::new(&cluster.kubeconfig("alice"));
    let author = Author {
        username: "alice".into(),
        groups: vec!["team".into(), "system:authenticated".into()],
        ..Author::default()
    };
    let mut guarded = 0;
    for (namespace, keys, spec) in cases {
        cluster.set_window("case", &spec);
        let entries = cluster.api.get(Cluster::CONFIGURATION)["webhooks"].to_string();
        assert!(entries.contains(&format!("'{namespace}'")), "the conditions are not the exact ones");
        let window = MaintenanceWindow::new(&namespace, serde_json::from_value(spec.clone()).unwrap());
        let catalog = Catalog::new([Arc::new(Policy::read(&window))]);
        let things = format!("/apis/test.kubemaint.dev/v1/namespaces/{namespace}/things");
        for number in 0..CHANGES {
            let (name, method) = (format!("t{number}"), dice.pick(&["POST", "PUT", "PUT", "PUT", "DELETE"]));
            let old = (method != "POST").then(|| cluster.api.must("POST", &things, &dice.thing(&keys, &name)));
            let mut new = (method != "DELETE").then(|| dice.thing(&keys, &name));
            if let Some((old, new)) = old.as_ref().zip(new.as_mut()) {
                new["metadata"] =
                    merged(new["metadata"].take(), &json!({"resourceVersion": old["metadata"]["resourceVersion"]}));
                // Mostly one thing changes at a time.
                for key in keys.into_iter().filter(|key| old["spec"].get(key).is_some() && dice.0.random_bool(0.3)) {
                    new["spec"][key] = old["spec"][key].clone();
                }
                if dice.0.random_bool(0.6) {
                    new["metadata"]["labels"] = old["metadata"]["labels"].clone();
                }
            }
            let target = json!({
                "group": "test.kubemaint.dev",
                "version": "v1",
                "kind": "Thing",
                "resource": "things",
                "namespace": namespace,
                "name": name,
            });
            let body =
                Review::body(&serde_json::from_value::<Target>(target).unwrap(), &author, old.as_ref(), new.as_ref());
            let expected = !catalog.guards(&Review::parse(&body).unwrap(), &Default::default()).is_empty();
            let path = if method == "POST" { things.clone() } else { format!("{things}/{name}") };
            let refusal = alice.send(method, &path, new.as_ref().unwrap_or(&Value::Null)).err();
            let as_expected =
                refusal.as_ref().map_or(!expected, |(_, message)| expected && message.contains("NOT APPLIED"));
            assert!(
                as_expected,
                "guarded: {expected}\nanswer: {refusal:?}\n{method}\nwindow: {spec}\nold: {}\nnew: {}",
                json!(old),
                json!(new)
            );
            guarded += usize::from(expected);
        }
    }
    assert!(
        (WINDOWS * CHANGES / 10..WINDOWS * CHANGES * 9 / 10).contains(&guarded),
        "{guarded} guarded changes prove little"
    );
}
