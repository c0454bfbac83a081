//! Cuts nodes into tiles whose operands fit the scratchpad. No result changes, since each sum is still taken whole.

use std::ops::Range;

use crate::{
    compiler::{CAPTURES, Footprint, Lowering, Orientation, Section, Task},
    graph::{Axis, Graph, Node, Operand, Role, Span, Sum, TensorId, Term},
    isa::{Capture, Chip, Instruction, SlotLine},
};

/// A part of a tensor: some rows of some panels.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Region {
    pub tensor: TensorId,
    pub rows: Range<usize>,
    pub panels: Range<usize>,
}

impl Region {
    fn of(tensor: TensorId, rows: Span, columns: Span, side: usize) -> Self {
        Self { tensor, rows: rows.start..rows.end, panels: columns.start / side..columns.end.div_ceil(side) }
    }

    pub fn whole(tensor: TensorId, graph: &Graph, side: usize) -> Self {
        Self::of(tensor, graph[tensor].rows, graph[tensor].columns, side)
    }

    /// What a node touches through one operand.
    pub fn touched(operand: Operand, node: &Node, graph: &Graph, side: usize) -> Self {
        let tensor = &graph[operand.tensor];
        let span = |axis: Option<Axis>, own: Span| {
            axis.filter(|_| own.end > 1).map_or(Span::ONE, |axis| node.span(axis))
        };
        Self::of(operand.tensor, span(operand.row, tensor.rows), span(operand.column, tensor.columns), side)
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        let meet = |one: &Range<usize>, other: &Range<usize>| one.start < other.end && other.start < one.end;
        self.tensor == other.tensor && meet(&self.rows, &other.rows) && meet(&self.panels, &other.panels)
    }

    pub fn contains(&self, other: &Self) -> bool {
        let holds =
            |one: &Range<usize>, other: &Range<usize>| one.start <= other.start && other.end <= one.end;
        self.tensor == other.tensor && holds(&self.rows, &other.rows) && holds(&self.panels, &other.panels)
    }

    /// Its lines in the scratchpad, from the start of the square with its first row.
    pub fn footprint(&self, graph: &Graph, side: usize) -> Footprint {
        let rows = Span { start: self.rows.start / side * side, ..Span::fixed(self.rows.end) };
        let footprint = Footprint::new(rows, Span::fixed(self.panels.len() * side), side);
        // A vector's panels need no squares between them.
        let is_vector = graph[self.tensor].rows.end == 1 && self.rows.end == 1;
        Footprint {
            pitch: if is_vector { 0 } else { footprint.pitch },
            alignment: if is_vector { 1 } else { side },
            ..footprint
        }
    }
}

#[allow(clippy::large_enum_variant, reason = "nearly all work is a node")]
pub enum Work {
    Node {
        task: Task,
        plan: (Orientation, Instruction),
    },
    Capture(Capture, SlotLine),
    /// Captures one position's token, by which a transfer then brings that row of `table` into a row of `task`'s result.
    Token {
        task: Task,
        table: TensorId,
        position: usize,
    },
}

pub struct Tile {
    pub section: Section,
    pub work: Work,
}

impl Tile {
    pub fn task(&self) -> Option<&Task> {
        match &self.work {
            Work::Node { task, .. } | Work::Token { task, .. } => Some(task),
            Work::Capture(..) => None,
        }
    }
}

pub struct Tiles {
    pub all: Vec<Tile>,
    /// The most lines that a temporary may take, and any other tensor, which is seldom read twice in a row.
    large: usize,
    small: usize,
}

impl Tiles {
    fn limit(&self, id: TensorId, section: Section, graph: &Graph) -> usize {
        match graph[id].role {
            // An optimizer has many operands, and needs room for those of the next tile too.
            _ if section == Section::Epilogue => self.small / 2,
            Role::Temporary | Role::Scores => self.large,
            _ => self.small / 3,
        }
    }

    /// What to bring for a region: all of its tensor, if that is small enough.
    pub fn window(&self, region: &Region, section: Section, graph: &Graph, side: usize) -> Region {
        let whole = Region::whole(region.tensor, graph, side);
        let fits = whole.footprint(graph, side).end(0) <= self.limit(region.tensor, section, graph);
        if fits { whole } else { region.clone() }
    }
}

fn small_limit(chip: &Chip) -> usize {
    chip.rams()[0] / 3
}

const GATHERED: &str = ".gathered";

/// An embedding table of which not even a panel fits is never brought whole. Its rows are gathered one by one.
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
            (rows.name, rows.format) = (rows.name + GATHERED, graph[sum.b.tensor].format);
            graph.tensors.push(rows);
            let rows = TensorId(graph.tensors.len() - 1);
            prepared.push(Task { node: Node { out: rows, addend: None, ..task.node.clone() }, ..task });
            task.node.sum = Some(Sum { b: rows.each(), ..sum });
        }
        prepared.push(task);
    }
    prepared
}

/// The size of a tile along the rows, the columns and the depth.
type Steps = [usize; 3];
const AXES: [Axis; 3] = [Axis::Row, Axis::Column, Axis::Depth];

