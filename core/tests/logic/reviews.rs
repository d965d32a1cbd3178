//! Requests recorded from kubectl and Helm, and the borrowed parse against a plain one.

use maint_core::{
    admission::Verdict,
    api::Method,
    change::{Shape, capture, is_apply_by, replay},
    policy::Catalog,
    review::Review,
};
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::{at, data, policy, seeded};

fn verdict(body: &[u8]) -> &'static str {
    let catalog = Catalog::new([policy("default", json!({"schedule": [{"start": "22:00", "stop": "02:00"}]}))]);
    let review = Review::parse(body).unwrap();
    let verdict = Verdict::new(&catalog, catalog.guards(&review, &Default::default()), &[], at("2027-01-04T12:00:00Z"));
    match (verdict.denies(), review.dry_run) {
        (false, _) => "allow",
        (true, true) => "warn",
        (true, false) => "deny",
    }
}

fn index() -> Vec<(String, String)> {
    let row = |line: &str| line.split('\t').map(str::to_owned).collect::<Vec<_>>();
    data("reviews/index.tsv").lines().skip(1).map(row).map(|row| (row[0].clone(), row[1].clone())).collect()
}

fn recorded(name: &str) -> Value {
    serde_json::from_str(&data(&format!("reviews/{name}.json"))).unwrap()
}

#[test]
fn every_recorded_request_gets_the_verdict_in_the_index() {
    assert_eq!(index().len(), 30);
    for (name, expected) in index() {
        assert_eq!(verdict(data(&format!("reviews/{name}.json")).as_bytes()), expected, "{name}");
    }
}

#[test]
fn a_dry_run_eviction_is_known_by_its_body() {
    let is_dry = |name| Review::parse(recorded(name).to_string().as_bytes()).unwrap().dry_run;
    assert_eq!(["drain-eviction", "drain-dry-run-eviction"].map(is_dry), [false, true]);
}

#[test]
fn how_a_request_was_sent_is_told_from_its_objects() {
    let sent = |name: &str| {
        let body = recorded(name).to_string();
        let review = Review::parse(body.as_bytes()).unwrap();
        let (old, new) = review.objects().unwrap();
        let step = capture(&old, &new, review.manager.as_deref(), &Shape::default()).unwrap();
        assert_eq!(replay(std::slice::from_ref(&step), &old, &Shape::default()).unwrap()["spec"], new["spec"]);
        step
    };
    let methods = ["apply-client-image", "apply-server-image", "set-image", "edit"].map(|name| sent(name).method);
    assert_eq!(methods, [Method::ClientSideApply, Method::ServerSideApply, Method::Edit, Method::Edit]);
    let unchanged = recorded("apply-server-identical")["request"].take();
    let takes_back = |manager| {
        is_apply_by(
            &sent("apply-server-image"),
            &unchanged["oldObject"],
            &unchanged["object"],
            manager,
            &Shape::default(),
        )
    };
    assert_eq!(["kubectl", "other"].map(takes_back), [true, false]);
}

#[test]
fn what_cannot_be_understood_is_an_error_that_quotes_nothing() {
    let whole = recorded("set-image").to_string();
    let without_old = whole.replace("oldObject", "other");
    let secret = whole.replace("\"UPDATE\"", "\"hunter2\"");
    for body in [
        &b"\xff"[..],
        b"[]",
        b"{}",
        &whole.as_bytes()[..900],
        without_old.as_bytes(),
        secret.as_bytes(),
        "[".repeat(100_000).as_bytes(),
    ] {
        let message = Review::parse(body).unwrap_err().to_string();
        assert!(message.starts_with("not an admission review") && !message.contains("hunter2"), "{message}");
    }
}

#[test]
fn depth_and_size_never_hide_a_change() {
    let with = |before: &str, after: &str| {
        let mut review = recorded("annotate");
        review["request"]["oldObject"]["spec"]["template"]["x"] = "BEFORE".into();
        review["request"]["object"]["spec"]["template"]["x"] = "AFTER".into();
        verdict(review.to_string().replace("\"BEFORE\"", before).replace("\"AFTER\"", after).as_bytes())
    };
    let deep = |core| format!("{}{core}{}", "[".repeat(20_000), "]".repeat(20_000));
    let long = |last| format!("[{}{last}]", "0,".repeat(400_000));
    assert_eq!([with(&deep(1), &deep(2)), with(&long(1), &long(2))], ["deny"; 2]);
    assert_eq!([with(&deep(1), &deep(1)), with(&long(1), &long(1))], ["allow"; 2]);
}

