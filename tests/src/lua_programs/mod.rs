//! Generated Lua programs, whose compiled and stressed runs must match their interpreted ones.
//!
//! A program calls a few functions some hundreds of times. Its variables have kinds that they keep
//! until chosen steps late in the run, when a value changes type, a method is replaced or a path is
//! taken for the first time and prints all that is in scope. It prints no address and depends on no
//! order of `pairs`, so any Lua 5.4 gives the same output.

mod expressions;
mod shrink;
mod statements;
pub mod work;

use crate::{Mode, Run, Scuttle};
use fastrand::Rng;
use std::{fmt, io};

const PRELUDE: &str = include_str!("prelude.lua");
const STEPS: u32 = 400;
/// The steps of a hot program, and the step from which nothing new happens in it.
const HOT_STEPS: u32 = 20_000;
const HOT_SETTLED: u32 = 4000;

/// The most statements that one call of a function may run, roughly.
const COST_LIMIT: u32 = 300;

/// After this, compiled code counts its garbage.
const OBSERVES_COLLECTIONS: &str = "weak = setmetatable({}, { __mode = 'k' })";

/// What happens once, late in the run, to break what compiled code assumes.
const UPSETS: &[&str] = &[
    "function Vec:size() return self.x * 2 end",
    "function Vec.__add(a, b) return sub(a.x - b.x, a.y) end",
    "Sub.size = nil",
    "Sub.flip = function(self) return self end",
    "bias = 0.5",
    "bias = 1 << 50",
    "function helper(n) return n * 2 end",
    "config.scale = 1.5",
    "config.extra = 1",
    "setmetatable(shared, Sub)",
    "shared.size = function() return 9 end",
    "shared = sub(3, 4)",
    "Vec.__index = function(_, k) return Vec[k] end",
    "Vec.__newindex = function(t, k, v) note(k) rawset(t, k, v) end",
    "Vec.tag = 3",
    "math.abs = function(n) return 1 end",
    "collectgarbage()",
    "debug.sethook(count_event, 'cr')",
    "debug.sethook()",
    OBSERVES_COLLECTIONS,
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    Int,
    Number,
    Text,
    Truth,
    /// A table with the numbers `x` and `y`.
    Point,
    /// A point that has `Vec`'s operators and methods.
    Vector,
    /// A sequence of at least two numbers.
    List,
    /// A function from a number to a number.
    Closure,
    Any,
}

#[derive(Clone, Debug)]
struct Variable {
    name: String,
    kind: Kind,
    assignable: bool,
}

/// The function being written.
#[derive(Clone, Copy, Debug, Default)]
struct Body {
    is_vararg: bool,
    in_loop: bool,
    may_yield: bool,
    /// It is a closure, which must not call another, or the two could call each other for ever.
    is_inner: bool,
}

struct Writer {
    rng: Rng,
    text: String,
    indent: usize,
    variables: Vec<Variable>,
    names: u32,
    body: Body,
    /// The cost of each finished function.
    costs: Vec<u32>,
    cost: u32,
    /// How often the current statement runs in one call.
    repeats: u32,
    weights: Vec<u32>,
    /// How often an expression changes type at some step, in percent.
    volatility: u32,
    steps: u32,
    /// The step by which all that is rare has happened once.
    settled: u32,
}

/// The program that `seed` stands for.
pub fn generate(seed: u64) -> String {
    write(seed, STEPS, STEPS)
}

/// The same, but it goes on long enough for its [work] to be judged.
pub fn generate_hot(seed: u64) -> String {
    write(seed, HOT_STEPS, HOT_SETTLED)
}

fn driver_loop(steps: u32) -> String {
    format!("for i = 1, {steps} do step = i")
}

