//! `tapegrad synth`: synthesises a chip, and prints its area and timing.

use std::collections::BTreeMap;

use anyhow::Result;

use super::flags::{ChipFlag, ConfigFlags, FromFlags, JsonFlag, OutFlag};
use crate::{
    asic::{Design, Synthesis, misfit, synthesise},
    cli::console::{note, say},
    error::refuse,
    fpga::{BoardFlags, Ecp5, Family, Ice40, SocFlags},
    process::{TileContents, other_costs},
};

/// Synthesise for the config's process: area by unit, a first figure for timing, and the tiles that it fits
#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    config: ConfigFlags,
    #[command(flatten)]
    from: FromFlags,
    /// Also train two steps on the netlist, and give power and energy from their activity
    #[arg(long)]
    power: bool,
    /// With ecp5 or ice40, place and route for that FPGA to a bitstream instead. With xc7, count a Xilinx
    /// 7-series's cells, and write a script that packages the chip for Vivado
    #[arg(long, value_enum, ignore_case = true)]
    target: Option<SynthTarget>,
    #[command(flatten)]
    out: OutFlag,
    #[command(flatten)]
    json: JsonFlag,
    #[command(flatten)]
    board: BoardFlags,
    #[command(flatten)]
    soc: SocFlags,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum SynthTarget {
    Sky130,
    Ecp5,
    Ice40,
    Xc7,
}

pub fn run(arguments: Arguments) -> Result<()> {
    let Arguments { config, from, power, target, out, json, board, soc } = arguments;
    if soc.board.is_some() && (target != Some(SynthTarget::Ecp5) || power) {
        refuse!("--board is for --target ecp5, and takes no --power");
    }
    let job = config.inputs_with(&from, &ChipFlag { chip: None })?.job()?;
    if let Some(name) = soc.board {
        let folder = if soc.simulate { format!("{}-simulator", name.key()) } else { name.key() };
        let out = out.folder("synth --board", config.name().join(folder));
        return super::synth_fpga::run_soc(&job, &soc, &board, &out, &json);
    }
    let family: Option<(&str, &str, &dyn Family)> = match target {
        Some(SynthTarget::Ecp5) => Some(("synth --target ecp5", "ecp5", &Ecp5)),
        Some(SynthTarget::Ice40) => Some(("synth --target ice40", "ice40", &Ice40)),
        Some(SynthTarget::Sky130 | SynthTarget::Xc7) | None => None,
    };
    if power && target.is_some_and(|target| target != SynthTarget::Sky130) {
        refuse!("--power is not for an FPGA: leave it out");
    }
    if target == Some(SynthTarget::Xc7) {
        let out = out.folder("synth --target xc7", config.name().join("xc7"));
        return super::synth_xc7::run(&job, &board, &out, &json);
    }
    if let Some((command, name, family)) = family {
        return super::synth_fpga::run(
            &job,
            family,
            &board,
            &out.folder(command, config.name().join(name)),
            &json,
        );
    }
    if target.is_some() && !job.config.tapeout.process.is_default() {
        refuse!("the config's tapeout.process is another: leave --target out, or change that key");
    }
    let design = Design::new(&job.config)?;
    let synthesis =
        synthesise(&design, &out.folder("synth", config.name().join("synth")), power.then_some(&job))?;
    json.print(&synthesis, || print(&synthesis, &design))?;
    let contents = TileContents { logic_um2: synthesis.area_um2, macros: &design.macros };
    if let Some(problem) = design.tiles().and_then(|tiles| misfit(contents, tiles)) {
        note!("warning: {problem}");
    }
    Ok(())
}

fn print(synthesis: &Synthesis, design: &Design) {
    print_units(&synthesis.units);
    say!("Cells      {}", synthesis.cells);
    let has_macros = synthesis.macro_area_um2 > 0.0;
    if has_macros {
        say!(
            "RAM        {} bits in macros, which take {} um^2 more",
            synthesis.ram_bits,
            synthesis.macro_area_um2
        );
    }
    match (&synthesis.tiles, synthesis.price_eur, synthesis.ram_bits) {
        (Some(tiles), Some(price), _) => {
            say!("Tiles      {tiles}, EUR {price}\nAlso       {}", other_costs(design.needs_pmod()))
        }
        _ if design.tiles().is_some() => say!("Tiles      no size is large enough"),
        (_, _, bits) => say!("RAM        {bits} bits, left out of area, timing and power"),
    }
    let slack = synthesis.setup_slack_ns.map_or("unknown".into(), |slack| format!("{slack:+.2} ns"));
    say!("Slack      {slack} at {} MHz, in the slow corner, before placement", synthesis.clock_mhz);
    say!("Paths      {}", synthesis.timing_report);
    if let Some(power) = &synthesis.power {
        let memory = if has_macros { "" } else { " and the memory" };
        say!("Power      {:.2} mW while training, without the clock tree{memory}", power.power_mw);
        say!(
            "Energy     {:.0} nJ a token, {:.0} nJ a step",
            power.energy_nj_per_token,
            power.energy_nj_per_step
        );
    }
}

/// Prints the area of each unit of the chip, the largest first, and then the total.
pub fn print_units(units: &BTreeMap<String, f64>) {
    let mut rows: Vec<(&str, f64)> = units.iter().map(|(unit, &area)| (unit.as_str(), area)).collect();
    rows.sort_by(|left, right| right.1.total_cmp(&left.1));
    let total: f64 = units.values().sum();
    for (unit, area) in rows.into_iter().chain([("total", total)]) {
        say!("{unit:<20} {area:>9.0} um^2 {:>5.1}%", 100.0 * area / total);
    }
    say!("");
}
