//! Pages from `mmap`.

use std::io::{Error, ErrorKind};

/// Zeroed memory at a multiple of `alignment`. If that is over a page, `size` is whole pages.
pub fn map(size: usize, alignment: usize) -> Option<usize> {
    let protection = libc::PROT_READ | libc::PROT_WRITE;
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
    let slack = if alignment > 1 { alignment } else { 0 };
    // SAFETY: a new anonymous mapping touches no existing memory.
    let base = unsafe { libc::mmap(std::ptr::null_mut(), size + slack, protection, flags, -1, 0) };
    let base = (base != libc::MAP_FAILED).then_some(base as usize)?;
    let start = base.next_multiple_of(alignment);
    // SAFETY: both ends are part of the new mapping, and are never used.
    unsafe {
        unmap(base, start - base);
        unmap(start + size, base + slack - start);
    }
    Some(start)
}

/// # Safety
/// The range is part of what [`map`] gave, and is not used again.
pub unsafe fn unmap(start: usize, size: usize) {
    if size != 0 {
        // SAFETY: the caller's promise.
        let status = unsafe { libc::munmap(start as *mut libc::c_void, size) };
        let is_refused = status != 0 && Error::last_os_error().kind() == ErrorKind::InvalidInput;
        assert!(!is_refused, "the range starts on a page");
    }
}
