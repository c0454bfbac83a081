//! The data memory. Element (line, column) is in bank `(line + column) mod side`, at the address `line`.
//!
//! So `side` elements across a line touch every bank once, and so do `side` elements down a column. All three
//! products of a linear layer can therefore read its weight matrix as it is stored.
//!
//! A *line* is `side` elements at one address, and a *square* is `side` lines that start at a multiple of
//! `side`. An instruction sums products of the *factors* `a` and `b`, and adds an *addend*, such as a bias.
//! Each of these has a read port. A *lane* is a column of the array of multipliers. A *lanewise* instruction
//! uses only the array's first row. A *folded* instruction uses the array's first two rows as one row of
//! twice the lanes. A chip *packs* if each half of a word can hold an element of its own.

use super::RamCore;
use super::{
    bank_sets::{BankSet, ReadPort, bank_sets},
    ram::ram,
};
use crate::{
    chip::{fields::Code, ports::BUS_WORD},
    hdl::{BIT, Error, Module, RamAccess, Signal, Type, bundle, bus, concat, ports, signed, unsigned},
    isa::{Core, Half},
};

/// The code of a [`Half`].
pub(super) const HALF: Type = unsigned(2);

pub fn line_type(chip: &Core) -> Type {
    unsigned(chip.line_bits())
}

/// A bit for each of the chip's RAMs.
pub fn rams_type(chip: &RamCore) -> Type {
    unsigned(chip.rams.len() as u32)
}

/// How many elements port `a` gives: one for each row, or in a lanewise instruction one for each lane.
pub fn a_elements(chip: &RamCore) -> usize {
    chip.rows.max(chip.lanes)
}

bundle! {
    /// What the address generator asks of a read port: the first element, and which way the others follow.
    ReadRequest(chip: &Core) {
        enable: BIT;
        line: line_type(chip);
        column: unsigned(chip.side_bits());
        down: BIT;
        across: BIT;
        /// The part of each word to read: 0 all of it, 1 its low half, 2 its high half.
        half: HALF;
    }
}

bundle! {
    /// The fields of a [`ReadRequest`] that a read port of so many `elements` needs.
    BankRead(chip: &RamCore, elements: usize) {
        enable: BIT;
        line: line_type(chip);
        column: unsigned(chip.side_bits());
        down: BIT;
        across: BIT, if elements > 1;
        half: HALF, if chip.packs;
    }
}

impl<'m> BankRead<'m> {
    pub fn of(chip: &RamCore, elements: usize, request: ReadRequest<'m>) -> Self {
        let ReadRequest { enable, line, column, down, across, half } = request;
        Self {
            enable,
            line,
            column,
            down,
            across: (elements > 1).then_some(across),
            half: chip.packs.then_some(half),
        }
    }
}

bundle! {
    /// The host's access to one element.
    HostAccess(chip: &Core) {
        read: BIT;
        write: BIT;
        line: line_type(chip);
        column: unsigned(chip.side_bits());
        word: BUS_WORD;
    }
}

ports! {
    parameters(chip: &RamCore);
    /// A write enable for each element of `write_data`.
    input write_mask: unsigned(chip.lanes as u32);
    input write_line: line_type(chip);
    input write_column: unsigned(chip.side_bits());
    input write_down: BIT;
    /// The part of each word to write: 0 all of it, 1 its low half, 2 its high half. Reads use the same
    /// codes.
    input write_half: HALF, if chip.packs;
    input write_data: bus(chip.lanes, unsigned(chip.word_bits));
    inputs read_a: BankRead(chip, a_elements(chip)), prefix "read_a_";
    inputs read_b: BankRead(chip, chip.lanes), prefix "read_b_";
    inputs read_addend: BankRead(chip, chip.lanes), prefix "read_addend_";
    /// A folded instruction also reads the elements after b's. They lie as b's do, from this line.
    input read_next_b_enable: BIT, if chip.array.folds;
    input read_next_b_line: line_type(chip), if chip.array.folds;
    /// Where a's elements go on if they pass the edge of their square.
    input read_a_next_line: line_type(chip), if chip.crossing_rams() != 0;
    output a: data_type(chip, ReadPort::A);
    output b: data_type(chip, ReadPort::B);
    /// The first element of the addend's port, one cycle after its address.
    output host_word: signed(chip.word_bits);
    output addend: data_type(chip, ReadPort::Addend);
    output next_b: data_type(chip, ReadPort::NextB), if chip.array.folds;
}

