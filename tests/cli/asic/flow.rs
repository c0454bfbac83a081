use std::{env, fs, os::unix::fs::PermissionsExt, process::Command};

use serde_json::{Value, json};

use crate::sandbox::{Outcome, Sandbox};

const HARDEN: &str = "harden tinytapeout-small --set tapeout.tiles=3x2 --json";
const SLOW_SETUP: &str = "timing__setup__ws__corner:max_ss_100C_1v60";

/// A chip that answers nothing, made of one cell in the walker.
const NETLIST: &str = r"
module tt_um_tapegrad (input clk, rst_n, ena, input [7:0] ui_in, uio_in, output [7:0] uo_out, uio_out, uio_oe);
  assign uo_out = 0;
  assign uio_out = 8'b11000001;
  assign uio_oe = 8'hff;
  wire inverted;
  sky130_fd_sc_hd__inv_1 \core.walker._1_  (.A(ena), .Y(inverted));
endmodule
";
const DEF: &str = "COMPONENTS 3 ;
    - core.walker._1_ sky130_fd_sc_hd__inv_1 + PLACED ( 4600 5440 ) N ;
    - clkbuf_0_clk sky130_fd_sc_hd__inv_1 + SOURCE TIMING + PLACED ( 9200 5440 ) FS ;
    - FILLER_0_3 sky130_fd_sc_hd__fill_1 + SOURCE DIST + PLACED ( 2760 2720 ) N ;
END COMPONENTS";

fn clean_metrics() -> Value {
    let mut metrics = json!({
        "route__drc_errors": 0,
        "magic__drc_error__count": 0,
        "magic__illegal_overlap__count": 0,
        "design__critical_disconnected_pin__count": 0,
        "design__power_grid_violation__count": 0,
        "design__lvs_error__count": 0,
        "antenna__violating__nets": 0,
        "design__max_slew_violation__count": 7,
    });
    for kind in ["setup", "hold"] {
        for cells in ["tt_025C_1v80", "ss_100C_1v60", "ff_n40C_1v95"] {
            for wires in ["nom", "min", "max"] {
                metrics[format!("timing__{kind}__ws__corner:{wires}_{cells}")] = json!(0.25);
            }
        }
    }
    metrics
}

fn metrics_with(key: &str, value: Value) -> Value {
    let mut metrics = clean_metrics();
    metrics[key] = value;
    metrics
}

fn write_program(sandbox: &Sandbox, name: &str, text: &str) {
    sandbox.write(name, text);
    fs::set_permissions(sandbox.path(name), fs::Permissions::from_mode(0o755)).unwrap();
}

/// A folder in which LibreLane gives these metrics, for a design of this area.
fn with_results(metrics: &Value, area_um2: u32) -> Sandbox {
    let sandbox = Sandbox::new();
    write_program(&sandbox, "bin/librelane", include_str!("librelane.sh"));
    let pins = "pin (A) {\ndirection : input;\n}\npin (Y) {\ndirection : output;\nfunction : \"(!A)\";\n}";
    sandbox.write(
        "cells.lib",
        format!("cell (\"sky130_fd_sc_hd__inv_1\") {{\narea : {area_um2};\n{pins}\n}}\n"),
    );
    sandbox.write("cells.v", "module sky130_fd_sc_hd__inv_1 (input A, output Y); assign Y = !A; endmodule\n");
    sandbox.write("netlist.v", NETLIST);
    sandbox.write("chip.def", DEF);
    sandbox.write("tt_block_3x2_pg.def", "");
    let [netlist, def, library, models] =
        ["netlist.v", "chip.def", "cells.lib", "cells.v"].map(|name| sandbox.path(name));
    let state =
        json!({ "nl": netlist, "pnl": netlist, "def": def, "gds": def, "lef": def, "metrics": metrics });
    sandbox.write("state.json", state.to_string());
    let resolved = json!({ "LIB": { "*_tt_025C_1v80": [library] }, "CELL_VERILOG_MODELS": [models] });
    sandbox.write("resolved.json", resolved.to_string());
    sandbox
}

