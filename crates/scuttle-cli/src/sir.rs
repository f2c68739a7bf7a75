//! `scuttle opt` and `scuttle run`.

use std::fs;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Error, Result, anyhow};
use clap::Args;
use scuttle::ir::{self, Function, SourceMap};
use scuttle::{Pass, Verify};
use scuttle_check::native::{Collect, Compiler, Conditions, Lowering};
use scuttle_check::{Argument, Interpreter, Outcome, Program, Recipe, Violation};

/// The file, and the passes that it goes through.
#[derive(Args)]
struct Input {
    /// Run only these passes, once each and in order, instead of the pipeline
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    passes: Option<Vec<Pass>>,
    /// Leave out these passes
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    disable: Vec<Pass>,
    /// Allow only this many rewrites, to find a bad one by bisection
    #[arg(long, value_name = "N")]
    fuel: Option<u64>,
    /// The IR, or - for standard input
    #[arg(value_name = "FILE.sir")]
    file: PathBuf,
}

#[derive(Args)]
pub struct OptOptions {
    #[command(flatten)]
    input: Input,
    /// Follow each function with what the passes decided, and why
    #[arg(long)]
    remarks: bool,
}

#[derive(Args)]
pub struct RunOptions {
    #[command(flatten)]
    input: Input,
    /// Interpret the IR as it is written, and compile nothing
    #[arg(long, conflicts_with_all = ["passes", "disable", "fuel"])]
    no_jit: bool,
    /// Do not interpret it first: any length of run is allowed, and an unguarded operation may crash
    #[arg(long, conflicts_with = "no_jit")]
    unchecked: bool,
    /// Make a guard or poll fail once this many have been passed
    #[arg(long, value_name = "N")]
    force_exit: Option<u64>,
    /// Collect at every allocation
    #[arg(long, conflicts_with = "no_jit")]
    collect_always: bool,
    /// The arguments of the first function, such as 7, -2.5, true, imm(0) or f64x2(1,2)
    #[arg(value_name = "ARG", allow_negative_numbers = true)]
    args: Vec<String>,
}

pub fn opt(options: &OptOptions) -> Result<ExitCode> {
    let (_, functions) = Source::load(&options.input.file)?;
    let settings = checked_passes().with_remarks(options.remarks);
    print(options.input.recipe().listing(&functions, settings)?)
}

pub fn run(options: &RunOptions) -> Result<ExitCode> {
    let (source, functions) = Source::load(&options.input.file)?;
    let program = Program::new(functions).map_err(|error| match error.location {
        Some(location) => source.error_at(source.locate(location), error),
        None => anyhow!("{}: {error}", source.name),
    })?;
    let args = Argument::parse_all(&program, options.args.iter().map(String::as_str))?;
    if !options.unchecked {
        let mut interpreter = Interpreter::default();
        // Optimizing removes guards, so a forced exit of compiled code may come later than here.
        interpreter.force = options.force_exit.filter(|_| options.no_jit);
        let trace = interpreter.run(&program, &args).map_err(|trap| {
            let is_limit = matches!(
                trap.violation,
                Violation::TooManySteps | Violation::TooMuchMemory
            );
            let hint = if is_limit {
                " to be checked; --unchecked has no limit"
            } else {
                ""
            };
            source.error_at(source.locate(trap.location), format_args!("{trap}{hint}"))
        })?;
        if options.no_jit {
            return print(trace.outcome);
        }
    }
    print(run_natively(options, &program, &args)?)
}

fn run_natively(options: &RunOptions, program: &Program, args: &[Argument]) -> Result<Outcome> {
    let recipe = options.input.recipe();
    let optimized = recipe.optimize(program, &mut recipe.optimizer(checked_passes()))?;
    let (mut lowering, mut conditions) = (Lowering::default(), Conditions::default());
    (lowering.forcible, conditions.force) = (options.force_exit.is_some(), options.force_exit);
    if options.collect_always {
        conditions.collect = Collect::Always;
    }
    Ok(Compiler::new()?.with_code(&optimized, lowering, |code| {
        // SAFETY: the interpreter has run the program on these arguments, or the user vouches for it.
        unsafe { code.run(args, conditions) }
    })??)
}

fn checked_passes() -> scuttle::Options {
    scuttle::Options::default().with_verify(Verify::EachPass)
}

fn print(text: impl std::fmt::Display) -> Result<ExitCode> {
    let mut output = io::stdout().lock();
    output.write_all(text.to_string().as_bytes())?;
    output.flush()?;
    Ok(ExitCode::SUCCESS)
}

impl Input {
    fn recipe(&self) -> Recipe {
        let mut recipe = Recipe::default();
        (recipe.passes, recipe.disabled) = (self.passes.clone(), self.disable.clone());
        recipe.fuel = self.fuel;
        recipe
    }
}

/// The text of a file, for messages about it.
struct Source {
    name: String,
    text: String,
    maps: Vec<SourceMap>,
}

impl Source {
    /// The largest file that is read.
    const MAX_BYTES: u64 = 64 << 20;

    /// How much of a line a message shows on each side of the fault.
    const EXCERPT_COLUMNS: usize = 80;

    /// Reads, parses and verifies a file.
    fn load(path: &Path) -> Result<(Self, Vec<Function>)> {
        let mut source =
            Self::read(path).with_context(|| format!("cannot read {}", path.display()))?;
        let parsed = ir::parse_located(&source.text)
            .map_err(|error| source.error_at(error.location, error.message))?;
        let functions: Vec<Function>;
        (functions, source.maps) = parsed.into_iter().unzip();
        for (function, map) in functions.iter().zip(&source.maps) {
            ir::verify(function)
                .map_err(|error| source.error_at(map.locate(&error), error.fault))?;
        }
        Ok((source, functions))
    }

    fn read(path: &Path) -> io::Result<Self> {
        let (name, reader): (_, Box<dyn Read>) = match path == Path::new("-") {
            true => ("stdin".to_owned(), Box::new(io::stdin())),
            false => (path.display().to_string(), Box::new(fs::File::open(path)?)),
        };
        let mut bytes = Vec::new();
        if reader.take(Self::MAX_BYTES + 1).read_to_end(&mut bytes)? as u64 > Self::MAX_BYTES {
            return Err(io::Error::other("it is larger than 64 MiB"));
        }
        let text = String::from_utf8_lossy(&bytes)
            .trim_start_matches('\u{feff}')
            .to_owned();
        Ok(Self {
            name,
            text,
            maps: Vec::new(),
        })
    }

    fn locate(&self, location: scuttle_check::Location) -> ir::Location {
        self.maps[location.function].locate_inst(location.inst)
    }

    /// `message`, with the line that it is about and a mark under the column.
    fn error_at(&self, location: ir::Location, message: impl std::fmt::Display) -> Error {
        let line = self.text.lines().nth(location.line - 1).unwrap_or_default();
        let skipped = location.column.saturating_sub(Self::EXCERPT_COLUMNS);
        let shown = line.chars().skip(skipped).take(2 * Self::EXCERPT_COLUMNS);
        let shown: String = shown
            .map(|it| if it.is_control() { ' ' } else { it })
            .collect();
        let (name, width) = (&self.name, location.column - skipped);
        anyhow!("{name}:{location}: {message}\n  {shown}\n  {:>width$}", '^')
    }
}
