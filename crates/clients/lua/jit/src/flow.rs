//! Control flow and liveness of bytecode.

use scuttle_lua_syntax::{Function, Op, Reg};
use std::ops::RangeInclusive;

/// A set of registers.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Registers([u64; 4]);

impl Registers {
    pub const ALL: Self = Self([u64::MAX; 4]);

    /// The registers that some of `ops` writes.
    pub fn written_by(ops: &[Op]) -> Self {
        let mut written = Self::default();
        ops.iter()
            .for_each(|op| op.for_each_write(|reg| written.insert(reg)));
        written
    }

    /// The first `count` registers.
    fn below(count: u8) -> Self {
        Self(std::array::from_fn(|word| {
            let bits = u32::from(count).saturating_sub(64 * word as u32);
            !u64::MAX.unbounded_shl(bits)
        }))
    }

    pub fn contains(self, reg: Reg) -> bool {
        self.0[reg.index() / 64] >> (reg.0 % 64) & 1 != 0
    }

    pub fn insert(&mut self, reg: Reg) {
        self.0[reg.index() / 64] |= 1 << (reg.0 % 64);
    }

    fn remove(&mut self, reg: Reg) {
        self.0[reg.index() / 64] &= !(1 << (reg.0 % 64));
    }

    fn union(self, other: Self) -> Self {
        Self(std::array::from_fn(|word| self.0[word] | other.0[word]))
    }

    /// One more than the highest register.
    pub fn bound(self) -> usize {
        let highest = self.0.iter().rposition(|&word| word != 0);
        highest.map_or(0, |word| {
            64 * (word + 1) - self.0[word].leading_zeros() as usize
        })
    }

    pub fn iter(self) -> impl Iterator<Item = Reg> {
        (0..self.bound())
            .map(|index| Reg(index as u8))
            .filter(move |&reg| self.contains(reg))
    }
}

/// What translation needs to know of a function's bytecode beyond the op at hand.
pub struct Flow {
    live: Vec<Registers>,
    /// How many registers the variables in scope take at each op.
    scopes: Vec<u8>,
    is_target: Vec<bool>,
    /// Some loop is entered in its middle or overlaps another, which takes a `goto`.
    irregular: bool,
}

impl Flow {
    pub fn new(function: &Function) -> Self {
        let scopes = function.scope_sizes();
        let mut is_target = vec![false; function.code.len()];
        for target in function.code.iter().filter_map(|op| op.target()) {
            is_target[target.pc()] = true;
        }
        Self {
            live: liveness(function, &scopes),
            scopes,
            is_target,
            irregular: is_irregular(&function.code),
        }
    }

    /// The registers that may be read, from the op at `pc` on, before they are written. A variable
    /// counts as read throughout its scope, since a debugger or a finalizer could tell if it were gone.
    pub fn live_before(&self, pc: usize) -> Registers {
        self.live[pc]
    }

    /// The registers that are live while the op at `pc` waits for a call.
    pub fn live_across(&self, op: Op, pc: usize) -> Registers {
        live_across(&self.live, op, pc).union(Registers::below(self.scopes[pc]))
    }

    /// Whether some op jumps to `pc`.
    pub fn is_target(&self, pc: usize) -> bool {
        self.is_target[pc]
    }

    /// Whether a loop's header may be reached only by a jump from further down.
    pub fn is_irregular(&self) -> bool {
        self.irregular
    }

    /// The registers that may have changed when control comes back to the header of `body`.
    pub fn written_in(&self, code: &[Op], body: RangeInclusive<usize>) -> Registers {
        if self.irregular {
            return Registers::ALL;
        }
        Registers::written_by(&code[body])
    }
}

fn live_across(live: &[Registers], op: Op, pc: usize) -> Registers {
    let mut across = op
        .successors(pc)
        .fold(Registers::default(), |all, next| all.union(live[next]));
    op.for_each_write(|reg| across.remove(reg));
    across
}

fn liveness(function: &Function, scopes: &[u8]) -> Vec<Registers> {
    let mut live = vec![Registers::default(); function.code.len()];
    let mut changed = true;
    while std::mem::take(&mut changed) {
        for (pc, &op) in function.code.iter().enumerate().rev() {
            let mut before = live_across(&live, op, pc).union(Registers::below(scopes[pc]));
            op.for_each_read(function, |reg| before.insert(reg));
            changed |= before != live[pc] && matches!(op, Op::Loop { .. });
            live[pc] = before;
        }
    }
    live
}

fn is_irregular(code: &[Op]) -> bool {
    // For each op, the header of the innermost loop that has it in its body.
    let mut innermost = vec![None; code.len()];
    let mut open: Vec<(usize, usize)> = Vec::new();
    for (pc, op) in code.iter().enumerate() {
        while open.pop_if(|&mut (_, last)| last < pc).is_some() {}
        innermost[pc] = open.last().map(|&(header, _)| header);
        if let Op::Loop { last } = op {
            if open
                .last()
                .is_some_and(|&(_, outer_last)| outer_last < last.pc())
            {
                return true;
            }
            open.push((pc, last.pc()));
        }
    }
    code.iter().enumerate().any(|(pc, op)| {
        op.target()
            .is_some_and(|target| innermost[target.pc()] > Some(pc))
    })
}
