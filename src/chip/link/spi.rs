//! An SPI slave in mode 0, which the chip's own clock samples.
//!
//! It receives the host's accesses to the chip's registers. Each is a *frame*: a command byte and a data
//! byte.

use crate::{
    chip::ports::{BYTE, Frame, REGISTER},
    hdl::{BIT, Error, Module, Signal, concat, ports, unsigned},
};

ports! {
    parameters();
    input cs_n: BIT;
    input sck: BIT;
    input mosi: BIT;
    /// The value of `host_register`. It is taken in the cycle of `host_read`.
    input host_read_data: BYTE;
    output miso: BIT;
    /// `host_write` or `host_read` pulses for one cycle. The register's number and a write's data then hold
    /// for at least 32 cycles.
    outputs frame: Frame(), prefix "host_";
}

pub fn spi(prefix: &str) -> Result<Unit, Error> {
    let m = Module::new(
        format!("{prefix}_spi"),
        "An SPI slave in mode 0, for SCK up to clk/8. A frame is a command byte and a data byte, each with \
         its high bit first. In the command, bit 7 is set for a write, and bits 3:0 name the register. For \
         a read, the data byte comes back on MISO. Any number of frames may follow each other while CS \
         stays low.",
    );
    let ports = Ports::declare(&m);

    m.comment("CS and SCK each pass two registers, which synchronise them to the clock.");
    let deselected = m.delay("deselected", m.delay("cs_n_sampled", ports.cs_n));
    let sck_now = m.delay("sck_now", m.delay("sck_sampled", ports.sck));
    let sck_before = m.delay("sck_before", sck_now);
    m.comment(
        "MOSI needs only one register. Its value is used just after SCK rises, when MOSI has long been \
         stable.",
    );
    let bit_in = m.delay("bit_in", ports.mosi);
    let rises = m.wire("rises", sck_now & !sck_before & !deselected);

    m.comment("How many of the frame's 16 bits have arrived.");
    let position = m.register_reset("position", unsigned(4), 0);
    position.set_when(rises, position + 1);
    position.set_when(deselected, 0);
    let in_data = m.wire("in_data", position.msb());
    let is_write = m.delay_when("is_write", rises & position.eq(0), bit_in);

    let write = m.register_reset("host_write", BIT, 0);
    write.next(rises & position.is("last_of_frame", 15) & is_write);
    let read = m.register_reset("host_read", BIT, 0);
    read.next(rises & position.is("last_of_command", 7) & !is_write);

    // Each of the next two registers shifts only during its own bits of the frame, so it holds its value
    // until those bits come again.
    let register = m.register("host_register", REGISTER);
    register.set_when(rises & !in_data & position.bit(2), shift_in(register, bit_in));
    let data = m.register("host_write_data", BYTE);
    data.set_when(rises & in_data, shift_in(data, bit_in));
    data.set_when(read, ports.host_read_data);

    m.comment("During a read, `host_write_data` holds the answer and shifts it out.");
    ports.miso.drive(data.msb() & in_data & !is_write & !read);
    ports.frame.drive(Frame { write, read, register, write_data: data });
    ports.finish()
}

fn shift_in<'m>(register: Signal<'m>, bit: Signal<'m>) -> Signal<'m> {
    concat(&[register.slice(0, register.bits() - 1), bit])
}
