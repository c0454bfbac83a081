//! Where a byte lies in a square of the buffers, and how the array's rows read their bytes from it.
//!
//! A *square* holds `side` by `side` elements of a matrix, as `side` *lines* of `side` columns. The *array*
//! is a column of multipliers, one in each row. The *addend* is what an instruction adds to its sums, such as
//! a bias.

use crate::{
    chip::{fields::Code, indices::Indices},
    hdl::{Signal, concat},
    isa::{FixedChip, Loop},
};

/// The codes of the loops that an operand's lines and columns follow.
#[derive(Clone, Copy)]
pub struct OperandLoops<'m> {
    pub line: Signal<'m>,
    pub column: Signal<'m>,
}

/// The place of a byte in a square.
#[derive(Clone, Copy)]
pub struct BytePlace<'m> {
    pub line: Signal<'m>,
    pub column: Signal<'m>,
}

impl<'m> BytePlace<'m> {
    /// The place of an operand's element, and whether the operand is a scalar. The wires' names start with
    /// `name`.
    ///
    /// Results overwrite the addend in its square. So a vector is kept in the last line, and a scalar in the
    /// last byte, which are the last that results overwrite.
    pub fn of(
        chip: &FixedChip,
        name: &str,
        indices: Indices<'m>,
        loops: OperandLoops<'m>,
    ) -> (Self, Signal<'m>) {
        let m = loops.line.module();
        let in_tile = indices.low_bits(chip.side_bits());
        let last = chip.side as u32 - 1;
        let column = in_tile.follow(&format!("{name}_place"), loops.column, 0);
        let is_scalar = m.wire(format!("{name}_is_scalar"), !loops.line.any() & !loops.column.any());
        let line = in_tile.follow(&format!("{name}_line"), loops.line, last);
        let column = m.wire(format!("{name}_column"), is_scalar.mux(last, column));
        (Self { line, column }, is_scalar)
    }

    /// The byte's number in its square.
    pub fn index(self) -> Signal<'m> {
        concat(&[self.line, self.column])
    }
}

/// Reads one byte for each row of the array. The bytes may lie along a line or down a column.
///
/// Byte (line, column) belongs to bank `(line + column) mod rows`, so in either direction the rows read
/// different banks. Each bank's multiplexer covers only its own bytes, and together they cost little more
/// than one read port.
pub struct RowReader<'m> {
    /// For each bank, which of its bytes is read.
    bank_addresses: Vec<Signal<'m>>,
    /// For each row, the bank that has its byte.
    row_banks: Vec<Signal<'m>>,
    side: usize,
}

impl<'m> RowReader<'m> {
    /// The first row's byte is at `place`. While `all_rows` is low, every row gets that same byte.
    pub fn new(
        chip: &FixedChip,
        place: BytePlace<'m>,
        all_rows: Signal<'m>,
        loops: OperandLoops<'m>,
    ) -> Self {
        let m = all_rows.module();
        let bank_bits = chip.rows.ilog2();
        m.comment(
            "Byte (line, column) is in bank (line + column) mod rows, so each row of the array reads its \
             own bank.",
        );
        let down = m.wire("rows_lie_down", all_rows & Loop::Row.is_in(loops.line));
        let across = m.wire("rows_lie_across", all_rows & Loop::Row.is_in(loops.column));
        let low_line = place.line.resize(bank_bits);
        let low_column = place.column.resize(bank_bits);
        let address = |bank: usize| {
            let own_low_line = down.mux(m.constant(low_line.ty(), bank as i128) - low_column, low_line);
            let index = BytePlace { line: place.line.with_low_bits(own_low_line), ..place }.index();
            m.wire(format!("bank_{bank}_address"), index.slice(bank_bits, index.bits() - bank_bits))
        };
        let bank_addresses = (0..chip.rows).map(address).collect();
        // The array's first row has an index that is a multiple of `rows`, even if the row loop starts later.
        // So the low bits of the coordinate that follows the rows count as zero.
        let first = m.wire("row_0_bank", down.mux(0, low_line) + across.mux(0, low_column));
        let others = (1..chip.rows)
            .map(|row| m.wire(format!("row_{row}_bank"), (down | across).mux(first + row, first)));
        Self { bank_addresses, row_banks: [first].into_iter().chain(others).collect(), side: chip.side }
    }

    /// One of a square's `bytes` from each bank. The wires' names start with `square`.
    pub fn read_banks(&self, square: &str, bytes: &[Signal<'m>]) -> Vec<Signal<'m>> {
        let banks = self.bank_addresses.len();
        let read = |(bank, address): (usize, &Signal<'m>)| {
            // The index is `line * side + column`, and `side` is a multiple of `banks`.
            let is_in_bank = |&index: &usize| (index / self.side + index) % banks == bank;
            let own_bytes = Vec::from_iter((0..bytes.len()).filter(is_in_bank).map(|index| bytes[index]));
            address.module().wire(format!("{square}_bank_{bank}"), address.select(&own_bytes))
        };
        self.bank_addresses.iter().enumerate().map(read).collect()
    }

    /// The bytes from [`Self::read_banks`], in the order of the array's rows.
    pub fn by_row(&self, by_bank: &[Signal<'m>]) -> Vec<Signal<'m>> {
        self.row_banks.iter().map(|bank| bank.select(by_bank)).collect()
    }
}
