//! The vector unit.
//!
//! ```text
//! walker ─┬─► requester ─► scratchpad ─► operand buffers ─► function ─► lanes ─► collector ─► scratchpad
//!         └─► issuer ──────────────────────────┘
//! ```
//!
//! The inner loop is cut into *strips* of as many elements as the scratchpad has banks. A *turn* is one index of the
//! outer loop in one strip, and each strip takes all its turns before the next. A *beat* is the part of a turn that the
//! lanes take in a cycle, so a whole turn has four.

mod buffer;
mod collector;
mod cursor;
mod function;
mod issuer;
mod lane;
mod requester;
mod table;
mod turn;
mod walker;

use self::{
    buffer::BUFFER_STAGES,
    turn::{INDEX, TermCode},
};
use super::{
    Blueprint,
    control::{JobReport, UnitJob},
    matrix::SumsRead,
    parts::{bits::index_of, counters::pulse, fields::is_variant, float::FLOAT, stages::Stages},
    scratchpad::{LineRead, LineWrite, line_type},
};
use crate::{
    hdl::{BIT, Error, bus, ports},
    isa::dense::{
        DenseCore,
        Unit::Vector,
        timing::{ACCUMULATOR_READ, FUNCTION, LANE, SCRATCHPAD_READ},
    },
};

/// The cycles from a turn's credit to the earliest read of the scratchpad that the credit allows.
const CREDIT_TO_READ: usize = 7;

// A turn's `a` and `c` are read only as its function's result nears, which is after its credit has gone back. The
// lines of the turn that takes the credit must not reach the buffers before that.
const _: () = assert!(CREDIT_TO_READ + SCRATCHPAD_READ > FUNCTION);

ports! {
    parameters(core: &DenseCore);
    inputs job: UnitJob(Vector), prefix "job_";
    outputs report: JobReport();
    outputs read: LineRead(core), prefix "read_";
    input is_granted: BIT;
    input line: line_type(core);
    outputs drain: SumsRead(core), prefix "drain_";
    input sums: bus(core.lanes, FLOAT);
    /// There will be a write in the next cycle. It is always granted.
    output will_write: BIT;
    outputs write: LineWrite(core), prefix "write_";
    /// How many results saturate in this cycle.
    output saturated: index_of(core.lanes + 1);
}

pub fn vector_unit(plan: Blueprint) -> Result<Unit, Error> {
    let core = plan.core;
    let m = plan.module(
        "vector_unit",
        format!(
            "Computes {} results in a cycle. The walker runs ahead, also into the next instruction, so the operands \
             are in their buffers before the issuer needs them. From the issuer on, nothing stalls.\n\n\
             \x20 walker -> requester -> the scratchpad -> a_buffer, b_buffer, c_buffer\n\
             \x20 walker -> issuer -> b_buffer -> function_unit -> lane -> collector -> the scratchpad\n\
             \x20                     a_buffer, c_buffer ---------^",
            core.lanes
        ),
    );
    let ports = Ports::declare(&m, core);
    let walker = walker::walker(plan)?.place(&m, "walker");
    let requester = requester::requester(plan)?.place(&m, "requester");
    let issuer = issuer::issuer(plan)?.place(&m, "issuer");
    let frees_turn = pulse("frees_turn", issuer.ends_turn);
    walker.connect(walker::Inputs { job: ports.job, frees_turn });
    requester.connect(requester::Inputs {
        emits: walker.emits,
        reads: walker.reads,
        is_granted: ports.is_granted,
    });
    issuer.connect(issuer::Inputs {
        emits: walker.emits,
        turn: walker.turn,
        has_operands: requester.has_operands,
    });

    let buffer = buffer::buffer(plan)?;
    let read_buffer = |name: &str, number: u32, valid, operand| {
        let inputs = buffer::Inputs {
            fills: requester.fills.bit(number),
            fill_address: requester.fill_address,
            line: ports.line,
            valid,
            operand,
        };
        buffer.place(&m, name).connect(inputs).values
    };
    let beat = issuer.beat;
    let mut stages = Stages::new("valid", issuer.has_beat);
    let a = stages.carry("a", beat.a);
    let c = stages.carry("c", beat.c);
    let settings = stages.carry("settings", beat.settings);
    let terms = stages.carry("terms", beat.terms);
    let drain = stages.carry("drain", beat.drain);
    let result = stages.carry("result", beat.result);
    let b = read_buffer("b_buffer", 1, stages.valid(), beat.b);
    let lane_stage = BUFFER_STAGES + FUNCTION;
    stages.advance_to(BUFFER_STAGES);

    let has_b = stages.valid();
    let function_settings = stages.take(&settings);
    let is_applied = m.wire("is_applied", is_variant!(function_settings.term, "term", TermCode::Times));
    stages.advance_to(lane_stage - ACCUMULATOR_READ);

    let drain = stages.take(&drain);
    ports.drain.drive(SumsRead { valid: stages.valid() & drain.valid, ..drain });
    stages.advance_to(lane_stage - BUFFER_STAGES);

    let a = read_buffer("a_buffer", 0, stages.valid(), stages.take(&a));
    let c = read_buffer("c_buffer", 2, stages.valid(), stages.take(&c));
    stages.advance_to(lane_stage - 1);

    let has_index = stages.valid();
    let early_terms = stages.take(&terms);
    stages.advance();

    let terms = stages.take(&terms);
    let settings = stages.take(&settings);
    let function = function::function_unit(plan)?;
    let lane = lane::lane(plan)?;
    let (values, saturates) = m.generate("lanes", "number", core.lanes, |each| {
        let function = function.place(&m, "function_unit").connect(function::Inputs {
            valid: has_b,
            is_applied,
            kind: function_settings.function,
            argument: each.part(b, FLOAT),
        });
        let index = early_terms.index + early_terms.is_index_inner.mux(each.number(INDEX), 0);
        let lane = lane.place(&m, "lane").connect(lane::Inputs {
            valid: stages.valid(),
            settings,
            is_kept: each.part(terms.kept, BIT),
            continues: terms.continues,
            index: m.delay_when("index", has_index, index),
            a: each.part(a, FLOAT),
            b: function.value,
            c: each.part(c, FLOAT),
            sum: each.part(ports.sums, FLOAT),
        });
        (each.gather("values", lane.value), each.gather("saturates", lane.saturates))
    });
    stages.advance_to(lane_stage + LANE);

    let inputs = collector::Inputs { valid: stages.valid(), result: stages.take(&result), values, saturates };
    let collector = collector::collector(plan)?.place(&m, "collector").connect(inputs);
    ports.read.drive(requester.read);
    ports.will_write.drive(collector.will_write);
    ports.write.drive(collector.write);
    ports.saturated.drive(collector.saturated);
    ports.report.drive(JobReport { releases: walker.releases, is_finished: collector.is_finished });
    ports.finish()
}
