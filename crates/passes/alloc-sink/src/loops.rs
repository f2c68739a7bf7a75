//! Back edges: checking what a loop's header assumed, and learning where it was wrong.
//!
//! A header first assumes that fields keep their values, that rooted objects stay removed, and that
//! every other removed object is *carried*: replaced on each back edge by one of its shape, in the
//! same pattern of references. Each failure raises one anchor by a [`Level`], for good, and the
//! whole function is swept again. Inner loops never iterate on their own, so depth costs nothing.

use crate::{
    Ir, Reason,
    analysis::{Analysis, Arrival},
    edits::Position,
    heap::Heap,
    merge::Param,
    model::{Anchor, Cause, FieldId, Map, Obj, Place, State, Val},
    roots::Round,
};
use alloc::vec::Vec;
use scuttle_traits::{BlockId, OverBudget, ValueId};

/// After this many unstable sweeps, a lesson spreads to outer loops at once and carried objects
/// are taken to change every field. A deep nest would otherwise learn one level in each sweep.
const HURRY_AFTER: u32 = 5;
/// After this many, an object that still upsets a loop stays allocated.
const VETO_AFTER: u32 = 12;

/// What a loop is known to do to an anchor.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Level {
    /// It holds something else on a back edge.
    Varies,
    /// It cannot hold a removed object at the header.
    Real(Cause),
}

/// What a header assumed in this sweep.
pub(crate) struct Header {
    heap: Heap,
    join: usize,
    params: Vec<Param>,
    /// The anchor of each new parameter.
    phis: Vec<Anchor>,
    /// The rooted objects whose state was merged.
    merged: Vec<Obj>,
    /// Sorted.
    carried: Vec<Obj>,
}

impl Header {
    pub fn new(
        heap: Heap,
        join: usize,
        params: Vec<Param>,
        phis: Vec<Anchor>,
        merged: Vec<Obj>,
    ) -> Self {
        Self {
            heap,
            join,
            params,
            phis,
            merged,
            carried: Vec::new(),
        }
    }

    pub fn carrying(self, carried: Vec<Obj>) -> Self {
        Self { carried, ..self }
    }

    fn carries(&self, object: Obj) -> bool {
        self.carried.binary_search(&object).is_ok()
    }
}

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

