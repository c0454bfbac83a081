//! `tapegrad tapeout`: writes a Tiny Tapeout project.

use anyhow::Result;
use serde_json::json;

use super::flags::{ConfigFlags, JsonFlag, OutFlag};
use crate::{
    asic::{Design, submission},
    cli::console::{note, say},
    error::refuse,
    explore::Estimator,
    process::{TileContents, other_costs},
};

/// The estimate of a Tiny Tapeout chip's area may be too high by this share. A chip whose estimate exceeds its tiles'
/// area by less may well fit, and is not refused.
const AREA_ERROR: f64 = 0.03;

/// Write a Tiny Tapeout project, ready to push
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
    let Arguments { config: flags, out, json } = arguments;
    let inputs = flags.inputs()?;
    let (config, dataset) = inputs.data()?;
    let design = Design::new(&config)?;
    let tiles = design.require_tiles()?;
    // The config that goes into the Tiny Tapeout project leaves `model.vocab` as the user did, so that it can learn
    // other data too.
    let files = submission(&config, &inputs.config, &design)?;
    let estimate = Estimator::default().estimate(&config, &dataset, None)?;
    if let Some(problem) = estimate.misfit {
        let least =
            TileContents { logic_um2: estimate.area_um2 * (1.0 - AREA_ERROR), macros: &design.macros };
        if !tiles.holds(least) {
            refuse!("by its estimate, {problem}");
        }
        note!(
            "warning: by its estimate, {problem}. That is within the estimate's error: `tapegrad synth` decides"
        );
    }
    let out = out.folder("tapeout", flags.name().join("tapeout"));
    out.write_all(&files)?;
    if config.tapeout.top.is_none() {
        note!(
            "note: the top module's name must be unique on the shuttle: set tapeout.top to one of your own"
        );
    }
    let shuttle = design.shuttle(&config)?;
    let shuttles = &design.process.shuttles;
    if shuttle.starts_with(shuttles.prefix) && shuttle <= shuttles.closed {
        note!(
            "note: the shuttle {shuttle} has closed: set tapeout.shuttle to the tag of the open {} shuttle, \
             which https://tinytapeout.com names",
            design.process.name
        );
    }
    let folder = out.path().display().to_string();
    let top = &design.top;
    let price = tiles.price_eur();
    let result = json!({
        "folder": folder,
        "top": top,
        "tiles": tiles.to_string(),
        "price_eur": price,
        "shuttle": shuttle,
        "verilog_sha256": design.verilog_sha256(),
    });
    json.print(&result, || {
        say!("Wrote {top} for {tiles} tiles (EUR {price}) to {folder}");
        say!("That price is the tiles' alone. Add {}.", other_costs(design.needs_pmod()));
        say!("`tapegrad harden` checks that it fits and meets timing. Its README.md says how to submit it.");
    })
}
