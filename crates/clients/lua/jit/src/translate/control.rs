//! Blocks: merging the registers where paths meet, and loops.
//!
//! Ops are translated in order, so all paths into an op have arrived when it is reached, except for
//! a loop's back edges.

use super::{
    Translator,
    choice::{Dead, Step},
    frame::{Checkpoint, Why},
};
use scuttle::ir::{Block, Edge, Exit, Op, Type, Value};
use scuttle_lua_syntax::Reg;
use std::rc::Rc;

/// A path that waits at a later op, at the end of a block without a terminator.
pub struct Arrival {
    block: Block,
    registers: Vec<Value>,
    checkpoint: Option<Rc<Checkpoint>>,
}

/// The block that starts each iteration, and the registers that are its parameters.
pub struct Header {
    block: Block,
    carried: Vec<Reg>,
}

impl Translator<'_, '_> {
    /// Ends the current path by going on at `target`.
    pub(super) fn go_to(&mut self, target: usize) -> Step<()> {
        if !self.range.contains(&target) {
            self.checkpoint_at(target);
            return self.leave(Why::Finished);
        }
        if let Some(header) = self.headers.get(&target) {
            let carried: Vec<_> = header.carried.iter().map(|&reg| self.get(reg)).collect();
            self.b.jump(header.block, &carried);
        } else {
            let checkpoint = self.checkpoint.clone().filter(|_| !self.has_effect);
            let arrival = Arrival {
                block: self.b.block,
                registers: self.registers.clone(),
                checkpoint,
            };
            self.arrivals.entry(target).or_default().push(arrival);
        }
        Err(Dead)
    }

    /// Jumps if `condition` equals `jump_if`, by `taken`, which ends its path. A direction that
    /// has never been taken becomes an exit.
    pub(super) fn branch(
        &mut self,
        condition: Value,
        jump_if: bool,
        taken: impl FnOnce(&mut Self) -> Step<()>,
    ) -> Step<()> {
        let (jumps, stays) = self.branch_counts();
        if self.speculates()
            && !self.has_effect
            && self.truth_of(condition).is_none()
            && (jumps == 0) != (stays == 0)
        {
            self.guard(condition, jump_if == (stays == 0), Why::Feedback)?;
            return if stays == 0 { taken(self) } else { Ok(()) };
        }
        self.fork(condition, jump_if, (jumps, stays), taken)
    }

    /// How often the current op has jumped, and how often it has not.
    pub(super) fn branch_counts(&self) -> (u32, u32) {
        (self.seen.taken.into(), self.seen.not_taken.into())
    }

    /// As [`branch`](Self::branch), keeping both directions.
    pub(super) fn fork(
        &mut self,
        condition: Value,
        jump_if: bool,
        (jumps, stays): (u32, u32),
        taken: impl FnOnce(&mut Self) -> Step<()>,
    ) -> Step<()> {
        if let Some(truth) = self.truth_of(condition) {
            return if truth == jump_if {
                taken(self)
            } else {
                Ok(())
            };
        }
        let (away, onward) = (self.b.function.add_block(), self.b.function.add_block());
        let edges = [
            Edge::new(onward, []).with_weight(stays.max(1)),
            Edge::new(away, []).with_weight(jumps.max(1)),
        ];
        let [if_true, if_false] =
            if jump_if { [1, 0] } else { [0, 1] }.map(|index| edges[index].clone());
        self.b.branch(condition, if_true, if_false);

        let saved = (
            self.registers.clone(),
            self.checkpoint.clone(),
            self.has_effect,
        );
        self.b.block = away;
        assert!(taken(self).is_err(), "a jump ends its path");
        (self.registers, self.checkpoint, self.has_effect) = saved;
        self.b.block = onward;
        Ok(())
    }

    /// Joins the paths that have arrived at the current op.
    pub(super) fn merge(&mut self, mut arrivals: Vec<Arrival>) {
        let last = arrivals.pop().expect("some path has arrived");
        let is_shared = |checkpoint: &Rc<Checkpoint>| {
            arrivals.iter().all(|other| {
                other
                    .checkpoint
                    .as_ref()
                    .is_some_and(|other| Rc::ptr_eq(other, checkpoint))
            })
        };
        self.checkpoint = last.checkpoint.clone().filter(is_shared);
        self.has_effect = false;
        self.registers.clone_from(&last.registers);
        self.b.block = last.block;
        if arrivals.is_empty() {
            return;
        }
        let differs = |reg: &Reg| {
            arrivals
                .iter()
                .any(|other| other.registers[reg.index()] != last.registers[reg.index()])
        };
        let merged: Vec<_> = self
            .flow
            .live_before(self.pc)
            .iter()
            .filter(differs)
            .collect();
        let joined = self.block_of(&merged);
        for arrival in arrivals.iter().chain([&last]) {
            self.b.block = arrival.block;
            self.b.jump(
                joined,
                &merged
                    .iter()
                    .map(|reg| arrival.registers[reg.index()])
                    .collect::<Vec<_>>(),
            );
        }
        self.b.block = joined;
    }

    /// A new block, whose parameters `registers` then hold.
    fn block_of(&mut self, registers: &[Reg]) -> Block {
        let block = self.b.function.add_block();
        for &reg in registers {
            self.registers[reg.index()] = self.b.function.add_param(block, Type::Tagged);
        }
        block
    }

    /// Starts the loop that ends at `last`.
    pub(super) fn loop_header(&mut self, last: usize) -> Step<()> {
        let written = self.flow.written_in(&self.bytecode.code, self.pc..=last);
        let carried: Vec<_> = self
            .flow
            .live_before(self.pc)
            .iter()
            .filter(|&reg| written.contains(reg))
            .collect();
        let initial: Vec<_> = carried.iter().map(|&reg| self.get(reg)).collect();
        let block = self.block_of(&carried);
        self.b.jump(block, &initial);
        self.b.block = block;
        self.headers.insert(self.pc, Header { block, carried });

        // An exit to the header itself could enter the loop's code again without having run an op.
        self.checkpoint_at(self.pc + 1);
        self.poll()
    }

    /// Lets the machine interrupt. Even a loop that takes no memory must, for the sake of Ctrl-C.
    pub(super) fn poll(&mut self) -> Step<()> {
        let exit = Exit::new(self.retry_state());
        self.b.push(
            Op::Poll {
                optional: false,
                reason: Why::Interrupt.at(self.pc),
            },
            &[],
            &[],
            Some(exit),
        );
        self.check_allowance()
    }
}
