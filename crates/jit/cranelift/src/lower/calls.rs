//! Calls and tail calls.

use super::Lowering;
use super::plan::{is_inspectable, observed};
use super::values::Registers;
use crate::machine::machine_types;
use crate::{Error, Width, Word, counts};
use cranelift_codegen::ir::{self, InstBuilder};
use cranelift_codegen::isa;
use scuttle_deopt::ExitId;
use scuttle_ir::{Accept, Call, CallConv, Cond, Inst, InstData, Reason, Type, Value};
use scuttle_runtime::codegen::Home;

/// A call that has been emitted.
pub(super) struct MadeCall {
    pub call: ir::Inst,
    pub results: Registers,
    pub preserves_registers: bool,
}

/// The signature of compiled functions from `params` to `results`.
pub(crate) fn signature(
    width: Width,
    params: impl Iterator<Item = Type> + Clone,
    results: impl Iterator<Item = Type> + Clone,
) -> Result<ir::Signature, Error> {
    counts::check_signature(width, params.clone(), results.clone())?;
    let registers = |ty| machine_types(width, ty).map(ir::AbiParam::new);
    Ok(ir::Signature {
        params: params.flat_map(registers).collect(),
        returns: results.flat_map(registers).collect(),
        call_conv: isa::CallConv::Tail,
    })
}

impl Lowering<'_> {
    pub fn lower_call(&mut self, inst: Inst, call: Call) -> Result<(), Error> {
        let data = &self.function[inst];
        let observed = observed(data);
        let (callee, args) = (
            data.args[0],
            &data.args[1..data.args.len() - observed.len()],
        );
        if is_inspectable(call) {
            self.expose_exit(inst);
        }
        let safepoint = call.effects.may_collect.then(|| {
            self.save_references();
            self.record_safepoint(observed)
        });
        let made = match call.conv {
            CallConv::Native => self.call_native(inst, callee, args, safepoint.is_some())?,
            _ => self.call_compiled(callee, args, &data.results)?,
        };
        if safepoint.is_some() || !made.preserves_registers {
            self.release_saved();
        }
        self.define_all(&data.results, made.results.into_iter().map(Word::of));
        let exit = call.has_exit().then(|| self.check_outcome(inst, call));
        if let Some(safepoint) = safepoint {
            self.mark_call(made.call, safepoint, exit.filter(|_| is_inspectable(call)));
        }
        Ok(())
    }

    fn call_compiled(
        &mut self,
        callee: Value,
        args: &[Value],
        results: &[Value],
    ) -> Result<MadeCall, Error> {
        let function = self.function;
        let signature = self.import_signature(args, results.iter().map(|&it| function.ty(it)))?;
        let callee = self.register(callee);
        let args = self.registers(args);
        let call = self.e.cursor.ins().call_indirect(signature, callee, &args);
        Ok(MadeCall {
            call,
            results: self.e.cursor.func.dfg.inst_results(call).into(),
            preserves_registers: false,
        })
    }

    pub fn lower_tail_call(&mut self, data: &InstData) -> Result<(), Error> {
        let callee = self.register(data.args[0]);
        self.tail_call(callee, &data.args[1..])
    }

    pub fn tail_call(&mut self, callee: ir::Value, args: &[Value]) -> Result<(), Error> {
        let signature = self.import_signature(args, self.function.results.iter().copied())?;
        let args = self.registers(args);
        self.e
            .cursor
            .ins()
            .return_call_indirect(signature, callee, &args);
        Ok(())
    }

    fn import_signature(
        &mut self,
        args: &[Value],
        results: impl Iterator<Item = Type> + Clone,
    ) -> Result<ir::SigRef, Error> {
        let params = args.iter().map(|&arg| self.function.ty(arg));
        let signature = signature(self.width, params, results)?;
        Ok(self.e.cursor.func.import_signature(signature))
    }

    fn check_outcome(&mut self, inst: Inst, call: Call) -> ExitId {
        let (id, exit) = self.exit_label(inst, Reason::default());
        let refusal = match call.accept {
            Accept::Any => None,
            Accept::NonNegative => Some((Cond::Lt, 0)),
            Accept::Exactly(status) => Some((Cond::Ne, i64::from(status))),
        };
        if let Some((cond, bound)) = refusal {
            let status = self.word(self.function[inst].result());
            let refused = self.e.compare(cond, status, bound);
            self.e.jump_if(refused, exit);
        }
        if call.may_invalidate {
            let flag = self.values.pool.cells.flag().as_ptr();
            let mut flag = self.e.load(Type::I64, Word::bits(flag as u64), 0);
            if is_inspectable(call) {
                let request = self
                    .e
                    .load_slot(ir::types::I64, self.slot_of(Home::REQUEST, 0));
                flag = self.e.or(flag, Word::of(request));
            }
            let must_exit = self.e.compare(Cond::Ne, flag, 0);
            self.e.jump_if(must_exit, exit);
        }
        id
    }
}
