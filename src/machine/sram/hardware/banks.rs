//! The data memory. Element (line, column) is in bank `(line + column) mod side`, at the address `line`.
//!
//! So a run of elements across a line and a run down a column each touch every bank once, and all three
//! products can read a weight matrix as it is stored.

use super::{
    RamCore, SideAccess,
    ram::{Access, ram},
    stores::{READ_PORTS, Store, stores},
};
use crate::{
    chip::fields::Code,
    hdl::{BIT, Definition, Error, Module, Signal, Type, bundle, bus, concat, unsigned},
    isa::{Core, Half},
};

pub const HALF: Type = unsigned(2);

bundle! {
    /// What a read port is asked for: its first element, and which way the others follow.
    Run(chip: &Core) {
        enable: BIT,
        line: unsigned(chip.line_bits()),
        column: unsigned(chip.side_bits()),
        down: BIT,
        across: BIT,
        half: HALF,
    }
}

bundle! {
    /// The host's access to one element.
    HostAccess(chip: &Core) {
        read: BIT,
        write: BIT,
        line: unsigned(chip.line_bits()),
        column: unsigned(chip.side_bits()),
        word: unsigned(32),
    }
}

bundle! {
    /// A transfer's access to one half of a line.
    LineMove(chip: &Core) {
        asks: BIT,
        line: unsigned(chip.line_bits()),
        half: HALF,
    }
}

/// Where the first element of a run lies in a store.
#[derive(Clone, Copy)]
struct Start<'m> {
    square: Signal<'m>,
    /// Within that square.
    line: Signal<'m>,
    column: Signal<'m>,
    down: Signal<'m>,
    /// Where the run goes on, if it may.
    next_square: Option<Signal<'m>>,
}

