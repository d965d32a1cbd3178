//! Keeps the writes of one sync in `tests/data/recorded`, for the tests that run without the controller.
//!
//! `MAINT_RECORD=1` rewrites those files.

use std::fs;

use maint_tests::{Team, repository};
use serde_json::{Value, json};

/// The writes with which the controller's `account` has done something for the team, in their order.
pub fn writes(team: &Team, account: &str) -> Vec<Value> {
    let entries = team.cluster.audit(&format!(":{account}\"")).into_iter().filter(|entry| {
        let object = &entry["objectRef"];
        (object["namespace"] == team.name || object["name"] == team.name)
            && object["resource"] != "events"
            && entry["responseStatus"]["code"].as_u64() < Some(300)
    });
    entries
        .map(|entry| json!({"verb": entry["verb"], "path": entry["requestURI"], "body": entry["requestObject"]}))
        .collect()
}

/// `first` deployed version 1, and `second` version 2.
pub fn keep(team: &Team, name: &str, first: &[Value], second: &[Value]) {
    assert!(first.len() > 4 && second.len() > 4, "too few writes were logged: {first:#?} {second:#?}");
    if std::env::var_os("MAINT_RECORD").is_some() {
        for (version, writes) in [(1, first), (2, second)] {
            let text: String = writes.iter().map(|write| format!("{write}\n")).collect();
            let text = text.replace(team.cluster.folder.to_str().unwrap(), "").replace(&team.name, "TEAM");
            fs::write(repository().join(format!("tests/data/recorded/{name}-{version}.jsonl")), text).unwrap();
        }
    }
}
