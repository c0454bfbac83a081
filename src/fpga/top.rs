//! The FPGA's top module: the PLL, a reset that ends once it locks, and the chip behind its UART.

use anyhow::{Context, Result};
use minijinja::{Environment, context};

use super::family::{Clock, Family};
use crate::{
    chip::{
        NOTICE,
        uart_top::{cycles_per_bit, uart_top},
    },
    hdl::{BIT, Definition, Module, concat, unsigned},
    isa::{Chip, Link, host::BAUD},
    machine,
};

const PADS: &str = include_str!("../../rtl-templates/fpga/pmod_pads.v.jinja");
const RESET_CYCLES: u32 = 8;

pub fn top_name(chip: &Chip) -> String {
    format!("{}_fpga", chip.name)
}

/// The name and the text of each file, with the family's own RAMs.
pub fn files(
    chip: &Chip,
    family: &dyn Family,
    clock: &Clock,
    ports_held_high: &[&str],
) -> Result<Vec<(String, String)>> {
    let (top, has_pmod) = (top_name(chip), chip.link() == Link::Spi);
    let inner = if has_pmod { format!("{}_clocked", chip.name) } else { top.clone() };
    let mut files = crate::chip::files(&clocked(&inner, chip, clock, ports_held_high)?);
    if has_pmod {
        let ports_held_high = Vec::from_iter(ports_held_high.iter().map(|&port| port.to_owned()));
        let names = context! { top => top.clone(), inner, ports_held_high };
        let pads = Environment::new().render_str(PADS, names)?;
        files.push((format!("{top}.v"), format!("{NOTICE}{pads}\n")));
    }
    for (name, text) in family.rams(chip) {
        files.iter_mut().filter(|file| file.0 == name).for_each(|file| file.1 = NOTICE.to_owned() + &text);
    }
    Ok(files)
}

fn clocked(name: &str, chip: &Chip, clock: &Clock, ports_held_high: &[&str]) -> Result<Definition> {
    let cycles_per_bit = cycles_per_bit(clock.mhz).context("the PLL's clock cannot time the UART")?;
    let m =
        Module::new(name, format!("The chip with a {:.3} MHz clock, and a UART at {BAUD} baud.", clock.mhz));
    let oscillator = m.input("oscillator", BIT);
    let [fast, locked] = clock.pll.as_ref().map_or([oscillator, m.constant(BIT, 1)], |pll| {
        let pll = m.instance("pll", pll).connect("oscillator", oscillator);
        ["fast", "locked"].map(|port| pll.output(port))
    });
    let reset = m.instance("power_on", &power_on_reset(&chip.name)?);
    reset.connect("clk", fast).connect("locked", locked);
    let core =
        m.instance("uart_top", &uart_top(&chip.name, &machine::of(chip).build(chip)?, cycles_per_bit)?);
    core.connect("clk", fast).connect("reset", reset.output("resetting")).connect("rx", m.input("rx", BIT));
    if chip.link() == Link::Spi {
        core.connect("uio_in", m.input("uio_in", unsigned(8)));
    }
    for port in core.output_names() {
        m.output(&port, core.output(&port));
    }
    for &port in ports_held_high {
        m.comment("The board needs this pin high.");
        m.output(port, m.constant(BIT, 1));
    }
    Ok(m.finish()?)
}

fn power_on_reset(prefix: &str) -> Result<Definition> {
    let m = Module::new(
        format!("{prefix}_power_on"),
        format!(
            "Resets until the PLL has been locked for {RESET_CYCLES} cycles. The FPGA's flip-flops wake up at zero."
        ),
    );
    let locked = m.input("locked", BIT);
    let history = m.register("history", unsigned(RESET_CYCLES));
    history.next(concat(&[history.slice(0, RESET_CYCLES - 1), locked]));
    m.output("resetting", !history.msb());
    Ok(m.finish()?)
}
