//! Checks of the tree as a whole, and what they share.

mod layers;
mod manual;
mod packages;
mod source;

use cargo_metadata::{MetadataCommand, Package};
use layers::Role;
use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

struct Crate {
    name: String,
    role: Role,
    dir: PathBuf,
    manifest: Package,
}

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

fn cargo(args: &[&str]) -> String {
    let output = Command::new(env!("CARGO"))
        .current_dir(root())
        .args(args)
        .output()
        .unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8(output.stdout).unwrap()
}

/// The packages under `crates/`.
fn crates() -> Vec<Crate> {
    let metadata = MetadataCommand::new().current_dir(root()).no_deps().exec();
    let crates = metadata
        .unwrap()
        .packages
        .into_iter()
        .filter_map(|package| {
            let dir = PathBuf::from(package.manifest_path.parent()?);
            dir.starts_with(root().join("crates")).then(|| Crate {
                name: package.name.to_string(),
                role: Role::of(&package.name).expect("crates are named scuttle-*"),
                dir,
                manifest: package,
            })
        });
    crates.collect()
}

fn entries(dir: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(dir).unwrap();
    entries.map(|entry| entry.unwrap().path()).collect()
}

/// The files at any depth under `dir` that have `extension`.
fn files(dir: &Path, extension: &str) -> Vec<PathBuf> {
    let (mut found, mut pending) = (Vec::new(), vec![dir.to_owned()]);
    while let Some(path) = pending.pop() {
        if path.is_dir() {
            pending.extend(entries(&path));
        } else if path.extension().is_some_and(|it| it == extension) {
            found.push(path);
        }
    }
    found
}

/// The targets of the links in Markdown, other than those to the web or in blocks of code.
fn local_links(text: &str) -> impl Iterator<Item = &str> {
    let prose = text.split("```").step_by(2);
    let links = prose.flat_map(|it| it.split("](").skip(1));
    let targets = links.filter_map(|rest| Some(rest.split_once(')')?.0));
    targets.filter(|it| !it.contains("://"))
}

/// The places under `dir` of lines of Rust, other than comments, for which `is_bad` holds.
fn find(dir: &Path, is_bad: impl Fn(&str) -> bool) -> Vec<String> {
    let mut found = Vec::new();
    for path in files(dir, "rs") {
        for (number, line) in (1..).zip(fs::read_to_string(&path).unwrap().lines()) {
            if !line.trim_start().starts_with("//") && is_bad(line) {
                found.push(format!("{}:{number}: {}", path.display(), line.trim()));
            }
        }
    }
    found
}

fn has_word(line: &str, words: &[&str]) -> bool {
    let mut tokens = line.split(|c: char| !c.is_alphanumeric() && !"_!".contains(c));
    tokens.any(|token| words.contains(&token))
}

#[track_caller]
fn assert_none(faults: impl IntoIterator<Item = String>) {
    let faults: Vec<_> = faults.into_iter().collect();
    assert!(faults.is_empty(), "\n{}", faults.join("\n"));
}
