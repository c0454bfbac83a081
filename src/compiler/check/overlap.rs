//! Tracks the instructions that may still be running when another starts, and checks that they do not conflict.
//!
//! The checker assumes the worst timing: an instruction counts as finished only once some wait has covered it.
//! Instructions finish in order.
//!
//! A *capture* is an instruction that loads a number of the current example, such as its length, into a register.

use std::collections::{HashSet, VecDeque};

use super::{
    Rule, Violation,
    latency::{Dependence, ports_reading_results},
    trace::Execution,
};
use crate::{
    compiler::FixedProgram,
    graph::Graph,
    isa::{Capture, Compute, Loop, Pipeline},
};

pub struct InFlight<'a> {
    program: &'a FixedProgram,
    graph: &'a Graph,
    pipeline: Pipeline,
    /// The position of each instruction that may still be running, the oldest first.
    running: VecDeque<usize>,
    /// Whether the current example's length has been captured.
    has_length: bool,
    /// Each dependence that has passed, so that it is checked only once: the writer's and the reader's positions, the
    /// number of instructions between them, and `is_newest_only`.
    checked: HashSet<(usize, usize, usize, bool)>,
}

impl<'a> InFlight<'a> {
    pub fn new(program: &'a FixedProgram, graph: &'a Graph, pipeline: Pipeline) -> Self {
        Self {
            program,
            graph,
            pipeline,
            running: VecDeque::new(),
            has_length: false,
            checked: HashSet::new(),
        }
    }

    /// A jump does not wait for results, so they stay unfinished into the next example.
    pub fn end_example(&mut self) {
        self.has_length = false;
    }

    /// Applies an instruction's wait, and checks the instruction against all that may still be running.
    pub fn start(&mut self, execution: Execution) -> Result<(), Violation> {
        let instruction = self.instruction(execution.position);
        // A chip that does not overlap instructions finishes each before it fetches the next.
        let wait = if self.program.chip.overlaps_instructions { instruction.wait as usize } else { 1 };
        if wait == 0 {
            return Err(Violation::new(Rule::ControlFlow, "waits for ever".into()));
        }
        self.running.drain(..self.running.len().saturating_sub(wait - 1));
        self.check_registers(instruction)?;
        self.check_latencies(execution)?;
        self.running.push_back(execution.position);
        self.has_length |= instruction.capture == Capture::LastPosition;
        Ok(())
    }

    fn instruction(&self, position: usize) -> &'a Compute {
        self.program.entries[position].instruction.compute().expect("only computations are executed")
    }

    /// A capture sets its register only when it writes its result, so users of the register must wait for that.
    fn check_registers(&self, instruction: &Compute) -> Result<(), Violation> {
        let uses_length = Loop::ALL.into_iter().any(|axis| instruction.range(axis).per_token);
        if uses_length && !self.has_length {
            return Err(Violation::new(
                Rule::Order,
                "uses the example's length before it is captured".into(),
            ));
        }
        let capture =
            self.running.iter().find(|&&earlier| self.instruction(earlier).capture != Capture::None);
        match capture.filter(|_| instruction.capture == Capture::None) {
            Some(capture) => {
                let message = format!("does not wait for the register that instruction {capture} sets");
                Err(Violation::new(Rule::Latency, message))
            }
            None => Ok(()),
        }
    }

    /// Computations read and write in the program's order, so only a read that follows a write can be too early.
    fn check_latencies(&mut self, reader: Execution) -> Result<(), Violation> {
        let context = self.graph.positions.end;
        let reading = self.instruction(reader.position);
        for (index, &writer) in self.running.iter().enumerate() {
            let between = self.running.range(index + 1..);
            let writing = self.instruction(writer);
            let key = (writer, reader.position, between.len(), reader.is_newest_only);
            if ports_reading_results(writing, reading, context).next().is_some() && self.checked.insert(key) {
                let dependence = Dependence {
                    chip: &self.program.chip,
                    pipeline: self.pipeline,
                    writer: *writing,
                    between: between.map(|&position| *self.instruction(position)).collect(),
                    reader: *reading,
                };
                if let Some(length) = dependence.length_with_early_read(context, reader.is_newest_only) {
                    let message = format!(
                        "reads a result of instruction {writer} before it is written, in an example of {length} tokens"
                    );
                    return Err(Violation::new(Rule::Latency, message));
                }
            }
        }
        Ok(())
    }
}
