//! The rules that valid IR obeys.

mod dominance;
mod exits;
mod safepoints;
mod structure;
mod types;

use crate::{Block, FrameState, Function, InlineId, Inst, Op, Type, Value, VirtualId, pass::Cfg};
use std::fmt;

/// Checks the reachable part of `function`.
///
/// What it cannot check is that unchecked operations are guarded, and that declared effects hold.
///
/// # Errors
/// With the first broken rule that it finds.
pub fn verify(function: &Function) -> Result<(), VerifyError> {
    structure::check_tables(function)?;
    let cfg = Cfg::new(function);
    let each_inst = |check: &mut dyn FnMut(Block, Inst) -> Checked| {
        for &block in cfg.order() {
            for &inst in &function[block].insts {
                check(block, inst).map_err(|fault| fault.at(Some(block), Some(inst)))?;
            }
        }
        Ok(())
    };
    let places = structure::check_blocks(function, &cfg)?;
    each_inst(&mut |block, inst| types::check(function, block, inst))?;
    let mut exits = exits::Exits::new(function);
    each_inst(&mut |_, inst| exits.check(inst))?;
    let mut dominance = dominance::Dominance::new(function, places);
    each_inst(&mut |block, inst| dominance.check(block, inst))?;
    safepoints::check(function, &cfg)
}

/// A broken rule and where it is broken.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct VerifyError {
    /// The block, unless the fault is in a table of the function.
    pub block: Option<Block>,
    /// The instruction, if one is at fault.
    pub inst: Option<Inst>,
    /// The rule.
    pub fault: Fault,
}

impl fmt::Display for VerifyError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(block) = self.block {
            write!(f, "{block}: ")?;
        }
        if let Some(inst) = self.inst {
            write!(f, "{inst}: ")?;
        }
        write!(f, "{}", self.fault)
    }
}

impl std::error::Error for VerifyError {}

fn types(list: &[Type]) -> String {
    list.iter()
        .map(|ty| ty.name())
        .collect::<Vec<_>>()
        .join(", ")
}

/// A rule of the IR, as it is broken.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages say it")]
pub enum Fault {
    #[error("it names an entity that the function does not have")]
    UnknownEntity,
    #[error("the caller of {0} is not an earlier row")]
    BadCaller(InlineId),
    #[error("the parent of {0} is not an earlier frame state")]
    BadParent(FrameState),
    #[error("the block must end with its only terminator")]
    Terminator,
    #[error("the instruction is placed twice")]
    PlacedTwice,
    #[error("{0} is listed here but defined elsewhere")]
    Misdefined(Value),
    #[error("`{0}` cannot have {1} edges")]
    EdgeCount(Op, usize),
    #[error("an edge leads to the entry block")]
    EdgeToEntry,
    #[error("the edge to {target} passes ({}) for parameters ({})", types(.passed), types(.wanted))]
    #[non_exhaustive]
    EdgeArguments {
        target: Block,
        passed: Vec<Type>,
        wanted: Vec<Type>,
    },
    #[error("`{0}` cannot take ({args}) and give ({results})", args = types(.1), results = types(.2))]
    Signature(Op, Vec<Type>, Vec<Type>),
    #[error("`{0}` needs an exit")]
    MissingExit(Op),
    #[error("`{0}` cannot have an exit")]
    StrayExit(Op),
    #[error("a call that observes values or may invalidate must be one that may collect")]
    UnwalkableCall,
    #[error("the definition of {0} does not dominate this use")]
    NotDominated(Value),
    #[error("`{0}` cannot be deferred")]
    NotDeferrable(Op),
    #[error("{0} is deferred, so only exits can use it")]
    DeferredUse(Value),
    #[error("{0} does not fit its slot or field")]
    SlotType(Value),
    #[error("{0} is reached but not described")]
    Undescribed(VirtualId),
    #[error("{0} is described twice")]
    DescribedTwice(VirtualId),
    #[error("the description of {0} has a place twice, out of range, or unable to hold an object")]
    BadDescription(VirtualId),
    #[error("the derived pointer {0} lives across a possible collection or into an exit")]
    DerivedPointer(Value),
    #[error("no earlier allocation can make room for this folded one")]
    BadFolding,
}

impl Fault {
    fn at(self, block: Option<Block>, inst: Option<Inst>) -> VerifyError {
        VerifyError {
            block,
            inst,
            fault: self,
        }
    }
}

type Checked = Result<(), Fault>;

fn require(holds: bool, fault: impl FnOnce() -> Fault) -> Checked {
    if holds { Ok(()) } else { Err(fault()) }
}
