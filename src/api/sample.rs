//! Text from a model.
//!
//! A model has learnt separate lines of text, a stream (running text), or prompts with their completions.

use std::ops::ControlFlow;

use anyhow::Result;
use serde::Serialize;

use super::{Model, Predictor};
use crate::{
    checkpoint::Checkpoint,
    config::{Config, DataFormat},
    error::refuse,
    text::excerpt,
    train::{Choice, EngineKind, Observer, Progress, Prompt, Sampler, Sampling, Stage},
};

/// Lines are short, so several are drawn.
const USUAL_LINES: u32 = 10;

/// What [`Model::sample`] draws, and how. The defaults are those of `tapegrad sample`.
#[derive(Clone, Debug, Default)]
pub struct SampleOptions {
    /// How many samples. The default is 10 lines, 1 stream, or 1 completion of a prompt.
    pub count: Option<u32>,
    /// The text to continue or answer. For an encoder it is the text to fill in, such as `em_a`.
    pub prompt: String,
    /// The system message that comes before the prompt, for a model of chats.
    pub system: Option<String>,
    /// Higher is more varied, and 0 takes the likeliest token. The default is 0.7, or 0 for one completion.
    pub temperature: Option<f64>,
    /// Draws only from this many of the likeliest tokens. Zero draws from all.
    pub top_k: Option<usize>,
    /// Draws only from the fewest likeliest tokens whose probabilities add up to this.
    pub top_p: Option<f64>,
    /// The most tokens to add. The default is 200, or for a line the rest of the context.
    pub length: Option<usize>,
    /// The character that marks a blank, for an encoder. The default is `_`.
    pub blank: Option<char>,
    /// Another seed gives other samples.
    pub seed: u64,
}

/// What [`Model::sample`] drew. It serialises as `tapegrad sample --json` prints.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Samples {
    pub engine: EngineKind,
    pub samples: Vec<String>,
    /// 1 if the prompt was longer than the context and so was shortened, and otherwise 0.
    pub shortened_prompts: usize,
    /// How many of the prompt's characters the model's vocabulary lacks. They are left out.
    pub unknown_symbols: usize,
    /// Absent in software, and null for a chip that generated no token.
    #[serde(skip_serializing_if = "Option::is_none")]
    cycles_per_token: Option<Option<f64>>,
}

impl Samples {
    /// The chip's cycles for each token that it generated, on the `rtl` engine.
    pub fn cycles_per_token(&self) -> Option<f64> {
        self.cycles_per_token.flatten()
    }
}

impl Model {
    /// Generates text. An encoder fills in the prompt's blanks. `observer` is called before each token, and if it
    /// cancels, the error is [`Failure::Interrupted`](crate::Failure::Interrupted).
    pub fn sample(
        &self,
        options: &SampleOptions,
        observer: impl FnMut(Progress) -> ControlFlow<()>,
    ) -> Result<Samples> {
        self.sample_each(options, observer, |_| {})
    }

    /// [`Self::sample`], which also gives each sample to `on_sample` as soon as it is drawn.
    pub(crate) fn sample_each(
        &self,
        options: &SampleOptions,
        observer: impl FnMut(Progress) -> ControlFlow<()>,
        on_sample: impl FnMut(&str),
    ) -> Result<Samples> {
        self.sample_on(&mut None, options, observer, on_sample)
    }

    /// [`Self::sample_each`] on the engine that an earlier call left in `kept`, if that suits. The engine is left there.
    pub(super) fn sample_on(
        &self,
        kept: &mut Option<Predictor>,
        options: &SampleOptions,
        mut observer: impl FnMut(Progress) -> ControlFlow<()>,
        on_sample: impl FnMut(&str),
    ) -> Result<Samples> {
        options.check_ranges()?;
        if self.checkpoint.config.model.task.is_some() {
            refuse!("the model has a head, and writes no text: `tapegrad predict` gives its labels");
        }
        let checkpoint = self.checkpoint_for_reading(|checkpoint| {
            let length = options.length.unwrap_or(Sampling::USUAL_LENGTH);
            Ok(options.prompt(checkpoint)?.tokens.len() + length)
        })?;
        let prompt = options.noted_prompt(&checkpoint)?;

        kept.take_if(|kept| !gives_same_logits(&kept.checkpoint.config, &checkpoint.config));
        let Predictor { runner, .. } = match kept {
            Some(kept) => kept,
            None => {
                kept.insert(Predictor { runner: self.runner(&checkpoint)?, checkpoint: checkpoint.clone() })
            }
        };
        let logits = |tokens: &[u32], position| runner.logits_at(tokens, position);
        let samples = options.draw(&checkpoint, &prompt, logits, &mut observer, on_sample)?;
        Ok(Samples {
            engine: self.engine(),
            samples,
            shortened_prompts: usize::from(prompt.removed_tokens > 0),
            unknown_symbols: prompt.unknown_symbols.len(),
            cycles_per_token: runner.rtl.as_ref().map(|rtl| rtl.cycles_per_generated_token()),
        })
    }
}

