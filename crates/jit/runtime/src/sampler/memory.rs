//! Reading memory that may not be there.

use super::system;
use std::{fmt, io};

const WORD: usize = size_of::<usize>();
/// A page is a multiple of this, so all of a block can be read if any of it can.
const BLOCK_WORDS: usize = 1024 / WORD;
/// A walk goes back and forth between frames, their functions and their code.
const BLOCKS: usize = 31;

/// The memory of a thread that a [`Sampler`](super::Sampler) has stopped. The kernel reads it, so no
/// address can cause a fault.
pub struct SampledMemory {
    reader: system::Reader,
    blocks: Box<[[usize; BLOCK_WORDS]]>,
    /// The address that each block has been read from.
    starts: [Option<usize>; BLOCKS],
}

impl SampledMemory {
    pub(super) fn new() -> io::Result<Self> {
        Ok(Self {
            reader: system::Reader::new()?,
            blocks: vec![[0; BLOCK_WORDS]; BLOCKS].into(),
            starts: [None; BLOCKS],
        })
    }

    /// Forgets what has been read, since the thread has run.
    pub(super) fn clear(&mut self) {
        self.starts.fill(None);
    }

    /// The aligned word that `address` is in, if it can be read.
    pub fn word(&mut self, address: usize) -> Option<usize> {
        let number = address / (BLOCK_WORDS * WORD);
        let (start, index) = (number * BLOCK_WORDS * WORD, number % BLOCKS);
        let block = &mut self.blocks[index];
        if self.starts[index] != Some(start) {
            self.starts[index] = self.reader.read(start, block).then_some(start);
        }
        self.starts[index].map(|start| block[(address - start) / WORD])
    }
}

impl fmt::Debug for SampledMemory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SampledMemory").finish_non_exhaustive()
    }
}
