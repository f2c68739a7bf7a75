//! The bytecode.
//!
//! A function's parameters arrive in its first registers, and every other register is written
//! before it is read. An op that makes an open list ([`Want::All`]) is followed at once by the op
//! that consumes it ([`List::open`]), which is never the target of a jump.

use std::fmt;

/// A register of the running function.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Reg(pub u8);

impl Reg {
    /// The register's position in its frame.
    pub fn index(self) -> usize {
        self.0.into()
    }

    /// The register `count` places above this one.
    pub fn plus(self, count: u8) -> Reg {
        Reg(self.0 + count)
    }
}

/// An index into [`Function::constants`](crate::Function::constants).
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Const(pub u32);

impl Const {
    /// The position in the table of constants.
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// A [`Const`] that is small enough to share an op with a [`Target`].
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct ShortConst(pub u16);

impl From<ShortConst> for Const {
    fn from(short: ShortConst) -> Const {
        Const(short.0.into())
    }
}

/// The position of an op in its function.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Target([u8; 3]);

impl Target {
    pub(crate) fn new(pc: usize) -> Self {
        let [low, middle, high, ..] = pc.to_le_bytes();
        Self([low, middle, high])
    }

    /// The index into [`Function::code`](crate::Function::code).
    pub fn pc(self) -> usize {
        let [low, middle, high] = self.0;
        u32::from_le_bytes([low, middle, high, 0]) as usize
    }
}

/// Values in consecutive registers.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct List {
    /// How many are known to be there.
    pub fixed: u8,
    /// Whether all the results of the previous op follow those.
    pub open: bool,
}

/// How many results an op keeps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Want {
    /// This many, padded with nil.
    Exactly(u8),
    /// All of them, as an open list.
    All,
}

/// A binary operator on numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(u8)]
pub enum ArithOp {
    /// `+`
    Add,
    /// `-`
    Sub,
    /// `*`
    Mul,
    /// `/`
    Div,
    /// `%`
    Mod,
    /// `//`
    FloorDiv,
    /// `^`
    Pow,
    /// `&`
    BitAnd,
    /// `|`
    BitOr,
    /// `~`
    BitXor,
    /// `<<`
    Shl,
    /// `>>`
    Shr,
}

impl ArithOp {
    /// Whether the operator converts its operands to integers.
    pub fn is_bitwise(self) -> bool {
        self as u8 >= Self::BitAnd as u8
    }
}

/// A unary operator.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(u8)]
pub enum UnaryOp {
    /// `-`
    Neg,
    /// `~`
    BitNot,
    /// `not`
    Not,
    /// `#`
    Len,
}

/// The comparisons that the others are made from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(u8)]
pub enum Comparison {
    /// `==`
    Eq,
    /// `<`
    Lt,
    /// `<=`
    Le,
}

/// A comparison and the outcome on which to jump. `not (a < b)` is not `a >= b`, because of NaN and
/// of metamethods.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Condition(u8);

impl Condition {
    pub(crate) fn new(comparison: Comparison, jump_if: bool) -> Self {
        Self((comparison as u8) << 1 | u8::from(jump_if))
    }

    /// What is computed.
    pub fn comparison(self) -> Comparison {
        match self.0 >> 1 {
            0 => Comparison::Eq,
            1 => Comparison::Lt,
            _ => Comparison::Le,
        }
    }

    /// The outcome that takes the jump.
    pub fn jump_if(self) -> bool {
        self.0 & 1 != 0
    }
}

/// One operation. In the descriptions, a register's name stands for its value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(
    missing_docs,
    reason = "each variant's description covers its operands"
)]
pub enum Op {
    /// `dst = src`
    Move { dst: Reg, src: Reg },
    /// Sets `count` registers from `dst` on to nil.
    LoadNil { dst: Reg, count: u8 },
    /// `dst = value`
    LoadConst { dst: Reg, value: Const },
    /// `dst` = the running closure: how a `local function` that is never assigned names itself.
    LoadSelf { dst: Reg },

    /// Replaces the value in `reg` by a new cell that holds it.
    NewCell { reg: Reg },
    /// `dst` = what `cell` holds.
    GetCell { dst: Reg, cell: Reg },
    /// Stores `src` in `cell`.
    SetCell { cell: Reg, src: Reg },
    /// `dst` = a capture of the running closure that is not a cell.
    GetCapture { dst: Reg, capture: u8 },
    /// `dst` = what a captured cell holds.
    GetCaptureCell { dst: Reg, capture: u8 },
    /// Stores `src` in a captured cell.
    SetCaptureCell { capture: u8, src: Reg },
    /// `dst` = a new closure of [`Function::children`](crate::Function::children)`[child]`.
    Closure { dst: Reg, child: u32 },

