//! Reconciling the heaps on the forward edges into a block.
//!
//! The walk starts from the parameters and the rooted objects that differ, and looks at a *tuple*
//! at a time: what one anchor holds on each edge.
//!
//! 1. The same object everywhere stays itself, and its fields are tuples in turn.
//! 2. Removed objects of one shape become one merged object, if no other tuple or root names any
//!    of them in other company. Identity is then the same question on every edge.
//! 3. Anything else is passed in a parameter, so its removed objects are materialized on their edges.
//!
//! Materializing changes other tuples, so the walk repeats until it forces nothing.

use crate::{
    Ir, Reason,
    analysis::{Analysis, Arrival},
    edits::{Join, Phi, Position},
    heap::Heap,
    loops::{Header, Level},
    model::{Anchor, Cause, Map, Obj, Place, State, Val, Virtual},
    roots::Round,
};
use alloc::vec::Vec;
use scuttle_dominance::Edge;
use scuttle_traits::{BlockId, OverBudget, ValueId};
use smallvec::SmallVec;

type Tuple = SmallVec<[Val; 2]>;

/// What becomes of a parameter.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Param {
    Unused,
    Stays,
    Becomes(Val),
}

/// The result of one round, which counts only if nothing is `forced`.
#[derive(Default)]
struct Walk {
    is_header: bool,
    /// An edge, an object to be materialized on it, and why.
    forced: Vec<(usize, Obj, Cause)>,
    /// Objects whose state is yet to be merged, and what they are on each edge.
    work: Vec<(Obj, SmallVec<[Obj; 2]>)>,
    /// The merged object that an object on an edge is part of.
    claims: Map<(usize, Obj), Obj>,
    states: Vec<(Obj, State)>,
    sources: Vec<(Obj, Obj)>,
    params: Vec<Param>,
    args: Vec<(usize, usize, Val)>,
    phis: Vec<(Anchor, Tuple)>,
}

