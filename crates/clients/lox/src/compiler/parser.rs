//! Builds the syntax tree by recursive descent, with precedence climbing for binary operators.

use super::ast::*;
use super::scanner::{Kind, Token};
use crate::CompileError;

/// Bounds the native stack that the parser and the passes over its tree need.
const MAX_NESTING: u32 = 256;
const MAX_ARGUMENTS: usize = u8::MAX as usize;

/// The script's statements, without those that have errors. `tokens` must end with [`Kind::End`].
pub fn parse<'s>(tokens: &[Token<'s>], errors: &mut Vec<CompileError>) -> Vec<Stmt<'s>> {
    let mut parser = Parser {
        tokens,
        position: 0,
        nesting: 0,
        has_given_up: false,
        errors,
    };
    parser.declarations_until(Kind::End)
}

/// A syntax error that has been reported, and ends the declaration that it is in.
struct Reported;

type Parsed<T> = Result<T, Reported>;

struct Parser<'p, 's> {
    tokens: &'p [Token<'s>],
    position: usize,
    nesting: u32,
    has_given_up: bool,
    errors: &'p mut Vec<CompileError>,
}

/// Tokens and errors.
impl<'s> Parser<'_, 's> {
    fn peek(&self) -> Token<'s> {
        self.tokens[self.position]
    }

    fn is_at(&self, kind: Kind) -> bool {
        self.peek().kind == kind
    }

    fn advance(&mut self) -> Token<'s> {
        let token = self.peek();
        if token.kind != Kind::End {
            self.position += 1;
        }
        token
    }

    fn accept(&mut self, kind: Kind) -> bool {
        let is_next = self.is_at(kind);
        if is_next {
            self.advance();
        }
        is_next
    }

    fn expect(&mut self, kind: Kind, what: &str) -> Parsed<Token<'s>> {
        if self.is_at(kind) {
            Ok(self.advance())
        } else {
            Err(self.report(self.peek(), &format!("Expect {what}.")))
        }
    }

    fn report(&mut self, token: Token<'s>, message: &str) -> Reported {
        if !self.has_given_up {
            self.errors.push(token.error(message));
        }
        Reported
    }

    /// Skips to where the next statement probably starts.
    fn recover(&mut self) {
        use Kind::*;
        while self.advance().kind != Semicolon {
            if let Class | Fun | Var | For | If | While | Print | Return | End = self.peek().kind {
                break;
            }
        }
    }

    /// Runs `parse` one level deeper. Every cycle of calls in the parser passes through here.
    fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        if self.nesting == MAX_NESTING {
            // Going on would report each of the brackets that are still open.
            let reported = self.report(self.peek(), "Too much nesting.");
            self.has_given_up = true;
            self.position = self.tokens.len() - 1;
            return Err(reported);
        }
        self.nesting += 1;
        let result = parse(self);
        self.nesting -= 1;
        result
    }

    /// The parameters or arguments before a closing parenthesis.
    fn list<T>(&mut self, what: &str, item: fn(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        let mut items = Vec::new();
        let mut has_more = !self.is_at(Kind::CloseParen);
        while has_more {
            if items.len() == MAX_ARGUMENTS {
                let message = format!("Can't have more than {MAX_ARGUMENTS} {what}.");
                self.report(self.peek(), &message);
            }
            items.push(item(self)?);
            has_more = self.accept(Kind::Comma);
        }
        Ok(items)
    }
}

