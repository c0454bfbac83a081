//! A LoRA checkpoint as the files that PEFT loads.

use std::collections::BTreeSet;

use anyhow::Result;
use serde_json::json;

use super::{
    export::{Files, for_pytorch, pretty},
    names::Family,
};
use crate::{checkpoint::Checkpoint, config::Projection, error::refuse, numerics::Values};

pub fn files(checkpoint: &Checkpoint, family: Family) -> Result<Files> {
    let Some(base) = &checkpoint.base else {
        refuse!(
            "these adapters have no base but the weights in their own checkpoint: export both with --merge"
        );
    };
    let (config, rank) = (&checkpoint.config, checkpoint.config.train.lora_rank);
    let weight = |module: &str| checkpoint.tensors.get(&format!("{module}.weight"));
    let (mut tensors, mut modules, mut kinds) = (Vec::new(), BTreeSet::new(), BTreeSet::new());
    for adapter in config.adapters() {
        let (module, kind) =
            (family.module(&adapter.projection.module(adapter.layer)), family.projection(adapter.projection));
        if !modules.insert(module.clone()) {
            continue;
        }
        kinds.insert(kind);
        // GPT-2 joins three projections, of which one that has no adapter gets zeros.
        let parts = Projection::ALL.into_iter().filter(|&part| family.projection(part) == kind);
        let up = parts.flat_map(|part| {
            let zeros = || vec![0.0; config.model.width * rank];
            weight(&format!("{}.lora_B", part.module(adapter.layer))).map_or_else(zeros, Values::to_vec)
        });
        let down = weight(&adapter.down).map(Values::to_vec).unwrap_or_default();
        let up = Vec::from_iter(up);
        let shapes = [vec![rank, down.len() / rank], vec![up.len() / rank, rank]];
        for ((part, values), shape) in [("lora_A", down), ("lora_B", up)].into_iter().zip(shapes) {
            let singles = Vec::from_iter(values.into_iter().map(|value| value as f32));
            tensors.push((format!("base_model.model.{module}.{part}.weight"), shape, singles.into()));
        }
    }

    // PEFT takes the end of a name for every module that has it.
    let last_word =
        |kind: &&'static str| kind.split_once('.').map(|(_, word)| word).filter(|word| *word != "c_proj");
    let targets = match modules.len() == kinds.len() * config.model.layers {
        true => json!(Vec::from_iter(kinds.iter().map(|kind| last_word(kind).unwrap_or(kind)))),
        false => json!(modules),
    };
    let alpha = config.train.lora_alpha;
    let settings = json!({
        "peft_type": "LORA",
        "task_type": "CAUSAL_LM",
        "base_model_name_or_path": base.name,
        "r": rank,
        "lora_alpha": if alpha.fract() == 0.0 { json!(alpha as u64) } else { json!(alpha) },
        "lora_dropout": 0.0,
        "target_modules": targets,
        "fan_in_fan_out": family == Family::Gpt2,
        "bias": "none",
        "inference_mode": true,
    });
    Ok(vec![("adapter_config.json", pretty(settings)), ("adapter_model.safetensors", for_pytorch(&tensors))])
}
