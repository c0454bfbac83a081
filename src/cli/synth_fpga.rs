//! `synth --target` for an FPGA.

use anyhow::Result;

use super::flags::JsonFlag;
use crate::{
    cli::console::say,
    files::OutputDir,
    fpga::{BoardFlags, Family, Implementation, SocFlags, SocPlan, implement},
    machine::compile_for_estimate,
    train::Job,
};

pub fn run(
    job: &Job,
    family: &dyn Family,
    board: &BoardFlags,
    out: &OutputDir,
    json: &JsonFlag,
) -> Result<()> {
    let program = compile_for_estimate(&job.config, &job.graph, job.chip.as_ref())?;
    let implementation = implement(&program.chip(), family, board, out)?;
    json.print(&implementation, || print(&implementation))?;
    implementation.check()
}

/// `synth --board`.
pub fn run_soc(
    job: &Job,
    soc: &SocFlags,
    board: &BoardFlags,
    out: &OutputDir,
    json: &JsonFlag,
) -> Result<()> {
    let program = compile_for_estimate(&job.config, &job.graph, job.chip.as_ref())?;
    let plan = SocPlan::new(&program, &job.graph, soc, board)?;
    if soc.simulate {
        let simulated = plan.simulate(out)?;
        return json.print(&simulated, || say!("Simulator   {}", simulated.simulator));
    }
    let implementation = plan.implement(out)?;
    json.print(&implementation, || print(&implementation))?;
    implementation.check()
}

fn print(implementation: &Implementation) {
    let Implementation { device, luts, flip_flops, dsps, block_rams, clock_mhz, max_clock_mhz, .. } =
        implementation;
    say!("Device      {device}");
    for (name, usage) in
        [("LUTs", luts), ("Flip-flops", flip_flops), ("DSPs", dsps), ("Block RAMs", block_rams)]
    {
        say!("{name:<11} {} of {}", usage.used, usage.available);
    }
    if let Some(usage) = &implementation.large_rams {
        say!("SPRAMs      {} of {}", usage.used, usage.available);
    }
    say!("Clock       {clock_mhz:.1} MHz, of at most {max_clock_mhz:.1}");
    if let Some(bitstream) = &implementation.bitstream {
        say!("Bitstream   {bitstream}");
    }
}
