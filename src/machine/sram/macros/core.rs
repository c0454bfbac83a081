//! Joins the on-chip RAM's core to a fetcher and to the byte protocol.

use super::{fetcher::fetcher, host::host};
use crate::{
    chip::{
        ports::{Control, Frame, Progress},
        sequencer::sequencer,
    },
    hdl::{Bundle, Definition, Error, Module},
    isa::Chip,
    machine::sram::hardware::{Core, banks::HostAccess},
};

pub fn core(chip: &Chip) -> Result<Definition, Error> {
    let m = Module::new(
        format!("{}_core", chip.name),
        format!(
            "A transformer trainer with {} x {} multipliers, whose program and data share {} bytes of RAM macros.\n\
             Its ID is {:04x}.\n\n\
             \x20 memory -> fetcher -> sequencer -> walker -> addresses -> memory -> mac_array -> write_back -> memory\n\
             \x20 walker -> drain -> write_back",
            chip.rows,
            chip.lanes,
            chip.memory_bytes(),
            chip.id()
        ),
    );
    let host = m.instance("host", &host(chip)?);
    let fetcher = m.instance("fetcher", &fetcher(chip)?);
    let sequencer = m.instance("sequencer", &sequencer(chip)?);
    let Core { walker, addresses, memory, drain } = Core::place(&m, chip, sequencer)?;

    Frame::inputs(&m, "host_").feed(host, "host_");
    Progress::of(sequencer, "").feed(host, "");
    host.take(memory, &["host_word"]).take(sequencer, &["counter"]);
    host.take(fetcher, &["phase_number", "instruction_parity"]);

    HostAccess::of(host, "data_").feed(fetcher, "host_");
    fetcher.take(sequencer, &["running", "advance", "counter"]).take(walker, &["active", "working"]);
    fetcher.connect("read_word", memory.output("host_word"));
    HostAccess::of(fetcher, "data_").feed(addresses, "host_");

    Control::of(host, "").feed(sequencer, "");
    sequencer.take(fetcher, &["instruction", "fetched"]).take(walker, &["accept", "working"]);
    sequencer.take(host, &["single_steps"]);
    walker.connect("fetched", fetcher.output("instruction"));
    walker.take(sequencer, &["compute"]).take(drain, &["rams_taken"]);

    for port in ["host_read_data", "view"] {
        m.output(port, host.output(port));
    }
    m.output("busy", sequencer.output("busy"));
    m.finish()
}
