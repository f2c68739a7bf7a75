//! A stack machine with a speculating JIT. `docs/tutorial.md` walks through it.

mod heap;
mod jit;
#[cfg(test)]
mod tests;
mod vm;

use heap::Value;
use scuttle::Policy;
use scuttle::frontend::{Jit, Options, Scheduling};
use vm::{Op, Op::*, Vm};

const STEP: usize = 0;
const WALK: usize = 1;

#[rustfmt::skip]
const PROGRAM: [&[Op]; 2] = [
    // step((count, total)) = (count + 1, if count == 1000 { 0 } else { total + count })
    &[
        Get(0), Part(0), Int(1), Add,
        Get(0), Part(0), Int(-1000), Add, JumpIfZero(16),
        Get(0), Part(1), Get(0), Part(0), Add, Pair, Return,
        Int(0), Pair, Return,
    ],
    // walk(n): state = (0, 0); n times { state = step(state) }; the total of state
    &[
        Int(0), Int(0), Pair,
        Get(0), JumpIfZero(13),
        Get(1), Call(STEP), Set(1),
        Get(0), Int(-1), Add, Set(0), Jump(3),
        Part(1), Return,
    ],
];

/// Compiles soon and repeatably, and gives code up at its first failed guard.
fn options() -> Options {
    Options::default()
        .with_scheduling(Scheduling::Foreground)
        .with_thresholds(50, 100)
        .with_policy(Policy::default().with_exit_limit(1))
}

fn rows() -> [String; 4] {
    let mut vm = Vm::new(&PROGRAM, Jit::new(options()));
    [900, 900, 2000, 2000].map(|n| {
        let result = vm.call(WALK, Value::int(n)).number();
        let totals = vm.jit.statistics().counts;
        let (compiled, rebuilt) = (totals.compilations, totals.rematerialized_objects);
        let (deopts, collections) = (totals.deopts, vm.heap.collections);
        format!("{n:5} {result:8} {compiled:9} {deopts:7} {rebuilt:8} {collections:12}")
    })
}

fn main() {
    println!("    n   result  compiled  deopts  rebuilt  collections");
    println!("{}", rows().join("\n"));
}
