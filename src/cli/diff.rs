use std::{
    fs::File,
    io::Read,
    path::{Path, PathBuf},
};

use anyhow::Result;
use indicatif::HumanCount;

use super::{
    flags::{ChipFlag, ConfigFlags, FromFlags, JsonFlag},
    progress::with_points,
};
use crate::{
    cli::console::{note, say},
    error::refuse,
    files::{self, OutputDir},
    sim::{Coverage, Dram, Options, ProfileRow, Simulator, UnderTest},
    train,
};

const LONGEST_RETURN_DELAY_NS: f64 = 100.0;

/// Run a few steps on the RTL and on the golden model, and compare every stored tensor
#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    config: ConfigFlags,
    #[command(flatten)]
    chip: ChipFlag,
    /// How many steps [default: 3, or train.steps if that is less]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    steps: Option<u32>,
    #[command(flatten)]
    from: FromFlags,
    /// Simulate your own copy of the rtl folder that `generate` wrote
    #[arg(long, value_name = "DIR")]
    rtl: Option<PathBuf>,
    #[arg(long, value_enum, ignore_case = true, default_value = "verilator")]
    simulator: Simulator,
    /// Write a VCD waveform, which ends soon after the first mismatch
    #[arg(long, value_name = "FILE")]
    wave: Option<PathBuf>,
    /// Report Verilator's line coverage, by unit
    #[arg(long)]
    coverage: bool,
    /// For a PSRAM chip: the time from its pins to the PSRAM and back
    #[arg(long, value_name = "NS", default_value_t = Options::TYPICAL_RETURN_DELAY_NS)]
    return_delay: f64,
    /// For a PSRAM chip: load and read memory over the host link, as a real board does
    #[arg(long)]
    over_link: bool,
    /// For a chip on AXI: the cycles from an address to its data
    #[arg(long, value_name = "CYCLES", default_value_t = Dram::default().latency, value_parser = clap::value_parser!(u64).range(1..=500))]
    dram_latency: u64,
    /// For a chip on AXI: how often its memory holds each channel up
    #[arg(long, value_name = "PERCENT", default_value_t = 0, value_parser = clap::value_parser!(u64).range(0..=90))]
    dram_stalls: u64,
    /// Write the cycle profile of a passing run to profile.csv in this folder
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    #[command(flatten)]
    json: JsonFlag,
}

pub fn run(arguments: Arguments) -> Result<()> {
    const DEFAULT_STEPS: u64 = 3;
    let Arguments {
        config,
        chip,
        steps,
        from,
        rtl,
        simulator,
        wave,
        coverage,
        return_delay,
        over_link,
        dram_latency,
        dram_stalls,
        out,
        json,
    } = arguments;
    if !(0.0..=LONGEST_RETURN_DELAY_NS).contains(&return_delay) {
        refuse!("--return-delay must be from 0 to {LONGEST_RETURN_DELAY_NS} ns");
    }
    if coverage && simulator != Simulator::Verilator {
        refuse!("only Verilator measures coverage: leave out --coverage or --simulator");
    }
    let job = with_points(config.job_on(&chip, &from)?)?;
    let has_pins = job.memory().has_device();
    if !has_pins && (over_link || return_delay != Options::TYPICAL_RETURN_DELAY_NS) {
        note!("note: --over-link and --return-delay have no effect, since this chip has no PSRAM");
    }
    let dram = Dram { latency: dram_latency, stalls: dram_stalls, ..Dram::default() };
    if dram != Dram::default() && !job.memory().has_bus_master() {
        note!("note: --dram-latency and --dram-stalls have no effect, since this chip has no AXI master");
    }
    if wave.as_ref().is_some_and(|wave| wave.extension().is_some_and(|extension| extension == "fst")) {
        note!("note: the waveform is a VCD, whatever its name. GTKWave's vcd2fst converts it");
    }
    let design = rtl.as_deref().map_or(Ok(UnderTest::Generated), UnderTest::read)?;
    wave.as_deref().map(check_wave_path).transpose()?;
    let out = out.map(|out| OutputDir::new(out, "diff"));
    out.as_ref().map(|out| out.check([ProfileRow::FILE_NAME])).transpose()?;

    let steps = steps.map_or(DEFAULT_STEPS.min(job.config.train.steps - job.first_step), u64::from);
    note!("Comparing every stored tensor with the golden model, in {simulator:?}");
    let options = Options {
        simulator,
        coverage,
        design,
        return_delay_ns: return_delay,
        load_over_link: over_link,
        dram,
        ..Options::default()
    };
    let diff = train::diff(&job, steps, options, wave.as_deref())?;
    if let Some(out) = out.filter(|_| diff.bit_exact) {
        out.write(ProfileRow::FILE_NAME, files::to_csv(&diff.profile)?)?;
    }
    json.print(&diff, || {
        if diff.bit_exact {
            let [steps, tokens, cycles] = [diff.steps, diff.tokens, diff.cycles].map(HumanCount);
            say!("Steps     {steps}, with {tokens} tokens");
            say!("Cycles    {cycles} ({} a token)", HumanCount(diff.cycles / diff.tokens));
            say!("Verdict   bit-exact: all {} stored results are equal", HumanCount(diff.elements_compared));
        }
        for (file, Coverage { reached, points }) in &diff.coverage {
            say!("Coverage  {reached:>5} of {points:>5} points in {file}");
        }
        match &wave {
            Some(wave) if diff.has_wave => say!("Waveform  {}", wave.display()),
            Some(_) => say!("Waveform  none: the simulation ended before it had written any"),
            None => {}
        }
    })?;
    diff.check()
}

/// Only an earlier waveform may be replaced.
fn check_wave_path(path: &Path) -> Result<()> {
    let mut start = [0; 5];
    let is_wave = File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && [b"$date", b"$vers"].contains(&&start);
    if path.exists() && !is_wave {
        refuse!("{} exists and is no waveform: give --wave another name", path.display());
    }
    Ok(())
}
