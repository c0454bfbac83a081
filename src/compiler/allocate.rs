//! Gives each tensor its lines of memory. Temporaries share lines wherever their lifetimes allow.
//!
//! A *line* is the `side` elements that memory gives in one access. A *panel* is the lines that hold `side` columns
//! of a matrix, one line for each row. The *queue* holds the examples in the chip's memory, each in a *slot*. A
//! *task* is a node of the training step's graph, or a part of one, that is to become an instruction.

use std::ops::Range;

use anyhow::Result;

use super::{
    FurtherInput, Lowering, Section, Sizing, Task,
    free_lines::{Footprint, FreeLines},
    further_inputs, generation,
    rams::{self, Wish},
    slot_columns, slot_line_of,
};
use crate::{
    error::refuse,
    graph::{Role, Span, TensorId},
    isa::{FixedChip, Half, Placement, SLOT_LINES, SlotLine, line_ranges},
};

/// While RAMs may still grow, they are laid out this many lines apart, which is more than any of them can need.
const ROOM: usize = 1 << 40;

/// A RAM that is sized to the model gets at least this many squares. A square is `side` lines.
const FEWEST_SQUARES: usize = 4;

#[derive(Clone, Debug, Default)]
pub struct MemoryMap {
    /// The home of each tensor. A tensor that is never stored whole, such as attention scores that are recomputed in
    /// chunks, has a meaningless one.
    pub homes: Vec<Home>,
    /// The home of the queue, which starts with the first line of its first slot.
    pub queue: Home,
    /// The lines at the start of the memory that hold the program.
    pub program_lines: usize,
    /// The number of lines up to the last one in use.
    pub lines: usize,
    /// How many of `lines` hold no permanent tensor.
    pub temporary_lines: usize,
    /// The lines that each on-chip RAM needs for this map.
    pub rams: Vec<usize>,
    /// The lines of a slot whose numbers are wider than a multiplier's input. In a memory with a plane for each byte
    /// of an element, they take all the planes.
    pub wide_lines: Vec<SlotLine>,
}

/// Where a tensor lies.
#[derive(Clone, Copy, Debug, Default)]
pub struct Home {
    pub placement: Placement,
    /// One bit for each on-chip RAM that holds a part of the tensor.
    pub rams: u32,
    /// Whether the tensor is placed so that two of its squares can be read at once. A folded instruction, which uses
    /// two rows of multipliers as one long row, needs that.
    pub is_paired: bool,
}

impl MemoryMap {
    /// A line of the current example's slot.
    pub fn slot_line(&self, line: SlotLine) -> Placement {
        Placement {
            line: self.queue.placement.line + line as i64,
            queued: true,
            wide: self.wide_lines.contains(&line),
            ..self.queue.placement
        }
    }

    /// A further input in the current example's slot, on a chip whose lines have `side` elements.
    fn further_input(&self, input: &FurtherInput, side: usize) -> Placement {
        let queue = self.queue.placement;
        let offset = input.row + ((input.first_column / side) << queue.pitch);
        Placement { line: queue.line + offset as i64, queued: true, wide: false, ..queue }
    }
}

/// The lines that one tensor has been given.
#[derive(Clone, Copy)]
struct Site {
    first: usize,
    footprint: Footprint,
}

struct Sites {
    by_tensor: Vec<Option<Site>>,
    queue: Site,
    permanent_lines: usize,
}

impl Sites {
    fn spans(&self) -> impl Iterator<Item = Range<usize>> {
        self.by_tensor
            .iter()
            .flatten()
            .chain([&self.queue])
            .map(|site| site.first..site.footprint.end(site.first))
    }

    fn highest(&self) -> usize {
        self.spans().map(|span| span.end).max().unwrap_or(0)
    }

    /// Closes the gaps between RAMs that were laid out [`ROOM`] apart, and gives the size of each.
    fn close_up(&mut self, chip: &FixedChip) -> Vec<usize> {
        let mut sizes = vec![FEWEST_SQUARES * chip.side; chip.rams().len()];
        for span in self.spans() {
            let size = &mut sizes[span.start / ROOM];
            *size = (span.end % ROOM).next_multiple_of(2 * chip.side).max(*size);
        }
        for site in self.by_tensor.iter_mut().flatten().chain([&mut self.queue]) {
            site.first = site.first % ROOM + sizes[..site.first / ROOM].iter().sum::<usize>();
        }
        sizes
    }
}

