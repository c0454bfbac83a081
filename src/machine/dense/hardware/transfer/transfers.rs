//! Joins the load unit and the store unit to the two directions of the AXI master.

use super::{
    super::{
        Blueprint,
        bus::{BusState, Granules, MemorySpan, READ_TAG_BITS, ReadBeat, longest_burst, reader, writer},
        control::{CurrentExample, JobReport, UnitJob},
        scratchpad::{LineRead, LineWrite, line_type},
    },
    load, store,
};
use crate::{
    chip::bus_ports::{AxiAddress, AxiReadAnswer, AxiWriteAnswer, AxiWriteData},
    hdl::{BIT, Error, ports},
    isa::dense::{self, DenseCore},
};

ports! {
    parameters(core: &DenseCore);
    /// No run is under way. It resets the units.
    input is_idle: BIT;
    inputs span: MemorySpan(), prefix "span_";
    /// The control unit's reads, of an example's header and of instructions.
    inputs header: Granules(longest_burst(core), READ_TAG_BITS), prefix "header_";
    inputs fetch: Granules(longest_burst(core), READ_TAG_BITS), prefix "fetch_";
    output takes_header: BIT;
    output takes_fetch: BIT;
    outputs beat: ReadBeat(core), prefix "beat_";
    outputs reads: BusState(), prefix "read_";
    outputs writes: BusState(), prefix "write_";
    inputs example: CurrentExample();
    inputs load_job: UnitJob(dense::Unit::Load), prefix "load_job_";
    inputs store_job: UnitJob(dense::Unit::Store), prefix "store_job_";
    outputs load_report: JobReport(), prefix "load_";
    outputs store_report: JobReport(), prefix "store_";
    /// The two units' accesses of the scratchpad.
    outputs load_write: LineWrite(core), prefix "load_write_";
    outputs store_read: LineRead(core), prefix "store_read_";
    input grants_load: BIT;
    input grants_store: BIT;
    input line: line_type(core);
    inputs write_answer: AxiWriteAnswer(), prefix "m_axi_";
    outputs write_address: AxiAddress(), prefix "m_axi_aw";
    outputs write_data: AxiWriteData(core.bus_bits), prefix "m_axi_";
    inputs read_answer: AxiReadAnswer(core.bus_bits), prefix "m_axi_";
    outputs read_address: AxiAddress(), prefix "m_axi_ar";
    output m_axi_rready: BIT;
}

pub fn transfers(plan: Blueprint) -> Result<Unit, Error> {
    let m = plan.module(
        "transfers",
        "All that passes between the core and the system's memory.\n\n\
         \x20 reader -> load_unit -> the scratchpad -> store_unit -> writer\n\
         \x20 reader -> the control unit",
    );
    let ports = Ports::declare(&m, plan.core);
    let Ports { is_idle, span, example, .. } = ports;
    let reader = reader::reader(plan)?.place(&m, "reader");
    let writer = writer::writer(plan)?.place(&m, "writer");
    let load = load::load_unit(plan)?.place(&m, "load_unit");
    let store = store::store_unit(plan)?.place(&m, "store_unit");

    m.comment("The bus sees a reset at once, and not a cycle later.");
    let resets_bus = m.wire("resets_bus", m.reset() | is_idle);
    reader.connect_reset(resets_bus);
    reader.connect(reader::Inputs {
        span,
        header: ports.header,
        fetch: ports.fetch,
        load: load.burst,
        load_has_room: load.has_room,
        answer: ports.read_answer,
    });
    writer.connect_reset(resets_bus);
    writer.connect(writer::Inputs {
        span,
        burst: store.burst,
        has_beat: store.has_beat,
        beat: store.beat,
        answer: ports.write_answer,
    });
    load.connect_reset(is_idle);
    load.connect(load::Inputs {
        job: ports.load_job,
        example,
        takes_burst: reader.takes_load,
        beat: reader.beat,
        is_granted: ports.grants_load,
    });
    store.connect_reset(is_idle);
    store.connect(store::Inputs {
        job: ports.store_job,
        example,
        takes_burst: writer.takes_burst,
        takes_beat: writer.takes_beat,
        is_stored: writer.is_stored,
        is_granted: ports.grants_store,
        line: ports.line,
    });

    ports.takes_header.forward(reader.takes_header);
    ports.takes_fetch.forward(reader.takes_fetch);
    ports.beat.forward(reader.beat);
    ports.reads.forward(reader.state);
    ports.writes.forward(writer.state);
    ports.load_report.forward(load.report);
    ports.store_report.forward(store.report);
    ports.load_write.forward(load.write);
    ports.store_read.forward(store.read);
    ports.write_address.forward(writer.address);
    ports.write_data.forward(writer.data);
    ports.read_address.forward(reader.address);
    ports.m_axi_rready.forward(reader.m_axi_rready);
    ports.finish()
}
