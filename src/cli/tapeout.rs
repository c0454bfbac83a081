use anyhow::Result;
use serde_json::json;

use super::flags::{ConfigFlags, JsonFlag, OutFlag};
use crate::{
    asic::{Design, require_fit, submission, tiles::OTHER_COSTS},
    config::Config,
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
    let shuttle = &job.config.tapeout.shuttle;
    // Sky130's tags sort by date, and the default's shuttle has closed too.
    if shuttle.starts_with("ttsky") && *shuttle <= Config::default().tapeout.shuttle {
        note!(
            "note: the shuttle {shuttle} has closed: set tapeout.shuttle to the tag of the open Sky130 shuttle, \
             which https://tinytapeout.com names"
        );
    }
    let (folder, top, price) = (out.path().display().to_string(), &design.top, tiles.price_eur());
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
        say!("That price is the tiles' alone. Add {OTHER_COSTS}.");
        say!("`tapegrad harden` checks that it fits and meets timing. Its README.md says how to submit it.");
    })
}
