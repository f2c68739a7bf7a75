//! The tree of a chunk, with its names resolved.
//!
//! Expressions live in one vector, because a chain such as `a + b + c` or `a.b.c` leans left to any
//! depth: nothing may recurse on a left operand, and that includes dropping it. The tree is
//! most of the memory that compiling takes, so its nodes are small, and name their larger parts by
//! position in the [`Parts`].

use std::cell::OnceCell;
use std::ops::Index;

use crate::{ArithOp, Comparison, Constant, Name, Reg, Span, UnaryOp};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ExprId(pub(crate) u32);

/// Variables are numbered in the order of their declarations.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct VarId(pub(crate) u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct LabelId(pub(crate) u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct GotoId(pub(crate) u32);

/// Where something is written.
#[derive(Clone, Copy)]
pub(crate) struct Location {
    /// The line that an error in its own operation reports, which need not be its first.
    pub(crate) line: u32,
    pub(crate) span: Span,
}

pub(crate) struct Chunk {
    pub(crate) main: FunctionBody,
    pub(crate) exprs: Vec<Expr>,
    pub(crate) parts: Parts,
    pub(crate) bindings: Bindings,
    pub(crate) stand_ins: StandIns,
}

/// The names of what has none in the source. All their uses share them, and the first makes them.
#[derive(Default)]
pub(crate) struct StandIns {
    integer_key: OnceCell<Name>,
    unknown_key: OnceCell<Name>,
    loop_state: OnceCell<Name>,
}

impl StandIns {
    pub(crate) fn integer_key(&self) -> &Name {
        self.integer_key
            .get_or_init(|| Name::from(*b"integer index"))
    }

    pub(crate) fn unknown_key(&self) -> &Name {
        self.unknown_key.get_or_init(|| Name::from(*b"?"))
    }

    pub(crate) fn loop_state(&self) -> &Name {
        self.loop_state.get_or_init(|| Name::from(*b"(for state)"))
    }
}

/// What nodes refer to.
#[derive(Default)]
pub(crate) struct Parts {
    /// No two are the same.
    pub(crate) literals: Vec<Constant>,
    pub(crate) functions: Vec<FunctionBody>,
    pub(crate) tables: Vec<Box<[Entry]>>,
    pub(crate) calls: Vec<CallSuffix>,
    /// The members of every [`ExprList`].
    pub(crate) listed: Vec<ExprId>,
}

macro_rules! part_ids {
    ($($id:ident => $field:ident: $part:ty,)*) => {$(
        #[derive(Clone, Copy)]
        pub(crate) struct $id(pub(crate) u32);

        impl Index<$id> for Parts {
            type Output = $part;

            fn index(&self, id: $id) -> &$part {
                &self.$field[id.0 as usize]
            }
        }
    )*};
}

part_ids! {
    LiteralId => literals: Constant,
    FunctionId => functions: FunctionBody,
    TableId => tables: [Entry],
    CallId => calls: CallSuffix,
}

/// Some expressions, as a range of [`Parts::listed`].
#[derive(Clone, Copy, Default)]
pub(crate) struct ExprList {
    pub(crate) start: u32,
    pub(crate) end: u32,
}

impl Index<ExprList> for Parts {
    type Output = [ExprId];

    fn index(&self, list: ExprList) -> &[ExprId] {
        &self.listed[list.start as usize..list.end as usize]
    }
}

/// What follows the callee.
pub(crate) struct CallSuffix {
    /// A method's name, and where that is.
    pub(crate) method: Option<(Name, Location)>,
    pub(crate) args: ExprList,
}

/// A constant with the equality that sharing needs: 0.0 is not -0.0.
#[derive(PartialEq, Eq, Hash)]
pub(crate) enum ConstantKey {
    Nil,
    Bool(bool),
    Int(i64),
    Float(u64),
    /// The address of the text, which the lexer has interned and the constant keeps alive.
    String(*const u8),
}

impl From<&Constant> for ConstantKey {
    fn from(value: &Constant) -> Self {
        match value {
            Constant::Nil => Self::Nil,
            Constant::Bool(value) => Self::Bool(*value),
            Constant::Int(value) => Self::Int(*value),
            Constant::Float(value) => Self::Float(value.to_bits()),
            Constant::String(text) => Self::String(text.as_ptr()),
        }
    }
}

