//! The data memory. Element (line, column) is in bank `(line + column) mod side`, at the address `line`.
//!
//! So a run of elements across a line and a run down a column each touch every bank once, and all three
//! products can read a weight matrix as it is stored.

use super::ram::ram;
use crate::{
    hdl::{BIT, Definition, Error, Module, Signal, Type, bundle, bus, concat, unsigned},
    isa::Chip,
};

pub const READ_PORTS: [&str; 3] = ["a", "b", "addend"];

bundle! {
    /// What a read port is asked for: its first element, and which way the others follow.
    Run(chip: &Chip) {
        enable: BIT,
        line: unsigned(chip.line_bits()),
        column: unsigned(chip.side_bits()),
        down: BIT,
        across: BIT,
    }
}

bundle! {
    /// The host's access to one element.
    HostAccess(chip: &Chip) {
        read: BIT,
        write: BIT,
        line: unsigned(chip.line_bits()),
        column: unsigned(chip.side_bits()),
        word: unsigned(32),
    }
}

/// Where a port's first element lies.
#[derive(Clone, Copy)]
struct Start<'m> {
    line: Signal<'m>,
    column: Signal<'m>,
    down: Signal<'m>,
    bank: Signal<'m>,
}

impl<'m> Start<'m> {
    fn new(name: &str, line: Signal<'m>, column: Signal<'m>, down: Signal<'m>) -> Self {
        Self {
            line,
            column,
            down,
            bank: line.module().wire(format!("{name}_first_bank"), line.resize(column.bits()) + column),
        }
    }

    /// A bank's address, for a run that stays within one square of `side` lines. `square` is a line of that.
    fn address(self, bank: Signal<'m>, square: Signal<'m>) -> Signal<'m> {
        let low_bits = self.column.bits();
        let low = self.down.mux(bank - self.column, self.line.resize(low_bits));
        concat(&[square.slice(low_bits, square.bits() - low_bits), low])
    }

    /// The same for a run that may go on into the next square, as an attention head's features do.
    fn crossing_address(self, bank: Signal<'m>, next_square: Signal<'m>) -> Signal<'m> {
        let m = bank.module();
        let start = m.wire("start_in_square", self.down.mux(self.line.resize(bank.bits()), self.column));
        let crosses = m.wire("crosses", (bank - self.bank + start).lt(start));
        self.address(bank, m.wire("square", crosses.mux(next_square, self.line)))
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
    let (bank_ram, word) = (ram(chip, chip.lines, chip.word_bits), unsigned(chip.word_bits));
    let mask = m.input("write_mask", unsigned(chip.lanes as u32)).resize(chip.side as u32);
    let (line, column) = (
        m.input("write_line", unsigned(chip.line_bits())),
        m.input("write_column", unsigned(chip.side_bits())),
    );
    let write = Start::new("write", line, column, m.input("write_down", BIT));
    let data = m.input("write_data", bus(chip.lanes, word));
    m.comment("The mask and the data, rotated onto the banks.");
    let writes =
        m.wire("doubled_mask", concat(&[mask, mask]) << write.bank).slice(chip.side as u32, chip.side as u32);
    let writes = m.wire("bank_writes", writes);
    let data = rotate("write_data", data, word, m.wire("write_turn", -write.bank));
    let data = m.wire("bank_data", data.repeat((chip.side / chip.lanes) as u32));

    let (a_bits, b_bits) = chip.vector_bits();
    let shapes = [(chip.rows.max(chip.lanes), a_bits), (chip.lanes, b_bits), (chip.lanes, chip.word_bits)];
    let runs = READ_PORTS.map(|port| Run::inputs(&m, &format!("read_{port}_"), chip));
    let starts = [0, 1, 2]
        .map(|port| Start::new(READ_PORTS[port], runs[port].line, runs[port].column, runs[port].down));
    let next_square = (chip.rows > 1).then(|| {
        let Run { line, down, across, .. } = runs[0];
        let next_panel = m.constant(line.ty(), 1) << m.input("read_a_pitch", unsigned(chip.pitch_bits()));
        m.wire("next_square", line + down.mux(chip.side, across.mux(next_panel, 0)))
    });
    let by_bank = m.repeat("banks", "bank", chip.side, |bank| {
        let number = bank.number(column.ty());
        let write_address = m.wire("write_address", write.address(number, write.line));
        [0, 1, 2].map(|port| {
            let (name, start) = (READ_PORTS[port], starts[port]);
            let address = match next_square.filter(|_| port == 0) {
                Some(next) => start.crossing_address(number, next),
                None => start.address(number, start.line),
            };
            let copy = m.instance(format!("copy_{name}"), &bank_ram);
            copy.connect("write", bank.part(writes, BIT)).connect("write_address", write_address);
            copy.connect("write_data", bank.part(data, word));
            copy.connect("read", runs[port].enable).connect("read_address", address);
            bank.gather(&format!("{name}_by_bank"), copy.output("read_data").resize(shapes[port].1))
        })
    });

    for (port, name) in READ_PORTS.into_iter().enumerate() {
        let (Run { enable, down, across, .. }, (elements, bits)) = (runs[port], shapes[port]);
        m.comment(format!("What the banks give for {name}, put back in order."));
        let first_bank = m.delay_when(format!("{name}_first_bank_1"), enable, starts[port].bank);
        let is_run = m.delay_when(format!("{name}_is_run"), enable, down | across);
        let arrived = m.delay(format!("{name}_arrived"), enable);
        m.stage(&format!("rotating_{name}"), arrived);
        let in_order = rotate(name, by_bank[port], unsigned(bits), first_bank).resize(elements as u32 * bits);
        let first = in_order.slice(0, bits);
        if name == "addend" {
            m.output("host_word", first_part("host_words", by_bank[port], bits, first_bank).as_signed());
        }
        m.output(name, m.delay_when(name, arrived, is_run.mux(in_order, first.repeat(elements as u32))));
    }
    m.finish_lean()
}

/// The parts of a bus from place `first` on, round the end. There is a row of two-way choices for each bit of
/// `first`, which is far smaller than a choice among all parts for each result.
fn rotate<'m>(name: &str, mut parts: Signal<'m>, part: Type, first: Signal<'m>) -> Signal<'m> {
    for bit in (0..(parts.bits() / part.bits()).ilog2()).rev() {
        let distance = part.bits() << bit;
        let rotated = concat(&[parts.slice(0, distance), parts.slice(distance, parts.bits() - distance)]);
        parts = first.module().wire(format!("{name}_by_{}", 1 << bit), first.bit(bit).mux(rotated, parts));
    }
    parts
}

/// The first part of what [`rotate`] gives, from the same choices, which synthesis merges. To read the rotation
/// itself would keep a simulator at work on all of it in every cycle.
fn first_part<'m>(name: &str, mut parts: Signal<'m>, bits: u32, first: Signal<'m>) -> Signal<'m> {
    for bit in (0..(parts.bits() / bits).ilog2()).rev() {
        let [lower, upper] = [0, bits << bit].map(|start| parts.slice(start, bits << bit));
        parts = first.module().wire(format!("{name}_{}_left", 1 << bit), first.bit(bit).mux(upper, lower));
    }
    parts
}
