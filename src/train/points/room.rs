//! How many integer bits a tensor gets: those that it needed in the rehearsal, and room to grow. The rehearsal is
//! training in software before the run. A format's unit is the value of its last bit.
//!
//! A chip in the field trains for longer than any rehearsal, and on other data. Tensors of one kind, such as logits or
//! gradients, end such runs at much the same size, however small they start. So a tensor gets the integer bits that its
//! kind grows to, as far as its width can spare them.

use crate::{
    config::Config,
    engine::{ELASTIC_BITS, Usage, frozen_format},
    graph::{Class, Purpose, Role, Tensor},
    numerics::Format,
};

/// The share of its values that a tensor of fewer than [`ELASTIC_BITS`] may saturate. A narrow format gains more
/// from a finer unit than it loses by saturating so few.
const RARE_SHARE: f64 = 1e-3;
/// In a row of more logits than this, the few large ones would all count as rare.
const LONG_ROW: usize = 256;
/// Such logits may saturate only as often, for each row, as those of a row of this length.
const SHORT_ROW: f64 = 32.0;
/// The input of a softmax uses only this much of its range. Attention pulls back the scores above it.
const SOFTMAX_RANGE_USED: f64 = 0.75;

/// The two widths at which [`Growth`] is given. Between them it is interpolated. Narrower formats get no room.
const NARROW_BITS: u32 = 8;
const WIDE_BITS: u32 = 16;

/// What the points must leave room for.
#[derive(Clone, Copy, Debug)]
pub enum Room {
    /// Other text, for a model that no longer learns.
    Reading { is_pretrained: bool },
    /// Other data and more steps than were rehearsed.
    Growth,
    /// The bits that `numerics.headroom` states.
    Stated(u32),
}

/// The integer bits for `tensor`, whose format has `bits` bits in all.
pub fn integer_bits(config: &Config, tensor: &Tensor, bits: u32, usage: &Usage, room: Room) -> i32 {
    if tensor.role == Role::Frozen {
        return frozen_format(usage.peak, bits).integer();
    }
    let needed = needed_bits(tensor, bits, usage);
    let spare = match room {
        Room::Reading { is_pretrained } => spare_for_reading(tensor, bits, is_pretrained),
        Room::Growth => Growth::of(config, tensor, bits).spare_above(needed),
        Room::Stated(spare) => spare as i32,
    };
    (needed + spare).clamp(fewest_bits(tensor), bits as i32 + Format::MAX_OVERHANG)
}

/// The integer bits that hold what the rehearsal saw of `tensor`.
fn needed_bits(tensor: &Tensor, bits: u32, usage: &Usage) -> i32 {
    let is_logits = tensor.purpose == Purpose::Logits;
    let class = tensor.keyed_class();
    let may_saturate = match class {
        Class::Activations if is_logits && tensor.columns.end > LONG_ROW => {
            RARE_SHARE * SHORT_ROW / tensor.columns.end as f64
        }
        // The largest value in each row of this gradient is that of the target, which must not be clipped.
        Class::Gradients if is_logits => 0.0,
        Class::MasterWeights | Class::Weights | Class::Activations | Class::Gradients => RARE_SHARE,
        Class::WeightGradients | Class::Momentum | Class::Variance => 0.0,
    };
    let bounds = usage.periods.iter().map(|period| period.bound_of_all_but(may_saturate));
    let bound = bounds.fold(0.0, f64::max);
    let size = if bits < ELASTIC_BITS && bound > 0.0 { bound.min(usage.peak) } else { usage.peak };
    let feeds_softmax = class == Class::Activations && (is_logits || tensor.role == Role::Scores);
    Format::integer_bits_above(if feeds_softmax { size / SOFTMAX_RANGE_USED } else { size })
}

fn fewest_bits(tensor: &Tensor) -> i32 {
    match tensor.keyed_class() {
        // A finer unit than this gains nothing in the forward pass.
        Class::MasterWeights | Class::Weights | Class::Activations => -1,
        // The logits' gradient reaches 1, which needs a bit besides the sign.
        Class::Gradients if tensor.purpose == Purpose::Logits => 2,
        _ => -Format::MAX_OVERHANG,
    }
}

