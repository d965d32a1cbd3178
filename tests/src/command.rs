//! Runs kubectl, the plugin and Helm as a user would.

use std::{
    ffi::OsString,
    io::Write,
    path::PathBuf,
    process::{Command, Stdio},
};

use serde_json::Value;

/// An environment to run command lines in. They are split as a shell would, but no shell runs.
#[derive(Clone, Debug)]
pub struct Shell {
    variables: Vec<(String, OsString)>,
}

#[derive(Debug)]
#[must_use = "say what you expect of the command"]
pub struct Output {
    pub line: String,
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Shell {
    /// With `folders` first on the `PATH`.
    pub fn new(folders: &[PathBuf]) -> Self {
        let inherited = std::env::var_os("PATH").unwrap_or_default();
        let path = std::env::join_paths(folders.iter().cloned().chain(std::env::split_paths(&inherited)));
        let shell = Self { variables: vec![("PATH".into(), path.expect("a PATH"))] };
        // A kubectl that collects no garbage starts in a quarter less time, and the tests start thousands. The
        // benchmarks, which are release builds, compare us with kubectl as people run it.
        if cfg!(debug_assertions) { shell.with("GOGC", "off").with("GOMEMLIMIT", "512MiB") } else { shell }
    }

    pub fn with(&self, name: &str, value: impl Into<OsString>) -> Self {
        Self { variables: self.variables.iter().cloned().chain([(name.to_owned(), value.into())]).collect() }
    }

    pub fn variable(&self, name: &str) -> Option<&OsString> {
        self.variables.iter().rfind(|(known, _)| known == name).map(|(_, value)| value)
    }

    pub fn command(&self, line: &str) -> Command {
        let words = shlex::split(line).unwrap_or_else(|| panic!("cannot split: {line}"));
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]).envs(self.variables.iter().cloned()).current_dir(crate::repository());
        command
    }

    pub fn run(&self, line: &str) -> Output {
        self.feed(line, "")
    }

    /// Runs `line` with `input` on its standard input.
    pub fn feed(&self, line: &str, input: impl ToString) -> Output {
        let child = self.command(line).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        let mut child = child.unwrap_or_else(|error| panic!("cannot run {line}: {error}"));
        let (mut stdin, input) = (child.stdin.take().expect("a pipe"), input.to_string());
        let output = std::thread::scope(|scope| {
            scope.spawn(move || stdin.write_all(input.as_bytes()));
            child.wait_with_output().expect("the output of a command")
        });
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        Output { line: line.to_owned(), code: output.status.code().unwrap_or(-1), stdout, stderr }
    }
}

impl Output {
    /// Asserts success, and gives the standard output.
    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.code, 0, "`{}` failed:\n{}{}", self.line, self.stdout, self.stderr);
        self.stdout
    }

    #[track_caller]
    pub fn json(self) -> Value {
        let text = self.ok();
        serde_json::from_str(&text).unwrap_or_else(|error| panic!("{error} in:\n{text}"))
    }

    /// Asserts success with a warning that contains `text`, and gives the standard error.
    #[track_caller]
    pub fn warns(self, text: &str) -> String {
        assert!(self.code == 0 && self.stderr.contains(text), "expected a warning with {text:?}: {self:#?}");
        self.stderr
    }

    /// Asserts failure with a message that contains `text`, and gives the standard error.
    #[track_caller]
    pub fn fails(self, text: &str) -> String {
        assert!(self.code != 0 && self.stderr.contains(text), "expected a failure with {text:?}: {self:#?}");
        self.stderr
    }

    /// Asserts our denial of a change that was queued, and gives the run's name.
    #[track_caller]
    pub fn queued(self) -> String {
        let message = self.fails("NOT APPLIED: maintenance window");
        let name = message.split_once("The change is queued as run ").and_then(|(_, rest)| rest.split_once(". "));
        name.unwrap_or_else(|| panic!("not queued: {message}")).0.to_owned()
    }

    /// Asserts our denial of a change that was not queued for a reason that starts with `why`.
    #[track_caller]
    pub fn not_queued(self, why: &str) -> String {
        let message = self.fails(&format!("NOT QUEUED: {why}"));
        assert!(message.contains("NOT APPLIED: maintenance window"), "not our denial: {message}");
        message
    }
}
