//! A unit's queue of instructions, and the gate at its head, where each instruction sits out its waits.
//!
//! The dispatcher turns each wait into a *threshold*: the number of a unit's instructions that must have finished.
//! Those numbers wrap, so the gate looks at the sign of a difference, the *margin*. A head that is held up for long
//! would see a margin grow until it wrapped too. So a head with a large margin is *overtaken*, and stops the
//! dispatcher. The head waits only for earlier instructions, so that cannot deadlock.

use super::{
    super::{
        Blueprint,
        parts::{
            bits::{index_of, join},
            counters::{count_up_and_down, pulse},
            fields::{TURNS, field, named},
            fifo::{Fifo, FifoShape},
        },
    },
    HEADER_NUMBER, INSTRUCTION, JobReport, SERIAL, UNITS, UnitJob, end_of_fields, loops,
};
use crate::{
    hdl::{BIT, Error, Signal, bundle, bus, ports, snake_case, unsigned},
    isa::dense::{
        self, BitField, DenseCore,
        fields::{extent, header},
    },
};

ports! {
    parameters(unit: dense::Unit);
    /// Appends `dispatched`, which has been steady for two cycles.
    input push: BIT;
    input dispatched: INSTRUCTION;
    /// For each unit, how many of its instructions must have finished before this one starts.
    input thresholds: bus(UNITS, SERIAL);
    output has_room: BIT;
    /// The example's tokens.
    input length: HEADER_NUMBER;
    /// How many instructions each unit has finished, and how many this one has.
    input all_finished: bus(UNITS, SERIAL);
    output finished: SERIAL;
    /// Some unit is so far beyond the head's threshold that the dispatcher must wait.
    output is_overtaken: BIT;
    outputs job: UnitJob(unit), prefix "job_";
    inputs report: JobReport();
    output starts: BIT;
    output finishes: BIT;
}

bundle! {
    QueuedInstruction(unit: dense::Unit) {
        body: unsigned(end_of_fields(unit) - header::END);
        turns: bus(loops(unit).len(), TURNS);
        is_empty: BIT;
        thresholds: bus(UNITS, SERIAL);
    }
}

pub fn unit_queue(plan: Blueprint, unit: dense::Unit) -> Result<Unit, Error> {
    let role = snake_case(&unit);
    let m = plan.module(
        &format!("{role}_queue"),
        format!(
            "The {role} unit's queue. It offers its oldest instruction to the unit once that one's waits are over. \
             An instruction with an empty loop never reaches the unit, and finishes as soon as all before it have."
        ),
    );
    let ports = Ports::declare(&m, unit);
    let turns = Vec::from_iter(loops(unit).iter().map(|&each| turns(ports.dispatched, each, ports.length)));
    let arriving = QueuedInstruction {
        body: ports.dispatched.slice(header::END, end_of_fields(unit) - header::END),
        turns: join(turns.clone()),
        is_empty: turns.iter().fold(m.low(), |is_empty, turns| is_empty | turns.eq(0)),
        thresholds: ports.thresholds,
    };
    let shape = FifoShape { depth: DenseCore::QUEUE_LENGTH, ..FifoShape::SHORT };
    let waiting = Fifo::place(plan, &format!("next_{role}"), shape, arriving)?;
    let head = waiting.head;
    m.comment("For each instruction that has started and not finished, whether it is empty.");
    let started = Fifo::place(plan, "oldest_is_empty", FifoShape::SHORT, head.is_empty)?;

    let counts = ports.all_finished.parts(SERIAL).into_iter().zip(head.thresholds.parts(SERIAL));
    let margins = Vec::from_iter(counts.zip(dense::Unit::ALL).map(|((count, threshold), other)| {
        m.wire(format!("{}_margin", snake_case(&other)), count - threshold)
    }));
    let must_wait = m.wire("must_wait", join(margins.iter().map(|margin| margin.msb())).any());
    let large_margins = join(margins.iter().map(|margin| margin.slice(SERIAL.bits() - 2, 2).eq(1)));
    ports.is_overtaken.drive(pulse("is_overtaken", waiting.has_head & large_margins.any()));

    let is_offered = m.register_reset("is_offered", BIT, 0);
    let starts = m.register_reset("starts", BIT, 0);
    let passes = m.wire("passes", waiting.has_head & !is_offered & !starts & started.has_room & !must_wait);
    starts.next(passes);
    is_offered.next((passes & !head.is_empty) | (is_offered & !ports.report.releases));
    waiting.connect(ports.push, ports.report.releases | pulse("skips", passes & head.is_empty));
    ports.job.drive(UnitJob { valid: is_offered, body: head.body, turns: head.turns });

    m.comment(
        "The instructions that the unit has finished while an empty one before them was still to be counted.",
    );
    let uncounted = m.register_reset("uncounted", index_of(FifoShape::SHORT.depth + 2), 0);
    let is_finished = ports.report.is_finished;
    let counts_one = m.wire("counts_one", started.has_head & !started.head & (is_finished | uncounted.any()));
    count_up_and_down(uncounted, is_finished, counts_one);
    let finishes = ports.finishes.drive(counts_one | (started.has_head & started.head));
    started.connect(starts, finishes);
    let finished = m.register_reset("finished", SERIAL, 0);
    finished.set_when(finishes, finished + 1);

    ports.finished.drive(finished);
    ports.starts.drive(starts);
    ports.has_room.drive(waiting.has_room);
    ports.finish()
}

/// The turns of one loop of `instruction` for an example of `length` tokens, two cycles later.
fn turns<'m>(instruction: Signal<'m>, wanted: BitField, length: Signal<'m>) -> Signal<'m> {
    let m = length.module();
    let prefix = format!("{}_", wanted.name.to_lowercase());
    let fields = field(instruction, wanted);
    let start = named(&prefix, fields, extent::START);
    let count = named(&prefix, fields, extent::COUNT);
    let bits = start.bits() + 1;
    let room = m.delay(format!("{prefix}room"), length.resize(bits) - start.resize(bits));
    let tokens = room.msb().mux(0, room.lt(count.resize(bits)).mux(room.resize(TURNS.bits()), count));
    m.delay(format!("{prefix}turns"), named(&prefix, fields, extent::PER_TOKEN).mux(tokens, count))
}
