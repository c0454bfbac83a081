//! The stores of a dense core. Its vector unit finishes every result, those of matrix products too, and writes it to a
//! tile in the scratchpad. A wrong load or a wrong store shows in the first node that reads what it moved.

use anyhow::Result;

use super::{ExpectedStore, Follower, NodeOutputs, StepExample, next_event, stored_in_words};
use crate::{
    compiler::Section,
    isa::dense::{Combine, Operation, Vector},
    machine::dense::{DenseProgram, Part},
    sim::{
        commands::{Event, Word},
        session::Session,
    },
};

/// The parts of a program that a training step runs, each with a section of the graph that it holds.
const PARTS: [(Part, Section); 3] = [
    (Part::Prologue, Section::Prologue),
    (Part::Example, Section::Forward),
    (Part::Epilogue, Section::Epilogue),
];

impl Follower {
    pub(super) fn follow_dense(
        &mut self,
        session: &mut Session,
        program: &DenseProgram,
        step_example: StepExample,
        outputs: &NodeOutputs,
    ) -> Result<()> {
        let banks = program.core.banks();
        let parts = PARTS.into_iter().filter(|&(_, section)| step_example.runs(section));
        for entry in parts.flat_map(|(part, _)| program.part(part)) {
            let (Operation::Vector(vector), Some(source), Some(tile), Some(first_result)) =
                (&entry.command.operation, entry.source, entry.writes, entry.first_result)
            else {
                continue;
            };
            let expected = expected_stores(vector, first_result, step_example.contents.length(), banks);
            // A BF16 value is the high half of an `f32`.
            let shift = if vector.out.window.is_wide { 0 } else { u16::BITS };
            let units = |word: Word| word.known().map(|bits| (bits << shift) as i32);
            let core = entry.core.unwrap_or(step_example.example % program.cores);
            let of_core = |session: &mut Session| self.next_event_of(session, core, program.core.halfwords());
            let outcomes = stored_in_words(session, of_core, &expected, banks, units)?;

            let node = source.node(&program.graph);
            let written = program.tiles[tile].tensor;
            // The golden model has no values for a tensor that the compiler added, such as unfinished sums.
            let golden = (written == node.out).then(|| &outputs[&node.name][..]);
            self.compare(node, &program.graph[written], golden, outcomes, step_example)?;
        }
        Ok(())
    }

    /// [`next_event`], but the stores of other cores are put aside. Each core's scratchpad has so many `halfwords`, and
    /// a store's address then counts from the start of its own.
    fn next_event_of(
        &mut self,
        session: &mut Session,
        core: usize,
        halfwords: usize,
    ) -> Result<Result<Event, String>> {
        loop {
            if let Some(event) = self.backlogs[core].pop_front() {
                return Ok(Ok(event));
            }
            match next_event(session)? {
                Ok(Event::Store { cycle, address, value }) if address.known().is_some() => {
                    let own = Word { bits: address.bits % halfwords as u64, ..address };
                    let storing_core = (address.bits as usize / halfwords).min(self.backlogs.len() - 1);
                    self.backlogs[storing_core].push_back(Event::Store { cycle, address: own, value });
                }
                other => return Ok(other),
            }
        }
    }
}

/// What an instruction writes for an example of `length` tokens. Its first result has this row and column.
fn expected_stores(
    vector: &Vector,
    (first_row, first_column): (usize, usize),
    length: usize,
    banks: usize,
) -> Vec<ExpectedStore> {
    let is_elementwise = vector.combine == Combine::Each;
    let outer_turns = vector.outer.turns(length).min(if is_elementwise { usize::MAX } else { 1 });
    let points =
        (0..outer_turns).flat_map(|outer| (0..vector.inner.turns(length)).map(move |inner| (outer, inner)));
    let is_written = |&(outer, inner): &(usize, usize)| {
        !is_elementwise || vector.keeps(vector.outer.start + outer, vector.inner.start + inner)
    };
    let window = vector.out.window;
    let store = |(outer, inner)| {
        let (row, column) = vector.out.element(outer, inner);
        let address = |half: usize| {
            let (line, bank) = window.locate(row, column * window.halfwords() + half, banks);
            line * banks + bank
        };
        ExpectedStore {
            element: address(0),
            high_half: window.is_wide.then(|| address(1)),
            row: first_row + row,
            column: first_column + column,
        }
    };
    points.filter(is_written).map(store).collect()
}