fn write(seed: u64, steps: u32, settled: u32) -> String {
    let mut rng = Rng::with_seed(seed);
    let mut writer = Writer {
        steps,
        settled,
        weights: statements::draw_weights(&mut rng),
        volatility: [0, 1, 3, 8][rng.usize(..4)],
        rng,
        text: PRELUDE.to_owned(),
        indent: 0,
        variables: Vec::new(),
        names: 0,
        body: Body::default(),
        costs: Vec::new(),
        cost: 0,
        repeats: 1,
    };
    for _ in 0..writer.rng.usize(1..5) {
        writer.function();
    }
    writer.driver();
    writer.text
}

impl Writer {
    /// A function of an integer, a number and a vector, which gives a number and a vector.
    fn function(&mut self) {
        let (index, is_vararg) = (self.costs.len(), self.chance(25));
        (self.cost, self.body) = (
            0,
            Body {
                is_vararg,
                ..Body::default()
            },
        );
        let scope = self.variables.len();
        let params = [Kind::Int, Kind::Number, Kind::Vector]
            .map(|kind| self.declare(kind))
            .join(", ");
        let rest = if is_vararg { ", ..." } else { "" };
        let local = if self.chance(80) { "local " } else { "" };
        self.block(
            format!("{local}function f{index}({params}{rest})"),
            "end",
            |writer| {
                for _ in 0..writer.rng.usize(2..10) {
                    writer.statement();
                }
                writer.leave();
            },
        );
        self.variables.truncate(scope);
        self.costs.push(self.cost + 1);
    }

    fn driver(&mut self) {
        (self.cost, self.body) = (0, Body::default());
        let last = self.costs.len() - 1;
        let in_coroutine = self.chance(15);
        self.block("local function main()".into(), "end", |writer| {
            if writer.chance(15) {
                writer.line(OBSERVES_COLLECTIONS);
            }
            if writer.chance(30) {
                let upset = writer.pick(UPSETS);
                writer.line(upset);
            }
            writer.define();
            writer.define();
            writer.block(driver_loop(writer.steps), "end", |writer| {
                writer.declare_as("i", Kind::Int);
                for _ in 0..writer.rng.usize(..3) {
                    writer.upset();
                }
                let (number, vector) = (
                    writer.expression(Kind::Number, 1),
                    writer.expression(Kind::Vector, 1),
                );
                writer.line(format!(
                    "finish(pcall(f{last}, i, {number}, {vector}, i, 2))"
                ));
                if in_coroutine {
                    writer.line("if i % 50 == 0 then coroutine.yield() end");
                }
                // These statements run in code that was entered in the middle of the loop.
                writer.body.is_inner = true;
                for _ in 0..writer.rng.usize(..3) {
                    writer.statement();
                }
            });
        });
        self.line(match in_coroutine {
            true => "local co = coroutine.create(main) repeat dump(coroutine.resume(co)) until coroutine.status(co) == 'dead'",
            false => "dump(pcall(main))",
        });
        self.line("debug.sethook() dump(errors, ticks, events, kept, shared)");
    }

    fn upset(&mut self) {
        let (when, what) = (self.late_step(), self.pick(UPSETS));
        self.line(format!("if step == {when} then {what} end"));
    }

    fn late_step(&mut self) -> u32 {
        self.rng.u32(self.settled * 5 / 8..self.settled)
    }

    /// A condition that first holds after the code has been compiled.
    fn rarely(&mut self) -> String {
        let step = self.late_step();
        match self.rng.u8(..4) {
            0 => format!("step > {step}"),
            1 => format!("step > {step} and step % 3 == 0"),
            _ => format!("step == {step}"),
        }
    }

    fn line(&mut self, line: impl AsRef<str>) {
        self.text.extend(std::iter::repeat_n("  ", self.indent));
        self.text += line.as_ref();
        self.text.push('\n');
        self.cost += self.repeats;
    }

    /// Lines between `open` and `close`, in a scope of their own.
    fn block(&mut self, open: String, close: &str, fill: impl FnOnce(&mut Self)) {
        self.line(open);
        let scope = self.variables.len();
        self.indent += 1;
        fill(self);
        self.indent -= 1;
        self.variables.truncate(scope);
        if !close.is_empty() {
            self.line(close);
        }
    }

