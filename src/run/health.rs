//! Warnings about a run, each with the setting to change.

use std::collections::BTreeMap;

use crate::{
    config::Config,
    engine::{Saturations, Tensors},
    graph::{Graph, Role, Tensor},
    numerics::Format,
};

/// The share of a tensor's results that may saturate before it is worth a warning.
const HEAVY_SATURATION: f64 = 0.005;
const MOST_TENSORS_NAMED: usize = 3;

/// How much a run has done.
#[derive(Clone, Copy, Debug, Default)]
pub struct Work {
    pub steps: u64,
    pub examples: u64,
    pub tokens: u64,
    pub multiply_adds: u64,
}

/// A warning for each of the kinds of tensor that saturated most.
pub fn saturation_warnings(graph: &Graph, saturations: &Saturations, work: Work) -> Vec<String> {
    let mut worst_of_kind: BTreeMap<&str, (f64, &Tensor)> = BTreeMap::new();
    for tensor in &graph.tensors {
        let Some(&count) = saturations.by_tensor.get(&tensor.name) else { continue };
        let share = (count as f64 / results(tensor, work)).min(1.0);
        let worst =
            worst_of_kind.entry(tensor.kind.as_deref().unwrap_or(tensor.setting)).or_insert((share, tensor));
        if share > worst.0 {
            *worst = (share, tensor);
        }
    }
    let mut heavy: Vec<_> =
        worst_of_kind.into_values().filter(|(share, _)| *share > HEAVY_SATURATION).collect();
    heavy.sort_by(|a, b| b.0.total_cmp(&a.0));
    let warning = |&(share, tensor): &(f64, &Tensor)| {
        let Tensor { name, format, setting, .. } = tensor;
        let mut fix = format!("Give numerics.{setting} more integer bits");
        if matches!(tensor.role, Role::Parameter(_)) {
            fix += ", and numerics.weights likewise, or lower train.learning_rate";
        } else if let Some(kind) = &tensor.kind {
            fix += &format!(
                ", or set numerics.tensors.{kind}={}",
                Format { fraction: format.fraction - 1, ..*format }
            );
        }
        format!("{name} saturated {format} in about {:.1}% of its results. {fix}", 100.0 * share)
    };
    heavy.iter().take(MOST_TENSORS_NAMED).map(warning).collect()
}

/// About how many elements of `tensor` were written.
fn results(tensor: &Tensor, work: Work) -> f64 {
    let length = work.tokens as f64 / work.examples as f64;
    let [rows, columns] =
        [tensor.rows, tensor.columns].map(|span| if span.per_token { length } else { span.end as f64 });
    rows * columns * work.examples as f64
}

/// A notice if loading `tensors` into the graph's formats would clip weights.
pub fn clipping_notice(graph: &Graph, tensors: &Tensors) -> Option<String> {
    let clipped = weights(graph, tensors).map(|(tensor, values)| {
        let is_clipped =
            |&&value: &&f64| (tensor.value(tensor.quantize(value)) - value).abs() > tensor.format.unit();
        (values.iter().filter(is_clipped).count(), tensor)
    });
    let clipped: Vec<_> = clipped.filter(|&(count, _)| count > 0).collect();
    let (_, Tensor { name, format, setting, .. }) = clipped.iter().max_by_key(|(count, _)| count)?;
    let count: usize = clipped.iter().map(|(count, _)| count).sum();
    Some(format!(
        "fixed point clips {count} of the checkpoint's weights, most of them in {name} ({format}). \
         Give numerics.{setting} more integer bits, and numerics.weights likewise"
    ))
}

/// Whether the weights have changed by more than a fifth of their size.
pub fn have_moved(graph: &Graph, before: &Tensors, after: &Tensors) -> bool {
    let (mut size, mut change) = (0.0, 0.0);
    for ((tensor, before), (_, after)) in weights(graph, before).zip(weights(graph, after)) {
        for (before, after) in before.iter().zip(after) {
            size += (before - tensor.zero).powi(2);
            change += (after - before).powi(2);
        }
    }
    change.sqrt() > size.sqrt() / 5.0
}

fn weights<'a>(graph: &'a Graph, tensors: &'a Tensors) -> impl Iterator<Item = (&'a Tensor, &'a Vec<f64>)> {
    let parameters = graph.tensors.iter().filter(|tensor| matches!(tensor.role, Role::Parameter(_)));
    parameters.filter_map(|tensor| Some((tensor, tensors.get(&tensor.name)?)))
}

/// Why a model scores worse than guessing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trouble {
    Stalled,
    Overfitted,
    Diverged,
}

impl Trouble {
    /// Whether `loss`, after `steps` steps, is clearly worse than guessing, or is no number.
    pub fn shows_in(config: &Config, steps: u64, loss: f64) -> bool {
        // Random weights score somewhat worse than guessing, and take a while to improve.
        let allowance = if steps < 100 { 2.0 } else { 1.0 };
        loss.is_nan() || loss > allowance * guessing(config)
    }

    /// The cause of a `loss` in which trouble shows.
    pub fn of(config: &Config, loss: f64, training_loss: f64, weights_have_moved: bool) -> Self {
        if !loss.is_finite() {
            Self::Diverged
        } else if !weights_have_moved {
            Self::Stalled
        } else if training_loss < guessing(config) {
            Self::Overfitted
        } else {
            Self::Diverged
        }
    }

    pub fn warning(self, config: &Config, saturations: &Saturations, loss: f64) -> String {
        let (guessing, rate) = (guessing(config), config.train.learning_rate);
        match self {
            Self::Stalled => format!(
                "the model has not learnt: the loss is {loss:.3}, worse than guessing ({guessing:.3}), and the \
                 weights have hardly moved. Raise train.learning_rate ({rate}) or train.steps"
            ),
            Self::Overfitted => format!(
                "the training loss fell, but the held-out loss is worse than guessing ({guessing:.3}): the model \
                 has probably learnt its examples by heart. Give it more data, or lower train.steps"
            ),
            Self::Diverged => {
                let worst = saturations.by_tensor.iter().max_by_key(|(_, count)| **count);
                let worst = worst.map(|(name, _)| format!(", and {name} saturated most")).unwrap_or_default();
                format!(
                    "training diverged: the loss is {loss:.3}, worse than guessing ({guessing:.3}){worst}. Lower \
                     train.learning_rate ({rate}); if --engine float learns, widen [numerics] or run \
                     `tapegrad calibrate`"
                )
            }
        }
    }
}

/// The loss of giving every token the same chance.
fn guessing(config: &Config) -> f64 {
    config.model.vocab.map_or(f64::INFINITY, |vocab| (vocab as f64).ln())
}
