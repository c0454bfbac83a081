//! The control unit, which joins the sequencer, the fetcher, the dispatcher and each other unit's queue.
//!
//! A *job* is the instruction at the head of a queue.

use super::{
    super::{
        Blueprint,
        bus::{BusState, Granules, MemorySpan, READ_TAG_BITS, ReadBeat, longest_burst},
        parts::bits::{index_of, join},
    },
    CurrentExample, HEADER_NUMBER, JobReport, UNITS, UnitJob,
    coordinator::{self, PeerReport, Peers},
    dispatcher, fetcher, sequencer, unit_queue,
};
use crate::{
    chip::{
        bus_ports::AXI_ADDRESS,
        ports::{BUS_WORD, Control, Progress},
    },
    hdl::{BIT, Error, Signal, bus, ports, snake_case},
    isa::dense::{self, DenseCore},
};

ports! {
    parameters(core: &DenseCore, cores: usize);
    inputs control: Control();
    input adds_steps: BIT;
    input base: AXI_ADDRESS;
    input limit: AXI_ADDRESS;
    outputs progress: Progress(BUS_WORD.bits());
    output bus_error: AXI_ADDRESS;
    inputs peers: Peers(cores), prefix "peers_", if cores > 1;
    outputs to_peers: PeerReport(), prefix "peers_", if cores > 1;
    /// No run is under way. It resets the rest of the core.
    output is_idle: BIT;
    outputs span: MemorySpan(), prefix "span_";
    /// The reads of an example's header, and of instructions.
    outputs header: Granules(longest_burst(core), READ_TAG_BITS), prefix "header_";
    outputs fetch: Granules(longest_burst(core), READ_TAG_BITS), prefix "fetch_";
    input takes_header: BIT;
    input takes_fetch: BIT;
    inputs beat: ReadBeat(core), prefix "beat_";
    inputs reads: BusState(), prefix "read_";
    inputs writes: BusState(), prefix "write_";
    outputs example: CurrentExample();
    output key: HEADER_NUMBER;
    outputs load_job: UnitJob(dense::Unit::Load), prefix "load_job_";
    outputs store_job: UnitJob(dense::Unit::Store), prefix "store_job_";
    outputs matrix_job: UnitJob(dense::Unit::Matrix), prefix "matrix_job_";
    outputs vector_job: UnitJob(dense::Unit::Vector), prefix "vector_job_";
    inputs load_report: JobReport(), prefix "load_";
    inputs store_report: JobReport(), prefix "store_";
    inputs matrix_report: JobReport(), prefix "matrix_";
    inputs vector_report: JobReport(), prefix "vector_";
    /// How many results saturate in this cycle.
    input saturated: index_of(core.lanes + 1);
    /// The load, store, matrix and vector unit, from bit 0 up, start an instruction in this cycle, or finish one.
    output starts: bus(UNITS, BIT);
    output finishes: bus(UNITS, BIT);
}

pub fn control_unit(plan: Blueprint) -> Result<Unit, Error> {
    let m = plan.module(
        "control_unit",
        "Starts and ends a run, and gives each other unit its instructions.\n\n\
         \x20 the bus -> fetcher -> dispatcher -> the four queues, the sequencer",
    );
    let ports = Ports::declare(&m, plan.core, plan.cores);
    let sequencer = sequencer::sequencer(plan)?.place(&m, "sequencer");
    let fetcher = fetcher::fetcher(plan)?.place(&m, "fetcher");
    let dispatcher = dispatcher::dispatcher(plan)?.place(&m, "dispatcher");
    let mut queues = Vec::new();
    for unit in dense::Unit::ALL {
        queues.push(unit_queue::unit_queue(plan, unit)?.place(&m, format!("{}_queue", snake_case(&unit))));
    }
    let is_idle = sequencer.is_idle;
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
        takes_header: ports.takes_header,
        beat: ports.beat,
        reads: ports.reads,
        writes: ports.writes,
        saturated: ports.saturated,
    });
    fetcher.connect_reset(is_idle);
    fetcher.connect(fetcher::Inputs {
        limit: sequencer.span.limit,
        jumps: sequencer.jumps,
        target: sequencer.target,
        takes_burst: ports.takes_fetch,
        beat: ports.beat,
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
    let reports = [ports.load_report, ports.store_report, ports.matrix_report, ports.vector_report];
    let jobs = [ports.load_job, ports.store_job, ports.matrix_job, ports.vector_job];
    for (number, queue) in queues.iter().enumerate() {
        let is_transfer = matches!(dense::Unit::ALL[number], dense::Unit::Load | dense::Unit::Store);
        queue.connect_reset(is_idle);
        queue.connect(unit_queue::Inputs {
            push: dispatcher.pushes.bit(number as u32),
            dispatched: if is_transfer { own_transfer } else { dispatcher.instruction },
            thresholds: dispatcher.thresholds,
            length: sequencer.length,
            all_finished: finished,
            report: reports[number],
        });
        jobs[number].forward(queue.job);
    }

    ports.progress.forward(sequencer.progress);
    ports.bus_error.forward(sequencer.bus_error);
    ports.is_idle.forward(is_idle);
    ports.span.forward(sequencer.span);
    ports.header.forward(sequencer.header);
    ports.fetch.forward(fetcher.burst);
    ports.example.forward(sequencer.example);
    ports.key.forward(sequencer.key);
    ports.starts.drive(of_queues(&queues, |queue| queue.starts));
    ports.finishes.drive(of_queues(&queues, |queue| queue.finishes));
    ports.finish()
}

/// One output of every queue, with the first unit's in the lowest bits.
fn of_queues<'m>(
    queues: &[unit_queue::Instance<'m>],
    output: impl Fn(&unit_queue::Instance<'m>) -> Signal<'m>,
) -> Signal<'m> {
    join(queues.iter().map(output))
}
