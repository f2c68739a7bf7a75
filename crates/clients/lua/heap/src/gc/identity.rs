//! Hashes and printed addresses that stay the same when an object moves.

use rustc_hash::FxHashMap;

use crate::raw::{Object, PAYLOAD_BITS};
use crate::{Heap, Value};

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
    pub(super) fn follow_moves(&mut self) {
        let moved = self
            .young
            .drain()
            .filter_map(|(object, id)| Some((object.forwarded()?, id)));
        self.old.extend(moved);
    }

    pub(super) fn retain(&mut self, is_live: impl Fn(Object) -> bool) {
        self.old.retain(|&object, _| is_live(object));
    }
}

impl Heap {
    /// Gives an object its hash. A counter keeps the order of traversal the same from run to run.
    pub(crate) fn assign_hash(&mut self, object: Object) -> u32 {
        let hash = (self.identities.hashes_given + 1) % (1 << PAYLOAD_BITS);
        self.identities.hashes_given = hash;
        object.set_hash(hash);
        hash
    }

    /// What `%p` prints for an object: constant, and different from any other live object's.
    pub fn address_of(&mut self, value: Value) -> Option<usize> {
        let object = value.is_object().then(|| value.object())?;
        if !self.is_young(value) {
            return Some(
                self.identities
                    .old
                    .get(&object)
                    .copied()
                    .unwrap_or(object.address()),
            );
        }
        let Identities {
            young,
            addresses_given,
            ..
        } = &mut self.identities;
        Some(*young.entry(object).or_insert_with(|| {
            *addresses_given += 1;
            FIRST_ADDRESS + 16 * *addresses_given
        }))
    }
}
