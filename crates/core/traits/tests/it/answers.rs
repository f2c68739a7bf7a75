//! An IR that gives whatever answers a test writes down. It panics on an id that it does not have.

use scuttle_traits::*;
use std::cell::Cell;

#[derive(Default)]
pub struct Block {
    pub params: Vec<usize>,
    pub insts: Vec<usize>,
    pub edges: Vec<(usize, Vec<usize>)>,
}

#[derive(Default)]
pub struct Inst {
    pub operands: Vec<usize>,
    pub results: Vec<usize>,
    pub class: Option<ObjectOp<(), u8>>,
    pub state: Option<usize>,
    pub described: Vec<usize>,
    pub effects: Effects,
    pub is_deferred: bool,
    pub evaluation: Option<Evaluation>,
}

#[derive(Default)]
pub struct Answers {
    pub entry: usize,
    pub blocks: Vec<Block>,
    pub insts: Vec<Inst>,
    /// The parent and the values of each state.
    pub states: Vec<(Option<usize>, Vec<usize>)>,
    pub merges: Vec<(usize, usize)>,
    /// Both the fixed allocations and the places where allocating is barred.
    pub special: Vec<usize>,
    pub overlap: Option<(u8, u8)>,
    /// The one pair of values that have the same representation, in this order only.
    pub alike: Option<(usize, usize)>,
    /// The integers in values that edits have made, which come after [`CONSTANT`].
    pub made: Vec<Option<i64>>,
    /// Added to each integer, but not to indices.
    pub skew: i64,
    /// The editing method that goes wrong.
    pub mistake: &'static str,
    pub objects: u32,
    /// If set, every other list comes backwards.
    pub flip: Cell<Option<bool>>,
}

/// The one value that is a constant before any edit.
pub const CONSTANT: usize = 6;

pub fn load(object: usize, field: u8, index: Option<usize>) -> Option<ObjectOp<(), u8>> {
    let (object, index) = (object.into(), index.map(ValueId::new));
    Some(ObjectOp::Load {
        object,
        field,
        index,
    })
}

impl Answers {
    /// ```text
    /// b0(v0): v1 = new; v2 = call, exit s1 in s0 -> b1, b2(v2)
    /// b1:     v3 = load v1; jump -> b2(v3)
    /// b2(v4): v5 = load v4; branch v5 -> b2(v1)
    /// b3:     unreachable, and nonsense
    /// ```
    pub fn valid() -> Self {
        let block = |params: &[usize], insts: &[usize], edges| Block {
            params: params.to_vec(),
            insts: insts.to_vec(),
            edges,
        };
        let inst = |operands: &[usize], results: &[usize], class| Inst {
            operands: operands.to_vec(),
            results: results.to_vec(),
            class,
            ..Inst::default()
        };
        let new = ObjectOp::Allocate {
            shape: (),
            length: None,
            space: Space::Young,
        };
        Self {
            blocks: vec![
                block(&[0], &[0, 1], vec![(1, vec![]), (2, vec![2])]),
                block(&[], &[2, 3], vec![(2, vec![3])]),
                block(&[4], &[4, 5], vec![(2, vec![1])]),
                block(&[99], &[], vec![(99, vec![])]),
            ],
            insts: vec![
                inst(&[], &[1], Some(new)),
                Inst {
                    state: Some(1),
                    described: vec![0],
                    ..inst(&[CONSTANT], &[2], None)
                },
                inst(&[1], &[3], load(1, 0, None)),
                inst(&[], &[], None),
                inst(&[4], &[5], load(4, 1, Some(CONSTANT))),
                inst(&[5], &[], None),
            ],
            states: vec![(None, vec![0]), (Some(0), vec![1])],
            merges: vec![(4, 1), (4, 2), (4, 3)],
            special: vec![0],
            ..Self::default()
        }
    }

    fn ordered<Id: From<usize>>(&self, list: impl Iterator<Item = usize>) -> Vec<Id> {
        let mut list: Vec<_> = list.map(Id::from).collect();
        if self.flip.replace(self.flip.get().map(|it| !it)) == Some(true) {
            list.reverse();
        }
        list
    }
}

fn ids<Id: From<usize>>(list: &[usize]) -> impl Iterator<Item = Id> {
    list.iter().map(|&id| id.into())
}

