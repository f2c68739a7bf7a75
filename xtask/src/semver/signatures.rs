//! Compares what cargo-semver-checks does not: the types in signatures, the implementations of
//! any trait, and re-exports from other crates.
//!
//! It reads rustdoc's JSON. A type counts by its name, so moving one between modules changes
//! nothing. Any other difference counts, even one that no caller could notice.

use crate::files;
use anyhow::{Context, Result};
use serde_json::{Value, json};
use std::{collections::BTreeSet, path::Path};

/// The parts of an item's description that its users rely on, for each kind of item that has any.
const TYPED: [(&str, &[&str]); 7] = [
    ("function", &["/sig", "/generics"]),
    ("struct_field", &[""]),
    ("constant", &["/type"]),
    ("static", &["/type"]),
    ("type_alias", &["/type"]),
    ("assoc_const", &["/type"]),
    ("assoc_type", &["/bounds", "/type"]),
];

/// Where an item lists those of its members that are as public as it is.
const OPEN_MEMBERS: [&str; 4] = [
    "/enum/variants",
    "/variant/kind/tuple",
    "/variant/kind/struct/fields",
    "/trait/items",
];

/// Where it lists those that have a visibility of their own.
const MEMBERS: [&str; 4] = [
    "/module/items",
    "/struct/kind/tuple",
    "/struct/kind/plain/fields",
    "/union/fields",
];

const IMPLS: [&str; 4] = [
    "/struct/impls",
    "/enum/impls",
    "/union/impls",
    "/trait/implementations",
];

/// Each public path, with its signature in a form that only a real change alters.
type Surface = BTreeSet<(String, String)>;

/// What the crate that `old` describes offers, and that of `new` does not.
pub fn breaks(old: &Path, new: &Path) -> Result<Vec<String>> {
    let (old, new) = (surface(old)?, surface(new)?);
    let paths: BTreeSet<_> = new.iter().map(|(path, _)| path).collect();
    let lost = old
        .difference(&new)
        .map(|(path, _)| match paths.contains(path) {
            true => format!("`{path}` has another signature"),
            false => format!("`{path}` is gone"),
        });
    Ok(lost.collect())
}

fn surface(path: &Path) -> Result<Surface> {
    let json: Value = serde_json::from_str(&files::read(path)?)?;
    let mut walk = Walk {
        json: &json,
        ancestors: Vec::new(),
        surface: Surface::new(),
    };
    let root = walk.item(&json["root"]);
    let name = root["name"].as_str();
    let name = name.with_context(|| format!("{} describes no crate", path.display()))?;
    walk.visit(name, root, &Value::Null);
    Ok(walk.surface)
}

struct Walk<'a> {
    json: &'a Value,
    /// The items being visited, since re-exports can form a cycle.
    ancestors: Vec<&'a Value>,
    surface: Surface,
}

