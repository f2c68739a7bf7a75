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
    analysis::{Analysis, Arrival},
    edits::{Join, Phi, Position},
    heap::Heap,
    lessons::{HURRY_AFTER, Level},
    model::{Anchor, Cause, Ir, Map, Obj, Place, State, Val, Virtual},
    reason::Reason,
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

/// What a loop's header assumed in this sweep.
#[derive(Default)]
pub(crate) struct Header {
    pub heap: Heap,
    pub join: usize,
    pub params: Vec<Param>,
    /// The anchor of each new parameter.
    pub phis: Vec<Anchor>,
    /// The rooted objects whose state was merged.
    pub merged: Vec<Obj>,
    /// Sorted.
    carried: Vec<Obj>,
}

impl Header {
    pub fn carries(&self, object: Obj) -> bool {
        self.carried.binary_search(&object).is_ok()
    }
}

pub(crate) type Headers = Map<BlockId, Header>;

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

/// The heap at the start of the function, whose first block may head a loop.
pub(crate) fn enter_function(
    analysis: &mut Analysis<'_, impl Ir>,
    headers: &mut Headers,
    block: BlockId,
) -> Heap {
    if analysis.loops.headed_by(block).is_some() {
        let header = Header {
            params: analysis.ir.params(block).map(|_| Param::Stays).collect(),
            join: add_join(analysis, block, SmallVec::new(), Vec::new(), Vec::new()),
            ..Header::default()
        };
        headers.insert(block, header);
    }
    Heap::default()
}

/// The heap at the start of `block`, which also decides its parameters.
#[inline]
pub(crate) fn enter(
    analysis: &mut Analysis<'_, impl Ir>,
    headers: &mut Headers,
    block: BlockId,
    arrivals: &mut [Arrival],
) -> Result<Heap, OverBudget> {
    let ir = analysis.ir;
    let is_untouched = |arrival: &Arrival| {
        let mut args = ir.edge_args(arrival.edge.from, arrival.edge.index as usize);
        arrival.heap.is_same(&arrivals[0].heap) && args.all(|it| analysis.values.get(it).is_none())
    };
    if analysis.loops.headed_by(block).is_some() || !arrivals.iter().all(is_untouched) {
        return merge(analysis, headers, block, arrivals);
    }
    if ir.params(block).next().is_some() {
        let edges = arrivals.iter().map(|arrival| arrival.edge).collect();
        add_join(analysis, block, edges, Vec::new(), Vec::new());
    }
    Ok(core::mem::take(&mut arrivals[0].heap))
}

fn merge(
    analysis: &mut Analysis<'_, impl Ir>,
    headers: &mut Headers,
    block: BlockId,
    arrivals: &mut [Arrival],
) -> Result<Heap, OverBudget> {
    let ir = analysis.ir;
    let is_header = analysis.loops.headed_by(block).is_some();
    let params: SmallVec<[ValueId; 8]> = ir.params(block).collect();
    let edges: SmallVec<[Edge; 2]> = arrivals.iter().map(|arrival| arrival.edge).collect();
    let mut args = SmallVec::<[ValueId; 16]>::new();
    for edge in &edges {
        args.extend(ir.edge_args(edge.from, edge.index as usize));
    }
    loop {
        let round = Round::new(analysis, block, arrivals)?;
        let mut walker = Walker {
            analysis,
            round: &round,
            walk: Walk {
                is_header,
                ..Walk::default()
            },
        };
        walker.run(&params, &args)?;
        let walk = walker.walk;
        if walk.forced.is_empty() {
            return Ok(commit(
                analysis,
                headers,
                block,
                round.common,
                walk,
                &params,
                edges,
            ));
        }
        for (at, object, cause) in walk.forced {
            let Arrival { edge, heap } = &mut arrivals[at];
            analysis.materialize(heap, Val::Object(object), Position::On(*edge), cause);
        }
    }
}

struct Walker<'w, 'a, I: Ir> {
    analysis: &'w mut Analysis<'a, I>,
    round: &'w Round<'w>,
    walk: Walk,
}

impl<I: Ir> Walker<'_, '_, I> {
    fn run(&mut self, params: &[ValueId], args: &[ValueId]) -> Result<(), OverBudget> {
        self.analysis.budget.spend(args.len())?;
        let mut differing = self.round.changed.clone();
        if self.walk.is_header {
            differing.extend(self.analysis.lessons.changed_by_loop(self.round.block));
        }
        for object in differing {
            if self.round.is_rooted(self.analysis, object)? {
                self.stay(object);
            }
        }
        for (at, &param) in params.iter().enumerate() {
            let written = args[at..].iter().step_by(params.len()).copied();
            let fate = self.merge_param(at, param, written)?;
            self.walk.params.push(fate);
        }
        while let Some((object, sources)) = self.walk.work.pop() {
            self.merge_state(object, &sources)?;
        }
        Ok(())
    }

