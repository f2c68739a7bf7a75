//! The general path: whatever an op's handler leaves, and finishing an op after the call it made.

use scuttle_lua_heap::{Closure, Cursor, Metamethod, Value};
use scuttle_lua_syntax::{Condition, Const, List, Op, Reg, Want};

use super::loops::{CURSOR, FIRST_VARIABLE};
use super::record;
use crate::call::Step;
use crate::feedback::Types;
use crate::instr::Instr;
use crate::operators::{Resolved, arith_event, comparison_event, plain_compare, unary_event};
use crate::{ArithOp, LuaResult, Prototype, UnaryOp, Vm};

/// The op that the top frame is in.
#[derive(Clone, Copy)]
struct Here {
    prototype: Prototype,
    pc: usize,
    op: Op,
    base: usize,
}

impl Here {
    fn instr(&self) -> &Instr {
        &self.prototype.data().code[self.pc]
    }

    fn at(&self, reg: Reg) -> usize {
        self.base + reg.index()
    }
}

impl Vm {
    #[inline(always)]
    fn here(&self) -> Here {
        let frame = self.thread.frame();
        let (prototype, pc) = self.thread.position_of(frame);
        Here {
            prototype,
            pc,
            op: prototype.function().code[pc],
            base: frame.base(),
        }
    }

    fn reg(&self, here: &Here, reg: Reg) -> Value {
        self.slot(here.at(reg))
    }

    fn running_closure(&self, here: &Here) -> Closure {
        self.slot(here.base - 1)
            .as_closure()
            .expect("a Lua frame has a closure")
    }

    /// A safe point at the start of the top frame's op, where only its live registers are roots.
    pub(crate) fn poll_before_op(&mut self) -> LuaResult<()> {
        if !self.needs_attention() {
            return Ok(());
        }
        self.drop_dead_registers(&self.here());
        self.poll()
    }

    /// Puts the top just above the live registers, so that the others keep nothing alive.
    #[inline(always)]
    fn drop_dead_registers(&mut self, here: &Here) {
        if !here.op.takes_open_list() {
            self.thread.top =
                here.base + usize::from(here.prototype.function().live_registers[here.pc]);
        }
    }

    pub(super) fn run_general(&mut self) -> LuaResult<Step> {
        self.poll_before_op()?;
        let here = &self.here();
        self.drop_dead_registers(here);
        let resolved = match here.op {
            Op::GetField { table, key, .. }
            | Op::GetMethod {
                object: table, key, ..
            } => self.get_named(here, self.reg(here, table), key)?,
            Op::GetCaptureField { capture, key, .. } => self.get_named(
                here,
                self.running_closure(here).capture(capture.into()),
                key,
            )?,
            Op::SetField { table, src, key } => {
                self.set_named(here, self.reg(here, table), key, src)?
            }
            Op::SetCaptureField { capture, src, key } => self.set_named(
                here,
                self.running_closure(here).capture(capture.into()),
                key,
                src,
            )?,
            Op::GetIndex { table, key, .. } => {
                self.get_computed(here, table, self.reg(here, key))?
            }
            Op::GetElement { table, index, .. } => {
                self.get_computed(here, table, Value::int(index))?
            }
            Op::SetIndex { table, key, src } => {
                self.set_computed(here, table, self.reg(here, key), src)?
            }
            Op::SetElement { table, index, src } => {
                self.set_computed(here, table, Value::int(index), src)?
            }
            Op::Arith { op, lhs, rhs, .. } => {
                self.binary(here, op, self.reg(here, lhs), self.reg(here, rhs))?
            }
            Op::ArithConst { op, lhs, rhs, .. } => {
                self.binary(here, op, self.reg(here, lhs), here.prototype.constant(rhs))?
            }
            Op::ConstArith { op, lhs, rhs, .. } => {
                self.binary(here, op, here.prototype.constant(lhs), self.reg(here, rhs))?
            }
            Op::Unary { op, src, .. } => self.prefix(here, op, self.reg(here, src))?,
            Op::Compare {
                condition,
                lhs,
                rhs,
                ..
            } => self.relation(here, condition, self.reg(here, lhs), self.reg(here, rhs))?,
            Op::CompareConst {
                condition,
                lhs,
                rhs,
                ..
            } => self.relation(
                here,
                condition,
                self.reg(here, lhs),
                here.prototype.constant(rhs),
            )?,
            Op::ConstCompare {
                condition,
                lhs,
                rhs,
                ..
            } => self.relation(
                here,
                condition,
                here.prototype.constant(lhs),
                self.reg(here, rhs),
            )?,
            _ => return self.run_without_metamethod_frame(here),
        };
        let func = self.top();
        match resolved {
            Resolved::Value(value) => return self.finish_with(here, value),
            Resolved::Binary(handler, [a, b]) => self.thread.push_all(&[handler, a, b]),
            Resolved::Ternary(handler, [a, b, c]) => self.thread.push_all(&[handler, a, b, c]),
        }
        Ok(Step::call(func))
    }

