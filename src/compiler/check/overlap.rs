//! Tracks the instructions that may still be running when another starts, and checks that they do not conflict.
//!
//! The checker assumes the worst timing: an instruction counts as finished only once some wait has covered it.
//! Computations finish in order, and so do loads, and so do stores.
//!
//! A *load* or a *store* is a *transfer* between the system's memory and on-chip RAM. A *capture* is an instruction
//! that loads a number of the current example, such as its length, into a register. A *line* is the `side` elements
//! that memory gives in one access. A *panel* is the lines that hold `side` columns of a matrix, one line for each
//! row.

use std::{
    collections::{HashSet, VecDeque},
    ops::Range,
};

use super::{
    Rule, Violation,
    addresses::first_address,
    latency::{Dependence, ports_reading_results},
    loops::{Loops, halves_meet, indices, ranges_meet, read_ports, token_count},
    trace::Execution,
};
use crate::{
    compiler::{Entry, Program},
    graph::Graph,
    isa::{AddressOffset, Capture, Half, Instruction, Loop, Pipeline, Port, TransferDirection},
};

/// The lines of one memory that an instruction reads or writes: `rows` lines in each of `panels` panels.
struct LineAccess {
    is_in_system: bool,
    first: i64,
    rows: usize,
    panels: usize,
    pitch: u32,
    half: Half,
    is_write: bool,
}

impl LineAccess {
    fn panel(&self, panel: usize) -> Range<i64> {
        let start = self.first + ((panel as i64) << self.pitch);
        start..start + self.rows as i64
    }

    fn conflicts_with(&self, other: &Self) -> bool {
        let span = |access: &Self| access.first..access.panel(access.panels - 1).end;
        let meets_other =
            |lines: Range<i64>| (0..other.panels).any(|panel| ranges_meet(&lines, &other.panel(panel)));
        (self.is_write || other.is_write)
            && self.is_in_system == other.is_in_system
            && halves_meet(self.half, other.half)
            && ranges_meet(&span(self), &span(other))
            && (0..self.panels).any(|panel| meets_other(self.panel(panel)))
    }
}

/// An instruction that has started.
struct Started {
    position: usize,
    /// Only a chip with transfers needs these.
    accesses: Vec<LineAccess>,
    /// For a load: how many of all stores so far have finished before it starts.
    finished_stores: usize,
}

pub struct InFlight<'a> {
    program: &'a Program,
    graph: &'a Graph,
    pipeline: Pipeline,
    /// Each of these has its oldest instruction first.
    computations: VecDeque<Started>,
    loads: VecDeque<Started>,
    stores: VecDeque<Started>,
    /// The number of stores that are known to have finished, which are all those before `stores`.
    finished_stores: usize,
    /// Whether the current example's length has been captured.
    has_length: bool,
    /// Each dependence that has passed, so that it is checked only once: the writer's and the reader's positions, the
    /// number of instructions between them, and `is_newest_only`.
    checked: HashSet<(usize, usize, usize, bool)>,
}

fn capture_of(entry: &Entry) -> Capture {
    entry.instruction.compute().map_or(Capture::None, |compute| compute.capture)
}

fn keep_newest(started: &mut VecDeque<Started>, count: usize) -> impl Iterator<Item = Started> {
    started.drain(..started.len().saturating_sub(count))
}

impl<'a> InFlight<'a> {
    pub fn new(program: &'a Program, graph: &'a Graph, pipeline: Pipeline) -> Self {
        Self {
            program,
            graph,
            pipeline,
            computations: VecDeque::new(),
            loads: VecDeque::new(),
            stores: VecDeque::new(),
            finished_stores: 0,
            has_length: false,
            checked: HashSet::new(),
        }
    }

    /// A jump does not wait for results or transfers, so they stay unfinished into the next example.
    pub fn end_example(&mut self) {
        self.has_length = false;
    }

    /// Applies an instruction's waits, and checks the instruction against all that may still be running.
    pub fn start(&mut self, execution: Execution) -> Result<(), Violation> {
        let entry = &self.program.entries[execution.position];
        let (wait, open) = match entry.instruction {
            Instruction::Compute(compute) => (compute.wait, compute.tile().open),
            Instruction::Transfer(transfer) => (transfer.wait, transfer.open),
            _ => return Ok(()),
        };
        let chip = &self.program.chip;
        // A chip that does not overlap instructions finishes each before it fetches the next.
        let wait = if chip.overlaps_instructions { wait as usize } else { 1 };
        if wait == 0 {
            return Err(Violation::new(Rule::ControlFlow, "waits for ever".into()));
        }
        keep_newest(&mut self.computations, wait - 1).for_each(drop);
        let stores_before_loads =
            keep_newest(&mut self.loads, open.loads).map(|load| load.finished_stores).max();
        self.finish_stores(stores_before_loads.unwrap_or(0));
        let awaited_stores = (self.finished_stores + self.stores.len()).saturating_sub(open.stores);

        self.check_registers(entry)?;
        let accesses =
            if chip.machine().has_scratchpad() { self.accesses(entry, execution.slot) } else { Vec::new() };
        let mut started = Started { position: execution.position, accesses, finished_stores: 0 };
        match entry.instruction.transfer().map(|transfer| transfer.direction) {
            None => {
                self.finish_stores(awaited_stores);
                self.check_races(&started, self.loads.iter().chain(&self.stores))?;
                self.check_latencies(execution)?;
                self.computations.push_back(started);
            }
            Some(TransferDirection::Load) => {
                // A load does its waiting for earlier stores inside the chip's queue of loads. That holds up later
                // loads, and nothing else.
                let awaited_earlier = self.loads.back().map_or(0, |load| load.finished_stores);
                started.finished_stores = awaited_stores.max(awaited_earlier).max(self.finished_stores);
                let stores = self.stores.iter().skip(started.finished_stores - self.finished_stores);
                self.check_races(&started, self.computations.iter().chain(stores))?;
                self.loads.push_back(started);
            }
            Some(TransferDirection::Store) => {
                self.check_races(&started, self.computations.iter().chain(&self.loads))?;
                self.stores.push_back(started);
            }
        }
        self.has_length |= capture_of(entry) == Capture::LastPosition;
        Ok(())
    }

