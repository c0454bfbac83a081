//! `tapegrad harden`: lays a chip out, and prints the results of its sign-off checks.

use anyhow::Result;

use super::{
    flags::{ConfigFlags, JsonFlag, OutFlag},
    synth::print_units,
};
use crate::{
    api::notices::note_if_stale,
    asic::{Design, Hardened, harden},
    cli::console::say,
    error::Failure,
    process::other_costs,
};

/// Lay the Tiny Tapeout chip out with LibreLane, sign it off, and train on its routed netlist
#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    config: ConfigFlags,
    #[command(flatten)]
    out: OutFlag,
    #[command(flatten)]
    json: JsonFlag,
}

pub fn run(arguments: Arguments) -> Result<()> {
    let Arguments { config, out, json } = arguments;
    let job = config.inputs()?.job()?;
    let out = out.folder("harden", config.name().join("harden"));
    let design = Design::new(&job.config)?;
    let layout = harden(&job, &design, &out)?;
    note_if_stale(&out);
    json.print(&layout, || print(&layout, design.needs_pmod()))?;
    if layout.signoff.passed {
        return Ok(());
    }
    let failures = layout.signoff.failures.join("\n  ");
    let mut message = format!("the layout is not fit to fabricate:\n  {failures}\nSee {}", layout.reports);
    if !layout.signoff.unfinished_steps.is_empty() {
        message += ". The same command starts again from the first step that did not finish";
    }
    Err(Failure::Check(message).into())
}

fn print(layout: &Hardened, needs_pmod: bool) {
    let signoff = &layout.signoff;
    let count = |count: Option<u64>| count.map_or("not run".into(), |count| count.to_string());
    let slack = |slack: &Option<f64>| slack.map_or("not run".into(), |slack| format!("{slack:+.3}"));
    print_units(&layout.units);
    say!("{:<20} {:>9} {:>9}", format!("Slack at {} MHz", layout.clock_mhz), "setup, ns", "hold, ns");
    for ((corner, setup), hold) in signoff.setup_slack_ns.iter().zip(signoff.hold_slack_ns.values()) {
        say!("{corner:<20} {:>9} {:>9}", slack(setup), slack(hold));
    }
    let fill = layout.utilization.map_or(String::new(), |share| format!(", {:.0}% full", 100.0 * share));
    say!("\nTiles      {}, EUR {}{fill}", layout.tiles, layout.price_eur);
    say!("Also       {}", other_costs(needs_pmod));
    let [drc, lvs, antenna] = [signoff.drc_errors, signoff.lvs_errors, signoff.antenna_violations].map(count);
    let [slew, capacitance, fanout] =
        [signoff.slew_violations, signoff.capacitance_violations, signoff.fanout_violations].map(count);
    say!("Errors     DRC {drc}, LVS {lvs}, antenna {antenna}, slew {slew}, capacitance {capacitance}");
    say!("Warnings   fanout {fanout}");
    for each in &layout.violations {
        say!(
            "           {} at {} pins, up to {:.2} times the limit: {}",
            each.check,
            each.pins,
            each.worst_ratio,
            each.reason
        );
    }
    say!(
        "Bit-exact  steps on the netlist: {} in Verilator, {} in Icarus",
        layout.verilator_steps,
        layout.icarus_steps
    );
    if let (Some(power), Some(token), Some(step)) =
        (layout.power_mw, layout.energy_nj_per_token, layout.energy_nj_per_step)
    {
        let memory = if needs_pmod { " and the external memory" } else { ", with the RAM macros" };
        say!("Power      {power:.2} mW while training, without the pads{memory}");
        say!("Energy     {token:.0} nJ a token, {step:.0} nJ a step");
    }
    if !signoff.precheck.is_empty() {
        let passed = signoff.precheck.values().filter(|&&has_passed| has_passed).count();
        say!("Precheck   {passed} of {} checks passed", signoff.precheck.len());
    }
    if !signoff.macro_drc_errors.is_empty() {
        let rules =
            Vec::from_iter(signoff.macro_drc_errors.iter().map(|(rule, count)| format!("{rule} {count}")));
        say!(
            "In macros  {}. These are the foundry's, but the shuttle's precheck counts them",
            rules.join(", ")
        );
    }
    if !signoff.not_run.is_empty() {
        say!("Not run    {}", signoff.not_run.join(", "));
    }
    if let Some(missing) = &signoff.missing_tool {
        say!("           {missing}");
    }
    say!("GDS        {}\nPicture    {}", layout.gds, layout.picture);
    say!("Sign-off   {}", if signoff.passed { "passed" } else { "FAILED" });
}
