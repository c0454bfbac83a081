//! A chip behind a serial port, for an FPGA. Nothing in it belongs to one vendor.

use super::{
    link::{bridge, spi_master, uart},
    ports::{Answer, Request},
};
use crate::{
    hdl::{BIT, Bundle, Definition, Error, Instance, Module, concat, unsigned},
    isa::host::BAUD,
};

const FEWEST_CYCLES_PER_BIT: f64 = 8.0;
/// Both ends together may be off by about 4%.
const BAUD_TOLERANCE: f64 = 0.02;

/// What divides a clock to [`BAUD`], if anything does.
pub fn cycles_per_bit(clock_mhz: f64) -> Option<usize> {
    let exact = clock_mhz * 1e6 / f64::from(BAUD);
    let is_close = (exact.round() / exact - 1.0).abs() <= BAUD_TOLERANCE;
    (is_close && exact >= FEWEST_CYCLES_PER_BIT).then_some(exact.round() as usize)
}

pub fn uart_top(prefix: &str, core: &Definition, cycles_per_bit: usize) -> Result<Definition, Error> {
    let address = core.ports().iter().find(|port| port.name == "wb_adr_i");
    let m = Module::new(
        format!("{prefix}_uart_top"),
        "The chip behind a UART, which speaks the byte protocol of the Tiny Tapeout chip.\n\n\
         \x20 rx, tx <-> link <-> bridge <-> chip",
    );
    let link = m.instance("link", &uart(prefix, cycles_per_bit)?);
    let bridge = address.map_or_else(|| spi_master(prefix), |address| bridge(prefix, address.ty.bits()))?;
    let bridge = m.instance("bridge", &bridge);
    let core = m.instance("chip", core);
    link.connect("rx", m.input("rx", BIT)).take(bridge, &["answer", "host_read_data"]);
    bridge.take(link, &["host_access", "host_is_write", "host_register", "host_write_data"]);
    m.output("tx", link.output("tx"));
    if address.is_some() {
        Answer::of(core, "").feed(bridge, "");
        Request::of(bridge, "").feed(core, "");
        m.output("busy", core.output("busy"));
    } else {
        join_pins(&m, bridge, core);
    }
    m.finish()
}

/// What the demo board does for a chip on Tiny Tapeout's pins. The Pmod's become ports.
fn join_pins<'m>(m: &'m Module, master: Instance<'m>, chip: Instance<'m>) {
    let host_pins = concat(&["mosi", "sck", "cs_n"].map(|pin| master.output(pin)));
    chip.connect("ui_in", host_pins.resize(8)).connect("ena", 1).connect("rst_n", !m.reset());
    master.connect("miso", chip.output("uo_out").bit(3));
    m.output("busy", chip.output("uo_out").bit(0));
    chip.connect("uio_in", m.input("uio_in", unsigned(8)));
    for port in ["uio_out", "uio_oe"] {
        m.output(port, chip.output(port));
    }
}
