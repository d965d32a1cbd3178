//! `-f`, `-R` and `-k`: where objects come from. kubectl reads them, since no other reader of YAML agrees with it in
//! every case.

use std::{
    fs,
    io::Write,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use serde_json::{Value, json};
use tempfile::NamedTempFile;

use super::{Manifest, contents, files, non_empty, source_name, unreadable};
use crate::failure::{Failure, Result};

const SEPARATOR: &str = "KubectlMaintNextFile";
/// So that a command line stays short enough for Windows.
const FILES_AT_ONCE: usize = 100;

#[derive(Debug, clap::Args)]
pub struct Sources {
    /// A file or folder of objects, or - for standard input; can be repeated
    #[arg(short, long, value_name = "FILE")]
    filename: Vec<PathBuf>,
    /// Read the folders within the folders of -f too
    #[arg(short = 'R', long, requires = "filename", conflicts_with = "kustomize")]
    recursive: bool,
    /// A folder for `kubectl kustomize` to build
    #[arg(short, long, value_name = "DIR", conflicts_with = "filename")]
    kustomize: Option<PathBuf>,
}

impl Sources {
    /// The first file or folder that was given.
    pub fn first(&self) -> Option<&Path> {
        self.kustomize.iter().chain(&self.filename).next().map(PathBuf::as_path)
    }

    /// Call it before connecting: a credential plugin may take over standard input.
    pub fn read(&self) -> Result<Vec<Manifest>> {
        let mut all = Vec::new();
        for path in &self.filename {
            all.extend(files(path, self.recursive).map_err(|error| unreadable(path, &error))?);
        }
        let mut input = Vec::new();
        if let Some(folder) = &self.kustomize {
            let failure = |why| Failure::Input(format!("{}: kubectl kustomize failed: {why}", folder.display()));
            input = output(kubectl().args(["kustomize", "--"]).arg(folder), &[])?.map_err(failure)?;
            all.push("-".into());
        } else if all.iter().any(|file| file == Path::new("-")) {
            input = contents(Path::new("-")).map_err(|error| unreadable(Path::new("-"), &error))?;
        }
        let input_name = self.kustomize.as_deref().map_or(source_name(Path::new("-")), source_name);
        let separator =
            NamedTempFile::new().and_then(|mut file| write!(file, "{}", json!({"kind": SEPARATOR})).map(|()| file));
        let separator = separator.map_err(|error| Failure::Output(format!("a temporary file: {error}")))?;
        let mut manifests = Vec::new();
        for batch in all.chunks(FILES_AT_ONCE) {
            manifests.extend(read_with_kubectl(batch, separator.path(), (&input_name, &input))?);
        }
        non_empty(manifests)
    }
}

/// An empty patch, applied offline, has kubectl print the objects just as it would send them. The file
/// `separator` comes before each of the others, so that each object's file is known.
fn read_with_kubectl(files: &[PathBuf], separator: &Path, (input_name, input): (&str, &[u8])) -> Result<Vec<Manifest>> {
    let mut command = kubectl();
    command.args(["patch", "--local", "--type=merge", "--patch={}", "--output=json"]);
    command.env("KUBECONFIG", separator.with_extension("none")).env("KUBERC", "off");
    let is_input = |file: &Path| file == Path::new("-");
    for file in files {
        if !is_input(file) {
            fs::metadata(file).map_err(|error| unreadable(file, &error))?;
        }
        for path in [separator, file] {
            // The flag takes a list in CSV, and would fetch what looks like a URL.
            let path = if is_input(path) { path.to_owned() } else { Path::new(".").join(path) };
            command.arg(format!("--filename=\"{}\"", path.to_string_lossy().replace('"', "\"\"")));
        }
    }
    let refusal = |said: String| {
        // kubectl quotes a whole object that has no kind, which may be a Secret.
        let lines: Vec<&str> = said.lines().map(|line| line.split(" in '{").next().unwrap_or(line)).collect();
        let said = lines.join("\n").replace("STDIN", input_name);
        Failure::Input(format!("not YAML or JSON objects that kubectl can read: {said}"))
    };
    let printed = output(&mut command, input)?.map_err(refusal)?;
    let mut sources = files.iter().map(|file| if is_input(file) { input_name.to_owned() } else { source_name(file) });
    let (mut source, mut manifests) = (String::new(), Vec::new());
    for object in serde_json::Deserializer::from_slice(&printed).into_iter::<Value>() {
        let object = object.map_err(|error| refusal(error.to_string()))?;
        if object["kind"] == SEPARATOR {
            source = sources.next().unwrap_or_default();
        } else {
            manifests.push(Manifest { source: source.clone(), object });
        }
    }
    Ok(manifests)
}

/// A kubectl that starts a plugin may say where it is.
fn kubectl() -> Command {
    Command::new(std::env::var_os("KUBECTL_PATH").unwrap_or("kubectl".into()))
}

/// What the command prints, or what it says if it fails.
fn output(command: &mut Command, input: &[u8]) -> Result<Result<Vec<u8>, String>> {
    let unstarted = |error| Failure::Input(format!("files are read by kubectl, which cannot be started: {error}"));
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().map_err(unstarted)?;
    let output = std::thread::scope(|scope| {
        // If it stops reading, it says why.
        child.stdin.take().map(|mut stdin| scope.spawn(move || stdin.write_all(input)));
        child.wait_with_output()
    });
    let output = output.map_err(unstarted)?;
    let said = || String::from_utf8_lossy(&output.stderr).trim().trim_start_matches("error: ").to_owned();
    Ok(if output.status.success() { Ok(output.stdout) } else { Err(said()) })
}