/// Places every tensor, after the first `program_lines` lines.
pub fn allocate(
    tasks: &[Task],
    lowering: &Lowering,
    program_lines: usize,
    sizing: Sizing,
) -> Result<MemoryMap> {
    let graph = lowering.graph;
    let chip = lowering.chip;
    let wishes = rams::choose(tasks, lowering);
    let grows = sizing == Sizing::ToModel;
    let (starts, end) = match grows {
        true => ((0..chip.rams().len()).map(|ram| ram * ROOM).collect(), usize::MAX),
        false => (chip.ram_lines().map(|lines| lines.start).collect::<Vec<_>>(), chip.lines),
    };
    let mut sites = find_sites(tasks, lowering, &wishes, &starts, program_lines..end);
    if sites.highest() > end && !starts.is_empty() {
        // The tensors do not fit in the RAMs that they prefer. Packing them from the start needs fewer lines, and
        // only costs speed.
        sites = find_sites(tasks, lowering, &vec![Wish::default(); wishes.len()], &[], program_lines..end);
    }
    if sites.queue.footprint.pitch >= 1 << chip.pitch_bits() {
        refuse!("the queue is too long for an instruction to address: lower hardware.queue");
    }
    let rams = if grows { sites.close_up(chip) } else { chip.rams().to_vec() };

    let narrow_bits = 8 * chip.operand_bytes() as u32;
    let lines = if grows { rams.iter().sum() } else { sites.highest().next_multiple_of(chip.side) };
    let positions = graph.positions.end;
    let ids = graph.id_count;
    let wide_lines = [
        (SlotLine::Key, true),
        (SlotLine::Control, true),
        (SlotLine::LastPosition, positions > 1 << (narrow_bits - 1)),
        (SlotLine::Tokens, ids > 1 << chip.operand_bits),
        (SlotLine::Targets, ids > 1 << chip.operand_bits),
    ];
    let mut map = MemoryMap {
        homes: vec![Home::default(); graph.tensors.len()],
        queue: home(sites.queue, &rams),
        program_lines,
        lines,
        temporary_lines: lines - sites.permanent_lines,
        rams: rams.clone(),
        wide_lines: wide_lines
            .into_iter()
            .filter(|&(_, is_wide)| is_wide && chip.has_narrow_planes())
            .map(|(line, _)| line)
            .collect(),
    };
    let further = further_inputs(graph, chip.side);
    for id in graph.ids() {
        let tensor = &graph[id];
        let stored = lowering.stored_in(id);
        map.homes[id.0] = match (tensor.role, sites.by_tensor[stored.0]) {
            (Role::Input(input), _) => {
                let placement = match further.iter().find(|each| each.tensor == id) {
                    Some(further) => map.further_input(further, chip.side),
                    None => map.slot_line(slot_line_of(input)),
                };
                Home { placement, is_paired: false, ..map.queue }
            }
            (_, None) => continue,
            (_, Some(site)) => {
                let mut home = home(site, &rams);
                let skipped =
                    tensor.rows.start + ((tensor.columns.start / chip.side) << site.footprint.pitch);
                home.placement.line -= skipped as i64;
                home.placement.wide = chip.machine().has_planes() && tensor.format().bits > narrow_bits;
                if stored != id && chip.machine().packs() {
                    home.placement.half = Half::High;
                }
                home
            }
        };
    }
    Ok(map)
}

fn home(Site { first, footprint }: Site, ram_lines: &[usize]) -> Home {
    let Footprint { pitch, half, .. } = footprint;
    let holds_part =
        |(_, lines): &(usize, Range<usize>)| lines.start < footprint.end(first) && first < lines.end;
    let rams = line_ranges(ram_lines).enumerate().filter(holds_part).map(|(ram, _)| 1 << ram).sum();
    Home {
        placement: Placement { line: first as i64, pitch, half, ..Placement::default() },
        rams,
        is_paired: rams == 1 && first % paired_alignment(footprint) == 0,
    }
}

/// The alignment that a folded instruction's `b` needs. The instruction reads two squares at once, and the hardware
/// finds the second by setting one bit of the first one's line.
fn paired_alignment(footprint: Footprint) -> usize {
    2 << footprint.pitch
}

