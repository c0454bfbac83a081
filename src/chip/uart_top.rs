//! A chip behind a serial port, for an FPGA. It uses no part of any one vendor.
//!
//! The port carries the host's accesses to the chip's registers. The *Pmod* is Tiny Tapeout's plug-in memory
//! board.

use super::{
    bus_ports::{self, address_bits_of},
    link::{bridge, spi_master, uart},
    ports::BYTE,
    tiny_tapeout,
};
use crate::{
    hdl::{BIT, Definition, Error, Module, concat, ports},
    isa::host::BAUD,
};

/// The receiver samples each bit near its middle, and with fewer cycles could not find that middle well
/// enough.
const FEWEST_CYCLES_PER_BIT: f64 = 8.0;
/// The rates at a UART's two ends may differ by about 4%. The chip takes half of that, and leaves half to the
/// host.
const BAUD_TOLERANCE: f64 = 0.02;

ports! {
    parameters(has_pmod_pins: bool);
    input rx: BIT;
    output tx: BIT;
    /// High during a run.
    output busy: BIT;
    /// The bidirectional pins of a Tiny Tapeout chip, which go to the QSPI Pmod.
    input uio_in: BYTE, if has_pmod_pins;
    output uio_out: BYTE, if has_pmod_pins;
    output uio_oe: BYTE, if has_pmod_pins;
}

/// The whole number of cycles that one bit takes at [`BAUD`]. It is `None` if this clock cannot time the
/// UART.
pub fn cycles_per_bit(clock_mhz: f64) -> Option<usize> {
    let exact = clock_mhz * 1e6 / f64::from(BAUD);
    let is_close = (exact.round() / exact - 1.0).abs() <= BAUD_TOLERANCE;
    (is_close && exact >= FEWEST_CYCLES_PER_BIT).then_some(exact.round() as usize)
}

/// `chip` has either a Wishbone port or Tiny Tapeout's pins.
pub fn uart_top(prefix: &str, chip: &Definition, cycles_per_bit: usize) -> Result<Unit, Error> {
    let m = Module::new(
        format!("{prefix}_uart_top"),
        "The chip behind a UART, which carries the same byte protocol as the SPI link of a Tiny Tapeout \
         chip.\n\n\
         \x20 rx, tx <-> link <-> bridge <-> chip",
    );
    let address_bits = address_bits_of(chip);
    let ports = Ports::declare(&m, address_bits.is_none());
    let link = uart::uart(prefix, cycles_per_bit)?.place(&m, "link");
    match address_bits {
        Some(bits) => join_by_wishbone(prefix, ports, link, chip, bits)?,
        None => join_by_spi(prefix, ports, link, chip)?,
    }
    ports.finish()
}

fn join_by_wishbone<'m>(
    prefix: &str,
    ports: Ports<'m>,
    link: uart::Instance<'m>,
    chip: &Definition,
    address_bits: u32,
) -> Result<(), Error> {
    let m = ports.rx.module();
    let bridge = bridge::bridge(prefix, address_bits)?.place(m, "bridge");
    let chip = bus_ports::Unit::from(chip.clone()).place(m, "chip");
    link.connect(uart::Inputs { rx: ports.rx, answer: bridge.answer, host_read_data: bridge.host_read_data });
    ports.tx.drive(link.tx);
    bridge.connect(bridge::Inputs { frame: link.frame, bus: chip.answer });
    chip.connect(bus_ports::Inputs { request: bridge.request });
    ports.busy.drive(chip.busy);
    Ok(())
}

/// Does what Tiny Tapeout's demo board does: it drives the chip's SPI pins, and passes the Pmod's pins on.
fn join_by_spi<'m>(
    prefix: &str,
    ports: Ports<'m>,
    link: uart::Instance<'m>,
    chip: &Definition,
) -> Result<(), Error> {
    let m = ports.rx.module();
    let master = spi_master::spi_master(prefix)?.place(m, "bridge");
    let chip = tiny_tapeout::Unit::from(chip.clone()).place(m, "chip");
    link.connect(uart::Inputs { rx: ports.rx, answer: master.answer, host_read_data: master.host_read_data });
    ports.tx.drive(link.tx);
    // The pins' numbers are those of `tiny_tapeout::OUTPUT_PINS` and `INPUT_PINS`.
    master.connect(spi_master::Inputs::new(link.frame, chip.uo_out.bit(3)));
    ports.busy.drive(chip.uo_out.bit(0));
    chip.connect(tiny_tapeout::Inputs {
        clk: m.clock(),
        rst_n: !m.reset(),
        ena: m.high(),
        ui_in: concat(&[master.mosi, master.sck, master.cs_n]).resize(BYTE.bits()),
        uio_in: ports.uio_in.expect("a chip on Tiny Tapeout's pins has the Pmod's"),
    });
    m.drive_optional(ports.uio_out, Some(chip.uio_out));
    m.drive_optional(ports.uio_oe, Some(chip.uio_oe));
    Ok(())
}
