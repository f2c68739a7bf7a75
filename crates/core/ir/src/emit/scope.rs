//! The function so far, and what holds at the current instruction.

use super::{
    facts::{Facts, Known, KnownBits},
    flow::{Arrival, Flow, Time},
};
use crate::{
    BinaryOp, Block, Cond, Const, Function, Inst, Kinds, Op, PassContext, Shape, Type, UnaryOp,
    Value, ValueDef, pass::Analyses,
};
use cranelift_entity::SecondaryMap;

/// What a [reducer](super::Reducer) works on: the function so far, its dominators, and what the
/// guards and branches above the current instruction have proven.
///
/// Every answer errs on the safe side: a fact may be forgotten, and a dominator missed.
pub struct Scope<'c> {
    /// The function. The current block has only the instructions that have been kept so far.
    pub function: Function,
    /// What each rewrite asks for fuel.
    pub context: &'c mut PassContext,
    pub(super) flow: Flow,
    original: Option<&'c Analyses>,
    facts: Facts<Known>,
    /// The constant, or the box, that a value equals.
    equals: Facts<Value>,
    times: SecondaryMap<Inst, Time>,
    now: Time,
    booleans: [Value; 2],
}

/// Where things are.
impl<'c> Scope<'c> {
    pub(super) fn new(
        mut function: Function,
        context: &'c mut PassContext,
        original: Option<&'c Analyses>,
    ) -> Self {
        let booleans = [false, true].map(|truth| function.constant(Const::Bool(truth)));
        let flow = Flow::new(function.entry(), function.block_count());
        let mut times = SecondaryMap::with_default(Time::MAX);
        times.resize(function.inst_count());
        Self {
            now: flow.start(function.entry()),
            facts: Facts::new(function.value_count()),
            equals: Facts::new(function.value_count()),
            function,
            context,
            flow,
            original,
            times,
            booleans,
        }
    }

    /// During a [`rewrite`](super::rewrite()), the analyses of the graph as it was before.
    /// Only then do later blocks exist already, and may a reducer add or replace parameters.
    #[inline]
    pub fn original(&self) -> Option<&'c Analyses> {
        self.original
    }

    /// The current block.
    #[inline]
    pub fn block(&self) -> Block {
        self.flow.current()
    }

    /// The time of the last instruction that was kept, or of the start of the block.
    #[inline]
    pub fn now(&self) -> Time {
        self.now
    }

    /// When `block` was entered.
    #[inline]
    pub fn start(&self, block: Block) -> Time {
        self.flow.start(block)
    }

    /// When `value` was defined. Constants come before everything, and the result of an
    /// instruction that did not go through the emitter after everything.
    #[inline]
    pub fn birth(&self, value: Value) -> Time {
        match self.function.def(value) {
            ValueDef::Const(_) => 0,
            ValueDef::Param(block) => self.start(block),
            ValueDef::Result(inst) => self.times[inst],
            ValueDef::Alias(_) => Time::MAX,
        }
    }

    /// Whether `a` is known to dominate `b`. Both must have been entered.
    #[inline]
    pub fn dominates(&self, a: Block, b: Block) -> bool {
        self.flow.dominates(a, b)
    }

    /// The source and the index of each edge into `block` so far, latest first.
    #[inline]
    pub fn incoming(&self, block: Block) -> impl Iterator<Item = (Block, usize)> + Clone {
        self.flow.incoming(block)
    }

    /// The source and the index of the edge into `block`, if there is exactly one so far.
    #[inline]
    pub fn only_edge(&self, block: Block) -> Option<(Block, usize)> {
        let mut edges = self.incoming(block);
        let first = edges.next()?;
        edges.next().is_none().then_some(first)
    }

    /// Whether `block`, which has been entered, is known to get no further edge.
    #[inline]
    pub fn has_all_edges(&self, block: Block) -> bool {
        !self.flow.is_open(block)
    }

    /// Takes `inst`, which has no result, out of the current block again. The cost is its distance
    /// from the end.
    pub fn remove(&mut self, inst: Inst) {
        let block = self.block();
        let insts = &mut self.function[block].insts;
        if let Some(position) = insts.iter().rposition(|&other| other == inst) {
            insts.remove(position);
        }
    }

    /// The constant `truth`.
    #[inline]
    pub fn boolean(&self, truth: bool) -> Value {
        self.booleans[usize::from(truth)]
    }
}

