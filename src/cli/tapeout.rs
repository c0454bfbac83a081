use anyhow::Result;
use serde_json::json;

use super::flags::{ConfigFlags, JsonFlag, OutFlag};
use crate::{
    asic::{Design, require_fit, submission},
    console::{note, say},
    explore::Estimator,
};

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
    let Arguments { config, out, json } = arguments;
    let job = config.job(None)?;
    let design = Design::new(&job)?;
    let (tiles, out) = (design.require_tiles()?, out.folder("tapeout", config.name().join("tapeout")));
    out.write_all(&submission(&job.config, &design)?)?;
    let estimate = Estimator::default().estimate(&job.config, &job.dataset, None)?;
    if let Err(error) = require_fit(estimate.area_um2, tiles) {
        note!("warning: by its estimate, {error}");
    }
    if job.config.tapeout.top.is_none() {
        note!(
            "note: the top module's name must be unique on the shuttle: set tapeout.top to one of your own"
        );
    }
    let (folder, top, price) = (out.path().display().to_string(), &design.top, tiles.price_eur());
    let result = json!({
        "folder": folder,
        "top": top,
        "tiles": tiles.to_string(),
        "price_eur": price,
        "verilog_sha256": design.verilog_sha256(),
    });
    json.print(&result, || {
        say!("Wrote {top} for {tiles} tiles (EUR {price}) to {folder}");
        say!("`tapegrad harden` checks that it fits and meets timing. Its README.md says how to submit it.");
    })
}
