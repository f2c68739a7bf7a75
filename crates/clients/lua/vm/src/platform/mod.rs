//! Running on another native stack, and leaving it in mid-run.
//!
//! Where `corosensei` has a port, the processor is switched between stacks. Elsewhere each stack is a
//! thread. Both modules have the same names.

// `Cargo.toml` has the same condition.
cfg_select! {
    any(
        all(windows, target_arch = "x86_64"),
        all(unix, any(
            target_arch = "x86_64",
            target_arch = "aarch64",
            target_arch = "riscv64",
            target_arch = "loongarch64",
            all(target_arch = "powerpc64", target_abi = "elfv2"),
        )),
    ) => {
        mod switching;
        use switching as host;
        #[cfg(test)]
        #[expect(dead_code, reason = "it is here only for its tests")]
        mod threads;
    }
    _ => {
        mod threads;
        use threads as host;
    }
}

pub use host::Stack;
pub(crate) use host::{CAN_SHARE_STACKS, Context, Yielder, commit_stack};

/// How a [`Context`] gave control back.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Switch<R> {
    Yield(usize),
    Return(R),
}

/// What a [`Context`] holds so that it may run on a stack.
///
/// # Safety
/// It keeps one stack alive. Whenever its context runs, that stack is as the context left it, and
/// unless [`CAN_SHARE_STACKS`], nothing else uses the stack while the context exists.
pub(crate) unsafe trait Tenancy<S = Stack>: 'static {
    fn stack(&self) -> &S;

    /// The stack, unless others use it too.
    #[allow(dead_code, reason = "only Windows keeps state in a stack")]
    fn private_stack(&mut self) -> Option<&mut S>;
}
