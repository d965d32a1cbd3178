//! `-f`, `-R` and `-k`: where objects come from.

use std::{
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use super::{Manifest, from_bytes, non_empty, read_files};
use crate::failure::{Failure, Result};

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
        non_empty(match &self.kustomize {
            Some(folder) => from_bytes(&folder.display().to_string(), &kustomize(folder)?)?,
            None => read_files(&self.filename, self.recursive)?,
        })
    }
}

fn kustomize(folder: &Path) -> Result<Vec<u8>> {
    let failure = |why: String| Failure::Input(format!("{}: {why}", folder.display()));
    // A kubectl that starts a plugin may say where it is.
    let kubectl = std::env::var_os("KUBECTL_PATH").unwrap_or("kubectl".into());
    let output = Command::new(kubectl).args(["kustomize", "--"]).arg(folder).stdin(Stdio::null()).output();
    let output = output.map_err(|error| failure(format!("-k needs kubectl, which cannot be started: {error}")))?;
    if !output.status.success() {
        let said = String::from_utf8_lossy(&output.stderr);
        return Err(failure(format!("kubectl kustomize failed: {}", said.trim().trim_start_matches("error: "))));
    }
    Ok(output.stdout)
}
