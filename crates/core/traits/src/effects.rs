//! What an instruction does besides computing its results.

use crate::InstId;

/// A part of memory that overlaps no other region. The IR chooses what each one stands for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Region(u8);

impl Region {
    /// How many regions there are.
    pub const COUNT: u8 = 32;

    /// The region with this index.
    ///
    /// # Panics
    /// If `index` is not below [`Region::COUNT`].
    pub const fn new(index: u8) -> Self {
        assert!(index < Self::COUNT, "region index out of range");
        Self(index)
    }

    /// The index that the region was made from.
    pub const fn index(self) -> u8 {
        self.0
    }
}

/// A set of [`Region`]s.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
// Unaligned, `Effects` takes 11 bytes, which leaves room for a tag beside it in an instruction.
#[repr(C, packed)]
pub struct Regions(u32);

impl Regions {
    /// No memory.
    pub const NONE: Self = Self(0);
    /// All memory.
    pub const ALL: Self = Self(u32::MAX);

    /// The set that holds only `region`.
    #[inline]
    pub const fn only(region: Region) -> Self {
        Self(1 << region.0)
    }

    /// This set and `region`.
    #[inline]
    #[must_use]
    pub const fn with(self, region: Region) -> Self {
        self.union(Self::only(region))
    }

    /// This set but `region`.
    #[inline]
    #[must_use]
    pub const fn without(self, region: Region) -> Self {
        Self(self.0 & !Self::only(region).0)
    }

    /// The regions in either set.
    #[inline]
    #[must_use]
    pub const fn union(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    /// Whether the sets share a region.
    #[inline]
    pub const fn intersects(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    /// Whether `region` is in the set.
    #[inline]
    pub const fn contains(self, region: Region) -> bool {
        self.intersects(Self::only(region))
    }

    /// Whether the set has no region.
    #[inline]
    pub const fn is_empty(self) -> bool {
        self.0 == 0
    }

    /// The regions, in rising order.
    pub fn iter(self) -> impl Iterator<Item = Region> {
        let mut rest = self.0;
        core::iter::from_fn(move || {
            let lowest = (rest != 0).then(|| Region(rest.trailing_zeros() as u8))?;
            rest &= rest - 1;
            Some(lowest)
        })
    }
}

/// The effects of one instruction. The default is the worst case.
///
/// ```
/// use scuttle_traits::{Effects, Region, Regions};
///
/// let fields = Regions::only(Region::new(0));
/// let load = Effects::NONE.reading(fields);
/// let load_that_may_trap = load.exiting();
/// assert!(load.is_removable() && !load_that_may_trap.is_removable());
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Effects {
    /// The memory that it may read.
    pub reads: Regions,
    /// The memory that it may write.
    pub writes: Regions,
    /// It may leave the function, as by a trap or a deopt, or never return.
    pub may_exit: bool,
    /// It may run the collector, which may move objects.
    pub may_collect: bool,
    /// It must run exactly where and as often as it is written.
    pub pinned: bool,
}

impl Effects {
    /// The results depend on the operands alone.
    pub const NONE: Self = Self {
        reads: Regions::NONE,
        writes: Regions::NONE,
        may_exit: false,
        may_collect: false,
        pinned: false,
    };

    /// Anything may happen.
    pub const ALL: Self = Self::NONE
        .reading(Regions::ALL)
        .writing(Regions::ALL)
        .exiting()
        .collecting()
        .pinned();

    /// These effects, and reading `regions`.
    #[inline]
    #[must_use]
    pub const fn reading(mut self, regions: Regions) -> Self {
        self.reads = self.reads.union(regions);
        self
    }

    /// These effects, and writing `regions`.
    #[inline]
    #[must_use]
    pub const fn writing(mut self, regions: Regions) -> Self {
        self.writes = self.writes.union(regions);
        self
    }

    /// These effects, and perhaps leaving the function.
    #[inline]
    #[must_use]
    pub const fn exiting(mut self) -> Self {
        self.may_exit = true;
        self
    }

    /// These effects, and perhaps running the collector.
    #[inline]
    #[must_use]
    pub const fn collecting(mut self) -> Self {
        self.may_collect = true;
        self
    }

    /// These effects, on an instruction that must stay where it is.
    #[inline]
    #[must_use]
    pub const fn pinned(mut self) -> Self {
        self.pinned = true;
        self
    }

    /// Whether the instruction can be deleted when nothing uses its results.
    #[inline]
    pub const fn is_removable(self) -> bool {
        self.writes.is_empty() && !self.may_exit && !self.pinned
    }
}

impl Default for Effects {
    fn default() -> Self {
        Self::ALL
    }
}

/// An IR that knows its instructions' effects.
pub trait HasEffects {
    /// What `inst` may do. Whatever has no effects may be copied, so an allocation must be
    /// [collecting](Effects::collecting) or, in a heap with no collector, [pinned](Effects::pinned()).
    fn effects(&self, _inst: InstId) -> Effects {
        Effects::ALL
    }
}
