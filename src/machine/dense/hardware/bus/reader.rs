//! The two read channels, which the sequencer, the fetcher and the load unit share.

use super::{
    super::{Blueprint, parts::counters::pulse},
    BusState, Granules, MemorySpan, PAYLOAD, Payload, READ_TAG_BITS, ReadBeat, SCALE_PLACE,
    address_channel::{self, address_channel},
    last_beat, longest_burst,
};
use crate::{
    chip::bus_ports::{AxiAddress, AxiReadAnswer},
    hdl::{BIT, Bundled, Error, ports, unsigned},
    isa::dense::{DenseCore, timing::OPEN_LOAD_BEATS},
};

/// The cycles from `load_has_room` to the last beat that it lets in.
pub const ROOM_LAG: usize = 3;

ports! {
    parameters(core: &DenseCore);
    inputs span: MemorySpan();
    /// The three sources of bursts, from the highest priority down.
    inputs header: Granules(longest_burst(core), READ_TAG_BITS), prefix "header_";
    inputs fetch: Granules(longest_burst(core), READ_TAG_BITS), prefix "fetch_";
    inputs load: Granules(longest_burst(core), READ_TAG_BITS), prefix "load_";
    output takes_header: BIT;
    output takes_fetch: BIT;
    output takes_load: BIT;
    /// The load unit has room for four more beats.
    input load_has_room: BIT;
    outputs beat: ReadBeat(core), prefix "beat_";
    outputs state: BusState();
    inputs answer: AxiReadAnswer(core.bus_bits), prefix "m_axi_";
    outputs address: AxiAddress(), prefix "m_axi_ar";
    output m_axi_rready: BIT;
}

pub fn reader(plan: Blueprint) -> Result<Unit, Error> {
    let m = plan.module(
        "reader",
        "The AXI master's read channels. Only the load unit can hold the data up, and it waits for nothing but the \
         scratchpad's write port. The others ask only for what they have room for. So no read blocks another for \
         good.",
    );
    let ports = Ports::declare(&m, plan.core);
    let Ports { header, fetch, load, answer, .. } = ports;
    m.leave_unread(answer.rid);
    let addresses = address_channel(plan, "read", READ_TAG_BITS)?.place(&m, "addresses");

    m.comment(
        "The beats that the load unit has asked for, and not yet got. Its top bit stops further bursts.",
    );
    let open_beats = m.register_reset("open_beats", unsigned(OPEN_LOAD_BEATS.ilog2() + 1), 0);
    let load = Granules { valid: m.wire("load_may_start", load.valid & !open_beats.msb()), ..load };
    let burst = header.chosen_when(header.valid, fetch.chosen_when(fetch.valid, load)).wires("burst");
    ports.takes_header.drive(addresses.is_ready & header.valid);
    ports.takes_fetch.drive(addresses.is_ready & !header.valid & fetch.valid);
    let takes_load = ports.takes_load.drive(addresses.is_ready & !header.valid & !fetch.valid & load.valid);

    let is_ready = ports.m_axi_rready.drive(pulse("m_axi_rready", ports.load_has_room));
    let arrives = m.wire("arrives", answer.rvalid & is_ready);
    let has_arrived = pulse("has_arrived", arrives);
    let is_last = m.delay_when("is_last", arrives, answer.rlast);
    let is_error = m.delay_when("is_error", arrives, answer.rresp.msb());
    let data = m.delay_when("data", arrives, answer.rdata);
    let tag = addresses.oldest_tag;
    let beat = ports.beat.drive(ReadBeat {
        valid: pulse("beat_valid", has_arrived),
        data: m.delay_when("beat_data", has_arrived, data),
        payload: m.delay_when("beat_payload", has_arrived, tag.resize(PAYLOAD.bits())),
        first_scale: m.delay_when(
            "beat_first_scale",
            has_arrived,
            tag.slice(PAYLOAD.bits(), SCALE_PLACE.bits()),
        ),
        is_last: m.delay_when("beat_is_last", has_arrived, is_last),
        is_error: m.delay_when("beat_is_error", has_arrived, is_error),
    });
    addresses.connect(address_channel::Inputs {
        span: ports.span,
        burst,
        closes: has_arrived & is_last,
        axi_ready: answer.arready,
    });

    let bits = open_beats.bits();
    let asked = pulse("asked_beats", takes_load.mux(last_beat(plan.core, load.last).resize(bits) + 1, 0));
    let is_fetched = m.wire("is_fetched", beat.brings(Payload::Instructions));
    let is_loaded = pulse("is_loaded", beat.valid & !is_fetched & !beat.brings(Payload::Header));
    open_beats.next(open_beats + asked - is_loaded.resize(bits));

    let has_error = m.wire("has_error", beat.valid & beat.is_error);
    m.comment("An error on a fetch is a fault only if that instruction is reached.");
    ports.state.drive(BusState {
        is_quiet: addresses.is_quiet,
        fails: addresses.is_refused | (has_error & !is_fetched),
        has_error,
        error_granule: m.delay_when("error_granule", has_arrived, addresses.oldest_granule),
    });
    ports.address.drive(addresses.address);
    ports.finish()
}
