//! Calls to C functions: directly, or through the stub that preserves every register.

use super::{Emitter, Registers, Word};
use crate::c_abi::{CSignature, Convention, Passed, Returned};
use crate::counts;
use crate::error::Refusal;
use crate::machine::{MEMORY, machine_type};
use cranelift_codegen::ir::{self, InstBuilder, types};
use cranelift_codegen::isa::CallConv;
use scuttle_ir::{Conversion, Type};
use scuttle_runtime::codegen::{CALL_PUSHES_RETURN_ADDRESS, SLOW_ARGUMENTS, Thunk, offsets};
use smallvec::SmallVec;

#[derive(Default)]
pub(crate) struct NativeCalls {
    /// In the order of their external names.
    pub thunks: Vec<Thunk>,
    /// What calls pass and return through memory. All share it, as none leaves anything there.
    scratch: Option<ir::StackSlot>,
    /// The frame record that [`Thunk::Recording`] writes.
    record: Option<ir::StackSlot>,
    /// The thunks that preserve every register, which all have one signature.
    preserving: Vec<(Thunk, ir::FuncRef)>,
}

impl Emitter<'_> {
    /// Calls `function`, an `extern "C" fn(context, u64, ..) -> u64` that does not collect, with
    /// up to five `args`, and no vector. Narrow integers are extended with zeros, doubles are passed
    /// as their bits, and it need not return anything.
    ///
    /// The call preserves every register, so it costs the code around it nothing, but is itself
    /// several times as dear as [`call`](Self::call).
    pub fn call_preserving(&mut self, function: usize, args: &[Word]) -> Word {
        self.slow_call(function, args);
        Word::of(self.slow_result(0, types::I64))
    }

    /// As [`call_preserving`](Self::call_preserving), for a function that may collect and walk
    /// the stack. The function's own references are updated, but no [`Word`] is.
    ///
    /// # Panics
    /// If the operation being emitted may not collect.
    pub fn call_collecting(&mut self, function: usize, args: &[Word]) -> Word {
        let mut carried = self.control.carried.take();
        let words = carried.as_mut().expect("the operation may collect");
        for word in words.iter().filter(|word| !word.saved) {
            self.store_slot(word.slot, word.value);
        }
        let call = self.slow_call(function, args);
        self.control.collecting_calls.push(call);
        for word in words {
            word.value = self.load_slot(types::I64, word.slot);
        }
        self.control.carried = carried;
        Word::of(self.slow_result(0, types::I64))
    }

    /// Calls the `extern "C"` `function`, which does not collect, with a parameter for each of
    /// `args`.
    ///
    /// The function being compiled is refused if `result` has two words, or if an argument has
    /// fewer than 32 bits. A word has no sign, so [`convert`](Self::convert) such a one to `i32`.
    pub fn call(&mut self, function: usize, args: &[Word], result: Type) -> Word {
        let types: SmallVec<[Type; 4]> = args.iter().map(|&arg| self.ir_type_of(arg)).collect();
        let signature = match self.abi.width.registers(result) {
            1 => self.c_signature(&types, &[result]),
            _ => Err(Refusal::Unsupported("`Emitter::call` gives only one word")),
        };
        match signature {
            Ok(signature) => {
                let words: Registers = args.iter().map(|&arg| self.value(arg)).collect();
                let callee = self.int(types::I64, function as i64);
                Word::of(self.call_directly(callee, &signature, &words).1[0])
            }
            Err(refusal) => {
                self.refuse(refusal);
                // The model goes on with a word of the right type, in code that is thrown away.
                Word::of(self.slow_result(0, machine_type(result)))
            }
        }
    }

    fn ir_type_of(&self, word: Word) -> Type {
        match self.type_of(word) {
            types::I8 => Type::I8,
            types::I16 => Type::I16,
            types::I32 => Type::I32,
            types::F64 => Type::F64,
            types::F32X4 => Type::F32x4,
            types::F64X2 => Type::F64x2,
            types::I32X4 => Type::I32x4,
            _ => Type::I64,
        }
    }

    pub(crate) fn c_signature(
        &self,
        params: &[Type],
        results: &[Type],
    ) -> Result<CSignature, Refusal> {
        let width = self.abi.width;
        let (params, results) = (params.iter().copied(), results.iter().copied());
        counts::check_signature(width, params.clone(), results.clone()).map_err(Refusal::Limit)?;
        let signature = Convention::HOST.signature(width, params, results);
        signature.map_err(Refusal::Unsupported)
    }

    /// Gives the call, and the words of its results.
    pub(crate) fn call_directly(
        &mut self,
        callee: ir::Value,
        signature: &CSignature,
        words: &[ir::Value],
    ) -> (ir::Inst, Registers) {
        let args = self.c_arguments(signature, words);
        let machine = self.cursor.func.import_signature(signature.machine.clone());
        let call = self.cursor.ins().call_indirect(machine, callee, &args);
        let registers = Registers::from(self.cursor.func.dfg.inst_results(call));
        (call, self.c_results(signature, &registers))
    }

    /// As [`call_directly`](Self::call_directly), noting where a stack walk finds this frame.
    pub(crate) fn call_walkably(
        &mut self,
        callee: ir::Value,
        signature: &CSignature,
        words: &[ir::Value],
    ) -> (ir::Inst, Registers) {
        if CALL_PUSHES_RETURN_ADDRESS {
            let stack_pointer = self.cursor.ins().get_stack_pointer(types::I64);
            self.set_walk_start(Word::of(stack_pointer));
            return self.call_directly(callee, signature, words);
        }
        let function = &mut *self.cursor.func;
        let slot = *self.native.record.get_or_insert_with(|| {
            let two_words = ir::StackSlotData::new(ir::StackSlotKind::ExplicitSlot, 16, 4);
            function.create_sized_stack_slot(two_words)
        });
        let record = Word::of(self.cursor.ins().stack_addr(types::I64, slot, 0));
        self.store(record, 0, Word::of(callee));
        let end = self.add(record, 16);
        self.set_walk_start(end);

        let args = self.c_arguments(signature, words);
        let thunk = self.import_thunk(Thunk::Recording, signature.machine.clone());
        let call = self.cursor.ins().call(thunk, &args);
        let registers = Registers::from(self.cursor.func.dfg.inst_results(call));
        (call, self.c_results(signature, &registers))
    }

    fn set_walk_start(&mut self, address: Word) {
        let context = self.context();
        self.store(
            context,
            self.abi.state_offset + offsets::WALK_START,
            address,
        );
    }

    /// Whether the stub can call a function of `signature` whose first argument is the context.
    pub(crate) fn fits_stub(signature: &CSignature) -> bool {
        let ir::Signature {
            params, returns, ..
        } = &signature.machine;
        params.len() <= 1 + SLOW_ARGUMENTS
            && params
                .iter()
                .chain(returns)
                .all(|it| it.value_type.is_int())
    }

    /// As [`call_directly`](Self::call_directly), for a signature that [fits](Self::fits_stub).
    pub(crate) fn call_through_stub(
        &mut self,
        target: usize,
        signature: &CSignature,
        words: &[ir::Value],
    ) -> (ir::Inst, Registers) {
        let mut args = self.c_arguments(signature, words);
        // The stub passes the context itself.
        let returns_in_memory = signature.passed[0] == Passed::ResultAddress;
        args.remove(usize::from(returns_in_memory));
        let args: SmallVec<[Word; 8]> = args.into_iter().map(Word::of).collect();
        let thunk = Thunk::Preserving {
            target,
            returns_in_memory,
        };
        let call = self.call_thunk(thunk, &args);
        let mut registers = Registers::new();
        for (at, result) in signature.machine.returns.iter().enumerate() {
            registers.push(self.slow_result(at, result.value_type));
        }
        (call, self.c_results(signature, &registers))
    }

    fn c_arguments(&mut self, signature: &CSignature, words: &[ir::Value]) -> Registers {
        let mut args = Registers::new();
        for &passed in &signature.passed {
            args.push(match passed {
                Passed::Word(at) => words[at],
                Passed::Extended(at) => self.cursor.ins().uextend(types::I32, words[at]),
                Passed::Copy {
                    first,
                    count,
                    offset,
                } => {
                    let copy = self.scratch_address(signature, offset);
                    for (&word, within) in words[first..][..count].iter().zip([0, 8]) {
                        self.cursor.ins().store(MEMORY, word, copy, within);
                    }
                    copy
                }
                Passed::ResultAddress => self.scratch_address(signature, 0),
                Passed::Padding => self.int(types::I64, 0),
            });
        }
        args
    }

    fn c_results(&mut self, signature: &CSignature, registers: &[ir::Value]) -> Registers {
        let mut words = Registers::new();
        for &(ty, returned) in &signature.returned {
            words.push(match returned {
                Returned::Register { index, shift } => self.field_of(registers[index], ty, shift),
                Returned::Memory { offset } => {
                    let address = self.scratch_address(signature, offset);
                    self.cursor.ins().load(ty, MEMORY, address, 0)
                }
            });
        }
        words
    }

    /// The `ty` that starts at bit `shift` of `register`.
    fn field_of(&mut self, register: ir::Value, ty: ir::Type, shift: u32) -> ir::Value {
        let mut word = Word::of(register);
        if self.type_of(word) == ty {
            return register;
        }
        if ty.is_float() {
            word = self.convert(Conversion::Bitcast, Type::F64, word);
            return self.value(word);
        }
        if shift > 0 {
            word = self.ushr(word, i64::from(shift));
        }
        let shifted = self.value(word);
        self.cursor.ins().ireduce(ty, shifted)
    }

    fn scratch_address(&mut self, signature: &CSignature, offset: u32) -> ir::Value {
        let function = &mut *self.cursor.func;
        let slot = *self.native.scratch.get_or_insert_with(|| {
            let empty = ir::StackSlotData::new(ir::StackSlotKind::ExplicitSlot, 0, 4);
            function.create_sized_stack_slot(empty)
        });
        let size = &mut function.sized_stack_slots[slot].size;
        *size = signature.scratch_bytes.max(*size);
        let offset = offset as i32;
        self.cursor.ins().stack_addr(types::I64, slot, offset)
    }

    pub(crate) fn slow_call(&mut self, target: usize, args: &[Word]) -> ir::Inst {
        let thunk = Thunk::Preserving {
            target,
            returns_in_memory: false,
        };
        self.call_thunk(thunk, args)
    }

    /// Arguments go through memory: fixed registers here would constrain the hot path.
    fn call_thunk(&mut self, thunk: Thunk, args: &[Word]) -> ir::Inst {
        if args.len() > SLOW_ARGUMENTS || args.iter().any(|&arg| self.type_of(arg).is_vector()) {
            let why = "a slow path takes at most five arguments, and no vector";
            self.refuse(Refusal::Unsupported(why));
        } else if !args.is_empty() {
            let context = self.context();
            let first = self.abi.state_offset + offsets::ARGUMENTS;
            for (&arg, offset) in args.iter().zip((first..).step_by(8)) {
                let arg = self.widened(arg);
                self.store(context, offset, arg);
            }
        }
        let callee = self.preserving_callee(thunk);
        self.cursor.ins().call(callee, &[])
    }

    /// One of the two integers that the last slow call returned.
    fn slow_result(&mut self, at: usize, ty: ir::Type) -> ir::Value {
        let context = self.cursor.ins().get_pinned_reg(types::I64);
        let offset = self.abi.state_offset + offsets::ARGUMENTS + 8 * at as i32;
        self.cursor.ins().load(ty, MEMORY, context, offset)
    }

    fn preserving_callee(&mut self, thunk: Thunk) -> ir::FuncRef {
        let mut known = self.native.preserving.iter();
        if let Some(&(_, callee)) = known.find(|(other, _)| *other == thunk) {
            return callee;
        }
        let callee = self.import_thunk(thunk, ir::Signature::new(CallConv::PreserveAll));
        self.native.preserving.push((thunk, callee));
        callee
    }

    fn import_thunk(&mut self, thunk: Thunk, signature: ir::Signature) -> ir::FuncRef {
        let thunks = &mut self.native.thunks;
        let index = thunks.iter().position(|&other| other == thunk);
        let index = index.unwrap_or_else(|| {
            thunks.push(thunk);
            thunks.len() - 1
        });
        let function = &mut *self.cursor.func;
        let name = ir::UserExternalName::new(0, index as u32);
        let data = ir::ExtFuncData {
            name: ir::ExternalName::user(function.declare_imported_user_function(name)),
            signature: function.import_signature(signature),
            colocated: true,
            patchable: false,
        };
        function.import_function(data)
    }
}
