//! An SPI mode 0 slave, sampled by the chip's clock, for SCK up to an eighth of it.
//!
//! A frame is two bytes, high bit first: a command (top bit set to write, the register in the low four
//! bits), then the data, which for a read comes back on MISO. Any number of frames may share one CS.
//! `host_write` and `host_read` pulse for one cycle; the register and the data then hold for at least 32.

use crate::{
    chip::ports::Frame,
    hdl::{self, BIT, Bundle, Definition, Module, Signal, concat, unsigned},
};

pub fn spi(prefix: &str) -> Result<Definition, hdl::Error> {
    let m = Module::new(
        format!("{prefix}_spi"),
        "An SPI mode 0 slave for SCK up to clk/8. A frame is a command byte (bit 7 set to write, the\n\
         register in bits 3:0) and a data byte, which for a read comes back on MISO.",
    );
    let [cs_n, sck, mosi] = ["cs_n", "sck", "mosi"].map(|name| m.input(name, BIT));
    let read_data = m.input("host_read_data", unsigned(8));

    let deselected = m.delay("deselected", m.delay("cs_n_sampled", cs_n));
    let sck_now = m.delay("sck_now", m.delay("sck_sampled", sck));
    let sck_before = m.delay("sck_before", sck_now);
    m.comment("One stage is enough: it is used only while MOSI has been still for cycles.");
    let bit_in = m.delay("bit_in", mosi);
    let rises = m.wire("rises", sck_now & !sck_before & !deselected);

    m.comment("Bits of the frame that have arrived.");
    let position = m.register_reset("position", unsigned(4), 0);
    position.set_when(rises, position + 1);
    position.set_when(deselected, 0);
    let in_data = m.wire("in_data", position.msb());
    let is_write = m.delay_when("is_write", rises & position.eq(0), bit_in);

    let host_write = m.register_reset("host_write", BIT, 0);
    host_write.next(rises & position.is("last_of_frame", 15) & is_write);
    let host_read = m.register_reset("host_read", BIT, 0);
    host_read.next(rises & position.is("last_of_command", 7) & !is_write);

    m.comment("This and the data each shift in their own part of the frame, and then hold still.");
    let register = m.register("host_register", unsigned(4));
    register.set_when(rises & !in_data & position.bit(2), shift_in(register, bit_in));
    let data = m.register("host_write_data", unsigned(8));
    data.set_when(rises & in_data, shift_in(data, bit_in));
    data.set_when(host_read, read_data);

    m.output("miso", data.msb() & in_data & !is_write & !host_read);
    Frame { write: host_write, read: host_read, register, write_data: data }.output(&m, "host_");
    m.finish_lean()
}

fn shift_in<'m>(register: Signal<'m>, bit: Signal<'m>) -> Signal<'m> {
    concat(&[register.slice(0, register.bits() - 1), bit])
}
