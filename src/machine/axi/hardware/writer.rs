//! The master's write channels: bursts for stores.
//!
//! A *store* copies data from the scratchpad, the chip's own RAM, to the system's memory. A *line* is the
//! words that the scratchpad gives in one access, and a *half line* is one half of each of them. Stores
//! borrow the read port of the *addend*, which is what an instruction adds to its sums. The *walker* is the
//! unit that reads the multipliers' operands.

use super::{
    NewBurst, OPEN_BURSTS, address_channel, beat_type,
    bursts::{self, bursts, last_type, transfer_type},
    fifo::{self, fifo, pack, unpack},
    last_beat,
};
use crate::{
    chip::{
        bus_ports::{AXI_ADDRESS, AXI_RESPONSE, AxiAddress},
        pipeline::{delays, valid_delays},
    },
    hdl::{BIT, Error, Module, bits_for, bus, ports, unsigned},
    isa::Chip,
    machine::{axi::bus_bytes, on_chip::LineMove},
};

/// How many half lines are read ahead of the bus. That hides the scratchpad's read latency.
const BUFFERED_LINES: usize = 4;

ports! {
    parameters(chip: &Chip);
    /// `store` describes a store that may start.
    input has_store: BIT;
    /// The scratchpad reads the half line that `store_asks` for.
    input store_granted: BIT;
    input store: transfer_type(chip);
    input m_axi_awready: BIT;
    outputs address_channel: AxiAddress(), prefix "m_axi_aw";
    /// The store's last burst starts.
    output takes_store: BIT;
    /// Asks to read half a line of the scratchpad.
    outputs line_read: LineMove(chip), prefix "store_";
    /// A bit for each RAM that this read takes from the walker.
    output rams_taken: unsigned(chip.rams().len() as u32);
    /// The data of the scratchpad's addend port, which carries the half line.
    input addend: bus(chip.lanes, unsigned(chip.word_bits));
    output m_axi_wvalid: BIT;
    input m_axi_wready: BIT;
    output m_axi_wdata: beat_type(chip);
    output m_axi_wstrb: unsigned(bus_bytes(chip) as u32);
    output m_axi_wlast: BIT;
    input m_axi_bvalid: BIT;
    input m_axi_bresp: AXI_RESPONSE;
    input m_axi_bid: BIT;
    output m_axi_bready: BIT;
    /// A store's last burst has been answered.
    output stored: BIT;
    /// The burst at `write_address` has been answered with an error.
    output write_fails: BIT;
    output write_address: AXI_ADDRESS;
}

pub fn writer(chip: &Chip) -> Result<Unit, Error> {
    let m = Module::new(
        format!("{}_writer", chip.name),
        format!(
            "The AXI master's write channels. The half lines of each burst are read through the \
             scratchpad's addend port, up to {BUFFERED_LINES} ahead of the bus, and sent beat by beat. Up \
             to {OPEN_BURSTS} bursts may be unanswered."
        ),
    );
    let ports = Ports::declare(&m, chip);
    let granted = ports.store_granted;
    let burst = bursts(chip)?.place(&m, "bursts");
    let address = m.wire("address", burst.address.shifted_up(chip.half_line_bytes().ilog2()));
    // For each unanswered burst: whether it ends its store, and its address.
    let open = fifo(chip, "write", OPEN_BURSTS, 1 + address.bits())?.place(&m, "open");

    // Reading the scratchpad.
    let reading = m.register_reset("reading", BIT, 0);
    let left = m.register("lines_left", last_type(chip));
    let reads_last = m.wire("reads_last", granted & !left.any());
    let starts = m.declare("starts", BIT);
    let new_burst = NewBurst { starts, address, last_beat: last_beat(chip, burst.last) };
    let may_start = address_channel(chip, "aw", ports.address_channel, ports.m_axi_awready, new_burst);
    starts.drive(ports.has_store & may_start & !open.is_full & (!reading | reads_last));
    burst.connect(bursts::Inputs { transfer: ports.store, taken: starts });
    ports.takes_store.drive(starts & burst.ends);
    let line = m.register("line", unsigned(chip.line_bits()));
    reading.next(starts | (reading & !reads_last));
    line.set_when(granted, line + 1);
    line.set_when(starts, burst.line);
    left.set_when(granted, left - 1);
    left.set_when(starts, burst.last);
    m.comment("How many half lines have been read and not yet sent.");
    let held = m.register_reset("held", unsigned(BUFFERED_LINES.ilog2() + 1), 0);
    let half = m.delay_when("half", starts, burst.half);
    ports.line_read.drive(LineMove { asks: reading & !held.msb(), line, half });
    ports.rams_taken.drive(granted.mux(m.delay_when("rams", starts, burst.rams), 0));

    // Sending.
    let halves = m.generate("lanes", "n", chip.lanes, |lane| {
        let element = m.wire("element", lane.part(ports.addend, unsigned(chip.word_bits)));
        lane.gather("halves", element.resize(chip.half_bits()))
    });
    let lines = fifo(chip, "line", BUFFERED_LINES, 1 + halves.bits())?.place(&m, "lines");
    let [ends_burst, sent] = unpack(lines.head, [("ends_burst", BIT), ("sent_line", halves.ty())]);
    let beats = sent.parts(beat_type(chip));
    let valid = ports.m_axi_wvalid.drive(lines.has_head);
    let sends = m.wire("sends", valid & ports.m_axi_wready);
    let beat = m.register_reset("beat", unsigned(bits_for(beats.len() - 1)), 0);
    let ends_line = m.wire("ends_line", beat.eq(beats.len() - 1));
    beat.set_when(sends, ends_line.mux(0, beat + 1));
    ports.m_axi_wdata.drive(beat.select(&beats));
    ports.m_axi_wstrb.drive(!m.constant(unsigned(bus_bytes(chip) as u32), 0));
    ports.m_axi_wlast.drive(ends_burst & ends_line);
    let line_leaves = m.wire("line_leaves", sends & ends_line);
    let latency = chip.pipeline().read_latency;
    lines.connect(fifo::Inputs {
        push: valid_delays("granted", granted, latency)[latency],
        pop: line_leaves,
        word: pack(&[delays("reads_last", reads_last, latency)[latency], halves]),
    });
    held.next(held + granted.resize(held.bits()) - line_leaves.resize(held.bits()));

    // Responses. Only their error bit matters, and every burst has the same ID.
    m.leave_unread(ports.m_axi_bresp);
    m.leave_unread(ports.m_axi_bid);
    let answered = ports.m_axi_bvalid;
    ports.m_axi_bready.drive(m.high());
    open.connect(fifo::Inputs { push: starts, pop: answered, word: pack(&[burst.ends, address]) });
    let [ends_store, answered_address] =
        unpack(open.head, [("ends_store", BIT), ("answered_address", address.ty())]);
    ports.stored.drive(answered & ends_store);
    ports.write_fails.drive(answered & ports.m_axi_bresp.msb());
    ports.write_address.drive(answered_address);
    ports.finish()
}
