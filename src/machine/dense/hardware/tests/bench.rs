//! Runs programs on the Verilog, through `tb/units/dense_bench.v`.

use std::{cell::Cell, fs, process::Command as Process};

use tempfile::TempDir;

use super::super::top;
use crate::{
    isa::{
        dense::{Command, DenseCore, Extent, Operation, RunMode, Unit, Waits},
        host::{WordRegister, control},
    },
    tools::{self, CXX, ICARUS, MAKE, VERILATOR, VVP},
};

pub const CHIP_NAME: &str = "dense";
pub const CHIP_ID: u16 = 0x7a31;
/// Where the bench's memory starts on its bus.
pub const BASE: u32 = 0x4000_3000;
const MEMORY_BYTES: usize = 1 << 21;
/// The bytes in a row of `tb/dram.v`.
const ROW_BYTES: usize = 32;
/// A run that takes longer has hung.
const MOST_CYCLES: u32 = 3_000_000;
const BENCH_FILES: [(&str, &str); 2] = [
    ("dense_bench.v", include_str!("../../../../../tb/units/dense_bench.v")),
    ("dram.v", include_str!("../../../../../tb/dram.v")),
];
const VERILATOR_FLAGS: &str = "--cc --exe --main --timing --Mdir . --top-module bench -Wno-fatal -Wno-lint -Wno-style \
    --x-initial unique -fno-dfg --output-split 12000";
/// The objects of Verilator's own library.
const RUNTIME: [&str; 3] = ["verilated.o", "verilated_threads.o", "verilated_timing.o"];

/// One step of the host.
#[derive(Clone, Copy)]
pub enum HostStep {
    Write(WordRegister, u32),
    Read(WordRegister),
    /// Waits for the end of the run.
    Await,
    Pause(u32),
}

impl HostStep {
    /// Gives the chip so many bytes, and starts a run from the first slot.
    pub fn start(bytes: usize, mode: RunMode, steps: u32) -> Vec<Self> {
        let mode_bits = match mode {
            RunMode::Train => 0,
            RunMode::Forward => 1 << control::FORWARD_ONLY,
            RunMode::Newest => 1 << control::FORWARD_ONLY | 1 << control::NEWEST,
        };
        vec![
            Self::Write(WordRegister::Base, BASE),
            Self::Write(WordRegister::Limit, bytes as u32),
            Self::Write(WordRegister::Steps, steps),
            Self::Write(WordRegister::Control, 1 << control::START | 1 << control::REWIND | mode_bits),
        ]
    }

    fn encode(self) -> u64 {
        let (command, register, number) = match self {
            Self::Write(register, value) => (1, register as u64, value),
            Self::Read(register) => (2, register as u64, 0),
            Self::Await => (3, 0, MOST_CYCLES),
            Self::Pause(cycles) => (4, 0, cycles),
        };
        command << 36 | register << 32 | u64::from(number)
    }
}

/// What a simulation has left.
pub struct BenchResult {
    pub memory: Vec<u8>,
    pub log: String,
}

impl BenchResult {
    /// The numbers on each line of the log that starts with `word`.
    pub fn lines(&self, word: &str) -> Vec<Vec<u32>> {
        let numbers =
            |rest: &str| rest.split_whitespace().map(|number| number.parse().expect(rest)).collect();
        self.log.lines().filter_map(|line| line.strip_prefix(word)).map(numbers).collect()
    }

    /// What the host has read.
    pub fn reads(&self) -> Vec<u32> {
        self.lines("read ").concat()
    }
}

/// The name and the text of each of a core's Verilog files.
pub fn files_of(core: &DenseCore) -> Vec<(String, String)> {
    top(CHIP_NAME, CHIP_ID, core, 1).unwrap().files()
}

/// A compiled simulation of one core.
pub struct CoreBench {
    folder: TempDir,
    is_verilated: bool,
    /// The number of the mutant that is active, if the Verilog has mutants.
    pub mutant: Cell<usize>,
}

impl CoreBench {
    /// Icarus starts at once, and shows any unknown bit that reaches a result.
    pub fn icarus(core: &DenseCore) -> Self {
        let mut command = ICARUS.command().unwrap();
        command.args(["-g2005", "-o", "bench.vvp"]);
        Self { folder: compile(core, files_of(core), command), is_verilated: false, mutant: Cell::new(0) }
    }

    /// Verilator takes long to compile, and is then far faster. Every register and RAM starts at random.
    pub fn verilator(core: &DenseCore) -> Self {
        Self::verilator_with(core, files_of(core), false)
    }

