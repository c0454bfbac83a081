//! Opens whatever a user gives as a model: a checkpoint, an adapter with its base, or another program's weights.

use std::{
    fs::File,
    io::Read,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow};

use super::{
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
};

pub struct Opened {
    /// With all its weights, at the longest context that it was made for.
    pub checkpoint: Checkpoint,
    /// The context that it was last trained at, or for an imported model that of the `lora` preset.
    pub context: usize,
}

/// `base` is where an adapter's base is now. `wanted` says what another program's weights leave unsaid. If it
/// asks for LoRA, a model without adapters becomes its own base.
pub fn open(path: &Path, base: Option<&Path>, wanted: &Config) -> Result<Opened> {
    let mut checkpoint = read(path, wanted, None)?;
    let mut context = checkpoint.config.model.context;
    if checkpoint.is_imported() {
        context = context.min(Config::load("lora", &[])?.model.context);
    }
    match (checkpoint.base.clone(), base) {
        (Some(recorded), _) => add_base(&mut checkpoint, &recorded, base)?,
        (None, Some(_)) => refuse!("{} is a whole model and no adapter: leave out --base", path.display()),
        (None, None) if wanted.train.lora_rank > 0 && checkpoint.config.train.lora_rank == 0 => {
            checkpoint.base = Some(Base { name: name_of(path), sha256: weights_sha256(&checkpoint.tensors) });
        }
        (None, None) => {}
    }
    Ok(Opened { checkpoint, context })
}

fn name_of(path: &Path) -> String {
    // A file in Hugging Face's cache is a link, whose target has no config.json beside it.
    let absolute = if path.is_dir() { path.canonicalize() } else { std::path::absolute(path) };
    let absolute = absolute.ok().filter(|path| path.exists());
    absolute.as_deref().unwrap_or(path).to_string_lossy().into()
}

fn add_base(adapter: &mut Checkpoint, recorded: &Base, moved: Option<&Path>) -> Result<()> {
    let path = moved.unwrap_or(Path::new(&recorded.name));
    let base = read(path, &adapter.config, Some(&adapter.vocabulary));
    let is_base = |model: &Checkpoint| weights_sha256(&model.tensors) == recorded.sha256;
    let kept = if base.as_ref().is_ok_and(is_base) { None } else { find_kept(path, is_base) };
    let (path, base) = match &kept {
        Some((path, base)) => (path.as_path(), Ok(base.clone())),
        None => (path, base),
    };
    let base = base.context("the adapter needs its base. If that has moved, give it with --base")?;
    let (context, sha256) = (base.config.model.context, weights_sha256(&base.tensors));
    if sha256 != recorded.sha256 || base.config.model != (Model { context, ..adapter.config.model.clone() }) {
        refuse!(
            "{} is not the base that the adapter was trained on. That was {}, whose weights had the hash {}, and \
             these have {sha256}{}. Give the right one with --base",
            path.display(),
            recorded.name,
            recorded.sha256,
            if sha256 == recorded.sha256 { " in a model of other settings" } else { "" }
        );
    }
    let frozen = adapter.config.frozen_names();
    adapter.tensors.extend(base.tensors.into_iter().filter(|(name, _)| frozen.contains(name)));
    adapter.config.model.context = adapter.config.model.context.max(context);
    adapter.base = Some(Base { name: name_of(path), sha256 });
    Ok(())
}

/// Looks among the earlier models of the folder that `model` is or lies in. A later run there renames the base.
fn find_kept(model: &Path, is_base: impl Fn(&Checkpoint) -> bool) -> Option<(PathBuf, Checkpoint)> {
    kept_models(Checkpoint::file(model).parent()?).into_iter().find_map(|path| {
        let kept = Checkpoint::read(&path).ok().filter(&is_base)?;
        Some((path, kept))
    })
}

/// `vocabulary` stands in for that of another program's weights.
fn read(path: &Path, wanted: &Config, vocabulary: Option<&Vocabulary>) -> Result<Checkpoint> {
    let (file, name) = (Checkpoint::file(path), path.to_string_lossy());
    // A pipe can be read only once.
    let metadata = file.is_file().then(|| File::open(&file).ok()).flatten().map(tensor_file::read_metadata);
    let is_ours = matches!(&metadata, Some(Ok(metadata)) if metadata.contains_key("format_version"));
    let folder = if path.is_dir() { path } else { path.parent().unwrap_or(path) };
    let is_in_folder =
        path.is_dir() || path.ends_with(Checkpoint::FILE_NAME) || path.ends_with("config.json");
    let has_settings = ["config.json", "adapter_config.json"].iter().any(|name| folder.join(name).exists());

    let imported = match metadata {
        _ if is_ours => return Checkpoint::read(path),
        _ if is_in_folder && has_settings => {
            import::from_folder(&Source::Folder(folder.into()), wanted, vocabulary)
        }
        Some(Ok(_)) => import::from_plain(&file, wanted, vocabulary),
        Some(Err(_)) if is_pickle(&file) => {
            Err(anyhow!("it is a pickle, which is not read. Save its tensors with safetensors"))
        }
        None if !path.exists() && is_name(&name) => Repository::open(&name)
            .context("there is no such file or folder")
            .and_then(|repository| import::from_folder(&Source::Hub(repository), wanted, vocabulary)),
        _ => return Checkpoint::read(path),
    };
    Ok(imported.map_err(|error| Failure::Input(format!("cannot use the model {name}: {error:#}")))?)
}

/// PyTorch's files are zip archives, and its older ones bare pickles.
fn is_pickle(path: &Path) -> bool {
    let mut start = [0; 2];
    File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && [*b"PK", [0x80, 2]].contains(&start)
}
