//! The examples and the model that the self-checking test bench of `generate` trains. Both are small, to keep the bench
//! short.

use anyhow::Result;

use crate::{
    compiler::Program,
    config::{Config, Model, Train},
    data::Example,
    engine::{Tensors, initial_tensors},
    graph::Graph,
    host::Workload,
    isa::Chip,
    machine::compile,
};

/// The bench takes this many steps, and cuts their examples to the two limits below.
pub const STEPS: usize = 2;
const MOST_EXAMPLES: usize = 2;
const MOST_TOKENS: usize = 8;
/// A larger model is replaced by a [`Miniature`], since each weight is two lines of text in the bench's vectors.
const MOST_WEIGHTS: u64 = 1 << 18;
/// A miniature's sizes are cut to the length of a memory line, the elements that the chip reads in one access, but not
/// to less than this.
const SMALLEST_SIZE: usize = 16;

pub fn batches(job: Workload, chip: &Chip) -> Vec<Vec<Example>> {
    let mut batches = job.dataset.batches(&job.config.train, 0..STEPS as u64);
    for batch in &mut batches {
        batch.truncate(MOST_EXAMPLES.min(chip.queue / STEPS));
        for example in batch {
            example.truncate(MOST_TOKENS);
        }
    }
    batches
}

/// Stands in for a model that is too large for a bench. It has the same ops and formats, and runs on the same chip.
pub struct Miniature {
    pub graph: Graph,
    pub program: Program,
    pub tensors: Tensors,
    vocab: u32,
}

impl Miniature {
    /// `None` if the model is small enough itself, or if the small one does not suit the chip.
    pub fn of(config: &Config, chip: &Chip) -> Result<Option<Self>> {
        let model = &config.model;
        if model.parameter_count() <= MOST_WEIGHTS {
            return Ok(None);
        }
        // A size of a whole memory line uses every multiplier, and needs no instruction that the full model lacks.
        let cut = |size: usize| size.min(chip.side.max(SMALLEST_SIZE));
        let vocab = cut(model.vocab.unwrap_or(SMALLEST_SIZE));
        let [context, width, mlp_width] = [model.context, model.width, model.mlp_width].map(cut);
        let mut config = config.clone();
        config.model = Model {
            vocab: Some(vocab),
            context,
            width,
            mlp_width,
            heads: 1,
            kv_heads: None,
            layers: 1,
            ..model.clone()
        };
        // These two settings may name layers that the miniature lacks.
        config.numerics.tensors.clear();
        config.train.trainable = Train::default().trainable;
        let graph = Graph::new(&config)?;
        // The miniature may not fit a chip whose RAM is sized exactly to the full model.
        let Ok(program) = compile(&config, &graph, Some(chip)) else { return Ok(None) };
        let tensors = initial_tensors(&config);
        Ok(Some(Self { graph, program, tensors, vocab: vocab as u32 }))
    }

    /// Wraps the full model's tokens and targets around, so that they lie in the miniature's vocabulary.
    pub fn fit_tokens(&self, batches: &mut [Vec<Example>]) {
        for example in batches.iter_mut().flatten() {
            let symbols = example.tokens.iter_mut().chain(example.targets.iter_mut().flatten());
            symbols.for_each(|token| *token %= self.vocab);
        }
    }
}
