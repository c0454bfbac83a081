//! What a checkpoint holds.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use sha2::{Digest, Sha256};

use super::tensor_file::{self, TensorFile};
use crate::{
    config::{Config, Model, ModelKind, Records},
    data::Vocabulary,
    error::Failure,
    files,
    text::excerpt,
};

const FORMAT_VERSION: &str = "1";
const MAX_CHECKPOINT_BYTES: u64 = 2 << 30;
const CHECKSUM: &str = "checksum";
const OPTIMIZER_PREFIX: &str = "optimizer.";

#[derive(Clone, Debug, PartialEq)]
pub struct Checkpoint {
    /// With `model.vocab` filled in.
    pub config: Config,
    pub vocabulary: Vocabulary,
    /// The steps taken.
    pub step: u64,
    pub engine: String,
    pub data_sha256: String,
    /// The model's weights, and any optimizer state: real values by name, row after row.
    pub tensors: BTreeMap<String, Vec<f64>>,
}

impl Checkpoint {
    pub const FILE_NAME: &str = "model.safetensors";

    /// The file that `path` names: itself, or the checkpoint in a run's folder.
    pub fn file(path: &Path) -> PathBuf {
        if path.is_dir() { path.join(Self::FILE_NAME) } else { path.into() }
    }

    pub fn read(path: &Path) -> Result<Self> {
        let path = Self::file(path);
        let unusable =
            |error| Failure::Input(format!("cannot use the checkpoint {}: {error:#}", path.display()));
        // Another program's weights may be gigabytes, and their header tells. A pipe can be read only once.
        if fs::metadata(&path).is_ok_and(|file| file.is_file() && file.len() <= MAX_CHECKPOINT_BYTES)
            && let Ok(file) = File::open(&path)
        {
            tensor_file::read_metadata(file)
                .and_then(|metadata| check_format(&metadata))
                .map_err(unusable)?;
        }
        Ok(Self::from_bytes(&files::read(&path, MAX_CHECKPOINT_BYTES, "checkpoint")?).map_err(unusable)?)
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let TensorFile { metadata, shapes, values } = tensor_file::decode(bytes)?;
        check_format(&metadata)?;
        let field = |key| field(&metadata, key);
        if let Some(stored) = metadata.get(CHECKSUM) {
            ensure!(
                *stored == checksum(metadata.iter().map(|(key, text)| (&**key, &**text)), &values),
                "it is damaged: its contents do not match its checksum. Use another copy; or, if you edited it \
                 on purpose, remove `{CHECKSUM}` from its metadata"
            );
        }
        let config = stored_config(field("config")?)?;
        let strings: Vec<String> =
            serde_json::from_str(field("vocabulary")?).context("its vocabulary is damaged")?;
        let vocabulary = Vocabulary::from_strings(&strings)?;
        ensure!(
            config.model.vocab.is_some_and(|vocab| vocab >= vocabulary.size())
                && vocabulary.mask().is_some() == (config.model.kind == ModelKind::Encoder),
            "its vocabulary does not suit its model"
        );

        let weights = weight_shapes(&config.model);
        for name in weights.keys().chain(shapes.keys()) {
            let expected =
                weights.get(weight_of(name)).with_context(|| format!("its model has no place for {name}"))?;
            let shape = shapes.get(name).with_context(|| format!("it lacks the tensor {name}"))?;
            ensure!(shape == expected, "its tensor {name} is {shape:?}, but its model needs {expected:?}");
        }
        Ok(Self {
            config,
            vocabulary,
            step: field("step")?.parse().context("its step is damaged")?,
            engine: field("engine")?.clone(),
            data_sha256: field("data_sha256")?.clone(),
            tensors: values,
        })
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let mut metadata = vec![
            ("format_version", FORMAT_VERSION.into()),
            ("config", self.config.to_full_toml()),
            ("vocabulary", serde_json::Value::from(self.vocabulary.to_strings()).to_string()),
            ("step", self.step.to_string()),
            ("engine", self.engine.clone()),
            ("tapegrad_version", env!("CARGO_PKG_VERSION").into()),
            ("data_sha256", self.data_sha256.clone()),
        ];
        metadata
            .push((CHECKSUM, checksum(metadata.iter().map(|(key, text)| (*key, &**text)), &self.tensors)));
        let shapes = weight_shapes(&self.config.model);
        let tensors =
            self.tensors.iter().map(|(name, values)| (&**name, &*shapes[weight_of(name)], &**values));
        tensor_file::encode(&metadata, tensors)
    }

