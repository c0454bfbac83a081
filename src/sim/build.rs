//! Compiles a test bench and its chip with Verilator or Icarus, through the build cache.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
    thread,
};

use anyhow::Result;

use crate::{
    machine::Device,
    tools::{self, CXX, MAKE, Tool, VERILATOR, VVP},
};

macro_rules! bench_files {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("../../tb/", $name)))),*] };
}

const VERILATOR_FILES: [(&str, &str); 2] = bench_files!("harness.cpp", "harness.mk");
const ICARUS_FILES: [(&str, &str); 1] = bench_files!("harness.v");

/// Lint warnings are off, because a user's Verilog and a foundry's cell models need not pass them to be simulated.
/// Verilator's DFG pass is off, because it moves logic out of its enable conditions, so that idle units are
/// evaluated in every cycle.
const VERILATOR_FLAGS: &str = "--cc --exe harness.cpp --top-module bench --Mdir . -O3 --x-assign unique \
    --x-initial unique --no-timing --timescale 1ps/1ps -Wno-fatal -Wno-lint -Wno-style --output-split 12000 \
    -fno-dfg";
const MAKE_FLAGS: &str = "-f harness.mk OPT_SLOW=-O0 OPT_GLOBAL=-O1";
/// About how much C++ is compiled together. Less would spend most of the time on Verilator's headers.
const GROUP_BYTES: u64 = 2 << 20;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Simulator {
    /// Fast; everything starts at random
    #[default]
    Verilator,
    /// Slow; everything starts unknown (X)
    Icarus,
}

/// How hard the C++ compiler optimises Verilator's model.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Optimisation {
    None,
    /// The model runs three times as fast as with none, and takes about twice as long to compile.
    Quick,
    /// The model runs another tenth faster, and again takes twice as long to compile.
    Full,
}

/// All that goes into a simulation's executable.
pub struct Build {
    pub simulator: Simulator,
    pub icarus: Tool,
    /// The text of the module `bench`.
    pub bench: String,
    /// The name and text of each of the chip's files, in the order in which they are compiled.
    pub sources: Vec<(String, String)>,
    /// The external memory on the chip's pins, if it has one.
    pub device: Option<&'static Device>,
    /// Whether the bench has a model of the system's memory, for a chip that is a bus master.
    pub has_dram: bool,
    pub wave: bool,
    pub coverage: bool,
    pub optimisation: Optimisation,
}

impl Build {
    /// The command that starts the simulation, which is compiled first unless it is cached.
    pub fn command(&self) -> Result<Command> {
        match self.simulator {
            Simulator::Verilator => Ok(Command::new(self.verilate()?.join("simulator"))),
            Simulator::Icarus => {
                let mut command = Tool { oldest_version: self.icarus.oldest_version, ..VVP }.command()?;
                command.arg("-n").arg(self.compile_for_icarus()?.join("bench.vvp"));
                command.args(self.wave.then_some("+wave"));
                Ok(command)
            }
        }
    }

    /// The path and the text of each Verilog file. The chip's files get their own folder, so that their names
    /// cannot clash with the bench's.
    fn verilog(&self) -> Vec<(String, &str)> {
        let chip = self.sources.iter().map(|(name, text)| (format!("rtl/{name}"), text.as_str()));
        [("bench.v".into(), self.bench.as_str())].into_iter().chain(chip).collect()
    }

    /// The arguments that both compilers take alike.
    fn arguments(&self) -> Vec<String> {
        let files = self.verilog().into_iter().map(|(name, _)| name).filter(|name| !name.ends_with(".vh"));
        ["-Irtl".into()].into_iter().chain(files).collect()
    }

    /// Gives the cache's folder that holds the file `product`. If there is none yet, the sources are written to a
    /// new folder, and `compile` makes `product` there.
    fn cached(
        &self,
        product: &str,
        harness: &[(&str, &str)],
        settings: &[&str],
        compile: impl FnOnce(&Path) -> Result<()>,
    ) -> Result<PathBuf> {
        let verilog = self.verilog();
        let files =
            || verilog.iter().map(|(name, text)| (name.as_str(), *text)).chain(harness.iter().copied());
        let inputs: Vec<_> = files().flat_map(<[_; 2]>::from).chain(settings.iter().copied()).collect();
        tools::cached("simulations", &inputs, |entry| {
            let folder = entry.join("build");
            fs::create_dir_all(folder.join("rtl"))?;
            files().try_for_each(|(name, text)| fs::write(folder.join(name), text))?;
            compile(&folder)?;
            fs::rename(folder.join(product), entry.join(product))?;
            Ok(fs::remove_dir_all(folder)?)
        })
    }

