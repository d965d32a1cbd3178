//! A real Alertmanager on loopback.

use std::{fs, path::Path, process::Command};

use chrono::{TimeDelta, Utc};
use serde_json::{Value, json};

use crate::{Process, Wire, eventually, free_port, tools};

/// It stops when it is dropped.
pub struct Alertmanager {
    pub url: String,
    port: u16,
    command: Command,
    process: Process,
}

impl Alertmanager {
    /// An alert named Muting inhibits those with the label `mutable="yes"`.
    pub fn start(folder: &Path) -> Self {
        let port = free_port();
        let (home, programs) = (folder.join(format!("alertmanager-{port}")), tools("alertmanager"));
        let rule = json!({"source_matchers": ["alertname=Muting"], "target_matchers": ["mutable=yes"]});
        let config =
            json!({"route": {"receiver": "nobody"}, "receivers": [{"name": "nobody"}], "inhibit_rules": [rule]});
        fs::create_dir_all(&home)
            .and_then(|()| fs::write(home.join("config.yaml"), config.to_string()))
            .expect("a folder");
        let mut command = Command::new(programs.join("alertmanager"));
        command.current_dir(programs.join("..")).arg("--config.file").arg(home.join("config.yaml"));
        command.arg("--storage.path").arg(&home);
        command.args([&format!("--web.listen-address=127.0.0.1:{port}"), "--cluster.listen-address="]);
        let process = Process::start(&mut command, &home.join("log"));
        Self { url: format!("http://127.0.0.1:{port}"), port, command, process }.await_ready()
    }

    /// It forgets its alerts.
    pub fn restart(mut self) -> Self {
        self.process.restart(&mut self.command);
        self.await_ready()
    }

    fn await_ready(mut self) -> Self {
        eventually("Alertmanager to be ready", || {
            assert!(self.process.ended().is_none(), "Alertmanager ended:\n{}", self.process.log());
            Wire::plain(self.port).and_then(|mut wire| wire.get("/-/ready")).ok().filter(|(status, _)| *status == 200)
        });
        self
    }

    fn post(&self, resource: &str, body: &Value) {
        let path = format!("/api/v2/{resource}");
        let answer = Wire::plain(self.port).and_then(|mut wire| wire.post(&path, body.to_string().as_bytes()));
        assert!(matches!(answer, Ok((200, _))), "{path}: {answer:?}");
    }

    pub fn fire(&self, labels: &Value) {
        self.post(
            "alerts",
            &json!([{"labels": labels, "startsAt": Utc::now(), "endsAt": Utc::now() + TimeDelta::hours(1)}]),
        );
    }

    pub fn resolve(&self, labels: &Value) {
        self.post("alerts", &json!([{"labels": labels, "endsAt": Utc::now()}]));
    }

    pub fn silence(&self, name: &str) {
        let matcher = json!({"name": "alertname", "value": name, "isRegex": false});
        let (from, until) = (Utc::now(), Utc::now() + TimeDelta::hours(1));
        let silence =
            json!({"matchers": [matcher], "startsAt": from, "endsAt": until, "createdBy": "test", "comment": "test"});
        self.post("silences", &silence);
    }
}
