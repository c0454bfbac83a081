//! Passes each frame of the byte protocol on over SPI, so that a serial port can drive a chip on Tiny
//! Tapeout's pins.
//!
//! The *byte protocol* is how a host reaches the chip's registers over a serial link. Each access is a
//! *frame*: a command byte that names a register, and a data byte.

use crate::{
    chip::ports::{BYTE, REGISTER, UartFrame},
    hdl::{BIT, Error, Module, Signal, concat, ports, unsigned},
};

/// A command byte and a data byte.
const FRAME_BITS: u32 = 16;
/// The width of the count of cycles within one bit. SCK is an eighth of the clock, the fastest that the chip
/// takes.
const PHASE_BITS: u32 = 3;
/// The last cycle of a bit in which SCK is low.
const BEFORE_RISE: u32 = 3;

ports! {
    parameters();
    /// Pulses for one cycle, to send the frame on the other `host_` inputs.
    input host_access: BIT;
    input host_is_write: BIT;
    input miso: BIT;
    input host_register: REGISTER;
    input host_write_data: BYTE;
    output cs_n: BIT;
    output sck: BIT;
    output mosi: BIT;
    /// Pulses after a read, when `host_read_data` holds the answer.
    output answer: BIT;
    output host_read_data: BYTE;
}

impl<'m> Inputs<'m> {
    pub fn new(frame: UartFrame<'m>, miso: Signal<'m>) -> Self {
        Self {
            host_access: frame.access,
            host_is_write: frame.is_write,
            miso,
            host_register: frame.register,
            host_write_data: frame.write_data,
        }
    }
}

pub fn spi_master(prefix: &str) -> Result<Unit, Error> {
    let m = Module::new(
        format!("{prefix}_spi_master"),
        "An SPI master in mode 0, with SCK at clk/8. It sends one frame of the byte protocol in 128 cycles.",
    );
    let ports = Ports::declare(&m);
    let access = ports.host_access;
    let is_write = ports.host_is_write;

    let cs_n = m.register_reset("cs_n", BIT, 1);
    m.comment("The high bits count the frame's bits, and the low three count the cycles within a bit.");
    let count = m.register_reset("count", unsigned(FRAME_BITS.ilog2() + PHASE_BITS), 0);
    let phase = m.wire("phase", count.resize(PHASE_BITS));
    count.set_when(!cs_n, count + 1);
    cs_n.set_when(count.all(), 1);
    cs_n.set_when(access, 0);

    let sampled = m.delay_when("sampled", phase.is("before_rise", BEFORE_RISE), ports.miso);
    m.comment("The frame leaves at the top, while MISO's bits enter at the bottom.");
    let shifter = m.register("shifter", unsigned(FRAME_BITS));
    shifter.set_when(phase.all(), concat(&[shifter.resize(FRAME_BITS - 1), sampled]));
    shifter.set_when(access, concat(&[is_write, ports.host_register.resize(7), ports.host_write_data]));
    let answer = m.register_reset("answer", BIT, 0);
    answer.next(count.all() & !m.delay_when("writes", access, is_write));

    ports.cs_n.drive(cs_n);
    ports.sck.drive(phase.msb());
    ports.mosi.drive(shifter.msb());
    ports.answer.drive(answer);
    ports.host_read_data.drive(shifter.resize(BYTE.bits()));
    ports.finish()
}