    /// One that is not cannot be read back.
    pub fn is_finite(&self) -> bool {
        self.tensors.values().flatten().all(|value| value.is_finite())
    }

    /// Drops the optimizer's state.
    pub fn keep_weights_only(&mut self) {
        self.tensors.retain(|name, _| !name.starts_with(OPTIMIZER_PREFIX));
    }
}

/// A config that lacks `data.records` is of a model that learnt every file as plain text.
fn stored_config(text: &str) -> Result<Config> {
    let mut config = Config::parse(text, "its config", &[])?;
    let tables: toml::Table = text.parse().unwrap_or_default();
    if tables.get("data").and_then(|data| data.get("records")).is_none() {
        config.data.records = Some(Records::None);
    }
    Ok(config)
}

/// A CRC-32 of the other metadata and the tensors. It does not depend on how the file lays them out.
fn checksum<'a>(
    metadata: impl Iterator<Item = (&'a str, &'a str)>,
    tensors: &BTreeMap<String, Vec<f64>>,
) -> String {
    let mut crc = crc32fast::Hasher::new();
    for (key, text) in BTreeMap::from_iter(metadata.filter(|(key, _)| *key != CHECKSUM)) {
        crc.update(format!("{key}\0{text}\0").as_bytes());
    }
    for (name, values) in tensors {
        crc.update(format!("{name}\0").as_bytes());
        for stretch in values.chunks(1024) {
            crc.update(Vec::from_iter(stretch.iter().map(|value| value.to_le_bytes())).as_flattened());
        }
    }
    format!("{:08x}", crc.finalize())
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
        version == FORMAT_VERSION,
        "its format is {} and this release reads {FORMAT_VERSION}; a later format needs a later tapegrad",
        excerpt(version)
    );
    Ok(())
}

/// The hash of the model's weights in name order, as little-endian f64. Optimizer state is left out.
pub fn weights_sha256(tensors: &BTreeMap<String, Vec<f64>>) -> String {
    let mut hash = Sha256::new();
    for (_, values) in tensors.iter().filter(|(name, _)| !name.starts_with(OPTIMIZER_PREFIX)) {
        values.iter().for_each(|value| hash.update(value.to_le_bytes()));
    }
    files::hex(&hash.finalize())
}

/// The weight that a tensor is, or is the `optimizer.KIND.` state of.
fn weight_of(name: &str) -> &str {
    name.strip_prefix(OPTIMIZER_PREFIX)
        .and_then(|rest| rest.split_once('.'))
        .map_or(name, |(_, weight)| weight)
}

pub(super) fn weight_shapes(model: &Model) -> BTreeMap<String, Vec<usize>> {
    model.parameters().into_iter().map(|parameter| (parameter.name, parameter.shape)).collect()
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;
    use crate::config::PRESETS;

    /// Every value differs, and only those of the position embedding need F64.
    pub fn checkpoint(preset: &str) -> Checkpoint {
        let sizes = ["model.vocab=5", "model.width=4", "model.mlp_width=3", "model.context=2"];
        let config = Config::load(preset, &sizes).unwrap();
        let mut counter = (1..).map(|count| f64::from(count) / 1024.0);
        let mut tensors: BTreeMap<String, Vec<f64>> = weight_shapes(&config.model)
            .into_iter()
            .map(|(name, shape)| (name, counter.by_ref().take(shape.iter().product()).collect()))
            .collect();
        tensors.get_mut("position_embedding.weight").unwrap()[0] = 0.1;
        let vocabulary = Vocabulary::new("a\"é".chars(), config.model.kind == ModelKind::Encoder);
        Checkpoint { config, vocabulary, step: 7, engine: "golden".into(), data_sha256: "00".into(), tensors }
    }

    #[test]
    fn a_checkpoint_reads_back_exactly() {
        for (preset, _) in PRESETS {
            let mut original = checkpoint(preset);
            assert_eq!(
                original.tensors.values().flatten().count() as u64,
                original.config.model.parameter_count()
            );
            let hash = weights_sha256(&original.tensors);
            original.tensors.insert("optimizer.momentum.token_embedding.weight".into(), vec![0.5; 20]);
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
        let bytes =
            tensor_file::encode(&[("format", "pt".into())], [("a", &[2][..], &[1.0, 2.0][..])].into_iter());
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