/// What is known.
impl Scope<'_> {
    #[inline]
    fn known(&self, value: Value) -> Known {
        self.known_in(value, self.block())
    }

    #[inline(always)]
    fn known_in(&self, value: Value, block: Block) -> Known {
        let known = self.facts.get(&self.flow, value, block);
        known.unwrap_or_default()
    }

    /// The kinds that the tagged `value` can have here.
    #[inline]
    pub fn kinds(&self, value: Value) -> Kinds {
        self.known(value).kinds & Kinds::of(&self.function, value)
    }

    /// The constant, or the box, that `value` has been shown to equal here.
    #[inline(always)]
    pub fn equal(&self, value: Value) -> Option<Value> {
        self.equals.get(&self.flow, value, self.block())
    }

    /// As [`equal`](Self::equal), at the end of the finished `block`.
    #[inline]
    pub fn equal_at_end(&self, value: Value, block: Block) -> Option<Value> {
        self.equals.get(&self.flow, value, block)
    }

    /// The constant that `value` is, or has been shown to equal here.
    #[inline]
    pub fn constant(&self, value: Value) -> Option<Const> {
        self.function.as_const(self.equal(value).unwrap_or(value))
    }

    /// What `condition` is here, if that is known.
    pub fn decide(&self, condition: Value) -> Option<bool> {
        let (test, negated) = match self.function.producer(condition) {
            Some(data) if matches!(data.op, Op::Unary(UnaryOp::Not)) => (data.args[0], true),
            _ => (condition, false),
        };
        if let Some(Const::Bool(truth)) = self.constant(test) {
            return Some(truth != negated);
        }
        let data = self.function.producer(test)?;
        let tested = Kinds::tested_by(data.op)?;
        Some(self.kinds(data.args[0]).decide(tested)? != negated)
    }

    /// A shape that `object` has had, which [`Op::ShapeOf`] may give if it is `stable`.
    #[inline]
    pub fn stable_shape(&self, object: Value) -> Option<Shape> {
        self.shape_bits(object, self.block())
            .under(u32::MAX)
            .map(Shape)
    }

    #[inline]
    fn shape_bits(&self, object: Value, block: Block) -> KnownBits {
        match self.function.producer(object).map(|data| &data.op) {
            Some(Op::Alloc(made)) => KnownBits::all(made.shape.0),
            _ => self.known_in(object, block).bits,
        }
    }

    /// The bits of the `i32` `value` under `mask`, if all of them are known here.
    pub fn masked(&self, value: Value, mask: u32) -> Option<u32> {
        if let Some(data) = self.function.producer(value)
            && matches!(data.op, Op::ShapeOf { stable: true })
            && let Some(bits) = self.known(data.args[0]).bits.under(mask)
        {
            return Some(bits);
        }
        self.known(value).bits.under(mask)
    }

    /// Replaces a parameter of the current block by the `value` that every edge passes, which
    /// takes over what is known of it. Only for a [rewrite](Self::original).
    pub fn replace_param(&mut self, param: Value, value: Value) {
        let kinds = self.known(param).kinds;
        self.function.replace(param, value);
        self.narrow(value, kinds);
    }
}

