//! Tagged values, and a copying collector for pairs.

use crate::vm::Vm;

/// An integer has its low bit set, and a pair is an address, with both low bits clear.
#[derive(Clone, Copy, PartialEq)]
#[repr(transparent)]
pub struct Value(pub u64);

impl Value {
    /// In a pair whose parts have yet to be stored.
    pub const EMPTY: Self = Self(0b010);
    /// In part 0 of a pair that has been copied. Part 1 is the copy.
    const MOVED: Self = Self(0b110);

    pub fn int(n: i32) -> Self {
        Self((n as u64) << 1 | 1)
    }

    pub fn is_pair(self) -> bool {
        self.0 & 3 == 0
    }

    pub fn number(self) -> i32 {
        (self.0 >> 1) as i32 * i32::from(!self.is_pair())
    }
}

impl From<u64> for Value {
    fn from(bits: u64) -> Self {
        Self(bits)
    }
}

impl From<Value> for u64 {
    fn from(value: Value) -> Self {
        value.0
    }
}

#[derive(Default)]
pub struct Heap {
    /// Compiled code allocates by moving `top` towards `limit`.
    pub top: usize,
    pub limit: usize,
    pub collections: usize,
    space: Vec<[Value; 2]>,
}

impl Heap {
    /// Panics on a stale reference, which is what a missed root leaves behind.
    pub fn parts(&mut self, pair: Value) -> &mut [Value; 2] {
        let index = (pair.0 as usize - self.space.as_ptr() as usize) / 16;
        &mut self.space[index]
    }

    fn bump(&mut self, bytes: usize) -> Value {
        self.top += bytes;
        Value((self.top - bytes) as u64)
    }

    /// What `value` is in `to`, where it is copied if it is a pair that has not been yet.
    fn forward(&mut self, value: Value, to: &mut Self) -> Value {
        if !value.is_pair() || to.space.as_ptr_range().contains(&(value.0 as *const _)) {
            return value;
        }
        let old = self.parts(value);
        if old[0] != Value::MOVED {
            let copy = to.bump(16);
            *to.parts(copy) = std::mem::replace(old, [Value::MOVED, copy]);
        }
        old[1]
    }
}

impl Vm {
    /// The first of `bytes` of empty pairs.
    pub fn make_room(&mut self, bytes: usize) -> Value {
        if self.heap.top + bytes > self.heap.limit {
            // There is little to spare, so that collections are frequent.
            self.collect(bytes + 1024);
        }
        self.heap.bump(bytes)
    }

    fn collect(&mut self, room: usize) {
        let mut from = std::mem::take(&mut self.heap);
        let (to, used) = (
            &mut self.heap,
            from.top.saturating_sub(from.space.as_ptr() as usize),
        );
        to.space = vec![[Value::EMPTY; 2]; (used + room) / 16];
        to.top = to.space.as_ptr() as usize;

        for root in &mut self.stack {
            *root = from.forward(*root, to);
        }
        self.jit.visit_roots(|root| from.forward(root, to));
        // Copies are added ahead of this scan, and what lies beyond them is empty.
        for index in 0..to.space.len() {
            to.space[index] = to.space[index].map(|part| from.forward(part, to));
        }
        (to.limit, to.collections) = (to.top + room, from.collections + 1);
    }
}
