//! The toolkit's words in the client's context.

use std::cell::Cell;

/// How many arguments a slow path can pass.
pub const SLOW_ARGUMENTS: usize = 5;

/// What compiled code keeps in the client's context, at the offset that its `Abi`
/// gives. All zeros is the default.
#[derive(Debug, Default)]
#[repr(C)]
pub struct StackState {
    pub(crate) stack: Cell<NativeStack>,
    countdown: Cell<u64>,
    arguments: Cell<[u64; SLOW_ARGUMENTS]>,
}

/// The compiled frames on one native stack. The default has none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[repr(C)]
pub struct NativeStack {
    /// Where a walk starts, or zero: just above the newest frame's return address. See
    /// [`platform`](crate::platform).
    pub(crate) walk_start: usize,
    /// The address of the `NativeStack` that the newest entry saved, or zero.
    pub(crate) outer: usize,
}

impl NativeStack {
    /// The stack as plain words, for a client that keeps it where this type cannot be named.
    #[inline]
    pub const fn words(self) -> [usize; 2] {
        [self.walk_start, self.outer]
    }

    /// The inverse of [`words`](Self::words). Zeros give the default.
    #[inline]
    pub const fn from_words([walk_start, outer]: [usize; 2]) -> Self {
        Self { walk_start, outer }
    }
}

impl StackState {
    /// The running stack, to be walked.
    #[inline]
    pub fn current(&self) -> NativeStack {
        self.stack.get()
    }

    /// Notes that the client goes on in `stack`, and gives the one that it leaves.
    #[inline]
    pub(crate) fn switch_to(&self, stack: NativeStack) -> NativeStack {
        self.stack.replace(stack)
    }

    /// Makes the `count`-th guard or poll from here fail, counting from 1, in code compiled with
    /// `Forcing::Countdown`. Zero makes none fail. It happens once.
    pub fn force_exit_at(&self, count: u64) {
        self.countdown.set(count);
    }
}

/// Where the parts of a [`StackState`] are.
pub mod offsets {
    use super::{NativeStack, StackState};
    use std::mem::offset_of;

    /// Where a walk of the running stack starts.
    pub const WALK_START: i32 =
        (offset_of!(StackState, stack) + offset_of!(NativeStack, walk_start)) as i32;
    /// The count that [`StackState::force_exit_at`] sets.
    pub const COUNTDOWN: i32 = offset_of!(StackState, countdown) as i32;
    /// The arguments of a slow path, and then its results.
    pub const ARGUMENTS: i32 = offset_of!(StackState, arguments) as i32;
}
