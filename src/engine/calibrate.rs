//! Proposes a binary point for each kind of tensor, from a short run of the float engine.

use std::collections::BTreeMap;

use anyhow::Result;

use super::{Engine, Float, Magnitudes, initial_tensors};
use crate::{
    config::{Config, DataFormat, Train},
    data::{Dataset, Example},
    error::refuse,
    graph::{Graph, Role, Tensor, useful_multiply_adds},
    numerics::{Format, Rounding},
};

/// A format of this many bits or more has one to spare, for values that a short run does not show.
const ROOMY_BITS: u32 = 12;

/// A narrower one gains more from a finer unit than it loses by saturating this share of its values.
const GIVEN_UP: f64 = 1e-4;

pub struct Proposal {
    /// Its key in `[numerics.tensors]`.
    pub kind: String,
    pub peak: f64,
    pub current: Format,
    pub proposed: Format,
}

/// The length of a run that takes seconds, or for a large model the least that says anything.
pub fn calibration_steps(config: &Config) -> u64 {
    const MULTIPLY_ADDS: u64 = 10_000_000_000;
    let tokens = config.model.context.div_ceil(if config.data.format == DataFormat::Lines { 2 } else { 1 });
    let each = useful_multiply_adds(&config.model, tokens) * config.train.batch as u64;
    (MULTIPLY_ADDS / each).clamp(100, 10_000).min(config.train.steps).max(1)
}

/// What no binary point can make up for.
pub fn calibration_advice(config: &Config) -> Option<&'static str> {
    let numerics = &config.numerics;
    let is_lossy = numerics.gradients.bits < ROOMY_BITS && numerics.gradient_rounding == Rounding::Nearest;
    is_lossy.then_some(
        "gradients this narrow vanish when rounded to nearest, and training tends to diverge: \
         set numerics.gradient_rounding = \"stochastic\"",
    )
}

/// Runs the first `steps` steps, calling `on_step` after each. Every format keeps its width.
pub fn calibrate(
    config: &Config,
    dataset: &Dataset,
    steps: u64,
    on_step: impl Fn(),
) -> Result<Vec<Proposal>> {
    let graph = Graph::new(config)?;
    // The largest values come at the full rate, so the run must get there.
    let warmup_steps = config.train.warmup_steps.min(steps / 2);
    let train = Train { warmup_steps, steps: config.train.steps.max(steps), ..config.train.clone() };
    let mut engine = Float::new(&graph, &train);
    engine.load(&initial_tensors(&graph, &train))?;
    engine.track_ranges();
    let mut batch = vec![Example::default(); train.batch];
    for step in 0..steps {
        dataset.fill_batch(train.seed, step, &mut batch);
        if !engine.step(step, &batch)?.is_finite() {
            refuse!(
                "the float run diverged at step {step}, so no format can help: lower train.learning_rate"
            );
        }
        on_step();
    }

    let mut kinds = BTreeMap::<&str, (&Tensor, Magnitudes)>::new();
    for (tensor, magnitudes) in graph.tensors.iter().zip(engine.magnitudes()) {
        if let Some(kind) = &tensor.kind {
            kinds.entry(kind).or_insert((tensor, Magnitudes::default())).1.merge(magnitudes);
        }
    }
    let proposals = kinds.into_iter().map(|(kind, (tensor, magnitudes))| {
        let is_weight = matches!(tensor.role, Role::Parameter(_));
        // A weight's key gives its format as multiplied.
        let set = config.numerics.tensors.get(kind).copied();
        let current = set.unwrap_or(if is_weight { config.numerics.weights } else { tensor.format });
        let proposed = propose(current, is_weight, &magnitudes);
        Proposal { kind: kind.into(), peak: magnitudes.peak(), current, proposed }
    });
    Ok(proposals.collect())
}

fn propose(current: Format, is_weight: bool, magnitudes: &Magnitudes) -> Format {
    // A tensor of zeros, such as the gradient of a norm of one feature, holds at most rounding error.
    const NEGLIGIBLE: f64 = 1e-9;
    if magnitudes.peak() < NEGLIGIBLE {
        return current;
    }
    let octave = match (current.bits >= ROOMY_BITS, is_weight) {
        // Weights keep growing long after a short run ends.
        (true, true) => magnitudes.octave_above_all_but(0.0).max(0) + 2,
        (false, true) => magnitudes.octave_above_all_but(0.0).max(-1),
        (true, false) => magnitudes.octave_above_all_but(0.0) + 1,
        (false, false) => magnitudes.octave_above_all_but(GIVEN_UP),
    };
    let integer = (octave + 1).clamp(-Format::MAX_OVERHANG, current.bits as i32 + Format::MAX_OVERHANG);
    Format::q(integer, current.bits as i32 - integer)
}
