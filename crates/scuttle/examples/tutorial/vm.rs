//! The bytecode, and an interpreter that counts which way each branch goes.

use crate::heap::{Heap, Value};
use crate::jit::Jit;
use scuttle::backend::StackState;
use std::cell::{Cell, RefCell};

/// A function starts with its one argument in slot 0. No operation fails: a pair used as a number
/// is zero, and a number is its own part.
#[derive(Clone, Copy)]
pub enum Op {
    Int(i32),
    Get(usize), // pushes a copy of a slot
    Set(usize), // pops into a slot
    Add,        // wraps at 32 bits
    Pair,
    Part(u32),   // replaces a pair by its part 0 or 1
    Call(usize), // replaces the argument by the function's result
    Jump(usize),
    JumpIfZero(usize),
    Return,
}

/// Each operation, with how often it went on and how often it jumped.
pub type Function = Vec<(Op, [Cell<u32>; 2])>;

/// Compiled code keeps a pointer to this in a register, and calls back with it. So it is only ever
/// shared, and no `RefCell` stays borrowed across a call or an allocation.
pub struct Vm {
    pub functions: Vec<Function>,
    pub stack: RefCell<Vec<Value>>,
    pub heap: Heap,
    pub jit: Jit,
    pub state: StackState,
}

impl Vm {
    pub fn new(program: &[&[Op]], jit: Jit) -> Self {
        let load = |code: &&[Op]| code.iter().map(|&op| (op, Default::default())).collect();
        Self {
            functions: program.iter().map(load).collect(),
            stack: RefCell::default(),
            heap: Heap::default(),
            jit,
            state: StackState::default(),
        }
    }

    /// Calls nest on the native stack, which bounds a program's recursion.
    pub extern "C" fn call(&self, function: usize, argument: Value) -> Value {
        self.call_compiled(function, argument).unwrap_or_else(|| {
            let base = self.stack.borrow().len();
            self.push(argument);
            self.interpret(function, 0, base)
        })
    }

    /// Runs the topmost frame, whose slots start at `base`, from `pc` to its end. Pops it.
    pub fn interpret(&self, function: usize, mut pc: usize, base: usize) -> Value {
        let number = || self.pop().number();
        let slot = |at: usize| self.stack.borrow()[base + at];
        loop {
            let (op, edges) = &self.functions[function][pc];
            pc += 1;
            match *op {
                Op::Int(n) => self.push(Value::int(n)),
                Op::Get(at) => self.push(slot(at)),
                Op::Set(at) => self.stack.borrow_mut()[base + at] = self.pop(),
                Op::Add => self.push(Value::int(number().wrapping_add(number()))),
                Op::Pair => {
                    // The parts stay on the stack until there is room, as they may move.
                    let pair = self.allocate(size_of::<[Value; 2]>(), &mut []);
                    self.heap.part(pair, 1).set(self.pop());
                    self.heap.part(pair, 0).set(self.pop());
                    self.push(pair);
                }
                Op::Part(part) => match self.pop() {
                    pair if pair.is_pair() => self.push(self.heap.part(pair, part).get()),
                    number => self.push(number),
                },
                Op::Call(callee) => self.push(self.call(callee, self.pop())),
                Op::Jump(target) => pc = target,
                Op::JumpIfZero(target) => {
                    let jumps = number() == 0;
                    edges[usize::from(jumps)].update(|count| count.saturating_add(1));
                    pc = if jumps { target } else { pc };
                }
                Op::Return => {
                    let result = self.pop();
                    self.stack.borrow_mut().truncate(base);
                    return result;
                }
            }
        }
    }

    pub fn push(&self, value: Value) {
        self.stack.borrow_mut().push(value);
    }

    pub fn pop(&self) -> Value {
        self.stack.borrow_mut().pop().expect("an operand")
    }
}
