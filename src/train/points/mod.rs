//! Automatic binary points. A rehearsal of the run shows how large each tensor gets, and the run itself then
//! has one fixed point for each, which its config and so its checkpoint state.

mod choose;

use std::collections::BTreeMap;

use anyhow::Result;

use self::choose::choose;
use super::{
    Job, Verdict,
    trial::{self, Outcome},
};
use crate::{
    checkpoint::Checkpoint,
    config::{Class, Config, Optimizer, Precision, Reduction, Train},
    data::Example,
    engine::{ELASTIC_BITS, Elastic, Engine, Usage},
    error::refuse,
    graph::{Graph, Tensor},
    numerics::{Format, random::Random},
};

/// Where a job's binary points come from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PointSource {
    Config,
    /// With the rehearsal's loss on [`trial::COMPARED_TARGETS`] held-out targets, if it was of the whole run.
    Rehearsal {
        loss: Option<f64>,
    },
}

impl Job {
    /// The steps to rehearse for the points of the classes that `is_wanted`. A costly run on wide formats is
    /// shortened, and gets spare bits for what that hides.
    pub fn rehearsal_steps(&self, is_wanted: impl Fn(&Precision) -> bool) -> u64 {
        let precisions = Class::KEYED.map(|class| self.config.numerics.precision(class));
        match precisions.into_iter().filter(is_wanted).map(|precision| precision.bits).min() {
            None => 0,
            Some(..ELASTIC_BITS) => self.steps_left(),
            Some(_) => trial::affordable_steps(self, 8),
        }
    }

    /// The job with a point for every tensor of a bare width. `on_step` hears of each rehearsed step.
    pub fn with_points(self, on_step: impl FnMut()) -> Result<Self> {
        let steps = self.rehearsal_steps(Precision::is_bare);
        if steps == 0 {
            return Ok(self);
        }
        let (outcome, mut usage) = self.rehearse(steps, on_step)?;
        let mut is_whole = steps == self.steps_left();
        // The sizes in a run that blew up say nothing. The run itself will show what is wrong.
        if outcome.is_some_and(|outcome| outcome.verdict == Verdict::Diverged) {
            // The usual points suit a small model, and would wreck a pretrained one before its first step.
            let is_pretrained = self.dataset.vocabulary.subwords().is_some();
            usage = if is_pretrained { trial::usage(&self.shortened(1)?, || {})? } else { BTreeMap::new() };
            is_whole = false;
        }
        let points = choose(&self.config, &usage, is_whole, |tensor| is_automatic(&self.config, tensor))?;
        let config = Config { numerics: self.config.numerics.with_points(points), ..self.config };
        let points =
            PointSource::Rehearsal { loss: outcome.filter(|_| is_whole).map(|outcome| outcome.heldout_loss) };
        Ok(Self { graph: Graph::new(&config)?, config, points, ..self })
    }

    /// A large model's rehearsal is not judged, since that would take longer than its steps.
    fn rehearse(
        &self,
        steps: u64,
        on_step: impl FnMut(),
    ) -> Result<(Option<Outcome>, BTreeMap<String, Usage>)> {
        let short = self.shortened(steps)?;
        if self.is_large() {
            return Ok((None, trial::usage(&short, on_step)?));
        }
        trial::in_wide_formats(&short, on_step).map(|(outcome, usage)| (Some(outcome), usage))
    }
}

fn is_automatic(config: &Config, tensor: &Tensor) -> bool {
    let numerics = &config.numerics;
    let is_given = |key: &String| numerics.tensors.contains_key(key);
    numerics.precision(tensor.keyed_class()).is_bare()
        && tensor.kind.as_ref().is_some_and(|kind| !is_given(kind) && !is_given(&tensor.name))
}

