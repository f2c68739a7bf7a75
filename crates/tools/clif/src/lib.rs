#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod edits;
mod queries;

pub use scuttle_code_sink::{Options, Reason};
pub use scuttle_traits::{Fuel, Remark};

use cranelift_codegen::ir::Function;

/// A Cranelift function as Scuttle's query traits see it.
///
/// Ids are the numbers of Cranelift's entities: `BlockId::from_raw(block.as_u32())` one way and
/// `Block::from_u32(id.raw())` the other.
#[derive(Clone, Copy, Debug)]
pub struct Clif<'a>(&'a Function);

impl<'a> Clif<'a> {
    /// A view of `function`, which must pass Cranelift's verifier.
    ///
    /// # Panics
    /// If `function` has no blocks.
    pub fn new(function: &'a Function) -> Self {
        assert!(
            function.layout.entry_block().is_some(),
            "the function has no body"
        );
        Self(function)
    }
}

/// Sinks the code of `function`, which must pass Cranelift's verifier, and says what it decided.
/// Each instruction that moves takes one unit of `fuel`.
///
/// # Panics
/// If `function` has no blocks.
pub fn sink_code(
    function: &mut Function,
    options: &Options,
    fuel: &mut Fuel,
) -> Vec<Remark<Reason>> {
    let plan = scuttle_code_sink::plan(&Clif::new(function), options, fuel);
    plan.apply(&mut edits::Editor::new(function));
    plan.remarks().to_vec()
}
