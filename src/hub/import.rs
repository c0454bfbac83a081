//! Reads another program's weights as a checkpoint.

use std::{collections::BTreeSet, path::Path};

use anyhow::{Context, Result, bail, ensure};
use log::warn;

use super::{config_json::ConfigJson, defaults::reading_config, head, settings, source::Source, word_pieces};
use crate::{
    checkpoint::{
        Checkpoint, large_file,
        tensor_file::{self, TensorFile},
    },
    config::{Config, DataFormat, MAX_DIMENSION, Model, ModelFamily, ModelKind, Task, TaskHead},
    data::{Dataset, Schema, Subwords, TokenizerSettings, Vocabulary},
    files,
    numerics::Tensors,
    text::{self, excerpt},
};

/// The file that says which shard holds each tensor.
const INDEX: &str = "model.safetensors.index.json";
/// The ends of the names of tensors that older files hold beside the weights. They are constants that follow from
/// the model's shape, so they are not read.
const BUFFERS: [&str; 4] = [".position_ids", ".attn.bias", ".attn.masked_bias", ".rotary_emb.inv_freq"];
const HEAD: &str = "lm_head.weight";
/// The `pad_token_id` of a RoBERTa that states none.
const USUAL_PAD_TOKEN: u32 = 1;

/// Reads a model of any family from Hugging Face's files.
///
/// Its vocabulary is the first of these that exists: the `known` one, the tokenizer that `wanted` names, the
/// model's own tokenizer, and the characters of the data that `wanted` names.
pub fn from_folder(source: &Source, wanted: &Config, known: Option<&Vocabulary>) -> Result<Checkpoint> {
    let Some(settings) = source.file("config.json")? else {
        ensure!(
            !source.has("adapter_config.json")?,
            "it is a PEFT adapter, which is not read. Give the folder that `tapegrad train` wrote, or a merged model"
        );
        bail!("it has no config.json");
    };
    let settings = text::read_json(&settings)?;
    let settings = ConfigJson(&settings);
    let family = settings::family_named(settings)?;
    let mut model = settings::model_of(family, settings)?;
    let schema = head::read(family, settings, &mut model)?;
    ensure!(
        family.language_model.is_some() || model.task.or(wanted.model.task).is_some(),
        "it is an encoder with no head, so it predicts neither tokens nor labels. `tapegrad train classifier --from` \
         gives it one"
    );
    // Some older models of other families state -1.
    let pad_token = settings.get("pad_token_id").ok().flatten().unwrap_or(USUAL_PAD_TOKEN);
    let unused_positions = family.unused_positions(pad_token);
    model.context = model.context.saturating_sub(unused_positions);
    // A model past a config's size limits is refused here, before its weights are downloaded.
    reading_config(&Model { context: 2, ..model.clone() })?;
    // The weights stay in their file, but no engine takes less than a byte for each.
    files::require_memory(
        model.parameter_count(),
        "reading its weights",
        "Allow it more, or choose a smaller model",
    )?;
    let vocabulary = match known {
        Some(known) => known.clone(),
        None => vocabulary(tokenizer(source, &model, wanted)?, &model, wanted)?,
    };
    let tensors = named_for_checkpoint(weights(source, family)?, family, &mut model, unused_positions)?;
    model.context = model.context.min(MAX_DIMENSION);
    checkpoint(model, vocabulary, schema, tensors, wanted)
}

/// The tensors of `file` as a checkpoint's weights. If the file shows that the head is not tied to the embedding,
/// `model` is changed to say so.
fn named_for_checkpoint(
    mut file: TensorFile,
    family: &ModelFamily,
    model: &mut Model,
    unused_positions: usize,
) -> Result<Tensors> {
    let mut tensors = Tensors::new();
    let mut parameters = model.parameters();
    if family.has_pretrained_pooler() && model.task.is_none() {
        // The model does not use its pooler yet, but the head that it gets will.
        if file.shapes.keys().any(|name| name.contains("pooler.")) {
            let head = Model { task: Some(Task::Classify), ..model.clone() }.head_parameters();
            parameters.extend(head.into_iter().filter(|each| each.name.starts_with(TaskHead::POOLER)));
        } else {
            tensors = head::identity_pooler(model.width);
        }
    }
    // A file of the bare transformer, without a head, has no prefix in its names.
    let mut take = |name: &str| {
        let bare = name.strip_prefix(&family.prefix).unwrap_or(name);
        [name, bare].into_iter().find_map(|name| Some((file.shapes.remove(name)?, file.values.remove(name)?)))
    };

    let head = model.tie_embeddings.then(|| take(HEAD)).flatten();
    for mapping in family.mappings(parameters, unused_positions) {
        // A file may keep either one of two tied tensors.
        let tied = head.clone().filter(|_| mapping.weights[0] == "token_embedding.weight");
        let (shape, values) = take(&mapping.hub_name)
            .or(tied)
            .with_context(|| format!("it lacks the tensor {}", mapping.hub_name))?;
        let needed = mapping.hub_shape();
        ensure!(
            shape == needed,
            "its tensor {} is {shape:?}, but its config.json needs {needed:?}",
            mapping.hub_name
        );
        tensors.extend(mapping.split(values));
    }
    if let Some(name) = file.shapes.keys().next() {
        bail!("it has the tensor {}, for which the model of its config.json has no place", excerpt(name));
    }
    // If the config says that the head and the embedding are tied and the file has two different tensors, the file is
    // right.
    if let Some((_, head)) = head.filter(|(_, head)| *head != tensors["token_embedding.weight"]) {
        ensure!(
            head.len() == tensors["token_embedding.weight"].len(),
            "its {HEAD} does not match its embedding"
        );
        model.tie_embeddings = false;
        tensors.insert("head.weight".into(), head);
    }
    Ok(tensors)
}

