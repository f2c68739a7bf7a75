//! Bytecode and feedback to IR.
//!
//! Every register is a tagged value, and every op checks its operands anew, in the ways that its
//! feedback calls for. Removing the checks, the boxes and the objects is the toolkit's job.

mod arith;
mod calls;
mod choice;
mod compare;
mod constructors;
mod control;
mod elements;
mod entry;
mod frame;
mod garbage;
mod intrinsics;
mod lists;
mod loops;
mod metatables;
mod properties;
mod values;

pub use entry::{function, inlined, loop_entry};
pub use frame::{PCALL_FRAME, Why};
pub use lists::Results;

use crate::{
    compilation::Compilation,
    fields,
    flow::{Flow, Registers},
    unit::Units,
};
use choice::{Miss, Step};
use control::{Arrival, Header};
use frame::Checkpoint;
use lists::{Open, Varargs};
use rustc_hash::FxHashMap;
use scuttle::ir::{self, Builder, FunctionId, Origin, Position, Value};
use scuttle_lua_syntax::{self as syntax, Op, Reg};
use scuttle_lua_vm::{
    Prototype,
    feedback::{Feedback, Site},
};
use std::{ops::RangeInclusive, rc::Rc};

/// What a body is translated for.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    /// To be called or inlined, by a caller that takes its results so.
    Called(Results),
    /// To take over one loop of a running frame, and hand the frame back after it.
    Loop,
}

impl Role {
    fn results(self) -> Option<Results> {
        match self {
            Self::Called(results) => Some(results),
            Self::Loop => None,
        }
    }
}

struct Translator<'a, 'v> {
    cx: &'a mut Compilation<'v>,
    b: Builder<'a>,
    nil: Value,

    prototype: Prototype,
    bytecode: &'a syntax::Function,
    flow: Rc<Flow>,
    id: FunctionId,
    role: Role,
    /// The ops that are compiled.
    range: RangeInclusive<usize>,
    /// The registers that those may write.
    written: Registers,
    closure: Value,
    /// The word that it was called with.
    call: Value,
    varargs: Varargs,
    /// The body cannot be built for its role.
    is_refused: bool,

    pc: usize,
    seen: Feedback,
    registers: Vec<Value>,
    open: Open,
    checkpoint: Option<Rc<Checkpoint>>,
    /// There has been an effect since the checkpoint, so nothing may exit to it.
    has_effect: bool,
    miss: Miss,

    arrivals: FxHashMap<usize, Vec<Arrival>>,
    headers: FxHashMap<usize, Header>,
}

impl Translator<'_, '_> {
    /// Translates the ops of the range. `start` tells whether control reaches the first.
    fn run(&mut self, start: Step<()>) {
        let mut is_reached = start.is_ok();
        for pc in self.range.clone() {
            self.move_to(pc);
            let op = self.bytecode.code[pc];
            if self.flow.is_target(pc) {
                if !is_reached && self.flow.is_irregular() && matches!(op, Op::Loop { .. }) {
                    // Only a back edge may reach it, so it starts in a block that nothing does.
                    (self.b.block, self.checkpoint) = (self.b.function.add_block(), None);
                    is_reached = true;
                }
                if is_reached {
                    let _ = self.go_to(pc);
                }
                is_reached = self
                    .arrivals
                    .remove(&pc)
                    .map(|arrivals| self.merge(arrivals))
                    .is_some();
            }
            // An op that ends its path may not have taken its list.
            if !is_reached || !op.takes_open_list() {
                self.open = Open::Nothing;
            }
            if !is_reached {
                continue;
            }
            // A later frame state may name a register that is reserved and not yet written.
            self.registers[self.flow.live_before(pc).bound()..].fill(self.nil);
            if matches!(self.open, Open::Returned { .. }) {
                self.checkpoint = None;
            } else if self.has_effect || self.checkpoint.is_none() {
                self.checkpoint_at(pc);
            }
            is_reached = self.op(op).is_ok();
        }
        if is_reached {
            let _ = self.go_to(self.pc + 1);
        }
    }

    fn move_to(&mut self, pc: usize) {
        self.pc = pc;
        self.seen = self.prototype.feedback(pc);
        self.b.origin = Origin::root(Position(pc as u32));
    }

