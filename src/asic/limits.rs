//! The pins of a layout that exceed their limits of slew, capacitance or fanout.
//!
//! At sign-off the limits of slew and capacitance are the ends of each pin's timing tables. `signoff.json` fails a
//! layout that exceeds one, and this module names the pins.

use std::{collections::BTreeMap, fs};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{checks::Checks, flow::Flow};

/// A pin that exceeds a limit, at the corner where it does so most.
#[derive(Debug, Serialize)]
pub struct Excess {
    check: &'static str,
    pin: String,
    corner: String,
    limit: f64,
    value: f64,
    reason: &'static str,
}

/// A summary of the pins that exceed the same kind of limit for the same reason.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Reason {
    pub check: String,
    pub pins: usize,
    /// The largest value, as a multiple of its limit.
    pub worst_ratio: f64,
    pub reason: String,
}

pub fn excesses(flow: &Flow) -> Result<Vec<Excess>> {
    let mut worst = BTreeMap::<_, Excess>::new();
    for corner in Checks::load(flow.process)?.corners() {
        let path =
            flow.step_folder("openroad-stapostpnr").map(|folder| folder.join(&corner).join("checks.rpt"));
        let report = path.and_then(|path| fs::read_to_string(path).ok()).unwrap_or_default();
        for excess in parse(&report, &corner) {
            let key = (excess.check, excess.pin.clone());
            if worst.get(&key).is_none_or(|known| known.ratio() < excess.ratio()) {
                worst.insert(key, excess);
            }
        }
    }
    Ok(worst.into_values().collect())
}

pub fn reasons(excesses: &[Excess]) -> Vec<Reason> {
    let mut groups = BTreeMap::<_, Vec<f64>>::new();
    for excess in excesses {
        groups.entry((excess.check, excess.reason)).or_default().push(excess.ratio());
    }
    let summed = |((check, reason), ratios): ((&str, &str), Vec<f64>)| Reason {
        check: check.into(),
        pins: ratios.len(),
        worst_ratio: ratios.into_iter().fold(0.0, f64::max),
        reason: reason.into(),
    };
    groups.into_iter().map(summed).collect()
}

pub fn table(excesses: &[Excess]) -> Result<Vec<u8>> {
    let mut writer = csv::WriterBuilder::new().has_headers(false).from_writer(Vec::new());
    writer.write_record(["check", "pin", "corner", "limit", "value", "reason"])?;
    excesses.iter().try_for_each(|excess| writer.serialize(excess))?;
    Ok(writer.into_inner()?)
}

impl Excess {
    fn ratio(&self) -> f64 {
        self.value / self.limit
    }
}

/// Reads the violations from OpenSTA's report. It has a table for each kind of limit, under a heading such as `max
/// slew`.
fn parse(report: &str, corner: &str) -> Vec<Excess> {
    let mut check = None;
    let row = |line: &str| {
        let words = Vec::from_iter(line.split_whitespace());
        if let ["max", heading] = words[..] {
            check = ["slew", "capacitance", "fanout"].into_iter().find(|&known| known == heading);
        }
        let [pin, limit, value, .., "(VIOLATED)"] = words[..] else { return None };
        let check = check?;
        let limit = limit.parse().ok()?;
        let value = value.parse().ok()?;
        let reason = match check {
            "fanout" => "over a target that only steers buffering: slew and capacitance check the real load",
            _ => "beyond the pin's timing tables, so its delay is unknown",
        };
        Some(Excess { check, pin: pin.into(), corner: corner.into(), limit, value, reason })
    };
    report.lines().filter_map(row).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_pins_of_each_table_are_summed_apart() {
        let report = "max slew\n\nPin  Limit  Slew  Slack\n-----\n\
            core.a/Y  1.5  1.875  -0.375 (VIOLATED)\ncore.ram/A_DIN  0.5  0.75  -0.25 (VIOLATED)\n\n\
            max fanout\n\ncore.d/Q  24  25  (VIOLATED)\n\n\
            max capacitance\n\ncore.a/Y  0.25  0.5  -0.25 (VIOLATED)\n";
        let reasons = reasons(&parse(report, "slow"));
        let found = Vec::from_iter(reasons.iter().map(|each| (&*each.check, each.pins, each.worst_ratio)));
        assert_eq!(found, [("capacitance", 1, 2.0), ("fanout", 1, 25.0 / 24.0), ("slew", 2, 1.5)]);
        let is_beyond = Vec::from_iter(reasons.iter().map(|each| each.reason.starts_with("beyond")));
        assert_eq!(is_beyond, [true, false, true]);
    }
}
