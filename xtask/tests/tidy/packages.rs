//! Each published crate has what it needs outside the repository.

use crate::{Crate, Role, assert_none, crates, local_links, root};
use cargo_metadata::{DependencyKind, semver::VersionReq};
use std::{fs, path::Path};

/// The categories of crates.io that are in use. It refuses any that is not on its list.
const CATEGORIES: [&str; 9] = [
    "algorithms",
    "compilers",
    "data-structures",
    "development-tools::debugging",
    "development-tools::profiling",
    "development-tools::testing",
    "encoding",
    "memory-management",
    "no-std",
];

fn is_published(it: &Crate) -> bool {
    it.manifest.publish.is_none()
}

/// Each published crate meets every demand that `demands` lists with whether it is met.
#[track_caller]
fn require<D: AsRef<str>>(demands: impl Fn(&Crate) -> Vec<(D, bool)>) {
    let mut faults = Vec::new();
    for it in crates().into_iter().filter(is_published) {
        let unmet = demands(&it).into_iter().filter(|(_, is_met)| !is_met);
        faults.extend(unmet.map(|(what, _)| format!("{} needs {}", it.name, what.as_ref())));
    }
    assert_none(faults);
}

/// Whether there are one to five `words`, all of them valid.
fn is_short_list(words: &[String], is_valid: impl Fn(&str) -> bool) -> bool {
    (1..=5).contains(&words.len()) && words.iter().all(|it| is_valid(it))
}

fn is_keyword(word: &str) -> bool {
    word.len() <= 20
        && word.starts_with(|c: char| c.is_ascii_alphabetic())
        && word.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
}

#[test]
fn all_but_the_clients_and_the_command_are_published() {
    let is_wrong = |it: &Crate| is_published(it) == (it.role.knows_lua() || it.role == Role::Lox);
    assert_none(crates().into_iter().filter(is_wrong).map(|it| it.name));
}

#[test]
fn each_has_its_metadata() {
    require(|Crate { manifest, .. }| {
        let keywords = is_short_list(&manifest.keywords, is_keyword);
        let categories = is_short_list(&manifest.categories, |it| CATEGORIES.contains(&it));
        let documents_all =
            manifest.features.is_empty() || manifest.metadata["docs"]["rs"]["all-features"] == true;
        vec![
            ("a description", manifest.description.is_some()),
            ("a rust-version", manifest.rust_version.is_some()),
            (
                "the licence",
                manifest.license.as_deref() == Some("MIT OR Apache-2.0"),
            ),
            ("one to five valid keywords", keywords),
            ("one to five known categories", categories),
            ("`all-features` for docs.rs", documents_all),
        ]
    });
}

/// The text of a file that may be a link. Where Git makes no links, it leaves the target's path instead.
fn linked_text(dir: &Path, name: &str) -> Option<String> {
    let text = fs::read_to_string(dir.join(name)).ok()?;
    match text.starts_with("../") {
        true => fs::read_to_string(dir.join(text)).ok(),
        false => Some(text),
    }
}

#[test]
fn each_has_both_licence_texts() {
    require(|Crate { dir, .. }| {
        let has = |name| linked_text(dir, name) == linked_text(root(), name);
        Vec::from(["LICENSE-MIT", "LICENSE-APACHE"].map(|name| (name, has(name))))
    });
}

#[test]
fn each_has_a_readme_that_is_tested_and_stands_alone() {
    require(|Crate { dir, manifest, .. }| {
        let text = fs::read_to_string(dir.join("README.md")).unwrap_or_default();
        let is_declared = manifest.readme.as_ref().is_some_and(|it| it == "README.md");
        let source = fs::read_to_string(dir.join("src/lib.rs")).unwrap();
        let is_included = source.contains(r#"include_str!("../README.md")"#);
        let stands_alone = local_links(&text).all(|it| it.starts_with('#'));
        vec![
            ("a README.md", is_declared && !text.is_empty()),
            ("an example in its README", text.contains("```rust")),
            ("its README in its rustdoc", is_included),
            ("a README without relative links", stands_alone),
        ]
    });
}

#[test]
fn each_requires_the_others_at_its_own_version() {
    require(|Crate { manifest, .. }| {
        let exact = VersionReq::parse(&format!("={}", manifest.version)).unwrap();
        let ours = manifest.dependencies.iter().filter(|it| it.path.is_some());
        // Packaging drops a dev-dependency that has only a path.
        let kept =
            ours.filter(|it| it.kind != DependencyKind::Development || it.req != VersionReq::STAR);
        kept.map(|it| (format!("{} at {exact}", it.name), it.req == exact))
            .collect()
    });
}