impl<'a> Walk<'a> {
    /// Null, if it is another crate's.
    fn item(&self, id: &Value) -> &'a Value {
        let item = &self.json["index"][id.to_string()];
        if item["crate_id"] == 0 {
            item
        } else {
            &Value::Null
        }
    }

    fn items(&self, inner: &Value, lists: &[&str]) -> Vec<&'a Value> {
        let lists = lists.iter().filter_map(|it| inner.pointer(it)?.as_array());
        lists.flatten().map(|id| self.item(id)).collect()
    }

    /// Records `item`, which is in the `impl` block `owner` or in none, and all that is in it.
    fn visit(&mut self, path: &str, item: &'a Value, owner: &Value) {
        let inner = &item["inner"];
        let mut parts = vec![&owner["generics"], &owner["trait"], &owner["for"]];
        for (kind, pointers) in TYPED {
            parts.extend(
                pointers
                    .iter()
                    .filter_map(|it| inner.get(kind)?.pointer(it)),
            );
        }
        let parts = parts
            .into_iter()
            .map(|it| self.normalize(it, &owner["for"]));
        let signature = parts.collect::<Value>().to_string();
        self.surface.insert((path.into(), signature));
        self.visit_members(path, item);
    }

    fn visit_members(&mut self, path: &str, item: &'a Value) {
        if self.ancestors.contains(&&item["id"]) {
            return;
        }
        self.ancestors.push(&item["id"]);
        let mut members = self.items(&item["inner"], &MEMBERS);
        members.retain(|it| it["visibility"] == "public");
        members.extend(self.items(&item["inner"], &OPEN_MEMBERS));
        for member in members {
            match member["inner"].get("use") {
                Some(export) => self.visit_export(path, export),
                None => self.visit(&join(path, &member["name"]), member, &Value::Null),
            }
        }
        for block in self.items(&item["inner"], &IMPLS) {
            self.visit_impl(path, &block["inner"]["impl"]);
        }
        self.ancestors.pop();
    }

    fn visit_export(&mut self, path: &str, export: &Value) {
        let (target, path_of_name) = (self.item(&export["id"]), join(path, &export["name"]));
        match (export["is_glob"] == true, target.is_null()) {
            (true, false) => self.visit_members(path, target),
            (true, true) => self.visit(&format!("{path_of_name}::*"), target, &Value::Null),
            (false, _) => self.visit(&path_of_name, target, &Value::Null),
        }
    }

    fn visit_impl(&mut self, path: &str, block: &Value) {
        let is_written = block["is_synthetic"] == false && block["blanket_impl"].is_null();
        if !is_written || self.is_private(&block["trait"]) || self.is_private(&block["for"]) {
            return;
        }
        let mut members = self.items(block, &["/items"]);
        let mut path = path.to_owned();
        if block["trait"].is_null() {
            members.retain(|it| it["visibility"] == "public");
        } else {
            // The trait fixes the signatures of its functions.
            members.retain(|it| it["inner"].get("assoc_type").is_some());
            path = format!("<{path} as {}>", self.name(&block["trait"]));
            self.visit(&path, &Value::Null, block);
        }
        for member in members {
            self.visit(&join(&path, &member["name"]), member, block);
        }
    }

    /// Whether `value` mentions a type or a trait that users cannot name.
    fn is_private(&self, value: &Value) -> bool {
        match value {
            Value::Array(values) => values.iter().any(|it| self.is_private(it)),
            Value::Object(fields) => {
                let item = self.item(&value["id"]);
                (!item.is_null() && item["visibility"] != "public")
                    || fields.values().any(|it| self.is_private(it))
            }
            _ => false,
        }
    }

    /// The name that a type or a trait was defined with.
    fn name(&self, mention: &Value) -> String {
        let defined = self.json["paths"][mention["id"].to_string()]["path"].as_array();
        let name = defined.and_then(|it| it.last()).unwrap_or(&mention["path"]);
        name.as_str().unwrap_or_default().into()
    }

    /// `value` without ids, modules and the names of parameters, and with `this` for `Self`.
    fn normalize(&self, value: &Value, this: &Value) -> Value {
        match value {
            _ if value["generic"] == "Self" && !this.is_null() => {
                self.normalize(this, &Value::Null)
            }
            // The name of an `impl Trait` parameter is its source text.
            _ if value["kind"]["type"]["is_synthetic"] == true => Value::Null,
            Value::Array(values) => match &values[..] {
                [Value::String(_), of_parameter @ Value::Object(_)] => {
                    self.normalize(of_parameter, this)
                }
                _ => values.iter().map(|it| self.normalize(it, this)).collect(),
            },
            Value::Object(fields) if fields.contains_key("id") => {
                json!([self.name(value), self.normalize(&value["args"], this)])
            }
            Value::Object(fields) => (fields.iter())
                .map(|(key, it)| (key.clone(), self.normalize(it, this)))
                .collect(),
            _ => value.clone(),
        }
    }
}

fn join(path: &str, name: &Value) -> String {
    format!("{path}::{}", name.as_str().unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{process, semver::RUSTDOC_FLAGS};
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
        breaks(&old, &new).unwrap()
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
        assert_eq!(
            compare(old, &new),
            [
                "`<a::E as Iterator>::Item` has another signature",
                "`<a::S as From>` is gone",
                "`a::C` has another signature",
                "`a::E::V::0` has another signature",
                "`a::S::any` has another signature",
                "`a::S::field` has another signature",
                "`a::S::new` has another signature",
                "`a::T::method` has another signature",
                "`a::cell` is gone",
            ]
        );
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
            impl S { pub fn new(b: impl Into<moved::S>) -> Self { loop {} } pub fn added() {} }
            pub mod again { pub use crate::*; }";
        assert_eq!(compare(old, new), [""; 0]);
    }
}
