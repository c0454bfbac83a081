//! Gives out bytes from the open end of the chip's memory, and uses freed ones again.

use std::collections::{HashMap, VecDeque};

pub struct FreeList {
    /// The first byte that has never been given out.
    pub end: usize,
    /// The freed addresses, oldest first, by their size. Tiles come in only a few sizes, so these are never split.
    freed: HashMap<usize, VecDeque<usize>>,
}

impl FreeList {
    pub fn new(start: usize) -> Self {
        Self { end: start, freed: HashMap::new() }
    }

    pub fn take(&mut self, bytes: usize) -> usize {
        self.freed.get_mut(&bytes).and_then(VecDeque::pop_front).unwrap_or_else(|| {
            self.end += bytes;
            self.end - bytes
        })
    }

    pub fn free(&mut self, address: usize, bytes: usize) {
        self.freed.entry(bytes).or_default().push_back(address);
    }
}