    fn compile_for_icarus(&self) -> Result<PathBuf> {
        let mut arguments = words("-g2012 -s harness -o bench.vvp harness.v");
        let model = self.device.map(|device| device.verilog_model);
        arguments.extend(model.into_iter().flat_map(|(name, _)| [name.into(), "-DPINS".into()]));
        arguments.extend(self.has_dram.then(|| "-DDRAM".into()));
        let harness = Vec::from_iter(ICARUS_FILES.into_iter().chain(model));
        arguments.extend(self.arguments());
        self.cached("bench.vvp", &harness, &[&self.icarus.version()?, &arguments.join(" ")], |folder| {
            tools::run(self.icarus.command()?.current_dir(folder).args(&arguments)).map(drop)
        })
    }

    fn verilate(&self) -> Result<PathBuf> {
        let mut arguments = words(VERILATOR_FLAGS);
        arguments.extend(words(if self.device.is_some() { "-CFLAGS -DPINS" } else { "" }));
        arguments.extend(words(if self.has_dram { "-CFLAGS -DDRAM" } else { "" }));
        arguments.extend(words(if self.wave { "--trace" } else { "" }));
        arguments.extend(words(if self.coverage { "--coverage-line" } else { "" }));
        arguments.extend(self.arguments());
        let optimiser = match self.optimisation {
            Optimisation::None => "OPT_FAST=-O0",
            Optimisation::Quick => "OPT_FAST=-O1",
            Optimisation::Full => "OPT_FAST=-O2",
        };
        let toolchain = [&VERILATOR.version()?, &CXX.version()?, VERILATOR_FLAGS, MAKE_FLAGS].join("\n");
        let harness =
            Vec::from_iter(VERILATOR_FILES.into_iter().chain(self.device.map(|device| device.cpp_model)));
        self.cached("simulator", &harness, &[&toolchain, optimiser, &arguments.join(" ")], |folder| {
            tools::run(VERILATOR.command()?.current_dir(folder).args(&arguments))?;
            self.add_runtime(folder, &toolchain)?;
            make(folder, &["simulator", optimiser, &fast_groups(folder)?])
        })
    }

    /// Verilator's own library takes longer to compile than a small chip, so it has its own cache entry.
    fn add_runtime(&self, folder: &Path, toolchain: &str) -> Result<()> {
        let copy_objects = |from: &Path, to: &Path| -> Result<()> {
            for file in fs::read_dir(from)? {
                let name = file?.file_name();
                if Path::new(&name).extension() == Some("o".as_ref()) {
                    // On some systems `fs::copy` keeps the old modification time, and make would then rebuild the
                    // object.
                    fs::write(to.join(&name), fs::read(from.join(&name))?)?;
                }
            }
            Ok(())
        };
        let features = format!("{} {}", self.wave, self.coverage);
        let runtime = tools::cached("verilator-runtime", &[toolchain, &features], |entry| {
            make(folder, &["runtime"])?;
            copy_objects(folder, entry)
        })?;
        copy_objects(&runtime, folder)
    }
}

/// The setting of `tb/harness.mk` that shares the C++ files in `folder` among the cores, as far as that saves time.
fn fast_groups(folder: &Path) -> Result<String> {
    let mut bytes = 0;
    for file in fs::read_dir(folder)? {
        let file = file?;
        if file.path().extension() == Some("cpp".as_ref()) {
            bytes += file.metadata()?.len();
        }
    }
    let groups = (bytes / GROUP_BYTES).clamp(1, cores() as u64);
    let numbers = Vec::from_iter((0..groups).map(|group| group.to_string()));
    Ok(format!("FAST_GROUPS={}", numbers.join(" ")))
}

fn cores() -> usize {
    thread::available_parallelism().map_or(1, usize::from)
}

fn make(folder: &Path, arguments: &[&str]) -> Result<()> {
    let jobs = format!("-j{}", cores());
    let mut make = MAKE.command()?;
    // Verilator's makefile names the compiler that came with it, which is on Verilator's PATH.
    make.envs(VERILATOR.command()?.get_envs().filter_map(|(name, value)| Some((name, value?))));
    tools::run(make.current_dir(folder).args(words(MAKE_FLAGS)).args(arguments).arg(jobs)).map(drop)
}

fn words(text: &str) -> Vec<String> {
    text.split_whitespace().map(String::from).collect()
}
