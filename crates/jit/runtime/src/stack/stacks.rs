//! Keeping track of a client's native stacks, so that all compiled frames can be found.

use crate::{Activation, CodeSpace, Frame, NativeStack, StackState};
use std::cell::{Cell, RefCell};

/// There are two to the power of this many entries for the stacks that were left lately.
const RECENT_BITS: u32 = 9;

/// The native stacks that run the code of one space: the running one and the suspended ones.
#[derive(Debug)]
pub struct Stacks {
    space: CodeSpace,
    /// The suspended stacks that have an activation, each at the hash of its address, so that a switch
    /// is a store or two. The default stands for none.
    recent: Box<[Cell<NativeStack>; 1 << RECENT_BITS]>,
    /// Those whose entry another has taken.
    suspended: RefCell<rustc_hash::FxHashSet<NativeStack>>,
}

impl Stacks {
    /// No suspended stacks.
    pub fn new(space: CodeSpace) -> Self {
        Self {
            space,
            recent: Box::new(std::array::from_fn(|_| Cell::default())),
            suspended: RefCell::default(),
        }
    }

    /// Notes that the client goes on in `next`, which is a new stack if it is the default. Gives
    /// the stack that is left, and remembers it.
    #[inline]
    pub fn switch(&self, state: &StackState, next: NativeStack) -> NativeStack {
        let left = state.switch_to(next);
        if next.outer != 0 {
            // No two stacks that exist at once have this address in common.
            if self.entry(next).get().outer != next.outer {
                return self.note_switch(next, left);
            }
            self.entry(next).take();
        }
        if left.outer != 0 {
            if self.entry(left).get().outer != 0 {
                return self.note_switch(NativeStack::default(), left);
            }
            self.entry(left).set(left);
        }
        left
    }

    /// What `switch` does when two stacks have one entry.
    #[cold]
    fn note_switch(&self, next: NativeStack, left: NativeStack) -> NativeStack {
        self.discard(next);
        if left.outer != 0 {
            let displaced = self.entry(left).replace(left);
            if displaced.outer != 0 {
                self.suspended.borrow_mut().insert(displaced);
            }
        }
        left
    }

    /// Counts a copy of a stack among the suspended ones.
    ///
    /// # Safety
    /// As [`CodeSpace::activations`].
    pub(super) unsafe fn adopt(&self, copy: NativeStack) {
        if self.space.count_open_frames(0) > 0 {
            // SAFETY: the caller makes the same promise.
            unsafe { self.frames(copy) }.for_each(|frame| frame.share_slots());
        }
        self.note_switch(NativeStack::default(), copy);
    }

    /// Forgets a suspended stack. Call it before the stack's memory is given up.
    pub fn discard(&self, stack: NativeStack) {
        if stack.outer == 0 {
            return;
        }
        if self.entry(stack).get() == stack {
            self.entry(stack).take();
        } else {
            self.suspended.borrow_mut().remove(&stack);
        }
    }

    #[inline]
    fn entry(&self, stack: NativeStack) -> &Cell<NativeStack> {
        // Fibonacci hashing spreads addresses that are evenly spaced.
        let hash = (stack.outer as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15);
        &self.recent[(hash >> (u64::BITS - RECENT_BITS)) as usize]
    }

    /// [Discards](Self::discard) a stack that will never go on, and frees the slots of its
    /// [open](Frame::open) frames.
    ///
    /// # Safety
    /// As [`CodeSpace::activations`].
    pub unsafe fn abandon(&self, stack: NativeStack) {
        if self.space.count_open_frames(0) > 0 {
            // SAFETY: the caller makes the same promise.
            unsafe { self.frames(stack) }.for_each(|frame| frame.release());
        }
        self.discard(stack);
    }

    /// The compiled frames of `stack`, newest first.
    ///
    /// # Safety
    /// As [`CodeSpace::activations`].
    pub unsafe fn frames(&self, stack: NativeStack) -> impl Iterator<Item = Frame> {
        // SAFETY: the caller makes the same promise.
        unsafe { self.space.activations(stack) }.flat_map(Activation::frames)
    }

    /// The compiled frames of the running stack, and then of each suspended one in no fixed order.
    ///
    /// # Safety
    /// As [`CodeSpace::activations`], for the stack of `state` and for each that has been
    /// [left](Self::switch) and not [discarded](Self::discard).
    pub unsafe fn all_frames(&self, state: &StackState) -> impl Iterator<Item = Frame> + use<'_> {
        let mut stacks = vec![state.current()];
        stacks.extend(self.recent.iter().map(Cell::get).filter(|it| it.outer != 0));
        stacks.extend(self.suspended.borrow().iter());
        // SAFETY: the caller vouches for each of them.
        stacks
            .into_iter()
            .flat_map(|stack| unsafe { self.frames(stack) })
    }
}