/// Declarations and statements.
impl<'s> Parser<'_, 's> {
    fn declarations_until(&mut self, end: Kind) -> Vec<Stmt<'s>> {
        let mut statements = Vec::new();
        while !self.is_at(end) && !self.is_at(Kind::End) {
            match self.declaration() {
                Ok(statement) => statements.push(statement),
                Err(Reported) => self.recover(),
            }
        }
        statements
    }

    fn declaration(&mut self) -> Parsed<Stmt<'s>> {
        let parse = match self.peek().kind {
            Kind::Class => Self::class_declaration,
            Kind::Fun => Self::function_declaration,
            Kind::Var => Self::variable_declaration,
            _ => return self.statement(),
        };
        self.advance();
        self.nested(parse)
    }

    fn class_declaration(&mut self) -> Parsed<Stmt<'s>> {
        let name = self.expect(Kind::Identifier, "class name")?;
        let mut class = Box::new(Class {
            superclass: None,
            methods: Vec::new(),
        });
        if self.accept(Kind::Less) {
            let source = self.expect(Kind::Identifier, "superclass name")?;
            class.superclass = Some(Superclass {
                source: Variable::new(source),
                binding: Variable::implied("super", source.line),
            });
        }
        self.expect(Kind::OpenBrace, "'{' before class body")?;
        while !self.is_at(Kind::CloseBrace) && !self.is_at(Kind::End) {
            let mut method = self.nested(|parser| parser.function("method"))?;
            method.this = Some(Variable::implied("this", method.name.line));
            class.methods.push(*method);
        }
        self.expect(Kind::CloseBrace, "'}' after class body")?;
        Ok(Stmt::Class(Variable::new(name), class))
    }

    fn function_declaration(&mut self) -> Parsed<Stmt<'s>> {
        let function = self.function("function")?;
        Ok(Stmt::Function(Variable::new(function.name), function))
    }

    fn function(&mut self, noun: &str) -> Parsed<Box<Function<'s>>> {
        let name = self.expect(Kind::Identifier, &format!("{noun} name"))?;
        self.expect(Kind::OpenParen, &format!("'(' after {noun} name"))?;
        let parameters = self.list("parameters", |parser| {
            let name = parser.expect(Kind::Identifier, "parameter name")?;
            Ok(Variable::new(name))
        })?;
        self.expect(Kind::CloseParen, "')' after parameters")?;
        self.expect(Kind::OpenBrace, &format!("'{{' before {noun} body"))?;
        Ok(Box::new(Function {
            name,
            this: None,
            parameters,
            body: self.block()?,
        }))
    }

    fn variable_declaration(&mut self) -> Parsed<Stmt<'s>> {
        let name = self.expect(Kind::Identifier, "variable name")?;
        let mut value = None;
        if self.accept(Kind::Assign) {
            value = Some(self.expression()?);
        }
        self.expect(Kind::Semicolon, "';' after variable declaration")?;
        Ok(Stmt::Var(Variable::new(name), value))
    }

    fn statement(&mut self) -> Parsed<Stmt<'s>> {
        self.nested(match self.peek().kind {
            Kind::OpenBrace => Self::block_statement,
            Kind::If => Self::if_statement,
            Kind::While => Self::while_statement,
            Kind::For => Self::for_statement,
            Kind::Print => Self::print_statement,
            Kind::Return => Self::return_statement,
            _ => Self::expression_statement,
        })
    }

    fn block_statement(&mut self) -> Parsed<Stmt<'s>> {
        self.advance();
        self.block().map(Stmt::Block)
    }

    /// What follows an opening brace.
    fn block(&mut self) -> Parsed<Vec<Stmt<'s>>> {
        let statements = self.declarations_until(Kind::CloseBrace);
        self.expect(Kind::CloseBrace, "'}' after block")?;
        Ok(statements)
    }

    fn if_statement(&mut self) -> Parsed<Stmt<'s>> {
        let mut branches = Vec::new();
        while self.accept(Kind::If) {
            self.expect(Kind::OpenParen, "'(' after 'if'")?;
            let condition = self.expression()?;
            self.expect(Kind::CloseParen, "')' after if condition")?;
            branches.push((condition, self.statement()?));
            if !self.accept(Kind::Else) {
                return Ok(Stmt::If(branches, None));
            }
        }
        Ok(Stmt::If(branches, Some(Box::new(self.statement()?))))
    }

    fn while_statement(&mut self) -> Parsed<Stmt<'s>> {
        self.advance();
        self.expect(Kind::OpenParen, "'(' after 'while'")?;
        let condition = self.expression()?;
        self.expect(Kind::CloseParen, "')' after condition")?;
        Ok(Stmt::Loop(Box::new(Loop {
            initializer: None,
            condition: Some(condition),
            increment: None,
            body: self.statement()?,
        })))
    }

    fn for_statement(&mut self) -> Parsed<Stmt<'s>> {
        self.advance();
        self.expect(Kind::OpenParen, "'(' after 'for'")?;
        Ok(Stmt::Loop(Box::new(Loop {
            initializer: self.for_initializer()?,
            condition: self.optional_expression(Kind::Semicolon, "';' after loop condition")?,
            increment: self.optional_expression(Kind::CloseParen, "')' after for clauses")?,
            body: self.statement()?,
        })))
    }

    fn for_initializer(&mut self) -> Parsed<Option<Stmt<'s>>> {
        if self.accept(Kind::Semicolon) {
            Ok(None)
        } else if self.accept(Kind::Var) {
            self.variable_declaration().map(Some)
        } else {
            self.expression_statement().map(Some)
        }
    }

    fn print_statement(&mut self) -> Parsed<Stmt<'s>> {
        self.advance();
        let value = self.expression()?;
        self.expect(Kind::Semicolon, "';' after value")?;
        Ok(Stmt::Print(value))
    }

    fn return_statement(&mut self) -> Parsed<Stmt<'s>> {
        let keyword = self.advance();
        let value = self.optional_expression(Kind::Semicolon, "';' after return value")?;
        Ok(Stmt::Return(keyword, value))
    }

    fn expression_statement(&mut self) -> Parsed<Stmt<'s>> {
        let value = self.expression()?;
        self.expect(Kind::Semicolon, "';' after expression")?;
        Ok(Stmt::Expression(value))
    }
}

