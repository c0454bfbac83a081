//! The operand buffers: squares of bytes in latches, with one square for each plane of an operand.
//!
//! While products are summed, `a` and `b` each have their own squares. The addend is then loaded over them,
//! and each result replaces its addend. So the addend and the results need no buffers of their own.
//!
//! An instruction sums products of the *factors* `a` and `b`, and adds an *addend*, such as a bias. A
//! *square* holds `side` by `side` elements of a matrix, as `side` *lines* of `side` columns. A *plane* is
//! the part of the PSRAM that holds the same byte of every element. *Write-back* is the unit that rounds sums
//! into results.

use crate::{
    chip::{
        fields::{Code, Fields, LOOP_CODE, PORT_CODE, instruction_type},
        indices::Indices,
        pipeline::{delays, valid_delays},
        ports::BYTE,
    },
    hdl::{BIT, Error, Module, Signal, bus, concat, ports, unsigned},
    isa::{Field, FixedChip, Port, WRITE_BACK_LATENCY},
    machine::psram::hardware::{
        bus::plane_type,
        latch_file::{self, latch_file},
        square::{BytePlace, OperandLoops, RowReader},
    },
};

ports! {
    parameters(chip: &FixedChip);
    input instruction: instruction_type(chip);
    inputs indices: Indices(chip);
    /// The array reads a and b at these indices.
    input issue: BIT;
    /// Each row of the array reads its own a.
    input all_rows: BIT, if chip.rows > 1;
    /// Write-back reads the addend at these indices. With `mask`, its result then replaces that addend.
    input valid: BIT;
    input mask: BIT;
    /// The results are being stored.
    input storing: BIT;
    /// The current operand: 0 a, 1 b, 2 the addend, 3 the result.
    input port: PORT_CODE;
    /// The loops that the current operand's lines and columns follow.
    input line_loop: LOOP_CODE;
    input column_loop: LOOP_CODE;
    /// The column and the plane of the byte on the bus.
    input burst_column: unsigned(chip.side_bits());
    input plane: plane_type(chip);
    /// The byte on the bus is loaded. It is in `read_data` in the next cycle.
    input byte_loads: BIT;
    input read_data: BYTE;
    input result: unsigned(chip.word_bits);
    /// An operand for each row of the array, with the first row's in the lowest bits.
    output a: bus(chip.rows, unsigned(chip.vector_bits().0));
    output b: unsigned(chip.vector_bits().1);
    output addend: unsigned(chip.word_bits);
    /// The byte of a result that is stored.
    output burst_data: BYTE;
}

/// How many squares `a` has. `b` has as many, after them.
fn factor_squares(chip: &FixedChip) -> usize {
    if chip.reads_words() { chip.word_bytes() } else { chip.operand_bytes() }
}

