//! `tapegrad generate`: writes a chip's Verilog and its program.

use anyhow::Result;
use indicatif::HumanCount;

use super::{
    console::say,
    flags::{ChipFlag, ConfigFlags, FromFlags, JsonFlag, OutFlag},
};
use crate::api::{Chip, GeneratedChip};

/// Write the chip's Verilog and description, and the program's listing and memory map
#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    config: ConfigFlags,
    #[command(flatten)]
    from: FromFlags,
    #[command(flatten)]
    chip: ChipFlag,
    #[command(flatten)]
    out: OutFlag,
    #[command(flatten)]
    json: JsonFlag,
}

pub fn run(arguments: Arguments) -> Result<()> {
    let Arguments { config, from, chip, out, json } = arguments;
    let generated = Chip::of(config.inputs_with(&from, &chip)?).generate(out.path(config.name()))?;
    json.print(&generated, || print(&generated))
}

fn print(generated: &GeneratedChip) {
    let GeneratedChip { folder, top, modules, chip_id, summary, .. } = generated;
    say!("Verilog  {folder}/rtl: {modules} modules under {top}, listed in files.f");
    say!("Chip     {folder}/chip.toml: ID {chip_id:#06x}, {summary}");
    say!("Program  {folder}/program.txt: {} instructions", generated.instructions);
    say!("Memory   {folder}/memory-map.txt: {} bytes", HumanCount(generated.memory_bytes as u64));
}
