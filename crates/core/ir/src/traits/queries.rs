//! The questions that every pass asks.

use crate::{Block, Exit, Field, FrameState, Function, Inst, Op, Shape, Slot, Value};
use scuttle_traits::{
    BlockId, ControlFlow, DataFlow, Effects, FrameStates, HasEffects, InstId, Layout, ObjectOp,
    Objects, StateId, ValueId,
};

fn ids(values: &[Value]) -> impl Iterator<Item = ValueId> {
    values.iter().map(|&value| value.into())
}

fn slot_ids(slots: impl Iterator<Item = Slot>) -> impl Iterator<Item = ValueId> {
    slots.filter_map(Slot::value).map(ValueId::from)
}

impl ControlFlow for Function {
    #[inline]
    fn block_bound(&self) -> usize {
        self.block_count()
    }

    #[inline]
    fn entry(&self) -> BlockId {
        Function::entry(self).into()
    }

    #[inline]
    fn successors(&self, block: BlockId) -> impl Iterator<Item = BlockId> {
        self[Block::from(block)]
            .edges
            .iter()
            .map(|edge| edge.target.into())
    }
}

impl DataFlow for Function {
    #[inline]
    fn inst_bound(&self) -> usize {
        self.inst_count()
    }

    #[inline]
    fn value_bound(&self) -> usize {
        self.value_count()
    }

    #[inline]
    fn operands(&self, inst: InstId) -> impl Iterator<Item = ValueId> {
        ids(&self[Inst::from(inst)].args)
    }

    #[inline]
    fn results(&self, inst: InstId) -> impl Iterator<Item = ValueId> {
        ids(&self[Inst::from(inst)].results)
    }
}

impl Layout for Function {
    #[inline]
    fn insts(&self, block: BlockId) -> impl Iterator<Item = InstId> {
        self[Block::from(block)]
            .insts
            .iter()
            .map(|&inst| inst.into())
    }

    #[inline]
    fn params(&self, block: BlockId) -> impl Iterator<Item = ValueId> {
        ids(&self[Block::from(block)].params)
    }

    #[inline]
    fn edge_args(&self, block: BlockId, edge: usize) -> impl Iterator<Item = ValueId> {
        ids(&self[Block::from(block)].edges[edge].args)
    }

    #[inline]
    fn edge_weight(&self, block: BlockId, edge: usize) -> u32 {
        self[Block::from(block)].edges[edge].weight
    }
}

impl FrameStates for Function {
    #[inline]
    fn state_bound(&self) -> usize {
        self.state_count()
    }

    #[inline]
    fn exit_state(&self, inst: InstId) -> Option<StateId> {
        self[Inst::from(inst)]
            .exit
            .as_ref()
            .map(|exit| exit.state.into())
    }

    #[inline]
    fn parent_state(&self, state: StateId) -> Option<StateId> {
        self[FrameState::from(state)].parent.map(StateId::from)
    }

    #[inline]
    fn state_values(&self, state: StateId) -> impl Iterator<Item = ValueId> {
        slot_ids(self[FrameState::from(state)].slots.iter().copied())
    }

    #[inline]
    fn described_values(&self, inst: InstId) -> impl Iterator<Item = ValueId> {
        slot_ids(self[Inst::from(inst)].exit.iter().flat_map(Exit::described))
    }
}

impl HasEffects for Function {
    #[inline]
    fn effects(&self, inst: InstId) -> Effects {
        self[Inst::from(inst)].op.effects()
    }
}

impl Objects for Function {
    type Shape = Shape;
    type Field = Field;

    #[inline]
    fn classify(&self, inst: InstId) -> ObjectOp<Shape, Field> {
        let data = &self[Inst::from(inst)];
        let arg = |at: usize| ValueId::from(data.args[at]);
        let optional = |at: usize, arity: usize| (data.args.len() == arity).then(|| arg(at));
        match data.op {
            Op::Alloc(made) => ObjectOp::Allocate {
                shape: made.shape,
                length: optional(0, 1),
                space: made.space,
            },
            Op::Load(field) => ObjectOp::Load {
                object: arg(0),
                field,
                index: optional(1, 2),
            },
            Op::Store { field, .. } => ObjectOp::Store {
                object: arg(0),
                field,
                index: optional(1, 3),
                value: arg(data.args.len() - 1),
            },
            Op::SetShape(shape) => ObjectOp::SetShape {
                object: arg(0),
                shape,
            },
            Op::ShapeOf { .. } => ObjectOp::ShapeOf { object: arg(0) },
            Op::Length => ObjectOp::Length { object: arg(0) },
            Op::IsObject => ObjectOp::TypeTest {
                value: arg(0),
                holds_for_objects: true,
            },
            Op::IsBox(_) => ObjectOp::TypeTest {
                value: arg(0),
                holds_for_objects: false,
            },
            Op::Box => ObjectOp::Box { value: arg(0) },
            Op::Unbox(_) => ObjectOp::Unbox { value: arg(0) },
            Op::Same => ObjectOp::Identity {
                left: arg(0),
                right: arg(1),
            },
            _ => ObjectOp::Other,
        }
    }

    #[inline]
    fn constant_index(&self, value: ValueId) -> Option<i64> {
        self.as_int(value.into())
    }

    #[inline]
    fn fields_overlap(&self, a: Field, b: Field) -> bool {
        a.overlaps(b)
    }
}