    fn name(&mut self) -> String {
        self.names += 1;
        format!("v{}", self.names)
    }

    fn declare(&mut self, kind: Kind) -> String {
        let name = self.name();
        self.variables.push(Variable {
            name: name.clone(),
            kind,
            assignable: true,
        });
        name
    }

    /// Notes a variable that must not be assigned.
    fn declare_as(&mut self, name: &str, kind: Kind) {
        self.variables.push(Variable {
            name: name.to_owned(),
            kind,
            assignable: false,
        });
    }

    fn find(&mut self, wanted: impl Fn(&Variable) -> bool) -> Option<Variable> {
        let matches = Vec::from_iter(self.variables.iter().filter(|it| wanted(it)));
        let bound = matches.len().max(1);
        matches
            .get(self.rng.usize(..bound).max(self.rng.usize(..bound)))
            .copied()
            .cloned()
    }

    fn chance(&mut self, percent: u32) -> bool {
        self.rng.u32(..100) < percent
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }
}

/// A program that two ways of running it disagree on.
#[derive(Clone, Debug)]
pub struct Difference {
    /// The program.
    pub source: String,
    /// The mode that is compared with the interpreter.
    pub mode: Mode,
    /// What the interpreter did.
    pub expected: Run,
    /// What that mode did.
    pub found: Run,
}

/// What the compiler did in the runs so far.
#[derive(Clone, Copy, Debug, Default)]
pub struct Totals {
    /// Functions compiled.
    pub compilations: u64,
    /// Functions that could not be.
    pub failed_compilations: u64,
    /// Exits taken.
    pub deopts: u64,
    /// Removed objects that they rebuilt.
    pub rematerialized_objects: u64,
}

/// The modes to run the program of `seed` in: in the foreground, and under one mix of stresses.
pub fn modes(seed: u64) -> [Mode; 2] {
    const STRESSES: [&str; 7] = [
        "compile",
        "deopt,gc",
        "compile,deopt",
        "compile,gc",
        "compile,deopt,gc",
        "gc,delay",
        "compile,delay",
    ];
    [
        Mode::Foreground,
        Mode::Stress(STRESSES[seed as usize % STRESSES.len()]),
    ]
}

/// Runs `source` in the interpreter and in each of `modes`, and gives the first difference.
///
/// # Errors
/// If a process cannot be run.
pub fn compare(
    scuttle: &Scuttle,
    source: &str,
    modes: &[Mode],
    totals: &mut Totals,
) -> io::Result<Option<Difference>> {
    let expected = scuttle.run_source(Mode::Interpreted, source)?;
    for &mode in modes {
        let found = scuttle.run_source(mode, source)?;
        totals.compilations += found.count("compilations");
        totals.failed_compilations += found.count("failed_compilations");
        totals.deopts += found.count("deopts");
        totals.rematerialized_objects += found.count("rematerialized_objects");
        if !expected.succeeded()
            || found.has_faulty_compilation()
            || (&found.stdout, found.status) != (&expected.stdout, expected.status)
        {
            let source = source.to_owned();
            return Ok(Some(Difference {
                source,
                mode,
                expected,
                found,
            }));
        }
    }
    Ok(None)
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (expected, found) = (&self.expected, &self.found);
        writeln!(f, "{:?} differs from the interpreter", self.mode)?;
        if found.has_faulty_compilation() {
            writeln!(
                f,
                "a compilation failed by the compiler's own fault; SCUTTLE_LOG=warn says why"
            )?;
        }
        let same = expected
            .stdout
            .lines()
            .zip(found.stdout.lines())
            .take_while(|(a, b)| a == b)
            .count();
        for (label, run) in [("expected", expected), ("found", found)] {
            let line = run.stdout.lines().nth(same).unwrap_or("(no more output)");
            writeln!(
                f,
                "{label}: {line}\n  {:?} {}",
                run.status,
                run.stderr.trim_end()
            )?;
        }
        Ok(())
    }
}
