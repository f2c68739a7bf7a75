//! A block, a loop and a block, with more values than registers: code sinking on and off.
//!
//! The first block loads values that only the last one uses, and the loop between has work of its
//! own for most registers. The three are repeated, and run as machine code.

use crate::liveness::live_in_counts;
use crate::table::{Cell, Table};
use anyhow::{Result, ensure};
use cpu_time::ThreadTime;
use scuttle::{Optimizer, Pass};
use scuttle_check::native::{Compiler, Options};
use scuttle_check::{Argument, Outcome, Program};
use scuttle_dominance::{DominatorTree, LoopForest};
use scuttle_ir::Function;
use std::time::Duration;

/// How many values the loop itself keeps changing.
const RECURRENCES: usize = 6;
/// How often the loop's body runs in one measurement.
const ITERATIONS: i64 = 4_000_000;

const COLUMNS: &[&str] = &[
    "values",
    "trips",
    "live in the loop, off",
    "on",
    "ns, off",
    "on",
    "time ratio",
];

/// Keeps the least time of `rounds` interleaved runs.
///
/// # Errors
/// If there is no back end for this machine, or the two versions give different results.
pub fn run(rounds: usize) -> Result<Table> {
    let mut table = Table::new("Block, loop, block: code sinking off and on", COLUMNS);
    let mut compiler = Compiler::new()?;
    for values in [4, 16, 32, 64] {
        let off: Function = text(values).parse()?;
        let mut on = off.clone();
        Optimizer::default().run_passes(&mut on, &[Pass::CodeSink], None)?;
        let live = [&off, &on].map(live_in_loop);
        let programs = [Program::new(vec![off])?, Program::new(vec![on])?];
        for trips in [4, 100] {
            let mut least = [Duration::MAX; 2];
            for _ in 0..rounds {
                let off = time(&mut compiler, &programs[0], trips)?;
                let on = time(&mut compiler, &programs[1], trips)?;
                ensure!(off.0.admits(&on.0), "sinking changed the result");
                least = [least[0].min(off.1), least[1].min(on.1)];
            }
            let [off, on] = least.map(|all| all.as_nanos() as f64 / (ITERATIONS / trips) as f64);
            let counts = [values, trips as usize, live[0], live[1]].map(Cell::Count);
            let times = [off, on, on / off].map(Cell::Figure);
            table.rows.push(counts.into_iter().chain(times).collect());
        }
    }
    let method = "Least CPU time for one run of all three; liveness is exact.";
    table.notes.push(method.to_owned());
    Ok(table)
}

fn time(compiler: &mut Compiler, program: &Program, trips: i64) -> Result<(Outcome, Duration)> {
    let args = [ITERATIONS / trips, trips].map(Argument::from);
    let (outcome, time) = compiler.compile(program, &Options::default(), |code| {
        let start = ThreadTime::now();
        // SAFETY: the program only does wrapping arithmetic and reaches fields of its own object.
        let outcome = unsafe { code.run(&args) };
        (outcome, start.elapsed())
    })?;
    Ok((outcome?, time))
}

/// The values that are live at the header of the innermost loop, its parameters included.
fn live_in_loop(function: &Function) -> usize {
    let loops = LoopForest::new(&DominatorTree::new(function));
    let inner = loops.loops().next_back().expect("the program has loops");
    let header = scuttle_ir::Block::from(loops.header(inner));
    live_in_counts(function)[header.index()] + function[header].params.len()
}

fn text(values: usize) -> String {
    let each = |count, line: &dyn Fn(usize) -> String| (0..count).map(line).collect::<String>();
    let stores = each(values, &|k| format!("store[i64 {k}] object, {}\n", 7 * k));
    let loads = each(values, &|k| format!("x{k} = load[i64 {k}] object\n"));
    let firsts = each(RECURRENCES, &|k| format!(", {k}"));
    let params = each(RECURRENCES, &|k| format!(", r{k}: i64"));
    let steps = each(RECURRENCES, &|k| {
        format!("n{k} = add r{k}, r{}\n", (k + 1) % RECURRENCES)
    });
    let nexts = each(RECURRENCES, &|k| format!(", n{k}"));
    let uses = each(values, &|k| format!("s{} = xor s{k}, x{k}\n", k + 1));
    format!(
        "function block_loop_block -> i64 {{
         entry(repeats: i64, trips: i64):
           object = alloc[1]
           {stores}
           jump before(repeats, 0)
         before(repeats_left: i64, sum: i64):
           {loads}
           jump repeat(trips{firsts})
         repeat(left: i64{params}):
           {steps}
           fewer = sub left, 1
           again = lt 0, fewer
           branch again, repeat(fewer{nexts}) weight 20, after
         after:
           s0 = add sum, n0
           {uses}
           fewer_repeats = sub repeats_left, 1
           more = lt 0, fewer_repeats
           branch more, before(fewer_repeats, s{values}) weight 1000, done
         done:
           return s{values}
         }}"
    )
}
