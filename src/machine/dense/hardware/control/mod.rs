//! The way of an instruction from memory to its unit, and the sequencer, which starts and ends a run.

pub mod coordinator;
pub mod dispatcher;
pub mod fetcher;
pub mod sequencer;
pub mod unit;
pub mod unit_queue;

use super::{bus::ADDRESS, parts::fields::TURNS};
use crate::{
    hdl::{BIT, Signal, Type, bundle, bus, unsigned},
    isa::dense::{BitField, Unit, fields},
};

pub const UNITS: usize = Unit::ALL.len();
/// A count of a unit's instructions, which wraps. `unit_queue.rs` says why that is safe.
const SERIAL: Type = unsigned(12);
/// The bits of an instruction that hold fields. The vector unit's instruction is the longest.
const INSTRUCTION: Type = unsigned(fields::vector::END);
/// The index of an instruction.
const COUNTER: Type = unsigned(fields::control::TARGET.bits);
/// A number of a slot's header.
pub const HEADER_NUMBER: Type = unsigned(u16::BITS);

bundle! {
    /// The instruction at the head of a unit's queue.
    UnitJob(unit: Unit) {
        /// The instruction's waits are over, and none of its loops is empty. It stays until it is released.
        valid: BIT;
        /// The instruction, from the end of its header on.
        body: unsigned(end_of_fields(unit) - fields::header::END);
        /// The turns of each loop for this example, in the order of their fields.
        turns: bus(loops(unit).len(), TURNS);
    }
}

bundle! {
    /// What a unit tells its queue.
    JobReport() {
        /// The unit needs the fields of its job no more.
        releases: BIT;
        /// The unit's oldest instruction finishes in this cycle.
        is_finished: BIT;
    }
}

bundle! {
    /// What a transfer needs to know of the current example.
    CurrentExample() {
        slot_address: ADDRESS;
        last_position: HEADER_NUMBER;
    }
}

impl<'m> UnitJob<'m> {
    /// The instruction with each field at its own bit, but with zeros for its header.
    pub fn instruction(self) -> Signal<'m> {
        self.body.shifted_up(fields::header::END)
    }

    /// Wires with the turns of each loop.
    pub fn turns_of<const LOOPS: usize>(self, names: [&str; LOOPS]) -> [Signal<'m>; LOOPS] {
        let turns = self.turns.parts(TURNS);
        std::array::from_fn(|index| self.valid.module().wire(names[index], turns[index]))
    }
}

fn end_of_fields(unit: Unit) -> u32 {
    match unit {
        Unit::Load => fields::transfer::END,
        // A store has no ids and no scales.
        Unit::Store => fields::transfer::HAS_IDS.low,
        Unit::Matrix => fields::multiply::END,
        Unit::Vector => fields::vector::END,
    }
}

/// The extents of a unit's instruction.
fn loops(unit: Unit) -> &'static [BitField] {
    match unit {
        Unit::Load | Unit::Store => &[fields::transfer::ROWS],
        Unit::Matrix => &[fields::multiply::ROWS, fields::multiply::COLUMNS, fields::multiply::DEPTH],
        Unit::Vector => &[fields::vector::OUTER, fields::vector::INNER],
    }
}
