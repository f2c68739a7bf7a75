//! Compares what cargo-semver-checks does not: the types in signatures, the implementations of
//! any trait, and re-exports from other crates.
//!
//! The public-api crate lists the items. Any difference counts, even one that no caller could notice,
//! but for the modules in a path: whether an item is still found there is the other tool's question.

use anyhow::{Context, Result};
use public_api::{PublicApi, PublicItem, tokens::Token};
use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

/// The items that the JSON in `old` describes, and that in none of `new` does.
pub fn lost(old: &Path, new: &[PathBuf]) -> Result<Vec<String>> {
    let mut kept = BTreeSet::new();
    for path in new {
        kept.extend(api(path)?.items().map(without_modules));
    }
    let lost = api(old)?
        .into_items()
        .filter(|it| !kept.contains(&without_modules(it)));
    let lines: BTreeSet<_> = lost.map(|it| format!("changed or gone: {it}")).collect();
    Ok(lines.into_iter().collect())
}

fn api(path: &Path) -> Result<PublicApi> {
    let builder = public_api::Builder::from_rustdoc_json(path)
        .omit_blanket_impls(true)
        .omit_auto_trait_impls(true)
        .omit_auto_derived_impls(true);
    builder
        .build()
        .with_context(|| format!("cannot understand {}", path.display()))
}

fn without_modules(item: &PublicItem) -> String {
    let mut words: Vec<&str> = Vec::new();
    for word in item.tokens().map(Token::text) {
        let is_module = |name: &mut &str| name.starts_with(char::is_lowercase);
        if word != "::" || words.pop_if(is_module).is_none() {
            words.push(word);
        }
    }
    words.concat()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{files, process, semver::RUSTDOC_FLAGS};
    use std::process::Command;

    fn compare(old: &str, new: &str) -> Vec<String> {
        let dirs = [old, new].map(|source| {
            let dir = tempfile::tempdir().unwrap();
            let file = dir.path().join("a.rs");
            files::write(&file, source).unwrap();
            let mut rustdoc = Command::new("rustdoc");
            rustdoc.args(RUSTDOC_FLAGS).env("RUSTC_BOOTSTRAP", "1");
            rustdoc.args(["--edition=2024", "--crate-type=lib", "-o"]);
            process::output(rustdoc.arg(dir.path()).arg(file)).unwrap();
            dir
        });
        let [old, new] = dirs.each_ref().map(|dir| dir.path().join("a.json"));
        lost(&old, &[new]).unwrap()
    }

    #[test]
    fn other_types_tighter_bounds_and_lost_impls_and_exports_are_breaks() {
        let old = "mod inner { pub struct S { pub field: u32 } }
            pub use {core::cell, inner::*};
            pub enum E { V(u32) }
            pub trait T { fn method(&self) -> u32; }
            pub const C: u32 = 0;
            impl S { pub fn new(_: u32) {} pub fn any<X: Sized>(_: X) {} }
            impl From<u8> for S { fn from(_: u8) -> S { loop {} } }
            impl Iterator for E { type Item = u32; fn next(&mut self) -> Option<u32> { None } }";
        let new = old.replace("u32", "u64").replace("Sized", "Copy");
        let new = new.replace("core::cell, ", "").replace("From<u8>", "Own");
        let new = new + "trait Own { fn from(_: u8) -> S; }";
        let lost = compare(old, &new).join("\n");
        for item in [
            "a::E::Item = u32",
            "From<u8> for a::S",
            "a::C: u32",
            "a::E::V(u32)",
            "a::S::any<X",
            "a::S::field: u32",
            "a::S::new(u32)",
            "a::T::method(&self) -> u32",
            "use a::cell",
        ] {
            assert!(lost.contains(item), "no `{item}` in:\n{lost}");
        }
    }

    #[test]
    fn moves_additions_and_private_changes_are_not() {
        let old = "pub struct S { pub open: u8, closed: u8 }
            struct Private;
            impl From<Private> for S { fn from(_: Private) -> S { loop {} } }
            impl S { pub fn new(a: impl Into<S>) -> S { loop {} } fn helper() {} }
            pub mod again { pub use crate::*; }";
        let new = "mod moved { pub struct S { closed: u64, pub open: u8 } }
            pub use moved::S;
            impl S { pub fn new(b: impl Into<moved::S>) -> S { loop {} } pub fn added() {} }
            pub mod again { pub use crate::*; }";
        assert_eq!(compare(old, new), [""; 0]);
    }
}