fn command(sandbox: &Sandbox, line: &str) -> Command {
    let (mut command, folder) = (sandbox.command(line), sandbox.path(""));
    command.env("PATH", format!("{}:{}", sandbox.path("bin").display(), env::var("PATH").unwrap()));
    command.env("FAKE_FLOW", &folder).env("TT_DEF_DIR", &folder).env_remove("PDK_ROOT");
    command
}

fn run(sandbox: &Sandbox, line: &str) -> Outcome {
    Outcome::of(&mut command(sandbox, line))
}

#[test]
fn each_bad_or_missing_figure_fails_the_layout_and_is_named() {
    for (key, value, failure) in [
        (SLOW_SETUP, json!(-0.02), "setup at max_ss_100C_1v60: slack -0.020 ns"),
        (SLOW_SETUP, Value::Null, "setup at max_ss_100C_1v60: not run"),
        (SLOW_SETUP, json!(1e39), "setup at max_ss_100C_1v60: not run"),
        (
            "timing__hold__ws__corner:min_ff_n40C_1v95",
            json!(-0.1),
            "hold at min_ff_n40C_1v95: slack -0.100 ns",
        ),
        ("antenna__violating__nets", json!(1), "antenna: 1 violation"),
        ("magic__drc_error__count", json!(2), "Magic DRC: 2 violations"),
        ("route__drc_errors", json!(3), "routing DRC: 3 violations"),
        ("design__lvs_error__count", json!(4), "LVS: 4 violations"),
    ] {
        let outcome = run(&with_results(&metrics_with(key, value), 100), HARDEN).expect(1);
        assert_eq!(
            (&outcome.json()["passed"], &outcome.json()["failures"]),
            (&json!(false), &json!([failure]))
        );
        assert!(outcome.stderr.contains(failure), "{}", outcome.stderr);
    }
}

#[test]
fn a_check_that_did_not_run_has_no_count() {
    let sandbox = with_results(&metrics_with("design__lvs_error__count", Value::Null), 100);
    let result = run(&sandbox, HARDEN).expect(1).json();
    assert_eq!(
        [&result["lvs_errors"], &result["drc_errors"], &result["slew_violations"]],
        [&Value::Null, &json!(0), &json!(7)]
    );
    for check in ["LVS", "KLayout DRC", "fanout", "gate-level training", "power"] {
        assert!(result["not_run"].as_array().unwrap().contains(&json!(check)), "{check}");
    }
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
fn setup_installs_the_pinned_package_which_then_runs_in_docker() {
    let sandbox = with_results(&clean_metrics(), 100);
    // Only stand-ins and the few programs that they call are on PATH.
    let package = sandbox.read("bin/librelane").replacen('\n', "\n# from librelane.__main__ import cli\n", 1);
    fs::remove_file(sandbox.path("bin/librelane")).unwrap();
    write_program(&sandbox, "package", &package);
    let python = "#!/bin/sh\necho \"$*\" >> \"$FAKE_FLOW/calls\"\n[ \"$2\" = pip ] && exit\n\
                  mkdir -p \"$4/bin\"; cp \"$0\" \"$4/bin/python\"; cp \"$FAKE_FLOW/package\" \"$4/bin/librelane\"\n";
    write_program(&sandbox, "bin/python3", python);
    for program in ["verilator", "make", "g++", "iverilog", "vvp", "yosys"] {
        write_program(&sandbox, &format!("bin/{program}"), "#!/bin/sh\n");
    }
    for program in ["mkdir", "cp", "ls", "wc", "tr"] {
        std::os::unix::fs::symlink(which::which(program).unwrap(), sandbox.path("bin").join(program))
            .unwrap();
    }
    let run = |line| {
        Outcome::of(
            command(&sandbox, line)
                .env("PATH", sandbox.path("bin"))
                .env("TAPEGRAD_CACHE", sandbox.path("cache")),
        )
    };
    assert!(run("setup asic").expect(3).stderr.contains("needs Docker"));
    assert!(sandbox.read("calls").contains("-m pip install librelane==3.0.3"));

    write_program(&sandbox, "bin/docker", "#!/bin/sh\n");
    run("setup asic").expect(0);
    run("synth tinytapeout-small").expect(0);
    assert!(sandbox.read("calls").contains("--docker-no-tty --dockerized"));
}
