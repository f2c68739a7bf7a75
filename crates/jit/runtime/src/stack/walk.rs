//! Walking the compiled frames of a native stack.

use crate::code::metadata::{FORCED, Home, Recorded, Safepoint};
use crate::platform::CALL_PUSHES_RETURN_ADDRESS;
use crate::{Code, CodeSpace, NativeStack, TaggedBits};
use scuttle_deopt::{ExitId, InlinedFrame, Translation};

/// The compiled frames above one [`Entry::call`](crate::Entry::call).
#[derive(Clone, Copy, Debug)]
pub struct Activation<'a> {
    space: &'a CodeSpace,
    walk_start: usize,
}

/// One call of a compiled function, stopped in a call of its own that may collect.
#[derive(Clone, Debug)]
pub struct Frame {
    code: Code,
    return_address: usize,
    frame_pointer: usize,
}

impl CodeSpace {
    /// The activations on `stack`, newest first.
    ///
    /// # Safety
    /// `stack` is what [`StackState`](crate::StackState) gave for a stack that runs code of this
    /// space, and each of its activations is in a call that may collect. None of those calls
    /// returns while the activations or their frames are in use.
    pub unsafe fn activations(&self, stack: NativeStack) -> impl Iterator<Item = Activation<'_>> {
        let mut next = stack;
        std::iter::from_fn(move || {
            let stack = (next.outer != 0).then_some(next)?;
            // SAFETY: `outer` is a local of an `Entry::call` that has not returned.
            next = unsafe { *(stack.outer as *const NativeStack) };
            Some(Activation {
                space: self,
                walk_start: stack.walk_start,
            })
        })
    }
}

impl<'a> Activation<'a> {
    /// The frames, newest first.
    ///
    /// # Panics
    /// If a frame's code has been freed.
    pub fn frames(self) -> impl Iterator<Item = Frame> + use<'a> {
        let space = self.space;
        let all = std::iter::successors(self.newest(), move |callee| {
            // SAFETY: every compiled frame starts with its caller's frame pointer and the address
            // that it returns to.
            let [frame_pointer, return_address] =
                unsafe { *(callee.frame_pointer as *const [usize; 2]) };
            let code = if callee.code.contains(return_address) {
                Some(callee.code.clone())
            } else {
                space.code_at(return_address)
            };
            assert!(
                code.is_some() || space.is_entry(return_address),
                "code was freed while it was on the stack"
            );
            Some(Frame {
                code: code?,
                return_address,
                frame_pointer,
            })
        });
        all.filter(|frame| !frame.code.metadata().is_callback)
    }

    fn newest(self) -> Option<Frame> {
        let top = (self.walk_start != 0).then_some(self.walk_start as *const usize)?;
        // SAFETY: the frame is in a call, which left the return address just below the start.
        let return_address = unsafe { *top.sub(1) };
        let code = self.space.code_at(return_address);
        let code = code.expect("the newest frame is in a call that may collect");
        let frame_pointer = if CALL_PUSHES_RETURN_ADDRESS {
            self.walk_start + code.metadata().frame_bytes as usize
        } else {
            // SAFETY: a thunk wrote the return address as the second word of a frame record.
            unsafe { *top.sub(2) }
        };
        Some(Frame {
            frame_pointer,
            code,
            return_address,
        })
    }
}

impl Frame {
    /// The code that it runs.
    pub fn code(&self) -> &Code {
        &self.code
    }

    /// The source functions that it is running, innermost first.
    pub fn positions(&self) -> impl Iterator<Item = InlinedFrame> {
        let intervals = self.code.intervals();
        let origin = match self.safepoint() {
            Safepoint::Exit => Some(self.decode(self.exit().0).origin()),
            Safepoint::Call { .. } => intervals.origin_at(self.return_offset() - 1),
        };
        intervals.frames_of(origin.expect("the return address is in the code"))
    }

    /// The values that its call [observes](scuttle_ir::Call::observed), in order.
    pub fn observed(&self) -> impl ExactSizeIterator<Item = TaggedBits> {
        let metadata = self.code.metadata();
        let [_, recorded] = self.recorded();
        recorded.iter().map(|&value| match value {
            Recorded::Home(home) => self.read(home, metadata.width.words()),
            Recorded::Constant(index) => metadata.cells.constants()[index as usize].get(),
        })
    }

    /// The roots of its call, and the values that the call observes.
    pub(super) fn recorded(&self) -> [&[Recorded]; 2] {
        let Safepoint::Call {
            start,
            roots,
            observed,
            ..
        } = self.safepoint()
        else {
            return [&[], &[]];
        };
        let recorded = &self.code.metadata().recorded[start as usize..];
        let (roots, rest) = recorded.split_at(roots as usize);
        [roots, &rest[..observed.into()]]
    }

    pub(super) fn safepoint(&self) -> Safepoint {
        self.code.metadata().safepoint(self.return_offset())
    }

    pub(super) fn decode(&self, exit: ExitId) -> Translation {
        let decoded = self.code().table().decode(exit);
        decoded.expect("the code's own table is sound")
    }

    /// The exit that the frame is taking, and whether it was forced.
    pub(super) fn exit(&self) -> (ExitId, bool) {
        let number = self.read(Home::EXIT, 1)[0] as u32;
        (ExitId(number & !FORCED), number & FORCED != 0)
    }

    /// One or two words from `home` on.
    pub(super) fn read(&self, home: Home, words: usize) -> [u64; 2] {
        let metadata = self.code.metadata();
        let end = metadata.homes_offset as usize + 8 * (home.0 as usize + words);
        assert!(end <= metadata.frame_bytes as usize, "no such home");
        std::array::from_fn(|at| match at < words {
            // SAFETY: the word is in this frame, which is still on its stack.
            true => unsafe { *self.home(home).add(at) },
            false => 0,
        })
    }

    fn return_offset(&self) -> u32 {
        (self.return_address - self.code.address()) as u32
    }

    pub(super) fn home(&self, home: Home) -> *mut u64 {
        let metadata = self.code.metadata();
        let stack_pointer = self.frame_pointer - metadata.frame_bytes as usize;
        (stack_pointer + metadata.homes_offset as usize + 8 * home.0 as usize) as *mut u64
    }
}
