//! The vector unit.
//!
//! ```text
//! walker ─┬─► requester ─► scratchpad ─► operand buffers ─► function ─► lanes ─► collector ─► scratchpad
//!         └─► issuer ──────────────────────────┘
//! ```
//!
//! The parts from the operand buffers to the collector make up the *pipeline*.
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
mod pipeline;
mod requester;
mod table;
mod turn;
mod walker;

use super::{
    Blueprint,
    control::{JobReport, UnitJob},
    matrix::SumsRead,
    parts::{bits::index_of, counters::pulse, float::FLOAT},
    scratchpad::{LineRead, LineWrite, line_type},
};
use crate::{
    hdl::{BIT, Error, bus, ports},
    isa::dense::{
        DenseCore,
        Unit::Vector,
        timing::{FUNCTION, SCRATCHPAD_READ},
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
             \x20 walker -> requester -> the scratchpad -> pipeline\n\
             \x20 walker -> issuer -> pipeline -> the scratchpad",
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

    let pipeline = pipeline::pipeline(plan)?.place(&m, "pipeline").connect(pipeline::Inputs {
        fills: requester.fills,
        fill_address: requester.fill_address,
        line: ports.line,
        has_beat: issuer.has_beat,
        beat: issuer.beat,
        sums: ports.sums,
    });

    ports.read.forward(requester.read);
    ports.drain.forward(pipeline.drain);
    ports.will_write.forward(pipeline.will_write);
    ports.write.forward(pipeline.write);
    ports.saturated.forward(pipeline.saturated);
    ports.report.forward(JobReport { releases: walker.releases, is_finished: pipeline.is_finished });
    ports.finish()
}
