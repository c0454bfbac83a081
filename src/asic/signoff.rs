//! Judges a layout. LibreLane's exit status is not enough: it is 0 with antenna violations, and when a tool stopped
//! early.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    checks::{Check, Checks, Unfinished},
    flow::Flow,
    precheck::{PrecheckResult, RuleCounts},
};
use crate::text::counted;

/// OpenSTA reports a huge slack when it found no path to time. A slack above this counts as a check that did not
/// run.
const LARGEST_SLACK_NS: f64 = 1e6;
const KLAYOUT_DRC: &str = "KLayout DRC";
const PRECHECK: &str = "Tiny Tapeout's precheck";

/// A figure is `None` if its check did not run, or did not finish.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Signoff {
    pub passed: bool,
    /// The reasons why the layout did not pass.
    pub failures: Vec<String>,
    /// The router's DRC errors, plus Magic's and KLayout's if those tools ran.
    pub drc_errors: Option<u64>,
    /// The violations of the foundry's rules that KLayout found outside the foundry's own RAM macros.
    pub klayout_drc_errors: Option<u64>,
    /// Those inside the macros, by rule. No layout can mend them, so they do not fail it.
    #[serde(default)]
    pub macro_drc_errors: BTreeMap<String, u64>,
    /// Whether each of the precheck's checks passed.
    #[serde(default)]
    pub precheck: BTreeMap<String, bool>,
    pub lvs_errors: Option<u64>,
    pub antenna_violations: Option<u64>,
    pub setup_slack_ns: BTreeMap<String, Option<f64>>,
    pub hold_slack_ns: BTreeMap<String, Option<f64>>,
    /// This count and the next are of the pins beyond their timing tables. Any such pin fails the layout.
    pub slew_violations: Option<u64>,
    pub capacitance_violations: Option<u64>,
    /// Fanout only steers buffering, so it does not fail the layout.
    pub fanout_violations: Option<u64>,
    pub not_run: Vec<String>,
    /// If a check did not run for want of a tool: which tool, and the command that installs it.
    pub missing_tool: Option<String>,
    /// LibreLane's steps that reported a passing figure, but whose files do not show that their tool finished.
    #[serde(skip)]
    pub unfinished_steps: Vec<String>,
}

impl Signoff {
    pub(super) fn judge(flow: &Flow, top: &str, metrics: &Value) -> Result<Self> {
        let mut verdict = Self::default();
        let checks = Checks::load(flow.process)?;
        let count = |key: &str| metrics[key].as_u64();
        let mut counts = BTreeMap::new();
        for check in &checks.counts {
            let figure = check.metric.as_deref().map_or(Some(0), count);
            let unfinished = || check.unfinished(flow, top, "");
            counts.insert(check.name.as_str(), verdict.require(&check.name, figure, violations, unfinished));
        }
        let drc = counts["routing DRC"].zip(counts.get("Magic DRC").copied().unwrap_or(Some(0)));
        verdict.drc_errors = drc.map(|(routing, magic)| routing + magic);
        verdict.lvs_errors = counts["LVS"];
        verdict.antenna_violations = counts["antenna"];

        let mut slacks: BTreeMap<&str, BTreeMap<_, _>> = BTreeMap::new();
        for check in &checks.slacks {
            for corner in checks.corners() {
                let slack = verdict.require_slack(check, flow, top, &corner, metrics);
                slacks.entry(&check.name).or_default().insert(corner, slack);
            }
        }
        verdict.setup_slack_ns = slacks["setup"].clone();
        verdict.hold_slack_ns = slacks["hold"].clone();
        verdict.slew_violations = counts["slew beyond the timing tables"];
        verdict.capacitance_violations = counts["capacitance beyond the timing tables"];
        verdict.fanout_violations = verdict.note("fanout", count("design__max_fanout_violation__count"));
        verdict.not_run.extend(checks.not_run.iter().cloned());
        verdict.passed = verdict.failures.is_empty();
        Ok(verdict)
    }

    pub(super) fn add_precheck(&mut self, result: PrecheckResult) {
        match result.violations {
            Some(RuleCounts { outside_macros, in_macros }) => {
                let count = outside_macros.values().sum();
                if let Some(problem) = violations(count) {
                    let rules = Vec::from_iter(outside_macros.into_keys()).join(", ");
                    self.fail(format!("{KLAYOUT_DRC}: {problem}, of {rules}"));
                }
                self.drc_errors = self.drc_errors.map(|others| others + count);
                self.klayout_drc_errors = Some(count);
                self.macro_drc_errors = in_macros;
            }
            None => {
                self.fail(format!("{KLAYOUT_DRC}: did not finish"));
                self.not_run.push(KLAYOUT_DRC.into());
            }
        }
        for check in result.checks {
            if let Some(failure) = &check.failure {
                self.fail(format!("{PRECHECK}: {}: {failure}", check.name));
            }
            self.precheck.insert(check.name, check.failure.is_none());
        }
    }

    pub(super) fn skip_precheck(&mut self, missing_tool: Option<String>) {
        self.not_run.extend([KLAYOUT_DRC, PRECHECK].map(String::from));
        self.missing_tool = missing_tool;
    }

    pub fn fail(&mut self, reason: String) {
        self.passed = false;
        self.failures.push(reason);
    }

    /// Lists the check as not run if it has no figure, and passes the figure on.
    fn note<T>(&mut self, check: &str, figure: Option<T>) -> Option<T> {
        if figure.is_none() {
            self.not_run.push(check.into());
        }
        figure
    }

    /// Fails the layout if the check's figure is missing, or if `problem` finds fault with it. A passing figure
    /// counts only if the check's tool finished, since one that stops early reports no violations.
    fn require<T: Copy>(
        &mut self,
        check: &str,
        mut figure: Option<T>,
        problem: fn(T) -> Option<String>,
        unfinished: impl FnOnce() -> Option<Unfinished>,
    ) -> Option<T> {
        if let Some(problem) = figure.map_or(Some("not run".into()), problem) {
            self.fail(format!("{check}: {problem}"));
        } else if let Some(Unfinished { step, reason }) = unfinished() {
            self.fail(format!("{check}: did not finish: {reason}"));
            self.unfinished_steps.push(step);
            figure = None;
        }
        self.note(check, figure)
    }

    fn require_slack(
        &mut self,
        check: &Check,
        flow: &Flow,
        top: &str,
        corner: &str,
        metrics: &Value,
    ) -> Option<f64> {
        let slack =
            check.metric.as_ref().and_then(|metric| metrics[metric.replace("{corner}", corner)].as_f64());
        self.require(
            &format!("{} at {corner}", check.name),
            slack.filter(|slack| *slack < LARGEST_SLACK_NS),
            |slack| (slack < 0.0).then(|| format!("slack {slack:.3} ns")),
            || check.unfinished(flow, top, corner),
        )
    }
}

fn violations(count: u64) -> Option<String> {
    (count > 0).then(|| counted(count, "violation"))
}
