use std::path::PathBuf;

use anyhow::Result;
use indicatif::HumanCount;
use serde_json::json;

use super::flags::{JsonFlag, OutFlag};
use crate::{
    checkpoint::Checkpoint,
    cli::console::say,
    error::Failure,
    files::Kept,
    host::image::{Imported, import},
};

/// Turn a chip's memory into a checkpoint, and compare it with the golden model
#[derive(clap::Args)]
pub struct Arguments {
    /// The dump.bin that the driver wrote
    dump: PathBuf,
    /// The folder from `image` that the chip ran
    #[arg(long, value_name = "DIR")]
    image: PathBuf,
    #[command(flatten)]
    out: OutFlag,
    #[command(flatten)]
    json: JsonFlag,
}

pub fn run(arguments: Arguments) -> Result<()> {
    let Imported { checkpoint, values, differences, first_difference } =
        import(&arguments.dump, &arguments.image)?;
    let out = arguments.out.folder("import", "imported");
    let path = out.write_model(Checkpoint::FILE_NAME, &checkpoint.to_bytes(), Kept::Previous)?;
    let result = json!({
        "checkpoint": path.to_string_lossy(),
        "steps": checkpoint.step,
        "weights_sha256": checkpoint.trained_sha256(),
        "bit_exact": differences == 0,
        "differences": differences,
        "first_difference": first_difference,
    });
    arguments.json.print(&result, || {
        say!("Checkpoint  {}, after {} steps", path.display(), checkpoint.step);
        if differences == 0 {
            say!("Verdict     bit-exact: all {} values are the golden model's", HumanCount(values as u64));
        }
    })?;
    let Some(first) = first_difference else { return Ok(()) };
    Err(Failure::Check(format!(
        "{differences} of {values} values differ from the golden model's. The first is {}{:?}: the chip has {}, \
         and should have {}",
        first.tensor, first.index, first.actual, first.expected
    ))
    .into())
}
