//! Tiny Tapeout's repository `tt-support-tools`. It has the precheck, and the tile templates, which are the DEF files
//! that place the pins of a project of each size.

use std::{env, fs, path::PathBuf};

use anyhow::{Context, Result};

use crate::{
    error::Failure,
    process::{Process, ShuttleTiles},
    tools::{self, Tool},
};

const ADDRESS: &str = "https://github.com/TinyTapeout/tt-support-tools";
const CACHE_NAME: &str = "tt-support-tools";
/// The environment variable that names a checkout to use in place of the pinned commit.
const OWN_CHECKOUT: &str = "TT_SUPPORT_TOOLS";
const GIT: Tool =
    Tool { apt_package: Some("git"), ..Tool::for_layout("git", "fetching Tiny Tapeout's tools") };

/// The checkout for this process, if there is one yet.
pub fn installed(process: &Process) -> Option<PathBuf> {
    let own = env::var_os(OWN_CHECKOUT).and_then(|folder| std::path::absolute(folder).ok());
    own.or_else(|| tools::find_cached(CACHE_NAME, &[process.tiles.tools_commit]))
}

/// Fetches the checkout for this process, with git, which is installed first if need be.
pub fn install(process: &Process) -> Result<()> {
    if installed(process).is_none() {
        tools::install(&[GIT])?;
        fetch(process)?;
    }
    Ok(())
}

fn fetch(process: &Process) -> Result<PathBuf> {
    let commit = process.tiles.tools_commit;
    let checkout = tools::cached(CACHE_NAME, &[commit], |folder| {
        log::info!("fetching {ADDRESS} at {commit}");
        let git = |arguments: &[&str]| tools::run(GIT.command()?.current_dir(folder).args(arguments));
        git(&["init", "--quiet"])?;
        git(&["fetch", "--quiet", "--depth=1", ADDRESS, commit])?;
        git(&["checkout", "--quiet", commit]).map(drop)
    });
    checkout.with_context(|| format!("cannot fetch {ADDRESS}; set {OWN_CHECKOUT} to a copy of it"))
}

/// The DEF file that places the pins of a project of this size.
pub fn tile_template(tiles: ShuttleTiles) -> Result<String> {
    let process = tiles.process;
    let name = format!("tt_block_{tiles}_{}.def", tiles.process.tiles.template_suffix);
    let in_tools = format!("tech/{}/def", process.pdk);
    let of_process = |folder: PathBuf| folder.join(process.pdk).join("def");
    let given = [
        env::var_os("TT_DEF_DIR").map(PathBuf::from),
        env::var_os("TT_TECH_DIR").map(|tech| of_process(tech.into())),
    ];
    let paths = Vec::from_iter(given.into_iter().flatten().map(|folder| folder.join(&name)));
    let path = match paths.iter().find(|path| path.exists()).or(paths.first()) {
        Some(path) => path.clone(),
        None => installed(process).map_or_else(|| fetch(process), Ok)?.join(&in_tools).join(&name),
    };
    fs::read_to_string(&path).map_err(|error| {
        let fix = format!("Point TT_DEF_DIR at {in_tools} of tt-support-tools, or unset it");
        Failure::Tool(format!("cannot read the tile template {}: {error}. {fix}", path.display())).into()
    })
}
