//! Calls and tail calls.

use super::plan::{Kind, observed};
use super::values::Registers;
use super::{Lowering, unsupported};
use crate::emitter::{machine_type, native_param};
use crate::runtime::state::{SLOW_ARGUMENTS, offsets};
use crate::{Error, Width, Word};
use cranelift_codegen::ir::{self, InstBuilder, types};
use cranelift_codegen::isa;
use scuttle_ir::{Accept, Call, CallConv, Cond, Inst, InstData, Reason, Type, Value};

/// How many integers, and how many floats, the C convention returns in registers.
const NATIVE_RESULTS: usize = 2;

fn integers(values: &[ir::AbiParam]) -> usize {
    values
        .iter()
        .filter(|value| value.value_type.is_int())
        .count()
}

/// The signature of compiled functions from `params` to `results`.
pub(crate) fn signature(
    width: Width,
    params: impl Iterator<Item = Type>,
    results: impl Iterator<Item = Type>,
) -> ir::Signature {
    let registers =
        |ty| std::iter::repeat_n(ir::AbiParam::new(machine_type(ty)), width.registers(ty));
    ir::Signature {
        params: params.flat_map(registers).collect(),
        returns: results.flat_map(registers).collect(),
        call_conv: isa::CallConv::Tail,
    }
}

impl Lowering<'_> {
    pub fn lower_call(&mut self, inst: Inst, call: Call) -> Result<(), Error> {
        let data = &self.function[inst];
        let observed = observed(data);
        let operands = &data.args[..data.args.len() - observed.len()];
        let results = data.results.iter().map(|&result| self.function.ty(result));
        let mut signature = self.signature_of(&operands[1..], results);
        if call.conv == CallConv::Native {
            let integers = integers(&signature.returns);
            if integers.max(signature.returns.len() - integers) > NATIVE_RESULTS {
                return unsupported(inst, "a native call's results must fit in registers");
            }
            signature.call_conv = isa::CallConv::SystemV;
            for param in &mut signature.params {
                *param = native_param(param.value_type);
            }
        }

        let safepoint = call.effects.may_collect.then(|| {
            self.save_references();
            self.record_safepoint(observed)
        });
        let preserving = self.preserving_target(operands, &signature);
        let (made, results) = match preserving {
            Some(target) => self.call_through_stub(target, &operands[2..], &signature),
            None => self.call_directly(operands, signature, safepoint.is_some()),
        };
        if let Some(safepoint) = safepoint {
            self.mark_safepoint(made, safepoint);
        }
        if safepoint.is_some() || preserving.is_none() {
            self.release_saved();
        }
        self.define_all(&data.results, results.into_iter().map(Word::of));
        if call.has_exit() {
            self.check_outcome(call, data);
        }
        Ok(())
    }

    fn call_directly(
        &mut self,
        operands: &[Value],
        signature: ir::Signature,
        may_collect: bool,
    ) -> (ir::Inst, Registers) {
        if may_collect && signature.call_conv == isa::CallConv::SystemV {
            self.publish_frame();
        }
        let callee = self.register(operands[0]);
        let args = self.registers(&operands[1..]);
        let signature = self.e.cursor.func.import_signature(signature);
        let made = self.e.cursor.ins().call_indirect(signature, callee, &args);
        (made, self.e.cursor.func.dfg.inst_results(made).into())
    }

    /// The callee, if the call is rare and fits the stub that preserves every register. An
    /// ordinary call would make the hot code around it spill.
    fn preserving_target(&self, operands: &[Value], signature: &ir::Signature) -> Option<usize> {
        let fits = signature.call_conv == isa::CallConv::SystemV
            && self.plan[*operands.get(1)?].kind == Kind::Context(0)
            && signature.params.len() <= 1 + SLOW_ARGUMENTS
            && signature
                .params
                .iter()
                .all(|param| matches!(param.value_type, types::I32 | types::I64))
            && integers(&signature.returns) == signature.returns.len();

        let target = self.function.as_int(operands[0])?;
        (fits && self.flow.is_seldom_run(self.block)).then_some(target as usize)
    }

    fn call_through_stub(
        &mut self,
        target: usize,
        args: &[Value],
        signature: &ir::Signature,
    ) -> (ir::Inst, Registers) {
        let args: Vec<Word> = self.registers(args).into_iter().map(Word::of).collect();
        let made = self.e.slow_call(target, &args);
        let results = signature.returns.iter().enumerate();
        (
            made,
            results
                .map(|(at, result)| self.e.slow_result(at, result.value_type))
                .collect(),
        )
    }

    pub fn lower_tail_call(&mut self, data: &InstData) {
        let callee = self.register(data.args[0]);
        self.tail_call(callee, &data.args[1..]);
    }

    pub fn tail_call(&mut self, callee: ir::Value, args: &[Value]) {
        let signature = self.signature_of(args, self.function.results.iter().copied());
        let signature = self.e.cursor.func.import_signature(signature);
        let args = self.registers(args);
        self.e
            .cursor
            .ins()
            .return_call_indirect(signature, callee, &args);
    }

    fn signature_of(&self, args: &[Value], results: impl Iterator<Item = Type>) -> ir::Signature {
        signature(
            self.width,
            args.iter().map(|&arg| self.function.ty(arg)),
            results,
        )
    }

    /// Tells stack walks where the newest compiled frame is.
    fn publish_frame(&mut self) {
        let context = self.e.context();
        let stack_pointer = self.e.cursor.ins().get_stack_pointer(types::I64);
        let offset = self.e.abi.state_offset + offsets::STACK_POINTER;
        self.e.store(context, offset, Word::of(stack_pointer));
    }

    fn check_outcome(&mut self, call: Call, data: &InstData) {
        let exit = self.exit_label(data, Reason::default());
        let refusal = match call.accept {
            Accept::Any => None,
            Accept::NonNegative => Some((Cond::Lt, 0)),
            Accept::Exactly(status) => Some((Cond::Ne, i64::from(status))),
            accept => panic!("{accept:?} has no machine code"),
        };
        if let Some((cond, bound)) = refusal {
            let status = self.word(data.result());
            let refused = self.e.compare(cond, status, bound);
            self.e.jump_if(refused, exit);
        }
        if call.may_invalidate {
            let flag = self.values.pool.cells.flag().as_ptr();
            let flag = self.e.load(Type::I32, Word::bits(flag as u64), 0);
            let invalid = self.e.compare(Cond::Ne, flag, 0);
            self.e.jump_if(invalid, exit);
        }
    }
}
