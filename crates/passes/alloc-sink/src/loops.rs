//! Back edges: checking what a loop's header assumed, and learning where it was wrong.
//!
//! A header first assumes that fields keep their values, that rooted objects stay removed, and that
//! every other removed object is *carried*: replaced on each back edge by one of its shape, in the
//! same pattern of references. Each failure raises one anchor by a [`Level`], for good, and the
//! whole function is swept again. Inner loops never iterate on their own, so depth costs nothing.

use crate::{
    analysis::{Analysis, Arrival},
    edits::Position,
    lessons::{HURRY_AFTER, Level, VETO_AFTER},
    merge::{Header, Headers, Param},
    model::{Anchor, Cause, Ir, Map, Obj, State, Val},
    reason::Reason,
    roots::Round,
};
use alloc::vec::Vec;
use scuttle_traits::{BlockId, OverBudget, ValueId};

/// One comparison of a back edge with its header.
#[derive(Default)]
struct Check {
    /// Objects that the edge passes in parameters.
    forced: Vec<Obj>,
    lessons: Vec<(Anchor, Level, Val)>,
    /// An object of the header, what it is on the edge, and the anchor that led there.
    work: Vec<(Obj, Obj, Anchor)>,
    successor: Map<Obj, Obj>,
    predecessor: Map<Obj, Obj>,
    sources: Vec<(Obj, Obj)>,
    args: Vec<(usize, Val)>,
    phi_args: Vec<Option<Val>>,
}

/// Takes a back edge to `block`.
pub(crate) fn close_loop(
    analysis: &mut Analysis<'_, impl Ir>,
    headers: &Headers,
    block: BlockId,
    arrival: Arrival,
) -> Result<(), OverBudget> {
    let header = headers
        .get(&block)
        .expect("a header precedes its back edges");
    let (ir, edge) = (analysis.ir, arrival.edge);
    let args = ir.edge_args(edge.from, edge.index as usize);
    let passed: Vec<_> = ir.params(block).zip(args).collect();
    let heap = header.heap.clone();
    let mut sides = [Arrival { edge, heap }, arrival];
    let check = loop {
        let round = Round::new(analysis, block, &sides)?;
        let mut checker = Checker {
            analysis,
            round: &round,
            header,
            check: Check::default(),
        };
        checker.run(&passed)?;
        let check = checker.check;
        if check.forced.is_empty() {
            break check;
        }
        for object in check.forced {
            let (heap, cause) = (&mut sides[1].heap, Cause::plain(Reason::MergesWithOther));
            analysis.materialize(heap, Val::Object(object), Position::On(edge), cause);
        }
    };
    analysis.findings.sources.extend(check.sources);
    let join = &mut analysis.edits.joins[header.join];
    let at = join.edges.len();
    join.edges.push(edge);
    join.args
        .extend(check.args.iter().map(|&(param, value)| (at, param, value)));
    let phis = &mut analysis.edits.phis.raw[join.phis.clone()];
    for ((phi, arg), anchor) in phis.iter_mut().zip(check.phi_args).zip(&header.phis) {
        assert!(
            arg.is_some() || !check.lessons.is_empty(),
            "alloc-sink: a back edge to {block} has nothing for {anchor:?}"
        );
        phi.args.extend(arg);
        if let Anchor::Field(holder, _) = *anchor {
            let is_promoted = !header.carries(holder);
            analysis
                .findings
                .promoted
                .extend(is_promoted.then_some(holder));
        }
    }
    for (anchor, level, assumed) in check.lessons {
        if let Anchor::Existence(object) = anchor {
            let has_escaped = sides[1].heap.content(object).is_none();
            analysis
                .findings
                .escaped
                .extend(has_escaped.then_some((object, edge)));
        }
        learn(analysis, headers, block, anchor, level, assumed)?;
    }
    Ok(())
}

struct Checker<'c, 'a, I: Ir> {
    analysis: &'c mut Analysis<'a, I>,
    round: &'c Round<'c>,
    header: &'c Header,
    check: Check,
}

impl<I: Ir> Checker<'_, '_, I> {
    fn run(&mut self, passed: &[(ValueId, ValueId)]) -> Result<(), OverBudget> {
        self.check.phi_args.resize(self.header.phis.len(), None);
        self.analysis
            .budget
            .spend(passed.len() + self.header.phis.len())?;
        let mut rooted = self.header.merged.clone();
        for &object in &self.round.changed {
            if !self.header.carries(object) && self.round.is_rooted(self.analysis, object)? {
                rooted.push(object);
            }
        }
        rooted.sort_unstable();
        rooted.dedup();
        // One that the edge lacks has lost its holder, which is a lesson in itself.
        rooted.retain(|&object| self.round.arrivals[1].heap.get(object).is_some());
        (self.check.work).extend(rooted.iter().map(|&it| (it, it, Anchor::Existence(it))));
        for (at, (&(param, arg), &fate)) in passed.iter().zip(&self.header.params).enumerate() {
            let value = self.analysis.value(arg);
            match fate {
                Param::Becomes(assumed) => {
                    self.compare(Anchor::Param(at), assumed, value)?;
                }
                Param::Stays
                    if value.object().is_some() && self.analysis.liveness().is_used(param) =>
                {
                    let value = self.round.arrivals[1].heap.resolve(value);
                    self.check.forced.extend(value.object());
                    self.check.args.push((at, value));
                }
                Param::Stays | Param::Unused => {}
            }
        }
        while let Some((object, next, anchor)) = self.check.work.pop() {
            self.compare_states(object, next, anchor)?;
        }
        Ok(())
    }

