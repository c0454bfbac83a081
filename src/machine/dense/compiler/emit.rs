//! Joins the segments into a program: it adds the control instructions, and gives each transfer its address.
//!
//! A tile of a tensor that has no home in memory is *spilled*: it gets bytes of its own from its first store until
//! its last transfer.

use std::collections::HashMap;

use anyhow::Result;

use super::{
    free_list::FreeList,
    homes::MemoryMap,
    place::{Action, Placed},
    segments::{Segments, View},
};
use crate::{
    error::refuse,
    isa::dense::{
        Command, ControlFlow, DenseCore, Extent, MemoryMatrix, Operation, RunMode, Transfer, Waits,
    },
    machine::dense::{DenseEntry, DenseProgram, Home, Part, Tile},
    numerics::mx::Storage,
};

/// An address on the bus has 32 bits, and the host's limit must be above the last of them.
const MOST_BYTES: usize = u32::MAX as usize;
/// The parts in their order, each with the number of its control instructions.
const PARTS: [(Part, usize); 6] = [
    (Part::Start, 2),
    (Part::Prologue, 0),
    (Part::Example, 2),
    (Part::Epilogue, 1),
    (Part::Forward, 2),
    (Part::Newest, 2),
];

/// At least as many instructions as the program will have.
pub fn instruction_count(placed: &[Vec<Placed>]) -> usize {
    placed.iter().map(Vec::len).chain(PARTS.map(|(_, controls)| controls)).sum()
}

pub fn program(
    segments: Segments,
    tiles: Vec<Tile>,
    placed: Vec<Vec<Placed>>,
    map: MemoryMap,
    core: &DenseCore,
) -> Result<DenseProgram> {
    let mut emitter =
        Emitter { segments: &segments, tiles: &tiles, map: &map, entries: Vec::new(), spill_end: map.end };
    let begin = ControlFlow::BeginExample {
        queue: map.queue.address,
        queue_bits: map.queue.slots.ilog2(),
        slot_bits: map.queue.slot_bytes.ilog2(),
        context: segments.graph.positions.end,
    };
    let of_part = |part| segments.list.iter().zip(&placed).filter(move |(segment, _)| segment.part == part);
    let mut starts = HashMap::new();
    for (part, _) in
        PARTS.into_iter().filter(|&(part, _)| part != Part::Newest || of_part(part).next().is_some())
    {
        starts.insert(part, emitter.entries.len());
        let (first, last) = match part {
            // These two become the jumps, once their targets are known.
            Part::Start => (Some(ControlFlow::Halt), Some(ControlFlow::Halt)),
            Part::Prologue => (None, None),
            Part::Example => (Some(begin), Some(ControlFlow::EndExample { target: starts[&Part::Example] })),
            Part::Epilogue => (None, Some(ControlFlow::EndStep { target: starts[&Part::Prologue] })),
            Part::Forward | Part::Newest => (Some(begin), Some(ControlFlow::Halt)),
        };
        emitter.entries.extend(first.map(|flow| control(part, flow)));
        of_part(part).for_each(|(_, placed)| emitter.add_segment(part, placed));
        emitter.entries.extend(last.map(|flow| control(part, flow)));
    }
    let Emitter { mut entries, spill_end, .. } = emitter;
    let forward = starts[&Part::Forward];
    let newest = starts.get(&Part::Newest).copied().unwrap_or(forward);
    entries[0] = control(Part::Start, ControlFlow::Jump { mode: RunMode::Newest, target: newest });
    entries[1] = control(Part::Start, ControlFlow::Jump { mode: RunMode::Forward, target: forward });
    if spill_end > MOST_BYTES {
        refuse!(
            "this model needs {:.1} GiB of memory, and a chip on AXI reaches 4: lower model.context, or train with LoRA",
            spill_end as f64 / f64::from(1 << 30)
        );
    }
    let MemoryMap { homes, queue, end } = map;
    Ok(DenseProgram {
        core: *core,
        graph: segments.graph,
        entries,
        tiles,
        homes,
        queue,
        spill: end..spill_end,
    })
}

fn control(part: Part, flow: ControlFlow) -> DenseEntry {
    let command = Command { operation: Operation::Control(flow), waits: Waits::NONE };
    DenseEntry { command, part, source: None, reads: [None; 3], writes: None, first_result: None }
}

