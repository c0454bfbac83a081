//! The byte protocol's registers, made of accesses to a Wishbone port.

use crate::{
    chip::ports::{Answer, Request, byte_register},
    hdl::{self, BIT, Bundle, Definition, Module, concat, unsigned},
    isa::host::{ByteRegister, WordRegister},
};

/// The byte protocol has three address registers.
pub const BYTE_ADDRESS_BITS: u32 = 24;

/// Each register that is part of a Wishbone register, with the byte that it is.
const SHARED: [(ByteRegister, WordRegister, u32); 8] = [
    (ByteRegister::IdLow, WordRegister::Id, 0),
    (ByteRegister::IdHigh, WordRegister::Id, 1),
    (ByteRegister::Protocol, WordRegister::Id, 2),
    (ByteRegister::Control, WordRegister::Control, 0),
    (ByteRegister::StepsLow, WordRegister::Steps, 0),
    (ByteRegister::StepsHigh, WordRegister::Steps, 1),
    (ByteRegister::SaturationsLow, WordRegister::Saturations, 0),
    (ByteRegister::SaturationsHigh, WordRegister::Saturations, 1),
];

pub fn bridge(prefix: &str, word_address_bits: u32) -> Result<Definition, hdl::Error> {
    let m = Module::new(
        format!("{prefix}_bridge"),
        "A Wishbone master that serves the byte protocol. Every frame reads the word that holds its byte, and\n\
         a write then puts the word back with that byte changed. What the port refuses is ignored.\n\
         \x20 0, 1 ID   2 control, status   4, 5 steps   6, 7 saturations   8-10 address   11 data   15 protocol",
    );
    let [access, is_write] = ["host_access", "host_is_write"].map(|name| m.input(name, BIT));
    let register = m.input("host_register", unsigned(4));
    let value = m.input("host_write_data", unsigned(8));
    let Answer { wb_dat_o: bus_data, wb_ack_o: acknowledged, wb_err_o: refused } = Answer::inputs(&m, "");

    let is = |wanted: ByteRegister| register.eq(byte_register(&m, wanted));
    let is_data = m.wire("is_data", is(ByteRegister::Data));
    let address = m.register_reset("address", unsigned(word_address_bits + 2), 0);
    let (mut places, mut exists) = ([0; 16], [0; 16]);
    for (register, word, byte) in SHARED {
        (places[register as usize], exists[register as usize]) = (4 * word as i32 + byte as i32, 1);
    }
    let place = register.lookup("register_place", unsigned(4), &places).resize(address.bits());
    let is_shared = register.lookup("is_shared", BIT, &exists);
    let target = m.delay_when("target", access, is_data.mux(address, place));
    let lane = m.wire("lane", target.slice(0, 2));

    let [reading, has_word, writing] =
        ["reading", "has_word", "writing"].map(|name| m.register_reset(name, BIT, 0));
    let ends = m.wire("ends", acknowledged | refused);
    reading.next(access | (reading & !ends));
    has_word.next(reading & ends);
    let word = m.delay_when("word", reading & ends, bus_data);
    let is_allowed = m.delay_when("is_allowed", reading & ends, acknowledged);
    writing.next((has_word & is_write & is_allowed & (is_shared | is_data)) | (writing & !ends));

    let bytes = [0, 1, 2, 3].map(|byte| word.slice(8 * byte, 8));
    let byte = m.wire("chosen_byte", lane.select(&bytes));
    let moves = m.wire("moves", has_word & is_allowed & is_data);
    let fetched = m.delay_when("fetched", moves, is_write.mux(value, byte));
    let moved = m.wire("moved_address", address + moves.resize(address.bits())).resize(BYTE_ADDRESS_BITS);
    let parts = [ByteRegister::AddressLow, ByteRegister::AddressMiddle, ByteRegister::AddressHigh];
    let set = |part: usize| {
        let byte = (access & is_write & is(parts[part])).mux(value, moved.slice(8 * part as u32, 8));
        m.wire(format!("next_{}", hdl::snake_case(&parts[part])), byte)
    };
    address.next(concat(&[2, 1, 0].map(set)).resize(address.bits()));

    let is_count = is(ByteRegister::SaturationsLow) | is(ByteRegister::SaturationsHigh);
    let count_stops = m.wire("count_stops", is_count & word.slice(16, 16).any());
    m.output("answer", has_word & !is_write);
    m.output("host_read_data", is_data.mux(fetched, is_shared.mux(byte | count_stops.repeat(8), 0)));
    let requesting = m.wire("requesting", reading | writing);
    let changed = [3, 2, 1, 0]
        .map(|index| m.wire(format!("written_byte_{index}"), lane.eq(index).mux(value, bytes[index])));
    let (wb_adr_i, wb_dat_i) = (target.slice(2, word_address_bits), concat(&changed));
    Request { wb_cyc_i: requesting, wb_stb_i: requesting, wb_we_i: writing, wb_adr_i, wb_dat_i }
        .output(&m, "");
    m.finish_lean()
}
