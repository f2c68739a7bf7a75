//! Generated programs, compiled in several ways, against the interpreter. Their jumps go anywhere, so
//! they have rotated loops and cycles with two ways in.

use crate::heap::{self, NIL, TRUE};
use crate::jit::specialize;
use crate::machine::{Function, LOCALS, Op, Translate, Vm};
use fastrand::Rng;
use scuttle_frontend::{Options, Scheduling, Statistics};
use scuttle_pipeline::Pass;
use scuttle_runtime::Policy;

const FUNCTIONS: usize = 3;

struct Generator {
    random: Rng,
    function: usize,
    code: Vec<Op>,
}

impl Generator {
    /// Local 0 is mostly a number and local 1 mostly a pair, so that not everything fails.
    fn number(&mut self, depth: u32) {
        match self.random.u8(..if depth == 0 { 6 } else { 12 }) {
            0 | 1 => self
                .code
                .push(Op::Constant(heap::int(self.random.i64(-3..9)))),
            2 => {
                let rare = [
                    heap::int((1 << 47) - 2),
                    0.5f64.to_bits(),
                    heap::int(-1 << 47),
                ];
                self.code
                    .push(Op::Constant(self.random.choice(rare).unwrap()));
            }
            3 | 4 => self.code.push(Op::Get(0)),
            5 => self.code.push(Op::Global(0)),
            6..=8 => {
                self.number(depth - 1);
                self.number(depth - 1);
                self.code.push(Op::Add);
            }
            9 | 10 if self.function + 1 < FUNCTIONS => {
                self.number(depth - 1);
                self.code
                    .push(Op::Call(self.random.usize(self.function + 1..FUNCTIONS)));
            }
            _ => {
                self.pair(depth - 1);
                self.code.push(Op::Part(0));
            }
        }
    }

    fn pair(&mut self, depth: u32) {
        match self.random.u8(..5) {
            0 | 1 => self.code.push(Op::Get(1)),
            2 => {
                self.code.push(if self.random.bool() {
                    Op::Get(2)
                } else {
                    Op::Global(1)
                });
                self.code
                    .extend([Op::KeepPair(self.code.len() + 2), Op::Get(1)]);
            }
            _ => {
                self.number(depth);
                self.anything(depth.saturating_sub(1));
                self.code.push(Op::Pair);
            }
        }
    }

    fn anything(&mut self, depth: u32) {
        match self.random.u8(..6) {
            0 => self
                .code
                .push(Op::Constant(self.random.choice([NIL, TRUE]).unwrap())),
            1 | 2 => self.code.push(Op::Get(self.random.usize(..LOCALS))),
            3 if depth > 0 => self.pair(depth),
            _ => self.number(depth),
        }
    }

    /// A jump's target is the number of a statement, for now.
    fn statement(&mut self, statements: usize) {
        let target = self.random.usize(..statements);
        let last = match self.random.u8(..40) {
            0..=7 => (self.number(2), Op::Set(0)),
            8..=12 => (self.pair(2), Op::Set(1)),
            13..=16 => (self.anything(2), Op::Set(2)),
            17..=20 => {
                self.pair(1);
                let part = self.random.u32(..2);
                (
                    if part == 0 {
                        self.number(1)
                    } else {
                        self.anything(1)
                    },
                    Op::SetPart(part),
                )
            }
            21..=25 => (self.anything(1), Op::Log),
            26 => (self.number(1), Op::SetGlobal(0)),
            27 => (self.pair(1), Op::SetGlobal(1)),
            28 => (
                self.anything(1),
                self.random
                    .choice([Op::Set(0), Op::Part(1), Op::Throw])
                    .unwrap(),
            ),
            29 | 30 => (self.code.push(Op::Tick), Op::Jump(target)),
            _ => {
                self.code.push(Op::Tick);
                self.number(1);
                self.number(1);
                (self.code.push(Op::Less), Op::JumpIf(target))
            }
        };
        self.code.push(last.1);
        if matches!(last.1, Op::Part(_)) {
            self.code.push(Op::Log);
        }
    }

