//! The cycle model of a PSRAM chip.
//!
//! The walker cuts each loop into *segments* that end at multiples of the side. A segment of rows and a segment of
//! lanes make a square of results, and with a segment of depth they make a cube of multiply-adds.
//!
//! The *walker* runs an instruction's loops over the rows and the *lanes* of its result, and over the *depth* that it
//! sums. The *side* is the number of rows and of columns that a buffer holds.

mod buffered;
pub(super) mod streaming;

use super::{SHORT_BURST_BYTES, has_short_bursts};
use crate::{
    compiler::Entry,
    isa::{Compute, FixedChip, Instruction, Loop, LoopRange, PSRAM_CYCLES_A_BYTE},
    machine::Cycles,
};

/// The cycles that a read burst takes besides its bytes, when bursts follow each other at once. They are for the
/// command, the address, the PSRAM's wait cycles and the gap before the next burst.
pub const READ_OVERHEAD: usize = 31;
/// The same for a write burst, which has no wait cycles.
const WRITE_OVERHEAD: usize = 19;
/// The walker's next phase starts this many cycles before a read burst has left the bus.
const PHASE_OVERLAP: usize = 1;
/// The cycle in which the walker begins an instruction's first square. For each later square, that cycle passes
/// during the store of the square before.
const BEGIN_CYCLES: Cycles = Cycles { arithmetic: 0.0, memory: 0.0, latency: 1.0, bus_bytes: 0.0 };

/// The cycles of `entries`, one after another, for an example of `length` tokens.
pub fn cycles(chip: &FixedChip, entries: &[Entry], length: usize) -> Cycles {
    let encoding = chip.encoding();
    let brief_fetch = fetch_cycles(chip, encoding.brief_bytes());
    let whole_fetch = fetch_cycles(chip, encoding.bytes());
    let fetch = |instruction: &Instruction| if instruction.is_brief() { brief_fetch } else { whole_fetch };
    let fetches: usize = entries.iter().map(|entry| fetch(&entry.instruction)).sum();

    let mut kept = streaming::KeptSquares::default();
    let run = |compute: &Compute| match chip.machine().streams() {
        true => streaming::cycles(chip, compute, length, &mut kept),
        false => buffered::cycles(chip, compute, length),
    };
    let computing = entries.iter().filter_map(|entry| entry.instruction.compute()).map(run).sum();
    Cycles { memory: fetches as f64, ..Cycles::default() } + computing
}

fn fetch_cycles(chip: &FixedChip, bytes: usize) -> usize {
    let bursts = if has_short_bursts(chip) { bytes.div_ceil(SHORT_BURST_BYTES) } else { 1 };
    READ_OVERHEAD * bursts + PSRAM_CYCLES_A_BYTE * bytes
}

/// `count` neighbouring segments of a loop, with `indices` in each.
#[derive(Clone, Copy)]
struct Segments {
    count: usize,
    indices: usize,
    /// The loop starts with these.
    is_first: bool,
}

impl Segments {
    /// The loop `start..=last`, cut at each multiple of `size`: its first segment, its full ones and its last.
    fn of(start: usize, last: usize, size: usize) -> impl Iterator<Item = Self> {
        let indices = last.saturating_sub(start) + 1;
        let first = indices.min(size - start % size);
        let others = indices - first;
        let segments = [
            Self { count: 1, indices: first, is_first: true },
            Self { count: others / size, indices: size, is_first: false },
            Self { count: 1, indices: others % size, is_first: false },
        ];
        segments.into_iter().filter(|segments| segments.count * segments.indices > 0)
    }
}

/// How many indices of each loop one cube has.
#[derive(Clone, Copy)]
struct Cube {
    rows: usize,
    lanes: usize,
    depth: usize,
}

impl Cube {
    /// How many values a coordinate takes if it follows `axis`.
    fn along(self, axis: Option<Loop>) -> usize {
        match axis {
            None => 1,
            Some(Loop::Row) => self.rows,
            Some(Loop::Lane) => self.lanes,
            Some(Loop::Depth) => self.depth,
        }
    }
}

/// The last index that the walker gives a loop. A loop that starts after the example's end still runs its first
/// segment, as far as the place that the example's last position has in its own segment.
fn last_index(range: LoopRange, side: usize, length: usize) -> usize {
    let last_position = length - 1;
    let in_first_segment = range.start / side * side + last_position % side;
    if range.per_token { range.last.min(last_position.max(in_first_segment)) } else { range.last }
}