/// The width of each element that a read port gives.
fn element_bits(chip: &RamCore, port: ReadPort) -> u32 {
    match port {
        ReadPort::A => chip.vector_bits().0,
        ReadPort::B => chip.vector_bits().1,
        ReadPort::Addend => chip.word_bits,
        ReadPort::NextB => chip.factor_bits(),
    }
}

/// All elements that a read port gives.
fn data_type(chip: &RamCore, port: ReadPort) -> Type {
    let elements = if port == ReadPort::A { a_elements(chip) } else { chip.lanes };
    bus(elements, unsigned(element_bits(chip, port)))
}

pub fn banks(chip: &RamCore) -> Result<Unit, Error> {
    let m = Module::new(
        format!("{}_memory", chip.name),
        format!(
            "The data memory: {side} banks of {} words, with one write port and a read port for each \
             operand. The lines are divided among RAMs of {:?} lines, and each RAM serves one read port in \
             a cycle.\n\
             Element (line, column) is in bank (line + column) mod {side}. So a port can move consecutive \
             elements `across` a line or `down` a column in one cycle. With neither, a read repeats one \
             element. A square is {side} lines that start at a multiple of {side}.\n\
             An operand comes two cycles after its address.",
            chip.lines,
            chip.rams,
            side = chip.side
        ),
    );
    let ports = Ports::declare(&m, chip);
    let sets = bank_sets(chip);
    let write = RotatedWrite::new(chip, ports);
    // The requests, in the order of `ReadPort::ALL`.
    let mut reads = vec![ports.read_a, ports.read_b, ports.read_addend];
    if let Some((enable, line)) = ports.read_next_b_enable.zip(ports.read_next_b_line) {
        reads.push(BankRead { enable, line, across: None, ..ports.read_b });
    }
    let read_ports = &ReadPort::ALL[..reads.len()];
    if let Some(next_line) = ports.read_a_next_line {
        // Only the number of the square matters, which is in the high bits.
        m.leave_unread(next_line);
    }

    let accesses = Vec::from_iter(sets.iter().map(|set| SetAccess::new(chip, set, ports, &reads)));
    let sources = Vec::from_iter(
        read_ports.iter().map(|&port| PortSources::new(chip, &sets, port, reads[port as usize])),
    );
    let halves = Vec::from_iter(read_ports.iter().zip(&reads).map(|(port, read)| {
        read.half.map(|half| m.delay_when(format!("{}_half_1", port.name()), read.enable, half))
    }));

    // For each read port, a bus with the element that each bank gives.
    let by_bank = m.generate("banks", "bank", chip.side, |bank| {
        let number = bank.number(ports.write_column.ty());
        let own_line =
            ports.write_down.mux(number - ports.write_column, ports.write_line.resize(number.bits()));
        let written_line = m.wire("written_line", own_line);
        let mut words = Vec::new();
        for (set, access) in sets.iter().zip(&accesses) {
            let is_written = bank.part(write.bank_enables, BIT) & access.holds_write;
            let access = RamAccess {
                write: m.wire(format!("{}_write", set.name), is_written.mux(write.part_enables, 0)),
                write_address: concat(&[access.write_square, written_line]),
                write_data: bank.part(write.data, unsigned(chip.word_bits)),
                read: access.is_read,
                read_address: access.read_address(&set.name, number),
            };
            words.push(ram(chip, "bank", &set.name, set.words(), access)?);
        }
        let gather = |&port: &ReadPort| {
            let word = m.wire(format!("{}_word", port.name()), sources[port as usize].choose(&words));
            let element = unpack(chip, word, halves[port as usize], element_bits(chip, port));
            bank.gather(&format!("{}_by_bank", port.name()), element)
        };
        Ok::<_, Error>(Vec::from_iter(read_ports.iter().map(gather)))
    })?;

    let outputs = [ports.a, ports.b, ports.addend].into_iter().chain(ports.next_b);
    for (((&port, read), by_bank), output) in read_ports.iter().zip(reads).zip(by_bank).zip(outputs) {
        let name = port.name();
        let bits = element_bits(chip, port);
        let data_bits = data_type(chip, port).bits();
        m.comment(format!(
            "The banks' elements for {name} are rotated, so that the first element is lowest."
        ));
        let first_bank = read.line.resize(read.column.bits()) + read.column;
        let first_bank = m.delay_when(format!("{name}_first_bank"), read.enable, first_bank);
        let is_run =
            read.across.map(|across| m.delay_when(format!("{name}_is_run"), read.enable, read.down | across));
        let arrived = m.delay(format!("{name}_arrived"), read.enable);
        m.stage(&format!("rotating_{name}"), arrived);
        let in_order = rotate(name, by_bank, unsigned(bits), first_bank).resize(data_bits);
        if port == ReadPort::Addend {
            ports.host_word.drive(select_part("host_words", by_bank, bits, first_bank).as_signed());
        }
        let first_repeated = in_order.slice(0, bits).repeat(data_bits / bits);
        let elements = is_run.map_or(in_order, |is_run| is_run.mux(in_order, first_repeated));
        output.drive(m.delay_when(name, arrived, elements));
    }
    ports.finish()
}

