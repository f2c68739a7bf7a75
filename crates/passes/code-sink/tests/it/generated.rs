//! Generated functions on arbitrary graphs must behave the same after the pass, along any path.

use crate::{parse, sink};
use fastrand::Rng;
use scuttle_code_sink::{Options, REWRITES};
use scuttle_dominance::DominatorTree;
use scuttle_ir::{Fuel, Function, Op, Slot, Value};
use scuttle_traits::{BlockId, ControlFlow};
use std::collections::{BTreeMap, HashMap};
use std::fmt::Write;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};

struct Graph(Vec<Vec<usize>>);

impl ControlFlow for Graph {
    fn block_bound(&self) -> usize {
        self.0.len()
    }

    fn entry(&self) -> BlockId {
        BlockId::new(0)
    }

    fn successors(&self, block: BlockId) -> impl Iterator<Item = BlockId> {
        self.0[block.index()].iter().map(|&to| BlockId::new(to))
    }
}

fn graph(random: &mut Rng) -> Graph {
    let (count, wild) = (random.usize(2..24), random.u8(..80));
    let block = |from: usize| {
        let degree = if from + 1 == count {
            0
        } else {
            random.usize(1..4)
        };
        let target = |edge: usize| match random.u8(..) < wild {
            true => random.usize(1..count),
            false => (from + 1 + random.usize(..=2 * edge)).min(count - 1),
        };
        (0..degree).map(target).collect()
    };
    Graph((0..count).map(block).collect())
}

/// What a block may use: values, and a frame to be the parent of its own.
#[derive(Clone, Default)]
struct Scope {
    values: Vec<String>,
    frame: Option<String>,
}

impl Scope {
    fn pick(&self, random: &mut Rng) -> &str {
        &self.values[random.usize(..self.values.len())]
    }

    fn instruction(&mut self, random: &mut Rng, name: String) -> String {
        let (a, b, region) = (self.pick(random), self.pick(random), random.u8(..4));
        let defined = match (random.u8(..20), &self.frame) {
            (0..5, _) => format!("mul {a}, 3"),
            (5..8, _) => format!("add {a}, {b}"),
            (8..14, _) => format!("load[i64 0 region {region}] object"),
            (14 | 15, _) => return format!("store[i64 0 region {region}] object, {a}"),
            (16, _) => return format!("client[use pinned] {a}"),
            (17, Some(frame)) => return format!("guard c exit {frame}"),
            (_, parent) => {
                let parent = parent.as_ref().map_or(String::new(), |p| format!("in {p}"));
                let frame = format!("frame {name} = @0:0 after_call [{a}] {parent}");
                return format!("{frame}\nguard c exit {}", self.frame.insert(name));
            }
        };
        self.values.push(name.clone());
        format!("{name} = {defined}")
    }
}

fn function(random: &mut Rng) -> String {
    let graph = graph(random);
    let tree = DominatorTree::new(&graph);
    let mut scopes = vec![Scope::default(); graph.0.len()];
    let mut text = "function f {\n".to_owned();
    for &block in tree.preorder() {
        let parent = tree.immediate_dominator(block);
        let mut scope = parent.map_or(Scope::default(), |up| scopes[up.index()].clone());
        let more = parent.map_or(", object: tagged, c: bool, k: i32", |_| "");
        writeln!(text, "{block}({block}p: i64{more}):").unwrap();
        scope.values.push(format!("{block}p"));
        for index in 0..random.usize(..if parent.is_some() { 4 } else { 12 }) {
            let line = scope.instruction(random, format!("{block}v{index}"));
            writeln!(text, "{line}").unwrap();
        }
        let edge = |to: &BlockId| {
            let weight = [0, 1, 1, 50][random.usize(..4)];
            format!("{to}({}) weight {weight}", scope.pick(random))
        };
        let edges: Vec<_> = tree.successors(block).iter().map(edge).collect();
        let op = ["return", "jump", "branch c,", "switch k,"][edges.len()];
        writeln!(text, "{op} {}", edges.join(", ")).unwrap();
        scopes[block.index()] = scope;
    }
    text + "}"
}

