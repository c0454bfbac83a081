//! One core: everything but the host's register port.

use super::{
    Blueprint,
    bus::{reader, writer},
    control::{
        UNITS,
        coordinator::{self, PeerReport, Peers},
        dispatcher, fetcher, sequencer, unit_queue,
    },
    matrix, scratchpad,
    transfer::{load, store},
    vector,
};
use crate::{
    chip::{
        bus_ports::{AXI_ADDRESS, AxiAddress, AxiReadAnswer, AxiWriteAnswer, AxiWriteData},
        ports::{BUS_WORD, Control, Progress},
    },
    hdl::{BIT, Error, Signal, bus, concat, ports, snake_case},
    isa::dense::{self, DenseCore},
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
         \x20 reader -> fetcher -> dispatcher -> the four queues, the sequencer\n\
         \x20 reader -> load_unit -> scratchpad -> store_unit -> writer\n\
         \x20 scratchpad -> matrix_unit -> vector_unit -> scratchpad",
    );
    let ports = Ports::declare(&m, plan.core, plan.cores);
    let sequencer = sequencer::sequencer(plan)?.place(&m, "sequencer");
    let fetcher = fetcher::fetcher(plan)?.place(&m, "fetcher");
    let dispatcher = dispatcher::dispatcher(plan)?.place(&m, "dispatcher");
    let mut queues = Vec::new();
    for unit in dense::Unit::ALL {
        queues.push(unit_queue::unit_queue(plan, unit)?.place(&m, format!("{}_queue", snake_case(&unit))));
    }
    let reader = reader::reader(plan)?.place(&m, "reader");
    let writer = writer::writer(plan)?.place(&m, "writer");
    let load = load::load_unit(plan)?.place(&m, "load_unit");
    let store = store::store_unit(plan)?.place(&m, "store_unit");
    let matrix = matrix::matrix_unit(plan)?.place(&m, "matrix_unit");
    let vector = vector::vector_unit(plan)?.place(&m, "vector_unit");
    let scratchpad = scratchpad::scratchpad(plan)?.place(&m, "scratchpad");

    let is_idle = sequencer.is_idle;
    m.comment("The bus sees a reset at once, and not a cycle later.");
    let resets_bus = m.wire("resets_bus", m.reset() | is_idle);
    let finished = m.wire("finished", of_queues(&queues, |queue| queue.finished));

    let mut guidance = None;
    let mut own_transfer = dispatcher.instruction;
    if let (Some(peers), Some(phase)) = (ports.peers, sequencer.phase) {
        let coordinator = coordinator::coordinator(plan)?.place(&m, "coordinator");
        coordinator.connect_reset(is_idle);
        coordinator.connect(coordinator::Inputs { peers, phase, instruction: dispatcher.instruction });
        m.drive_optional(ports.to_peers, Some(coordinator.report));
        guidance = Some(coordinator.guidance);
        own_transfer = coordinator.own_transfer;
    }
    sequencer.connect(sequencer::Inputs {
        guidance,
        control: ports.control,
        adds_steps: ports.adds_steps,
        base: ports.base,
        limit: ports.limit,
        instruction: dispatcher.instruction,
        has_control: dispatcher.has_control,
        is_damaged: dispatcher.is_damaged,
        is_drained: dispatcher.is_drained,
        takes_header: reader.takes_header,
        beat: reader.beat,
        reads: reader.state,
        writes: writer.state,
        saturated: vector.saturated,
    });
    fetcher.connect_reset(is_idle);
    fetcher.connect(fetcher::Inputs {
        limit: sequencer.span.limit,
        jumps: sequencer.jumps,
        target: sequencer.target,
        takes_burst: reader.takes_fetch,
        beat: reader.beat,
        takes_word: dispatcher.takes_word,
    });
    dispatcher.connect_reset(is_idle);
    dispatcher.connect(dispatcher::Inputs {
        word: fetcher.word,
        is_flushing: fetcher.is_flushing,
        ends_control: sequencer.ends_control,
        has_room: of_queues(&queues, |queue| queue.has_room),
        is_overtaken: of_queues(&queues, |queue| queue.is_overtaken),
        finished,
    });
    let reports = [load.report, store.report, matrix.report, vector.report];
    for (number, (queue, report)) in queues.iter().zip(reports).enumerate() {
        let is_transfer = matches!(dense::Unit::ALL[number], dense::Unit::Load | dense::Unit::Store);
        queue.connect_reset(is_idle);
        queue.connect(unit_queue::Inputs {
            push: dispatcher.pushes.bit(number as u32),
            dispatched: if is_transfer { own_transfer } else { dispatcher.instruction },
            thresholds: dispatcher.thresholds,
            length: sequencer.length,
            all_finished: finished,
            report,
        });
    }
    let job = |unit: dense::Unit| queues[unit as usize].job;

    reader.connect_reset(resets_bus);
    reader.connect(reader::Inputs {
        span: sequencer.span,
        header: sequencer.header,
        fetch: fetcher.burst,
        load: load.burst,
        load_has_room: load.has_room,
        answer: ports.read_answer,
    });
    writer.connect_reset(resets_bus);
    writer.connect(writer::Inputs {
        span: sequencer.span,
        burst: store.burst,
        has_beat: store.has_beat,
        beat: store.beat,
        answer: ports.write_answer,
    });
    load.connect_reset(is_idle);
    load.connect(load::Inputs {
        job: job(dense::Unit::Load),
        example: sequencer.example,
        takes_burst: reader.takes_load,
        beat: reader.beat,
        is_granted: scratchpad.grants_load,
    });
    store.connect_reset(is_idle);
    store.connect(store::Inputs {
        job: job(dense::Unit::Store),
        example: sequencer.example,
        takes_burst: writer.takes_burst,
        takes_beat: writer.takes_beat,
        is_stored: writer.is_stored,
        is_granted: scratchpad.grants_store,
        line: scratchpad.read_data,
    });
    matrix.connect_reset(is_idle);
    matrix.connect(matrix::Inputs {
        job: job(dense::Unit::Matrix),
        key: sequencer.key,
        line: scratchpad.read_data,
        drain: vector.drain,
    });
    vector.connect_reset(is_idle);
    vector.connect(vector::Inputs {
        job: job(dense::Unit::Vector),
        is_granted: scratchpad.grants_vector,
        line: scratchpad.read_data,
        sums: matrix.sums,
    });
    scratchpad.connect_reset(is_idle);
    scratchpad.connect(scratchpad::Inputs {
        matrix_read: matrix.read,
        store_read: store.read,
        vector_read: vector.read,
        vector_will_write: vector.will_write,
        vector_write: vector.write,
        load_write: load.write,
    });

    ports.progress.drive(sequencer.progress);
    ports.bus_error.drive(sequencer.bus_error);
    ports.starts.drive(of_queues(&queues, |queue| queue.starts));
    ports.finishes.drive(of_queues(&queues, |queue| queue.finishes));
    ports.cells_work.drive(matrix.cells_work);
    ports.write_address.drive(writer.address);
    ports.write_data.drive(writer.data);
    ports.read_address.drive(reader.address);
    ports.m_axi_rready.drive(reader.m_axi_rready);
    ports.finish()
}

/// One output of every queue, with the first unit's in the lowest bits.
fn of_queues<'m>(
    queues: &[unit_queue::Instance<'m>],
    output: impl Fn(&unit_queue::Instance<'m>) -> Signal<'m>,
) -> Signal<'m> {
    concat(&Vec::from_iter(queues.iter().rev().map(output)))
}
