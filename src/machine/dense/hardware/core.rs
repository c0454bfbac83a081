//! One core: everything but the host's register port.

use super::{
    Blueprint,
    control::{
        self, UNITS,
        coordinator::{PeerReport, Peers},
    },
    matrix, scratchpad,
    transfer::transfers,
    vector,
};
use crate::{
    chip::{
        bus_ports::{AXI_ADDRESS, AxiAddress, AxiReadAnswer, AxiWriteAnswer, AxiWriteData},
        ports::{BUS_WORD, Control, Progress},
    },
    hdl::{BIT, Error, bus, ports},
    isa::dense::DenseCore,
};

ports! {
    parameters(core: &DenseCore, cores: usize);
    inputs control: Control();
    /// The host adds `steps_data` to the steps that are left.
    input adds_steps: BIT;
    /// The address at which the chip's memory starts, and its length in bytes. Neither changes during a run.
    input base: AXI_ADDRESS;
    input limit: AXI_ADDRESS;
    outputs progress: Progress(BUS_WORD.bits());
    /// The address of the first burst of this run that got an error response, with bit 0 set, or else zero.
    output bus_error: AXI_ADDRESS;
    inputs peers: Peers(cores), prefix "peers_", if cores > 1;
    outputs to_peers: PeerReport(), prefix "peers_", if cores > 1;
    /// For a test bench: the load, store, matrix and vector unit, from bit 0 up, start an instruction in this cycle.
    output starts: bus(UNITS, BIT);
    /// For a test bench: they finish one. An instruction with an empty loop starts and finishes too.
    output finishes: bus(UNITS, BIT);
    /// For a test bench: the first cell takes a block in this cycle. Each other cell follows a cycle later.
    output cells_work: BIT;
    inputs write_answer: AxiWriteAnswer(), prefix "m_axi_";
    outputs write_address: AxiAddress(), prefix "m_axi_aw";
    outputs write_data: AxiWriteData(core.bus_bits), prefix "m_axi_";
    inputs read_answer: AxiReadAnswer(core.bus_bits), prefix "m_axi_";
    outputs read_address: AxiAddress(), prefix "m_axi_ar";
    output m_axi_rready: BIT;
}

pub fn core(plan: Blueprint) -> Result<Unit, Error> {
    let m = plan.module(
        "core",
        "One core. Every unit but the sequencer is held in reset between runs.\n\n\
         \x20 transfers -> control_unit -> the jobs of the other units\n\
         \x20 transfers <-> scratchpad\n\
         \x20 scratchpad -> matrix_unit -> vector_unit -> scratchpad",
    );
    let ports = Ports::declare(&m, plan.core, plan.cores);
    let control = control::unit::control_unit(plan)?.place(&m, "control_unit");
    let transfers = transfers::transfers(plan)?.place(&m, "transfers");
    let matrix = matrix::matrix_unit(plan)?.place(&m, "matrix_unit");
    let vector = vector::vector_unit(plan)?.place(&m, "vector_unit");
    let scratchpad = scratchpad::scratchpad(plan)?.place(&m, "scratchpad");

    control.connect(control::unit::Inputs {
        control: ports.control,
        adds_steps: ports.adds_steps,
        base: ports.base,
        limit: ports.limit,
        peers: ports.peers,
        takes_header: transfers.takes_header,
        takes_fetch: transfers.takes_fetch,
        beat: transfers.beat,
        reads: transfers.reads,
        writes: transfers.writes,
        load_report: transfers.load_report,
        store_report: transfers.store_report,
        matrix_report: matrix.report,
        vector_report: vector.report,
        saturated: vector.saturated,
    });
    transfers.connect(transfers::Inputs {
        is_idle: control.is_idle,
        span: control.span,
        header: control.header,
        fetch: control.fetch,
        example: control.example,
        load_job: control.load_job,
        store_job: control.store_job,
        grants_load: scratchpad.grants_load,
        grants_store: scratchpad.grants_store,
        line: scratchpad.read_data,
        write_answer: ports.write_answer,
        read_answer: ports.read_answer,
    });
    matrix.connect_reset(control.is_idle);
    matrix.connect(matrix::Inputs {
        job: control.matrix_job,
        key: control.key,
        line: scratchpad.read_data,
        drain: vector.drain,
    });
    vector.connect_reset(control.is_idle);
    vector.connect(vector::Inputs {
        job: control.vector_job,
        is_granted: scratchpad.grants_vector,
        line: scratchpad.read_data,
        sums: matrix.sums,
    });
    scratchpad.connect_reset(control.is_idle);
    scratchpad.connect(scratchpad::Inputs {
        matrix_read: matrix.read,
        store_read: transfers.store_read,
        vector_read: vector.read,
        vector_will_write: vector.will_write,
        vector_write: vector.write,
        load_write: transfers.load_write,
    });

    ports.progress.forward(control.progress);
    ports.bus_error.forward(control.bus_error);
    m.drive_optional(ports.to_peers, control.to_peers);
    ports.starts.forward(control.starts);
    ports.finishes.forward(control.finishes);
    ports.cells_work.forward(matrix.cells_work);
    ports.write_address.forward(transfers.write_address);
    ports.write_data.forward(transfers.write_data);
    ports.read_address.forward(transfers.read_address);
    ports.m_axi_rready.forward(transfers.m_axi_rready);
    ports.finish()
}
