//! Where tensors lie in the system's memory.
//!
//! There are two planes, each with half a word of an element. A narrow tensor has only the first. The wide ones
//! come first, so that the second plane ends with them.

use super::{scratchpad::slot_tensor, tiles::Tiles};
use crate::{
    compiler::{Footprint, FreeLines, Home, Lowering, MemoryMap, slot_line_of},
    graph::{Role, Span, TensorId},
    isa::{Placement, SLOT_LINES, SlotLine},
};

/// The map, and the lines of its first plane.
pub fn allocate(tiles: &Tiles, lowering: &Lowering) -> (MemoryMap, usize) {
    let (graph, chip) = (lowering.graph, lowering.chip);
    let slots = Footprint::new(Span::fixed(chip.queue * SLOT_LINES), graph.positions, chip.side);
    let footprint = |id: TensorId| match graph[id].role {
        Role::Input(_) => slots,
        _ => Footprint::new(graph[id].rows, graph[id].columns, chip.side),
    };
    let is_wide =
        |id: TensorId| matches!(graph[id].role, Role::Input(_)) || graph[id].format.bits > chip.half_bits();
    // The host reads the loss after the step.
    let is_temporary =
        |id: TensorId| matches!(graph[id].role, Role::Temporary | Role::Scores) && id != graph.loss;
    let mut lives = vec![None; graph.tensors.len()];
    for (time, task) in tiles.all.iter().enumerate().filter_map(|(time, tile)| Some((time, tile.task()?))) {
        task.node
            .tensors()
            .for_each(|id| lives[id.0] = Some((lives[id.0].map_or(time, |(first, _)| first), time)));
    }
    // When each takes its lines and gives them back. Tall matrices go first, so that short ones fill their gaps.
    let mut events = Vec::new();
    for id in
        graph.ids().filter(|&id| !matches!(graph[id].role, Role::Input(_)) || id == slot_tensor(lowering))
    {
        match lives[id.0] {
            Some((first, last)) if is_temporary(id) => {
                events.extend([(first + 1, false, 0, id), (last + 1, true, 0, id)])
            }
            None if is_temporary(id) => {}
            _ => events.push((0, false, usize::MAX - footprint(id).rows, id)),
        }
    }
    events.sort();

    let (mut map, mut ends, mut permanent) = (MemoryMap::default(), [0; 2], 0);
    map.homes = vec![Home::default(); graph.tensors.len()];
    for (pool, wide) in [true, false].into_iter().enumerate() {
        let start = ends[0];
        let (mut free, mut firsts) = (FreeLines::from(start, false), vec![0; graph.tensors.len()]);
        ends[pool] = start;
        for &(time, is_end, _, id) in events.iter().filter(|&&(.., id)| is_wide(id) == wide) {
            let (tensor, footprint) = (&graph[id], footprint(id));
            if is_end {
                free.give_back(footprint, firsts[id.0]);
                continue;
            }
            let first = free.find(footprint, start);
            free.take(footprint, first);
            (firsts[id.0], ends[pool]) =
                (first, ends[pool].max(footprint.end(first).next_multiple_of(chip.side)));
            permanent += usize::from(time == 0) * footprint.rows * footprint.panels * (2 - pool);
            let skipped = tensor.rows.start + ((tensor.columns.start / chip.side) << footprint.pitch);
            let (line, pitch) = (first as i64 - skipped as i64, footprint.pitch);
            map.homes[id.0].placement = Placement { line, pitch, wide, ..Placement::default() };
        }
    }
    map.queue = map.homes[slot_tensor(lowering).0];
    map.wide_lines = SlotLine::ALL.into();
    for id in graph.ids() {
        if let Role::Input(input) = graph[id].role {
            map.homes[id.0].placement = map.slot_line(slot_line_of(input));
        }
    }
    // In lines of whole words.
    map.lines = (ends[0] + ends[1]).div_ceil(2);
    map.temporary_lines = map.lines - permanent / 2;
    (map, ends[1])
}
