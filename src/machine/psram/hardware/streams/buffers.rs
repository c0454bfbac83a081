//! The squares of `a` in latches, and a register for the byte that streams.
//!
//! An instruction sums products of the *factors* `a` and `b`, and adds an *addend*, such as a bias. A
//! *square* holds `side` by `side` elements of a matrix, as `side` *lines* of `side` columns. `b` and the
//! addend *stream*: each byte is used as it arrives from the bus.

use crate::{
    chip::{
        fields::{Code, Fields, PORT_CODE, instruction_type},
        indices::Indices,
        ports::BYTE,
    },
    hdl::{BIT, Error, Module, bus, concat, ports, unsigned},
    isa::{Field, FixedChip, Pairing, Port},
    machine::psram::hardware::{
        latch_file::{self, latch_file},
        square::{BytePlace, OperandLoops, RowReader},
    },
};

ports! {
    parameters(chip: &FixedChip);
    input instruction: instruction_type(chip);
    inputs indices: Indices(chip);
    /// The current operand: 0 a, 1 b, 2 the addend, 3 the result.
    input port: PORT_CODE;
    /// The place of the byte on the bus within its square.
    input burst_line: unsigned(chip.side_bits());
    input burst_column: unsigned(chip.side_bits());
    /// The byte on the bus goes into a square. It is in `read_data` in the next cycle.
    input byte_is_kept: BIT;
    /// The byte on the bus goes to the arithmetic. It is in `read_data` in the next cycle.
    input byte_streams: BIT;
    /// Each row of the array reads its own a.
    input all_rows: BIT, if chip.rows > 1;
    input read_data: BYTE;
    /// The number of the square that is written and read.
    input square: BIT, if !chip.machine().is_compact();
    /// An operand for each row of the array, with the first row's in the lowest bits.
    output a: bus(chip.rows, unsigned(chip.operand_bits));
    output b: unsigned(chip.operand_bits);
    output addend: unsigned(chip.word_bits);
}

pub fn buffers(chip: &FixedChip) -> Result<Unit, Error> {
    let m = Module::new(
        format!("{}_buffers", chip.name),
        format!(
            "Latches that hold a in squares of {0} x {0} bytes, {1} at a time. If the addend has two bytes, \
             the last square also takes its high bytes. The bytes of b, and the addend's low bytes, are not \
             kept: they stream through one register.\n\
             Every output comes one cycle after its indices.",
            chip.side,
            chip.kept_squares()
        ),
    );
    let ports = Ports::declare(&m, chip);
    let fields = Fields::new(chip, ports.instruction, "");
    let square = ports.square.unwrap_or(m.low());

    // The squares are read for `a`, and later for the addend.
    let followed_loop = |name, field: fn(Port) -> Field| {
        let is_addend = Port::Addend.is_in(ports.port);
        m.wire(name, is_addend.mux(fields.get(field(Port::Addend)), fields.get(field(Port::A))))
    };
    let loops = OperandLoops {
        line: followed_loop("line_loop", Field::RowLoop),
        column: followed_loop("column_loop", Field::ColumnLoop),
    };
    let in_tile = ports.indices.low_bits(chip.side_bits());
    let read_place = BytePlace {
        line: in_tile.follow("read_line", loops.line, 0),
        column: in_tile.follow("read_column", loops.column, 0),
    };
    let write_place = BytePlace { line: ports.burst_line, column: ports.burst_column };
    let reader = ports.all_rows.map(|all_rows| RowReader::new(chip, read_place, all_rows, loops));

    let square_bytes = (chip.side * chip.side) as u32;
    let latches =
        latch_file(chip.process(), &format!("{}_buffer_latches", chip.name), square_bytes, BYTE.bits());
    // For each square, the byte that each of its banks gives. With one row, a square is one bank.
    let by_square = Vec::from_iter((0..chip.kept_squares()).map(|number| {
        let name = format!("square_{number}");
        let is_written = m.wire(format!("{name}_is_written"), ports.byte_is_kept & square.eq(number));
        let latches = latches.place(&m, &name).connect(latch_file::Inputs {
            clk: m.clock(),
            write: is_written.resize(square_bytes) << write_place.index(),
            data: ports.read_data,
        });
        let bytes = latches.words.parts(BYTE);
        match &reader {
            Some(reader) => reader.read_banks(&name, &bytes),
            None => vec![m.wire(format!("{name}_byte"), read_place.index().select(&bytes))],
        }
    }));
    let by_bank = match &by_square[..] {
        [first, second] => (0..chip.rows)
            .map(|bank| m.wire(format!("bank_{bank}"), square.mux(second[bank], first[bank])))
            .collect(),
        _ => by_square[0].clone(),
    };
    let by_row = reader.map_or(by_bank.clone(), |reader| reader.by_row(&by_bank));
    let kept = Vec::from_iter(
        by_row.into_iter().enumerate().map(|(row, byte)| m.delay(format!("kept_{row}"), byte)),
    );
    let streamed = m.delay_when("streamed", m.delay("byte_arrives", ports.byte_streams), ports.read_data);

    m.comment("The pairing says which of the term's factors is the byte that streams: b, a, or both.");
    let is_paired = |pairing| fields.is(Field::Pairing, pairing);
    let first_row = is_paired(Pairing::Plain).mux(kept[0], streamed);
    let rows = [first_row].into_iter().chain(kept[1..].iter().copied());
    ports.a.drive(concat(&Vec::from_iter(rows.rev().map(|byte| byte.resize(chip.operand_bits)))));
    ports.b.drive(is_paired(Pairing::Exchanged).mux(kept[0], streamed).resize(chip.operand_bits));
    let high_byte = fields.get_or_off(Field::Wide(Port::Addend)).mux(kept[0], streamed.msb().repeat(8));
    ports.addend.drive(concat(&[high_byte, streamed]).resize(chip.word_bits));
    ports.finish()
}
