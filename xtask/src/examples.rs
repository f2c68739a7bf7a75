//! `cargo xtask examples`: whether a release's examples build and run against today's crates.
//!
//! They are given to `rustc` with the libraries that the workspace's tests use. To a Cargo project of
//! their own, our crates would be dependencies to build anew.

use crate::{files, history, process, workspace};
use anyhow::{Context, Result, ensure};
use cargo_metadata::{Artifact, Package, Target};
use std::{env, path::Path, process::Command};

#[derive(clap::Args)]
pub struct Args {
    /// The commit, tag or branch whose examples to try, if not the last release
    rev: Option<String>,
}

/// What keeps the examples that take options short.
const OPTIONS: [(&str, &[&str]); 1] = [("fuzz", &["--programs", "10"])];

/// The upgrade steps in `CHANGELOG.md` that the last release's examples need: a file, and the text
/// that is there before and after.
const UPGRADE_STEPS: [(&str, &str, &str); 1] = [(
    "crates/scuttle/examples/tutorial/heap.rs",
    "runtime.free_retired(frames);",
    "unsafe { runtime.free_retired(frames) };",
)];

pub fn run(args: &Args) -> Result<()> {
    if args.rev.is_none() && history::resolve(history::RELEASE).is_none() {
        eprintln!("skipping the released examples: this copy has no history of the last release");
        return Ok(());
    }
    let rev = args.rev.as_deref().unwrap_or(history::RELEASE);
    let dir = workspace::output_dir("examples")?;
    let tree = history::export(rev, &dir)?;
    if args.rev.is_none() {
        upgrade(&tree)?;
    }
    let released = workspace::published(&tree)?;
    // With the examples, the dependencies have the features that they have for the tests.
    let mut cargo = workspace::cargo();
    let built = workspace::artifacts(cargo.args(["build", "--workspace", "--lib", "--examples"]))?;

    let mut failures = 0;
    for package in &released {
        for example in package.targets.iter().filter(|it| it.is_example()) {
            let name = format!("{} of {}", example.name, package.name);
            match try_example(package, example, &built, &dir) {
                Ok(()) => eprintln!("{name} works"),
                Err(error) => {
                    eprintln!("{name} FAILED: {error:#}");
                    failures += 1;
                }
            }
        }
    }
    ensure!(failures == 0, "{failures} examples of {rev} no longer work");
    Ok(())
}

fn upgrade(tree: &Path) -> Result<()> {
    for (file, before, after) in UPGRADE_STEPS {
        let text = files::read(&tree.join(file))?;
        ensure!(
            text.contains(before),
            "the released {file} has no `{before}`"
        );
        eprintln!("following the changelog in {file}: `{after}`");
        files::write(&tree.join(file), &text.replace(before, after))?;
    }
    Ok(())
}

fn try_example(package: &Package, example: &Target, built: &[Artifact], dir: &Path) -> Result<()> {
    let program = dir
        .join(&example.name)
        .with_extension(env::consts::EXE_EXTENSION);
    let compile = |extra: &[&str]| {
        let mut rustc = rustc(package, example, built)?;
        process::run(rustc.args(extra).arg("-o").arg(&program)).context("it does not build")
    };
    compile(&[])?;
    let options = OPTIONS.iter().filter(|(name, _)| *name == example.name);
    process::output(Command::new(&program).args(options.flat_map(|(_, words)| *words)))?;
    if example.test {
        compile(&["--test"])?;
        process::run(Command::new(&program).arg("--quiet")).context("its tests fail")?;
    }
    Ok(())
}

/// Compiles `example` with every feature of its package, and with today's builds of that package and
/// of those dependencies that are ours.
fn rustc(package: &Package, example: &Target, built: &[Artifact]) -> Result<Command> {
    let mut rustc = Command::new("rustc");
    rustc.current_dir(workspace::root()).arg(&example.src_path);
    rustc.args(["--crate-name", &example.name.replace('-', "_")]);
    rustc.args(["--edition", example.edition.as_str(), "--cap-lints=allow"]);
    for feature in package.features.keys() {
        rustc.arg(format!("--cfg=feature=\"{feature}\""));
    }
    let ours = package.dependencies.iter().filter(|it| it.path.is_some());
    for name in ours.map(|it| &it.name).chain([&*package.name]) {
        let name = name.replace('-', "_");
        let libraries = built.iter().filter(|it| it.target.name == name);
        let mut paths = libraries.flat_map(|it| &it.filenames);
        if let Some(path) = paths.find(|it| it.extension() == Some("rlib")) {
            rustc.arg(format!("--extern={name}={path}"));
        }
    }
    let dependencies = files::existing(&workspace::target_dir()?.join("debug/deps"))?;
    rustc.arg(format!("-Ldependency={}", dependencies.display()));
    Ok(rustc)
}
