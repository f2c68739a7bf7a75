//! Variables to close, in frames of either kind.
//!
//! An interpreted frame lists its own in its thread. A compiled frame only keeps them in its registers,
//! until it closes them, exits, or is given up with its coroutine.
//!
//! An error closes nothing until it is caught, since closing methods must not see the frames that it
//! has left. Variables whose frames go before that are kept as orphans.

use scuttle_lua_heap::{Metamethod, Value};
use scuttle_lua_syntax::Reg;

use crate::levels::Level;
use crate::thread::{FrameKind, Thread};
use crate::{Coroutine, LuaResult, Vm};

impl Thread {
    /// Takes the innermost value that a catcher at `level` has still to close, and lowers the top to
    /// where its closing method runs.
    pub(crate) fn next_to_close(&mut self, level: usize) -> Option<Value> {
        let listed = self.to_close.last().filter(|&&position| position >= level);
        let free = listed.map_or(level, |position| position + 1);
        if !self.orphans.is_empty() {
            // They are inside all others, and a failed closing method's position is free again.
            let position = self.closing.last().map_or(free, |it| it.0.max(free));
            let orphans = self.orphans.drain(..).rev();
            self.closing.extend(orphans.map(|value| (position, value)));
        }
        let (top, value) = match self.closing.pop_if(|it| it.0 >= free) {
            Some(orphan) => orphan,
            None => {
                let position = self.to_close.pop_if(|position| *position >= level)?;
                (free, self.slots[position])
            }
        };
        self.top = top;
        Some(value)
    }

    /// Makes orphans of the listed variables from the position `level` on.
    pub(crate) fn orphan_variables(&mut self, level: usize) {
        while let Some(position) = self.to_close.pop_if(|position| *position >= level) {
            self.orphans.push(self.slots[position]);
        }
    }
}

impl Vm {
    /// Whether `value` may be put in a variable to close.
    pub fn is_closable(&self, value: Value) -> bool {
        !value.is_truthy() || !self.metamethod(value, Metamethod::Close).is_nil()
    }

    /// Lists the slot at `position`, which is above all that are listed, as a variable to close.
    pub fn mark_to_close(&mut self, position: usize) {
        debug_assert!(!self.thread.has_pending_close(position));
        self.thread.to_close.push(position);
    }

    /// Closes the pending variables from the position `level` on. It can run Lua code.
    pub(crate) fn close_variables(&mut self, level: usize) -> LuaResult<()> {
        while let Some(position) = self.thread.to_close.pop_if(|position| *position >= level) {
            self.call_close_method(self.slot(position), Value::NIL)?;
        }
        Ok(())
    }

    pub(crate) fn call_close_method(&mut self, value: Value, error: Value) -> LuaResult<()> {
        let slots = self.thread.slots.len();
        self.thread.running_closers += 1;
        let result = self.call_value(self.metamethod(value, Metamethod::Close), &[value, error]);
        self.thread.running_closers -= 1;
        result?;
        // The interpreter takes any slot that exists, so it would use up the reserve.
        let limit = self.thread.slot_limit();
        self.thread.slots.truncate(limit.max(slots));
        Ok(())
    }

    /// Changes the copy of `reg` that is still to be closed, if the compiled frame of `level` is in the
    /// middle of closing its variables. They are then on the stack, in order, right above its marker.
    pub(crate) fn set_handed_over(&mut self, level: &Level, reg: Reg, value: Value) {
        let Some((prototype, pc)) = level.position else {
            return;
        };
        let function = prototype.function();
        let Some(from) = function.code[pc].closes_from() else {
            return;
        };
        let handed_over = function.registers_to_close(pc).filter(|&it| it >= from);
        let Some(index) = handed_over
            .skip_while(|&it| it != reg)
            .count()
            .checked_sub(1)
        else {
            return;
        };
        let thread = self.inspected_to_change(level.coroutine);
        let position = level.origin + 1 + index;
        if thread.to_close.binary_search(&position).is_ok() {
            thread.slots[position] = value;
        }
    }

    /// Takes the values of all the pending variables of a coroutine whose frames will never run again,
    /// outermost first. They are no roots. The first `closed` activations have given theirs up before.
    pub(crate) fn take_variables_to_close(
        &mut self,
        coroutine: Coroutine,
        closed: usize,
    ) -> Vec<Value> {
        let coroutine = Some(coroutine);
        let (thread, stack) = if self.has_changed_last_frames(coroutine) {
            let stack = self.inspected_stack(coroutine);
            (self.inspected_to_change(coroutine), stack)
        } else {
            let stack = self.native_stack_of(coroutine).copied();
            (self.thread_to_change(coroutine), stack)
        };
        let listed = std::mem::take(&mut thread.to_close);
        let mut variables: Vec<_> = listed.iter().map(|&at| (at, thread.slots[at])).collect();
        variables.append(&mut thread.closing);
        variables.extend(thread.orphans.drain(..).rev().map(|it| (usize::MAX, it)));
        let markers = thread
            .frames
            .iter()
            .filter(|it| it.kind == FrameKind::Compiled);
        let markers: Vec<_> = markers.skip(closed).map(|it| it.origin()).collect();
        for (activation, &position) in markers.iter().rev().enumerate() {
            let compiler = self.compiler.as_deref();
            let compiler = compiler.expect("only a compiler makes markers");
            // SAFETY: the marker is an activation on that stack.
            let values =
                unsafe { compiler.variables_to_close(&mut self.heap, stack.as_ref(), activation) };
            variables.extend(values.into_iter().map(|value| (position, value)));
        }
        variables.sort_by_key(|&(position, _)| position);
        variables.into_iter().map(|(_, value)| value).collect()
    }
}
