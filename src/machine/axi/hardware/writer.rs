//! The write channels: bursts for stores.

use super::{
    OPEN_BURSTS, address_channel,
    bursts::{bursts, last_type, transfer_type},
    fifo::{fifo, pack, unpack},
    last_beat,
};
use crate::{
    chip::pipeline::{delays, valid_delays},
    hdl::{BIT, Bundle, Definition, Error, Module, bits_for, bus, unsigned},
    isa::Chip,
    machine::{axi::bus_bytes, on_chip::LineMove},
};

/// Enough to keep the bus fed across the scratchpad's latency.
const BUFFERED_LINES: usize = 4;

pub fn writer(chip: &Chip) -> Result<Definition, Error> {
    let m = Module::new(
        format!("{}_writer", chip.name),
        format!(
            "Reads the half lines of each burst through the addend's port, up to {BUFFERED_LINES} ahead of the bus, and sends them\n\
             beat by beat. A store is done when its last burst is answered. Up to {OPEN_BURSTS} may be unanswered."
        ),
    );
    let (bus_type, latency) = (unsigned(8 * bus_bytes(chip) as u32), chip.pipeline().read_latency);
    let [has_store, granted] = ["has_store", "store_granted"].map(|name| m.input(name, BIT));
    let cutter = m.instance("bursts", &bursts(chip)?);
    cutter.connect("transfer", m.input("store", transfer_type(chip)));
    let address = m.wire("address", cutter.output("address").shifted_up(chip.half_line_bytes().ilog2()));
    let open = m.instance("open", &fifo(chip, "write", OPEN_BURSTS, address.bits() + 1)?);

    let (reading, left) = (m.register_reset("reading", BIT, 0), m.register("lines_left", last_type(chip)));
    let reads_last = m.wire("reads_last", granted & !left.any());
    let starts = m.declare("starts", BIT);
    let may_start = address_channel(chip, "aw", starts, address, last_beat(chip, cutter.output("last")));
    starts.drive(has_store & may_start & !open.output("is_full") & (!reading | reads_last));
    cutter.connect("taken", starts);
    m.output("takes_store", starts & cutter.output("ends"));
    let line = m.register("line", unsigned(chip.line_bits()));
    reading.next(starts | (reading & !reads_last));
    for (register, next, first) in [(line, line + 1, "line"), (left, left - 1, "last")] {
        register.set_when(granted, next);
        register.set_when(starts, cutter.output(first));
    }
    m.comment("The lines that have been read and not yet sent.");
    let held = m.register_reset("held", unsigned(BUFFERED_LINES.ilog2() + 1), 0);
    let half = m.delay_when("half", starts, cutter.output("half"));
    LineMove { asks: reading & !held.msb(), line, half }.output(&m, "store_");
    m.output("rams_taken", granted.mux(m.delay_when("rams", starts, cutter.output("rams")), 0));

    let word = unsigned(chip.word_bits);
    let addend = m.input("addend", bus(chip.lanes, word));
    let halves = m.repeat("lanes", "n", chip.lanes, |lane| {
        lane.gather("halves", m.wire("element", lane.part(addend, word)).resize(chip.half_bits()))
    });
    let lines = m.instance("lines", &fifo(chip, "line", BUFFERED_LINES, halves.bits() + 1)?);
    let [ends_burst, sent] = unpack(lines.output("head"), [("ends_burst", BIT), ("sent_line", halves.ty())]);
    let beats = sent.parts(bus_type);
    let valid = m.output("m_axi_wvalid", lines.output("has_head"));
    let sends = m.wire("sends", valid & m.input("m_axi_wready", BIT));
    let beat = m.register_reset("beat", unsigned(bits_for(beats.len() - 1)), 0);
    let ends_line = m.wire("ends_line", beat.eq(beats.len() - 1));
    beat.set_when(sends, ends_line.mux(0, beat + 1));
    m.output("m_axi_wdata", beat.select(&beats));
    m.output("m_axi_wstrb", !m.constant(unsigned(bus_type.bits() / 8), 0));
    m.output("m_axi_wlast", ends_burst & ends_line);
    let line_leaves = m.wire("line_leaves", sends & ends_line);
    lines.connect("push", valid_delays("granted", granted, latency)[latency]).connect("pop", line_leaves);
    lines.connect("word", pack(&[delays("reads_last", reads_last, latency)[latency], halves]));
    held.next(held + granted.resize(held.bits()) - line_leaves.resize(held.bits()));

    let (answered, response) = (m.input("m_axi_bvalid", BIT), m.input("m_axi_bresp", unsigned(2)));
    m.input("m_axi_bid", BIT);
    m.output("m_axi_bready", m.constant(BIT, 1));
    open.connect("push", starts)
        .connect("word", pack(&[cutter.output("ends"), address]))
        .connect("pop", answered);
    let [ends_store, answered_address] =
        unpack(open.output("head"), [("ends_store", BIT), ("answered_address", address.ty())]);
    m.output("stored", answered & ends_store);
    m.output("write_fails", answered & response.msb());
    m.output("write_address", answered_address);
    m.finish()
}
