//! The FPGA's top module: the PLL, a reset that ends once the PLL locks, and the chip behind its UART.
//! A chip on AXI has no UART, and is built alone.

use anyhow::{Context, Result};
use minijinja::{Environment, context};

use super::{
    alone::{self, alone},
    family::{Clock, Family},
    pll_ports,
    power_on::{self, power_on_reset},
};
use crate::{
    chip::{
        NOTICE,
        ports::BYTE,
        uart_top::{self, cycles_per_bit, uart_top},
    },
    hdl::{BIT, Definition, Module, ports},
    isa::{Link, host::BAUD},
    machine::Chip,
};

const PADS: &str = include_str!("../../rtl-templates/fpga/pmod_pads.v.jinja");

ports! {
    parameters(has_pmod_pins: bool);
    /// The board's clock.
    input oscillator: BIT;
    input rx: BIT;
    input uio_in: BYTE, if has_pmod_pins;
    output tx: BIT;
    output busy: BIT;
    output uio_out: BYTE, if has_pmod_pins;
    output uio_oe: BYTE, if has_pmod_pins;
}

pub fn top_name(chip: &Chip) -> String {
    format!("{}_fpga", chip.name())
}

/// The name and the text of each Verilog file. The family's own RAMs replace the generated ones.
///
/// The HDL has no tristate ports, so a chip with pins for a Pmod, the plug-in board of its external RAM, gets a
/// hand-written top around the generated one.
pub fn files(
    chip: &Chip,
    family: &dyn Family,
    clock: &Clock,
    ports_held_high: &[&str],
) -> Result<Vec<(String, String)>> {
    let top = top_name(chip);
    let has_pmod = chip.link() == Link::Spi;
    let inner = if has_pmod { format!("{}_clocked", chip.name()) } else { top.clone() };
    let mut files = crate::chip::files(&clocked(&inner, chip, clock, ports_held_high)?);
    if has_pmod {
        let ports_held_high = Vec::from_iter(ports_held_high.iter().map(|&port| port.to_owned()));
        let names = context! { top => top.clone(), inner, ports_held_high };
        let pads = Environment::new().render_str(PADS, names)?;
        files.push((format!("{top}.v"), format!("{NOTICE}{pads}\n")));
    }
    for (name, text) in family.rams(chip) {
        if let Some((_, generated)) = files.iter_mut().find(|(file, _)| *file == name) {
            *generated = NOTICE.to_owned() + &text;
        }
    }
    Ok(files)
}

/// The chip behind its UART, with its clock and its reset.
fn clocked(name: &str, chip: &Chip, clock: &Clock, ports_held_high: &[&str]) -> Result<Definition> {
    let cycles_per_bit = cycles_per_bit(clock.mhz).context("the PLL's clock cannot time the UART")?;
    let is_alone = chip.is_on_axi();
    let uart = if is_alone { String::new() } else { format!(", and a UART at {BAUD} baud") };
    let m = Module::new(name, format!("The chip with a {:.3} MHz clock{uart}.", clock.mhz));
    let ports = Ports::declare(&m, chip.link() == Link::Spi);
    let (fast, locked) = match &clock.pll {
        Some(pll) => {
            let pll = pll.place(&m, "pll").connect(pll_ports::Inputs { oscillator: ports.oscillator });
            (pll.fast, pll.locked)
        }
        None => (ports.oscillator, m.high()),
    };
    let reset = power_on_reset(chip.name())?.place(&m, "power_on");
    reset.connect_clock(fast);
    reset.connect(power_on::Inputs { locked });
    let (tx, busy) = if is_alone {
        let core = alone(chip.name(), &chip.build()?)?.place(&m, "alone");
        core.connect_clock(fast);
        core.connect_reset(reset.resetting);
        core.connect(alone::Inputs { rx: ports.rx });
        (core.tx, core.busy)
    } else {
        let core = uart_top(chip.name(), &chip.build()?, cycles_per_bit)?.place(&m, "uart_top");
        core.connect_clock(fast);
        core.connect_reset(reset.resetting);
        core.connect(uart_top::Inputs { rx: ports.rx, uio_in: ports.uio_in });
        m.drive_optional(ports.uio_out, core.uio_out);
        m.drive_optional(ports.uio_oe, core.uio_oe);
        (core.tx, core.busy)
    };
    ports.tx.drive(tx);
    ports.busy.drive(busy);
    // The board's pin file names these ports, so they cannot be declared in `ports!`.
    for &port in ports_held_high {
        m.comment("The board needs this pin high.");
        m.output(port, m.high());
    }
    Ok(ports.finish()?.into())
}
