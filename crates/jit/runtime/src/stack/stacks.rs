//! Keeping track of a client's native stacks, so that all compiled frames can be found.

use crate::{Activation, CodeSpace, Frame, NativeStack, StackState};
use std::cell::{Cell, RefCell};

/// The native stacks that run the code of one space: the running one and the suspended ones.
#[derive(Debug)]
pub struct Stacks {
    space: CodeSpace,
    /// The one that was left last. It is kept apart because a client usually goes back to it.
    latest: Cell<NativeStack>,
    /// The others, if they have an activation.
    suspended: RefCell<rustc_hash::FxHashSet<NativeStack>>,
}

impl Stacks {
    /// No suspended stacks.
    pub fn new(space: CodeSpace) -> Self {
        Self {
            space,
            latest: Cell::default(),
            suspended: RefCell::default(),
        }
    }

    /// Notes that the client goes on in `next`, which is a new stack if it is the default. Gives
    /// the stack that is left, and remembers it.
    pub fn switch(&self, state: &StackState, next: NativeStack) -> NativeStack {
        self.discard(next);
        let left = state.switch_to(next);
        let earlier = self.latest.replace(left);
        if earlier.outer != 0 {
            self.suspended.borrow_mut().insert(earlier);
        }
        left
    }

    /// Forgets a suspended stack. Call it before the stack's memory is given up.
    pub fn discard(&self, stack: NativeStack) {
        if stack == self.latest.get() {
            self.latest.take();
        } else if stack.outer != 0 {
            self.suspended.borrow_mut().remove(&stack);
        }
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
        let mut stacks = vec![state.current(), self.latest.get()];
        stacks.extend(self.suspended.borrow().iter());
        // SAFETY: the caller vouches for each of them.
        stacks
            .into_iter()
            .flat_map(|stack| unsafe { self.frames(stack) })
    }
}
