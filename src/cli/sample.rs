use anyhow::Result;
use serde_json::json;

use super::{flags::JsonFlag, model::CheckpointFlags};
use crate::{
    cli::console::{note, say},
    config::DataFormat,
    error::refuse,
    train::{Sampler, Sampling},
};

const MOST: i64 = 1_000_000;

/// Generate text; an encoder fills in the prompt's blanks
#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    checkpoint: CheckpointFlags,
    /// How many samples [default: 10 lines, 1 stream, or 1 completion of a prompt]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=MOST))]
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
    /// Higher is more varied; 0 takes the likeliest token [default: 0.7, or 0 for one completion of a prompt]
    #[arg(long)]
    temperature: Option<f64>,
    /// The tokens to add, for a model of running text [default: 200]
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
    if temperature.is_some_and(|temperature| !(0.0..f64::INFINITY).contains(&temperature)) {
        refuse!("--temperature must be 0 or more, such as {}", Sampling::DEFAULT.temperature);
    }
    let checkpoint = flags.read(None)?;
    let is_lines = checkpoint.config.data.format == DataFormat::Lines;
    let is_encoder = checkpoint.vocabulary.mask().is_some();
    if length.is_some() && (is_lines || is_encoder) {
        note!("note: --length has no effect: it is for a decoder of running text");
    }
    if blank.is_some() && !is_encoder {
        note!("note: --blank has no effect: it is for an encoder");
    }
    let length = length.map_or(Sampling::DEFAULT.length, |length| length as usize);
    let has_prompts = checkpoint.config.data.has_prompts();
    let count = count.unwrap_or(if is_lines && !has_prompts { 10 } else { 1 });
    // Whoever asks for one answer or label wants the model's best.
    let usual_temperature = if has_prompts && count == 1 { 0.0 } else { Sampling::DEFAULT.temperature };
    let temperature = temperature.unwrap_or(usual_temperature);
    let sampling = Sampling { temperature, length, blank: blank.unwrap_or(Sampling::DEFAULT.blank), seed };
    let mut sampler = Sampler::new(&checkpoint.config, &checkpoint.vocabulary, sampling);
    let prompt = sampler.tokens(&prompt)?;
    let (engine, mut runner) = flags.runner(&checkpoint)?;
    let mut samples = (0..count)
        .map(|_| sampler.sample(&mut |tokens, position| runner.logits_at(tokens, position), &prompt));
    if json.json {
        let mut result = json!({ "engine": engine, "samples": samples.collect::<Result<Vec<_>>>()? });
        if let Some(rtl) = &runner.rtl {
            result["cycles_per_token"] = json!(rtl.cycles_per_generated_token());
        }
        return json.print(&result, || ());
    }
    samples.try_for_each(|sample| sample.map(|sample| say!("{sample}")))
}
