//! `cargo xtask package`: packages the published crates, and builds them from their packages.
//!
//! Cargo's own check of a package compiles Cranelift anew without the workspace's profile, leaves
//! the examples out, and may take a sibling of the same version from an earlier run.

use crate::{
    files, process,
    workspace::{self, select},
};
use anyhow::{Context, Result};
use cargo_metadata::Package;
use std::{fs, path::Path, process::Command};

/// With these parts of the workspace's manifest, its compiled dependencies can be used again.
const PROFILES: [&str; 2] = ["[profile.dev]", "[profile.dev.package.\"*\"]"];

pub fn run() -> Result<()> {
    let packages = workspace::published(workspace::root())?;
    let dir = workspace::output_dir("package")?;
    files::empty_dir(&dir)?;
    // Each package's lock file takes the workspace's versions, so no registry need be asked.
    let mut cargo = workspace::cargo();
    cargo.args(["package", "--offline", "--no-verify", "--allow-dirty"]);
    // The tidy tests check the metadata. Cargo would ask each package for a URL.
    cargo.arg("--no-metadata");
    process::run(cargo.args(select(&packages)))?;

    let unpacked = dir.join("unpacked");
    unpack(&packages, &dir, &unpacked)?;
    build(&packages, &unpacked)?;
    eprintln!("built the {} packages in {}", packages.len(), dir.display());
    Ok(())
}

fn folder(package: &Package) -> String {
    format!("{}-{}", package.name, package.version)
}

/// Makes `to` a workspace of the packages in `from`, in which they stand in for the registry.
fn unpack(packages: &[Package], from: &Path, to: &Path) -> Result<()> {
    files::empty_dir(to)?;
    let (mut members, mut patches) = (Vec::new(), String::new());
    for package in packages {
        let folder = folder(package);
        process::untar(&from.join(format!("{folder}.crate")), to)?;
        patches += &format!("{} = {{ path = {folder:?} }}\n", package.name);
        members.push(folder);
    }
    let original = files::read(&workspace::root().join("Cargo.toml"))?;
    let is_profile = |part: &&str| part.lines().any(|line| PROFILES.contains(&line));
    let profiles: Vec<_> = original.split("\n\n").filter(is_profile).collect();
    let manifest = format!(
        "[workspace]\nresolver = \"3\"\nmembers = {members:?}\n\n[patch.crates-io]\n{patches}\n{}\n",
        profiles.join("\n\n")
    );
    files::write(&to.join("Cargo.toml"), &manifest)?;
    fs::copy(workspace::root().join("Cargo.lock"), to.join("Cargo.lock"))?;
    Ok(())
}

/// Checks each package alone, since in company another may turn on a feature that it forgot. They
/// are built together, for with other features Cranelift would have to be optimized again.
fn build(packages: &[Package], unpacked: &Path) -> Result<()> {
    let target = workspace::target_dir()?;
    let cargo = |task| -> Command {
        let mut cargo = workspace::cargo_on(unpacked, task);
        cargo.arg("--target-dir").arg(&target);
        cargo.env("CARGO_INCREMENTAL", "0");
        cargo
    };
    for Package { name, features, .. } in packages {
        process::run(cargo("check").args(["--package", name]))
            .with_context(|| format!("the package {name} does not build alone"))?;
        if features.contains_key("default") {
            process::run(cargo("check").args(["--package", name, "--no-default-features"]))
                .with_context(|| format!("the package {name} needs its default features"))?;
        }
    }
    process::run(cargo("build").args(["--workspace", "--lib", "--examples"]))
        .context("the packages or their examples do not build")
}
