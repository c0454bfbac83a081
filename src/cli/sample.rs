use anyhow::Result;
use serde_json::json;

use super::flags::{CheckpointFlags, JsonFlag};
use crate::{
    config::DataFormat,
    console::{note, say},
    error::refuse,
    run::{Sampler, Sampling},
};

const MOST: i64 = 1_000_000;

/// Generate text; an encoder fills in the prompt's blanks
#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    checkpoint: CheckpointFlags,
    /// How many samples [default: 10 lines, or 1 stream]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=MOST))]
    count: Option<u32>,
    /// The text to continue; for an encoder, the text to fill in, such as em_a
    #[arg(
        long,
        value_name = "TEXT",
        default_value = "",
        hide_default_value = true,
        allow_hyphen_values = true
    )]
    prompt: String,
    /// Higher is more varied; 0 takes the likeliest character
    #[arg(long, default_value_t = Sampling::DEFAULT.temperature)]
    temperature: f64,
    /// The characters to add, for a model of running text [default: 200]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=MOST))]
    length: Option<u32>,
    /// The character that marks a blank, for an encoder [default: _]
    #[arg(long, value_name = "CHARACTER")]
    blank: Option<char>,
    /// Another seed gives other samples
    #[arg(long, default_value_t = Sampling::DEFAULT.seed)]
    seed: u64,
    #[command(flatten)]
    json: JsonFlag,
}

pub fn run(arguments: Arguments) -> Result<()> {
    let Arguments { checkpoint: flags, count, prompt, temperature, length, blank, seed, json } = arguments;
    if !(0.0..f64::INFINITY).contains(&temperature) {
        refuse!("--temperature must be 0 or more, such as {}", Sampling::DEFAULT.temperature);
    }
    let checkpoint = flags.read()?;
    let is_lines = checkpoint.config.data.format == DataFormat::Lines;
    let is_encoder = checkpoint.vocabulary.mask().is_some();
    if length.is_some() && (is_lines || is_encoder) {
        note!("note: --length has no effect: it is for a decoder of running text");
    }
    if blank.is_some() && !is_encoder {
        note!("note: --blank has no effect: it is for an encoder");
    }
    let length = length.map_or(Sampling::DEFAULT.length, |length| length as usize);
    let sampling = Sampling { temperature, length, blank: blank.unwrap_or(Sampling::DEFAULT.blank), seed };
    let mut sampler = Sampler::new(&checkpoint.config, &checkpoint.vocabulary, sampling);
    let prompt = sampler.tokens(&prompt)?;
    let (engine, mut runner) = flags.runner(&checkpoint)?;
    let count = count.unwrap_or(if is_lines { 10 } else { 1 });
    let mut samples = (0..count).map(|_| sampler.sample(&mut |tokens| runner.logits(tokens), &prompt));
    if json.json {
        return json
            .print(&json!({ "engine": engine, "samples": samples.collect::<Result<Vec<_>>>()? }), || ());
    }
    samples.try_for_each(|sample| sample.map(|sample| say!("{sample}")))
}