/// Reads a safetensors file that has a checkpoint's tensor names and none of its metadata. The `[model]` table of
/// `wanted` must describe it.
pub fn from_plain(path: &Path, wanted: &Config, known: Option<&Vocabulary>) -> Result<Checkpoint> {
    let TensorFile { shapes, values, .. } = read_weights(path)?;
    let vocab = shapes.get("token_embedding.weight").and_then(|shape| shape.first()).context(
        "it has no token_embedding.weight, so its names are not the reference model's. For a Hugging Face model, \
         give the folder that has its config.json",
    )?;
    let model = Model { vocab: Some(*vocab), ..wanted.model.clone() };
    const FIX: &str =
        "It states no shape of its own, so set the [model] table to the one that it was trained with";
    let parameters = model.parameters();
    for parameter in &parameters {
        let name = &parameter.name;
        let needed = &parameter.shape;
        let shape = shapes.get(name).with_context(|| format!("it lacks the tensor {name}. {FIX}"))?;
        ensure!(shape == needed, "its tensor {name} is {shape:?}, but the model needs {needed:?}. {FIX}");
    }
    if let Some(name) = shapes.keys().find(|&name| parameters.iter().all(|parameter| parameter.name != *name))
    {
        bail!("the model has no place for its tensor {}. {FIX}", excerpt(name));
    }
    let own =
        || vocabulary(wanted.data.tokenizer.as_deref().map(Subwords::read).transpose()?, &model, wanted);
    let vocabulary = known.cloned().map_or_else(own, Ok)?;
    checkpoint(model, vocabulary, Schema::default(), values, wanted)
}

fn checkpoint(
    model: Model,
    vocabulary: Vocabulary,
    schema: Schema,
    tensors: Tensors,
    wanted: &Config,
) -> Result<Checkpoint> {
    // The model's whole context may be past a config's size limits. They are checked later, for the context that is
    // used.
    let mut config = reading_config(&Model { context: 2, ..model.clone() })?;
    config.model = model;
    if config.model.task.is_some() {
        config.data.format = DataFormat::Lines;
    } else if vocabulary.subwords().is_none() {
        config.data.format = wanted.data.format;
    }
    let engine = Checkpoint::IMPORTED.into();
    Ok(Checkpoint {
        config,
        vocabulary,
        schema,
        step: 0,
        engine,
        data_sha256: String::new(),
        tensors,
        base: None,
    })
}

/// The tokenizer's vocabulary, or without one that of the data's characters.
fn vocabulary(subwords: Option<Subwords>, model: &Model, wanted: &Config) -> Result<Vocabulary> {
    let rows = model.vocab.unwrap_or(0);
    let Some(subwords) = subwords else { return characters_of_data(rows, model, wanted) };
    let needed = subwords.size;
    ensure!(
        needed <= rows,
        "the tokenizer has {needed} tokens, and the model only {rows}. Give it the tokenizer that it was trained \
         with, as data.tokenizer"
    );
    Ok(subwords.into())
}

