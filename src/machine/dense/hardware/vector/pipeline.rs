//! The part of the vector unit that computes. A *beat* is what its lanes take in a cycle, and a *line* is what one
//! access of the scratchpad moves.

use super::{
    super::{
        Blueprint,
        matrix::SumsRead,
        parts::{bits::index_of, counters::pulse, fields::is_variant, float::FLOAT, stages::Stages},
        scratchpad::{LineWrite, line_type},
    },
    buffer::{self, BUFFER_ADDRESS, BUFFER_STAGES},
    collector, function, lane,
    requester::OPERANDS,
    turn::{INDEX, TermCode, VectorBeat},
};
use crate::{
    hdl::{BIT, Bundled, Error, bus, ports},
    isa::dense::{
        DenseCore,
        timing::{ACCUMULATOR_READ, FUNCTION, LANE},
    },
};

ports! {
    parameters(core: &DenseCore);
    /// `line` is for the buffer of `a`, `b` or `c`, from bit 0 up.
    input fills: bus(OPERANDS, BIT);
    input fill_address: BUFFER_ADDRESS;
    input line: line_type(core);
    input has_beat: BIT;
    inputs beat: VectorBeat(core), prefix "beat_";
    outputs drain: SumsRead(core), prefix "drain_";
    input sums: bus(core.lanes, FLOAT);
    output will_write: BIT;
    outputs write: LineWrite(core), prefix "write_";
    output saturated: index_of(core.lanes + 1);
    output is_finished: BIT;
}

pub fn pipeline(plan: Blueprint) -> Result<Unit, Error> {
    let core = plan.core;
    let m = plan.module(
        "vector_pipeline",
        "Takes each beat from the operands' buffers to its results. It never stalls.\n\n\
         \x20 b_buffer -> function_unit -> lane -> collector\n\
         \x20 a_buffer, c_buffer ---------^",
    );
    let ports = Ports::declare(&m, core);
    let buffer = buffer::buffer(plan)?;
    let read_buffer = |name: &str, number: u32, valid, operand| {
        let inputs = buffer::Inputs {
            fills: ports.fills.bit(number),
            fill_address: ports.fill_address,
            line: ports.line,
            valid,
            operand,
        };
        buffer.place(&m, name).connect(inputs).values
    };
    let beat = ports.beat;
    let mut stages = Stages::new("valid", ports.has_beat);
    let a = stages.carry("a", beat.a);
    let c = stages.carry("c", beat.c);
    let settings = stages.carry("settings", beat.settings);
    let terms = stages.carry("terms", beat.terms);
    let drain = stages.carry("drain", beat.drain);
    let result = stages.carry("result", beat.result.packed());
    let b = read_buffer("b_buffer", 1, stages.valid(), beat.b);
    let lane_stage = BUFFER_STAGES + FUNCTION;
    stages.advance_to(BUFFER_STAGES - 1);

    let is_applied = m.wire("is_applied", is_variant!(stages.take(&settings).term, "term", TermCode::Times));
    m.comment("These two enable registers in all lanes, so they are registers themselves.");
    let applies = pulse("applies", stages.valid() & is_applied);
    let passes = pulse("passes", stages.valid() & !is_applied);
    stages.advance();

    let function_settings = stages.take(&settings);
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
            applies,
            passes,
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
    ports.will_write.forward(collector.will_write);
    ports.write.forward(collector.write);
    ports.saturated.forward(collector.saturated);
    ports.is_finished.forward(collector.is_finished);
    ports.finish()
}
