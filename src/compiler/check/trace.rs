//! Follows a program's jumps as the sequencer would, through enough runs to take every jump.
//!
//! The *sequencer* is the chip's unit with the program counter. A *run* lasts from the host's start until the chip
//! halts. The *queue* holds the examples in the chip's memory, each in a *slot*. While it generates text, the host
//! may ask for a forward pass for the *newest position*, the last token, alone.

use super::{Rule, Violation};
use crate::{compiler::FixedProgram, graph::Graph, isa::Instruction};

/// One execution of an instruction that computes.
#[derive(Clone, Copy)]
pub struct Execution {
    /// The instruction's index in the program.
    pub position: usize,
    /// The slot of the queue that holds the current example.
    pub slot: usize,
    /// Whether the host asked for the newest position alone.
    pub is_newest_only: bool,
}

#[derive(Clone, Copy)]
pub enum TraceEvent {
    StepStarts,
    Instruction(Execution),
    /// The sequencer jumps to another example, or halts.
    ExampleEnds,
    /// The chip has halted after training, and the host may read the weights and the loss.
    TrainingEnds,
    /// The chip has halted after a forward pass, and the host may read the outputs.
    ForwardPassEnds {
        is_newest_only: bool,
    },
}

/// What the host asks the chip to do.
#[derive(Clone, Copy, PartialEq, Eq)]
enum HostRequest<'a> {
    /// One step for each of these batch sizes.
    Train(&'a [usize]),
    Forward,
    NewestOnly,
}

/// The events of two training steps, then a forward pass, and then a pass for the newest position alone if the
/// graph is causal. A third example or step would only repeat the jumps that these have taken.
pub fn trace(program: &FixedProgram, graph: &Graph) -> Result<Vec<TraceEvent>, Violation> {
    // Starting at the last slot tests both ends of the queue.
    let mut sequencer = Sequencer { program, slot: program.chip.queue - 1, events: Vec::new() };
    sequencer.run(HostRequest::Train(&[graph.training.batch.min(2), 1]))?;
    sequencer.run(HostRequest::Forward)?;
    if graph.is_causal {
        sequencer.run(HostRequest::NewestOnly)?;
    }
    Ok(sequencer.events)
}

struct Sequencer<'a> {
    program: &'a FixedProgram,
    slot: usize,
    events: Vec<TraceEvent>,
}

impl Sequencer<'_> {
    /// Runs from the first instruction until the chip halts.
    fn run(&mut self, request: HostRequest) -> Result<(), Violation> {
        let is_newest_only = request == HostRequest::NewestOnly;
        let mut batches = if let HostRequest::Train(batches) = request { batches } else { &[1] };
        let mut examples_done = 0;
        let mut position = 0;
        self.events.push(TraceEvent::StepStarts);
        loop {
            let broken =
                |what: &str| Violation::new(Rule::ControlFlow, format!("instruction {position} {what}"));
            let entry =
                self.program.entries.get(position).ok_or_else(|| broken("is past the program's end"))?;
            position = match entry.instruction {
                Instruction::Compute(_) => {
                    let execution = Execution { position, slot: self.slot, is_newest_only };
                    self.events.push(TraceEvent::Instruction(execution));
                    position + 1
                }
                Instruction::CheckId(id) if id != self.program.chip.id() => {
                    return Err(broken("checks for the ID of another chip"));
                }
                Instruction::SkipPrologue { target } if target <= position => {
                    return Err(broken("skips backwards"));
                }
                Instruction::SkipPrologue { target } if is_newest_only => target,
                Instruction::EndForward if !matches!(request, HostRequest::Train(_)) => {
                    self.events
                        .extend([TraceEvent::ExampleEnds, TraceEvent::ForwardPassEnds { is_newest_only }]);
                    return Ok(());
                }
                Instruction::EndExample { target } if examples_done + 1 < batches[0] => {
                    examples_done += 1;
                    self.next_example();
                    target
                }
                Instruction::EndStep { target } => {
                    examples_done = 0;
                    batches = &batches[1..];
                    self.next_example();
                    if batches.is_empty() {
                        self.events.push(TraceEvent::TrainingEnds);
                        return Ok(());
                    }
                    self.events.push(TraceEvent::StepStarts);
                    target
                }
                Instruction::CheckId(_)
                | Instruction::SkipPrologue { .. }
                | Instruction::EndForward
                | Instruction::EndExample { .. } => position + 1,
            };
        }
    }

    fn next_example(&mut self) {
        self.slot = (self.slot + 1) % self.program.chip.queue;
        self.events.push(TraceEvent::ExampleEnds);
    }
}