    /// Compares the state of `object` at the header with that of `next` on the edge.
    fn compare_states(&mut self, object: Obj, next: Obj, anchor: Anchor) -> Result<(), OverBudget> {
        let (round, header) = (self.round, self.header);
        let (heap, value) = (&round.arrivals[1].heap, Val::Object(next));
        let assumed = match header.heap.get(object).expect("the header has the object") {
            State::Real(real) => {
                return self.compare(Anchor::Address(object), *real, value);
            }
            State::Virtual(assumed) => assumed,
        };
        let cause = match heap.content(next) {
            Some(found) if !found.is_like(assumed) => Cause::plain(Reason::MergesWithOtherShape),
            Some(found)
                if !self.analysis.fields.has_places_of(found, assumed)
                    && !self.analysis.try_unbuildable(object) =>
            {
                Cause::plain(Reason::UndeclaredField)
            }
            Some(found) => {
                self.analysis.budget.spend(1 + found.fields.len() / 4)?;
                let added = found.places().filter(|&place| !assumed.has(place));
                for place in assumed.places().chain(added) {
                    let anchor = Anchor::Field(object, place);
                    self.compare(anchor, assumed.get(place), found.get(place))?;
                }
                return Ok(());
            }
            None => self.cause_of(heap.resolve(value)),
        };
        self.check
            .lessons
            .push((anchor, Level::Real(cause), Val::Object(object)));
        Ok(())
    }

    /// Compares what the header assumed of `anchor` with the `value` on the edge.
    fn compare(&mut self, anchor: Anchor, assumed: Val, value: Val) -> Result<(), OverBudget> {
        let found = self.round.arrivals[1].heap.resolve(value);
        let phis = &self.analysis.edits.joins[self.header.join].phis;
        let level = match assumed {
            Val::Phi(phi) if phis.contains(&phi.index()) => {
                self.check.forced.extend(found.object());
                self.check.phi_args[phi.index() - phis.start] = Some(found);
                None
            }
            Val::Object(object) if self.header.carries(object) => {
                self.carry(anchor, object, found)?.map(Level::Real)
            }
            Val::Object(_) if assumed == value => None,
            Val::Object(_) => Some(Level::Varies),
            _ => (!self.analysis.agree(assumed, found)).then_some(Level::Varies),
        };
        self.check
            .lessons
            .extend(level.map(|level| (anchor, level, assumed)));
        Ok(())
    }

    /// Lets `found` take the place of the carried `object`, or says why it cannot.
    fn carry(
        &mut self,
        anchor: Anchor,
        object: Obj,
        found: Val,
    ) -> Result<Option<Cause>, OverBudget> {
        let Val::Object(next) = found else {
            return Ok(Some(self.cause_of(found)));
        };
        let is_fit = match (
            self.check.successor.get(&object),
            self.check.predecessor.get(&next),
        ) {
            (None, None)
                if self.header.carries(next) || !self.round.is_rooted(self.analysis, next)? =>
            {
                self.check.successor.insert(object, next);
                self.check.predecessor.insert(next, object);
                self.check.sources.push((object, next));
                self.check.work.push((object, next, anchor));
                true
            }
            (earlier, _) => earlier == Some(&next),
        };
        Ok((!is_fit).then_some(Cause::plain(Reason::MergesWithAlias)))
    }

    /// Why `real` is not a removed object.
    fn cause_of(&self, mut real: Val) -> Cause {
        // Forward edges come first, so this ends.
        while let Val::Phi(phi) = real {
            real = self.analysis.edits.phis[phi].args[0];
        }
        match real {
            Val::Made(made) => self.analysis.edits.made[made].cause,
            _ => Cause::plain(Reason::MergesWithOther),
        }
    }
}

fn learn(
    analysis: &mut Analysis<'_, impl Ir>,
    headers: &Headers,
    block: BlockId,
    anchor: Anchor,
    level: Level,
    assumed: Val,
) -> Result<(), OverBudget> {
    analysis.findings.is_unstable = true;
    analysis.lessons.raise(block, anchor, level);
    let holder = anchor.object();
    if analysis.lessons.retries >= VETO_AFTER {
        let cause = Cause::plain(Reason::OverBudget);
        let upsetting = assumed.object().or(holder);
        analysis
            .findings
            .vetoed
            .extend(upsetting.map(|object| (object, cause)));
    }
    let Some(holder) = holder.filter(|_| analysis.lessons.retries >= HURRY_AFTER) else {
        return Ok(());
    };
    let mut outer = analysis.loops.headed_by(block);
    while let Some(id) = outer.and_then(|id| analysis.loops.parent(id)) {
        analysis.budget.spend(1)?;
        let block = analysis.loops.header(id);
        let header = headers.get(&block);
        let is_rooted = |it: &Header| it.heap.get(holder).is_some() && !it.carries(holder);
        if !header.is_some_and(is_rooted) || !analysis.lessons.raise(block, anchor, level) {
            break;
        }
        outer = Some(id);
    }
    Ok(())
}
