//! Calling compiled code from Rust.

use super::code::Placed;
use crate::c_abi::Convention;
use crate::emitter::MEMORY;
use crate::lower::signature;
use crate::{Abi, Backend, CodeSpace, Error, NativeStack, StackState, Width};
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::{self, InstBuilder, types};
use scuttle_ir::Type;

/// A trampoline that calls any compiled function of one signature. [`Backend::entry`] makes it.
#[derive(Debug)]
pub struct Entry {
    placed: Placed,
    state_offset: i32,
    argument_words: usize,
    result_words: usize,
}

type Trampoline = unsafe extern "C" fn(*mut u8, usize, *const u64, *mut u64);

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
        Ok(Entry {
            placed: space.place(code.code_buffer())?,
            state_offset: abi.state_offset,
            argument_words: words(params),
            result_words: words(results),
        })
    }
}

impl Entry {
    /// Calls the function at `address` as a new [activation](crate::Activation). Each value takes
    /// [`Width::words_of`] words of `args` or `results`; narrow results are extended with zeros.
    ///
    /// # Safety
    /// `address` is a function of this signature, [`Abi`] and space that stays installed while it
    /// runs. `context` is what its object model expects, with a [`StackState`] that nothing borrows
    /// mutably. The function is sound for `args`, and nothing that it calls unwinds.
    ///
    /// # Panics
    /// If a slice has the wrong length.
    #[inline]
    pub unsafe fn call(&self, context: *mut u8, address: usize, args: &[u64], results: &mut [u64]) {
        assert!(args.len() == self.argument_words && results.len() == self.result_words);
        // SAFETY: the caller vouches for the context and the function, and `build` made the bytes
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
    let registers = types.iter().flat_map(move |&ty| width.machine_types(ty));
    registers.scan(0, |offset, ty| {
        let start = *offset;
        *offset += ty.bytes().max(8) as i32;
        Some((ty, start))
    })
}
