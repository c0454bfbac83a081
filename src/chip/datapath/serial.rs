//! Write-back for a compact chip: one shifter, one adder and one round of the noise, each used over several
//! cycles.
//!
//! Write-back turns an exact sum into a stored result: it adds an *addend*, such as a bias, then rounds and
//! saturates. A *compact* chip has one multiplier, and gives up speed for area. The *noise* is the
//! pseudo-random offset of stochastic rounding. It comes from a hash of several rounds.

use super::{
    logarithm::{self, logarithm, offset_bits},
    noise::{next_x, next_y},
    round::{ABOUT_LARGE_SUMS, overflows, shift_into_window, sum_shift_bits, total_bits},
    write_back::sum_shift,
};
use crate::{
    chip::{
        fields::{Fields, instruction_type},
        indices::{Indices, index_type},
        pipeline::valid_delays,
        ports::{Feedback, KEY, RATE_SHIFT},
    },
    hdl::{BIT, Error, Module, Signal, Type, concat, ports, unsigned},
    isa::{AddendMode, Core, Field, Finish, Port, RoundingMode},
    numerics::{GUARD_BITS, noise::BITS},
};

/// Counts the four cycles for which a result's inputs are held.
pub const TURN: Type = unsigned(2);
/// Of those four cycles, the ones in which the shifter aligns the sum, and the addend.
const SUM_TURN: u32 = 2;
const ADDEND_TURN: u32 = 3;

ports! {
    parameters(chip: &Core);
    input instruction: instruction_type(chip);
    /// A result is in cycles 0 to 3.
    input valid: BIT;
    /// The result will be stored, so a saturation counts.
    input mask: BIT;
    /// The result's loop indices, from which the noise is hashed.
    input row: index_type(chip), if chip.stochastic_rounding;
    input lane: index_type(chip), if chip.stochastic_rounding;
    /// Counts cycles 0 to 3.
    input turn: TURN;
    /// The example's key for the noise.
    input key: KEY, if chip.stochastic_rounding;
    input sums: unsigned(chip.sum_bits());
    input addends: unsigned(chip.word_bits);
    /// A result is in cycle 3.
    output takes_addend: BIT;
    /// The learning rate's exponent, as a shift to the right.
    input rate_shift: RATE_SHIFT;
    output results: unsigned(chip.word_bits);
    /// `results` will be valid in the next cycle.
    output result_comes: BIT;
    outputs feedback: Feedback(chip);
}

