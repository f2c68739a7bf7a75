//! Code sinking beside LLVM's `opt -passes=sink`, on the same generated functions.

mod generate;
mod opt;

use crate::liveness::{homes, live_in_counts};
use crate::table::{Cell, Table};
use anyhow::Result;
use cpu_time::ThreadTime;
use rustc_hash::FxHashMap;
use scuttle_code_sink::{Options, Plan, Reason, plan};
use scuttle_dominance::DominatorTree;
use scuttle_ir::{Block, Fuel, Function, Inst, ValueDef, verify};
use std::time::Duration;

/// Each set's name, functions, values in each, and longest run of statements.
const SETS: [(&str, u64, usize, usize); 4] = [
    ("200 of 100", 200, 100, 6),
    ("20 of 1,000", 20, 1_000, 8),
    ("2 of 10,000", 2, 10_000, 12),
    ("2 with big blocks", 2, 10_000, 2_000),
];

const COLUMNS: &[&str] = &[
    "functions of values",
    "we move",
    "LLVM moves",
    "only LLVM: pressure",
    "only LLVM: other",
    "live-ins before",
    "ours",
    "LLVM's",
    "our ms",
    "LLVM ms",
    "time ratio",
];

#[derive(Default)]
struct Counts {
    ours: usize,
    theirs: usize,
    pressure: usize,
    other: usize,
    /// The sizes of all live-in sets: before, after our pass and after LLVM's.
    live: [usize; 3],
}

/// Compares with `program`, LLVM's `opt`, keeping the least time of `rounds` interleaved runs.
///
/// # Errors
/// If `program` exists but fails, or prints something unexpected.
pub fn run(program: &str, rounds: usize) -> Result<Table> {
    let mut table = Table::new("Code sinking beside LLVM", COLUMNS);
    let Some(version) = opt::version(program) else {
        let advice = "install LLVM (on Debian, the package llvm) or name its `opt` with --opt";
        let note = format!("Skipped, as `{program}` does not run: {advice}.");
        table.notes.push(note);
        return Ok(table);
    };
    for (name, count, size, run_length) in SETS {
        let twins = (0..count).map(|seed| generate::generate(seed, size, run_length));
        let mut row = vec![Cell::Text(name.to_owned())];
        row.extend(compare(program, &twins.collect::<Vec<_>>(), rounds)?);
        table.rows.push(row);
    }
    table.notes.push(format!(
        "{version}. CPU times include dominators and loops. \"Pressure\" counts instructions that \
         we keep for register pressure, and those that must stay in front of them."
    ));
    Ok(table)
}

fn compare(program: &str, twins: &[generate::Twins], rounds: usize) -> Result<Vec<Cell>> {
    let module: String = twins.iter().map(|twin| twin.llvm.as_str()).collect();
    let functions = twins.iter().map(|twin| twin.sir.parse());
    let functions: Vec<Function> = functions.collect::<Result<_, _>>()?;
    let (mut our_time, mut their_time) = (Duration::MAX, Duration::MAX);
    let mut counts = Counts::default();
    for _ in 0..rounds {
        let mut sunk = functions.clone();
        let start = ThreadTime::now();
        let plans: Vec<_> = sunk.iter_mut().map(sink).collect();
        our_time = our_time.min(start.elapsed());
        sunk.iter().try_for_each(verify)?;

        let theirs = opt::sink(program, &module)?;
        their_time = their_time.min(theirs.time);
        counts = Counts::default();
        for (index, function) in functions.iter().enumerate() {
            let by_llvm = rearranged(function, &theirs.blocks[index]);
            counts.add(function, &plans[index], &by_llvm);
            for (sum, version) in counts
                .live
                .iter_mut()
                .zip([function, &sunk[index], &by_llvm])
            {
                *sum += live_in_counts(version).iter().sum::<usize>();
            }
        }
    }
    let moves = [counts.ours, counts.theirs, counts.pressure, counts.other];
    let counts = moves.into_iter().chain(counts.live).map(Cell::Count);
    let [ours, theirs] = [our_time, their_time].map(|time| time.as_secs_f64() * 1e3);
    let times = [ours, theirs, ours / theirs].map(Cell::Figure);
    Ok(counts.chain(times).collect())
}

fn sink(function: &mut Function) -> Plan {
    let plan = plan(function, &Options::default(), &mut Fuel::unlimited());
    plan.apply(function);
    plan
}

/// `function` with each value in the block that `homes` gives, in no particular order.
fn rearranged(function: &Function, homes: &FxHashMap<u32, u32>) -> Function {
    let position = |inst: Inst| function[inst].origin.position.0;
    let numbered = |block| (position(function.terminator(block)), block);
    let blocks: FxHashMap<_, _> = function.blocks().map(numbered).collect();
    let mut changed = function.clone();
    function.blocks().for_each(|b| changed[b].insts.clear());
    for block in function.blocks() {
        for &inst in &function[block].insts {
            let is_value = !function[inst].results.is_empty();
            let home = is_value.then(|| blocks[&homes[&position(inst)]]);
            changed[home.unwrap_or(block)].insts.push(inst);
        }
    }
    changed
}

impl Counts {
    fn add(&mut self, function: &Function, plan: &Plan, by_llvm: &Function) {
        let mut reasons = vec![None; function.inst_count()];
        for remark in plan.remarks() {
            reasons[remark.subject.index()] = Some(remark.reason);
        }
        let (before, after) = (homes(function), homes(by_llvm));
        let tree = DominatorTree::new(function);
        let blocks = tree.preorder().iter().map(|&block| Block::from(block));
        let insts: Vec<Inst> = blocks.flat_map(|b| function[b].insts.clone()).collect();
        let mut is_held = vec![false; function.inst_count()];
        for inst in insts.into_iter().rev() {
            let (data, reason) = (&function[inst], reasons[inst.index()]);
            let we_move = reason.and_then(Reason::rewrite).is_some();
            let llvm_moves = before[inst.index()] != after[inst.index()];
            let held = !we_move && (is_held[inst.index()] || reason == Some(Reason::Pressure));
            for &operand in data.args.iter().filter(|_| held) {
                if let ValueDef::Result(producer) = function.def(operand) {
                    is_held[producer.index()] = true;
                }
            }
            self.ours += usize::from(we_move);
            self.theirs += usize::from(llvm_moves);
            self.pressure += usize::from(llvm_moves && held);
            self.other += usize::from(llvm_moves && !we_move && !held);
        }
    }
}
