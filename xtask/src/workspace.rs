//! Where things are, and building them.

use crate::{files, metadata::Metadata, process};
use anyhow::Result;
use std::{
    env,
    path::{Path, PathBuf},
    process::Command,
};

/// The top of the checkout.
pub fn root() -> &'static Path {
    let manifest = Path::new(env!("CARGO_MANIFEST_DIR"));
    manifest.parent().expect("xtask is inside the workspace")
}

pub fn target_dir() -> Result<PathBuf> {
    Ok(Metadata::of(root())?.target_directory)
}

/// A folder for `task` in Cargo's target directory, which is created if need be.
pub fn output_dir(task: &str) -> Result<PathBuf> {
    let dir = target_dir()?.join(task);
    files::create_dir(&dir)?;
    Ok(dir)
}

/// Git, at the top of the checkout.
pub fn git() -> Command {
    let mut command = Command::new("git");
    command.current_dir(root());
    command
}

/// Cargo, at the top of the checkout.
pub fn cargo() -> Command {
    let mut command = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    command.current_dir(root());
    // Build scripts that watch the variables of `cargo run` would otherwise rebuild.
    for (name, _) in env::vars_os() {
        let is_ours = |prefix| name.to_string_lossy().starts_with(prefix);
        if is_ours("CARGO_PKG_") || is_ours("CARGO_MANIFEST_") {
            command.env_remove(name);
        }
    }
    command
}

/// Cargo's `task` on the workspace in `dir`, with the checkout's toolchain and settings.
pub fn cargo_on(dir: &Path, task: &str) -> Command {
    let mut command = cargo();
    command.args([task, "--manifest-path"]);
    command.arg(dir.join("Cargo.toml"));
    command
}

/// The `scuttle` binary: the one `given`, or else a fresh release build.
pub fn scuttle(given: Option<&Path>) -> Result<PathBuf> {
    if let Some(path) = given {
        return files::existing(path);
    }
    process::run(cargo().args(["build", "--release", "--package", "scuttle-cli"]))?;
    release_binary("scuttle")
}

/// Where a release build puts the binary `name`.
pub fn release_binary(name: &str) -> Result<PathBuf> {
    Ok(target_dir()?.join("release").join(name))
}
