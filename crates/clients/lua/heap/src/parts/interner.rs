//! The table that gives equal short strings one address.

use crate::Str;
use crate::raw::{Object, PAYLOAD_BITS};

/// The set of short strings, by linear probing. An entry is zero, or an address with 16 bits of the
/// hash above it, so that a probe seldom reads a string that does not match.
pub(crate) struct Interner {
    entries: Vec<u64>,
    count: usize,
}

impl Interner {
    const MIN_CAPACITY: usize = 2048;

    pub fn new() -> Interner {
        Interner {
            entries: vec![0; Interner::MIN_CAPACITY],
            count: 0,
        }
    }

    /// The most that its entries take for the strings that it has now.
    pub fn max_bytes(&self) -> usize {
        4 * size_of::<u64>() * self.count
    }

    fn tag(hash: u32) -> u64 {
        u64::from(hash >> (PAYLOAD_BITS - 16))
    }

    fn string(entry: u64) -> Str {
        Str(Object::at((entry << 16 >> 16) as usize))
    }

    /// The string with these bytes, or the free position where it belongs.
    #[inline(always)]
    pub fn find(&self, bytes: &[u8], hash: u32) -> Result<Str, usize> {
        let mask = self.entries.len() - 1;
        let mut position = hash as usize & mask;
        loop {
            let entry = self.entries[position];
            if entry == 0 {
                return Err(position);
            }
            if entry >> 48 == Interner::tag(hash) && Interner::string(entry).as_bytes() == bytes {
                return Ok(Interner::string(entry));
            }
            position = (position + 1) & mask;
        }
    }

    #[inline(always)]
    pub fn insert(&mut self, position: usize, string: Str, hash: u32) {
        self.entries[position] = string.value().0 | Interner::tag(hash) << 48;
        self.count += 1;
        if self.count * 2 > self.entries.len() {
            let entries = std::mem::take(&mut self.entries);
            self.rebuild(2 * entries.len(), &entries);
        }
    }

    #[inline(never)]
    fn rebuild(&mut self, capacity: usize, entries: &[u64]) {
        self.entries.clear();
        self.entries.shrink_to(capacity);
        self.entries.resize(capacity, 0);
        for &entry in entries.iter().filter(|&&entry| entry != 0) {
            let mut position = Interner::string(entry).content_hash() as usize & (capacity - 1);
            while self.entries[position] != 0 {
                position = (position + 1) & (capacity - 1);
            }
            self.entries[position] = entry;
        }
    }

    /// Forgets the strings that are about to be freed.
    pub fn retain(&mut self, is_live: impl Fn(Object) -> bool) {
        // As many strings are likely to be made before the next collection as before this one.
        let capacity = (2 * self.count)
            .next_power_of_two()
            .max(Interner::MIN_CAPACITY);
        // Without a branch, which would be mispredicted for each string.
        let (mut strings, mut kept) = (vec![0; self.count + 1], 0);
        for &entry in &self.entries {
            strings[kept] = entry;
            kept += usize::from(entry != 0);
        }
        strings.truncate(kept);
        strings.retain(|&entry| is_live(Interner::string(entry).0));
        if strings.len() != self.count || capacity != self.entries.len() {
            self.count = strings.len();
            self.rebuild(capacity, &strings);
        }
    }
}
