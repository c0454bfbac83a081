//! A model that its user has written with the graph's builder: checking it, training it, and its chip.

mod example;
mod trainer;

use std::collections::BTreeMap;

use anyhow::Result;

pub use self::{example::NetworkExample, trainer::NetworkTrainer};
use crate::{
    config::{Config, Optimizer, Reduction, Schedule, Train},
    data::Example,
    engine::{Tensors, initial_values},
    error::{Failure, refuse},
    graph::{Builder, Graph, Init, Parameter},
    machine::compile,
    model,
    sim::{Mismatch, Session, plain_engine},
    train::{EngineKind, GradientProbe, Runner, check_gradients, training_options},
};

/// Gradients are checked at weights that are up to this far from the first ones, since zeros and ones hide mistakes.
const WEIGHT_OFFSET: f64 = 0.25;

/// A model of your own, with the config that gives its number formats, its optimizer and its chip.
///
/// [The builder's page](crate::graph) has a short example, and `examples/new_op.rs` a whole one.
pub struct Network {
    config: Config,
    describe: Box<dyn Fn(Builder) -> Result<Graph> + Send + Sync>,
    graph: Graph,
    /// The weights that training starts from.
    weights: Tensors,
}

impl Network {
    /// Builds the model that `describe` writes, for examples of 1 to `context` positions. Its first weights follow from
    /// `train.seed`.
    ///
    /// The config's `[model]` and `[data]` are not read. Nothing is rehearsed, so in fixed point a bare width gets its
    /// class's usual binary point, and `[numerics.tensors]` gives a tensor another.
    pub fn new(
        config: &Config,
        context: usize,
        describe: impl Fn(Builder) -> Result<Graph> + Send + Sync + 'static,
    ) -> Result<Self> {
        let graph = describe(model::builder(context, &config.numerics, &config.train)?)?;
        model::check_config(config, &graph)?;
        let form = graph.example_form;
        if form.tokens.is_some() == form.channels.is_some() {
            refuse!("a model reads either tokens or readings: call one of `token_input` and `reading_input`");
        }
        if graph.parameters.is_empty() {
            refuse!("nothing would learn: register a weight with `parameter`");
        }
        let first =
            |parameter: &Parameter| (parameter.name.clone(), initial_values(parameter, &config.train));
        let weights = graph.parameters.iter().map(first).collect();
        Ok(Self { config: config.clone(), describe: Box::new(describe), graph, weights })
    }

    /// Starts from `weights`, such as those of [`NetworkTrainer::weights`]. A parameter that they lack keeps its first
    /// values.
    pub fn with_weights(mut self, weights: &BTreeMap<String, Vec<f64>>) -> Result<Self> {
        for (name, values) in weights {
            let Some(own) = self.weights.get_mut(name) else {
                refuse!("the model has no parameter {name}: leave it out of the weights");
            };
            if values.len() != own.len() || !values.iter().all(|value| value.is_finite()) {
                refuse!("the parameter {name} needs {} finite values, row after row", own.len());
            }
            *own = values.iter().copied().collect();
        }
        Ok(self)
    }

    /// Compares the gradients that the ops' rules give with the slope of the loss on `examples`, in `f64`. A difference
    /// is a [`Failure::Check`] that names the parameter.
    pub fn check_gradients(&self, examples: &[NetworkExample]) -> Result<()> {
        let batch = example::scored(&self.graph, examples)?;
        // With these settings, one step subtracts exactly the gradient from each weight. With a batch of at least two,
        // the step reads a copy of the weights, so two ops may share one.
        let train = Train {
            optimizer: Optimizer::Sgd,
            reduction: Reduction::Sum,
            schedule: Schedule::Constant,
            learning_rate: Some(1.0),
            warmup_steps: 0,
            weight_decay: 0.0,
            clip: None,
            batch: batch.len().max(2),
            ..self.config.train.clone()
        };
        let graph =
            (self.describe)(model::builder(self.graph.positions.end, &self.config.numerics, &train)?)?;
        let moved = |parameter: &Parameter| {
            let offsets = initial_values(
                &Parameter { init: Init::Uniform(WEIGHT_OFFSET), ..parameter.clone() },
                &train,
            );
            let values = self.weights[&parameter.name].iter().zip(offsets.iter());
            (parameter.name.clone(), values.map(|(value, offset)| value + offset).collect())
        };
        let weights = self.graph.parameters.iter().map(moved).collect();
        check_gradients(&graph, &mut GradientProbe::new(&graph, &train, weights, &batch)?)
    }

    /// Loads the model into `engine`. For `rtl` that builds the chip's simulator, unless it is cached.
    pub fn trainer(&self, engine: EngineKind) -> Result<NetworkTrainer> {
        let runner = Runner::new(engine, &self.config, &self.graph, None, &self.weights)?;
        Ok(NetworkTrainer::new(runner))
    }

    /// Takes a step for each batch on the RTL and on the golden model, and compares every result that the chip stores,
    /// as `tapegrad diff` does. Gives the number of elements that were compared. The first difference is a
    /// [`Failure::Check`] that names its node.
    pub fn diff(&self, batches: &[Vec<NetworkExample>]) -> Result<u64> {
        let Self { config, graph, weights, .. } = self;
        let batches: Vec<Vec<Example>> =
            batches.iter().map(|batch| example::batch(graph, batch)).collect::<Result<_>>()?;
        let mut golden = plain_engine(graph, &config.train);
        golden.load(weights)?;
        let mut chip = Session::new(config, graph, compile(config, graph, None)?, &training_options(config))?;
        chip.load(weights)?;
        chip.lock_step(&mut *golden, 0, &batches).map_err(|error| match error.downcast::<Mismatch>() {
            Ok(mismatch) => Failure::Check(mismatch.to_string()).into(),
            Err(error) => error,
        })
    }

    /// The name and the text of each Verilog file of the chip that trains this model.
    pub fn verilog(&self) -> Result<Vec<(String, String)>> {
        compile(&self.config, &self.graph, None)?.chip().verilog()
    }
}
