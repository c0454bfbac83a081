//! Runs a program on stamps in place of numbers, to check that every read finds the value that the graph means.
//!
//! Each line of each tensor has a stamp for its newest value. A write makes a new stamp, and stores it both for the
//! tensor and in the shadow memory. A read must find the tensor's stamp at the address that the instruction gives.
//! Examples have the full length, because a shorter example touches only a part of the same lines.
//!
//! A *stamp* is a serial number that stands for a value, and the *shadow memory* has stamps where the chip's memory
//! has numbers. A *line* is the `side` elements that memory gives in one access. A *panel* is the lines that hold
//! `side` columns of a matrix, one line for each row. The *queue* holds the examples in the chip's memory, each in a
//! *slot*. An instruction's *ports* are its two factors `a` and `b`, the addend that is added to their sum, and the
//! result.

mod host;

use std::{collections::HashSet, ops::Range};

use super::{
    Rule, Violation,
    addresses::{TouchedLine, column_mask, line_of},
    loops::{Loops, for_newest_position, read_ports, token_count},
    order::TensorAccess,
    shadow::{HalfLine, PARTS, ShadowMemory, Stamp, UNWRITTEN, half_lines},
    trace::Execution,
};
use crate::{
    compiler::{FixedProgram, slot_columns},
    graph::{Graph, Node, Role, TensorId},
    isa::{Compute, Operand, Placement, Port, SLOT_LINES, SlotLine},
};

/// The newest values of one tensor, or of the queue. Both vectors have an entry for each row of each panel.
#[derive(Clone)]
struct TensorLines {
    rows: usize,
    panels: usize,
    stamps: Vec<Stamp>,
    /// A bit for each column of the line that has no value: it was not written yet, or was overwritten.
    missing_columns: Vec<u64>,
}

impl TensorLines {
    fn new(rows: usize, columns: usize, side: usize) -> Self {
        let panels = columns.div_ceil(side);
        Self { rows, panels, stamps: vec![UNWRITTEN; rows * panels], missing_columns: vec![0; rows * panels] }
    }

    fn index(&self, row: usize, panel: usize) -> Option<usize> {
        (row < self.rows && panel < self.panels).then_some(panel * self.rows + row)
    }
}

/// An instruction that computes, as it runs on one example.
struct Computation {
    instruction: Compute,
    loops: Loops,
    slot: usize,
}

pub struct MemoryContents<'a> {
    program: &'a FixedProgram,
    graph: &'a Graph,
    memory: ShadowMemory,
    /// By tensor, with the queue last. The graph's inputs are rows of the queue.
    tensors: Vec<TensorLines>,
    last_stamp: Stamp,
    /// Every stamp up to this one was made before the current example.
    last_stamp_before_example: Stamp,
    /// Each node that would copy a weight at the start of a step but has no instruction, as the copy and the master
    /// weight that it comes from.
    omitted_copies: Vec<(TensorId, TensorId)>,
    /// The lines of each on-chip RAM.
    rams: Vec<Range<i64>>,
}

impl<'a> MemoryContents<'a> {
    /// The state after the host has loaded the weights and the constants, and has filled the whole queue.
    pub fn after_loading(program: &'a FixedProgram, graph: &'a Graph) -> Result<Self, Violation> {
        let chip = &program.chip;
        let shapes = graph.tensors.iter().map(|tensor| (tensor.rows.end, tensor.columns.end));
        let shapes = shapes.chain([(chip.queue * SLOT_LINES, slot_columns(graph, chip.side))]);
        let sources = program.entries.iter().filter_map(|entry| entry.source);
        let computed: HashSet<TensorId> = sources.map(|source| source.node(graph).out).collect();
        let omitted =
            graph.prologue.iter().filter(|node| node.sum.is_none() && !computed.contains(&node.out));
        let mut contents = Self {
            program,
            graph,
            memory: ShadowMemory::new(program),
            tensors: shapes.map(|(rows, columns)| TensorLines::new(rows, columns, chip.side)).collect(),
            last_stamp: UNWRITTEN,
            last_stamp_before_example: UNWRITTEN,
            omitted_copies: omitted
                .filter_map(|node| Some((node.out, node.addend?.operand().tensor)))
                .collect(),
            rams: chip.ram_lines().map(|lines| lines.start as i64..lines.end as i64).collect(),
        };
        contents.load()?;
        Ok(contents)
    }

