//! Carrying out the edits. Values are made first, since they can refer to each other in cycles.

use crate::{
    edits::{Edits, Join, Needed, Position, StateRef},
    model::{FieldId, MadeId, Map, Obj, PhiId, Set, ShapeId, Val},
};
use alloc::{vec, vec::Vec};
use core::ops::Range;
use index_vec::{IndexVec, index_vec};
use scuttle_dominance::Edge;
use scuttle_traits::{
    BlockId, Content, Description, InstId, Layout, ObjectId, SinkAllocations, StateId, ValueId,
};

/// Edits, and the tables that give their ids meaning.
#[derive(Debug)]
pub(crate) struct Rewrite<Shape, Field> {
    pub edits: Edits,
    pub shapes: IndexVec<ShapeId, Shape>,
    pub fields: IndexVec<FieldId, Field>,
    pub allocations: IndexVec<Obj, InstId>,
}

struct Applier<'a, I: SinkAllocations> {
    ir: &'a mut I,
    rewrite: &'a Rewrite<I::Shape, I::Field>,
    edits: &'a Edits,
    phis: IndexVec<PhiId, Option<ValueId>>,
    made: IndexVec<MadeId, Option<(InstId, ValueId)>>,
    names: IndexVec<Obj, Option<ObjectId>>,
}

/// A join that changes, as it was before any edit. It cannot be read later: an IR with phis gains
/// and loses arguments along with its parameters, where one with edge arguments does not.
struct OldJoin<'a> {
    join: &'a Join,
    /// For each parameter, whether it stays.
    stays: Vec<bool>,
    /// The arguments, edge by edge.
    args: Vec<ValueId>,
}

impl<'a> OldJoin<'a> {
    fn read(
        ir: &impl Layout,
        join: &'a Join,
        needed: &Needed,
        dropped: &Set<ValueId>,
    ) -> Option<Self> {
        let stays = || ir.params(join.block).map(|param| !dropped.contains(&param));
        let gains = join.phis.clone().any(|phi| needed.phis[phi]);
        let args = |edge: &Edge| ir.edge_args(edge.from, edge.index as usize);
        (gains || !join.args.is_empty() || stays().any(|stays| !stays)).then(|| Self {
            join,
            stays: stays().collect(),
            args: join.edges.iter().flat_map(args).collect(),
        })
    }
}

pub(crate) fn apply<I: SinkAllocations + Layout>(
    rewrite: &Rewrite<I::Shape, I::Field>,
    ir: &mut I,
) {
    let edits = &rewrite.edits;
    let needed = edits.needed();
    let dropped: Set<ValueId> = edits.dropped_params.iter().copied().collect();
    let joins: Vec<_> = (edits.joins.iter())
        .filter_map(|join| OldJoin::read(ir, join, &needed, &dropped))
        .collect();
    let mut applier = Applier {
        ir,
        rewrite,
        edits,
        phis: index_vec![None; edits.phis.len()],
        made: index_vec![None; edits.made.len()],
        names: index_vec![None; rewrite.allocations.len()],
    };
    applier.make_values(&needed);
    for old in &joins {
        applier.rewrite_join(old, &dropped);
    }
    for &(inst, old, new) in &edits.operands {
        let new = applier.value(new);
        applier.ir.replace_operand(inst, old, new);
    }
    applier.rewrite_exits();
    let replacements: Vec<_> = (edits.replaced.iter())
        .map(|&(old, new)| (old, applier.value(new)))
        .collect();
    let inserted = applier.materializations();
    for edge in &edits.branches {
        ir.keep_only_edge(edge.from, edge.index as usize);
    }
    splice(ir, inserted, edits.removed.clone());
    ir.replace_values(&replacements);
}

fn splice<I: SinkAllocations>(
    ir: &mut I,
    mut inserted: Vec<(BlockId, (InstId, InstId))>,
    mut removed: Vec<(BlockId, InstId)>,
) {
    fn take<T: Copy>(list: &mut &[(BlockId, T)], block: BlockId) -> Vec<T> {
        let (own, rest) = list.split_at(list.partition_point(|item| item.0 == block));
        *list = rest;
        own.iter().map(|item| item.1).collect()
    }
    inserted.sort_by_key(|item| item.0);
    removed.sort_by_key(|item| item.0);
    let (mut inserted, mut removed) = (&inserted[..], &removed[..]);
    loop {
        let next = inserted.first().map(|item| item.0).into_iter();
        let Some(block) = next.chain(removed.first().map(|item| item.0)).min() else {
            return;
        };
        ir.splice(
            block,
            &take(&mut inserted, block),
            &take(&mut removed, block),
        );
    }
}

fn look_up(slots: &[(ValueId, Content)], value: ValueId) -> Option<Content> {
    let at = slots.binary_search_by_key(&value, |slot| slot.0).ok()?;
    Some(slots[at].1)
}

