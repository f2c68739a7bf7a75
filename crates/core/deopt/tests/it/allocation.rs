//! What must not allocate.

use crate::{generate::exits, intervals::generated};
use scuttle_deopt::Translation;
use std::{
    alloc::{GlobalAlloc, Layout, System},
    cell::Cell,
};

thread_local! {
    static ALLOCATIONS: Cell<u64> = const { Cell::new(0) };
}

struct Counting;

// SAFETY: the system's allocator does the work.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller makes the same promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller makes the same promise.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

fn allocations_in(work: impl FnOnce()) -> u64 {
    let before = ALLOCATIONS.get();
    work();
    ALLOCATIONS.get() - before
}

#[test]
fn looking_up_an_offset_allocates_nothing() {
    let ((bytes, intervals), mut frames) = (generated(3), 0);
    let offsets = 0..bytes.len() as u32;
    let made = allocations_in(|| frames = offsets.flat_map(|at| intervals.frames_at(at)).count());
    assert!(made == 0 && frames > 0, "{made} {frames}");
}

#[test]
fn decoding_into_a_used_translation_allocates_nothing() {
    let ((_, table), mut translation) = (exits(3, 50), Translation::default());
    let mut decode_all = || {
        for exit in table.exits() {
            table.decode_into(exit, &mut translation).unwrap();
        }
    };
    assert!(allocations_in(&mut decode_all) > 0);
    assert_eq!(allocations_in(&mut decode_all), 0);
}
