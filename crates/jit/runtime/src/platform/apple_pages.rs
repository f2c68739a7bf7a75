//! Code pages on Apple silicon. They are mapped with `MAP_JIT`, and each thread sees them as either
//! writable or executable.
//!
//! The hardened runtime allows a process one such mapping. So all spaces of all threads take their
//! pages from one, which is made on demand and never unmapped.

use super::CHUNK_BYTES;
use super::chunks::Chunks;
use region::Protection;
use std::io;
use std::mem::ManuallyDrop;
use std::ops::Range;
use std::sync::{Mutex, MutexGuard, PoisonError};

/// The size of the mapping, in chunks. Only the pages that are written take memory.
const CHUNKS: usize = 1024;

struct Mapping {
    start: Option<usize>,
    chunks: Chunks<CHUNKS>,
}

static JIT_MAPPING: Mutex<Mapping> = Mutex::new(Mapping {
    start: None,
    chunks: Chunks::new(),
});

fn mapping() -> MutexGuard<'static, Mapping> {
    JIT_MAPPING.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A part of the mapping, which is given back with this.
pub(crate) struct Pages {
    mapping_start: usize,
    chunks: Range<usize>,
}

impl Drop for Pages {
    fn drop(&mut self) {
        let range = self.range();
        // SAFETY: the pages are this one's, and hold no code. If the system refuses to take their
        // memory, they only stay resident until they are used again.
        unsafe { libc::madvise(range.start as *mut _, range.len(), libc::MADV_FREE) };
        mapping().chunks.give_back(self.chunks.clone());
    }
}

impl Pages {
    /// Room for `size` bytes of code, a whole number of chunks.
    pub fn map(size: usize) -> io::Result<Self> {
        let mut mapping = mapping();
        let mapping_start = match mapping.start {
            Some(start) => start,
            None => {
                // For this protection, `region` asks for `MAP_JIT`.
                let all = region::alloc(CHUNKS * CHUNK_BYTES, Protection::READ_WRITE_EXECUTE)?;
                *mapping.start.insert(ManuallyDrop::new(all).as_range().start)
            }
        };
        let full = || io::Error::new(io::ErrorKind::OutOfMemory, "the process has 1 GiB of code");
        let chunks = mapping.chunks.take(size.div_ceil(CHUNK_BYTES)).ok_or_else(full)?;
        Ok(Self {
            mapping_start,
            chunks,
        })
    }

    pub fn range(&self) -> Range<usize> {
        let address = |chunk| self.mapping_start + chunk * CHUNK_BYTES;
        address(self.chunks.start)..address(self.chunks.end)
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
