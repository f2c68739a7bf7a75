//! The ways in which compiled code calls the runtime.

/// A few instructions after a function's code, through which it calls the runtime.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Thunk {
    /// Goes to the stub that saves every register, notes where stack walks start, and calls
    /// `target` with the context and the arguments in the [`StackState`](crate::StackState). It
    /// leaves two words of results there.
    Preserving {
        /// The address of a C function.
        target: usize,
        /// The first of those arguments is instead the address that the results are written to.
        returns_in_memory: bool,
    },
    /// Jumps to the address that is two words below the start of stack walks, after replacing those
    /// words with a frame record. It leaves the stack and the arguments as they are.
    Recording,
}
