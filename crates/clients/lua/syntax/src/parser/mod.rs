//! Tokens to a tree, by recursive descent to a depth of at most [`limits::NESTING`].

mod expression;
mod statement;

use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::ast::{
    Attribute, Chunk, ConstantKey, Expr, ExprId, ExprKind, ExprList, FunctionBody, FunctionId,
    LiteralId, Location, Parts, StandIns, VarId,
};
use crate::lexer::Lexer;
use crate::meter::{BLOCK_OVERHEAD, Meter, hashed_size};
use crate::scope::Scopes;
use crate::token::{Symbol, Token, TokenKind};
use crate::{Constant, FIRST_CAPACITY, Name, Result, Span, SyntaxError, limits};

pub(crate) fn parse(source: &[u8], meter: &Meter) -> Result<Chunk> {
    let mut lexer = Lexer::new(source);
    let environment = lexer.intern(b"_ENV");
    let mut parser = Parser {
        token: lexer.next_token()?,
        lookahead: None,
        previous: Location {
            line: 1,
            span: Span::default(),
        },
        lexer,
        scopes: Scopes::new(environment.clone()),
        environment,
        exprs: Vec::with_capacity(2 * FIRST_CAPACITY),
        parts: Parts::default(),
        literal_ids: FxHashMap::with_capacity_and_hasher(FIRST_CAPACITY, FxBuildHasher),
        pending: Vec::new(),
        meter,
        table_bytes: 0,
        depth: 0,
        context: FunctionContext {
            is_vararg: true,
            ..FunctionContext::default()
        },
    };
    parser.scopes.enter_function(0);
    let mut body = parser.statements()?;
    body.end = parser.previous;
    if parser.token.kind != TokenKind::End {
        return Err(parser.error("<eof> expected"));
    }
    parser.leave_function()?;
    let main = FunctionBody {
        name: None,
        own_variable: None,
        params: Vec::new(),
        upvalues: vec![VarId(0)],
        is_vararg: true,
        body,
        first_line: 0,
        span: Span::default(),
    };
    Ok(Chunk {
        main,
        exprs: parser.exprs,
        parts: parser.parts,
        bindings: parser.scopes.bindings,
        stand_ins: StandIns::default(),
    })
}

struct Parser<'a> {
    lexer: Lexer<'a>,
    token: Token,
    lookahead: Option<Token>,
    /// The last token consumed.
    previous: Location,
    scopes: Scopes,
    environment: Name,
    exprs: Vec<Expr>,
    parts: Parts,
    literal_ids: FxHashMap<ConstantKey, LiteralId>,
    /// The members so far of the lists that are being read.
    pending: Vec<ExprId>,
    meter: &'a Meter<'a>,
    /// What the meter has been told of the lexer's names and of the scopes.
    table_bytes: usize,
    depth: usize,
    context: FunctionContext,
}

#[derive(Default)]
struct FunctionContext {
    is_vararg: bool,
    open_loops: usize,
    /// The line of the first `break` outside a loop.
    stray_break: Option<u32>,
}

/// What the text before a function's parameters says of it.
#[derive(Default)]
struct FunctionHeading {
    /// The offset of `function`.
    start: u32,
    name: Option<Name>,
    own_variable: Option<VarId>,
    is_method: bool,
}

/// Adds an item and counts it. Returns its position, which the limit on a chunk's size makes fit.
fn push<T>(meter: &Meter, items: &mut Vec<T>, item: T) -> u32 {
    meter.add(size_of::<T>());
    items.push(item);
    items.len() as u32 - 1
}

