//! Giving values places in the frame.

use super::plan::Point;
use scuttle_ir::Value;
use scuttle_runtime::codegen::Home;
use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// A linear-scan allocator. A value has one home for good, so that exits can share frames.
pub(super) struct Homes {
    assigned: Vec<Option<Home>>,
    /// The last point, the home and the width of those in use.
    busy: BinaryHeap<Reverse<(Point, Home, usize)>>,
    /// Those of one word, and those of two.
    free: [BinaryHeap<Reverse<Home>>; 2],
    words: u32,
}

impl Homes {
    /// The homes up to `reserved` are not given out.
    pub fn new(values: usize, reserved: Home) -> Self {
        Self {
            assigned: vec![None; values],
            busy: BinaryHeap::new(),
            free: Default::default(),
            words: reserved.0 + 1,
        }
    }

    /// The home of `value`. A new one is kept for it from `now` to `end`.
    pub fn of(&mut self, value: Value, words: usize, now: Point, end: Point) -> Home {
        if let Some(home) = self.assigned[value.index()] {
            return home;
        }
        while let Some(&Reverse((last, home, width))) = self.busy.peek()
            && last < now
        {
            self.busy.pop();
            self.free[width - 1].push(Reverse(home));
        }
        let home = self.free[words - 1].pop().map_or_else(
            || {
                self.words += words as u32;
                Home(self.words - words as u32)
            },
            |Reverse(home)| home,
        );
        self.busy.push(Reverse((end.max(now), home, words)));
        self.assigned[value.index()] = Some(home);
        home
    }

    /// How much of the frame they take.
    pub fn bytes(&self) -> u32 {
        self.words * 8
    }
}
