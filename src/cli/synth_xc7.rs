//! `synth --target xc7`.

use anyhow::Result;

use super::flags::JsonFlag;
use crate::{
    cli::console::say,
    files::OutputDir,
    fpga::{BoardFlags, Xc7Counts, count_for_xc7},
    machine::compile_for_estimate,
    train::Job,
};

pub fn run(job: &Job, board: &BoardFlags, out: &OutputDir, json: &JsonFlag) -> Result<()> {
    let program = compile_for_estimate(&job.config, &job.graph, job.chip.as_ref())?;
    let counts = count_for_xc7(&program.chip(), board, out)?;
    json.print(&counts, || print(&counts))?;
    counts.check()
}

fn print(counts: &Xc7Counts) {
    say!("Device      {}, by Yosys's counts; nothing is placed or routed", counts.device);
    for (name, count) in counts.named() {
        say!("{name:<11} {} of {}", count.used, count.available);
    }
    say!("Sums        {} of the DSPs add to their product", counts.summing_dsps);
    say!("Script      {} packages the chip as IP. Vivado has not run it", counts.script);
}
