//! Code pages on Apple silicon. They are mapped with `MAP_JIT`, and each thread sees them as either
//! writable or executable.

use region::Protection;
use std::io;
use std::ops::Range;

/// One mapping, which is unmapped with this.
pub(crate) struct Pages(region::Allocation);

impl Pages {
    /// Room for `size` bytes of code, a whole number of pages.
    pub fn map(size: usize) -> io::Result<Self> {
        let page = region::page::size();
        assert!(size.is_multiple_of(page), "a page has {page} bytes");
        // For this protection, `region` asks for `MAP_JIT`.
        Ok(Self(region::alloc(size, Protection::READ_WRITE_EXECUTE)?))
    }

    pub fn range(&self) -> Range<usize> {
        self.0.as_range()
    }

    /// Copies `code` to `address`, and makes it ready to run.
    ///
    /// # Safety
    /// The bytes are in the [range](Self::range) and unused.
    pub unsafe fn write(&self, address: usize, code: &[u8]) -> io::Result<()> {
        // SAFETY: the bytes are in the mapping, and this thread runs no code from it meanwhile.
        unsafe {
            libc::pthread_jit_write_protect_np(0);
            std::ptr::copy_nonoverlapping(code.as_ptr(), address as *mut u8, code.len());
            libc::pthread_jit_write_protect_np(1);
            super::processor::flush_instruction_cache(address as *const u8, code.len());
        }
        Ok(())
    }
}
