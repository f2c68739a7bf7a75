//! The fuzzers that `cargo xtask fuzz` runs beside the differential checker.

use clap::{Args, Parser};
use scuttle_tests::{
    Mode, Scuttle,
    lua_programs::{self, work::Work},
    mutation::{Fuzzer, Target},
};
use std::{
    collections::BTreeMap,
    error::Error,
    fs,
    path::PathBuf,
    process::ExitCode,
    time::{Duration, Instant},
};

#[derive(Parser)]
enum Task {
    /// Mutate inputs of the parsers and decoders
    Mutate(Extent),
    /// Compare compiled with interpreted runs of generated Lua programs
    Lua {
        #[command(flatten)]
        extent: Extent,
        /// The scuttle binary
        #[arg(long)]
        scuttle: PathBuf,
        /// Compare with lua5.4 too
        #[arg(long)]
        reference: bool,
    },
    /// Look for generated Lua programs that do far more work compiled than interpreted
    LuaWork {
        #[command(flatten)]
        extent: Extent,
        /// The scuttle binary
        #[arg(long)]
        scuttle: PathBuf,
    },
    /// Print a generated Lua program
    PrintLua { seed: u64 },
}

#[derive(Args)]
struct Extent {
    /// How many inputs to try
    #[arg(long, default_value_t = 1000)]
    programs: u64,
    /// The first seed
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// Stop after this long
    #[arg(long)]
    seconds: Option<u64>,
    /// Where to save a finding
    #[arg(long, default_value = "target/findings")]
    findings: PathBuf,
}

type Fallible<T = ()> = Result<T, Box<dyn Error>>;

impl Extent {
    /// The seeds to try, within one of `shares` equal parts of the time.
    fn seeds(&self, shares: u32) -> impl Iterator<Item = u64> {
        let (start, time) = (
            Instant::now(),
            self.seconds.map_or(Duration::MAX, Duration::from_secs),
        );
        (self.seed..self.seed.saturating_add(self.programs))
            .take_while(move |_| start.elapsed() < time / shares)
    }

    fn save(&self, name: &str, input: &[u8]) -> Fallible<PathBuf> {
        fs::create_dir_all(&self.findings)?;
        let path = self.findings.join(name);
        fs::write(&path, input)?;
        Ok(path)
    }

    fn fail(&self, name: &str, input: &[u8], message: impl std::fmt::Display) -> Fallible {
        Err(format!("{}: {message}", self.save(name, input)?.display()).into())
    }
}

fn mutate(extent: &Extent) -> Fallible {
    for target in Target::ALL {
        let (mut fuzzer, mut tried) = (Fuzzer::new(target)?, 0);
        for seed in extent.seeds(Target::ALL.len() as u32) {
            if let Err(finding) = fuzzer.try_seed(seed) {
                let name = format!("{seed}.{target:?}").to_lowercase();
                return extent.fail(&name, &finding.input, finding.message);
            }
            tried += 1;
        }
        println!(
            "{target:?}: {tried} inputs, {} of them valid, no finding",
            fuzzer.accepted
        );
    }
    Ok(())
}

fn lua(extent: &Extent, scuttle: &Scuttle, reference: bool) -> Fallible {
    let (mut programs, mut totals) = (0, lua_programs::Totals::default());
    for seed in extent.seeds(1) {
        let modes = lua_programs::modes(seed)
            .into_iter()
            .chain(reference.then_some(Mode::Reference));
        let source = lua_programs::generate(seed);
        if let Some(difference) =
            lua_programs::compare(scuttle, &source, &Vec::from_iter(modes), &mut totals)?
        {
            let difference = difference.shrink(scuttle)?;
            return extent.fail(
                &format!("{seed}.lua"),
                difference.source.as_bytes(),
                &difference,
            );
        }
        programs += 1;
    }
    println!("{programs} Lua programs, no difference: {totals:?}");
    Ok(())
}

/// Saves every finding, and then shrinks the shortest of each kind.
fn lua_work(extent: &Extent, scuttle: &Scuttle) -> Fallible {
    let (mut programs, mut hot) = (0, 0);
    let mut findings = BTreeMap::<_, Vec<String>>::new();
    for seed in extent.seeds(1) {
        let source = lua_programs::generate_hot(seed);
        let work = Work::measure(scuttle, &source)?;
        if !work.agrees() {
            let message = "a run fails, or --foreground differs from the interpreter";
            return extent.fail(&format!("{seed}.hot.lua"), source.as_bytes(), message);
        }
        for excess in work.excesses() {
            let path = extent.save(&format!("{seed}.{}.lua", excess.kind), source.as_bytes())?;
            println!("{}: {excess}", path.display());
            findings
                .entry(excess.kind)
                .or_default()
                .push(source.clone());
        }
        programs += 1;
        hot += u32::from(work.is_hot());
    }
    println!("{programs} Lua programs, {hot} of them hot enough to be compiled");
    for (kind, sources) in &findings {
        let shortest = sources.iter().min_by_key(|source| source.len());
        let small = kind.shrink(scuttle, shortest.expect("a kind has a finding"))?;
        let path = extent.save(&format!("{kind}.lua"), small.as_bytes())?;
        println!(
            "{kind}: {} programs, such as {}",
            sources.len(),
            path.display()
        );
    }
    match findings.is_empty() {
        true => Ok(()),
        false => Err("compiled runs do needless work".into()),
    }
}

fn main() -> ExitCode {
    let outcome = match Task::parse() {
        Task::Mutate(extent) => mutate(&extent),
        Task::Lua {
            extent,
            scuttle,
            reference,
        } => (fs::canonicalize(scuttle).map_err(Into::into))
            .and_then(|path| lua(&extent, &Scuttle(path), reference)),
        Task::LuaWork { extent, scuttle } => (fs::canonicalize(scuttle).map_err(Into::into))
            .and_then(|path| lua_work(&extent, &Scuttle(path))),
        Task::PrintLua { seed } => {
            print!("{}", lua_programs::generate(seed));
            Ok(())
        }
    };
    outcome
        .inspect_err(|error| eprintln!("{error}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
