//! Copies of compiled frames that outlive their native stack.
//!
//! A copy has the words of each activation, with the links between frames and between activations
//! pointing into the copy. So it is walked, traced and inspected as a suspended stack is, and making
//! it decodes nothing.

use crate::platform::CALL_PUSHES_RETURN_ADDRESS;
use crate::{NativeStack, Runtime};
use smallvec::SmallVec;
use std::mem::MaybeUninit;

const WORD: usize = size_of::<usize>();
/// The words of a [`NativeStack`], and also of a frame record.
const RECORD: usize = 2;
/// How many words below its start a walk reads.
const BELOW_START: usize = if CALL_PUSHES_RETURN_ADDRESS {
    1
} else {
    RECORD
};

/// The addresses that bound the frames of one activation.
pub(super) struct Extent {
    /// A thunk's frame record puts this inside the newest frame.
    pub walk_start: usize,
    /// That of the newest frame.
    pub stack_pointer: usize,
    /// Frame pointers.
    pub newest_frame: usize,
    pub oldest_frame: usize,
}

impl Extent {
    fn start(&self) -> usize {
        self.stack_pointer.min(self.walk_start - BELOW_START * WORD)
    }

    fn words(&self) -> usize {
        (self.oldest_frame - self.start()) / WORD + RECORD
    }

    /// Copies the frames to `target`, makes them point to each other there, and gives their walk's start.
    ///
    /// # Safety
    /// They are on their stack, and `target` has room for their [words](Self::words).
    unsafe fn copy_to(&self, target: *mut usize) -> usize {
        let moved = |address: usize| address - self.start() + target as usize;
        // SAFETY: each link is the first word of a frame record in the copy. The oldest is not followed.
        unsafe {
            target.copy_from_nonoverlapping(self.start() as *const usize, self.words());
            let mut frame = moved(self.newest_frame);
            if !CALL_PUSHES_RETURN_ADDRESS {
                (moved(self.walk_start) as *mut usize)
                    .sub(RECORD)
                    .write(frame);
            }
            while frame != moved(self.oldest_frame) {
                let link = frame as *mut usize;
                frame = moved(link.read());
                link.write(frame);
            }
        }
        moved(self.walk_start)
    }
}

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
        let extents: SmallVec<[Option<Extent>; 2]> = activations.map(|it| it.extent()).collect();
        let frame_words: usize = extents.iter().flatten().map(Extent::words).sum();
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
                    copy.walk_start = extent.copy_to(free);
                    free = free.add(extent.words());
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
