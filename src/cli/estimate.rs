//! `tapegrad estimate`: prints a chip's speed and costs.

use anyhow::Result;
use indicatif::{HumanBytes, HumanCount};

use super::{
    flags::{ChipFlag, ConfigFlags, FromFlags, JsonFlag},
    synth::print_units,
};
use crate::{
    api::Chip,
    cli::console::{note, say},
    config::{Config, DataFormat},
    explore::{Estimate, rounded},
    isa::Link,
    machine, process,
    text::counted,
};

const NO_FPGA: &str = "No FPGA that tapegrad builds for holds all of it";

/// Estimate cycles, memory, area, energy and tiles at once, with no outside tool
#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    config: ConfigFlags,
    #[command(flatten)]
    from: FromFlags,
    #[command(flatten)]
    chip: ChipFlag,
    #[command(flatten)]
    json: JsonFlag,
}

pub fn run(arguments: Arguments) -> Result<()> {
    let chip = Chip::of(arguments.config.inputs_with(&arguments.from, &arguments.chip)?);
    let (estimate, config) = chip.estimate_with_config()?;
    arguments.json.print(&estimate, || print(&config, &estimate))?;
    // A chip that exists need not fit the Tiny Tapeout tiles that this config asks for.
    if let Some(problem) = estimate.misfit.filter(|_| arguments.chip.chip.is_none()) {
        note!("warning: by this estimate, {problem}");
    }
    Ok(())
}

fn print(config: &Config, estimate: &Estimate) {
    let Estimate { cycle_shares: shares, limit, multipliers, clock_mhz, .. } = estimate;
    let percent = |share: f64| format!("{:.0}%", 100.0 * share);
    let examples = if config.data.format == DataFormat::Lines { "examples" } else { "windows" };
    print_units(&estimate.units);
    say!(
        "Model      {} weights, in {} of memory",
        HumanCount(estimate.parameters),
        HumanBytes(estimate.memory_bytes as u64)
    );
    say!(
        "Cycles     {} a token; multipliers: {multipliers}, {} busy",
        rounded(estimate.cycles_per_token),
        percent(estimate.utilization)
    );
    if let Some(on_one_bus) = estimate.cycles_per_token_on_one_bus {
        let cores = estimate.cores;
        say!(
            "           That is with a bus for each of {cores} cores; {} if they share one",
            rounded(on_one_bus)
        );
        if config.train.batch < cores {
            say!("           Some cores get no example: raise train.batch to {cores}");
        }
    }
    say!(
        "Limit      {limit} (arithmetic {}, memory {}, latency {})",
        percent(shares.arithmetic),
        percent(shares.memory),
        percent(shares.latency)
    );
    say!(
        "Speed      {} {examples} a second at {clock_mhz} MHz; {} steps take {} s",
        rounded(estimate.examples_per_second),
        HumanCount(config.train.steps),
        rounded(estimate.train_seconds)
    );
    say!("Area       {} um^2 of {} logic", rounded(estimate.area_um2), process::of(estimate.process).name);
    if !estimate.macros.is_empty() {
        let bits = HumanCount(estimate.ram_bits as u64);
        let count = estimate.macros.len();
        say!(
            "RAM        {bits} bits in {count} macros, which take {} um^2 more",
            rounded(estimate.macro_area_um2)
        );
    }
    match (&estimate.tiles, estimate.price_eur, estimate.ram_bits) {
        (Some(tiles), Some(price), _) => say!("Tiles      {tiles}, EUR {price}"),
        _ if estimate.link == Link::Spi => say!("Tiles      no size is large enough"),
        (_, _, bits) => {
            say!("RAM        {} bits on the chip, apart from that area", HumanCount(bits as u64));
            if estimate.queue_area_um2 > 0.0 {
                say!(
                    "           Its short queues would add {} um^2 as flip-flops",
                    rounded(estimate.queue_area_um2)
                );
            }
            say!(
                "Tiles      none: Tiny Tapeout needs hardware.memory = \"{}\"",
                machine::memory_for_tiny_tapeout(estimate.process)
            );
        }
    }
    let luts = counted(estimate.on_ecp5.luts as u64, "LUT");
    let dsps = counted(estimate.on_ecp5.dsps as u64, "DSP");
    let block_rams = counted(estimate.on_ecp5.block_rams as u64, "block RAM");
    say!("FPGA       {luts}, {dsps} and {block_rams} of an ECP5");
    match (estimate.fpga, estimate.external_energy_nj_per_token) {
        (Some(device), _) => say!("           An {device} holds all of it"),
        (None, Some(_)) => say!("           {NO_FPGA}: lower hardware.multipliers or scratchpad_bytes"),
        (None, None) => {
            say!("           {NO_FPGA}: lower hardware.multipliers, or try hardware.memory = \"axi\"")
        }
    }
    say!(
        "Energy     {} nJ a token, {} mW, without {}the pads",
        rounded(estimate.energy_nj_per_token),
        rounded(estimate.power_mw),
        if estimate.energy_includes_memory { "" } else { "the memory and " }
    );
    if let Some(energy) = estimate.external_energy_nj_per_token {
        say!("           Roughly {} nJ a token more in the external memory", rounded(energy));
    }
}
