//! Gives each tensor its lines. Temporaries share lines wherever their lifetimes allow.

use std::collections::BTreeMap;

use anyhow::Result;

use super::Task;
use crate::{
    error::refuse,
    graph::{Graph, Input, Role, Span, TensorId},
    isa::{Chip, Placement, SLOT_LINES, SlotLine},
};

#[derive(Clone, Debug)]
pub struct MemoryMap {
    /// By tensor. That of a tensor which is never stored whole means nothing.
    pub placements: Vec<Placement>,
    /// The first line of the queue's first slot.
    queue: Placement,
    /// Lines up to the last one in use.
    pub lines: usize,
    /// Those of them that hold nothing permanent.
    pub temporary_lines: usize,
    has_narrow_planes: bool,
    positions_are_wide: bool,
    ids_are_wide: bool,
}

impl MemoryMap {
    /// A line of the current example's slot.
    pub fn slot_line(&self, line: SlotLine) -> Placement {
        let is_wide = match line {
            SlotLine::LastPosition => self.positions_are_wide,
            SlotLine::Tokens | SlotLine::Targets => self.ids_are_wide,
            _ => line == SlotLine::Key,
        };
        Placement {
            line: self.queue.line + line as i64,
            queued: true,
            wide: is_wide && self.has_narrow_planes,
            ..self.queue
        }
    }
}

/// The lines that a matrix takes, counted from its first: `rows` of every `2^pitch`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Footprint {
    rows: usize,
    panels: usize,
    pitch: u32,
    alignment: usize,
}

impl Footprint {
    fn new(rows: Span, columns: Span, side: usize) -> Self {
        let count = rows.end - rows.start;
        Self {
            rows: count,
            panels: (columns.end - columns.start).div_ceil(side),
            pitch: count.max(side).next_power_of_two().ilog2(),
            // A burst stays within a square of `side` lines, and so does a read down a column of the banks.
            alignment: if rows.end > 1 { side } else { 1 },
        }
    }

    fn starts(self, first: usize) -> impl Iterator<Item = usize> {
        (0..self.panels).map(move |panel| first + (panel << self.pitch))
    }
}

/// The runs of free lines, as start and end. The last never ends.
struct FreeLines {
    runs: BTreeMap<usize, usize>,
    highest: usize,
    taken: usize,
    /// For each footprint, a line before which it fits nowhere. A deep model asks for the same few again and again.
    searched: BTreeMap<Footprint, usize>,
}

impl FreeLines {
    /// First fit.
    fn take(&mut self, footprint: Footprint) -> usize {
        let mut first =
            self.searched.get(&footprint).map_or(0, |line| line.next_multiple_of(footprint.alignment));
        // Each panel that does not fit says how far on it could.
        while let Some(further) = footprint
            .starts(first)
            .map(|start| self.distance_to_room(start, footprint.rows))
            .find(|&distance| distance > 0)
        {
            first = (first + further).next_multiple_of(footprint.alignment);
        }
        self.searched.insert(footprint, first);
        for start in footprint.starts(first) {
            let (&run_start, &run_end) = self.runs.range(..=start).next_back().expect("the panel fits");
            self.runs.remove(&run_start);
            let rests = [(run_start, start), (start + footprint.rows, run_end)];
            self.runs.extend(rests.into_iter().filter(|(start, end)| start < end));
            self.highest = self.highest.max(start + footprint.rows);
            self.taken += footprint.rows;
        }
        first
    }

    fn distance_to_room(&self, start: usize, rows: usize) -> usize {
        let around = self.runs.range(..=start).next_back().map(|(_, &end)| (start, end));
        let later = self.runs.range(start + 1..).map(|(&start, &end)| (start, end));
        let mut rooms = around.into_iter().chain(later).filter(|&(start, end)| start + rows <= end);
        rooms.next().expect("the last run never ends").0 - start
    }

    fn give_back(&mut self, footprint: Footprint, first: usize) {
        for (other, line) in &mut self.searched {
            *line = first.saturating_sub(other.panels << other.pitch).min(*line);
        }
        for mut start in footprint.starts(first) {
            let end = start + footprint.rows;
            let end = self.runs.remove(&end).unwrap_or(end);
            if let Some((&before, _)) = self.runs.range(..start).next_back().filter(|&(_, &end)| end == start)
            {
                start = before;
            }
            self.runs.insert(start, end);
        }
    }
}

