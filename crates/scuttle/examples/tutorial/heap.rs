//! Tagged values, and a copying collector for pairs.

use crate::vm::Vm;
use std::cell::{Cell, RefCell};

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
        if self.is_pair() {
            0
        } else {
            (self.0 >> 1) as i32
        }
    }
}

type Pair = [Cell<Value>; 2];
const PAIR_BYTES: usize = size_of::<Pair>();
/// The room that a collection leaves. It is small so that collections are frequent.
const SPARE_BYTES: usize = 64 * PAIR_BYTES;

#[derive(Default)]
pub struct Heap {
    /// Compiled code allocates by moving `top` towards `limit`.
    pub top: Cell<usize>,
    pub limit: Cell<usize>,
    pub collections: Cell<usize>,
    space: RefCell<Vec<Pair>>,
}

impl Heap {
    pub fn parts(&self, pair: Value) -> std::cell::Ref<'_, Pair> {
        std::cell::Ref::map(self.space.borrow(), |space| find(space, pair))
    }
}

/// Panics on a stale reference, which is what a missed root leaves behind.
fn find(space: &[Pair], pair: Value) -> &Pair {
    &space[(pair.0 as usize - space.as_ptr() as usize) / PAIR_BYTES]
}

impl Vm {
    pub fn allocate_pair(&self, roots: &mut [Value]) -> Value {
        Value(self.allocate(PAIR_BYTES, roots) as u64)
    }

    /// The address of `bytes` of empty pairs. A collection also updates `roots`.
    pub fn allocate(&self, bytes: usize, roots: &mut [Value]) -> usize {
        if self.heap.top.get() + bytes > self.heap.limit.get() {
            self.collect(bytes + SPARE_BYTES, roots);
        }
        self.heap.top.replace(self.heap.top.get() + bytes)
    }

    fn collect(&self, room: usize, roots: &mut [Value]) {
        let from = self.heap.space.take();
        let used = self.heap.top.get().saturating_sub(from.as_ptr() as usize);
        let empty = [Value::EMPTY; 2].map(Cell::new);
        let to = vec![empty; (used + room) / PAIR_BYTES];
        let (start, copied) = (to.as_ptr() as usize, Cell::new(0));
        let forward = |value: Value| {
            if !value.is_pair() {
                return value;
            }
            let old = find(&from, value);
            if old[0].get() != Value::MOVED {
                let at = copied.replace(copied.get() + 1);
                to[at][0].set(old[0].replace(Value::MOVED));
                to[at][1].set(old[1].replace(Value((start + at * PAIR_BYTES) as u64)));
            }
            old[1].get()
        };

        for root in self.stack.borrow_mut().iter_mut().chain(roots) {
            *root = forward(*root);
        }
        let runtime = &self.jit.runtime;
        // SAFETY: compiled code gets here only by an allocation, an exit or a call with all effects.
        let frames: Vec<_> = unsafe { runtime.stacks().all_frames(&self.state) }.collect();
        for frame in &frames {
            frame.visit_roots(|words| words[0] = forward(Value(words[0])).0);
        }
        runtime.free_retired(frames);
        for at in (0..).take_while(|&at| at < copied.get()) {
            to[at].iter().for_each(|part| part.update(forward));
        }

        self.heap.top.set(start + copied.get() * PAIR_BYTES);
        self.heap.limit.set(self.heap.top.get() + room);
        self.heap.collections.update(|count| count + 1);
        self.heap.space.replace(to);
    }
}