/// The write port's enables and data, rotated from the order of the lanes into the order of the banks.
struct RotatedWrite<'m> {
    bank_enables: Signal<'m>,
    /// An enable for each half of a word, or on a chip that does not pack one for the whole word.
    part_enables: Signal<'m>,
    data: Signal<'m>,
}

impl<'m> RotatedWrite<'m> {
    fn new(chip: &RamCore, ports: Ports<'m>) -> Self {
        let m = ports.write_mask.module();
        let side = chip.side as u32;
        let word = unsigned(chip.word_bits);
        let mut data = ports.write_data;
        let mut part_enables = m.high();
        if let Some(half) = ports.write_half {
            let is_low = Half::Low.is_in(half);
            let is_high = Half::High.is_in(half);
            part_enables = m.wire("written_halves", concat(&[!is_low, !is_high]));
            data = m.generate("lanes", "n", chip.lanes, |lane| {
                let result = m.wire("result", lane.part(data, word));
                lane.gather("packed_data", is_high.mux(result.resize(chip.half_bits()).repeat(2), result))
            });
        }
        let first_bank = ports.write_line.resize(chip.side_bits()) + ports.write_column;
        let first_bank = m.wire("write_first_bank", first_bank);
        m.comment("The mask and the data are rotated, so that the first element goes to `write_first_bank`.");
        let mask = ports.write_mask.resize(side);
        let doubled = m.wire("doubled_mask", concat(&[mask, mask]) << first_bank);
        let bank_enables = m.wire("bank_writes", doubled.slice(side, side));
        let data = rotate("write_data", data, word, m.wire("write_turn", -first_bank));
        Self { bank_enables, part_enables, data: m.wire("bank_data", data.repeat(side / chip.lanes as u32)) }
    }
}

/// What one set of banks is asked to do in this cycle. The read is that of the first reader that asks for the
/// set.
struct SetAccess<'m> {
    is_read: Signal<'m>,
    /// The write port's line is in this set.
    holds_write: Signal<'m>,
    write_square: Signal<'m>,
    /// Where the read's first element lies: its square, and its line and column within that square.
    square: Signal<'m>,
    line: Signal<'m>,
    column: Signal<'m>,
    down: Signal<'m>,
    /// The square of the elements beyond the first square's edge, in a set that lets port `a` cross that
    /// edge.
    next_square: Option<Signal<'m>>,
}

impl<'m> SetAccess<'m> {
    fn new(chip: &RamCore, set: &BankSet, ports: Ports<'m>, reads: &[BankRead<'m>]) -> Self {
        let m = ports.write_line.module();
        let name = &set.name;
        let asks = Vec::from_iter(set.readers.iter().map(|&port| {
            let read = reads[port as usize];
            m.wire(
                format!("{}_asks_{name}", port.name()),
                read.enable & set.holds(chip, port.name(), read.line),
            )
        }));
        let is_read = m.wire(format!("{name}_is_read"), concat(&asks).any());
        let holds_write = m.wire(format!("{name}_holds_write"), set.holds(chip, "write", ports.write_line));
        let write_square = m.wire(format!("{name}_write_square"), set.own_square(chip, ports.write_line));

        let of_served_reader = |part: &str, field: fn(BankRead<'m>) -> Signal<'m>| {
            let values = Vec::from_iter(set.readers.iter().map(|&port| field(reads[port as usize])));
            m.wire(format!("{name}_{part}"), first_chosen(&asks, &values))
        };
        let line = of_served_reader("line", |read| read.line);
        let square = m.wire(format!("{name}_square"), set.own_square(chip, line));
        // Port `a` is the first reader of every set.
        let next_square = ports.read_a_next_line.filter(|_| set.parity.is_none()).map(|next_line| {
            m.wire(format!("{name}_next_square"), asks[0].mux(set.own_square(chip, next_line), square))
        });
        Self {
            is_read,
            holds_write,
            write_square,
            square,
            column: of_served_reader("column", |read| read.column),
            down: of_served_reader("down", |read| read.down),
            line: line.resize(chip.side_bits()),
            next_square,
        }
    }

    /// The address of the read's element that lies in `bank`.
    fn read_address(&self, name: &str, bank: Signal<'m>) -> Signal<'m> {
        let m = bank.module();
        let line = m.wire(format!("{name}_bank_line"), self.down.mux(bank - self.column, self.line));
        let square = self.next_square.map_or(self.square, |next_square| {
            // An element whose line or column has wrapped round lies in the next square.
            let crosses = self.down.mux(line.lt(self.line), (bank - self.line).lt(self.column));
            let crosses = m.wire(format!("{name}_crosses"), crosses);
            m.wire(format!("{name}_bank_square"), crosses.mux(next_square, self.square))
        });
        concat(&[square, line])
    }
}

/// The sets of banks that a read port can reach, and which of them it read from last.
struct PortSources<'m> {
    /// The sets' places in the list of all sets.
    sets: Vec<usize>,
    /// A register for each of these sets but the last. If none is high, the port read from the last set.
    came_from: Vec<Signal<'m>>,
}

