//! Makes each instruction wait for the earlier ones that write what it uses, or that use what it writes.

use crate::{
    isa::dense::{DenseCore, Unit, Waits},
    machine::dense::{
        DenseProgram,
        footprint::{Footprint, Region},
    },
};

/// Memory is tracked in pages of this size. Two tiles that share one only wait for each other needlessly.
const PAGE_BYTES: usize = 1024;

/// For each unit, how many of its instructions there are up to and including some instruction of interest.
type Counts = [u32; Unit::ALL.len()];

/// The last instruction of each unit that read a line, a page or a set of accumulators, and the last that wrote it.
#[derive(Clone, Copy, Default)]
struct LastUses {
    reads: Counts,
    writes: Counts,
}

struct Uses {
    lines: Vec<LastUses>,
    sets: Vec<LastUses>,
    pages: Vec<LastUses>,
}

impl Uses {
    fn of(&mut self, region: &Region) -> &mut [LastUses] {
        match region {
            Region::Lines(lines) => &mut self.lines[lines.clone()],
            Region::Accumulators(set) => &mut self.sets[*set..=*set],
            Region::Bytes(bytes) => &mut self.pages[bytes.start / PAGE_BYTES..bytes.end.div_ceil(PAGE_BYTES)],
        }
    }
}

fn raise(counts: &mut Counts, others: Counts) {
    *counts = std::array::from_fn(|unit| counts[unit].max(others[unit]));
}

pub fn add(program: &mut DenseProgram) {
    let unused = |count: usize| vec![LastUses::default(); count];
    let mut uses = Uses {
        lines: unused(program.core.lines),
        sets: unused(DenseCore::ACCUMULATOR_SETS),
        pages: unused(program.memory_bytes().div_ceil(PAGE_BYTES)),
    };
    let mut issued = Counts::default();
    for entry in &mut program.entries {
        let Some(unit) = entry.command.operation.unit() else { continue };
        let unit = unit as usize;
        let own_count = issued[unit] + 1;
        let footprint = Footprint::of(&entry.command.operation, &program.core, program.queue.address);

        let mut needed = Counts::default();
        for region in &footprint.writes {
            for last in uses.of(region) {
                raise(&mut needed, last.reads);
                raise(&mut needed, last.writes);
            }
        }
        // A unit keeps its own writes behind its own earlier reads and writes.
        needed[unit] = 0;
        for region in footprint.reads.iter().flatten() {
            for last in uses.of(region) {
                raise(&mut needed, last.writes);
                last.reads[unit] = own_count;
            }
        }
        for region in &footprint.writes {
            // Whatever follows waits for this instruction, and thereby for all that it waited for. Its own unit does
            // not wait for it to write, but starts in order, and so starts after those waits too.
            let mut written = LastUses::default();
            written.writes[unit] = own_count;
            uses.of(region).fill(written);
        }

        let later = |other: usize| if needed[other] == 0 { u32::MAX } else { issued[other] - needed[other] };
        entry.command.waits = Waits(std::array::from_fn(|other| later(other).min(Waits::MOST.into()) as u8));
        issued[unit] = own_count;
    }
}
