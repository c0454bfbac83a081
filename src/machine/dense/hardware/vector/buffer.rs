//! Keeps one operand's lines, and gives each lane its element as binary32.

use super::{
    super::{
        Blueprint,
        parts::{
            bits::{divided, join, part_at},
            float::{self, FLOAT, HALFWORD},
            ram,
            stages::Stages,
        },
        scratchpad::line_type,
    },
    turn::{OperandUse, PAIR},
};
use crate::{
    hdl::{BIT, Error, Type, bus, concat, ports, unsigned},
    isa::dense::DenseCore,
};

pub const BUFFER_STAGES: usize = 3;
/// A pair's number, and below it which of its two lines.
pub const BUFFER_ADDRESS: Type = unsigned(PAIR.bits() + 1);

ports! {
    parameters(core: &DenseCore);
    input fills: BIT;
    input fill_address: BUFFER_ADDRESS;
    input line: line_type(core);
    input valid: BIT;
    inputs operand: OperandUse(core), prefix "operand_";
    output values: bus(core.lanes, FLOAT);
}

pub fn buffer(plan: Blueprint) -> Result<Unit, Error> {
    let lanes = plan.core.lanes;
    let m = plan.module(
        "operand_buffer",
        format!(
            "Keeps the lines of one operand for the open turns. {BUFFER_STAGES} cycles after a beat, each lane has its \
             element as binary32. A line holds four beats of BF16 elements, or two of 32 bits."
        ),
    );
    let ports = Ports::declare(&m, plan.core);
    let operand = ports.operand;
    let mut stages = Stages::new("valid", ports.valid);
    let lines = ram::queue_ram(plan, 1 << BUFFER_ADDRESS.bits(), ports.line.bits()).place(&m, "lines");
    lines.connect(ram::Inputs {
        clk: m.clock(),
        write: ports.fills,
        write_address: ports.fill_address,
        write_data: ports.line,
        read: ports.valid,
        read_address: concat(&[operand.pair, operand.is_wide & operand.element.msb()]),
    });
    let beat = divided(operand.element, lanes);
    let is_upper_half = stages.register("is_upper_half", operand.is_wide.mux(beat.bit(0), beat.bit(1)));
    let is_upper_quarter = stages.register("is_upper_quarter", beat.bit(0));
    let is_wide = stages.register("is_wide", operand.is_wide);
    let element = stages.carry("element", operand.element);
    let is_uniform = stages.carry("is_uniform", operand.is_shared | operand.is_constant);
    let is_constant = stages.carry("is_constant", operand.is_constant);
    let constant = stages.carry("constant", operand.constant);
    stages.advance();

    let half = m.wire("half", part_at(lines.read_data, bus(lanes, FLOAT).bits(), is_upper_half));
    let quarter = m.wire("quarter", part_at(half, bus(lanes, HALFWORD).bits(), is_upper_quarter));
    let elements = half.parts(FLOAT).into_iter().zip(quarter.parts(HALFWORD)).map(|(wide, narrow)| {
        concat(&[is_wide.mux(float::upper_half(wide), narrow), is_wide.mux(wide.resize(HALFWORD.bits()), 0)])
    });
    let elements = Vec::from_iter(
        elements.enumerate().map(|(lane, value)| stages.register(&format!("lane{lane}"), value)),
    );
    let elements = m.wire("elements", join(elements));
    stages.advance();

    let shared = part_at(elements, FLOAT.bits(), stages.take(&element));
    let uniform = m.wire("uniform", stages.take(&is_constant).mux(stages.take(&constant), shared));
    let values = stages.take(&is_uniform).mux(uniform.repeat(lanes as u32), elements);
    ports.values.drive(m.delay_when("values", stages.valid(), values));
    assert_eq!(stages.stage() + 1, BUFFER_STAGES);
    ports.finish()
}