pub fn serial_write_back(chip: &Core) -> Result<Unit, Error> {
    let m = Module::new(
        format!("{}_write_back", chip.name),
        "Turns an exact sum into a result, using one shifter and one adder over several cycles. A result's \
         inputs are held for cycles 0 to 3, and the next result may follow at once.\n\
         \x20 0 to 3  the noise's hash runs one round in each cycle\n\
         \x20 2       `exact` loads the aligned sum\n\
         \x20 3       `exact` adds the aligned addend\n\
         \x20 4       `exact` adds the rounding offset\n\
         \x20 5       `exact` saturates\n\
         \x20 6       a ReLU, a ReLU's mask or the logarithm is applied\n\
         \x20 7       the result is ready",
    );
    let ports = Ports::declare(&m, chip);
    let fields = Fields::new(chip, ports.instruction, "");
    let sum = ports.sums.as_signed();
    let addend = ports.addends.as_signed();
    let takes_sum = m.wire("takes_sum", ports.turn.is("sum_turn", SUM_TURN));
    let takes_addend = ports.takes_addend.drive(ports.valid & ports.turn.is("addend_turn", ADDEND_TURN));
    let [_, rounds, saturates, finishes, is_ready] = valid_delays("took_addend", takes_addend, 4)[..] else {
        unreachable!("four delays give five stages")
    };

    let is_rounded = |mode| fields.is(Field::Rounding, mode);
    let mut offset = is_rounded(RoundingMode::Nearest).shifted_up(GUARD_BITS - 1);
    if let (Some(row), Some(lane), Some(key)) = (ports.row, ports.lane, ports.key) {
        let noise = noise(&fields, Indices::of_result(row, lane), key, !ports.turn.any());
        offset = m.wire("offset", is_rounded(RoundingMode::Stochastic).mux(noise, offset));
    }

    // The shift passes a register, so it is chosen a cycle early: the addend's while the sum is in the
    // shifter.
    let whole_sum_shift = sum_shift(chip, &fields, ports.rate_shift);
    let addend_shift = fields.get(Field::AddendShift).resize(sum_shift_bits(chip));
    let shift = m.delay("shift", takes_sum.mux(addend_shift, whole_sum_shift));
    let added =
        m.wire("added", fields.is(Field::AddendMode, AddendMode::Add).mux(addend, 0)).resize(sum.bits());
    let part = m.wire("part", takes_sum.mux(fields.get(Field::Negate).mux(!sum, sum), added));
    let (window, is_beyond) =
        shift_into_window(part.shifted_up(chip.lift_bits()), shift, chip.aligned_bits());
    m.comment(ABOUT_LARGE_SUMS);
    let aligned = m.wire("aligned", concat(&[part.msb(), part.msb(), part.msb() ^ is_beyond, window]));
    let exact = m.register("exact", aligned.ty());
    exact.next(takes_sum.mux(0, exact) + m.wire("term", rounds.mux(offset.resize(exact.bits()), aligned)));

    let beyond = !m.constant(unsigned(chip.word_bits), 0) << fields.get(Field::TopBit);
    m.comment("A mask with ones from the sign bit of the result's format upwards.");
    let beyond = m.wire("beyond", beyond.shifted_up(GUARD_BITS));
    let overflows = overflows(exact, beyond);
    let total = m.wire("total", exact.resize(total_bits(chip)));
    exact.set_when(saturates, exact.with_low_bits(overflows.mux(exact.msb().mux(beyond, !beyond), total)));

    m.comment(
        "For the gradient of a ReLU, the addend is that ReLU's output. Where it is zero, so is the gradient.",
    );
    let masked =
        m.delay_when("masked", takes_addend, fields.is(Field::AddendMode, AddendMode::Mask) & !addend.any());
    let is_zero = m.wire("is_zero", masked | (fields.is(Field::Finish, Finish::Relu) & exact.msb()));
    let log = logarithm(chip)?.place(&m, "logarithm").connect(logarithm::Inputs {
        total: total.as_signed(),
        halve: fields.is(Field::Finish, Finish::HalfLog),
        offset: fields.get(Field::Immediate).resize(offset_bits(chip)).as_signed(),
        valid: None,
    });
    let plain = m.wire("plain", is_zero.mux(0, total.slice(GUARD_BITS, chip.word_bits)));
    let result =
        m.delay("result", fields.takes_log().mux(log.result.resize(chip.word_bits).as_unsigned(), plain));
    ports.results.drive(result);
    ports.result_comes.drive(finishes);

    let counts = m.delay_when("counts", takes_addend, ports.mask & !fields.get(Field::Quiet));
    let saturated = valid_delays("saturated", saturates & counts & overflows & !is_zero, 1)[1];
    ports.feedback.drive(Feedback {
        capture_register: is_ready.mux(fields.get(Field::Capture), 0),
        captured: result.resize(KEY.bits()),
        saturated,
    });
    ports.finish()
}

/// The hash that `numerics::noise` defines, at one round a cycle. The noise is ready four cycles after
/// `starts`.
fn noise<'m>(fields: &Fields<'m>, indices: Indices<'m>, key: Signal<'m>, starts: Signal<'m>) -> Signal<'m> {
    let m = key.module();
    let row = indices.follow("result_row", fields.get(Field::RowLoop(Port::Out)), 0).resize(BITS);
    let column = indices.follow("result_column", fields.get(Field::ColumnLoop(Port::Out)), 0).resize(BITS);
    m.comment(
        "The state of the hash that gives the rounding noise. Its salt is the instruction's immediate.",
    );
    let x = m.register("noise_x", KEY);
    let y = m.register("noise_y", KEY);
    let old_x = m.wire("old_x", starts.mux(column ^ key, x));
    let old_y = m.wire("old_y", starts.mux(row ^ fields.get(Field::Immediate).resize(BITS), y));
    let new_x = m.wire("new_x", next_x(old_x, old_y, key));
    x.next(new_x);
    y.next(next_y(new_x, old_y));
    x.slice(BITS - GUARD_BITS, GUARD_BITS)
}
