//! Expressions.

use super::{FunctionHeading, Parser, push};
use crate::ast::{
    CallId, CallSuffix, Entry, ExprId, ExprKind, ExprList, Location, Relation, TableId,
};
use crate::token::{Symbol, TokenKind};
use crate::{ArithOp, Comparison, Constant, Name, Result, UnaryOp, fold};

#[derive(Clone, Copy)]
enum Binary {
    Logic { stops_at: bool },
    Compare(Relation),
    Concat,
    Arith(ArithOp),
}

const UNARY_PRECEDENCE: u8 = 11;

/// The operator that a symbol spells, and its precedence.
fn binary_operator(symbol: Symbol) -> Option<(Binary, u8)> {
    let compare = |comparison, is_swapped, is_negated| {
        (
            Binary::Compare(Relation {
                comparison,
                is_swapped,
                is_negated,
            }),
            3,
        )
    };
    Some(match symbol {
        Symbol::Or => (Binary::Logic { stops_at: true }, 1),
        Symbol::And => (Binary::Logic { stops_at: false }, 2),
        Symbol::Equal => compare(Comparison::Eq, false, false),
        Symbol::NotEqual => compare(Comparison::Eq, false, true),
        Symbol::Less => compare(Comparison::Lt, false, false),
        Symbol::LessEqual => compare(Comparison::Le, false, false),
        Symbol::Greater => compare(Comparison::Lt, true, false),
        Symbol::GreaterEqual => compare(Comparison::Le, true, false),
        Symbol::Bar => (Binary::Arith(ArithOp::BitOr), 4),
        Symbol::Tilde => (Binary::Arith(ArithOp::BitXor), 5),
        Symbol::Ampersand => (Binary::Arith(ArithOp::BitAnd), 6),
        Symbol::ShiftLeft => (Binary::Arith(ArithOp::Shl), 7),
        Symbol::ShiftRight => (Binary::Arith(ArithOp::Shr), 7),
        Symbol::Concat => (Binary::Concat, 8),
        Symbol::Plus => (Binary::Arith(ArithOp::Add), 9),
        Symbol::Minus => (Binary::Arith(ArithOp::Sub), 9),
        Symbol::Star => (Binary::Arith(ArithOp::Mul), 10),
        Symbol::Slash => (Binary::Arith(ArithOp::Div), 10),
        Symbol::DoubleSlash => (Binary::Arith(ArithOp::FloorDiv), 10),
        Symbol::Percent => (Binary::Arith(ArithOp::Mod), 10),
        Symbol::Caret => (Binary::Arith(ArithOp::Pow), 12),
        _ => return None,
    })
}

fn unary_operator(symbol: Symbol) -> Option<UnaryOp> {
    match symbol {
        Symbol::Minus => Some(UnaryOp::Neg),
        Symbol::Tilde => Some(UnaryOp::BitNot),
        Symbol::Not => Some(UnaryOp::Not),
        Symbol::Hash => Some(UnaryOp::Len),
        _ => None,
    }
}

