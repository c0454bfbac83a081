use std::process::Command;

use serde_json::{Value, json};

use super::stand_in::{HARDEN, SLOW_SETUP, clean_metrics, command, metrics_with, run, with_results};
use crate::sandbox::{Outcome, Sandbox};

#[test]
fn a_check_that_did_not_run_has_no_count() {
    let sandbox = with_results(&metrics_with("design__lvs_error__count", Value::Null), 100);
    let result = run(&sandbox, HARDEN).expect(1).json();
    assert_eq!(
        [&result["lvs_errors"], &result["drc_errors"], &result["slew_violations"]],
        [&Value::Null, &json!(0), &json!(0)]
    );
    for check in ["LVS", "KLayout DRC", "fanout", "gate-level training", "power"] {
        assert!(result["not_run"].as_array().unwrap().contains(&json!(check)), "{check}");
    }
    assert!(result["missing_tool"].as_str().unwrap().contains("`tapegrad setup asic`"));
    assert_eq!(result["units"], json!({ "clock tree": 100.0, "walker": 100.0 }));
    assert!(sandbox.read(result["picture"].as_str().unwrap()).contains("walker: 100 µm²"));
}

#[test]
fn clean_metrics_do_not_pass_a_netlist_that_cannot_train() {
    let result = run(&with_results(&clean_metrics(), 100), HARDEN).expect(1).json();
    let failures = result["failures"].as_array().unwrap().iter().map(|failure| failure.as_str().unwrap());
    let checks: Vec<_> = failures.map(|failure| failure.split(':').next().unwrap()).collect();
    assert_eq!(checks, ["gate-level training in Verilator", "gate-level training in Icarus"]);
}

/// Yosys flattens the Verilog into a netlist that has no cells, and has its macros under their usual names.
#[test]
fn a_netlist_with_macros_is_loaded_directly_and_trains() {
    let sandbox = with_results(&metrics_with("power__total", json!(0.01)), 100);
    let config = "tinytapeout-ihp --set hardware.multipliers=2 --set model.width=8 --set model.heads=1";
    run(&sandbox, &format!("generate {config} --out chip")).expect(0);
    let script = "read_verilog -DSCL_sg13cmos5l_stdcell *.v; hierarchy -top tt_um_tapegrad; proc; flatten; opt -fast; \
                  write_verilog -noattr ../../netlist.v";
    Outcome::of(Command::new("yosys").args(["-q", "-p", script]).current_dir(sandbox.path("chip/rtl")))
        .expect(0);
    sandbox.write("pdk/ihp-sg13cmos5l/SOURCES", "");
    let mut synth = command(&sandbox, &format!("synth {config} --power --json"));
    assert_eq!(Outcome::of(synth.env("PDK_ROOT", "pdk")).expect(0).json()["power_mw"], 10.0);
}

#[test]
fn a_chip_too_large_for_its_tiles_is_refused_before_placement() {
    let sandbox = with_results(&clean_metrics(), 100_000);
    let outcome = run(&sandbox, HARDEN).expect(1);
    assert!(outcome.stderr.contains("Set tapeout.tiles = \"6x2\" (EUR 840)"), "{}", outcome.stderr);
    assert_eq!(sandbox.read("calls").lines().count(), 1);

    let synthesis = run(&sandbox, "synth tinytapeout-small --json").expect(0).json();
    assert_eq!([&synthesis["tiles"], &synthesis["fits"]], [&json!("6x2"), &json!(false)]);
    assert_eq!(synthesis["units"], json!({ "walker": 100_000.0 }));
}

#[test]
fn a_layout_resumes_at_the_step_that_was_cut_short_unless_the_design_has_changed() {
    let sandbox = with_results(&metrics_with(SLOW_SETUP, json!(-1)), 100);
    sandbox.write("interrupt", "");
    let stderr = run(&sandbox, HARDEN).expect(3).stderr;
    assert!(
        stderr.contains("failed in openroad.detailedrouting") && stderr.contains("killed while routing"),
        "{stderr}"
    );
    let calls_after = |line: &str| {
        sandbox.write("calls", "");
        run(&sandbox, line).expect(1);
        sandbox.read("calls").lines().map(String::from).collect::<Vec<_>>()
    };
    assert!(matches!(&calls_after(HARDEN)[..], [call] if call.contains("--from openroad.detailedrouting")));
    assert!(calls_after(HARDEN).is_empty());
    assert!(!calls_after(&format!("{HARDEN} --set hardware.clock_mhz=40"))[0].contains("--from"));
}

#[test]
fn without_librelane_the_command_that_installs_it_is_given() {
    let sandbox = Sandbox::new();
    for line in [HARDEN, "synth microgpt"] {
        let outcome =
            Outcome::of(sandbox.command(line).env("PATH", "").env("TAPEGRAD_CACHE", "cache")).expect(3);
        assert!(outcome.stderr.contains("Install it with `tapegrad setup asic`"), "{}", outcome.stderr);
        assert!(!sandbox.path("build").exists());
    }
}

#[test]
fn the_process_is_sky130_whatever_the_shell_exports() {
    let sandbox = with_results(&clean_metrics(), 100);
    let mut synth = command(&sandbox, "synth tinytapeout-small");
    Outcome::of(synth.env("PDK", "ihp-sg13g2").env("STD_CELL_LIBRARY", "sg13g2_stdcell")).expect(0);
    let calls = sandbox.read("calls");
    assert!(!calls.contains("sg13g2") && calls.lines().all(|call| call.contains("--pdk sky130A")), "{calls}");
}
