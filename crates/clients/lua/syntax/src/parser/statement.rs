//! Statements.

use super::{FunctionHeading, Parser, push};
use crate::ast::{
    Attribute, Block, ExprId, ExprKind, ExprList, GenericFor, Statement, StatementKind, VarId,
};
use crate::meter::BLOCK_OVERHEAD;
use crate::token::{Symbol, TokenKind};
use crate::{Constant, Name, Result};

/// A statement, and the line that an error in its own operation reports.
type Parsed = Result<(StatementKind, u32)>;

impl Parser<'_> {
    /// Parses up to the end of a block, in the current scope.
    pub(super) fn statements(&mut self) -> Result<Block> {
        let mut statements = Vec::new();
        while !self.at_block_end() {
            if self.at(Symbol::Semicolon) || self.at(Symbol::DoubleColon) {
                self.labels(&mut statements)?;
                continue;
            }
            let is_last = self.at(Symbol::Return);
            self.descend()?;
            let start = self.start();
            let (kind, line) = self.statement()?;
            let at = self.since(start, line);
            push(self.meter, &mut statements, Statement { kind, at });
            self.depth -= 1;
            if is_last {
                break;
            }
        }
        Ok(Block {
            statements: self.sealed(statements),
            last_line: self.previous.line,
            end: self.token.location(),
        })
    }

    fn block(&mut self) -> Result<Block> {
        self.scopes.enter_block();
        let block = self.statements()?;
        self.scopes.leave_block();
        Ok(block)
    }

    fn at_block_end(&self) -> bool {
        use Symbol::{Else, Elseif, End, Until};
        matches!(
            self.token.kind,
            TokenKind::End | TokenKind::Symbol(Else | Elseif | End | Until)
        )
    }

    /// Parses a run of labels and empty statements, since what follows it decides their scope.
    fn labels(&mut self, statements: &mut Vec<Statement>) -> Result<()> {
        let mut labels = Vec::new();
        loop {
            if self.accept(Symbol::DoubleColon)? {
                let label = (self.previous, self.name()?);
                push(self.meter, &mut labels, label);
                self.expect(Symbol::DoubleColon)?;
            } else if !self.accept(Symbol::Semicolon)? {
                break;
            }
        }
        let ends_block = self.at_block_end() && !self.at(Symbol::Until);
        for (at, name) in labels {
            let label = self.scopes.label(name, at.line, ends_block);
            let label = label.map_err(|message| self.semantic_error(message))?;
            let kind = StatementKind::Label(label);
            push(self.meter, statements, Statement { kind, at });
            self.meter.check(at.line)?;
        }
        Ok(())
    }

    fn statement(&mut self) -> Parsed {
        let line = self.token.line;
        let parse = match self.symbol() {
            Some(Symbol::If) => Self::if_statement,
            Some(Symbol::While) => Self::while_statement,
            Some(Symbol::Do) => Self::do_statement,
            Some(Symbol::For) => Self::for_statement,
            Some(Symbol::Repeat) => Self::repeat_statement,
            Some(Symbol::Function) => Self::function_statement,
            Some(Symbol::Local) => Self::local_statement,
            Some(Symbol::Return) => Self::return_statement,
            Some(Symbol::Break) => Self::break_statement,
            Some(Symbol::Goto) => Self::goto_statement,
            _ => return self.call_or_assignment(),
        };
        self.advance()?;
        parse(self, line)
    }

    /// A statement whose own operation comes after all its text.
    fn ended(&self, kind: StatementKind) -> (StatementKind, u32) {
        (kind, self.previous.line)
    }

    fn if_statement(&mut self, line: u32) -> Parsed {
        let mut arms = Vec::new();
        while arms.is_empty() || self.accept(Symbol::Elseif)? {
            let condition = self.expression()?;
            self.expect(Symbol::Then)?;
            let body = self.block()?;
            push(self.meter, &mut arms, (condition, body));
        }
        let otherwise = if self.accept(Symbol::Else)? {
            Some(self.block()?)
        } else {
            None
        };
        self.expect_closing(Symbol::End, Symbol::If, line)?;
        let (arms, otherwise) = (self.sealed(arms), otherwise.map(|it| self.boxed(it)));
        Ok((StatementKind::If { arms, otherwise }, line))
    }

    fn do_statement(&mut self, line: u32) -> Parsed {
        let block = self.block()?;
        self.expect_closing(Symbol::End, Symbol::Do, line)?;
        Ok((StatementKind::Do(self.boxed(block)), line))
    }

    fn loop_body(&mut self, keyword: Symbol, line: u32) -> Result<Block> {
        self.expect(Symbol::Do)?;
        self.context.open_loops += 1;
        let body = self.block()?;
        self.context.open_loops -= 1;
        self.expect_closing(Symbol::End, keyword, line)?;
        Ok(body)
    }

    fn while_statement(&mut self, line: u32) -> Parsed {
        let condition = self.expression()?;
        let body = self.loop_body(Symbol::While, line)?;
        Ok((
            StatementKind::While {
                condition,
                body: self.boxed(body),
            },
            line,
        ))
    }

    fn repeat_statement(&mut self, line: u32) -> Parsed {
        self.scopes.enter_block();
        self.context.open_loops += 1;
        let body = self.statements()?;
        self.context.open_loops -= 1;
        self.expect_closing(Symbol::Until, Symbol::Repeat, line)?;
        let condition = self.expression()?;
        self.scopes.leave_block();
        Ok((
            StatementKind::Repeat {
                body: self.boxed(body),
                condition,
            },
            line,
        ))
    }

    fn for_statement(&mut self, line: u32) -> Parsed {
        self.scopes.enter_block();
        let name = self.name()?;
        let statement = match self.symbol() {
            Some(Symbol::Assign) => self.numeric_for(name, line)?,
            Some(Symbol::Comma | Symbol::In) => self.generic_for(name, line)?,
            _ => return Err(self.error("'=' or 'in' expected")),
        };
        self.scopes.leave_block();
        Ok(statement)
    }

    /// Takes the registers of a loop's own state.
    fn declare_hidden(&mut self, count: usize) -> Result<()> {
        let name = self.lexer.intern(b"(for state)");
        for _ in 0..count {
            let variable = self.declare(name.clone(), Attribute::Const)?;
            self.scopes.activate(&[variable]);
        }
        Ok(())
    }

    fn numeric_for(&mut self, name: Name, for_line: u32) -> Parsed {
        self.declare_hidden(3)?;
        let variable = self.declare(name, Attribute::None)?;
        self.advance()?;
        let start = self.expression()?;
        self.expect(Symbol::Comma)?;
        let limit = self.expression()?;
        let step = match self.accept(Symbol::Comma)? {
            true => self.expression()?,
            false => self.add_literal(Constant::Int(1), self.previous),
        };
        let line = self.token.line;
        self.scopes.activate(&[variable]);
        let body = self.loop_body(Symbol::For, for_line)?;
        let bounds = [start, limit, step];
        Ok((
            StatementKind::NumericFor {
                variable,
                bounds,
                body: self.boxed(body),
            },
            line,
        ))
    }

    fn generic_for(&mut self, name: Name, for_line: u32) -> Parsed {
        self.declare_hidden(5)?;
        let mut variables = vec![self.declare(name, Attribute::None)?];
        while self.accept(Symbol::Comma)? {
            let name = self.name()?;
            variables.push(self.declare(name, Attribute::None)?);
        }
        self.expect(Symbol::In)?;
        let line = self.token.line;
        let values = self.expressions()?;
        self.scopes.activate(&variables);
        let body = self.loop_body(Symbol::For, for_line)?;
        let parts = self.boxed(GenericFor {
            variables,
            values,
            body,
        });
        Ok((StatementKind::GenericFor(parts), line))
    }

    fn function_statement(&mut self, line: u32) -> Parsed {
        let (start, first) = (self.previous.span.start, self.name()?);
        let mut name = first.to_vec();
        let mut place = self.variable(first);
        let mut is_method = false;
        while !is_method && (self.at(Symbol::Dot) || self.at(Symbol::Colon)) {
            is_method = self.at(Symbol::Colon);
            self.advance()?;
            let key = self.name()?;
            name.push(if is_method { b':' } else { b'.' });
            name.extend(&*key);
            place = self.field(start, place, key);
        }
        self.meter.add(name.len() + 2 * BLOCK_OVERHEAD);
        let heading = FunctionHeading {
            start,
            name: Some(name.into()),
            own_variable: None,
            is_method,
        };
        let function = self.function(heading, line)?;
        self.note_assignment(place)?;
        let (places, values) = (self.list_of(place), self.list_of(function));
        Ok((StatementKind::Assign { places, values }, line))
    }

    fn local_statement(&mut self, _line: u32) -> Parsed {
        if self.accept(Symbol::Function)? {
            return self.local_function();
        }
        let variables = self.local_names()?;
        let values = if self.accept(Symbol::Assign)? {
            self.expressions()?
        } else {
            ExprList::default()
        };
        // The reference implementation folds only the last variable, and debuggers can tell.
        if let (Some(&variable), Some(&value)) = (variables.last(), self.parts[values].last())
            && variables.len() == self.parts[values].len()
            && self.scopes.variable(variable).attribute == Attribute::Const
        {
            self.scopes.variable(variable).literal = self.literal(value).cloned();
        }
        self.scopes.activate(&variables);
        let variables = self.sealed(variables);
        Ok(self.ended(StatementKind::Local { variables, values }))
    }

    fn local_names(&mut self) -> Result<Vec<VarId>> {
        let mut variables = Vec::new();
        let mut closes = false;
        while variables.is_empty() || self.accept(Symbol::Comma)? {
            let name = self.name()?;
            let attribute = self.attribute()?;
            if attribute == Attribute::Close && std::mem::replace(&mut closes, true) {
                let message = "multiple to-be-closed variables in local list";
                return Err(self.semantic_error(message.into()));
            }
            variables.push(self.declare(name, attribute)?);
        }
        Ok(variables)
    }

    fn attribute(&mut self) -> Result<Attribute> {
        if !self.accept(Symbol::Less)? {
            return Ok(Attribute::None);
        }
        let name = self.name()?;
        self.expect(Symbol::Greater)?;
        match &*String::from_utf8_lossy(&name) {
            "const" => Ok(Attribute::Const),
            "close" => Ok(Attribute::Close),
            other => Err(self.semantic_error(format!("unknown attribute '{other}'"))),
        }
    }

    fn local_function(&mut self) -> Parsed {
        let (start, name) = (self.previous.span.start, self.name()?);
        let variable = self.declare(name.clone(), Attribute::None)?;
        self.scopes.activate(&[variable]);
        let heading = FunctionHeading {
            start,
            name: Some(name),
            own_variable: Some(variable),
            is_method: false,
        };
        let function = self.function(heading, self.token.line)?;
        Ok(self.ended(StatementKind::LocalFunction { variable, function }))
    }

    fn return_statement(&mut self, _line: u32) -> Parsed {
        let is_empty = self.at_block_end() || self.at(Symbol::Semicolon);
        let values = if is_empty {
            ExprList::default()
        } else {
            self.expressions()?
        };
        let statement = self.ended(StatementKind::Return(values));
        self.accept(Symbol::Semicolon)?;
        Ok(statement)
    }

    fn break_statement(&mut self, line: u32) -> Parsed {
        if self.context.open_loops == 0 {
            self.context.stray_break.get_or_insert(line);
        }
        Ok((StatementKind::Break, line))
    }

    fn goto_statement(&mut self, _line: u32) -> Parsed {
        let name = self.name()?;
        let goto = self.scopes.goto(name, self.previous.line);
        Ok(self.ended(StatementKind::Goto(goto)))
    }

    fn call_or_assignment(&mut self) -> Parsed {
        let first = self.suffixed()?;
        if !self.at(Symbol::Assign) && !self.at(Symbol::Comma) {
            return match self.kind(first) {
                ExprKind::Call { .. } => Ok(self.ended(StatementKind::Call(first))),
                _ => Err(self.error("syntax error")),
            };
        }
        self.note_assignment(first)?;
        let outer_depth = self.depth;
        let first_place = self.pending.len();
        self.pending.push(first);
        while self.accept(Symbol::Comma)? {
            // Places count as levels, which bounds the search for conflicts among them.
            self.descend()?;
            let place = self.suffixed()?;
            self.note_assignment(place)?;
            self.pending.push(place);
        }
        let places = self.finish_list(first_place);
        self.expect(Symbol::Assign)?;
        let values = self.expressions()?;
        self.depth = outer_depth;
        Ok(self.ended(StatementKind::Assign { places, values }))
    }

    fn note_assignment(&mut self, place: ExprId) -> Result<()> {
        match *self.kind(place) {
            ExprKind::Variable(variable) => self
                .scopes
                .assign(variable)
                .map_err(|message| self.semantic_error(message)),
            ExprKind::Index { .. } => Ok(()),
            _ => Err(self.error("syntax error")),
        }
    }
}
