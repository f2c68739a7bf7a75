//! What values stand for in one sweep, and which instructions that can matter to.
//!
//! Most instructions have nothing to do with a removed object. A sweep notes those that have an
//! operand to which some sweep has given a meaning, and the next looks at no others. That holds
//! until a value gets a meaning for the first time, which starts a new *generation*. Its uses all
//! come later in the sweep, so the blocks that are read from there on are complete again.

use crate::model::Val;
use alloc::{vec, vec::Vec};
use index_vec::{IndexVec, index_vec};
use scuttle_traits::ValueId;

index_vec::define_index_type! {
    struct Row = u32;
}

/// The row of every value that has never had a meaning.
const NO_ROW: Row = Row::from_raw_unchecked(0);

pub(crate) struct Values {
    rows: IndexVec<ValueId, Row>,
    /// What a value stands for, where that is not itself.
    meanings: IndexVec<Row, Option<Val>>,
    generation: u32,
    /// This sweep has started a generation.
    is_new_generation: bool,
}

impl Values {
    pub fn new(bound: usize) -> Self {
        Self {
            rows: index_vec![NO_ROW; bound],
            meanings: IndexVec::from_vec(Vec::from([None])),
            generation: 1,
            is_new_generation: false,
        }
    }

    pub fn begin_sweep(&mut self) {
        self.meanings.raw.fill(None);
        self.is_new_generation = false;
    }

    #[inline]
    pub fn get(&self, value: ValueId) -> Option<Val> {
        self.meanings[self.rows[value]]
    }

    /// Whether this sweep or an earlier one has given `value` a meaning.
    #[inline]
    pub fn has_had_meaning(&self, value: ValueId) -> bool {
        self.rows[value] != NO_ROW
    }

    pub fn set(&mut self, value: ValueId, meaning: Val) {
        if !self.has_had_meaning(value) {
            self.rows[value] = self.meanings.push(None);
            self.generation += u32::from(!self.is_new_generation);
            self.is_new_generation = true;
        }
        self.meanings[self.rows[value]] = Some(meaning);
    }

    /// It is never zero.
    #[inline]
    pub fn generation(&self) -> u32 {
        self.generation
    }
}
