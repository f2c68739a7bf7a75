//! Expressions, for their values.

use super::{Generator, Storage};
use crate::ast::{CallSuffix, ExprId, ExprKind, VarId};
use crate::{ArithOp, Const, Constant, List, Name, NameKind, Op, Reg, Result, Want, limits};

/// A value whose last step, if it has one, is put off until the op that uses it.
#[derive(Clone, Copy)]
pub(super) enum Operand<'a> {
    Register(Reg),
    Literal(&'a Constant),
    /// Read late, as the reference implementation reads a register: `x + f()` sees what `f`
    /// assigns to a local `x`.
    Variable(VarId),
}

/// The key of an indexed place.
#[derive(Clone, Copy)]
pub(super) enum Key<'a> {
    Field(Const),
    Element(i32),
    Computed(Operand<'a>),
}

/// Where the value of an expression goes.
#[derive(Clone, Copy)]
pub(super) struct Destination {
    /// The first register that the expression may use; those above it are free afterwards.
    pub(super) scratch: Reg,
    /// A variable's register, which only the last op may write. Without one, the result stays in
    /// `scratch`.
    variable: Option<Reg>,
}

impl<'a> Generator<'a> {
    /// Evaluates into the first free register, and takes that.
    pub(super) fn push(&mut self, id: ExprId) -> Result<Reg> {
        self.evaluate(id, None)
    }

    pub(super) fn any_register(&mut self, id: ExprId) -> Result<Reg> {
        let operand = self.operand(id)?;
        self.register_of(operand)
    }

