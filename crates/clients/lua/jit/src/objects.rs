//! Making objects outside compiled code as compiled code would have made them.

use crate::{
    client::{Constants, prototype_of},
    fields,
    model::heap_space,
};
use scuttle::backend::TaggedBits;
use scuttle::deopt::{self, ObjectHeader, Place, Raw, Unboxed};
use scuttle_lua_heap::{Heap, Kind, Shape, Site, Space, Value, layout};
use std::convert::Infallible;
use std::iter::{once, repeat};

/// The word at `offset` in `object`.
fn word(object: Value, offset: i32) -> *mut Value {
    (object.bits() as usize + offset as usize) as *mut Value
}

/// An object of `size` bytes with nil after its header, and then `raw` from its second word on.
fn blank(heap: &mut Heap, space: Space, header: u64, size: usize, raw: &[u64]) -> Value {
    let content = once(header)
        .chain(raw.iter().copied())
        .chain(repeat(layout::NIL));
    // SAFETY: the memory is covered with one valid object before anything can collect.
    unsafe {
        let start = heap.allocate_raw(space, size).cast::<u64>().as_ptr();
        for (index, bits) in content.take(size / 8).enumerate() {
            start.add(index).write(bits);
        }
        Value::from_bits(start as u64)
    }
}

/// # Safety
/// `offset` is that of a value in `object`.
unsafe fn store(heap: &mut Heap, object: Value, offset: i32, value: Value) {
    let slot = word(object, offset);
    // SAFETY: as the caller promises.
    unsafe {
        slot.write(value);
        if heap.is_young(value) && !heap.is_young(object) {
            heap.remember(slot);
        }
    }
}

/// Replaces one of the extra arguments in `array`.
///
/// # Safety
/// `array` is from [`pack`], and has more than `index` elements.
pub unsafe fn repack(heap: &mut Heap, array: Value, index: usize, value: Value) {
    let offset = layout::ARRAY_ELEMENTS + 8 * index as i32;
    // SAFETY: as the caller promises.
    unsafe { store(heap, array, offset, value) }
}

/// The array that holds a function's extra arguments.
pub fn pack(heap: &mut Heap, values: &[Value]) -> Value {
    if values.is_empty() {
        return heap.empty_array();
    }
    let header = layout::header(Shape::ARRAY, Site::NONE);
    let (size, count) = (layout::array_size(values.len()), values.len() as u64);
    let array = blank(heap, Space::Young, header, size, &[count; 2]);
    for (index, &value) in values.iter().enumerate() {
        // SAFETY: the array has room for each of them.
        unsafe { repack(heap, array, index, value) };
    }
    array
}

/// # Safety
/// `array` is from [`pack`], and the result is not used after a collection.
pub unsafe fn unpack<'a>(array: Value) -> &'a [Value] {
    // SAFETY: an array's capacity is the number of its elements.
    unsafe {
        let count = word(array, layout::ARRAY_CAPACITY).cast::<usize>().read();
        std::slice::from_raw_parts(word(array, layout::ARRAY_ELEMENTS), count)
    }
}

/// The heap, while an exit's frames are rebuilt. It allocates from the heap's reserve, so it neither
/// collects nor fails; the interpreter's next poll does both.
pub struct Materializer<'a> {
    pub heap: &'a mut Heap,
    pub constants: &'a Constants,
}

fn offset_of(place: Place) -> i32 {
    fields::offset(place.key) + 8 * place.index.unwrap_or(0) as i32
}

impl deopt::Heap for Materializer<'_> {
    type Value = Value;
    type Error = Infallible;

    fn tagged(&self, bits: u128) -> Value {
        // SAFETY: the bits are those of a live value in compiled code.
        unsafe { Value::from_bits(bits as u64) }
    }

    fn allocate_box(&mut self, value: Unboxed, _: &mut [Value]) -> Result<Value, Infallible> {
        Ok(match value {
            Unboxed::Bool(value) => Value::boolean(value),
            Unboxed::I64(value) => self.heap.integer(value),
            Unboxed::F64(value) => Value::float(value),
            vector => unreachable!("Lua has no {vector:?}"),
        })
    }

    fn allocate_object(
        &mut self,
        object: &ObjectHeader,
        _: &mut [Value],
    ) -> Result<Value, Infallible> {
        let (shape, capacity) = (Shape::from_bits(object.shape), object.length.unwrap_or(0));
        let (size, raw): (usize, &[u64]) = match shape.kind() {
            Kind::Table => (layout::table_size(shape), &[]),
            Kind::Closure => {
                let prototype = prototype_of(self.constants, shape).expect("the code names it");
                (layout::closure_size(shape), &[prototype.address() as u64])
            }
            Kind::Cell => (layout::CELL_SIZE, &[]),
            Kind::Array => (layout::array_size(capacity as usize), &[capacity.into(), 0]),
            kind => unreachable!("the translator allocates no {kind:?}"),
        };
        let header = layout::header(shape, Site::from_bits(object.site));
        let space = heap_space(object.space);
        Ok(blank(self.heap, space, header, size, raw))
    }

    fn store_tagged(&mut self, object: Value, place: Place, value: Value) {
        // SAFETY: compiled code would have stored there.
        unsafe { store(self.heap, object, offset_of(place), value) }
    }

    fn store_raw(&mut self, object: Value, place: Place, value: Raw) {
        // SAFETY: compiled code would have stored there; its only raw field is a 64-bit count.
        unsafe {
            word(object, offset_of(place))
                .cast::<u64>()
                .write(value.word())
        }
    }
}

impl scuttle::FrameHeap for Materializer<'_> {
    fn bits(&self, value: Value) -> TaggedBits {
        [value.bits(), 0]
    }
}
