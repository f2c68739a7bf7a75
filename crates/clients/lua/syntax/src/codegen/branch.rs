//! Expressions, for their truth.

use super::expression::{Destination, Operand};
use super::{Generator, Label};
use crate::ast::{ExprId, ExprKind};
use crate::{Comparison, Condition, Constant, Op, Reg, Result, ShortConst, UnaryOp, fold};

/// A jump that is taken if an expression's truth is `when`.
#[derive(Clone, Copy)]
struct Exit {
    when: bool,
    label: Label,
    /// Whether the expression's value must then be in the first free register.
    keeps_value: bool,
}

impl<'a> Generator<'a> {
    pub(super) fn jump_if(&mut self, id: ExprId, when: bool, label: Label) -> Result<()> {
        self.branch(
            id,
            Exit {
                when,
                label,
                keeps_value: false,
            },
        )
    }

    /// Evaluates `and` or `or` into the first free register.
    pub(super) fn logic_value(&mut self, id: ExprId) -> Result<()> {
        let label = self.new_label();
        let mut rest = id;
        while let ExprKind::Logic { stops_at, lhs, rhs } = self.expr(rest).kind {
            self.branch(
                lhs,
                Exit {
                    when: stops_at,
                    label,
                    keeps_value: true,
                },
            )?;
            rest = rhs;
        }
        self.push(rest)?;
        self.bind(label);
        Ok(())
    }

    pub(super) fn comparison_value(
        &mut self,
        id: ExprId,
        left: Operand<'a>,
        destination: Destination,
    ) -> Result<Reg> {
        let (holds, done) = (self.new_label(), self.new_label());
        self.compare(id, left, true, holds)?;
        let dst = self.claim(destination)?;
        self.load_literal(dst, &Constant::Bool(false));
        self.jump(done);
        self.bind(holds);
        self.load_literal(dst, &Constant::Bool(true));
        self.bind(done);
        Ok(dst)
    }

    /// Walks down the left operands of `and` and `or` in a loop, since nothing limits their depth.
    fn branch(&mut self, mut id: ExprId, mut exit: Exit) -> Result<()> {
        let mut right_operands = Vec::new();
        while let ExprKind::Logic { stops_at, lhs, rhs } = self.expr(id).kind {
            // If the left operand decides against the exit, it skips the right one.
            let skip = (stops_at != exit.when).then(|| self.new_label());
            right_operands.push((rhs, exit, skip));
            if let Some(label) = skip {
                exit = Exit {
                    when: stops_at,
                    label,
                    keeps_value: false,
                };
            }
            id = lhs;
        }
        let free = self.free;
        self.test(id, exit)?;
        self.free = free;
        for (rhs, exit, skip) in right_operands.into_iter().rev() {
            self.branch(rhs, exit)?;
            if let Some(label) = skip {
                self.bind(label);
            }
        }
        Ok(())
    }

    fn test(&mut self, id: ExprId, exit: Exit) -> Result<()> {
        let Exit {
            when,
            label,
            keeps_value,
        } = exit;
        self.check_size()?;
        let kind = &self.expr(id).kind;
        if keeps_value
            && matches!(
                kind,
                ExprKind::Compare(..) | ExprKind::Unary(UnaryOp::Not, _)
            )
        {
            let dst = self.reserve(1)?;
            self.load_literal(dst, &Constant::Bool(when));
        }
        match kind {
            ExprKind::Literal(value) if fold::is_true(&self.chunk.parts[*value]) != when => {}
            ExprKind::Literal(_) => {
                if keeps_value {
                    self.push(id)?;
                }
                self.jump(label);
            }
            ExprKind::Unary(UnaryOp::Not, operand) => self.jump_if(*operand, !when, label)?,
            ExprKind::Compare(_, lhs, _) => {
                let left = self.operand(*lhs)?;
                self.compare(id, left, when, label)?;
            }
            _ => {
                let src = if keeps_value {
                    self.push(id)?
                } else {
                    self.any_register(id)?
                };
                self.emit(Op::Test {
                    src,
                    jump_if: when,
                    target: label.0,
                });
            }
        }
        Ok(())
    }

    fn compare(&mut self, id: ExprId, left: Operand<'a>, when: bool, label: Label) -> Result<()> {
        let ExprKind::Compare(relation, _, right) = self.expr(id).kind else {
            unreachable!("only comparisons are compared")
        };
        let left = self.settle(left)?;
        let right = self.operand(right)?;
        let comparison = relation.comparison;
        // No metamethod sees the order of an equality with a literal.
        let swaps = relation.is_swapped
            || (comparison == Comparison::Eq && matches!(left, Operand::Literal(_)));
        let (lhs, rhs) = if swaps { (right, left) } else { (left, right) };
        let condition = Condition::new(comparison, when != relation.is_negated);
        let target = label.0;
        self.at = self.expr(id).at;
        let op = if let Some(rhs) = self.comparable_constant(rhs, comparison) {
            Op::CompareConst {
                condition,
                lhs: self.register_of(lhs)?,
                rhs,
                target,
            }
        } else if comparison != Comparison::Eq
            && let Some(lhs) = self.comparable_constant(lhs, comparison)
        {
            Op::ConstCompare {
                condition,
                lhs,
                rhs: self.register_of(rhs)?,
                target,
            }
        } else {
            Op::Compare {
                condition,
                lhs: self.register_of(lhs)?,
                rhs: self.register_of(rhs)?,
                target,
            }
        };
        self.emit(op);
        Ok(())
    }

    fn comparable_constant(
        &mut self,
        operand: Operand<'a>,
        comparison: Comparison,
    ) -> Option<ShortConst> {
        let Operand::Literal(value) = operand else {
            return None;
        };
        if comparison != Comparison::Eq && !matches!(value, Constant::Int(_) | Constant::Float(_)) {
            return None;
        }
        u16::try_from(self.constant(value).0).ok().map(ShortConst)
    }
}
