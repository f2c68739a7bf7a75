//! `cargo xtask semver`: whether code that was written for an earlier commit still builds.
//!
//! Version numbers play no part: no release may break anything.

mod lints;
mod signatures;

use crate::{
    files,
    metadata::{Metadata, Package, select},
    process, workspace,
};
use anyhow::{Context, Result, ensure};
use std::{
    fs,
    path::{Path, PathBuf},
};

#[derive(clap::Args)]
pub struct Args {
    /// The commit, tag or branch that the working tree must be compatible with
    rev: String,
}

/// cargo-semver-checks needs the private items to tell which traits and types are sealed.
const RUSTDOC_FLAGS: [&str; 5] = [
    "-Zunstable-options",
    "--output-format=json",
    "--document-private-items",
    "--document-hidden-items",
    "--cap-lints=allow",
];

/// A crate whose source has changed, with rustdoc's description of each version.
struct Change<'a> {
    name: &'a str,
    old: PathBuf,
    new: PathBuf,
}

pub fn run(args: &Args) -> Result<()> {
    let dir = workspace::output_dir("semver")?;
    let old_tree = export(&args.rev, &dir)?;
    let old = Metadata::of(&old_tree);
    let old = old.with_context(|| format!("{} has no Cargo workspace", args.rev))?;
    let (old, new) = (
        old.published(),
        Metadata::of(workspace::root())?.published(),
    );
    ensure!(!old.is_empty(), "{} has no published crate", args.rev);
    for package in new.iter().filter(|it| find(&old, &it.name).is_none()) {
        eprintln!("skipping {}, which is new", package.name);
    }

    let mut breaks = manifest_breaks(&old, &new);
    let changes = changes(&dir, &old_tree, &old, &new)?;
    for change in &changes {
        breaks.extend(signatures::breaks(&change.old, &change.new)?);
    }
    // Installing takes minutes, which a verdict that is certain already need not wait for.
    if !changes.is_empty() && (breaks.is_empty() || lints::installed(&dir).is_some()) {
        let tool = lints::installed(&dir).map_or_else(|| lints::install(&dir), Ok)?;
        for change in &changes {
            if !lints::pass(&tool, change)? {
                breaks.push(format!("{} fails the checks above", change.name));
            }
        }
    }
    ensure!(
        breaks.is_empty(),
        "the working tree is not compatible with {}:\n  {}",
        args.rev,
        breaks.join("\n  ")
    );
    println!("{} crates are compatible with {}", old.len(), args.rev);
    Ok(())
}

/// Copies the files of `rev` to a folder in `dir`.
fn export(rev: &str, dir: &Path) -> Result<PathBuf> {
    let mut git = workspace::git();
    git.args(["rev-parse", "--verify", "--quiet", "--end-of-options"]);
    let found = process::measure(git.arg(format!("{rev}^{{commit}}")))?;
    ensure!(
        found.succeeded(),
        "`{rev}` names no commit of this repository"
    );

    let (archive, tree) = (dir.join("baseline.tar"), dir.join("baseline"));
    let mut git = workspace::git();
    git.args(["archive", found.stdout.trim(), "--output"]);
    process::run(git.arg(&archive))?;
    files::empty_dir(&tree)?;
    process::untar(&archive, &tree)?;
    // Cargo would otherwise look further up, and find the working tree's.
    ensure!(tree.join("Cargo.toml").is_file(), "{rev} has no Cargo.toml");
    Ok(tree)
}

fn find<'a>(packages: &'a [Package], name: &str) -> Option<&'a Package> {
    packages.iter().find(|it| it.name == name)
}

/// The crates and features that have been withdrawn.
fn manifest_breaks(old: &[Package], new: &[Package]) -> Vec<String> {
    let mut breaks = Vec::new();
    for Package { name, features, .. } in old {
        let Some(new) = find(new, name) else {
            breaks.push(format!("{name} is no longer published"));
            continue;
        };
        for (feature, implied) in features {
            let Some(still_implied) = new.features.get(feature) else {
                breaks.push(format!("{name} has lost the feature `{feature}`"));
                continue;
            };
            // Which dependencies a feature brings in is the crate's own business.
            let is_lost = |it: &&String| features.contains_key(*it) && !still_implied.contains(it);
            let lost = implied.iter().filter(is_lost);
            breaks.extend(lost.map(|it| format!("`{feature}` of {name} no longer implies `{it}`")));
        }
    }
    breaks
}

/// The crates of both trees whose descriptions differ.
fn changes<'a>(
    dir: &Path,
    old_tree: &Path,
    old: &'a [Package],
    new: &[Package],
) -> Result<Vec<Change<'a>>> {
    let (old_dir, new_dir) = (dir.join("old"), dir.join("new"));
    describe(old_tree, old, &old_dir).context("the earlier commit does not build")?;
    describe(workspace::root(), new, &new_dir).context("the working tree does not build")?;
    let mut changes = Vec::new();
    for Package { name, .. } in old.iter().filter(|it| find(new, &it.name).is_some()) {
        let file = format!("{}.json", name.replace('-', "_"));
        let (old, new) = (old_dir.join(&file), new_dir.join(&file));
        if files::read(&old)? != files::read(&new)? {
            changes.push(Change { name, old, new });
        }
    }
    Ok(changes)
}

/// Fills `to` with rustdoc's JSON for the `packages` of `tree`.
fn describe(tree: &Path, packages: &[Package], to: &Path) -> Result<()> {
    // Build scripts watch RUSTC_BOOTSTRAP, so the usual target directory would be built anew.
    let target = to.with_file_name("build");
    let cargo = |task| {
        let mut cargo = workspace::cargo_on(tree, task);
        cargo
            .args(select(packages))
            .arg("--target-dir")
            .arg(&target);
        cargo.args(["--config", "profile.dev.package.'*'.opt-level=0"]);
        cargo.env("CARGO_INCREMENTAL", "0");
        cargo
    };
    // The trees share their dependencies, but Cargo would take one's crates for the other's too.
    process::run(cargo("clean").arg("--quiet"))?;
    let mut doc = cargo("doc");
    doc.args(["--lib", "--no-deps", "--all-features"]);
    doc.env("CARGO_ENCODED_RUSTDOCFLAGS", RUSTDOC_FLAGS.join("\x1f"));
    process::run(doc.env("RUSTC_BOOTSTRAP", "1"))?;
    files::empty_dir(to)?;
    Ok(fs::rename(target.join("doc"), to)?)
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::{Value, json};

    fn package(name: &str, features: Value) -> Package {
        serde_json::from_value(json!({"name": name, "version": "0.1.0", "features": features}))
            .unwrap()
    }

    #[test]
    fn a_withdrawn_crate_or_feature_is_a_break_and_a_new_one_is_not() {
        let features = json!({"default": ["native"], "native": ["dep:x"], "extra": []});
        let old = [package("kept", features), package("gone", json!({}))];
        let features = json!({"default": [], "native": ["dep:y"], "added": []});
        let new = [package("kept", features), package("added", json!({}))];
        assert_eq!(
            manifest_breaks(&old, &new),
            [
                "`default` of kept no longer implies `native`",
                "kept has lost the feature `extra`",
                "gone is no longer published"
            ]
        );
        assert_eq!(manifest_breaks(&[], &new), [""; 0]);
    }
}
