use anyhow::Result;
use indicatif::ProgressBar;
use serde_json::{Map, json};

use super::flags::{ConfigFlags, JsonFlag};
use crate::{
    config::MAX_STEPS,
    console::{note, say},
    engine::{calibrate, calibration_advice, calibration_steps},
};

/// Propose binary points from a short float run
#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    config: ConfigFlags,
    /// The length of the run [default: from 100 to 10000, by the model's size]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..=MAX_STEPS))]
    steps: Option<u64>,
    #[command(flatten)]
    json: JsonFlag,
}

pub fn run(arguments: Arguments) -> Result<()> {
    let (config, dataset) = arguments.config.load()?;
    if let Some(advice) = calibration_advice(&config) {
        note!("warning: {advice}");
    }
    let steps = arguments.steps.unwrap_or_else(|| calibration_steps(&config));
    let progress = ProgressBar::new(steps);
    let proposals = calibrate(&config, &dataset, steps, || progress.inc(1));
    progress.finish_and_clear();
    let proposals = proposals?;

    let tensors: Map<_, _> = proposals.iter().map(|each| (each.kind.clone(), json!(each.proposed))).collect();
    let peaks: Map<_, _> = proposals.iter().map(|each| (each.kind.clone(), json!(each.peak))).collect();
    arguments.json.print(&json!({ "steps": steps, "tensors": tensors, "peaks": peaks }), || {
        say!(
            "# From {steps} steps in float. Put this in the config, in place of any table of the same name."
        );
        say!("[numerics.tensors]");
        let lines =
            Vec::from_iter(proposals.iter().map(|each| format!("\"{}\" = \"{}\"", each.kind, each.proposed)));
        let width = lines.iter().map(String::len).max().unwrap_or(0);
        for (line, each) in lines.iter().zip(&proposals) {
            say!("{line:width$}  # now {}, reaches {:.3}", each.current, each.peak);
        }
    })
}
