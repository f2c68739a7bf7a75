//! Stores that cannot put a young object in an old one.

use crate::{collection::may_collect, loops::Loops};
use cranelift_entity::SecondaryMap;
use scuttle_dominance::DominatorTree;
use scuttle_ir::{
    Block, Const, Function, HeapFacts, Inst, Kinds, Op, PassContext, Space, Type, Value,
    pass::ScopedFacts,
};

/// A stretch of execution without a collection. Points in one epoch have none between them.
type Epoch = u32;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Age {
    Unknown,
    /// It is a young object for as long as this epoch lasts.
    YoungIn(Epoch),
    /// It is an old object, or no object at all.
    NeverYoung,
}

struct Sweep<'a> {
    tree: &'a DominatorTree,
    heap: HeapFacts,
    kinds: ScopedFacts<Kinds>,
    ages: SecondaryMap<Value, Age>,
    /// For each parameter, whether all arguments so far are young, and whether none can be.
    inputs: SecondaryMap<Value, (bool, bool)>,
    epoch: Epoch,
    epochs_made: Epoch,
    epoch_at_end: SecondaryMap<Block, Option<Epoch>>,
}

pub(crate) fn remove_barriers(
    function: &mut Function,
    tree: &DominatorTree,
    loops: &Loops<'_>,
    context: &mut PassContext,
) {
    let insts = |&block| &function[Block::from(block)].insts;
    let has_barrier = |&inst: &Inst| matches!(function[inst].op, Op::Store { barrier: true, .. });
    if !tree.preorder().iter().flat_map(insts).any(has_barrier) {
        return;
    }
    let mut sweep = Sweep {
        tree,
        heap: context.heap,
        kinds: ScopedFacts::new(function, Kinds::ANY),
        ages: SecondaryMap::with_default(Age::Unknown),
        inputs: SecondaryMap::with_default((true, true)),
        epoch: 0,
        epochs_made: 0,
        epoch_at_end: SecondaryMap::new(),
    };
    for block in tree.preorder().iter().map(|&block| Block::from(block)) {
        sweep.enter(function, block, loops);
        for index in 0..function[block].insts.len() {
            sweep.inst(function, function[block].insts[index], context);
        }
        sweep.leave(function, block);
    }
}

impl Sweep<'_> {
    fn start_epoch(&mut self) {
        self.epochs_made += 1;
        self.epoch = self.epochs_made;
    }

    fn is_young(&self, object: Value) -> bool {
        self.ages[object] == Age::YoungIn(self.epoch)
    }

    fn is_never_young(&self, function: &Function, value: Value) -> bool {
        self.ages[value] == Age::NeverYoung
            || self
                .kinds
                .kinds(function, value)
                .is_within(Kinds::IMMEDIATE | self.heap.quiet_boxes)
            || (self.heap.old_constants && matches!(function.as_const(value), Some(Const::Heap(_))))
    }

    fn enter(&mut self, function: &Function, block: Block, loops: &Loops<'_>) {
        self.kinds.enter(self.tree.depth(block.into()) as usize);
        if let Some((condition, truth)) = function.entry_condition(self.tree, block) {
            self.kinds.learn(function, condition, truth);
        }
        let mut epochs = self
            .tree
            .predecessors(block.into())
            .filter_map(|source| self.epoch_at_end[source.into()]);
        match epochs
            .next()
            .filter(|&first| epochs.all(|other| other == first) && !loops.collects_before(block))
        {
            Some(shared) => self.epoch = shared,
            None => self.start_epoch(),
        }
        if block != function.entry() && !loops.is_header(block) {
            for &param in &function[block].params {
                self.ages[param] = match self.inputs[param] {
                    (true, _) => Age::YoungIn(self.epoch),
                    (_, true) => Age::NeverYoung,
                    _ => Age::Unknown,
                };
            }
        }
    }

    fn inst(&mut self, function: &mut Function, inst: Inst, context: &mut PassContext) {
        let data = &function[inst];
        if may_collect(function, data, &self.heap) {
            self.start_epoch();
        }
        match data.op {
            Op::Guard { expect, .. } => self.kinds.learn(function, data.args[0], expect),
            Op::Alloc(made) => {
                let is_short = |&length: &Value| {
                    function
                        .as_int(length)
                        .is_some_and(|length| length <= self.heap.longest_young_array.into())
                };
                self.ages[data.result()] = match made.space {
                    Space::Old => Age::NeverYoung,
                    Space::Young if data.args.iter().all(is_short) => Age::YoungIn(self.epoch),
                    Space::Young => Age::Unknown,
                };
            }
            Op::Select
                if data.args[1..]
                    .iter()
                    .all(|&arm| self.is_never_young(function, arm)) =>
            {
                self.ages[data.result()] = Age::NeverYoung;
            }
            Op::Store {
                field,
                barrier: true,
            } if field.ty == Type::Tagged => {
                let is_needless = if self.is_young(data.args[0]) {
                    context.fire("barriers.young_object")
                } else {
                    self.is_never_young(function, data.args[data.args.len() - 1])
                        && context.fire("barriers.value")
                };
                function[inst].op = Op::Store {
                    field,
                    barrier: !is_needless,
                };
            }
            _ => {}
        }
    }

    fn leave(&mut self, function: &Function, block: Block) {
        self.epoch_at_end[block] = Some(self.epoch);
        let edges = function[block].edges.iter();
        for (&arg, &param) in
            edges.flat_map(|edge| edge.args.iter().zip(&function[edge.target].params))
        {
            let (young, never_young) = self.inputs[param];
            self.inputs[param] = (
                young && self.is_young(arg),
                never_young && self.is_never_young(function, arg),
            );
        }
    }
}
