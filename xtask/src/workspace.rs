//! Where things are, and building them.

use crate::{files, process};
use anyhow::{Result, ensure};
use cargo_metadata::{Artifact, Message, Metadata, MetadataCommand, Package};
use std::{
    env,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

/// The top of the checkout.
pub fn root() -> &'static Path {
    let manifest = Path::new(env!("CARGO_MANIFEST_DIR"));
    manifest.parent().expect("xtask is inside the workspace")
}

pub fn target_dir() -> Result<PathBuf> {
    Ok(metadata(root())?.target_directory.into())
}

/// What Cargo knows of the workspace whose top is `dir`.
fn metadata(dir: &Path) -> Result<Metadata> {
    let mut command = MetadataCommand::new();
    command.current_dir(root()).no_deps();
    Ok(command.manifest_path(dir.join("Cargo.toml")).exec()?)
}

/// The packages of the workspace in `dir` that may go to a registry.
pub fn published(dir: &Path) -> Result<Vec<Package>> {
    let mut packages = metadata(dir)?.packages;
    packages.retain(|it| it.publish.as_ref().is_none_or(|to| !to.is_empty()));
    Ok(packages)
}

/// The arguments that make Cargo work on `packages`.
pub fn select(packages: &[Package]) -> impl Iterator<Item = &str> {
    packages.iter().flat_map(|it| ["--package", &it.name])
}

/// Runs a Cargo command that builds, and returns what it has made or found fresh.
pub fn artifacts(cargo: &mut Command) -> Result<Vec<Artifact>> {
    cargo.arg("--message-format=json-render-diagnostics");
    let output = cargo.stderr(Stdio::inherit()).output()?;
    ensure!(
        output.status.success(),
        "cargo ended with {}",
        output.status
    );
    let mut artifacts = Vec::new();
    for message in Message::parse_stream(&output.stdout[..]) {
        if let Message::CompilerArtifact(artifact) = message? {
            artifacts.push(artifact);
        }
    }
    Ok(artifacts)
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
    let path = target_dir()?.join("release").join(name);
    Ok(path.with_extension(env::consts::EXE_EXTENSION))
}
