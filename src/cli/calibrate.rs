//! `tapegrad calibrate`: prints the binary points that a rehearsal chooses. A rehearsal is training in software, to see
//! how large each tensor gets.

use anyhow::Result;
use serde_json::{Map, json};

use super::{
    flags::{ConfigFlags, FromFlags, JsonFlag},
    progress::shown,
};
use crate::{
    api::RunInputs,
    cli::console::{note, say},
    config::{MAX_STEPS, Numerics},
    numerics::Rounding,
    train::{Proposal, propose},
};

/// Print the binary points that fixed point's bare widths would get, as a table to edit
#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    config: ConfigFlags,
    #[command(flatten)]
    from: FromFlags,
    /// The length of the rehearsal [default: the whole run; on 16 bits or more, one step in 64]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..=MAX_STEPS))]
    steps: Option<u64>,
    #[command(flatten)]
    json: JsonFlag,
}

pub fn run(arguments: Arguments) -> Result<()> {
    let inputs = RunInputs { start: arguments.from.start(), ..arguments.config.inputs()? };
    if !inputs.config.numerics.is_fixed() {
        let format = inputs.config.numerics.format;
        return arguments.json.print(&json!({ "steps": 0, "tensors": {}, "peaks": {} }), || {
            say!("# There is nothing to calibrate: {format} scales itself, and has no binary points.");
        });
    }
    let job = inputs.job()?;
    warn_of_narrow_gradients(&job.config.numerics);
    let steps = arguments.steps.unwrap_or_else(|| job.calibration_steps());
    let entries = table(propose(&job, steps, &mut shown())?);

    let tensors: Map<_, _> = entries.iter().map(|each| (each.name.clone(), json!(each.proposed))).collect();
    let peaks: Map<_, _> = entries.iter().map(|each| (each.name.clone(), json!(each.peak))).collect();
    arguments.json.print(&json!({ "steps": steps, "tensors": tensors, "peaks": peaks }), || {
        say!("# From a rehearsal of {steps} steps. Put this in the config, in place of any table of the same name.");
        say!("[numerics.tensors]");
        let lines = Vec::from_iter(entries.iter().map(|each| format!("\"{}\" = \"{}\"", each.name, each.proposed)));
        let width = lines.iter().map(String::len).max().unwrap_or(0);
        for (line, each) in lines.iter().zip(&entries) {
            say!("{line:width$}  # now {}, reaches {:.3}", each.current, each.peak);
        }
    })
}

fn warn_of_narrow_gradients(numerics: &Numerics) {
    /// In fewer bits than this, most gradients are smaller than their last bit, and rounding to nearest gives zero.
    const ROOMY_BITS: u32 = 12;
    if numerics.gradients.bits < ROOMY_BITS && numerics.gradient_rounding == Rounding::Nearest {
        note!(
            "warning: gradients this narrow vanish when rounded to nearest, and training tends to diverge: \
             set numerics.gradient_rounding = \"stochastic\""
        );
    }
}

/// The entries of `[numerics.tensors]`. A kind is the same tensor in every layer and head. Each kind gets one entry,
/// with a format that holds its largest tensor. Each tensor that needs another format than its kind's gets an entry of
/// its own.
fn table(mut proposals: Vec<Proposal>) -> Vec<Proposal> {
    proposals.sort_by(|one, other| one.kind.cmp(&other.kind));
    let entries = |kind: &[Proposal]| {
        // If a tensor has the same name as its kind, the kind's entry is also that tensor's, and must have its format.
        let namesake = kind.iter().find(|each| each.name == each.kind);
        let widest = kind.iter().max_by_key(|each| each.proposed.integer());
        let shared = namesake.or(widest).expect("a chunk is not empty");
        let alike = kind.iter().filter(|each| each.proposed == shared.proposed);
        let peak = alike.map(|each| each.peak).fold(0.0, f64::max);
        let others = kind.iter().filter(|each| each.proposed != shared.proposed).cloned();
        Vec::from_iter(
            [Proposal { name: shared.kind.clone(), peak, ..shared.clone() }].into_iter().chain(others),
        )
    };
    proposals.chunk_by(|one, other| one.kind == other.kind).flat_map(entries).collect()
}
