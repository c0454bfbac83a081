//! What the self-checking bench trains.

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

/// The steps are cut down to this, which keeps the bench short.
pub const STEPS: usize = 2;
const MOST_EXAMPLES: usize = 2;
const MOST_TOKENS: usize = 8;
/// Each weight goes over the bus twice, and is two lines of the vectors.
const MOST_WEIGHTS: u64 = 1 << 18;
const SMALLEST_CUT: usize = 16;

pub fn batches(job: Workload, chip: &Chip) -> Vec<Vec<Example>> {
    let mut batches = job.dataset.batches(&job.config.train, 0..STEPS as u64);
    for batch in &mut batches {
        batch.truncate(MOST_EXAMPLES.min(chip.queue / STEPS));
        for example in batch {
            example.tokens.truncate(MOST_TOKENS);
            example.targets.truncate(MOST_TOKENS);
        }
    }
    batches
}

/// A small model with the ops and the formats of one that is too large for a bench, on the same chip.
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
        // Whole lines keep every multiplier at work, and need no instruction that the full model does not.
        let cut = |size: usize| size.min(chip.side.max(SMALLEST_CUT));
        let vocab = cut(model.vocab.unwrap_or(SMALLEST_CUT));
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
        // These may name layers that are gone.
        config.numerics.tensors.clear();
        config.train.trainable = Train::default().trainable;
        let graph = Graph::new(&config)?;
        // A chip that is sized to the full model has no instruction to spare.
        let Ok(program) = compile(&config, &graph, Some(chip)) else { return Ok(None) };
        let tensors = initial_tensors(&config);
        Ok(Some(Self { graph, program, tensors, vocab: vocab as u32 }))
    }

    /// Folds the full model's tokens into this one's vocabulary.
    pub fn fold(&self, batches: &mut [Vec<Example>]) {
        for example in batches.iter_mut().flatten() {
            let symbols = example.tokens.iter_mut().chain(example.targets.iter_mut().flatten());
            symbols.for_each(|token| *token %= self.vocab);
        }
    }
}
