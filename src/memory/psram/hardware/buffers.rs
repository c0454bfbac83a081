//! The operand buffers: squares of bytes in latches, one square for each plane.
//!
//! `a` and `b` each have their own squares while products are summed. Then the addend is loaded over them,
//! and each result replaces its addend. So there is no third buffer.

use super::{bursts::plane_type, latch_file::latch_file};
use crate::{
    chip::{
        fields::Fields,
        indices::Indices,
        pipeline::{WRITE_BACK_LATENCY, delays, valid_delays},
    },
    hdl::{BIT, Definition, Error, Module, Signal, concat, signed, unsigned},
    isa::{Chip, Field, Loop, Port},
};

/// A byte of a square.
#[derive(Clone, Copy)]
struct Spot<'m> {
    line: Signal<'m>,
    column: Signal<'m>,
}

impl<'m> Spot<'m> {
    /// Where an operand's element lies. A vector is kept in the last line and a scalar in the last byte,
    /// which are the last that results overwrite.
    fn of(chip: &Chip, indices: Indices<'m>, [row_loop, column_loop]: [Signal<'m>; 2]) -> Self {
        let bits = chip.side_bits();
        let is_vector = !row_loop.any();
        let is_scalar = is_vector & !column_loop.any();
        Self {
            line: indices.coordinate(row_loop).resize(bits) | is_vector.repeat(bits),
            column: indices.coordinate(column_loop).resize(bits) | is_scalar.repeat(bits),
        }
    }

    fn index(self) -> Signal<'m> {
        concat(&[self.line, self.column])
    }
}

pub fn buffers(chip: &Chip) -> Result<Definition, Error> {
    let (a_bits, b_bits) = chip.vector_bits();
    let (narrow, wide) = (chip.operand_bytes(), chip.word_bytes());
    let a_planes = if chip.adam_factor_bits.is_some() { wide } else { narrow };
    let m = Module::new(
        format!("{}_buffers", chip.name),
        format!(
            "Squares of {0} x {0} bytes, top byte first. a is loaded from square 0 on and b from square {a_planes}.\n\
             Then the addend is loaded from square 0 on, and each result takes its addend's place.\n\
             Whatever is read comes a cycle after its indices.",
            chip.side
        ),
    );
    let fields = Fields::input(&m, chip);
    let indices = Indices::inputs(&m, chip);
    let [issue, all_rows, valid, mask, storing] =
        ["issue", "all_rows", "valid", "mask", "storing"].map(|name| m.input(name, BIT));
    let port = m.input("port", unsigned(2));
    let chosen_loops = ["line_loop", "column_loop"].map(|name| m.input(name, unsigned(2)));
    let burst_column = m.input("burst_column", unsigned(chip.side_bits()));
    let (plane, byte_loads) = (m.input("plane", plane_type(chip)), m.input("byte_loads", BIT));
    let read_data = m.input("read_data", unsigned(8));
    let result = m.input("result_0", signed(chip.word_bits));

    let spot_of = |port| {
        Spot::of(
            chip,
            indices,
            [Field::RowLoop(port), Field::ColumnLoop(port)].map(|field| fields.get(field)),
        )
    };
    let element = Spot::of(chip, indices, chosen_loops);
    let is_scalar = !chosen_loops[0].any() & !chosen_loops[1].any();
    let column = (issue | valid | is_scalar).mux(element.column, burst_column);
    let spot = Spot { line: m.wire("spot_line", element.line), column: m.wire("spot_column", column) };
    let b_index = m.wire("b_index", issue.mux(spot_of(Port::B).index(), spot.index()));

    // A latch's enable comes a cycle before its data.
    let early = WRITE_BACK_LATENCY - 1;
    let result_comes = valid_delays("result_comes", valid & mask, early)[early];
    let result_index = delays("result_index", spot_of(Port::Out).index(), early)[early];
    let takes_results = m.wire("takes_results", valid | storing);
    let squares = (chip.side * chip.side) as u32;
    let write_index = m.wire("write_index", takes_results.mux(result_index, spot.index()));
    let chosen_byte = m.wire("chosen_byte", m.constant(unsigned(squares), 1) << write_index);
    let loads_b = m.wire("loads_b", port.eq(Port::B as u32));

    let latches = latch_file(&format!("{}_buffer_latches", chip.name), squares, 8)?;
    let result_byte = |count: usize, number: usize| {
        result.resize(8 * count as u32).slice(8 * (count - 1 - number) as u32, 8)
    };
    let mut bytes_by_row = vec![Vec::new(); chip.rows];
    for number in 0..wide.max(2 * a_planes) {
        let own_load = if number < wide { !loads_b & plane.eq(number) } else { m.constant(BIT, 0) };
        let is_of_b = (a_planes..2 * a_planes).contains(&number);
        let loads =
            byte_loads & if is_of_b { own_load | (loads_b & plane.eq(number - a_planes)) } else { own_load };
        let (enable, data) = if number < wide {
            let as_narrow = result_byte(narrow, number.min(narrow - 1));
            let byte = fields.get(Field::Wide(Port::Out)).mux(result_byte(wide, number), as_narrow);
            (
                loads | result_comes,
                takes_results.mux(if number < narrow { byte } else { result_byte(wide, number) }, read_data),
            )
        } else {
            (loads, read_data)
        };
        let square = m.instance(format!("square_{number}"), &latches);
        square.connect("write", chosen_byte & enable.repeat(squares)).connect("data", data);
        let bytes: Vec<_> = (0..squares).map(|byte| square.output("words").slice(8 * byte, 8)).collect();
        let read = match number {
            _ if number < narrow && chip.rows > 1 => {
                read_rows(chip, number, &bytes, spot, all_rows, chosen_loops)
            }
            _ if number < a_planes => vec![spot.index().select(&bytes)],
            _ => vec![b_index.select(&bytes)],
        };
        for (row, byte) in read.into_iter().enumerate() {
            bytes_by_row[row].push(m.delay(format!("square_{number}_byte_{row}"), byte));
        }
    }

    let bytes = &bytes_by_row[0];
    let value = |port: Port, first: usize, planes: usize, bits: u32| {
        let of = |count: usize| concat(&bytes[first..first + count]).as_signed().resize(bits);
        if planes > narrow { fields.get(Field::Wide(port)).mux(of(planes), of(narrow)) } else { of(narrow) }
    };
    m.output("a_0", value(Port::A, 0, a_planes, a_bits));
    for (row, bytes) in bytes_by_row.iter().enumerate().skip(1) {
        m.output(format!("a_{row}"), concat(bytes).as_signed().resize(a_bits));
    }
    m.output("b_0", value(Port::B, a_planes, a_planes, b_bits));
    m.output("addend_0", value(Port::Addend, 0, wide, chip.word_bits));
    m.output("burst_data", plane.select(&bytes[..wide]));
    m.finish()
}

