//! Pages from `VirtualAlloc`. A reservation is freed only whole, so its unaligned ends stay reserved.

use std::ptr;

use windows_sys::Win32::System::Memory::{
    MEM_COMMIT, MEM_RELEASE, MEM_RESERVE, MEMORY_BASIC_INFORMATION, PAGE_READWRITE, VirtualAlloc,
    VirtualFree, VirtualQuery,
};

/// Zeroed memory at a multiple of `alignment`.
pub fn map(size: usize, alignment: usize) -> Option<usize> {
    // SAFETY: a new reservation touches no existing memory, and the committed range lies in it.
    unsafe {
        let base = VirtualAlloc(ptr::null(), size + alignment, MEM_RESERVE, PAGE_READWRITE);
        if base.is_null() {
            return None;
        }
        let start = (base as usize).next_multiple_of(alignment);
        if VirtualAlloc(start as _, size, MEM_COMMIT, PAGE_READWRITE).is_null() {
            VirtualFree(base, 0, MEM_RELEASE);
            return None;
        }
        Some(start)
    }
}

/// # Safety
/// The range is what [`map`] gave, and is not used again.
pub unsafe fn unmap(start: usize, _: usize) {
    let mut region = MEMORY_BASIC_INFORMATION::default();
    // SAFETY: the size is the structure's, and the caller gives up the reservation.
    unsafe {
        VirtualQuery(start as _, &mut region, size_of_val(&region));
        VirtualFree(region.AllocationBase, 0, MEM_RELEASE);
    }
}
