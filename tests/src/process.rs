//! Processes that never outlive us, and waiting with a deadline.

use std::{
    fs::File,
    io::Write,
    net::TcpListener,
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Child, Command, ExitStatus, Stdio},
    sync::atomic::{AtomicU32, Ordering},
    time::{Duration, Instant},
};

/// A process that is killed when this is dropped, or when we die without dropping it.
pub struct Process {
    child: Child,
    /// Kills the child when its input ends without a line.
    watchdog: Child,
    log: PathBuf,
}

impl Process {
    /// Starts `command` with its output appended to `log`.
    pub fn start(command: &mut Command, log: &Path) -> Self {
        let file = || File::options().create(true).append(true).open(log).expect("a log file");
        let child = command.stdin(Stdio::null()).stdout(file()).stderr(file()).process_group(0).spawn();
        let child = child.unwrap_or_else(|error| panic!("cannot start {:?}: {error}", command.get_program()));
        let mut watchdog = Command::new("sh");
        watchdog.args(["-c", &format!("read _ || kill -9 {}", child.id())]).process_group(0);
        let watchdog = watchdog.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().expect("sh");
        Self { child, watchdog, log: log.to_owned() }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Sends a signal, such as `STOP`.
    pub fn signal(&self, name: &str) {
        let sent = Command::new("sh").args(["-c", &format!("kill -{name} {}", self.id())]).status();
        assert!(sent.is_ok_and(|status| status.success()), "cannot send SIG{name}");
    }

    /// How the process ended, if it has.
    pub fn ended(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().expect("the state of a child")
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(&self.log).unwrap_or_default()
    }

    /// The most memory that the process has had resident, in MiB.
    pub fn peak_memory(&self) -> f64 {
        self.peak_memory_so_far().expect("a process that runs")
    }

    /// None once the process has ended.
    pub fn peak_memory_so_far(&self) -> Option<f64> {
        self.memory("VmHWM:")
    }

    /// What is resident now, in MiB: heap and stacks, and mapped program code.
    pub fn memory_parts(&self) -> (f64, f64) {
        self.memory("RssAnon:").zip(self.memory("RssFile:")).expect("a process that runs")
    }

    /// The processor time used so far, in clock ticks. Needs Linux.
    pub fn ticks(&self) -> f64 {
        let stat = std::fs::read_to_string(format!("/proc/{}/stat", self.id())).expect("/proc");
        let after_name = stat.rsplit_once(')').expect(&stat).1;
        after_name.split_whitespace().skip(11).take(2).map(|ticks| ticks.parse::<f64>().expect(&stat)).sum()
    }

    /// Needs Linux.
    fn memory(&self, field: &str) -> Option<f64> {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.id())).ok()?;
        let kilobytes = status.lines().find_map(|line| line.strip_prefix(field)?.split_whitespace().next());
        Some(kilobytes?.parse::<f64>().ok()? / 1024.0)
    }

    /// Kills it, and starts `command` with the same log.
    pub fn restart(&mut self, command: &mut Command) {
        self.kill();
        *self = Self::start(command, &self.log);
    }

    pub fn kill(&mut self) {
        self.watchdog.stdin.take().map(|mut input| input.write_all(b"\n"));
        drop((self.child.kill(), self.child.wait(), self.watchdog.wait()));
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

/// A loopback port that is free, below the range that outgoing connections use, and not given out before.
pub fn free_port() -> u16 {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    let candidate =
        || 10_000 + ((std::process::id() % 55 * 400 + NEXT.fetch_add(1, Ordering::Relaxed)) % 22_000) as u16;
    std::iter::repeat_with(candidate).find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok()).expect("a port")
}

/// The first answer that `find` gives within a minute.
#[track_caller]
pub fn eventually<T>(what: &str, find: impl FnMut() -> Option<T>) -> T {
    eventually_within(Duration::from_secs(60), what, find)
}

#[track_caller]
pub fn eventually_within<T>(limit: Duration, what: &str, mut find: impl FnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(found) = find() {
            return found;
        }
        assert!(began.elapsed() < limit, "gave up after {limit:?} waiting for: {what}");
        std::thread::sleep((began.elapsed() / 5).clamp(Duration::from_millis(15), Duration::from_millis(250)));
    }
}

/// Checks that something stays true for a while. For what must not happen and leaves no other sign to wait for.
#[track_caller]
pub fn holds_for(length: Duration, what: &str, mut holds: impl FnMut() -> bool) {
    let began = Instant::now();
    eventually_within(length * 2 + Duration::from_secs(30), what, || {
        assert!(holds(), "no longer true after {:?}: {what}", began.elapsed());
        (began.elapsed() >= length).then_some(())
    });
}
