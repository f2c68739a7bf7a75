//! One sweep that builds the history and asks it, and a second for what needed a back edge.

use crate::{
    history::{Event, History},
    location::{Kind, Location},
    merges::{Content, Merges},
    search::{Failure, Query, Search},
    survey::{Buckets, Class, Survey, Time},
};
use scuttle_dominance::DominatorTree;
use scuttle_ir::{Block, Cond, Function, Inst, Op, PassContext, Type, Value};

/// The steps that every load may take. Longer searches draw on a reserve that all of them share.
const OWN_STEPS: usize = 48;
const MOST_STEPS: usize = 2048;
const RESERVE_FOR_EACH_ACCESS: usize = 16;
/// The steps in which a store looks for an equal or an overwritten one.
const STORE_STEPS: usize = 8;

/// A fact as it was recorded, kept in case the second sweep renames its location.
struct Access {
    query: Query,
    value: Value,
    scope_end: Time,
    /// The load, if it is still there, and why.
    load: Option<(Inst, Failure)>,
}

/// The last times at which stored values could be seen.
struct Observed {
    everything: Time,
    by_collector: Time,
    buckets: [Time; Buckets::BITS as usize],
}

struct Sweep<'a> {
    function: &'a mut Function,
    tree: &'a DominatorTree,
    context: &'a mut PassContext,
    survey: Survey,
    history: History,
    merges: Merges,
    accesses: Vec<Access>,
    /// For the result of each load, its place in `accesses`.
    access_of: Vec<Option<u32>>,
    removed: Vec<bool>,
    observed: Observed,
    reserve: usize,
    time: Time,
    scope_end: Time,
}

pub(crate) fn sweep(
    function: &mut Function,
    tree: &DominatorTree,
    survey: Survey,
    context: &mut PassContext,
) {
    let mut sweep = Sweep {
        history: History::new(&survey),
        merges: Merges::default(),
        accesses: Vec::with_capacity(survey.access_count),
        access_of: vec![None; function.value_count()],
        removed: vec![false; function.inst_count()],
        observed: Observed {
            everything: 0,
            by_collector: 0,
            buckets: [0; _],
        },
        reserve: MOST_STEPS + RESERVE_FOR_EACH_ACCESS * survey.access_count,
        time: 0,
        scope_end: 0,
        function,
        tree,
        context,
        survey,
    };
    tree.preorder()
        .iter()
        .for_each(|&block| sweep.block(block.into()));
    sweep.retry();
    let removed = sweep.removed;
    for &block in tree.preorder() {
        function[Block::from(block)]
            .insts
            .retain(|inst| !removed[inst.index()]);
    }
}

