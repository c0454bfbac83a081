//! Follows a simulated chip's writes to memory (its stores), and compares each with the result of the golden model, the
//! bit-exact software reference.
//!
//! Instructions write in the program's order, but the results of one instruction may come in any order. On-chip RAM
//! gets exactly one store for each result. A PSRAM is written a whole line of neighbouring elements at a time, so its
//! stores cannot be matched to results one by one. There, an instruction's bytes are compared when the chip's pins show
//! that it fetches the next instruction.

use std::collections::HashMap;

use anyhow::Result;

use super::{
    commands::{Event, Word},
    mismatch::{Mismatch, Moment},
    session::Session,
};
use crate::{
    compiler::{Entry, Section},
    data::Example,
    error::Failure,
    isa::Port,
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
    /// The result's place in memory, from [`crate::isa::Chip::element_index`].
    element: usize,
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
    instruction_stride: usize,
    /// The instruction that the chip fetched last over its pins.
    fetched: Option<usize>,
}

impl Follower {
    pub fn new(session: &Session) -> Self {
        Self { compared: 0, instruction_stride: session.program.chip.encoding().stride(), fetched: None }
    }

    /// Follows the chip through one example. A difference is an error that holds a [`Mismatch`].
    pub fn follow(
        &mut self,
        session: &mut Session,
        step_example: StepExample,
        outputs: &NodeOutputs,
    ) -> Result<()> {
        for position in 0..session.program.entries.len() {
            let entry = session.program.entries[position].clone();
            let is_arithmetic = entry.instruction.compute().is_some();
            if is_arithmetic && step_example.runs(entry.section) {
                self.follow_entry(session, position, &entry, step_example, outputs)?;
            }
        }
        Ok(())
    }

    /// After its last instruction the chip must store nothing more.
    pub fn expect_halt(&mut self, session: &mut Session) -> Result<()> {
        self.fetched = None;
        while let Some(event) = session.next_event()? {
            if let Event::Store { cycle, .. } = event {
                let cycle = session.training_cycle(cycle);
                return Err(
                    Failure::Check(format!("the chip stored after its last step, in cycle {cycle}")).into()
                );
            }
        }
        Ok(())
    }

    fn follow_entry(
        &mut self,
        session: &mut Session,
        position: usize,
        entry: &Entry,
        step_example: StepExample,
        outputs: &NodeOutputs,
    ) -> Result<()> {
        let chip = &session.program.chip;
        let placement =
            entry.instruction.compute().expect("only a computation has results").operand(Port::Out).placement;
        let Some(source) = entry.source else {
            // This instruction is a capture: it reads one of the example's numbers, such as its length, and stores it
            // again. It is not compared, since a wrong capture shows in the results that follow it.
            return if chip.machine().has_planes() { Ok(()) } else { session.next_event().map(drop) };
        };
        let expect = |(row, column)| ExpectedStore {
            element: chip.element_index(placement, row, column),
            row,
            column,
        };
        let expected: Vec<_> = entry.results(step_example.contents).map(expect).collect();
        let outcomes = match chip.machine().has_planes() {
            false => stored_in_words(session, &expected)?,
            true => self.stored_in_planes(session, position, placement.wide, &expected)?,
        };

        let node = source.node(&session.graph);
        let tensor = &session.graph[node.out];
        let golden = &outputs[&node.name];
        for (ExpectedStore { row, column, .. }, outcome) in outcomes {
            let index = row * tensor.columns.end + column;
            let (actual, cycle, cause) = match outcome {
                StoreOutcome::Stored { units, .. } if units == Some(golden[index]) => continue,
                StoreOutcome::Stored { units, cycle } => (units, cycle, None),
                StoreOutcome::Missing { cause, cycle } => (None, cycle, Some(cause)),
            };
            let place = Moment {
                step: step_example.step,
                cycle,
                op: Some(node.name.clone()),
                example: Some(step_example.example),
            };
            let mismatch = Mismatch::of_element(place, tensor, index, golden[index], actual);
            return Err(Mismatch { cause: cause.unwrap_or(mismatch.cause.clone()), ..mismatch }.into());
        }
        self.compared += expected.len() as u64;
        Ok(())
    }

