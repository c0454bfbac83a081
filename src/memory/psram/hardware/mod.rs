//! The units that give the core its PSRAM, and the module that joins them.

mod accumulators;
mod buffers;
mod bursts;
mod counter;
mod host;
pub mod latch_file;
pub mod qspi;
mod square;
mod walker;

pub use host::FIRST_READ_DELAY;

use self::{bursts::Burst, qspi::Transfer};
use crate::{
    chip::{
        datapath::{mac_array, write_back},
        indices::Indices,
        ports::{Control, Feedback, Frame, Progress, ResultRow},
        sequencer::sequencer,
    },
    hdl::{Bundle, Definition, Error, Module, unsigned},
    isa::Chip,
};

pub fn core(chip: &Chip) -> Result<Definition, Error> {
    let m = Module::new(
        format!("{}_core", chip.name),
        format!(
            "A transformer trainer with {} x 1 multipliers, whose program and data live in a QSPI PSRAM.\n\
             Its ID is {:04x}.\n\n\
             \x20 sequencer -> walker -> bursts <-> qspi\n\
             \x20 qspi -> buffers -> mac_array -> accumulators -> write_back -> buffers -> qspi",
            chip.multipliers(),
            chip.id()
        ),
    );
    let host = m.instance("host", &host::host(chip)?);
    let qspi = m.instance("qspi", &qspi::qspi(&chip.name)?);
    let sequencer = m.instance("sequencer", &sequencer(chip)?);
    let walker = m.instance("walker", &walker::walker(chip)?);
    let bursts = m.instance("bursts", &bursts::bursts(chip)?);
    let buffers = m.instance("buffers", &buffers::buffers(chip)?);
    let array = m.instance("mac_array", &mac_array(chip)?);
    let accumulators = m.instance("accumulators", &accumulators::accumulators(chip)?);
    let write_back = m.instance("write_back", &write_back(chip)?);

    let (done, read_data) = (qspi.output("done"), qspi.output("read_data"));
    Frame::inputs(&m, "host_").feed(host, "host_");
    Progress::of(sequencer, "").feed(host, "");
    Burst::of(bursts, "burst_").feed(host, "burst_");
    host.connect("burst_done", done).connect("read_data", read_data).take(buffers, &["burst_data"]);

    Transfer::of(host, "").feed(qspi, "");
    qspi.connect("sd_in", m.input("sd_in", unsigned(4)));

    Control::of(host, "").feed(sequencer, "");
    Feedback::of(write_back, "").feed(sequencer, "");
    sequencer.take(walker, &["fetched", "accept", "working"]);

    walker.take(sequencer, &["running", "compute", "advance", "last_position"]);
    walker.take(bursts, &["line_loop", "line_moved", "moved"]).take(accumulators, &["multiplying"]);

    for unit in [sequencer, walker, buffers, array, accumulators, write_back] {
        unit.take(bursts, &["instruction"]);
    }
    for unit in [bursts, buffers, array] {
        Indices::of(walker, "").feed(unit, "");
    }
    bursts
        .take(walker, &["fetching", "loading", "storing", "port", "is_last_line"])
        .take(sequencer, &["counter", "slot"]);
    bursts
        .connect("byte_moves", qspi.output("advance"))
        .connect("burst_done", done)
        .connect("read_data", read_data);

    if chip.options.keeps_keys {
        bursts.take(sequencer, &["newest", "last_position"]);
    }

    buffers.take(walker, &["issue", "all_rows", "valid", "mask", "storing", "port"]);
    buffers.take(bursts, &["line_loop", "column_loop", "burst_column", "plane", "byte_loads"]);
    buffers.connect("read_data", read_data).connect("result", write_back.output("results"));

    array
        .take(walker, &["issue", "first"])
        .take(buffers, &["a", "b"])
        .take(accumulators, &["resume", "partials"]);
    accumulators.take(walker, &["completes", "resumes", "valid", "row", "lane"]).take(array, &["sums"]);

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