    /// A weight with no copy is read from its master. It must then be the master's value at the start of the step.
    pub fn start_step(&mut self) {
        for &(copy, master) in &self.omitted_copies {
            self.tensors[copy.0] = self.tensors[master.0].clone();
        }
    }

    pub fn end_example(&mut self) {
        self.last_stamp_before_example = self.last_stamp;
    }

    /// Runs one instruction, and gives the parts of the graph's tensors that it read and wrote.
    pub fn execute(&mut self, execution: Execution) -> Result<Vec<TensorAccess>, Violation> {
        let entry = &self.program.entries[execution.position];
        let length = self.graph.positions.end;
        let Some(mut instruction) = entry.instruction.compute().copied() else { return Ok(Vec::new()) };
        if execution.is_newest_only {
            instruction = for_newest_position(instruction, length);
        }
        let loops =
            Loops::new(&instruction, length).with_any_token(&instruction, token_count(entry, self.graph));
        let computation = Computation { instruction, loops, slot: execution.slot };
        let Some(source) = entry.source else { return self.capture(&computation).map(|()| Vec::new()) };
        let node = source.node(self.graph);

        // In a forward pass for the newest position alone, recomputed attention scores still run for all positions.
        // Their results for the earlier positions are never used, so the values that they read for those need not
        // exist.
        let is_over_queries = instruction.rows.over_queries || instruction.lanes.over_queries;
        let checks_reads = is_over_queries || !execution.is_newest_only;
        let reads = if checks_reads { self.match_reads(&computation, node)? } else { Vec::new() };
        let mut ports = reads.clone();
        self.write(&computation, node.out)?;
        ports.push((Port::Out, node.out));
        // Results are written while operands are still being read, so the write must leave the operands in place.
        for &(port, tensor) in &reads {
            if self.may_overwrite(&computation, port) {
                self.read(&computation, port, tensor)?;
            }
        }
        let access = |(port, tensor)| TensorAccess {
            tensor,
            elements: computation.loops.reach(instruction.operand(port)),
            is_write: port == Port::Out,
        };
        Ok(ports.into_iter().map(access).collect())
    }

    /// Checks each port's read, and gives the tensor that each port reads. A compiler may exchange `a` and `b`.
    fn match_reads(
        &mut self,
        computation: &Computation,
        node: &Node,
    ) -> Result<Vec<(Port, TensorId)>, Violation> {
        let mut reads = Vec::new();
        if let Some(sum) = node.sum {
            let straight = [(Port::A, sum.a.tensor), (Port::B, sum.b.tensor)];
            let exchanged = [(Port::A, sum.b.tensor), (Port::B, sum.a.tensor)];
            let mut failures = |ports: [(Port, TensorId); 2]| {
                Vec::from_iter(
                    ports.into_iter().filter_map(|(port, tensor)| self.read(computation, port, tensor).err()),
                )
            };
            let straight_failures = failures(straight);
            if straight_failures.is_empty() {
                reads.extend(straight);
            } else {
                let exchanged_failures = failures(exchanged);
                // The pairing with fewer failures is the one that the compiler meant.
                let fewer = std::cmp::min_by_key(straight_failures, exchanged_failures, Vec::len);
                fewer.into_iter().next().map_or(Ok(()), Err)?;
                reads.extend(exchanged);
            }
        }
        if let Some(addend) = node.addend {
            self.read(computation, Port::Addend, addend.operand().tensor)?;
            reads.push((Port::Addend, addend.operand().tensor));
        }
        if !read_ports(&computation.instruction).eq(reads.iter().map(|&(port, _)| port)) {
            return Err(Violation::new(
                Rule::Contents,
                "does not read the operands that its node has".into(),
            ));
        }
        Ok(reads)
    }