/// Expressions.
impl<'s> Parser<'_, 's> {
    /// An expression or nothing, and then `end`.
    fn optional_expression(&mut self, end: Kind, what: &str) -> Parsed<Option<Expr<'s>>> {
        let mut value = None;
        if !self.is_at(end) {
            value = Some(self.expression()?);
        }
        self.expect(end, what)?;
        Ok(value)
    }

    fn expression(&mut self) -> Parsed<Expr<'s>> {
        self.nested(|parser| {
            let left = parser.binary(0)?;
            if parser.is_at(Kind::Assign) {
                parser.assignment(left)
            } else {
                Ok(left)
            }
        })
    }

    fn assignment(&mut self, target: Expr<'s>) -> Parsed<Expr<'s>> {
        let equals = self.advance();
        let value = Box::new(self.expression()?);
        match target {
            Expr::Variable(variable) => return Ok(Expr::Assign(variable, value)),
            Expr::Postfix(first, mut suffixes) => {
                if let Some(Suffix::Property(name)) = suffixes.pop() {
                    return Ok(Expr::SetProperty {
                        object: Box::new(Expr::Postfix(first, suffixes)),
                        name,
                        value,
                    });
                }
            }
            _ => {}
        }
        // The parser has not lost its place, so it goes on.
        self.report(equals, "Invalid assignment target.");
        Ok(*value)
    }

    /// Operands joined by the operators whose precedence is above `floor`.
    fn binary(&mut self, floor: u8) -> Parsed<Expr<'s>> {
        let first = self.unary()?;
        let mut rest = Vec::new();
        while let Some(level) = precedence(self.peek().kind).filter(|&level| level > floor) {
            let operator = self.advance();
            rest.push((operator, self.nested(|parser| parser.binary(level))?));
        }
        if rest.is_empty() {
            return Ok(first);
        }
        Ok(Expr::Binary(Box::new(first), rest))
    }

    fn unary(&mut self) -> Parsed<Expr<'s>> {
        if let Kind::Not | Kind::Minus = self.peek().kind {
            let operator = self.advance();
            return Ok(Expr::Unary(operator, Box::new(self.nested(Self::unary)?)));
        }
        let first = self.primary()?;
        let suffixes = self.suffixes()?;
        if suffixes.is_empty() {
            return Ok(first);
        }
        Ok(Expr::Postfix(Box::new(first), suffixes))
    }

    fn suffixes(&mut self) -> Parsed<Vec<Suffix<'s>>> {
        let mut suffixes = Vec::new();
        loop {
            if self.accept(Kind::Dot) {
                let name = self.expect(Kind::Identifier, "property name after '.'")?;
                suffixes.push(match self.arguments()? {
                    Some(arguments) => Suffix::Invoke(name, arguments),
                    None => Suffix::Property(name),
                });
            } else if let Some(arguments) = self.arguments()? {
                suffixes.push(Suffix::Call(arguments));
            } else {
                return Ok(suffixes);
            }
        }
    }

    /// The arguments of a call, if one is next.
    fn arguments(&mut self) -> Parsed<Option<Arguments<'s>>> {
        if !self.accept(Kind::OpenParen) {
            return Ok(None);
        }
        let values = self.list("arguments", Self::expression)?;
        let line = self.expect(Kind::CloseParen, "')' after arguments")?.line;
        Ok(Some(Arguments { values, line }))
    }

    fn primary(&mut self) -> Parsed<Expr<'s>> {
        match self.peek().kind {
            Kind::Nil | Kind::True | Kind::False | Kind::Number | Kind::String => {
                Ok(Expr::Literal(self.advance()))
            }
            Kind::Identifier => Ok(Expr::Variable(Variable::new(self.advance()))),
            Kind::This => Ok(Expr::This(Variable::new(self.advance()))),
            Kind::Super => self.super_access(),
            Kind::OpenParen => {
                self.advance();
                let inner = self.expression()?;
                self.expect(Kind::CloseParen, "')' after expression")?;
                Ok(Expr::Group(Box::new(inner)))
            }
            _ => Err(self.report(self.peek(), "Expect expression.")),
        }
    }

    fn super_access(&mut self) -> Parsed<Expr<'s>> {
        let keyword = self.advance();
        self.expect(Kind::Dot, "'.' after 'super'")?;
        Ok(Expr::Super(Box::new(Super {
            superclass: Variable::new(keyword),
            this: Variable::implied("this", keyword.line),
            method: self.expect(Kind::Identifier, "superclass method name")?,
            arguments: self.arguments()?,
        })))
    }
}

/// How tightly a binary operator binds.
fn precedence(kind: Kind) -> Option<u8> {
    Some(match kind {
        Kind::Or => 1,
        Kind::And => 2,
        Kind::Equal | Kind::NotEqual => 3,
        Kind::Less | Kind::LessEqual | Kind::Greater | Kind::GreaterEqual => 4,
        Kind::Plus | Kind::Minus => 5,
        Kind::Star | Kind::Slash => 6,
        _ => return None,
    })
}
