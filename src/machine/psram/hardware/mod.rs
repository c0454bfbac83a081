//! The units that give the core its PSRAM, and the module that joins them.

mod accumulators;
mod blocks;
mod bus;
mod host;
pub mod latch_file;
pub mod qspi;
mod square;
mod streams;

pub use host::FIRST_READ_DELAY;

use self::{bus::Burst, qspi::Transfer};
use crate::{
    chip::{
        datapath::{mac_array, serial_write_back, write_back},
        indices::Indices,
        ports::{Control, Feedback, Frame, Progress, ResultRow},
        sequencer::sequencer,
    },
    hdl::{Bundle, Definition, Error, Instance, Module, unsigned},
    isa::Chip,
};

/// Those whose joining depends on whether the chip streams.
#[derive(Clone, Copy)]
struct Units<'m> {
    host: Instance<'m>,
    qspi: Instance<'m>,
    walker: Instance<'m>,
    bursts: Instance<'m>,
    buffers: Instance<'m>,
    array: Instance<'m>,
    accumulators: Instance<'m>,
    write_back: Instance<'m>,
}

pub fn core(chip: &Chip) -> Result<Definition, Error> {
    let m = Module::new(
        format!("{}_core", chip.name),
        format!(
            "A transformer trainer with {} x 1 multipliers, whose program and data live in a QSPI PSRAM.\n\
             Its ID is {:04x}.\n\n\
             \x20 sequencer -> walker -> bursts <-> qspi\n\
             \x20 {}",
            chip.multipliers(),
            chip.id(),
            if chip.machine().streams() { streams::FLOW } else { blocks::FLOW }
        ),
    );
    let host = m.instance("host", &host::host(chip)?);
    let qspi = m.instance("qspi", &qspi::qspi(&chip.name)?);
    let sequencer = m.instance("sequencer", &sequencer(chip)?);
    let [walker, bursts, buffers] =
        if chip.machine().streams() { streams::units(chip) } else { blocks::units(chip) }?;
    let [walker, bursts, buffers] = [("walker", walker), ("bursts", bursts), ("buffers", buffers)]
        .map(|(name, unit)| m.instance(name, &unit));
    let array = m.instance("mac_array", &mac_array(chip)?);
    let accumulators = m.instance("accumulators", &accumulators::accumulators(chip)?);
    let write_back = m.instance(
        "write_back",
        &if chip.machine().is_compact() { serial_write_back(chip) } else { write_back(chip) }?,
    );
    let units = Units { host, qspi, walker, bursts, buffers, array, accumulators, write_back };
    if chip.machine().streams() {
        streams::join(chip, units)
    } else {
        blocks::join(units)
    }

    let (done, read_data) = (qspi.output("done"), qspi.output("read_data"));
    Frame::inputs(&m, "host_").feed(host, "host_");
    Progress::of(sequencer, "").feed(host, "");
    Burst::of(bursts, "burst_").feed(host, "burst_");
    host.connect("burst_done", done).connect("read_data", read_data);

    Transfer::of(host, "").feed(qspi, "");
    qspi.connect("sd_in", m.input("sd_in", unsigned(4)));

    Control::of(host, "").feed(sequencer, "");
    Feedback::of(write_back, "").feed(sequencer, "");
    sequencer.take(walker, &["fetched", "accept", "working"]);

    walker.take(sequencer, &["running", "compute", "advance", "last_position"]);
    walker.take(bursts, &["moved"]).take(accumulators, &["multiplying"]);

    for unit in [sequencer, walker, buffers, array, accumulators, write_back] {
        unit.take(bursts, &["instruction"]);
    }
    for unit in [buffers, array] {
        Indices::of(walker, "").feed(unit, "");
    }
    bursts.take(walker, &["fetching", "loading", "storing", "port"]).take(sequencer, &["counter", "slot"]);
    bursts
        .connect("byte_moves", qspi.output("advance"))
        .connect("burst_done", done)
        .connect("read_data", read_data);

    bursts.take(sequencer, &["newest", "last_position"]);

    host.take(sequencer, &["counter"]).take(walker, &["phase_number"]).take(bursts, &["instruction_parity"]);
    sequencer.take(host, &["single_steps"]);
    bursts.take(host, &["short_bursts"]);
    m.output("view", host.output("view"));

    buffers.connect("read_data", read_data);

    array.take(walker, &["issue"]).take(buffers, &["a", "b"]).take(accumulators, &["resume", "partials"]);
    accumulators.take(walker, &["resumes", "valid", "row", "lane"]).take(array, &["sums"]);

    ResultRow::of(walker, "").feed(write_back, "");
    write_back.take(sequencer, &["key", "rate_shift"]);
    write_back.connect("sums", accumulators.output("finished")).connect("addends", buffers.output("addend"));

    m.output("host_read_data", host.output("host_read_data"));
    m.output("busy", sequencer.output("busy"));
    for port in ["sck", "cs_n", "sd_out", "sd_enable"] {
        m.output(port, qspi.output(port));
    }
    m.finish()
}
