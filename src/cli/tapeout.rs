use anyhow::Result;
use serde_json::json;

use super::flags::{ConfigFlags, JsonFlag, OutFlag};
use crate::{
    asic::{Design, require_fit, submission},
    cli::console::{note, say},
    config::Config,
    explore::Estimator,
    process::OTHER_COSTS,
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
    let (name, (config, dataset)) = (config.name(), config.load()?);
    let design = Design::new(&config)?;
    let (tiles, out) = (design.require_tiles()?, out.folder("tapeout", name.join("tapeout")));
    out.write_all(&submission(&config, &design)?)?;
    let estimate = Estimator::default().estimate(&config, &dataset, None)?;
    if let Err(error) = require_fit(estimate.area_um2, tiles) {
        note!("warning: by its estimate, {error}");
    }
    if config.tapeout.top.is_none() {
        note!(
            "note: the top module's name must be unique on the shuttle: set tapeout.top to one of your own"
        );
    }
    let shuttle = &config.tapeout.shuttle;
    // The default's shuttle has closed too.
    if shuttle.starts_with(design.process.shuttle_prefix) && *shuttle <= Config::default().tapeout.shuttle {
        note!(
            "note: the shuttle {shuttle} has closed: set tapeout.shuttle to the tag of the open {} shuttle, \
             which https://tinytapeout.com names",
            design.process.name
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
