//! Calling compiled code from Rust.

use crate::code::space::Placed;
use crate::{CodeSpace, MemoryError, NativeStack, StackState};

/// A trampoline that calls any compiled function of one signature. A back end makes it.
#[derive(Debug)]
pub struct Entry {
    placed: Placed,
    state_offset: i32,
    argument_words: usize,
    result_words: usize,
}

type Trampoline = unsafe extern "C" fn(*mut u8, usize, *const u64, *mut u64);

impl Entry {
    /// For a code generator: installs the trampoline `bytes` in `space`.
    ///
    /// # Safety
    /// They are a C function of the context, the callee's address, `argument_words` words to read
    /// and `result_words` words to write. Contexts have their [`StackState`] at `state_offset`.
    ///
    /// # Errors
    /// If the system gives no executable memory.
    pub unsafe fn new(
        space: &CodeSpace,
        bytes: &[u8],
        state_offset: i32,
        argument_words: usize,
        result_words: usize,
    ) -> Result<Self, MemoryError> {
        Ok(Self {
            placed: space.place(bytes)?,
            state_offset,
            argument_words,
            result_words,
        })
    }

    /// Calls the function at `address` as a new [activation](crate::Activation). Each value takes
    /// [`Width::words_of`](crate::Width::words_of) words of `args` or `results`; narrow results are extended with zeros.
    ///
    /// # Safety
    /// `address` is a function of this signature, `Abi` and space that stays installed while it
    /// runs. `context` is what its object model expects, with a [`StackState`] that nothing borrows
    /// mutably. The function is sound for `args`, and nothing that it calls unwinds.
    ///
    /// # Panics
    /// If a slice has the wrong length.
    #[inline]
    pub unsafe fn call(&self, context: *mut u8, address: usize, args: &[u64], results: &mut [u64]) {
        assert!(args.len() == self.argument_words && results.len() == self.result_words);
        // SAFETY: the caller vouches for the context and the function, and `new` was promised
        // a `Trampoline`. The state is not borrowed across the call.
        unsafe {
            let state = context.offset(self.state_offset as isize) as *const StackState;
            let outer = (*state).current();
            (*state).switch_to(NativeStack {
                walk_start: 0,
                outer: &raw const outer as usize,
            });
            let trampoline = std::mem::transmute::<usize, Trampoline>(self.placed.range.start);
            trampoline(context, address, args.as_ptr(), results.as_mut_ptr());
            (*state).switch_to(outer);
        }
    }
}
