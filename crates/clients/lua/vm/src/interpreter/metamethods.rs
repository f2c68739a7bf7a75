//! Calling an interpreted metamethod without leaving the loop, for the ops whose value is its result.

use scuttle_lua_heap::{Metamethod, Value};

use super::tables::handler_at;
use super::{Core, Exit, Flow};
use crate::instr::Instr;
use crate::thread::{Frame, FrameKind};
use crate::{Prototype, Vm};

impl Core<'_> {
    /// Calls the handler that the table `a` has for `event`, if the site has met it before.
    #[inline(always)]
    pub(super) fn call_metamethod(&mut self, event: Metamethod, a: Value, b: Value) -> Flow {
        self.save_ip();
        push_metamethod(self.vm, &self.instr(), event, a, b).ok_or(Exit::General)?;
        self.load_frame();
        Ok(())
    }
}

#[inline(never)]
fn push_metamethod(
    vm: &mut Vm,
    instr: &Instr,
    event: Metamethod,
    a: Value,
    b: Value,
) -> Option<()> {
    let table = a.as_table()?;
    let handler = handler_at(&vm.heap, instr.existing_site()?, table, event)?;
    let callee = Prototype::of(handler.as_closure()?);
    if event == Metamethod::Index && !vm.heap.get(table, b).is_nil() {
        return None;
    }
    let thread = &vm.thread;
    let (caller, pc) = thread.position_of(thread.frame());
    let origin = thread.frame().base() + usize::from(caller.function().live_registers[pc]);
    let data = callee.data();
    let fits = origin + 3 + usize::from(data.frame_size) <= thread.slots.len();
    if !fits || data.is_vararg || data.params > 2 {
        return None;
    }
    if callee.spend_call() && !vm.keeps_interpreting(callee) {
        return None;
    }
    let thread = &mut vm.thread;
    thread.slots[origin..origin + 3].copy_from_slice(&[handler, a, b]);
    if event != Metamethod::Index {
        instr.saw_values(a, b);
    }
    thread.frames.push(Frame {
        ip: callee.instr(0),
        gives_op_value: true,
        ..Frame::new(FrameKind::Lua, origin)
    });
    Some(())
}
