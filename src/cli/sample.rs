use anyhow::Result;
use serde_json::json;

use super::{flags::JsonFlag, model::CheckpointFlags};
use crate::{
    checkpoint::Checkpoint,
    cli::console::{note, say},
    config::{Config, DataFormat},
    error::refuse,
    text::excerpt,
    train::{Choice, Prompt, Sampler, Sampling},
};

/// The limit of `--count` and `--length`. A larger number is surely a slip.
const MOST: i64 = 1_000_000;
/// Lines are short, so several are shown.
const USUAL_LINES: u32 = 10;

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
    arguments.check_ranges()?;
    let checkpoint = arguments.checkpoint.read(None, |checkpoint| {
        let length = arguments.length.map_or(Sampling::USUAL_LENGTH, |length| length as usize);
        Ok(arguments.prompt(checkpoint)?.tokens.len() + length)
    })?;
    let prompt = arguments.prompt(&checkpoint)?;
    arguments.note_unused_flags(&checkpoint);
    note_changes(&prompt, &checkpoint.config);

    let (engine, mut runner) = arguments.checkpoint.runner(&checkpoint)?;
    let sampling = arguments.sampling(&checkpoint.config);
    let mut sampler = Sampler::new(&checkpoint.config, &checkpoint.vocabulary, sampling);
    let mut samples = (0..arguments.count(&checkpoint.config))
        .map(|_| sampler.sample(&mut |tokens, position| runner.logits_at(tokens, position), &prompt.tokens));
    if !arguments.json.json {
        return samples.try_for_each(|sample| sample.map(|sample| say!("{sample}")));
    }
    let mut result = json!({
        "engine": engine,
        "samples": samples.collect::<Result<Vec<_>>>()?,
        "shortened_prompts": usize::from(prompt.removed_tokens > 0),
        "unknown_symbols": prompt.unknown_symbols.len(),
    });
    if let Some(rtl) = &runner.rtl {
        result["cycles_per_token"] = json!(rtl.cycles_per_generated_token());
    }
    arguments.json.print(&result, || ())
}

impl Arguments {
    fn check_ranges(&self) -> Result<()> {
        if self.temperature.is_some_and(|temperature| !(0.0..f64::INFINITY).contains(&temperature)) {
            refuse!("--temperature must be 0 or more, such as {}", Sampling::DEFAULT.choice.temperature);
        }
        if self.top_p.is_some_and(|top_p| !(0.0..=1.0).contains(&top_p)) {
            refuse!("--top-p must be from 0 to 1, such as 0.9");
        }
        Ok(())
    }

    fn count(&self, config: &Config) -> u32 {
        let is_plain_line = config.data.format == DataFormat::Lines && !config.data.has_prompts();
        self.count.unwrap_or(if is_plain_line { USUAL_LINES } else { 1 })
    }

    fn sampling(&self, config: &Config) -> Sampling {
        // Whoever asks for one answer or label wants the model's best, unless they say how to draw it.
        let limits_the_draw = self.top_k.is_some() || self.top_p.is_some();
        let wants_the_best = config.data.has_prompts() && self.count(config) == 1 && !limits_the_draw;
        let usual = if wants_the_best { Choice::GREEDY } else { Sampling::DEFAULT.choice };
        Sampling {
            choice: Choice {
                temperature: self.temperature.unwrap_or(usual.temperature),
                top_k: self.top_k.filter(|&top_k| top_k > 0),
                top_p: self.top_p.unwrap_or(usual.top_p),
            },
            length: self.length.map(|length| length as usize),
            blank: self.blank.unwrap_or(Sampling::DEFAULT.blank),
            seed: self.seed,
        }
    }

    fn prompt(&self, Checkpoint { config, vocabulary, .. }: &Checkpoint) -> Result<Prompt> {
        Prompt::new(&self.prompt, self.system.as_deref(), config, vocabulary, &self.sampling(config))
    }

    fn note_unused_flags(&self, checkpoint: &Checkpoint) {
        let is_encoder = checkpoint.vocabulary.mask().is_some();
        if self.length.is_some() && is_encoder {
            note!("note: --length has no effect: it is for a decoder");
        }
        if self.blank.is_some() && !is_encoder {
            note!("note: --blank has no effect: it is for an encoder");
        }
    }
}

/// Tells how the prompt that the model reads differs from the one that was given.
fn note_changes(prompt: &Prompt, config: &Config) {
    if !prompt.unknown_symbols.is_empty() {
        note!(
            "note: {} of the prompt's symbols are not in the model's vocabulary, so they are left out: {:?}",
            prompt.unknown_symbols.len(),
            excerpt(&String::from_iter(&prompt.unknown_symbols))
        );
    }
    if prompt.removed_tokens > 0 {
        note!(
            "note: the prompt is longer than model.context = {}, so its first {} tokens are left out, as in training",
            config.model.context,
            prompt.removed_tokens
        );
    }
}
