//! The dispatch loop, and the ops on variables, numbers and strings.

use std::cell::RefCell;
use std::io::Write;
use std::mem;
use std::rc::Rc;

use super::{Fault, Vm, fault};
use crate::RunError;
use crate::bytecode::{Location, Op};
use crate::names::Name;
use crate::value::{Closure, Value};

/// Whether the next op is certain to be in the same frame.
enum Flow {
    Stay,
    Leave,
}

impl Vm {
    /// Runs the innermost frame up to and including its next call or return, or only `ONE` op.
    #[inline(always)]
    pub(super) fn run_ops<const ONE: bool>(&mut self) -> Result<(), Fault> {
        let index = self.frames.len() - 1;
        let frame = &self.frames[index];
        let closure = frame.closure.clone();
        let base = frame.base;
        let mut position = frame.position;
        let code = &closure.function.code[..];
        let outcome = loop {
            debug_assert_eq!(
                self.stack.len() - base,
                closure.function.heights[position] as usize
            );
            let op = code[position];
            position += 1;
            match self.execute(op, &closure, base, &mut position) {
                Ok(Flow::Stay) if !ONE => {}
                Ok(_) => break Ok(()),
                Err(fault) => break Err(fault),
            }
        };
        // The frame is gone if it has returned.
        if let Some(frame) = self.frames.get_mut(index) {
            frame.position = position;
        }
        outcome
    }

    #[inline(always)]
    fn execute(
        &mut self,
        op: Op,
        closure: &Closure,
        base: usize,
        position: &mut usize,
    ) -> Result<Flow, Fault> {
        let function = &*closure.function;
        match op {
            Op::Nil => self.stack.push(Value::Nil),
            Op::Bool(value) => self.stack.push(Value::Bool(value)),
            Op::Constant(index) => self.stack.push(function.constants[index as usize].clone()),
            Op::Pop => self.discard(),

            Op::GetLocal(slot) => self.stack.push(self.stack[base + slot as usize].clone()),
            Op::SetLocal(slot) => self.stack[base + slot as usize] = self.top().clone(),
            Op::MakeCell(slot) => {
                let slot = &mut self.stack[base + slot as usize];
                *slot = Value::Cell(Rc::new(RefCell::new(mem::take(slot))));
            }
            Op::GetLocalCell(slot) => {
                let value = self.stack[base + slot as usize].cell().borrow().clone();
                self.stack.push(value);
            }
            Op::SetLocalCell(slot) => {
                let value = self.top().clone();
                self.stack[base + slot as usize].cell().replace(value);
            }
            Op::GetCapture(index) => self.stack.push(closure.captures[index as usize].clone()),
            Op::GetCaptureCell(index) => {
                let cell = closure.captures[index as usize].cell();
                self.stack.push(cell.borrow().clone());
            }
            Op::SetCaptureCell(index) => {
                let cell = closure.captures[index as usize].cell();
                cell.replace(self.top().clone());
            }
            Op::DefineGlobal(name) => self.globals[name.index()] = Some(self.pop()),
            Op::GetGlobal(name) => {
                let value = self.global(name)?.clone();
                self.stack.push(value);
            }
            Op::SetGlobal(name) => *self.global(name)? = self.top().clone(),

            Op::GetProperty(site) => self.get_property(&function.loads[site as usize])?,
            Op::SetProperty(site) => self.set_property(&function.stores[site as usize])?,
            Op::GetSuper(site) => self.get_super(&function.loads[site as usize])?,

            Op::Add => match self.stack[..] {
                [.., Value::Number(_), Value::Number(_)] => {
                    self.numeric(|a, b| Value::Number(a + b))?;
                }
                _ => self.concatenate()?,
            },
            Op::Subtract => self.numeric(|a, b| Value::Number(a - b))?,
            Op::Multiply => self.numeric(|a, b| Value::Number(a * b))?,
            Op::Divide => self.numeric(|a, b| Value::Number(a / b))?,
            Op::Less => self.numeric(|a, b| Value::Bool(a < b))?,
            Op::LessEqual => self.numeric(|a, b| Value::Bool(a <= b))?,
            Op::Greater => self.numeric(|a, b| Value::Bool(a > b))?,
            Op::GreaterEqual => self.numeric(|a, b| Value::Bool(a >= b))?,
            Op::Equal | Op::NotEqual => {
                let left = self.stack.len() - 2;
                let is_equal = self.stack[left] == self.stack[left + 1];
                self.stack[left] = Value::Bool(is_equal == (op == Op::Equal));
                self.discard();
            }
            Op::Negate => match self.top() {
                Value::Number(number) => *number = -*number,
                _ => return Err(fault("Operand must be a number.")),
            },
            Op::Not => *self.top() = Value::Bool(!self.top().is_truthy()),
            Op::Print => self.print()?,

            Op::Jump(target) | Op::Loop(target) => *position = target as usize,
            Op::JumpIfFalse(target) => {
                if !self.top().is_truthy() {
                    *position = target as usize;
                }
                self.discard();
            }
            Op::And(target) if !self.top().is_truthy() => *position = target as usize,
            Op::Or(target) if self.top().is_truthy() => *position = target as usize,
            Op::And(_) | Op::Or(_) => self.discard(),

            Op::Call { arguments } => {
                self.call(arguments)?;
                return Ok(Flow::Leave);
            }
            Op::Invoke { site, arguments } => {
                self.invoke(&function.loads[site as usize], arguments)?;
                return Ok(Flow::Leave);
            }
            Op::InvokeSuper { site, arguments } => {
                self.invoke_super(&function.loads[site as usize], arguments)?;
                return Ok(Flow::Leave);
            }
            Op::Return => {
                let result = self.pop();
                self.frames.pop();
                self.stack.truncate(base);
                self.stack.push(result);
                return Ok(Flow::Leave);
            }

            Op::Closure(index) => self.make_closure(index, closure, base),
            Op::Class(index) => self.make_class(index)?,
        }
        Ok(Flow::Stay)
    }

