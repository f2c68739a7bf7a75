//! The contents of boxes that a test has opened, until the `unbox` that follows it.

use super::flow::Flow;
use crate::Word;
use scuttle_ir::{Block, Type, Value};
use std::collections::VecDeque;

/// Each may hold a register all the way to its `unbox`, so older ones are opened again there.
const MOST_REMEMBERED: usize = 16;

pub(super) struct Content {
    pub value: Value,
    pub ty: Type,
    pub word: Word,
    /// It is known in the blocks that this one dominates.
    pub block: Block,
}

#[derive(Default)]
pub(super) struct Unboxed(VecDeque<Content>);

impl Unboxed {
    pub fn remember(&mut self, content: Content) {
        self.0.truncate(MOST_REMEMBERED - 1);
        self.0.push_front(content);
    }

    /// The `ty` in `value`, if it is known in `block`.
    pub fn get(&self, flow: &Flow, value: Value, ty: Type, block: Block) -> Option<Word> {
        let found = self.0.iter().find(|it| {
            (it.value, it.ty) == (value, ty) && flow.tree.dominates(it.block.into(), block.into())
        });
        found.map(|content| content.word)
    }
}
