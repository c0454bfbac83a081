//! What a run did to its tensors: which saturated and when, and how far the weights moved.
//!
//! A tensor's results are the values written to it, and one saturates if it is clipped to the limit of its
//! format. Tensors of one kind are the same tensor in different layers and heads.

use std::collections::BTreeMap;

use super::Job;
use crate::{
    engine::{Saturations, Tensors},
    graph::{Graph, Role, Tensor},
    numerics::{Format, Values},
};

/// The share of a tensor's results that may saturate before it is worth a warning.
const HEAVY_SATURATION: f64 = 0.005;
/// Warnings about saturation name at most this many tensors.
const MOST_TENSORS_NAMED: usize = 3;

/// How much a run has done.
#[derive(Clone, Copy, Debug, Default)]
pub struct Work {
    pub steps: u64,
    pub examples: u64,
    pub tokens: u64,
    pub multiply_adds: u64,
}

impl Work {
    /// About how many elements of `tensor` were written.
    fn results(self, tensor: &Tensor) -> f64 {
        let length = self.tokens as f64 / self.examples as f64;
        let [rows, columns] =
            [tensor.rows, tensor.columns].map(|span| if span.per_token { length } else { span.end as f64 });
        rows * columns * self.examples as f64
    }
}

/// The tensors that saturated, each with the share of its results that did.
fn saturated<'a>(
    graph: &'a Graph,
    saturations: &'a Saturations,
    work: Work,
) -> impl Iterator<Item = (&'a Tensor, f64)> {
    graph.tensors.iter().filter_map(move |tensor| {
        Some((tensor, (*saturations.by_tensor.get(&tensor.name)? as f64 / work.results(tensor)).min(1.0)))
    })
}

/// When each tensor began to saturate.
#[derive(Default)]
pub struct Onsets {
    /// The step by which each tensor first saturated at all.
    pub first_steps: BTreeMap<String, u64>,
    /// The step by which each tensor first saturated in more than [`HEAVY_SATURATION`] of its results.
    heavy_steps: BTreeMap<String, u64>,
    /// The run's saturations and work at the last update.
    saturations: Saturations,
    work: Work,
}

impl Onsets {
    /// Notes the tensors that have begun to saturate since the last update. The arguments are the run's totals.
    pub fn update(&mut self, graph: &Graph, saturations: Saturations, work: Work, step: u64) {
        let earlier = std::mem::replace(&mut self.saturations, saturations);
        let earlier_work = std::mem::replace(&mut self.work, work);
        if earlier.total == self.saturations.total {
            return;
        }
        let since = Work {
            examples: work.examples - earlier_work.examples,
            tokens: work.tokens - earlier_work.tokens,
            ..work
        };
        for tensor in &graph.tensors {
            let count =
                |saturations: &Saturations| saturations.by_tensor.get(&tensor.name).copied().unwrap_or(0);
            if count(&earlier) == 0 && count(&self.saturations) > 0 {
                self.first_steps.insert(tensor.name.clone(), step);
            }
            if (count(&self.saturations) - count(&earlier)) as f64 > HEAVY_SATURATION * since.results(tensor)
            {
                self.heavy_steps.entry(tensor.name.clone()).or_insert(step);
            }
        }
    }
}

/// A sentence that names the first tensor to saturate heavily, which is the likeliest cause of a divergence.
pub fn first_to_saturate(
    graph: &Graph,
    saturations: &Saturations,
    onsets: &Onsets,
    work: Work,
) -> Option<String> {
    let largest = saturated(graph, saturations, work).map(|(_, share)| share).fold(0.0, f64::max);
    let notable =
        saturated(graph, saturations, work).filter(|&(_, share)| share >= HEAVY_SATURATION.min(largest));
    // Of tensors that began in the same step, the one that the graph computes first is named.
    let place = |tensor: &Tensor| graph.nodes().position(|node| graph[node.out].name == tensor.name);
    let begun = notable.filter_map(|(tensor, _)| Some((*onsets.heavy_steps.get(&tensor.name)?, tensor)));
    let (step, Tensor { name, encoding, .. }) = begun.min_by_key(|&(step, tensor)| (step, place(tensor)))?;
    Some(format!("The first tensor to saturate heavily was {name} ({encoding}), by step {step}"))
}

