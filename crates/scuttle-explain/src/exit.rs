//! Exits that were taken.

use crate::Compilation;
use scuttle_deopt::{ObjectHeader, Translation};
use scuttle_ir::{InlineId, Origin, Position};

/// An exit of compiled code, in the client's words.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Exit {
    pub(crate) reason: String,
    pub(crate) origin: Origin,
    pub(crate) objects: Vec<String>,
}

impl Exit {
    /// The exit of `translation`, taken for `reason`. `describe` names each removed object.
    pub fn new(
        reason: impl Into<String>,
        translation: &Translation,
        mut describe: impl FnMut(ObjectHeader) -> String,
    ) -> Self {
        let origin = translation.origin();
        let objects = translation.objects().map(|object| describe(object.header));
        Self {
            reason: reason.into(),
            origin: Origin {
                inline: InlineId::from_u32(origin.inline),
                position: Position(origin.position),
            },
            objects: objects.collect(),
        }
    }
}

/// A few lines on an exit of `compilation`: the reason, the inlined stack from the inside out, and
/// the objects that were rebuilt.
pub fn exit_trace(compilation: &Compilation, exit: &Exit) -> String {
    let mut text = format!("deopt from {}: {}\n", compilation.name, exit.reason);
    for (depth, place) in compilation.stack(exit.origin).enumerate() {
        let link = if depth == 0 { "in" } else { "inlined in" };
        text += &format!("  {link} {place}\n");
    }
    for object in &exit.objects {
        text += &format!("  rebuilt {object}\n");
    }
    text
}
