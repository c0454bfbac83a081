//! The cycle model.

mod blocks;
pub(super) mod streams;

use super::{fetch_burst_bytes, has_short_bursts};
use crate::{
    compiler::Entry,
    isa::{Chip, LoopRange, Opcode},
    machine::Cycles,
};

/// Back to back, a burst takes one of these and `CYCLES_A_BYTE` for each byte.
pub const READ_OVERHEAD: usize = 31;
const WRITE_OVERHEAD: usize = 19;
pub const CYCLES_A_BYTE: usize = crate::isa::PSRAM_CYCLES_A_BYTE;

pub fn cycles(chip: &Chip, entries: &[Entry], length: usize) -> Cycles {
    let encoding = chip.encoding();
    let (brief, whole, burst) =
        (encoding.brief_bytes(), encoding.bytes(), fetch_burst_bytes(chip, has_short_bursts(chip)));
    let bytes = entries.iter().map(|entry| if entry.instruction.is_brief { brief } else { whole });
    let fetches: usize =
        bytes.map(|bytes| READ_OVERHEAD * bytes.div_ceil(burst) + CYCLES_A_BYTE * bytes).sum();
    let mut kept = [false; 2];
    let run = |entry: &Entry| match chip.machine().streams() {
        true => streams::cycles(chip, &entry.instruction, length, &mut kept),
        false => blocks::cycles(chip, &entry.instruction, length),
    };
    let computing = entries.iter().filter(|entry| entry.instruction.opcode == Opcode::Compute);
    Cycles { memory: fetches as f64, ..Cycles::default() } + computing.map(run).sum()
}

/// `count` blocks of a loop, with `indices` in each.
#[derive(Clone, Copy)]
struct Blocks {
    count: usize,
    indices: usize,
    is_first: bool,
}

impl Blocks {
    /// A loop's first block, its full ones and its last.
    fn of(start: usize, last: usize, side: usize) -> impl Iterator<Item = Self> {
        let all = last.saturating_sub(start) + 1;
        let first = all.min(side - start % side);
        let blocks =
            [(1, first, true), ((all - first) / side, side, false), (1, (all - first) % side, false)];
        let blocks = blocks.map(|(count, indices, is_first)| Self { count, indices, is_first });
        blocks.into_iter().filter(|blocks| blocks.count * blocks.indices > 0)
    }
}

/// Lanes that start after the example's end stop at its place in their first block.
fn last_index(range: LoopRange, side: usize, length: usize) -> usize {
    let end = (length - 1).max(range.start / side * side + (length - 1) % side);
    if range.per_token { range.last.min(end) } else { range.last }
}
