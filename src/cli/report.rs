use std::path::PathBuf;

use anyhow::Result;
use serde_json::json;

use super::flags::JsonFlag;
use crate::{console::say, explore::report, files::OutputDir};

/// Write report.html, one page with plots, for the folder of a run, a sweep or a layout
#[derive(clap::Args)]
pub struct Arguments {
    /// What `train`, `sweep` or `harden` wrote
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// Where to write [default: in DIR]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    #[command(flatten)]
    json: JsonFlag,
}

pub fn run(arguments: Arguments) -> Result<()> {
    let Arguments { folder, out, json } = arguments;
    let files = report(&folder)?;
    let out = OutputDir::new(out.unwrap_or(folder), "report");
    out.write_all(&files)?;
    let paths: Vec<String> =
        files.iter().map(|(name, _)| out.path().join(name).display().to_string()).collect();
    json.print(&json!({ "report": paths[0], "plots": paths[1..] }), || {
        paths.iter().for_each(|path| say!("Wrote {path}"))
    })
}
