//! The variables to close of a compiled frame.
//!
//! Marking one does nothing at run time: a register that has been marked is pending if its value is
//! neither nil nor false. A landing pad hands it to the catcher of an error, and an exit or the end of a
//! loop's code lists it for the interpreter.

use crate::frames::CallSlot;
use scuttle::frontend::Entry;
use scuttle_lua_syntax::{Function, Reg};
use scuttle_lua_vm::Vm;

/// Where a frame is.
#[derive(Clone, Copy)]
pub struct Point {
    pub pc: usize,
    /// Whether its op has made its call. A `Close` or a `Return` has then handed its variables over.
    pub is_waiting: bool,
    /// The op at which it has entered the code for a loop, if it has. What was marked by then stays the
    /// interpreter's.
    pub loop_entry: Option<usize>,
}

pub fn loop_entry(entry: Entry) -> Option<usize> {
    (entry != Entry::Call).then(|| entry.position())
}

/// The marked registers that compiled code answers for, lowest first.
pub fn marked_registers(function: &Function, point: Point) -> Vec<Reg> {
    let older = point
        .loop_entry
        .and_then(|pc| function.registers_to_close(pc).next());
    let closes_from = function.code[point.pc].closes_from();
    let is_handed_over = |reg| point.is_waiting && closes_from.is_some_and(|from| reg >= from);
    let marked = function.registers_to_close(point.pc);
    let mut marked: Vec<_> = marked
        .filter(|&reg| Some(reg) > older && !is_handed_over(reg))
        .collect();
    marked.reverse();
    marked
}

/// Lists the pending variables of a frame that goes on in the interpreter, with its registers from `base`.
pub fn hand_over(vm: &mut Vm, (function, base): (&Function, usize), point: Point, call: CallSlot) {
    for reg in marked_registers(function, point) {
        if call.is_pending(reg, vm.slot(base + reg.index())) {
            vm.mark_to_close(base + reg.index());
        }
    }
}
