//! From a parsed function back to its text.

use super::cursor::Location;
use crate::{Block, Fault, Inst, Value, VerifyError, VirtualId};
use rustc_hash::FxHashMap;

/// Where the parts of a parsed function are written, and what they are called there.
#[derive(Clone, Debug)]
pub struct SourceMap {
    pub(super) function: Location,
    pub(super) blocks: FxHashMap<Block, Location>,
    pub(super) insts: Vec<Location>,
    pub(super) names: Vec<(Named, Box<str>)>,
}

/// What both a text and a fault of its function can name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Named {
    Block(Block),
    Value(Value),
    Object(VirtualId),
}

impl SourceMap {
    /// The place to show for `error`, which is about the function as it was parsed.
    pub fn locate(&self, error: &VerifyError) -> Location {
        let inst = error.inst.and_then(|inst| self.insts.get(inst.index()));
        *inst
            .or_else(|| self.blocks.get(&error.block?))
            .unwrap_or(&self.function)
    }

    /// The fault of `error`, with the names that the text has in place of numbers.
    pub fn describe(&self, error: &VerifyError) -> String {
        let message = error.fault.to_string();
        let (subject, number, sigil) = match error.fault {
            Fault::EdgeArguments { target, .. } => (Named::Block(target), target.to_string(), ""),
            Fault::NotDominated(value)
            | Fault::DeferredUse(value)
            | Fault::SlotType(value)
            | Fault::DerivedPointer(value) => (Named::Value(value), value.to_string(), ""),
            Fault::Undescribed(id) | Fault::DescribedTwice(id) | Fault::BadDescription(id) => {
                (Named::Object(id), id.to_string(), "$")
            }
            _ => return message,
        };
        match self.names.iter().find(|(named, _)| *named == subject) {
            Some((_, name)) => message.replacen(&number, &format!("`{sigil}{name}`"), 1),
            None => message.replacen(&number, "a constant", 1),
        }
    }

    /// Where the function starts.
    pub fn locate_function(&self) -> Location {
        self.function
    }

    /// Where `inst` is written, or else where the function starts.
    pub fn locate_inst(&self, inst: Inst) -> Location {
        *self.insts.get(inst.index()).unwrap_or(&self.function)
    }
}
