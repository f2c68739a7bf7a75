//! What all of a client's compiled code agrees on.

use scuttle_runtime::Width;

/// The function that an exit calls, with the context. It finds what to rebuild with
/// [`CodeSpace::taken_exit`](crate::CodeSpace::taken_exit). It may collect, and must not unwind.
pub type DeoptHandler = unsafe extern "C" fn(context: *mut u8);

/// The agreement between a client and all of its compiled code.
///
/// ```
/// use scuttle_cranelift::{Abi, StackState, Width};
/// use std::mem::offset_of;
///
/// struct Vm {
///     state: StackState,
///     stack_limit: usize,
/// }
///
/// unsafe extern "C" fn deoptimize(_vm: *mut u8) {}
///
/// const ABI: Abi = Abi::new(Width::OneWord, offset_of!(Vm, state) as i32, deoptimize)
///     .with_stack_limit(offset_of!(Vm, stack_limit) as i32)
///     .with_object_alignment(16);
/// assert_eq!(ABI.width().words(), 1);
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Abi {
    pub(crate) width: Width,
    pub(crate) state_offset: i32,
    pub(crate) stack_limit_offset: Option<i32>,
    pub(crate) deopt_handler: DeoptHandler,
    pub(crate) object_alignment: u32,
}

impl Abi {
    /// Tagged values of `width`, a context with its [`StackState`](crate::StackState) at
    /// `state_offset`, and exits that call `deopt_handler`.
    pub const fn new(width: Width, state_offset: i32, deopt_handler: DeoptHandler) -> Self {
        Self {
            width,
            state_offset,
            stack_limit_offset: None,
            deopt_handler,
            object_alignment: 8,
        }
    }

    /// Polls exit if the stack pointer is below the `usize` at `offset` in the context. Without
    /// this, a function that has a poll is refused.
    ///
    /// To ask for an interrupt, raise the limit to `usize::MAX` until a poll has exited.
    #[must_use]
    pub const fn with_stack_limit(mut self, offset: i32) -> Self {
        self.stack_limit_offset = Some(offset);
        self
    }

    /// The sizes of objects are rounded up to a multiple of `bytes`. The default is 8.
    ///
    /// # Panics
    /// Unless it is a power of two and at least 8.
    #[must_use]
    pub const fn with_object_alignment(mut self, bytes: u32) -> Self {
        assert!(
            bytes >= 8 && bytes.is_power_of_two(),
            "an alignment is a power of two, and at least 8"
        );
        self.object_alignment = bytes;
        self
    }

    /// The size of a tagged value.
    pub const fn width(self) -> Width {
        self.width
    }
}