impl Sweep<'_> {
    fn block(&mut self, block: Block) {
        self.history.enter(block, self.tree, &self.survey);
        let times = &self.survey.blocks[block.index()];
        (self.time, self.scope_end) = (times.own.start, times.scope_end);
        self.observed.everything = self.time;
        if let Some((condition, truth)) = self.function.entry_condition(self.tree, block) {
            self.learn(condition, truth);
        }
        for index in 0..self.function[block].insts.len() {
            self.time += 1;
            self.inst(self.function[block].insts[index]);
        }
        self.history.finish(block);
    }

    fn inst(&mut self, inst: Inst) {
        let data = &self.function[inst];
        if let Some((location, writes)) = Location::of(self.function, data) {
            let class = self.survey.class(inst);
            let query = Query {
                location,
                class,
                version: self.history.current(class),
                time: self.time,
            };
            return if writes {
                self.store(inst, query)
            } else {
                self.load(inst, query)
            };
        }
        let effects = data.op.effects();
        if effects.may_exit || !effects.reads.is_empty() {
            self.observed.everything = self.time;
        }
        if effects.may_collect {
            self.observed.by_collector = self.time;
        }
        if !effects.writes.is_empty() {
            self.history
                .clobber(self.time, effects.writes, &self.survey);
        }
        if let Op::Guard { expect, .. } = data.op {
            self.learn(data.args[0], expect);
        }
    }

    fn record(&mut self, query: Query, value: Value, load: Option<(Inst, Failure)>) {
        self.history.record(
            query.version,
            query.location,
            value,
            query.time + 1..self.scope_end,
        );
        self.accesses.push(Access {
            query,
            value,
            scope_end: self.scope_end,
            load,
        });
    }

    fn search(&mut self, steps: usize) -> Search<'_> {
        self.merges.clear();
        Search {
            function: self.function,
            tree: self.tree,
            survey: &self.survey,
            history: &self.history,
            merges: &mut self.merges,
            steps_left: steps,
        }
    }

    fn load(&mut self, inst: Inst, query: Query) {
        let failure = self.forward(inst, query).err();
        // A stable shape may be out of date, so it says nothing about the present one.
        if matches!(self.function[inst].op, Op::ShapeOf { stable: true }) {
            return;
        }
        if failure.is_some() {
            self.observed.buckets[usize::from(query.class.bucket())] = self.time;
        }
        let result = self.function[inst].result();
        self.access_of[result.index()] = Some(self.accesses.len() as u32);
        self.record(query, result, failure.map(|failure| (inst, failure)));
    }

    /// Replaces the load `inst` if its value can be found.
    fn forward(&mut self, inst: Inst, query: Query) -> Result<(), Failure> {
        let steps = OWN_STEPS + self.reserve.min(MOST_STEPS);
        let mut search = self.search(steps);
        let (found, steps_left) = (search.across_merges(query), search.steps_left);
        self.reserve -= (steps - steps_left).saturating_sub(OWN_STEPS);
        let (op, result) = (self.function[inst].op, self.function[inst].result());
        let content = self.merges.simplify(result, found?);
        let needs_params = matches!(content, Content::Merge(_));
        // A shape is cheaper to load than to carry, unless the tests of it can be decided.
        let pays = match op {
            Op::ShapeOf { stable } if needs_params => {
                !stable && self.merges.are_constant(self.function)
            }
            _ => !needs_params || self.merges.are_worth_carrying(self.function, &self.survey),
        };
        let name = match query.location.kind {
            Kind::Field => "load-forward.field",
            Kind::Element => "load-forward.element",
            Kind::Raw => "load-forward.raw",
            Kind::Shape => "load-forward.shape",
        };
        if !(pays && self.context.fire(name)) {
            return Err(Failure::Unknown);
        }
        if needs_params {
            let params = self
                .merges
                .commit(self.function, self.tree, &mut self.survey);
            self.context.count("load-forward.param", params);
            self.merges.record(&mut self.history, &self.survey);
        }
        self.function.replace(result, self.merges.value(content));
        self.removed[inst.index()] = true;
        Ok(())
    }

    fn store(&mut self, inst: Inst, query: Query) {
        let data = &self.function[inst];
        let value = match data.op {
            Op::SetShape(shape) => self.function.constant(shape.into()),
            _ => self.function.resolve(data.args[data.args.len() - 1]),
        };
        let held = self.search(STORE_STEPS).up_to_merge(query);
        if held == Ok(Content::Value(value)) && self.context.fire("load-forward.redundant_store") {
            self.removed[inst.index()] = true;
            return;
        }
        if let Some(earlier) = self.overwritten(query.class, query.location)
            && self.context.fire("load-forward.overwritten_store")
        {
            self.removed[earlier.index()] = true;
        }
        let version = self
            .history
            .store(self.time, inst, query.class, query.location);
        self.record(Query { version, ..query }, value, None);
    }

    /// An earlier store to `location` in this block that nothing can have seen.
    fn overwritten(&self, class: Class, location: Location) -> Option<Inst> {
        let mut seen = self
            .observed
            .everything
            .max(self.observed.buckets[usize::from(class.bucket())]);
        // The collector may find its way by shapes, counts and raw memory. An older reference in
        // a field only keeps an object alive a little longer.
        if location.kind == Kind::Raw || location.field.ty != Type::Tagged {
            seen = seen.max(self.observed.by_collector);
        }
        let mut version = self.history.current(class);
        for _ in 0..STORE_STEPS {
            match *self.history.event(version) {
                (
                    time,
                    Event::Store {
                        inst,
                        location: written,
                        ..
                    },
                ) if time > seen && written == location => return Some(inst),
                (
                    time,
                    Event::Store {
                        before_in_class, ..
                    },
                ) if time > seen => version = before_in_class,
                _ => break,
            }
        }
        None
    }

    /// Notes the loaded values that `condition` being `truth` shows to be constant.
    fn learn(&mut self, condition: Value, truth: bool) {
        for (test, truth) in self.function.implied_by(condition, truth) {
            let Some(data) = self.function.producer(test) else {
                continue;
            };
            if !matches!(
                (data.op, truth),
                (Op::Compare(Cond::Eq) | Op::Same, true) | (Op::Compare(Cond::Ne), false)
            ) {
                continue;
            }
            for (loaded, constant) in [(data.args[0], data.args[1]), (data.args[1], data.args[0])] {
                // Equal doubles can differ in sign.
                let is_exact = self
                    .function
                    .as_const(constant)
                    .is_some_and(|constant| !constant.ty().is_float());
                if let Some(access) = self.access_of[loaded.index()].filter(|_| is_exact) {
                    let query = Query {
                        time: self.time,
                        ..self.accesses[access as usize].query
                    };
                    self.record(query, constant, None);
                }
            }
        }
    }

    /// Asks again for the loads that needed a back edge, and for those that depend on them.
    fn retry(&mut self) {
        let is_early = |access: &Access| matches!(access.load, Some((_, Failure::TooEarly)));
        let Some(first) = self.accesses.iter().position(is_early) else {
            return;
        };
        for access in std::mem::take(&mut self.accesses).into_iter().skip(first) {
            let query = Query {
                location: access.query.location.normalized(self.function),
                ..access.query
            };
            let is_renamed = query.location != access.query.location;
            if let Some((inst, _)) = access.load.filter(|_| is_renamed || is_early(&access)) {
                // A load that fails again simply stays.
                let _ = self.forward(inst, query);
            }
            if is_renamed {
                self.history.record(
                    query.version,
                    query.location,
                    access.value,
                    query.time + 1..access.scope_end,
                );
            }
        }
    }
}
