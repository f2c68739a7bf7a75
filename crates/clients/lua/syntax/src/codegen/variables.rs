//! Recording the scopes of variables, for debuggers and for compilers that must keep them.

use super::{Generator, Storage};
use crate::ast::VarId;
use crate::{Local, LocalKind, Name, Reg, Result, Upvalue};

impl Generator<'_> {
    /// Starts the scope of a declared variable at the next op.
    pub(super) fn open_scope(&mut self, id: VarId) {
        let variable = self.variable(id);
        // A literal constant is no variable in the reference implementation.
        if variable.literal.is_none() {
            let is_cell = variable.is_cell();
            let kind = LocalKind::Declared { is_cell };
            self.open_local(variable.name.clone(), variable.reg, kind);
        }
    }

    /// The same for the `count` registers from `base` on that hold a loop's own state.
    pub(super) fn open_loop_state(&mut self, base: Reg, count: u8, kind: LocalKind) {
        let name = self.chunk.stand_ins.loop_state();
        for offset in 0..count {
            self.open_local(name.clone(), base.plus(offset), kind);
        }
    }

    fn open_local(&mut self, name: Name, reg: Reg, kind: LocalKind) {
        let start = self.out.code.len() as u32;
        self.open_locals.push(self.out.locals.len());
        self.out.locals.push(Local {
            name,
            reg,
            kind,
            scope: start..start,
        });
    }

    /// Whether `reg` is no higher than the newest variable's.
    pub(super) fn is_in_scope(&self, reg: Reg) -> bool {
        let newest = self.open_locals.last();
        newest.is_some_and(|&index| self.out.locals[index].reg >= reg)
    }

    /// Ends the scopes of the variables from the register `level` on, before the next op.
    pub(super) fn close_scopes(&mut self, level: Reg) {
        let (locals, end) = (&mut self.out.locals, self.out.code.len() as u32);
        while let Some(index) = self.open_locals.pop_if(|index| locals[*index].reg >= level) {
            locals[index].scope.end = end;
        }
    }

    pub(super) fn list_upvalues(&mut self) -> Result<()> {
        for &id in &self.body.upvalues {
            let capture = match self.storage(id)? {
                Storage::Capture(index) => Some(index),
                Storage::RunningClosure => None,
                Storage::Register(_) => unreachable!("an upvalue is another function's variable"),
            };
            let name = self.variable(id).name.clone();
            self.out.upvalues.push(Upvalue { name, capture });
        }
        Ok(())
    }
}
