//! The client's description of its bytecode.

use std::ops::Range;

/// What each operation of a function does to the frame, and where control goes after it.
///
/// A frame is a row of *slots*. A register machine reads and writes them by number, a stack machine
/// pops and pushes at their end, and a machine may do both. Operations are numbered from zero, and
/// that number is their *position*. With operands in the stream of bytes, describe each extra byte
/// as an operation that does nothing.
///
/// ```
/// use scuttle_frontend::Bytecode;
///
/// // while local 0 is true: local 0 = f(local 0)
/// let mut code = Bytecode::new(1);
/// code.operation().reads(0).jumps_to(5);
/// code.operation().reads(0).pushes(1);
/// code.operation().pops(1).pushes(1);
/// code.operation().pops(1).writes(0);
/// code.operation().jumps_to(0).ends();
/// code.operation().reads(0).returns().ends();
/// ```
#[derive(Clone, Debug)]
pub struct Bytecode {
    pub(super) slots: usize,
    pub(super) operations: Vec<Described>,
    facts: Vec<Fact>,
}

#[derive(Clone, Debug)]
pub(crate) struct Described {
    /// Its facts end where those of the next operation start.
    first_fact: usize,
    pub pops: usize,
    pub pushes: usize,
    pub falls_through: bool,
    pub returns: bool,
}

#[derive(Clone, Debug)]
pub(super) enum Fact {
    Read(usize),
    Write(usize),
    Keep(Range<usize>),
    /// With what this edge pushes, if that differs from the operation's other edges.
    Jump(usize, Option<usize>),
    /// With how many slots the frame has there.
    Handler(usize, usize),
}

impl Bytecode {
    /// A function without operations, whose frame starts with `slots` slots.
    pub fn new(slots: usize) -> Self {
        Self {
            slots,
            operations: Vec::new(),
            facts: Vec::new(),
        }
    }

    /// Adds an operation. Until more is said, it does nothing and goes on to the next.
    pub fn operation(&mut self) -> Operation<'_> {
        self.operations.push(Described {
            first_fact: self.facts.len(),
            pops: 0,
            pushes: 0,
            falls_through: true,
            returns: false,
        });
        Operation(self)
    }

    pub(super) fn facts(&self, position: usize) -> &[Fact] {
        let next = self.operations.get(position + 1);
        let end = next.map_or(self.facts.len(), |it| it.first_fact);
        &self.facts[self.operations[position].first_fact..end]
    }
}

/// The operation of a [`Bytecode`] that is being described.
///
/// Its translation is held to the description: one that reads, writes or jumps otherwise is refused.
#[derive(Debug)]
pub struct Operation<'a>(&'a mut Bytecode);

impl Operation<'_> {
    fn fact(&mut self, fact: Fact) -> &mut Self {
        self.0.facts.push(fact);
        self
    }

    fn described(&mut self) -> &mut Described {
        let last = self.0.operations.last_mut();
        last.expect("the operation has been added")
    }

    /// It may read `slot`.
    pub fn reads(&mut self, slot: usize) -> &mut Self {
        self.fact(Fact::Read(slot))
    }

    /// It writes `slot`, on each edge after which that is read. An operation that may leave the
    /// slot as it was also [`reads`](Self::reads) it.
    pub fn writes(&mut self, slot: usize) -> &mut Self {
        self.fact(Fact::Write(slot))
    }

    /// The interpreter needs `slots` before the operation and while it waits for a call, even if no
    /// operation reads them: for a debugger or a finalizer.
    pub fn keeps(&mut self, slots: Range<usize>) -> &mut Self {
        self.fact(Fact::Keep(slots))
    }

    /// It first takes `count` values off the end of the frame.
    pub fn pops(&mut self, count: usize) -> &mut Self {
        self.described().pops = count;
        self
    }

    /// It then adds `count` values there.
    pub fn pushes(&mut self, count: usize) -> &mut Self {
        self.described().pushes = count;
        self
    }

    /// It may go on at `target`.
    pub fn jumps_to(&mut self, target: usize) -> &mut Self {
        self.fact(Fact::Jump(target, None))
    }

    /// It may go on at `target`, and then pushes `count` values instead.
    pub fn jumps_pushing(&mut self, target: usize, count: usize) -> &mut Self {
        self.fact(Fact::Jump(target, Some(count)))
    }

    /// If it fails, the interpreter may go on at `handler`, with a frame of `slots` slots.
    pub fn fails_to(&mut self, handler: usize, slots: usize) -> &mut Self {
        self.fact(Fact::Handler(handler, slots))
    }

    /// It may return from the function.
    pub fn returns(&mut self) -> &mut Self {
        self.described().returns = true;
        self
    }

    /// It never goes on to the next operation.
    pub fn ends(&mut self) -> &mut Self {
        self.described().falls_through = false;
        self
    }
}
