//! The master's read channels: bursts for loads and for the program.
//!
//! A *load* copies data from the system's memory into the scratchpad, the chip's own RAM. A *line* is the
//! words that the scratchpad gives in one access, and a *half line* is one half of each of them.

use super::{
    NewBurst, OPEN_BURSTS, address_channel, beat_type,
    bursts::{self, bursts, transfer_type},
    fetcher::beats_of_a_fetch,
    fifo::{self, fifo, pack, unpack},
    last_beat,
};
use crate::{
    chip::bus_ports::{AXI_ADDRESS, AXI_RESPONSE, AxiAddress},
    hdl::{BIT, Error, Module, bus, concat, ports, unsigned},
    isa::Chip,
    machine::{
        axi::bus_bytes,
        on_chip::{HALF, LineMove},
    },
};

ports! {
    parameters(chip: &Chip);
    /// `load` describes a load that may start.
    input has_load: BIT;
    /// The fetcher wants the instructions at `fetch_address`.
    input wants_fetch: BIT;
    /// A result takes the scratchpad's write port in this cycle.
    input is_occupied: BIT;
    input fetch_address: AXI_ADDRESS;
    input load: transfer_type(chip);
    input m_axi_arready: BIT;
    outputs address_channel: AxiAddress(), prefix "m_axi_ar";
    /// The load's last burst, or the fetcher's burst, starts.
    output takes_load: BIT;
    output fetch_taken: BIT;
    input m_axi_rvalid: BIT;
    input m_axi_rlast: BIT;
    input m_axi_rdata: beat_type(chip);
    input m_axi_rresp: AXI_RESPONSE;
    input m_axi_rid: BIT;
    output m_axi_rready: BIT;
    /// The beat from `read_address` has come with an error.
    output read_fails: BIT;
    output read_address: AXI_ADDRESS;
    /// `beat_data` is a beat of the program.
    output fetch_beat: BIT;
    output beat_data: beat_type(chip);
    /// Asks to write `load_data` into half a line of the scratchpad.
    outputs line_write: LineMove(chip), prefix "load_";
    output load_data: bus(chip.lanes, unsigned(chip.half_bits()));
    /// A load's last half line is written.
    output loaded: BIT;
}

pub fn reader(chip: &Chip) -> Result<Unit, Error> {
    let m = Module::new(
        format!("{}_reader", chip.name),
        format!(
            "The AXI master's read channels. Up to {OPEN_BURSTS} bursts are under way, and they are \
             answered in order. A fetch of the program goes before a load. The beats of a load are gathered \
             into half a line, which is written to the scratchpad in a cycle in which no result is."
        ),
    );
    let ports = Ports::declare(&m, chip);
    let Ports { wants_fetch, is_occupied, m_axi_rlast: is_last_beat, .. } = ports;
    let beat_bits = beat_type(chip).bits();
    let beats_a_line = chip.half_line_bytes() / bus_bytes(chip);

    // Asking. The queue `open` remembers where the data of each burst is to go.
    let burst = bursts(chip)?.place(&m, "bursts");
    let load_address = burst.address.shifted_up(chip.half_line_bytes().ilog2());
    let address = m.wire("address", wants_fetch.mux(ports.fetch_address, load_address));
    let last_beat = wants_fetch.mux(beats_of_a_fetch(chip) - 1, last_beat(chip, burst.last).resize(8));
    let asked = pack(&[wants_fetch, burst.ends, burst.half, burst.line, address]);
    let open = fifo(chip, "read", OPEN_BURSTS, asked.bits())?.place(&m, "open");
    let starts = m.declare("starts", BIT);
    let new_burst = NewBurst { starts, address, last_beat };
    let may_start = address_channel(chip, "ar", ports.address_channel, ports.m_axi_arready, new_burst);
    starts.drive(may_start & !open.is_full & (wants_fetch | ports.has_load));
    let starts_load = m.wire("starts_load", starts & !wants_fetch);
    burst.connect(bursts::Inputs { transfer: ports.load, taken: starts_load });
    ports.takes_load.drive(starts_load & burst.ends);
    ports.fetch_taken.drive(starts & wants_fetch);

    // Receiving.
    let line_type = unsigned(chip.line_bits());
    let parts = [
        ("is_fetch", BIT),
        ("ends_load", BIT),
        ("burst_half", HALF),
        ("burst_line", line_type),
        ("burst_address", address.ty()),
    ];
    let [is_fetch, ends_load, half, first_line, first_address] = unpack(open.head, parts);
    // Only the response's error bit matters, and every burst has the same ID.
    m.leave_unread(ports.m_axi_rresp);
    m.leave_unread(ports.m_axi_rid);
    m.comment("`load_data` holds a complete half line, which waits to be written.");
    let is_whole = m.register_reset("is_whole", BIT, 0);
    let ready = ports.m_axi_rready.drive(!(is_whole & is_occupied));
    let arrives = m.wire("arrives", ports.m_axi_rvalid & ready);
    let beat = m.register_reset("beat", unsigned(8), 0);
    beat.set_when(arrives, is_last_beat.mux(0, beat + 1));
    open.connect(fifo::Inputs { push: starts, pop: arrives & is_last_beat, word: asked });
    ports.read_fails.drive(arrives & ports.m_axi_rresp.msb());
    ports
        .read_address
        .drive(first_address + beat.shifted_up(bus_bytes(chip).ilog2()).resize(AXI_ADDRESS.bits()));
    ports.fetch_beat.drive(arrives & is_fetch);
    ports.beat_data.drive(ports.m_axi_rdata);

    // Gathering a load's beats into half lines.
    let loads = m.wire("loads", arrives & !is_fetch);
    let gathered = m.register("load_data", bus(beats_a_line, beat_type(chip)));
    gathered.set_when(loads, concat(&[ports.m_axi_rdata, gathered]).slice(beat_bits, gathered.bits()));
    let completes = m.wire("completes", loads & (beat & (beats_a_line - 1)).eq(beats_a_line - 1));
    is_whole.next(completes | (is_whole & is_occupied));
    let line =
        m.delay_when("line", completes, first_line + (beat >> beats_a_line.ilog2()).resize(line_type.bits()));
    ports.line_write.drive(LineMove { asks: is_whole, line, half: m.delay_when("half", completes, half) });
    ports.load_data.drive(gathered);
    let is_last_line = m.delay_when("is_last_line", completes, is_last_beat & ends_load);
    ports.loaded.drive(is_whole & !is_occupied & is_last_line);
    ports.finish()
}
