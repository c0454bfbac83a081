//! The units that give the core its PSRAM, and the module that joins them.

mod accumulators;
mod buffers;
mod bursts;
mod host;
pub mod latch_file;
pub mod qspi;
mod walker;

pub use host::FIRST_READ_DELAY;

use crate::chip::{
    datapath::{mac_array, write_back},
    sequencer::sequencer,
    wiring::{feed, place_at_pins},
};
use crate::{
    hdl::{Definition, Error, Module},
    isa::Chip,
};

pub fn core(chip: &Chip) -> Result<Definition, Error> {
    let m = Module::new(
        format!("{}_core", chip.name),
        format!(
            "A transformer trainer with {} multipliers, whose program and data live in a QSPI PSRAM.\n\
             Its ID is {:04x}.\n\n\
             \x20 sequencer -> walker -> bursts <-> qspi\n\
             \x20 qspi -> buffers -> mac_array -> accumulators -> write_back -> buffers -> qspi",
            chip.multipliers(),
            chip.id()
        ),
    );
    let host = place_at_pins(&m, "host", &host::host(chip)?, |port| port.starts_with("host_"));
    let qspi = place_at_pins(&m, "qspi", &qspi::qspi(&chip.name)?, |port| port == "sd_in");
    let sequencer = m.instance("sequencer", &sequencer(chip)?);
    let walker = m.instance("walker", &walker::walker(chip)?);
    let bursts = m.instance("bursts", &bursts::bursts(chip)?);
    let buffers = m.instance("buffers", &buffers::buffers(chip)?);
    let array = m.instance("mac_array", &mac_array(chip)?);
    let accumulators = m.instance("accumulators", &accumulators::accumulators(chip)?);
    let write_back = m.instance("write_back", &write_back(chip)?);

    host.connect("burst_done", qspi.output("done"));
    feed(host, &[sequencer, bursts, buffers, qspi]);
    feed(qspi, &[host]);
    feed(sequencer, &[host, bursts, walker, write_back]);
    feed(walker, &[sequencer, bursts, accumulators]);
    bursts.connect("byte_moves", qspi.output("advance")).connect("burst_done", qspi.output("done"));
    feed(bursts, &[walker, sequencer, qspi]);
    feed(buffers, &[bursts, walker, write_back, qspi]);
    feed(array, &[bursts, walker, buffers, accumulators]);
    feed(accumulators, &[bursts, walker, array]);
    feed(write_back, &[bursts, walker, sequencer, accumulators, buffers]);

    m.output("host_read_data", host.output("host_read_data"));
    m.output("busy", sequencer.output("busy"));
    for port in ["sck", "cs_n", "sd_out", "sd_enable"] {
        m.output(port, qspi.output(port));
    }
    m.finish()
}
