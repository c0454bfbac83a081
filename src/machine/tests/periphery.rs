//! Four-state Verilog testbenches and a proof for the units that face the pins, and for the latches.

use std::fs;

use anyhow::Result;
use tempfile::TempDir;

use crate::chip::link::spi::spi;
use crate::hdl::Definition;
use crate::machine::psram::hardware::{latch_file::latch_file, qspi::qspi};
use crate::tools::{ICARUS, VVP, YOSYS, run};

fn folder_with(unit: &Definition) -> Result<TempDir> {
    let folder = tempfile::tempdir()?;
    let verilog: String = unit.files().into_iter().map(|(_, text)| text).collect();
    fs::write(folder.path().join("unit.v"), verilog)?;
    Ok(folder)
}

fn simulate(unit: &Definition, bench: &str, defines: &[&str], arguments: &[String]) -> Result<()> {
    let folder = folder_with(unit)?;
    fs::write(folder.path().join("bench.v"), bench)?;
    let files = ["-g2012", "-s", "bench", "bench.v", "unit.v"];
    run(ICARUS.command()?.current_dir(&folder).args(defines).args(files))?;
    let output = run(VVP.command()?.current_dir(&folder).arg("a.out").args(arguments))?;
    anyhow::ensure!(output.contains("passed"), output);
    Ok(())
}

fn run_bursts(read_delay: u32, return_delay: u32) -> Result<()> {
    let arguments = [format!("+read_delay={read_delay}"), format!("+return_delay={return_delay}")];
    simulate(&qspi("unit")?.into(), include_str!("../../../tb/units/qspi_bench.v"), &[], &arguments)
}

#[test]
fn each_read_delay_covers_its_span_of_return_delays() -> Result<()> {
    for (read_delay, shortest, longest) in [(0, 0, 14), (1, 0, 34), (2, 19, 54), (3, 39, 74)] {
        run_bursts(read_delay, shortest)?;
        run_bursts(read_delay, longest)?;
    }
    Ok(())
}

#[test]
fn a_read_delay_that_is_too_short_reads_wrong_data() {
    assert!(run_bursts(0, 30).unwrap_err().to_string().contains("a read returns what was written"));
}

/// Whether, from any state of its registers and for any inputs, CS is high in one of `cycles` cycles.
fn cs_rises_within(cycles: u32) -> Result<bool> {
    let script = format!("read_verilog unit.v; proc; opt; sat -seq {cycles} -set cs_n 0");
    let output =
        run(YOSYS.command()?.current_dir(&folder_with(&qspi("unit")?.into())?).args(["-p", &script]))?;
    Ok(output.contains("no model found"))
}

#[test]
fn cs_is_proved_never_to_stay_low_for_8_us() -> Result<()> {
    assert!(cs_rises_within(400)?, "8 us are 400 cycles at 50 MHz");
    assert!(!cs_rises_within(284)?, "a read of 64 bytes takes 284 cycles");
    Ok(())
}

#[test]
fn the_link_carries_frames_at_an_eighth_of_the_clock_and_drops_a_cut_one() -> Result<()> {
    simulate(&spi("unit")?.into(), include_str!("../../../tb/units/spi_bench.v"), &[], &[])
}

#[test]
fn latches_and_their_stand_in_flip_flops_keep_the_same_words() -> Result<()> {
    let (unit, bench) = (
        latch_file(Default::default(), "unit_latches", 5, 8),
        include_str!("../../../tb/units/latch_file_bench.v"),
    );
    simulate(&unit, bench, &[], &[])?;
    simulate(&unit, bench, &["-DSCL_sky130_fd_sc_hd"], &[])
}
