//! A checkpoint as the files that Hugging Face `transformers` loads.

use anyhow::Result;
use serde_json::{Value, json};

use super::{adapter, head, names::TensorMapping, settings, tokenizer_files};
use crate::{
    checkpoint::{
        Checkpoint,
        tensor_file::{self, EncodedFile},
    },
    config::ModelFamily,
    error::refuse,
    numerics::Values,
};

/// Each file's name and contents.
pub type Files = Vec<(&'static str, EncodedFile)>;

/// A tensor's name, shape and values.
pub(super) type NamedTensor = (String, Vec<usize>, Values);

/// A PEFT adapter if the checkpoint has LoRA, and otherwise the whole model. Either comes with its tokenizer.
pub fn export(checkpoint: &Checkpoint) -> Result<Files> {
    let checkpoint = &head::for_export(checkpoint)?;
    let family = checkpoint.config.model.nearest_family();
    if checkpoint.config.model.task.is_none() && family.language_model.is_none() {
        refuse!("a model with the shape of {} can be exported only with a head", family.name);
    }
    // This refuses a model that `transformers` cannot load, which is of no use as an adapter's base either.
    settings::json_of(family, &checkpoint.config.model)?;
    let has_adapters = checkpoint.config.train.lora_rank > 0;
    let mut files =
        if has_adapters { adapter::files(checkpoint, family)? } else { whole_model(checkpoint, family)? };
    files.extend(tokenizer_files::files(checkpoint)?);
    Ok(files)
}

fn whole_model(checkpoint: &Checkpoint, family: &ModelFamily) -> Result<Files> {
    let vocabulary = &checkpoint.vocabulary;
    let mut model = checkpoint.config.model.clone();
    if vocabulary.subwords().is_none() {
        // The rows of a larger `model.vocab` are dropped, since the tokenizer could not spell their tokens.
        model.vocab = Some(vocabulary.size());
    }
    let pad_token = tokenizer_files::pad_token(checkpoint);
    let unused_positions = family.unused_positions(pad_token.unwrap_or_default());
    let tensors = hub_tensors(checkpoint, family.mappings(model.parameters(), unused_positions));
    let fits_f32 = tensors.iter().all(|(_, _, values)| values.fits_single());

    model.context += unused_positions;
    let mut config = settings::json_of(family, &model)?;
    if model.task.is_some() {
        config["architectures"] = json!([family.sequence_model]);
        // A decoder finds the last token of each text in a batch by this, and RoBERTa its first position.
        config["pad_token_id"] = pad_token.into();
        head::write(checkpoint, &mut config);
    } else {
        config["architectures"] = json!([family.language_model]);
    }
    config["bos_token_id"] = vocabulary.begin().into();
    config["eos_token_id"] = tokenizer_files::stop_ids(vocabulary);
    config["dtype"] = if fits_f32 { "float32" } else { "float64" }.into();
    Ok(vec![("config.json", pretty(config)), ("model.safetensors", for_pytorch(&tensors))])
}

pub(super) fn hub_tensors(checkpoint: &Checkpoint, mappings: Vec<TensorMapping>) -> Vec<NamedTensor> {
    let tensor = |mapping: TensorMapping| {
        let shape = mapping.hub_shape();
        let values = mapping.join(|name| &checkpoint.tensors[name]);
        (mapping.hub_name, shape, values)
    };
    mappings.into_iter().map(tensor).collect()
}

pub(super) fn pretty(value: Value) -> EncodedFile {
    format!("{value:#}\n").into_bytes().into()
}

/// A safetensors file with the metadata that `transformers` asks for.
pub(super) fn for_pytorch(tensors: &[NamedTensor]) -> EncodedFile {
    let views = tensors.iter().map(|(name, shape, values)| (&**name, &**shape, values));
    tensor_file::encode(&[("format", "pt".into())], views)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checkpoint::example as checkpoint;

    #[test]
    fn query_key_and_value_are_joined_and_transposed() {
        let checkpoint = checkpoint("gpt2-mini");
        let file = tensor_file::decode(&export(&checkpoint).unwrap()[1].1.to_vec(), |_| true).unwrap();
        let joined = "transformer.h.1.attn.c_attn.weight";
        assert_eq!(file.shapes[joined], [8, 24]);
        let (input, output) = (3, 2);
        let key = checkpoint.tensors["layers.1.attention.key.weight"].get(output * 8 + input);
        assert_eq!(file.values[joined].get(input * 24 + 8 + output), key);
    }

    #[test]
    fn every_weight_is_exported_but_those_of_spare_tokens() {
        let checkpoint = checkpoint("gpt2-mini");
        let files = export(&checkpoint).unwrap();
        let config: Value = serde_json::from_slice(&files[0].1.to_vec()).unwrap();
        assert_eq!((checkpoint.config.model.vocab, config["vocab_size"].as_u64()), (Some(5), Some(4)));
        let values = tensor_file::decode(&files[1].1.to_vec(), |_| true).unwrap().values;
        assert_eq!(
            values["transformer.wte.weight"],
            checkpoint.tensors["token_embedding.weight"].picked(0..32)
        );
        assert_eq!(
            values.values().map(Values::len).sum::<usize>() as u64,
            checkpoint.config.model.parameter_count() - 8
        );
    }
}
