//! The bytecode, and an interpreter that records what each operation has seen.

use crate::heap::{Heap, Value};
use crate::jit::Jit;
use scuttle::backend::StackState;
use std::cell::{Cell, RefCell};

/// A function starts with its one argument in slot 0. No operation fails: a pair used as a number
/// is zero, and a number is its own part.
#[derive(Clone, Copy, PartialEq)]
pub enum Op {
    Int(i32),
    /// Pushes a copy of a slot.
    Get(usize),
    /// Pops into a slot.
    Set(usize),
    /// Wraps at 32 bits.
    Add,
    Pair,
    /// Replaces a pair by its part 0 or 1.
    Part(usize),
    /// Replaces the argument by the function's result.
    Call(usize),
    Jump(usize),
    JumpIfZero(usize),
    Return,
}

/// What one operation has seen.
#[derive(Clone, Default)]
pub struct Profile {
    pub was_mistyped: Cell<bool>,
    /// How often it went on, and how often it jumped.
    pub edges: [Cell<u32>; 2],
}

pub struct Function {
    pub code: &'static [Op],
    pub profile: Vec<Profile>,
}

/// An interpreter frame, whose slots are the stack from `base` on.
pub struct Frame {
    pub function: usize,
    pub pc: usize,
    pub base: usize,
}

/// Compiled code keeps a pointer to this in a register, and calls back with it. So it is only ever
/// shared, and no `RefCell` stays borrowed across a call or an allocation.
pub struct Vm {
    pub functions: Vec<Function>,
    pub stack: RefCell<Vec<Value>>,
    pub heap: Heap,
    pub jit: Jit,
    pub state: StackState,
    /// Only polls read it, and this client emits none.
    pub stack_limit: usize,
}

impl Vm {
    pub fn new(program: &[&'static [Op]], jit: Jit) -> Self {
        let function = |&code: &&'static [Op]| Function {
            code,
            profile: vec![Profile::default(); code.len()],
        };
        Self {
            functions: program.iter().map(function).collect(),
            stack: RefCell::default(),
            heap: Heap::default(),
            jit,
            state: StackState::default(),
            stack_limit: 0,
        }
    }

    /// Calls nest on the native stack, which bounds a program's recursion.
    pub fn call(&self, function: usize, argument: Value) -> Value {
        self.call_compiled(function, argument).unwrap_or_else(|| {
            let (pc, base) = (0, self.stack.borrow().len());
            self.push(argument);
            self.interpret(Frame { function, pc, base })
        })
    }

    /// Runs the topmost frame to its end, and pops it.
    pub fn interpret(&self, mut frame: Frame) -> Value {
        let function = &self.functions[frame.function];
        loop {
            let (op, profile) = (function.code[frame.pc], &function.profile[frame.pc]);
            let check = |value: Value, is_pair| {
                (profile.was_mistyped).update(|was| was || value.is_pair() != is_pair);
                value
            };
            let number = || check(self.pop(), false).number();
            frame.pc += 1;
            match op {
                Op::Int(n) => self.push(Value::int(n)),
                Op::Get(slot) => {
                    let value = self.stack.borrow()[frame.base + slot];
                    self.push(value);
                }
                Op::Set(slot) => {
                    let value = self.pop();
                    self.stack.borrow_mut()[frame.base + slot] = value;
                }
                Op::Add => self.push(Value::int(number().wrapping_add(number()))),
                Op::Pair => {
                    // The parts stay on the stack until there is room, as they may move.
                    let pair = self.allocate_pair(&mut []);
                    self.heap.parts(pair)[1].set(self.pop());
                    self.heap.parts(pair)[0].set(self.pop());
                    self.push(pair);
                }
                Op::Part(part) => match check(self.pop(), true) {
                    pair if pair.is_pair() => self.push(self.heap.parts(pair)[part].get()),
                    number => self.push(number),
                },
                Op::Call(callee) => self.push(self.call(callee, self.pop())),
                Op::Jump(target) => frame.pc = target,
                Op::JumpIfZero(target) => {
                    let jumps = number() == 0;
                    profile.edges[usize::from(jumps)].update(|count| count.saturating_add(1));
                    frame.pc = if jumps { target } else { frame.pc };
                }
                Op::Return => {
                    let result = self.pop();
                    self.stack.borrow_mut().truncate(frame.base);
                    return result;
                }
            }
        }
    }

    pub fn push(&self, value: Value) {
        self.stack.borrow_mut().push(value);
    }

    fn pop(&self) -> Value {
        self.stack.borrow_mut().pop().expect("an operand")
    }
}
