//! Opens whatever a user gives as a model: a checkpoint, an adapter with its base, or another program's weights.
//!
//! An adapter is what a LoRA run trains, and its base is the frozen model that it adapts. The hub is Hugging Face's.

use std::{
    fs::File,
    io::Read,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow};

use super::{
    base_paths, defaults,
    download::{Repository, is_name},
    import,
    source::Source,
};
use crate::{
    checkpoint::{Base, Checkpoint, tensor_file, weights_sha256},
    config::{Config, Model},
    data::Vocabulary,
    error::{Failure, refuse},
    files::kept_models,
    text::excerpt,
};

pub struct Opened {
    /// The model with all its weights. An adapter has the context of its base, if that is longer than its own.
    pub checkpoint: Checkpoint,
    /// The context that the model was last trained at, or for an imported model the default one.
    pub context: usize,
}

/// Opens the model at `path`. If that is an adapter, `base` may say where its base is now.
///
/// `wanted` gives the shape and the tokens that another program's weights do not state. If it asks for LoRA, a model
/// without adapters is recorded as the base of the adapters to come.
pub fn open(path: &Path, base: Option<&Path>, wanted: &Config) -> Result<Opened> {
    let mut checkpoint = read(path, wanted, None)?;
    let mut context = checkpoint.config.model.context;
    if checkpoint.is_imported() {
        context = context.min(defaults::CONTEXT);
    }
    match (checkpoint.base.clone(), base) {
        (Some(recorded), Some(base)) => add_base(&mut checkpoint, &recorded, &[base.into()])?,
        (Some(recorded), None) => {
            add_base(&mut checkpoint, &recorded, &base_paths::candidates(&recorded, path))?
        }
        (None, Some(_)) => refuse!("{} is a whole model and no adapter: leave out --base", path.display()),
        (None, None) if wanted.train.lora_rank > 0 && checkpoint.config.train.lora_rank == 0 => {
            checkpoint.base = Some(base_at(path, weights_sha256(&checkpoint.tensors)));
        }
        (None, None) => {}
    }
    if let Some(base) = checkpoint.base.as_ref().filter(|_| wanted.train.lora_rank > 0) {
        base_paths::remember(base);
    }
    Ok(Opened { checkpoint, context })
}

/// The record of a base that was read from `path`, which is a name on the hub if no such file exists.
fn base_at(path: &Path, sha256: String) -> Base {
    // A file in Hugging Face's cache is a link, whose target has no config.json beside it.
    let absolute = if path.is_dir() { path.canonicalize() } else { std::path::absolute(path) };
    let absolute = absolute.ok().filter(|path| path.exists());
    Base { name: absolute.as_deref().unwrap_or(path).to_string_lossy().into(), sha256, path_key: None }
}

/// Gives `adapter` the frozen weights of its `recorded` base, from the first of the `places` that has that model.
fn add_base(adapter: &mut Checkpoint, recorded: &Base, places: &[PathBuf]) -> Result<()> {
    let mut first_error = None;
    // A later run in the base's folder renames the base, and keeps it there.
    let kept = places.iter().flat_map(|place| kept_models(Checkpoint::file(place).parent().unwrap_or(place)));
    for place in places.iter().cloned().chain(kept) {
        match read_base(&place, adapter, recorded) {
            Ok(mut base) => {
                base.set_context(base.known_context())?;
                let frozen = adapter.config.frozen_names();
                adapter.tensors.extend(base.tensors.into_iter().filter(|(name, _)| frozen.contains(name)));
                adapter.config.model.context = adapter.config.model.context.max(base.config.model.context);
                adapter.base = Some(base_at(&place, recorded.sha256.clone()));
                return Ok(());
            }
            Err(error) => first_error = first_error.or(Some(error)),
        }
    }
    let Some(error) = first_error else {
        refuse!(
            "the adapter needs its base, {}, which is not where it was: give it with --base",
            excerpt(&recorded.name)
        );
    };
    Err(error)
}

/// Reads the model at `path`, and refuses it unless it is the `recorded` base of `adapter`.
fn read_base(path: &Path, adapter: &Checkpoint, recorded: &Base) -> Result<Checkpoint> {
    let base = read(path, &adapter.config, Some(&adapter.vocabulary))
        .context("the adapter needs its base. If that has moved, give it with --base")?;
    let sha256 = weights_sha256(&base.tensors);
    let expected_model = Model {
        context: base.config.model.context,
        family: base.config.model.family,
        ..adapter.config.model.with_head_of(&base.config.model)
    };
    if sha256 != recorded.sha256 || base.config.model != expected_model {
        refuse!(
            "{} is not the base that the adapter was trained on. That was {}, whose weights had the hash {}, and \
             these have {sha256}{}. Give the right one with --base",
            path.display(),
            recorded.name,
            recorded.sha256,
            if sha256 == recorded.sha256 { " in a model of other settings" } else { "" }
        );
    }
    Ok(base)
}

/// Reads a model of any kind. For another program's weights, `vocabulary` takes the place of their own tokenizer.
fn read(path: &Path, wanted: &Config, vocabulary: Option<&Vocabulary>) -> Result<Checkpoint> {
    let file = Checkpoint::file(path);
    let name = path.to_string_lossy();
    // Only a regular file has its header read ahead, since a pipe can be read only once.
    let metadata = file.is_file().then(|| File::open(&file).ok()).flatten().map(tensor_file::read_metadata);
    let is_checkpoint = matches!(&metadata, Some(Ok(metadata)) if metadata.contains_key("format_version"));
    let folder = if path.is_dir() { path } else { path.parent().unwrap_or(path) };
    let stands_for_folder =
        path.is_dir() || path.ends_with(Checkpoint::FILE_NAME) || path.ends_with("config.json");
    let has_settings = ["config.json", "adapter_config.json"].iter().any(|name| folder.join(name).exists());

    let imported = match metadata {
        _ if is_checkpoint => return Checkpoint::read(path),
        _ if stands_for_folder && has_settings => {
            import::from_folder(&Source::Folder(folder.into()), wanted, vocabulary)
        }
        Some(Ok(_)) => import::from_plain(&file, wanted, vocabulary),
        Some(Err(_)) if is_pickle(&file) => {
            Err(anyhow!("it is a pickle, which is not read. Save its tensors with safetensors"))
        }
        None if !path.exists() && is_name(&name) => Repository::open(&name)
            .context("there is no such file or folder")
            .and_then(|repository| import::from_folder(&Source::Hub(repository.into()), wanted, vocabulary)),
        // This reads a pipe, and says what is wrong with anything else.
        _ => return Checkpoint::read(path),
    };
    Ok(imported.map_err(|error| Failure::Input(format!("cannot use the model {name}: {error:#}")))?)
}

/// Whether the file starts as one from `torch.save` does: as a zip archive, or in older versions as a bare pickle.
fn is_pickle(path: &Path) -> bool {
    let mut start = [0; 2];
    File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && [*b"PK", [0x80, 2]].contains(&start)
}
