//! The syntax tree.
//!
//! Chains of operators, of calls and of `else if` are lists. So the tree is only as deep as the source
//! is nested, which the parser limits, and the later passes may recurse on it.

use super::scanner::{Kind, Token};

/// Identifies one declaration of a local variable in the script.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct LocalId(pub u32);

/// A declaration or a use of a variable, `this` and `super` included.
pub struct Variable<'s> {
    pub name: Token<'s>,
    /// Set by the resolver, unless it is a global.
    pub local: Option<LocalId>,
}

impl<'s> Variable<'s> {
    pub fn new(name: Token<'s>) -> Self {
        Self { name, local: None }
    }

    /// A variable that the source implies on `line` without naming it.
    pub fn implied(text: &'s str, line: u32) -> Self {
        let kind = Kind::Identifier;
        Self::new(Token { kind, text, line })
    }
}

pub enum Expr<'s> {
    Literal(Token<'s>),
    Variable(Variable<'s>),
    This(Variable<'s>),
    Super(Box<Super<'s>>),
    Group(Box<Expr<'s>>),
    Unary(Token<'s>, Box<Expr<'s>>),
    /// An operand, then operators with their right operands, which apply from left to right.
    Binary(Box<Expr<'s>>, Vec<(Token<'s>, Expr<'s>)>),
    Postfix(Box<Expr<'s>>, Vec<Suffix<'s>>),
    Assign(Variable<'s>, Box<Expr<'s>>),
    SetProperty {
        object: Box<Expr<'s>>,
        name: Token<'s>,
        value: Box<Expr<'s>>,
    },
}

/// `super.method`, and its arguments if it is called at once.
pub struct Super<'s> {
    pub superclass: Variable<'s>,
    pub this: Variable<'s>,
    pub method: Token<'s>,
    pub arguments: Option<Arguments<'s>>,
}

pub enum Suffix<'s> {
    Property(Token<'s>),
    Call(Arguments<'s>),
    Invoke(Token<'s>, Arguments<'s>),
}

pub struct Arguments<'s> {
    pub values: Vec<Expr<'s>>,
    /// The line of the closing parenthesis.
    pub line: u32,
}

pub enum Stmt<'s> {
    Expression(Expr<'s>),
    Print(Expr<'s>),
    Return(Token<'s>, Option<Expr<'s>>),
    Block(Vec<Stmt<'s>>),
    /// The conditions and bodies of `if` and each `else if`, then the last `else`.
    If(Vec<(Expr<'s>, Stmt<'s>)>, Option<Box<Stmt<'s>>>),
    Loop(Box<Loop<'s>>),
    Var(Variable<'s>, Option<Expr<'s>>),
    Function(Variable<'s>, Box<Function<'s>>),
    Class(Variable<'s>, Box<Class<'s>>),
}

/// A `for` or a `while`.
pub struct Loop<'s> {
    pub initializer: Option<Stmt<'s>>,
    pub condition: Option<Expr<'s>>,
    pub increment: Option<Expr<'s>>,
    pub body: Stmt<'s>,
}

pub struct Function<'s> {
    pub name: Token<'s>,
    /// Only a method has it.
    pub this: Option<Variable<'s>>,
    pub parameters: Vec<Variable<'s>>,
    pub body: Vec<Stmt<'s>>,
}

impl Function<'_> {
    pub fn is_initializer(&self) -> bool {
        self.this.is_some() && self.name.text == "init"
    }
}

pub struct Class<'s> {
    pub superclass: Option<Superclass<'s>>,
    pub methods: Vec<Function<'s>>,
}

pub struct Superclass<'s> {
    /// The variable after `<`.
    pub source: Variable<'s>,
    /// The declaration of `super`, which the methods capture.
    pub binding: Variable<'s>,
}
