//! The rules on a config that only its finished graph can test.

use std::collections::HashMap;

use anyhow::Result;

use super::{Graph, MAX_RATE_EXPONENT};
use crate::{
    config::{self, Activation, Config, Positions},
    error::refuse,
};

pub fn check(config: &Config, graph: &Graph) -> Result<()> {
    let numerics = &config.numerics;
    if config.train.learning_rate > f64::from(1 << MAX_RATE_EXPONENT) {
        refuse!("train.learning_rate must be at most {}", 1 << MAX_RATE_EXPONENT);
    }
    let settable = || graph.tensors.iter().filter_map(|tensor| Some((tensor, tensor.kind.as_deref()?)));
    let by_key: HashMap<_, _> =
        settable().flat_map(|(tensor, kind)| [(kind, tensor), (&tensor.name, tensor)]).collect();
    for (key, format) in &numerics.tensors {
        let Some(tensor) = by_key.get(key.as_str()) else {
            // A preset names the optimizer's tensors, and must still work with another optimizer or op.
            if is_optional(key) {
                continue;
            }
            let kinds = settable().map(|(_, kind)| kind);
            let nearest = kinds.min_by_key(|kind| strsim::levenshtein(kind, key)).unwrap_or_default();
            refuse!(
                "numerics.tensors names {key:?}, which this model does not have: did you mean {nearest:?}?"
            );
        };
        let setting = tensor.keyed_class();
        let most = numerics.precision(setting).bits;
        if format.bits > most {
            refuse!(
                "numerics.tensors gives {key:?} {} bits, but numerics.{setting} has {most}: \
                 move its binary point and keep its width, or widen numerics.{setting}",
                format.bits
            );
        }
    }
    Ok(())
}

/// Whether `kind` is a kind of tensor that some model has.
fn is_optional(kind: &str) -> bool {
    let model = config::Model {
        vocab: Some(2),
        width: 6,
        heads: 2,
        activation: Activation::Gelu,
        norm: config::Norm::LayerNorm,
        norm_affine: true,
        final_norm: true,
        bias: true,
        ..Default::default()
    };
    let llama = config::Model {
        activation: Activation::Swiglu,
        positions: Positions::Rotary,
        width: 12,
        kv_heads: Some(1),
        ..model.clone()
    };
    let train = config::Train { optimizer: config::Optimizer::Adam, ..Default::default() };
    [model, llama].into_iter().any(|model| {
        let fullest = Graph::new(&Config { model, train: train.clone(), ..Default::default() });
        fullest.is_ok_and(|graph| graph.tensors.iter().any(|tensor| tensor.kind.as_deref() == Some(kind)))
    })
}
