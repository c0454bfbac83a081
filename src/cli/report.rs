//! `tapegrad report`: writes a page of plots.

use std::path::PathBuf;

use anyhow::Result;
use serde_json::json;

use super::flags::JsonFlag;
use crate::{cli::console::say, explore::report, files::OutputDir};

/// Write report.html, one page with plots, for the folder of a run, a sweep or a layout
#[derive(clap::Args)]
pub struct Arguments {
    /// What `train`, `sweep` or `harden` wrote. Several runs go on one plot
    #[arg(value_name = "DIR", required = true)]
    folders: Vec<PathBuf>,
    /// Where to write [default: in DIR, or for several in build/report]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    #[command(flatten)]
    json: JsonFlag,
}

pub fn run(arguments: Arguments) -> Result<()> {
    let Arguments { folders, out, json } = arguments;
    let files = report(&folders)?;
    let usual = if let [folder] = &folders[..] { folder.clone() } else { "build/report".into() };
    let out = OutputDir::new(out.unwrap_or(usual), "report");
    out.write_all(&files)?;
    let paths: Vec<String> =
        files.iter().map(|(name, _)| out.path().join(name).display().to_string()).collect();
    json.print(&json!({ "report": paths[0], "plots": paths[1..] }), || {
        paths.iter().for_each(|path| say!("Wrote {path}"))
    })
}
