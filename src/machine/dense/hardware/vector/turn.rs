//! What the parts of the vector unit tell each other about a turn and about a beat.

use super::super::{
    matrix::{ENTRY, SumsRead},
    parts::{bits::index_of, float::FLOAT},
    scratchpad::LinePlace,
};
use crate::{
    hdl::{BIT, Signal, Type, bundle, bundle_group, bus, unsigned},
    isa::dense::{
        DenseCore,
        fields::{extent, vector},
        timing::OPEN_TURNS,
    },
};

/// The beats of a whole turn.
pub const BEATS: usize = 4;
pub const BEAT: Type = unsigned(BEATS.ilog2());
/// An index of a loop.
pub const INDEX: Type = unsigned(extent::START.bits + 1);
/// A buffer has a *pair* of lines for each turn that can be open. Only a strip of 32-bit elements needs the second.
pub const PAIR: Type = unsigned(OPEN_TURNS.ilog2());

/// The codes of the field `TERM`.
#[derive(Clone, Copy, Debug)]
pub enum TermCode {
    Times = 1,
    Copy,
    Select,
}

bundle_group! {
    /// A strip's elements in the scratchpad.
    StripLines(core: &DenseCore) {
        /// The line of the second half of a strip of 32-bit elements.
        second_line: index_of(core.lines);
        ..at: LinePlace(core);
    }
}

bundle_group! {
    /// What a turn needs of one operand from the scratchpad.
    OperandRead(core: &DenseCore) {
        /// A bit for each of the two lines.
        wanted: bus(2, BIT);
        /// Where the lines go in the operand's buffer.
        pair: PAIR;
        ..lines: StripLines(core);
    }
}

bundle_group! {
    TurnReads(core: &DenseCore) {
        ..a: OperandRead(core);
        ..b: OperandRead(core);
        ..c: OperandRead(core);
    }
}

bundle! {
    /// Where the lanes find an operand.
    OperandUse(core: &DenseCore) {
        pair: PAIR;
        is_wide: BIT;
        /// The first lane's element in the pair. With `is_shared`, all lanes get that one.
        element: index_of(core.banks());
        is_shared: BIT;
        is_constant: BIT;
        constant: FLOAT;
    }
}

bundle! {
    /// The fields of an instruction that say what a lane computes.
    LaneSettings() {
        term: unsigned(vector::TERM.bits);
        function: unsigned(vector::FUNCTION.bits);
        /// `b` comes from the accumulators.
        takes_sums: BIT;
        negates: BIT;
        is_max: BIT;
        /// `c` is a mask, and is not added.
        is_masked_by_c: BIT;
        has_relu: BIT;
        precision: unsigned(vector::PRECISION.bits);
    }
}

bundle_group! {
    VectorTurn(core: &DenseCore) {
        /// The strip's elements that have a term, and those whose results are written.
        kept: bus(core.banks(), BIT);
        written: bus(core.banks(), BIT);
        last_beat: BEAT;
        /// The totals go on from the turn before, and they go on to the next.
        continues: BIT;
        is_continued: BIT;
        ends_instruction: BIT;
        /// The index that an id is compared with in the first lane, and whether it grows along the lanes.
        index: INDEX;
        is_index_inner: BIT;
        /// The accumulators from one of a cell's columns to its next.
        column_entries: ENTRY;
        ..drain: SumsRead(core);
        ..settings: LaneSettings();
        ..a: OperandUse(core);
        ..b: OperandUse(core);
        ..c: OperandUse(core);
        ..out: StripLines(core);
    }
}

bundle! {
    BeatTerms(core: &DenseCore) {
        kept: bus(core.lanes, BIT);
        continues: BIT;
        index: INDEX;
        is_index_inner: BIT;
    }
}

bundle_group! {
    /// What becomes of a beat's results.
    BeatResult(core: &DenseCore) {
        written: bus(core.lanes, BIT);
        number: BEAT;
        /// The results so far are written to the scratchpad.
        ends_line: BIT;
        ends_instruction: BIT;
        ..at: LinePlace(core);
    }
}

bundle_group! {
    VectorBeat(core: &DenseCore) {
        ..a: OperandUse(core);
        ..b: OperandUse(core);
        ..c: OperandUse(core);
        ..settings: LaneSettings();
        ..terms: BeatTerms(core);
        ..drain: SumsRead(core);
        ..result: BeatResult(core);
    }
}

impl<'m> StripLines<'m> {
    /// The place of the first line, or of the second.
    pub fn half(self, is_second: Signal<'m>) -> LinePlace<'m> {
        LinePlace { line: is_second.mux(self.second_line, self.at.line), ..self.at }
    }
}