impl<I: SinkAllocations + Layout> Applier<'_, I> {
    fn make_values(&mut self, needed: &Needed) {
        let rewrite = self.rewrite;
        for join in &self.edits.joins {
            for phi in join.phis.clone().filter(|&phi| needed.phis[phi]) {
                let field = self.edits.phis[phi]
                    .field
                    .map(|field| rewrite.fields[field]);
                self.phis[phi] = Some(self.ir.append_param(join.block, field));
            }
        }
        for (id, made) in self
            .edits
            .made
            .iter_enumerated()
            .filter(|&(id, _)| needed.made[id])
        {
            let (like, shape) = (rewrite.allocations[made.object], made.content.shape);
            let length = made.content.length;
            self.made[id] = Some(self.ir.make_allocation(like, rewrite.shapes[shape], length));
        }
    }

    fn value(&mut self, value: Val) -> ValueId {
        match value {
            Val::Old(value) => value,
            Val::Phi(phi) => self.phis[phi].expect("the parameter is needed"),
            Val::Made(made) => self.made[made].expect("the materialization is needed").1,
            Val::Default(field) => self.ir.make_default(self.rewrite.fields[field]),
            Val::Integer { like, value } => self.ir.make_integer(like, value),
            Val::Object(object) => panic!("alloc-sink: removed {object:?} is used as a value"),
        }
    }

    fn name(&mut self, object: Obj) -> ObjectId {
        *self.names[object].get_or_insert_with(|| self.ir.make_object_id())
    }

    fn content(&mut self, value: Val) -> Content {
        match value {
            Val::Object(object) => Content::Removed(self.name(object)),
            _ => Content::Value(self.value(value)),
        }
    }

    fn rewrite_join(&mut self, old: &OldJoin, dropped: &Set<ValueId>) {
        let (edits, join) = (self.edits, old.join);
        let phis: Vec<usize> = join
            .phis
            .clone()
            .filter(|&phi| self.phis[phi].is_some())
            .collect();
        self.ir
            .retain_params(join.block, |param| !dropped.contains(&param));
        let (mut changes, mut args) = (join.args.iter().peekable(), Vec::new());
        for (at, edge) in join.edges.iter().enumerate() {
            args.clear();
            args.extend(&old.args[at * old.stays.len()..][..old.stays.len()]);
            while let Some(&(_, param, value)) = changes.next_if(|change| change.0 == at) {
                args[param] = self.value(value);
            }
            let mut stays = old.stays.iter();
            args.retain(|_| stays.next() == Some(&true));
            args.extend(phis.iter().map(|&phi| self.value(edits.phis[phi].args[at])));
            self.ir.set_edge_args(edge.from, edge.index as usize, &args);
        }
    }

    fn slots(&mut self, range: &Range<usize>, slots: &mut Vec<(ValueId, Content)>) {
        let changes = &self.edits.slots[range.clone()];
        slots.clear();
        slots.extend(changes.iter().map(|&(old, new)| (old, self.content(new))));
    }

    fn rewrite_exits(&mut self) {
        let (rewrite, edits) = (self.rewrite, self.edits);
        let mut states: Vec<StateId> = Vec::with_capacity(edits.states.len());
        let state_of = |states: &[StateId], state| match state {
            StateRef::Old(state) => state,
            StateRef::New(copy) => states[copy],
        };
        let (mut slots, mut fields, mut names) = (Vec::new(), Vec::new(), Vec::new());
        for state in &edits.states {
            self.slots(&state.slots, &mut slots);
            let parent = state.parent.map(|parent| state_of(&states, parent));
            states.push(
                self.ir
                    .copy_state(state.like, parent, |value| look_up(&slots, value)),
            );
        }
        for exit in &edits.exits {
            self.slots(&exit.slots, &mut slots);
            let described = &edits.described[exit.objects.clone()];
            fields.clear();
            names.clear();
            for (object, content) in described {
                let first = fields.len();
                fields.extend(content.fields.iter().map(|&(place, value)| {
                    (
                        rewrite.fields[place.field],
                        place.index,
                        self.content(value),
                    )
                }));
                names.push((self.name(*object), first..fields.len()));
            }
            let objects = described
                .iter()
                .zip(&names)
                .map(|((object, content), (id, own))| {
                    let (allocation, shape) =
                        (rewrite.allocations[*object], rewrite.shapes[content.shape]);
                    Description::new(*id, allocation, shape, content.length, &fields[own.clone()])
                });
            let state = state_of(&states, exit.state);
            (self.ir).rewrite_exit(exit.inst, state, |value| look_up(&slots, value), objects);
        }
    }

    /// The new instructions, each with its block and the instruction that it goes in front of.
    fn materializations(&mut self) -> Vec<(BlockId, (InstId, InstId))> {
        let edits = self.edits;
        let live: Vec<(MadeId, InstId)> = (self.made.iter_enumerated())
            .filter_map(|(id, made)| Some((id, (*made)?.0)))
            .collect();
        let (mut inserted, mut on_edges) = (Vec::new(), Map::default());
        for group in live.chunk_by(|a, b| edits.made[a.0].position == edits.made[b.0].position) {
            let (block, before) = match edits.made[group[0].0].position {
                Position::Before(block, inst) => (block, inst),
                Position::On(edge) => *(on_edges.entry((edge.from, edge.index)))
                    .or_insert_with(|| self.position_on(edge)),
            };
            // Allocating the whole group before filling it is what admits cycles.
            inserted.extend(group.iter().map(|&(_, inst)| (block, (before, inst))));
            for &(id, allocation) in group {
                for &(place, value) in &edits.made[id].content.fields {
                    let (field, value) = (self.rewrite.fields[place.field], self.value(value));
                    let store = self.ir.make_store(allocation, field, place.index, value);
                    inserted.push((block, (before, store)));
                }
            }
        }
        inserted
    }

    /// An instruction that runs just when `edge` is taken, after all else in its block.
    fn position_on(&mut self, edge: Edge) -> (BlockId, InstId) {
        let last = |ir: &I, block| ir.insts(block).last().expect("a block has a terminator");
        let ir = &mut *self.ir;
        if ir.successors(edge.from).nth(1).is_none() {
            let jump = last(ir, edge.from);
            if ir.operands(jump).chain(ir.results(jump)).next().is_none() {
                return (edge.from, jump);
            }
        }
        let middle = ir.split_edge(edge.from, edge.index as usize);
        (middle, last(ir, middle))
    }
}
