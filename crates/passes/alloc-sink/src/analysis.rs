//! The state that every part of the analysis shares.

use crate::{
    edits::{Edits, Made, Position},
    fields::Fields,
    heap::Heap,
    lessons::Lessons,
    liveness::Liveness,
    model::{Anchor, Cause, Ir, Map, Obj, Set, State, Val},
    options::Options,
    reason::Reason,
    values::Values,
};
use alloc::{vec, vec::Vec};
use index_vec::{IndexVec, index_vec};
use scuttle_dominance::{DominatorTree, Edge, LoopForest};
use scuttle_traits::{BlockId, Budget, InstId, ValueId};
use smallvec::SmallVec;

/// What is known about an object wherever it is.
#[derive(Debug)]
pub(crate) struct Object {
    /// An allocation that it comes from.
    pub allocation: InstId,
    /// It stands for different objects on different edges into a block.
    pub is_merged: bool,
    /// Why the allocation stays as it is.
    pub kept: Option<Cause>,
    /// It may be allocated or described somewhere, so it can track only fields that it has.
    pub is_built: bool,
    /// In this sweep, an exit that reaches it had too much to describe.
    pub is_oversized: bool,
    /// The values that refer to it in this sweep.
    pub aliases: SmallVec<[ValueId; 2]>,
    /// The objects that have held it.
    pub holders: SmallVec<[Obj; 2]>,
    /// The last search that met it.
    pub visit: u64,
    /// A round of a merge, and whether the object is rooted in it.
    pub rooted: (u64, bool),
    /// The last round in which it stayed itself.
    pub stays: u64,
    /// The last round in which it became part of a merged object, and on which edge.
    pub consumed: (u64, usize),
}

/// What a sweep learns besides its edits.
#[derive(Debug, Default)]
pub(crate) struct Findings {
    /// The allocations that were taken out, and their blocks.
    pub allocated: Vec<(Obj, BlockId)>,
    /// Merged objects, and what they were made from.
    pub sources: Vec<(Obj, Obj)>,
    /// Objects whose fields a loop keeps in parameters.
    pub promoted: Vec<Obj>,
    /// Back edges on which an object that entered the loop removed has escaped.
    pub escaped: Vec<(Obj, Edge)>,
    /// Objects that track a field which they may lack.
    pub unbuildable: Vec<Obj>,
    /// Objects that must not be removed anywhere.
    pub vetoed: Vec<(Obj, Cause)>,
    /// An assumption about a loop did not hold, so the edits mean nothing.
    pub is_unstable: bool,
}

/// An edge that can be taken, and the heap on it.
pub(crate) struct Arrival {
    pub edge: Edge,
    pub heap: Heap,
}

pub(crate) struct Analysis<'a, I: Ir> {
    pub ir: &'a I,
    pub options: &'a Options,
    pub tree: &'a DominatorTree,
    pub loops: &'a LoopForest,
    pub budget: Budget,
    terminators: IndexVec<BlockId, Option<InstId>>,
    pub liveness: Option<Liveness>,
    pub fields: Fields<'a, I>,
    /// An object keeps its id from sweep to sweep, so that loops can remember it.
    pub objects: IndexVec<Obj, Object>,
    pub by_allocation: Map<InstId, Obj>,
    pub by_anchor: Map<(BlockId, Anchor), Obj>,
    pub held: Set<(Obj, Obj)>,
    pub lessons: Lessons,
    /// The source of round and search numbers.
    pub clock: u64,
    /// Cutting an edge could leave an irreducible loop with no way in but a back edge.
    pub folds_branches: bool,

    pub values: Values,
    pub boxes: Map<ValueId, ValueId>,
    pub edits: Edits,
    pub findings: Findings,
}

impl<'a, I: Ir> Analysis<'a, I> {
    pub fn new(
        ir: &'a I,
        options: &'a Options,
        tree: &'a DominatorTree,
        loops: &'a LoopForest,
        budget: Budget,
    ) -> Self {
        let mut terminators = index_vec![None; ir.block_bound()];
        for &block in loops.order() {
            terminators[block] = ir.insts(block).last();
        }
        Self {
            ir,
            options,
            tree,
            loops,
            budget,
            terminators,
            liveness: None,
            fields: Fields::new(ir, options.max_fields),
            objects: IndexVec::new(),
            by_allocation: Map::default(),
            by_anchor: Map::default(),
            held: Set::default(),
            lessons: Lessons::default(),
            clock: 0,
            folds_branches: loops.loops().all(|id| loops.is_reducible(id)),
            values: Values::new(ir.value_bound()),
            boxes: Map::default(),
            edits: Edits::default(),
            findings: Findings::default(),
        }
    }

