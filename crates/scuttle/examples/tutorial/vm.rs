//! The bytecode, and an interpreter that counts which way each branch goes.

use crate::heap::{Heap, Value};
use scuttle::frontend::{Extent, Frame, Jit, Outcome};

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

pub struct Vm {
    /// Each operation of each function, with how often it jumped and how often it did not.
    pub functions: Vec<Vec<(Op, (u32, u32))>>,
    pub stack: Vec<Value>,
    pub heap: Heap,
    pub jit: Jit<Self>,
}

impl Vm {
    pub fn new(program: &[&[Op]], jit: Jit<Self>) -> Self {
        let load = |code: &&[Op]| code.iter().map(|&op| (op, (0, 0))).collect();
        Self {
            functions: program.iter().map(load).collect(),
            stack: Vec::new(),
            heap: Heap::default(),
            jit,
        }
    }

    /// Calls nest on the native stack, which bounds a program's recursion.
    pub fn call(&mut self, function: usize, argument: Value) -> Value {
        let (position, slots) = (0, vec![argument]);
        let Ok(result) = Jit::call(
            self,
            Frame {
                function,
                position,
                slots,
            },
        );
        result
    }

    /// Runs `frame` for one operation, or until it returns.
    pub fn run(&mut self, frame: Frame<Self>, extent: Extent) -> Outcome<Self> {
        let (function, mut position, base) = (frame.function, frame.position, self.stack.len());
        self.stack.extend(frame.slots);
        loop {
            let Some(next) = self.step(function, position, base) else {
                let result = self.pop();
                self.stack.truncate(base);
                return Outcome::Returned(result);
            };
            let is_back_edge = next <= position;
            position = next;
            if extent == Extent::Operation {
                let slots = self.stack.split_off(base);
                return Outcome::Paused(Frame {
                    function,
                    position,
                    slots,
                });
            }
            if is_back_edge && self.jit.is_hot(function, position) {
                let slots = self.stack.split_off(base);
                match Jit::enter(
                    self,
                    Frame {
                        function,
                        position,
                        slots,
                    },
                ) {
                    Ok(Outcome::Paused(frame)) => {
                        position = frame.position;
                        self.stack.extend(frame.slots);
                    }
                    Ok(returned) => return returned,
                }
            }
        }
    }

    /// Does one operation of the frame at `base`, and gives the next unless it is a return.
    fn step(&mut self, function: usize, position: usize, base: usize) -> Option<usize> {
        let result = match self.functions[function][position].0 {
            Op::Int(n) => Value::int(n),
            Op::Get(slot) => self.stack[base + slot],
            Op::Set(slot) => {
                self.stack[base + slot] = self.pop();
                return Some(position + 1);
            }
            Op::Add => Value::int(self.pop().number().wrapping_add(self.pop().number())),
            Op::Pair => {
                // The parts stay on the stack until there is room, as they may move.
                let pair = self.make_room(size_of::<[Value; 2]>());
                let (second, first) = (self.pop(), self.pop());
                *self.heap.parts(pair) = [first, second];
                pair
            }
            Op::Part(part) => match self.pop() {
                pair if pair.is_pair() => self.heap.parts(pair)[part as usize],
                number => number,
            },
            Op::Call(callee) => {
                let argument = self.pop();
                self.call(callee, argument)
            }
            Op::Jump(target) => return Some(target),
            Op::JumpIfZero(target) => {
                let is_zero = self.pop().number() == 0;
                let (jumps, stays) = &mut self.functions[function][position].1;
                let (count, next) = if is_zero {
                    (jumps, target)
                } else {
                    (stays, position + 1)
                };
                *count = count.saturating_add(1);
                return Some(next);
            }
            Op::Return => return None,
        };
        self.stack.push(result);
        Some(position + 1)
    }

    fn pop(&mut self) -> Value {
        self.stack.pop().expect("an operand")
    }
}
