//! `tapegrad doctor`: reports on each outside tool that tapegrad runs.

use anyhow::Result;
use serde::Serialize;
use serde_json::json;

use super::flags::JsonFlag;
use crate::{
    asic,
    cli::console::say,
    tools::{self, Tool},
};

/// Say which outside tools are found, and which are missing or too old
#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    json: JsonFlag,
}

/// `train` needs these tools to simulate the chip, so `doctor` fails if one is missing or too old.
const REQUIRED: [Tool; 3] = [tools::VERILATOR, tools::MAKE, tools::CXX];

/// What was found out about one tool. It has either a version or a problem.
#[derive(Serialize)]
struct ToolStatus {
    name: String,
    path: Option<String>,
    version: Option<String>,
    problem: Option<String>,
}

fn status((name, finding): asic::ToolFinding) -> ToolStatus {
    let problem = finding.as_ref().err().map(|error| format!("{error:#}"));
    let (path, version) = finding.ok().map(|(path, version)| (path.display().to_string(), version)).unzip();
    ToolStatus { name, path, version, problem }
}

pub fn run(arguments: Arguments) -> Result<()> {
    let for_simulation = tools::SIMULATION_TOOLS.map(|tool| (tool.program.into(), tool.path_and_version()));
    let statuses = Vec::from_iter(for_simulation.into_iter().chain(asic::find_tools()).map(status));
    let cache = tools::cache_dir().display().to_string();
    arguments.json.print(&json!({ "tools": statuses, "cache": cache }), || {
        for ToolStatus { name, path, version, problem } in &statuses {
            match (path, version) {
                (Some(path), Some(version)) => say!("found    {name:<12} {version} ({path})"),
                _ => say!("missing  {name:<12} {}", problem.as_deref().unwrap_or_default()),
            }
        }
        say!("Builds are cached in {cache}");
    })?;
    REQUIRED.iter().try_for_each(|tool| tool.version().map(drop))
}
