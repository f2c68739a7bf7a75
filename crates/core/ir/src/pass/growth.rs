//! One allowance for all the passes that copy code, however often they run.

use crate::Block;
use cranelift_entity::SecondaryMap;

/// Why code is copied. The stronger motive is the lesser.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Motive {
    /// To remove an allocation. Most of such a copy folds away.
    Objects,
    /// To save tests, loads or boxes.
    Speed,
}

/// What has been copied in one function, and how much more may be.
#[derive(Clone, Debug, Default)]
pub struct Growth {
    /// Copies for speed are put off, unless the same run copies for objects or they may help one.
    /// Any change outdates the hints, which are costly to find again.
    pub objects_first: bool,
    /// The size of the function when it was first asked about.
    size: Option<usize>,
    for_objects: usize,
    for_speed: usize,
    peels: SecondaryMap<Block, u8>,
}

impl Growth {
    /// Takes `cost` instructions from the allowance of a function that has `size`, if they are left.
    ///
    /// For objects it is 3,000 and the function's first size; for speed, 400 or half of that size.
    #[must_use]
    pub fn take(&mut self, motive: Motive, cost: usize, size: usize) -> bool {
        let size = *self.size.get_or_insert(size);
        let (spent, allowance) = match motive {
            Motive::Objects => (&mut self.for_objects, 3000 + size),
            Motive::Speed => (&mut self.for_speed, (size / 2).max(400)),
        };
        let is_granted = *spent + cost <= allowance;
        *spent += if is_granted { cost } else { 0 };
        is_granted
    }

    /// How often the loop at `header` has been peeled.
    pub fn peels(&self, header: Block) -> u8 {
        self.peels[header]
    }

    /// Counts `times` more peelings of the loop at `header`.
    pub fn add_peels(&mut self, header: Block, times: u8) {
        self.peels[header] = self.peels[header].saturating_add(times);
    }

    /// Gives each of `copies` the history of the block in its place in `originals`.
    pub fn inherit(&mut self, originals: &[Block], copies: &[Block]) {
        for (&original, &copy) in originals.iter().zip(copies) {
            let peels = self.peels(original);
            if peels > 0 {
                self.peels[copy] = peels;
            }
        }
    }
}
