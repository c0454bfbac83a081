//! The golden engine on wide formats whose binary points follow their tensors.
//!
//! No chip runs this. It learns as float does, at nearly the golden engine's speed and with the same bits on
//! every machine, and it notes how large each tensor gets.

use std::collections::BTreeMap;

use anyhow::Result;

use super::{Engine, Golden, Magnitudes, Tensors};
use crate::{
    config::{Class, Config, Numerics, Precision},
    data::Example,
    graph::{Graph, Role, Tensor, source_of},
    numerics::{Format, Rounding},
};

/// The narrowest operands that stand in for float.
pub const ELASTIC_BITS: u32 = 16;
/// A run's magnitudes are kept apart for this many parts of it, since they change as it goes.
pub const PERIODS: usize = 4;
const SAMPLED_STEPS: u64 = 512;
const MOST_STEPS_BETWEEN_REVIEWS: u64 = 256;
/// What a review keeps of a tensor's earlier level, so that one quiet step does not move its point.
const LEVEL_KEPT: f64 = 0.875;

/// How large a tensor got.
#[derive(Clone, Debug, Default)]
pub struct Usage {
    pub peak: f64,
    /// From a sample of the steps.
    pub periods: [Magnitudes; PERIODS],
}

pub struct Elastic {
    config: Config,
    golden: Golden,
    first_step: u64,
    next_review: u64,
    /// The recent peak of each tensor that has a format of its own.
    levels: BTreeMap<String, f64>,
    usage: BTreeMap<String, Usage>,
}

impl Elastic {
    /// Starts from `tensors`, with points that hold step `first_step`, whose examples are `batch`.
    pub fn new(config: &Config, tensors: &Tensors, first_step: u64, batch: &[Example]) -> Result<Self> {
        /// Each try moves a point by several bits, and mends what the try before it let through.
        const MOST_TRIES: usize = 24;
        let mut config = Config { numerics: widened(&config.numerics), ..config.clone() };
        // A frozen weight's point is known at once, so it is loaded only once.
        let frozen = config.frozen_names();
        let (fixed, moving): (Tensors, Tensors) =
            tensors.clone().into_iter().partition(|(name, _)| frozen.contains(name));
        let peaks = Vec::from_iter(fixed.iter().map(|(name, values)| (name.clone(), values.peak())));
        let bits = config.numerics.weights.bits;
        config
            .numerics
            .tensors
            .extend(peaks.iter().map(|(name, peak)| (name.clone(), frozen_format(*peak, bits))));
        let mut golden = Golden::new(&Graph::new(&config)?, &config.train);
        golden.load(tensors)?;
        let (levels, usage) = Default::default();
        let mut elastic = Self { config, golden, first_step, next_review: first_step + 1, levels, usage };
        for _ in 0..MOST_TRIES {
            elastic.load(&moving)?;
            elastic.golden.step(first_step, batch)?;
            elastic.levels.clear();
            if !elastic.review()? {
                break;
            }
        }
        elastic.usage =
            peaks.into_iter().map(|(name, peak)| (name, Usage { peak, ..Usage::default() })).collect();
        elastic.load(&moving)?;
        Ok(elastic)
    }

    /// By the name of each tensor that has a format of its own.
    pub fn into_usage(mut self) -> Result<BTreeMap<String, Usage>> {
        self.review()?;
        Ok(self.usage)
    }

    /// Notes the peaks since the last review. Moves the points, and says so, if any is far from its level.
    fn review(&mut self) -> Result<bool> {
        let mut peaks = BTreeMap::<String, f64>::new();
        for (name, range) in self.golden.ranges() {
            let peak = peaks.entry(source_of(&name).into()).or_default();
            *peak = peak.max(range);
        }
        let (mut points, mut is_due) = (Vec::new(), false);
        for tensor in self
            .golden
            .graph()
            .tensors
            .iter()
            .filter(|tensor| tensor.kind.is_some() && tensor.role != Role::Frozen)
        {
            let (name, peak) = (&tensor.name, peaks[&tensor.name]);
            let usage = self.usage.entry(name.clone()).or_default();
            usage.peak = usage.peak.max(peak);
            let has_saturated = peak >= 0.99 * tensor.format.limit();
            let level = self.levels.entry(name.clone()).or_default();
            *level = (LEVEL_KEPT * *level).max(if has_saturated { 8.0 * peak } else { peak });

            let integer = integer_bits(tensor, *level);
            is_due |= !(-1..=2).contains(&(tensor.format.integer() - integer));
            let bits = self.config.numerics.precision(tensor.keyed_class()).bits;
            points.push((name.clone(), Format::q(integer, bits as i32 - integer)));
        }
        if is_due {
            let tensors = self.golden.read()?;
            self.config.numerics.tensors.extend(points);
            self.golden.move_points(&Graph::new(&self.config)?, &self.config.train);
            self.golden.load(&tensors)?;
        }
        self.golden.track_ranges();
        Ok(is_due)
    }
}

/// The finest format for a weight that will never be larger than `peak`.
pub fn frozen_format(peak: f64, bits: u32) -> Format {
    let (least, most) = (Format::q(-1, bits as i32 + 1), Format::q(bits as i32 + 8, -8));
    Format::holding(peak.clamp(least.limit() / 2.0, most.limit() / 2.0), bits)
}

/// Operands that are at least [`ELASTIC_BITS`] wide, with ample master weights and state.
fn widened(numerics: &Numerics) -> Numerics {
    let operand = Precision::width(numerics.operand_bits().max(ELASTIC_BITS));
    let wide = Numerics {
        master_weights: Precision::width(operand.bits + 6),
        weights: Precision::width(numerics.weights.bits.max(ELASTIC_BITS)),
        activations: operand,
        gradients: operand,
        weight_gradients: Precision::width(24),
        momentum: Precision::width(24),
        variance: Precision::width(32),
        gradient_rounding: Rounding::Stochastic,
        ..Numerics::default()
    };
    wide.with_points([])
}

/// Enough for `level` to grow severalfold before the next review.
fn integer_bits(tensor: &Tensor, level: f64) -> i32 {
    let (spare, least) = match tensor.keyed_class() {
        Class::MasterWeights | Class::Weights => (2, 1),
        Class::Activations => (2, -1),
        Class::Gradients => (2, -Format::MAX_OVERHANG),
        Class::WeightGradients | Class::Momentum => (4, -Format::MAX_OVERHANG),
        Class::Variance => (5, -Format::MAX_OVERHANG),
    };
    let most = tensor.format.bits as i32 + 8;
    if level == 0.0 {
        tensor.format.integer()
    } else {
        (Format::integer_bits_above(level) + spare).clamp(least, most)
    }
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
        let (done, all) = (step - self.first_step, self.config.train.steps - self.first_step);
        if step >= self.next_review {
            self.review()?;
            self.next_review = step + (done / 8).clamp(1, MOST_STEPS_BETWEEN_REVIEWS);
        }
        if done % (all / SAMPLED_STEPS).max(8) != 0 {
            return self.golden.step(step, examples);
        }
        let (loss, magnitudes) = self.golden.sampled_step(step, examples)?;
        let period = (done * PERIODS as u64 / all) as usize;
        for (tensor, magnitudes) in self.golden.graph().tensors.iter().zip(&magnitudes) {
            self.usage.entry(source_of(&tensor.name).into()).or_default().periods[period].merge(magnitudes);
        }
        Ok(loss)
    }

    fn logits(&mut self, tokens: &[u32]) -> Result<Vec<f64>> {
        self.golden.logits(tokens)
    }
}
