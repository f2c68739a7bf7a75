//! What is known of a function's bytecode before any of it is translated.

mod description;
mod flow;
mod schedule;
mod slot_set;

pub use description::{Bytecode, Operation};
pub(crate) use flow::Flow;
pub(crate) use schedule::Schedule;
pub(crate) use slot_set::SlotSet;

use crate::{Entry, failure::Failure};
use std::rc::Rc;

/// The analyses of one function, which every compilation of it shares.
pub(crate) struct Analysis {
    pub flow: Flow,
    pub schedule: Rc<Schedule>,
}

impl Analysis {
    pub fn new(bytecode: Bytecode) -> Result<Self, Failure> {
        let flow = Flow::new(bytecode)?;
        let schedule = Rc::new(Schedule::of_function(&flow));
        Ok(Self { flow, schedule })
    }

    /// How many operations the code for `entry` would cover.
    pub fn operations(&self, entry: Entry) -> usize {
        match entry {
            Entry::Call => self.flow.len(),
            Entry::Loop(start) => {
                let schedule = self.schedule.of_loop(&self.flow, start);
                schedule.map_or(0, |it| it.operations().count())
            }
        }
    }
}
