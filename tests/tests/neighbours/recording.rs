//! Keeps the writes of the real controllers in `tests/data/recorded`, for the tests that run without the controller.
//!
//! `MAINT_RECORD=1` rewrites those files.

use std::{
    fs,
    io::Write,
    time::{Duration, Instant},
};

use flate2::{Compression, write::GzEncoder};
use maint_tests::{Cluster, Team, eventually, repository};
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

/// The tools' requests in one test of `syncs`, in the steps that the test waits for.
pub struct Recorder {
    cluster: &'static Cluster,
    case: String,
    /// How many entries of the audit log are in `lines`.
    taken: usize,
    lines: Vec<Value>,
}

impl Recorder {
    pub fn new(cluster: &'static Cluster, case: &str) -> Self {
        Self { cluster, case: case.to_owned(), taken: 0, lines: Vec::new() }
    }

    /// The tools' writes and our wake-ups, in the order in which they ended.
    fn entries(&self) -> Vec<Value> {
        let counts = |entry: &Value| {
            let (object, user) = (&entry["objectRef"], entry["user"]["username"].as_str().unwrap_or_default());
            let is_wake_up = entry["impersonatedUser"].is_object() && entry["responseStatus"]["code"] == 200;
            let is_tools = user.contains(":argocd:") || user.contains(":flux-system:");
            let is_its =
                [&object["namespace"], &object["name"]].iter().any(|name| name.to_string().contains(&self.case));
            (is_wake_up || is_tools) && is_its && object["resource"] != "events"
        };
        self.cluster.audit(&self.case).into_iter().filter(counts).collect()
    }

    /// Waits until the tools are quiet, so that no request is in another step than the one whose window has judged it.
    pub fn end_step(&mut self) {
        let (mut count, mut since) = (0, Instant::now());
        let entries = eventually("the tools to be quiet", || {
            let entries = self.entries();
            if entries.len() != count {
                (count, since) = (entries.len(), Instant::now());
            }
            (since.elapsed() > QUIET).then_some(entries)
        });
        self.lines.extend(entries[self.taken..].iter().filter_map(line));
        self.lines.push(json!("step"));
        self.taken = entries.len();
    }
}

const QUIET: Duration = Duration::from_millis(2000);

fn line(entry: &Value) -> Option<Value> {
    let (path, status) = (&entry["requestURI"], &entry["responseStatus"]);
    if entry["impersonatedUser"].is_object() {
        return Some(json!({"woken": path.as_str()?.split('?').next()}));
    }
    let is_denied = status["message"].as_str().is_some_and(|message| message.contains(".kubemaint.dev\""));
    let mut body = entry["requestObject"].clone();
    if let Some(metadata) = body.get_mut("metadata").and_then(Value::as_object_mut) {
        metadata.remove("managedFields");
    }
    let user = entry["user"]["username"].as_str()?.rsplit(':').next();
    let is_empty = entry["verb"] == "patch" && body == json!({});
    ((is_denied || status["code"].as_u64() < Some(300)) && !is_empty)
        .then(|| json!({"user": user, "verb": entry["verb"], "path": path, "denied": is_denied, "body": body}))
}

impl Drop for Recorder {
    fn drop(&mut self) {
        if std::env::var_os("MAINT_RECORD").is_some() && !std::thread::panicking() && !self.lines.is_empty() {
            let text: String = self.lines.iter().map(|line| format!("{line}\n")).collect();
            let text = text.replace(self.cluster.folder.to_str().unwrap(), "");
            let file =
                fs::File::create(repository().join(format!("tests/data/recorded/{}.jsonl.gz", self.case))).unwrap();
            GzEncoder::new(file, Compression::best()).write_all(text.as_bytes()).unwrap();
        }
    }
}