impl ControlFlow for Answers {
    fn block_bound(&self) -> usize {
        self.blocks.len()
    }

    fn entry(&self) -> BlockId {
        self.entry.into()
    }

    fn successors(&self, block: BlockId) -> impl Iterator<Item = BlockId> {
        let edges = self.blocks[block.index()].edges.iter();
        self.ordered(edges.map(|edge| edge.0)).into_iter()
    }
}

impl DataFlow for Answers {
    fn inst_bound(&self) -> usize {
        self.insts.len()
    }

    fn value_bound(&self) -> usize {
        CONSTANT + 1 + self.made.len()
    }

    fn operands(&self, inst: InstId) -> impl Iterator<Item = ValueId> {
        ids(&self.insts[inst.index()].operands)
    }

    fn results(&self, inst: InstId) -> impl Iterator<Item = ValueId> {
        ids(&self.insts[inst.index()].results)
    }
}

impl Layout for Answers {
    fn insts(&self, block: BlockId) -> impl Iterator<Item = InstId> {
        ids(&self.blocks[block.index()].insts)
    }

    fn params(&self, block: BlockId) -> impl Iterator<Item = ValueId> {
        ids(&self.blocks[block.index()].params)
    }

    fn edge_args(&self, block: BlockId, edge: usize) -> impl Iterator<Item = ValueId> {
        ids(&self.blocks[block.index()].edges[edge].1)
    }
}

impl FrameStates for Answers {
    fn state_bound(&self) -> usize {
        self.states.len()
    }

    fn exit_state(&self, inst: InstId) -> Option<StateId> {
        self.insts[inst.index()].state.map(StateId::new)
    }

    fn parent_state(&self, state: StateId) -> Option<StateId> {
        self.states[state.index()].0.map(StateId::new)
    }

    fn state_values(&self, state: StateId) -> impl Iterator<Item = ValueId> {
        ids(&self.states[state.index()].1)
    }

    fn described_values(&self, inst: InstId) -> impl Iterator<Item = ValueId> {
        ids(&self.insts[inst.index()].described)
    }
}

impl HasEffects for Answers {
    fn effects(&self, inst: InstId) -> Effects {
        self.insts[inst.index()].effects
    }
}

impl Motion for Answers {
    fn value_kind(&self, _: ValueId) -> ValueKind {
        ValueKind::Plain
    }

    fn is_deferred(&self, inst: InstId) -> bool {
        self.insts[inst.index()].is_deferred
    }
}

impl Objects for Answers {
    type Shape = ();
    type Field = u8;

    fn classify(&self, inst: InstId) -> ObjectOp<(), u8> {
        self.insts[inst.index()].class.unwrap_or(ObjectOp::Other)
    }

    fn constant_index(&self, value: ValueId) -> Option<i64> {
        assert!(value.index() < self.value_bound());
        match value.index().checked_sub(CONSTANT)? {
            0 => Some(0),
            later => self.made[later - 1],
        }
    }

    fn fields_overlap(&self, a: u8, b: u8) -> bool {
        self.overlap == Some((a, b))
    }
}

impl RemovableObjects for Answers {
    fn integer(&self, value: ValueId) -> Option<i64> {
        Some(self.constant_index(value)? + self.skew)
    }

    fn default_integer(&self, _: u8) -> Option<i64> {
        Some(0)
    }

    fn same_representation(&self, a: ValueId, b: ValueId) -> bool {
        self.alike == Some((a.index(), b.index()))
    }

    fn evaluate(&self, inst: InstId, _: impl Fn(ValueId) -> Known<u8>) -> Evaluation {
        (self.insts[inst.index()].evaluation).unwrap_or(Evaluation::Unknown)
    }

    fn allocation_barred(&self) -> impl Iterator<Item = InstId> {
        ids(&self.special)
    }
}

impl ValueGraph for Answers {
    fn instructions(&self) -> impl Iterator<Item = InstId> {
        let insts = self.blocks.iter().flat_map(|block| &block.insts);
        self.ordered(insts.copied()).into_iter()
    }

    fn merge_inputs(&self) -> impl Iterator<Item = (ValueId, ValueId)> {
        self.merges.iter().map(|it| (it.0.into(), it.1.into()))
    }

    fn fixed_allocations(&self) -> impl Iterator<Item = InstId> {
        ids(&self.special)
    }
}
