//! `harden` and the submission's workflow must fail the same layouts, in the same words.

use std::{fs, process::Command, sync::LazyLock};

use serde_json::{Value, json};

use super::stand_in::{HARDEN, SLOW_SETUP, clean_metrics, metrics_with, run, with_results};
use crate::sandbox::{Outcome, Sandbox};

/// The name and the text of each file of the submission that its sign-off needs.
static SUBMITTED: LazyLock<[(&str, String); 3]> = LazyLock::new(|| {
    let sandbox = Sandbox::new();
    sandbox.run("tapeout tinytapeout-small --out project").expect(0);
    [".github/workflows/gds.yaml", "signoff/signoff.py", "signoff/signoff.json"]
        .map(|name| (name, sandbox.read(&format!("project/{name}"))))
});

/// Runs the workflow's own step on the stand-in's results, laid out as Tiny Tapeout's action leaves them.
fn workflow_step(sandbox: &Sandbox) -> Outcome {
    SUBMITTED.iter().for_each(|(name, text)| sandbox.write(name, text));
    let state: Value = serde_json::from_str(&sandbox.read("state.json")).unwrap();
    sandbox.write("runs/wokwi/final/metrics.json", state["metrics"].to_string());
    let step = SUBMITTED[0].1.lines().find_map(|line| line.trim().strip_prefix("run: ")).unwrap();
    let script = format!("cp -R steps/* resolved.json runs/wokwi && {step}");
    Outcome::of(Command::new("sh").args(["-c", &script]).current_dir(sandbox.path("")))
}

/// The failures of `harden`, which the workflow must give too.
#[track_caller]
fn failures(sandbox: &Sandbox) -> Vec<String> {
    let outcome = run(sandbox, HARDEN).expect(1);
    let failures: Vec<String> = serde_json::from_value(outcome.json()["failures"].clone()).unwrap();
    assert!(
        outcome.json()["passed"] == false && failures.iter().all(|failure| outcome.stderr.contains(failure))
    );
    let workflow = workflow_step(sandbox).expect(1).stderr;
    assert_eq!(workflow.lines().skip(1).map(str::trim).collect::<Vec<_>>(), failures);
    failures
}

#[test]
fn the_workflow_passes_a_clean_layout() {
    let printed = workflow_step(&with_results(&clean_metrics(), 100)).expect(0).stdout;
    assert!(printed.contains("passes all 29 checks"), "{printed}");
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
        ("design__max_slew_violation__count", json!(5), "slew beyond the timing tables: 5 violations"),
        ("design__max_cap_violation__count", json!(1), "capacitance beyond the timing tables: 1 violation"),
        ("design__power_grid_violation__count", Value::Null, "power grid: not run"),
    ] {
        assert_eq!(failures(&with_results(&metrics_with(key, value), 100)), [failure]);
    }
}

#[test]
fn clean_figures_do_not_pass_a_tool_that_did_not_finish() {
    let corner = "55-openroad-stapostpnr/max_ss_100C_1v60";
    let stopped = "Error: invalid command name \"units\"\n";
    for (file, text, check) in [
        (
            "21-openroad-generatepdn/openroad-generatepdn.log",
            "All shapes on net VPWR are connected.",
            "power grid",
        ),
        (
            "44-openroad-detailedrouting/openroad-detailedrouting.log",
            "Complete detail routing.",
            "routing DRC",
        ),
        // The check before routing has left its own zero among the metrics.
        ("46-openroad-checkantennas-1/openroad-checkantennas-1.log", "", "antenna"),
        ("48-odb-reportdisconnectedpins/odb-reportdisconnectedpins.log", "", "disconnected pin"),
        ("54-openroad-rcx/min/rcx.log", "[INFO RCX-0042] 100 nets finished", "setup at min_tt_025C_1v80"),
        (&format!("{corner}/sta.log"), "", "setup at max_ss_100C_1v60"),
        (&format!("{corner}/ws.max.rpt"), "Worst Slack\n", "setup at max_ss_100C_1v60"),
        (&format!("{corner}/ws.min.rpt"), "Worst Slack\n", "hold at max_ss_100C_1v60"),
        ("57-magic-streamout/magic-streamout.log", stopped, "GDS"),
        ("60-magic-writelef/magic-writelef.log", stopped, "LEF"),
        ("62-magic-drc/reports/drc.magic.rpt", "", "Magic DRC"),
        // An empty cell has no errors, and nor has a layout by rules that were never loaded.
        ("62-magic-drc/magic-drc.log", "Creating new cell\nDRC style is now \"drc(full)\"\n", "Magic DRC"),
        ("62-magic-drc/magic-drc.log", "Reading \"tt_um_tapegrad\".\n", "Magic DRC"),
        ("64-magic-spiceextraction/magic-spiceextraction.log", stopped, "illegal overlap"),
        ("66-netgen-lvs/netgen-lvs.log", "", "LVS"),
        (
            "66-netgen-lvs/reports/lvs.netgen.rpt",
            "Circuits match uniquely.\nTop level cell failed pin matching.\n",
            "LVS",
        ),
    ] {
        let sandbox = with_results(&clean_metrics(), 100);
        sandbox.write(&format!("steps/{file}"), text);
        let failures = failures(&sandbox);
        assert!(failures[0].starts_with(&format!("{check}: did not finish: ")), "{file}: {failures:?}");
    }
}

#[test]
fn a_step_that_did_not_finish_has_no_count_and_is_run_again() {
    let sandbox = with_results(&metrics_with(SLOW_SETUP, json!(-1)), 100);
    fs::rename(sandbox.path("steps/62-magic-drc/reports"), sandbox.path("reports")).unwrap();
    let result = run(&sandbox, HARDEN).expect(1).json();
    assert_eq!((&result["drc_errors"], &result["lvs_errors"]), (&Value::Null, &json!(0)));
    assert!(result["not_run"].as_array().unwrap().contains(&json!("Magic DRC")));

    fs::rename(sandbox.path("reports"), sandbox.path("steps/62-magic-drc/reports")).unwrap();
    assert_eq!(run(&sandbox, HARDEN).expect(1).json()["drc_errors"], 0);
    assert!(sandbox.read("calls").lines().last().unwrap().contains("--from magic.drc"));
}

#[test]
fn a_placement_that_is_cut_short_fails() {
    let sandbox = with_results(&clean_metrics(), 100);
    sandbox.write("chip.def", sandbox.read("chip.def").replace("END DESIGN", ""));
    assert!(run(&sandbox, HARDEN).expect(1).stderr.contains("chip.def is cut short"));
}
