//! The hash part: linear probing over nodes of a key and a value.
//!
//! Removing an entry only makes its value nil, so a traversal can go on from its key. Insertion
//! reuses such nodes, and a rehash drops them.

use std::ops::Range;

use super::array::Census;
use super::{EXT, OVERFLOW_HASH, Table};
use crate::raw::{Object, PAYLOAD_SHIFT};
use crate::{Heap, Kind, OutOfMemory, Shape, Site, Str, Value, layout};

/// Stands for a key that the collector has freed. It equals no key and ends no probe.
pub(crate) const REMOVED_KEY: Value = Value(14);
const FIRST: usize = 3;
const MIN_CAPACITY: usize = 4;

/// Words: header, capacity, how many never-used nodes may still be taken, nodes.
#[derive(Clone, Copy)]
pub(crate) struct HashPart(pub Object);

impl HashPart {
    #[inline(always)]
    pub fn capacity(self) -> usize {
        self.0.word(1) as usize
    }

    #[inline(always)]
    fn spare(self) -> usize {
        self.0.word(2) as usize
    }

    #[inline(always)]
    pub fn key(self, node: usize) -> Value {
        self.0.get(FIRST + 2 * node)
    }

    #[inline(always)]
    pub fn value(self, node: usize) -> Value {
        self.0.get(FIRST + 2 * node + 1)
    }

    #[inline(always)]
    pub fn value_of(self, node: Option<usize>) -> Value {
        node.map_or(Value::NIL, |node| self.value(node))
    }

    pub fn clear_value(self, node: usize) {
        self.0.put(FIRST + 2 * node + 1, Value::NIL);
    }

    /// Removes an entry whose key is about to be freed.
    pub fn clear_key(self, node: usize) {
        self.0.put(FIRST + 2 * node, REMOVED_KEY);
        self.clear_value(node);
    }

    #[inline(always)]
    pub fn entries(self) -> impl Iterator<Item = (Value, Value)> {
        let nodes = (0..self.capacity()).map(move |node| (self.key(node), self.value(node)));
        nodes.filter(|(_, value)| !value.is_nil())
    }

    /// Where the probe for a hash starts. The capacity is mixed in, since keys that arrive in the
    /// order of a larger table's nodes would otherwise pile up at one end.
    #[inline(always)]
    fn home(self, hash: u64) -> usize {
        const GOLDEN: u64 = 0x9E37_79B9_7F4A_7C15;
        let mask = self.capacity() as u64 - 1;
        let salted = hash ^ mask.wrapping_mul(0xD6E8_FEB8_6659_FD93) >> 32;
        (salted.wrapping_mul(GOLDEN) >> (mask | 1).leading_zeros()) as usize
    }

    #[inline(always)]
    fn probe(self, hash: u64, matches: impl Fn(Value) -> bool) -> Option<usize> {
        let mut node = self.home(hash);
        loop {
            let key = self.key(node);
            if matches(key) {
                return Some(node);
            }
            if key.is_nil() {
                return None;
            }
            node = (node + 1) & (self.capacity() - 1);
        }
    }

    #[inline(always)]
    pub fn find_short(self, key: Str) -> Option<usize> {
        self.probe(key.0.header() >> PAYLOAD_SHIFT, |other| {
            other == key.value()
        })
    }

    #[inline]
    pub fn find_integer(self, key: i64) -> Option<usize> {
        match Value::small_integer(key) {
            Some(small) => self.probe(hash_word(small.0), |other| other == small),
            None => self.probe(hash_word(key as u64), |other| {
                other.as_integer() == Some(key)
            }),
        }
    }

    /// The node of a key that is not a float with an integer's value.
    #[inline]
    pub fn find(self, key: Value) -> Option<usize> {
        let hash = hash_of(key)?;
        if key.is_wide_integer() || key.shape() == Some(Shape::LONG_STRING) {
            return self.probe(hash, |other| !other.is_float() && key.raw_equals(other));
        }
        self.probe(hash, |other| other == key)
            .filter(|_| !key.is_nil())
    }

    /// The first node on the probe that holds no value.
    #[inline(always)]
    fn vacancy(self, hash: u64) -> usize {
        let mut node = self.home(hash);
        while !self.value(node).is_nil() {
            node = (node + 1) & (self.capacity() - 1);
        }
        node
    }

    /// Removes the entries with these integer keys, and hands each one to `take`.
    pub(super) fn drain_integers(self, keys: Range<usize>, mut take: impl FnMut(usize, Value)) {
        let mut drain = |key: usize, node: usize| {
            if !self.value(node).is_nil() {
                take(key, self.value(node));
                self.clear_value(node);
            }
        };
        if keys.len() < self.capacity() / 4 {
            keys.for_each(|key| {
                self.find_integer(key as i64)
                    .into_iter()
                    .for_each(|node| drain(key, node))
            });
            return;
        }
        for node in 0..self.capacity() {
            match self.key(node).as_small_integer() {
                Some(key) if keys.contains(&(key as usize)) => drain(key as usize, node),
                _ => {}
            }
        }
    }
}

#[inline(always)]
fn hash_word(word: u64) -> u64 {
    word ^ word >> 32
}

