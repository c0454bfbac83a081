//! Finding and installing LibreLane and Tiny Tapeout's tile templates, the DEF files that place the pins of a project
//! of each size.

use std::{
    env, fs,
    io::Read,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result};

use super::container::ContainerEngine;
use crate::{
    config::ProcessName,
    error::Failure,
    process::{self, Process, ShuttleTiles},
    tools::{self, Child, PYTHON, Tool, cache_dir, cached, run},
};

/// The release that Tiny Tapeout requires for the default shuttle, or manufacturing run.
const LIBRELANE_VERSION: &str = "3.0.14";
const SUPPORT_TOOLS: &str = "https://github.com/TinyTapeout/tt-support-tools";

const fn for_layout(program: &'static str, purpose: &'static str, apt_package: Option<&'static str>) -> Tool {
    Tool {
        program,
        purpose,
        version_arguments: &["--version"],
        oldest_version: None,
        setup: "tapegrad setup asic",
        apt_package,
        conda_package: None,
    }
}

/// The settings in `openlane/` use variables that LibreLane has had since 3.0.
pub const LIBRELANE: Tool =
    Tool { oldest_version: Some("3.0"), ..for_layout("librelane", "synthesis and layout", None) };
const GIT: Tool = for_layout("git", "fetching Tiny Tapeout's tile templates", Some("git"));

/// Installs what is missing. LibreLane comes from PyPI, as in Tiny Tapeout's guide; it then runs its tools in Docker,
/// and fetches their container image and the PDK on its first run.
pub fn setup() -> Result<()> {
    tools::install(&tools::SIMULATION_TOOLS)?;
    let link = tools::private_prefix().join("bin/librelane");
    // A LibreLane that tapegrad installed is upgraded to the pinned version. One that the user installed is left
    // alone.
    let is_outdated = LIBRELANE.find().is_ok_and(|found| found == link)
        && tools::is_older(&LIBRELANE.version()?, LIBRELANE_VERSION);
    if is_outdated || LIBRELANE.find().is_err() {
        tools::install(&[PYTHON])?;
        let environment = cache_dir().join("librelane");
        let requirement = format!("librelane=={LIBRELANE_VERSION}");
        log::info!("installing {requirement} in {}", environment.display());
        run(PYTHON.command()?.args(["-m", "venv", "--clear"]).arg(&environment))?;
        run(Command::new(environment.join("bin/python")).args(["-m", "pip", "install", &requirement]))?;
        tools::expose(&environment.join("bin"), LIBRELANE.program)?;
    }
    if ["TT_DEF_DIR", "TT_TECH_DIR"].iter().all(|variable| env::var_os(variable).is_none()) {
        tools::install(&[GIT])?;
        // Another foundry process's templates are fetched when they are first needed.
        support_tools(process::of(ProcessName::default()).tiles.tools_commit)?;
    }
    LibreLane::find().map(drop)
}

/// A LibreLane that can run its tools.
pub struct LibreLane {
    /// The container engine. It is needed only by LibreLane from PyPI, when OpenROAD is not on PATH.
    engine: Option<ContainerEngine>,
}

impl LibreLane {
    pub fn find() -> Result<Self> {
        let is_bare = is_python_entry_point(&LIBRELANE.find()?) && which::which("openroad").is_err();
        Ok(Self { engine: is_bare.then(ContainerEngine::find).transpose()? })
    }

    /// Starts LibreLane. `prepare` adds the run's own arguments to the command.
    pub(super) fn spawn(&self, process: &Process, prepare: impl FnOnce(&mut Command)) -> Result<Child> {
        let mut command = LIBRELANE.command()?;
        if self.engine.is_some() {
            // Flags after `--dockerized` go to the LibreLane inside the container. The outer one needs `--pdk-root`
            // too, so that it mounts the PDK.
            command.args(pdk_root_flag()).args(["--docker-no-tty", "--dockerized"]);
        }
        // The user's shell may have these set for another process, and LibreLane would obey them.
        for variable in ["PDK", "STD_CELL_LIBRARY", "PAD_CELL_LIBRARY"] {
            command.env_remove(variable);
        }
        prepare(command.args(pdk_root_flag()).args(["--pdk", process.pdk]));
        match &self.engine {
            Some(engine) => engine.spawn(&mut command),
            None => Child::spawn(&mut command),
        }
    }
}

fn pdk_root_flag() -> Vec<PathBuf> {
    let root = env::var_os("PDK_ROOT").filter(|root| !root.is_empty());
    root.and_then(|root| std::path::absolute(root).ok())
        .map_or(Vec::new(), |root| vec!["--pdk-root".into(), root])
}

fn is_python_entry_point(program: &Path) -> bool {
    let mut start = Vec::new();
    fs::File::open(program).and_then(|file| file.take(1024).read_to_end(&mut start)).is_ok()
        && String::from_utf8_lossy(&start).contains("from librelane.")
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
        None => support_tools(process.tiles.tools_commit)?.join(&in_tools).join(&name),
    };
    fs::read_to_string(&path).map_err(|error| {
        let fix = format!("Point TT_DEF_DIR at {in_tools} of tt-support-tools, or unset it");
        Failure::Tool(format!("cannot read the tile template {}: {error}. {fix}", path.display())).into()
    })
}

fn support_tools(commit: &str) -> Result<PathBuf> {
    let checkout = cached("tt-support-tools", &[commit], |folder| {
        log::info!("fetching the tile templates from {SUPPORT_TOOLS}");
        let git = |arguments: &[&str]| run(GIT.command()?.current_dir(folder).args(arguments));
        git(&["init", "--quiet"])?;
        git(&["fetch", "--quiet", "--depth=1", SUPPORT_TOOLS, commit])?;
        git(&["checkout", "--quiet", commit]).map(drop)
    });
    checkout.context("cannot fetch the tile templates; set TT_DEF_DIR to a copy")
}