    fn merge_param(
        &mut self,
        at: usize,
        param: ValueId,
        written: impl Iterator<Item = ValueId> + Clone,
    ) -> Result<Param, OverBudget> {
        if written
            .clone()
            .all(|arg| self.analysis.values.get(arg).is_none())
        {
            return Ok(Param::Stays);
        }
        let tuple: Tuple = written.map(|arg| self.analysis.value(arg)).collect();
        if tuple.iter().any(|value| value.object().is_some())
            && !self.analysis.liveness().is_used(param)
        {
            return Ok(Param::Unused);
        }
        match self.merge_tuple(Anchor::Param(at), &tuple)? {
            Some(value) => Ok(Param::Becomes(value)),
            None => {
                for (edge, (&value, heap)) in tuple.iter().zip(self.round.heaps()).enumerate() {
                    if value.object().is_some() {
                        self.walk.args.push((edge, at, heap.resolve(value)));
                    }
                }
                Ok(Param::Stays)
            }
        }
    }

    /// What `anchor` holds after the merge, unless that takes a parameter.
    fn merge_tuple(&mut self, anchor: Anchor, tuple: &[Val]) -> Result<Option<Val>, OverBudget> {
        let level = (self
            .walk
            .is_header
            .then(|| self.analysis.lessons.level(self.round.block, anchor)))
        .flatten();
        let round = self.round;
        let resolved = || (tuple.iter().zip(round.heaps())).map(|(&it, heap)| heap.resolve(it));
        let first = self.round.arrivals[0].heap.resolve(tuple[0]);
        let is_unchanged = |_: &Obj| level.is_none() && tuple.iter().all(|&it| it == tuple[0]);
        if let Some(object) = tuple[0].object().filter(is_unchanged) {
            // An object that only this anchor brings into a loop is probably replaced there.
            let is_rooted = self.round.is_rooted(self.analysis, object)?;
            if is_rooted || !self.walk.is_header {
                if !is_rooted || self.round.is_changed(object) {
                    self.stay(object);
                }
                return Ok(Some(tuple[0]));
            }
        }
        let sources: SmallVec<[Obj; 2]> = resolved().filter_map(Val::object).collect();
        if sources.is_empty() {
            let varies = self.walk.is_header && (level.is_some() || self.presumed_to_vary(anchor));
            let is_one = !varies && resolved().all(|value| self.analysis.agree(first, value));
            return Ok(is_one.then_some(first));
        }
        let cause = match level {
            Some(Level::Real(cause)) => cause,
            _ if sources.len() < tuple.len() => Cause::plain(Reason::MergesWithOther),
            _ => match self.combine(anchor, sources)? {
                Ok(object) => return Ok(Some(Val::Object(object))),
                Err(reason) => Cause::plain(reason),
            },
        };
        let removed = resolved().enumerate();
        (self.walk.forced)
            .extend(removed.filter_map(|(at, value)| Some((at, value.object()?, cause))));
        Ok(None)
    }

    /// Lets `object` keep its identity across the merge.
    fn stay(&mut self, object: Obj) {
        let known = &mut self.analysis.objects[object];
        if known.consumed.0 == self.round.number {
            let cause = Cause::plain(Reason::MergesWithAlias);
            self.walk.forced.push((known.consumed.1, object, cause));
        } else if core::mem::replace(&mut known.stays, self.round.number) != self.round.number {
            (self.walk.work).push((
                object,
                SmallVec::from_elem(object, self.round.arrivals.len()),
            ));
        }
    }

    /// The one object that stands for `sources`, a removed object for each edge.
    fn combine(
        &mut self,
        anchor: Anchor,
        sources: SmallVec<[Obj; 2]>,
    ) -> Result<Result<Obj, Reason>, OverBudget> {
        let claim = |at: usize| self.walk.claims.get(&(at, sources[at])).copied();
        let earlier = claim(0);
        if (1..sources.len()).any(|at| claim(at) != earlier) {
            return Ok(Err(Reason::MergesWithAlias));
        }
        if let Some(object) = earlier {
            return Ok(Ok(object));
        }
        for &source in &sources {
            if self.analysis.objects[source].stays == self.round.number
                || self.round.is_rooted(self.analysis, source)?
            {
                return Ok(Err(Reason::MergesWithAlias));
            }
        }
        let allocation = self.analysis.objects[sources[0]].allocation;
        let object = match self.analysis.by_anchor.get(&(self.round.block, anchor)) {
            Some(&object) => object,
            None => self.analysis.add_object(allocation, true),
        };
        self.analysis
            .by_anchor
            .insert((self.round.block, anchor), object);
        self.analysis.objects[object].allocation = allocation;
        for (at, &source) in sources.iter().enumerate() {
            self.walk.claims.insert((at, source), object);
            self.walk.sources.push((object, source));
            self.analysis.objects[source].consumed = (self.round.number, at);
            self.analysis.objects[object].is_built |= self.analysis.objects[source].is_built;
        }
        self.walk.work.push((object, sources));
        Ok(Ok(object))
    }

