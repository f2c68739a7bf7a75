//! Exits that were taken.

use crate::{Compilation, source::one_line};
use scuttle_deopt::{ExitId, ObjectHeader, Translation};
use scuttle_ir::{InlineId, Origin, Position};

/// An exit of compiled code, in the client's words.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Exit {
    pub(crate) id: ExitId,
    pub(crate) reason: String,
    pub(crate) origin: Origin,
    pub(crate) objects: Vec<String>,
    pub(crate) fallback_runs: u64,
}

impl Exit {
    /// The exit `id` of some code, which has `translation`, taken for `reason`. `describe` names
    /// each removed object that it rebuilds.
    pub fn new(
        id: ExitId,
        translation: &Translation,
        reason: &str,
        mut describe: impl FnMut(ObjectHeader) -> String,
    ) -> Self {
        let origin = translation.origin();
        let objects = translation.objects().map(|object| describe(object.header));
        Self {
            id,
            reason: one_line(reason),
            origin: Origin {
                inline: InlineId::from_u32(origin.inline),
                position: Position(origin.position),
            },
            objects: objects.map(|text| one_line(&text)).collect(),
            fallback_runs: 0,
        }
    }

    /// Says that it only reports on a fallback path, which has run this often since it last did.
    #[must_use]
    pub fn with_fallback_runs(mut self, runs: u64) -> Self {
        self.fallback_runs = runs;
        self
    }

    pub(crate) fn trace(&self, compilation: Option<&Compilation>) -> String {
        let name = compilation.map_or("unknown code", |it| &it.name);
        let mut text = format!("deopt from {name}: {}\n", self.reason);
        let stack = compilation.iter().flat_map(|it| it.stack(self.origin));
        for (depth, place) in stack.enumerate() {
            let link = if depth == 0 { "in" } else { "inlined in" };
            text += &format!("  {link} {} ({place})\n", place.function);
        }
        for object in &self.objects {
            text += &format!("  rebuilt {object}\n");
        }
        text
    }
}