/// A key's hash; `None` for an object that has never been a key.
#[inline(always)]
fn hash_of(key: Value) -> Option<u64> {
    if key.is_object() {
        key.object()
            .hash()
            .or_else(|| key.as_string().map(Str::content_hash))
            .map(u64::from)
    } else if key.is_wide_integer() {
        Some(hash_word(key.wide_box().word(1)))
    } else {
        Some(hash_word(key.0))
    }
}

const fn room(capacity: usize) -> usize {
    capacity - capacity / 4
}

impl Heap {
    /// Stores in the hash part, under a key that belongs there and is not nil, NaN or an integral float.
    #[inline]
    pub(super) fn set_hashed(
        &mut self,
        table: Table,
        key: Value,
        value: Value,
    ) -> Result<(), OutOfMemory> {
        if let Some(hash) = table.hash_part()
            && let Some(node) = hash.find(key)
        {
            self.set_node_value(hash, node, value);
            return Ok(());
        }
        self.add_hashed(table, key, value)
    }

    #[inline(always)]
    pub(super) fn set_node_value(&mut self, hash: HashPart, node: usize, value: Value) {
        self.write(hash.0, FIRST + 2 * node + 1, value);
    }

    /// Like `set_hashed`, for a key that has no node.
    pub(super) fn add_hashed(
        &mut self,
        table: Table,
        key: Value,
        value: Value,
    ) -> Result<(), OutOfMemory> {
        if value.is_nil() {
            return Ok(());
        }
        let code = hash_of(key).unwrap_or_else(|| u64::from(self.assign_hash(key.object())));
        if let Some(hash) = table.hash_part() {
            let node = hash.vacancy(code);
            if hash.spare() != 0 || !hash.key(node).is_nil() {
                self.fill_node(hash, node, key, value);
                return Ok(());
            }
            if self.grow_array_from_hash(table, hash, key)?
                && let Some(key @ 1..) = key.as_small_integer()
            {
                return self.place_integer(table, key as usize - 1, value);
            }
        }
        let hash = self.reserve_nodes(table, 1)?;
        self.fill_node(hash, hash.vacancy(code), key, value);
        Ok(())
    }

    #[inline(always)]
    fn fill_node(&mut self, hash: HashPart, node: usize, key: Value, value: Value) {
        hash.0.set_word(
            2,
            (hash.spare() - usize::from(hash.key(node).is_nil())) as u64,
        );
        self.write(hash.0, FIRST + 2 * node, key);
        self.set_node_value(hash, node, value);
    }

    /// Stores under a key that has a hash, after `reserve_nodes` has made room for it.
    pub(super) fn insert_reserved(&mut self, hash: HashPart, key: Value, value: Value) {
        match hash.find(key) {
            Some(node) => self.set_node_value(hash, node, value),
            None => self.fill_node(hash, hash.vacancy(hash_of(key).unwrap_or(0)), key, value),
        }
    }

    /// Enlarges the array part if the integer keys, with `arriving`, have become dense enough.
    fn grow_array_from_hash(
        &mut self,
        table: Table,
        hash: HashPart,
        arriving: Value,
    ) -> Result<bool, OutOfMemory> {
        let Some(key) = arriving
            .as_small_integer()
            .filter(|_| !table.shape().is_weak())
        else {
            return Ok(false);
        };
        let mut census = Census::new();
        census.add(arriving);
        hash.entries().for_each(|(key, _)| census.add(key));
        let Some(capacity) = census.larger_capacity(table.array()) else {
            return Ok(false);
        };
        self.resize_array(table, capacity, usize::try_from(key).ok())?;
        Ok(true)
    }

    /// The table's hash part, rebuilt if it has no room for `extra` more keys.
    pub(super) fn reserve_nodes(
        &mut self,
        table: Table,
        extra: usize,
    ) -> Result<HashPart, OutOfMemory> {
        let old = table.hash_part();
        if let Some(hash) = old.filter(|hash| hash.spare() >= extra) {
            return Ok(hash);
        }
        let live = old.map_or(0, |hash| hash.entries().count());
        // The margin keeps a table whose keys come and go from being rebuilt at every step.
        let needed = live + live / 4 + extra;
        let mut capacity = needed.next_power_of_two().max(MIN_CAPACITY);
        if room(capacity) < needed {
            capacity *= 2;
        }
        let new = HashPart(self.allocate_any(self.bump_beside(table), 8 * (FIRST + 2 * capacity))?);
        new.0
            .set_header(layout::header(Shape::of(Kind::Hash), Site::NONE));
        new.0.set_word(1, capacity as u64);
        new.0.set_word(2, (room(capacity) - live) as u64);
        new.0.fill_nil(new.0.value_words());
        for (key, value) in old.into_iter().flat_map(HashPart::entries) {
            let word = FIRST + 2 * new.vacancy(hash_of(key).unwrap_or(0));
            self.initialize(new.0, word, key);
            self.initialize(new.0, word + 1, value);
        }
        match table.overflow() {
            Some(overflow) => self.write(overflow, OVERFLOW_HASH, new.0.value()),
            None => self.write(table.0, EXT, new.0.value()),
        }
        Ok(new)
    }
}
