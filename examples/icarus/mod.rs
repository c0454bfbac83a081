//! Runs a unit and its bench in Icarus Verilog, for the examples of the HDL.

use std::{fs, path::Path, process::Command};

use anyhow::{Context, Result, ensure};

/// Prints the unit's `files`, simulates them under the Verilog `bench`, and gives what the bench printed.
pub fn simulate(files: Vec<(String, String)>, bench: &str) -> Result<String> {
    let folder = tempfile::tempdir()?;
    fs::write(folder.path().join("bench.v"), bench)?;
    let mut arguments = vec!["-o", "bench.vvp", "bench.v"];
    for (name, verilog) in &files {
        println!("{verilog}");
        fs::write(folder.path().join(name), verilog)?;
        arguments.push(name);
    }
    run(folder.path(), "iverilog", &arguments)?;
    run(folder.path(), "vvp", &["bench.vvp"])
}

fn run(folder: &Path, program: &str, arguments: &[&str]) -> Result<String> {
    let output = Command::new(program).args(arguments).current_dir(folder).output();
    let output = output.with_context(|| format!("cannot run {program}: install Icarus Verilog"))?;
    ensure!(output.status.success(), "{program} failed: {}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}
