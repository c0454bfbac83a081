//! Follows a simulated chip's writes to memory (its stores), and compares each with the result of the golden model, the
//! bit-exact software reference.
//!
//! Instructions write in the program's order, but the results of one instruction may come in any order.

mod dense;
mod fixed;

use std::{
    collections::{HashMap, VecDeque},
    sync::Arc,
};

use anyhow::Result;

use super::{
    commands::{Event, Word},
    mismatch::{Mismatch, Moment},
    session::Session,
};
use crate::{
    compiler::Section,
    data::Example,
    error::Failure,
    graph::{Node, Tensor},
    machine::Program,
};

/// For the name of each node of the step's graph, the golden model's whole output tensor just after that node ran.
pub type NodeOutputs = HashMap<String, Vec<i32>>;

/// One example of a step.
#[derive(Clone, Copy)]
pub struct StepExample<'a> {
    pub step: u64,
    pub example: usize,
    pub contents: &'a Example,
    pub ends_step: bool,
}

impl StepExample<'_> {
    pub fn runs(self, section: Section) -> bool {
        match section {
            Section::Prologue => self.example == 0,
            Section::Forward | Section::Backward => true,
            Section::Epilogue => self.ends_step,
        }
    }
}

/// A result that the current instruction must store.
#[derive(Clone, Copy)]
struct ExpectedStore {
    /// The result's place among the elements of the chip's memory, or among the halfwords of a scratchpad.
    element: usize,
    /// The place of its high 16 bits, if they are stored apart.
    high_half: Option<usize>,
    row: usize,
    column: usize,
}

/// What the chip stored for one result, and when.
enum StoreOutcome {
    Stored { units: Option<i32>, cycle: u64 },
    Missing { cause: String, cycle: u64 },
}

pub struct Follower {
    /// The number of elements that were found equal.
    pub compared: u64,
    program: Arc<Program>,
    /// The instruction that the chip fetched last over its pins.
    fetched: Option<usize>,
    /// For each core, the stores that it made while another core was being followed.
    backlogs: Vec<VecDeque<Event>>,
}

impl Follower {
    pub fn new(program: Arc<Program>) -> Self {
        let backlogs = vec![VecDeque::new(); program.chip().cores()];
        Self { compared: 0, program, fetched: None, backlogs }
    }

    /// Follows the chip through one example. A difference is an error that holds a [`Mismatch`].
    pub fn follow(
        &mut self,
        session: &mut Session,
        step_example: StepExample,
        outputs: &NodeOutputs,
    ) -> Result<()> {
        match &*Arc::clone(&self.program) {
            Program::Fixed(program) => self.follow_fixed(session, program, step_example, outputs),
            Program::Dense(_, program) => self.follow_dense(session, program, step_example, outputs),
        }
    }

    /// After its last instruction the chip must store nothing more.
    pub fn expect_halt(&mut self, session: &mut Session) -> Result<()> {
        self.fetched = None;
        let mut backlog = self.backlogs.iter_mut().find_map(VecDeque::pop_front);
        while let Some(event) =
            backlog.take().map_or_else(|| session.next_event(), |event| Ok(Some(event)))?
        {
            if let Event::Store { cycle, .. } = event {
                let cycle = session.training_cycle(cycle);
                return Err(
                    Failure::Check(format!("the chip stored after its last step, in cycle {cycle}")).into()
                );
            }
        }
        Ok(())
    }

    /// Compares what one instruction of `node` stored in `tensor` with that tensor's `golden` units. Without those, it
    /// only checks that each result was stored.
    fn compare(
        &mut self,
        node: &Node,
        tensor: &Tensor,
        golden: Option<&[i32]>,
        outcomes: Vec<(ExpectedStore, StoreOutcome)>,
        step_example: StepExample,
    ) -> Result<()> {
        self.compared += golden.map_or(0, |_| outcomes.len() as u64);
        for (ExpectedStore { row, column, .. }, outcome) in outcomes {
            let index = row * tensor.columns.end + column;
            let expected = golden.map(|golden| golden[index]);
            let (actual, cycle, cause) = match outcome {
                StoreOutcome::Stored { units, .. } if expected.is_none() || units == expected => continue,
                StoreOutcome::Stored { units, cycle } => (units, cycle, None),
                StoreOutcome::Missing { cause, cycle } => (None, cycle, Some(cause)),
            };
            let place = Moment {
                step: step_example.step,
                cycle,
                op: Some(node.name.clone()),
                example: Some(step_example.example),
            };
            let mismatch = Mismatch::of_element(place, tensor, index, expected.unwrap_or(0), actual);
            return Err(Mismatch { cause: cause.unwrap_or(mismatch.cause.clone()), ..mismatch }.into());
        }
        Ok(())
    }
}

/// The outcomes in on-chip RAM whose lines have `line_length` places, in the order of the stores. They end at the first
/// store to an unexpected address. `units` converts what was stored for a result.
fn stored_in_words(
    session: &mut Session,
    mut next_event: impl FnMut(&mut Session) -> Result<Result<Event, String>>,
    expected: &[ExpectedStore],
    line_length: usize,
    units: impl Fn(Word) -> Option<i32>,
) -> Result<Vec<(ExpectedStore, StoreOutcome)>> {
    // For each address that has yet to be written: its result's index, and the place of its bits in that result.
    let mut open = HashMap::new();
    for (index, result) in expected.iter().enumerate() {
        open.insert(result.element, (index, 0));
        open.extend(result.high_half.map(|address| (address, (index, u16::BITS))));
    }
    let is_open = |open: &HashMap<usize, _>, result: &ExpectedStore| {
        result.high_half.iter().chain([&result.element]).any(|address| open.contains_key(address))
    };
    let mut words = vec![Word::default(); expected.len()];
    let mut outcomes = Vec::with_capacity(expected.len());
    while !open.is_empty() {
        let (cause, cycle) = match next_event(session)? {
            Ok(Event::Store { cycle, address, value }) => {
                let cycle = session.training_cycle(cycle);
                let address = address.known().map(|address| address as usize);
                if let Some((index, shift)) = address.and_then(|address| open.remove(&address)) {
                    words[index].bits |= value.bits << shift;
                    words[index].unknown |= value.unknown;
                    if !is_open(&open, &expected[index]) {
                        outcomes.push((
                            expected[index],
                            StoreOutcome::Stored { units: units(words[index]), cycle },
                        ));
                    }
                    continue;
                }
                let place = address.map_or("an unknown (X) address".into(), |address| {
                    format!("line {}, column {}", address / line_length, address % line_length)
                });
                (format!("in its place the chip wrote to {place}"), cycle)
            }
            Ok(_) => continue,
            Err(why_stopped) => (why_stopped, session.latest_cycle()),
        };
        let first_open = expected.iter().find(|result| is_open(&open, result));
        outcomes.extend(first_open.map(|result| (*result, StoreOutcome::Missing { cause, cycle })));
        break;
    }
    Ok(outcomes)
}

/// The next event, or else why the chip stopped: a halt, a hang or a broken rule. A simulator's own failure is the
/// outer error.
fn next_event(session: &mut Session) -> Result<Result<Event, String>> {
    let halted =
        |session: &mut Session| session.wait().map(|()| Err("the chip halted before storing it".into()));
    let event =
        session.next_event().and_then(|event| event.map_or_else(|| halted(session), |event| Ok(Ok(event))));
    event.or_else(|error| match error.downcast_ref() {
        Some(Failure::Check(problem)) => Ok(Err(problem.clone())),
        _ => Err(error),
    })
}
