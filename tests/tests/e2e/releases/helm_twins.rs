//! Small charts, each drawn from a seed, leave the same by `helm template | kubectl maint apply --prune` as by Helm.
//!
//! `MAINT_CHARTS=1000` ships more of them.

use std::{
    collections::BTreeMap,
    fs,
    sync::atomic::{AtomicU64, Ordering},
};

use maint_tests::{Cluster, Output, deployment, merged, tools};
use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};
use serde_json::{Value, json};

use super::{job, objects, pruning::named};

const EVENTS: [&str; 8] = [
    "pre-install",
    "pre-upgrade",
    "post-upgrade",
    "pre-install,pre-upgrade",
    "post-install,post-upgrade",
    "pre-upgrade,post-upgrade",
    "pre-delete",
    "test",
];
const POLICIES: [&str; 6] = [
    "",
    "before-hook-creation",
    "hook-succeeded",
    "before-hook-creation,hook-succeeded",
    "before-hook-creation,hook-failed",
    "hook-succeeded,hook-failed",
];
const KINDS: [(&str, &str); 6] = [
    ("/api/v1", "configmaps"),
    ("/api/v1", "secrets"),
    ("/api/v1", "services"),
    ("/api/v1", "pods"),
    ("/apis/apps/v1", "deployments"),
    ("/apis/batch/v1", "jobs"),
];

/// A ConfigMap, a Secret, a Service or a Deployment.
fn plain(sort: usize, name: &str, version: u32, annotations: Value) -> Value {
    let idle = merged(deployment(name, &json!({"image": format!("app:{version}")})), &json!({"spec": {"replicas": 0}}));
    named(
        [objects(version).remove(3), objects(version).remove(4), objects(version).remove(2), idle][sort].clone(),
        name,
        annotations,
    )
}

/// Both versions, and whether a hook of the second fails.
fn draw(rng: &mut StdRng) -> ([Vec<Value>; 2], bool) {
    let mut versions = [1, 2].map(|version| vec![plain(0, "version", version, json!({}))]);
    let mut add = |rng: &mut StdRng, make: &dyn Fn(u32) -> Value| {
        let [first, second] = *[[1, 2], [1, 2], [1, 1], [1, 0], [0, 2]].choose(rng).unwrap();
        versions[0].extend((first > 0).then(|| make(first)));
        versions[1].extend((second > 0).then(|| make(second)));
    };
    for number in 0..rng.random_range(1..5) {
        let marks = if rng.random_ratio(1, 3) { json!({"helm.sh/resource-policy": "keep"}) } else { json!({}) };
        let sort = rng.random_range(0..4);
        add(rng, &|version| plain(sort, &format!("object-{number}"), version, marks.clone()));
    }
    for number in 0..rng.random_range(1..5) {
        let policy = Some(*POLICIES.choose(rng).unwrap()).filter(|policy| !policy.is_empty());
        let weight = rng.random_bool(0.7).then(|| rng.random_range(-1..2).to_string());
        let marks = json!({"helm.sh/hook": EVENTS.choose(rng), "helm.sh/hook-delete-policy": policy, "helm.sh/hook-weight": weight});
        let (marks, sort) = (merged(json!({}), &marks), rng.random_range(0..8));
        let (name, fails) = (format!("{}-hook-{number}", ["a", "z"].choose(rng).unwrap()), rng.random_ratio(1, 10));
        add(rng, &|version| {
            let job = job(&name, if fails && version == 2 { "fails" } else { "succeeds" }, marks.clone());
            match sort {
                0..3 => plain(sort, &name, version, marks.clone()),
                3 => job,
                _ => {
                    json!({"apiVersion": "v1", "kind": "Pod", "metadata": job["metadata"], "spec": job["spec"]["template"]["spec"]})
                }
            }
        });
    }
    let is_failing = |object: &Value| {
        object.to_string().contains("\"fails\"") && object["metadata"].to_string().contains("-upgrade")
    };
    let fails = versions[1].iter().any(is_failing);
    (versions, fails)
}

/// What is in the namespace, without what only one of the two tools keeps.
fn contents(cluster: &Cluster, namespace: &str) -> BTreeMap<String, Value> {
    let mut all = BTreeMap::new();
    for (root, resource) in KINDS {
        for object in cluster.api.list(&format!("{root}/namespaces/{namespace}/{resource}")) {
            let (metadata, spec) = (&object["metadata"], &object["spec"]);
            let name = metadata["name"].as_str().unwrap();
            if (name.contains("object-") || name.contains("-hook-") || name == "version")
                && metadata["generateName"].is_null()
                && metadata["deletionTimestamp"].is_null()
            {
                let marks = metadata["annotations"]
                    .as_object()
                    .into_iter()
                    .flatten()
                    .filter(|(key, _)| key.starts_with("helm.sh/"));
                let pod = spec["template"].get("spec").unwrap_or(spec);
                let marks: BTreeMap<_, _> = marks.collect();
                all.insert(
                    format!("{resource}/{name}"),
                    json!([marks, object["data"], spec["ports"], spec["replicas"], pod["containers"]]),
                );
            }
        }
    }
    all
}