    fn op(&mut self, op: Op) -> Step<()> {
        if self.role == Role::Loop && self.opens_list_for_return(op) {
            return self.leave(Why::Finished);
        }
        match op {
            Op::Move { dst, src } => self.assign(dst, |t| Ok(t.get(src))),
            Op::LoadNil { dst, count } => {
                self.registers[dst.index()..][..count.into()].fill(self.nil);
                Ok(())
            }
            Op::LoadConst { dst, value } => self.assign(dst, |t| Ok(t.literal(value))),
            Op::LoadSelf { dst } => self.assign(dst, |t| Ok(t.closure)),

            Op::NewCell { reg } => self.assign(reg, |t| Ok(t.new_cell(t.get(reg)))),
            Op::GetCell { dst, cell } => {
                self.assign(dst, |t| Ok(t.b.load(fields::CELL, t.get(cell))))
            }
            Op::SetCell { cell, src } => self.set_cell(self.get(cell), src),
            Op::GetCapture { dst, capture } => self.assign(dst, |t| Ok(t.capture(capture))),
            Op::GetCaptureCell { dst, capture } => {
                let cell = self.capture(capture);
                self.assign(dst, |t| Ok(t.b.load(fields::CELL, cell)))
            }
            Op::SetCaptureCell { capture, src } => {
                let cell = self.capture(capture);
                self.set_cell(cell, src)
            }
            Op::Closure { dst, child } => self.assign(dst, |t| t.new_closure(child)),

            Op::NewTable { dst, .. } => self.assign(dst, Self::new_table),
            Op::InitField {
                table, slot, src, ..
            } => {
                self.init_field(self.get(table), slot, self.get(src));
                Ok(())
            }
            Op::SetList {
                table,
                items,
                first,
            } => self.set_list(table, items, first),
            Op::GetField { dst, table, key } => {
                self.assign(dst, |t| t.get_field(t.get(table), key))
            }
            Op::SetField { table, src, key } => self.set_field(self.get(table), key, self.get(src)),
            Op::GetCaptureField { dst, capture, key } => {
                let table = self.capture(capture);
                self.assign(dst, |t| t.get_field(table, key))
            }
            Op::SetCaptureField { capture, src, key } => {
                let table = self.capture(capture);
                self.set_field(table, key, self.get(src))
            }
            Op::GetMethod { dst, object, key } => {
                let object = self.get(object);
                self.registers[dst.index() + 1] = object;
                self.assign(dst, |t| t.get_field(object, key))
            }
            Op::GetIndex { dst, table, key } => {
                self.assign(dst, |t| t.get_index(t.get(table), t.get(key)))
            }
            Op::SetIndex { table, key, src } => {
                self.set_index(self.get(table), self.get(key), self.get(src))
            }
            Op::GetElement { dst, table, index } => {
                let key = self.integer(index.into());
                self.assign(dst, |t| t.get_index(t.get(table), key))
            }
            Op::SetElement { table, src, index } => {
                let key = self.integer(index.into());
                self.set_index(self.get(table), key, self.get(src))
            }

            Op::Arith { op, dst, lhs, rhs } => {
                self.assign(dst, |t| t.arith(op, t.get(lhs), t.get(rhs)))
            }
            Op::ArithConst { op, dst, lhs, rhs } => {
                let rhs = self.literal(rhs);
                self.assign(dst, |t| t.arith(op, t.get(lhs), rhs))
            }
            Op::ConstArith { op, dst, lhs, rhs } => {
                let lhs = self.literal(lhs);
                self.assign(dst, |t| t.arith(op, lhs, t.get(rhs)))
            }
            Op::Unary { op, dst, src } => self.assign(dst, |t| t.unary(op, t.get(src))),
            Op::Concat { dst, first, count } => self.assign(dst, |t| t.concat(first, count)),

            Op::Jump { target } => self.go_to(target.pc()),
            Op::Test {
                src,
                jump_if,
                target,
            } => self.test(self.get(src), jump_if, target),
            Op::Compare {
                condition,
                lhs,
                rhs,
                target,
            } => self.compare(condition, self.get(lhs), self.get(rhs), target),
            Op::CompareConst {
                condition,
                lhs,
                rhs,
                target,
            } => {
                let rhs = self.literal(rhs);
                self.compare(condition, self.get(lhs), rhs, target)
            }
            Op::ConstCompare {
                condition,
                lhs,
                rhs,
                target,
            } => {
                let lhs = self.literal(lhs);
                self.compare(condition, lhs, self.get(rhs), target)
            }
            Op::Loop { last } => self.loop_header(last.pc()),
            Op::ForPrep { base, exit } => self.for_prep(base, exit),
            Op::ForLoop { base, header } => self.for_loop(base, header),
            Op::ForInPrep { base } => self.for_in_prep(base),
            Op::ForInCall { base, results } => self.for_in_call(base, results),
            Op::ForInTest { base, exit } => self.for_in_test(base, exit),

            Op::Call {
                func,
                args,
                results,
            } => self.call_op(func, args, results),
            Op::TailCall { func, args } => self.tail_call_op(func, args),
            Op::Return { close: true, .. } | Op::Close { .. }
                if self.may_have_pending_close(op) =>
            {
                self.leave(Why::Finished)
            }
            Op::Return { first, values, .. } => self.return_op(first, values),
            Op::Vararg { dst, results } => self.vararg(dst, results),
            Op::MarkClose { reg } => self.close_nothing(reg),
            Op::Close { .. } => Ok(()),
        }
    }

    fn get(&self, reg: Reg) -> Value {
        self.registers[reg.index()]
    }

    fn assign(&mut self, dst: Reg, compute: impl FnOnce(&mut Self) -> Step<Value>) -> Step<()> {
        self.registers[dst.index()] = compute(self)?;
        Ok(())
    }

    /// The rest of the current op's feedback.
    fn site(&self) -> Site {
        self.prototype.site(self.pc)
    }

    /// Whether the current op is compiled for what it has met so far, and not for everything.
    fn speculates(&self) -> bool {
        !self.cx.is_final && !Units::of(&self.prototype).is_distrusted(self.pc)
    }

    /// Whether the current op has cost some code, so that cases which feedback cannot ask for are
    /// worth their space.
    fn has_failed(&self) -> bool {
        Units::of(&self.prototype).has_failed(self.pc)
    }

    /// Variables to close are the interpreter's: code goes on only past those that hold nothing,
    /// and where they often hold something there is no code.
    fn close_nothing(&mut self, reg: Reg) -> Step<()> {
        let is_nil = self.b.same(self.get(reg), self.nil);
        self.is_refused |= Units::of(&self.prototype).is_distrusted(self.pc);
        self.presume(is_nil, true)
    }

    /// Only loop code can meet them, from before its loop.
    fn may_have_pending_close(&self, op: Op) -> bool {
        let outer = self.bytecode.live_registers[*self.range.start()];
        self.role == Role::Loop && !matches!(op, Op::Close { from } if from.0 >= outer)
    }

    fn not(&mut self, condition: Value) -> Value {
        self.b.unary(ir::UnaryOp::Not, condition)
    }
}