impl<I: Ir> Analysis<'_, I> {
    pub fn level(&self, block: BlockId, anchor: Anchor) -> Option<Level> {
        self.learned.get(&(block, anchor)).copied()
    }

    fn lessons_from(&self, block: BlockId, first: Anchor) -> impl Iterator<Item = Anchor> {
        (self.learned.range((block, first)..))
            .map_while(move |(&(at, anchor), _)| (at == block).then_some(anchor))
    }

    /// The objects, perhaps repeated, that the loop at `block` is known to change.
    pub fn changed_by_loop(&self, block: BlockId) -> impl Iterator<Item = Obj> {
        self.lessons_from(block, Anchor::Param(0))
            .filter_map(Anchor::object)
    }

    pub fn written_by_loop(&self, block: BlockId, object: Obj) -> impl Iterator<Item = Place> {
        let first = Place {
            field: FieldId::new(0),
            index: None,
        };
        self.lessons_from(block, Anchor::Field(object, first))
            .map_while(move |anchor| match anchor {
                Anchor::Field(holder, place) if holder == object => Some(place),
                _ => None,
            })
    }

    /// Whether a header gives `anchor` a parameter without having seen it change.
    pub fn presumed_to_vary(&self, anchor: Anchor) -> bool {
        match anchor {
            Anchor::Param(_) => true,
            Anchor::Field(holder, _) => {
                self.retries >= HURRY_AFTER && self.objects[holder].is_merged
            }
            _ => false,
        }
    }

    /// Takes a back edge to `block`.
    pub fn close_loop(&mut self, block: BlockId, arrival: Arrival) -> Result<(), OverBudget> {
        let header = self
            .headers
            .remove(&block)
            .expect("a header precedes its back edges");
        let (ir, edge) = (self.ir, arrival.edge);
        let args = ir.edge_args(edge.from, edge.index as usize);
        let passed: Vec<_> = ir.params(block).zip(args).collect();
        let heap = header.heap.clone();
        let mut sides = [Arrival { edge, heap }, arrival];
        let check = loop {
            let round = self.begin_round(block, &sides)?;
            let check = self.check(&round, &header, &passed)?;
            if check.forced.is_empty() {
                break check;
            }
            for object in check.forced {
                let (heap, cause) = (&mut sides[1].heap, Cause::plain(Reason::MergesWithOther));
                self.materialize(heap, Val::Object(object), Position::On(edge), cause);
            }
        };
        self.findings.sources.extend(check.sources);
        let join = &mut self.edits.joins[header.join];
        let at = join.edges.len();
        join.edges.push(edge);
        join.args
            .extend(check.args.iter().map(|&(param, value)| (at, param, value)));
        let phis = &mut self.edits.phis.raw[join.phis.clone()];
        for ((phi, arg), anchor) in phis.iter_mut().zip(check.phi_args).zip(&header.phis) {
            assert!(
                arg.is_some() || !check.lessons.is_empty(),
                "alloc-sink: a back edge to {block} has nothing for {anchor:?}"
            );
            phi.args.extend(arg);
            if let Anchor::Field(holder, _) = *anchor {
                let is_promoted = !header.carries(holder);
                self.findings.promoted.extend(is_promoted.then_some(holder));
            }
        }
        self.headers.insert(block, header);
        for (anchor, level, assumed) in check.lessons {
            if let Anchor::Existence(object) = anchor {
                let has_escaped = sides[1].heap.content(object).is_none();
                self.findings
                    .escaped
                    .extend(has_escaped.then_some((object, edge)));
            }
            self.learn(block, anchor, level, assumed)?;
        }
        Ok(())
    }

    fn check(
        &mut self,
        round: &Round<'_>,
        header: &Header,
        passed: &[(ValueId, ValueId)],
    ) -> Result<Check, OverBudget> {
        let mut check = Check::default();
        check.phi_args.resize(header.phis.len(), None);
        self.budget.spend(passed.len() + header.phis.len())?;
        let mut rooted = header.merged.clone();
        for &object in &round.changed {
            if !header.carries(object) && self.is_rooted(round, object)? {
                rooted.push(object);
            }
        }
        rooted.sort_unstable();
        rooted.dedup();
        // One that the edge lacks has lost its holder, which is a lesson in itself.
        rooted.retain(|&object| round.arrivals[1].heap.get(object).is_some());
        (check.work).extend(rooted.iter().map(|&it| (it, it, Anchor::Existence(it))));
        for (at, (&(param, arg), &fate)) in passed.iter().zip(&header.params).enumerate() {
            let value = self.value(arg);
            match fate {
                Param::Becomes(assumed) => {
                    self.compare(round, header, &mut check, Anchor::Param(at), assumed, value)?;
                }
                Param::Stays if value.object().is_some() && self.liveness().is_used(param) => {
                    let value = round.arrivals[1].heap.resolve(value);
                    check.forced.extend(value.object());
                    check.args.push((at, value));
                }
                Param::Stays | Param::Unused => {}
            }
        }
        while let Some((object, next, anchor)) = check.work.pop() {
            self.compare_states(round, header, &mut check, object, next, anchor)?;
        }
        Ok(check)
    }

    /// Compares the state of `object` at the header with that of `next` on the edge.
    fn compare_states(
        &mut self,
        round: &Round<'_>,
        header: &Header,
        check: &mut Check,
        object: Obj,
        next: Obj,
        anchor: Anchor,
    ) -> Result<(), OverBudget> {
        let (heap, value) = (&round.arrivals[1].heap, Val::Object(next));
        let assumed = match header.heap.get(object).expect("the header has the object") {
            State::Real(real) => {
                return self.compare(round, header, check, Anchor::Address(object), *real, value);
            }
            State::Virtual(assumed) => assumed,
        };
        let cause = match heap.content(next) {
            Some(found) if !found.is_like(assumed) => Cause::plain(Reason::MergesWithOtherShape),
            Some(found) if !self.has_places_of(found, assumed) && !self.try_unbuildable(object) => {
                Cause::plain(Reason::UndeclaredField)
            }
            Some(found) => {
                self.budget.spend(1 + found.fields.len() / 4)?;
                let added = found.places().filter(|&place| !assumed.has(place));
                for place in assumed.places().chain(added) {
                    let anchor = Anchor::Field(object, place);
                    self.compare(
                        round,
                        header,
                        check,
                        anchor,
                        assumed.get(place),
                        found.get(place),
                    )?;
                }
                return Ok(());
            }
            None => self.cause_of(heap.resolve(value)),
        };
        check
            .lessons
            .push((anchor, Level::Real(cause), Val::Object(object)));
        Ok(())
    }

    /// Compares what the header assumed of `anchor` with the `value` on the edge.
    fn compare(
        &mut self,
        round: &Round<'_>,
        header: &Header,
        check: &mut Check,
        anchor: Anchor,
        assumed: Val,
        value: Val,
    ) -> Result<(), OverBudget> {
        let found = round.arrivals[1].heap.resolve(value);
        let phis = &self.edits.joins[header.join].phis;
        let level = match assumed {
            Val::Phi(phi) if phis.contains(&phi.index()) => {
                check.forced.extend(found.object());
                check.phi_args[phi.index() - phis.start] = Some(found);
                None
            }
            Val::Object(object) if header.carries(object) => self
                .carry(round, header, check, anchor, object, found)?
                .map(Level::Real),
            Val::Object(_) if assumed == value => None,
            Val::Object(_) => Some(Level::Varies),
            _ => (!self.agree(assumed, found)).then_some(Level::Varies),
        };
        check
            .lessons
            .extend(level.map(|level| (anchor, level, assumed)));
        Ok(())
    }

    /// Lets `found` take the place of the carried `object`, or says why it cannot.
    fn carry(
        &mut self,
        round: &Round<'_>,
        header: &Header,
        check: &mut Check,
        anchor: Anchor,
        object: Obj,
        found: Val,
    ) -> Result<Option<Cause>, OverBudget> {
        let Val::Object(next) = found else {
            return Ok(Some(self.cause_of(found)));
        };
        let is_fit = match (check.successor.get(&object), check.predecessor.get(&next)) {
            (None, None) if header.carries(next) || !self.is_rooted(round, next)? => {
                check.successor.insert(object, next);
                check.predecessor.insert(next, object);
                check.sources.push((object, next));
                check.work.push((object, next, anchor));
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
            real = self.edits.phis[phi].args[0];
        }
        match real {
            Val::Made(made) => self.edits.made[made].cause,
            _ => Cause::plain(Reason::MergesWithOther),
        }
    }

    fn learn(
        &mut self,
        block: BlockId,
        anchor: Anchor,
        level: Level,
        assumed: Val,
    ) -> Result<(), OverBudget> {
        self.findings.is_unstable = true;
        self.raise(block, anchor, level);
        let holder = anchor.object();
        if self.retries >= VETO_AFTER {
            let cause = Cause::plain(Reason::OverBudget);
            let upsetting = assumed.object().or(holder);
            self.findings
                .vetoed
                .extend(upsetting.map(|object| (object, cause)));
        }
        let Some(holder) = holder.filter(|_| self.retries >= HURRY_AFTER) else {
            return Ok(());
        };
        let mut outer = self.loops.headed_by(block);
        while let Some(id) = outer.and_then(|id| self.loops.parent(id)) {
            self.budget.spend(1)?;
            let block = self.loops.header(id);
            let header = self.headers.get(&block);
            let is_rooted = |it: &Header| it.heap.get(holder).is_some() && !it.carries(holder);
            if !header.is_some_and(is_rooted) || !self.raise(block, anchor, level) {
                break;
            }
            outer = Some(id);
        }
        Ok(())
    }

    /// Whether `level` is news.
    fn raise(&mut self, block: BlockId, anchor: Anchor, level: Level) -> bool {
        let is_news = matches!(
            (self.level(block, anchor), level),
            (None, _) | (Some(Level::Varies), Level::Real(_))
        );
        if is_news {
            self.learned.insert((block, anchor), level);
        }
        is_news
    }
}