    /// The same for a changed copy of the core's files. Optimising the C++ pays only for hundreds of runs.
    pub fn verilator_with(core: &DenseCore, files: Vec<(String, String)>, is_optimised: bool) -> Self {
        let mut command = VERILATOR.command().unwrap();
        command.args(VERILATOR_FLAGS.split_whitespace());
        let folder = compile(core, files, command);
        let make = |arguments: &[&str]| {
            let mut make = MAKE.command()?;
            // Verilator's makefile names the compiler that came with it, which is on Verilator's PATH.
            make.envs(VERILATOR.command()?.get_envs().filter_map(|(name, value)| Some((name, value?))));
            tools::run(make.current_dir(&folder).args(["-f", "Vbench.mk", "OPT_GLOBAL=-O1"]).args(arguments))
        };
        // Verilator's own library takes as long to compile as a core, so the cache keeps it.
        let toolchain = [&VERILATOR.version().unwrap(), &CXX.version().unwrap(), VERILATOR_FLAGS];
        let runtime = tools::cached("verilator-timing-runtime", &toolchain, |entry| {
            make(&RUNTIME)?;
            RUNTIME
                .iter()
                .try_for_each(|name| Ok(fs::copy(folder.path().join(name), entry.join(name)).map(drop)?))
        });
        let runtime = runtime.unwrap();
        for name in RUNTIME {
            // `fs::copy` may keep the old modification time, and make would then rebuild the object.
            fs::write(folder.path().join(name), fs::read(runtime.join(name)).unwrap()).unwrap();
        }
        make(&["VM_PARALLEL_BUILDS=0", if is_optimised { "OPT_FAST=-O1" } else { "OPT_FAST=-O0" }]).unwrap();
        Self { folder, is_verilated: true, mutant: Cell::new(0) }
    }

    /// `options` are the plusargs of the bench and of `tb/dram.v`, without their `+`.
    pub fn run(&self, memory: &[u8], script: &[HostStep], options: &str) -> BenchResult {
        let path = |name: &str| self.folder.path().join(name);
        let rows =
            memory.chunks(ROW_BYTES).map(|row| row.iter().rev().map(|byte| format!("{byte:02x}")).collect());
        fs::write(path("memory.hex"), Vec::<String>::from_iter(rows).join("\n") + "\n").unwrap();
        let words = script.iter().map(|step| step.encode()).chain([0]).map(|word| format!("{word:x}"));
        fs::write(path("script.hex"), Vec::from_iter(words).join("\n") + "\n").unwrap();
        let mut command =
            if self.is_verilated { Process::new(path("Vbench")) } else { VVP.command().unwrap() };
        command.arg(if self.is_verilated { "+verilator+rand+reset+2" } else { "bench.vvp" });
        command
            .args([format!("+rows={}", memory.len() / ROW_BYTES), format!("+mutant={}", self.mutant.get())])
            .args(options.split_whitespace().map(|each| format!("+{each}")));
        let log = tools::run(command.current_dir(self.folder.path())).unwrap();
        assert!(log.contains("cycles ") && !log.contains("breach"), "{options}: {log}");

        let text = fs::read_to_string(path("result.hex")).unwrap();
        let digits = text
            .lines()
            .filter(|line| !line.starts_with("//"))
            .flat_map(|row| (0..ROW_BYTES).rev().map(move |place| &row[2 * place..][..2]));
        let byte = |(address, digits)| {
            u8::from_str_radix(digits, 16).unwrap_or_else(|_| panic!("byte {address} is {digits}"))
        };
        BenchResult { memory: digits.enumerate().map(byte).collect(), log }
    }
}

/// Runs `compiler` on the bench and on the core's `files`, in a new folder.
fn compile(core: &DenseCore, files: Vec<(String, String)>, mut compiler: Process) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    let bench_files = BENCH_FILES.map(|(name, text)| (name.to_owned(), text.to_owned()));
    for (name, text) in bench_files.into_iter().chain(files) {
        fs::write(folder.path().join(&name), text).unwrap();
        compiler.arg(name);
    }
    compiler.args([format!("-DBUS_BITS={}", core.bus_bits), format!("-DBYTES={MEMORY_BYTES}")]);
    tools::run(compiler.current_dir(folder.path())).unwrap();
    folder
}

/// An instruction that waits for all those before it.
pub fn after_all(operation: Operation) -> Command {
    Command { operation, waits: Waits([0; Unit::ALL.len()]) }
}

/// Writes `program` at the start of `memory`.
pub fn install(program: &[Command], memory: &mut [u8]) {
    let bytes = Vec::from_iter(program.iter().flat_map(|command| command.encode(CHIP_ID)));
    memory[..bytes.len()].copy_from_slice(&bytes);
}

/// A loop of `count` turns from zero, whatever the example's length.
pub fn extent(count: usize) -> Extent {
    Extent { count, ..Extent::ONE }
}
