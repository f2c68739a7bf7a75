//! The reachable instructions in one numbered list, and points between them.

use alloc::{vec, vec::Vec};
use core::ops::BitOr;
use index_vec::{IndexVec, index_vec};
use scuttle_dominance::{DominatorTree, Edge, LoopForest};
use scuttle_traits::{
    BlockId, FrameStates, HasEffects, InstId, Layout, Motion, Regions, Safepoints, ValueId,
    ValueKind,
};

/// Everything that the pass asks of an IR.
pub(crate) trait Ir: Layout + FrameStates + HasEffects + Motion {}

impl<I: Layout + FrameStates + HasEffects + Motion> Ir for I {}

index_vec::define_index_type! {
    /// An instruction's position. Definitions come before their uses, and loops are contiguous.
    pub(crate) struct Line = u32;
}

/// What some code may do that stops an instruction from passing it, or what an instruction fears.
#[derive(Clone, Copy)]
pub(crate) struct Clobbers {
    pub memory: Regions,
    pub collects: bool,
}

impl Clobbers {
    pub const NONE: Self = Self {
        memory: Regions::NONE,
        collects: false,
    };
    pub const COLLECTION: Self = Self {
        memory: Regions::NONE,
        collects: true,
    };

    #[inline]
    pub fn intersects(self, other: Self) -> bool {
        self.memory.intersects(other.memory) || (self.collects && other.collects)
    }
}

impl BitOr for Clobbers {
    type Output = Self;

    #[inline]
    fn bitor(self, other: Self) -> Self {
        Self {
            memory: self.memory.union(other.memory),
            collects: self.collects | other.collects,
        }
    }
}

/// The place before the instruction on `line` or, with `edge`, on that edge of its block.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Point {
    pub block: BlockId,
    pub line: Line,
    pub edge: Option<u32>,
}