/// `config` with the points of the `interrupted` run that it continues, if that was the same run.
pub(super) fn inherited(config: &Config, interrupted: &Config) -> Result<Option<Config>> {
    let logging_aside = |train: &Train| Train { eval_every: None, ..train.clone() };
    if !config.numerics.has_bare_widths() || logging_aside(&config.train) != logging_aside(&interrupted.train)
    {
        return Ok(None);
    }
    let graph = Graph::new(config)?;
    let automatic = graph.tensors.iter().filter(|tensor| is_automatic(config, tensor));
    let recorded =
        automatic.map(|tensor| Some((tensor.name.clone(), *interrupted.numerics.tensors.get(&tensor.name)?)));
    let numerics = recorded.collect::<Option<Vec<_>>>().map(|points| config.numerics.with_points(points));
    Ok(numerics
        .filter(|numerics| *numerics == interrupted.numerics)
        .map(|numerics| Config { numerics, ..config.clone() }))
}

/// The config of a checkpoint that is only to be read, with a point for every tensor of a bare width. The
/// points come from random text, so they are the same whatever is then scored or sampled.
pub fn for_reading(checkpoint: &Checkpoint) -> Result<Config> {
    let config = &checkpoint.config;
    let examples = if config.model.parameter_count() > Job::MANY_WEIGHTS { 1 } else { 16 };
    if !config.numerics.has_bare_widths() {
        return Ok(config.clone());
    }
    /// A pretrained model's context may be grown to fit a text. Its points must not depend on that.
    const PRETRAINED_LENGTH: usize = 64;
    let most = if checkpoint.vocabulary.subwords().is_some() { PRETRAINED_LENGTH } else { usize::MAX };
    let length = config.model.context.min(most);
    let mut random = Random::keyed(&[]);
    let mut example = || {
        let later = (1..length).map(|_| random.below(checkpoint.vocabulary.size()) as u32);
        let tokens: Vec<u32> =
            [checkpoint.vocabulary.begin().unwrap_or(0)].into_iter().chain(later).collect();
        Example { targets: tokens.iter().copied().map(Some).collect(), tokens }
    };
    let batch: Vec<_> = (0..examples).map(|_| example()).collect();
    let train = Train {
        steps: 1,
        batch: examples,
        learning_rate: 0.0,
        optimizer: Optimizer::Sgd,
        reduction: Reduction::Sum,
        clip: None,
        weight_decay: 0.0,
        ..config.train.clone()
    };
    let mut elastic = Elastic::new(&Config { train, ..config.clone() }, &checkpoint.tensors, 0, &batch)?;
    elastic.step(0, &batch)?;
    // A pretrained model is stirred more by real text than by this.
    let is_whole = checkpoint.vocabulary.subwords().is_none();
    let points = choose(config, &elastic.into_usage()?, is_whole, |tensor| is_automatic(config, tensor))?;
    Ok(Config { numerics: config.numerics.with_points(points), ..config.clone() })
}

#[derive(Clone)]
pub struct Proposal {
    pub name: String,
    /// Its key in `[numerics.tensors]` together with its like in other layers and heads.
    pub kind: String,
    pub peak: f64,
    pub current: Format,
    pub proposed: Format,
}

/// The point that each tensor would get if its width were bare, from a rehearsal of `steps` steps.
pub fn propose(job: &Job, steps: u64, on_step: impl FnMut()) -> Result<Vec<Proposal>> {
    let (outcome, usage) = job.rehearse(steps, on_step)?;
    if outcome.is_some_and(|outcome| outcome.verdict == Verdict::Diverged) {
        refuse!(
            "the run diverges in wide formats too, so no binary point can help: lower train.learning_rate"
        );
    }
    let points = choose(&job.config, &usage, steps >= job.steps_left(), |_| true)?;
    let proposals = job.graph.tensors.iter().filter_map(|tensor| {
        Some(Proposal {
            name: tensor.name.clone(),
            kind: tensor.kind.clone()?,
            peak: usage[&tensor.name].peak,
            current: job.config.numerics.format_of(&tensor.name, tensor.keyed_class()),
            proposed: points[&tensor.name],
        })
    });
    Ok(proposals.collect())
}