/// One byte of `a` for each row of the array, which may lie along a line or down a column. Byte (line, column)
/// counts as in bank `(line + column) mod rows`, so this costs little more than one read port.
fn read_rows<'m>(
    chip: &Chip,
    square: usize,
    bytes: &[Signal<'m>],
    spot: Spot<'m>,
    all_rows: Signal<'m>,
    loops: [Signal<'m>; 2],
) -> Vec<Signal<'m>> {
    let (m, rows, bank_bits) = (all_rows.module(), chip.rows, chip.rows.ilog2());
    let [down, across] = loops.map(|code| all_rows & code.eq(Loop::Row as u32));
    let [line_bank, column_bank] = [spot.line, spot.column].map(|coordinate| coordinate.resize(bank_bits));
    let banks: Vec<_> = (0..rows)
        .map(|bank| {
            let line_here = down.mux(m.constant(line_bank.ty(), bank as i128) - column_bank, line_bank);
            let line = ((spot.line >> bank_bits) << bank_bits) | line_here.resize(spot.line.bits());
            let index = concat(&[line, spot.column]).slice(bank_bits, 2 * spot.line.bits() - bank_bits);
            let is_here = |&byte: &usize| (byte / chip.side + byte) % rows == bank;
            let members: Vec<_> = (0..bytes.len()).filter(is_here).map(|byte| bytes[byte]).collect();
            m.wire(format!("square_{square}_bank_{bank}"), index.select(&members))
        })
        .collect();
    // The array's rows start at a multiple of their number, whatever the loop's own start.
    let first_bank =
        m.wire(format!("square_{square}_first_bank"), down.mux(0, line_bank) + across.mux(0, column_bank));
    let bank_of =
        |row: usize| if row == 0 { first_bank } else { (down | across).mux(first_bank + row, first_bank) };
    (0..rows).map(|row| bank_of(row).select(&banks)).collect()
}
