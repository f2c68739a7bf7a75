//! Finding, installing and running cargo-semver-checks.

use crate::{process, workspace};
use anyhow::{Context, Result, bail};
use std::{
    path::{Path, PathBuf},
    process::Command,
};

const NAME: &str = "cargo-semver-checks";
/// It must read the JSON of the rustdoc in `rust-toolchain.toml`.
const VERSION: &str = "0.51.0";
/// Its exit status when it has found a break.
const BROKEN: i32 = 100;

fn own_copy(dir: &Path) -> PathBuf {
    dir.join(VERSION).join("bin").join(NAME)
}

fn advice() -> String {
    format!("`cargo install --locked {NAME}@{VERSION}` gives a version that works")
}

/// The copy in `dir`, or else the user's.
pub fn installed(dir: &Path) -> Option<PathBuf> {
    let runs = |tool: &PathBuf| process::output(Command::new(tool).arg("--version")).is_ok();
    [own_copy(dir), NAME.into()].into_iter().find(runs)
}

/// Builds a copy in `dir`. Optimizing it would take longer than all the runs that it will make.
pub fn install(dir: &Path) -> Result<PathBuf> {
    eprintln!("installing {NAME} in {}, once", dir.display());
    let mut cargo = workspace::cargo();
    cargo.args(["install", "--locked", "--debug", NAME, "--version", VERSION]);
    cargo.arg("--root").arg(dir.join(VERSION));
    process::run(cargo.env("CARGO_PROFILE_DEV_DEBUG", "0"))
        .with_context(|| format!("cannot install {NAME} ({})", advice()))?;
    Ok(own_copy(dir))
}

/// Whether the change from `old` to `new` is fit for a minor release. If not, the tool has said why.
pub fn pass(tool: &Path, name: &str, old: &Path, new: &Path) -> Result<bool> {
    // Given only JSON, the tool calls the crate unknown.
    eprintln!("{name}:");
    let mut command = Command::new(tool);
    command.args(["semver-checks", "--release-type", "minor"]);
    command.arg("--baseline-rustdoc").arg(old);
    command.arg("--current-rustdoc").arg(new);
    match process::status(&mut command)?.code() {
        Some(0) => Ok(true),
        Some(BROKEN) => Ok(false),
        _ => bail!("{NAME} could not check {name}; {}", advice()),
    }
}
