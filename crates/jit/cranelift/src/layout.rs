//! The size and the initial content of objects.

use smallvec::SmallVec;

/// What a run of memory in a new object holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fill {
    Zero,
    DefaultTagged,
}

/// The parts of an object, in the order of their addresses.
///
/// The back end fills all but the header with defaults, except for what the function stores
/// before anything could see it.
///
/// ```
/// use scuttle_cranelift::Layout;
///
/// // A header word, a double and two references; and a header word before tagged elements.
/// let record = Layout::header(1).raw(1).tagged(2);
/// let array = Layout::header(1).tagged_elements();
/// assert_ne!(record, array);
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Layout {
    pub(crate) header_words: u32,
    /// Counted in words for zeros, and in values for tagged fields.
    pub(crate) runs: SmallVec<[(Fill, u32); 2]>,
    pub(crate) elements: Elements,
}

/// What follows an object's fixed part, once for each unit of its length.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Elements {
    Tagged,
    Raw { stride: u32 },
}

impl Layout {
    /// An object that starts with `words` 64-bit words that
    /// [`ObjectModel::initialize`](crate::ObjectModel::initialize) writes.
    pub fn header(words: u32) -> Self {
        Self {
            header_words: words,
            runs: SmallVec::new(),
            elements: Elements::Raw { stride: 0 },
        }
    }

    /// This, and then `words` 64-bit words of zeros.
    #[must_use]
    pub fn raw(mut self, words: u32) -> Self {
        self.runs.push((Fill::Zero, words));
        self
    }

    /// This, and then `count` tagged fields.
    #[must_use]
    pub fn tagged(mut self, count: u32) -> Self {
        self.runs.push((Fill::DefaultTagged, count));
        self
    }

    /// This, ending in tagged elements.
    #[must_use]
    pub fn tagged_elements(mut self) -> Self {
        self.elements = Elements::Tagged;
        self
    }

    /// This, ending in zeroed elements of `stride` bytes.
    #[must_use]
    pub fn raw_elements(mut self, stride: u32) -> Self {
        self.elements = Elements::Raw { stride };
        self
    }
}