/// What scope analysis finds.
#[derive(Default)]
pub(crate) struct Bindings {
    /// The first is the main function's `_ENV`.
    pub(crate) variables: Vec<Variable>,
    pub(crate) labels: Vec<Label>,
    /// The label of each `goto`; none only while parsing.
    pub(crate) gotos: Vec<Option<LabelId>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Attribute {
    None,
    Const,
    Close,
}

pub(crate) struct Variable {
    pub(crate) name: Name,
    /// The name in its declaration.
    pub(crate) span: Span,
    pub(crate) attribute: Attribute,
    /// How deep its function is nested: 1 for the main function, 0 outside it.
    pub(crate) depth: usize,
    pub(crate) reg: Reg,
    pub(crate) is_captured: bool,
    pub(crate) is_assigned: bool,
    /// The value of a `<const>` variable, if that is a literal.
    pub(crate) literal: Option<Constant>,
}

impl Variable {
    pub(crate) fn is_cell(&self) -> bool {
        self.is_captured && self.is_assigned
    }
}

pub(crate) struct Label {
    pub(crate) line: u32,
    /// The first register that is out of scope there.
    pub(crate) level: Reg,
    /// Whether a later `goto` comes back to it.
    pub(crate) is_loop: bool,
}

pub(crate) struct FunctionBody {
    pub(crate) name: Option<Name>,
    /// The variable that a `local function` declares.
    pub(crate) own_variable: Option<VarId>,
    pub(crate) params: Vec<VarId>,
    /// The variables of enclosing functions that it names, in the order of the source.
    pub(crate) upvalues: Vec<VarId>,
    pub(crate) is_vararg: bool,
    pub(crate) body: Block,
    pub(crate) first_line: u32,
    pub(crate) span: Span,
}

pub(crate) struct Expr {
    pub(crate) kind: ExprKind,
    pub(crate) at: Location,
}

/// A comparison as written: `a > b` is `Lt`, swapped, and `a ~= b` is `Eq`, negated.
#[derive(Clone, Copy)]
pub(crate) struct Relation {
    pub(crate) comparison: Comparison,
    pub(crate) is_swapped: bool,
    pub(crate) is_negated: bool,
}

pub(crate) enum ExprKind {
    Literal(LiteralId),
    Vararg,
    Variable(VarId),
    Function(FunctionId),
    Table(TableId),
    /// Keeps one value, and is not a place.
    Paren(ExprId),
    Index {
        table: ExprId,
        key: ExprId,
    },
    /// With a method, `callee` is the object.
    Call {
        callee: ExprId,
        suffix: CallId,
    },
    Unary(UnaryOp, ExprId),
    Arith(ArithOp, ExprId, ExprId),
    Compare(Relation, ExprId, ExprId),
    Concat(ExprId, ExprId),
    /// `or` stops at a true left operand, `and` at a false one.
    Logic {
        stops_at: bool,
        lhs: ExprId,
        rhs: ExprId,
    },
}

impl ExprKind {
    pub(crate) fn has_many_values(&self) -> bool {
        matches!(self, Self::Vararg | Self::Call { .. })
    }
}

pub(crate) struct Entry {
    pub(crate) key: Option<ExprId>,
    pub(crate) value: ExprId,
}

pub(crate) struct Block {
    pub(crate) statements: Box<[Statement]>,
    /// The line of its last token.
    pub(crate) last_line: u32,
    /// The token that ends it.
    pub(crate) end: Location,
}

pub(crate) struct Statement {
    pub(crate) kind: StatementKind,
    pub(crate) at: Location,
}

pub(crate) enum StatementKind {
    Local {
        variables: Box<[VarId]>,
        values: ExprList,
    },
    LocalFunction {
        variable: VarId,
        function: ExprId,
    },
    Assign {
        places: ExprList,
        values: ExprList,
    },
    Call(ExprId),
    Do(Box<Block>),
    If {
        arms: Box<[(ExprId, Block)]>,
        otherwise: Option<Box<Block>>,
    },
    While {
        condition: ExprId,
        body: Box<Block>,
    },
    Repeat {
        body: Box<Block>,
        condition: ExprId,
    },
    NumericFor {
        variable: VarId,
        bounds: [ExprId; 3],
        body: Box<Block>,
    },
    GenericFor(Box<GenericFor>),
    Return(ExprList),
    Break,
    Goto(GotoId),
    Label(LabelId),
}

pub(crate) struct GenericFor {
    pub(crate) variables: Vec<VarId>,
    pub(crate) values: ExprList,
    pub(crate) body: Block,
}

const _: () = assert!(size_of::<Expr>() <= 24 && size_of::<Statement>() <= 48);
