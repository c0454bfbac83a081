//! Installs missing tools with apt, or else from conda-forge into tapegrad's cache folder.

use std::{
    io::{self, IsTerminal},
    process::Command,
};

use anyhow::Result;

use super::{Tool, private_prefix, run};
use crate::error::Failure;

/// Installs those of `tools` that are missing or too old, and leaves the rest alone.
pub fn install(tools: &[Tool]) -> Result<()> {
    let missing = || -> Vec<&Tool> { tools.iter().filter(|tool| tool.find().is_err()).collect() };
    let packages = |package: fn(&Tool) -> Option<&'static str>| {
        let mut packages: Vec<&str> = missing().into_iter().filter_map(package).collect();
        packages.dedup();
        packages
    };
    let apt = |tool: &Tool| tool.apt_package;
    let conda = |tool: &Tool| tool.conda_package;
    for (installer, package) in
        [(with_apt as fn(&[&str]) -> Result<()>, apt as fn(&Tool) -> _), (with_conda, conda)]
    {
        let packages = packages(package);
        if !packages.is_empty()
            && let Err(error) = installer(&packages)
        {
            log::warn!("{error:#}");
        }
    }
    if missing().is_empty() {
        return Ok(());
    }
    let defects: Vec<String> = missing().into_iter().filter_map(Tool::first_defect).collect();
    let mut message = format!(
        "could not install {}. Put micromamba on PATH and try again",
        missing().iter().map(|tool| tool.program).collect::<Vec<_>>().join(", ")
    );
    // A tool that is too old or broken is installed already, most likely by the package manager. Suggest the package
    // manager only for tools that are absent.
    if defects.len() < missing().len() && !packages(apt).is_empty() {
        message += &format!(
            ", or use your package manager, as in `sudo apt-get install {}`",
            packages(apt).join(" ")
        );
    }
    for defect in defects {
        message += &format!("\n  {defect}");
    }
    Err(Failure::Tool(message).into())
}

fn with_apt(packages: &[&str]) -> Result<()> {
    if which::which("apt-get").is_err() {
        anyhow::bail!("apt-get is not on PATH");
    }
    let is_root = run(Command::new("id").arg("-u"))?.trim() == "0";
    let apt_get = |arguments: &[&str]| {
        let mut command = Command::new(if is_root { "env" } else { "sudo" });
        if !is_root && !io::stdin().is_terminal() {
            command.arg("--non-interactive");
        }
        command.args(["DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"]).args(arguments);
        run_in_view(&mut command)
    };
    // One unreachable source fails the update, though the others may have what is needed.
    if let Err(error) = apt_get(&["update"]) {
        log::warn!("{error:#}");
    }
    apt_get(&[&["install", "--yes", "--no-install-recommends"], packages].concat())
}

fn with_conda(packages: &[&str]) -> Result<()> {
    let Some(program) = ["micromamba", "mamba", "conda"].into_iter().find_map(|name| which::which(name).ok())
    else {
        anyhow::bail!("micromamba is not on PATH");
    };
    let prefix = private_prefix();
    let mut command = Command::new(program);
    command.arg(if prefix.join("conda-meta").is_dir() { "install" } else { "create" });
    command.args(["--yes", "--quiet", "--override-channels", "--channel", "conda-forge", "--prefix"]);
    run_in_view(command.arg(prefix).args(packages))
}

/// Runs a command with its output shown. It stays in the terminal's process group, so that sudo can ask for a
/// password.
fn run_in_view(command: &mut Command) -> Result<()> {
    let words =
        [command.get_program()].into_iter().chain(command.get_args()).map(|word| word.to_string_lossy());
    let line = words.collect::<Vec<_>>().join(" ");
    log::info!("running {line}");
    let status = command.stdout(io::stderr()).status();
    anyhow::ensure!(status.is_ok_and(|status| status.success()), "`{line}` failed");
    Ok(())
}