impl<'m> PortSources<'m> {
    fn new(chip: &RamCore, all_sets: &[BankSet], port: ReadPort, read: BankRead<'m>) -> Self {
        let sets = Vec::from_iter((0..all_sets.len()).filter(|&set| all_sets[set].readers.contains(&port)));
        let register = |&set: &usize| {
            let name = format!("{}_came_from_{}", port.name(), all_sets[set].name);
            read.enable.module().delay_when(
                name,
                read.enable,
                all_sets[set].holds(chip, port.name(), read.line),
            )
        };
        Self { came_from: sets[..sets.len() - 1].iter().map(register).collect(), sets }
    }

    /// The port's word, among the `words` that one bank of every set gives.
    fn choose(&self, words: &[Signal<'m>]) -> Signal<'m> {
        first_chosen(&self.came_from, &Vec::from_iter(self.sets.iter().map(|&set| words[set])))
    }
}

/// A priority multiplexer: the first of `values` whose condition is high. The last value needs no condition.
fn first_chosen<'m>(conditions: &[Signal<'m>], values: &[Signal<'m>]) -> Signal<'m> {
    let (&last, others) = values.split_last().expect("there is a value to choose");
    conditions.iter().zip(others).rev().fold(last, |later, (condition, &value)| condition.mux(value, later))
}

/// The low `bits` of the element in `word`. On a chip that packs, `half` says which part of the word holds
/// it.
fn unpack<'m>(chip: &RamCore, word: Signal<'m>, half: Option<Signal<'m>>, bits: u32) -> Signal<'m> {
    let whole = word.resize(bits);
    let Some(half) = half else { return whole };
    let [low, high] = [0, chip.half_bits()]
        .map(|start| word.slice(start, chip.half_bits()).as_signed().resize(bits).as_unsigned());
    let is_high = Half::High.is_in(half);
    // The low half differs from the whole word only by its sign extension.
    is_high.mux(high, if bits > chip.half_bits() { Half::Low.is_in(half).mux(low, whole) } else { whole })
}

/// Rotates a bus so that its part number `first` is lowest. It takes one row of two-way multiplexers for each
/// bit of `first`, which is far smaller than a multiplexer over all parts for each part.
fn rotate<'m>(name: &str, mut parts: Signal<'m>, part: Type, first: Signal<'m>) -> Signal<'m> {
    for bit in (0..(parts.bits() / part.bits()).ilog2()).rev() {
        let distance = part.bits() << bit;
        let rotated = concat(&[parts.slice(0, distance), parts.slice(distance, parts.bits() - distance)]);
        parts = first.module().wire(format!("{name}_by_{}", 1 << bit), first.bit(bit).mux(rotated, parts));
    }
    parts
}

/// Part number `index` of a bus. It repeats some of [`rotate`]'s multiplexers, which synthesis merges.
/// Reading the rotation's result instead would make a simulator evaluate the whole rotation in every cycle.
fn select_part<'m>(name: &str, mut parts: Signal<'m>, bits: u32, index: Signal<'m>) -> Signal<'m> {
    for bit in (0..(parts.bits() / bits).ilog2()).rev() {
        let [lower, upper] = [0, bits << bit].map(|start| parts.slice(start, bits << bit));
        parts = index.module().wire(format!("{name}_{}_left", 1 << bit), index.bit(bit).mux(upper, lower));
    }
    parts
}
