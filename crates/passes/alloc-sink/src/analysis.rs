//! The working state of the analysis, and one sweep over the function.

use crate::{
    Ir, Options, Reason,
    edits::{Edits, Made, Position},
    heap::Heap,
    liveness::Liveness,
    loops::{Header, Level},
    model::{Anchor, Cause, FieldId, Interner, Map, Obj, Place, Set, ShapeId, State, Val, Virtual},
};
use alloc::{collections::BTreeMap, vec, vec::Vec};
use index_vec::{IndexVec, index_vec};
use scuttle_dominance::{DominatorTree, Edge, LoopForest};
use scuttle_traits::{BlockId, Budget, InstId, OverBudget, ValueId};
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
    pub fields: Interner<FieldId, I::Field>,
    pub shapes: Interner<ShapeId, I::Shape>,
    /// An object keeps its id from sweep to sweep, so that loops can remember it.
    pub objects: IndexVec<Obj, Object>,
    pub by_allocation: Map<InstId, Obj>,
    pub by_anchor: Map<(BlockId, Anchor), Obj>,
    pub held: Set<(Obj, Obj)>,
    /// What the back edges have shown about each loop header. It only grows.
    pub learned: BTreeMap<(BlockId, Anchor), Level>,
    /// How many sweeps have ended unstable.
    pub retries: u32,
    /// The source of round and search numbers.
    pub clock: u64,
    /// Cutting an edge could leave an irreducible loop with no way in but a back edge.
    pub folds_branches: bool,

    /// What each value stands for, where that is not itself.
    pub values: IndexVec<ValueId, Option<Val>>,
    pub boxes: IndexVec<ValueId, Option<ValueId>>,
    pub arrivals: IndexVec<BlockId, Vec<Arrival>>,
    pub headers: Map<BlockId, Header>,
    pub edits: Edits,
    pub findings: Findings,
    pub exits: Option<crate::exits::Exits>,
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
            fields: Interner::new(),
            shapes: Interner::new(),
            objects: IndexVec::new(),
            by_allocation: Map::default(),
            by_anchor: Map::default(),
            held: Set::default(),
            learned: BTreeMap::new(),
            retries: 0,
            clock: 0,
            folds_branches: loops.loops().all(|id| loops.is_reducible(id)),
            values: index_vec![None; ir.value_bound()],
            boxes: index_vec![None; ir.value_bound()],
            arrivals: (0..ir.block_bound()).map(|_| Vec::new()).collect(),
            headers: Map::default(),
            edits: Edits::default(),
            findings: Findings::default(),
            exits: None,
        }
    }

    /// Runs the function once on abstract objects, with what is known about its loops.
    pub fn sweep(&mut self) -> Result<(), OverBudget> {
        self.values.raw.fill(None);
        self.headers.clear();
        self.edits = Edits::default();
        self.findings = Findings::default();
        for object in &mut self.objects {
            object.aliases.clear();
            object.is_oversized = false;
        }
        for &block in self.loops.order() {
            let arrivals = core::mem::take(&mut self.arrivals[block]);
            let mut heap = match arrivals.is_empty() {
                true if block == self.ir.entry() => self.enter_function(block),
                true => continue,
                false => self.enter(block, arrivals)?,
            };
            let taken = self.run_block(block, &mut heap)?;
            for (index, &target) in (0..).zip(self.tree.successors(block)) {
                if taken.is_some_and(|taken| taken != index as usize) {
                    continue;
                }
                let arrival = Arrival {
                    edge: Edge { from: block, index },
                    heap: heap.clone(),
                };
                if self.tree.is_back_edge(block, target) {
                    self.close_loop(target, arrival)?;
                } else {
                    self.arrivals[target].push(arrival);
                }
            }
        }
        Ok(())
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
        self.values[value].unwrap_or(Val::Old(value))
    }

    /// Makes `value`, whose definition goes away, stand for `meaning`.
    pub fn define(&mut self, value: ValueId, meaning: Val) {
        self.values[value] = Some(meaning);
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
            Val::Default(field) => self.ir.default_integer(self.fields.items[field]),
            Val::Integer { value, .. } => Some(value),
            _ => None,
        }
    }

    /// Whether two values of one type are sure to be equal.
    pub fn agree(&self, a: Val, b: Val) -> bool {
        a == b || self.integer(a).is_some_and(|a| self.integer(b) == Some(a))
    }

    /// Whether two places may share memory without being one.
    pub fn overlap(&self, a: Place, b: Place) -> bool {
        if a.field == b.field {
            return a.index.is_some() != b.index.is_some();
        }
        let fields = &self.fields.items;
        self.ir.fields_overlap(fields[a.field], fields[b.field])
    }

    /// Why `content` cannot gain `place`, if it cannot.
    pub fn refuses(&self, content: &Virtual, place: Place) -> Option<Reason> {
        if content.has(place) {
            None
        } else if content.places().any(|other| self.overlap(place, other)) {
            Some(Reason::Overlap)
        } else {
            let limit = self.options.max_fields as usize + content.length.unwrap_or(0) as usize;
            (content.fields.len() >= limit).then_some(Reason::TooManyFields)
        }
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
