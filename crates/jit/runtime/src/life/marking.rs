//! Marking compiled frames so that they keep alive no more than interpreted ones would.

use crate::Frame;
use rustc_hash::FxHashMap;

/// The compiled frames that one marking collection has met, for a language in which finalizers or
/// weak references show when an object dies.
///
/// Code holds more than its variables: the constants that it was specialized on, and values that
/// passes have kept for later. Here those are weak, and a frame that loses one exits instead of
/// going on. The client must also stop calling code whose constants have died.
#[derive(Debug, Default)]
pub struct FrameMarking {
    /// Those that hold something weakly.
    frames: Vec<Frame>,
}

impl FrameMarking {
    /// Shows `mark` what `frame` keeps alive. That is all that it holds if it cannot be
    /// [inspected](crate::Runtime::inspect), and so cannot be made to exit.
    pub fn mark(&mut self, frame: Frame, mut mark: impl FnMut(&[u64])) {
        if !frame.visit_variables(&mut mark) {
            frame.visit_roots(|words| mark(words));
            frame.code().visit_constants(|words| mark(words));
        } else if !frame.must_exit() {
            self.frames.push(frame);
        }
    }

    /// In place of [`finish`](Self::finish), makes them all exit: for a collection that has changed
    /// objects in a way that code does not expect.
    pub fn exit_all(self) {
        for frame in self.frames {
            frame.request_exit();
        }
    }

    /// Makes the frames exit that hold something dead. Call it before anything is freed or moved.
    pub fn finish(self, mut is_alive: impl FnMut(&[u64]) -> bool) {
        let mut has_constants = FxHashMap::default();
        for frame in self.frames {
            let code = frame.code();
            let mut is_whole = *has_constants.entry(code.id()).or_insert_with(|| {
                let mut all = true;
                code.visit_constants(|words| all &= is_alive(words));
                all
            });
            frame.visit_roots(|words| is_whole &= is_alive(words));
            if !is_whole {
                frame.request_exit();
            }
        }
    }
}
