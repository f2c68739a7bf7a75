//! The values that dominating instructions have computed.

use rustc_hash::FxBuildHasher;
use scuttle_ir::{Cond, Op, Reason, Value};
use std::hash::BuildHasher;

/// A computation whose result depends on its operands alone.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Key {
    op: Op,
    args: [u32; 3],
}

impl Key {
    /// The key of `op` on `args`, unless it can give different results each time.
    pub fn new(op: Op, args: &[Value]) -> Option<Self> {
        let (op, commutes) = match op {
            Op::Binary(binary) => (op, binary.commutes()),
            Op::Checked(binary, _) => (Op::Checked(binary, Reason(0)), binary.commutes()),
            Op::Compare(Cond::Eq | Cond::Ne) | Op::Same => (op, true),
            Op::Unary(_)
            | Op::Compare(_)
            | Op::Convert(..)
            | Op::Select
            | Op::Splat(_)
            | Op::ExtractLane(_)
            | Op::InsertLane(_)
            | Op::Box
            | Op::Unbox(_)
            | Op::IsBox(_)
            | Op::IsObject
            | Op::Length
            | Op::ShapeOf { stable: true }
            | Op::Context
            | Op::Offset => (op, false),
            Op::Call(_) | Op::Client(..)
                if op.effects() == scuttle_ir::Effects::NONE && args.len() <= 3 =>
            {
                (op, false)
            }
            _ => return None,
        };
        let mut key = Self {
            op,
            args: [u32::MAX; 3],
        };
        for (place, arg) in key.args.iter_mut().zip(args) {
            *place = arg.as_u32();
        }
        if commutes && key.args[0] > key.args[1] {
            key.args.swap(0, 1);
        }
        Some(key)
    }
}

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
}

impl Numbering {
    /// A table sized for a function of this many instructions.
    pub fn new(insts: usize) -> Self {
        Self {
            heads: vec![0; insts.next_power_of_two()],
            entries: Vec::with_capacity(insts / 2),
            scopes: Vec::new(),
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

    /// The value known for `key`. If there is none, `value` becomes it.
    pub fn find_or_insert(&mut self, key: Key, value: Value) -> Option<Value> {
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
        if let Some(key) = Key::new(op, args) {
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