impl Parser<'_> {
    fn advance(&mut self) -> Result<()> {
        let table_bytes = self.lexer.name_bytes() + self.scopes.bytes();
        self.meter.add(table_bytes - self.table_bytes);
        self.table_bytes = table_bytes;
        self.meter.check(self.token.line)?;
        self.previous = self.token.location();
        self.token = match self.lookahead.take() {
            Some(token) => token,
            None => self.lexer.next_token()?,
        };
        Ok(())
    }

    fn next_is(&mut self, symbol: Symbol) -> Result<bool> {
        let token = match self.lookahead.take() {
            Some(token) => token,
            None => self.lexer.next_token()?,
        };
        Ok(self.lookahead.insert(token).kind == TokenKind::Symbol(symbol))
    }

    fn symbol(&self) -> Option<Symbol> {
        match self.token.kind {
            TokenKind::Symbol(symbol) => Some(symbol),
            _ => None,
        }
    }

    fn at(&self, symbol: Symbol) -> bool {
        self.symbol() == Some(symbol)
    }

    fn accept(&mut self, symbol: Symbol) -> Result<bool> {
        let found = self.at(symbol);
        if found {
            self.advance()?;
        }
        Ok(found)
    }

    fn expect(&mut self, symbol: Symbol) -> Result<()> {
        if self.accept(symbol)? {
            return Ok(());
        }
        Err(self.error(&format!("'{}' expected", symbol.text())))
    }

    fn expect_closing(&mut self, close: Symbol, open: Symbol, line: u32) -> Result<()> {
        if self.at(close) || line == self.token.line {
            return self.expect(close);
        }
        let (close, open) = (close.text(), open.text());
        Err(self.error(&format!(
            "'{close}' expected (to close '{open}' at line {line})"
        )))
    }

    fn name(&mut self) -> Result<Name> {
        let TokenKind::Name(name) = self.token.kind.clone() else {
            return Err(self.error("<name> expected"));
        };
        self.advance()?;
        Ok(name)
    }

    fn error(&self, message: &str) -> Box<SyntaxError> {
        self.lexer.error_near(message, &self.token)
    }

    /// An error for which the current token is not to blame.
    fn semantic_error(&self, message: String) -> Box<SyntaxError> {
        SyntaxError::new(self.token.line, message)
    }

    fn descend(&mut self) -> Result<()> {
        self.depth += 1;
        if self.depth <= limits::NESTING {
            return Ok(());
        }
        let limit = limits::NESTING;
        Err(self.error(&format!(
            "syntax stack overflow: too many nested levels (limit is {limit})"
        )))
    }

    /// The offset of the current token.
    fn start(&self) -> u32 {
        self.token.location().span.start
    }

    /// The text from the offset `start` to the last token consumed, with errors at `line`.
    fn since(&self, start: u32, line: u32) -> Location {
        let end = self.previous.span.end;
        Location {
            line,
            span: Span { start, end },
        }
    }

    fn add(&mut self, kind: ExprKind, at: Location) -> ExprId {
        ExprId(push(self.meter, &mut self.exprs, Expr { kind, at }))
    }

    fn literal_kind(&mut self, value: Constant) -> ExprKind {
        let id = self.literal_ids.entry((&value).into()).or_insert_with(|| {
            self.meter.add(hashed_size::<(ConstantKey, LiteralId)>());
            LiteralId(push(self.meter, &mut self.parts.literals, value))
        });
        ExprKind::Literal(*id)
    }

    fn add_literal(&mut self, value: Constant, at: Location) -> ExprId {
        let kind = self.literal_kind(value);
        self.add(kind, at)
    }

    /// Makes a list of the pending expressions from position `first` on.
    fn finish_list(&mut self, first: usize) -> ExprList {
        let start = self.parts.listed.len() as u32;
        self.meter.add(size_of_val(&self.pending[first..]));
        self.parts.listed.extend(self.pending.drain(first..));
        let end = self.parts.listed.len() as u32;
        ExprList { start, end }
    }

    fn list_of(&mut self, only: ExprId) -> ExprList {
        self.pending.push(only);
        self.finish_list(self.pending.len() - 1)
    }

    fn boxed<T>(&self, part: T) -> Box<T> {
        self.meter.add(size_of::<T>() + BLOCK_OVERHEAD);
        Box::new(part)
    }

    /// The items without spare room. The meter has counted each of them.
    fn sealed<T>(&self, items: Vec<T>) -> Box<[T]> {
        self.meter.add(BLOCK_OVERHEAD);
        items.into()
    }

    fn kind(&self, id: ExprId) -> &ExprKind {
        &self.exprs[id.0 as usize].kind
    }

    fn declare(&mut self, name: Name, attribute: Attribute) -> Result<VarId> {
        self.scopes
            .declare(name, self.previous.span, attribute)
            .map_err(|message| self.error(&message))
    }

    /// Parses from the parameters to `end`.
    fn function(&mut self, heading: FunctionHeading, first_line: u32) -> Result<ExprId> {
        let outer = std::mem::take(&mut self.context);
        self.scopes.enter_function(first_line);
        let params = self.parameters(heading.is_method)?;
        let body = self.statements()?;
        self.expect_closing(Symbol::End, Symbol::Function, first_line)?;
        let upvalues = self.leave_function()?;
        let is_vararg = std::mem::replace(&mut self.context, outer).is_vararg;
        let FunctionHeading {
            start,
            name,
            own_variable,
            ..
        } = heading;
        let at = self.since(start, self.previous.line);
        self.meter
            .add(size_of::<VarId>() * upvalues.capacity() + 2 * BLOCK_OVERHEAD);
        let function = FunctionBody {
            name,
            own_variable,
            params,
            upvalues,
            is_vararg,
            body,
            first_line,
            span: at.span,
        };
        let function = FunctionId(push(self.meter, &mut self.parts.functions, function));
        Ok(self.add(ExprKind::Function(function), at))
    }

    fn parameters(&mut self, is_method: bool) -> Result<Vec<VarId>> {
        let mut params = Vec::new();
        if is_method {
            let name = self.lexer.intern(b"self");
            params.push(self.declare(name, Attribute::None)?);
        }
        self.expect(Symbol::OpenParen)?;
        let mut more = !self.at(Symbol::CloseParen);
        while more {
            if self.accept(Symbol::Ellipsis)? {
                self.context.is_vararg = true;
                break;
            }
            if !matches!(self.token.kind, TokenKind::Name(_)) {
                return Err(self.error("<name> or '...' expected"));
            }
            let name = self.name()?;
            params.push(self.declare(name, Attribute::None)?);
            more = self.accept(Symbol::Comma)?;
        }
        self.scopes.activate(&params);
        self.expect(Symbol::CloseParen)?;
        Ok(params)
    }

    fn leave_function(&mut self) -> Result<Vec<VarId>> {
        if let Some(line) = self.context.stray_break {
            return Err(self.semantic_error(format!("break outside loop at line {line}")));
        }
        self.scopes
            .leave_function()
            .map_err(|message| self.semantic_error(message))
    }
}
