//! Mutation fuzzing of everything that reads input. Any panic is a finding.

use crate::{files_under, lua_programs, repository_path};
use fastrand::Rng;
use scuttle::{
    Options, Verify,
    deopt::{self, Intervals, Location, ObjectHeader, Place, Raw, Rebuilder, Repr, Table, Unboxed},
};
use scuttle_check::{Argument, Case, Checker, Header, Program, Recipe, native};
use std::{
    convert::Infallible,
    error::Error,
    fs,
    panic::{self, AssertUnwindSafe},
};

/// What is fuzzed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    /// The `.sir` parser and the verifier. What they accept must print, optimize and run correctly.
    Sir,
    /// The Lua parser and bytecode compiler.
    Lua,
    /// The decoder of translations, and rebuilding from what it accepts.
    Translations,
    /// The decoder of inlining intervals.
    Intervals,
}

/// Inputs for one target to start from.
#[derive(Debug)]
pub struct Fuzzer {
    target: Target,
    corpus: Vec<Vec<u8>>,
    checker: Checker,
    /// How many inputs have been accepted as valid.
    pub accepted: u64,
}

/// An input that was not handled well.
#[derive(Clone, Debug)]
pub struct Finding {
    /// The input.
    pub input: Vec<u8>,
    /// What went wrong.
    pub message: String,
}

type Fallible<T> = Result<T, Box<dyn Error>>;

impl Target {
    /// Every target.
    pub const ALL: [Self; 4] = [Self::Sir, Self::Lua, Self::Translations, Self::Intervals];

    fn corpus(self) -> Fallible<Vec<Vec<u8>>> {
        let files = |folder, extension| -> Fallible<Vec<_>> {
            let paths = files_under(&repository_path(folder), extension)?;
            Ok(paths.iter().map(fs::read).collect::<Result<_, _>>()?)
        };
        Ok(match self {
            Self::Sir => {
                let generated =
                    (0..60).map(|seed| scuttle_check::generate(seed).to_string().into_bytes());
                [
                    files("tests/sir", "sir")?,
                    files("crates/core/ir", "sir")?,
                    generated.collect(),
                ]
                .concat()
            }
            Self::Lua => {
                let generated = (0..10).map(|seed| lua_programs::generate(seed).into_bytes());
                [files("tests/lua", "lua")?, generated.collect()].concat()
            }
            Self::Translations => compiled(|code| code.table().to_bytes())?,
            Self::Intervals => compiled(|code| code.intervals().to_bytes())?,
        })
    }
}

/// A table of each function of some generated programs.
fn compiled(table: fn(&scuttle::backend::Code) -> Vec<u8>) -> Fallible<Vec<Vec<u8>>> {
    let (mut compiler, mut tables, recipe) =
        (native::Compiler::new()?, Vec::new(), Recipe::default());
    for seed in 0..30 {
        let case = scuttle_check::generate(seed);
        let optimized =
            recipe.optimize(case.program(), &mut recipe.optimizer(Options::default()))?;
        compiler.compile(&optimized, &native::Options::default(), |executable| {
            tables.extend(executable.code().map(|code| table(&code)));
        })?;
    }
    Ok(tables)
}

impl Fuzzer {
    /// A fuzzer of `target`.
    ///
    /// # Errors
    /// If its first inputs cannot be read or compiled.
    pub fn new(target: Target) -> Fallible<Self> {
        Ok(Self {
            target,
            corpus: target.corpus()?,
            checker: Checker::native()?,
            accepted: 0,
        })
    }

    /// Tries the input that `seed` stands for.
    ///
    /// # Errors
    /// If it is not handled well.
    pub fn try_seed(&mut self, seed: u64) -> Result<(), Finding> {
        let mut rng = Rng::with_seed(seed);
        let [mut input, other] =
            [(); 2].map(|()| self.corpus[rng.usize(..self.corpus.len())].clone());
        let is_text = matches!(self.target, Target::Sir | Target::Lua);
        for _ in 0..[1, 1, 1, 2, 3, 8][rng.usize(..6)] {
            match is_text && rng.u8(..5) > 0 {
                true => mutate_words(&mut rng, &mut input, &other),
                false => mutate_bytes(&mut rng, &mut input, &other),
            }
        }
        if !is_text && rng.u8(..10) > 0 {
            deopt::repair_checksum(&mut input);
        }
        let outcome = panic::catch_unwind(AssertUnwindSafe(|| self.read(&input)));
        match outcome.unwrap_or_else(|_| Err("it panicked".into())) {
            Ok(is_valid) => self.accepted += u64::from(is_valid),
            Err(error) => {
                return Err(Finding {
                    input,
                    message: error.to_string(),
                });
            }
        }
        Ok(())
    }

    /// Whether `input` is valid.
    fn read(&mut self, input: &[u8]) -> Fallible<bool> {
        Ok(match self.target {
            Target::Sir => read_sir(&mut self.checker, &String::from_utf8_lossy(input))?,
            Target::Lua => {
                scuttle_lua_syntax::compile(scuttle_lua_syntax::skip_file_prefix(input)).is_ok()
            }
            Target::Translations => Table::from_bytes(input).is_ok_and(|table| rebuild_all(&table)),
            Target::Intervals => Intervals::from_bytes(input).is_ok_and(|intervals| {
                (0..4096)
                    .step_by(7)
                    .chain([u32::MAX])
                    .flat_map(|offset| intervals.frames_at(offset))
                    .count()
                    > 0
            }),
        })
    }
}

