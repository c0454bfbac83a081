//! Warnings about a run, each with the setting to change.

use std::collections::BTreeMap;

use crate::{
    config::Config,
    engine::Saturations,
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

/// A warning if `loss`, after `steps` steps, shows that training has failed.
pub fn divergence_warning(
    config: &Config,
    saturations: &Saturations,
    steps: u64,
    loss: f64,
) -> Option<String> {
    let guessing = worse_than_guessing(config, steps, loss)?;
    let worst = saturations.by_tensor.iter().max_by_key(|(_, count)| **count);
    let worst = worst.map(|(name, _)| format!(", and {name} saturated most")).unwrap_or_default();
    Some(format!(
        "training diverged: the loss is {loss:.3}, worse than guessing ({guessing:.3}){worst}. Lower \
         train.learning_rate ({}); if --engine float learns, widen [numerics] or run `tapegrad calibrate`",
        config.train.learning_rate
    ))
}

/// A warning if a run that learnt its training examples fails on the held-out ones.
pub fn overfitting_warning(config: &Config, steps: u64, heldout_loss: f64) -> Option<String> {
    let guessing = worse_than_guessing(config, steps, heldout_loss)?;
    Some(format!(
        "the training loss fell, but the held-out loss is worse than guessing ({guessing:.3}): the model has \
         probably learnt its examples by heart. Give it more data, or lower train.steps"
    ))
}

/// The loss of uniform guessing, if `loss` is clearly worse or is no number.
fn worse_than_guessing(config: &Config, steps: u64, loss: f64) -> Option<f64> {
    let guessing = (config.model.vocab? as f64).ln();
    // Random weights score somewhat worse than guessing, and take a while to improve.
    let allowance = if steps < 100 { guessing } else { 0.0 };
    (loss.is_nan() || loss > guessing + allowance).then_some(guessing)
}