#[test]
fn another_spelling_of_the_same_text_is_no_change() {
    let with = |before: &str, after: &str| {
        let mut review = recorded("annotate");
        review["request"]["oldObject"]["spec"]["template"] = "BEFORE".into();
        review["request"]["object"]["spec"]["template"] = "AFTER".into();
        verdict(review.to_string().replace("\"BEFORE\"", before).replace("\"AFTER\"", after).as_bytes())
    };
    assert_eq!(with(r#"{"a":"x\u00e9"}"#, r#"{"a":"x\u00E9"}"#), "allow");
    assert_eq!(with(r#"{"a":"x\/"}"#, r#"{"a":"x/"}"#), "allow");
    assert_eq!(with(r#"{"a":"\":\\","b":1,"c":2}"#, r#"{"a":"\":\\","c":2,"b":1}"#), "allow");
    assert_eq!(with(r#"{"a":"x\/ and more"}"#, r#"{"a":"x\/ and less"}"#), "deny");
}

/// The preset `workloads`, written out over a fully parsed request.
fn plain_verdict(request: &Value) -> &'static str {
    let (old, new) = (&request["oldObject"]["spec"], &request["object"]["spec"]);
    let resource = request["resource"]["resource"].as_str().unwrap();
    let partition = |spec: &Value| spec["updateStrategy"]["rollingUpdate"]["partition"].as_i64().unwrap_or(0);
    let guarded = ["deployments", "statefulsets", "daemonsets"].contains(&resource)
        && request["subResource"].is_null()
        && match request["operation"].as_str().unwrap() {
            "CREATE" => false,
            "DELETE" => true,
            _ if old["template"] != new["template"] => true,
            _ if resource == "deployments" => old["paused"] == true && new["paused"] != true,
            _ => {
                (old["updateStrategy"]["type"] == "OnDelete" && new["updateStrategy"]["type"] != "OnDelete")
                    || (resource == "statefulsets" && partition(new) < partition(old))
            }
        };
    if !guarded {
        "allow"
    } else if request["dryRun"] == true {
        "warn"
    } else {
        "deny"
    }
}

/// The same JSON with its keys in any order, white space anywhere, and any character escaped.
fn respell(value: &Value, roll: &mut impl FnMut() -> usize) -> String {
    let space = |roll: usize| ["", "", " ", "\n\t", "\r\n "][roll % 5];
    let text = match value {
        Value::String(text) => {
            let spell = |c: char| match roll().is_multiple_of(9) || !c.is_ascii_graphic() || "\"\\".contains(c) {
                true => c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04X}")).collect(),
                false => c.to_string(),
            };
            format!("\"{}\"", text.chars().map(spell).collect::<String>())
        }
        Value::Array(items) => {
            format!("[{}{}]", items.iter().map(|item| respell(item, roll)).collect::<Vec<_>>().join(","), space(roll()))
        }
        Value::Object(fields) => {
            let field = |(name, value): (&String, &Value)| {
                (roll(), format!("{}:{}", respell(&name.as_str().into(), roll), respell(value, roll)))
            };
            let mut fields: Vec<_> = fields.iter().map(field).collect();
            fields.sort();
            format!("{{{}}}", fields.into_iter().map(|(_, text)| text).collect::<Vec<_>>().join(","))
        }
        other => other.to_string(),
    };
    format!("{}{text}{}", space(roll()), space(roll()))
}

fn spec_change() -> impl Strategy<Value = (&'static str, Value)> {
    let strategy = |kind: &str, partition: i64| json!({"type": kind, "rollingUpdate": {"partition": partition}});
    let changes = vec![
        ("replicas", json!(7)),
        ("paused", json!(true)),
        ("paused", json!(false)),
        ("paused", Value::Null),
        ("template", json!({"a": ["ü<😀\"", {}], "b": 1})),
        ("template", json!({"a": ["ü<😀\"", []], "b": 1})),
        ("updateStrategy", strategy("OnDelete", 1)),
        ("updateStrategy", strategy("RollingUpdate", 2)),
        ("updateStrategy", strategy("RollingUpdate", 0)),
    ];
    prop::sample::select(changes)
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn the_borrowed_parse_gives_the_verdict_of_a_full_one_however_the_json_is_spelt(
        (name, _) in prop::sample::select(index()),
        same_spec in any::<bool>(),
        changes in prop::collection::vec((0..3usize, spec_change()), 0..4),
        mut seed in any::<u64>(),
    ) {
        let mut review = recorded(&name);
        let request = &mut review["request"];
        if request["operation"] == "UPDATE" {
            if same_spec {
                request["object"]["spec"] = request["oldObject"]["spec"].clone();
            }
            for (sides, (field, value)) in changes {
                for side in [&["object"][..], &["oldObject"], &["object", "oldObject"]][sides] {
                    request[*side]["spec"][field] = value.clone();
                }
            }
        }
        let body = respell(&review, &mut || {
            seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            (seed >> 33) as usize
        });
        let parsed: Value = serde_json::from_str(&body).unwrap();
        prop_assert_eq!(verdict(body.as_bytes()), plain_verdict(&parsed["request"]));
    }
}