    /// Forgets all that the last sweep has found, but what it has learned about loops.
    pub fn begin_sweep(&mut self) {
        self.values.begin_sweep();
        self.edits = Edits::default();
        self.findings = Findings::default();
        for object in &mut self.objects {
            object.aliases.clear();
            object.is_oversized = false;
        }
    }

    pub fn tick(&mut self) -> u64 {
        self.clock += 1;
        self.clock
    }

    pub fn liveness(&mut self) -> &mut Liveness {
        (self.liveness).get_or_insert_with(|| Liveness::new(self.ir, self.tree))
    }

    pub fn add_object(&mut self, allocation: InstId, is_merged: bool) -> Obj {
        self.objects.push(Object {
            allocation,
            is_merged,
            kept: None,
            is_built: false,
            is_oversized: false,
            aliases: SmallVec::new(),
            holders: SmallVec::new(),
            visit: 0,
            rooted: (0, false),
            stays: 0,
            consumed: (0, 0),
        })
    }

    pub fn value(&self, value: ValueId) -> Val {
        self.values.get(value).unwrap_or(Val::Old(value))
    }

    /// Makes `value`, whose definition goes away, stand for `meaning`.
    pub fn define(&mut self, value: ValueId, meaning: Val) {
        self.values.set(value, meaning);
        match meaning {
            Val::Object(object) => self.objects[object].aliases.push(value),
            _ => self.edits.replaced.push((value, meaning)),
        }
    }

    pub fn note_holder(&mut self, holder: Obj, value: Val) {
        let Val::Object(child) = value else {
            return;
        };
        if self.held.insert((holder, child)) {
            self.objects[child].holders.push(holder);
        }
    }

    pub fn integer(&self, value: Val) -> Option<i64> {
        match value {
            Val::Old(value) => self.ir.integer(value),
            Val::Default(field) => self.ir.default_integer(self.fields.names.items[field]),
            Val::Integer { value, .. } => Some(value),
            _ => None,
        }
    }

    /// Whether two values of one type are sure to be equal.
    pub fn agree(&self, a: Val, b: Val) -> bool {
        a == b || self.integer(a).is_some_and(|a| self.integer(b) == Some(a))
    }

    /// Lets `object` track a field that it may lack, unless it is built.
    pub fn try_unbuildable(&mut self, object: Obj) -> bool {
        if self.objects[object].is_built {
            return false;
        }
        self.findings.unbuildable.push(object);
        true
    }

    /// The instruction at `position`, or the one that leads there.
    pub fn inst_at(&self, position: Position) -> Option<InstId> {
        match position {
            Position::Before(_, inst) => Some(inst),
            Position::On(edge) => self.terminator(edge.from),
        }
    }

    pub fn terminator(&self, block: BlockId) -> Option<InstId> {
        self.terminators[block]
    }

    /// Makes `value` real at `position`, with every object that it reaches, and returns it so.
    pub fn materialize(
        &mut self,
        heap: &mut Heap,
        value: Val,
        position: Position,
        mut cause: Cause,
    ) -> Val {
        let Val::Object(root) = heap.resolve(value) else {
            return heap.resolve(value);
        };
        cause.inst = cause.inst.or(self.inst_at(position));
        if cause.reason == Reason::Overlap {
            // A default that a merge has spelled out would be read through the other field.
            self.findings.vetoed.push((root, cause));
        }
        let first = self.edits.made.len();
        let mut work: SmallVec<[Obj; 8]> = SmallVec::from_slice(&[root]);
        while let Some(object) = work.pop() {
            let Some(content) = heap.content(object).cloned() else {
                continue;
            };
            work.extend(content.children());
            let made = self.edits.made.push(Made {
                object,
                position,
                content,
                cause,
                is_root: object == root,
            });
            heap.set(object, State::Real(Val::Made(made)));
        }
        for made in &mut self.edits.made.raw[first..] {
            heap.resolve_fields(&mut made.content);
        }
        heap.resolve(value)
    }
}
