//! Checks a finished program without a simulator.
//!
//! The chip has no interlock and no memory protection, so a compiler's mistake gives wrong weights and no error.
//! The checker walks through the program as the chip would, and proves these rules:
//!
//! - Every access stays inside its memory (`contents`).
//! - Every read finds the newest value of the tensor that the graph says it reads. So no two live tensors overlap
//!   (`contents`).
//! - Nodes that depend on each other keep the graph's order (`order`).
//! - Every read comes at least the pipeline's latency after its write (`overlap`, `latency`).
//!
//! The checker shares no code with the compiler's passes. It reads only the graph, the instructions, and the places
//! where the host finds the tensors. It does not check arithmetic: shifts and rounding are left to the simulator.

mod addresses;
mod contents;
mod latency;
mod loops;
mod order;
mod overlap;
mod shadow;
mod trace;

use std::fmt;

use self::{
    contents::MemoryContents,
    order::Order,
    overlap::InFlight,
    shadow::Stamp,
    trace::{TraceEvent, trace},
};
use super::FixedProgram;
use crate::{graph::Graph, isa::Pipeline};

/// The rules that a program must keep.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rule {
    /// Jumps stay inside the program, and the program always halts.
    ControlFlow,
    /// An access stays inside its memory.
    Bounds,
    /// A read finds the newest value of its tensor.
    Contents,
    /// Dependent nodes keep the graph's order.
    Order,
    /// A read comes at least the pipeline's latency after its write.
    Latency,
}

/// The first place where a program breaks a rule.
#[derive(Clone, Debug)]
pub struct Violation {
    pub rule: Rule,
    message: String,
    /// What a read found in place of its own value. Naming that takes a long search, so it is left until the end.
    found: Option<Stamp>,
}

impl Violation {
    fn new(rule: Rule, message: String) -> Self {
        Self { rule, message, found: None }
    }

    /// Starts the message with whoever broke the rule.
    fn by(self, subject: &str) -> Self {
        Self { message: format!("{subject} {}", self.message), ..self }
    }
}

impl fmt::Display for Violation {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} (rule: {:?})", self.message, self.rule)
    }
}

/// Checks `program` against the `graph` that it was compiled from, for a chip whose latencies are `pipeline`.
pub fn check(program: &FixedProgram, graph: &Graph, pipeline: Pipeline) -> Result<(), Violation> {
    let mut contents = MemoryContents::after_loading(program, graph)?;
    walk(program, graph, pipeline, &mut contents).map_err(|mut violation| {
        if let Some(found) = violation.found {
            violation.message += &format!(", which holds {}", contents.describe(found));
        }
        violation
    })
}

fn walk(
    program: &FixedProgram,
    graph: &Graph,
    pipeline: Pipeline,
    contents: &mut MemoryContents,
) -> Result<(), Violation> {
    let mut order = Order::default();
    let mut in_flight = InFlight::new(program, graph, pipeline);
    for event in trace(program, graph)? {
        match event {
            TraceEvent::StepStarts => contents.start_step(),
            TraceEvent::Instruction(execution) => {
                let entry = &program.entries[execution.position];
                let name_instruction = |violation: Violation| {
                    violation.by(&format!("instruction {} ({})", execution.position, entry.name(graph)))
                };
                let accesses = contents.execute(execution).map_err(name_instruction)?;
                order.record(graph, entry, accesses).map_err(name_instruction)?;
                in_flight.start(execution).map_err(name_instruction)?;
            }
            TraceEvent::ExampleEnds => {
                order = Order::default();
                contents.end_example();
                in_flight.end_example();
            }
            TraceEvent::TrainingEnds => contents.check_after_training()?,
            TraceEvent::ForwardPassEnds { is_newest_only } => {
                contents.check_after_forward_pass(is_newest_only)?
            }
        }
    }
    Ok(())
}