impl SampleOptions {
    /// The limit of `count` and `length`. A larger number is surely a slip.
    pub(crate) const MOST: u32 = 1_000_000;

    pub(crate) fn check_ranges(&self) -> Result<()> {
        if self.count > Some(Self::MOST) || self.length > Some(Self::MOST as usize) {
            refuse!("the count and the length of samples may each be at most {}", Self::MOST);
        }
        if self.temperature.is_some_and(|temperature| !(0.0..f64::INFINITY).contains(&temperature)) {
            refuse!("--temperature must be 0 or more, such as {}", Sampling::DEFAULT.choice.temperature);
        }
        if self.top_p.is_some_and(|top_p| !(0.0..=1.0).contains(&top_p)) {
            refuse!("--top-p must be from 0 to 1, such as 0.9");
        }
        Ok(())
    }

    /// The prompt that the model reads. The user is told of whatever was changed or has no effect.
    pub(super) fn noted_prompt(&self, checkpoint: &Checkpoint) -> Result<Prompt> {
        let prompt = self.prompt(checkpoint)?;
        self.note_unused_options(checkpoint);
        note_changes(&prompt, &checkpoint.config);
        Ok(prompt)
    }

    /// Draws the samples. `logits_at` runs the model on some tokens, and gives the logits at one of their positions.
    pub(super) fn draw(
        &self,
        Checkpoint { config, vocabulary, .. }: &Checkpoint,
        prompt: &Prompt,
        mut logits_at: impl FnMut(&[u32], usize) -> Result<Vec<f64>>,
        observer: &mut Observer<'_>,
        mut on_sample: impl FnMut(&str),
    ) -> Result<Vec<String>> {
        let mut sampler = Sampler::new(config, vocabulary, self.sampling(config));
        let count = u64::from(self.count(config));
        let mut samples = Vec::new();
        for done in 0..count {
            let mut logits = |tokens: &[u32], position| {
                Stage::Sampling.report(done, count, observer)?;
                logits_at(tokens, position)
            };
            let sample = sampler.sample(&mut logits, &prompt.tokens)?;
            on_sample(&sample);
            samples.push(sample);
        }
        Ok(samples)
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
            length: self.length,
            blank: self.blank.unwrap_or(Sampling::DEFAULT.blank),
            seed: self.seed,
        }
    }

    fn prompt(&self, Checkpoint { config, vocabulary, .. }: &Checkpoint) -> Result<Prompt> {
        Prompt::new(&self.prompt, self.system.as_deref(), config, vocabulary, &self.sampling(config))
    }

    fn note_unused_options(&self, checkpoint: &Checkpoint) {
        let is_encoder = checkpoint.vocabulary.mask().is_some();
        if self.length.is_some() && is_encoder {
            log::warn!("--length has no effect: it is for a decoder");
        }
        if self.blank.is_some() && !is_encoder {
            log::warn!("--blank has no effect: it is for an encoder");
        }
    }
}

/// Whether an engine that was `loaded` at one context can stand in for one at the `wanted` context. In fixed point
/// another context may bring other binary points.
fn gives_same_logits(loaded: &Config, wanted: &Config) -> bool {
    let is_longer = loaded.model.context > wanted.model.context;
    loaded.model.context == wanted.model.context || (is_longer && !wanted.numerics.is_fixed())
}

/// Tells how the prompt that the model reads differs from the one that was given.
fn note_changes(prompt: &Prompt, config: &Config) {
    if !prompt.unknown_symbols.is_empty() {
        log::warn!(
            "{} of the prompt's symbols are not in the model's vocabulary, so they are left out: {:?}",
            prompt.unknown_symbols.len(),
            excerpt(&String::from_iter(&prompt.unknown_symbols))
        );
    }
    if prompt.removed_tokens > 0 {
        log::warn!(
            "the prompt is longer than model.context = {}, so its first {} tokens are left out, as in training",
            config.model.context,
            prompt.removed_tokens
        );
    }
}