/// Each tensor goes into the first gap from the start of its preferred RAM on. If that would pass the memory's end,
/// it goes into the first gap in the whole memory. `starts` has each RAM's first line.
fn find_sites(
    tasks: &[Task],
    lowering: &Lowering,
    wishes: &[Wish],
    starts: &[usize],
    lines: Range<usize>,
) -> Sites {
    let graph = lowering.graph;
    let chip = lowering.chip;
    let mut free = FreeLines::from(lines.start, chip.machine().packs());
    let take = |free: &mut FreeLines, mut footprint: Footprint, wish: Wish, halves: &[Half]| {
        if wish.is_paired {
            footprint.alignment = paired_alignment(footprint);
        }
        let mut find = |lowest| {
            let site = |&half| {
                let footprint = Footprint { half, ..footprint };
                Site { first: free.find(footprint, lowest), footprint }
            };
            halves.iter().map(site).min_by_key(|site| site.first).expect("a tensor has a half, or both")
        };
        let wished = find(starts.get(wish.ram).copied().unwrap_or(0));
        let site = if wished.footprint.end(wished.first) <= lines.end { wished } else { find(0) };
        free.take(site.footprint, site.first);
        site
    };
    let footprint = |id: TensorId| Footprint::new(graph[id].rows, graph[id].columns, chip.side);
    let take_for = |free: &mut FreeLines, id: TensorId| {
        // The host reads and writes whole words, so only a tensor that the host never touches may take half of each
        // word.
        let is_private = matches!(graph[id].role, Role::Temporary | Role::Scores | Role::Step)
            && !graph.is_output(id)
            && id != graph.loss;
        let packs = chip.machine().packs() && is_private && graph[id].format().bits <= chip.half_bits();
        take(free, footprint(id), wishes[id.0], if packs { &[Half::Low, Half::High] } else { &[Half::Both] })
    };

    let is_input = |id: &TensorId| matches!(graph[*id].role, Role::Input(_));
    let columns = Span::fixed(slot_columns(graph, chip.side));
    let slots = Footprint::new(Span::fixed(chip.queue * SLOT_LINES), columns, chip.side);
    let queue_wish = graph.ids().find(is_input).map_or(Wish::default(), |id| wishes[id.0]);
    let queue = take(&mut free, slots, queue_wish, &[Half::Both]);
    let mut sites = Sites { by_tensor: vec![None; graph.tensors.len()], queue, permanent_lines: 0 };

    // The host reads the loss after the step, so its lines may not be reused.
    let is_temporary =
        |id: TensorId| matches!(graph[id].role, Role::Temporary | Role::Scores) && id != graph.loss;
    let mut permanent: Vec<TensorId> = graph
        .ids()
        .filter(|&id| !is_temporary(id) && !is_input(&id) && lowering.stored_in(id) == id)
        .collect();
    // Tall matrices go first, so that short ones fill the gaps between their panels.
    permanent.sort_by_key(|&id| std::cmp::Reverse(footprint(id).rows));
    for id in permanent {
        sites.by_tensor[id.0] = Some(take_for(&mut free, id));
    }
    let half_lines = |Site { footprint, .. }: &Site| {
        footprint.rows * footprint.panels * if footprint.half == Half::Both { 2 } else { 1 }
    };
    sites.permanent_lines =
        lines.start + sites.by_tensor.iter().flatten().chain([&queue]).map(half_lines).sum::<usize>() / 2;

    let mut born = vec![Vec::new(); tasks.len()];
    let mut dying = vec![Vec::new(); tasks.len()];
    for (id, first, last) in lifetimes(tasks, lowering).into_iter().filter(|&(id, ..)| is_temporary(id)) {
        born[first].push(id);
        dying[last].push(id);
    }
    for (born, dying) in born.into_iter().zip(dying) {
        for id in born {
            sites.by_tensor[id.0] = Some(take_for(&mut free, id));
        }
        for Site { first, footprint } in dying.into_iter().filter_map(|id| sites.by_tensor[id.0]) {
            free.give_back(footprint, first);
        }
    }
    sites
}

/// Each tensor that the tasks touch, with the indices of the first and the last task during which it needs its
/// lines.
fn lifetimes(tasks: &[Task], lowering: &Lowering) -> Vec<(TensorId, usize, usize)> {
    let mut lives: Vec<Option<(usize, usize)>> = vec![None; lowering.graph.tensors.len()];
    let mut needed = |id: TensorId, time: usize| {
        let (first, last) = lives[id.0].unwrap_or((time, time));
        lives[id.0] = Some((first.min(time), last.max(time)));
    };
    let is_forward = |task: &Task| task.section == Section::Forward;
    let forward_ends = [tasks.iter().position(is_forward), tasks.iter().rposition(is_forward)];
    for (time, task) in tasks.iter().enumerate() {
        task.node.tensors().for_each(|id| needed(id, time));
        for id in generation::kept(task, lowering.graph) {
            forward_ends.into_iter().flatten().for_each(|time| needed(id, time));
        }
    }
    // The host reads the outputs once the forward pass has ended.
    if let [_, Some(last_forward)] = forward_ends {
        lowering.graph.outputs.values().for_each(|&output| needed(output, last_forward));
    }
    lowering
        .graph
        .ids()
        .zip(lives)
        .filter_map(|(id, life)| life.map(|(first, last)| (id, first, last)))
        .collect()
}
