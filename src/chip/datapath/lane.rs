//! One lane of write-back: from an exact sum to a stored result.
//!
//! A *lane* serves one column of the array of multipliers. It adds an *addend*, such as a bias, to the sum,
//! which gives the *total*, and rounds that. *Guard bits* lie below a result's last bit, and are kept until
//! it is rounded. The *noise* is the pseudo-random offset of stochastic rounding.

use super::{
    logarithm::result_type,
    noise::{self, noise},
    round::{self, addend_shift_bits, round, sum_shift_bits, total_bits},
};
use crate::{
    chip::{
        indices::index_type,
        pipeline::{delayed, hold},
        ports::KEY,
    },
    hdl::{BIT, Error, Module, bundle, ports, signed, unsigned},
    isa::Core,
    numerics::GUARD_BITS,
};

bundle! {
    /// The decoded instruction, which every lane gets. Each field is due in the stage that its comment names.
    LaneControl(chip: &Core) {
        /// Stage 0 holds a result that needs rounding noise.
        draws_noise: BIT, if chip.stochastic_rounding && chip.gates_idle_logic;
        /// The example's key for the noise.
        key: KEY, if chip.stochastic_rounding;
        /// Stage 0: the instruction's salt for the noise.
        salt: KEY, if chip.stochastic_rounding;
        /// Stage 1 holds a new sum.
        align: BIT, if chip.gates_idle_logic;
        /// Stage 1: whether the sum is negated, and the shifts that align the sum and the addend.
        negate: BIT;
        sum_shift: unsigned(sum_shift_bits(chip));
        addend_shift: unsigned(addend_shift_bits(chip));
        /// Stage 1: the addend is added to the sum.
        adds: BIT;
        /// Stage 1: the addend is a mask. Where it is zero, so is the result.
        masks: BIT;
        /// Stage 1: the rounding mode. With no mode set, the result is rounded down.
        rounds_nearest: BIT;
        rounds_by_noise: BIT, if chip.stochastic_rounding;
        /// Stage 2 holds a result.
        add: BIT, if chip.gates_idle_logic;
        /// Stage 2: a mask with ones from the sign bit of the result's format upwards.
        beyond: unsigned(total_bits(chip));
        /// Stage 3 holds a result.
        finishes: BIT, if chip.gates_idle_logic;
        /// Stage 3: a ReLU turns a negative result into zero.
        rectifies: BIT;
        /// The result is `log`. The two inputs come in the same cycle.
        is_log: BIT;
    }
}

ports! {
    parameters(chip: &Core);
    /// Stage 0: the result's coordinates in its matrix, from which the noise is hashed.
    input row: index_type(chip), if chip.stochastic_rounding;
    input column: index_type(chip), if chip.stochastic_rounding;
    /// Stage 1: the exact sum and the addend.
    input sum: signed(chip.sum_bits());
    input addend: signed(chip.word_bits);
    inputs control: LaneControl(chip);
    /// Stage 3: the saturated total, which still has its guard bits.
    output total: signed(total_bits(chip));
    /// Stage 3: the total has saturated, and no ReLU or mask hides that.
    output saturated: BIT;
    /// What a logarithm unit has made of `total`.
    input log: result_type(chip);
    /// Stage 4.
    output result: signed(chip.word_bits);
}

pub fn lane(chip: &Core) -> Result<Unit, Error> {
    let m = Module::new(
        format!("{}_write_back_lane", chip.name),
        "One lane of write-back, which turns an exact sum into a result. The write_back module lists the \
         stages.",
    );
    let ports = Ports::declare(&m, chip);
    let control = ports.control;

    // Rounding adds an offset to the guard bits and then drops them: half a unit for nearest, or random
    // noise.
    let mut offset = control.rounds_nearest.shifted_up(GUARD_BITS - 1);
    if let (Some(row), Some(column), Some(key), Some(salt), Some(rounds_by_noise)) =
        (ports.row, ports.column, control.key, control.salt, control.rounds_by_noise)
    {
        let hash = noise(chip)?.place(&m, "hash");
        hash.connect(noise::Inputs { valid: control.draws_noise, row, column, key, salt });
        offset = rounds_by_noise.mux(hash.noise, offset);
    }
    let rounder = round(chip)?.place(&m, "round").connect(round::Inputs {
        align: control.align,
        sum: ports.sum,
        negate: control.negate,
        sum_shift: control.sum_shift,
        addend: control.adds.mux(ports.addend, 0),
        addend_shift: control.addend_shift,
        offset,
        add: control.add,
        beyond: control.beyond,
    });
    let total = ports.total.drive(rounder.total);

    m.comment(
        "For the gradient of a ReLU, the addend is that ReLU's output. Where it is zero, so is the gradient.",
    );
    let masked = delayed("masked", control.masks & !ports.addend.any(), &[control.align, control.add]);
    let is_zero = m.wire("is_zero", masked | (control.rectifies & total.msb()));
    ports.saturated.drive(rounder.saturated & !is_zero);

    let plain = is_zero.mux(0, total.slice(GUARD_BITS, chip.word_bits).as_signed());
    let log_or = |plain| control.is_log.mux(ports.log.resize(chip.word_bits), plain);
    // A logarithm unit with a register of its own answers in stage 4, so the choice comes after this lane's
    // register.
    ports.result.drive(match chip.write_back.pipelines_logarithm {
        true => log_or(hold("plain", control.finishes, plain)),
        false => hold("result", control.finishes, log_or(m.wire("plain", plain))),
    });
    ports.finish()
}
