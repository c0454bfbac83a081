//! Docker or Podman. LibreLane from PyPI comes without OpenROAD and its other tools, and runs them in a container.

use std::{
    env, fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::{self, Command},
    sync::atomic::{AtomicU32, Ordering},
    time::{SystemTime, UNIX_EPOCH},
};

use anyhow::Result;

use crate::{
    error::Failure,
    tools::{self, Child},
};

const WRAPPER: &str = include_str!("../../openlane/container_engine.sh");
const LAUNCHER: &str = include_str!("../../openlane/container_tool.sh");
/// The environment variables by which LibreLane lets a user choose the container engine. The first that is set
/// counts.
const ENGINE_VARIABLES: [&str; 2] = ["LIBRELANE_CONTAINER_ENGINE", "OPENLANE_CONTAINER_ENGINE"];

pub struct ContainerEngine {
    program: PathBuf,
}

impl ContainerEngine {
    /// The first engine that can run containers for this user.
    pub fn find() -> Result<Self> {
        let chosen =
            ENGINE_VARIABLES.iter().find_map(|name| env::var_os(name).filter(|value| !value.is_empty()));
        let names = chosen.map_or(vec!["docker".into(), "podman".into()], |name| vec![name]);
        let mut first_problem = None;
        for program in names.iter().filter_map(|name| std::path::absolute(which::which(name).ok()?).ok()) {
            match tools::run(Command::new(&program).arg("info")) {
                Ok(_) => return Ok(Self { program }),
                Err(error) => first_problem = first_problem.or(Some(advice(&program, &error.to_string()))),
            }
        }
        let missing = "LibreLane needs Docker to run its tools. Install it with `sudo apt-get install docker.io`, \
                       or work in LibreLane's Nix shell";
        Err(Failure::Tool(first_problem.unwrap_or(missing.into())).into())
    }

    /// Starts LibreLane, or a program that uses [`launchers`], so that its containers end when the returned child
    /// process does.
    ///
    /// A signal cannot end the container. LibreLane is process 1 in it and so ignores SIGTERM, and SIGKILL reaches
    /// only Docker's client. So the container gets a label, by which a cleanup command finds and removes it.
    pub fn spawn(&self, librelane: &mut Command) -> Result<Child> {
        static RUNS: AtomicU32 = AtomicU32::new(0);
        let wrapper = scripts(&["engine"], WRAPPER)?.join("engine");
        let now = SystemTime::now().duration_since(UNIX_EPOCH)?;
        let label =
            format!("tapegrad={}-{}-{}", process::id(), now.as_secs(), RUNS.fetch_add(1, Ordering::Relaxed));
        let mut cleanup = Command::new(&wrapper);
        for command in [&mut *librelane, cleanup.arg("remove-labelled")] {
            command.env("TAPEGRAD_CONTAINER_ENGINE", &self.program).env("TAPEGRAD_CONTAINER_LABEL", &label);
        }
        Child::spawn_with_cleanup(librelane.env(ENGINE_VARIABLES[0], wrapper), &cleanup)
    }
}

/// Gives a folder of scripts that run the `programs` of the container image of this LibreLane version. They work for
/// `command`, once [`ContainerEngine::spawn`] starts it, and can reach the PDK, the current folder and `work`.
pub fn launchers(command: &mut Command, programs: &[&str], version: &str, work: &Path) -> Result<PathBuf> {
    let image =
        env::var("LIBRELANE_IMAGE_OVERRIDE").unwrap_or(format!("ghcr.io/librelane/librelane:{version}"));
    command.env("TAPEGRAD_CONTAINER_IMAGE", image).env("TAPEGRAD_WORK_FOLDER", work);
    scripts(programs, LAUNCHER)
}

/// A folder in which each of `names` is a script with this text.
fn scripts(names: &[&str], text: &str) -> Result<PathBuf> {
    tools::cached("container-scripts", &[names, &[text]].concat(), |folder| {
        names.iter().try_for_each(|name| {
            fs::write(folder.join(name), text)?;
            Ok(fs::set_permissions(folder.join(name), fs::Permissions::from_mode(0o755))?)
        })
    })
}

/// What to do about an engine whose `info` failed with this message.
fn advice(program: &Path, message: &str) -> String {
    let fix = if !program.ends_with("docker") {
        "Mend that, or install Docker"
    } else if message.to_lowercase().contains("permission denied") {
        "Join its group with `sudo usermod -aG docker $USER`, and log in again"
    } else {
        "Start it with `sudo systemctl start docker`, or open Docker Desktop"
    };
    format!("LibreLane needs {} to run its tools, and `info` fails. {fix}.\n{message}", program.display())
}
