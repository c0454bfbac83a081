//! Where a byte lies in a square of the buffers, and how the array's rows read it.

use crate::{
    chip::{fields::Code, indices::Indices},
    hdl::{Signal, concat},
    isa::{Chip, Loop},
};

/// A byte of a square.
#[derive(Clone, Copy)]
pub struct Spot<'m> {
    pub line: Signal<'m>,
    pub column: Signal<'m>,
}

impl<'m> Spot<'m> {
    /// Where an operand's element lies, as wires whose names start with `name`. A vector is kept in the last
    /// line and a scalar in the last byte, which are the last that results overwrite.
    pub fn of(
        chip: &Chip,
        name: &str,
        indices: Indices<'m>,
        [row_loop, column_loop]: [Signal<'m>; 2],
    ) -> Self {
        let (m, bits) = (row_loop.module(), chip.side_bits());
        let in_block = Indices::by_loop(|axis| {
            [indices.row, indices.lane, indices.depth][axis as usize - 1].resize(bits)
        });
        let last = chip.side as u32 - 1;
        let column = in_block.follow(&format!("{name}_place"), column_loop, 0);
        let is_scalar = m.wire(format!("{name}_is_scalar"), !row_loop.any() & !column_loop.any());
        Self {
            line: in_block.follow(&format!("{name}_line"), row_loop, last),
            column: m.wire(format!("{name}_column"), is_scalar.mux(last, column)),
        }
    }

    pub fn index(self) -> Signal<'m> {
        concat(&[self.line, self.column])
    }
}

/// Reads one byte for each row of the array. They may lie along a line or down a column. Byte (line, column)
/// counts as in bank `(line + column) mod rows`, so this costs little more than one read port.
pub struct RowReader<'m> {
    /// By bank.
    addresses: Vec<Signal<'m>>,
    /// By row.
    banks: Vec<Signal<'m>>,
    side: usize,
}

impl<'m> RowReader<'m> {
    /// The first row's byte is at `spot`. Without `all_rows`, so is every other's.
    pub fn new(
        chip: &Chip,
        spot: Spot<'m>,
        all_rows: Signal<'m>,
        [row_loop, column_loop]: [Signal<'m>; 2],
    ) -> Self {
        let (m, bank_bits) = (all_rows.module(), chip.rows.ilog2());
        let down = m.wire("rows_lie_down", all_rows & Loop::Row.is_in(row_loop));
        let across = m.wire("rows_lie_across", all_rows & Loop::Row.is_in(column_loop));
        let [line_bank, column_bank] =
            [spot.line, spot.column].map(|coordinate| coordinate.resize(bank_bits));
        let address = |bank: usize| {
            let line = spot
                .line
                .with_first(down.mux(m.constant(line_bank.ty(), bank as i128) - column_bank, line_bank));
            let index = Spot { line, ..spot }.index();
            m.wire(format!("bank_{bank}_address"), index.slice(bank_bits, index.bits() - bank_bits))
        };
        let addresses = (0..chip.rows).map(address).collect();
        // The array's rows start at a multiple of their number, whatever the loop's own start.
        let first = m.wire("row_0_bank", down.mux(0, line_bank) + across.mux(0, column_bank));
        let others = (1..chip.rows)
            .map(|row| m.wire(format!("row_{row}_bank"), (down | across).mux(first + row, first)));
        Self { addresses, banks: [first].into_iter().chain(others).collect(), side: chip.side }
    }

    /// A byte from each bank of a square.
    pub fn banks(&self, square: &str, bytes: &[Signal<'m>]) -> Vec<Signal<'m>> {
        let bank = |(bank, address): (usize, &Signal<'m>)| {
            let is_here = |&byte: &usize| (byte / self.side + byte) % self.banks.len() == bank;
            let members: Vec<_> = (0..bytes.len()).filter(is_here).map(|byte| bytes[byte]).collect();
            address.module().wire(format!("{square}_bank_{bank}"), address.select(&members))
        };
        self.addresses.iter().enumerate().map(bank).collect()
    }

    /// Those bytes, by row.
    pub fn rows(&self, banks: &[Signal<'m>]) -> Vec<Signal<'m>> {
        self.banks.iter().map(|bank| bank.select(banks)).collect()
    }
}
