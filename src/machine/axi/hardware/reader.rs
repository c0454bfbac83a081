//! The read channels: bursts for loads and for the program.

use super::{
    OPEN_BURSTS, address_channel,
    bursts::{bursts, transfer_type},
    fetcher::block_beats,
    fifo::{fifo, pack, unpack},
    last_beat,
};
use crate::{
    hdl::{BIT, Bundle, Definition, Error, Module, concat, unsigned},
    isa::Chip,
    machine::{
        axi::bus_bytes,
        on_chip::{HALF, LineMove},
    },
};

pub fn reader(chip: &Chip) -> Result<Definition, Error> {
    let m = Module::new(
        format!("{}_reader", chip.name),
        format!(
            "Asks for up to {OPEN_BURSTS} bursts at a time, the program's first. They are answered in order. The beats of a load\n\
             are gathered into half a line, which is written in a cycle that has no result to write."
        ),
    );
    let (bus_bits, beats_a_line) = (8 * bus_bytes(chip) as u32, chip.half_line_bytes() / bus_bytes(chip));
    let [has_load, wants_fetch, is_occupied] =
        ["has_load", "wants_fetch", "is_occupied"].map(|name| m.input(name, BIT));
    let fetch_address = m.input("fetch_address", unsigned(32));
    let cutter = m.instance("bursts", &bursts(chip)?);
    cutter.connect("transfer", m.input("load", transfer_type(chip)));

    let load_address = cutter.output("address").shifted_up(chip.half_line_bytes().ilog2());
    let address = m.wire("address", wants_fetch.mux(fetch_address, load_address));
    let length = wants_fetch.mux(block_beats(chip) - 1, last_beat(chip, cutter.output("last")).resize(8));
    let asked =
        pack(&[wants_fetch, cutter.output("ends"), cutter.output("half"), cutter.output("line"), address]);
    let open = m.instance("open", &fifo(chip, "read", OPEN_BURSTS, asked.bits())?);
    let starts = m.declare("starts", BIT);
    starts.drive(
        address_channel(chip, "ar", starts, address, length)
            & !open.output("is_full")
            & (wants_fetch | has_load),
    );
    let starts_load = m.wire("starts_load", starts & !wants_fetch);
    cutter.connect("taken", starts_load);
    m.output("takes_load", starts_load & cutter.output("ends"));
    m.output("fetch_taken", starts & wants_fetch);

    let line_type = unsigned(chip.line_bits());
    let parts = [
        ("is_fetch", BIT),
        ("ends_load", BIT),
        ("burst_half", HALF),
        ("burst_line", line_type),
        ("burst_address", address.ty()),
    ];
    let [is_fetch, ends_load, half, first_line, first_address] = unpack(open.output("head"), parts);
    let [valid, last] = ["m_axi_rvalid", "m_axi_rlast"].map(|name| m.input(name, BIT));
    let (data, response) = (m.input("m_axi_rdata", unsigned(bus_bits)), m.input("m_axi_rresp", unsigned(2)));
    m.input("m_axi_rid", BIT);
    m.comment("Half a line waits to be written.");
    let is_whole = m.register_reset("is_whole", BIT, 0);
    let ready = m.output("m_axi_rready", !(is_whole & is_occupied));
    let arrives = m.wire("arrives", valid & ready);
    let beat = m.register_reset("beat", unsigned(8), 0);
    beat.set_when(arrives, last.mux(0, beat + 1));
    open.connect("push", starts).connect("word", asked).connect("pop", arrives & last);
    m.output("read_fails", arrives & response.msb());
    m.output("read_address", first_address + beat.shifted_up(bus_bytes(chip).ilog2()).resize(32));
    m.output("fetch_beat", arrives & is_fetch);
    m.output("beat_data", data);

    let loads = m.wire("loads", arrives & !is_fetch);
    let gathered = m.register("load_data", unsigned(beats_a_line as u32 * bus_bits));
    gathered.set_when(loads, concat(&[data, gathered]).slice(bus_bits, gathered.bits()));
    let completes = m.wire("completes", loads & (beat & (beats_a_line - 1)).eq(beats_a_line - 1));
    is_whole.next(completes | (is_whole & is_occupied));
    let line =
        m.delay_when("line", completes, first_line + (beat >> beats_a_line.ilog2()).resize(line_type.bits()));
    LineMove { asks: is_whole, line, half: m.delay_when("half", completes, half) }.output(&m, "load_");
    m.output("load_data", gathered);
    m.output("loaded", is_whole & !is_occupied & m.delay_when("is_last_line", completes, last & ends_load));
    m.finish()
}
