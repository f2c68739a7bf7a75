//! Hashes and printed addresses that stay the same when an object moves.

use rustc_hash::FxHashMap;

use crate::raw::{Object, PAYLOAD_BITS};

/// Made-up addresses start here. They are odd multiples of four, so none is a real object's.
const FIRST_ADDRESS: usize = 0x1000_0000_0004;

#[derive(Default)]
pub(crate) struct Identities {
    hashes_given: u32,
    addresses_given: usize,
    /// The made-up addresses of objects that were first asked for one while young.
    young: FxHashMap<Object, usize>,
    old: FxHashMap<Object, usize>,
}

impl Identities {
    pub fn follow_moves(&mut self) {
        let moved = self
            .young
            .drain()
            .filter_map(|(object, id)| Some((object.forwarded()?, id)));
        self.old.extend(moved);
    }

    pub fn retain(&mut self, is_live: impl Fn(Object) -> bool) {
        self.old.retain(|&object, _| is_live(object));
    }

    /// Gives an object its hash. A counter keeps the order of traversal the same from run to run.
    pub fn assign_hash(&mut self, object: Object) -> u32 {
        self.hashes_given = (self.hashes_given + 1) % (1 << PAYLOAD_BITS);
        object.set_hash(self.hashes_given);
        self.hashes_given
    }

    /// The address that an old object was given while it was young, or else its own.
    pub fn old_address(&self, object: Object) -> usize {
        self.old.get(&object).copied().unwrap_or(object.address())
    }

    pub fn young_address(&mut self, object: Object) -> usize {
        *self.young.entry(object).or_insert_with(|| {
            self.addresses_given += 1;
            FIRST_ADDRESS + 16 * self.addresses_given
        })
    }
}
