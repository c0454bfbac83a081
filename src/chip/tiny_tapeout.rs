//! The `tt_um_` top: a core on Tiny Tapeout's pins, with an SPI link to the demo board and perhaps a QSPI
//! bus.
//!
//! The *core* is the chip's logic without its pins and its SPI slave. The *demo board* is Tiny Tapeout's
//! carrier, whose microcontroller is the host.

use super::{link::spi, ports::BYTE};
use crate::hdl::{BIT, Definition, Error, Module, bundle, concat, ports, unsigned};

/// What each of `ui_in`, `uo_out` and `uio` carries, from pin 0 up. The link's pins are those of SPI0 on
/// the demo board's RP2350: GPIO 17, 18, 19 and 36.
pub const INPUT_PINS: [&str; 8] = ["HOST_CS_N", "HOST_SCK", "HOST_MOSI", "", "", "", "", ""];
pub const OUTPUT_PINS: [&str; 8] =
    ["BUSY", "VIEW0", "VIEW1", "HOST_MISO", "VIEW2", "VIEW3", "VIEW4", "VIEW5"];
pub const PMOD_PINS: [&str; 8] =
    ["FLASH_CS_N", "SD0", "SD1", "SCK", "SD2", "SD3", "RAM_A_CS_N", "RAM_B_CS_N"];

bundle! {
    /// What a core drives on the QSPI bus.
    QspiPins() {
        sck: BIT;
        cs_n: BIT;
        sd_out: unsigned(4);
        /// The chip drives the four data wires.
        sd_enable: BIT;
    }
}

/// The ports through which the top uses any core.
mod core_ports {
    use super::QspiPins;
    use crate::{
        chip::{
            link::registers::VIEW,
            ports::{BYTE, Frame},
        },
        hdl::{BIT, ports, unsigned},
    };

    ports! {
        parameters(has_pmod: bool);
        inputs frame: Frame(), prefix "host_";
        input sd_in: unsigned(4), if has_pmod;
        output host_read_data: BYTE;
        output view: VIEW;
        output busy: BIT;
        outputs qspi: QspiPins(), if has_pmod;
    }
}

ports! {
    parameters();
    input clk: BIT;
    input rst_n: BIT;
    input ena: BIT;
    input ui_in: BYTE;
    input uio_in: BYTE;
    output uo_out: BYTE;
    output uio_out: BYTE;
    output uio_oe: BYTE;
}

/// `core` has the ports of [`core_ports`], in any order.
pub fn top(top_name: &str, prefix: &str, core: &Definition) -> Result<Definition, Error> {
    let has_pmod = core.port_bits("sd_in").is_some();
    let about_uio = match has_pmod {
        true => "uio is the QSPI Pmod. Only its RAM A is used; its flash and RAM B stay deselected.",
        false => "uio is not used.",
    };
    let m = Module::new(
        top_name,
        format!(
            "The Tiny Tapeout top.\n\
             The host's SPI link has CS on ui_in[0], SCK on ui_in[1], MOSI on ui_in[2] and MISO on \
             uo_out[3]. uo_out[0] is high while the chip is busy. The other outputs are aids for bring-up: \
             they show the program counter or the chip's state, as the host chooses.\n{about_uio}"
        ),
    );
    let ports = Ports::declare(&m);
    let Ports { rst_n, ui_in, uio_in, .. } = ports;
    m.leave_unread(ports.ena);
    m.leave_unread(ui_in);
    m.leave_unread(uio_in);
    m.comment("Two registers synchronise the reset to the clock.");
    m.reset_from(m.delay("reset_held", m.delay("reset_sampled", !rst_n)));

    let link = spi::spi(prefix)?.place(&m, "link");
    let core = core_ports::Unit::from(core.clone()).place(&m, "core");
    link.connect(spi::Inputs {
        cs_n: ui_in.bit(0),
        sck: ui_in.bit(1),
        mosi: ui_in.bit(2),
        host_read_data: core.host_read_data,
    });
    let sd_in = has_pmod.then(|| concat(&[uio_in.slice(4, 2), uio_in.slice(1, 2)]));
    core.connect(core_ports::Inputs { frame: link.frame, sd_in });

    m.comment("The pin comes from a register, so that it cannot glitch.");
    let busy = m.delay("busy", core.busy);
    ports.uo_out.drive(concat(&[core.view.slice(2, 4), link.miso, core.view.slice(0, 2), busy]));
    match core.qspi {
        Some(QspiPins { sck, cs_n, sd_out, sd_enable }) => {
            m.comment(
                "The PSRAM refreshes itself only while CS is high. The reset pin raises CS directly, so \
                 that the PSRAM keeps its data even if the clock has stopped.",
            );
            let ram_cs_n = m.wire("ram_cs_n", cs_n | !rst_n);
            let high = m.high();
            let driving = sd_enable.repeat(2);
            ports.uio_out.drive(concat(&[high, ram_cs_n, sd_out.slice(2, 2), sck, sd_out.slice(0, 2), high]));
            ports.uio_oe.drive(concat(&[high, high, driving, high, driving, high]));
        }
        None => {
            ports.uio_out.drive(m.constant(BYTE, 0));
            ports.uio_oe.drive(m.constant(BYTE, 0));
        }
    }
    Ok(ports.finish()?.into())
}