    /// Checks that `port` finds the newest values of `id`.
    fn read(&mut self, computation: &Computation, port: Port, id: TensorId) -> Result<(), Violation> {
        let operand = computation.instruction.operand(port);
        for touched in self.touched_lines(computation, operand) {
            self.check_ram(touched.line, operand.rams)?;
            let (tensor, row, panel) = match self.graph[id].role {
                Role::Input(_) => {
                    let queue = self.queue_placement();
                    let offset = (self.program.placement(id).line - queue.line) as usize;
                    let row = computation.slot * SLOT_LINES + offset % (1 << queue.pitch);
                    (self.queue(), row, touched.panel + (offset >> queue.pitch))
                }
                _ => (id.0, touched.row, touched.panel),
            };
            let parts = half_lines(touched.line, operand.placement.half);
            self.expect(tensor, &TouchedLine { row, panel, ..touched }, parts)?;
        }
        Ok(())
    }

    fn write(&mut self, computation: &Computation, id: TensorId) -> Result<(), Violation> {
        let operand = computation.instruction.operand(Port::Out);
        for TouchedLine { row, panel, columns, line } in self.touched_lines(computation, operand) {
            self.check_ram(line, operand.rams)?;
            let index = self.index(id.0, row, panel)?;
            let parts = half_lines(line, operand.placement.half);
            let old_stamp = self.tensors[id.0].stamps[index];
            // Scores that are computed again in the same example have the same value, and both copies are good.
            let is_recomputed =
                self.graph[id].role == Role::Scores && old_stamp > self.last_stamp_before_example;
            let stamp = if is_recomputed { old_stamp } else { self.new_stamp() };
            // The columns that this write leaves alone keep their values only if the line held the newest ones.
            let was_in_place =
                is_recomputed || old_stamp != UNWRITTEN && self.memory.intruder(parts, old_stamp)?.is_none();
            let tensor = &mut self.tensors[id.0];
            tensor.stamps[index] = stamp;
            let was_missing = if was_in_place { tensor.missing_columns[index] } else { u64::MAX };
            tensor.missing_columns[index] = was_missing & !columns;
            self.memory.store(parts, stamp)?;
        }
        Ok(())
    }

    /// Whether a result might land on an element that `port` has yet to read.
    fn may_overwrite(&self, computation: &Computation, port: Port) -> bool {
        let addressing = |port| {
            let operand = computation.instruction.operand(port);
            (operand.placement.line, operand.placement.pitch, operand.row, operand.column)
        };
        // An update in place reads each element for the one result that replaces it.
        if addressing(port) == addressing(Port::Out) {
            return false;
        }
        let span = |port| {
            let operand = computation.instruction.operand(port);
            let elements = computation.loops.reach(operand);
            let side = self.program.chip.side;
            let line = |row, column: usize| line_of(operand.placement, computation.slot, row, column / side);
            line(elements.rows.start, elements.columns.start)
                ..=line(elements.rows.end - 1, elements.columns.end - 1)
        };
        let written = span(Port::Out);
        let read = span(port);
        written.start() <= read.end() && read.start() <= written.end()
    }

    /// A capture copies a number of the current slot onto itself, so that a register of the chip can take it on the
    /// way.
    fn capture(&mut self, computation: &Computation) -> Result<(), Violation> {
        for port in [Port::Addend, Port::Out] {
            let operand = computation.instruction.operand(port);
            for touched in self.touched_lines(computation, operand) {
                self.check_ram(touched.line, operand.rams)?;
                let first = self.index(self.queue(), computation.slot * SLOT_LINES, touched.panel)?;
                let slot_stamps = &self.tensors[self.queue()].stamps[first..first + SLOT_LINES];
                let [top, _] = half_lines(touched.line, operand.placement.half);
                let found = *self.memory.at(top.expect("every value has top bits"))?;
                if !slot_stamps.contains(&found) {
                    let message = format!("captures line {} in place of the current slot", touched.line);
                    return Err(Violation { rule: Rule::Contents, message, found: Some(found) });
                }
            }
        }
        Ok(())
    }