/// A warning for each of the kinds of tensor that saturated most in training.
pub fn saturation_warnings(job: &Job, saturations: &Saturations, work: Work) -> Vec<String> {
    let numerics = &job.config.numerics;
    let fix = |tensor: &Tensor| {
        if !numerics.is_fixed() {
            return ". Only a run that diverges has values so large: lower train.learning_rate".into();
        }
        let format = numerics.format_of(&tensor.name, tensor.keyed_class());
        let wider = Format { fraction: format.fraction - 1, ..format };
        let is_named = numerics.tensors.contains_key(&tensor.name);
        let key = if is_named { Some(&tensor.name) } else { tensor.kind.as_ref() };
        let by_hand = key.map(|key| format!("numerics.tensors.{key}={wider}"));
        let automatic = format!("numerics.bits={} for automatic binary points", numerics.operand_bits());
        let automatic = job.points.has_stated_points().then_some(automatic);
        let fixes = Vec::from_iter(automatic.into_iter().chain(by_hand));
        if fixes.is_empty() { String::new() } else { format!(". Set {}", fixes.join(", or ")) }
    };
    heavy_saturations(&job.graph, saturations, work)
        .into_iter()
        .map(|(tensor, fact)| fact + &fix(tensor))
        .collect()
}

/// The worst tensor of each of the kinds that saturated most, with a sentence that says how much.
pub fn heavy_saturations<'a>(
    graph: &'a Graph,
    saturations: &'a Saturations,
    work: Work,
) -> Vec<(&'a Tensor, String)> {
    let mut heavy: Vec<_> =
        saturated(graph, saturations, work).filter(|&(_, share)| share > HEAVY_SATURATION).collect();
    heavy.sort_by(|one, other| other.1.total_cmp(&one.1));
    let mut named: Vec<(&Tensor, String)> = Vec::new();
    for (tensor @ Tensor { name, encoding, .. }, share) in heavy {
        let is_new =
            named.iter().all(|(other, _)| (&other.kind, other.class) != (&tensor.kind, tensor.class));
        if is_new && named.len() < MOST_TENSORS_NAMED {
            named.push((
                tensor,
                format!("{name} saturated {encoding} in about {:.1}% of its results", 100.0 * share),
            ));
        }
    }
    named
}

/// A notice if loading `tensors` into the graph's formats would clip weights.
pub fn clipping_notice(graph: &Graph, tensors: &Tensors) -> Option<String> {
    if !graph.arithmetic.is_fixed() {
        return None;
    }
    let loaded = graph.loaded().map(|id| &graph[id]).filter(|tensor| tensor.role != Role::OptimizerState);
    let clipped =
        loaded.filter_map(|tensor| Some((tensor, tensors.get(&tensor.name)?))).map(|(tensor, values)| {
            let unit = tensor.format().unit();
            let is_clipped = |&value: &f64| (tensor.value(tensor.quantize(value)) - value).abs() > unit;
            // The peak usually spares a large model another pass over its weights.
            let peak = values.peak();
            let may_clip = [-peak, peak].iter().any(is_clipped);
            (if may_clip { values.iter().filter(is_clipped).count() } else { 0 }, tensor)
        });
    let clipped: Vec<_> = clipped.filter(|&(count, _)| count > 0).collect();
    let (_, tensor @ Tensor { name, encoding, .. }) = clipped.iter().max_by_key(|(count, _)| count)?;
    let count: usize = clipped.iter().map(|(count, _)| count).sum();
    Some(format!(
        "fixed point clips {count} of the starting weights, most of them in {name} ({encoding}). \
         Set numerics.bits={} for automatic binary points, which hold them",
        tensor.format().bits
    ))
}

/// How the weights changed in a run.
#[derive(Clone, Copy, Debug)]
pub struct Movement {
    /// The share of the weights that differ from their first values.
    pub changed_share: f64,
    /// The Euclidean norm of the change, divided by the norm of the first weights.
    pub distance: f64,
}

impl Movement {
    /// Whether so few weights changed that the updates must have rounded to nothing.
    pub fn is_none(self) -> bool {
        self.changed_share < 0.1
    }

    /// Whether the weights have moved far enough from their first values for the loss to be due to training.
    pub fn is_far(self) -> bool {
        self.distance > 0.2
    }
}

pub fn movement(graph: &Graph, before: &Tensors, after: &Tensors) -> Movement {
    let mut squared_size = 0.0;
    let mut squared_change = 0.0;
    let mut changed = 0usize;
    for ((tensor, before), (_, after)) in weights(graph, before).zip(weights(graph, after)) {
        for (before, after) in before.iter().zip(after.iter()) {
            squared_size += before * before;
            squared_change += (after - before) * (after - before);
            // Loading rounds a weight, which does not count as a change.
            changed += usize::from(after != before && after != tensor.rounded(before));
        }
    }
    Movement {
        changed_share: changed as f64 / graph.parameter_count() as f64,
        distance: (squared_change / squared_size).sqrt(),
    }
}

fn weights<'a>(graph: &'a Graph, tensors: &'a Tensors) -> impl Iterator<Item = (&'a Tensor, &'a Values)> {
    let parameters = graph.tensors.iter().filter(|tensor| matches!(tensor.role, Role::Parameter(_)));
    parameters.filter_map(|tensor| Some((tensor, tensors.get(&tensor.name)?)))
}