    #[inline]
    fn global(&mut self, name: Name) -> Result<&mut Value, Fault> {
        self.globals[name.index()].as_mut().ok_or_else(|| {
            let name = self.program.names.text(name);
            fault(format!("Undefined variable '{name}'."))
        })
    }

    /// Replaces two numbers with their `result`.
    #[inline(always)]
    fn numeric(&mut self, result: impl Fn(f64, f64) -> Value) -> Result<(), Fault> {
        let [.., Value::Number(a), Value::Number(b)] = self.stack[..] else {
            return Err(fault("Operands must be numbers."));
        };
        let left = self.stack.len() - 2;
        self.stack[left] = result(a, b);
        self.discard();
        Ok(())
    }

    fn concatenate(&mut self) -> Result<(), Fault> {
        let [.., Value::String(left), Value::String(right)] = &self.stack[..] else {
            return Err(fault("Operands must be two numbers or two strings."));
        };
        let mut text = String::new();
        if text.try_reserve_exact(left.len() + right.len()).is_err() {
            return Err(fault("Out of memory."));
        }
        text.push_str(left);
        text.push_str(right);
        self.pop();
        *self.top() = Value::String(Rc::new(text));
        Ok(())
    }

    fn print(&mut self) -> Result<(), Fault> {
        let value = self.pop();
        writeln!(self.output, "{value}").map_err(|error| Box::new(RunError::Output(error)))
    }

    fn make_closure(&mut self, index: u32, enclosing: &Closure, base: usize) {
        let function = self.program.functions[index as usize].clone();
        let copy = |location: &Location| match *location {
            Location::Slot(slot) => self.stack[base + slot as usize].clone(),
            Location::Capture(index) => enclosing.captures[index as usize].clone(),
        };
        let captures = function.captures.iter().map(copy).collect();
        let closure = Closure { function, captures };
        self.stack.push(Value::Closure(Rc::new(closure)));
    }
}
