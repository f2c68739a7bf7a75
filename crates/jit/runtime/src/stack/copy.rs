//! Copies of compiled frames that outlive their native stack.
//!
//! A copy has the words of each activation, with the links between frames and between activations
//! pointing into the copy. So it is walked, traced and inspected as a suspended stack is, and making
//! it decodes nothing.

use crate::platform::CALL_PUSHES_RETURN_ADDRESS;
use crate::{NativeStack, Runtime};
use smallvec::SmallVec;
use std::mem::MaybeUninit;
use std::ops::Range;

const WORD: usize = size_of::<usize>();
/// The words of a [`NativeStack`], and also of a frame record.
const RECORD: usize = 2;
/// How many words below its start a walk reads.
const BELOW_START: usize = if CALL_PUSHES_RETURN_ADDRESS {
    1
} else {
    RECORD
};

/// The compiled frames of a stack as they once were, for a debugger to look at after an error has
/// unwound them. They never run, but their code is not freed while this exists.
///
/// The client traces it as a suspended stack. A frame that was not [open](crate::Frame::open) when it
/// was copied builds its removed objects apart from the original.
#[derive(Debug)]
pub struct StackCopy<P> {
    runtime: Runtime<P>,
    stack: NativeStack,
    /// Only its capacity is used, and only through the addresses in `stack`.
    memory: Vec<MaybeUninit<usize>>,
}

impl<P> Runtime<P> {
    /// Copies the compiled frames of `stack`.
    ///
    /// # Safety
    /// As [`CodeSpace::activations`](crate::CodeSpace::activations).
    pub unsafe fn copy_stack(&self, stack: NativeStack) -> StackCopy<P> {
        // SAFETY: the caller makes the same promise.
        let activations = unsafe { self.space().activations(stack) };
        let extents: SmallVec<[Option<Range<usize>>; 2]> =
            activations.map(|it| it.extent()).collect();
        let words_of = |extent: &Range<usize>| BELOW_START + extent.len() / WORD + RECORD;
        let frame_words: usize = extents.iter().flatten().map(words_of).sum();
        let mut memory =
            Vec::<MaybeUninit<usize>>::with_capacity(frame_words + RECORD * extents.len());

        let mut free = memory.as_mut_ptr().cast::<usize>();
        let mut copy = NativeStack::default();
        for extent in extents.iter().rev() {
            // SAFETY: there is room for a record and for the words of each activation, and the caller
            // vouches for the frames.
            unsafe {
                free.cast::<NativeStack>().write(copy);
                copy = NativeStack::from_words([0, free as usize]);
                free = free.add(RECORD);
                if let Some(extent) = extent {
                    let first = (extent.start as *const usize).sub(BELOW_START);
                    free.copy_from_nonoverlapping(first, words_of(extent));
                    copy.walk_start = free.add(BELOW_START) as usize;
                    self.relink(copy, extent);
                    free = free.add(words_of(extent));
                }
            }
        }
        // SAFETY: the copy is complete.
        unsafe { self.stacks().adopt(copy) };
        StackCopy {
            runtime: self.clone(),
            stack: copy,
            memory,
        }
    }

    /// Makes the frames of the newest activation of `copy` point to each other.
    ///
    /// # Safety
    /// They have just been copied from `extent`, and the activation has a frame.
    unsafe fn relink(&self, copy: NativeStack, extent: &Range<usize>) {
        let moved = |address: usize| address - extent.start + copy.walk_start;
        // SAFETY: each link is the first word of a frame record in the copy. The oldest is not followed.
        unsafe {
            if !CALL_PUSHES_RETURN_ADDRESS {
                let link = (copy.walk_start as *mut usize).sub(RECORD);
                link.write(moved(link.read()));
            }
            let activation = self.space().activations(copy).next();
            let newest = activation.and_then(|it| it.newest_frame_pointer());
            let mut frame_pointer = newest.expect("the activation has a frame");
            while frame_pointer != moved(extent.end) {
                let link = frame_pointer as *mut usize;
                frame_pointer = moved(link.read());
                link.write(frame_pointer);
            }
        }
    }
}

impl<P> StackCopy<P> {
    /// The stack to walk, for as long as this exists.
    pub fn stack(&self) -> NativeStack {
        self.stack
    }

    /// The memory that it takes.
    pub fn size_in_bytes(&self) -> usize {
        self.memory.capacity() * WORD
    }
}

impl<P> Drop for StackCopy<P> {
    fn drop(&mut self) {
        // SAFETY: the frames are still in `memory`, and their calls never return.
        unsafe { self.runtime.stacks().abandon(self.stack) };
    }
}
