//! Random graphs over bytes, where loops reach the ends of the type and wrap within a short run.

use crate::{evaluate::evaluate, optimized};
use fastrand::Rng;
use scuttle_ir::{Function, PassContext};
use std::fmt::Write;

const BLOCKS: usize = 4;

struct Writer {
    rng: Rng,
    text: String,
    /// The values in scope.
    values: Vec<String>,
    names: usize,
}

impl Writer {
    fn pick<'a>(&mut self, words: &'a str) -> &'a str {
        self.rng
            .choice(words.split(' ').collect::<Vec<_>>())
            .unwrap()
    }

    fn value(&mut self) -> String {
        self.rng.choice(&self.values).unwrap().clone()
    }

    fn operand(&mut self) -> String {
        if self.rng.bool() {
            self.value()
        } else {
            format!("i8({})", self.pick("0 0 1 1 1 -1 -1 2 3 7 15 100 127 -128"))
        }
    }

    fn define(&mut self, expression: String) -> String {
        self.names += 1;
        writeln!(self.text, "  t{} = {expression}", self.names).unwrap();
        format!("t{}", self.names)
    }

    fn condition(&mut self) -> String {
        let (cond, mut operands) = (
            self.pick("lt lt le le ult ule eq ne"),
            [self.value(), self.operand()],
        );
        self.rng.shuffle(&mut operands);
        self.define(format!("{cond} {}", operands.join(", ")))
    }

    fn statement(&mut self) {
        let (a, b, reason) = (self.value(), self.operand(), self.names);
        let expression = match self.rng.u8(..12) {
            0..=3 => format!("{} {a}, {b}", self.pick("add add add sub")),
            4 => format!("{} {a}, {b}", self.pick("mul and or xor shl shr ushr")),
            5 => format!(
                "checked[{} reason {reason}] {a}, {b} exit start",
                self.pick("add add sub mul")
            ),
            6 => format!("{} {a}", self.pick("neg not abs")),
            7 => {
                let nonzero = self.define(format!("ne {b}, i8(0)"));
                writeln!(self.text, "  guard[reason {reason}] {nonzero} exit start").unwrap();
                format!(
                    "{} {a}, {b}",
                    self.pick("div rem udiv urem floor_div floor_mod")
                )
            }
            8 => {
                let condition = self.condition();
                return writeln!(self.text, "  guard[reason {reason}] {condition} exit start")
                    .unwrap();
            }
            _ => format!("select {}, {a}, {b}", self.condition()),
        };
        let value = self.define(expression);
        self.values.push(value);
    }

    /// An edge that mostly steps the first parameter of the block `own`.
    fn edge(&mut self, target: usize, own: usize) -> String {
        let step = format!("add p{own}, i8({})", self.pick("1 1 -1 0 5"));
        let counter = if self.rng.u8(..4) == 0 {
            self.operand()
        } else {
            self.define(step)
        };
        format!("b{target}({counter}, {})", self.operand())
    }

    fn block(&mut self, own: usize, is_chain: bool) {
        writeln!(self.text, "b{own}(p{own}: i8, q{own}: i8):").unwrap();
        if own == 0 {
            writeln!(self.text, "  frame start = @0:0 retry []").unwrap();
        }
        if !is_chain {
            self.values.truncate(2);
        }
        self.values.extend([format!("p{own}"), format!("q{own}")]);
        (0..self.rng.u8(..4)).for_each(|_| self.statement());
        let (probe, condition) = (self.condition(), self.condition());
        writeln!(
            self.text,
            "  call ptr(0x10), {probe}, {}",
            self.values.join(", ")
        )
        .unwrap();
        let other = self.rng.usize(1..=if is_chain { own + 1 } else { BLOCKS });
        let mut edges = [self.edge(own + 1, own), self.edge(other, own)];
        self.rng.shuffle(&mut edges);
        writeln!(self.text, "  branch {condition}, {}", edges.join(", ")).unwrap();
    }
}

/// An even seed gives a chain of nested and overlapping loops, an odd one any graph.
fn program(seed: u64) -> Function {
    let mut writer = Writer {
        rng: Rng::with_seed(seed),
        text: "function f {\n".to_owned(),
        values: Vec::new(),
        names: 0,
    };
    (0..BLOCKS).for_each(|block| writer.block(block, seed.is_multiple_of(2)));
    format!("{}b{BLOCKS}(a: i8, b: i8):\n  return\n}}", writer.text)
        .parse()
        .unwrap()
}

#[test]
fn ranges_hold_in_loops_that_wrap() {
    let mut context = PassContext::recording();
    let mut rng = Rng::with_seed(0);
    for seed in 0..1500 {
        let before = program(seed);
        let after = optimized(&before, &mut context);
        for _ in 0..4 {
            let arguments = [(); 2].map(|()| {
                rng.choice([-128, -127, -3, -1, 0, 1, 2, 9, 120, 126, 127])
                    .unwrap()
            });
            let run = |function| evaluate(function, &arguments, 150);
            assert!(
                run(&before) == run(&after),
                "{arguments:?} in {before}{after}"
            );
        }
    }
    let fired = context.fired.unwrap();
    for name in [
        "range.comparison",
        "range.guard",
        "range.overflow",
        "range.identity",
    ] {
        assert!(fired[name] > 50, "{fired:?}");
    }
}
