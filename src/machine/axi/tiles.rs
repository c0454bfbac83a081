//! Cuts nodes into tiles whose operands fit the scratchpad. No result changes, since each sum is still exact and
//! is rounded once.
//!
//! The *scratchpad* is the chip's own RAM. A *tile* is the part of a graph node that one instruction computes. A *task*
//! is a graph node, or a part of one, with the section of the program that it runs in. A node's *depth* is the axis
//! that it sums over. A *line* is the `side` elements that memory gives in one access, and a *square* is `side`
//! consecutive lines. A *panel* is the lines that hold `side` columns of a matrix, one line for each row. A *slot* is
//! one example's place in the queue of examples in memory.

use super::region::Region;
use crate::{
    compiler::{CAPTURES, Lowering, Orientation, Section, Task},
    graph::{Axis, Graph, Node, Operand, Role, Span, Sum, TensorId, Term},
    isa::{Capture, Chip, Compute, Extension, SlotLine, TileFields},
};

#[allow(clippy::large_enum_variant, reason = "nearly all work is a node")]
pub enum TileWork {
    /// A part of a node, and how it lies on the array.
    Node { task: Task, plan: (Orientation, Compute) },
    /// Copies one line's number from the example's slot into a register of the sequencer.
    Capture(Capture, SlotLine),
    /// Captures one position's token. A transfer then loads the token's row of `table` into that position's row of
    /// the task's result.
    Token { task: Task, table: TensorId, position: usize },
}

pub struct Tile {
    pub section: Section,
    pub work: TileWork,
}

impl Tile {
    pub fn task(&self) -> Option<&Task> {
        match &self.work {
            TileWork::Node { task, .. } | TileWork::Token { task, .. } => Some(task),
            TileWork::Capture(..) => None,
        }
    }
}

pub struct Tiles {
    pub all: Vec<Tile>,
    /// The most lines that a temporary may take. No operand may take more.
    large: usize,
    /// The lines of which other operands should take only a share. A weight is seldom read twice in a row, so
    /// keeping much of it would gain little.
    small: usize,
}

/// Three operands of this share of a RAM fit it together.
const SMALL_OPERANDS_A_RAM: usize = 3;
/// An optimizer's operand takes up to this share of [`Tiles::small`]. An optimizer has many operands, and needs room
/// for those of the next tile too.
const OPTIMIZER_SHARES: usize = 2;
/// Outside the optimizer, a weight takes up to this share of `small`, so that its next parts can be loaded ahead.
const WEIGHT_SHARES: usize = 3;

impl Tiles {
    /// The lines that a tensor's part of a tile should not exceed.
    fn limit(&self, id: TensorId, section: Section, graph: &Graph) -> usize {
        match graph[id].role {
            _ if section == Section::Epilogue => self.small / OPTIMIZER_SHARES,
            Role::Temporary | Role::Scores => self.large,
            _ => self.small / WEIGHT_SHARES,
        }
    }

    /// The region to keep in the scratchpad when a tile needs `region`: the whole tensor, if that is small enough.
    pub fn region_to_bring(&self, region: &Region, section: Section, graph: &Graph, side: usize) -> Region {
        let whole = Region::whole(region.tensor, graph, side);
        let fits = whole.footprint(graph, side).end(0) <= self.limit(region.tensor, section, graph);
        if fits { whole } else { region.clone() }
    }
}

fn small_limit(chip: &Chip) -> usize {
    chip.rams()[0] / SMALL_OPERANDS_A_RAM
}

/// Ends the name of a tensor that holds the rows of an embedding table for the tokens of one example.
const GATHERED: &str = ".gathered";

/// Adds a task before each lookup in an embedding table of which not even one panel fits the scratchpad. The new
/// task gathers the row of each token by a transfer of its own, and the lookup then reads those rows.
pub fn gather_large_tables(tasks: Vec<Task>, graph: &mut Graph, chip: &Chip) -> Vec<Task> {
    let mut prepared = Vec::new();
    for mut task in tasks {
        let is_large_lookup = |sum: &Sum| {
            sum.term == Term::OneHot(Axis::Depth)
                && sum.b == sum.b.tensor.at(Axis::Depth, Axis::Column)
                && sum.depth.end > small_limit(chip)
        };
        if let Some(sum) = task.node.sum.filter(is_large_lookup) {
            let mut rows = graph[task.node.out].clone();
            rows.name += GATHERED;
            rows.encoding = graph[sum.b.tensor].format().into();
            graph.tensors.push(rows);
            let rows = TensorId(graph.tensors.len() - 1);
            prepared.push(Task { node: Node { out: rows, addend: None, ..task.node.clone() }, ..task });
            task.node.sum = Some(Sum { b: rows.each(), ..sum });
        }
        prepared.push(task);
    }
    prepared
}

