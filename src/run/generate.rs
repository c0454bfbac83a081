//! The files that describe a chip and its program.

use anyhow::Result;

use super::Job;
use crate::{
    compiler::{Program, compile},
    files::OutputDir,
    sim::generated_sources,
};

pub struct Generated {
    pub program: Program,
    /// The top module's name.
    pub top: String,
    pub modules: usize,
}

/// Writes the Verilog, `chip.toml`, the program's listing, the memory map, and what an SoC's designer needs.
pub fn generate(job: &Job, out: &OutputDir) -> Result<Generated> {
    let program = compile(&job.config, &job.graph, job.chip.as_ref())?;
    let sources = generated_sources(&program.chip)?;
    let file_list: String = sources.iter().map(|(name, _)| format!("{name}\n")).collect();
    let (top, modules) = (program.chip.top_name(), sources.len());

    let mut files: Vec<_> = sources.into_iter().map(|(name, text)| (format!("rtl/{name}"), text)).collect();
    files.extend([
        ("rtl/files.f".into(), file_list),
        ("chip.toml".into(), program.chip.to_toml()?),
        ("program.txt".into(), program.listing(&job.graph)),
        ("memory-map.txt".into(), program.memory_map(&job.graph)),
    ]);
    files.extend(super::soc::files(job, &program, &top)?);
    out.write_all(&files)?;
    Ok(Generated { program, top, modules })
}
