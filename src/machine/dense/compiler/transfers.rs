//! Turns a segment into entries of the program, by giving each of its transfers an address.
//!
//! A tile of a tensor that has no home in memory is *spilled*: it gets bytes of its own from its first store until
//! its last transfer.

use std::collections::HashMap;

use super::{
    free_list::FreeList,
    homes::MemoryMap,
    place::{Action, Placed},
    segments::{Segment, Segments, View, is_temporary},
};
use crate::{
    isa::dense::{Command, ControlFlow, Coordination, Extent, MemoryMatrix, Operation, Transfer, Waits},
    machine::dense::{DenseEntry, Home, Part, Tile},
    numerics::mx::Storage,
};

pub struct Addresses<'a> {
    pub segments: &'a Segments,
    pub tiles: &'a [Tile],
    pub map: &'a MemoryMap,
    pub cores: usize,
}

impl Addresses<'_> {
    /// Gives the segment's entries, and the end of the bytes to which it spills.
    pub fn entries(&self, segment: &Segment, placed: &[Placed]) -> (Vec<DenseEntry>, usize) {
        let moved_tile = |each: &Placed| match each.action {
            Action::Load { tile, .. } | Action::Store { tile, .. } => Some(tile),
            Action::AwaitStores { .. } | Action::Compute { .. } => None,
        };
        let last_transfers: HashMap<usize, usize> =
            placed.iter().enumerate().filter_map(|(index, each)| Some((moved_tile(each)?, index))).collect();
        let mut free_list = FreeList::new(self.map.end);
        let mut spilled = HashMap::new();
        let mut entries = Vec::new();
        for (index, each) in placed.iter().enumerate() {
            let mut transfer = |tile: usize, line: usize| {
                self.transfer_at_home(segment.part, &self.tiles[tile], line).unwrap_or_else(|| {
                    let bytes = self.spilled_matrix(&self.tiles[tile], 0).bytes();
                    let address = *spilled.entry(tile).or_insert_with(|| free_list.take(bytes));
                    if last_transfers[&tile] == index {
                        free_list.free(address, bytes);
                    }
                    self.spill_transfer(&self.tiles[tile], line, address)
                })
            };
            let entry = |operation| DenseEntry {
                source: Some(each.source),
                core: segment.share.map(|share| share.core),
                ..bare_entry(segment.part, operation)
            };
            entries.push(match each.action {
                Action::Load { tile, line } => {
                    DenseEntry { writes: Some(tile), ..entry(Operation::Load(transfer(tile, line))) }
                }
                Action::Store { tile, line } => DenseEntry {
                    reads: [Some(tile), None, None],
                    ..entry(Operation::Store(transfer(tile, line)))
                },
                Action::AwaitStores { count } => {
                    entry(Operation::Control(ControlFlow::Coordinate(Coordination::AwaitStores { count })))
                }
                Action::Compute { operation, reads, writes, first_result } => {
                    DenseEntry { reads, writes, first_result, ..entry(operation) }
                }
            });
        }
        (entries, free_list.end)
    }

    /// A tile's transfer, but for where it lies in memory.
    fn transfer(&self, tile: &Tile, line: usize) -> Transfer {
        let per_token = self.segments.graph[tile.tensor].rows.per_token;
        let rows = Extent { start: tile.rows.start, count: tile.rows.len(), per_token };
        Transfer { window: tile.window(line), rows, halfwords: tile.halfwords(), ..Transfer::default() }
    }

    /// The transfer of a tile whose tensor has a home, or is a view of one that has.
    fn transfer_at_home(&self, part: Part, tile: &Tile, line: usize) -> Option<Transfer> {
        let whole = View { of: tile.tensor, ids: None, is_at_last_position: false };
        let view = self.segments.views.get(&tile.tensor).copied().unwrap_or(whole);
        let Home { matrix, is_in_slot } = self.map.homes[view.of.0]?;
        // Several cores each have an example of their own, so they cannot all keep its logits or keys in one home.
        if self.cores > 1
            && part == Part::Example
            && !is_in_slot
            && is_temporary(&self.segments.graph[view.of])
        {
            return None;
        }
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
        let transfer = Transfer { pitch: matrix.pitch(), is_spill: true, ..self.transfer(tile, line) };
        // Only a loop over positions needs its true indices. `MemoryMap::end` is high enough for that subtraction.
        match transfer.rows.per_token {
            true => Transfer { address: address - matrix.offset(tile.rows.start, 0), ..transfer },
            false => Transfer { address, rows: Extent { start: 0, ..transfer.rows }, ..transfer },
        }
    }
}

/// An entry that uses no tile, and that waits for nothing.
pub fn bare_entry(part: Part, operation: Operation) -> DenseEntry {
    let command = Command { operation, waits: Waits::NONE };
    DenseEntry { command, part, core: None, source: None, reads: [None; 3], writes: None, first_result: None }
}