    fn get_named(&mut self, here: &Here, receiver: Value, key: Const) -> LuaResult<Resolved> {
        let key = here
            .prototype
            .constant(key)
            .as_string()
            .expect("a field's key is a string");
        self.record_field(here.instr(), receiver, key, Metamethod::Index);
        self.resolve_index(receiver, key.value())
    }

    fn set_named(
        &mut self,
        here: &Here,
        receiver: Value,
        key: Const,
        src: Reg,
    ) -> LuaResult<Resolved> {
        let key = here
            .prototype
            .constant(key)
            .as_string()
            .expect("a field's key is a string");
        self.record_field(here.instr(), receiver, key, Metamethod::NewIndex);
        self.resolve_field_store(receiver, key, self.reg(here, src))
    }

    fn get_computed(&mut self, here: &Here, table: Reg, key: Value) -> LuaResult<Resolved> {
        let receiver = self.reg(here, table);
        self.record_index(here.instr(), receiver, key, None);
        self.resolve_index(receiver, key)
    }

    fn set_computed(
        &mut self,
        here: &Here,
        table: Reg,
        key: Value,
        src: Reg,
    ) -> LuaResult<Resolved> {
        let (receiver, value) = (self.reg(here, table), self.reg(here, src));
        self.record_index(here.instr(), receiver, key, Some(value));
        self.resolve_store(receiver, key, value)
    }

    fn binary(&mut self, here: &Here, op: ArithOp, a: Value, b: Value) -> LuaResult<Resolved> {
        here.instr().saw_values(a, b);
        self.record_operator(here.instr(), arith_event(op), &[a, b]);
        self.resolve_arith(op, a, b)
    }

    fn prefix(&mut self, here: &Here, op: UnaryOp, value: Value) -> LuaResult<Resolved> {
        here.instr().saw(Types::of(value), Types::NONE);
        if let Some(event) = unary_event(op) {
            self.record_operator(here.instr(), event, &[value]);
        }
        self.resolve_unary(op, value)
    }

    fn relation(
        &mut self,
        here: &Here,
        condition: Condition,
        a: Value,
        b: Value,
    ) -> LuaResult<Resolved> {
        let comparison = condition.comparison();
        here.instr().saw_values(a, b);
        if plain_compare(comparison, a, b).is_none() {
            self.record_operator(here.instr(), comparison_event(comparison), &[a, b]);
        }
        self.resolve_compare(comparison, a, b)
    }

