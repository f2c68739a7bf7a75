//! Marking and closing variables. [`crate::closing`] has the rules.

use super::{
    NIL, Results, Translator,
    lists::{Returned, Values},
};
use crate::{
    closing::{Point, loop_entry, marked_registers},
    runtime,
    stubs::RESULTS,
};
use scuttle::{
    frontend::{Cause, Scalar, Step, Value},
    ir::{Accept, CallConv},
};
use scuttle_lua_syntax::Reg;
use scuttle_lua_vm::feedback::Types;

impl Translator<'_, '_, '_> {
    pub(super) fn mark_to_close(&self, reg: Reg) -> Step<()> {
        let value = self.reg(reg);
        if self.operand_types(0, value).without(Types::NIL).is_empty() {
            // As a constant, it costs the ops in its scope nothing.
            self.require_nil(value, true)?;
            self.set(reg.index(), NIL);
            return Ok(());
        }
        let is_closable = self.ne(self.help(runtime::IS_CLOSABLE, value)?, 0);
        self.guard(is_closable, true, Cause::Finished)
    }

    /// The values that may be pending from the register `from` on, outermost first. It is all or none,
    /// so that a debugger can find each one after it is handed over.
    pub(super) fn variables_to_close(&self, from: Reg, is_waiting: bool) -> Vec<Value> {
        let point = Point {
            pc: self.position(),
            is_waiting,
            loop_entry: self.entry().and_then(loop_entry),
        };
        let marked = marked_registers(self.prototype.function(), point).into_iter();
        let values = marked.filter(|&reg| reg >= from).map(|reg| self.reg(reg));
        let mut values: Vec<_> = values.collect();
        if values.iter().all(|&it| self.known(it) == self.known(NIL)) {
            values.clear();
        }
        values
    }

    pub(super) fn close_op(&self, from: Reg) -> Step<()> {
        let older = |pc| self.prototype.function().registers_to_close(pc).next();
        if self.entry().and_then(loop_entry).and_then(older) >= Some(from) {
            return self.hand_back();
        }
        let variables = self.variables_to_close(from, false);
        if !variables.is_empty() {
            self.close(
                variables.len(),
                &Values::Known(variables),
                Results::Padded(0),
            )?;
        }
        Ok(())
    }

    /// Passes the pending error on, with `variables` for its catcher to close.
    pub(super) fn close_after_error(&self, variables: &[Value]) -> Step<()> {
        let stubs = &self.cx.jit.stubs;
        let stub = match self.entry().and_then(loop_entry) {
            Some(_) => &stubs.close_loop,
            None => &stubs.close,
        };
        let code = (CallConv::Compiled, self.address(stub.address()));
        self.store_transfer(0, variables);
        // SAFETY: that is the stub's signature, and it always fails.
        unsafe {
            let _: (Scalar, Value) =
                self.call(code, variables.len() as i64, (Accept::NonNegative, RESULTS))?;
            self.assume_unreachable()
        }
    }

    /// Closes the first `variables` of `values`, and gives the others.
    pub(super) fn close(
        &self,
        variables: usize,
        values: &Values,
        results: Results,
    ) -> Step<Returned> {
        let (total, _) = self.pass(values, 0);
        self.call_runtime(runtime::close as _, (variables as i64, total), results)
    }
}
