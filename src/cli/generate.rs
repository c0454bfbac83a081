use anyhow::Result;
use indicatif::HumanCount;
use serde_json::json;

use super::flags::{ChipFlag, ConfigFlags, FromFlags, JsonFlag, OutFlag};
use crate::{
    cli::console::say,
    host::{Generated, generate},
};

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
    let job = arguments.config.job_on(&arguments.chip, &arguments.from)?;
    let out = arguments.out.folder("generate", arguments.config.name());
    let Generated { program, top, modules } = generate(job.workload(), &out)?;
    let (chip, folder) = (&program.chip, out.path().to_string_lossy());
    let result = json!({
        "folder": folder,
        "top": top,
        "modules": modules,
        "chip_id": chip.id(),
        "multipliers": chip.multipliers(),
        "instructions": program.entries.len(),
        "memory_bytes": program.memory_bytes(),
    });
    arguments.json.print(&result, || {
        say!("Verilog  {folder}/rtl: {modules} modules under {top}, listed in files.f");
        say!(
            "Chip     {folder}/chip.toml: ID {:#06x}, a {} by {} array of {}-bit multipliers",
            chip.id(),
            chip.rows,
            chip.lanes,
            chip.operand_bits
        );
        say!("Program  {folder}/program.txt: {} instructions", program.entries.len());
        say!("Memory   {folder}/memory-map.txt: {} bytes", HumanCount(program.memory_bytes() as u64));
    })
}
