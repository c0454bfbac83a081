//! The `tt_um_` top: a core on Tiny Tapeout's pins, with an SPI link to the demo board and perhaps a QSPI bus.

use super::{link::spi, ports::Frame};
use crate::hdl::{self, BIT, Bundle, Definition, Module, concat, unsigned};

/// What each of `ui_in`, `uo_out` and `uio` carries, from pin 0 up. The link's pins are those of SPI0 on
/// the demo board's RP2350: GPIO 17, 18, 19 and 36.
pub const INPUT_PINS: [&str; 8] = ["HOST_CS_N", "HOST_SCK", "HOST_MOSI", "", "", "", "", ""];
pub const OUTPUT_PINS: [&str; 8] =
    ["BUSY", "VIEW0", "VIEW1", "HOST_MISO", "VIEW2", "VIEW3", "VIEW4", "VIEW5"];
pub const PMOD_PINS: [&str; 8] =
    ["FLASH_CS_N", "SD0", "SD1", "SCK", "SD2", "SD3", "RAM_A_CS_N", "RAM_B_CS_N"];

pub fn top(top_name: &str, prefix: &str, core: &Definition) -> Result<Definition, hdl::Error> {
    let has_pmod = core.ports().iter().any(|port| port.name == "sd_in");
    let m = Module::new(
        top_name,
        "The Tiny Tapeout top.\n\
         ui_in[2:0] are the host's MOSI, SCK and CS. uo_out[3] is its MISO, and uo_out[0] is busy.\n\
         The other outputs show the program counter or the state, on a chip that has those aids.\n"
            .to_owned()
            + if has_pmod {
                "uio is the QSPI Pmod, of which only RAM A is used."
            } else {
                "uio is not used."
            },
    );
    m.input("clk", BIT);
    let rst_n = m.input("rst_n", BIT);
    m.input("ena", BIT);
    let [ui_in, uio_in] = ["ui_in", "uio_in"].map(|name| m.input(name, unsigned(8)));
    m.reset_from(m.delay("reset_held", m.delay("reset_sampled", !rst_n)));

    let link = m.instance("link", &spi(prefix)?);
    let core = m.instance("core", core);
    link.connect("cs_n", ui_in.bit(0)).connect("sck", ui_in.bit(1)).connect("mosi", ui_in.bit(2));
    link.connect("host_read_data", core.output("host_read_data"));
    Frame::of(link, "host_").feed(core, "host_");
    if has_pmod {
        core.connect("sd_in", concat(&[uio_in.slice(4, 2), uio_in.slice(1, 2)]));
    }

    let high = m.constant(BIT, 1);
    let has_view = core.output_names().contains(&"view".into());
    let view = if has_view { core.output("view") } else { m.constant(unsigned(6), 0) };
    m.comment("From a register, so that it cannot glitch.");
    let busy = m.delay("busy", core.output("busy"));
    m.output("uo_out", concat(&[view.slice(2, 4), link.output("miso"), view.slice(0, 2), busy]));
    if !has_pmod {
        ["uio_out", "uio_oe"].into_iter().for_each(|port| _ = m.output(port, m.constant(uio_in.ty(), 0)));
        return m.finish();
    }
    m.comment("Reset raises CS even with no clock, so that the PSRAM goes on refreshing.");
    let ram_cs_n = m.wire("ram_cs_n", core.output("cs_n") | !rst_n);
    let (data, driving) = (core.output("sd_out"), core.output("sd_enable").repeat(2));
    m.output(
        "uio_out",
        concat(&[high, ram_cs_n, data.slice(2, 2), core.output("sck"), data.slice(0, 2), high]),
    );
    m.output("uio_oe", concat(&[high, high, driving, high, driving, high]));
    m.finish()
}