/// The spare bits for a model that is only scored or sampled. Its rehearsal runs on random tokens, and real text gives
/// somewhat larger values.
fn spare_for_reading(tensor: &Tensor, bits: u32, is_pretrained: bool) -> i32 {
    match bits {
        ..10 => 0,
        10..WIDE_BITS => 1,
        // A norm expects three spare bits in an activation that is this wide.
        21.. if tensor.keyed_class() == Class::Activations => 3,
        _ if is_pretrained => 3,
        _ => 1,
    }
}

/// How much room a kind of tensor gets at one width.
#[derive(Clone, Copy)]
struct Growth {
    /// The integer bits that suit the kind in long runs on text and on arithmetic.
    grown: i32,
    /// The spare bits that a tensor gets even if it is already that large.
    least_spare: i32,
    /// The most spare bits that it gets, so that a small tensor keeps enough precision.
    most_spare: i32,
}

impl Growth {
    const NONE: Self = Self::new(0, 0, 0);

    const fn new(grown: i32, least_spare: i32, most_spare: i32) -> Self {
        Self { grown, least_spare, most_spare }
    }

    fn of(config: &Config, tensor: &Tensor, bits: u32) -> Self {
        if bits < NARROW_BITS {
            return Self::NONE;
        }
        let [narrow, wide] = Self::at_both_widths(config, tensor, bits as i32);
        let wider_by = (bits.min(WIDE_BITS) - NARROW_BITS) as i32;
        let between =
            |narrow: i32, wide: i32| narrow + (wide - narrow) * wider_by / (WIDE_BITS - NARROW_BITS) as i32;
        Self {
            grown: between(narrow.grown, wide.grown),
            least_spare: between(narrow.least_spare, wide.least_spare),
            most_spare: between(narrow.most_spare, wide.most_spare),
        }
    }

    /// The growth at [`NARROW_BITS`] and at [`WIDE_BITS`] or more.
    fn at_both_widths(config: &Config, tensor: &Tensor, bits: i32) -> [Self; 2] {
        /// A softmax depends on the differences of its inputs, so their unit need not follow their size.
        const UNLIMITED: i32 = 32;
        let new = Self::new;
        match (tensor.keyed_class(), tensor.purpose) {
            (Class::MasterWeights | Class::Weights, Purpose::Vocabulary) => [new(3, 0, 2), new(4, 2, 8)],
            (Class::MasterWeights | Class::Weights, _) => [new(2, 0, 2), new(4, 2, 10)],
            // A norm before the head keeps the logits smaller. Logits that saturate make a run diverge.
            (Class::Activations, Purpose::Logits) if config.model.final_norm => {
                [new(6, 0, 2), new(9, 3, UNLIMITED)]
            }
            (Class::Activations, Purpose::Logits) => [new(7, 0, 3), new(9, 3, UNLIMITED)],
            (Class::Activations, _) if tensor.role == Role::Scores => [new(6, 0, 8), new(9, 3, UNLIMITED)],
            (Class::Activations, Purpose::Residual) => [new(5, 0, 2), new(8, 3, 8)],
            (Class::Activations, _) => [new(4, 0, 2), new(7, 3, 8)],
            // A probability less its label is never above 1.
            (Class::Gradients, Purpose::Logits) => [Self::NONE; 2],
            // A gradient that saturates is merely clipped, while a coarse unit adds noise to every update.
            (Class::Gradients, _) => [new(1, 0, 4), new(5, 3, 11)],
            // The optimizer's tensors are wider than a multiplier's inputs, and may give up half of their bits.
            (Class::WeightGradients, _) => [new(11, 3, bits / 2); 2],
            (Class::Momentum, _) => [new(13, 3, bits / 2); 2],
            // The variance is a squared gradient, so it grows by twice as many bits.
            (Class::Variance, _) => [new(20, 6, bits * 5 / 8); 2],
        }
    }

    fn spare_above(self, needed: i32) -> i32 {
        (self.grown - needed).min(self.most_spare).max(self.least_spare)
    }
}
