//! What a checkpoint holds, and how it is read and written. `docs/formats.md` describes the file.
//!
//! A base is the frozen model that a LoRA run adapts. A tokenizer's framing is the rules for which special tokens
//! surround a text.

use std::{
    collections::{BTreeMap, HashSet},
    fs::{self, File},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use serde_json::json;

use super::{
    Base,
    hashes::{checksum, weights_sha256},
    large_file,
    tensor_file::{self, EncodedFile, TensorFile},
};
use crate::{
    config::{Config, ModelKind, Records, Train},
    data::{Framing, Schema, Subwords, Vocabulary},
    error::Failure,
    files,
    graph::Parameter,
    numerics::{Tensors, Values},
    text::excerpt,
};

/// The format that is written. Format 2 added tokenizers and bases. Format 3 added a tokenizer's framing, stop
/// tokens and chat template, the rows of trainable tokens and a head's schema, and holds no local path.
const FORMAT_VERSION: u32 = 3;
/// The metadata key of the checksum, which covers all the other keys and the tensors.
const CHECKSUM: &str = "checksum";
/// The optimizer's state for a weight is named with this, the kind of state, a dot and the weight's name.
pub(super) const OPTIMIZER_PREFIX: &str = "optimizer.";

#[derive(Clone, Debug, PartialEq)]
pub struct Checkpoint {
    /// The config of the run, with `model.vocab` filled in.
    pub config: Config,
    pub vocabulary: Vocabulary,
    /// The classes, means and deviations of a model with a head.
    pub schema: Schema,
    /// The count of training steps taken.
    pub step: u64,
    /// What trained the model: an engine (`float`, `golden` or `rtl`), a real chip, or another program.
    pub engine: String,
    /// The hash of the training data, by which a later run knows whether it continues this one.
    pub data_sha256: String,
    /// The model's weights, and any optimizer state.
    pub tensors: Tensors,
    /// The model that holds a LoRA run's frozen weights. The file lacks those weights, and `hub::open` adds them.
    pub base: Option<Base>,
}

impl Checkpoint {
    pub const FILE_NAME: &str = "model.safetensors";
    /// Room for the largest model that a config allows, in f64 and with Adam's state.
    pub const MAX_BYTES: u64 = 24 << 30;
    /// What comes through a pipe is all held in memory, and an endless one must be refused before that runs out.
    const MAX_PIPED_BYTES: u64 = 5 << 30;
    /// The `engine` of a model that another program trained.
    pub const IMPORTED: &str = "imported";
    /// The tensor with the rows of a pretrained model's position embedding that lie past `model.context`. Training
    /// never reads them. They are kept so that the model can still read, and be exported with, its whole context.
    pub const LATER_POSITIONS: &str = "position_embedding.later_rows";

    /// The file that `path` names: itself, or the checkpoint in a run's folder.
    pub fn file(path: &Path) -> PathBuf {
        if path.is_dir() { path.join(Self::FILE_NAME) } else { path.into() }
    }

    pub fn read(path: &Path) -> Result<Self> {
        let path = Self::file(path);
        let unusable =
            |error| Failure::Input(format!("cannot use the checkpoint {}: {error:#}", path.display()));
        // Another program's weights may be gigabytes, so they are refused by their header alone. A pipe can be read
        // only once, and is not checked ahead.
        if fs::metadata(&path).is_ok_and(|file| file.is_file() && file.len() <= Self::MAX_BYTES)
            && let Ok(file) = File::open(&path)
        {
            tensor_file::read_metadata(file)
                .and_then(|metadata| check_format(&metadata))
                .map_err(unusable)?;
            if large_file::is_large(&path) {
                return Ok(large_file::open(&path, |_| true)
                    .and_then(Self::from_tensors)
                    .map_err(unusable)?);
            }
        }
        let limit = if path.is_file() { Self::MAX_BYTES } else { Self::MAX_PIPED_BYTES };
        Ok(Self::from_bytes(&files::read(&path, limit, "checkpoint")?).map_err(unusable)?)
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        Self::from_tensors(tensor_file::decode(bytes, |_| true)?)
    }

    fn from_tensors(TensorFile { metadata, shapes, values }: TensorFile) -> Result<Self> {
        check_format(&metadata)?;
        let field = |key| field(&metadata, key);
        if let Some(stored) = metadata.get(CHECKSUM) {
            let covered = metadata.iter().filter(|(key, _)| *key != CHECKSUM);
            ensure!(
                *stored == checksum(covered.map(|(key, text)| (&**key, &**text)), &values),
                "it is damaged: its contents do not match its checksum. Use another copy; or, if you edited it \
                 on purpose, remove `{CHECKSUM}` from its metadata"
            );
        }
        let config = stored_config(field("config")?, metadata.contains_key("tokenizer"))?;
        let reads_numbers = config.model.inputs.is_some();
        let vocabulary = if reads_numbers { Vocabulary::default() } else { stored_vocabulary(&metadata)? };
        let schema = metadata.get("schema").map(|schema| serde_json::from_str(schema)).transpose();
        let schema: Schema = schema.context("its schema is damaged")?.unwrap_or_default();
        ensure!(schema.suits(&config.model), "its classes or channels do not suit its model");
        let base = metadata.get("base").map(|base| serde_json::from_str(base)).transpose();
        let base: Option<Base> = base.context("its base is damaged")?;
        let has_mask = config.model.kind == ModelKind::Encoder && vocabulary.subwords().is_none();
        let has_tokens = config.model.vocab.is_some_and(|vocab| vocab >= vocabulary.size())
            && vocabulary.mask().is_some() == has_mask;
        ensure!(reads_numbers || has_tokens, "its vocabulary does not suit its model");

        let weights = stored_shapes(&config, base.is_some(), &values);
        for name in weights.keys().chain(shapes.keys()) {
            let expected =
                weights.get(weight_of(name)).with_context(|| format!("its model has no place for {name}"))?;
            let shape = shapes.get(name).with_context(|| format!("it lacks the tensor {name}"))?;
            ensure!(shape == expected, "its tensor {name} is {shape:?}, but its model needs {expected:?}");
        }
        Ok(Self {
            config,
            vocabulary,
            schema,
            step: field("step")?.parse().context("its step is damaged")?,
            engine: field("engine")?.clone(),
            data_sha256: field("data_sha256")?.clone(),
            tensors: values,
            base,
        })
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        self.encode().to_vec()
    }

    /// The contents of the checkpoint's file.
    pub fn encode(&self) -> EncodedFile {
        let subwords = self.vocabulary.subwords();
        let shapes = stored_shapes(&self.config, self.base.is_some(), &self.tensors);
        let mut metadata = vec![
            ("format_version", FORMAT_VERSION.to_string()),
            ("config", self.config.without_folders().to_full_toml()),
            match subwords {
                Some(subwords) => ("tokenizer", subwords.json.clone()),
                None => ("vocabulary", json!(self.vocabulary.to_strings()).to_string()),
            },
            ("step", self.step.to_string()),
            ("engine", self.engine.clone()),
            ("tapegrad_version", env!("CARGO_PKG_VERSION").into()),
            ("data_sha256", self.data_sha256.clone()),
        ];
        if let Some(subwords) = subwords {
            metadata.push(("special_tokens", json!(subwords.settings).to_string()));
            metadata.push(("framing", json!(subwords.framing).to_string()));
        }
        metadata.extend(self.config.model.task.map(|_| ("schema", json!(self.schema).to_string())));
        metadata.extend(self.base.as_ref().map(|base| ("base", json!(base.stored()).to_string())));
        let mut stored = self.tensors.clone();
        stored.retain(|name, _| shapes.contains_key(weight_of(name)));
        metadata.push((CHECKSUM, checksum(metadata.iter().map(|(key, text)| (*key, &**text)), &stored)));
        tensor_file::encode(
            &metadata,
            stored.iter().map(|(name, values)| (&**name, &*shapes[weight_of(name)], values)),
        )
    }

    /// The [`weights_sha256`] of the weights that learn.
    pub fn trained_sha256(&self) -> String {
        let unchanged = Self::unchanged_names(&self.config);
        weights_sha256(
            &self.tensors.clone().into_iter().filter(|(name, _)| !unchanged.contains(name)).collect(),
        )
    }

    /// The names of the tensors that a run of `config` does not change.
    pub fn unchanged_names(config: &Config) -> HashSet<String> {
        let mut names = config.frozen_names();
        names.insert(Self::LATER_POSITIONS.into());
        names
    }

    pub fn is_imported(&self) -> bool {
        self.engine == Self::IMPORTED
    }

    /// Whether every value is a finite number. A file with NaN or infinity could not be read back.
    pub fn is_finite(&self) -> bool {
        self.tensors.values().all(Values::is_finite)
    }

    /// Raises each of Adam's variances to the least that its momentum implies. Fixed point rounds a small variance to
    /// zero, and floors it as it divides. An arithmetic without that floor would take a huge step there.
    pub fn restore_small_variances(&mut self) {
        let Train { beta1, beta2, .. } = self.config.train;
        // Both are decayed sums of the same gradients, so by the Cauchy-Schwarz inequality
        // `variance >= share * momentum^2`.
        let share = 1.0 - beta1 * beta1 / beta2;
        for Parameter { name, .. } in self.config.parameters() {
            let [momentum, variance] =
                ["momentum", "variance"].map(|state| format!("{OPTIMIZER_PREFIX}{state}.{name}"));
            if let (Some(momenta), Some(variances)) =
                (self.tensors.get(&momentum), self.tensors.get(&variance))
            {
                let raised =
                    variances.iter().zip(momenta.iter()).map(|(old, sum)| old.max(share * sum * sum));
                self.tensors.insert(variance, raised.collect());
            }
        }
    }

    /// Drops the optimizer's state.
    pub fn keep_weights_only(&mut self) {
        self.tensors.retain(|name, _| !name.starts_with(OPTIMIZER_PREFIX));
    }
}

fn stored_vocabulary(metadata: &BTreeMap<String, String>) -> Result<Vocabulary> {
    const DAMAGED: &str = "its vocabulary is damaged";
    let Some(tokenizer) = metadata.get("tokenizer") else {
        let strings: Vec<String> = serde_json::from_str(field(metadata, "vocabulary")?).context(DAMAGED)?;
        return Vocabulary::from_strings(&strings);
    };
    let settings = serde_json::from_str(field(metadata, "special_tokens")?).context(DAMAGED)?;
    let framing = match metadata.get("framing") {
        Some(framing) => serde_json::from_str(framing).context(DAMAGED)?,
        None => Framing::Format2,
    };
    Ok(Subwords::new(tokenizer.clone(), settings, framing)?.into())
}

/// Reads a checkpoint's config. Where an earlier release lacked a key, the key gets the value that describes what
/// that release did: without `data.records`, for one, it learnt every file as plain text.
fn stored_config(text: &str, has_tokenizer: bool) -> Result<Config> {
    let mut config = Config::parse(text, "its config", &[])?;
    let tables: toml::Table = text.parse().unwrap_or_default();
    if tables.get("data").and_then(|data| data.get("records")).is_none() {
        config.data.records = Some(Records::None);
    }
    if tables.get("data").and_then(|data| data.get("trim")).is_none() {
        config.data.read_as_release_0_2(has_tokenizer);
    }
    Ok(config)
}

fn field<'a>(metadata: &'a BTreeMap<String, String>, key: &str) -> Result<&'a String> {
    metadata.get(key).with_context(|| format!("it has no {key}, so tapegrad did not write it"))
}