/// Characters are numbered in order, so data that lacks one of the model's would give the later ones wrong tokens.
/// The count of tokens must therefore be the model's count of `rows`, unless the user has stated that count.
fn characters_of_data(rows: usize, model: &Model, wanted: &Config) -> Result<Vocabulary> {
    let model =
        Model { kind: model.kind, vocab: model.vocab, context: wanted.model.context, ..Model::default() };
    let dataset = Dataset::load(&mut Config { model, data: wanted.data.clone(), ..Config::default() })
        .context("it has no tokenizer, so its tokens must be the data's characters")?;
    let size = dataset.vocabulary.size();
    ensure!(
        size == rows || wanted.model.vocab == Some(rows),
        "it has no tokenizer, and its {rows} tokens cannot be the {size} that the characters of {} give. Name its \
         tokenizer.json as data.tokenizer, or give the text that it was trained on. If its last tokens are unused, \
         add --set model.vocab={rows}",
        dataset.name
    );
    warn!("the model has no tokenizer, so its tokens are taken to be the characters of {}", dataset.name);
    Ok(dataset.vocabulary)
}

fn tokenizer(source: &Source, model: &Model, wanted: &Config) -> Result<Option<Subwords>> {
    if let Some(path) = &wanted.data.tokenizer {
        return Subwords::read(path).map(Some);
    }
    // This comes first, since a model that has it can be read from a mirror that is silent about `tokenizer.json`.
    let word_list = if model.kind == ModelKind::Encoder { source.file("vocab.txt")? } else { None };
    // From the hub, this fetches the files that `Subwords` then finds beside the tokenizer.
    let fetch_settings = || TokenizerSettings::FILES.iter().try_for_each(|name| source.file(name).map(drop));
    if let Some(path) = source.file("tokenizer.json")? {
        fetch_settings()?;
        return Subwords::read(&path).map(Some);
    }
    if let Some(path) = word_list {
        fetch_settings()?;
        let options = source.file("tokenizer_config.json")?.map(|path| text::read_json(&path)).transpose()?;
        return word_pieces::read(&path, ConfigJson(&options.unwrap_or_default())).map(Some);
    }
    for other in ["tokenizer.model", "vocab.json"] {
        ensure!(
            !source.has(other)?,
            "it has a {other}, and only a tokenizer.json is read. AutoTokenizer's save_pretrained writes one"
        );
    }
    Ok(None)
}

/// The model's tensors under their present names, without those that only pretraining uses.
fn weights(source: &Source, family: &ModelFamily) -> Result<TensorFile> {
    let TensorFile { shapes, values, .. } = all_weights(source)?;
    let mut file = TensorFile::default();
    for ((name, shape), values) in shapes.into_iter().zip(values.into_values()) {
        let bare = name.strip_prefix(&family.prefix).unwrap_or(&name);
        if !family.pretraining_tensors.iter().any(|start| bare.starts_with(start)) {
            // The first BERTs have TensorFlow's names for a norm's gain and bias.
            let name = name
                .replace("LayerNorm.gamma", "LayerNorm.weight")
                .replace("LayerNorm.beta", "LayerNorm.bias");
            file.shapes.insert(name.clone(), shape);
            file.values.insert(name, values);
        }
    }
    Ok(file)
}

/// The tensors of the model's one file, or of all its shards.
fn all_weights(source: &Source) -> Result<TensorFile> {
    if let Some(path) = source.file(Checkpoint::FILE_NAME)? {
        return read_weights(&path);
    }
    let Some(index) = source.file(INDEX)? else {
        for pickle in ["pytorch_model.bin", "pytorch_model.bin.index.json"] {
            ensure!(
                !source.has(pickle)?,
                "its weights are a pickle ({pickle}), which is not read. transformers' save_pretrained writes \
                 them as safetensors"
            );
        }
        bail!("it has no {}", Checkpoint::FILE_NAME);
    };
    let index = text::read_json(&index)?;
    let shards = index["weight_map"].as_object().with_context(|| format!("its {INDEX} has no weight_map"))?;
    let mut all = TensorFile::default();
    for shard in BTreeSet::from_iter(shards.values().filter_map(|shard| shard.as_str())) {
        let path = source
            .file(shard)?
            .with_context(|| format!("its shard {} is missing: fetch it again", excerpt(shard)))?;
        let mut part = read_weights(&path)?;
        all.shapes.append(&mut part.shapes);
        all.values.append(&mut part.values);
    }
    Ok(all)
}

fn read_weights(path: &Path) -> Result<TensorFile> {
    let name = path.display();
    let is_weight = |name: &str| !BUFFERS.iter().any(|buffer| name.ends_with(buffer));
    let weights = if large_file::is_large(path) {
        large_file::open(path, is_weight)
    } else {
        let bytes = files::read(path, Checkpoint::MAX_BYTES, "file of weights")?;
        ensure!(
            !bytes.starts_with(b"version https://git-lfs"),
            "{name} is a pointer of Git LFS: run `git lfs pull`"
        );
        tensor_file::decode(&bytes, is_weight)
    };
    weights.with_context(|| format!("cannot read {name}, so remove it and fetch it again"))
}
