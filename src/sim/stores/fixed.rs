//! The stores of a fixed-point chip, which writes each result once, where its tensor lies.
//!
//! A PSRAM is written a whole line of neighbouring elements at a time, so its stores cannot be matched to results one
//! by one. There, an instruction's bytes are compared when the chip's pins show that it fetches the next instruction.

use std::collections::HashMap;

use anyhow::Result;

use super::{ExpectedStore, Follower, NodeOutputs, StepExample, StoreOutcome, next_event, stored_in_words};
use crate::{
    compiler::FixedProgram,
    isa::Port,
    sim::{
        commands::{Event, Word},
        session::Session,
    },
};

impl Follower {
    pub(super) fn follow_fixed(
        &mut self,
        session: &mut Session,
        program: &FixedProgram,
        step_example: StepExample,
        outputs: &NodeOutputs,
    ) -> Result<()> {
        let chip = &program.chip;
        for (position, entry) in program.entries.iter().enumerate() {
            let Some(compute) = entry.instruction.compute().filter(|_| step_example.runs(entry.section))
            else {
                continue;
            };
            let Some(source) = entry.source else {
                // This instruction is a capture: it reads one of the example's numbers, such as its length, and stores
                // it again. It is not compared, since a wrong capture shows in the results that follow it.
                if !chip.machine().has_planes() {
                    session.next_event()?;
                }
                continue;
            };
            let placement = compute.operand(Port::Out).placement;
            let expect = |(row, column)| ExpectedStore {
                element: chip.element_index(placement, row, column),
                high_half: None,
                row,
                column,
            };
            let expected = Vec::from_iter(entry.results(step_example.contents).map(expect));
            let outcomes = match chip.machine().has_planes() {
                false => stored_in_words(session, next_event, &expected, chip.side, |word| {
                    signed(word, chip.word_bits)
                })?,
                true => self.stored_in_planes(session, program, position, placement.wide, &expected)?,
            };
            let node = source.node(&session.graph);
            self.compare(node, &session.graph[node.out], Some(&outputs[&node.name]), outcomes, step_example)?;
        }
        Ok(())
    }

    /// The outcomes on a PSRAM, from the bytes that the chip stores between fetching instruction `position` and the
    /// next.
    fn stored_in_planes(
        &mut self,
        session: &mut Session,
        program: &FixedProgram,
        position: usize,
        wide: bool,
        expected: &[ExpectedStore],
    ) -> Result<Vec<(ExpectedStore, StoreOutcome)>> {
        let stride = program.chip.encoding().stride();
        let program_bytes = program.entries.len() * stride;
        let mut bytes: HashMap<usize, (u64, Word)> = HashMap::new();
        let mut cause = "the chip went on to its next instruction without storing it".to_owned();
        let mut has_begun = false;
        while !has_begun || self.fetched == Some(position) {
            has_begun = self.fetched == Some(position);
            match next_event(session)? {
                Ok(Event::Burst { address, .. }) if address < program_bytes => {
                    self.fetched = Some(address / stride);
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
            for (address, shift) in program.addresses.element_bytes(expected.element, wide) {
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

fn signed(word: Word, bits: u32) -> Option<i32> {
    word.known().map(|value| (value as i32) << (32 - bits) >> (32 - bits))
}
