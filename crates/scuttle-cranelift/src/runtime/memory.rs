//! Executable memory. A page is writable only while code is copied to it, and then not executable.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::ops::Range;

const PAGE: usize = 4096;
const CHUNK: usize = 1 << 20;
/// A cache line, so that a function's speed does not depend on what was installed before it.
const ALIGNMENT: usize = 64;

/// A best-fit allocator over chunks that are mapped on demand.
#[derive(Debug, Default)]
pub(super) struct CodeMemory {
    /// The size of each mapping, by its address.
    chunks: BTreeMap<usize, usize>,
    /// The size of each free run, by its address. Runs of one chunk are never adjacent.
    free: BTreeMap<usize, usize>,
    /// The same runs, as size and address.
    by_size: BTreeSet<(usize, usize)>,
}

impl CodeMemory {
    /// Copies `code` to executable memory. No other thread may be running code from here.
    pub fn place(&mut self, code: &[u8]) -> io::Result<Range<usize>> {
        let range = self.take(code.len().next_multiple_of(ALIGNMENT))?;
        if let Err(error) = protect(&range, libc::PROT_READ | libc::PROT_WRITE) {
            self.release(range);
            return Err(error);
        }
        // SAFETY: the range is mapped, writable, at least as long as `code`, and unused.
        unsafe { std::ptr::copy_nonoverlapping(code.as_ptr(), range.start as *mut u8, code.len()) };
        // Other functions share these pages, so there is no going on without them.
        protect(&range, libc::PROT_READ | libc::PROT_EXEC).expect("code pages become executable");
        Ok(range)
    }

    /// Frees what [`place`](Self::place) gave.
    pub fn release(&mut self, Range { mut start, mut end }: Range<usize>) {
        let chunk = self.chunks.range(..=start).next_back();
        let (&chunk, &chunk_size) = chunk.expect("the range is in a chunk");
        if let Some((&before, &size)) = self.free.range(chunk..start).next_back()
            && before + size == start
        {
            self.remove_run(before);
            start = before;
        }
        if end < chunk + chunk_size && self.free.contains_key(&end) {
            end += self.remove_run(end);
        }
        if end - start == chunk_size && self.chunks.len() > 1 {
            self.chunks.remove(&chunk);
            unmap(chunk, chunk_size);
        } else {
            self.add_run(start, end - start);
        }
    }

    pub fn mapped_bytes(&self) -> usize {
        self.chunks.values().sum()
    }

    fn take(&mut self, size: usize) -> io::Result<Range<usize>> {
        let (room, start) = match self.by_size.range((size, 0)..).next() {
            Some(&(_, start)) => (self.remove_run(start), start),
            None => {
                let room = size.next_multiple_of(CHUNK);
                let start = map(room)?;
                self.chunks.insert(start, room);
                (room, start)
            }
        };
        if room > size {
            self.add_run(start + size, room - size);
        }
        Ok(start..start + size)
    }

    fn add_run(&mut self, start: usize, size: usize) {
        self.free.insert(start, size);
        self.by_size.insert((size, start));
    }

    fn remove_run(&mut self, start: usize) -> usize {
        let size = self.free.remove(&start).expect("the run is free");
        self.by_size.remove(&(size, start));
        size
    }
}

impl Drop for CodeMemory {
    fn drop(&mut self) {
        for (&chunk, &size) in &self.chunks {
            unmap(chunk, size);
        }
    }
}

fn map(size: usize) -> io::Result<usize> {
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
    // SAFETY: a new anonymous mapping touches no existing memory.
    let start = unsafe { libc::mmap(std::ptr::null_mut(), size, libc::PROT_NONE, flags, -1, 0) };
    if start == libc::MAP_FAILED {
        return Err(io::Error::last_os_error());
    }
    Ok(start as usize)
}

fn unmap(start: usize, size: usize) {
    // SAFETY: this is a whole chunk that `map` gave, and no code in it has an owner.
    unsafe { libc::munmap(start as *mut libc::c_void, size) };
}

fn protect(range: &Range<usize>, protection: libc::c_int) -> io::Result<()> {
    let start = range.start / PAGE * PAGE;
    let size = range.end.next_multiple_of(PAGE) - start;
    // SAFETY: the pages are in one of our chunks, and the only thread that runs them is here.
    match unsafe { libc::mprotect(start as *mut libc::c_void, size, protection) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}