    fn touched_lines<'c>(
        &self,
        computation: &'c Computation,
        operand: &'c Operand,
    ) -> impl Iterator<Item = TouchedLine> + use<'c> {
        let side = self.program.chip.side;
        let loops = &computation.loops;
        let instruction = &computation.instruction;
        let slot = computation.slot;
        loops.along(operand.row).flat_map(move |row| {
            let columns = loops.unmasked_columns(instruction, operand, row);
            (columns.start / side..columns.end.div_ceil(side)).map(move |panel| TouchedLine {
                row,
                panel,
                columns: column_mask(columns.clone(), panel, side),
                line: line_of(operand.placement, slot, row, panel),
            })
        })
    }

    /// Checks that `parts` hold the newest value of one line of a tensor.
    fn expect(
        &mut self,
        tensor: usize,
        touched: &TouchedLine,
        parts: [Option<HalfLine>; 2],
    ) -> Result<(), Violation> {
        let &TouchedLine { row, panel, columns, line } = touched;
        let index = self.index(tensor, row, panel)?;
        let stamp = self.tensors[tensor].stamps[index];
        let found = self.memory.intruder(parts, stamp)?.filter(|_| stamp != UNWRITTEN);
        let problem = match found {
            _ if stamp == UNWRITTEN => "before any instruction has written it".into(),
            Some(_) => format!("at line {line}"),
            None if self.tensors[tensor].missing_columns[index] & columns != 0 => {
                "in columns that were not written, or were overwritten".into()
            }
            None => return Ok(()),
        };
        let message = format!("reads row {row} of panel {panel} of {} {problem}", self.name(tensor));
        Err(Violation { rule: Rule::Contents, message, found })
    }

    /// An instruction names the RAMs that each port uses, so that the chip can keep two ports out of one RAM.
    fn check_ram(&self, line: i64, named_rams: u32) -> Result<(), Violation> {
        match self.rams.iter().position(|lines| lines.contains(&line)) {
            Some(ram) if named_rams >> ram & 1 == 0 => Err(Violation::new(
                Rule::Bounds,
                format!("uses line {line} of RAM {ram}, which it does not name"),
            )),
            _ => Ok(()),
        }
    }

    /// The whole queue as one matrix, which has the lines of one slot after another as its rows.
    fn queue_placement(&self) -> Placement {
        Placement { queued: false, ..self.program.slot_line(SlotLine::ALL[0]) }
    }

    /// The queue's index in `tensors`.
    fn queue(&self) -> usize {
        self.graph.tensors.len()
    }

    fn index(&self, tensor: usize, row: usize, panel: usize) -> Result<usize, Violation> {
        self.tensors[tensor].index(row, panel).ok_or_else(|| {
            let message =
                format!("uses row {row} of panel {panel}, which {} does not have", self.name(tensor));
            Violation::new(Rule::Bounds, message)
        })
    }

    fn new_stamp(&mut self) -> Stamp {
        self.last_stamp += PARTS;
        self.last_stamp
    }

    fn name(&self, tensor: usize) -> &str {
        self.graph.tensors.get(tensor).map_or("the queue", |tensor| &tensor.name)
    }

    /// Says whose value a stamp is, for a message. This searches every line of every tensor.
    pub fn describe(&self, stamp: Stamp) -> String {
        let value = stamp / PARTS * PARTS;
        match self.tensors.iter().position(|tensor| tensor.stamps.contains(&value)) {
            _ if value == UNWRITTEN => "no value".into(),
            Some(tensor) => format!("a line of {}", self.name(tensor)),
            None => "an outdated value".into(),
        }
    }
}
