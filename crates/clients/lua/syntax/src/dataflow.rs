//! What each op reads and writes, and where control goes after it.

use crate::{CaptureSource, Function, Op, Reg, Target, Want};

fn run(first: Reg, count: u8, visit: impl FnMut(Reg)) {
    (0..count).map(|offset| first.plus(offset)).for_each(visit);
}

impl Op {
    /// Visits the registers that the op reads, given the function that it is in.
    ///
    /// An open list is left out, and so are pending to-be-closed variables: those are live from
    /// their marking until they are closed.
    pub fn for_each_read(self, function: &Function, mut visit: impl FnMut(Reg)) {
        match self {
            Op::LoadNil { .. }
            | Op::LoadConst { .. }
            | Op::LoadSelf { .. }
            | Op::GetCapture { .. }
            | Op::GetCaptureCell { .. }
            | Op::GetCaptureField { .. }
            | Op::NewTable { .. }
            | Op::Jump { .. }
            | Op::Loop { .. }
            | Op::Vararg { .. }
            | Op::Close { .. } => {}
            Op::Move { src: reg, .. }
            | Op::NewCell { reg }
            | Op::GetCell { cell: reg, .. }
            | Op::SetCaptureCell { src: reg, .. }
            | Op::GetField { table: reg, .. }
            | Op::SetCaptureField { src: reg, .. }
            | Op::GetMethod { object: reg, .. }
            | Op::GetElement { table: reg, .. }
            | Op::ArithConst { lhs: reg, .. }
            | Op::ConstArith { rhs: reg, .. }
            | Op::Unary { src: reg, .. }
            | Op::Test { src: reg, .. }
            | Op::CompareConst { lhs: reg, .. }
            | Op::ConstCompare { rhs: reg, .. }
            | Op::MarkClose { reg } => visit(reg),
            Op::SetCell { cell: a, src: b }
            | Op::InitField {
                table: a, src: b, ..
            }
            | Op::SetField {
                table: a, src: b, ..
            }
            | Op::GetIndex {
                table: a, key: b, ..
            }
            | Op::SetElement {
                table: a, src: b, ..
            }
            | Op::Arith { lhs: a, rhs: b, .. }
            | Op::Compare { lhs: a, rhs: b, .. } => [a, b].into_iter().for_each(visit),
            Op::SetIndex { table, key, src } => [table, key, src].into_iter().for_each(visit),
            Op::Closure { child, .. } => {
                for capture in &function.children[child as usize].captures {
                    if let CaptureSource::Register(reg) = capture.source {
                        visit(reg);
                    }
                }
            }
            Op::SetList {
                table: first,
                items: list,
                ..
            }
            | Op::Call {
                func: first,
                args: list,
                ..
            }
            | Op::TailCall {
                func: first,
                args: list,
            } => run(first, list.fixed + 1, visit),
            Op::Concat { first, count, .. } => run(first, count, visit),
            Op::Return { first, values, .. } => run(first, values.fixed, visit),
            Op::ForPrep { base, .. } | Op::ForLoop { base, .. } => run(base, 3, visit),
            Op::ForInPrep { base } => visit(base.plus(3)),
            Op::ForInCall { base, .. } => {
                [0, 1, 2, 4].into_iter().for_each(|n| visit(base.plus(n)))
            }
            Op::ForInTest { base, .. } => visit(base.plus(5)),
        }
    }

    /// Visits the registers that the op writes, an open list left out. The ops of `for` loops write
    /// theirs only on the edge into the body; they are dead on the other.
    pub fn for_each_write(self, mut visit: impl FnMut(Reg)) {
        match self {
            Op::SetCell { .. }
            | Op::SetCaptureCell { .. }
            | Op::InitField { .. }
            | Op::SetList { .. }
            | Op::SetField { .. }
            | Op::SetCaptureField { .. }
            | Op::SetIndex { .. }
            | Op::SetElement { .. }
            | Op::Jump { .. }
            | Op::Test { .. }
            | Op::Compare { .. }
            | Op::CompareConst { .. }
            | Op::ConstCompare { .. }
            | Op::Loop { .. }
            | Op::TailCall { .. }
            | Op::Return { .. }
            | Op::MarkClose { .. }
            | Op::Close { .. }
            | Op::Call {
                results: Want::All, ..
            }
            | Op::Vararg {
                results: Want::All, ..
            } => {}
            Op::Move { dst, .. }
            | Op::LoadConst { dst, .. }
            | Op::LoadSelf { dst }
            | Op::NewCell { reg: dst }
            | Op::GetCell { dst, .. }
            | Op::GetCapture { dst, .. }
            | Op::GetCaptureCell { dst, .. }
            | Op::Closure { dst, .. }
            | Op::NewTable { dst, .. }
            | Op::GetField { dst, .. }
            | Op::GetCaptureField { dst, .. }
            | Op::GetIndex { dst, .. }
            | Op::GetElement { dst, .. }
            | Op::Arith { dst, .. }
            | Op::ArithConst { dst, .. }
            | Op::ConstArith { dst, .. }
            | Op::Unary { dst, .. }
            | Op::Concat { dst, .. } => visit(dst),
            Op::LoadNil { dst, count }
            | Op::Call {
                func: dst,
                results: Want::Exactly(count),
                ..
            }
            | Op::Vararg {
                dst,
                results: Want::Exactly(count),
            } => run(dst, count, visit),
            Op::GetMethod { dst, .. } => run(dst, 2, visit),
            Op::ForPrep { base, .. } => run(base, 4, visit),
            Op::ForLoop { base, .. } => [base, base.plus(3)].into_iter().for_each(visit),
            Op::ForInPrep { base } => visit(base.plus(4)),
            Op::ForInCall { base, results } => run(base.plus(4), results + 1, visit),
            Op::ForInTest { base, .. } => visit(base.plus(2)),
        }
    }

    /// Where the op may jump.
    pub fn target(mut self) -> Option<Target> {
        self.target_mut().copied()
    }

    pub(crate) fn target_mut(&mut self) -> Option<&mut Target> {
        match self {
            Op::Jump { target }
            | Op::Test { target, .. }
            | Op::Compare { target, .. }
            | Op::CompareConst { target, .. }
            | Op::ConstCompare { target, .. }
            | Op::ForPrep { exit: target, .. }
            | Op::ForLoop { header: target, .. }
            | Op::ForInTest { exit: target, .. } => Some(target),
            _ => None,
        }
    }

    /// Whether the next op may run after this one.
    fn falls_through(self) -> bool {
        !matches!(
            self,
            Op::Jump { .. } | Op::TailCall { .. } | Op::Return { .. }
        )
    }

    /// The positions that may run after this op, when it is at `pc`. The two may be the same.
    pub fn successors(self, pc: usize) -> impl Iterator<Item = usize> {
        let next = self.falls_through().then_some(pc + 1);
        next.into_iter().chain(self.target().map(Target::pc))
    }

    /// Whether the op consumes the open list of the one before it.
    pub fn takes_open_list(self) -> bool {
        match self {
            Op::SetList { items: list, .. }
            | Op::Call { args: list, .. }
            | Op::TailCall { args: list, .. }
            | Op::Return { values: list, .. } => list.open,
            _ => false,
        }
    }
}
