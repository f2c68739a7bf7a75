//! `cargo xtask semver`: whether code that was written for an earlier commit still builds.
//!
//! Version numbers play no part: no release may break anything.

mod lints;
mod signatures;

use crate::{
    files, history, process,
    workspace::{self, select},
};
use anyhow::{Context, Result, ensure};
use cargo_metadata::{DependencyKind, Package};
use std::{
    fs,
    path::{Path, PathBuf},
};

#[derive(clap::Args)]
pub struct Args {
    /// The commit, tag or branch that the working tree must be compatible with
    #[arg(default_value = history::RELEASE)]
    rev: String,
}

const RUSTDOC_FLAGS: [&str; 3] = [
    "-Zunstable-options",
    "--output-format=json",
    "--cap-lints=allow",
];

/// Which items a description has.
#[derive(Clone, Copy, Debug)]
enum Items {
    Public,
    /// cargo-semver-checks needs the private ones to tell which traits and types are sealed.
    All,
}

/// The published crates of one tree, with rustdoc's descriptions of them.
struct Described {
    packages: Vec<Package>,
    dir: PathBuf,
}

pub fn run(args: &Args) -> Result<()> {
    let rev = &args.rev;
    let dir = workspace::output_dir("semver")?;
    let old = Described::new(&history::export(rev, &dir)?, dir.join("old"));
    let old = old.with_context(|| format!("cannot describe {rev}"))?;
    let new = Described::new(workspace::root(), dir.join("new"));
    let new = new.context("cannot describe the working tree")?;

    let mut breaks = manifest_breaks(&old.packages, &new.packages);
    let mut changed = Vec::new();
    for package in &new.packages {
        let name = package.name.as_str();
        if find(&old.packages, name).is_none() {
            eprintln!("skipping {name}, which is new");
            continue;
        }
        // An item may have moved to a crate that this one re-exports it from.
        let homes = with_dependencies(&new.packages, package).into_iter();
        let homes: Vec<_> = homes.map(|it| new.file(&it.name, Items::Public)).collect();
        breaks.extend(signatures::lost(&old.file(name, Items::Public), &homes)?);
        let [before, after] = [&old, &new].map(|it| it.file(name, Items::All));
        if files::read(&before)? != files::read(&after)? {
            changed.push((name, before, after));
        }
    }
    // Installing takes minutes, which a verdict that is certain already need not wait for.
    if !changed.is_empty() && (breaks.is_empty() || lints::installed(&dir).is_some()) {
        let tool = lints::installed(&dir).map_or_else(|| lints::install(&dir), Ok)?;
        for (name, before, after) in &changed {
            if !lints::pass(&tool, name, before, after)? {
                breaks.push(format!("{name} fails the checks above"));
            }
        }
    }
    ensure!(
        breaks.is_empty(),
        "the working tree is not compatible with {rev}:\n  {}",
        breaks.join("\n  ")
    );
    println!("{} crates are compatible with {rev}", old.packages.len());
    Ok(())
}

fn find<'a>(packages: &'a [Package], name: &str) -> Option<&'a Package> {
    packages.iter().find(|it| it.name == name)
}

/// `package`, and those of `packages` that it is built on, however indirectly.
fn with_dependencies<'a>(packages: &'a [Package], package: &'a Package) -> Vec<&'a Package> {
    let (mut found, mut pending) = (Vec::<&Package>::new(), vec![package]);
    while let Some(next) = pending.pop() {
        if found.iter().all(|it| it.id != next.id) {
            found.push(next);
            let normal = next
                .dependencies
                .iter()
                .filter(|it| it.kind == DependencyKind::Normal);
            pending.extend(normal.filter_map(|it| find(packages, &it.name)));
        }
    }
    found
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

impl Described {
    /// Fills `dir` with rustdoc's JSON for the workspace in `tree`.
    fn new(tree: &Path, dir: PathBuf) -> Result<Self> {
        let packages = workspace::published(tree)?;
        ensure!(!packages.is_empty(), "it has no published crate");
        // Build scripts watch RUSTC_BOOTSTRAP, so the usual target directory would be built anew.
        let target = dir.with_file_name("build");
        let cargo = |task| {
            let mut cargo = workspace::cargo_on(tree, task);
            cargo
                .args(select(&packages))
                .arg("--target-dir")
                .arg(&target);
            cargo.args(["--config", "profile.dev.package.'*'.opt-level=0"]);
            cargo.env("CARGO_INCREMENTAL", "0");
            cargo
        };
        // The trees share their dependencies, but Cargo would take one's crates for the other's too.
        process::run(cargo("clean").arg("--quiet"))?;
        files::empty_dir(&dir)?;
        for items in [Items::Public, Items::All] {
            let mut flags = RUSTDOC_FLAGS.to_vec();
            if let Items::All = items {
                flags.extend(["--document-private-items", "--document-hidden-items"]);
            }
            let mut doc = cargo("doc");
            doc.args(["--lib", "--no-deps", "--all-features"]);
            doc.env("CARGO_ENCODED_RUSTDOCFLAGS", flags.join("\x1f"));
            process::run(doc.env("RUSTC_BOOTSTRAP", "1"))?;
            fs::rename(target.join("doc"), dir.join(format!("{items:?}")))?;
        }
        Ok(Self { packages, dir })
    }

    fn file(&self, name: &str, items: Items) -> PathBuf {
        let file = format!("{}.json", name.replace('-', "_"));
        self.dir.join(format!("{items:?}")).join(file)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::{Value, json};

    fn package(name: &str, features: Value) -> Package {
        let package = json!({
            "name": name, "version": "0.1.0", "id": name, "manifest_path": "",
            "features": features, "dependencies": [], "targets": [],
        });
        serde_json::from_value(package).unwrap()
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