impl Parser<'_> {
    pub(super) fn expression(&mut self) -> Result<ExprId> {
        self.binding_at_least(0)
    }

    pub(super) fn expressions(&mut self) -> Result<ExprList> {
        let first = self.pending.len();
        loop {
            let member = self.expression()?;
            self.pending.push(member);
            if !self.accept(Symbol::Comma)? {
                return Ok(self.finish_list(first));
            }
            self.end_operand(Some(member));
        }
    }

    /// Moves a field access to the line of the token that follows it, just consumed. The reference
    /// implementation reports it there, since it emits the access only on seeing how it is used.
    fn end_operand(&mut self, id: Option<ExprId>) {
        if let Some(id) = id
            && matches!(self.kind(id), ExprKind::Index { .. })
        {
            self.exprs[id.0 as usize].at.line = self.previous.line;
        }
    }

    pub(super) fn literal(&self, id: ExprId) -> Option<&Constant> {
        match self.kind(id) {
            &ExprKind::Literal(value) => Some(&self.parts[value]),
            _ => None,
        }
    }

    fn binding_at_least(&mut self, lowest: u8) -> Result<ExprId> {
        self.descend()?;
        let start = self.start();
        let mut lhs = match self.symbol().and_then(unary_operator) {
            Some(op) => self.unary(op)?,
            None => self.operand()?,
        };
        while let Some((op, precedence)) = self.symbol().and_then(binary_operator)
            && precedence >= lowest
        {
            let line = self.token.line;
            self.advance()?;
            self.end_operand(Some(lhs));
            let groups_right = matches!(op, Binary::Concat | Binary::Arith(ArithOp::Pow));
            let rhs = self.binding_at_least(precedence + u8::from(!groups_right))?;
            lhs = self.binary(op, lhs, rhs, self.since(start, line));
        }
        self.depth -= 1;
        Ok(lhs)
    }

    fn unary(&mut self, op: UnaryOp) -> Result<ExprId> {
        let (start, line) = (self.start(), self.token.line);
        self.advance()?;
        let operand = self.binding_at_least(UNARY_PRECEDENCE)?;
        let folded = self
            .literal(operand)
            .and_then(|value| fold::unary(op, value));
        let kind = folded.map_or(ExprKind::Unary(op, operand), |it| self.literal_kind(it));
        Ok(self.add(kind, self.since(start, line)))
    }

    fn binary(&mut self, op: Binary, lhs: ExprId, rhs: ExprId, at: Location) -> ExprId {
        match op {
            Binary::Logic { stops_at } => self.add(ExprKind::Logic { stops_at, lhs, rhs }, at),
            Binary::Compare(relation) => {
                let line = self.previous.line;
                self.add(
                    ExprKind::Compare(relation, lhs, rhs),
                    Location { line, ..at },
                )
            }
            Binary::Concat => self.add(ExprKind::Concat(lhs, rhs), at),
            Binary::Arith(op) => {
                let literals = self.literal(lhs).zip(self.literal(rhs));
                let folded = literals.and_then(|(a, b)| fold::arith(op, a, b));
                let kind = folded.map_or(ExprKind::Arith(op, lhs, rhs), |it| self.literal_kind(it));
                self.add(kind, at)
            }
        }
    }

    fn operand(&mut self) -> Result<ExprId> {
        let kind = match &self.token.kind {
            TokenKind::Int(value) => self.literal_kind(Constant::Int(*value)),
            TokenKind::Float(value) => self.literal_kind(Constant::Float(*value)),
            TokenKind::String(text) => self.literal_kind(Constant::String(text.clone())),
            TokenKind::Symbol(Symbol::Nil) => self.literal_kind(Constant::Nil),
            TokenKind::Symbol(Symbol::True) => self.literal_kind(Constant::Bool(true)),
            TokenKind::Symbol(Symbol::False) => self.literal_kind(Constant::Bool(false)),
            TokenKind::Symbol(Symbol::Ellipsis) if self.context.is_vararg => ExprKind::Vararg,
            TokenKind::Symbol(Symbol::Ellipsis) => {
                return Err(self.error("cannot use '...' outside a vararg function"));
            }
            TokenKind::Symbol(Symbol::OpenBrace) => return self.table(),
            TokenKind::Symbol(Symbol::Function) => {
                let heading = FunctionHeading {
                    start: self.start(),
                    ..FunctionHeading::default()
                };
                self.advance()?;
                return self.function(heading, self.token.line);
            }
            _ => return self.suffixed().map(|id| self.with_constant_replaced(id)),
        };
        self.advance()?;
        Ok(self.add(kind, self.previous))
    }

    /// Replaces a read of a `<const>` variable by its literal.
    fn with_constant_replaced(&mut self, id: ExprId) -> ExprId {
        if let ExprKind::Variable(variable) = *self.kind(id)
            && let Some(value) = self.scopes.variable(variable).literal.clone()
        {
            self.exprs[id.0 as usize].kind = self.literal_kind(value);
        }
        id
    }

    /// A variable in scope, or else a field of `_ENV`.
    pub(super) fn variable(&mut self, name: Name) -> ExprId {
        if let Some(variable) = self.scopes.resolve(&name) {
            return self.add(ExprKind::Variable(variable), self.previous);
        }
        let environment = self.variable(self.environment.clone());
        self.field(self.previous.span.start, environment, name)
    }

    pub(super) fn field(&mut self, start: u32, table: ExprId, name: Name) -> ExprId {
        let key = self.string(name);
        self.add(
            ExprKind::Index { table, key },
            self.since(start, self.previous.line),
        )
    }

    fn string(&mut self, text: Name) -> ExprId {
        self.add_literal(Constant::String(text), self.previous)
    }

    fn primary(&mut self) -> Result<ExprId> {
        let (start, line) = (self.start(), self.token.line);
        if matches!(self.token.kind, TokenKind::Name(_)) {
            return self.name().map(|name| self.variable(name));
        }
        if !self.accept(Symbol::OpenParen)? {
            return Err(self.error("unexpected symbol"));
        }
        let inner = self.expression()?;
        self.expect_closing(Symbol::CloseParen, Symbol::OpenParen, line)?;
        self.end_operand(Some(inner));
        Ok(match self.kind(inner) {
            ExprKind::Vararg
            | ExprKind::Variable(_)
            | ExprKind::Index { .. }
            | ExprKind::Call { .. } => self.add(ExprKind::Paren(inner), self.since(start, line)),
            _ => inner,
        })
    }

    pub(super) fn suffixed(&mut self) -> Result<ExprId> {
        let (start, line) = (self.start(), self.token.line);
        let mut value = self.primary()?;
        loop {
            value = match self.token.kind {
                TokenKind::Symbol(Symbol::Dot) => {
                    self.advance()?;
                    let name = self.name()?;
                    self.field(start, value, name)
                }
                TokenKind::Symbol(Symbol::OpenBracket) => {
                    let key = self.bracketed()?;
                    self.add(
                        ExprKind::Index { table: value, key },
                        self.since(start, self.previous.line),
                    )
                }
                TokenKind::Symbol(Symbol::Colon) => {
                    self.advance()?;
                    let method = (self.name()?, self.previous);
                    self.end_operand(Some(value));
                    self.call(value, Some(method), start, line)?
                }
                TokenKind::Symbol(Symbol::OpenParen | Symbol::OpenBrace) | TokenKind::String(_) => {
                    self.call(value, None, start, line)?
                }
                _ => return Ok(value),
            };
        }
    }

    fn bracketed(&mut self) -> Result<ExprId> {
        self.advance()?;
        let key = self.expression()?;
        self.expect(Symbol::CloseBracket)?;
        Ok(key)
    }

    fn call(
        &mut self,
        callee: ExprId,
        method: Option<(Name, Location)>,
        start: u32,
        line: u32,
    ) -> Result<ExprId> {
        let args = match self.token.kind {
            TokenKind::String(_) | TokenKind::Symbol(Symbol::OpenBrace) => {
                let only = self.operand()?;
                self.list_of(only)
            }
            TokenKind::Symbol(Symbol::OpenParen) => {
                self.advance()?;
                let args = if self.at(Symbol::CloseParen) {
                    ExprList::default()
                } else {
                    self.expressions()?
                };
                self.expect_closing(Symbol::CloseParen, Symbol::OpenParen, line)?;
                self.end_operand(self.parts[args].last().copied());
                args
            }
            _ => return Err(self.error("function arguments expected")),
        };
        let suffix = CallId(push(
            self.meter,
            &mut self.parts.calls,
            CallSuffix { method, args },
        ));
        Ok(self.add(ExprKind::Call { callee, suffix }, self.since(start, line)))
    }

    fn table(&mut self) -> Result<ExprId> {
        let (start, line) = (self.start(), self.token.line);
        self.advance()?;
        let mut entries = Vec::new();
        while !self.at(Symbol::CloseBrace) {
            let key = self.entry_key()?;
            if key.is_some() {
                self.expect(Symbol::Assign)?;
            }
            let value = self.expression()?;
            push(self.meter, &mut entries, Entry { key, value });
            if !self.accept(Symbol::Comma)? && !self.accept(Symbol::Semicolon)? {
                break;
            }
        }
        self.expect_closing(Symbol::CloseBrace, Symbol::OpenBrace, line)?;
        self.end_operand(
            entries
                .last()
                .filter(|entry| entry.key.is_none())
                .map(|entry| entry.value),
        );
        let entries = self.sealed(entries);
        let table = TableId(push(self.meter, &mut self.parts.tables, entries));
        Ok(self.add(ExprKind::Table(table), self.since(start, line)))
    }

    fn entry_key(&mut self) -> Result<Option<ExprId>> {
        if self.at(Symbol::OpenBracket) {
            return self.bracketed().map(Some);
        }
        if matches!(self.token.kind, TokenKind::Name(_)) && self.next_is(Symbol::Assign)? {
            return self.name().map(|name| Some(self.string(name)));
        }
        Ok(None)
    }
}
