//! Pages that are writable only while code is copied to them, and not executable then.

use region::Protection;
use std::io;
use std::ops::Range;

/// One mapping, which is unmapped with this. It ends in a spare page that never holds code.
pub(crate) struct Pages(region::Allocation);

impl Pages {
    /// Room for `size` bytes of code, a whole number of pages.
    pub fn map(size: usize) -> io::Result<Self> {
        let page = region::page::size();
        assert!(size.is_multiple_of(page), "a page has {page} bytes");
        // With no access at all, Windows would only reserve the addresses.
        Ok(Self(region::alloc(size + page, Protection::READ)?))
    }

    pub fn range(&self) -> Range<usize> {
        let Range { start, end } = self.0.as_range();
        start..end - region::page::size()
    }

    /// Copies `code` to `address`, and makes it ready to run. After an error, the code that shares
    /// its pages still runs.
    ///
    /// # Safety
    /// The bytes are in the [range](Self::range) and unused, and no other thread runs code here.
    pub unsafe fn write(&self, address: usize, code: &[u8]) -> io::Result<()> {
        let (spare, target) = (self.range().end as *const u8, address as *mut u8);
        // SAFETY: all of the pages are in the mapping, and none is run before this returns.
        unsafe {
            // A sandbox may forbid making pages executable, from any moment on. Find that out on
            // the spare page, before other functions lose the right to run.
            region::protect(spare, 1, Protection::READ_WRITE)?;
            region::protect(spare, 1, Protection::READ_EXECUTE)?;

            let opened = region::protect(target, code.len(), Protection::READ_WRITE);
            if opened.is_ok() {
                std::ptr::copy_nonoverlapping(code.as_ptr(), target, code.len());
            }
            // A change that failed may have been made to some of the pages, so it is undone too.
            let closed = region::protect(target, code.len(), Protection::READ_EXECUTE);
            opened?;
            closed.expect("the system has just allowed this, and it splits no mapping");
            super::processor::flush_instruction_cache(target, code.len());
        }
        Ok(())
    }
}
