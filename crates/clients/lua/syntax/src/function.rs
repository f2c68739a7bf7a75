//! A compiled function and its debug information.

use std::fmt;
use std::rc::Rc;

use crate::meter::BLOCK_OVERHEAD;
use crate::{Const, Local, Name, Op, Reg, Upvalue};

/// Some bytes of a chunk.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Span {
    /// The offset of the first.
    pub start: u32,
    /// The offset after the last.
    pub end: u32,
}

/// A literal.
#[derive(Clone, Debug, PartialEq)]
pub enum Constant {
    /// `nil`
    Nil,
    /// `true` or `false`
    Bool(bool),
    /// An integer.
    Int(i64),
    /// A float; never NaN.
    Float(f64),
    /// A string.
    String(Name),
}

/// Where [`Op::Closure`] finds a value to copy into the new closure.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CaptureSource {
    /// In a register.
    Register(Reg),
    /// Among the captures of the closure that runs the op.
    Capture(u8),
    /// It is the closure that runs the op.
    Enclosing,
}

/// A variable of an enclosing function that a function uses.
#[derive(Clone, Debug)]
pub struct Capture {
    /// Where it comes from; without meaning for a main function's `_ENV`.
    pub source: CaptureSource,
    /// Whether the captured value is the variable's cell.
    pub is_cell: bool,
}

/// What is known of a table constructor before it runs.
#[derive(Clone, Debug, Default)]
pub struct TableTemplate {
    /// Distinct short strings, in the order of their [`Op::InitField`] slots.
    pub keys: Vec<Const>,
    /// The number of positional items, an open list left out.
    pub items: u32,
    /// The number of keyed entries that `keys` does not cover.
    pub(crate) other_entries: u32,
}

/// How the source refers to a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NameKind {
    /// A local variable.
    Local,
    /// A captured variable.
    Upvalue,
    /// A field of `_ENV`.
    Global,
    /// A field of another table.
    Field,
    /// The callee in `object:name()`.
    Method,
    /// A string literal.
    Constant,
}

impl NameKind {
    /// The word that messages use.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Local => "local",
            Self::Upvalue => "upvalue",
            Self::Global => "global",
            Self::Field => "field",
            Self::Method => "method",
            Self::Constant => "constant",
        }
    }
}

/// The name of an operand, for messages.
#[derive(Clone, Debug)]
pub struct OperandName {
    pub(crate) pc: u32,
    pub(crate) operand: u8,
    /// What sort of name it is.
    pub kind: NameKind,
    /// The name.
    pub name: Name,
}

/// The bytecode of one function.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Function {
    /// The ops. Control never runs past the last.
    pub code: Vec<Op>,
    /// The source line of each op.
    pub lines: Vec<u32>,
    /// The expression or statement of each op, in [`text`](Self::text).
    pub spans: Vec<Span>,
    /// The whole chunk, which reports quote.
    pub text: Rc<[u8]>,
    /// The function itself; empty for a main function.
    pub span: Span,
    /// For each op, a bound: the registers from there on are dead before it, but for an open list.
    pub live_registers: Vec<u8>,
    /// The literals.
    pub constants: Vec<Constant>,
    /// The table constructors.
    pub templates: Vec<TableTemplate>,
    /// The functions that are written directly inside this one.
    pub children: Vec<Rc<Function>>,
    /// What a closure of this function holds.
    pub captures: Vec<Capture>,
    /// The variables of enclosing functions that it names, in the order of the source.
    pub upvalues: Vec<Upvalue>,
    /// Its own variables, in the order in which their scopes start.
    pub locals: Vec<Local>,
    /// The number of named parameters.
    pub params: u8,
    /// Whether it takes `...`.
    pub is_vararg: bool,
    /// The number of registers.
    pub frame_size: u8,
    /// The line of `function`; 0 for a main function.
    pub first_line: u32,
    /// The line of `end`; 0 for a main function.
    pub last_line: u32,
    /// The name that its `function` statement gives it, such as `List:add`, for diagnostics.
    pub name: Option<Name>,
    /// Sorted by pc.
    pub(crate) operand_names: Vec<OperandName>,
    pub(crate) closing: std::cell::OnceCell<Box<crate::closing::Closing>>,
}

impl Function {
    /// About the memory that it takes, without its children, the text, and the bytes of strings.
    pub fn bytes(&self) -> usize {
        fn of<T>(items: &[T]) -> usize {
            size_of_val(items) + if items.is_empty() { 0 } else { BLOCK_OVERHEAD }
        }
        let ops = of(&self.code) + of(&self.lines) + of(&self.spans) + of(&self.live_registers);
        let variables = of(&self.captures) + of(&self.upvalues) + of(&self.locals);
        let templates = of(&self.templates) + 2 * BLOCK_OVERHEAD * self.templates.len();
        size_of::<Self>()
            + BLOCK_OVERHEAD
            + ops
            + variables
            + templates
            + of(&self.constants)
            + of(&self.children)
            + of(&self.operand_names)
    }

    pub(crate) fn shrink_to_fit(&mut self) {
        self.code.shrink_to_fit();
        self.lines.shrink_to_fit();
        self.spans.shrink_to_fit();
        self.live_registers.shrink_to_fit();
        self.constants.shrink_to_fit();
        self.templates.shrink_to_fit();
        self.children.shrink_to_fit();
        self.upvalues.shrink_to_fit();
        self.locals.shrink_to_fit();
        self.operand_names.shrink_to_fit();
    }

    /// The name of an operand of the op at `pc`. Operand 0 is the callee, the indexed value, the
    /// variable to close or the leftmost operand; further operands count up from there.
    pub fn operand_name(&self, pc: usize, operand: u8) -> Option<&OperandName> {
        let names = &self.operand_names;
        let first = names.partition_point(|name| (name.pc as usize) < pc);
        let mut at_pc = names[first..]
            .iter()
            .take_while(|name| name.pc as usize == pc);
        at_pc.find(|name| name.operand == operand)
    }
}

/// Lists the ops, one on a line, and then those of the children.
impl fmt::Display for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "function at line {}", self.first_line)?;
        for (pc, op) in self.code.iter().enumerate() {
            writeln!(f, "{pc:4} {op:?}")?;
        }
        self.children.iter().try_for_each(|child| child.fmt(f))
    }
}
