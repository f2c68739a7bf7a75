//! The values that dominating instructions have computed.

use rustc_hash::{FxBuildHasher, FxHashMap};
use scuttle_ir::{Cond, Effects, Op, Value};
use std::hash::BuildHasher;

/// A computation whose result depends on its operands alone: a code for the operation, and up to
/// three operands.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Key(u128);

struct Entry {
    key: Key,
    value: Value,
    bucket: u32,
    /// The entry that headed the bucket before this one, counted from 1.
    older: u32,
}

/// A chained hash table whose entries form a stack, so that leaving a block pops what it added
/// and a later entry hides an earlier one with the same key.
pub(crate) struct Numbering {
    heads: Vec<u32>,
    entries: Vec<Entry>,
    scopes: Vec<usize>,
    /// A number for each pure call and client operation.
    foreign: FxHashMap<Op, u32>,
}

impl Numbering {
    /// A table sized for a function of this many instructions.
    pub fn new(insts: usize) -> Self {
        Self {
            heads: vec![0; insts.next_power_of_two()],
            entries: Vec::with_capacity(insts / 2),
            scopes: Vec::new(),
            foreign: FxHashMap::default(),
        }
    }

    /// Starts a block that has `depth` ancestors.
    pub fn enter(&mut self, depth: usize) {
        if let Some(&kept) = self.scopes.get(depth) {
            for entry in self.entries.drain(kept..).rev() {
                self.heads[entry.bucket as usize] = entry.older;
            }
            self.scopes.truncate(depth);
        }
        self.scopes.push(self.entries.len());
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

    /// The known result of `op` on `args`. If there is none, `value` becomes it.
    pub fn find_or_insert(&mut self, op: &Op, args: &[Value], value: Value) -> Option<Value> {
        let key = self.key(op, args)?;
        let bucket = self.bucket(key);
        let mut link = self.heads[bucket];
        while let Some(entry) = link
            .checked_sub(1)
            .map(|index| &self.entries[index as usize])
        {
            if entry.key == key {
                return Some(entry.value);
            }
            link = entry.older;
        }
        self.push(bucket, key, value);
        None
    }

    /// Makes `value` the result of `op` on `args`, whatever was known before.
    pub fn insert(&mut self, op: Op, args: &[Value], value: Value) {
        if let Some(key) = self.key(&op, args) {
            self.push(self.bucket(key), key, value);
        }
    }

    fn bucket(&self, key: Key) -> usize {
        FxBuildHasher.hash_one(key) as usize & (self.heads.len() - 1)
    }

    fn push(&mut self, bucket: usize, key: Key, value: Value) {
        self.entries.push(Entry {
            key,
            value,
            bucket: bucket as u32,
            older: self.heads[bucket],
        });
        self.heads[bucket] = self.entries.len() as u32;
    }
}