pub fn allocate(
    graph: &Graph,
    tasks: &[Task],
    aliases: &[(TensorId, TensorId)],
    chip: &Chip,
    program_lines: usize,
) -> Result<MemoryMap> {
    let mut free = FreeLines {
        runs: BTreeMap::from([(program_lines, usize::MAX)]),
        highest: 0,
        taken: program_lines,
        searched: BTreeMap::new(),
    };
    let footprint = |id: TensorId| Footprint::new(graph[id].rows, graph[id].columns, chip.side);
    let narrow_bits = 8 * chip.operand_bytes() as u32;
    let placement = |id: TensorId, first: usize| {
        let (tensor, pitch) = (&graph[id], footprint(id).pitch);
        let skipped = tensor.rows.start + ((tensor.columns.start / chip.side) << pitch);
        let wide = chip.options.has_planes && tensor.format.bits > narrow_bits;
        Placement { line: first as i64 - skipped as i64, pitch, queued: false, wide }
    };

    let queue = Footprint::new(Span::fixed(chip.queue * SLOT_LINES), graph[graph.logits].rows, chip.side);
    if queue.pitch >= 1 << chip.pitch_bits() {
        refuse!("the queue is too long for an instruction to address: lower hardware.queue");
    }
    let mut map = MemoryMap {
        placements: vec![Placement::default(); graph.tensors.len()],
        queue: Placement { line: free.take(queue) as i64, pitch: queue.pitch, ..Placement::default() },
        lines: 0,
        temporary_lines: 0,
        has_narrow_planes: chip.has_narrow_planes(),
        positions_are_wide: graph[graph.logits].rows.end > 1 << (narrow_bits - 1),
        ids_are_wide: graph[graph.logits].columns.end > 1 << chip.operand_bits,
    };

    // The host reads the loss after the step.
    let is_temporary =
        |id: TensorId| matches!(graph[id].role, Role::Temporary | Role::Scores) && id != graph.loss;
    let mut permanent: Vec<TensorId> = graph.ids().filter(|&id| !is_temporary(id)).collect();
    permanent.retain(|&id| aliases.iter().all(|&(copy, _)| copy != id));
    // Tall matrices go first, so that short ones fill the gaps between their panels.
    permanent.sort_by_key(|&id| std::cmp::Reverse(footprint(id).rows));
    for id in permanent {
        map.placements[id.0] = match graph[id].role {
            Role::Input(input) => map.slot_line(slot_line_of(input)),
            _ => placement(id, free.take(footprint(id))),
        };
    }
    for &(copy, master) in aliases {
        map.placements[copy.0] = Placement { wide: false, ..map.placements[master.0] };
    }
    let permanent_lines = free.taken;

    let touched = |task: &Task| task.node.operands().map(|operand| operand.tensor).chain([task.node.out]);
    let mut last_use = vec![0; graph.tensors.len()];
    for (time, task) in tasks.iter().enumerate() {
        touched(task).for_each(|id| last_use[id.0] = time);
    }
    let mut first_lines: Vec<Option<usize>> = vec![None; graph.tensors.len()];
    for (time, task) in tasks.iter().enumerate() {
        let out = task.node.out;
        if is_temporary(out) && first_lines[out.0].is_none() {
            let first = free.take(footprint(out));
            (first_lines[out.0], map.placements[out.0]) = (Some(first), placement(out, first));
        }
        for id in touched(task).filter(|id| last_use[id.0] == time) {
            if let Some(first) = first_lines[id.0].take() {
                free.give_back(footprint(id), first);
            }
        }
    }
    map.lines = free.highest.next_multiple_of(chip.side);
    map.temporary_lines = map.lines - permanent_lines;
    Ok(map)
}

pub fn slot_line_of(input: Input) -> SlotLine {
    match input {
        Input::Tokens => SlotLine::Tokens,
        Input::Targets => SlotLine::Targets,
        Input::TargetWeights => SlotLine::TargetWeights,
        Input::Rate => SlotLine::Rate,
        Input::Decay | Input::Share => SlotLine::Decay,
    }
}
