//! Writes the files of `tapegrad generate`: a chip's Verilog, and all that describes the chip and its program.

use anyhow::Result;

use crate::{
    config::Config,
    data::Dataset,
    engine::Tensors,
    files::OutputDir,
    graph::Graph,
    machine::{self, Chip, Program, compile},
};

/// A model with its data and first weights, and the chip that is to train it.
#[derive(Clone, Copy)]
pub struct Workload<'a> {
    pub config: &'a Config,
    pub dataset: &'a Dataset,
    pub graph: &'a Graph,
    pub tensors: &'a Tensors,
    /// A chip that already exists. Without one, the config describes the chip.
    pub chip: Option<&'a Chip>,
}

pub struct Generated {
    pub program: Program,
    /// The top module's name.
    pub top: String,
    /// How many Verilog modules the chip has.
    pub modules: usize,
}

/// Writes the Verilog, `chip.toml`, the program's listing, the memory map, and what an SoC's designer needs.
pub fn generate(job: Workload, out: &OutputDir) -> Result<Generated> {
    let program = compile(job.config, job.graph, job.chip)?;
    let chip = program.chip();
    let core = chip.build()?;
    let sources = crate::chip::files(&core);
    let file_list: String = sources.iter().map(|(name, _)| format!("{name}\n")).collect();
    let top = chip.top_name();
    let modules = sources.len();

    let mut files: Vec<_> = sources.into_iter().map(|(name, text)| (format!("rtl/{name}"), text)).collect();
    files.extend([
        ("rtl/files.f".into(), file_list),
        ("chip.toml".into(), machine::to_toml(&chip)?),
        ("program.txt".into(), program.listing(job.graph)),
        ("memory-map.txt".into(), program.memory_map(job.graph)),
    ]);
    files.extend(super::soc::files(job, &program, &core)?);
    out.write_all(&files)?;
    Ok(Generated { program, top, modules })
}
