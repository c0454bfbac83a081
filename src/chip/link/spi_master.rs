//! Sends each frame of the byte protocol on over SPI, so that a serial port can drive a chip on Tiny Tapeout's pins.

use crate::hdl::{self, BIT, Definition, Module, concat, unsigned};

const FRAME_BITS: u32 = 16;
/// SCK is an eighth of the clock.
const PHASE_BITS: u32 = 3;

pub fn spi_master(prefix: &str) -> Result<Definition, hdl::Error> {
    let m = Module::new(
        format!("{prefix}_spi_master"),
        "An SPI mode 0 master with SCK at clk/8. It sends the frame that `host_access` announces, which takes\n\
         128 cycles, and after a read pulses `answer`.",
    );
    let [access, is_write, miso] = ["host_access", "host_is_write", "miso"].map(|name| m.input(name, BIT));
    let (register, data) = (m.input("host_register", unsigned(4)), m.input("host_write_data", unsigned(8)));

    let cs_n = m.register_reset("cs_n", BIT, 1);
    m.comment("The frame's bit, and the cycle within it.");
    let count = m.register_reset("count", unsigned(FRAME_BITS.ilog2() + PHASE_BITS), 0);
    let phase = m.wire("phase", count.resize(PHASE_BITS));
    count.set_when(!cs_n, count + 1);
    cs_n.set_when(count.all(), 1);
    cs_n.set_when(access, 0);

    let sampled = m.delay_when("sampled", phase.is("before_rise", 3), miso);
    let shifter = m.register("shifter", unsigned(FRAME_BITS));
    shifter.set_when(phase.all(), concat(&[shifter.resize(FRAME_BITS - 1), sampled]));
    shifter.set_when(access, concat(&[is_write, register.resize(7), data]));
    let answer = m.register_reset("answer", BIT, 0);
    answer.next(count.all() & !m.delay_when("writes", access, is_write));

    m.output("cs_n", cs_n);
    m.output("sck", phase.msb());
    m.output("mosi", shifter.msb());
    m.output("answer", answer);
    m.output("host_read_data", shifter.resize(8));
    m.finish_lean()
}
