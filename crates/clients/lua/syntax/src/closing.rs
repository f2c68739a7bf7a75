//! Which registers hold variables to close, at each op.
//!
//! Every path into an op has marked the same registers and not closed them, as the code generator closes
//! a variable before any jump or label that leaves its scope.

use crate::{Function, Op, Reg};

/// A stack of registers for each op. They share their lower parts.
#[derive(Debug, Default)]
pub(crate) struct Closing {
    /// By op, the top of its stack. It is empty for a function that marks nothing.
    tops: Vec<Option<u32>>,
    /// Each register, with the one below it.
    nodes: Vec<(Reg, Option<u32>)>,
}

fn marked_by(op: Op) -> Option<Reg> {
    match op {
        Op::MarkClose { reg } => Some(reg),
        Op::ForInPrep { base } => Some(base.plus(3)),
        _ => None,
    }
}

impl Op {
    /// The lowest register whose variable it closes, if it closes any.
    pub fn closes_from(self) -> Option<Reg> {
        match self {
            Op::Close { from } => Some(from),
            Op::Return { .. } => Some(Reg(0)),
            _ => None,
        }
    }
}

impl Closing {
    fn new(code: &[Op]) -> Self {
        let mut closing = Self::default();
        if !code.iter().any(|&op| marked_by(op).is_some()) {
            return closing;
        }
        closing.tops.resize(code.len(), None);
        let mut is_reached = vec![false; code.len()];
        let mut work = vec![(0, None)];
        while let Some((pc, before)) = work.pop() {
            if std::mem::replace(&mut is_reached[pc], true) {
                debug_assert_eq!(closing.tops[pc], before, "paths into {pc} differ");
                continue;
            }
            closing.tops[pc] = before;
            let (op, after) = (code[pc], closing.after(code[pc], before));
            work.extend(op.target().map(|target| (target.pc(), after)));
            if !matches!(
                op,
                Op::Jump { .. } | Op::Return { .. } | Op::TailCall { .. }
            ) {
                work.push((pc + 1, after));
            }
        }
        closing
    }

    fn after(&mut self, op: Op, mut top: Option<u32>) -> Option<u32> {
        if let Some(reg) = marked_by(op) {
            self.nodes.push((reg, top));
            return Some(self.nodes.len() as u32 - 1);
        }
        if let Op::Close { from } = op {
            while let Some((_, below)) = self.node(top).filter(|&(reg, _)| reg >= from) {
                top = below;
            }
        }
        top
    }

    fn node(&self, index: Option<u32>) -> Option<(Reg, Option<u32>)> {
        index.map(|it| self.nodes[it as usize])
    }
}

impl Function {
    /// The registers that have been marked and not closed before the op at `pc`, highest first. One that
    /// was marked while it held nil or false has nothing to close.
    pub fn registers_to_close(&self, pc: usize) -> impl Iterator<Item = Reg> {
        let closing = self
            .closing
            .get_or_init(|| Box::new(Closing::new(&self.code)));
        let top = closing.node(closing.tops.get(pc).copied().flatten());
        std::iter::successors(top, |&(_, below)| closing.node(below)).map(|(reg, _)| reg)
    }
}
