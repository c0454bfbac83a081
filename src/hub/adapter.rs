//! A LoRA checkpoint as the files that PEFT loads.

use std::collections::BTreeSet;

use anyhow::Result;
use serde_json::{Value, json};

use super::export::{Files, NamedTensor, for_pytorch, hub_tensors, pretty};
use crate::{
    checkpoint::Checkpoint,
    config::{Config, ModelFamily, Projection, is_lora_target},
    error::refuse,
    numerics::Values,
};

/// PEFT's prefix for the modules of the model that it wraps.
const PREFIX: &str = "base_model.model.";

pub fn files(checkpoint: &Checkpoint, family: &ModelFamily) -> Result<Files> {
    let Some(base) = &checkpoint.base else {
        refuse!(
            "these adapters have no base but the weights in their own checkpoint: export both with --merge"
        );
    };
    let Config { model, train, .. } = &checkpoint.config;
    let alpha = train.lora_alpha;
    let mut settings = json!({
        "peft_type": "LORA",
        "task_type": if model.task.is_some() { "SEQ_CLS" } else { "CAUSAL_LM" },
        "base_model_name_or_path": base.public_name(),
        "r": train.lora_rank,
        "lora_alpha": if alpha.fract() == 0.0 { json!(alpha as u64) } else { json!(alpha) },
        "lora_dropout": 0.0,
        "target_modules": target_modules(checkpoint, family),
        "fan_in_fan_out": family.transposes_projections,
        "bias": "none",
        "inference_mode": true,
    });
    let mut tensors = lora_matrices(checkpoint, family);
    if let Some((indices, rows)) = trained_rows(checkpoint, family) {
        settings["trainable_token_indices"] = indices;
        tensors.push(rows);
    }
    if model.task.is_some() {
        settings["modules_to_save"] = json!(head_modules(family));
        let head = hub_tensors(checkpoint, family.mappings(model.head_parameters(), 0));
        tensors
            .extend(head.into_iter().map(|(name, shape, values)| (format!("{PREFIX}{name}"), shape, values)));
    }
    let mut files =
        vec![("adapter_config.json", pretty(settings)), ("adapter_model.safetensors", for_pytorch(&tensors))];
    // PEFT's files have no place for the names of the classes.
    let classes = &checkpoint.schema.classes;
    files.extend((!classes.is_empty()).then(|| ("classes.json", pretty(json!(classes)))));
    Ok(files)
}

/// The modules that the adapter holds whole. BERT's pooler is frozen, and is among them since its base may lack it.
fn head_modules(family: &ModelFamily) -> BTreeSet<&str> {
    let pooler = family.head.pooler.iter().map(|pooler| &pooler.module);
    // PEFT holds the whole of RoBERTa's `classifier`, and cannot hold a module within it as well.
    let modules = pooler.chain([&family.head.module]);
    modules.map(|module| if module.starts_with("classifier.") { "classifier" } else { module }).collect()
}

/// The two matrices of each adapted module.
fn lora_matrices(checkpoint: &Checkpoint, family: &ModelFamily) -> Vec<NamedTensor> {
    let config = &checkpoint.config;
    let rank = config.train.lora_rank;
    let weight = |module: &str| checkpoint.tensors.get(&format!("{module}.weight")).map(Values::to_vec);
    let mut tensors = Vec::new();
    let mut written = BTreeSet::new();
    for adapter in config.adapters() {
        let module = family.module(&adapter.projection.module(adapter.layer));
        if !written.insert(module.clone()) {
            continue;
        }
        // GPT-2 joins queries, keys and values in one module. Any of the three that has no adapter gets zeros.
        let is_in_module =
            |part: &Projection| family.projection(*part) == family.projection(adapter.projection);
        let up = Vec::from_iter(Projection::ALL.into_iter().filter(is_in_module).flat_map(|part| {
            let zeros = || vec![0.0; config.model.width * rank];
            weight(&format!("{}.lora_B", part.module(adapter.layer))).unwrap_or_else(zeros)
        }));
        let down = weight(&adapter.down).unwrap_or_default();
        tensors.push((
            format!("{PREFIX}{module}.lora_A.weight"),
            vec![rank, down.len() / rank],
            in_f32(&down),
        ));
        tensors.push((format!("{PREFIX}{module}.lora_B.weight"), vec![up.len() / rank, rank], in_f32(&up)));
    }
    tensors
}

/// The short names of the adapted projections if every layer has them and each has such a name, and otherwise each
/// module's full name.
fn target_modules(checkpoint: &Checkpoint, family: &ModelFamily) -> Value {
    let adapters = checkpoint.config.adapters();
    let modules =
        BTreeSet::from_iter(adapters.iter().map(|each| family.module(&each.projection.module(each.layer))));
    let projections =
        BTreeSet::from_iter(adapters.iter().filter_map(|each| family.projection(each.projection)));
    let is_in_every_layer = modules.len() == projections.len() * checkpoint.config.model.layers;
    let short_names: Option<Value> = projections.into_iter().map(|name| short_name(name, family)).collect();
    short_names.filter(|_| is_in_every_layer).unwrap_or_else(|| json!(modules))
}

/// A target by which PEFT finds `projection` and no other module: its last word, or else its name within a layer.
/// GPT-2 has a `c_proj` in both attention and the MLP, and BERT even has two modules that end in `output.dense`.
fn short_name<'a>(projection: &'a str, family: &ModelFamily) -> Option<&'a str> {
    let names_no_other = |target: &&str| {
        family.layer.values().all(|module| module == projection || !is_lora_target(module, target))
    };
    projection.rsplit('.').take(1).chain([projection]).find(names_no_other)
}

/// PEFT's `trainable_token_indices`, and the tensor of those tokens' trained rows of the head. PEFT calls that tensor a
/// delta, but it holds the whole rows.
fn trained_rows(checkpoint: &Checkpoint, family: &ModelFamily) -> Option<(Value, NamedTensor)> {
    let model = &checkpoint.config.model;
    let rows = checkpoint.config.token_rows();
    if rows.is_empty() {
        return None;
    }
    let tokens = Vec::from_iter(rows.iter().map(|row| row.token));
    let values = Vec::from_iter(rows.iter().flat_map(|row| checkpoint.merged_row(row)));
    let module = family.module(model.head_module());
    // A plain list names rows of the embedding, and PEFT ties the head's rows to them if the model does.
    let indices = if model.tie_embeddings { json!(tokens) } else { json!({ &module: tokens }) };
    let name = format!("{PREFIX}{module}.token_adapter.trainable_tokens_delta");
    Some((indices, (name, vec![rows.len(), model.width], in_f32(&values))))
}

fn in_f32(values: &[f64]) -> Values {
    Vec::from_iter(values.iter().map(|&value| value as f32)).into()
}
