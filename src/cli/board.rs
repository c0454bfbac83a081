//! `tapegrad board`: works with the SoC that `synth --board` built, through its serial port or Ethernet.

use std::{path::PathBuf, time::Duration};

use anyhow::Result;
use serde_json::json;

use super::{
    console::say,
    flags::{JsonFlag, OutFlag},
    predict::to_csv,
    progress::{bar, shown},
    sample::SampleFlags,
};
use crate::{
    api::{BoardAccess, BoardLesson},
    host::image::BoardImage,
};

/// Load a model into an FPGA board, feed it examples, and read its predictions and weights
#[derive(clap::Args)]
pub struct Arguments {
    #[command(subcommand)]
    action: BoardAction,
}

#[derive(clap::Subcommand)]
enum BoardAction {
    /// Load the image's model, in place of whatever the board has learnt
    Load {
        #[command(flatten)]
        link: LinkFlags,
        /// Go on from this file of `board dump`
        #[arg(long, value_name = "FILE")]
        dump: Option<PathBuf>,
    },
    /// Train on each example of a file, in its order
    Learn {
        #[command(flatten)]
        link: LinkFlags,
        #[command(flatten)]
        data: BoardDataFlags,
        /// How many times to go through the file
        #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
        epochs: u32,
        /// The steps between the board's copies of its weights, which a reset goes back to
        #[arg(long, value_name = "STEPS", default_value_t = 32, value_parser = clap::value_parser!(u32).range(1..))]
        keep_every: u32,
    },
    /// Give each example of a file its label, as `tapegrad predict` does
    Predict {
        #[command(flatten)]
        link: LinkFlags,
        #[command(flatten)]
        data: BoardDataFlags,
    },
    /// Generate text, as `tapegrad sample` does
    Sample {
        #[command(flatten)]
        link: LinkFlags,
        #[command(flatten)]
        sample: SampleFlags,
    },
    /// Save the weights, the optimizer's state and the step, for `tapegrad import` or `board load`
    Dump {
        #[command(flatten)]
        link: LinkFlags,
        #[command(flatten)]
        out: OutFlag,
    },
}

#[derive(clap::Args)]
struct LinkFlags {
    /// The folder that `tapegrad image` wrote for the board's chip
    #[arg(long, value_name = "DIR")]
    image: PathBuf,
    /// The board's serial port, or its IPv4 address
    #[arg(long, value_name = "PORT|ADDRESS")]
    link: String,
    /// Give up once the board has been silent for so long
    #[arg(long, value_name = "SECONDS", default_value_t = 10, value_parser = clap::value_parser!(u32).range(1..))]
    timeout: u32,
    #[command(flatten)]
    json: JsonFlag,
}

#[derive(clap::Args)]
struct BoardDataFlags {
    /// The readings or the text, which are read as the image's data was
    #[arg(long, value_name = "FILE")]
    data: PathBuf,
    /// Change the learning rate, its schedule, or the data's columns; may be repeated
    #[arg(long, value_name = "TABLE.KEY=VALUE")]
    set: Vec<String>,
}

impl LinkFlags {
    fn access(&self) -> Result<BoardAccess> {
        let image = BoardImage::open(&self.image)?;
        Ok(BoardAccess { link: self.link.clone(), timeout: Duration::from_secs(self.timeout.into()), image })
    }
}

pub fn run(arguments: Arguments) -> Result<()> {
    match arguments.action {
        BoardAction::Load { link, dump } => {
            let bar = bar(0);
            let step = link.access()?.open()?.load(dump.as_deref(), |sent, total| {
                bar.set_length(total as u64);
                bar.set_position(sent as u64);
            })?;
            bar.finish_and_clear();
            link.json.print(&json!({ "steps": step }), || say!("Loaded  the model, at step {step}"))
        }
        BoardAction::Learn { link, data, epochs, keep_every } => {
            let lesson = BoardLesson { data: &data.data, settings: &data.set, epochs, keep_every };
            let learnt = link.access()?.learn(&lesson, &mut shown())?;
            link.json.print(&learnt, || {
                say!("Steps  {} to {}", learnt.first_step, learnt.last_step);
                say!("Loss   {:.4}, and {} results saturated", learnt.loss, learnt.saturations);
                say!("Saved  on the board only, until it loses power: `tapegrad board dump` fetches it");
            })
        }
        BoardAction::Predict { link, data } => {
            let predictions = link.access()?.predict(&data.data, &data.set, &mut shown())?;
            let table = to_csv(&predictions)?;
            link.json.print(&predictions, || say!("{}", table.trim_end()))
        }
        BoardAction::Sample { link, sample } => {
            let samples = link.access()?.sample(&sample.options(), &mut shown(), |sample| {
                if !link.json.json {
                    say!("{sample}");
                }
            })?;
            link.json.print(&json!({ "samples": samples }), || {})
        }
        BoardAction::Dump { link, out } => {
            let out = out.folder("board dump", "board");
            let (file, step) = link.access()?.open_loaded()?.dump()?;
            // With the step in its name, a dump of a board that was loaded anew leaves a longer run's alone.
            let path = out.write(&format!("dump-{step}.bin"), file)?;
            let result = json!({ "dump": path.to_string_lossy(), "steps": step });
            link.json.print(&result, || say!("Dump  {}, after {step} steps", path.display()))
        }
    }
}