impl<I: Ir> Analysis<'_, I> {
    /// The heap at the start of the function, whose first block may head a loop.
    pub fn enter_function(&mut self, block: BlockId) -> Heap {
        if self.loops.headed_by(block).is_some() {
            let params = self.ir.params(block).map(|_| Param::Stays).collect();
            let join = self.add_join(block, Vec::new(), Vec::new(), Vec::new());
            let header = Header::new(Heap::default(), join, params, Vec::new(), Vec::new());
            self.headers.insert(block, header);
        }
        Heap::default()
    }

    /// The heap at the start of `block`, which also decides its parameters.
    pub fn enter(
        &mut self,
        block: BlockId,
        mut arrivals: Vec<Arrival>,
    ) -> Result<Heap, OverBudget> {
        let ir = self.ir;
        let is_header = self.loops.headed_by(block).is_some();
        let params: SmallVec<[ValueId; 8]> = ir.params(block).collect();
        if params.is_empty() && !is_header && arrivals.len() == 1 {
            return Ok(arrivals.swap_remove(0).heap);
        }
        let edges: Vec<Edge> = arrivals.iter().map(|arrival| arrival.edge).collect();
        let args = (edges.iter()).flat_map(|edge| ir.edge_args(edge.from, edge.index as usize));
        let args: SmallVec<[ValueId; 16]> = args.collect();
        loop {
            let round = self.begin_round(block, &arrivals)?;
            let mut walk = Walk {
                is_header,
                ..Walk::default()
            };
            self.walk(&round, &mut walk, &params, &args)?;
            if walk.forced.is_empty() {
                return Ok(self.commit(block, round.common, walk, &params, edges));
            }
            for (at, object, cause) in walk.forced {
                let Arrival { edge, heap } = &mut arrivals[at];
                self.materialize(heap, Val::Object(object), Position::On(*edge), cause);
            }
        }
    }

    fn walk(
        &mut self,
        round: &Round<'_>,
        walk: &mut Walk,
        params: &[ValueId],
        args: &[ValueId],
    ) -> Result<(), OverBudget> {
        self.budget.spend(args.len())?;
        let mut differing = round.changed.clone();
        if walk.is_header {
            differing.extend(self.changed_by_loop(round.block));
        }
        for object in differing {
            if self.is_rooted(round, object)? {
                self.stay(round, walk, object);
            }
        }
        for (at, &param) in params.iter().enumerate() {
            let written = args[at..].iter().step_by(params.len()).copied();
            let fate = self.merge_param(round, walk, at, param, written)?;
            walk.params.push(fate);
        }
        while let Some((object, sources)) = walk.work.pop() {
            self.merge_state(round, walk, object, &sources)?;
        }
        Ok(())
    }

    fn merge_param(
        &mut self,
        round: &Round<'_>,
        walk: &mut Walk,
        at: usize,
        param: ValueId,
        written: impl Iterator<Item = ValueId> + Clone,
    ) -> Result<Param, OverBudget> {
        if written.clone().all(|arg| self.values[arg].is_none()) {
            return Ok(Param::Stays);
        }
        let tuple: Tuple = written.map(|arg| self.value(arg)).collect();
        if tuple.iter().any(|value| value.object().is_some()) && !self.liveness().is_used(param) {
            return Ok(Param::Unused);
        }
        match self.merge_tuple(round, walk, Anchor::Param(at), &tuple)? {
            Some(value) => Ok(Param::Becomes(value)),
            None => {
                for (edge, (&value, heap)) in tuple.iter().zip(round.heaps()).enumerate() {
                    if value.object().is_some() {
                        walk.args.push((edge, at, heap.resolve(value)));
                    }
                }
                Ok(Param::Stays)
            }
        }
    }

    /// What `anchor` holds after the merge, unless that takes a parameter.
    fn merge_tuple(
        &mut self,
        round: &Round<'_>,
        walk: &mut Walk,
        anchor: Anchor,
        tuple: &[Val],
    ) -> Result<Option<Val>, OverBudget> {
        let level = (walk.is_header.then(|| self.level(round.block, anchor))).flatten();
        let resolved = || (tuple.iter().zip(round.heaps())).map(|(&it, heap)| heap.resolve(it));
        let first = round.arrivals[0].heap.resolve(tuple[0]);
        let is_unchanged = |_: &Obj| level.is_none() && tuple.iter().all(|&it| it == tuple[0]);
        if let Some(object) = tuple[0].object().filter(is_unchanged) {
            // An object that only this anchor brings into a loop is probably replaced there.
            let is_rooted = self.is_rooted(round, object)?;
            if is_rooted || !walk.is_header {
                if !is_rooted || round.is_changed(object) {
                    self.stay(round, walk, object);
                }
                return Ok(Some(tuple[0]));
            }
        }
        let sources: SmallVec<[Obj; 2]> = resolved().filter_map(Val::object).collect();
        if sources.is_empty() {
            let varies = walk.is_header && (level.is_some() || self.presumed_to_vary(anchor));
            let is_one = !varies && resolved().all(|value| self.agree(first, value));
            return Ok(is_one.then_some(first));
        }
        let cause = match level {
            Some(Level::Real(cause)) => cause,
            _ if sources.len() < tuple.len() => Cause::plain(Reason::MergesWithOther),
            _ => match self.combine(round, walk, anchor, sources)? {
                Ok(object) => return Ok(Some(Val::Object(object))),
                Err(reason) => Cause::plain(reason),
            },
        };
        let removed = resolved().enumerate();
        (walk.forced).extend(removed.filter_map(|(at, value)| Some((at, value.object()?, cause))));
        Ok(None)
    }

    /// Lets `object` keep its identity across the merge.
    fn stay(&mut self, round: &Round<'_>, walk: &mut Walk, object: Obj) {
        let known = &mut self.objects[object];
        if known.consumed.0 == round.number {
            let cause = Cause::plain(Reason::MergesWithAlias);
            walk.forced.push((known.consumed.1, object, cause));
        } else if core::mem::replace(&mut known.stays, round.number) != round.number {
            (walk.work).push((object, SmallVec::from_elem(object, round.arrivals.len())));
        }
    }

    /// The one object that stands for `sources`, a removed object for each edge.
    fn combine(
        &mut self,
        round: &Round<'_>,
        walk: &mut Walk,
        anchor: Anchor,
        sources: SmallVec<[Obj; 2]>,
    ) -> Result<Result<Obj, Reason>, OverBudget> {
        let claim = |at: usize| walk.claims.get(&(at, sources[at])).copied();
        let earlier = claim(0);
        if (1..sources.len()).any(|at| claim(at) != earlier) {
            return Ok(Err(Reason::MergesWithAlias));
        }
        if let Some(object) = earlier {
            return Ok(Ok(object));
        }
        for &source in &sources {
            if self.objects[source].stays == round.number || self.is_rooted(round, source)? {
                return Ok(Err(Reason::MergesWithAlias));
            }
        }
        let allocation = self.objects[sources[0]].allocation;
        let object = match self.by_anchor.get(&(round.block, anchor)) {
            Some(&object) => object,
            None => self.add_object(allocation, true),
        };
        self.by_anchor.insert((round.block, anchor), object);
        self.objects[object].allocation = allocation;
        for (at, &source) in sources.iter().enumerate() {
            walk.claims.insert((at, source), object);
            walk.sources.push((object, source));
            self.objects[source].consumed = (round.number, at);
            self.objects[object].is_built |= self.objects[source].is_built;
        }
        walk.work.push((object, sources));
        Ok(Ok(object))
    }

    /// Finds the state of `object` from those of what it is on each edge.
    fn merge_state(
        &mut self,
        round: &Round<'_>,
        walk: &mut Walk,
        object: Obj,
        sources: &[Obj],
    ) -> Result<(), OverBudget> {
        let edges = || sources.iter().copied().zip(round.heaps());
        let contents: SmallVec<[&Virtual; 2]> = edges()
            .filter_map(|(source, heap)| heap.content(source))
            .collect();
        if contents.is_empty() {
            let real = edges().map(|(source, heap)| heap.resolve(Val::Object(source)));
            let real = self.merge_field(round, walk, Anchor::Address(object), real.collect())?;
            walk.states.push((object, State::Real(real)));
            return Ok(());
        }
        let outline = match self.level(round.block, Anchor::Existence(object)) {
            Some(Level::Real(cause)) => Err(cause),
            _ if contents.len() < sources.len() => Err(Cause::plain(Reason::EscapedOnOtherPath)),
            _ => (self.outline(round.block, object, &contents)).map_err(Cause::plain),
        };
        let mut merged = match outline {
            Ok(outline) => outline,
            Err(cause) => {
                let sources = sources.iter().enumerate();
                walk.forced
                    .extend(sources.map(|(at, &source)| (at, source, cause)));
                return Ok(());
            }
        };
        self.budget
            .spend(sources.len() * (1 + merged.fields.len() / 4))?;
        for (place, value) in &mut merged.fields {
            let tuple = contents.iter().map(|content| content.get(*place)).collect();
            *value = self.merge_field(round, walk, Anchor::Field(object, *place), tuple)?;
        }
        walk.states.push((object, State::Virtual(merged)));
        Ok(())
    }

    /// An object with the common shape of `contents` and every place that is written on some edge.
    fn outline(
        &mut self,
        block: BlockId,
        object: Obj,
        contents: &[&Virtual],
    ) -> Result<Virtual, Reason> {
        let mut outline = contents[0].clone();
        if !contents.iter().all(|content| content.is_like(&outline)) {
            return Err(Reason::MergesWithOtherShape);
        }
        let others = contents[1..].iter().flat_map(|content| content.places());
        for place in others.chain(self.written_by_loop(block, object)) {
            if let Some(reason) = self.refuses(&outline, place) {
                return Err(reason);
            }
            outline.set(place, Val::Default(place.field));
        }
        let is_complete = (contents.iter()).all(|content| self.has_places_of(content, &outline));
        if !is_complete && !self.try_unbuildable(object) {
            return Err(Reason::UndeclaredField);
        }
        Ok(outline)
    }

    fn merge_field(
        &mut self,
        round: &Round<'_>,
        walk: &mut Walk,
        anchor: Anchor,
        mut tuple: Tuple,
    ) -> Result<Val, OverBudget> {
        if let Some(value) = self.merge_tuple(round, walk, anchor, &tuple)? {
            return Ok(value);
        }
        for (value, heap) in tuple.iter_mut().zip(round.heaps()) {
            *value = heap.resolve(*value);
        }
        let phi = self.edits.phis.next_idx() + walk.phis.len();
        walk.phis.push((anchor, tuple));
        Ok(Val::Phi(phi))
    }

    fn commit(
        &mut self,
        block: BlockId,
        mut heap: Heap,
        walk: Walk,
        params: &[ValueId],
        edges: Vec<Edge>,
    ) -> Heap {
        for (&param, &fate) in params.iter().zip(&walk.params) {
            if let Param::Becomes(value) = fate {
                self.define(param, value);
                self.edits.dropped_params.push(param);
            }
        }
        let mut merged = Vec::new();
        for (object, state) in walk.states {
            if let State::Virtual(content) = &state {
                for &(_, value) in &content.fields {
                    self.note_holder(object, value);
                }
            }
            if heap.get(object) != Some(&state) {
                heap.set(object, state);
            }
            merged.push(object);
        }
        let mut carried: Vec<Obj> = walk.sources.iter().map(|pair| pair.0).collect();
        self.findings.sources.extend(walk.sources);
        let anchors = walk.phis.iter().map(|phi| phi.0).collect();
        let join = self.add_join(block, edges, walk.phis, walk.args);
        if walk.is_header {
            carried.sort_unstable();
            merged.retain(|object| carried.binary_search(object).is_err());
            let header = Header::new(heap.clone(), join, walk.params, anchors, merged);
            self.headers.insert(block, header.carrying(carried));
        }
        heap
    }

    fn add_join(
        &mut self,
        block: BlockId,
        edges: Vec<Edge>,
        phis: Vec<(Anchor, Tuple)>,
        mut args: Vec<(usize, usize, Val)>,
    ) -> usize {
        let first = self.edits.phis.len();
        self.edits
            .phis
            .extend(phis.into_iter().map(|(anchor, args)| Phi {
                field: match anchor {
                    Anchor::Field(_, Place { field, .. }) => Some(field),
                    _ => None,
                },
                args: args.into_vec(),
            }));
        args.sort_unstable_by_key(|&(edge, param, _)| (edge, param));
        self.edits.joins.push(Join {
            block,
            edges,
            phis: first..self.edits.phis.len(),
            args,
        });
        self.edits.joins.len() - 1
    }
}
