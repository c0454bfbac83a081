//! Where an access of the scratchpad starts, and which way it runs. `isa/dense/window.rs` has the layout.

use super::super::parts::{
    bits::{index_of, wrapped},
    fields::{field, named},
    float::HALFWORD,
};
use crate::{
    hdl::{BIT, Signal, bundle, bundle_group, bus},
    isa::dense::{DenseCore, fields::window},
};

bundle! {
    /// As many neighbouring halfwords of a window as there are banks.
    LinePlace(core: &DenseCore) {
        /// The line of the first halfword.
        line: index_of(core.lines);
        /// The lines from one panel to the next.
        pitch: index_of(core.lines);
        /// The halfwords before the first in its panel's row.
        column: index_of(core.banks());
        /// The bank of the first halfword. Each further halfword is in the next bank.
        bank: index_of(core.banks());
        /// The elements run down a column, and not along a row.
        is_down: BIT;
        /// An element has two halfwords.
        is_wide: BIT;
    }
}

bundle_group! {
    /// A unit's request to read.
    LineRead(core: &DenseCore) {
        valid: BIT;
        ..at: LinePlace(core);
    }
}

bundle_group! {
    /// A unit's request to write. `mask` has a bit for each halfword of `data` that is written.
    LineWrite(core: &DenseCore) {
        valid: BIT;
        mask: bus(core.banks(), BIT);
        data: bus(core.banks(), HALFWORD);
        ..at: LinePlace(core);
    }
}

impl<'m> LinePlace<'m> {
    /// The start of an instruction's window. The names of its wires start with `prefix`.
    pub fn of_window(core: &DenseCore, prefix: &str, fields: Signal<'m>, is_down: Signal<'m>) -> Self {
        let m = fields.module();
        let line_bits = index_of(core.lines).bits();
        let bank_bits = index_of(core.banks()).bits();
        let column = named(prefix, fields, window::COLUMN).resize(bank_bits);
        Self {
            line: named(prefix, fields, window::LINE).resize(line_bits),
            pitch: named(prefix, fields, window::PITCH).resize(line_bits),
            column,
            bank: m.wire(format!("{prefix}bank"), column + field(fields, window::ROTATION).resize(bank_bits)),
            is_down,
            is_wide: named(prefix, fields, window::IS_WIDE),
        }
    }

    /// The place that lies a power of two of `steps` further: rows of BF16 elements if `goes_down`, and otherwise
    /// halfwords along a row.
    pub fn moved(self, goes_down: Signal<'m>, steps: usize) -> Self {
        let banks = 1 << self.bank.bits();
        let along = match steps / banks {
            0 => self.column.ge(banks - steps).mux(self.pitch, 0),
            panels => self.pitch << panels.ilog2(),
        };
        Self {
            line: self.line + goes_down.mux(wrapped(self.line, steps), along),
            column: goes_down.mux(self.column, self.column + steps % banks),
            bank: self.bank + steps % banks,
            ..self
        }
    }

    /// The halfwords of an element, as a number of banks.
    pub fn element_banks(self) -> Signal<'m> {
        self.is_wide.mux(wrapped(self.bank, 2), 1)
    }
}
