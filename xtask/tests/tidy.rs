//! The rules of `docs/architecture.md`, checked.

use serde_json::Value;
use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

/// A crate's place among the layers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Role {
    Traits,
    Dominance,
    Deopt,
    StandalonePass,
    Ir,
    Pass,
    Backend,
    Adapter,
    Driver,
    Reports,
    Checker,
    Lua,
    LuaCompiler,
    CommandLine,
    Tests,
}
use Role::*;

impl Role {
    fn of(name: &str) -> Option<Self> {
        Some(match name.strip_prefix("scuttle")? {
            "" => Driver,
            "-traits" => Traits,
            "-dominance" => Dominance,
            "-deopt" => Deopt,
            "-alloc-sink" | "-code-sink" | "-pretenure" => StandalonePass,
            "-ir" => Ir,
            "-cranelift" => Backend,
            "-clif" => Adapter,
            "-explain" => Reports,
            "-check" => Checker,
            "-cli" => CommandLine,
            "-tests" => Tests,
            "-lua-jit" => LuaCompiler,
            rest if rest.starts_with("-lua-") => Lua,
            _ => Pass,
        })
    }

    fn may_use(self) -> &'static [Self] {
        match self {
            Traits | Tests => &[],
            Dominance | Deopt => &[Traits],
            StandalonePass => &[Traits, Dominance],
            Ir => &[Traits, Dominance, Deopt],
            Pass => &[Traits, Dominance, Ir],
            Backend => &[Traits, Dominance, Deopt, Ir],
            Adapter => &[Traits, Dominance, StandalonePass],
            Driver => &[Traits, Dominance, Deopt, StandalonePass, Ir, Pass, Backend],
            Reports => &[Deopt, Ir],
            Checker => &[Traits, Dominance, Deopt, Ir, Backend, Driver],
            Lua => &[Lua],
            LuaCompiler => &[Lua, Driver, Reports],
            CommandLine => &[Ir, Driver, Reports, Checker, Lua, LuaCompiler],
        }
    }

    /// What its tests may use besides.
    fn may_test_with(self) -> &'static [Self] {
        match self {
            StandalonePass => &[Ir],
            CommandLine => &[Tests],
            _ => &[],
        }
    }

    fn is_standalone(self) -> bool {
        matches!(self, Traits | Dominance | Deopt | StandalonePass)
    }

    fn knows_lua(self) -> bool {
        matches!(self, Lua | LuaCompiler | CommandLine)
    }
}

struct Crate {
    name: String,
    role: Role,
    dir: PathBuf,
    manifest: Value,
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
    let metadata = cargo(&["metadata", "--no-deps", "--format-version=1"]);
    let metadata: Value = serde_json::from_str(&metadata).unwrap();
    let packages = metadata["packages"].as_array().unwrap().iter();
    let crates = packages.filter_map(|package| {
        let name = package["name"].as_str().unwrap();
        let dir = root().join("crates").join(name);
        dir.is_dir().then(|| Crate {
            name: name.into(),
            role: Role::of(name).expect("crates are named scuttle-*"),
            dir,
            manifest: package.clone(),
        })
    });
    let crates: Vec<_> = crates.collect();
    assert_eq!(
        crates.len(),
        entries(&root().join("crates")).len(),
        "a crate is not named as its folder"
    );
    crates
}

fn entries(dir: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(dir).unwrap();
    entries.map(|entry| entry.unwrap().path()).collect()
}