    /// `dst` = a new table with the keys of
    /// [`Function::templates`](crate::Function::templates)`[template]`, all nil.
    NewTable { dst: Reg, template: u32 },
    /// Stores `src` under `key`, which is at position `slot` in the template of `table`. Since its
    /// `NewTable`, the table has seen only `InitField` and `SetList`, and nothing else refers to it.
    InitField {
        table: Reg,
        slot: u8,
        src: Reg,
        key: Const,
    },
    /// Stores the `items` above `table` at the indices from `first` on, without metamethods.
    SetList { table: Reg, items: List, first: u32 },
    /// `dst = table[key]`, for a short string.
    GetField { dst: Reg, table: Reg, key: Const },
    /// `table[key] = src`, for a short string.
    SetField { table: Reg, src: Reg, key: Const },
    /// `GetField` on a capture that is not a cell. Most globals are read this way, from `_ENV`.
    GetCaptureField { dst: Reg, capture: u8, key: Const },
    /// `SetField` on a capture that is not a cell.
    SetCaptureField { capture: u8, src: Reg, key: Const },
    /// `dst + 1 = object; dst = object[key]`, for a short string. `object` may be `dst`.
    GetMethod { dst: Reg, object: Reg, key: Const },
    /// `dst = table[key]`
    GetIndex { dst: Reg, table: Reg, key: Reg },
    /// `table[key] = src`
    SetIndex { table: Reg, key: Reg, src: Reg },
    /// `dst = table[index]`
    GetElement { dst: Reg, table: Reg, index: i32 },
    /// `table[index] = src`
    SetElement { table: Reg, src: Reg, index: i32 },

    /// `dst = lhs op rhs`
    Arith {
        op: ArithOp,
        dst: Reg,
        lhs: Reg,
        rhs: Reg,
    },
    /// `dst = lhs op rhs`, with a number on the right.
    ArithConst {
        op: ArithOp,
        dst: Reg,
        lhs: Reg,
        rhs: Const,
    },
    /// `dst = lhs op rhs`, with a number on the left.
    ConstArith {
        op: ArithOp,
        dst: Reg,
        lhs: Const,
        rhs: Reg,
    },
    /// `dst = op src`
    Unary { op: UnaryOp, dst: Reg, src: Reg },
    /// `dst` = the concatenation of `count` registers from `first` on, which it may overwrite.
    Concat { dst: Reg, first: Reg, count: u8 },

    /// Goes to `target`.
    Jump { target: Target },
    /// Jumps if the truth of `src` is `jump_if`.
    Test {
        src: Reg,
        jump_if: bool,
        target: Target,
    },
    /// Compares and jumps.
    Compare {
        condition: Condition,
        lhs: Reg,
        rhs: Reg,
        target: Target,
    },
    /// `Compare` with a constant on the right: a number, or anything for `==`.
    CompareConst {
        condition: Condition,
        lhs: Reg,
        rhs: ShortConst,
        target: Target,
    },
    /// `Compare` with a number on the left; never `==`.
    ConstCompare {
        condition: Condition,
        lhs: ShortConst,
        rhs: Reg,
        target: Target,
    },
    /// Does nothing. Every backward jump goes to one of these, from at or before `last`. Only with
    /// `goto` can such ranges overlap without nesting, or be entered in the middle.
    Loop { last: Target },

    /// Starts a numeric loop with its index, limit and step from `base` on. If the index and the
    /// step are integers, the limit becomes one; otherwise all three become floats. Jumps to `exit`
    /// if the loop runs no times, and else copies the index to the variable, `base + 3`.
    ForPrep { base: Reg, exit: Target },
    /// Steps the index. Unless it passes the limit or overflows, copies it to the variable and
    /// jumps to `header`.
    ForLoop { base: Reg, header: Target },
    /// Starts a generic loop with its iterator, state, control and closing value from `base` on.
    /// Marks the closing value as `MarkClose` does, and sets the cursor, `base + 4`, to 0.
    ForInPrep { base: Reg },
    /// Calls the iterator with the state and the control, and keeps `results` from `base + 5` on.
    /// If the iterator is `next`, it may use and update the cursor.
    ForInCall { base: Reg, results: u8 },
    /// Follows `ForInCall`. Jumps if `base + 5` is nil, and else copies it to the control.
    ForInTest { base: Reg, exit: Target },

    /// Calls `func` with the `args` above it. The results replace it; registers above them are lost.
    Call {
        func: Reg,
        args: List,
        results: Want,
    },
    /// Returns what `func` returns for the `args` above it.
    TailCall { func: Reg, args: List },
    /// Returns `values` from `first` on; if `close`, after doing `Close` on all the registers.
    Return {
        first: Reg,
        values: List,
        close: bool,
    },
    /// Copies the extra arguments to the registers from `dst` on.
    Vararg { dst: Reg, results: Want },

    /// Makes `reg` a pending to-be-closed variable, unless it is nil or false.
    MarkClose { reg: Reg },
    /// Closes the pending variables in the registers from `from` on, if there are any.
    Close { from: Reg },
}

const _: () = assert!(size_of::<Op>() == 8);

impl fmt::Debug for Reg {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "r{}", self.0)
    }
}

impl fmt::Debug for Const {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "k{}", self.0)
    }
}

impl fmt::Debug for ShortConst {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Const::from(*self).fmt(f)
    }
}

impl fmt::Debug for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "@{}", self.pc())
    }
}

impl fmt::Debug for List {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.fixed, if self.open { "+" } else { "" })
    }
}

impl fmt::Debug for Condition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let negation = if self.jump_if() { "" } else { "!" };
        write!(f, "{negation}{:?}", self.comparison())
    }
}
