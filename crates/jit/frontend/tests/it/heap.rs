//! NaN-boxed values, and a collector that moves every object.

use scuttle_frontend::HeapLayout;

const NAN: u64 = 0x7ffc << 48;
const TAG: u64 = 0xffff << 48;
const INT: u64 = 0x7ffd << 48;
const OBJECT: u64 = 0xfffc << 48;

pub const NIL: u64 = NAN | 1;
pub const FALSE: u64 = NAN | 2;
pub const TRUE: u64 = NAN | 3;

/// The only shape that is made. The first is for the collector.
pub const PAIR: u32 = 1;
pub const SINGLE: u32 = 2;
const MOVED: u64 = 0;
pub const PAIR_BYTES: usize = 24;

pub fn layout() -> HeapLayout {
    HeapLayout::new(NIL)
        .with_floats_unless(NAN, NAN)
        .with_integers(TAG, INT)
        .with_bools(FALSE, TRUE)
        .with_objects(TAG, OBJECT)
        .with_shapes(&[2, 2, 1])
}

/// An integer, or a double if it does not fit.
pub fn int(n: i64) -> u64 {
    let word = INT | n as u64 & !TAG;
    if as_int(word) == Some(n) {
        word
    } else {
        (n as f64).to_bits()
    }
}

pub fn as_int(word: u64) -> Option<i64> {
    (word & TAG == INT).then_some((word << 16) as i64 >> 16)
}

pub fn as_number(word: u64) -> Option<f64> {
    let float = (word & NAN != NAN).then(|| f64::from_bits(word));
    float.or(as_int(word).map(|n| n as f64))
}

pub fn is_pair(word: u64) -> bool {
    word & TAG == OBJECT
}

#[derive(Default)]
pub struct Heap {
    pub top: usize,
    pub limit: usize,
    space: Vec<[u64; 3]>,
}

impl Heap {
    pub fn with_room_beyond(old: &Self, bytes: usize) -> Self {
        let used = old.top.saturating_sub(old.space.as_ptr() as usize);
        let space = vec![[PAIR.into(), NIL, NIL]; (used + bytes) / PAIR_BYTES];
        let top = space.as_ptr() as usize;
        Self {
            top,
            limit: top,
            space,
        }
    }

    /// The header and the parts. It panics on a stale reference.
    pub fn words(&mut self, pair: u64) -> &mut [u64; 3] {
        let index = ((pair & !TAG) as usize - self.space.as_ptr() as usize) / PAIR_BYTES;
        &mut self.space[index]
    }

    pub fn bump(&mut self, bytes: usize) -> u64 {
        self.top += bytes;
        OBJECT | (self.top - bytes) as u64
    }

    pub fn forward(&mut self, word: u64, to: &mut Self) -> u64 {
        if !is_pair(word)
            || to
                .space
                .as_ptr_range()
                .contains(&((word & !TAG) as *const _))
        {
            return word;
        }
        let old = self.words(word);
        if old[0] != MOVED {
            let copy = to.bump(PAIR_BYTES);
            *to.words(copy) = std::mem::replace(old, [MOVED, copy, NIL]);
        }
        old[1]
    }

    pub fn scan(&mut self, from: &mut Self) {
        for index in 0..self.space.len() {
            for part in 1..3 {
                self.space[index][part] = from.forward(self.space[index][part], self);
            }
        }
    }

    pub fn show(&mut self, word: u64, depth: usize) -> String {
        match (as_int(word), as_number(word)) {
            (Some(int), _) => int.to_string(),
            (_, Some(float)) => format!("{float:?}"),
            _ if !is_pair(word) => format!("#{}", word & 3),
            _ if depth == 0 => "..".to_owned(),
            _ => {
                let [_, first, second] = *self.words(word);
                format!(
                    "({} {})",
                    self.show(first, depth - 1),
                    self.show(second, depth - 1)
                )
            }
        }
    }
}