    fn function(&mut self) -> Function {
        self.code = vec![Op::Get(0), Op::Constant(NIL), Op::Pair, Op::Set(1)];
        let statements = self.random.usize(2..10);
        let mut starts = Vec::new();
        for _ in 0..statements {
            starts.push(self.code.len());
            self.statement(statements + 1);
        }
        starts.push(self.code.len());
        for op in &mut self.code {
            if let Op::Jump(target) | Op::JumpIf(target) = op {
                *target = starts[*target];
            }
        }
        self.code.extend([Op::Get(0), Op::Return]);
        let handler = self.random.bool().then_some(self.code.len());
        self.code.extend([
            Op::Get(1),
            Op::Log,
            Op::Get(2),
            Op::Log,
            Op::Get(0),
            Op::Return,
        ]);
        let code = std::mem::take(&mut self.code);
        Function { code, handler }
    }
}

fn generate(seed: u64) -> Vec<Function> {
    let mut generator = Generator {
        random: Rng::with_seed(seed),
        function: 0,
        code: Vec::new(),
    };
    let function = |function| {
        generator.function = function;
        generator.function()
    };
    (0..FUNCTIONS).map(function).collect()
}

fn run(program: &[Function], options: Options, translate: Translate) -> (Vec<String>, Statistics) {
    let mut vm = Vm::new(program, options);
    vm.translate = translate;
    for argument in -4..12 {
        vm.fuel = 25;
        let result = vm
            .call(0, heap::int(argument))
            .map(|it| vm.heap.show(it, 3));
        vm.log.push(format!("{result:?} with {}", vm.fuel));
        assert!(vm.stack.is_empty());
    }
    (vm.log, vm.jit.statistics())
}

/// Gives the numbers of compilations, exits, rebuilt objects, invalidations and discarded compilations.
fn agree(first: u64, options: impl Fn(Options, u64) -> Options, translate: Translate) -> [u64; 5] {
    let count = std::env::var("SCUTTLE_PROGRAMS").map_or(25, |it| it.parse().unwrap());
    let mut totals = [0; 5];
    for seed in (0..count).map(|index: u64| first + 8 * index) {
        let program = generate(seed);
        let base = Options::default().with_scheduling(Scheduling::Foreground);
        let (expected, _) = run(
            &program,
            base.clone().with_thresholds(u32::MAX, u32::MAX),
            translate,
        );
        let policy = Policy::default().with_exit_limit(1).with_max_attempts(6);
        let base = base.with_thresholds(2, 4).with_policy(policy);
        let (actual, statistics) = run(&program, options(base, seed), translate);
        assert_eq!(actual, expected, "seed {seed}: {program:?}");
        let counts = statistics.counts;
        assert_eq!(counts.failures, [].into(), "seed {seed}");
        let (rebuilt, discarded) = (counts.rematerialized_objects, statistics.discarded);
        let found = [
            counts.compilations,
            counts.deopts,
            rebuilt,
            counts.invalidations,
            discarded,
        ];
        totals = std::array::from_fn(|index| totals[index] + found[index]);
    }
    totals
}

#[test]
fn a_jit_that_hands_every_operation_back_is_right() {
    let [compilations, exits, ..] = agree(0, |options, _| options, |_, t| t.interpret());
    assert!(compilations > 0 && exits > 0);
}

#[test]
fn so_is_one_that_specializes_some() {
    let half: Translate = |vm, t| match t.position() % 2 {
        0 => t.interpret(),
        _ => specialize(vm, t),
    };
    assert!(agree(1, |options, _| options, half)[0] > 0);
}

#[test]
fn specialized_code_is_right() {
    let totals = agree(2, |options, _| options, specialize);
    assert!(totals[..4].iter().all(|&it| it > 0), "{totals:?}");
}

#[test]
fn exits_may_be_taken_anywhere() {
    let stress = |options: Options, seed| options.with_eager_compilation().with_forced_exits(seed);
    assert!(agree(3, stress, specialize)[2] > 0);
}

#[test]
fn the_program_may_do_anything_during_a_compilation() {
    let delay = |options: Options, seed| options.with_scheduling(Scheduling::Delayed(seed));
    assert!(agree(4, delay, specialize)[4] > 0);
}

#[test]
fn any_passes_may_be_off() {
    let disable = |options: Options, seed| {
        let mut random = Rng::with_seed(seed);
        let passes = Pass::ALL.iter().copied().filter(|_| random.bool());
        options.with_optimizer(scuttle_pipeline::Options::default().with_disabled(passes))
    };
    assert!(agree(5, disable, specialize)[0] > 0);
}
