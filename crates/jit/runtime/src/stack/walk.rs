//! Walking the compiled frames of a native stack.

use super::copy::Extent;
use crate::code::metadata::{FORCED, Home, Recorded, Safepoint};
use crate::code::sites::CallSite;
use crate::platform::CALL_PUSHES_RETURN_ADDRESS;
use crate::{Code, CodeSpace, NativeStack, TaggedBits};
use scuttle_deopt::{ExitId, InlinedFrame, Translation};
use std::rc::Rc;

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
    pub(super) site: Rc<CallSite>,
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
        self.frames_from(self.newest())
    }

    /// The frames that are left after passing over as many as run at most `skipped` source functions
    /// together, which are taken off `skipped`. Code that is not `counted` runs none. That must be
    /// the same test each time.
    #[inline]
    pub(crate) fn frames_after(
        self,
        skipped: &mut usize,
        is_counted: &dyn Fn(&Code) -> bool,
    ) -> impl Iterator<Item = Frame> + use<'a> {
        let mut next = self.newest();
        // The return address of the frame before, which recursion repeats, and its functions.
        let mut last = (0, 0);
        while let Some(call) = next.filter(|_| *skipped != 0) {
            if call.return_address != last.0 {
                let known = self.space.functions_at(call.return_address);
                match known.or_else(|| Some(self.frame(call)?.count_functions(is_counted))) {
                    Some(functions) => last = (call.return_address, functions),
                    None => break,
                }
            }
            let Some(left) = skipped.checked_sub(last.1) else {
                break;
            };
            *skipped = left;
            // SAFETY: the frame has a count, so it is one of compiled code.
            next = Some(unsafe { Call::of_caller(call.frame_pointer) });
        }
        self.frames_from(next)
    }

    /// Where its frames are, if it has any.
    pub(super) fn extent(self) -> Option<Extent> {
        let newest = self.newest()?;
        let frame_bytes = self.frame(newest)?.code.metadata().frame_bytes;
        let mut oldest = newest;
        loop {
            // SAFETY: it is a frame of compiled code.
            let caller = unsafe { Call::of_caller(oldest.frame_pointer) };
            if caller.return_address != oldest.return_address
                && self.space.site_at(caller.return_address).is_none()
            {
                return Some(Extent {
                    walk_start: self.walk_start,
                    stack_pointer: newest.frame_pointer - frame_bytes as usize,
                    newest_frame: newest.frame_pointer,
                    oldest_frame: oldest.frame_pointer,
                });
            }
            oldest = caller;
        }
    }

    fn frames_from(self, next: Option<Call>) -> Frames<'a> {
        Frames {
            activation: self,
            next,
        }
    }

    /// The frame that has made `call`, unless that is the entry trampoline's.
    #[inline(always)]
    fn frame(self, call: Call) -> Option<Frame> {
        let site = self.space.site_at(call.return_address)?;
        Some(Frame {
            code: site.code.upgrade().expect("freed code has no sites"),
            site,
            frame_pointer: call.frame_pointer,
        })
    }

    #[inline]
    fn newest(self) -> Option<Call> {
        let top = (self.walk_start != 0).then_some(self.walk_start as *const usize)?;
        // SAFETY: the frame is in a call, which left the return address just below the start.
        let return_address = unsafe { *top.sub(1) };
        let frame_pointer = if CALL_PUSHES_RETURN_ADDRESS {
            let site = self.space.site_at(return_address);
            let code = site.and_then(|site| site.code.upgrade());
            let code = code.expect("the newest frame is in a call that may collect");
            self.walk_start + code.metadata().frame_bytes as usize
        } else {
            // SAFETY: a thunk wrote the return address as the second word of a frame record.
            unsafe { *top.sub(2) }
        };
        Some(Call {
            return_address,
            frame_pointer,
        })
    }
}

struct Frames<'a> {
    activation: Activation<'a>,
    next: Option<Call>,
}

impl Iterator for Frames<'_> {
    type Item = Frame;

    // A frame that is returned through memory costs as much again as finding it.
    #[inline(always)]
    fn next(&mut self) -> Option<Frame> {
        loop {
            let frame = self.activation.frame(self.next.take()?)?;
            // SAFETY: it is a frame of compiled code.
            self.next = Some(unsafe { Call::of_caller(frame.frame_pointer) });
            if !frame.code.metadata().is_callback {
                return Some(frame);
            }
        }
    }
}

/// A call in progress, made by compiled code or by an entry trampoline.
#[derive(Clone, Copy)]
struct Call {
    return_address: usize,
    /// That of the frame which has made it.
    frame_pointer: usize,
}

impl Call {
    /// # Safety
    /// `callee` is the frame pointer of a compiled frame that is on its stack.
    #[inline]
    unsafe fn of_caller(callee: usize) -> Self {
        // SAFETY: every compiled frame starts with its caller's frame pointer and the address that
        // it returns to.
        let [frame_pointer, return_address] = unsafe { *(callee as *const [usize; 2]) };
        Self {
            return_address,
            frame_pointer,
        }
    }
}

impl Frame {
    /// The code that it runs.
    #[inline]
    pub fn code(&self) -> &Code {
        &self.code
    }

    /// The source functions that it is running, innermost first.
    #[inline]
    pub fn positions(&self) -> impl Iterator<Item = InlinedFrame> {
        let intervals = self.code.intervals();
        let origin = match self.safepoint() {
            Safepoint::Exit => Some(self.decode(self.exit().0).origin()),
            Safepoint::Call { .. } => self.site.origin,
        };
        intervals.frames_of(origin.expect("the return address is in the code"))
    }

    #[cold]
    fn count_functions(&self, is_counted: &dyn Fn(&Code) -> bool) -> usize {
        let is_counted = !self.code.metadata().is_callback && is_counted(&self.code);
        let count = if is_counted {
            self.positions().count()
        } else {
            0
        };
        // Exits share the call of their handler.
        if !matches!(self.site.safepoint, Some(Safepoint::Exit)) {
            self.site.functions.set(Some(count));
        }
        count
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

    #[inline]
    pub(super) fn safepoint(&self) -> Safepoint {
        let found = self.site.safepoint;
        found.expect("the stack is walked only during calls that may collect")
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
    #[inline]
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

    #[inline]
    pub(super) fn home(&self, home: Home) -> *mut u64 {
        let metadata = self.code.metadata();
        let stack_pointer = self.frame_pointer - metadata.frame_bytes as usize;
        (stack_pointer + metadata.homes_offset as usize + 8 * home.0 as usize) as *mut u64
    }
}