    /// Records that the first `count` of all stores have finished.
    fn finish_stores(&mut self, count: usize) {
        let newly_finished = count.saturating_sub(self.finished_stores);
        self.stores.drain(..newly_finished);
        self.finished_stores += newly_finished;
    }

    /// A capture sets its register only when it writes its result, so users of the register must wait for that.
    fn check_registers(&self, entry: &Entry) -> Result<(), Violation> {
        let transfer = entry.instruction.transfer();
        let uses_length = match entry.instruction.compute() {
            Some(compute) => Loop::ALL.into_iter().any(|axis| compute.range(axis).per_token),
            None => transfer.is_some_and(|transfer| transfer.rows.per_token),
        };
        if uses_length && !self.has_length {
            return Err(Violation::new(
                Rule::Order,
                "uses the example's length before it is captured".into(),
            ));
        }
        let uses = |register| match register {
            Capture::None => false,
            _ if transfer.is_none() => capture_of(entry) == Capture::None,
            Capture::LastPosition => uses_length,
            // The register for the key of the rounding noise also carries the token of a transfer that looks one up.
            Capture::Key => transfer.is_some_and(|transfer| transfer.offset == AddressOffset::Token),
            Capture::Control => false,
        };
        let is_awaited = |earlier: &&Started| uses(capture_of(&self.program.entries[earlier.position]));
        match self.computations.iter().find(is_awaited) {
            Some(capture) => {
                let message =
                    format!("does not wait for the register that instruction {} sets", capture.position);
                Err(Violation::new(Rule::Latency, message))
            }
            None => Ok(()),
        }
    }

    fn check_races<'s>(
        &self,
        started: &Started,
        mut others: impl Iterator<Item = &'s Started>,
    ) -> Result<(), Violation> {
        let conflicts = |other: &&Started| {
            started
                .accesses
                .iter()
                .any(|access| other.accesses.iter().any(|other| access.conflicts_with(other)))
        };
        match others.find(conflicts) {
            Some(other) => {
                let message = format!(
                    "uses the same lines as instruction {}, and does not wait for it",
                    other.position
                );
                Err(Violation::new(Rule::Race, message))
            }
            None => Ok(()),
        }
    }

    /// Computations read and write in the program's order, so only a read that follows a write can be too early.
    fn check_latencies(&mut self, reader: Execution) -> Result<(), Violation> {
        let entries = &self.program.entries;
        let context = self.graph.positions.end;
        let instruction = |position: usize| {
            entries[position].instruction.compute().expect("only computations are compared")
        };
        for (index, writer) in self.computations.iter().enumerate() {
            let between = self.computations.range(index + 1..);
            let mut ports =
                ports_reading_results(instruction(writer.position), instruction(reader.position), context);
            let key = (writer.position, reader.position, between.len(), reader.is_newest_only);
            if ports.next().is_some() && self.checked.insert(key) {
                let dependence = Dependence {
                    chip: &self.program.chip,
                    pipeline: self.pipeline,
                    writer: *instruction(writer.position),
                    between: between.map(|started| *instruction(started.position)).collect(),
                    reader: *instruction(reader.position),
                };
                if let Some(length) = dependence.length_with_early_read(context, reader.is_newest_only) {
                    let message = format!(
                        "reads a result of instruction {} before it is written, in an example of {length} tokens",
                        writer.position
                    );
                    return Err(Violation::new(Rule::Latency, message));
                }
            }
        }
        Ok(())
    }

    /// The lines that an entry of a chip with transfers uses, for an example of the full length.
    fn accesses(&self, entry: &Entry, slot: usize) -> Vec<LineAccess> {
        let length = self.graph.positions.end;
        let side = self.program.chip.side;
        if let Some(transfer) = entry.instruction.transfer() {
            let placement = transfer.scratchpad;
            let local = LineAccess {
                is_in_system: false,
                first: placement.line,
                rows: indices(transfer.rows, length).len(),
                panels: transfer.panels,
                pitch: placement.pitch,
                half: placement.half,
                is_write: transfer.direction == TransferDirection::Load,
            };
            let system = LineAccess {
                is_in_system: true,
                first: first_address(entry, transfer, self.graph, slot),
                pitch: transfer.system_pitch,
                half: Half::Both,
                is_write: !local.is_write,
                ..local
            };
            return vec![local, system];
        }
        let Some(instruction) = entry.instruction.compute() else { return Vec::new() };
        let loops =
            Loops::new(instruction, length).with_any_token(instruction, token_count(entry, self.graph));
        let access = |port| {
            let operand = instruction.operand(port);
            let placement = operand.placement;
            let elements = loops.reach(operand);
            let panels = elements.columns.start / side..elements.columns.end.div_ceil(side);
            LineAccess {
                is_in_system: false,
                first: placement.line + (elements.rows.start + (panels.start << placement.pitch)) as i64,
                rows: elements.rows.len(),
                panels: panels.len(),
                pitch: placement.pitch,
                half: placement.half,
                is_write: port == Port::Out,
            }
        };
        read_ports(instruction).chain((!instruction.tile().pauses).then_some(Port::Out)).map(access).collect()
    }
}
