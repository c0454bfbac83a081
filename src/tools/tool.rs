//! The programs that tapegrad calls, and where they are.

use std::{
    collections::BTreeMap,
    env,
    path::{Path, PathBuf},
    process::Command,
    sync::{Mutex, PoisonError},
};

use anyhow::Result;

use super::{cache_dir, run};
use crate::error::Failure;

#[derive(Clone, Copy, Debug)]
pub struct Tool {
    pub program: &'static str,
    /// What the program is needed for, as the end of a sentence in a message.
    pub purpose: &'static str,
    pub version_arguments: &'static [&'static str],
    /// If set, a copy of the program counts as missing when it is older than this or cannot print its version.
    pub oldest_version: Option<&'static str>,
    /// The tapegrad command that installs the program.
    pub setup: &'static str,
    pub apt_package: Option<&'static str>,
    pub conda_package: Option<&'static str>,
}

/// A tool that `setup sim` installs, from a package that has the same name in apt and in conda-forge.
const fn packaged(program: &'static str, package: &'static str, purpose: &'static str) -> Tool {
    Tool {
        program,
        purpose,
        version_arguments: &["--version"],
        oldest_version: None,
        setup: "tapegrad setup sim",
        apt_package: Some(package),
        conda_package: Some(package),
    }
}

/// Version 5.002 is the first with the flags `--no-timing` and `-fno-dfg`.
pub const VERILATOR: Tool =
    Tool { oldest_version: Some("5.002"), ..packaged("verilator", "verilator", "simulating the chip") };
pub const MAKE: Tool = packaged("make", "make", "building Verilator's models");
pub const CXX: Tool =
    Tool { conda_package: Some("gxx"), ..packaged("g++", "g++", "building Verilator's models") };
/// The oldest versions of Icarus and Yosys are those of Debian 12, since the tests have run on none older.
pub const ICARUS: Tool = Tool {
    version_arguments: &["-V"],
    oldest_version: Some("11.0"),
    ..packaged("iverilog", "iverilog", "four-state simulation")
};
pub const VVP: Tool = Tool { program: "vvp", purpose: "running Icarus's models", ..ICARUS };
pub const YOSYS: Tool = Tool {
    version_arguments: &["-V"],
    oldest_version: Some("0.23"),
    ..packaged("yosys", "yosys", "proofs and FPGA synthesis")
};

/// What `setup sim` installs.
pub const SIMULATION_TOOLS: [Tool; 6] = [VERILATOR, MAKE, CXX, ICARUS, VVP, YOSYS];

/// The conda environment that `setup` makes where it cannot use apt.
pub fn private_prefix() -> PathBuf {
    cache_dir().join("tools")
}

/// The version line of each usable copy of a tool, by its path. It is remembered because some tools take a second
/// to print it.
static VERSIONS: Mutex<BTreeMap<PathBuf, String>> = Mutex::new(BTreeMap::new());

impl Tool {
    /// A tool of `setup asic`, with no package yet.
    pub const fn for_layout(program: &'static str, purpose: &'static str) -> Self {
        Self {
            setup: "tapegrad setup asic",
            apt_package: None,
            conda_package: None,
            ..packaged(program, "", purpose)
        }
    }

    /// The path of the first usable copy on PATH, or else of the copy that `setup` installed.
    pub fn find(&self) -> Result<PathBuf> {
        if let Some(copy) =
            self.copies().find(|copy| self.oldest_version.is_none() || self.version_of(copy).is_ok())
        {
            return Ok(copy);
        }
        let Self { program, purpose, setup, .. } = self;
        Err(Failure::Tool(match self.first_defect() {
            None => {
                format!("{program} is not installed, and is needed for {purpose}. Install it with `{setup}`")
            }
            Some(defect) => {
                format!("{defect}. A copy that works is needed for {purpose}. Install one with `{setup}`")
            }
        })
        .into())
    }

    /// Why the first copy that is found is unusable. `None` if it is usable, or if there is no copy.
    pub fn first_defect(&self) -> Option<String> {
        self.version_of(&self.copies().next()?).err()
    }

