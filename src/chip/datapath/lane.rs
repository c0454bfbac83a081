//! One lane of write-back: from an exact sum to a stored result.

use super::{
    logarithm::result_type,
    noise::noise,
    round::{addend_shift_bits, round, sum_shift_bits},
};
use crate::{
    chip::{
        indices::index_type,
        pipeline::{data_delays, hold},
        ports::KEY,
    },
    hdl::{BIT, Definition, Error, Module, bundle, signed, unsigned},
    isa::Core,
    numerics::GUARD_BITS,
};

bundle! {
    /// What every lane is told, in the order of the stages.
    Recipe(chip: &Core) {
        draws_noise: BIT,
        key: KEY,
        salt: KEY,
        align: BIT,
        negate: BIT,
        sum_shift: unsigned(sum_shift_bits(chip)),
        addend_shift: unsigned(addend_shift_bits(chip)),
        adds: BIT,
        masks: BIT,
        rounds_nearest: BIT,
        rounds_by_noise: BIT,
        add: BIT,
        beyond: unsigned(chip.word_bits + GUARD_BITS),
        finishes: BIT,
        rectifies: BIT,
        is_log: BIT,
    }
}

pub fn lane(chip: &Core) -> Result<Definition, Error> {
    let m = Module::new(
        format!("{}_write_back_lane", chip.name),
        "One lane of write-back, whose header gives the stages. The result's row and column come in stage 0,\n\
         and the sum and the addend in stage 1. `saturated` and `total` are ready in stage 3, and the result\n\
         in stage 4. `log` is what a logarithm unit makes of the total.",
    );
    let [row, column] = ["row", "column"].map(|name| m.input(name, index_type(chip)));
    let (sum, addend) = (m.input("sum", signed(chip.sum_bits())), m.input("addend", signed(chip.word_bits)));
    let recipe = Recipe::inputs(&m, "", chip);

    let mut offset = recipe.rounds_nearest.shifted_up(GUARD_BITS - 1);
    if chip.stochastic_rounding {
        let hash = m.instance("hash", &noise(chip)?);
        hash.connect("valid", recipe.draws_noise).connect("row", row).connect("column", column);
        hash.connect("key", recipe.key).connect("salt", recipe.salt);
        offset = recipe.rounds_by_noise.mux(hash.output("noise"), offset);
    }
    let rounder = m.instance("round", &round(chip)?);
    rounder.connect("align", recipe.align).connect("sum", sum).connect("sum_shift", recipe.sum_shift);
    rounder.connect("negate", recipe.negate).connect("offset", offset);
    rounder.connect("addend", recipe.adds.mux(addend, 0)).connect("addend_shift", recipe.addend_shift);
    rounder.connect("add", recipe.add).connect("beyond", recipe.beyond);
    let total = m.output("total", rounder.output("total"));

    m.comment("The gradient of a ReLU is zero where the addend, its result, is.");
    let masked = data_delays(chip, "masked", recipe.masks & !addend.any(), &[recipe.align, recipe.add])[2];
    let is_zero = m.wire("is_zero", masked | (recipe.rectifies & total.msb()));
    m.output("saturated", rounder.output("saturated") & !is_zero);

    let log = m.input("log", result_type(chip));
    let plain = is_zero.mux(0, total.slice(GUARD_BITS, chip.word_bits).as_signed());
    let or_log = |plain| recipe.is_log.mux(log.resize(chip.word_bits), plain);
    let result = if chip.write_back.pipelines_logarithm {
        or_log(hold(chip, "plain", recipe.finishes, plain))
    } else {
        hold(chip, "result", recipe.finishes, or_log(m.wire("plain", plain)))
    };
    m.output("result", result);
    m.finish_lean()
}
