//! The rules for a config that depend on its graph. `config/check.rs` has the others.

use std::collections::HashSet;

use anyhow::Result;

use crate::{
    config::{Activation, Config, FamilyName, Model, Norm, Numerics, Optimizer, Positions, Task, Train},
    error::refuse,
    graph::{Graph, MAX_RATE_EXPONENT},
};

/// Refuses a learning rate that a graph's rate input cannot express.
pub fn check_rate(train: &Train) -> Result<()> {
    if train.peak_rate() > f64::from(1 << MAX_RATE_EXPONENT) {
        refuse!("train.learning_rate must be at most {}", 1 << MAX_RATE_EXPONENT);
    }
    Ok(())
}

/// Refuses a key of `[numerics.tensors]` that is neither a tensor's name nor its kind, which is the name without
/// layer and head numbers.
pub fn check_tensor_keys(numerics: &Numerics, graph: &Graph) -> Result<()> {
    let keyed = || graph.tensors.iter().filter_map(|tensor| Some((&*tensor.name, tensor.kind.as_deref()?)));
    let known: HashSet<&str> = keyed().flat_map(|(name, kind)| [name, kind]).collect();
    for key in numerics.tensors.keys() {
        // A file that gives formats for Adam's or GELU's tensors must still work when `--set` chooses another
        // optimizer or activation.
        if !known.contains(key.as_str()) && !is_kind_in_some_model(key) {
            let kinds = keyed().map(|(_, kind)| kind);
            let nearest = kinds.min_by_key(|kind| strsim::levenshtein(kind, key)).unwrap_or_default();
            refuse!(
                "numerics.tensors names {key:?}, which this model does not have: did you mean {nearest:?}?"
            );
        }
    }
    Ok(())
}

/// Whether any config has a tensor of this kind. Between them, the three models here use every option.
fn is_kind_in_some_model(kind: &str) -> bool {
    // Neither the width nor a head's width is a power of two, since the graph would then lack some tensors.
    let like_gpt2 = Model {
        vocab: Some(2),
        width: 6,
        heads: 2,
        activation: Activation::Gelu,
        norm: Norm::LayerNorm,
        norm_affine: true,
        final_norm: true,
        bias: true,
        token_types: 1,
        ..Model::default()
    };
    let like_llama = Model {
        activation: Activation::Swiglu,
        positions: Positions::Rotary,
        width: 12,
        kv_heads: Some(1),
        qk_norm: true,
        ..like_gpt2.clone()
    };
    let regression = Model {
        task: Some(Task::Regress),
        inputs: Some(1),
        family: Some(FamilyName::Bert),
        ..like_gpt2.clone()
    };
    let train = Train { optimizer: Optimizer::Adam, ..Train::default() };
    [like_gpt2, like_llama, regression].into_iter().any(|model| {
        let graph = Graph::new(&Config { model, train: train.clone(), ..Config::default() });
        graph.is_ok_and(|graph| graph.tensors.iter().any(|tensor| tensor.kind.as_deref() == Some(kind)))
    })
}
