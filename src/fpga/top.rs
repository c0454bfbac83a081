//! The FPGA's top module: the PLL, a reset that ends once it locks, and the chip behind its UART.

use anyhow::{Context, Result};

use super::pll::Pll;
use crate::{
    chip::uart_top::{cycles_per_bit, uart_top},
    hdl::{BIT, Definition, Module, concat, unsigned},
    isa::{Chip, host::BAUD},
    memory,
};

pub const PORTS: [&str; 4] = ["oscillator", "rx", "tx", "busy"];

const RESET_CYCLES: u32 = 8;

pub fn top(chip: &Chip, pll: &Pll) -> Result<Definition> {
    let cycles_per_bit = cycles_per_bit(pll.output_mhz).context("the PLL's clock cannot time the UART")?;
    let m = Module::new(
        format!("{}_fpga", chip.name),
        format!("The top for an ECP5: a {:.3} MHz clock, and a UART at {BAUD} baud.", pll.output_mhz),
    );
    let clocks = m.instance("pll", &pll.definition(&chip.name));
    clocks.connect("oscillator", m.input("oscillator", BIT));
    let reset = m.instance("power_on", &power_on_reset(&chip.name)?);
    reset.connect("clk", clocks.output("fast")).connect("locked", clocks.output("locked"));
    let core = m.instance("uart_top", &uart_top(&chip.name, &memory::of(chip).build(chip)?, cycles_per_bit)?);
    core.connect("clk", clocks.output("fast")).connect("reset", reset.output("resetting"));
    core.connect("rx", m.input("rx", BIT));
    for port in ["tx", "busy"] {
        m.output(port, core.output(port));
    }
    Ok(m.finish()?)
}

fn power_on_reset(prefix: &str) -> Result<Definition> {
    let m = Module::new(
        format!("{prefix}_power_on"),
        format!(
            "Resets until the PLL has been locked for {RESET_CYCLES} cycles. An ECP5's flip-flops wake up at zero."
        ),
    );
    let locked = m.input("locked", BIT);
    let history = m.register("history", unsigned(RESET_CYCLES));
    history.next(concat(&[history.slice(0, RESET_CYCLES - 1), locked]));
    m.output("resetting", !history.msb());
    Ok(m.finish()?)
}
