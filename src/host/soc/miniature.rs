//! The examples and the model that the self-checking test bench of `generate` trains. Both are small, to keep the bench
//! short. A large model is replaced by a *miniature*, which has the same ops and formats and runs on the same chip.

use anyhow::Result;

use crate::{
    config::{Config, Model, Train},
    data::Example,
    engine::{Engine, Tensors, initial_tensors},
    graph::Graph,
    host::{Slot, Workload},
    machine::{Chip, Program, compile},
    numerics::mx::BLOCK_LENGTH,
};

/// The bench takes this many steps, and cuts their examples to the two limits below.
pub const STEPS: usize = 2;
const MOST_EXAMPLES: usize = 2;
const MOST_TOKENS: usize = 8;
/// A larger model is replaced by a miniature, since each weight is two lines of text in the bench's vectors.
const MOST_WEIGHTS: u64 = 1 << 18;
/// The same for a dense core, which Icarus simulates far more slowly.
const MOST_WEIGHTS_IF_DENSE: u64 = 1 << 13;
/// A miniature's sizes are never cut to less than this.
const SMALLEST_SIZE: usize = 16;

/// The training that the bench takes.
pub struct BenchRun {
    pub graph: Graph,
    pub program: Program,
    pub tensors: Tensors,
    pub train: Train,
    batches: Vec<Vec<Example>>,
}

impl BenchRun {
    /// `program` is that of the job's own model.
    pub fn new(job: Workload, program: &Program) -> Result<Self> {
        let train = job.config.train.clone();
        let mut batches = job.dataset.batches(&train, 0..STEPS as u64);
        for batch in &mut batches {
            batch.truncate(MOST_EXAMPLES.min(program.queue_slots() / STEPS));
            batch.iter_mut().for_each(|example| example.truncate(MOST_TOKENS));
        }
        let chip = program.chip();
        if let Some(config) = miniature(job.config, &chip) {
            let graph = Graph::new(&config)?;
            // The miniature may not fit a chip whose RAM is sized exactly to the full model.
            if let Ok(program) = compile(&config, &graph, Some(&chip)) {
                wrap_tokens(&mut batches, config.model.vocab.unwrap_or(SMALLEST_SIZE));
                return Ok(Self { graph, program, tensors: initial_tensors(&config), train, batches });
            }
        }
        Ok(Self {
            graph: job.graph.clone(),
            program: program.clone(),
            tensors: job.tensors.clone(),
            train,
            batches,
        })
    }

    pub fn slots(&self) -> Vec<Slot<'_>> {
        Slot::of_steps(&self.train, 0, &self.batches)
    }

    /// A chip that takes longer for the run has hung.
    pub fn most_cycles(&self) -> usize {
        self.batches.iter().flatten().map(|example| self.program.most_cycles(example.length()) as usize).sum()
    }

    /// Takes the run on `golden`, and gives the trained tensors and the count of saturations.
    pub fn train(&self, golden: &mut dyn Engine) -> Result<(Tensors, u64)> {
        golden.load(&self.tensors)?;
        golden.steps(0, &self.batches)?;
        Ok((golden.read()?, golden.saturations().total))
    }
}

/// The miniature's config, or `None` if the model is small enough itself.
fn miniature(config: &Config, chip: &Chip) -> Option<Config> {
    // These sizes use every multiplier, and need no instruction that the full model lacks.
    let (most_weights, size_of_chip) = match chip {
        Chip::Fixed(chip) => (MOST_WEIGHTS, chip.side),
        Chip::Dense(chip) => (MOST_WEIGHTS_IF_DENSE, chip.core().cells.max(BLOCK_LENGTH)),
    };
    let model = &config.model;
    if model.parameter_count() <= most_weights {
        return None;
    }
    let cut = |size: usize| size.min(size_of_chip.max(SMALLEST_SIZE));
    let [context, width, mlp_width] = [model.context, model.width, model.mlp_width].map(cut);
    let mut config = config.clone();
    config.model = Model {
        vocab: Some(cut(model.vocab.unwrap_or(SMALLEST_SIZE))),
        context,
        width,
        mlp_width,
        heads: 1,
        kv_heads: None,
        layers: 1,
        ..model.clone()
    };
    // These settings may name layers or tokens that the miniature lacks.
    config.numerics.tensors.clear();
    config.train.trainable = Train::default().trainable;
    config.train.trainable_tokens = Some(Vec::new());
    Some(config)
}

/// Wraps the full model's tokens and targets around, so that they lie in the miniature's vocabulary.
fn wrap_tokens(batches: &mut [Vec<Example>], vocab: usize) {
    for example in batches.iter_mut().flatten() {
        let symbols = example.tokens.iter_mut().chain(example.targets.iter_mut().flatten());
        symbols.for_each(|token| *token %= vocab as u32);
    }
}
