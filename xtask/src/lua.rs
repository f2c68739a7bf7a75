//! Running Lua programs the same way under every implementation.

use crate::{files, process};
use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use std::{collections::BTreeMap, env, fs, path::Path, process::Command};

/// Debian installs some libraries only for older versions of Lua, though they support 5.4.
const LIBRARY_DIRS: [&str; 3] = [
    "/usr/local/share/lua/5.4",
    "/usr/share/lua/5.4",
    "/usr/share/lua/5.1",
];

/// Makes `command` run in `dir` and find the same modules, none of them in C, whichever Lua it is.
pub fn isolate<'c>(command: &'c mut Command, dir: &Path) -> &'c mut Command {
    let patterns = library_dirs().map(|dir| format!(";{dir}/?.lua;{dir}/?/init.lua"));
    for name in ["LUA_INIT", "LUA_INIT_5_4", "LUA_PATH_5_4", "LUA_CPATH_5_4"] {
        command.env_remove(name);
    }
    let path = format!("./?.lua{}", patterns.collect::<String>());
    command
        .current_dir(dir)
        .env("LUA_PATH", path)
        .env("LUA_CPATH", "")
}

/// `SCUTTLE_LUA_LIBRARIES` names one more folder, for systems other than Debian.
fn library_dirs() -> impl Iterator<Item = String> {
    let extra = env::var("SCUTTLE_LUA_LIBRARIES").ok();
    extra.into_iter().chain(LIBRARY_DIRS.map(String::from))
}

/// The Debian package that `script` needs and that is not installed, if any. A script states its
/// need in a line `-- needs: MODULE from PACKAGE`.
pub fn missing_package(script: &Path) -> Result<Option<String>> {
    let text = files::read(script)?;
    let mut needs = text.lines().filter_map(|line| {
        let (module, package) = line.strip_prefix("-- needs: ")?.split_once(" from ")?;
        Some((module.replace('.', "/"), package))
    });
    let has = |dir: String, module: &str| {
        let places = [
            format!("{dir}/{module}.lua"),
            format!("{dir}/{module}/init.lua"),
        ];
        places.iter().any(|file| Path::new(file).is_file())
    };
    let missing = needs.find(|(module, _)| !library_dirs().any(|dir| has(dir, module)));
    Ok(missing.map(|(_, package)| package.to_owned()))
}

/// The name and version of another implementation, if it is installed.
pub fn peer_version(program: &str) -> Option<String> {
    let banner = process::output(Command::new(program).arg("-v")).ok()?;
    Some(
        banner
            .split_whitespace()
            .take(2)
            .collect::<Vec<_>>()
            .join(" "),
    )
}

/// The numbers that `scuttle lua --stats` writes. Those of a nested object are named `outer.inner`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Stats(BTreeMap<String, f64>);

impl Stats {
    /// Reads the file and removes it, so that it cannot be mistaken for that of a later run.
    pub fn take(path: &Path) -> Result<Self> {
        let json: serde_json::Value = serde_json::from_str(&files::read(path)?)?;
        fs::remove_file(path)?;
        let mut numbers = BTreeMap::new();
        for (key, value) in json
            .as_object()
            .context("the statistics are not an object")?
        {
            numbers.extend(value.as_f64().map(|number| (key.clone(), number)));
            for (inner, value) in value.as_object().into_iter().flatten() {
                numbers.extend(
                    value
                        .as_f64()
                        .map(|number| (format!("{key}.{inner}"), number)),
                );
            }
        }
        Ok(Self(numbers))
    }

    /// The keys of the nested object `outer`.
    pub fn keys_of(&self, outer: &str) -> impl Iterator<Item = &str> {
        let keys = self.0.keys();
        keys.filter_map(move |key| key.strip_prefix(outer)?.strip_prefix('.'))
    }

    pub fn has(&self, key: &str) -> bool {
        self.0.contains_key(key)
    }

    pub fn get(&self, key: &str) -> f64 {
        self.0.get(key).copied().unwrap_or(0.0)
    }
}
