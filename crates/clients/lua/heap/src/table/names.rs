//! The name part, in which a dictionary keeps its short-string keys, and the rules for their order.
//!
//! Whether a table has a shared shape, its own or a name part depends on the compiler and on the
//! collector, so the order must not. In all three a key keeps the position that its first store gave
//! it, even while its value is nil. [`takes_position`] and [`is_compaction_due`] alone decide when
//! positions come and go, and no other kind of key is stored among them.

use super::fields::FIRST_OVERFLOW;
use super::{EXT, HashPart, OVERFLOW_HASH, Table};
use crate::parts::shape_table::{KeyOrigin, MAX_SHARED_KEYS};
use crate::raw::Object;
use crate::{Heap, Kind, OutOfMemory, Shape, Site, Str, Value, layout};

const FIRST_INLINE: usize = layout::TABLE_SLOTS as usize / 8;
/// A dictionary's overflow object has one slot, which holds the name part.
const OVERFLOW_NAMES: usize = FIRST_OVERFLOW;

/// Whether a store gives a position to a key that has none, in a table with this many. A transition
/// does so whatever the value, so that `self.next = nil` leads to the same shape as any other value.
#[inline]
pub(super) fn takes_position(positions: usize, value: Value, origin: KeyOrigin) -> bool {
    !value.is_nil() || (origin == KeyOrigin::Constant && positions < MAX_SHARED_KEYS)
}

/// Whether the keys without a value lose their positions before one more is taken. That never happens
/// while a shared shape could take the key, and the scan is paid for by the keys added since the last.
#[inline]
pub(super) fn is_compaction_due(positions: usize, value_at: impl Fn(usize) -> Value) -> bool {
    positions >= MAX_SHARED_KEYS
        && positions.is_power_of_two()
        && 2 * (0..positions).filter(|&at| value_at(at).is_nil()).count() >= positions
}

impl Table {
    /// The name part of a dictionary, if it has had a short-string key.
    #[inline(always)]
    pub(super) fn name_part(self) -> Option<HashPart> {
        debug_assert!(self.shape().is_dictionary());
        Some(HashPart(self.overflow()?.get(OVERFLOW_NAMES).object()))
    }

    /// A dictionary's short-string keys by position, unless it has more than `most`.
    pub(crate) fn keys_by_node(self, most: usize) -> Option<Vec<Value>> {
        let Some(names) = self.name_part() else {
            return Some(Vec::new());
        };
        if names.nodes().end > most {
            return None;
        }
        Some(names.nodes().map(|node| names.key(node)).collect())
    }

    fn hash_word(self) -> Value {
        self.hash_part().map_or(Value::NIL, |hash| hash.0.value())
    }
}

impl Heap {
    /// Stores under a short-string key of a dictionary.
    #[inline]
    pub(super) fn set_name(
        &mut self,
        table: Table,
        key: Str,
        value: Value,
        origin: KeyOrigin,
    ) -> Result<(), OutOfMemory> {
        let mut positions = 0;
        if let Some(names) = table.name_part() {
            if let Some(node) = names.find_short(key) {
                self.set_node_value(names, node, value);
                return Ok(());
            }
            positions = names.nodes().end;
        }
        if !takes_position(positions, value, origin) {
            return Ok(());
        }
        self.note_new_key(key);
        self.add_name(table, key, value)
    }

    /// Gives the next position of a dictionary to a key that has none.
    #[inline]
    pub(super) fn add_name(
        &mut self,
        table: Table,
        key: Str,
        value: Value,
    ) -> Result<(), OutOfMemory> {
        let names = match table.name_part() {
            Some(old) if is_compaction_due(old.nodes().end, |node| old.value(node)) => {
                self.compact_names(table, old)?
            }
            Some(old) if old.spare() == 0 => self.grow_names(table, old)?,
            Some(old) => old,
            None => self.start_names(table, 1)?,
        };
        self.append_node(names, key.value(), value);
        Ok(())
    }

    #[inline(never)]
    fn compact_names(&mut self, table: Table, old: HashPart) -> Result<HashPart, OutOfMemory> {
        let needed = (old.entries().count() + 1).max(MAX_SHARED_KEYS);
        let entries = old.entries();
        let new = match old.capacity() <= 8 * needed {
            true => old,
            false => self.start_names(table, needed)?,
        };
        new.reset();
        // When the two are one object, each entry moves down over nodes that have been read.
        for (key, value) in entries {
            self.append_node(new, key, value);
        }
        Ok(new)
    }

    #[inline(never)]
    fn grow_names(&mut self, table: Table, old: HashPart) -> Result<HashPart, OutOfMemory> {
        let new = self.start_names(table, old.capacity() + 1)?;
        for node in old.nodes() {
            self.append_node(new, old.key(node), old.value(node));
        }
        Ok(new)
    }

    /// Replaces the table's name part by an empty one with room for `count` keys.
    #[inline(never)]
    fn start_names(&mut self, table: Table, count: usize) -> Result<HashPart, OutOfMemory> {
        let (holder, names) = self.allocate_names(table, count)?;
        self.write(table.0, EXT, holder.value());
        Ok(names)
    }

    /// An overflow object with the table's hash part and an empty name part, and the latter.
    fn allocate_names(
        &mut self,
        table: Table,
        count: usize,
    ) -> Result<(Object, HashPart), OutOfMemory> {
        let names = self.allocate_nodes(table, count.next_power_of_two().max(2))?;
        names.reset();
        let holder = self.allocate_any(self.bump_beside(table), layout::array_size(1))?;
        holder.set_header(layout::header(Shape::of(Kind::Overflow), Site::NONE));
        holder.set_word(1, 1);
        self.initialize(holder, OVERFLOW_HASH, table.hash_word());
        self.initialize(holder, OVERFLOW_NAMES, names.0.value());
        Ok((holder, names))
    }

    /// Moves the table's slots to a name part. Nothing changes on failure.
    pub(super) fn make_dictionary(&mut self, table: Table) -> Result<(), OutOfMemory> {
        let shape = table.shape();
        if shape.is_dictionary() {
            return Ok(());
        }
        let count = self.shape_keys(shape).len();
        let mut ext = table.hash_word();
        if count != 0 {
            let (holder, names) = self.allocate_names(table, count + 1)?;
            for at in 0..count {
                self.append_node(names, self.shape_keys(shape)[at], table.value_at(at));
            }
            ext = holder.value();
        }
        if shape.is_own() {
            self.unwatch(shape);
        }
        table
            .0
            .fill_nil(FIRST_INLINE..FIRST_INLINE + shape.inline_slots());
        self.write(table.0, EXT, ext);
        table.0.set_shape(shape.to_dictionary(false));
        Ok(())
    }

    /// Moves each value of a dictionary's name part to the slot at the same position. Nothing changes
    /// on failure.
    pub(crate) fn move_nodes_to_slots(&mut self, table: Table) -> Result<(), OutOfMemory> {
        let Some(names) = table.name_part() else {
            return Ok(());
        };
        let holder = table.0.get(EXT);
        self.write(table.0, EXT, table.hash_word());
        if let Err(error) = self.reserve_slots(table, names.nodes().end) {
            self.write(table.0, EXT, holder);
            return Err(error);
        }
        for node in names.nodes() {
            self.set_value_at(table, node, names.value(node));
        }
        Ok(())
    }
}