/// Ships both versions both ways. False if we have refused the second.
fn compare(cluster: &Cluster, seed: u64) -> bool {
    let (versions, fails) = draw(&mut StdRng::seed_from_u64(seed));
    let [ours, theirs] = ["ours", "helm"].map(|tool| format!("chart-{seed}-{tool}"));
    for name in [&ours, &theirs] {
        cluster.api.must("POST", "/api/v1/namespaces", &json!({"metadata": {"name": name}}));
    }
    let helm =
        |arguments: String| cluster.shell.run(&format!("'{}' {arguments}", tools("helm4").join("helm").display()));
    for (number, objects) in (1..).zip(&versions) {
        let chart = cluster.folder.join(format!("charts/{seed}-{number}"));
        fs::create_dir_all(chart.join("templates")).unwrap();
        fs::write(chart.join("Chart.yaml"), "{apiVersion: v2, name: shop, version: 1.0.0}").unwrap();
        fs::write(
            chart.join("templates/all.yaml"),
            objects.iter().map(|object| format!("---\n{object:#}\n")).collect::<String>(),
        )
        .unwrap();
        let chart = chart.display();
        let rendered = helm(format!("template shop '{chart}' -n {ours}")).ok();
        let before = (number == 2).then(|| contents(cluster, &ours));
        let applied: Output =
            cluster.shell.feed(&format!("kubectl maint apply --name shop --prune -f - -n {ours}"), rendered);
        if applied.stderr.contains("nothing was applied: these files have no workload") {
            assert_eq!(Some(contents(cluster, &ours)), before, "seed {seed}");
            return false;
        }
        let upgraded = helm(format!("upgrade --install shop '{chart}' -n {theirs} --disable-openapi-validation"));
        let code = i32::from(fails && number == 2);
        assert_eq!((applied.code, upgraded.code), (code, code), "seed {seed}: {applied:#?} {upgraded:#?}");
        // After a failed hook, Helm has pruned what we keep, or lacks what we create first.
        let compared = |namespace| {
            let mut all = contents(cluster, namespace);
            all.retain(|name, _| code == 0 || name.contains("-hook-"));
            all
        };
        assert_eq!(compared(&ours), compared(&theirs), "seed {seed}, version {number}");
    }
    true
}

#[test]
fn a_chart_leaves_the_objects_that_helm_does_and_runs_its_hooks_in_helms_order() {
    let count: u64 = std::env::var("MAINT_CHARTS").map_or(30, |text| text.parse().expect("a number"));
    let cluster = Cluster::start("helm-twins");
    let next = AtomicU64::new(0);
    let work = || {
        std::iter::from_fn(|| Some(next.fetch_add(1, Ordering::Relaxed)).filter(|seed| *seed < count))
            .filter(|seed| compare(&cluster, *seed))
            .collect::<Vec<_>>()
    };
    let shipped: Vec<u64> = std::thread::scope(|scope| {
        [(); 5].map(|()| scope.spawn(work)).into_iter().flat_map(|worker| worker.join().unwrap()).collect()
    });

    let mut hooks: BTreeMap<String, Vec<String>> = BTreeMap::new();
    for entry in cluster.audit("-hook-") {
        let (object, is_real) = (&entry["objectRef"], !entry["requestURI"].as_str().unwrap().contains("dryRun"));
        let is_run =
            ["jobs", "pods"].iter().any(|resource| object["resource"] == *resource) && object["subresource"].is_null();
        if is_run
            && is_real
            && entry["responseStatus"]["code"] == 201
            && !entry["user"].to_string().contains("job-controller")
        {
            hooks
                .entry(object["namespace"].as_str().unwrap().into())
                .or_default()
                .push(object["name"].as_str().unwrap().into());
        }
    }
    for seed in &shipped {
        assert_eq!(hooks.get(&format!("chart-{seed}-ours")), hooks.get(&format!("chart-{seed}-helm")), "seed {seed}");
    }
    let run: usize = hooks.values().map(Vec::len).sum();
    println!(
        "{} charts are equal, with {} hooks run; {} were refused",
        shipped.len(),
        run / 2,
        count - shipped.len() as u64
    );
    assert!(shipped.len() as u64 > count * 3 / 4 && run as u64 > count);
}
