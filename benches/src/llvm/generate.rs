//! Writes one random structured function twice: in our text form and as LLVM IR.
//!
//! Both get the same alias facts: each of our regions is a `noalias` pointer for LLVM, and is
//! written at an offset that LLVM does not know. The value `vN` has the position N in our IR, and
//! so has the terminator of the block `bN`.

use fastrand::Rng;
use std::fmt::{Display, Write};

const REGIONS: usize = 4;
const MAX_DEPTH: usize = 4;

/// One function in two languages.
pub struct Twins {
    pub sir: String,
    pub llvm: String,
}

struct Generator {
    random: Rng,
    twins: Twins,
    /// The values that may be used here, and those of them that have not been.
    scope: Vec<usize>,
    unused: Vec<usize>,
    values: usize,
    blocks: usize,
    current: usize,
    /// The most statements in a row without control flow.
    run_length: usize,
}

/// A function of about `size` values whose blocks have up to `run_length` statements.
pub fn generate(seed: u64, size: usize, run_length: usize) -> Twins {
    let params = |each: fn(usize) -> String| (0..REGIONS).map(each).collect::<String>();
    let sir = params(|region| format!(", p{region}: ptr"));
    let llvm = params(|region| format!(", i64* noalias %p{region}"));
    let unknown =
        params(|region| format!("%q{region} = getelementptr i64, i64* %p{region}, i64 %v0\n"));
    let mut generator = Generator {
        random: Rng::with_seed(seed),
        twins: Twins {
            sir: format!("function f{seed} {{\nb0(v0: i64{sir}):\n"),
            llvm: format!("define void @f{seed}(i64 %v0{llvm}) {{\nb0:\n{unknown}"),
        },
        scope: vec![0],
        unused: Vec::new(),
        values: 1,
        blocks: 1,
        current: 0,
        run_length,
    };
    while generator.values < size {
        generator.statements();
        generator.construct(0);
    }
    generator.consume(0);
    generator.terminate("return", "ret void");
    generator.emit("}", "}");
    generator.twins
}

impl Generator {
    fn emit(&mut self, sir: impl AsRef<str>, llvm: impl AsRef<str>) {
        writeln!(self.twins.sir, "{}", sir.as_ref()).expect("a string takes any text");
        writeln!(self.twins.llvm, "{}", llvm.as_ref()).expect("a string takes any text");
    }

    fn define(&mut self, sir: String, llvm: String) -> usize {
        let value = self.values;
        self.values += 1;
        self.emit(
            format!("v{value} = {sir} at {value}"),
            format!("%v{value} = {llvm}"),
        );
        value
    }

    /// Mostly a value that has had no use yet, so that few are dead and many have one use.
    fn operand(&mut self) -> usize {
        match self.unused.len() {
            count if count > 0 && self.random.u8(..4) > 0 => {
                self.unused.swap_remove(self.random.usize(..count))
            }
            _ => {
                let recent = self.scope.len().saturating_sub(24)..self.scope.len();
                self.scope[self.random.usize(recent)]
            }
        }
    }

    fn address(&mut self, region: usize) -> usize {
        let index = self.random.usize(1..64);
        self.define(
            format!("offset p{region}, {}", 8 * index),
            format!("getelementptr i64, i64* %p{region}, i64 {index}"),
        )
    }

    /// The first regions are written often and the last never.
    fn store(&mut self, value: usize) {
        let region = self.random.usize(..12).saturating_sub(9);
        self.emit(
            format!("store_raw[i64 0 region {region}] p{region}, v{value}"),
            format!("store i64 %v{value}, i64* %q{region}"),
        );
    }

    fn statements(&mut self) {
        for _ in 0..self.random.usize(1..=self.run_length) {
            let value = match self.random.u8(..10) {
                0..3 => {
                    let region = self.random.usize(..REGIONS);
                    let at = self.address(region);
                    let sir = format!("load_raw[i64 0 region {region}] v{at}");
                    self.define(sir, format!("load i64, i64* %v{at}"))
                }
                3..6 => {
                    let a = self.operand();
                    self.define(format!("mul v{a}, 3"), format!("mul i64 %v{a}, 3"))
                }
                6..8 => {
                    let (a, b) = (self.operand(), self.operand());
                    self.define(format!("add v{a}, v{b}"), format!("add i64 %v{a}, %v{b}"))
                }
                _ => {
                    let stored = self.operand();
                    self.store(stored);
                    continue;
                }
            };
            self.scope.push(value);
            self.unused.push(value);
        }
    }

    /// Stores the unused values from `first` on.
    fn consume(&mut self, first: usize) {
        let values: Vec<_> = self.unused.extract_if(.., |v| *v >= first).collect();
        values.into_iter().for_each(|value| self.store(value));
    }

    fn terminate(&mut self, sir: impl Display, llvm: impl AsRef<str>) {
        self.emit(format!("{sir} at {}", self.current), llvm);
    }

    fn start(&mut self, block: usize) {
        self.current = block;
        self.emit(format!("b{block}:"), format!("b{block}:"));
    }

    fn jump(&mut self, to: usize) {
        self.terminate(format!("jump b{to}"), format!("br label %b{to}"));
    }

    fn branch(&mut self, yes: usize, no: usize) {
        let a = self.operand();
        let test = self.define(format!("lt v{a}, 7"), format!("icmp slt i64 %v{a}, 7"));
        self.terminate(
            format!("branch v{test}, b{yes}, b{no}"),
            format!("br i1 %v{test}, label %b{yes}, label %b{no}"),
        );
    }

    /// Fills `block` and what follows it with code whose values end with it.
    fn body(&mut self, block: usize, depth: usize) {
        let (known, first) = (self.scope.len(), self.values);
        self.start(block);
        self.statements();
        if depth < MAX_DEPTH && self.random.bool() {
            self.construct(depth + 1);
            self.statements();
        }
        self.consume(first);
        self.scope.truncate(known);
    }

    /// A loop, an `if` or an `if` with an `else`.
    fn construct(&mut self, depth: usize) {
        let kind = self.random.u8(..3);
        let (first, after) = (self.blocks, self.blocks + 1 + usize::from(kind == 2));
        self.blocks = after + 1;
        if kind == 0 {
            self.jump(first);
            self.body(first, depth);
            self.branch(first, after);
        } else {
            self.branch(first, first + 1);
            for arm in first..after {
                self.body(arm, depth);
                self.jump(after);
            }
        }
        self.start(after);
    }
}
