//! The trampoline through which Rust calls compiled code.

use crate::c_abi::Convention;
use crate::lower::signature;
use crate::machine::{MEMORY, machine_types};
use crate::{Abi, Backend, CodeSpace, Entry, Error, Width};
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::{self, InstBuilder, types};
use scuttle_ir::Type;

impl Backend {
    /// A trampoline through which Rust calls the functions of `space` from `params` to `results`.
    ///
    /// # Errors
    /// If the system gives no executable memory, or the signature has too many values.
    pub fn entry(
        &mut self,
        space: &CodeSpace,
        abi: Abi,
        params: &[Type],
        results: &[Type],
    ) -> Result<Entry, Error> {
        self.context.clear();
        build(&mut self.context.func, abi.width, params, results)?;
        let code = self.generate("entry trampoline")?;
        let words = |types: &[Type]| types.iter().map(|&ty| abi.width.words_of(ty)).sum();
        let bytes = code.code_buffer();
        // SAFETY: `build` made such a function.
        Ok(unsafe {
            Entry::new(
                space,
                bytes,
                abi.state_offset,
                words(params),
                words(results),
            )
        }?)
    }
}

fn build(
    function: &mut ir::Function,
    width: Width,
    params: &[Type],
    results: &[Type],
) -> Result<(), Error> {
    function.signature = ir::Signature::new(Convention::HOST.call_conv());
    function.signature.params = vec![ir::AbiParam::new(types::I64); 4];
    let callee = signature(width, params.iter().copied(), results.iter().copied())?;
    let callee = function.import_signature(callee);
    let block = function.dfg.make_block();
    function.layout.append_block(block);
    let [context, address, input, output] =
        std::array::from_fn(|_| function.dfg.append_block_param(block, types::I64));
    let mut cursor = FuncCursor::new(function).at_bottom(block);

    // Cranelift leaves the pinned register out of the saves that the C convention asks for.
    let callers = cursor.ins().get_pinned_reg(types::I64);
    cursor.ins().set_pinned_reg(context);
    let args: Vec<ir::Value> = machine_values(width, params)
        .map(|(ty, offset)| cursor.ins().load(ty, MEMORY, input, offset))
        .collect();
    let call = cursor.ins().call_indirect(callee, address, &args);
    for (at, (ty, offset)) in machine_values(width, results).enumerate() {
        let mut result = cursor.func.dfg.inst_results(call)[at];
        if ty.bits() < 64 {
            result = cursor.ins().uextend(types::I64, result);
        }
        cursor.ins().store(MEMORY, result, output, offset);
    }
    cursor.ins().set_pinned_reg(callers);
    cursor.ins().return_(&[]);
    Ok(())
}

/// The type of each register that `types` take, with its offset in a buffer of words.
fn machine_values(width: Width, types: &[Type]) -> impl Iterator<Item = (ir::Type, i32)> {
    let registers = types.iter().flat_map(move |&ty| machine_types(width, ty));
    registers.scan(0, |offset, ty| {
        let start = *offset;
        *offset += ty.bytes().max(8) as i32;
        Some((ty, start))
    })
}