/// Learning.
impl Scope<'_> {
    /// Makes `block` current, and learns what its edges show.
    pub(super) fn enter(&mut self, block: Block, dominator: Block, arrival: Arrival) {
        self.now += 1;
        let is_open = arrival != Arrival::Closed;
        self.flow.enter(block, dominator, self.now, is_open);
        if arrival == Arrival::Irreducible {
            return;
        }
        if let Some((source, index)) = self.only_edge(block) {
            self.learn_edge(source, index);
        }
        if arrival == Arrival::Closed {
            for position in 0..self.function[block].params.len() {
                self.join_arguments(block, position);
            }
        }
    }

    fn learn_edge(&mut self, source: Block, index: usize) {
        let terminator = &self.function[self.function.terminator(source)];
        match terminator.op {
            Op::Branch => self.learn(terminator.args[0], index == 0),
            Op::Switch if index + 1 < self.function[source].edges.len() => {
                let selector = terminator.args[0];
                let case = self.function.constant(Const::int(Type::I32, index as i64));
                self.equate(selector, case);
            }
            _ => {}
        }
    }

    /// Gives a tagged parameter the kinds and the shape that its arguments have in common.
    fn join_arguments(&mut self, block: Block, position: usize) {
        let param = self.function[block].params[position];
        if self.function.ty(param) != Type::Tagged {
            return;
        }
        let mut kinds = Kinds::NONE;
        let mut shape = None::<KnownBits>;
        for (source, index) in self.flow.incoming(block) {
            let arg = self.function[source].edges[index].args[position];
            let known = self.known_in(arg, source);
            kinds = kinds | known.kinds & Kinds::of(&self.function, arg);
            if kinds == Kinds::ANY {
                return;
            }
            if shape.is_none_or(|shape| shape.mask != 0) {
                let bits = self.shape_bits(arg, source);
                shape = Some(shape.map_or(bits, |shape| shape.either(bits)));
            }
        }
        self.facts.update(&self.flow, param, |known| {
            known.kinds = kinds;
            known.bits = shape.unwrap_or_default();
        });
    }

    /// Appends `inst` to the current block, and learns what its running shows.
    #[inline(always)]
    pub(super) fn append(&mut self, inst: Inst) {
        let block = self.block();
        self.now += 1;
        self.times[inst] = self.now;
        self.function[block].insts.push(inst);
        let data = &self.function[inst];
        match data.op {
            Op::Guard { expect, .. } => self.learn(data.args[0], expect),
            Op::Unbox(ty) => self.narrow(data.args[0], Kinds::box_of(ty)),
            Op::SetShape(shape) => self.learn_bits(data.args[0], KnownBits::all(shape.0)),
            Op::Select if self.function.ty(data.result()) == Type::Tagged => {
                let either = self.kinds(data.args[1]) | self.kinds(data.args[2]);
                self.narrow(data.result(), either);
            }
            _ => {}
        }
    }

    #[inline]
    fn narrow(&mut self, value: Value, kinds: Kinds) {
        if kinds != Kinds::ANY {
            let narrow = |known: &mut Known| known.kinds = known.kinds & kinds;
            self.facts.update(&self.flow, value, narrow);
        }
    }

    #[inline]
    fn learn(&mut self, condition: Value, truth: bool) {
        match self.function.producer(condition).map(|data| &data.op) {
            Some(Op::Unary(_) | Op::Binary(_)) => self.learn_compound(condition, truth),
            _ => self.learn_test(condition, truth),
        }
    }

    fn learn_compound(&mut self, condition: Value, truth: bool) {
        for (test, truth) in self.function.implied_by(condition, truth) {
            self.learn_test(test, truth);
        }
    }

    fn learn_test(&mut self, test: Value, truth: bool) {
        self.set_equal(test, self.boolean(truth));
        let function = &self.function;
        let Some(data) = function.producer(test) else {
            return;
        };
        match (data.op, &data.args[..]) {
            (Op::Same, &[a, b]) if truth => {
                let is_simple =
                    |value| function.as_const(value).is_some() || function.boxed(value).is_some();
                let both = self.kinds(a) & self.kinds(b);
                match (is_simple(a), is_simple(b)) {
                    (false, true) => self.set_equal(a, b),
                    (true, false) => self.set_equal(b, a),
                    _ => {}
                }
                for value in [a, b] {
                    if self.function.as_const(value).is_none() {
                        self.narrow(value, both);
                    }
                }
            }
            // Equal doubles can differ in sign.
            (Op::Compare(cond), &[a, b])
                if cond == if truth { Cond::Eq } else { Cond::Ne }
                    && !function.ty(a).is_float() =>
            {
                if function.as_const(b).is_some() {
                    self.equate(a, b);
                } else if function.as_const(a).is_some() {
                    self.equate(b, a);
                }
            }
            (op, &[tested]) => {
                if let Some(kinds) = Kinds::tested_by(op) {
                    self.narrow(tested, if truth { kinds } else { !kinds });
                }
            }
            _ => {}
        }
    }

    #[inline(always)]
    fn set_equal(&mut self, value: Value, simpler: Value) {
        if self.function.as_const(value).is_none() {
            self.equals.set(&self.flow, value, simpler);
        }
    }

    /// Notes that the scalar `value` is `constant`, and what that says of a shape.
    fn equate(&mut self, value: Value, constant: Value) {
        self.set_equal(value, constant);
        let function = &self.function;
        let Some((data, bits)) = function.producer(value).zip(function.as_int(constant)) else {
            return;
        };
        let bits = bits as u32;
        match (data.op, &data.args[..]) {
            (Op::ShapeOf { .. }, &[object]) => self.learn_bits(object, KnownBits::all(bits)),
            (Op::Binary(BinaryOp::And), &[whole, mask]) if function.ty(whole) == Type::I32 => {
                let Some(mask) = function.as_int(mask).map(|mask| mask as u32) else {
                    return;
                };
                if let Some(shape) = function.producer(whole)
                    && matches!(shape.op, Op::ShapeOf { .. })
                {
                    self.learn_bits(shape.args[0], KnownBits { mask, bits });
                }
                self.learn_bits(whole, KnownBits { mask, bits });
            }
            _ => {}
        }
    }

    /// Bits of two shapes must not be mixed, so new ones replace the old or are left out.
    fn learn_bits(&mut self, value: Value, bits: KnownBits) {
        self.facts.update(&self.flow, value, |known| {
            if bits.mask == u32::MAX || bits.mask & !known.bits.mask != 0 {
                known.bits = bits;
            }
        });
    }
}
