//! `tapegrad diff`: compares a chip's RTL with the golden model, which is the same arithmetic in software.

use std::path::PathBuf;

use anyhow::Result;
use indicatif::HumanCount;

use super::{
    console::say,
    flags::{ChipFlag, ConfigFlags, FromFlags, JsonFlag},
    progress::shown,
};
use crate::{
    api::{Chip, DiffOptions},
    sim::{Coverage, Dram, Options, Simulator},
};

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
    /// Compare only the weights that the steps end with: far quicker on a large model, but it names no op
    #[arg(long)]
    weights_only: bool,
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
    #[arg(long, value_name = "CYCLES", default_value_t = Dram::default().latency, value_parser = clap::value_parser!(u64).range(1..=DiffOptions::MOST_DRAM_LATENCY))]
    dram_latency: u64,
    /// For a chip on AXI: how often its memory holds each channel up
    #[arg(long, value_name = "PERCENT", default_value_t = 0, value_parser = clap::value_parser!(u64).range(0..=DiffOptions::MOST_DRAM_STALLS))]
    dram_stalls: u64,
    /// For a chip with several cores: let them share one bus
    #[arg(long)]
    dram_shared: bool,
    /// Write the cycle profile of a passing run to profile.csv in this folder
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    #[command(flatten)]
    json: JsonFlag,
}

pub fn run(arguments: Arguments) -> Result<()> {
    let chip = Chip::of(arguments.config.inputs_with(&arguments.from, &arguments.chip)?);
    let options = DiffOptions {
        steps: arguments.steps,
        weights_only: arguments.weights_only,
        rtl: arguments.rtl,
        simulator: arguments.simulator,
        wave: arguments.wave,
        coverage: arguments.coverage,
        return_delay_ns: arguments.return_delay,
        over_link: arguments.over_link,
        dram_latency: arguments.dram_latency,
        dram_stalls: arguments.dram_stalls,
        dram_shared: arguments.dram_shared,
        profile_folder: arguments.out,
    };
    let diff = chip.diff(&options, shown())?;
    arguments.json.print(&diff, || {
        if diff.bit_exact {
            let [steps, tokens, cycles] = [diff.steps, diff.tokens, diff.cycles].map(HumanCount);
            say!("Steps     {steps}, with {tokens} tokens");
            say!("Cycles    {cycles} ({} a token)", HumanCount(diff.cycles / diff.tokens));
            say!("Verdict   bit-exact: all {} stored results are equal", HumanCount(diff.elements_compared));
        }
        for (file, Coverage { reached, points }) in &diff.coverage {
            say!("Coverage  {reached:>5} of {points:>5} points in {file}");
        }
        match &options.wave {
            Some(wave) if diff.has_wave => say!("Waveform  {}", wave.display()),
            Some(_) => say!("Waveform  none: the simulation ended before it had written any"),
            None => {}
        }
    })?;
    diff.check()
}
