//! Near misses: code that invites a rewrite which one detail makes wrong. Free mixing of
//! statements lines those details up too seldom.

use super::{
    Generator, Kind,
    objects::{LOOSE, RECORD_SHAPES},
};
use crate::model::ClientOp;
use scuttle_ir::{BinaryOp, Cond, Field, Region, Type, Value};

impl Generator<'_> {
    /// A record that no pass can remove or see into.
    fn real_record(&mut self) -> Value {
        let record = self.target();
        self.client_value(ClientOp::Opaque, &[record])
    }

    /// Makes `value` matter, without a frame state having to hold it.
    pub(super) fn show(&mut self, value: Value) {
        self.client(ClientOp::Emit, &[value]);
        self.after_effect();
    }

    /// Reads and writes one field as several types.
    pub(super) fn pun(&mut self) {
        let record = if self.rng.bool() {
            self.real_record()
        } else {
            self.record()
        };
        let types =
            [(); 2].map(|()| self.pick(&[Type::I8, Type::I16, Type::I32, Type::I64, Type::I32x4]));
        let [first, second] = types.map(|ty| Field::new(7, ty, Region::new(0)));
        for field in [first, second, first]
            .into_iter()
            .take(self.rng.usize(2..4))
        {
            let value = self.scalar(field.ty, 0);
            self.b.store(field, record, value);
        }
        let loaded = [first, second].map(|field| self.b.load(field, record));
        loaded.into_iter().for_each(|value| self.show(value));
    }

    /// Stores a young value in one of two objects, of which one may be new, with nothing that may
    /// collect in between.
    pub(super) fn store_after_merge(&mut self) {
        let (condition, value, other) = (self.condition(), self.any(), self.target());
        let allocation = self.allocation(RECORD_SHAPES[0]);
        let mut choices = [self.b.alloc(allocation), other];
        self.rng.shuffle(&mut choices);
        let chosen = if self.chance(25) {
            self.b.select(condition, choices[0], choices[1])
        } else {
            let (at, outer, mut arms) = (
                self.declare(Kind::Any, other),
                self.scope.clone(),
                Vec::new(),
            );
            for (arm, choice) in self.branch(condition).into_iter().zip(choices) {
                self.enter(arm);
                self.set(at, choice);
                arms.extend(self.close());
            }
            self.merge(outer, arms);
            self.scope.variables[at].value
        };
        self.b.store(LOOSE[0], chosen, value);
        self.show(chosen);
    }

    /// A load, or work on one, whose only use is beyond a region that may write its field.
    pub(super) fn use_late(&mut self) {
        let (record, (field, kind)) = (self.real_record(), self.field());
        let mut held = self.b.load(field, record);
        if matches!(kind, Kind::Raw(_)) && self.rng.bool() {
            held = self.arithmetic(held, held);
        }
        let write = |generator: &mut Self| {
            let (field, kind) = if generator.chance(60) {
                (field, kind)
            } else {
                generator.field()
            };
            let value = generator.value(kind);
            generator.b.store(field, record, value);
            generator.after_effect();
        };
        match self.rng.u8(..4) {
            0 => self.sometimes(write),
            1 => self.statements(2),
            shape => {
                let (start, limit) = (self.b.i64(0), self.b.i64(2));
                self.repeat(start, limit, 1, |generator, _| match shape {
                    2 => write(generator),
                    _ => generator.sometimes(write),
                });
            }
        }
        match self.reachable {
            true if self.rng.bool() => self.show(held),
            true => self.sometimes(|generator| generator.show(held)),
            false => {}
        }
    }

    pub(super) fn sometimes(&mut self, body: impl FnOnce(&mut Self)) {
        let (condition, outer) = (self.condition(), self.scope.clone());
        let [yes, no] = self.branch(condition);
        self.enter(yes);
        body(self);
        let arms = self.close().into_iter().chain([no]).collect();
        self.merge(outer, arms);
    }

    /// Two comparisons of numbers so close that they are often on the boundary of the first.
    pub(super) fn compare_at_boundary(&mut self) {
        let [a, b] = [true, self.rng.bool()].map(|varies| {
            let (int, mask, bias) = (self.scalar(Type::I64, 0), self.b.i64(3), self.b.i64(1));
            let small = self.b.binary(BinaryOp::And, int, mask);
            if varies {
                self.b.binary(BinaryOp::Sub, small, bias)
            } else {
                bias
            }
        });
        let compare = |generator: &mut Self, step: i64| {
            let offset = generator.b.i64(step);
            let b = if step == 0 {
                b
            } else {
                generator.b.binary(BinaryOp::Add, b, offset)
            };
            let (cond, [a, b]) = (generator.pick(Cond::ALL), generator.pick(&[[a, b], [b, a]]));
            generator.b.compare(cond, a, b)
        };
        let (first, outer, mut arms) = (compare(self, 0), self.scope.clone(), Vec::new());
        for arm in self.branch(first) {
            self.enter(arm);
            let step = self.pick(&[0, 0, 1, -1]);
            let second = compare(self, step);
            self.show(second);
            arms.extend(self.close());
        }
        self.merge(outer, arms);
    }
}
