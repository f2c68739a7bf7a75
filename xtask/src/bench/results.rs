//! What was measured. This is the form of `results.json`.

use crate::{lua::Stats, process, workspace};
use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use std::{fmt, fs, path::Path, process::Command};

/// Raised when a reader of the file would have to change.
const FORMAT: u64 = 1;

#[derive(Default, Serialize, Deserialize)]
pub struct Results {
    format: u64,
    pub commit: String,
    pub machine: String,
    pub quick: bool,
    /// The versions of the other implementations.
    pub peers: Vec<String>,
    /// What could not be run, and how to get it.
    pub skipped: Vec<String>,
    pub programs: Vec<ProgramResult>,
    pub micro: Vec<Micro>,
    pub tables: Vec<Comparison>,
}

/// A kind of whole program.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Group {
    Sinking,
    Tenure,
    Awfy,
    Library,
}

impl Group {
    pub const ALL: [Self; 4] = [Self::Sinking, Self::Tenure, Self::Awfy, Self::Library];

    pub fn name(self) -> &'static str {
        match self {
            Self::Sinking => "sinking",
            Self::Tenure => "tenure",
            Self::Awfy => "awfy",
            Self::Library => "library",
        }
    }
}

/// A way to run a program.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Variant {
    Scuttle,
    NoJit,
    NoPretenuring,
    Disable(String),
    Lua,
    Luajit,
    LuajitUnrolled,
    C,
}

impl Variant {
    pub fn is_ours(&self) -> bool {
        matches!(
            self,
            Self::Scuttle | Self::NoJit | Self::NoPretenuring | Self::Disable(_)
        )
    }
}

impl fmt::Display for Variant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Scuttle => "scuttle",
            Self::NoJit => "--no-jit",
            Self::NoPretenuring => "--no-pretenuring",
            Self::Disable(pass) => return write!(f, "--disable {pass}"),
            Self::Lua => "lua5.4",
            Self::Luajit => "luajit",
            Self::LuajitUnrolled => "luajit -Oloopunroll=200",
            Self::C => "C",
        })
    }
}

#[derive(Serialize, Deserialize)]
pub struct ProgramResult {
    pub name: String,
    pub group: Group,
    pub size: u64,
    pub series: Vec<Series>,
}

/// The runs of one program in one way.
#[derive(Serialize, Deserialize)]
pub struct Series {
    pub variant: Variant,
    /// Only runs with the right output.
    pub runs: Vec<Run>,
    pub failure: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Run {
    pub cpu_seconds: f64,
    pub peak_bytes: u64,
    pub stats: Stats,
}

/// A criterion benchmark.
#[derive(Serialize, Deserialize)]
pub struct Micro {
    pub name: String,
    /// The median time of an iteration.
    pub nanoseconds: f64,
    /// The 95% confidence interval of that.
    pub interval: [f64; 2],
    /// How many things an iteration handles.
    pub elements: Option<u64>,
}

/// A table that a benchmark wrote itself.
#[derive(Serialize, Deserialize)]
pub struct Comparison {
    pub title: String,
    pub notes: Vec<String>,
    pub columns: Vec<String>,
    /// Strings and numbers.
    pub rows: Vec<Vec<serde_json::Value>>,
}

impl Results {
    /// No results yet, of this commit on this machine.
    pub fn start(quick: bool) -> Self {
        let mut git = Command::new("git");
        git.current_dir(workspace::root())
            .args(["describe", "--always", "--dirty"]);
        let commit = process::output(&mut git).unwrap_or_else(|_| "unknown".into());
        Self {
            format: FORMAT,
            commit: commit.trim().into(),
            machine: machine(),
            quick,
            ..Self::default()
        }
    }

    pub fn read(path: &Path) -> Result<Self> {
        let parse = |text: &str| {
            let json: serde_json::Value = serde_json::from_str(text)?;
            ensure!(
                json["format"] == FORMAT,
                "its format is {}, not {FORMAT}",
                json["format"]
            );
            Ok(serde_json::from_value(json)?)
        };
        parse(&workspace::read(path)?).with_context(|| format!("cannot use {}", path.display()))
    }

    pub fn write(&self, path: &Path) -> Result<()> {
        workspace::write(path, &serde_json::to_string_pretty(self)?)
    }

    pub fn is_empty(&self) -> bool {
        self.programs.is_empty() && self.micro.is_empty() && self.tables.is_empty()
    }

    pub fn of_group(&self, group: Group) -> impl Iterator<Item = &ProgramResult> {
        self.programs.iter().filter(move |it| it.group == group)
    }

    pub fn own_failures(&self) -> usize {
        let series = self.programs.iter().flat_map(|program| &program.series);
        series
            .filter(|it| it.variant.is_ours() && it.failure.is_some())
            .count()
    }
}

fn machine() -> String {
    let info = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let model = info
        .lines()
        .find_map(|line| line.strip_prefix("model name")?.split_once(": "));
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let (os, arch) = (std::env::consts::OS, std::env::consts::ARCH);
    format!(
        "{}, {cores} cores, {os}",
        model.map_or(arch, |(_, name)| name)
    )
}
