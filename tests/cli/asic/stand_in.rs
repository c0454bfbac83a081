//! A folder in which a stand-in for LibreLane gives the results that a test asks for.

use std::{env, fs, os::unix::fs::PermissionsExt, process::Command};

use serde_json::{Value, json};

use crate::sandbox::{Outcome, Sandbox};

pub const HARDEN: &str = "harden tinytapeout-small --set tapeout.tiles=3x2 --json";
pub const SLOW_SETUP: &str = "timing__setup__ws__corner:max_ss_100C_1v60";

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
END COMPONENTS
END DESIGN";

fn corners() -> impl Iterator<Item = (&'static str, String)> {
    let at = |wires| {
        ["tt_025C_1v80", "ss_100C_1v60", "ff_n40C_1v95"].map(|cells| (wires, format!("{wires}_{cells}")))
    };
    ["nom", "min", "max"].into_iter().flat_map(at)
}

/// The lines that matter of the files which a clean run leaves, as LibreLane 3.0.3's tools write them.
fn clean_files() -> Vec<(String, String)> {
    let grid = "[INFO PSM-0040] All shapes on net VPWR are connected.\n\
                [INFO PSM-0040] All shapes on net VGND are connected.\n";
    let drc = "Reading \"tt_um_tapegrad\".\nDRC style is now \"drc(full)\"\nNo errors found.\n";
    let logs = [
        ("21-openroad-generatepdn", grid),
        ("40-openroad-checkantennas", "[INFO ANT-0002] Found 0 net violations.\n"),
        (
            "44-openroad-detailedrouting",
            "[INFO DRT-0198] Complete detail routing.\nWriting layout to 'chip.def'…\n",
        ),
        ("46-openroad-checkantennas-1", "[INFO ANT-0002] Found 0 net violations.\n"),
        ("48-odb-reportdisconnectedpins", "Found 1 disconnected pin(s), of which 0 are critical.\n"),
        ("57-magic-streamout", "[INFO] GDS Write Complete\n"),
        ("60-magic-writelef", "[INFO] LEF Write Complete.\n"),
        ("62-magic-drc", drc),
        (
            "64-magic-spiceextraction",
            "Extracting tt_um_tapegrad into tt_um_tapegrad.ext:\nexttospice finished.\n",
        ),
        ("66-netgen-lvs", "Result: Circuits match uniquely.\nLVS Done.\n"),
    ];
    let mut files: Vec<_> =
        logs.map(|(step, text)| (format!("{step}/{}.log", &step[3..]), text.into())).into();
    let mut add = |name: &str, text: &str| files.push((name.into(), text.into()));
    add("62-magic-drc/reports/drc.magic.rpt", "tt_um_tapegrad\n[INFO] COUNT: 0\n");
    add("66-netgen-lvs/reports/lvs.netgen.rpt", "Final result: Circuits match uniquely.\n.\n");
    for (wires, corner) in corners() {
        add(&format!("54-openroad-rcx/{wires}/rcx.log"), "[INFO RCX-0443] 498 nets finished\n");
        let folder = format!("55-openroad-stapostpnr/{corner}");
        add(&format!("{folder}/sta.log"), "Reading top-level design parasitics for the corner…\n");
        add(&format!("{folder}/checks.rpt"), "max slew violation count 0\nmax cap violation count 0\n");
        for bound in ["max", "min"] {
            add(&format!("{folder}/ws.{bound}.rpt"), &format!("Worst Slack\n{corner}: 0.25\n"));
        }
    }
    files
}

pub fn clean_metrics() -> Value {
    let mut metrics = json!({
        "route__drc_errors": 0,
        "magic__drc_error__count": 0,
        "magic__illegal_overlap__count": 0,
        "design__critical_disconnected_pin__count": 0,
        "design__power_grid_violation__count": 0,
        "design__lvs_error__count": 0,
        "antenna__violating__nets": 0,
        "design__max_slew_violation__count": 0,
        "design__max_cap_violation__count": 0,
    });
    for kind in ["setup", "hold"] {
        for (_, corner) in corners() {
            metrics[format!("timing__{kind}__ws__corner:{corner}")] = json!(0.25);
        }
    }
    metrics
}

pub fn metrics_with(key: &str, value: Value) -> Value {
    let mut metrics = clean_metrics();
    metrics[key] = value;
    metrics
}

pub fn write_program(sandbox: &Sandbox, name: &str, text: &str) {
    sandbox.write(name, text);
    fs::set_permissions(sandbox.path(name), fs::Permissions::from_mode(0o755)).unwrap();
}

/// A folder in which LibreLane gives these metrics, for a design of this area.
pub fn with_results(metrics: &Value, area_um2: u32) -> Sandbox {
    let sandbox = Sandbox::new();
    write_program(&sandbox, "bin/librelane", include_str!("librelane.sh"));
    let pins = "pin (A) {\ndirection : input;\n}\npin (Y) {\ndirection : output;\nfunction : \"(!A)\";\n}";
    sandbox.write(
        "cells.lib",
        format!("cell (\"sky130_fd_sc_hd__inv_1\") {{\narea : {area_um2};\n{pins}\n}}\n"),
    );
    let models = "pdk/sky130A/libs.ref/sky130_fd_sc_hd/verilog";
    sandbox.write(&format!("{models}/primitives.v"), "");
    sandbox.write(
        &format!("{models}/sky130_fd_sc_hd.v"),
        "module sky130_fd_sc_hd__inv_1 (input A, output Y); assign Y = !A; endmodule\n",
    );
    clean_files().into_iter().for_each(|(name, text)| sandbox.write(&format!("steps/{name}"), text));
    sandbox.write("netlist.v", NETLIST);
    sandbox.write("chip.def", DEF);
    sandbox.write("tt_block_3x2_pg.def", "");
    let [netlist, def, library, pdk_root] =
        ["netlist.v", "chip.def", "cells.lib", "pdk"].map(|name| sandbox.path(name));
    let state =
        json!({ "nl": netlist, "pnl": netlist, "def": def, "gds": def, "lef": def, "metrics": metrics });
    sandbox.write("state.json", state.to_string());
    let resolved = json!({
        "DESIGN_NAME": "tt_um_tapegrad",
        "DESIGN_DIR": "__HERE__",
        "PDK_ROOT": pdk_root,
        "LIB": { "*_tt_025C_1v80": [library] },
        "meta": { "librelane_version": "__VERSION__" },
    });
    sandbox.write("resolved.json", resolved.to_string());
    sandbox
}

pub fn command(sandbox: &Sandbox, line: &str) -> Command {
    let (mut command, folder) = (sandbox.command(line), sandbox.path(""));
    command.env("PATH", format!("{}:{}", sandbox.path("bin").display(), env::var("PATH").unwrap()));
    command.env("FAKE_FLOW", &folder).env("TT_DEF_DIR", &folder).env_remove("PDK_ROOT");
    command.env("TT_SUPPORT_TOOLS", sandbox.path("support-tools")).env_remove("LIBRELANE_IMAGE_OVERRIDE");
    command.env_remove("LIBRELANE_CONTAINER_ENGINE").env_remove("OPENLANE_CONTAINER_ENGINE");
    command
}

pub fn run(sandbox: &Sandbox, line: &str) -> Outcome {
    Outcome::of(&mut command(sandbox, line))
}
