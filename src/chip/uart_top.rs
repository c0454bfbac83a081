//! A chip with on-chip RAM behind a serial port, for an FPGA. Nothing in it belongs to one vendor.

use super::{
    link::{bridge, uart},
    sram,
    wiring::{feed, place_at_pins},
};
use crate::{
    hdl::{Definition, Error, Module},
    isa::Chip,
};

pub fn uart_top(chip: &Chip, cycles_per_bit: usize) -> Result<Definition, Error> {
    let m = Module::new(
        format!("{}_uart_top", chip.name),
        "The chip behind a UART, which speaks the byte protocol of the Tiny Tapeout chip.\n\n\
         \x20 rx, tx <-> link <-> bridge <-> chip",
    );
    let link = place_at_pins(&m, "link", &uart(&chip.name, cycles_per_bit)?, |port| port == "rx");
    let bridge = m.instance("bridge", &bridge(&chip.name, chip.word_address_bits())?);
    let core = m.instance("chip", &sram::top(chip)?);
    feed(link, &[bridge]);
    feed(bridge, &[link, core]);
    feed(core, &[bridge]);
    m.output("tx", link.output("tx"));
    m.output("busy", core.output("busy"));
    m.finish()
}