    fn copies(&self) -> impl Iterator<Item = PathBuf> {
        let private = which::which_in(self.program, Some(private_prefix().join("bin")), ".");
        which::which_all(self.program).into_iter().flatten().chain(private)
    }

    /// A command that runs the tool, without the environment variables that could mislead it.
    pub fn command(&self) -> Result<Command> {
        Ok(command_for(&self.find()?))
    }

    /// The first line that the tool prints about its version.
    pub fn version(&self) -> Result<String> {
        self.version_of(&self.find()?).map_err(|defect| Failure::Tool(defect).into())
    }

    pub fn path_and_version(&self) -> Result<(PathBuf, String)> {
        Ok((self.find()?, self.version()?))
    }

    /// The version line of one copy. The error says why that copy is unusable.
    fn version_of(&self, copy: &Path) -> Result<String, String> {
        let known = || VERSIONS.lock().unwrap_or_else(PoisonError::into_inner);
        let unmet = |version: &str| self.oldest_version.filter(|oldest| is_older(version, oldest));
        // A copy that is new enough for one purpose may be too old for another.
        if let Some(version) = known().get(copy).filter(|version| unmet(version).is_none()) {
            return Ok(version.clone());
        }
        let output = run(command_for(copy).args(self.version_arguments)).map_err(|error| {
            let last_line = error.to_string().trim_end().lines().last().unwrap_or_default().to_owned();
            format!("{} does not work ({last_line})", copy.display())
        })?;
        let version = output.lines().find(|line| !line.trim().is_empty()).unwrap_or_default().trim();
        if let Some(oldest) = unmet(version) {
            return Err(format!(
                "{} is too old: it is {version}, and tapegrad needs {oldest} or newer",
                copy.display()
            ));
        }
        known().insert(copy.into(), version.into());
        Ok(version.into())
    }
}

/// As [`Tool::command`], for a program that has been found.
pub fn command_for(program: &Path) -> Command {
    // A tool from conda calls the compiler and the helper programs of its own environment, so that environment's
    // `bin` goes first on PATH.
    let beside = program.canonicalize().ok().and_then(|real| real.parent().map(PathBuf::from));
    let beside = beside.filter(|folder| folder.with_file_name("conda-meta").is_dir());
    let inherited = env::var_os("PATH").unwrap_or_default();
    let folders =
        beside.into_iter().chain(env::split_paths(&inherited)).chain([private_prefix().join("bin")]);
    let mut command = Command::new(program);
    command.env("PATH", env::join_paths(folders).unwrap_or_else(|_| inherited.clone()));
    // VERILATOR_ROOT could point Verilator at another version's files. The other variables would make `make` join
    // the jobs of a `make` that started tapegrad.
    for variable in ["VERILATOR_ROOT", "MAKEFLAGS", "MFLAGS", "MAKELEVEL"] {
        command.env_remove(variable);
    }
    command
}

/// Compares the first dotted number in each text. A line with no such number may come from a development build, and
/// does not count as older.
fn is_older(version_line: &str, than: &str) -> bool {
    let numbers = |text: &str| {
        let mut words = text.split(|symbol: char| !symbol.is_ascii_digit() && symbol != '.');
        words.find_map(|word| {
            let numbers: Vec<u64> = word.split('.').map_while(|part| part.parse().ok()).collect();
            (numbers.len() > 1).then_some(numbers)
        })
    };
    numbers(version_line).is_some_and(|found| Some(found) < numbers(than))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_are_compared_as_numbers() {
        for (line, oldest, expected) in [
            ("Verilator 4.038 2020-07-11 rev v4.036-114-g0cd4a57ad", "5.002", true),
            ("Verilator 5.002 2022-10-29", "5.002", false),
            ("Yosys 0.9 (git sha1 1979e0b)", "0.23", true),
            ("Yosys 0.100+12 (git sha1 1979e0b, g++ 9.1.0)", "0.23", false),
            ("Icarus Verilog version 10.3 (stable) ()", "11.0", true),
            ("LibreLane v3.0.3", "3.0.14", true),
            ("LibreLane v3.1.0.dev4", "3.0.14", false),
            ("Verilator devel rev 7", "5.002", false),
        ] {
            assert_eq!(is_older(line, oldest), expected, "{line}");
        }
    }
}
