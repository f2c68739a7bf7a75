//! The names of operands, which run-time errors quote.

use super::Generator;
use crate::ast::{ExprId, ExprKind};
use crate::{Constant, Name, NameKind, OperandName};

impl Generator<'_> {
    /// Records what `source` is called, as an operand of the next op.
    pub(super) fn name_operand(&mut self, operand: u8, source: ExprId) {
        if let Some((kind, name)) = self.describe(source) {
            self.record_name(operand, kind, name);
        }
    }

    pub(super) fn record_name(&mut self, operand: u8, kind: NameKind, name: Name) {
        let pc = self.out.code.len() as u32;
        self.out.operand_names.push(OperandName {
            pc,
            operand,
            kind,
            name,
        });
    }

    fn describe(&self, id: ExprId) -> Option<(NameKind, Name)> {
        match &self.expr(id).kind {
            ExprKind::Literal(value) => match &self.chunk.parts[*value] {
                Constant::String(text) => Some((NameKind::Constant, text.clone())),
                _ => None,
            },
            ExprKind::Paren(inner) => self.describe(*inner),
            ExprKind::Variable(id) => {
                let variable = self.variable(*id);
                match &variable.literal {
                    Some(Constant::String(text)) => {
                        return Some((NameKind::Constant, text.clone()));
                    }
                    Some(_) => return None,
                    None => {}
                }
                let is_local = variable.depth == self.depth;
                let kind = if is_local {
                    NameKind::Local
                } else {
                    NameKind::Upvalue
                };
                Some((kind, variable.name.clone()))
            }
            ExprKind::Index { table, key } => {
                let is_global = matches!(self.expr(*table).kind,
                    ExprKind::Variable(id) if *self.variable(id).name == *b"_ENV");
                let kind = if is_global {
                    NameKind::Global
                } else {
                    NameKind::Field
                };
                let stand_ins = &self.chunk.stand_ins;
                Some(match self.literal(*key) {
                    Some(Constant::String(text)) => (kind, text.clone()),
                    Some(Constant::Int(0..=255)) => {
                        (NameKind::Field, stand_ins.integer_key().clone())
                    }
                    _ => (kind, stand_ins.unknown_key().clone()),
                })
            }
            _ => None,
        }
    }
}