fn read_sir(checker: &mut Checker, text: &str) -> Fallible<bool> {
    let Ok(functions) = scuttle::ir::parse(text) else {
        return Ok(false);
    };
    if functions.iter().try_for_each(scuttle::ir::verify).is_err() {
        return Ok(false);
    }
    for function in &functions {
        let printed = function.to_string();
        if printed.parse::<scuttle::ir::Function>()?.to_string() != printed {
            return Err("the text does not round-trip".into());
        }
    }
    let header = Header::parse(text).unwrap_or_default();
    let Ok(program) = Program::new(functions.clone()) else {
        let mut optimizer = header
            .recipe
            .optimizer(Options::default().with_verify(Verify::EachPass));
        for index in 0..functions.len() {
            header
                .recipe
                .optimize_function(&mut optimizer, &functions, index)?
                .to_string();
        }
        return Ok(true);
    };
    let parse = |words: &Vec<String>| Argument::parse_all(&program, words).ok();
    let inputs = header.runs.iter().filter_map(parse).collect();
    let case = Case::new(program, inputs).with_recipe(header.recipe);
    checker.check(&case.with_unforced_code(false))?;
    Ok(true)
}

fn rebuild_all(table: &Table) -> bool {
    let mut rebuilder = Rebuilder::new();
    let rebuilds = |exit: &_| {
        (table.decode(*exit)).is_ok_and(|translation| {
            rebuilder
                .rebuild(&translation, &Anything, &mut Anything)
                .is_ok()
        })
    };
    table.exits().filter(rebuilds).count() == table.exits().len()
}

/// A machine that has every location, and a heap that takes every store.
struct Anything;

impl deopt::Machine for Anything {
    fn read(&self, location: Location, _: Repr) -> Option<u128> {
        Some(location.0.into())
    }

    fn pooled(&self, index: u32) -> Option<u128> {
        Some(index.into())
    }

    fn compute(&self, operation: u32, _: &[Raw], _: Repr) -> Option<u128> {
        Some(operation.into())
    }
}

impl deopt::Heap for Anything {
    type Value = ();
    type Error = Infallible;

    fn tagged(&self, _: u128) {}

    fn allocate_box(&mut self, _: Unboxed, _: &mut [()]) -> Result<(), Infallible> {
        Ok(())
    }

    fn allocate_object(&mut self, _: &ObjectHeader, _: &mut [()]) -> Result<(), Infallible> {
        Ok(())
    }

    fn store_tagged(&mut self, (): (), place: Place, (): ()) {
        assert_eq!(place.repr, Repr::Tagged);
    }

    fn store_raw(&mut self, (): (), place: Place, value: Raw) {
        assert_eq!(place.repr, value.repr());
    }
}

fn some_range(rng: &mut Rng, length: usize, longest: usize) -> std::ops::Range<usize> {
    let start = rng.usize(..=length);
    start..length.min(start + rng.usize(..=longest))
}

fn mutate_bytes(rng: &mut Rng, input: &mut Vec<u8>, other: &[u8]) {
    let (range, at) = (
        some_range(rng, input.len(), 8),
        rng.usize(..input.len().max(1)),
    );
    match (rng.u8(..8), input.get_mut(at)) {
        (0 | 1, Some(byte)) => *byte ^= 1 << rng.u8(..8),
        (2, Some(byte)) => *byte = byte.wrapping_add_signed(rng.i8(-2..3)),
        (3, Some(byte)) => *byte = [0, 0x7f, 0x80, 0xff, rng.u8(..)][rng.usize(..5)],
        (4, _) => input.truncate(at),
        (5, _) => _ = input.splice(range, [0xff; 12].into_iter().take(rng.usize(..12))),
        _ => {
            _ = input.splice(
                range,
                other[some_range(rng, other.len(), 16)].iter().copied(),
            )
        }
    }
}

const ODD_NUMBERS: &[&str] = &[
    "0",
    "1",
    "2",
    "-1",
    "31",
    "32",
    "255",
    "65535",
    "65536",
    "2147483648",
    "4294967295",
    "4294967296",
    "9223372036854775807",
    "-9223372036854775808",
    "18446744073709551616",
    "1e999",
    "0x",
];

/// Changes that often leave the text well formed, and so get past the parser.
fn mutate_words(rng: &mut Rng, input: &mut Vec<u8>, other: &[u8]) {
    let is_word = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_';
    let by_line = rng.u8(..3) == 0;
    let together = |a: &u8, b: &u8| {
        if by_line {
            *a != b'\n'
        } else {
            is_word(a) && is_word(b)
        }
    };
    let (mut parts, foreign) = (
        Vec::from_iter(input.chunk_by(together)),
        Vec::from_iter(other.chunk_by(together)),
    );
    let Some(any) = rng.choice(0..parts.len()) else {
        return;
    };
    let at = (any..parts.len())
        .find(|&at| is_word(&parts[at][0]))
        .filter(|_| !by_line)
        .unwrap_or(any);
    let near = rng.usize(at.saturating_sub(40)..parts.len().min(at + 10));
    let alike = parts[..at]
        .iter()
        .rev()
        .filter(|part| part[0] == parts[at][0])
        .nth(rng.usize(..8))
        .copied();
    match (rng.u8(..10), alike) {
        (0, _) => _ = parts.remove(at),
        (1, _) => parts.swap(at, near),
        (2, _) => parts.insert(at, parts[near]),
        (3, _) => parts[at] = rng.choice(&foreign).copied().unwrap_or_default(),
        (4, _) if rng.u8(..8) == 0 => {
            _ = parts.splice(at..at, parts[any..=at].repeat(rng.usize(..500)))
        }
        _ if parts[at][0].is_ascii_digit() => {
            parts[at] = ODD_NUMBERS[rng.usize(..ODD_NUMBERS.len())].as_bytes()
        }
        (_, alike) => parts[at] = alike.unwrap_or(parts[near]),
    }
    *input = parts.concat();
}
