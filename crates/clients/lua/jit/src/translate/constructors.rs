//! Making tables, closures and cells.

use super::{Translator, Why, choice::Step, lists::Values};
use crate::{convention, fields, runtime};
use scuttle::ir::{Cond, Op, Value};
use scuttle_lua_heap::{self as heap, Shape, Site, Slot, layout};
use scuttle_lua_syntax::{CaptureSource, List, Reg};

/// The largest array part that is allocated inline.
const MAX_INLINE_CAPACITY: usize = 64;
const _: () = assert!(layout::array_size(MAX_INLINE_CAPACITY) <= layout::MAX_BUMP_SIZE);

impl Translator<'_, '_> {
    fn allocate(&mut self, shape: Shape, bytes: usize) -> Value {
        self.count_garbage(bytes);
        let allocation = self
            .cx
            .allocation(shape, self.prototype.allocation_site(self.pc));
        self.b.alloc(allocation)
    }

    pub(super) fn new_cell(&mut self, value: Value) -> Value {
        let cell = self.allocate(Shape::CELL, layout::CELL_SIZE);
        self.b.store(fields::CELL, cell, value);
        cell
    }

    pub(super) fn set_cell(&mut self, cell: Value, src: Reg) -> Step<()> {
        self.b.store(fields::CELL, cell, self.get(src));
        self.effect();
        Ok(())
    }

    pub(super) fn capture(&mut self, index: u8) -> Value {
        match self
            .known_object(self.closure)
            .and_then(heap::Value::as_closure)
        {
            Some(closure) => self.constant(closure.capture(index.into())),
            None => self.b.load(fields::capture(index.into()), self.closure),
        }
    }

    pub(super) fn new_closure(&mut self, child: u32) -> Step<Value> {
        let child = self.prototype.child(child);
        if !child.has_many_closures() && self.speculates() {
            // The interpreter's second closure tells whoever relies on there being one.
            return self.leave(Why::Feedback);
        }
        child.expect_many_closures(&mut self.cx.vm.heap);
        self.cx.function(Some(child));
        let captured = |capture: &scuttle_lua_syntax::Capture| match capture.source {
            CaptureSource::Register(reg) => self.get(reg),
            CaptureSource::Capture(index) => self.capture(index),
            CaptureSource::Enclosing => self.closure,
        };
        let values: Vec<_> = child.function().captures.iter().map(captured).collect();
        let shape = child.closure_shape();
        let closure = self.allocate(shape, layout::closure_size(shape));
        for (index, value) in values.into_iter().enumerate() {
            self.b.store(fields::capture(index), closure, value);
        }
        Ok(closure)
    }

    pub(super) fn new_array(&mut self, site: Site, capacity: usize) -> Value {
        self.count_garbage(layout::array_size(capacity));
        let allocation = self.cx.allocation(Shape::ARRAY, site);
        let capacity = self.b.i64(capacity as i64);
        self.b.alloc_array(allocation, capacity)
    }

    /// Gives a new `table` room for `needed` items if its site does not foresee them, as in `{...}`.
    fn make_room(&mut self, table: Value, needed: usize) -> Step<()> {
        let Some(Op::Alloc(made)) = self.b.function.producer(table).map(|data| data.op) else {
            return Ok(());
        };
        let site = Site::from_bits(made.site.0);
        let capacity = self.cx.vm.heap.table_template(site).array_capacity;
        if !heap::capacity_suits_list(capacity, needed) {
            let old = self.b.load(fields::ARRAY, table);
            let (count, rest) = (
                self.b.load(fields::COUNT, old),
                self.b.load(fields::EXT, table),
            );
            for is_empty in [self.compare_with(Cond::Eq, count, 0), self.is_nil(rest)] {
                self.presume(is_empty, true)?;
            }
            let array = self.new_array(site, needed);
            self.b.store(fields::ARRAY, table, array);
        }
        Ok(())
    }

    pub(super) fn new_table(&mut self) -> Step<Value> {
        let site = self.prototype.allocation_site(self.pc);
        let template = self.cx.vm.heap.table_template(site);
        let array = match template.array_capacity {
            capacity @ 1..=MAX_INLINE_CAPACITY => self.new_array(site, capacity),
            // Nothing is known about the shared empty array, so appending to it would not fold.
            0 if template.often_grows => self.new_array(site, 0),
            _ => self.constant(self.cx.vm.heap.empty_array()),
        };
        let table = self.allocate(template.shape, layout::table_size(template.shape));
        self.b.store(fields::ARRAY, table, array);
        if template.array_capacity > MAX_INLINE_CAPACITY {
            let capacity = self.b.i64(template.array_capacity as i64);
            let reserved = self.call(runtime::RESERVE_ARRAY, &[table, capacity])[0];
            self.presume_stored(reserved);
        }
        Ok(table)
    }

    /// Repeating the store, or the whole constructor, does no harm, so it counts as no effect.
    pub(super) fn init_field(&mut self, table: Value, slot: u8, value: Value) {
        let (holder, field) = self.place(table, Slot::inline(slot.into()));
        self.b.store(field, holder, value);
    }

    pub(super) fn set_list(&mut self, table: Reg, items: List, first: u32) -> Step<()> {
        let (items, table) = (self.take_list(table.index() + 1, items, 0), self.get(table));
        let skipped = first as usize - 1;
        let count = match items {
            Values::Known(items) => {
                if skipped + items.len() <= MAX_INLINE_CAPACITY && self.speculates() {
                    return self.fill_array(table, skipped, &items);
                }
                convention::store_transfer(&mut self.b, 0, &items);
                self.b.i64(items.len() as i64)
            }
            Values::Transferred(count) => count,
        };
        let skipped = self.b.i64(skipped as i64);
        self.operate(runtime::SET_LIST, &[table, skipped, count]);
        Ok(())
    }

    fn fill_array(&mut self, table: Value, skipped: usize, items: &[Value]) -> Step<()> {
        let Some(&last) = items.last() else {
            return Ok(());
        };
        if skipped == 0 {
            self.make_room(table, items.len())?;
        }
        let (array, end) = (
            self.b.load(fields::ARRAY, table),
            self.b.i64((skipped + items.len()) as i64),
        );
        let (count, capacity) = (
            self.b.load(fields::COUNT, array),
            self.b.value(Op::Length, &[array]),
        );
        let (is_next, fits) = (
            self.compare_with(Cond::Eq, count, skipped as i64),
            self.b.compare(Cond::Le, end, capacity),
        );
        let ends_in_nil = self.is_nil(last);
        for (condition, expect) in [(is_next, true), (fits, true), (ends_in_nil, false)] {
            self.presume(condition, expect)?;
        }
        for (index, &item) in (skipped as i64..).zip(items) {
            let index = self.b.i64(index);
            self.b.store_element(fields::ELEMENT, array, index, item);
        }
        self.b.store(fields::COUNT, array, end);
        Ok(())
    }
}
