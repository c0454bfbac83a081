//! The golden engine, which trains in fixed point, on wide formats whose binary *points* follow the sizes of their
//! tensors.
//!
//! No chip runs this. It learns as float does, at nearly the golden engine's speed and with the same bits on every
//! computer, and it notes how large each tensor gets.
//!
//! A tensor's *peak* is its largest magnitude, and its *level* is a slowly decaying maximum of its recent peaks.
//! Between training steps, a *review* compares each level with its tensor's format, and moves the points if one no
//! longer fits. A *unit* is the value of a fixed-point format's last bit.

use std::collections::BTreeMap;

use anyhow::Result;

use super::{Engine, Golden, Magnitudes, Tensors};
use crate::{
    config::{Config, Numerics, Precision},
    data::Example,
    graph::{Class, Graph, Role, Tensor, source_of},
    numerics::{Format, Rounding},
};

/// The narrowest operands that stand in for float.
pub const ELASTIC_BITS: u32 = 16;
/// A run is cut into this many periods, each with a histogram of its own, since tensors grow as the run goes on.
pub const PERIODS: usize = 4;
/// Histograms are slow to make, so at most about this many steps of a run add to them, and at most one in eight.
const SAMPLED_STEPS: u64 = 512;
const FEWEST_STEPS_BETWEEN_SAMPLES: u64 = 8;
const MOST_STEPS_BETWEEN_REVIEWS: u64 = 256;
/// What a review keeps of a tensor's earlier level, so that one step with small values does not move its point.
const LEVEL_KEPT: f64 = 0.875;
/// A tensor whose peak is this share of its format's limit has saturated.
const SATURATED_SHARE: f64 = 0.99;
/// The true size of such a tensor is unknown, and is taken to be this many times its peak.
const SATURATED_GROWTH: f64 = 8.0;

/// How large a tensor got.
#[derive(Clone, Debug, Default)]
pub struct Usage {
    pub peak: f64,
    /// Histograms from a sample of the steps. They are empty after a [`Fidelity::Rough`] run.
    pub periods: [Magnitudes; PERIODS],
}

/// How closely the points follow their tensors. Moving them means planning the whole step again, which is slow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fidelity {
    /// Closely enough to learn as float does.
    Faithful,
    /// Only enough to measure each tensor's peak.
    Rough,
}

impl Fidelity {
    /// The most surplus integer bits that the format of `tensor` may have before the points move.
    fn slack(self, tensor: &Tensor) -> i32 {
        /// With this much of a format's width in use, a tensor's peak is still a few units.
        const BITS_TO_MEASURE_A_PEAK: i32 = 5;
        match (self, tensor.keyed_class()) {
            (Self::Faithful, _) => 2,
            // A gradient that is below its unit rounds to one unit now and then, which is a safe bound on its peak.
            (Self::Rough, Class::Gradients) => i32::MAX,
            (Self::Rough, _) => tensor.format().bits as i32 - BITS_TO_MEASURE_A_PEAK,
        }
    }

    /// The steps until the next review, after `done` steps. Tensors change fastest at the start of a run.
    fn steps_between_reviews(self, done: u64) -> u64 {
        let steps = if self == Self::Faithful { done / 8 } else { done };
        steps.clamp(1, MOST_STEPS_BETWEEN_REVIEWS)
    }
}

pub struct Elastic {
    /// The run's config, with the wide formats and their present points.
    config: Config,
    fidelity: Fidelity,
    golden: Golden,
    first_step: u64,
    next_review: u64,
    /// Each tensor's level, which is its recent peak. This and `usage` cover the tensors that have their own format.
    levels: BTreeMap<String, f64>,
    usage: BTreeMap<String, Usage>,
}

impl Elastic {
    /// Starts from `tensors`, with points that hold step `first_step`, whose examples are `batch`.
    pub fn new(
        config: &Config,
        fidelity: Fidelity,
        tensors: &Tensors,
        first_step: u64,
        batch: &[Example],
    ) -> Result<Self> {
        /// The first step is tried until no point moves. A tensor that saturates hides the size of those that are
        /// computed from it, so that can take many tries.
        const MOST_TRIES: usize = 24;
        let mut config = Config { numerics: widened(&config.numerics), ..config.clone() };

        // A frozen weight's point is known at once, so that weight is loaded only once.
        let frozen_names = config.frozen_names();
        let (frozen, learning): (Tensors, Tensors) =
            tensors.clone().into_iter().partition(|(name, _)| frozen_names.contains(name));
        let mut frozen_usage = BTreeMap::new();
        for (name, values) in frozen {
            let peak = values.peak();
            config.numerics.tensors.insert(name.clone(), frozen_format(peak, config.numerics.weights.bits));
            frozen_usage.insert(name, Usage { peak, ..Usage::default() });
        }

        let mut golden = Golden::new(&Graph::new(&config)?, &config.train);
        golden.load(tensors)?;
        let mut elastic = Self {
            config,
            fidelity,
            golden,
            first_step,
            next_review: first_step + 1,
            levels: BTreeMap::new(),
            usage: BTreeMap::new(),
        };
        for _ in 0..MOST_TRIES {
            elastic.load(&learning)?;
            elastic.golden.step(first_step, batch)?;
            elastic.levels.clear();
            if !elastic.review()? {
                break;
            }
        }
        // The tries are forgotten, and the run starts from the weights that it was given.
        elastic.usage = frozen_usage;
        elastic.load(&learning)?;
        Ok(elastic)
    }

