//! Where things are, and building them.

use crate::process;
use anyhow::{Context, Result, ensure};
use std::{
    env, fs,
    path::{Path, PathBuf},
    process::Command,
};

/// The top of the checkout.
pub fn root() -> &'static Path {
    let manifest = Path::new(env!("CARGO_MANIFEST_DIR"));
    manifest.parent().expect("xtask is inside the workspace")
}

/// A folder for `task` in Cargo's target directory, which is created if need be.
pub fn output_dir(task: &str) -> Result<PathBuf> {
    let dir = target_dir()?.join(task);
    fs::create_dir_all(&dir).with_context(|| format!("cannot create {}", dir.display()))?;
    Ok(dir)
}

fn target_dir() -> Result<PathBuf> {
    let json = process::output(cargo().args(["metadata", "--no-deps", "--format-version=1"]))?;
    let metadata: serde_json::Value = serde_json::from_str(&json)?;
    let dir = metadata["target_directory"].as_str();
    Ok(dir.context("Cargo names no target directory")?.into())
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

/// The `scuttle` binary: the one `given`, or else a fresh release build.
pub fn scuttle(given: Option<&Path>) -> Result<PathBuf> {
    if let Some(path) = given {
        return existing(path);
    }
    process::run(cargo().args(["build", "--release", "--package", "scuttle-cli"]))?;
    release_binary("scuttle")
}

/// Where a release build puts the binary `name`.
pub fn release_binary(name: &str) -> Result<PathBuf> {
    Ok(target_dir()?.join("release").join(name))
}

/// `path` as an absolute path, since programs run in folders of their own.
pub fn existing(path: &Path) -> Result<PathBuf> {
    let absolute = path.canonicalize();
    absolute.with_context(|| format!("cannot find {}", path.display()))
}

/// The folder of `checkout` that holds `marker`: its subfolder `within`, or itself.
pub fn suite_dir(checkout: &Path, within: &str, marker: &str) -> Result<PathBuf> {
    let checkout = existing(checkout)?;
    let inner = checkout.join(within);
    let dir = if inner.is_dir() { inner } else { checkout };
    ensure!(
        dir.join(marker).is_file(),
        "{} has no {marker}",
        dir.display()
    );
    Ok(dir)
}

/// The files in `dir` that have `extension`, in order.
pub fn files(dir: &Path, extension: &str) -> Result<Vec<PathBuf>> {
    let entries = fs::read_dir(dir).with_context(|| format!("cannot list {}", dir.display()))?;
    let mut paths = entries
        .map(|entry| Ok(entry?.path()))
        .collect::<Result<Vec<_>>>()?;
    paths.retain(|path| path.extension().is_some_and(|it| it == extension));
    paths.sort();
    Ok(paths)
}

/// A file's name without its extension.
pub fn stem(path: &Path) -> String {
    path.file_stem()
        .unwrap_or_default()
        .to_string_lossy()
        .into()
}

/// The text of a file.
pub fn read(path: &Path) -> Result<String> {
    let bytes = fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    Ok(String::from_utf8_lossy(&bytes).into())
}

/// Writes a file.
pub fn write(path: &Path, text: &str) -> Result<()> {
    fs::write(path, text).with_context(|| format!("cannot write {}", path.display()))
}
