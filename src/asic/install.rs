//! Finding and installing LibreLane and Tiny Tapeout's tile templates.

use std::{
    env, fs,
    io::Read,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result};

use super::tiles::Tiles;
use crate::{
    console::note,
    error::Failure,
    tools::{self, Tool, cache_dir, cached, run},
};

/// The release that the default shuttle pins.
const LIBRELANE_REQUIREMENT: &str = "librelane==3.0.3";
const SUPPORT_TOOLS: &str = "https://github.com/TinyTapeout/tt-support-tools";
const SUPPORT_TOOLS_COMMIT: &str = "dfa73d614c6e8f7e55b860a743016d58cfe428e8";

const fn for_layout(program: &'static str, purpose: &'static str, apt_package: Option<&'static str>) -> Tool {
    Tool {
        program,
        purpose,
        version_flag: "--version",
        setup: "tapegrad setup asic",
        apt_package,
        conda_package: None,
    }
}

pub const LIBRELANE: Tool = for_layout("librelane", "synthesis and layout", None);
const PYTHON: Tool = for_layout("python3", "installing LibreLane", Some("python3-venv"));
const GIT: Tool = for_layout("git", "fetching Tiny Tapeout's tile templates", Some("git"));

/// Installs what is missing. LibreLane comes from PyPI, as in Tiny Tapeout's guide; it then runs its tools
/// in Docker, and fetches their image and the PDK on its first run.
pub fn setup() -> Result<()> {
    tools::install(&tools::SIMULATION_TOOLS)?;
    if LIBRELANE.find().is_err() {
        tools::install(&[PYTHON])?;
        let environment = cache_dir().join("librelane");
        note!("installing {LIBRELANE_REQUIREMENT} in {}", environment.display());
        run(PYTHON.command()?.args(["-m", "venv", "--clear"]).arg(&environment))?;
        run(Command::new(environment.join("bin/python")).args([
            "-m",
            "pip",
            "install",
            LIBRELANE_REQUIREMENT,
        ]))?;
        let link = tools::private_prefix().join("bin/librelane");
        fs::create_dir_all(tools::private_prefix().join("bin"))?;
        // A link whose target has been deleted may be in the way.
        fs::remove_file(&link).ok();
        std::os::unix::fs::symlink(environment.join("bin/librelane"), link)?;
    }
    if env::var_os("TT_DEF_DIR").is_none() {
        tools::install(&[GIT])?;
    }
    template_folder()?;
    librelane_command().map(drop)
}

/// LibreLane, in its Docker mode if it is the bare Python package and its tools are not on PATH.
pub fn librelane_command() -> Result<Command> {
    let mut command = LIBRELANE.command()?;
    if is_python_entry_point(&LIBRELANE.find()?) && which::which("openroad").is_err() {
        if ["docker", "podman"].iter().all(|engine| which::which(engine).is_err()) {
            let advice = "LibreLane needs Docker to run its tools. Install it with `sudo apt-get install \
                          docker.io`, or work in LibreLane's Nix shell";
            return Err(Failure::Tool(advice.into()).into());
        }
        // The flags after `--dockerized` go to the copy in the container; this one has it mount the PDK.
        command.args(pdk_root_flag()).args(["--docker-no-tty", "--dockerized"]);
    }
    command.args(pdk_root_flag());
    Ok(command)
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
pub fn tile_template(tiles: Tiles) -> Result<String> {
    let path = template_folder()?.join(format!("tt_block_{tiles}_pg.def"));
    fs::read_to_string(&path).map_err(|error| {
        let fix = "Point TT_DEF_DIR at tech/sky130A/def of tt-support-tools, or unset it";
        Failure::Tool(format!("cannot read the tile template {}: {error}. {fix}", path.display())).into()
    })
}

fn template_folder() -> Result<PathBuf> {
    if let Some(folder) = env::var_os("TT_DEF_DIR") {
        return Ok(folder.into());
    }
    let checkout = cached("tt-support-tools", &[SUPPORT_TOOLS_COMMIT], |folder| {
        note!("fetching the tile templates from {SUPPORT_TOOLS}");
        let git = |arguments: &[&str]| run(GIT.command()?.current_dir(folder).args(arguments));
        git(&["init", "--quiet"])?;
        git(&["fetch", "--quiet", "--depth=1", SUPPORT_TOOLS, SUPPORT_TOOLS_COMMIT])?;
        git(&["checkout", "--quiet", SUPPORT_TOOLS_COMMIT]).map(drop)
    });
    Ok(checkout
        .context("cannot fetch the tile templates; set TT_DEF_DIR to a copy")?
        .join("tech/sky130A/def"))
}
