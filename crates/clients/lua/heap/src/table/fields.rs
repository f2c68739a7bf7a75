//! Short-string keys: slots, and the changes between shaped tables, dictionaries and weak tables.

use super::names::{is_compaction_due, takes_position};
use super::{EXT, OVERFLOW_HASH, Table};
use crate::parts::shape_table::{KeyOrigin, overflow_capacity};
use crate::{Heap, Kind, OutOfMemory, Shape, Site, Slot, Str, Transition, Value, layout};

pub(super) const FIRST_OVERFLOW: usize = layout::ARRAY_ELEMENTS as usize / 8;

impl Heap {
    /// The address of the [cache of keys](layout::KEY_CACHE_ENTRIES), which never moves.
    pub fn key_cache(&self) -> usize {
        self.shapes.cache.address()
    }

    /// Stores in a slot.
    ///
    /// # Safety
    /// `slot` is one of the table's present shape, and [`Heap::may_cache_store`] allows the store.
    #[inline(always)]
    pub unsafe fn set_slot(&mut self, table: Table, slot: Slot, value: Value) {
        self.write_slot(table, slot, value);
    }

    /// Stores under the key at `position` in the key list of the table's shape.
    #[inline(always)]
    pub(crate) fn set_value_at(&mut self, table: Table, position: usize, value: Value) {
        self.write_slot(table, table.shape().slot(position), value);
    }

    #[inline(always)]
    fn write_slot(&mut self, table: Table, slot: Slot, value: Value) {
        self.write(table.slot_holder(slot), slot.word(), value);
    }

    /// Adds a key.
    ///
    /// # Safety
    /// `transition` is a [`Heap::transition`] from the table's present shape.
    #[inline(always)]
    pub unsafe fn add_field(&mut self, table: Table, transition: Transition, value: Value) {
        self.follow(table, transition, value, KeyOrigin::Constant);
    }

    #[inline(always)]
    fn follow(&mut self, table: Table, transition: Transition, value: Value, origin: KeyOrigin) {
        if !transition.slot.is_inline() {
            self.prepare_overflow(table, transition.slot, origin);
        }
        table.0.set_shape(transition.shape);
        self.write_slot(table, transition.slot, value);
    }

    #[inline(never)]
    fn prepare_overflow(&mut self, table: Table, slot: Slot, origin: KeyOrigin) {
        let count = table.shape().position(slot) + 1;
        if origin == KeyOrigin::Constant {
            self.sites.note_overflow(table.0, count);
        }
        self.reserve_slots(table, count)
            .expect("a shared shape's slots are a small allocation");
    }

    /// Makes room for `count` slots in all.
    pub(crate) fn reserve_slots(&mut self, table: Table, count: usize) -> Result<(), OutOfMemory> {
        let old = table.overflow();
        let held = old.map_or(0, |overflow| overflow.word(1) as usize);
        let capacity = overflow_capacity(count.saturating_sub(table.shape().inline_slots()));
        if capacity <= held {
            return Ok(());
        }
        let new = self.allocate_any(self.bump_beside(table), layout::array_size(capacity))?;
        new.set_header(layout::header(Shape::of(Kind::Overflow), Site::NONE));
        new.set_word(1, capacity as u64);
        match old {
            Some(old) => old
                .value_words()
                .for_each(|word| self.initialize(new, word, old.get(word))),
            None => self.initialize(new, OVERFLOW_HASH, table.0.get(EXT)),
        }
        new.fill_nil(FIRST_OVERFLOW + held..FIRST_OVERFLOW + capacity);
        self.write(table.0, EXT, new.value());
        Ok(())
    }

    #[inline]
    pub(super) fn set_short(
        &mut self,
        table: Table,
        key: Str,
        value: Value,
        origin: KeyOrigin,
    ) -> Result<(), OutOfMemory> {
        let shape = table.shape();
        if shape.is_dictionary() {
            return self.set_name(table, key, value, origin);
        }
        match self.shapes.position(shape, key) {
            Some(position) if shape.is_own() => self.overwrite_watched(table, key, position, value),
            Some(position) => self.set_value_at(table, position, value),
            None if takes_position(self.shape_keys(shape).len(), value, origin) => {
                self.add_short(table, key, value, origin)?;
            }
            None => {}
        }
        Ok(())
    }

    #[inline(never)]
    fn add_short(
        &mut self,
        table: Table,
        key: Str,
        value: Value,
        origin: KeyOrigin,
    ) -> Result<(), OutOfMemory> {
        self.note_new_key(key);
        if table.shape().is_own() {
            let positions = self.shape_keys(table.shape()).len();
            let compacts = is_compaction_due(positions, |at| table.value_at(at));
            if !compacts && self.add_watched(table, key, value)? {
                return Ok(());
            }
        } else if let Some(transition) = self.transition_from(table.shape(), key, origin) {
            self.follow(table, transition, value, origin);
            return Ok(());
        }
        self.make_dictionary(table)?;
        self.add_name(table, key, value)
    }

    /// Gives the table the form of a weak one, or takes it away. If memory does not allow that, the
    /// form stays; the collector goes by the metatable alone.
    pub(crate) fn set_weak(&mut self, table: Table, weak: bool) {
        let converted = match weak {
            true => self
                .make_dictionary(table)
                .and_then(|()| self.replace_array(table, 0)),
            false => self.resize_array(table, 0, None),
        };
        if converted.is_ok() {
            table.0.set_shape(table.shape().to_dictionary(weak));
        }
    }
}