    /// The ops that call no metamethod, or call it from Rust.
    fn run_without_metamethod_frame(&mut self, here: &Here) -> LuaResult<Step> {
        let site = || here.prototype.allocation_site(here.pc);
        match here.op {
            Op::NewCell { reg } => {
                let cell = self.heap.new_cell(self.reg(here, reg), site());
                self.thread.set(here.at(reg), cell.value());
            }
            Op::Closure { dst, child } => {
                let closure = self.instantiate(here.prototype.child(child), site());
                self.thread.set(here.at(dst), closure.value());
            }
            Op::NewTable { dst, .. } => {
                let table = self.heap.new_table_at(site());
                self.thread.set(here.at(dst), table.value());
            }
            Op::SetList {
                table,
                items,
                first,
            } => {
                let items = here.at(table) + 1..self.list_end(here.at(table) + 1, items);
                let table = self
                    .reg(here, table)
                    .as_table()
                    .expect("a constructor has a table");
                let result =
                    self.heap
                        .set_list(table, first as usize - 1, &self.thread.slots[items]);
                self.allocated(result)?;
            }
            Op::Concat { dst, first, count } => {
                let parts = here.at(first)..here.at(first) + usize::from(count);
                record::parts(here.instr(), &self.thread.slots[parts.clone()]);
                let last_pair = [self.slot(parts.end - 2), self.slot(parts.end - 1)];
                self.record_operator(here.instr(), Metamethod::Concat, &last_pair);
                self.concat_registers(here, dst, parts)?;
            }
            Op::Loop { .. } => {
                if let Some(step) = self.loop_is_hot(here.prototype, here.pc)? {
                    return Ok(step);
                }
            }
            Op::ForPrep { base, .. } => return self.start_numeric_loop(here, here.at(base)),
            Op::ForLoop { base, .. } => return Ok(self.step_wide_loop(here, here.at(base))),
            Op::ForInPrep { base } => {
                here.instr()
                    .saw(Types::of(self.reg(here, base.plus(3))), Types::NONE);
                self.thread
                    .set(here.at(base) + CURSOR, Cursor::START.to_value());
                self.mark_close(here, base.plus(3))?;
            }
            Op::TailCall { func, args } => return self.general_tail_call(here.at(func), args),
            Op::Return { first, values, .. } => {
                let end = self.list_end(here.at(first), values);
                self.close_variables(here.base)?;
                self.thread.top = end;
                return Ok(self.leave_frame(here.at(first)));
            }
            Op::Vararg { dst, .. } => {
                self.check_stack(here.at(dst) + self.thread.frame().varargs as usize)?;
                return Ok(Step::Run);
            }
            Op::MarkClose { reg } => self.mark_close(here, reg)?,
            Op::Close { from } => self.close_variables(here.at(from))?,
            other @ (Op::Move { .. }
            | Op::LoadNil { .. }
            | Op::LoadConst { .. }
            | Op::LoadSelf { .. }
            | Op::GetCell { .. }
            | Op::SetCell { .. }
            | Op::GetCapture { .. }
            | Op::GetCaptureCell { .. }
            | Op::SetCaptureCell { .. }
            | Op::InitField { .. }
            | Op::GetField { .. }
            | Op::SetField { .. }
            | Op::GetCaptureField { .. }
            | Op::SetCaptureField { .. }
            | Op::GetMethod { .. }
            | Op::GetIndex { .. }
            | Op::SetIndex { .. }
            | Op::GetElement { .. }
            | Op::SetElement { .. }
            | Op::Arith { .. }
            | Op::ArithConst { .. }
            | Op::ConstArith { .. }
            | Op::Unary { .. }
            | Op::Jump { .. }
            | Op::Test { .. }
            | Op::Compare { .. }
            | Op::CompareConst { .. }
            | Op::ConstCompare { .. }
            | Op::ForInCall { .. }
            | Op::ForInTest { .. }
            | Op::Call { .. }) => unreachable!("{other:?} is always finished by its handler"),
        }
        Ok(self.go_to(here, here.pc + 1))
    }

    fn list_end(&self, first: usize, list: List) -> usize {
        if list.open {
            self.top()
        } else {
            first + usize::from(list.fixed)
        }
    }

    fn go_to(&mut self, here: &Here, pc: usize) -> Step {
        self.thread.frame_mut().ip = here.prototype.instr(pc);
        Step::Run
    }

    fn branch(&mut self, here: &Here, taken: bool) -> Step {
        here.instr().saw_branch(taken);
        let target = here.op.target().filter(|_| taken);
        self.go_to(here, target.map_or(here.pc + 1, |target| target.pc()))
    }

    /// The parts are temporaries, so nothing above them is live.
    fn concat_registers(
        &mut self,
        here: &Here,
        dst: Reg,
        parts: std::ops::Range<usize>,
    ) -> LuaResult<()> {
        self.thread.top = parts.end;
        let joined = self.concat(parts.start)?;
        here.instr().saw_result(joined);
        self.thread.set(here.at(dst), joined);
        Ok(())
    }

    fn start_numeric_loop(&mut self, here: &Here, base: usize) -> LuaResult<Step> {
        let [start, limit, step] = [0, 1, 2].map(|offset| self.slot(base + offset));
        here.instr()
            .saw(Types::of(start) | Types::of(step), Types::of(limit));
        let prepared = self.for_prep([start, limit, step])?;
        if let Some([start, limit, step]) = prepared {
            self.thread.slots[base..base + 4].copy_from_slice(&[start, limit, step, start]);
        }
        Ok(self.branch(here, prepared.is_none()))
    }

    fn step_wide_loop(&mut self, here: &Here, base: usize) -> Step {
        let [index, limit, step] = [0, 1, 2].map(|offset| {
            self.slot(base + offset)
                .as_integer()
                .expect("a loop on integers")
        });
        here.instr().saw(Types::WIDE_INTEGER, Types::NONE);
        let next = index.checked_add(step).filter(|&next| {
            if step > 0 {
                next <= limit
            } else {
                next >= limit
            }
        });
        if let Some(next) = next {
            let next = self.heap.integer(next);
            self.thread.set(base, next);
            self.thread.set(base + 3, next);
        }
        self.branch(here, next.is_some())
    }