    /// Finds the state of `object` from those of what it is on each edge.
    fn merge_state(&mut self, object: Obj, sources: &[Obj]) -> Result<(), OverBudget> {
        let round = self.round;
        let edges = || sources.iter().copied().zip(round.heaps());
        let contents: SmallVec<[&Virtual; 2]> = edges()
            .filter_map(|(source, heap)| heap.content(source))
            .collect();
        if contents.is_empty() {
            let real = edges().map(|(source, heap)| heap.resolve(Val::Object(source)));
            let real = self.merge_field(Anchor::Address(object), real.collect())?;
            self.walk.states.push((object, State::Real(real)));
            return Ok(());
        }
        let outline = match self
            .analysis
            .lessons
            .level(self.round.block, Anchor::Existence(object))
        {
            Some(Level::Real(cause)) => Err(cause),
            _ if contents.len() < sources.len() => Err(Cause::plain(Reason::EscapedOnOtherPath)),
            _ => (self.outline(self.round.block, object, &contents)).map_err(Cause::plain),
        };
        let mut merged = match outline {
            Ok(outline) => outline,
            Err(cause) => {
                let sources = sources.iter().enumerate();
                self.walk
                    .forced
                    .extend(sources.map(|(at, &source)| (at, source, cause)));
                return Ok(());
            }
        };
        self.analysis
            .budget
            .spend(sources.len() * (1 + merged.fields.len() / 4))?;
        for (place, value) in &mut merged.fields {
            let tuple = contents.iter().map(|content| content.get(*place)).collect();
            *value = self.merge_field(Anchor::Field(object, *place), tuple)?;
        }
        self.walk.states.push((object, State::Virtual(merged)));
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
        for place in others.chain(self.analysis.lessons.written_by_loop(block, object)) {
            if let Some(reason) = self.analysis.fields.refuses(&outline, place) {
                return Err(reason);
            }
            outline.set(place, Val::Default(place.field));
        }
        let is_complete =
            (contents.iter()).all(|content| self.analysis.fields.has_places_of(content, &outline));
        if !is_complete && !self.analysis.try_unbuildable(object) {
            return Err(Reason::UndeclaredField);
        }
        Ok(outline)
    }

    fn merge_field(&mut self, anchor: Anchor, mut tuple: Tuple) -> Result<Val, OverBudget> {
        if let Some(value) = self.merge_tuple(anchor, &tuple)? {
            return Ok(value);
        }
        for (value, heap) in tuple.iter_mut().zip(self.round.heaps()) {
            *value = heap.resolve(*value);
        }
        let phi = self.analysis.edits.phis.next_idx() + self.walk.phis.len();
        self.walk.phis.push((anchor, tuple));
        Ok(Val::Phi(phi))
    }

    /// Whether a header gives `anchor` a parameter without having seen it change.
    fn presumed_to_vary(&self, anchor: Anchor) -> bool {
        match anchor {
            Anchor::Param(_) => true,
            Anchor::Field(holder, _) => {
                self.analysis.lessons.retries >= HURRY_AFTER
                    && self.analysis.objects[holder].is_merged
            }
            Anchor::Existence(_) | Anchor::Address(_) => false,
        }
    }
}

fn commit(
    analysis: &mut Analysis<'_, impl Ir>,
    headers: &mut Headers,
    block: BlockId,
    mut heap: Heap,
    walk: Walk,
    params: &[ValueId],
    edges: SmallVec<[Edge; 2]>,
) -> Heap {
    for (&param, &fate) in params.iter().zip(&walk.params) {
        if let Param::Becomes(value) = fate {
            analysis.define(param, value);
            analysis.edits.dropped_params.push(param);
        }
    }
    let mut merged = Vec::new();
    for (object, state) in walk.states {
        if let State::Virtual(content) = &state {
            for &(_, value) in &content.fields {
                analysis.note_holder(object, value);
            }
        }
        if heap.get(object) != Some(&state) {
            heap.set(object, state);
        }
        merged.push(object);
    }
    let mut carried: Vec<Obj> = walk.sources.iter().map(|pair| pair.0).collect();
    analysis.findings.sources.extend(walk.sources);
    let anchors = walk.phis.iter().map(|phi| phi.0).collect();
    let join = add_join(analysis, block, edges, walk.phis, walk.args);
    if walk.is_header {
        carried.sort_unstable();
        merged.retain(|object| carried.binary_search(object).is_err());
        let header = Header {
            heap: heap.clone(),
            join,
            params: walk.params,
            phis: anchors,
            merged,
            carried,
        };
        headers.insert(block, header);
    }
    heap
}

fn add_join(
    analysis: &mut Analysis<'_, impl Ir>,
    block: BlockId,
    edges: SmallVec<[Edge; 2]>,
    phis: Vec<(Anchor, Tuple)>,
    mut args: Vec<(usize, usize, Val)>,
) -> usize {
    let first = analysis.edits.phis.len();
    analysis
        .edits
        .phis
        .extend(phis.into_iter().map(|(anchor, args)| Phi {
            field: match anchor {
                Anchor::Field(_, Place { field, .. }) => Some(field),
                _ => None,
            },
            args: args.into_vec(),
        }));
    args.sort_unstable_by_key(|&(edge, param, _)| (edge, param));
    analysis.edits.joins.push(Join {
        block,
        edges,
        phis: first..analysis.edits.phis.len(),
        args,
    });
    analysis.edits.joins.len() - 1
}
