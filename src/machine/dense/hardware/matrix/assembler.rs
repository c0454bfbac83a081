//! The cutter's last part, which puts a block together. A *piece* is the part of a block that comes in a cycle.

use super::{
    super::{
        Blueprint,
        parts::{
            bits::{index_of, join},
            counters::pulse,
            float::EXPONENT,
            stages::Stages,
        },
    },
    CutBlock, block_sum,
    cutter::BlockRole,
};
use crate::{
    hdl::{BIT, Bundled, Error, Signal, bus, ports, signed, unsigned},
    isa::dense::DenseCore,
    numerics::mx::{BLOCK_LENGTH, Element},
};

ports! {
    parameters(core: &DenseCore);
    /// There is a piece, which the other inputs describe.
    input valid: BIT;
    input codes: bus(core.cutter_width(), unsigned(core.element.bits()));
    input number: index_of(BLOCK_LENGTH / core.cutter_width());
    /// The rest of the block is zeros.
    input is_last: BIT;
    input top: EXPONENT;
    inputs role: BlockRole(), prefix "role_";
    output has_block: BIT;
    outputs block: CutBlock(core), prefix "cut_";
    outputs block_role: BlockRole(), prefix "cut_role_";
}

pub fn assembler(plan: Blueprint) -> Result<Unit, Error> {
    let core = plan.core;
    let m = plan.module("block_assembler", "Puts a block together from its rounded pieces.");
    let ports = Ports::declare(&m, core);
    let mut stages = Stages::new("valid", ports.valid);
    let codes = stages.carry("codes", ports.codes);
    let number = stages.carry("number", ports.number);
    let is_last = stages.carry("is_last", ports.is_last);
    let top = stages.carry("top", ports.top);
    let role = stages.carry("role", ports.role);
    let piece_correction = (core.element == Element::Int8).then(|| correction(&mut stages, ports.codes));

    let valid = stages.valid();
    let codes = stages.take(&codes);
    let number = stages.take(&number);
    let is_first = m.wire("is_first_piece", number.eq(0));
    m.comment("A block's first piece clears the others, which a short block lacks.");
    let slots = (0..BLOCK_LENGTH / core.cutter_width()).map(|slot| {
        let register = m.delay_when(format!("slot_{slot}"), valid & number.eq(slot), codes);
        if slot > 0 {
            register.set_when(valid & is_first, 0);
        }
        register
    });
    let codes = join(slots);
    let correction = piece_correction.map(|part| {
        let total = m.register("cut_correction", part.ty());
        total.set_when(valid, is_first.mux(0, total) + part);
        total
    });
    ports.block.drive(CutBlock { codes, top: m.delay_when("cut_top", valid, stages.take(&top)), correction });
    ports.block_role.drive(stages.take(&role).registered("cut_role", valid));
    ports.has_block.drive(pulse("has_block", valid & stages.take(&is_last)));
    ports.finish()
}

/// A piece's share of [`CutBlock::correction`], some stages later.
fn correction<'m>(stages: &mut Stages<'m>, codes: Signal<'m>) -> Signal<'m> {
    let codes = codes.parts(signed(Element::Int8.bits()));
    let pairs = codes.chunks(2).enumerate();
    let products =
        pairs.map(|(pair, two)| stages.register(&format!("pair{pair}"), two[0] * two[1])).collect();
    stages.advance();
    let widened = |value: Signal<'m>| value.resize(value.bits() + 1);
    let sum = stages.reduce("pairs", products, |left, right| widened(left) + widened(right));
    sum.resize(block_sum(Element::Int8).bits())
}
