//! `tapegrad import`: turns a real chip's memory into a checkpoint.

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
    host::image::{Comparison, Imported, import},
    text::counted,
};

/// Turn a chip's memory into a checkpoint, and compare it with the golden model
#[derive(clap::Args)]
pub struct Arguments {
    /// The dump.bin that the driver wrote
    dump: PathBuf,
    /// The folder that `tapegrad image` wrote, whose files were loaded into the chip
    #[arg(long, value_name = "DIR")]
    image: PathBuf,
    #[command(flatten)]
    out: OutFlag,
    #[command(flatten)]
    json: JsonFlag,
}

pub fn run(arguments: Arguments) -> Result<()> {
    let Imported { checkpoint, comparison } = import(&arguments.dump, &arguments.image)?;
    let out = arguments.out.folder("import", "imported");
    let path = out.write_model(Checkpoint::FILE_NAME, checkpoint.encode(), Kept::Previous)?;
    let compared = comparison.as_ref();
    let result = json!({
        "checkpoint": path.to_string_lossy(),
        "steps": checkpoint.step,
        "weights_sha256": checkpoint.trained_sha256(),
        "bit_exact": compared.map(|comparison| comparison.differences == 0),
        "differences": compared.map(|comparison| comparison.differences),
        "first_difference": compared.and_then(|comparison| comparison.first_difference.as_ref()),
    });
    arguments.json.print(&result, || {
        say!("Checkpoint  {}, after {}", path.display(), counted(checkpoint.step, "step"));
        match compared {
            None => say!("Verdict     not compared: the chip learnt from its host's own examples"),
            Some(&Comparison { values, differences: 0, .. }) => {
                say!("Verdict     bit-exact: all {} values are the golden model's", HumanCount(values as u64))
            }
            Some(_) => {}
        }
    })?;
    let Some(Comparison { values, differences, first_difference: Some(first) }) = comparison else {
        return Ok(());
    };
    Err(Failure::Check(format!(
        "{differences} of {values} values differ from the golden model's. The first is {}{:?}: the chip has {}, \
         and should have {}",
        first.tensor, first.index, first.actual, first.expected
    ))
    .into())
}
