//! `synth --target xc7`: Yosys's counts for a 7-series, and the script that packages a chip for Vivado.

use std::{collections::BTreeSet, fs, process::Command};

use crate::sandbox::{Outcome, Sandbox, project_file};

/// The folder in which `vivado.tcl` looks for the script. Its blanks must not split a path.
const FOLDER: &str = "out of the way";

/// Runs a config's script against the stand-ins, checks that it puts every bus port in an interface, and returns what
/// it has declared.
fn packaged(config: &str) -> String {
    let sandbox = Sandbox::new();
    // Without Yosys, `synth` stops once it has written the sources and the script.
    let mut synth = sandbox.command(&format!("synth {config} --target xc7 --out"));
    Outcome::of(synth.arg(FOLDER).env("PATH", "")).expect(3);
    // Yosys has a Tcl interpreter, so the test needs no other.
    let mut tcl = Command::new("yosys");
    Outcome::of(tcl.arg("-qc").arg(project_file("tests/cli/vivado.tcl")).current_dir(sandbox.path("")))
        .expect(0);
    let log = sandbox.read("vivado.log");
    assert!(log.ends_with("saved\n"), "{log}");

    let files = fs::read_dir(sandbox.path(&format!("{FOLDER}/rtl"))).unwrap().count();
    assert_eq!(log.lines().filter(|line| line.starts_with("file ")).count(), files);
    let top = sandbox.read(&format!("{FOLDER}/rtl/tapegrad_axi_lite_top.v"));
    let declarations =
        top.lines().filter(|line| line.starts_with("    input ") || line.starts_with("    output "));
    let ports = declarations.filter_map(|line| line.trim_end_matches(',').rsplit(' ').next());
    let mapped = log.lines().filter_map(|line| Some(line.split_once(" physical_name ")?.1));
    assert_eq!(BTreeSet::from_iter(mapped.chain(["busy"])), BTreeSet::from_iter(ports));
    log
}

#[test]
fn the_script_for_vivado_names_every_interface_of_a_chip() {
    let on_axi = packaged("sensor");
    for declared in [
        "fileset top tapegrad_axi_lite_top",
        "core/s_axi interface_mode slave",
        "core/map:s_axi/registers range 4096",
        "core/m_axi interface_mode master",
        "core/m_axi/ARLEN physical_name m_axi_arlen",
        "core/space:m_axi range 4294967296",
        "core/clk/ASSOCIATED_BUSIF value s_axi:m_axi",
        "core/reset/POLARITY value ACTIVE_HIGH",
    ] {
        assert!(on_axi.lines().any(|line| line == declared), "{declared}: {on_axi}");
    }
    let two_cores = packaged("sensor --set hardware.cores=2");
    assert!(two_cores.contains("ASSOCIATED_BUSIF value s_axi:m0_axi:m1_axi\n"), "{two_cores}");
    assert!(!packaged("microgpt").contains("m_axi"));
}

#[test]
fn a_small_chip_is_counted_with_its_multiplier_in_a_dsp() {
    let chip =
        "int8 --set hardware.multipliers=1 --set model.width=4 --set model.heads=1 --set model.mlp_width=4";
    let counts = Sandbox::new().json(&format!("synth {chip} --target xc7 --device xc7a35t"));
    assert_eq!(counts["luts"]["available"], 20_800);
    let used = |name: &str| counts[name]["used"].as_u64().unwrap();
    assert!((500..5000).contains(&used("luts")) && used("dsps") > 0 && used("flip_flops") > 0, "{counts}");
}

#[test]
fn what_a_7_series_cannot_take_is_refused() {
    for (arguments, message) in [
        ("tinytapeout", "use --target ecp5 or ice40"),
        ("sensor --device 85k", "choose from xc7a35t"),
        ("sensor --package CABGA381", "places nothing"),
        ("sensor --power", "--power is not for an FPGA"),
    ] {
        let outcome = Sandbox::new().run(&format!("synth {arguments} --target xc7")).expect(2);
        assert!(outcome.stderr.contains(message), "{}", outcome.stderr);
    }
}