fn check_format(metadata: &BTreeMap<String, String>) -> Result<()> {
    ensure!(
        metadata.contains_key("format_version") || !metadata.contains_key("format"),
        "it is an export, or another program's weights. Give the folder that `tapegrad train` wrote"
    );
    let version = field(metadata, "format_version")?;
    ensure!(
        version.parse().is_ok_and(|version: u32| (1..=FORMAT_VERSION).contains(&version)),
        "its format is {} and this release reads 1 to {FORMAT_VERSION}; a later format needs a later tapegrad",
        excerpt(version)
    );
    Ok(())
}

/// For a tensor of the optimizer's state, the name of its weight. For any other tensor, its own name.
fn weight_of(name: &str) -> &str {
    name.strip_prefix(OPTIMIZER_PREFIX)
        .and_then(|rest| rest.split_once('.'))
        .map_or(name, |(_, weight)| weight)
}

/// The shape of each weight that the file holds. A checkpoint with a base holds only the weights that learn.
fn stored_shapes(config: &Config, has_base: bool, tensors: &Tensors) -> BTreeMap<String, Vec<usize>> {
    let stored = config.parameters().into_iter().filter(|parameter| !(has_base && parameter.is_frozen));
    let mut shapes = BTreeMap::from_iter(stored.map(|parameter| (parameter.name, parameter.shape)));
    let has_positions = shapes.contains_key("position_embedding.weight");
    if let Some(rows) = tensors.get(Checkpoint::LATER_POSITIONS).filter(|_| has_positions) {
        let width = config.model.width;
        shapes.insert(Checkpoint::LATER_POSITIONS.into(), vec![rows.len() / width, width]);
    }
    shapes
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;
    use crate::config::PRESETS;

    /// A small checkpoint in which every value differs, and only those of one matrix need F64.
    pub fn checkpoint(preset: &str) -> Checkpoint {
        let sizes = ["model.vocab=5", "model.width=8", "model.mlp_width=3", "model.context=2"];
        let config = Config::load(preset, &sizes).unwrap();
        let mut counter = (1..).map(|count| f64::from(count) / 1024.0);
        let mut tensors: Tensors = stored_shapes(&config, false, &Tensors::new())
            .into_iter()
            .map(|(name, shape)| (name, counter.by_ref().take(shape.iter().product()).collect()))
            .collect();
        let first = tensors.get_mut("layers.0.mlp.up.weight").unwrap();
        *first = first.iter().map(|value| value + 0.1).collect();
        let vocabulary = Vocabulary::new("a\"é".chars(), config.model.kind == ModelKind::Encoder);
        let classes = config.model.task.map_or(Vec::new(), |_| vec!["no".into(), "yes".into()]);
        Checkpoint {
            config,
            vocabulary,
            schema: Schema { classes, ..Schema::default() },
            step: 7,
            engine: "golden".into(),
            data_sha256: "00".into(),
            tensors,
            base: None,
        }
    }

    #[test]
    fn a_checkpoint_reads_back_exactly() {
        for (preset, _) in PRESETS {
            let mut original = checkpoint(preset);
            let hash = weights_sha256(&original.tensors);
            original.tensors.insert("optimizer.momentum.token_embedding.weight".into(), vec![0.5; 40].into());
            assert_eq!(weights_sha256(&original.tensors), hash);
            assert_eq!(Checkpoint::from_bytes(&original.to_bytes()).unwrap(), original);
        }
    }

    #[test]
    fn a_checkpoint_cut_at_any_byte_is_refused() {
        let bytes = checkpoint("microgpt").to_bytes();
        assert!((0..bytes.len()).all(|length| Checkpoint::from_bytes(&bytes[..length]).is_err()));
    }

    #[test]
    fn a_change_to_any_byte_is_refused_or_changes_nothing() {
        let original = checkpoint("microgpt");
        let mut bytes = original.to_bytes();
        for place in 0..bytes.len() {
            bytes[place] ^= 1;
            assert!(Checkpoint::from_bytes(&bytes).ok().is_none_or(|read| read == original), "byte {place}");
            bytes[place] ^= 1;
        }
    }

    #[test]
    fn another_programs_weights_are_refused_by_their_header_alone() {
        let bytes = tensor_file::encode(
            &[("format", "pt".into())],
            [("a", &[2][..], &vec![1.0, 2.0].into())].into_iter(),
        )
        .to_vec();
        // Without its tensors, a reader of the whole file would call it damaged.
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, &bytes[..bytes.len() - 8]).unwrap();
        let error = Checkpoint::read(file.path()).unwrap_err();
        assert!(error.to_string().contains("another program's weights"), "{error}");
    }

    #[test]
    fn tensors_that_do_not_suit_the_model_are_refused() {
        let mut lacking = checkpoint("microgpt");
        lacking.tensors.remove("head.weight");
        let error = Checkpoint::from_bytes(&lacking.to_bytes()).unwrap_err();
        assert_eq!(error.to_string(), "it lacks the tensor head.weight");
    }
}
