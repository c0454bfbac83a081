//! Writes an SoC's sources, and has LiteX turn them into Verilog with the firmware in its ROM.

use std::{fs, process::Command};

use anyhow::Result;
use serde_json::json;

use super::SocPlan;
use crate::{
    chip::bus_ports::masters_of,
    error::refuse,
    files::OutputDir,
    fpga::{Ecp5, Family, family::Clock, pll_ports},
    hdl::{Definition, Module},
    host::{
        board::protocol::{SERIAL_BAUD, c_header},
        driver_files,
    },
    machine,
    tools::{self, Tool},
};

macro_rules! templates {
    ($($name:literal),+ $(,)?) => {
        [$(($name, include_str!(concat!("../../../rtl-templates/soc/board/", $name)))),+]
    };
}

/// They go into `soc/` as they are.
const TEMPLATES: [(&str, &str); 17] = templates!(
    "requirements.txt",
    "write_soc.py",
    "soc_settings.py",
    "soc_design.py",
    "board_parts.py",
    "core_bridges.py",
    "firmware/start.S",
    "firmware/link.ld",
    "firmware/firmware.h",
    "firmware/main.c",
    "firmware/model.c",
    "firmware/inbox.c",
    "firmware/support.c",
    "firmware/serial.c",
    "firmware/ethernet.c",
    "firmware/libc/stdio.h",
    "firmware/libc/stdlib.h",
);
const REQUIREMENTS: &str = TEMPLATES[0].1;
/// What the firmware calls the C driver, whatever the chip's name is.
const DRIVER_NAME: &str = "trainer";

const RISCV_COMPILER: Tool = Tool {
    program: "riscv64-unknown-elf-gcc",
    purpose: "compiling an SoC's firmware",
    version_arguments: &["--version"],
    oldest_version: None,
    setup: "sudo apt-get install gcc-riscv64-unknown-elf",
    apt_package: Some("gcc-riscv64-unknown-elf"),
    conda_package: None,
};

/// What has been written for the tools that follow.
pub struct SocSources {
    pub top: String,
    /// The path of each Verilog file in the output folder.
    pub verilog: Vec<String>,
    /// Empty for a simulation.
    pub constraints: String,
    /// The clock that the core's PLL makes.
    pub core_mhz: f64,
}

impl SocSources {
    pub fn write(plan: &SocPlan<'_>, is_simulated: bool, out: &OutputDir) -> Result<Self> {
        let board = &plan.board;
        let chip = plan.program.chip();
        let Some(Clock { pll: Some(pll), mhz: core_mhz }) =
            Ecp5.clock(chip.name(), board.fpga.oscillator_mhz, chip.clock_mhz())?
        else {
            refuse!("the board's PLL cannot make {} MHz: raise hardware.clock_mhz", chip.clock_mhz());
        };
        let core = chip.build()?;
        let top = format!("{}_soc", chip.name());
        let core_pll = core_clock(chip.name(), &pll, core_mhz)?;
        let settings = json!({
            "board": board.name.key(),
            "device": board.device_size(),
            "system_hz": board.system_mhz * 1_000_000,
            "baud": SERIAL_BAUD,
            "is_simulated": is_simulated,
            "top": top,
            "core": core.name(),
            "core_pll": core_pll.name(),
            "masters": masters_of(&core),
            "bus_bits": chip.bus_bits(),
        });

        let in_folder = |folder: &'static str| move |(name, text)| (format!("{folder}/{name}"), text);
        let mut files = Vec::from_iter(crate::chip::files(&core).into_iter().map(in_folder("rtl")));
        if !is_simulated {
            files.extend(crate::chip::files(&core_pll).into_iter().map(in_folder("rtl")));
        }
        let mut verilog = Vec::from_iter(files.iter().map(|(name, _)| name.clone()));
        files.extend(TEMPLATES.map(|(name, text)| (format!("soc/{name}"), text.to_owned())));
        files.extend(driver_files(plan.program, DRIVER_NAME)?.into_iter().map(in_folder("soc/firmware")));
        files.extend([
            ("soc/firmware/protocol.h".into(), c_header(plan.ip)?),
            ("soc/settings.json".into(), serde_json::to_string_pretty(&settings)?),
            ("chip.toml".into(), machine::to_toml(&chip.with_clock(core_mhz))?),
        ]);
        out.write_all(&files)?;

        let written = out.work_folder("work")?.join("litex");
        let mut command = script()?;
        log::info!("writing the SoC with LiteX, and compiling its firmware");
        tools::run(command.arg(std::path::absolute(out.path().join("soc/write_soc.py"))?).arg(&written))?;
        let mut names = Vec::new();
        for entry in fs::read_dir(written.join("rtl"))? {
            let entry = entry?;
            let name = format!("rtl/{}", entry.file_name().to_string_lossy());
            out.write(&name, fs::read(entry.path())?)?;
            names.push(name);
        }
        // The order of the files changes the netlist, and so the placement.
        names.sort();
        verilog.extend(names.into_iter().filter(|name| name.ends_with(".v")));
        let mut constraints = String::new();
        if !is_simulated {
            constraints = fs::read_to_string(written.join("pins.lpf"))?;
            out.write("pins.lpf", constraints.clone())?;
        }
        Ok(Self { top, verilog, constraints, core_mhz })
    }
}

/// A module that holds the PLL with its settings.
fn core_clock(prefix: &str, pll: &pll_ports::Unit, mhz: f64) -> Result<Definition> {
    let m = Module::new(format!("{prefix}_core_clock"), format!("Makes the core's clock of {mhz:.3} MHz."));
    let ports = pll_ports::Ports::declare(&m);
    let pll = pll.place(&m, "pll").connect(pll_ports::Inputs { oscillator: ports.oscillator });
    ports.fast.drive(pll.fast);
    ports.locked.drive(pll.locked);
    Ok(ports.finish()?.into())
}

/// A Python that has LiteX and knows the RISC-V compiler. Both are installed if they are missing.
fn script() -> Result<Command> {
    tools::install(&[RISCV_COMPILER])?;
    let packages = REQUIREMENTS.lines().filter(|line| !line.starts_with('#'));
    let bin = tools::python_environment("litex", &Vec::from_iter(["--no-deps"].into_iter().chain(packages)))?;
    let mut command = Command::new(bin.join("python"));
    // The user's PYTHONPATH could hold another LiteX. The seed fixes the order of Python's sets, and so the Verilog.
    command.env_remove("PYTHONPATH").env("PYTHONHASHSEED", "0").env("PYTHONDONTWRITEBYTECODE", "1");
    command.env("RISCV_COMPILER", RISCV_COMPILER.find()?);
    Ok(command)
}
