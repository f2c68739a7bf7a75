//! Assignments: first the tables and keys, then the values, then the stores from right to left.

use super::expression::{Key, Operand};
use super::{Generator, Storage};
use crate::ast::{ExprId, ExprKind, Location, VarId};
use crate::{Op, Reg, Result};

enum Place<'a> {
    Variable(VarId),
    Indexed {
        source: ExprId,
        table: Operand<'a>,
        key: Key<'a>,
    },
}

impl<'a> Generator<'a> {
    pub(super) fn assignment(
        &mut self,
        targets: &[ExprId],
        values: &[ExprId],
        at: Location,
    ) -> Result<()> {
        let places = targets
            .iter()
            .zip(1..)
            .map(|(&target, next)| self.place(target, &targets[next..]));
        let mut places = places.collect::<Result<Vec<_>>>()?;
        let first = if places.len() == values.len() {
            let (&last_value, others) = values.split_last().expect("an assignment has a value");
            let last_place = places.pop().expect("an assignment has a place");
            let first = Reg(self.free);
            for &value in others {
                self.push(value)?;
            }
            self.assign(last_place, last_value, at)?;
            first
        } else {
            self.push_exactly(values, places.len())?
        };
        self.at = at;
        for (position, place) in places.into_iter().enumerate().rev() {
            self.store(place, first.plus(position as u8))?;
        }
        Ok(())
    }

    fn place(&mut self, target: ExprId, later_targets: &[ExprId]) -> Result<Place<'a>> {
        let (source, key) = match self.expr(target).kind {
            ExprKind::Variable(variable) => return Ok(Place::Variable(variable)),
            ExprKind::Index { table, key } => (table, key),
            ExprKind::Literal(_)
            | ExprKind::Vararg
            | ExprKind::Function(_)
            | ExprKind::Table(_)
            | ExprKind::Paren(_)
            | ExprKind::Call { .. }
            | ExprKind::Unary(..)
            | ExprKind::Arith(..)
            | ExprKind::Compare(..)
            | ExprKind::Concat(..)
            | ExprKind::Logic { .. } => {
                unreachable!("the parser admits only variables and fields as places")
            }
        };
        let table = self.operand(source)?;
        let mut table = self.copy_if_assigned(table, later_targets)?;
        let key = match self.key(key)? {
            Key::Computed(key) => Key::Computed(self.copy_if_assigned(key, later_targets)?),
            constant => constant,
        };
        if !matches!(key, Key::Field(_)) {
            table = self.settle(table)?;
        }
        Ok(Place::Indexed { source, table, key })
    }

    /// In `t[i], i = ...`, the place keeps the value that `i` had before.
    fn copy_if_assigned(
        &mut self,
        operand: Operand<'a>,
        targets: &[ExprId],
    ) -> Result<Operand<'a>> {
        let Operand::Variable(variable) = operand else {
            return Ok(operand);
        };
        let assigns = |&target| matches!(self.expr(target).kind, ExprKind::Variable(other) if other == variable);
        if !targets.iter().any(assigns) {
            return Ok(operand);
        }
        let copy = self.reserve(1)?;
        self.load(copy, operand)?;
        Ok(Operand::Register(copy))
    }

    fn assign(&mut self, place: Place<'a>, value: ExprId, at: Location) -> Result<()> {
        if let Place::Variable(id) = place
            && !self.variable(id).is_cell()
        {
            return self.evaluate(value, Some(self.variable(id).reg)).map(drop);
        }
        let src = self.any_register(value)?;
        self.at = at;
        self.store(place, src)
    }

    fn store(&mut self, place: Place<'a>, src: Reg) -> Result<()> {
        let free = self.free;
        match place {
            Place::Variable(id) => match self.storage(id)? {
                Storage::Register(cell) if self.variable(id).is_cell() => {
                    self.emit(Op::SetCell { cell, src })
                }
                Storage::Register(dst) => self.copy(dst, src),
                Storage::Capture(capture) => self.emit(Op::SetCaptureCell { capture, src }),
                Storage::RunningClosure => unreachable!("an assigned capture is a cell"),
            },
            Place::Indexed { source, table, key } => {
                let store = self.indexed_store(table, key, src)?;
                self.name_operand(0, source);
                self.emit(store);
            }
        }
        self.free = free;
        Ok(())
    }

    /// Loads what a store still needs, and returns the store.
    pub(super) fn indexed_store(
        &mut self,
        table: Operand<'a>,
        key: Key<'a>,
        src: Reg,
    ) -> Result<Op> {
        if let Key::Field(key) = key
            && let Some(capture) = self.plain_capture(table)?
        {
            return Ok(Op::SetCaptureField { capture, src, key });
        }
        let table = self.register_of(table)?;
        Ok(match key {
            Key::Field(key) => Op::SetField { table, src, key },
            Key::Element(index) => Op::SetElement { table, src, index },
            Key::Computed(key) => Op::SetIndex {
                table,
                key: self.register_of(key)?,
                src,
            },
        })
    }
}
