//! The values that earlier instructions have computed.

use rustc_hash::FxHashMap;
use scuttle_ir::{Block, Cond, Effects, Op, Value, emit::Scope};

/// A computation whose result depends on its operands alone: a code for the operation, and up to
/// three operands.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Key(u128);

/// The number of a computation.
#[derive(Clone, Copy)]
pub(crate) struct Number(u32);

/// The latest result of each computation. It serves wherever its block dominates.
#[derive(Default)]
pub(crate) struct Numbering {
    numbers: FxHashMap<Key, Number>,
    results: Vec<Option<(Value, Block)>>,
    /// A code for each pure call and client operation.
    foreign: FxHashMap<Op, u32>,
}

impl Numbering {
    pub fn reserve(&mut self, computations: usize) {
        self.numbers.reserve(computations);
        self.results.reserve(computations);
    }

    /// The key of `op` on `args`, unless it can give different results each time.
    #[inline(always)]
    fn key(&mut self, op: &Op, args: &[Value]) -> Option<Key> {
        let (family, member, commutes) = match *op {
            Op::Binary(binary) => (0, binary as u32, binary.commutes()),
            Op::Checked(binary, _) => (1, binary as u32, binary.commutes()),
            Op::Compare(cond) => (2, cond as u32, matches!(cond, Cond::Eq | Cond::Ne)),
            Op::Same => (3, 0, true),
            Op::Unary(unary) => (4, unary as u32, false),
            Op::Convert(conversion, to) => (5, (conversion as u32) << 8 | to as u32, false),
            Op::Select => (6, 0, false),
            Op::Splat(ty) => (7, ty as u32, false),
            Op::ExtractLane(lane) => (8, lane.into(), false),
            Op::InsertLane(lane) => (9, lane.into(), false),
            Op::Box => (10, 0, false),
            Op::Unbox(ty) => (11, ty as u32, false),
            Op::IsBox(ty) => (12, ty as u32, false),
            Op::IsObject => (13, 0, false),
            Op::Length => (14, 0, false),
            Op::ShapeOf { stable: true } => (15, 0, false),
            Op::Context => (16, 0, false),
            Op::Offset => (17, 0, false),
            Op::Call(_) | Op::Client(..) if op.effects() == Effects::NONE && args.len() <= 3 => {
                let next = self.foreign.len() as u32;
                (18, *self.foreign.entry(*op).or_insert(next), false)
            }
            _ => return None,
        };
        let arg = |at: usize| u128::from(args.get(at).map_or(u32::MAX, |arg| arg.as_u32()));
        let (a, b) = (arg(0), arg(1));
        let (a, b) = if commutes && a > b { (b, a) } else { (a, b) };
        Some(Key(u128::from(member << 5 | family) << 96
            | arg(2) << 64
            | b << 32
            | a))
    }

    /// The number of `op` on `args`, unless it can give different results each time.
    #[inline(always)]
    pub fn number(&mut self, op: &Op, args: &[Value]) -> Option<Number> {
        let key = self.key(op, args)?;
        Some(*self.numbers.entry(key).or_insert_with(|| {
            self.results.push(None);
            Number(self.results.len() as u32 - 1)
        }))
    }

    /// The result of `op` on `args`, if it has been computed on every path to here.
    pub fn find(&mut self, scope: &Scope<'_>, op: &Op, args: &[Value]) -> Option<Value> {
        let key = self.key(op, args)?;
        self.result(scope, *self.numbers.get(&key)?)
    }

    #[inline(always)]
    pub fn result(&self, scope: &Scope<'_>, number: Number) -> Option<Value> {
        let (value, block) = self.results[number.0 as usize]?;
        scope.dominates(block, scope.block()).then_some(value)
    }

    /// Makes `value`, of the current block, the result of a computation.
    #[inline]
    pub fn define(&mut self, scope: &Scope<'_>, number: Number, value: Value) {
        self.results[number.0 as usize] = Some((value, scope.block()));
    }
}
