//! `tapegrad sample`: prints text from a model.

use anyhow::Result;

use super::{console::say, flags::JsonFlag, model::CheckpointFlags};
use crate::{api::SampleOptions, train::unobserved};

/// Generate text; an encoder fills in the prompt's blanks
#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    checkpoint: CheckpointFlags,
    #[command(flatten)]
    sample: SampleFlags,
    #[command(flatten)]
    json: JsonFlag,
}

#[derive(clap::Args)]
pub struct SampleFlags {
    /// How many samples [default: 10 lines, 1 stream, or 1 completion of a prompt]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=i64::from(SampleOptions::MOST)))]
    count: Option<u32>,
    /// The text to continue or answer; for an encoder, the text to fill in, such as em_a
    #[arg(
        long,
        value_name = "TEXT",
        default_value = "",
        hide_default_value = true,
        allow_hyphen_values = true
    )]
    prompt: String,
    /// The system message that comes before the prompt, for a model of chats
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    system: Option<String>,
    /// Higher is more varied; 0 takes the likeliest token [default: 0.7, or 0 for one completion of a prompt]
    #[arg(long)]
    temperature: Option<f64>,
    /// Draw only from the K likeliest tokens; 0 draws from all [default: 0]
    #[arg(long, value_name = "K")]
    top_k: Option<usize>,
    /// Draw only from the fewest likeliest tokens whose probabilities add up to P [default: 1]
    #[arg(long, value_name = "P")]
    top_p: Option<f64>,
    /// The most tokens to add [default: 200, or for a line the rest of the context]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=i64::from(SampleOptions::MOST)))]
    length: Option<u32>,
    /// The character that marks a blank, for an encoder [default: _]
    #[arg(long, value_name = "CHARACTER")]
    blank: Option<char>,
    /// Another seed gives other samples
    #[arg(long, default_value_t = SampleOptions::default().seed)]
    seed: u64,
}

impl SampleFlags {
    pub fn options(self) -> SampleOptions {
        SampleOptions {
            count: self.count,
            prompt: self.prompt,
            system: self.system,
            temperature: self.temperature,
            top_k: self.top_k,
            top_p: self.top_p,
            length: self.length.map(|length| length as usize),
            blank: self.blank,
            seed: self.seed,
        }
    }
}

pub fn run(arguments: Arguments) -> Result<()> {
    let options = arguments.sample.options();
    // Opening a model may download it, so a slip in the flags is refused first.
    options.check_ranges()?;
    let samples = arguments.checkpoint.open(None)?.sample_each(&options, unobserved, |sample| {
        if !arguments.json.json {
            say!("{sample}");
        }
    })?;
    arguments.json.print(&samples, || {})
}
