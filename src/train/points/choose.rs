//! From how large each tensor got to its binary point.

use std::collections::BTreeMap;

use anyhow::Result;

use crate::{
    compiler::too_fine,
    config::{Class, Config, Hardware},
    engine::{ELASTIC_BITS, Usage, frozen_format},
    graph::{Graph, Purpose, Role, Tensor},
    machine,
    numerics::Format,
};

/// Formats by the name of their tensor.
pub type Points = BTreeMap<String, Format>;

/// A point for each tensor that `is_wanted`. `is_whole` says that `usage` covers the whole run.
pub fn choose(
    config: &Config,
    usage: &BTreeMap<String, Usage>,
    is_whole: bool,
    is_wanted: impl Fn(&Tensor) -> bool,
) -> Result<Points> {
    let graph = Graph::new(config)?;
    let wanted = graph.tensors.iter().filter(|tensor| tensor.kind.is_some() && is_wanted(tensor));
    let point = |tensor: &Tensor| {
        let current = config.numerics.format_of(&tensor.name, tensor.keyed_class());
        let usage = usage.get(&tensor.name).filter(|usage| usage.peak > 0.0);
        let integer =
            usage.map_or(current.integer(), |usage| integer_bits(tensor, current.bits, usage, is_whole));
        (tensor.name.clone(), Format::q(integer, current.bits as i32 - integer))
    };
    within_reach(config, wanted.map(point).collect())
}

fn integer_bits(tensor: &Tensor, bits: u32, usage: &Usage, is_whole: bool) -> i32 {
    /// The share of its values that a narrow tensor may saturate.
    const RARE: f64 = 1e-3;
    const LONG_ROW: usize = 256;
    const SHORT_ROW: f64 = 32.0;
    if tensor.role == Role::Frozen {
        return frozen_format(usage.peak, bits).integer();
    }
    let class = tensor.keyed_class();
    let (given_up, least) = match class {
        // The few logits of a long row that matter must not all count as rare.
        Class::Activations if tensor.purpose == Purpose::Logits && tensor.columns.end > LONG_ROW => {
            (RARE * SHORT_ROW / tensor.columns.end as f64, -1)
        }
        Class::MasterWeights | Class::Weights | Class::Activations => (RARE, -1),
        // A row of this holds the whole weight of its target.
        Class::Gradients if tensor.purpose == Purpose::Logits => (0.0, 2),
        Class::Gradients => (RARE, -Format::MAX_OVERHANG),
        Class::WeightGradients | Class::Momentum | Class::Variance => (0.0, -Format::MAX_OVERHANG),
    };
    // A narrow format gains more from a finer unit than it loses by saturating a few values.
    let sampled = usage.periods.iter().map(|period| period.bound_of_all_but(given_up)).fold(0.0, f64::max);
    let level = if bits < ELASTIC_BITS && sampled > 0.0 { sampled.min(usage.peak) } else { usage.peak };
    // A softmax's input keeps the top quarter of its range free: attention pulls back what lies there.
    let feeds_softmax =
        class == Class::Activations && (tensor.role == Role::Scores || tensor.purpose == Purpose::Logits);
    let level = if feeds_softmax { level * (4.0 / 3.0) } else { level };
    let spare = match bits {
        ..10 => 0,
        10..ELASTIC_BITS => 1,
        // A norm counts on this room in an activation that is wide for its outliers.
        21.. if class == Class::Activations && is_whole => 3,
        _ if is_whole => 1,
        // An adapter starts from zero, and its gradients grow with it.
        _ if tensor.purpose == Purpose::Adapter => {
            if class == Class::Variance {
                10
            } else {
                5
            }
        }
        _ => 3,
    };
    (Format::integer_bits_above(level) + spare).clamp(least, bits as i32 + Format::MAX_OVERHANG)
}

/// Coarsens each result whose point lies further below its operands' than a chip can shift.
fn within_reach(config: &Config, mut points: Points) -> Result<Points> {
    // The narrowest chip for these widths has the shortest reach.
    let chip = machine::describe_for(
        &Config { hardware: Hardware::default(), ..config.clone() },
        Graph::new(config)?.needs(),
    )?;
    loop {
        let config = Config { numerics: config.numerics.with_points(points.clone()), ..config.clone() };
        let mut has_changed = false;
        for name in too_fine(&config, &Graph::new(&config)?, &chip) {
            if let Some(format) =
                points.get_mut(&name).filter(|format| format.fraction > -Format::MAX_OVERHANG)
            {
                (format.fraction, has_changed) = (format.fraction - 1, true);
            }
        }
        if !has_changed {
            return Ok(points);
        }
    }
}