struct Emitter<'a> {
    segments: &'a Segments,
    tiles: &'a [Tile],
    map: &'a MemoryMap,
    entries: Vec<DenseEntry>,
    spill_end: usize,
}

impl Emitter<'_> {
    fn add_segment(&mut self, part: Part, placed: &[Placed]) {
        let moved_tile = |each: &Placed| match each.action {
            Action::Load { tile, .. } | Action::Store { tile, .. } => Some(tile),
            Action::Compute { .. } => None,
        };
        let last_transfers: HashMap<usize, usize> =
            placed.iter().enumerate().filter_map(|(index, each)| Some((moved_tile(each)?, index))).collect();
        let mut free_list = FreeList::new(self.map.end);
        let mut spilled = HashMap::new();
        for (index, each) in placed.iter().enumerate() {
            let mut transfer = |tile: usize, line: usize| {
                self.transfer_at_home(&self.tiles[tile], line).unwrap_or_else(|| {
                    let bytes = self.spilled_matrix(&self.tiles[tile], 0).bytes();
                    let address = *spilled.entry(tile).or_insert_with(|| free_list.take(bytes));
                    if last_transfers[&tile] == index {
                        free_list.free(address, bytes);
                    }
                    self.spill_transfer(&self.tiles[tile], line, address)
                })
            };
            let (operation, reads, writes, first_result) = match each.action {
                Action::Load { tile, line } => {
                    (Operation::Load(transfer(tile, line)), [None; 3], Some(tile), None)
                }
                Action::Store { tile, line } => {
                    (Operation::Store(transfer(tile, line)), [Some(tile), None, None], None, None)
                }
                Action::Compute { operation, reads, writes, first_result } => {
                    (operation, reads, writes, first_result)
                }
            };
            let command = Command { operation, waits: Waits::NONE };
            self.entries.push(DenseEntry {
                command,
                part,
                source: Some(each.source),
                reads,
                writes,
                first_result,
            });
        }
        self.spill_end = self.spill_end.max(free_list.end);
    }

    /// A tile's transfer, but for where it lies in memory.
    fn transfer(&self, tile: &Tile, line: usize) -> Transfer {
        let per_token = self.segments.graph[tile.tensor].rows.per_token;
        let rows = Extent { start: tile.rows.start, count: tile.rows.len(), per_token };
        Transfer { window: tile.window(line), rows, halfwords: tile.halfwords(), ..Transfer::default() }
    }

    /// The transfer of a tile whose tensor has a home, or is a view of one that has.
    fn transfer_at_home(&self, tile: &Tile, line: usize) -> Option<Transfer> {
        let whole = View { of: tile.tensor, ids: None, is_at_last_position: false };
        let view = self.segments.views.get(&tile.tensor).copied().unwrap_or(whole);
        let Home { matrix, is_in_slot } = self.map.homes[view.of.0]?;
        let has_scales = matches!(matrix.storage, Storage::Blocks(_));
        Some(Transfer {
            address: matrix.address + matrix.offset(0, tile.columns.start),
            pitch: matrix.pitch(),
            is_in_slot,
            is_at_last_position: view.is_at_last_position,
            ids: view.ids.map(|ids| self.map.homes[ids.0].expect("ids are an input").matrix.address),
            scales: has_scales.then(|| matrix.address + matrix.scale_offset(0, tile.columns.start)),
            ..self.transfer(tile, line)
        })
    }

    fn spilled_matrix(&self, tile: &Tile, address: usize) -> MemoryMatrix {
        let storage = self.segments.graph[tile.tensor].storage();
        MemoryMatrix { address, rows: tile.rows.len(), columns: tile.columns.len(), storage }
    }

    /// A transfer counts rows as the tensor does, so its address is where the rows before the tile's would start.
    fn spill_transfer(&self, tile: &Tile, line: usize, address: usize) -> Transfer {
        let matrix = self.spilled_matrix(tile, address);
        let transfer = Transfer { pitch: matrix.pitch(), ..self.transfer(tile, line) };
        // Only a loop over positions needs its true indices. `MemoryMap::end` is high enough for that subtraction.
        match transfer.rows.per_token {
            true => Transfer { address: address - matrix.offset(tile.rows.start, 0), ..transfer },
            false => Transfer { address, rows: Extent { start: 0, ..transfer.rows }, ..transfer },
        }
    }
}
