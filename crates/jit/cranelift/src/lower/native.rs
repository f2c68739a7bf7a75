//! The IR's calls in the C convention.

use super::Lowering;
use super::calls::MadeCall;
use super::plan::Kind;
use crate::{Emitter, Error};
use scuttle_ir::{Inst, Type, Value};
use smallvec::SmallVec;

impl Lowering<'_> {
    /// Emits the call `inst`, of `callee` with `args`.
    pub fn call_native(
        &mut self,
        inst: Inst,
        callee: Value,
        args: &[Value],
        may_collect: bool,
    ) -> Result<MadeCall, Error> {
        let types_of = |values: &[Value]| -> SmallVec<[Type; 8]> {
            values.iter().map(|&it| self.function.ty(it)).collect()
        };
        let (params, results) = (types_of(args), types_of(&self.function[inst].results));
        let signature = self.e.c_signature(&params, &results);
        let signature = signature.map_err(|refusal| refusal.at(inst))?;

        let target = self.rare_target(callee, args);
        let target = target.filter(|_| Emitter::fits_stub(&signature));
        let (call, results) = if let Some(target) = target {
            let words = self.registers(args);
            self.e.call_through_stub(target, &signature, &words)
        } else {
            let callee = self.register(callee);
            let words = self.registers(args);
            match may_collect {
                true => self.e.call_walkably(callee, &signature, &words),
                false => self.e.call_directly(callee, &signature, &words),
            }
        };
        Ok(MadeCall {
            call,
            results,
            preserves_registers: target.is_some(),
        })
    }

    /// The callee, if the call is rare and passes the context first. It is then better made through
    /// the stub, as an ordinary call would make the hot code around it spill.
    fn rare_target(&self, callee: Value, args: &[Value]) -> Option<usize> {
        let takes_context = self.plan[*args.first()?].kind == Kind::Context(0);
        let target = self.function.as_int(callee)?;
        (takes_context && self.flow.is_seldom_run(self.block)).then_some(target as usize)
    }
}
