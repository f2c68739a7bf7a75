//! The files of earlier commits.

use crate::{files, process, workspace};
use anyhow::{Result, ensure};
use std::path::{Path, PathBuf};

/// The commit of the last release.
pub const RELEASE: &str = "a7a1f1bdebf05953a712120402430b89d6bec87a";

/// The hash of `rev`, if there is a history here and it has that commit.
pub fn resolve(rev: &str) -> Option<String> {
    let mut git = workspace::git();
    git.args(["rev-parse", "--verify", "--quiet", "--end-of-options"]);
    let hash = process::output(git.arg(format!("{rev}^{{commit}}"))).ok()?;
    Some(hash.trim().into())
}

/// Copies the files of `rev` to a folder in `dir`.
pub fn export(rev: &str, dir: &Path) -> Result<PathBuf> {
    let Some(hash) = resolve(rev) else {
        anyhow::bail!("`{rev}` names no commit of this repository");
    };
    let (archive, tree) = (dir.join("baseline.tar"), dir.join("baseline"));
    let mut git = workspace::git();
    process::run(git.args(["archive", &hash, "--output"]).arg(&archive))?;
    files::empty_dir(&tree)?;
    process::untar(&archive, &tree)?;
    // Cargo would otherwise look further up, and find the working tree's.
    ensure!(tree.join("Cargo.toml").is_file(), "{rev} has no Cargo.toml");
    Ok(tree)
}
