//! The data memory. Element (line, column) is in bank `(line + column) mod side`, at the address `line`.
//!
//! So a run of elements across a line and a run down a column each touch every bank once, and all three
//! products can read a weight matrix as it is stored.

use super::ram::ram;
use crate::{
    hdl::{BIT, Definition, Error, Module, Signal, concat, signed, unsigned},
    isa::Chip,
};

/// Where a port's first element lies, and which way the others follow.
#[derive(Clone, Copy)]
struct Access<'m> {
    line: Signal<'m>,
    column: Signal<'m>,
    down: Signal<'m>,
    /// The bank of the first element.
    rotation: Signal<'m>,
}

impl<'m> Access<'m> {
    fn inputs(m: &'m Module, chip: &Chip, name: &str) -> Self {
        let line = m.input(format!("{name}_line"), unsigned(chip.line_bits()));
        let column = m.input(format!("{name}_column"), unsigned(chip.side_bits()));
        let down = m.input(format!("{name}_down"), BIT);
        Self {
            line,
            column,
            down,
            rotation: m.wire(format!("{name}_rotation"), line.resize(column.bits()) + column),
        }
    }

    fn bank(self, bank: usize) -> Signal<'m> {
        self.line.module().constant(self.column.ty(), bank as i128)
    }

    /// A bank's address, for a run that stays within one square of `side` lines.
    fn address(self, bank: usize) -> Signal<'m> {
        let low_bits = self.column.bits();
        let low = self.down.mux(self.bank(bank) - self.column, self.line.resize(low_bits));
        concat(&[self.line.slice(low_bits, self.line.bits() - low_bits), low])
    }

    /// The same for a run that may go on into the next square, as an attention head's features do.
    fn crossing_address(self, bank: usize, next_square: Signal<'m>) -> Signal<'m> {
        let low_bits = self.column.bits();
        let start = self.down.mux(self.line.resize(low_bits), self.column);
        let crosses = (self.bank(bank) - self.rotation + start).lt(start);
        let own = self.address(bank);
        crosses.mux(concat(&[next_square.slice(low_bits, own.bits() - low_bits), own.resize(low_bits)]), own)
    }
}

pub fn banks(chip: &Chip) -> Result<Definition, Error> {
    let m = Module::new(
        format!("{}_memory", chip.name),
        format!(
            "The data memory: {0} banks of {1} words, with one write port and a copy for each of three read\n\
             ports. Element (line, column) is in bank (line + column) mod {0}, so a port can move a run of\n\
             elements `across` a line or `down` a column; with neither, it repeats one element.\n\
             Operands come two cycles after their address, and the host's word one.",
            chip.side, chip.lines
        ),
    );
    let bank_ram = ram(chip, chip.lines, chip.word_bits);
    let mask = m.input("write_mask", unsigned(chip.lanes as u32)).resize(chip.side as u32);
    let write = Access::inputs(&m, chip, "write");
    let data: Vec<_> =
        (0..chip.lanes).map(|n| m.input(format!("write_data_{n}"), signed(chip.word_bits))).collect();
    m.comment("The mask, rotated onto the banks.");
    let rotated = m.wire("rotated_mask", concat(&[mask, mask]) << write.rotation);
    let data = rotate("write_data", &data, m.wire("write_turn", -write.rotation), chip.lanes);
    let writes: Vec<_> = (0..chip.side)
        .map(|bank| {
            [
                ("write", rotated.bit((chip.side + bank) as u32)),
                ("write_address", m.wire(format!("bank_{bank}_write_address"), write.address(bank))),
                ("write_data", data[bank % chip.lanes].as_unsigned()),
            ]
        })
        .collect();

    let (a_bits, b_bits) = chip.vector_bits();
    let ports = [
        ("a", chip.rows.max(chip.lanes), a_bits),
        ("b", chip.lanes, b_bits),
        ("addend", chip.lanes, chip.word_bits),
    ];
    for (port, elements, bits) in ports {
        let name = format!("read_{port}");
        let enable = m.input(format!("{name}_enable"), BIT);
        let read = Access::inputs(&m, chip, &name);
        let across = m.input(format!("{name}_across"), BIT);
        let next_square = (port == "a" && chip.rows > 1).then(|| {
            let next_panel = m.constant(read.line.ty(), 1) << m.input("read_a_pitch", unsigned(4));
            m.wire("next_square", read.line + read.down.mux(chip.side, across.mux(next_panel, 0)))
        });
        let words: Vec<_> = (0..chip.side)
            .map(|bank| {
                let address =
                    next_square.map_or_else(|| read.address(bank), |next| read.crossing_address(bank, next));
                let copy = m.instance(format!("bank_{bank}_{port}"), &bank_ram);
                writes[bank].iter().for_each(|&(pin, signal)| _ = copy.connect(pin, signal));
                copy.connect("read", enable).connect("read_address", address);
                copy.output("read_data").resize(bits).as_signed()
            })
            .collect();

        let rotation = m.delay_when(format!("{port}_first_bank"), enable, read.rotation);
        let is_run = m.delay_when(format!("{port}_is_run"), enable, read.down | across);
        let arrived = m.delay(format!("{port}_arrived"), enable);
        m.stage(&format!("rotating_{port}"), arrived);
        let words = rotate(port, &words, rotation, elements);
        if port == "addend" {
            m.output("host_word", words[0]);
        }
        for (n, &word) in words.iter().enumerate() {
            let name = format!("{port}_{n}");
            m.output(
                &name,
                m.delay_when(&name, arrived, if n == 0 { word } else { is_run.mux(word, words[0]) }),
            );
        }
    }
    m.finish()
}

/// The first `count` of `words` from place `first` on, round the end. There is a row of two-way choices for
/// each bit of `first`, which is far smaller than a choice among all words for each result.
fn rotate<'m>(name: &str, words: &[Signal<'m>], first: Signal<'m>, count: usize) -> Vec<Signal<'m>> {
    let mut row = words.to_vec();
    for bit in (0..words.len().ilog2()).rev() {
        let distance = 1 << bit;
        let choose = |n: usize| {
            let word = first.bit(bit).mux(row[(n + distance) % words.len()], row[n]);
            first.module().wire(format!("{name}_by_{distance}_{n}"), word)
        };
        row = (0..words.len().min(count + distance - 1)).map(choose).collect();
    }
    row
}