impl<'m> Start<'m> {
    /// That of the first of its readers that asks for it.
    fn chosen(
        chip: &RamCore,
        store: &Store,
        asks: &[Signal<'m>],
        runs: &[Run<'m>],
        next_line: Option<Signal<'m>>,
    ) -> Self {
        let (m, name) = (runs[0].line.module(), &store.name);
        let choose = |part: &str, of: &dyn Fn(usize) -> Signal<'m>| {
            let (&last, others) = store.readers.split_last().expect("a store is read");
            let asking = others.iter().zip(asks).rev();
            m.wire(
                format!("{name}_{part}"),
                asking.fold(of(last), |later, (&port, asks)| asks.mux(of(port), later)),
            )
        };
        let line = choose("line", &|port| runs[port].line);
        let square = m.wire(format!("{name}_square"), store.own_square(chip, line));
        let next_square = next_line.filter(|_| store.readers[0] == 0 && store.parity.is_none()).map(|next| {
            m.wire(format!("{name}_next_square"), asks[0].mux(store.own_square(chip, next), square))
        });
        let (column, down) =
            (choose("column", &|port| runs[port].column), choose("down", &|port| runs[port].down));
        Self { square, line: line.resize(chip.side_bits()), column, down, next_square }
    }

    fn address(self, name: &str, bank: Signal<'m>) -> Signal<'m> {
        let m = bank.module();
        let line = m.wire(format!("{name}_bank_line"), self.down.mux(bank - self.column, self.line));
        let square = self.next_square.map_or(self.square, |next| {
            let crosses = self.down.mux(line.lt(self.line), (bank - self.line).lt(self.column));
            m.wire(
                format!("{name}_bank_square"),
                m.wire(format!("{name}_crosses"), crosses).mux(next, self.square),
            )
        });
        concat(&[square, line])
    }
}

pub fn banks(chip: &RamCore) -> Result<Definition, Error> {
    let sharing = format!(
        "They are cut into RAMs of {:?} lines, each of which serves one read port in a cycle.",
        chip.rams
    );
    let m = Module::new(
        format!("{}_memory", chip.name),
        format!(
            "The data memory: {0} banks of {1} words, with one write port.\n{sharing}\n\
             Element (line, column) is in bank (line + column) mod {0}, so a port can move a run of\n\
             elements `across` a line or `down` a column; with neither, it repeats one element.\n\
             Operands come two cycles after their address, and the host's word one.",
            chip.side, chip.lines
        ),
    );
    let (stores, word) = (stores(chip), unsigned(chip.word_bits));
    let write = Write::inputs(&m, chip);
    let (a_bits, b_bits) = chip.vector_bits();
    let shapes = [
        (chip.rows.max(chip.lanes), a_bits),
        (chip.lanes, b_bits),
        (chip.lanes, chip.word_bits),
        (chip.lanes, chip.factor_bits()),
    ];
    let mut runs =
        Vec::from_iter(READ_PORTS[..3].iter().map(|port| Run::inputs(&m, &format!("read_{port}_"), chip)));
    if chip.array.folds {
        let (enable, line) =
            (m.input("read_next_b_enable", BIT), m.input("read_next_b_line", write.line.ty()));
        runs.push(Run { enable, line, ..runs[1] });
    }
    let next_line = (chip.crossing_rams() != 0).then(|| m.input("read_a_next_line", write.line.ty()));

    let holds = |store: &Store, port: usize| store.holds(chip, READ_PORTS[port], runs[port].line);
    let requests = Vec::from_iter(stores.iter().map(|store| {
        let ask = |&port: &usize| {
            m.wire(
                format!("{}_asks_{}", READ_PORTS[port], store.name),
                runs[port].enable & holds(store, port),
            )
        };
        let asks = Vec::from_iter(store.readers.iter().map(ask));
        let read = m.wire(format!("{}_is_read", store.name), concat(&asks).any());
        let is_written =
            m.wire(format!("{}_holds_write", store.name), store.holds(chip, "write", write.line));
        let square = m.wire(format!("{}_write_square", store.name), store.own_square(chip, write.line));
        (read, Start::chosen(chip, store, &asks, &runs, next_line), is_written, square)
    }));
    // For each port, the stores that it reaches, and whether each but the last gave its last run.
    let sources = Vec::from_iter((0..runs.len()).map(|port| {
        let reached =
            Vec::from_iter((0..stores.len()).filter(|&store| stores[store].readers.contains(&port)));
        let gave = |&store: &usize| {
            let name = format!("{}_came_from_{}", READ_PORTS[port], stores[store].name);
            m.delay_when(name, runs[port].enable, holds(&stores[store], port))
        };
        (Vec::from_iter(reached[..reached.len() - 1].iter().map(gave)), reached)
    }));
    let halves = Vec::from_iter(
        runs.iter()
            .zip(READ_PORTS)
            .map(|(run, name)| m.delay_when(format!("{name}_half_1"), run.enable, run.half)),
    );

    let by_bank = m.repeat("banks", "bank", chip.side, |bank| {
        let number = bank.number(write.column.ty());
        let write_line =
            m.wire("written_line", write.down.mux(number - write.column, write.line.resize(number.bits())));
        let words = Vec::from_iter(stores.iter().zip(&requests).map(
            |(store, &(read, start, is_written, square))| {
                let access = Access {
                    write: m.wire(
                        format!("{}_write", store.name),
                        (bank.part(write.banks, BIT) & is_written).mux(write.parts, 0),
                    ),
                    write_address: concat(&[square, write_line]),
                    write_data: bank.part(write.data, word),
                    read,
                    read_address: start.address(&store.name, number),
                };
                ram(chip, "bank", &store.name, store.words(), access)
            },
        ));
        let gather = |port: usize| {
            let (name, (gave, reached)) = (READ_PORTS[port], &sources[port]);
            let last = words[reached[reached.len() - 1]];
            let word = gave
                .iter()
                .zip(reached)
                .rev()
                .fold(last, |later, (gave, &store)| gave.mux(words[store], later));
            let element = unpack(chip, m.wire(format!("{name}_word"), word), halves[port], shapes[port].1);
            bank.gather(&format!("{name}_by_bank"), element)
        };
        Vec::from_iter((0..runs.len()).map(gather))
    });

    for (port, Run { enable, line, column, down, across, .. }) in runs.into_iter().enumerate() {
        let (name, (elements, bits)) = (READ_PORTS[port], shapes[port]);
        m.comment(format!("What the banks give for {name}, put back in order."));
        let first_bank =
            m.delay_when(format!("{name}_first_bank"), enable, line.resize(column.bits()) + column);
        let is_run = m.delay_when(format!("{name}_is_run"), enable, down | across);
        let arrived = m.delay(format!("{name}_arrived"), enable);
        m.stage(&format!("rotating_{name}"), arrived);
        let in_order = rotate(name, by_bank[port], unsigned(bits), first_bank).resize(elements as u32 * bits);
        if name == "addend" && chip.side_access != SideAccess::HalfLines {
            m.output("host_word", first_part("host_words", by_bank[port], bits, first_bank).as_signed());
        }
        let repeated = in_order.slice(0, bits).repeat(elements as u32);
        let run = if name == "next_b" { in_order } else { is_run.mux(in_order, repeated) };
        m.output(name, m.delay_when(name, arrived, run));
    }
    m.finish_lean()
}

/// The write port, with its mask and its data turned onto the banks.
struct Write<'m> {
    line: Signal<'m>,
    column: Signal<'m>,
    down: Signal<'m>,
    banks: Signal<'m>,
    /// One bit for each half of a word, or for the whole.
    parts: Signal<'m>,
    data: Signal<'m>,
}

impl<'m> Write<'m> {
    fn inputs(m: &'m Module, chip: &RamCore) -> Self {
        let (side, word) = (chip.side as u32, unsigned(chip.word_bits));
        let mask = m.input("write_mask", unsigned(chip.lanes as u32)).resize(side);
        let line = m.input("write_line", unsigned(chip.line_bits()));
        let column = m.input("write_column", unsigned(chip.side_bits()));
        let (down, half) = (m.input("write_down", BIT), m.input("write_half", HALF));
        let mut data = m.input("write_data", bus(chip.lanes, word));
        let mut parts = m.constant(BIT, 1);
        if chip.packs {
            let [is_low, is_high] = [Half::Low, Half::High].map(|part| part.is_in(half));
            parts = m.wire("written_halves", concat(&[!is_low, !is_high]));
            data = m.repeat("lanes", "n", chip.lanes, |lane| {
                let result = m.wire("result", lane.part(data, word));
                lane.gather("packed_data", is_high.mux(result.resize(chip.half_bits()).repeat(2), result))
            });
        }
        let first_bank = m.wire("write_first_bank", line.resize(column.bits()) + column);
        m.comment("The mask and the data, rotated onto the banks.");
        let doubled = m.wire("doubled_mask", concat(&[mask, mask]) << first_bank);
        let banks = m.wire("bank_writes", doubled.slice(side, side));
        let data = rotate("write_data", data, word, m.wire("write_turn", -first_bank));
        Self {
            line,
            column,
            down,
            banks,
            parts,
            data: m.wire("bank_data", data.repeat(side / chip.lanes as u32)),
        }
    }
}

/// The low `bits` of the element that `word` holds in one of its halves, or in both.
fn unpack<'m>(chip: &RamCore, word: Signal<'m>, half: Signal<'m>, bits: u32) -> Signal<'m> {
    let whole = word.resize(bits);
    if !chip.packs {
        return whole;
    }
    let [low, high] = [0, chip.half_bits()]
        .map(|start| word.slice(start, chip.half_bits()).as_signed().resize(bits).as_unsigned());
    Half::High
        .is_in(half)
        .mux(high, if bits > chip.half_bits() { Half::Low.is_in(half).mux(low, whole) } else { whole })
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
