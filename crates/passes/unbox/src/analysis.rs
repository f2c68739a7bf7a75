//! The kinds of value that reach each tagged parameter.

use scuttle_dominance::DominatorTree;
use scuttle_ir::{Block, Function, Inst, Kinds, Op, Type, Value, ValueDef, pass::ScopedFacts};

/// What is known of one value.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Merge {
    pub kinds: Kinds,
    /// A box is made in order to be passed here, or the parameter is unboxed again.
    pub worth_unboxing: bool,
}

impl Merge {
    /// The type that the parameter should have instead, if any.
    pub fn unboxed_type(self) -> Option<Type> {
        self.kinds.boxed_type().filter(|_| self.worth_unboxing)
    }
}

/// One parameter is passed to another, along an edge where it is known to be one of `kinds`.
struct Flow {
    from: Value,
    to: Value,
    kinds: Kinds,
}

pub(crate) struct Analysis {
    /// A row for each value. Only those of tagged parameters, other than the entry's, say anything.
    pub merges: Vec<Merge>,
    /// Each test of such a parameter, in the order of the blocks.
    pub tests: Vec<(Block, Inst)>,
}

pub(crate) fn analyze(function: &Function, tree: &DominatorTree) -> Analysis {
    let mut tests = Vec::new();
    let mut merges = vec![
        Merge {
            kinds: Kinds::NONE,
            worth_unboxing: false
        };
        function.value_count()
    ];
    let mut facts = ScopedFacts::new(function, Kinds::ANY);
    let mut flows = Vec::new();
    for &id in tree.preorder() {
        let block = Block::from(id);
        facts.enter(tree.depth(id) as usize);
        if let Some((condition, truth)) = function.entry_condition(tree, block) {
            learn(&mut facts, function, condition, truth);
        }
        for &inst in &function[block].insts {
            let data = &function[inst];
            match data.op {
                Op::Guard { expect, .. } => learn(&mut facts, function, data.args[0], expect),
                Op::IsBox(_) | Op::IsObject | Op::Same
                    if data.args.iter().any(|&arg| is_merge(function, arg)) =>
                {
                    tests.push((block, inst));
                }
                Op::Unbox(ty) => {
                    facts.narrow(data.args[0], Kinds::box_of(ty));
                    merges[data.args[0].index()].worth_unboxing = true;
                }
                Op::Select => {
                    let either =
                        facts.kinds(function, data.args[1]) | facts.kinds(function, data.args[2]);
                    facts.narrow(data.result(), either);
                }
                _ => {}
            }
        }
        let edges = function[block].edges.iter();
        for (&from, &to) in
            edges.flat_map(|edge| edge.args.iter().zip(&function[edge.target].params))
        {
            let kinds = facts.kinds(function, from);
            if is_merge(function, from) {
                flows.push(Flow { from, to, kinds });
            } else if function.ty(from) == Type::Tagged {
                let merge = &mut merges[to.index()];
                merge.kinds = merge.kinds | kinds;
                merge.worth_unboxing |= function.boxed(from).is_some();
            }
        }
    }
    propagate(&mut merges, flows);
    Analysis { merges, tests }
}

#[inline]
fn learn(facts: &mut ScopedFacts<Kinds>, function: &Function, condition: Value, truth: bool) {
    match function.producer(condition).map(|data| &data.op) {
        // Most conditions compare numbers, which says nothing of kinds.
        Some(Op::Compare(_)) | None => {}
        Some(Op::IsBox(_) | Op::IsObject | Op::Same) => {
            facts.learn_test(function, condition, truth)
        }
        Some(_) => facts.learn(function, condition, truth),
    }
}

/// Whether `value` is a tagged parameter that edges supply.
#[inline]
pub(crate) fn is_merge(function: &Function, value: Value) -> bool {
    function.ty(value) == Type::Tagged
        && matches!(function.def(value), ValueDef::Param(block) if block != function.entry())
}

/// Each row can grow only nine times, which bounds the work.
fn propagate(merges: &mut [Merge], mut flows: Vec<Flow>) {
    flows.sort_by_key(|flow| flow.from);
    let mut work: Vec<Value> = flows.iter().rev().map(|flow| flow.from).collect();
    work.dedup();
    while let Some(from) = work.pop() {
        let source = merges[from.index()];
        let first = flows.partition_point(|flow| flow.from < from);
        for flow in flows[first..].iter().take_while(|flow| flow.from == from) {
            let before = merges[flow.to.index()];
            let after = Merge {
                kinds: before.kinds | source.kinds & flow.kinds,
                worth_unboxing: before.worth_unboxing || source.worth_unboxing,
            };
            if after != before {
                merges[flow.to.index()] = after;
                work.push(flow.to);
            }
        }
    }
}