/// The size of a tile along each of [`AXES`].
type Steps = [usize; 3];
const AXES: [Axis; 3] = [Axis::Row, Axis::Column, Axis::Depth];

/// `large` is the most lines that one operand may take.
pub fn cut(tasks: &[Task], lowering: &Lowering, large: usize) -> Tiles {
    let Lowering { graph, chip, .. } = *lowering;
    let mut tiles = Tiles { all: Vec::new(), large, small: small_limit(chip).min(large) };
    let capture =
        |(register, line)| Tile { section: Section::Forward, work: TileWork::Capture(register, line) };
    let mut has_captured = false;
    // Element-wise nodes of one shape, such as an optimizer's, all compute one tile before any computes the next.
    // Their temporaries then never leave the scratchpad.
    for group in tasks.chunk_by(|one, other| go_together(one, other, graph)) {
        let Task { node, section, .. } = &group[0];
        if *section == Section::Forward && !std::mem::replace(&mut has_captured, true) {
            tiles.all.extend(CAPTURES.map(capture));
        }
        if let Some(sum) = node.sum.filter(|_| graph[node.out].name.ends_with(GATHERED)) {
            // Each panel of the gathered rows takes at least a square of lines.
            let columns_at_once = tiles.small / chip.side * chip.side;
            for start in node.columns.indices(0).step_by(columns_at_once) {
                let columns = Span { start, ..Span::fixed(node.columns.end.min(start + columns_at_once)) };
                tiles.all.extend((0..node.rows.end).map(|position| {
                    let rows = Span { start: position, end: position + 1, ..node.rows };
                    let task = Task { node: Node { rows, columns, ..node.clone() }, ..group[0] };
                    Tile { section: *section, work: TileWork::Token { task, table: sum.b.tensor, position } }
                }));
            }
            // The tokens have passed through the register of the rounding noise's key, so that key is captured again.
            tiles.all.push(capture((Capture::Key, SlotLine::Key)));
            continue;
        }
        let shrink = |steps, task| fitting_steps(task, steps, &tiles, lowering);
        let steps = group.iter().fold(AXES.map(|axis| node.span(axis).end), shrink);
        let parts = match steps[Axis::Depth as usize] < node.span(Axis::Depth).end {
            false => in_tiles(group, steps, lowering),
            true => in_depth(&group[0], steps[Axis::Depth as usize], lowering),
        };
        tiles.all.extend(parts.into_iter().map(|work| Tile { section: *section, work }));
    }
    tiles
}

/// Whether both tasks are element-wise and have the same shape.
fn go_together(one: &Task, other: &Task, graph: &Graph) -> bool {
    let is_element_wise = |node: &Node| {
        let is_local =
            |operand: Operand| operand == operand.tensor.each() || graph[operand.tensor].len() == 1;
        node.causal.is_none() && node.span(Axis::Depth) == Span::ONE && node.operands().all(is_local)
    };
    let shape = |task: &Task| (task.section, task.node.rows, task.node.columns);
    shape(one) == shape(other) && is_element_wise(&one.node) && is_element_wise(&other.node)
}

/// Halves `steps` until every operand of a task fits. It cuts the depth only if nothing else helps.
fn fitting_steps(task: &Task, mut steps: Steps, tiles: &Tiles, lowering: &Lowering) -> Steps {
    let node = &task.node;
    let graph = lowering.graph;
    let side = lowering.chip.side;
    // How many indices the largest tile has along an axis.
    let count = |steps: Steps, axis: Axis| {
        let span = node.span(axis);
        steps[axis as usize].min(span.end - span.start / side * side)
    };
    let lines = |steps: Steps, operand: Operand| {
        let [rows, columns] =
            [operand.row, operand.column].map(|axis| Span::fixed(axis.map_or(1, |axis| count(steps, axis))));
        let rows = if graph[operand.tensor].rows.end == 1 { Span::ONE } else { rows };
        Region::of(operand.tensor, rows, columns, side).footprint(graph, side).end(0)
    };
    let halve = |steps: &mut Steps, axis: Axis| {
        steps[axis as usize] = count(*steps, axis).div_ceil(2).next_multiple_of(side)
    };
    for operand in node.operands().chain([node.out.each()]) {
        while lines(steps, operand) > tiles.limit(operand.tensor, task.section, graph) {
            let axes = [Axis::Column, Axis::Row]
                .into_iter()
                .filter(|&axis| operand.follows(axis) && count(steps, axis) > side);
            match axes.max_by_key(|&axis| count(steps, axis)) {
                Some(axis) => halve(&mut steps, axis),
                None => break,
            }
        }
    }
    if node.operands().any(|operand| lines(steps, operand) > tiles.large) {
        steps = [side, side, steps[Axis::Depth as usize]];
        while count(steps, Axis::Depth) > side
            && node.operands().any(|operand| lines(steps, operand) > tiles.small)
        {
            halve(&mut steps, Axis::Depth);
        }
    }
    steps
}

