//! One `maint-webhook` process, outside the cluster but under its shipped service account.

use std::{path::Path, process::Command};

use crate::{ControlPlane, Process, Wire, built, eventually, free_port, tools};

pub struct Webhook {
    pub process: Process,
    pub port: u16,
    pub admin_port: u16,
    pub is_clock_shifted: bool,
}

impl Webhook {
    /// Starts a replica on ports of its own, without waiting for it.
    pub fn spawn(plane: &ControlPlane, flags: &str) -> Self {
        Self::spawn_at(plane, flags, free_port(), free_port())
    }

    /// `flags` may give another `--url` than the address that it listens on.
    pub fn spawn_at(plane: &ControlPlane, flags: &str, port: u16, admin_port: u16) -> Self {
        Self::start(plane, flags, [port, admin_port], None)
    }

    /// Another build of it.
    pub fn spawn_program(plane: &ControlPlane, program: &Path) -> Self {
        Self::start_program(plane, program, "", [free_port(), free_port()], None)
    }

    /// With a wall clock that is ahead by so many seconds.
    pub fn spawn_ahead(plane: &ControlPlane, flags: &str, seconds: u32) -> Self {
        Self::start(plane, flags, [free_port(), free_port()], Some(seconds))
    }

    /// For one of [`Self::spawn_ahead`]. Its clock jumps within two seconds.
    pub fn move_clock(&self, plane: &ControlPlane, seconds: u32) {
        set_clock(plane, self.port, seconds);
    }

    fn start(plane: &ControlPlane, flags: &str, ports: [u16; 2], ahead: Option<u32>) -> Self {
        Self::start_program(plane, &built().join("maint-webhook"), flags, ports, ahead)
    }

    fn start_program(
        plane: &ControlPlane,
        program: &Path,
        flags: &str,
        [port, admin_port]: [u16; 2],
        ahead: Option<u32>,
    ) -> Self {
        let url = if flags.contains("--url") { String::new() } else { format!("--url https://127.0.0.1:{port}") };
        let line = format!("--listen 127.0.0.1:{port} --admin-listen 127.0.0.1:{admin_port} {url} {flags}");
        let mut command = Command::new(program);
        command.args(shlex::split(&line).expect("flags")).env("KUBECONFIG", plane.kubeconfig("maint-webhook"));
        // As in the image.
        command.env("MIMALLOC_PURGE_DELAY", "1");
        if let Some(seconds) = ahead {
            command.env("LD_PRELOAD", tools("faketime").join("../lib/faketime/libfaketime.so.1"));
            set_clock(plane, port, seconds);
            command.env("FAKETIME_TIMESTAMP_FILE", plane.folder.join(format!("clock-{port}")));
            command.env("FAKETIME_CACHE_DURATION", "1").env("DONT_FAKE_MONOTONIC", "1");
        }
        Self {
            is_clock_shifted: ahead.is_some(),
            process: Process::start(&mut command, &plane.folder.join(format!("webhook-{port}.log"))),
            port,
            admin_port,
        }
    }

    pub fn await_ready(mut self) -> Self {
        eventually("the webhook to be ready", || {
            assert!(self.process.ended().is_none(), "maint-webhook ended:\n{}", self.process.log());
            self.is_ready().then_some(())
        });
        self
    }

    pub fn is_ready(&self) -> bool {
        self.admin("/readyz").is_some()
    }

    /// The body of a page on the admin address, if it answers 200.
    pub fn admin(&self, path: &str) -> Option<String> {
        let answer = Wire::plain(self.admin_port).and_then(|mut wire| wire.get(path));
        answer.ok().filter(|(status, _)| *status == 200).map(|(_, body)| body)
    }

    /// The sum of the samples whose name and labels start with `series`.
    pub fn metric(&self, series: &str) -> f64 {
        let page = self.admin("/metrics").unwrap_or_default();
        page.lines()
            .filter(|line| line.starts_with(series))
            .filter_map(|line| line.rsplit(' ').next()?.parse::<f64>().ok())
            .sum()
    }

    pub fn leads(&self) -> bool {
        self.metric("maint_leader ") == 1.0
    }
}

fn set_clock(plane: &ControlPlane, port: u16, seconds: u32) {
    let [draft, file] = ["draft", "clock"].map(|name| plane.folder.join(format!("{name}-{port}")));
    std::fs::write(&draft, format!("+{seconds}\n"))
        .and_then(|()| std::fs::rename(draft, file))
        .expect("the clock's file");
}
