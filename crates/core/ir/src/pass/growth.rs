//! One allowance for all the passes that copy code, however often they run.

/// Why code is copied.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Motive {
    /// To remove an allocation. Most of such a copy folds away.
    Objects,
    /// To save tests, loads or boxes.
    Speed,
}

/// The instructions that have been copied in a function.
#[derive(Clone, Copy, Debug, Default)]
pub struct Growth {
    /// The size of the function when it was first asked about.
    size: Option<usize>,
    for_objects: usize,
    for_speed: usize,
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
}