/// The parts of a span, cut at each multiple of `step`.
fn pieces(span: Span, step: usize) -> impl Iterator<Item = Span> + Clone {
    let piece =
        move |start: usize| Span { start: start.max(span.start), end: span.end.min(start + step), ..span };
    (span.start / step * step..span.end).step_by(step).map(piece)
}

/// The part of a node with these spans, unless the causal mask hides all of it.
fn part(node: &Node, [rows, columns, depth]: [Span; 3]) -> Option<Node> {
    let mut part = Node { rows, columns, sum: node.sum.map(|sum| Sum { depth, ..sum }), ..node.clone() };
    if let Some(causal) = node.causal {
        // No query of this part sees a key from here on.
        let queries_end = part.span(causal.query).end;
        let keys = match causal.key {
            _ if part.span(causal.key).start >= queries_end => return None,
            _ if [causal.key, causal.query].contains(&Axis::Depth) => return Some(part),
            Axis::Row => &mut part.rows,
            _ => &mut part.columns,
        };
        keys.end = keys.end.min(queries_end);
    }
    Some(part)
}

/// Cuts the rows and the columns of a group of tasks. All of the tasks compute each tile in turn.
fn in_tiles(group: &[Task], steps: Steps, lowering: &Lowering) -> Vec<TileWork> {
    let node = &group[0].node;
    let [rows, columns] =
        [Axis::Row, Axis::Column].map(|axis| Vec::from_iter(pieces(node.span(axis), steps[axis as usize])));
    // An operand that does not follow the outer axis is loaded again for each turn of that axis. This counts its
    // elements, so that the axis that costs fewer can be the outer one.
    let repeated = |outer: Axis, turns: usize| -> usize {
        let others = node.operands().filter(|operand| !operand.follows(outer));
        others.map(|operand| lowering.graph[operand.tensor].len() * turns).sum()
    };
    let mut order =
        Vec::from_iter((0..rows.len()).flat_map(|row| (0..columns.len()).map(move |column| (row, column))));
    if repeated(Axis::Column, columns.len()) < repeated(Axis::Row, rows.len()) {
        order.sort_by_key(|&(row, column)| (column, row));
    }
    let work = |task: &Task, (row, column): (usize, usize)| {
        let node = part(&task.node, [rows[row], columns[column], task.node.span(Axis::Depth)])?;
        Some(TileWork::Node { plan: lowering.plan(&node), task: Task { node, ..*task } })
    };
    order.into_iter().flat_map(|place| group.iter().filter_map(move |task| work(task, place))).collect()
}

/// Cuts the depth of a task at each multiple of `step`. Each tile is then one set of sums, which stay in the array
/// from one piece of the depth to the next.
fn in_depth(task: &Task, step: usize, lowering: &Lowering) -> Vec<TileWork> {
    let node = &task.node;
    let Lowering { graph, chip, .. } = *lowering;
    let (orientation, loops) = lowering.plan_with(node, |_, loops| !loops.lookup);
    let [row_axis, lane_axis] = orientation.axes();
    // With a power of two of rows, no set of sums lies in two squares of memory.
    let rows_at_once = 1 << loops.rows_at_once(chip).ilog2();
    let mut works = Vec::new();
    for lanes in pieces(node.span(lane_axis), chip.lanes) {
        for rows in pieces(node.span(row_axis), rows_at_once) {
            let [rows, columns] = if row_axis == Axis::Row { [rows, lanes] } else { [lanes, rows] };
            let parts = Vec::from_iter(
                pieces(node.span(Axis::Depth), step).filter_map(|depth| part(node, [rows, columns, depth])),
            );
            let last = parts.len().saturating_sub(1);
            works.extend(parts.into_iter().enumerate().map(|(number, mut node)| {
                node.addend = node.addend.filter(|_| number == last);
                let fields =
                    TileFields { continues: number > 0, pauses: number < last, ..TileFields::default() };
                let loops =
                    Compute { extension: Extension::Tile(fields), ..orientation.loops(&node, graph, chip) };
                TileWork::Node { task: Task { node, ..*task }, plan: (orientation, loops) }
            }));
        }
    }
    works
}