/// `large` is the most lines that one operand may take.
pub fn cut(tasks: &[Task], lowering: &Lowering, large: usize) -> Tiles {
    let (graph, chip) = (lowering.graph, lowering.chip);
    let mut tiles = Tiles { all: Vec::new(), large, small: small_limit(chip).min(large) };
    let capture = |(register, line)| Tile { section: Section::Forward, work: Work::Capture(register, line) };
    let mut has_captured = false;
    // Element-wise nodes of one shape, such as an optimizer's, all do one tile before any does the next.
    for group in tasks.chunk_by(|one, other| go_together(one, other, graph)) {
        let Task { node, section, .. } = &group[0];
        if *section == Section::Forward && !std::mem::replace(&mut has_captured, true) {
            tiles.all.extend(CAPTURES.map(capture));
        }
        if let Some(sum) = node.sum.filter(|_| graph[node.out].name.ends_with(GATHERED)) {
            for start in node.columns.indices(0).step_by(tiles.small / chip.side * chip.side) {
                let columns = Span {
                    start,
                    ..Span::fixed(node.columns.end.min(start + tiles.small / chip.side * chip.side))
                };
                tiles.all.extend((0..node.rows.end).map(|position| {
                    let rows = Span { start: position, end: position + 1, ..node.rows };
                    let task = Task { node: Node { rows, columns, ..node.clone() }, ..group[0] };
                    Tile { section: *section, work: Work::Token { task, table: sum.b.tensor, position } }
                }));
            }
            tiles.all.push(capture((Capture::Key, SlotLine::Key)));
            continue;
        }
        let shrink = |steps, task| fitting_steps(task, steps, &tiles, lowering);
        let steps = group.iter().fold(AXES.map(|axis| node.span(axis).end), shrink);
        let parts = match steps[2] < node.span(Axis::Depth).end {
            false => in_tiles(group, steps, lowering),
            true => in_depth(&group[0], steps[2], lowering),
        };
        tiles.all.extend(parts.into_iter().map(|work| Tile { section: *section, work }));
    }
    tiles
}

fn go_together(one: &Task, other: &Task, graph: &Graph) -> bool {
    let is_element_wise = |node: &Node| {
        let is_local =
            |operand: Operand| operand == operand.tensor.each() || graph[operand.tensor].len() == 1;
        node.causal.is_none() && node.span(Axis::Depth) == Span::ONE && node.operands().all(is_local)
    };
    let shape = |task: &Task| (task.section, task.node.rows, task.node.columns);
    shape(one) == shape(other) && is_element_wise(&one.node) && is_element_wise(&other.node)
}

/// `steps`, halved until every operand fits. The depth is cut only if nothing else helps.
fn fitting_steps(task: &Task, mut steps: Steps, tiles: &Tiles, lowering: &Lowering) -> Steps {
    let (node, graph, side) = (&task.node, lowering.graph, lowering.chip.side);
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
        steps = [side, side, steps[2]];
        while count(steps, Axis::Depth) > side
            && node.operands().any(|operand| lines(steps, operand) > tiles.small)
        {
            halve(&mut steps, Axis::Depth);
        }
    }
    steps
}

/// The parts of a span between multiples of `step`.
fn pieces(span: Span, step: usize) -> impl Iterator<Item = Span> + Clone {
    let piece =
        move |start: usize| Span { start: start.max(span.start), end: span.end.min(start + step), ..span };
    (span.start / step * step..span.end).step_by(step).map(piece)
}

/// The part of a node with these spans, unless the causal mask hides all of it.
fn part(node: &Node, [rows, columns, depth]: [Span; 3]) -> Option<Node> {
    let mut part = Node { rows, columns, sum: node.sum.map(|sum| Sum { depth, ..sum }), ..node.clone() };
    if let Some(causal) = node.causal {
        let last_query = part.span(causal.query).end;
        let keys = match causal.key {
            _ if part.span(causal.key).start >= last_query => return None,
            _ if [causal.key, causal.query].contains(&Axis::Depth) => return Some(part),
            Axis::Row => &mut part.rows,
            _ => &mut part.columns,
        };
        keys.end = keys.end.min(last_query);
    }
    Some(part)
}

fn in_tiles(group: &[Task], steps: Steps, lowering: &Lowering) -> Vec<Work> {
    let node = &group[0].node;
    let [rows, columns] =
        [Axis::Row, Axis::Column].map(|axis| Vec::from_iter(pieces(node.span(axis), steps[axis as usize])));
    // What follows the inner axis alone is brought again for each turn of the outer one.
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
        Some(Work::Node { plan: lowering.plan(&node), task: Task { node, ..*task } })
    };
    order.into_iter().flat_map(|place| group.iter().filter_map(move |task| work(task, place))).collect()
}

/// One block of results at a time, whose sums stay in the array from each piece of the depth to the next.
fn in_depth(task: &Task, step: usize, lowering: &Lowering) -> Vec<Work> {
    let (node, graph, chip) = (&task.node, lowering.graph, lowering.chip);
    let (way, loops) = lowering.plan_with(node, |_, loops| !loops.lookup);
    let [row_axis, lane_axis] = way.axes();
    // So that no block lies in two squares.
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
                let loops = Instruction {
                    continues: number > 0,
                    pauses: number < last,
                    ..way.loops(&node, graph, chip)
                };
                Work::Node { task: Task { node, ..*task }, plan: (way, loops) }
            }));
        }
    }
    works
}
