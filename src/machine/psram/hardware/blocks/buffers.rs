//! The operand buffers: squares of bytes in latches, one square for each plane.
//!
//! `a` and `b` each have their own squares while products are summed. Then the addend is loaded over them,
//! and each result replaces its addend. So there is no third buffer.

use crate::{
    chip::{
        fields::{Code, Fields},
        indices::Indices,
        pipeline::{delays, valid_delays},
        ports::BYTE,
    },
    hdl::{BIT, Definition, Error, Module, Signal, concat, unsigned},
    isa::{Chip, Field, Port, WRITE_BACK_LATENCY},
    machine::psram::hardware::{
        bus::plane_type,
        latch_file::latch_file,
        square::{RowReader, Spot},
    },
};

/// What may be written into the squares in this cycle, or for data in the next.
struct Writes<'m> {
    /// One bit for each byte of a square.
    chosen_byte: Signal<'m>,
    byte_loads: Signal<'m>,
    loads_b: Signal<'m>,
    plane: Signal<'m>,
    read_data: Signal<'m>,
    result_comes: Signal<'m>,
    takes_results: Signal<'m>,
    result: Signal<'m>,
    result_is_wide: Signal<'m>,
}

/// The squares that `a` has, and so does `b`.
fn factor_squares(chip: &Chip) -> usize {
    if chip.reads_words() { chip.word_bytes() } else { chip.operand_bytes() }
}

impl<'m> Writes<'m> {
    /// The enables and the data of one square.
    fn of_square(&self, chip: &Chip, number: usize) -> [Signal<'m>; 2] {
        let (m, narrow, wide) = (self.plane.module(), chip.operand_bytes(), chip.word_bytes());
        let has_plane = |plane: Option<usize>, planes| {
            plane.filter(|&plane| plane < planes).map_or(m.constant(BIT, 0), |plane| self.plane.eq(plane))
        };
        let plane_of_b = number.checked_sub(factor_squares(chip));
        let is_loaded =
            self.loads_b.mux(has_plane(plane_of_b, factor_squares(chip)), has_plane(Some(number), wide));
        let holds_results = number < wide;
        let enable = (self.byte_loads & is_loaded) | (self.result_comes & holds_results);
        let enables = self.chosen_byte
            & m.wire(format!("square_{number}_is_written"), enable).repeat(self.chosen_byte.bits());
        if !holds_results {
            return [enables, self.read_data];
        }
        let byte_of = |planes: usize| {
            self.result.as_signed().resize(8 * planes as u32).slice(8 * (planes - 1 - number) as u32, 8)
        };
        let result = if number < narrow {
            self.result_is_wide.mux(byte_of(wide), byte_of(narrow))
        } else {
            byte_of(wide)
        };
        [enables, self.takes_results.mux(result, self.read_data)]
    }
}

pub fn buffers(chip: &Chip) -> Result<Definition, Error> {
    let (a_bits, b_bits) = chip.vector_bits();
    let (narrow, wide) = (chip.operand_bytes(), chip.word_bytes());
    let a_planes = factor_squares(chip);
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
    let indices = Indices::inputs(&m, "", chip);
    let [issue, all_rows, valid, mask, storing] =
        ["issue", "all_rows", "valid", "mask", "storing"].map(|name| m.input(name, BIT));
    let port = m.input("port", unsigned(2));
    let chosen_loops = ["line_loop", "column_loop"].map(|name| m.input(name, unsigned(2)));
    let burst_column = m.input("burst_column", unsigned(chip.side_bits()));
    let (plane, byte_loads) = (m.input("plane", plane_type(chip)), m.input("byte_loads", BIT));
    let read_data = m.input("read_data", unsigned(8));
    let result = m.input("result", unsigned(chip.word_bits));

    let spot_of = |name, port| {
        Spot::of(
            chip,
            name,
            indices,
            [Field::RowLoop(port), Field::ColumnLoop(port)].map(|field| fields.get(field)),
        )
    };
    let element = Spot::of(chip, "chosen", indices, chosen_loops);
    let is_scalar = m.find("chosen_is_scalar").expect("the spot has named it");
    m.comment("A burst runs along the line by itself.");
    let spot = Spot {
        column: m.wire("current_column", (issue | valid | is_scalar).mux(element.column, burst_column)),
        ..element
    };
    let index = m.wire("current_index", spot.index());
    let b_index = m.wire("b_index", issue.mux(spot_of("b", Port::B).index(), index));

    let (early, out) = (WRITE_BACK_LATENCY - 1, spot_of("out", Port::Out));
    m.comment("A latch's enable comes a cycle before its data.");
    let result_comes = valid_delays("result_comes", valid & mask, early)[early];
    let result_index = delays("result_index", out.index(), early)[early];
    let takes_results = m.wire("takes_results", valid | storing);
    let square_bytes = (chip.side * chip.side) as u32;
    let write_index = m.wire("write_index", takes_results.mux(result_index, index));
    let writes = Writes {
        chosen_byte: m.wire("chosen_byte", m.constant(unsigned(square_bytes), 1) << write_index),
        loads_b: m.wire("loads_b", Port::B.is_in(port)),
        result_is_wide: fields.get(Field::Wide(Port::Out)),
        byte_loads,
        plane,
        read_data,
        result_comes,
        takes_results,
        result,
    };

    let latches = latch_file(chip.process(), &format!("{}_buffer_latches", chip.name), square_bytes, 8)?;
    let rows = (chip.rows > 1).then(|| RowReader::new(chip, spot, all_rows, chosen_loops));
    let mut bytes_by_row = vec![Vec::new(); chip.rows];
    for number in 0..wide.max(2 * a_planes) {
        let (name, [enables, data]) = (format!("square_{number}"), writes.of_square(chip, number));
        let square = m.instance(&name, &latches).connect("write", enables).connect("data", data);
        let bytes = square.output("words").parts(BYTE);
        let read = match rows.as_ref().filter(|_| number < narrow) {
            Some(rows) => rows.rows(&rows.banks(&name, &bytes)),
            None => vec![if number < a_planes { index } else { b_index }.select(&bytes)],
        };
        for (row, byte) in read.into_iter().enumerate() {
            let suffix = if row == 0 { String::new() } else { format!("_of_row_{row}") };
            bytes_by_row[row].push(m.delay(format!("{name}_byte{suffix}"), byte));
        }
    }

    let bytes = &bytes_by_row[0];
    let value = |port: Port, first: usize, planes: usize, bits: u32| {
        let of = |count: usize| concat(&bytes[first..first + count]).as_signed().resize(bits).as_unsigned();
        if planes > narrow { fields.get(Field::Wide(port)).mux(of(planes), of(narrow)) } else { of(narrow) }
    };
    let other_rows = bytes_by_row[1..].iter().rev().map(|bytes| concat(bytes).as_signed().resize(a_bits));
    m.output("a", concat(&Vec::from_iter(other_rows.chain([value(Port::A, 0, a_planes, a_bits)]))));
    m.output("b", value(Port::B, a_planes, a_planes, b_bits));
    m.output("addend", value(Port::Addend, 0, wide, chip.word_bits));
    m.output("burst_data", plane.select(&bytes[..wide]));
    m.finish_lean()
}
