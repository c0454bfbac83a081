//! Follows one operand, or the result, through the scratchpad.

use super::{
    super::{
        Blueprint,
        parts::{
            bits::{index_of, wrapped},
            fields::{field, named},
            float::FLOAT,
        },
        scratchpad::LinePlace,
    },
    turn::{OperandRead, OperandUse, PAIR, StripLines},
};
use crate::{
    hdl::{BIT, Error, Signal, bundle, concat, ports, unsigned},
    isa::dense::{
        BitField, DenseCore,
        fields::{source, stepper},
    },
};

/// The codes of a source's field `KIND`.
#[derive(Clone, Copy, Debug)]
pub enum SourceKind {
    Scratchpad = 1,
    Accumulators,
}

bundle! {
    /// Where the walker is in its loops.
    WalkSteps(core: &DenseCore) {
        /// An instruction begins, a strip begins, and a turn is measured in the cycle before it is first on offer.
        begins: BIT;
        begins_strip: BIT;
        measures: BIT;
        /// A turn has been taken, and it is its strip's last.
        ends_turn: BIT;
        ends_strip: BIT;
        /// The next strip starts as many turns later as a strip has elements, since the mask leaves those out.
        is_diagonal: BIT;
        is_first_turn: BIT;
        /// The number of the turn in its strip, modulo the elements of a strip.
        turn: index_of(core.banks());
        /// More than half of the strip lies within the inner loop.
        is_long: BIT;
    }
}

ports! {
    parameters(core: &DenseCore);
    /// The operand's field of the instruction.
    input source: unsigned(source::END);
    inputs steps: WalkSteps(core);
    outputs read: OperandRead(core), prefix "read_";
    outputs operand: OperandUse(core), prefix "operand_";
}

pub fn cursor(plan: Blueprint) -> Result<Unit, Error> {
    let banks = plan.core.banks();
    let m = plan.module(
        "cursor",
        format!(
            "Follows a window through the vector unit's loops. An operand that follows both loops is read in every \
             turn. One that follows only the outer loop is read along that loop, in one turn of {banks}. Any other is \
             read once for each strip."
        ),
    );
    let ports = Ports::declare(&m, plan.core);
    let steps = ports.steps;
    let [rows_outer, rows_inner] = loops_of("rows", ports.source, source::ROWS);
    let [columns_outer, columns_inner] = loops_of("columns", ports.source, source::COLUMNS);
    let follows_outer = m.wire("follows_outer", rows_outer | columns_outer);
    let follows_inner = m.wire("follows_inner", rows_inner | columns_inner);
    let is_down = m.wire("is_down", follows_inner.mux(rows_inner, rows_outer));
    let value = field(ports.source, source::VALUE);
    let window = LinePlace::of_window(plan.core, "window_", value, is_down);

    m.comment("A move by a strip's length along either loop changes neither the column nor the bank.");
    let strip_pitch = m.wire("strip_pitch", window.is_wide.mux(window.pitch << 1, window.pitch));
    let strip_rows = wrapped(window.line, banks);
    let inner_lines = rows_inner.mux(strip_rows, columns_inner.mux(strip_pitch, 0));
    let outer_lines = rows_outer.mux(strip_rows, columns_outer.mux(strip_pitch, 0));
    let stride = m.delay_when("stride", steps.measures, inner_lines + steps.is_diagonal.mux(outer_lines, 0));
    let strip_line = m.delay_when("strip_line", steps.begins, window.line);
    strip_line.set_when(steps.ends_strip, strip_line + stride);

    let line = m.delay_when("line", steps.begins_strip, strip_line);
    let column = m.delay_when("column", steps.begins_strip, window.column);
    let bank = m.delay_when("bank", steps.begins_strip, window.bank);
    let bits = column.bits() + 1;
    let next_column = m.wire("next_column", column.resize(bits) + window.element_banks().resize(bits));
    let turn_lines = rows_outer.mux(1, next_column.msb().mux(window.pitch, 0));
    let turn_lines = m.delay_when("turn_lines", steps.measures, turn_lines);
    let moves = m.wire("moves", steps.ends_turn & follows_outer);
    line.set_when(moves, line + turn_lines);
    bank.set_when(moves, bank + window.element_banks());
    column.set_when(steps.ends_turn & columns_outer, next_column.resize(column.bits()));
    let second_line = line + is_down.mux(wrapped(line, banks / 2), window.pitch);
    let second_line = m.delay_when("second_line", steps.measures, second_line);

    let is_stored = named("", ports.source, source::KIND).is("kind_scratchpad", SourceKind::Scratchpad as u8);
    let is_new = m.wire("is_new", steps.is_first_turn | (follows_outer & (follows_inner | steps.turn.eq(0))));
    let reads = m.wire("reads", is_stored & is_new);
    let has_second = m.wire("has_second", window.is_wide & follows_inner.mux(steps.is_long, follows_outer));
    let wanted = m.delay_when("wanted", steps.measures, concat(&[reads & has_second, reads]));
    let pair = m.register_reset("pair", PAIR, 0);
    pair.set_when(steps.measures & reads, pair + 1);

    let lines = StripLines { second_line, at: LinePlace { line, column, bank, ..window } };
    ports.read.drive(OperandRead { wanted, pair, lines });
    ports.operand.drive(OperandUse {
        pair,
        is_wide: window.is_wide,
        element: (follows_outer & !follows_inner).mux(steps.turn, 0),
        is_shared: !follows_inner,
        is_constant: !is_stored,
        constant: value.resize(FLOAT.bits()),
    });
    ports.finish()
}

/// Whether a stepper is the outer loop, and whether it is the inner one.
pub fn loops_of<'m>(name: &str, word: Signal<'m>, wanted: BitField) -> [Signal<'m>; 2] {
    let m = word.module();
    let is_present = field(field(word, wanted), stepper::IS_PRESENT);
    let is_inner = field(field(word, wanted), stepper::IS_INNER);
    [
        m.wire(format!("{name}_outer"), is_present & !is_inner),
        m.wire(format!("{name}_inner"), is_present & is_inner),
    ]
}
