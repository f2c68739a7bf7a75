//! Running one op at a time, for a coroutine that has a debug hook. Whatever may call or return is
//! left to the driver, which has the events. A hook that only counts needs neither between its events.

use scuttle_lua_heap::Cursor;

use super::loops::{CURSOR, FIRST_VARIABLE};
use super::{Core, Exit, Flow, cell, interpret};
use crate::call::Step;
use crate::instr::Code;
use crate::{LuaResult, Vm};

impl Vm {
    /// Runs the top frame's op after its events, and then any that are sure to have none.
    #[cold]
    pub(super) fn step(&mut self) -> LuaResult<Step> {
        if !(self.thread.only_counts() && self.thread.count_quiet_op()) {
            self.hook_op()?;
        }
        loop {
            let exit = if self.thread.only_counts() {
                self.thread.start_counting();
                interpret::<true>(self)
            } else {
                let mut core = Core::new(self);
                let flow = core.step();
                core.save_ip();
                flow.err().unwrap_or(Exit::Paused)
            };
            match exit {
                // The general path only makes room, and the op has had its events.
                Exit::General if Core::new(self).instr().code == Code::Vararg => {
                    self.run_general()?
                }
                exit => return self.go_on_after(exit),
            };
        }
    }
}

impl Core<'_> {
    fn step(&mut self) -> Flow {
        let i = self.instr();
        match i.code {
            Code::Move => self.put(self.get(i.b)),
            Code::LoadNil => self.load_nil(),
            Code::LoadConst => self.put(i.value.get()),
            Code::LoadSelf => self.put(self.closure().value()),
            Code::GetCell => self.put(cell(self.get(i.b)).get()),
            Code::SetCell => self.set_cell(self.get(i.b)),
            Code::GetCapture => self.put(self.capture(i.b)),
            Code::GetCaptureCell => self.put(cell(self.capture(i.b)).get()),
            Code::SetCaptureCell => self.set_cell(self.capture(i.b)),
            Code::InitField => self.init_field(),
            Code::Jump => self.jump(),
            Code::JumpBack => self.jump_back(),
            Code::JumpIfTrue => self.test(true),
            Code::JumpIfFalse => self.test(false),
            Code::ForLoop => self.for_loop(),
            Code::ForInTest => self.for_in_test(),
            Code::Vararg => self.vararg(),
            Code::Call => self.leave_call_to_driver(i.a, i.b.into()),
            Code::CallOpen => self.leave_call_to_driver(i.a, self.open_length(i.a) - 1),
            Code::ForInCall => {
                // The cursor would fall behind.
                self.set_at(i.a, CURSOR, Cursor::START.to_value());
                for offset in 0..3 {
                    self.set_at(i.a, FIRST_VARIABLE + offset, self.get_at(i.a, offset));
                }
                self.leave_call_to_driver(i.a + FIRST_VARIABLE as u8, 2)
            }
            _ => Err(Exit::General),
        }
    }

    fn leave_call_to_driver(&mut self, func: u8, count: usize) -> Flow {
        self.note_callee(self.get(func));
        let origin = self.position(func);
        self.vm.thread.top = origin + 1 + count;
        self.vm.exit_position = origin;
        Err(Exit::Call)
    }
}
