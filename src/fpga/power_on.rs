//! The reset of a chip in an FPGA, which ends once the clock is stable.

use crate::hdl::{BIT, Error, Module, concat, ports, unsigned};

/// The chip's reset is synchronous, so it must last for some cycles of the stable clock.
const RESET_CYCLES: u32 = 8;

ports! {
    parameters();
    input locked: BIT;
    output resetting: BIT;
}

pub fn power_on_reset(prefix: &str) -> Result<Unit, Error> {
    let m = Module::new(
        format!("{prefix}_power_on"),
        format!(
            "Holds the chip in reset until {RESET_CYCLES} cycles after the PLL has locked. This module \
             needs no reset itself, since the FPGA's flip-flops start at zero."
        ),
    );
    let ports = Ports::declare(&m);
    let history = m.register("history", unsigned(RESET_CYCLES));
    history.next(concat(&[history.slice(0, RESET_CYCLES - 1), ports.locked]));
    ports.resetting.drive(!history.msb());
    ports.finish()
}
