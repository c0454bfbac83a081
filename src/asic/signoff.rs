//! The verdict on a layout. LibreLane's exit status lets slow-corner setup and antenna violations through.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// Three extractions of the wires, at each of three corners of process, temperature and voltage.
const WIRE_CORNERS: [&str; 3] = ["nom", "min", "max"];
const CELL_CORNERS: [&str; 3] = ["tt_025C_1v80", "ss_100C_1v60", "ff_n40C_1v95"];

/// A figure is `None` if its check did not run.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Signoff {
    pub passed: bool,
    /// Why it did not pass.
    pub failures: Vec<String>,
    /// The router's and Magic's, and KLayout's if that ran.
    pub drc_errors: Option<u64>,
    pub lvs_errors: Option<u64>,
    pub antenna_violations: Option<u64>,
    pub setup_slack_ns: BTreeMap<String, Option<f64>>,
    pub hold_slack_ns: BTreeMap<String, Option<f64>>,
    /// These three are reported, and do not fail the layout: timing already accounts for them.
    pub slew_violations: Option<u64>,
    pub capacitance_violations: Option<u64>,
    pub fanout_violations: Option<u64>,
    pub not_run: Vec<String>,
}

impl Signoff {
    pub fn judge(metrics: &Value) -> Self {
        let mut verdict = Self::default();
        let count = |key: &str| metrics[key].as_u64();
        let routing = verdict.require_none("routing DRC", count("route__drc_errors"));
        let magic = verdict.require_none("Magic DRC", count("magic__drc_error__count"));
        let klayout = count("klayout__drc_error__count");
        if klayout.is_some() {
            verdict.require_none("KLayout DRC", klayout);
        } else {
            verdict.not_run.push("KLayout DRC".into());
        }
        verdict.drc_errors =
            routing.zip(magic).map(|(routing, magic)| routing + magic + klayout.unwrap_or(0));
        verdict.require_none("illegal overlap", count("magic__illegal_overlap__count"));
        verdict.require_none("disconnected pin", count("design__critical_disconnected_pin__count"));
        verdict.require_none("power grid", count("design__power_grid_violation__count"));
        verdict.lvs_errors = verdict.require_none("LVS", count("design__lvs_error__count"));
        verdict.antenna_violations = verdict.require_none("antenna", count("antenna__violating__nets"));
        verdict.setup_slack_ns = verdict.require_slack("setup", metrics);
        verdict.hold_slack_ns = verdict.require_slack("hold", metrics);
        verdict.slew_violations = verdict.note("slew", count("design__max_slew_violation__count"));
        verdict.capacitance_violations =
            verdict.note("capacitance", count("design__max_cap_violation__count"));
        verdict.fanout_violations = verdict.note("fanout", count("design__max_fanout_violation__count"));
        verdict.not_run.push("Tiny Tapeout's precheck".into());
        verdict.passed = verdict.failures.is_empty();
        verdict
    }

    pub fn fail(&mut self, reason: String) {
        self.passed = false;
        self.failures.push(reason);
    }

    fn note<T>(&mut self, check: &str, figure: Option<T>) -> Option<T> {
        if figure.is_none() {
            self.not_run.push(check.into());
        }
        figure
    }

    fn require<T>(&mut self, check: &str, figure: Option<T>) -> Option<T> {
        if figure.is_none() {
            self.fail(format!("{check}: not run"));
        }
        self.note(check, figure)
    }

    fn require_none(&mut self, check: &str, count: Option<u64>) -> Option<u64> {
        if let Some(count @ 1..) = count {
            self.fail(format!("{check}: {count} violation{}", if count == 1 { "" } else { "s" }));
        }
        self.require(check, count)
    }

    fn require_slack(&mut self, kind: &str, metrics: &Value) -> BTreeMap<String, Option<f64>> {
        let corners =
            CELL_CORNERS.iter().flat_map(|cells| WIRE_CORNERS.map(|wires| format!("{wires}_{cells}")));
        let judge_corner = |corner: String| {
            let check = format!("{kind} at {corner}");
            // With no path to time, OpenSTA gives a huge slack.
            let slack =
                metrics[format!("timing__{kind}__ws__corner:{corner}")].as_f64().filter(|slack| *slack < 1e6);
            if let Some(slack) = slack.filter(|slack| *slack < 0.0) {
                self.fail(format!("{check}: slack {slack:.3} ns"));
            }
            (corner, self.require(&check, slack))
        };
        corners.map(judge_corner).collect()
    }
}
