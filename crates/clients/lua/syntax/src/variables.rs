//! The variables of a function as a debugger sees them, in the order that `lua5.4` lists them.

use std::ops::Range;

use crate::{CaptureSource, Function, Name, Op, Reg};

/// What a local variable is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LocalKind {
    /// The source declares it. Its register holds its value or, once that is made, its cell.
    Declared {
        /// Whether closures share it through a cell.
        is_cell: bool,
    },
    /// The index, limit or step of a numeric `for`.
    NumericState,
    /// The iterator, state, control or closing value of a generic `for`.
    GenericState {
        /// The loop's cursor, which stands for the other values.
        cursor: Reg,
    },
}

/// A local variable.
#[derive(Clone, Debug)]
pub struct Local {
    /// Its name.
    pub name: Name,
    /// Its register.
    pub reg: Reg,
    /// What it is for.
    pub kind: LocalKind,
    pub(crate) scope: Range<u32>,
}

/// A variable of an enclosing function.
#[derive(Clone, Debug)]
pub struct Upvalue {
    /// Its name.
    pub name: Name,
    /// Its capture; none for the name of a `local function` that stands for the closure itself.
    pub capture: Option<u8>,
}

impl Function {
    /// The variables that are in scope at the op at `pc`, oldest first.
    pub fn locals_at(&self, pc: usize) -> impl Iterator<Item = &Local> {
        let pc = pc as u32;
        let started = self.locals.partition_point(|local| local.scope.start <= pc);
        let locals = self.locals[..started].iter();
        locals.filter(move |local| local.scope.contains(&pc))
    }

    /// For each op, how many registers the variables in scope take.
    pub fn scope_sizes(&self) -> Vec<u8> {
        let mut upcoming = self.locals.iter().peekable();
        let mut open: Vec<&Local> = Vec::new();
        let mut sizes = Vec::with_capacity(self.code.len());
        for pc in 0..self.code.len() as u32 {
            while open.pop_if(|local| local.scope.end <= pc).is_some() {}
            while let Some(local) = upcoming.next_if(|local| local.scope.start <= pc) {
                open.extend(Some(local).filter(|local| local.scope.end > pc));
            }
            sizes.push(open.last().map_or(0, |local| local.reg.0 + 1));
        }
        sizes
    }

    /// Whether a closure may hold its own copy of `local` by the time that the op at `pc` runs.
    pub fn may_have_copied(&self, local: &Local, pc: usize) -> bool {
        if local.kind == (LocalKind::Declared { is_cell: true }) {
            return false;
        }
        let start = local.scope.start as usize;
        // A loop in the variable's scope can come back to `pc` from further down.
        let (mut at, mut end) = (start, pc);
        while at < end.min(local.scope.end as usize) {
            match self.code[at] {
                Op::Loop { last } => end = end.max(last.pc()),
                Op::Closure { child, .. } => {
                    let mut captures = self.children[child as usize].captures.iter();
                    if captures.any(|it| it.source == CaptureSource::Register(local.reg)) {
                        return true;
                    }
                }
                _ => {}
            }
            at += 1;
        }
        // The closure of a `local function` is made just before its scope starts.
        start.checked_sub(1).is_some_and(|before| {
            matches!(self.code[before], Op::Closure { dst, child }
                if dst == local.reg && self.children[child as usize].names_itself())
        })
    }

    fn names_itself(&self) -> bool {
        self.upvalues.iter().any(|it| it.capture.is_none())
    }
}
