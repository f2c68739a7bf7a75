//! What passes may assume about a client's heap.

use crate::Kinds;

/// Promises that an object model makes to the passes.
///
/// Every heap is taken to be generational: a write barrier matters only when it puts a young
/// object in one that is not young. Beyond that, the default promises next to nothing.
///
/// ```
/// use scuttle_ir::{HeapFacts, Kinds};
///
/// let nan_boxing = HeapFacts::default().with_quiet_boxes(Kinds::BOX).with_small_int_bits(48);
/// assert!(nan_boxing.is_small(-1 << 47) && !nan_boxing.is_small(1 << 47));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct HeapFacts {
    /// The boxes that are made without collecting and stored without a barrier. Of these, only a
    /// box of an `i64` that is not small may take memory.
    pub quiet_boxes: Kinds,
    /// An `i64` that fits this many bits, its sign included, is small: its box takes no memory.
    /// Zero if none is.
    pub small_int_bits: u8,
    /// Heap constants are never young.
    pub old_constants: bool,
    /// A longer array may start out old although it was allocated as young. The default is 64.
    pub longest_young_array: u32,
}

impl Default for HeapFacts {
    fn default() -> Self {
        Self {
            quiet_boxes: Kinds::NONE,
            small_int_bits: 0,
            old_constants: false,
            longest_young_array: 64,
        }
    }
}

impl HeapFacts {
    /// Sets [`quiet_boxes`](Self::quiet_boxes).
    #[must_use]
    pub const fn with_quiet_boxes(mut self, quiet_boxes: Kinds) -> Self {
        self.quiet_boxes = quiet_boxes;
        self
    }

    /// Sets [`small_int_bits`](Self::small_int_bits).
    #[must_use]
    pub const fn with_small_int_bits(mut self, small_int_bits: u8) -> Self {
        self.small_int_bits = small_int_bits;
        self
    }

    /// Sets [`old_constants`](Self::old_constants).
    #[must_use]
    pub const fn with_old_constants(mut self, old_constants: bool) -> Self {
        self.old_constants = old_constants;
        self
    }

    /// Sets [`longest_young_array`](Self::longest_young_array).
    #[must_use]
    pub const fn with_longest_young_array(mut self, longest_young_array: u32) -> Self {
        self.longest_young_array = longest_young_array;
        self
    }

    /// Whether `value` is a [small](Self::small_int_bits) integer.
    pub fn is_small(&self, value: i64) -> bool {
        let magnitude = if value < 0 { !value } else { value };
        64 - magnitude.leading_zeros() < u32::from(self.small_int_bits)
    }
}
