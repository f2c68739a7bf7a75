//! Runs Scuttle's dominators and code sinking on Cranelift's own [`Function`].
//!
//! ```
//! use cranelift_codegen::cursor::{Cursor, FuncCursor};
//! use cranelift_codegen::ir::{Function, InstBuilder, types};
//! use scuttle_clif::{Clif, sink_code};
//!
//! let mut function = Function::new();
//! let [entry, next] = [(); 2].map(|()| function.dfg.make_block());
//! let mut cursor = FuncCursor::new(&mut function);
//! cursor.insert_block(entry);
//! let seven = cursor.ins().iconst(types::I64, 7);
//! cursor.ins().jump(next, &[]);
//! cursor.insert_block(next);
//! cursor.ins().return_(&[seven]);
//!
//! let tree = scuttle_dominance::DominatorTree::new(&Clif(&function));
//! assert_eq!(tree.preorder().len(), 2);
//!
//! sink_code(&mut function, Default::default());
//! assert_eq!(function.layout.block_insts(next).count(), 2);
//! ```
//!
//! Scuttle's ids are the numbers of Cranelift's entities. Loads move only if they are `notrap`.
//! Compile the result with `opt_level=none`: at other levels Cranelift places pure code anew.

#![forbid(unsafe_code)]

mod edits;
mod queries;

use cranelift_codegen::ir::Function;
use scuttle_code_sink::{Options, Plan};
use scuttle_traits::Fuel;

/// A valid Cranelift function with a body, as Scuttle's query traits see it.
#[derive(Clone, Copy, Debug)]
pub struct Clif<'a>(pub &'a Function);

/// Sinks the code of a valid `function` that has a body, and returns the plan with its remarks.
pub fn sink_code(function: &mut Function, options: Options) -> Plan {
    let plan = scuttle_code_sink::plan(&Clif(function), options, &mut Fuel::unlimited());
    plan.apply(&mut edits::Editor::new(function));
    plan
}