/// The places under `dir` of lines of Rust, other than comments, for which `is_bad` holds.
fn find(dir: &Path, is_bad: impl Fn(&str) -> bool) -> Vec<String> {
    let (mut found, mut pending) = (Vec::new(), vec![dir.to_owned()]);
    while let Some(path) = pending.pop() {
        if path.is_dir() {
            pending.extend(entries(&path));
        } else if path.extension().is_some_and(|it| it == "rs") {
            for (number, line) in (1..).zip(fs::read_to_string(&path).unwrap().lines()) {
                if !line.trim_start().starts_with("//") && is_bad(line) {
                    found.push(format!("{}:{number}: {}", path.display(), line.trim()));
                }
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

/// No line in the source of the crates that `applies` to `is_bad`.
#[track_caller]
fn forbid(applies: impl Fn(&Crate) -> bool, is_bad: impl Fn(&str) -> bool) {
    let crates = crates().into_iter().filter(applies);
    assert_none(crates.flat_map(|it| find(&it.dir.join("src"), &is_bad)));
}

#[test]
fn each_crate_depends_only_on_what_it_may_know() {
    let mut faults = Vec::new();
    for Crate {
        name,
        role,
        manifest,
        ..
    } in crates()
    {
        for dependency in manifest["dependencies"].as_array().unwrap() {
            let (other, is_dev) = (
                dependency["name"].as_str().unwrap(),
                dependency["kind"] == "dev",
            );
            let allowed = match Role::of(other) {
                Some(used) => {
                    role.may_use().contains(&used)
                        || (is_dev && role.may_test_with().contains(&used))
                }
                None if other == "cranelift-entity" => !role.is_standalone(),
                None => !other.starts_with("cranelift") || matches!(role, Backend | Adapter),
            };
            if !allowed {
                faults.push(format!("{name} must not depend on {other}"));
            }
        }
    }
    assert_none(faults);
}

#[test]
fn standalone_crates_need_neither_std_nor_cranelift() {
    let mut faults = Vec::new();
    for Crate { name, dir, .. } in crates().iter().filter(|it| it.role.is_standalone()) {
        let source = fs::read_to_string(dir.join("src/lib.rs")).unwrap();
        for attribute in ["#![no_std]", "#![forbid(unsafe_code)]"] {
            if !source.lines().any(|line| line == attribute) {
                faults.push(format!("{name} lacks {attribute}"));
            }
        }
        faults.extend(find(&dir.join("src"), |line| {
            line.contains("extern crate std")
        }));
        let tree = cargo(&[
            "tree",
            "-p",
            name,
            "--edges=normal,no-proc-macro",
            "--prefix=none",
            "--format={lib} {f}",
        ]);
        let is_bad = |line: &&str| line.starts_with("cranelift") || has_word(line, &["std"]);
        faults.extend(
            tree.lines()
                .filter(is_bad)
                .map(|line| format!("{name} pulls in {line}")),
        );
    }
    assert_none(faults);
}

#[test]
fn only_the_back_end_and_the_clients_have_unsafe_code() {
    let may = |it: &Crate| matches!(it.role, Backend | Checker) || it.role.knows_lua();
    forbid(|it| !may(it), |line| has_word(line, &["unsafe"]));
}

#[test]
fn the_toolkit_knows_no_language() {
    forbid(
        |it| !it.role.knows_lua(),
        |line| has_word(line, &["lua", "Lua", "metatable", "pcall"]),
    );
}

#[test]
fn there_is_no_global_state() {
    forbid(
        |_| true,
        |line| {
            let is_shared = ["Atomic", "Mutex", "Lock", "Cell"]
                .iter()
                .any(|it| line.contains(it));
            let is_static = has_word(&line.replace("'static", ""), &["static"]);
            has_word(line, &["thread_local!"])
                || (is_static && (is_shared || line.contains("static mut ")))
        },
    );
}

#[test]
fn libraries_never_print_or_exit() {
    let prints = |line: &str| has_word(line, &["print!", "println!", "eprint!", "eprintln!"]);
    let crates = crates().into_iter().filter(|it| it.role != CommandLine);
    let faults = crates.flat_map(|it| {
        find(&it.dir.join("src"), |line| {
            prints(line) || line.contains("process::exit")
        })
    });
    assert_none(
        faults.filter(|fault| !fault.contains("/src/bin/") && !fault.contains("/src/main.rs")),
    );
}

#[test]
fn no_hash_map_has_a_random_seed() {
    forbid(
        |_| true,
        |line| line.contains("collections::") && has_word(line, &["HashMap", "HashSet"]),
    );
}

#[test]
fn nothing_is_left_unfinished() {
    let is_bad = |line: &str| {
        has_word(line, &["todo!", "unimplemented!", "dbg!"]) || line.contains("#[ignore")
    };
    assert_none(
        ["crates", "tests", "benches"]
            .iter()
            .flat_map(|dir| find(&root().join(dir), is_bad)),
    );
}

#[test]
fn only_the_lua_libraries_are_unpublished() {
    let is_private = |it: &Crate| matches!(it.role, Lua | LuaCompiler);
    let crates = crates().into_iter().filter(|it| it.role != CommandLine);
    assert_none(
        crates
            .filter(|it| it.manifest["publish"].is_null() == is_private(it))
            .map(|it| it.name),
    );
}

#[test]
fn the_architecture_page_names_every_crate() {
    let page = fs::read_to_string(root().join("docs/architecture.md")).unwrap();
    assert_none(
        crates()
            .into_iter()
            .map(|it| it.name)
            .filter(|name| !page.contains(&format!("`{name}`"))),
    );
}
