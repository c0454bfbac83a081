//! Follows a run store by store, and compares each with the golden model's result.
//!
//! Instructions write in program order, and within one the order is the chip's own affair. On-chip RAM is
//! written exactly where a result belongs. A memory with planes is written in whole lines, so there the fetch of the next
//! instruction, which shows at the pins too, tells when an instruction's bytes must be in place.

use std::collections::HashMap;

use anyhow::Result;

use super::{
    commands::{Event, Word},
    mismatch::{Mismatch, Place},
    session::Session,
};
use crate::{
    compiler::{Entry, Section},
    error::Failure,
    isa::Port,
};

/// For each node's name, the golden model's whole output tensor just after that node ran.
pub type Outputs = HashMap<String, Vec<i32>>;

/// One example of a step.
#[derive(Clone, Copy)]
pub struct Turn<'a> {
    pub step: u64,
    pub example: usize,
    pub tokens: &'a [u32],
    pub ends_step: bool,
}

impl Turn<'_> {
    pub fn runs(self, section: Section) -> bool {
        match section {
            Section::Prologue => self.example == 0,
            Section::Forward | Section::Backward => true,
            Section::Epilogue => self.ends_step,
        }
    }
}

/// A result that the current instruction owes.
#[derive(Clone, Copy)]
struct Owed {
    /// From [`crate::isa::Chip::element_index`].
    element: usize,
    row: usize,
    column: usize,
}

/// What the chip made of one result, and when.
enum Outcome {
    Stored { units: Option<i32>, cycle: u64 },
    Missing { cause: String, cycle: u64 },
}

pub struct Follower {
    /// The elements that were found equal.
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
    pub fn follow(&mut self, session: &mut Session, turn: Turn, outputs: &Outputs) -> Result<()> {
        for position in 0..session.program.entries.len() {
            let entry = session.program.entries[position].clone();
            let is_arithmetic = entry.instruction.compute().is_some();
            if is_arithmetic && turn.runs(entry.section) {
                self.follow_entry(session, position, &entry, turn, outputs)?;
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
        turn: Turn,
        outputs: &Outputs,
    ) -> Result<()> {
        let chip = &session.program.chip;
        let placement =
            entry.instruction.compute().expect("only a computation has results").operand(Port::Out).placement;
        let Some(source) = entry.source else {
            // A capture rewrites one number of the queue. What it captures shows in the results after it.
            return if chip.machine().has_planes() { Ok(()) } else { session.next_event().map(drop) };
        };
        let owe = |(row, column)| Owed { element: chip.element_index(placement, row, column), row, column };
        let owed: Vec<_> = entry.results(turn.tokens).map(owe).collect();
        let outcomes = match chip.machine().has_planes() {
            false => stored_in_words(session, &owed)?,
            true => self.stored_in_planes(session, position, placement.wide, &owed)?,
        };

        let node = source.node(&session.graph);
        let (tensor, golden) = (&session.graph[node.out], &outputs[&node.name]);
        for (Owed { row, column, .. }, outcome) in outcomes {
            let index = row * tensor.columns.end + column;
            let (actual, cycle, cause) = match outcome {
                Outcome::Stored { units, .. } if units == Some(golden[index]) => continue,
                Outcome::Stored { units, cycle } => (units, cycle, None),
                Outcome::Missing { cause, cycle } => (None, cycle, Some(cause)),
            };
            let place =
                Place { step: turn.step, cycle, op: Some(node.name.clone()), example: Some(turn.example) };
            let mismatch = Mismatch::of_element(place, tensor, index, golden[index], actual);
            return Err(Mismatch { cause: cause.unwrap_or(mismatch.cause.clone()), ..mismatch }.into());
        }
        self.compared += owed.len() as u64;
        Ok(())
    }

    fn stored_in_planes(
        &mut self,
        session: &mut Session,
        position: usize,
        wide: bool,
        owed: &[Owed],
    ) -> Result<Vec<(Owed, Outcome)>> {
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
        let assemble = |owed: &Owed| {
            let (mut word, mut bits, mut last_cycle) = (Word::default(), 0, 0);
            for (address, shift) in session.program.addresses.element_bytes(owed.element, wide) {
                let Some(&(cycle, byte)) = bytes.get(&address) else {
                    return Outcome::Missing { cause: cause.clone(), cycle: latest };
                };
                word = Word { bits: word.bits | byte.bits << shift, unknown: word.unknown | byte.unknown };
                (bits, last_cycle) = (bits + 8, cycle.max(last_cycle));
            }
            Outcome::Stored { units: signed(word, bits), cycle: last_cycle }
        };
        let mut outcomes: Vec<_> = owed.iter().map(|owed| (*owed, assemble(owed))).collect();
        outcomes.sort_by_key(|(_, Outcome::Stored { cycle, .. } | Outcome::Missing { cycle, .. })| *cycle);
        Ok(outcomes)
    }
}

/// The outcomes in the order of the stores, up to the first store that is out of place.
fn stored_in_words(session: &mut Session, owed: &[Owed]) -> Result<Vec<(Owed, Outcome)>> {
    let mut open: HashMap<u64, Owed> = owed.iter().map(|owed| (owed.element as u64, *owed)).collect();
    let mut outcomes = Vec::with_capacity(owed.len());
    while !open.is_empty() {
        let (cause, cycle) = match next_event(session)? {
            Ok(Event::Store { cycle, address, value }) => {
                let cycle = session.training_cycle(cycle);
                if let Some(owed) = address.known().and_then(|element| open.remove(&element)) {
                    let units = signed(value, session.program.chip.word_bits);
                    outcomes.push((owed, Outcome::Stored { units, cycle }));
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
        let first_open = owed.iter().find(|owed| open.contains_key(&(owed.element as u64)));
        outcomes.extend(first_open.map(|owed| (*owed, Outcome::Missing { cause, cycle })));
        break;
    }
    Ok(outcomes)
}

/// The next event, or else what stopped the chip: a halt, a hang or a breach. A broken tool stays an error.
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