impl Point {
    #[inline]
    pub fn as_edge(self) -> Option<Edge> {
        let from = self.block;
        self.edge.map(|index| Edge { from, index })
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Row {
    pub inst: InstId,
    pub block: BlockId,
    pub reads: Regions,
    /// What it does itself, and what its block does before it.
    pub clobbers: Clobbers,
    pub before: Clobbers,
    /// It writes nothing, always returns and is not pinned.
    pub is_free: bool,
    pub safepoints: Safepoints,
}

#[derive(Clone, Copy)]
pub(crate) struct Extent {
    pub first: Line,
    pub terminator: Line,
    pub clobbers: Clobbers,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Definition {
    Everywhere,
    Param(BlockId),
    Result(Line),
}

pub(crate) struct Listing {
    pub tree: DominatorTree,
    pub loops: LoopForest,
    pub rows: IndexVec<Line, Row>,
    pub extents: IndexVec<BlockId, Extent>,
    pub definitions: IndexVec<ValueId, Definition>,
    /// Which values are derived pointers. It is empty if none is.
    derived: Vec<bool>,
    /// No derived pointer and no other code depends on where collections happen.
    pub can_move_collections: bool,
}

impl Listing {
    pub fn new(ir: &impl Ir) -> Self {
        let tree = DominatorTree::new(ir);
        let unreachable = Extent {
            first: Line::new(0),
            terminator: Line::new(0),
            clobbers: Clobbers::NONE,
        };
        let mut listing = Self {
            loops: LoopForest::new(&tree),
            tree,
            rows: IndexVec::new(),
            extents: index_vec![unreachable; ir.block_bound()],
            definitions: index_vec![Definition::Everywhere; ir.value_bound()],
            derived: Vec::new(),
            can_move_collections: true,
        };
        let mut has_derived = false;
        for position in 0..listing.loops.order().len() {
            has_derived |= listing.add_block(ir, listing.loops.order()[position]);
        }
        if has_derived {
            listing.find_derived(ir);
        }
        listing
    }

    /// Returns whether the block defines a derived pointer.
    fn add_block(&mut self, ir: &impl Ir, block: BlockId) -> bool {
        let mut has_derived = false;
        let mut define = |value, definition| {
            self.definitions[value] = definition;
            has_derived |= ir.value_kind(value) == ValueKind::Derived;
        };
        ir.params(block)
            .for_each(|param| define(param, Definition::Param(block)));
        let (first, mut before) = (self.rows.next_idx(), Clobbers::NONE);
        for inst in ir.insts(block) {
            let (effects, safepoints) = (ir.effects(inst), ir.safepoints(inst));
            let clobbers = Clobbers {
                memory: effects.writes,
                collects: effects.may_collect,
            };
            let line = self.rows.push(Row {
                inst,
                block,
                reads: effects.reads,
                clobbers,
                before,
                is_free: effects.is_removable(),
                safepoints,
            });
            ir.results(inst)
                .for_each(|result| define(result, Definition::Result(line)));
            self.can_move_collections &= safepoints != Safepoints::Reliant;
            before = before | clobbers;
        }
        assert!(self.rows.next_idx() > first, "{block} has no terminator");
        self.extents[block] = Extent {
            first,
            terminator: self.rows.last_idx(),
            clobbers: before,
        };
        has_derived
    }

    /// Takes any pointer that an edge supplies to be derived, which saves iterating over loops.
    fn find_derived(&mut self, ir: &impl Ir) {
        self.can_move_collections = false;
        let is_derived = |value, inherits: bool| match ir.value_kind(value) {
            ValueKind::Pointer => inherits,
            kind => kind == ValueKind::Derived,
        };
        let mut derived = vec![false; ir.value_bound()];
        for &block in self.loops.order() {
            for param in ir.params(block) {
                derived[param.index()] = is_derived(param, !self.tree.incoming(block).is_empty());
            }
            for inst in ir.insts(block) {
                let inherits = ir.operands(inst).any(|operand| derived[operand.index()]);
                for result in ir.results(inst) {
                    derived[result.index()] = is_derived(result, inherits);
                }
            }
        }
        self.derived = derived;
    }

    #[inline]
    pub fn is_derived(&self, value: ValueId) -> bool {
        self.derived.get(value.index()) == Some(&true)
    }

    #[inline]
    pub fn before(&self, line: Line) -> Point {
        Point {
            block: self.rows[line].block,
            line,
            edge: None,
        }
    }

    #[inline]
    pub fn end_of(&self, block: BlockId) -> Point {
        Point {
            block,
            line: self.extents[block].terminator,
            edge: None,
        }
    }

    /// The last point that is passed exactly when `edge` is taken.
    #[inline]
    pub fn on_edge(&self, edge: Edge) -> Point {
        let is_fork = self.tree.successors(edge.from).len() > 1;
        Point {
            edge: is_fork.then_some(edge.index),
            ..self.end_of(edge.from)
        }
    }

    #[inline]
    pub fn target(&self, edge: Edge) -> BlockId {
        self.tree.successors(edge.from)[edge.index as usize]
    }

    /// The edge by which every path first comes to `block`, if there is one.
    pub fn sole_entry(&self, block: BlockId) -> Option<Edge> {
        let edges = match self.loops.headed_by(block) {
            Some(id) if self.loops.is_reducible(id) => self.loops.entry_edges(&self.tree, id),
            _ => self.tree.incoming(block),
        };
        match *edges {
            [edge] => Some(edge),
            _ => None,
        }
    }

    /// Whether a value that is computed at `a` is available at `b`.
    #[inline]
    pub fn covers(&self, a: Point, b: Point) -> bool {
        match a.as_edge() {
            None if a.block == b.block => a.line <= b.line,
            None => self.tree.dominates(a.block, b.block),
            Some(edge) => {
                let target = self.target(edge);
                a == b
                    || (self.tree.dominates(target, b.block)
                        && self.sole_entry(target) == Some(edge))
            }
        }
    }

    /// The last point that covers both.
    #[inline]
    pub fn meet(&self, a: Point, b: Point) -> Point {
        if self.covers(a, b) {
            a
        } else if self.covers(b, a) {
            b
        } else {
            let common = self.tree.nearest_common_dominator(a.block, b.block);
            self.end_of(common.expect("points are reachable"))
        }
    }
}
