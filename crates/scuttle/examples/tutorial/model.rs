//! The heap, as compiled code sees it and as an exit does.

use crate::{heap::Value, jit::deoptimize, vm::Vm};
use scuttle::backend::*;
use scuttle::deopt::{Heap, ObjectHeader, Place, Raw, Unboxed};
use scuttle::ir::{Field, Shape, Space, Type};
use std::{convert::Infallible, mem::offset_of};

/// The only boxes are of integers, and the only objects are pairs, which have no header.
pub struct Model;

impl ObjectModel for Model {
    fn abi(&self) -> Abi {
        Abi::new(Width::OneWord, offset_of!(Vm, state) as i32, deoptimize)
    }

    fn boxing(&self, _: Type) -> Boxing {
        Boxing::Inline
    }

    fn box_value(&self, e: &mut Emitter<'_>, _: Type, value: Word) -> Tagged {
        let doubled = e.shl(value, 1);
        Tagged::one(e.or(doubled, 1))
    }

    fn unbox(&self, e: &mut Emitter<'_>, _: Type, value: Tagged) -> Word {
        e.shr(value.first(), 1)
    }

    fn is_box(&self, e: &mut Emitter<'_>, _: Type, value: Tagged, _: Answers) -> Condition {
        let tag = e.and(value.first(), 1);
        !e.equal(tag, 0)
    }

    fn is_object(&self, e: &mut Emitter<'_>, value: Tagged, _: Answers) -> Condition {
        let tag = e.and(value.first(), 3);
        e.equal(tag, 0)
    }

    fn field_offset(&self, field: Field) -> i32 {
        8 * field.key as i32
    }

    fn layout(&self, _: Shape, _: bool) -> Layout {
        Layout::header(0).tagged(2)
    }

    fn allocate(&self, e: &mut Emitter<'_>, _: Space, bytes: Word) -> Word {
        extern "C" fn slow_path(vm: &Vm, bytes: usize) -> Value {
            vm.allocate(bytes, &mut [])
        }
        let (top, limit) = (offset_of!(Vm, heap.top), offset_of!(Vm, heap.limit));
        e.bump(top as i32, limit as i32, bytes, |e| {
            e.call_collecting(slow_path as *const () as usize, &[bytes])
        })
    }
}

type Made = Result<Value, Infallible>;

impl Heap for &Vm {
    type Value = Value;
    type Error = Infallible;

    fn tagged(&self, bits: u128) -> Value {
        Value(bits as u64)
    }

    fn allocate_box(&mut self, value: Unboxed, _: &mut [Value]) -> Made {
        Ok(Value::int(Raw::from(value).word() as i32))
    }

    fn allocate_object(&mut self, _: &ObjectHeader, roots: &mut [Value]) -> Made {
        Ok(self.allocate(size_of::<[Value; 2]>(), roots))
    }

    fn store_tagged(&mut self, pair: Value, place: Place, value: Value) {
        self.heap.part(pair, place.key).set(value);
    }
}
