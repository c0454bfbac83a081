//! Compiles an SoC with Verilator into a program that stands in for its board.

use std::{
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt,
};

use anyhow::Result;
use serde::Serialize;

use super::{SocPlan, litex::SocSources};
use crate::{
    files::OutputDir,
    host::board::protocol::UDP_PORT,
    tools::{self, CXX, MAKE, VERILATOR},
};

const HARNESS: &str = include_str!("../../../rtl-templates/soc/board/simulator.cpp");
const PROGRAM: &str = "simulator";
/// LiteX's Verilog does not pass Verilator's lint. Verilator's DFG pass would evaluate idle units in every cycle. Most
/// of a small C++ file's compile time goes to Verilator's headers, so the files are compiled as one.
const VERILATOR_FLAGS: &str = "--cc --exe --build simulator.cpp --prefix Vsoc --Mdir . -o simulator -O3 \
    --x-assign fast --x-initial unique --no-timing -Wno-fatal -Wno-lint -Wno-style -Wno-COMBDLY -Wno-INITIALDLY \
    -fno-dfg -MAKEFLAGS VM_PARALLEL_BUILDS=0 -MAKEFLAGS OPT_FAST=-O2 -MAKEFLAGS OPT_GLOBAL=-O1";
const EXECUTABLE: u32 = 0o755;

/// It serialises as `tapegrad synth --simulate --json` prints.
#[derive(Debug, Serialize)]
pub struct SimulatedSoc {
    pub simulator: String,
    /// The core's clock.
    pub clock_mhz: f64,
}

pub(super) fn build(plan: &SocPlan<'_>, sources: &SocSources, out: &OutputDir) -> Result<SimulatedSoc> {
    tools::install(&[VERILATOR, MAKE, CXX])?;
    let settings = format!(
        "const double SYSTEM_MHZ = {};\nconst double CORE_MHZ = {};\nconst bool HAS_ETHERNET = {};\n\
         const unsigned BOARD_IP = {:#x};\nconst unsigned BOARD_PORT = {UDP_PORT};\n",
        plan.board.system_mhz,
        sources.core_mhz,
        plan.board.has_ethernet,
        plan.ip.to_bits()
    );
    let mut files = vec![("simulator.cpp", HARNESS.to_owned()), ("settings.h", settings)];
    for name in &sources.verilog {
        files.push((name, fs::read_to_string(out.path().join(name))?));
    }
    // The firmware is no input: the simulator reads the ROM's file when it starts.
    let toolchain = [VERILATOR.version()?, CXX.version()?, VERILATOR_FLAGS.into()];
    let inputs = Vec::from_iter(toolchain.iter().chain(files.iter().map(|(_, text)| text)));
    let built = tools::cached("soc-simulators", &inputs, |entry| {
        log::info!("compiling the simulator");
        let folder = entry.join("build");
        fs::create_dir_all(folder.join("rtl"))?;
        files.iter().try_for_each(|(name, text)| fs::write(folder.join(name), text))?;
        let mut command = VERILATOR.command()?;
        command.current_dir(&folder).args(VERILATOR_FLAGS.split_whitespace());
        tools::run(command.args(["--top-module", &sources.top]).args(&sources.verilog))?;
        fs::rename(folder.join(PROGRAM), entry.join(PROGRAM))?;
        Ok(fs::remove_dir_all(folder)?)
    })?;
    let path = out.write(PROGRAM, fs::read(built.join(PROGRAM))?)?;
    fs::set_permissions(&path, Permissions::from_mode(EXECUTABLE))?;
    Ok(SimulatedSoc { simulator: path.display().to_string(), clock_mhz: sources.core_mhz })
}