    pub(super) fn operand(&mut self, id: ExprId) -> Result<Operand<'a>> {
        self.at = self.expr(id).at;
        Ok(match &self.expr(id).kind {
            ExprKind::Literal(value) => Operand::Literal(&self.chunk.parts[*value]),
            ExprKind::Variable(variable) => Operand::Variable(*variable),
            ExprKind::Paren(inner) => return self.operand(*inner),
            _ => Operand::Register(self.push(id)?),
        })
    }

    /// Reads a captured cell now, for an operand that other code is about to follow.
    pub(super) fn settle(&mut self, operand: Operand<'a>) -> Result<Operand<'a>> {
        match operand {
            Operand::Variable(id)
                if self.variable(id).is_cell() && self.variable(id).depth != self.depth =>
            {
                self.register_of(operand).map(Operand::Register)
            }
            _ => Ok(operand),
        }
    }

    pub(super) fn register_of(&mut self, operand: Operand<'a>) -> Result<Reg> {
        match operand {
            Operand::Register(reg) => return Ok(reg),
            Operand::Variable(id) if !self.variable(id).is_cell() => {
                if let Storage::Register(reg) = self.storage(id)? {
                    return Ok(reg);
                }
            }
            _ => {}
        }
        let dst = self.reserve(1)?;
        self.load(dst, operand)?;
        Ok(dst)
    }

    pub(super) fn load(&mut self, dst: Reg, operand: Operand<'a>) -> Result<()> {
        match operand {
            Operand::Register(src) => self.copy(dst, src),
            Operand::Literal(value) => self.load_literal(dst, value),
            Operand::Variable(id) => match (self.storage(id)?, self.variable(id).is_cell()) {
                (Storage::Register(src), false) => self.copy(dst, src),
                (Storage::Register(cell), true) => self.emit(Op::GetCell { dst, cell }),
                (Storage::Capture(capture), false) => self.emit(Op::GetCapture { dst, capture }),
                (Storage::Capture(capture), true) => self.emit(Op::GetCaptureCell { dst, capture }),
                (Storage::RunningClosure, _) => self.emit(Op::LoadSelf { dst }),
            },
        }
        Ok(())
    }

    pub(super) fn load_literal(&mut self, dst: Reg, value: &Constant) {
        let value = self.constant(value);
        self.emit(Op::LoadConst { dst, value });
    }

    /// The capture that an operand is, if it is one and not a cell.
    pub(super) fn plain_capture(&mut self, operand: Operand<'a>) -> Result<Option<u8>> {
        if let Operand::Variable(id) = operand
            && !self.variable(id).is_cell()
            && let Storage::Capture(capture) = self.storage(id)?
        {
            return Ok(Some(capture));
        }
        Ok(None)
    }

    /// Frees an expression's temporaries and gives the register for its result.
    pub(super) fn claim(&mut self, destination: Destination) -> Result<Reg> {
        self.free = destination.scratch.0;
        destination.variable.map_or_else(|| self.reserve(1), Ok)
    }

    /// Moves a result that had to be made in the scratch register to its destination.
    pub(super) fn deliver(&mut self, destination: Destination) -> Result<Reg> {
        let dst = self.claim(destination)?;
        self.copy(dst, destination.scratch);
        Ok(dst)
    }

    /// Evaluates into a variable's register, or else into the first free one. It walks down the left
    /// operands in a loop, since nothing limits their depth.
    pub(super) fn evaluate(&mut self, id: ExprId, variable: Option<Reg>) -> Result<Reg> {
        let scratch = Reg(self.free);
        let mut steps = Vec::new();
        let mut leftmost = id;
        while let Some(left) = self.left_operand(leftmost) {
            steps.push(leftmost);
            leftmost = left;
        }
        if steps.is_empty() {
            return self.leaf(id, Destination { scratch, variable });
        }
        let mut value = self.operand(leftmost)?;
        for &step in steps[1..].iter().rev() {
            let destination = Destination {
                scratch,
                variable: None,
            };
            value = Operand::Register(self.step(step, value, destination)?);
        }
        self.step(id, value, Destination { scratch, variable })
    }

    fn left_operand(&self, id: ExprId) -> Option<ExprId> {
        match self.expr(id).kind {
            ExprKind::Index { table: left, .. }
            | ExprKind::Call { callee: left, .. }
            | ExprKind::Arith(_, left, _)
            | ExprKind::Compare(_, left, _) => Some(left),
            _ => None,
        }
    }

    /// Finishes an expression whose left operand is evaluated.
    fn step(&mut self, id: ExprId, left: Operand<'a>, destination: Destination) -> Result<Reg> {
        self.check_size()?;
        match self.expr(id).kind {
            ExprKind::Index { table, key } => self.index(id, (table, left), key, destination),
            ExprKind::Arith(op, lhs, rhs) => self.arith(id, op, (lhs, left), rhs, destination),
            ExprKind::Compare(..) => self.comparison_value(id, left, destination),
            _ => {
                let func = destination.scratch;
                let args = self.prepare_call(id, left, func)?;
                self.emit(Op::Call {
                    func,
                    args,
                    results: Want::Exactly(1),
                });
                self.deliver(destination)
            }
        }
    }

    fn leaf(&mut self, id: ExprId, destination: Destination) -> Result<Reg> {
        let expr = self.expr(id);
        self.at = expr.at;
        match &expr.kind {
            ExprKind::Paren(inner) => self.evaluate(*inner, destination.variable),
            ExprKind::Table(table) => self
                .table(&self.chunk.parts[*table])
                .and_then(|_| self.deliver(destination)),
            ExprKind::Logic { .. } => self
                .logic_value(id)
                .and_then(|()| self.deliver(destination)),
            ExprKind::Concat(..) => self.concat(id, destination),
            ExprKind::Function(body) => {
                let dst = self.claim(destination)?;
                self.closure(&self.chunk.parts[*body], dst).map(|()| dst)
            }
            ExprKind::Vararg => {
                let dst = self.claim(destination)?;
                self.emit(Op::Vararg {
                    dst,
                    results: Want::Exactly(1),
                });
                Ok(dst)
            }
            &ExprKind::Unary(op, operand) => {
                let src = self.any_register(operand)?;
                let dst = self.claim(destination)?;
                self.at = expr.at;
                self.name_operand(0, operand);
                self.emit(Op::Unary { op, dst, src });
                Ok(dst)
            }
            _ => {
                let operand = self.operand(id)?;
                let dst = self.claim(destination)?;
                self.load(dst, operand).map(|()| dst)
            }
        }
    }

    pub(super) fn field_key(&mut self, id: ExprId) -> Option<Const> {
        match self.literal(id)? {
            key @ Constant::String(text) if text.len() <= limits::FIELD_KEY_BYTES => {
                Some(self.constant(key))
            }
            _ => None,
        }
    }

    pub(super) fn key(&mut self, id: ExprId) -> Result<Key<'a>> {
        if let Some(key) = self.field_key(id) {
            return Ok(Key::Field(key));
        }
        let operand = self.operand(id)?;
        Ok(match operand {
            Operand::Literal(&Constant::Int(index)) => {
                i32::try_from(index).map_or(Key::Computed(operand), Key::Element)
            }
            _ => Key::Computed(self.settle(operand)?),
        })
    }

    fn index(
        &mut self,
        id: ExprId,
        (source, table): (ExprId, Operand<'a>),
        key: ExprId,
        destination: Destination,
    ) -> Result<Reg> {
        let key = self.key(key)?;
        self.at = self.expr(id).at;
        if let Key::Field(key) = key
            && let Some(capture) = self.plain_capture(table)?
        {
            let dst = self.claim(destination)?;
            self.name_operand(0, source);
            self.emit(Op::GetCaptureField { dst, capture, key });
            return Ok(dst);
        }
        let table = self.register_of(table)?;
        let dst = destination.variable.unwrap_or(destination.scratch);
        let op = match key {
            Key::Field(key) => Op::GetField { dst, table, key },
            Key::Element(index) => Op::GetElement { dst, table, index },
            Key::Computed(key) => Op::GetIndex {
                dst,
                table,
                key: self.register_of(key)?,
            },
        };
        self.name_operand(0, source);
        self.emit(op);
        self.claim(destination)
    }

    fn arith(
        &mut self,
        id: ExprId,
        op: ArithOp,
        (lhs_source, lhs): (ExprId, Operand<'a>),
        rhs_source: ExprId,
        destination: Destination,
    ) -> Result<Reg> {
        let lhs = self.settle(lhs)?;
        let rhs = self.operand(rhs_source)?;
        self.at = self.expr(id).at;
        let dst = destination.variable.unwrap_or(destination.scratch);
        let op = match (lhs, rhs) {
            (_, Operand::Literal(number @ (Constant::Int(_) | Constant::Float(_)))) => {
                Op::ArithConst {
                    op,
                    dst,
                    lhs: self.register_of(lhs)?,
                    rhs: self.constant(number),
                }
            }
            (Operand::Literal(number @ (Constant::Int(_) | Constant::Float(_))), _) => {
                Op::ConstArith {
                    op,
                    dst,
                    lhs: self.constant(number),
                    rhs: self.register_of(rhs)?,
                }
            }
            _ => Op::Arith {
                op,
                dst,
                lhs: self.register_of(lhs)?,
                rhs: self.register_of(rhs)?,
            },
        };
        self.name_operand(0, lhs_source);
        self.name_operand(1, rhs_source);
        self.emit(op);
        self.claim(destination)
    }

    fn concat(&mut self, id: ExprId, destination: Destination) -> Result<Reg> {
        let mut parts = Vec::new();
        let (mut rest, mut at) = (id, self.at);
        while let ExprKind::Concat(part, tail) = self.expr(rest).kind {
            parts.push(part);
            (rest, at) = (tail, self.expr(rest).at);
        }
        parts.push(rest);
        for &part in &parts {
            self.push(part)?;
        }
        for (position, &part) in parts.iter().enumerate() {
            self.name_operand(position as u8, part);
        }
        let dst = self.claim(destination)?;
        self.at = at;
        self.emit(Op::Concat {
            dst,
            first: destination.scratch,
            count: parts.len() as u8,
        });
        Ok(dst)
    }

    /// Evaluates all of a call but the call, with the function in the first free register. The next
    /// op must be the call.
    pub(super) fn call_operands(&mut self, id: ExprId) -> Result<(Reg, List)> {
        let func = Reg(self.free);
        let callee = self.left_operand(id).expect("a call has a callee");
        let callee = self.operand(callee)?;
        Ok((func, self.prepare_call(id, callee, func)?))
    }

    fn prepare_call(&mut self, id: ExprId, left: Operand<'a>, func: Reg) -> Result<List> {
        let expr = self.expr(id);
        let ExprKind::Call { callee, suffix } = &expr.kind else {
            unreachable!("only calls are prepared")
        };
        let CallSuffix { method, args } = &self.chunk.parts[*suffix];
        if let Some((name, at)) = method {
            self.at = *at;
            self.method(func, (*callee, left), name)?;
        } else {
            self.free = func.0;
            self.reserve(1)?;
            self.load(func, left)?;
        }
        let mut list = self.push_list(self.list(*args))?;
        self.at = expr.at;
        match method {
            Some((name, _)) => {
                list.fixed += 1;
                self.record_name(0, NameKind::Method, name.clone());
            }
            None => self.name_operand(0, *callee),
        }
        Ok(list)
    }

    fn method(
        &mut self,
        dst: Reg,
        (source, object): (ExprId, Operand<'a>),
        name: &Name,
    ) -> Result<()> {
        let object = self.register_of(object)?;
        let key = self.constant(&Constant::String(name.clone()));
        self.free = dst.0;
        if name.len() <= limits::FIELD_KEY_BYTES {
            self.name_operand(0, source);
            self.emit(Op::GetMethod { dst, object, key });
            return self.reserve(2).map(drop);
        }
        let table = self.reserve(2)?.plus(1);
        self.copy(table, object);
        self.emit(Op::LoadConst { dst, value: key });
        self.name_operand(0, source);
        self.emit(Op::GetIndex {
            dst,
            table,
            key: dst,
        });
        Ok(())
    }

    /// Evaluates a call or `...` into the registers from the first free one on.
    pub(super) fn push_many(&mut self, id: ExprId, results: Want) -> Result<()> {
        let first = Reg(self.free);
        if let ExprKind::Vararg = self.expr(id).kind {
            self.emit(Op::Vararg {
                dst: first,
                results,
            });
        } else {
            let (func, args) = self.call_operands(id)?;
            self.emit(Op::Call {
                func,
                args,
                results,
            });
        }
        self.free = first.0;
        match results {
            Want::Exactly(count) => self.reserve(count.into()).map(drop),
            Want::All => Ok(()),
        }
    }

    /// Evaluates into consecutive registers, keeping all the values of the last expression.
    pub(super) fn push_list(&mut self, values: &[ExprId]) -> Result<List> {
        let open = values
            .last()
            .is_some_and(|&last| self.expr(last).kind.has_many_values());
        let (fixed, rest) = values.split_at(values.len() - usize::from(open));
        for &value in fixed {
            self.push(value)?;
        }
        if let [last] = *rest {
            self.push_many(last, Want::All)?;
        }
        Ok(List {
            fixed: fixed.len() as u8,
            open,
        })
    }

    /// Evaluates into exactly `count` consecutive registers.
    pub(super) fn push_exactly(&mut self, values: &[ExprId], count: usize) -> Result<Reg> {
        let first = Reg(self.free);
        for (position, &value) in values.iter().enumerate() {
            if position + 1 == values.len() && self.expr(value).kind.has_many_values() {
                self.push_many(value, Want::Exactly(count.saturating_sub(position) as u8))?;
            } else {
                self.push(value)?;
            }
        }
        let missing = (first.index() + count).saturating_sub(self.free.into());
        if missing > 0 {
            let dst = self.reserve(missing)?;
            self.emit(Op::LoadNil {
                dst,
                count: missing as u8,
            });
        }
        self.free = first.0 + count as u8;
        Ok(first)
    }
}