fn hash(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}

/// Computes with hashes in place of numbers, so that any difference shows.
struct Machine<'a> {
    function: &'a Function,
    values: HashMap<Value, u64>,
    memory: [u64; 4],
    /// All that effects and exits have seen.
    trace: Vec<u64>,
    work: usize,
}

impl Machine<'_> {
    fn value(&self, value: Value) -> u64 {
        let function = self.function;
        match (function.as_const(value), function.producer(value)) {
            (Some(constant), _) => hash(constant),
            (_, Some(data)) if data.deferred => hash((data.op, self.all(&data.args))),
            _ => self.values[&value],
        }
    }

    fn all(&self, values: &[Value]) -> Vec<u64> {
        values.iter().map(|&value| self.value(value)).collect()
    }

    fn step(&mut self, data: &scuttle_ir::InstData) {
        let args = self.all(&data.args);
        let result = match data.op {
            Op::Binary(_) => hash((data.op, args)),
            Op::Load(field) => self.memory[usize::from(field.region.index())],
            Op::Store { field, .. } => {
                return self.memory[usize::from(field.region.index())] = hash((args, self.memory));
            }
            Op::Jump => return,
            _ => {
                let slots = data.exit.iter().flat_map(|e| self.function.exit_slots(e));
                let seen: Vec<_> = slots.filter_map(Slot::value).collect();
                return self.trace.push(hash((args, self.all(&seen), self.memory)));
            }
        };
        self.work += 1;
        self.values.insert(data.result(), result);
    }
}

/// Follows the path that `seed` chooses, and gives its trace and, if it ends, its work.
fn run(function: &Function, seed: u64) -> (Vec<u64>, Option<usize>) {
    let params = function.params().iter().copied();
    let mut machine = Machine {
        function,
        values: params.zip(0..).collect(),
        memory: [1, 2, 3, 4],
        trace: Vec::new(),
        work: 0,
    };
    let (mut block, mut random) = (function.entry(), Rng::with_seed(seed));
    for _ in 0..200 {
        let insts = function[block].insts.iter().map(|&inst| &function[inst]);
        insts.filter(|i| !i.deferred).for_each(|i| machine.step(i));
        let edge = match &function[block].edges[..] {
            [] => return (machine.trace, Some(machine.work)),
            [only] => only,
            edges => &edges[random.usize(..edges.len())],
        };
        let args = machine.all(&edge.args);
        block = edge.target;
        let params = function[block].params.iter().copied();
        machine.values.extend(params.zip(args));
    }
    (machine.trace, None)
}

#[test]
fn every_path_sees_the_same_values() {
    let mut fired = BTreeMap::new();
    let (mut work_before, mut work_after) = (0, 0);
    for seed in 0..600 {
        let mut random = Rng::with_seed(seed);
        let before = parse(&function(&mut random));
        let mut after = before.clone();
        for mut fuel in [Fuel::new(random.u64(..12)), Fuel::unlimited()] {
            let plan = sink(&mut after, &Options::default(), &mut fuel);
            let rewrites = plan.remarks().iter().filter_map(|r| r.reason.rewrite());
            rewrites.for_each(|name| *fired.entry(name).or_insert(0) += 1);
        }
        for path in 0..4 {
            let (expected, found) = (run(&before, path), run(&after, path));
            if let (Some(old), Some(new)) = (expected.1, found.1) {
                assert_eq!(expected.0, found.0, "{before}\n{after}");
                (work_before, work_after) = (work_before + old, work_after + new);
            } else {
                let same = expected.0.iter().zip(&found.0).all(|(a, b)| a == b);
                assert!(same, "{before}\n{after}");
            }
        }
    }
    assert!(REWRITES.iter().all(|name| fired[name] > 50), "{fired:?}");
    assert!(work_after < work_before, "{work_after} {work_before}");
}
