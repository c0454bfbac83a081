//! Serves the byte protocol for a chip that has a Wishbone port, by turning each frame into Wishbone
//! accesses.
//!
//! The *byte protocol* is how a host reaches the chip's registers over a serial link. Each access is a
//! *frame*: a command byte that names a register, and a data byte.

use super::BYTE_ADDRESS_BITS;
use crate::{
    chip::ports::{Answer, BYTE, REGISTER, Request, UartFrame, byte_register},
    hdl::{BIT, Error, Module, concat, ports, snake_case, unsigned},
    isa::host::{ByteRegister, WordRegister},
};

/// Each byte register that is part of a Wishbone register, with that register and the byte's number in it.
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
const BYTE_REGISTERS: usize = 1 << REGISTER.bits();

ports! {
    parameters(word_address_bits: u32);
    inputs frame: UartFrame(), prefix "host_";
    inputs bus: Answer();
    /// `host_read_data` is the answer to a read, and is to be sent.
    output answer: BIT;
    output host_read_data: BYTE;
    outputs request: Request(word_address_bits);
}

pub fn bridge(prefix: &str, word_address_bits: u32) -> Result<Unit, Error> {
    let m = Module::new(
        format!("{prefix}_bridge"),
        "A Wishbone master that serves the byte protocol. Every frame reads the word that holds its byte. A \
         write then stores that word with the byte changed. An access that the chip refuses has no effect. \
         The byte registers are:\n\
         \x20 0, 1 ID   2 control, status   4, 5 steps   6, 7 saturations   8-10 address   11 data   15 protocol",
    );
    let ports = Ports::declare(&m, word_address_bits);
    let UartFrame { access, is_write, register, write_data } = ports.frame;
    let Answer { wb_dat_o: bus_data, wb_ack_o: acknowledged, wb_err_o: refused } = ports.bus;

    let is = |wanted: ByteRegister| register.eq(byte_register(&m, wanted));
    let is_data = m.wire("is_data", is(ByteRegister::Data));
    m.comment("The byte address that the data register reads or writes next.");
    let address = m.register_reset("address", unsigned(word_address_bits + 2), 0);
    let mut byte_addresses = [0; BYTE_REGISTERS];
    let mut shared_flags = [0; BYTE_REGISTERS];
    for (register, word, byte) in SHARED {
        byte_addresses[register as usize] = 4 * word as i32 + byte as i32;
        shared_flags[register as usize] = 1;
    }
    m.comment(
        "If the frame's register is part of a Wishbone register (`is_shared`), this is its byte address.",
    );
    let place = register.lookup("register_place", unsigned(4), &byte_addresses).resize(address.bits());
    let is_shared = register.lookup("is_shared", BIT, &shared_flags);
    let target = m.delay_when("target", access, is_data.mux(address, place));
    m.comment("The number of the frame's byte within its word.");
    let lane = m.wire("lane", target.slice(0, 2));

    let reading = m.register_reset("reading", BIT, 0);
    let has_word = m.register_reset("has_word", BIT, 0);
    let writing = m.register_reset("writing", BIT, 0);
    let ends = m.wire("ends", acknowledged | refused);
    reading.next(access | (reading & !ends));
    has_word.next(reading & ends);
    let word = m.delay_when("word", reading & ends, bus_data);
    let is_allowed = m.delay_when("is_allowed", reading & ends, acknowledged);
    writing.next((has_word & is_write & is_allowed & (is_shared | is_data)) | (writing & !ends));

    let bytes = word.parts(BYTE);
    let byte = m.wire("chosen_byte", lane.select(&bytes));
    m.comment("An access to the data register has succeeded, so the address moves on.");
    let moves = m.wire("moves", has_word & is_allowed & is_data);
    m.comment(
        "A read of the data register answers with the byte of the access before it, as the SPI link does.",
    );
    let fetched = m.delay_when("fetched", moves, is_write.mux(write_data, byte));
    let moved = m.wire("moved_address", address + moves.resize(address.bits())).resize(BYTE_ADDRESS_BITS);
    let address_registers =
        [ByteRegister::AddressLow, ByteRegister::AddressMiddle, ByteRegister::AddressHigh];
    let next_address_byte = |number: usize| {
        let register = address_registers[number];
        let byte = (access & is_write & is(register)).mux(write_data, moved.slice(8 * number as u32, 8));
        m.wire(format!("next_{}", snake_case(&register)), byte)
    };
    address.next(concat(&[2, 1, 0].map(next_address_byte)).resize(address.bits()));

    let is_count = is(ByteRegister::SaturationsLow) | is(ByteRegister::SaturationsHigh);
    m.comment(
        "The byte protocol has 16 bits for the count of saturations. A larger count reads as all ones.",
    );
    let count_stops = m.wire("count_stops", is_count & word.slice(16, 16).any());
    ports.answer.drive(has_word & !is_write);
    ports.host_read_data.drive(is_data.mux(fetched, is_shared.mux(byte | count_stops.repeat(8), 0)));

    let requesting = m.wire("requesting", reading | writing);
    let written_byte = |number: usize| {
        m.wire(format!("written_byte_{number}"), lane.eq(number).mux(write_data, bytes[number]))
    };
    let written_bytes = [3, 2, 1, 0].map(written_byte);
    ports.request.drive(Request {
        wb_cyc_i: requesting,
        wb_stb_i: requesting,
        wb_we_i: writing,
        wb_adr_i: target.slice(2, word_address_bits),
        wb_dat_i: concat(&written_bytes),
    });
    ports.finish()
}
