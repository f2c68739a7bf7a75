//! Closures, cells and boxed integers.

use std::ptr::NonNull;

use crate::handle::handle;
use crate::layout::{self, WIDE_INTEGER_TAG};
use crate::raw::Object;
use crate::{Heap, Host, Kind, Number, Shape, Site, Space, Value};

const FIRST_CAPTURE: usize = layout::CLOSURE_CAPTURES as usize / 8;

/// A Lua function: a prototype and its captures.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
#[repr(transparent)]
pub struct Closure(pub(crate) Object);
handle!(Closure, Kind::Closure);

impl Value {
    /// The Lua closure, if this is one.
    #[inline(always)]
    pub fn as_closure(self) -> Option<Closure> {
        self.is_kind(Kind::Closure).then(|| Closure(self.object()))
    }
}

impl Closure {
    /// The shape, which identifies the prototype.
    #[inline(always)]
    pub fn shape(self) -> Shape {
        self.0.shape()
    }

    /// The payload of the host object that was given to [`Heap::new_closure`].
    #[inline(always)]
    pub fn prototype<T>(self) -> NonNull<T> {
        // SAFETY: the word was written from a host object's payload pointer.
        unsafe { NonNull::new_unchecked(self.0.word(1) as *mut T) }
    }

    /// The capture at `index`.
    #[inline(always)]
    pub fn capture(self, index: usize) -> Value {
        assert!(index < self.shape().captures());
        self.0.get(FIRST_CAPTURE + index)
    }

    /// The capture at `index`, without a bounds check.
    ///
    /// # Safety
    /// `index` is below the shape's number of captures.
    #[inline(always)]
    pub unsafe fn capture_unchecked(self, index: usize) -> Value {
        debug_assert!(index < self.shape().captures());
        self.0.get(FIRST_CAPTURE + index)
    }
}

/// A captured variable that is assigned.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
#[repr(transparent)]
pub struct CaptureCell(pub(crate) Object);
handle!(CaptureCell, Kind::Cell);

impl CaptureCell {
    /// The variable's value.
    #[inline(always)]
    pub fn get(self) -> Value {
        self.0.get(1)
    }
}

impl Heap {
    /// Any integer, boxed if it does not fit 48 bits.
    #[inline(always)]
    pub fn integer(&mut self, value: i64) -> Value {
        Value::small_integer(value).unwrap_or_else(|| self.wide_integer(value))
    }

    #[inline(never)]
    fn wide_integer(&mut self, value: i64) -> Value {
        self.stats.integer_boxes += 1;
        let object = self.allocate(Space::Leaf, layout::WIDE_INTEGER_SIZE);
        object.set_header(layout::header(Shape::WIDE_INTEGER, Site::NONE));
        object.set_word(1, value as u64);
        Value(object.value().0 | WIDE_INTEGER_TAG)
    }

    /// An integer or a float.
    #[inline(always)]
    pub fn number(&mut self, number: Number) -> Value {
        match number {
            Number::Integer(integer) => self.integer(integer),
            Number::Float(float) => Value::float(float),
        }
    }

    /// A closure whose captures are all nil. It keeps `prototype` alive.
    ///
    /// # Safety
    /// `shape` is from [`Heap::new_closure_shape`], and `prototype` traces it. If the heap belongs to
    /// a virtual machine, the prototype is one of the machine's, and the captures are set as its code
    /// expects before the closure is used.
    #[inline]
    pub unsafe fn new_closure<T>(
        &mut self,
        shape: Shape,
        prototype: Host<T>,
        site: Site,
    ) -> Closure {
        debug_assert!(shape.is_kind(Kind::Closure));
        let object = self.allocate(self.site_space(site), layout::closure_size(shape));
        object.set_header(layout::header(shape, site));
        object.set_word(1, prototype.as_ptr() as u64);
        object.fill_nil(FIRST_CAPTURE..FIRST_CAPTURE + shape.captures());
        Closure(object)
    }

    /// Sets a capture.
    ///
    /// # Safety
    /// `value` is a cell if the closure's code expects one there, which it does not check.
    #[inline(always)]
    pub unsafe fn set_capture(&mut self, closure: Closure, index: usize, value: Value) {
        assert!(index < closure.shape().captures());
        self.write(closure.0, FIRST_CAPTURE + index, value);
    }

    /// A cell that holds `value`.
    #[inline]
    pub fn new_cell(&mut self, value: Value, site: Site) -> CaptureCell {
        let object = self.allocate(self.site_space(site), layout::CELL_SIZE);
        object.set_header(layout::header(Shape::CELL, site));
        self.initialize(object, 1, value);
        CaptureCell(object)
    }

    /// Assigns a captured variable.
    #[inline(always)]
    pub fn set_cell(&mut self, cell: CaptureCell, value: Value) {
        self.write(cell.0, 1, value);
    }
}
