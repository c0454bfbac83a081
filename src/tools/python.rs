//! Python, and environments in the cache for the tools that come from PyPI.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result};

use super::{Tool, cache_dir, install, private_prefix, run};
use crate::files;

/// Debian's `python3` cannot make an environment until `python3-venv` gives it `ensurepip`.
const PYTHON: Tool = Tool {
    program: "python3",
    purpose: "installing tools from PyPI",
    version_arguments: &["-c", "import ensurepip, platform; print(platform.python_version())"],
    oldest_version: Some("3.10"),
    setup: "tapegrad setup asic",
    apt_package: Some("python3-venv"),
    conda_package: Some("python=3.12"),
};

/// The file that marks an environment as whole.
const FINISHED: &str = "finished";

/// Gives the `bin` folder of an environment that `pip install` has filled with these `arguments`. It is made first,
/// unless an earlier run has finished it. An environment holds its own path, so [`super::cached`] cannot build it.
pub fn python_environment(name: &str, arguments: &[&str]) -> Result<PathBuf> {
    let folder = environment_folder(name, arguments);
    let bin = folder.join("bin");
    let unusable =
        || format!("cannot use the cache {}; set TAPEGRAD_CACHE to another folder", folder.display());
    fs::create_dir_all(cache_dir()).with_context(unusable)?;
    let lock = File::create(folder.with_extension("lock")).with_context(unusable)?;
    lock.lock().with_context(unusable)?;
    if installed_environment(name, arguments).is_none() {
        install(&[PYTHON])?;
        log::info!("installing {name} in {}", folder.display());
        run(PYTHON.command()?.args(["-m", "venv", "--clear"]).arg(&folder))?;
        run(Command::new(bin.join("python")).args(["-m", "pip", "install"]).args(arguments))?;
        fs::write(folder.join(FINISHED), "")?;
    }
    Ok(bin)
}

/// The `bin` folder of the environment that [`python_environment`] has made, if it has.
pub fn installed_environment(name: &str, arguments: &[&str]) -> Option<PathBuf> {
    let folder = environment_folder(name, arguments);
    // The environment's Python is a link, which breaks if the system's is removed.
    (folder.join(FINISHED).exists() && folder.join("bin/python").exists()).then(|| folder.join("bin"))
}

fn environment_folder(name: &str, arguments: &[&str]) -> PathBuf {
    /// The digits of the arguments' hash in the folder's name.
    const HASH_DIGITS: usize = 16;
    cache_dir().join(format!("{name}-{}", &files::sha256(arguments.join(" "))[..HASH_DIGITS]))
}

/// Puts a `program` of an environment's `bin` folder where [`Tool::find`] looks.
pub fn expose(bin: &Path, program: &str) -> Result<()> {
    let links = private_prefix().join("bin");
    fs::create_dir_all(&links)?;
    // A link whose target has been deleted may be in the way.
    fs::remove_file(links.join(program)).ok();
    Ok(std::os::unix::fs::symlink(bin.join(program), links.join(program))?)
}