pub fn buffers(chip: &FixedChip) -> Result<Unit, Error> {
    let factor_squares = factor_squares(chip);
    let m = Module::new(
        format!("{}_buffers", chip.name),
        format!(
            "Latches that hold squares of {0} x {0} bytes. An operand takes one square for each byte of its \
             elements, with the top byte in the first. a starts at square 0, and b at square \
             {factor_squares}. After the products, the addend is loaded from square 0 on, and each result \
             replaces its addend.\n\
             Every output comes one cycle after its indices.",
            chip.side
        ),
    );
    let ports = Ports::declare(&m, chip);
    let Ports { indices, issue, valid, .. } = ports;
    let fields = Fields::new(chip, ports.instruction, "");
    let place_of = |name, port| {
        let loops = OperandLoops {
            line: fields.get(Field::RowLoop(port)),
            column: fields.get(Field::ColumnLoop(port)),
        };
        BytePlace::of(chip, name, indices, loops).0
    };

    let current_loops = OperandLoops { line: ports.line_loop, column: ports.column_loop };
    let (element, is_scalar) = BytePlace::of(chip, "chosen", indices, current_loops);
    m.comment("During a load or a store, the loop indices give only the line. The burst counts the columns.");
    let column =
        m.wire("current_column", (issue | valid | is_scalar).mux(element.column, ports.burst_column));
    let current = BytePlace { column, ..element };
    let index = m.wire("current_index", current.index());
    let b_index = m.wire("b_index", issue.mux(place_of("b", Port::B).index(), index));

    let result_place = place_of("out", Port::Out);
    let enable_latency = WRITE_BACK_LATENCY - 1;
    m.comment("A result's latches are enabled one cycle before write-back gives the result.");
    let result_comes = valid_delays("result_comes", valid & ports.mask, enable_latency)[enable_latency];
    let result_index = delays("result_index", result_place.index(), enable_latency)[enable_latency];
    m.comment("The last results leave write-back after their store has begun.");
    let takes_results = m.wire("takes_results", valid | ports.storing);
    let square_bytes = (chip.side * chip.side) as u32;
    let write_index = m.wire("write_index", takes_results.mux(result_index, index));
    let writes = SquareWrites {
        ports,
        chosen_byte: m.wire("chosen_byte", m.constant(unsigned(square_bytes), 1) << write_index),
        loads_b: m.wire("loads_b", Port::B.is_in(ports.port)),
        result_is_wide: fields.get_or_off(Field::Wide(Port::Out)),
        result_comes,
        takes_results,
    };

    // An element is narrow, with an operand's bytes, or wide, with a word's. Only the first row reads a wide
    // `a`.
    let narrow_bytes = chip.operand_bytes();
    let wide_bytes = chip.word_bytes();
    let latches =
        latch_file(chip.process(), &format!("{}_buffer_latches", chip.name), square_bytes, BYTE.bits());
    let reader = ports.all_rows.map(|all_rows| RowReader::new(chip, current, all_rows, current_loops));
    // For each row of the array, the byte that it reads from each square.
    let mut bytes_by_row = vec![Vec::new(); chip.rows];
    for number in 0..wide_bytes.max(2 * factor_squares) {
        let name = format!("square_{number}");
        let inputs = writes.to_square(chip, number);
        let bytes = latches.place(&m, &name).connect(inputs).words.parts(BYTE);
        let read = match reader.as_ref().filter(|_| number < narrow_bytes) {
            Some(reader) => reader.by_row(&reader.read_banks(&name, &bytes)),
            None => vec![if number < factor_squares { index } else { b_index }.select(&bytes)],
        };
        for (row, byte) in read.into_iter().enumerate() {
            let suffix = if row == 0 { String::new() } else { format!("_of_row_{row}") };
            bytes_by_row[row].push(m.delay(format!("{name}_byte{suffix}"), byte));
        }
    }

    let bytes = &bytes_by_row[0];
    let value = |port: Port, first_square: usize, squares: usize, bits: u32| {
        let from_bytes = |count: usize| {
            concat(&bytes[first_square..first_square + count]).as_signed().resize(bits).as_unsigned()
        };
        match squares > narrow_bytes {
            true => fields.get(Field::Wide(port)).mux(from_bytes(squares), from_bytes(narrow_bytes)),
            false => from_bytes(narrow_bytes),
        }
    };
    let (a_bits, b_bits) = chip.vector_bits();
    let first_row = value(Port::A, 0, factor_squares, a_bits);
    let other_rows = bytes_by_row[1..].iter().rev().map(|bytes| concat(bytes).as_signed().resize(a_bits));
    ports.a.drive(concat(&Vec::from_iter(other_rows.chain([first_row]))));
    ports.b.drive(value(Port::B, factor_squares, factor_squares, b_bits));
    ports.addend.drive(value(Port::Addend, 0, wide_bytes, chip.word_bits));
    ports.burst_data.drive(ports.plane.select(&bytes[..wide_bytes]));
    ports.finish()
}

/// What decides the writes to all squares: of a byte from the bus, or of a result.
struct SquareWrites<'m> {
    ports: Ports<'m>,
    /// A bit for each byte of a square, which is set for the byte that may be written.
    chosen_byte: Signal<'m>,
    loads_b: Signal<'m>,
    result_is_wide: Signal<'m>,
    /// A result will be written in the next cycle.
    result_comes: Signal<'m>,
    /// The data is a result, and not a byte from the bus.
    takes_results: Signal<'m>,
}

impl<'m> SquareWrites<'m> {
    /// The inputs of the latches of square `number`.
    fn to_square(&self, chip: &FixedChip, number: usize) -> latch_file::Inputs<'m> {
        let Ports { plane, byte_loads, read_data, result, .. } = self.ports;
        let m = plane.module();
        // Whether the plane on the bus goes to this square, for an operand that has these squares.
        let takes_plane = |squares: std::ops::Range<usize>| match squares.contains(&number) {
            true => plane.eq(number - squares.start),
            false => m.low(),
        };
        let b_squares = factor_squares(chip)..2 * factor_squares(chip);
        let is_loaded = self.loads_b.mux(takes_plane(b_squares), takes_plane(0..chip.word_bytes()));
        let holds_results = number < chip.word_bytes();
        let is_written = (byte_loads & is_loaded) | (self.result_comes & holds_results);
        let is_written = m.wire(format!("square_{number}_is_written"), is_written);
        let write = self.chosen_byte & is_written.repeat(self.chosen_byte.bits());

        let mut data = read_data;
        if holds_results {
            // This square's byte of a result that is stored in so many bytes.
            let own_byte = |bytes: usize| {
                result.as_signed().resize(8 * bytes as u32).slice(8 * (bytes - 1 - number) as u32, 8)
            };
            let mut result_byte = own_byte(chip.word_bytes());
            if number < chip.operand_bytes() {
                result_byte = self.result_is_wide.mux(result_byte, own_byte(chip.operand_bytes()));
            }
            data = self.takes_results.mux(result_byte, read_data);
        }
        latch_file::Inputs { clk: m.clock(), write, data }
    }
}
