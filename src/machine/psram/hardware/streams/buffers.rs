//! The squares of `a` in latches, and the byte that streams.

use crate::{
    chip::{
        fields::{Code, Fields},
        indices::Indices,
        ports::BYTE,
    },
    hdl::{BIT, Definition, Error, Module, concat, unsigned},
    isa::{Chip, Field, Pairing, Port},
    machine::psram::hardware::{
        latch_file::latch_file,
        square::{RowReader, Spot},
    },
};

pub fn buffers(chip: &Chip) -> Result<Definition, Error> {
    let m = Module::new(
        format!("{}_buffers", chip.name),
        format!(
            "Holds squares of {0} x {0} bytes: blocks of a, and in the last square the high plane of a wide addend.\n\
             b and the addend's low plane pass through one register. All come a cycle after their indices.",
            chip.side
        ),
    );
    let (fields, bits) = (Fields::input(&m, chip), chip.side_bits());
    let (indices, port) = (Indices::inputs(&m, "", chip), m.input("port", unsigned(2)));
    let [line, column] = ["burst_line", "burst_column"].map(|name| m.input(name, unsigned(bits)));
    let [byte_is_kept, byte_streams, all_rows] =
        ["byte_is_kept", "byte_streams", "all_rows"].map(|name| m.input(name, BIT));
    let (read_data, square) =
        (m.input("read_data", BYTE), m.input("square", BIT) & !chip.machine().is_compact());

    let loops = [("line_loop", Field::RowLoop as fn(Port) -> Field), ("column_loop", Field::ColumnLoop)].map(
        |(name, field)| {
            m.wire(
                name,
                Port::Addend.is_in(port).mux(fields.get(field(Port::Addend)), fields.get(field(Port::A))),
            )
        },
    );
    let in_block = Indices {
        row: indices.row.resize(bits),
        lane: indices.lane.resize(bits),
        depth: indices.depth.resize(bits),
    };
    let spot = Spot {
        line: in_block.follow("read_line", loops[0], 0),
        column: in_block.follow("read_column", loops[1], 0),
    };
    let rows = (chip.rows > 1).then(|| RowReader::new(chip, spot, all_rows, loops));

    let square_bytes = (chip.side * chip.side) as u32;
    let latches = latch_file(chip.process(), &format!("{}_buffer_latches", chip.name), square_bytes, 8)?;
    let squares = Vec::from_iter((0..chip.kept_squares()).map(|number| {
        let name = format!("square_{number}");
        let is_written =
            m.wire(format!("{name}_is_written"), byte_is_kept & if number == 0 { !square } else { square });
        let enables = is_written.resize(square_bytes) << Spot { line, column }.index();
        let bytes = m
            .instance(&name, &latches)
            .connect("write", enables)
            .connect("data", read_data)
            .output("words")
            .parts(BYTE);
        match &rows {
            Some(rows) => rows.banks(&name, &bytes),
            None => vec![m.wire(format!("{name}_byte"), spot.index().select(&bytes))],
        }
    }));
    let mut read = squares[0].clone();
    if let [first, second] = &squares[..] {
        read = (0..chip.rows)
            .map(|bank| m.wire(format!("bank_{bank}"), square.mux(second[bank], first[bank])))
            .collect();
    }
    let by_row = rows.map_or(read.clone(), |rows| rows.rows(&read));
    let kept = Vec::from_iter(
        by_row.into_iter().enumerate().map(|(row, byte)| m.delay(format!("kept_{row}"), byte)),
    );
    let streamed = m.delay_when("streamed", m.delay("byte_arrives", byte_streams), read_data);

    let is = |pairing| fields.is(Field::Pairing, pairing);
    let a = [is(Pairing::Plain).mux(kept[0], streamed)].into_iter().chain(kept[1..].iter().copied());
    m.output("a", concat(&Vec::from_iter(a.rev().map(|byte| byte.resize(chip.operand_bits)))));
    m.output("b", is(Pairing::Exchanged).mux(kept[0], streamed).resize(chip.operand_bits));
    let high = fields.get(Field::Wide(Port::Addend)).mux(kept[0], streamed.msb().repeat(8));
    m.output("addend", concat(&[high, streamed]).resize(chip.word_bits));
    m.finish_lean()
}