    fn mark_close(&mut self, here: &Here, reg: Reg) -> LuaResult<()> {
        let value = self.reg(here, reg);
        here.instr().saw(Types::of(value), Types::NONE);
        if !value.is_truthy() {
            return Ok(());
        }
        if !self.is_closable(value) {
            let name = here
                .prototype
                .function()
                .operand_name(here.pc, 0)
                .expect("the variable has a name");
            let name = String::from_utf8_lossy(&crate::excerpt(&name.name)).into_owned();
            return Err(self.runtime_error(format!("variable '{name}' got a non-closable value")));
        }
        self.mark_to_close(here.at(reg));
        Ok(())
    }

    /// A native callee runs above the frame, which can then name it; a closure replaces the frame.
    fn general_tail_call(&mut self, func: usize, args: List) -> LuaResult<Step> {
        self.thread.top = self.list_end(func + 1, args);
        self.resolve_callable(func)?;
        if self.slot(func).as_closure().is_none() {
            return Ok(Step::call(func));
        }
        let origin = self.thread.frames.pop().expect("a frame is running").origin;
        self.thread.shift(func, origin as usize);
        Ok(Step::Call {
            func: origin,
            is_tail_call: true,
        })
    }

    /// Finishes the top frame's op with the results, from `first` to the top, of the call it made.
    pub(crate) fn finish_op(&mut self, first: usize) -> LuaResult<Step> {
        let here = &self.here();
        let (to, want) = match here.op {
            Op::Call { func, results, .. } => (here.at(func), results),
            Op::ForInCall { base, results } => {
                (here.at(base) + FIRST_VARIABLE, Want::Exactly(results))
            }
            Op::TailCall { .. } | Op::Return { .. } => return Ok(self.leave_frame(first)),
            _ => {
                return self.finish_with(
                    here,
                    self.slots_from(first)
                        .first()
                        .copied()
                        .unwrap_or(Value::NIL),
                );
            }
        };
        self.thread.shift(first, to);
        match want {
            Want::Exactly(count) => self.thread.set_top(to + usize::from(count)),
            Want::All => here.instr().saw_count(self.top() - to),
        }
        Ok(self.go_to(here, here.pc + 1))
    }

    /// Finishes an op that could have called a metamethod, with its value.
    fn finish_with(&mut self, here: &Here, value: Value) -> LuaResult<Step> {
        match here.op {
            Op::Compare { condition, .. }
            | Op::CompareConst { condition, .. }
            | Op::ConstCompare { condition, .. } => {
                return Ok(self.branch(here, value.is_truthy() == condition.jump_if()));
            }
            Op::GetMethod { dst, object, .. } => {
                self.thread.set(here.at(dst) + 1, self.reg(here, object));
                self.store_result(here, dst, value);
            }
            Op::GetField { dst, .. }
            | Op::GetCaptureField { dst, .. }
            | Op::GetIndex { dst, .. }
            | Op::GetElement { dst, .. }
            | Op::Arith { dst, .. }
            | Op::ArithConst { dst, .. }
            | Op::ConstArith { dst, .. }
            | Op::Unary { dst, .. } => self.store_result(here, dst, value),
            Op::Concat { dst, first, count } => {
                let end = here.at(first) + usize::from(count) - 1;
                self.thread.set(end - 1, value);
                self.concat_registers(here, dst, here.at(first)..end)?;
            }
            Op::SetField { .. }
            | Op::SetCaptureField { .. }
            | Op::SetIndex { .. }
            | Op::SetElement { .. }
            | Op::SetList { .. }
            | Op::Loop { .. }
            | Op::Close { .. } => {}
            other @ (Op::Move { .. }
            | Op::LoadNil { .. }
            | Op::LoadConst { .. }
            | Op::LoadSelf { .. }
            | Op::NewCell { .. }
            | Op::GetCell { .. }
            | Op::SetCell { .. }
            | Op::GetCapture { .. }
            | Op::GetCaptureCell { .. }
            | Op::SetCaptureCell { .. }
            | Op::Closure { .. }
            | Op::NewTable { .. }
            | Op::InitField { .. }
            | Op::Jump { .. }
            | Op::Test { .. }
            | Op::ForPrep { .. }
            | Op::ForLoop { .. }
            | Op::ForInPrep { .. }
            | Op::ForInCall { .. }
            | Op::ForInTest { .. }
            | Op::Call { .. }
            | Op::TailCall { .. }
            | Op::Return { .. }
            | Op::Vararg { .. }
            | Op::MarkClose { .. }) => unreachable!("{other:?} never waits for a call"),
        }
        Ok(self.go_to(here, here.pc + 1))
    }

    fn store_result(&mut self, here: &Here, dst: Reg, value: Value) {
        here.instr().saw_result(value);
        self.thread.set(here.at(dst), value);
    }
}