    /// How large each tensor got, by its name.
    pub fn into_usage(mut self) -> Result<BTreeMap<String, Usage>> {
        self.review()?;
        Ok(self.usage)
    }

    /// Notes the peaks since the last review. If any point is far from its tensor's level, moves all the points
    /// and gives true.
    fn review(&mut self) -> Result<bool> {
        // A weight and its multiplied copy count as one tensor.
        let mut peaks = BTreeMap::<String, f64>::new();
        for (name, range) in self.golden.ranges() {
            let peak = peaks.entry(source_of(&name).into()).or_default();
            *peak = peak.max(range);
        }
        let mut points = Vec::new();
        let mut must_move = false;
        let has_moving_point = |tensor: &&Tensor| tensor.kind.is_some() && tensor.role != Role::Frozen;
        for tensor in self.golden.graph().tensors.iter().filter(has_moving_point) {
            let name = &tensor.name;
            let peak = peaks[name];
            let usage = self.usage.entry(name.clone()).or_default();
            usage.peak = usage.peak.max(peak);
            let has_saturated = peak >= SATURATED_SHARE * tensor.format().limit();
            let level = self.levels.entry(name.clone()).or_default();
            *level = (LEVEL_KEPT * *level).max(if has_saturated { SATURATED_GROWTH * peak } else { peak });

            let integer = integer_bits(tensor, *level);
            let excess = tensor.format().integer() - integer;
            must_move |= !(-1..=self.fidelity.slack(tensor)).contains(&excess);
            let bits = self.config.numerics.precision(tensor.keyed_class()).bits;
            points.push((name.clone(), Format::q(integer, bits as i32 - integer)));
        }
        if must_move {
            let tensors = self.golden.read()?;
            self.config.numerics.tensors.extend(points);
            self.golden.move_points(Graph::new(&self.config)?);
            self.golden.load(&tensors)?;
        }
        self.golden.track_ranges();
        Ok(must_move)
    }
}

/// How far outside its bits the point of a wide format may lie, above a very large tensor.
const MOST_OVERHANG: i32 = 8;

/// The finest format for a weight that will never be larger than `peak`.
pub fn frozen_format(peak: f64, bits: u32) -> Format {
    let finest = Format::q(-1, bits as i32 + 1);
    let coarsest = Format::q(bits as i32 + MOST_OVERHANG, -MOST_OVERHANG);
    Format::holding(peak.clamp(finest.limit() / 2.0, coarsest.limit() / 2.0), bits)
}

/// Operands of at least [`ELASTIC_BITS`], and master weights that are wide enough to lose no update.
fn widened(numerics: &Numerics) -> Numerics {
    const EXTRA_MASTER_BITS: u32 = 6;
    let operand = Precision::width(numerics.operand_bits().max(ELASTIC_BITS));
    let wide = Numerics {
        master_weights: Precision::width(operand.bits + EXTRA_MASTER_BITS),
        weights: Precision::width(numerics.weights.bits.max(ELASTIC_BITS)),
        activations: operand,
        gradients: operand,
        gradient_rounding: Rounding::Stochastic,
        ..Numerics::default()
    };
    wide.with_points([])
}

/// Enough integer bits for a tensor at `level` to grow severalfold before the next review.
fn integer_bits(tensor: &Tensor, level: f64) -> i32 {
    if level == 0.0 {
        return tensor.format().integer();
    }
    // A weight's gradient jumps further from step to step than an activation does, and its square further still.
    let (spare, fewest) = match tensor.keyed_class() {
        Class::MasterWeights | Class::Weights => (2, 1),
        Class::Activations => (2, -1),
        Class::Gradients => (2, -Format::MAX_OVERHANG),
        Class::WeightGradients | Class::Momentum => (4, -Format::MAX_OVERHANG),
        Class::Variance => (5, -Format::MAX_OVERHANG),
    };
    (Format::integer_bits_above(level) + spare).clamp(fewest, tensor.format().bits as i32 + MOST_OVERHANG)
}

impl Engine for Elastic {
    fn graph(&self) -> &Graph {
        self.golden.graph()
    }

    fn load(&mut self, tensors: &Tensors) -> Result<()> {
        self.golden.track_ranges();
        self.golden.load(tensors)
    }

    fn read(&mut self) -> Result<Tensors> {
        self.golden.read()
    }

    fn step(&mut self, step: u64, examples: &[Example]) -> Result<f64> {
        let done = step - self.first_step;
        let total = self.config.train.steps - self.first_step;
        if step >= self.next_review {
            self.review()?;
            self.next_review = step + self.fidelity.steps_between_reviews(done);
        }
        let steps_between_samples = (total / SAMPLED_STEPS).max(FEWEST_STEPS_BETWEEN_SAMPLES);
        if self.fidelity == Fidelity::Rough || !done.is_multiple_of(steps_between_samples) {
            return self.golden.step(step, examples);
        }
        let (loss, magnitudes) = self.golden.sampled_step(step, examples)?;
        let period = (done * PERIODS as u64 / total) as usize;
        for (tensor, magnitudes) in self.golden.graph().tensors.iter().zip(&magnitudes) {
            self.usage.entry(source_of(&tensor.name).into()).or_default().periods[period].merge(magnitudes);
        }
        Ok(loss)
    }

    fn forward(&mut self, example: &Example) -> Result<Vec<f64>> {
        self.golden.forward(example)
    }
}