    /// The outcomes on a PSRAM, from the bytes that the chip stores between fetching instruction `position` and the
    /// next.
    fn stored_in_planes(
        &mut self,
        session: &mut Session,
        position: usize,
        wide: bool,
        expected: &[ExpectedStore],
    ) -> Result<Vec<(ExpectedStore, StoreOutcome)>> {
        let program_bytes = session.program.entries.len() * self.instruction_stride;
        let mut bytes: HashMap<usize, (u64, Word)> = HashMap::new();
        let mut cause = "the chip went on to its next instruction without storing it".to_owned();
        let mut has_begun = false;
        while !has_begun || self.fetched == Some(position) {
            has_begun = self.fetched == Some(position);
            match next_event(session)? {
                Ok(Event::Burst { address, .. }) if address < program_bytes => {
                    self.fetched = Some(address / self.instruction_stride);
                }
                Ok(Event::Store { cycle, address, value }) if has_begun => {
                    bytes.insert(address.bits as usize, (session.training_cycle(cycle), value));
                }
                Ok(_) => {}
                Err(why_stopped) => {
                    cause = why_stopped;
                    break;
                }
            }
        }
        let latest = bytes.values().map(|&(cycle, _)| cycle).max().unwrap_or(session.latest_cycle());
        let assemble = |expected: &ExpectedStore| {
            let mut word = Word::default();
            let mut bits = 0;
            let mut last_cycle = 0;
            for (address, shift) in session.program.addresses.element_bytes(expected.element, wide) {
                let Some(&(cycle, byte)) = bytes.get(&address) else {
                    return StoreOutcome::Missing { cause: cause.clone(), cycle: latest };
                };
                word = Word { bits: word.bits | byte.bits << shift, unknown: word.unknown | byte.unknown };
                bits += 8;
                last_cycle = cycle.max(last_cycle);
            }
            StoreOutcome::Stored { units: signed(word, bits), cycle: last_cycle }
        };
        let mut outcomes: Vec<_> = expected.iter().map(|expected| (*expected, assemble(expected))).collect();
        outcomes.sort_by_key(
            |(_, StoreOutcome::Stored { cycle, .. } | StoreOutcome::Missing { cycle, .. })| *cycle,
        );
        Ok(outcomes)
    }
}

/// The outcomes in on-chip RAM, in the order of the stores. They end at the first store to an unexpected address.
fn stored_in_words(
    session: &mut Session,
    expected: &[ExpectedStore],
) -> Result<Vec<(ExpectedStore, StoreOutcome)>> {
    let mut open: HashMap<u64, ExpectedStore> =
        expected.iter().map(|expected| (expected.element as u64, *expected)).collect();
    let mut outcomes = Vec::with_capacity(expected.len());
    while !open.is_empty() {
        let (cause, cycle) = match next_event(session)? {
            Ok(Event::Store { cycle, address, value }) => {
                let cycle = session.training_cycle(cycle);
                if let Some(expected) = address.known().and_then(|element| open.remove(&element)) {
                    let units = signed(value, session.program.chip.word_bits);
                    outcomes.push((expected, StoreOutcome::Stored { units, cycle }));
                    continue;
                }
                let side = session.program.chip.side as u64;
                let place = address
                    .known()
                    .map(|element| format!("line {}, column {}", element / side, element % side));
                (
                    format!(
                        "in its place the chip wrote to {}",
                        place.unwrap_or("an unknown (X) address".into())
                    ),
                    cycle,
                )
            }
            Ok(_) => continue,
            Err(why_stopped) => (why_stopped, session.latest_cycle()),
        };
        let first_open = expected.iter().find(|expected| open.contains_key(&(expected.element as u64)));
        outcomes.extend(first_open.map(|expected| (*expected, StoreOutcome::Missing { cause, cycle })));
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

fn signed(word: Word, bits: u32) -> Option<i32> {
    word.known().map(|value| (value as i32) << (32 - bits) >> (32 - bits))
}
