//! Statements.

use super::{Generator, Label};
use crate::ast::{
    Attribute, Block, ExprId, ExprKind, LabelId, Location, Statement, StatementKind, VarId,
};
use crate::{List, LocalKind, NameKind, Op, Reg, Result, Want};

impl Generator<'_> {
    pub(super) fn statements(&mut self, block: &Block) -> Result<()> {
        for statement in &block.statements {
            let free = self.free;
            if let StatementKind::Label(id) = statement.kind {
                self.close_before_label(id, block);
            }
            self.at = statement.at;
            self.statement(statement)?;
            self.check_size()?;
            if !matches!(
                statement.kind,
                StatementKind::Local { .. } | StatementKind::LocalFunction { .. }
            ) {
                self.free = free;
            }
        }
        Ok(())
    }

    fn statement(&mut self, statement: &Statement) -> Result<()> {
        let at = statement.at;
        match &statement.kind {
            StatementKind::Local { variables, values } => {
                self.local(variables, self.list(*values), at)
            }
            StatementKind::LocalFunction { variable, function } => {
                self.local_function(*variable, *function)
            }
            StatementKind::Assign { places, values } => {
                self.assignment(self.list(*places), self.list(*values), at)
            }
            StatementKind::Call(call) => self.push_many(*call, Want::Exactly(0)),
            StatementKind::Do(block) => self.block(block),
            StatementKind::If { arms, otherwise } => self.if_statement(arms, otherwise.as_deref()),
            StatementKind::While { condition, body } => self.while_loop(*condition, body),
            StatementKind::Repeat { body, condition } => self.repeat_loop(body, *condition),
            StatementKind::NumericFor {
                variable,
                bounds,
                body,
            } => self.numeric_for(*variable, bounds, body, at),
            StatementKind::GenericFor(parts) => {
                self.generic_for(&parts.variables, self.list(parts.values), &parts.body, at)
            }
            StatementKind::Return(values) => {
                // The values have spans of their own.
                self.at.span.end = at.span.start + "return".len() as u32;
                self.return_statement(self.list(*values))
            }
            StatementKind::Break | StatementKind::Goto(_) => {
                let (label, level) = self
                    .jump_of(statement)
                    .expect("the parser resolved the jump");
                self.close_from(level);
                self.jump(label);
                Ok(())
            }
            StatementKind::Label(id) => {
                let label = self.source_label(*id);
                match self.chunk.bindings.labels[id.0 as usize].is_loop {
                    true => self.bind_loop_header(label),
                    false => self.bind(label),
                }
                Ok(())
            }
        }
    }

    /// A label that ends its block is outside the scopes of the block's variables. A `goto` has closed
    /// them, so the way in from above must too.
    fn close_before_label(&mut self, id: LabelId, block: &Block) {
        let level = self.chunk.bindings.labels[id.0 as usize].level;
        if self.must_close(level) {
            self.at = block.end;
            self.close_scopes(level);
            self.close_from(level);
            self.closable.retain(|&reg| reg < level);
        }
    }

    fn source_label(&mut self, id: LabelId) -> Label {
        let fresh = self.new_label();
        *self.source_labels.entry(id).or_insert(fresh)
    }

    /// Where a `break` or `goto` goes, and the first register that it leaves.
    fn jump_of(&mut self, statement: &Statement) -> Option<(Label, Reg)> {
        let bindings = &self.chunk.bindings;
        match statement.kind {
            StatementKind::Break => self.loops.last().copied(),
            StatementKind::Goto(goto) => {
                let id = bindings.gotos[goto.0 as usize]?;
                Some((self.source_label(id), bindings.labels[id.0 as usize].level))
            }
            _ => None,
        }
    }

    fn must_close(&self, level: Reg) -> bool {
        self.closable.last().is_some_and(|&reg| reg >= level)
    }

    fn close_from(&mut self, from: Reg) {
        if self.must_close(from) {
            self.emit(Op::Close { from });
        }
    }

    fn leave_scope(&mut self, level: Reg) {
        self.close_scopes(level);
        self.close_from(level);
        self.closable.retain(|&reg| reg < level);
        self.free = level.0;
    }

    fn block(&mut self, block: &Block) -> Result<()> {
        let level = Reg(self.free);
        self.statements(block)?;
        self.at = block.end;
        self.leave_scope(level);
        self.at.line = block.last_line;
        Ok(())
    }

    /// Starts the life of variables whose registers hold their first values.
    pub(super) fn bring_into_scope(&mut self, variables: &[VarId]) {
        for &id in variables {
            self.open_scope(id);
        }
        for &id in variables {
            let variable = self.variable(id);
            let reg = variable.reg;
            if variable.is_cell() {
                self.at.span = variable.span;
                self.emit(Op::NewCell { reg });
            } else if variable.attribute == Attribute::Close {
                self.record_name(0, NameKind::Local, variable.name.clone());
                self.emit(Op::MarkClose { reg });
                self.closable.push(reg);
            }
        }
    }

    fn local(&mut self, variables: &[VarId], values: &[ExprId], at: Location) -> Result<()> {
        self.push_exactly(values, variables.len())?;
        self.at = at;
        self.bring_into_scope(variables);
        Ok(())
    }

    fn local_function(&mut self, variable: VarId, function: ExprId) -> Result<()> {
        if !self.variable(variable).is_cell() {
            self.push(function)?;
            self.open_scope(variable);
            return Ok(());
        }
        self.local(&[variable], &[], self.at)?;
        let src = self.push(function)?;
        self.emit(Op::SetCell {
            cell: self.variable(variable).reg,
            src,
        });
        self.free = src.0;
        Ok(())
    }

    fn if_statement(&mut self, arms: &[(ExprId, Block)], otherwise: Option<&Block>) -> Result<()> {
        let done = self.new_label();
        for (position, (condition, body)) in arms.iter().enumerate() {
            if let [only] = &body.statements[..]
                && let Some((label, level)) = self.jump_of(only)
                && !self.must_close(level)
            {
                self.jump_if(*condition, true, label)?;
                continue;
            }
            let next = self.new_label();
            self.jump_if(*condition, false, next)?;
            self.block(body)?;
            if position + 1 < arms.len() || otherwise.is_some() {
                self.jump(done);
            }
            self.bind(next);
        }
        if let Some(body) = otherwise {
            self.block(body)?;
        }
        self.bind(done);
        Ok(())
    }

    /// Emits a header and returns its label. `leave_loop` binds `exit`.
    fn enter_loop(&mut self, exit: Label) -> Label {
        let header = self.new_label();
        self.bind_loop_header(header);
        self.loops.push((exit, Reg(self.free)));
        header
    }

    fn leave_loop(&mut self) {
        let (exit, _) = self.loops.pop().expect("a loop was entered");
        self.bind(exit);
    }

    fn while_loop(&mut self, condition: ExprId, body: &Block) -> Result<()> {
        let exit = self.new_label();
        let header = self.enter_loop(exit);
        self.jump_if(condition, false, exit)?;
        self.block(body)?;
        self.jump(header);
        self.leave_loop();
        Ok(())
    }

    fn repeat_loop(&mut self, body: &Block, condition: ExprId) -> Result<()> {
        let (exit, level) = (self.new_label(), Reg(self.free));
        let header = self.enter_loop(exit);
        self.statements(body)?;
        if self.must_close(level) {
            let done = self.new_label();
            self.jump_if(condition, true, done)?;
            self.close_from(level);
            self.jump(header);
            self.bind(done);
        } else {
            self.jump_if(condition, false, header)?;
        }
        self.leave_scope(level);
        self.leave_loop();
        Ok(())
    }

    fn numeric_for(
        &mut self,
        variable: VarId,
        bounds: &[ExprId; 3],
        body: &Block,
        at: Location,
    ) -> Result<()> {
        let base = Reg(self.free);
        for &bound in bounds {
            self.push(bound)?;
        }
        let exit = self.new_label();
        self.at = at;
        self.open_loop_state(base, 3, LocalKind::NumericState);
        self.emit(Op::ForPrep { base, exit: exit.0 });
        self.reserve(1)?;
        let header = self.enter_loop(exit);
        self.bring_into_scope(&[variable]);
        self.block(body)?;
        self.at = at;
        self.free = base.0 + 3;
        self.close_scopes(base.plus(3));
        self.emit(Op::ForLoop {
            base,
            header: header.0,
        });
        self.close_scopes(base);
        self.leave_loop();
        Ok(())
    }

    fn generic_for(
        &mut self,
        variables: &[VarId],
        values: &[ExprId],
        body: &Block,
        at: Location,
    ) -> Result<()> {
        let base = self.push_exactly(values, 4)?;
        self.at = at;
        self.record_name(
            0,
            NameKind::Local,
            self.chunk.stand_ins.loop_state().clone(),
        );
        let cursor = base.plus(4);
        self.open_loop_state(base, 4, LocalKind::GenericState { cursor });
        self.emit(Op::ForInPrep { base });
        self.closable.push(base.plus(3));
        self.reserve(1)?;
        let exit = self.new_label();
        let header = self.enter_loop(exit);
        self.emit(Op::ForInCall {
            base,
            results: variables.len() as u8,
        });
        // The call needs room for the iterator and its two arguments.
        let first = self.reserve(variables.len().max(3))?;
        self.free = first.0 + variables.len() as u8;
        self.emit(Op::ForInTest { base, exit: exit.0 });
        self.bring_into_scope(variables);
        self.block(body)?;
        self.free = first.0;
        self.close_scopes(first);
        // The loop's own line starts again at the header, so this jump must start none.
        self.at.line = *self.out.lines.last().expect("the loop has ops");
        self.jump(header);
        self.leave_loop();
        self.at = body.end;
        self.leave_scope(base);
        Ok(())
    }

    pub(super) fn return_statement(&mut self, values: &[ExprId]) -> Result<()> {
        let at = self.at;
        let close = !self.closable.is_empty();
        let (first, values) = match *values {
            [call] if !close && matches!(self.expr(call).kind, ExprKind::Call { .. }) => {
                let (func, args) = self.call_operands(call)?;
                self.emit(Op::TailCall { func, args });
                return Ok(());
            }
            [value] if !self.expr(value).kind.has_many_values() => (
                self.any_register(value)?,
                List {
                    fixed: 1,
                    open: false,
                },
            ),
            _ => (Reg(self.free), self.push_list(values)?),
        };
        self.at = at;
        self.emit(Op::Return {
            first,
            values,
            close,
        });
        Ok(())
    }
}
