//! Joins the segments into a program, by adding the control instructions. `program.rs` shows their order.

use anyhow::Result;

use super::{
    homes::MemoryMap,
    place::Placed,
    segments::{Segment, Segments},
    transfers::{Addresses, bare_entry},
};
use crate::{
    error::refuse,
    isa::dense::{ControlFlow, Coordination, DenseCore, Operation, RunMode},
    machine::dense::{DenseEntry, DenseProgram, Part, Tile},
};

/// An address on the bus has 32 bits, and the host's limit must be above the last of them.
const MOST_BYTES: usize = u32::MAX as usize;
/// The control instructions of a program for one core.
const CONTROLS: usize = 9;
/// With several cores, each segment and each core adds at most so many more.
const MOST_COORDINATIONS: usize = 2;

/// At least as many instructions as the program will have.
pub fn instruction_count(placed: &[Vec<Placed>], cores: usize) -> usize {
    let coordinations = if cores > 1 { MOST_COORDINATIONS * (placed.len() + cores) } else { 0 };
    placed.iter().map(Vec::len).sum::<usize>() + CONTROLS + coordinations
}

pub fn program(
    segments: Segments,
    tiles: Vec<Tile>,
    placed: Vec<Vec<Placed>>,
    map: MemoryMap,
    core: &DenseCore,
    cores: usize,
) -> Result<DenseProgram> {
    let addresses = Addresses { segments: &segments, tiles: &tiles, map: &map, cores };
    let mut bodies = Vec::new();
    let mut spill_bytes = 0;
    for (segment, placed) in segments.list.iter().zip(placed) {
        let (entries, spill_end) = addresses.entries(segment, &placed);
        bodies.push((segment, entries));
        spill_bytes = spill_bytes.max(spill_end - map.end);
    }
    let spill = map.end..map.end + cores * spill_bytes;
    if spill.end > MOST_BYTES {
        refuse!(
            "this model needs {:.1} GiB of memory, and a chip on AXI reaches 4: lower model.context{}, or train with LoRA",
            spill.end as f64 / f64::from(1 << 30),
            if cores > 1 { " or hardware.cores" } else { "" }
        );
    }
    let begin_example = ControlFlow::BeginExample {
        queue: map.queue.address,
        queue_bits: map.queue.slots.ilog2(),
        slot_bits: map.queue.slot_bytes.ilog2(),
        context: segments.graph.positions.end,
    };
    let emitter = Emitter { bodies: &bodies, begin_example, cores, part: Part::Start, entries: Vec::new() };
    let entries = emitter.all_parts(spill_bytes);
    let MemoryMap { homes, queue, .. } = map;
    Ok(DenseProgram { core: *core, cores, graph: segments.graph, entries, tiles, homes, queue, spill })
}

struct Emitter<'a> {
    /// Each segment, with its entries.
    bodies: &'a [(&'a Segment, Vec<DenseEntry>)],
    begin_example: ControlFlow,
    cores: usize,
    /// The part that is being written.
    part: Part,
    entries: Vec<DenseEntry>,
}

impl Emitter<'_> {
    /// `spill_bytes` is what each core needs for its spilled tiles.
    fn all_parts(mut self, spill_bytes: usize) -> Vec<DenseEntry> {
        let to_newest = self.reserve_jump();
        let to_forward = self.reserve_jump();
        for core in 1..self.cores {
            let offset = core * spill_bytes;
            self.only_on_core(core, |emitter| emitter.coordinate(Coordination::MoveSpill { offset }));
        }

        let step = self.begin(Part::Prologue);
        self.add_segments();
        self.coordinate(Coordination::Barrier);

        let example = self.begin(Part::Example);
        self.control(self.begin_example);
        self.skipped_by(|target| Coordination::JumpUnlessTurn { target }, Self::add_segments);
        self.control(ControlFlow::EndExample { target: example });

        self.begin(Part::Epilogue);
        self.coordinate(Coordination::Barrier);
        self.add_segments();
        self.control(ControlFlow::EndStep { target: step });

        let forward = self.add_forward_pass(Part::Forward);
        let has_newest = self.bodies.iter().any(|(segment, _)| segment.part == Part::Newest);
        let newest = if has_newest { self.add_forward_pass(Part::Newest) } else { forward };
        self.fill_jump(to_newest, ControlFlow::Jump { mode: RunMode::Newest, target: newest });
        self.fill_jump(to_forward, ControlFlow::Jump { mode: RunMode::Forward, target: forward });
        self.entries
    }

    /// Gives the index of the part's first instruction.
    fn begin(&mut self, part: Part) -> usize {
        self.part = part;
        self.entries.len()
    }

    /// Gives the index of the pass's first instruction.
    fn add_forward_pass(&mut self, part: Part) -> usize {
        let start = self.begin(part);
        self.only_on_core(0, |emitter| {
            emitter.control(emitter.begin_example);
            emitter.add_segments();
        });
        self.control(ControlFlow::Halt);
        start
    }

    /// Adds the segments of the current part.
    fn add_segments(&mut self) {
        let part = self.part;
        let mut phase = 0;
        for (segment, entries) in self.bodies.iter().filter(|(segment, _)| segment.part == part) {
            let Some(share) = segment.share else {
                self.entries.extend(entries);
                continue;
            };
            if share.phase != phase {
                self.coordinate(Coordination::Barrier);
                phase = share.phase;
            }
            self.only_on_core(share.core, |emitter| emitter.entries.extend(entries));
        }
    }

    fn only_on_core(&mut self, core: usize, add: impl FnOnce(&mut Self)) {
        self.skipped_by(|target| Coordination::JumpUnlessCore { core, target }, add);
    }

    /// Calls `add`. With several cores, a `jump` over all that it adds comes first.
    fn skipped_by(&mut self, jump: impl FnOnce(usize) -> Coordination, add: impl FnOnce(&mut Self)) {
        let reserved = (self.cores > 1).then(|| self.reserve_jump());
        add(self);
        if let Some(index) = reserved {
            self.fill_jump(index, ControlFlow::Coordinate(jump(self.entries.len())));
        }
    }

    /// Makes room for a jump whose target is not known yet, and gives its index.
    fn reserve_jump(&mut self) -> usize {
        self.control(ControlFlow::Halt);
        self.entries.len() - 1
    }

    fn fill_jump(&mut self, index: usize, jump: ControlFlow) {
        self.entries[index].command.operation = Operation::Control(jump);
    }

    /// Adds nothing to a program for one core.
    fn coordinate(&mut self, coordination: Coordination) {
        if self.cores > 1 {
            self.control(ControlFlow::Coordinate(coordination));
        }
    }

    fn control(&mut self, flow: ControlFlow) {
        self.entries.push(bare_entry(self.part, Operation::Control(flow)));
    }
}
