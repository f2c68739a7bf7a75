//! The frames of a coroutine that an error has killed, which the `debug` library can still ask about.
//!
//! Interpreted frames simply stay on the dead coroutine's stack. An error takes compiled ones off the
//! native stack, with all that is above them, so if there are any, the stacks are copied first, word
//! for word. Few dead coroutines are ever asked about, so nothing is decoded until then.

use std::rc::Rc;

use scuttle_lua_heap::Tracer;

use crate::thread::{FrameKind, Thread};
use crate::{Compiler, Coroutine, NativeStack, SavedStack, Vm};

/// A coroutine's stacks as they were when the error was raised.
pub(crate) struct LastFrames {
    /// It has only slots, frames and the list of variables to close.
    thread: Thread,
    native: Option<Box<dyn SavedStack>>,
    compiler: Rc<dyn Compiler>,
    pub footprint: usize,
    /// Whether a debugger has set a variable, so that only the copy tells what is to be closed.
    has_changed: bool,
}

impl LastFrames {
    pub fn trace(&mut self, tracer: &mut Tracer) {
        self.thread.trace(tracer);
        // SAFETY: the machine is collecting, and the stack is this compiler's.
        unsafe { (self.compiler).trace_stack(Some(&self.stack()), tracer) };
    }

    fn stack(&self) -> NativeStack {
        self.native
            .as_ref()
            .map(|it| it.stack())
            .unwrap_or_default()
    }
}

impl Vm {
    /// Copies the running coroutine's frames, which an error is about to take off the native stack.
    pub(crate) fn save_frames(&mut self) {
        if self.thread.last_frames.is_some() {
            return;
        }
        let compiler = self.compiler.clone();
        let compiler = compiler.expect("only a compiler makes markers");
        // SAFETY: an error is being raised, so all compiled code is in calls that may collect.
        let native = unsafe { compiler.save_stack(&mut self.heap) };
        let thread = &mut self.thread;
        let frame = *thread.frame();
        let mut top = thread.top;
        if frame.kind == FrameKind::Lua {
            let (prototype, _) = thread.position_of(&frame);
            top = top.max(frame.base() + usize::from(prototype.function().frame_size));
            thread.make_room(top);
        }
        let copy = Thread {
            slots: thread.slots[..top].to_vec(),
            top,
            frames: thread.frames.clone(),
            to_close: thread.to_close.clone(),
            ..Thread::default()
        };
        thread.needs_counting = true;
        thread.last_frames = Some(Box::new(LastFrames {
            footprint: copy.footprint() + native.as_ref().map_or(0, |it| it.footprint()),
            thread: copy,
            native,
            compiler,
            has_changed: false,
        }));
    }

    /// The thread that has the levels of a coroutine.
    pub(crate) fn inspected(&self, coroutine: Option<Coroutine>) -> &Thread {
        self.last_frames_of(coroutine)
            .map_or_else(|| self.thread_of(coroutine), |last| &last.thread)
    }

    /// The same, for storing values in it or in its compiled frames.
    pub(crate) fn inspected_to_change(&mut self, coroutine: Option<Coroutine>) -> &mut Thread {
        let is_saved = self.last_frames_of(coroutine).is_some();
        let thread = self.thread_to_change(coroutine);
        if !is_saved {
            return thread;
        }
        &mut thread.last_frames.as_mut().expect("it has some").thread
    }

    /// The native stack that goes with that thread; none for the running one.
    pub(crate) fn inspected_stack(&self, coroutine: Option<Coroutine>) -> Option<NativeStack> {
        match self.last_frames_of(coroutine) {
            Some(last) => Some(last.stack()),
            None => self.native_stack_of(coroutine).copied(),
        }
    }

    pub(crate) fn note_change_of_last_frames(&mut self, coroutine: Option<Coroutine>) {
        if let Some(last) = &mut self.thread_to_change(coroutine).last_frames {
            last.has_changed = true;
        }
    }

    pub(crate) fn has_changed_last_frames(&self, coroutine: Option<Coroutine>) -> bool {
        self.last_frames_of(coroutine)
            .is_some_and(|it| it.has_changed)
    }

    fn last_frames_of(&self, coroutine: Option<Coroutine>) -> Option<&LastFrames> {
        let other = coroutine.filter(|&it| it != self.running)?;
        self.thread_of(Some(other)).last_frames.as_deref()
    }
}
