//! Places the tensors in the system's memory.
//!
//! That memory has two planes, and each holds half a word of an element. A narrow tensor uses only the first plane.
//! The wide tensors come first, so that the second plane can end where they do.
//!
//! A *wide* element needs a whole word, and a *narrow* one fits in half. A *line* is `side` elements of a matrix's row,
//! and a *half line* is one plane's part of it. A *panel* is the lines that hold `side` columns of a matrix, one line
//! for each row. A *tile* is the part of a graph node that one instruction computes.

use std::cmp::Reverse;

use super::{scratchpad::slot_tensor, tiles::Tiles};
use crate::{
    compiler::{Footprint, FreeLines, Home, Lowering, MemoryMap, slot_line_of},
    graph::{Role, Span, TensorId},
    isa::{Placement, SLOT_LINES, SlotLine},
};

/// The moment at which a tensor takes its lines, or gives them back. Events are handled in their sorted order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct LifeEvent {
    /// The tiles that have started by then. A tensor that keeps its lines for good takes them at 0.
    time: usize,
    /// Tensors take lines before others give theirs back, since one tile may use both.
    gives_back: bool,
    /// Tall matrices take their lines first, so that short ones can fill the gaps between their panels.
    rows: Reverse<usize>,
    tensor: TensorId,
}

fn footprint(id: TensorId, lowering: &Lowering) -> Footprint {
    let Lowering { graph, chip, .. } = *lowering;
    match graph[id].role {
        Role::Input(_) => Footprint::new(Span::fixed(chip.queue * SLOT_LINES), graph.positions, chip.side),
        _ => Footprint::new(graph[id].rows, graph[id].columns, chip.side),
    }
}

fn life_events(tiles: &Tiles, lowering: &Lowering) -> Vec<LifeEvent> {
    let graph = lowering.graph;
    // By tensor, the first tile and the last tile that use it.
    let mut uses = vec![None; graph.tensors.len()];
    for (index, tile) in tiles.all.iter().enumerate() {
        for id in tile.task().into_iter().flat_map(|task| task.node.tensors()) {
            let first = uses[id.0].map_or(index, |(first, _)| first);
            uses[id.0] = Some((first, index));
        }
    }
    let mut events = Vec::new();
    for tensor in graph.ids() {
        let event = |time, gives_back, rows| LifeEvent { time, gives_back, rows: Reverse(rows), tensor };
        match graph[tensor].role {
            Role::Input(_) if tensor != slot_tensor(lowering) => {}
            // The loss is no temporary here, since the host reads it after the step.
            Role::Temporary | Role::Scores if tensor != graph.loss => {
                if let Some((first, last)) = uses[tensor.0] {
                    events.extend([event(first + 1, false, 0), event(last + 1, true, 0)]);
                }
            }
            _ => events.push(event(0, false, footprint(tensor, lowering).rows)),
        }
    }
    events.sort();
    events
}

/// Gives the memory map, and the number of half lines in the first plane.
pub fn allocate(tiles: &Tiles, lowering: &Lowering) -> (MemoryMap, usize) {
    let Lowering { graph, chip, .. } = *lowering;
    let is_wide =
        |id: TensorId| matches!(graph[id].role, Role::Input(_)) || graph[id].format().bits > chip.half_bits();
    let events = life_events(tiles, lowering);
    let mut map = MemoryMap { homes: vec![Home::default(); graph.tensors.len()], ..MemoryMap::default() };
    let mut permanent_half_lines = 0;
    // Places the wide or the narrow tensors from the line `start` on, and gives the line after their last.
    let mut place = |wide: bool, start: usize| {
        let mut free = FreeLines::from(start, false);
        let mut first_lines = vec![0; graph.tensors.len()];
        let mut end = start;
        for &LifeEvent { time, gives_back, tensor: id, .. } in
            events.iter().filter(|event| is_wide(event.tensor) == wide)
        {
            let footprint = footprint(id, lowering);
            if gives_back {
                free.give_back(footprint, first_lines[id.0]);
                continue;
            }
            let first = free.find(footprint, start);
            free.take(footprint, first);
            first_lines[id.0] = first;
            end = end.max(footprint.end(first).next_multiple_of(chip.side));
            if time == 0 {
                permanent_half_lines += footprint.rows * footprint.panels * if wide { 2 } else { 1 };
            }
            // A placement is that of row 0 and column 0, even if only a later part of the matrix is stored.
            let skipped = graph[id].rows.start + ((graph[id].columns.start / chip.side) << footprint.pitch);
            let line = first as i64 - skipped as i64;
            map.homes[id.0].placement =
                Placement { line, pitch: footprint.pitch, wide, ..Placement::default() };
        }
        end
    };
    let second_plane_lines = place(true, 0);
    let first_plane_lines = place(false, second_plane_lines);

    map.queue = map.homes[slot_tensor(lowering).0];
    map.wide_lines = SlotLine::ALL.into();
    for id in graph.ids() {
        if let Role::Input(input) = graph[id].role {
            map.homes[id.0].placement = map.slot_line(slot_line_of(input));
        }
    }
    // The map counts lines of whole words.
    map.lines = (first_plane_lines + second_plane_lines).div_ceil(2);
    map.temporary_lines = map.lines - permanent_half_lines / 2;
    (map, first_plane_lines)
}
