use anyhow::Result;
use serde_json::json;

use super::flags::{ConfigFlags, JsonFlag, OutFlag};
use crate::{
    asic::{Design, submission},
    cli::console::{note, say},
    explore::Estimator,
    process::other_costs,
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
    if let Some(problem) = estimate.misfit {
        note!("warning: by its estimate, {problem}");
    }
    if config.tapeout.top.is_none() {
        note!(
            "note: the top module's name must be unique on the shuttle: set tapeout.top to one of your own"
        );
    }
    let (shuttle, shuttles) = (design.shuttle(&config)?, &design.process.shuttles);
    if shuttle.starts_with(shuttles.prefix) && shuttle <= shuttles.closed {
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
        say!("That price is the tiles' alone. Add {}.", other_costs(design.needs_pmod()));
        say!("`tapegrad harden` checks that it fits and meets timing. Its README.md says how to submit it.");
    })
}
