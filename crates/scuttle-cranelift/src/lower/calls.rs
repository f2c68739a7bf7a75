//! Calls and tail calls.

use super::plan::observed;
use super::{Lowering, unsupported};
use crate::emitter::{machine_type, native_param};
use crate::runtime::state::offsets;
use crate::{Error, Width, Word};
use cranelift_codegen::ir::{self, InstBuilder, types};
use cranelift_codegen::isa;
use scuttle_ir::{Accept, Call, CallConv, Cond, Inst, InstData, Reason, Type, Value};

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
        let args = &data.args[1..data.args.len() - observed.len()];
        let results = data.results.iter().map(|&result| self.function.ty(result));
        let mut signature = self.signature_of(args, results);
        if call.conv == CallConv::Native {
            let floats = signature
                .returns
                .iter()
                .filter(|result| !result.value_type.is_int());
            if floats.count() > 2
                || signature
                    .returns
                    .iter()
                    .filter(|result| result.value_type.is_int())
                    .count()
                    > 2
            {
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
        if safepoint.is_some() && call.conv == CallConv::Native {
            self.publish_frame();
        }
        let callee = self.register(data.args[0]);
        let args = self.registers(args);
        let signature = self.e.cursor.func.import_signature(signature);
        let made = self.e.cursor.ins().call_indirect(signature, callee, &args);
        if let Some(safepoint) = safepoint {
            self.mark_safepoint(made, safepoint);
        }
        self.release_saved();

        let results = self.e.cursor.func.dfg.inst_results(made);
        let results: super::values::Registers = results.into();
        self.define_all(&data.results, results.into_iter().map(Word::of));
        if call.has_exit() {
            self.check_outcome(call, data);
        }
        Ok(())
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
