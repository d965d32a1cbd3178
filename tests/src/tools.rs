//! Where the programs that the harness runs are.

use std::{
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::{Mutex, PoisonError},
};

/// The root of the checkout.
pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("tests/ is in the workspace")
}

/// The folder with a set of outside programs, which `scripts/tools` installs if need be.
pub fn tools(set: &str) -> PathBuf {
    static INSTALLING: Mutex<()> = Mutex::new(());
    let _alone = INSTALLING.lock().unwrap_or_else(PoisonError::into_inner);
    let output = Command::new(repository().join("scripts/tools")).arg(set).stderr(Stdio::inherit()).output();
    let output = output.expect("scripts/tools needs bash");
    assert!(output.status.success(), "`scripts/tools {set}` failed; its message says what to do");
    String::from_utf8_lossy(&output.stdout).trim().into()
}

/// A program or a file of another project's, from the folder `MAINT_NEIGHBOURS`.
pub fn neighbour(name: &str) -> PathBuf {
    let folder =
        std::env::var_os("MAINT_NEIGHBOURS").expect("MAINT_NEIGHBOURS must name a folder; see CONTRIBUTING.md");
    let path = Path::new(&folder).join(name);
    assert!(path.exists(), "MAINT_NEIGHBOURS lacks {name}");
    path
}

/// The folder with our own binaries, in the profile of the running program.
pub fn built() -> PathBuf {
    let program = std::env::current_exe().expect("the path of this program");
    let folder = program.ancestors().skip(1).find(|folder| !folder.ends_with("deps")).expect("a target folder");
    let complete = ["maint-webhook", "kubectl-maint"].iter().all(|name| folder.join(name).exists());
    assert!(complete, "our binaries are not in {}; run `cargo build --workspace` first", folder.display());
    folder.to_owned()
}
