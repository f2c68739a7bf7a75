//! Allocating executable memory.

use crate::platform::{CHUNK_BYTES, Pages};
use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::ops::Range;

/// A cache line, so that a function's speed does not depend on what was installed before it.
const ALIGNMENT: usize = 64;

/// A best-fit allocator over chunks that are mapped on demand.
#[derive(Default)]
pub(super) struct CodeMemory {
    /// By their addresses.
    chunks: BTreeMap<usize, Pages>,
    /// The size of each free run, by its address. Runs of one chunk are never adjacent.
    free: BTreeMap<usize, usize>,
    /// The same runs, as size and address.
    by_size: BTreeSet<(usize, usize)>,
    /// The start of each range that is never to be reused.
    reserved: BTreeSet<usize>,
}

impl CodeMemory {
    /// Copies `code` to executable memory. No other thread may be running code from here.
    pub fn place(&mut self, code: &[u8]) -> io::Result<Range<usize>> {
        let range = self.take(code.len().next_multiple_of(ALIGNMENT))?;
        // SAFETY: the range is in the chunk, at least as long as `code`, and unused.
        let written = unsafe { self.chunk_of(range.start).write(range.start, code) };
        if let Err(error) = written {
            self.release(range);
            return Err(error);
        }
        Ok(range)
    }

    /// Keeps the range that was placed at `start` from being reused, for the life of the process.
    pub fn reserve(&mut self, start: usize) {
        self.reserved.insert(start);
    }

    /// Frees what [`place`](Self::place) gave.
    pub fn release(&mut self, Range { mut start, mut end }: Range<usize>) {
        if self.reserved.contains(&start) {
            return;
        }
        let chunk = self.chunk_of(start).range();
        if let Some((&before, &size)) = self.free.range(chunk.start..start).next_back()
            && before + size == start
        {
            self.remove_run(before);
            start = before;
        }
        if end < chunk.end && self.free.contains_key(&end) {
            end += self.remove_run(end);
        }
        if chunk == (start..end) && self.chunks.len() > 1 {
            self.chunks.remove(&start);
        } else {
            self.add_run(start, end - start);
        }
    }

    pub fn mapped_bytes(&self) -> usize {
        self.chunks.values().map(|chunk| chunk.range().len()).sum()
    }

    fn chunk_of(&self, address: usize) -> &Pages {
        let chunk = self.chunks.range(..=address).next_back();
        chunk.expect("the address is in a chunk").1
    }

    fn take(&mut self, size: usize) -> io::Result<Range<usize>> {
        let (room, start) = match self.by_size.range((size, 0)..).next() {
            Some(&(_, start)) => (self.remove_run(start), start),
            None => {
                let room = size.next_multiple_of(CHUNK_BYTES);
                let chunk = Pages::map(room)?;
                let start = chunk.range().start;
                self.chunks.insert(start, chunk);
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

impl std::fmt::Debug for CodeMemory {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let ranges = self.chunks.values().map(Pages::range);
        f.debug_list().entries(ranges).finish()
    }
}

impl Drop for CodeMemory {
    fn drop(&mut self) {
        for chunk in std::mem::take(&mut self.chunks).into_values() {
            // The system would give the addresses to the next mapping.
            if self.reserved.range(chunk.range()).next().is_some() {
                std::mem::forget(chunk);
            }
        }
    }
}
