//! The report's page for a chip's layout: its picture, the area of each main module, and the results of its checks.

use std::path::Path;

use anyhow::Result;

use super::{
    axis::PlotAxis,
    page::{Page, percent, row},
    plot::{BLUE, Plot, SeriesShape},
};
use crate::{
    asic::Hardened,
    explore::{rounded, stored},
    files,
};

const NOT_RUN: &str = "not run";
const BEYOND_TABLES: &str = "beyond the timing tables";

pub(super) fn describe(page: &mut Page, folder: &Path) -> Result<()> {
    let layout: Hardened = stored::read(&folder.join(Hardened::FILE_NAME), "layout's result")?;
    let figure = |value: Option<f64>, unit: &str| {
        value.map_or(NOT_RUN.into(), |value| format!("{} {unit}", rounded(value)))
    };
    page.title(format!("Layout of {}", layout.top));
    page.facts(vec![
        ("Sign-off", if layout.signoff.passed { "passed" } else { "failed" }.into()),
        ("Tiles", format!("{}, EUR {}", layout.tiles, layout.price_eur)),
        ("Cell area", figure(Some(layout.area_um2), "µm²")),
        ("Share of the core", layout.utilization.map_or(NOT_RUN.into(), percent)),
        ("Clock", format!("{} MHz", layout.clock_mhz)),
        ("Power while training", figure(layout.power_mw, "mW")),
        ("Energy a token", figure(layout.energy_nj_per_token, "nJ")),
        ("Cycles a token", figure(layout.cycles_per_token, "")),
    ]);
    layout.signoff.failures.iter().for_each(|failure| page.warning(failure));

    let origin = format!(
        "By LibreLane {}, from Verilog with the hash {}.",
        layout.librelane_version, layout.verilog_sha256
    );
    page.section("Die", &origin);
    let picture = files::read(&folder.join(Hardened::PICTURE_NAME), stored::MAX_BYTES, "layout's picture")?;
    page.picture("The cells on the die, coloured by unit", &picture);

    let mut units = Vec::from_iter(&layout.units);
    units.sort_by(|a, b| b.1.total_cmp(a.1));
    let x = PlotAxis::linear("µm²", 0.0, units.first().map_or(0.0, |unit| *unit.1));
    let names = units.iter().map(|&(unit, area)| format!("{unit}  {}", percent(area / layout.area_um2)));
    let bars = units.iter().enumerate().map(|(row, &(_, &area))| (row, 0.0, area));
    let synthesised = format!(
        "Synthesis gave {} µm², before buffers and the clock tree.",
        rounded(layout.synthesised_area_um2)
    );
    page.section("Area by unit", &synthesised);
    page.plot(
        "units",
        Plot::of_rows(x, names.collect()).add("cells after routing", BLUE, SeriesShape::Bars(bars.collect())),
    )?;
    describe_signoff(page, &layout);
    Ok(())
}

fn describe_signoff(page: &mut Page, layout: &Hardened) {
    let signoff = &layout.signoff;
    let counts = [
        ("DRC errors", signoff.drc_errors, "failed"),
        ("KLayout's DRC errors, outside the macros", signoff.klayout_drc_errors, "failed"),
        ("LVS errors", signoff.lvs_errors, "failed"),
        ("Antenna violations", signoff.antenna_violations, "failed"),
        ("Slew violations", signoff.slew_violations, BEYOND_TABLES),
        ("Capacitance violations", signoff.capacitance_violations, BEYOND_TABLES),
        ("Fanout violations", signoff.fanout_violations, "reported"),
    ];
    let mut checks = vec![row!["check", "count", "verdict"]];
    checks.extend(counts.map(|(check, count, otherwise)| match count {
        Some(count) => row![check, count, if count == 0 { "clean" } else { otherwise }],
        None => row![check, "", NOT_RUN],
    }));
    for (rule, count) in &signoff.macro_drc_errors {
        checks.push(row![format!("{rule}, inside the foundry's macros"), count, "reported"]);
    }
    for (check, &has_passed) in &signoff.precheck {
        checks.push(row![format!("Precheck: {check}"), "", if has_passed { "passed" } else { "failed" }]);
    }
    if signoff.precheck.is_empty() {
        checks.push(row!["Precheck", "", NOT_RUN]);
    }
    for (simulator, steps) in [("Verilator", layout.verilator_steps), ("Icarus", layout.icarus_steps)] {
        checks.push(row![
            format!("Gate-level steps in {simulator}"),
            steps,
            if steps > 0 { "bit-exact" } else { "not shown" }
        ]);
    }
    let not_run = if signoff.not_run.is_empty() { "nothing".into() } else { signoff.not_run.join(", ") };
    page.section("Sign-off", &format!("Not run: {not_run}."));
    page.table(None, checks);

    let corners = signoff.setup_slack_ns.iter().map(|(corner, &setup)| {
        let slacks = [setup, signoff.hold_slack_ns.get(corner).copied().flatten()];
        let [setup, hold] = slacks.map(|slack| slack.map_or(NOT_RUN.into(), |slack| format!("{slack:+.3}")));
        let is_violated = slacks.iter().flatten().any(|&slack| slack < 0.0);
        let verdict = if slacks.contains(&None) { NOT_RUN } else { "met" };
        row![corner, setup, hold, if is_violated { "failed" } else { verdict }]
    });
    page.table(
        None,
        [row!["corner", "setup slack, ns", "hold slack, ns", "verdict"]].into_iter().chain(corners).collect(),
    );
}
