//! Writes the Tcl script that packages a chip as IP for Vivado's block designs.

use anyhow::{Context, Result};
use minijinja::{Environment, Value, context};

use crate::{
    hdl::{Definition, Direction},
    isa::dense::timing::{LONGEST_BURST, OPEN_BURSTS},
    machine::Chip,
};

const SCRIPT: &str = include_str!("../../../rtl-templates/fpga/package_ip.tcl.jinja");
/// A slave gets at least one page of addresses, as Vivado's own packager gives it.
const SMALLEST_RANGE_BYTES: u64 = 4096;

/// `top` is the chip behind its AXI4-Lite port. `sources` are its files, from the script's folder. `part` is the part
/// for which the script packages it, unless it is given another.
pub fn script(chip: &Chip, top: &Definition, sources: &[&str], part: &str) -> Result<String> {
    let values = context! {
        name => chip.name(),
        id => format!("{:04x}", chip.id()),
        top => top.name(),
        buses => interfaces(top)?,
        open_bursts => OPEN_BURSTS + 1,
        longest_burst => LONGEST_BURST,
        sources => Vec::from_iter(sources.iter().map(|&path| path.to_owned())),
        part,
    };
    Ok(Environment::new().render_str(SCRIPT, values)? + "\n")
}

/// Each AXI interface, with what its ports' names start with (such as `m_axi`) and end with (such as `awvalid`).
/// It is a master if its `awvalid` is an output.
fn interfaces(top: &Definition) -> Result<Vec<Value>> {
    let mut found = Vec::new();
    for port in top.ports() {
        let Some(name) = port.name.strip_suffix("_awvalid") else { continue };
        let bits =
            |signal: &str| top.port_bits(&format!("{name}_{signal}")).context("an AXI port is missing");
        let signals = top.ports().iter().filter_map(|port| port.name.strip_prefix(name)?.strip_prefix('_'));
        found.push(context! {
            name,
            is_master => port.direction == Direction::Output,
            signals => Vec::from_iter(signals.map(String::from)),
            range_bytes => SMALLEST_RANGE_BYTES.max(1 << bits("awaddr")?),
            data_bits => bits("wdata")?,
        });
    }
    Ok(found)
}
