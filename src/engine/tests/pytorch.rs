//! Checks the engines against PyTorch's results, which `tests/oracle/reference.py` wrote to files.

use safetensors::{Dtype, SafeTensors};

use crate::{
    config::{Config, Optimizer, Schedule, Train},
    data::Example,
    engine::{Engine, Float, Plain, Tensors},
    graph::Graph,
    numerics::{Format, Values},
};

const SHAPES: [&str; 5] = ["microgpt", "layernorm", "odd-sizes", "gpt2", "encoder"];
const OPTIMIZERS: [&str; 6] = ["decay", "momentum", "adam", "mean", "clipped-momentum", "clipped-adam"];
const TOLERANCE: f64 = 1e-9;

/// One file of PyTorch's results: a config, with its inputs and its weights before and after training.
struct Reference {
    config: Config,
    tensors: Tensors,
}

impl Reference {
    fn read(name: &str) -> Self {
        let path = format!("{}/tests/oracle/vectors/{name}.safetensors", env!("CARGO_MANIFEST_DIR"));
        let bytes = std::fs::read(path).unwrap();
        let metadata = SafeTensors::read_metadata(&bytes).unwrap().1.metadata().clone().unwrap();
        let train = match metadata.get("train") {
            Some(train) => serde_json::from_str(train).unwrap(),
            None => Train {
                learning_rate: Some(metadata["learning_rate"].parse().unwrap()),
                schedule: Schedule::Constant,
                ..Train::default()
            },
        };
        let config =
            Config { model: serde_json::from_str(&metadata["model"]).unwrap(), train, ..Config::default() };
        let tensors = SafeTensors::deserialize(&bytes).unwrap().tensors().into_iter().map(|(name, view)| {
            let values = view.data().as_chunks().0.iter().map(|&word| match view.dtype() {
                Dtype::I64 => i64::from_le_bytes(word) as f64,
                _ => f64::from_le_bytes(word),
            });
            (name, values.collect())
        });
        Self { config, tensors: tensors.collect() }
    }

    /// The tensors whose names start with `prefix`, without that prefix.
    fn under(&self, prefix: &str) -> Tensors {
        let stripped =
            |(name, values): (&String, &Values)| Some((name.strip_prefix(prefix)?.into(), values.clone()));
        let tensors: Tensors = self.tensors.iter().filter_map(stripped).collect();
        assert!(!tensors.is_empty(), "no tensor starts with {prefix}");
        tensors
    }

    fn batches(&self) -> Vec<Vec<Example>> {
        let [tokens, targets] = ["tokens", "targets"].map(|name| self.tensors[name].to_vec());
        let length = self.config.model.context - 1;
        let examples = tokens.chunks(length).zip(targets.chunks(length)).map(|(tokens, targets)| Example {
            tokens: tokens.iter().map(|&token| token as u32).collect(),
            targets: targets.iter().map(|&target| (target >= 0.0).then_some(target as u32)).collect(),
            ..Example::default()
        });
        examples.collect::<Vec<_>>().chunks(self.config.train.batch).map(<[_]>::to_vec).collect()
    }

    fn start<E: Engine>(&self, new: fn(&Graph, &Train) -> E) -> E {
        let mut engine = new(&Graph::new(&self.config).unwrap(), &self.config.train);
        engine.load(&self.under("before.")).unwrap();
        engine
    }
}

fn assert_close(what: &str, actual: &[f64], expected: &Values, tolerance: f64) {
    assert_eq!(actual.len(), expected.len(), "{what}");
    for (index, (actual, expected)) in actual.iter().zip(expected.iter()).enumerate() {
        assert!((actual - expected).abs() <= tolerance, "{what}[{index}] is {actual}, not {expected}");
    }
}

#[test]
fn float_logits_equal_pytorchs() {
    for name in SHAPES {
        let reference = Reference::read(name);
        let logits = reference.start(Float::new).logits(&reference.batches()[0][0].tokens).unwrap();
        assert_close(name, &logits, &reference.tensors["logits"], TOLERANCE);
    }
}

#[test]
fn float_gradients_equal_pytorchs() {
    for name in SHAPES {
        let mut reference = Reference::read(name);
        // After one step, the momentum is the gradient.
        reference.config.train.optimizer = Optimizer::Momentum;
        let mut engine = reference.start(Float::new);
        engine.step(0, &reference.batches()[0]).unwrap();
        let state = engine.read().unwrap();
        for (weight, gradient) in reference.under("gradient.") {
            let momentum = &state[&format!("optimizer.momentum.{weight}")];
            assert_close(&format!("{name}: {weight}"), &momentum.to_vec(), &gradient, TOLERANCE);
        }
    }
}

#[test]
fn float_training_equals_pytorchs_with_every_optimizer() {
    for name in SHAPES.into_iter().chain(OPTIMIZERS) {
        let reference = Reference::read(name);
        let mut engine = reference.start(Float::new);
        let losses = engine.steps(0, &reference.batches()).unwrap();
        assert_close(name, &losses, &reference.tensors["losses"], TOLERANCE);
        let weights = engine.read().unwrap();
        for (weight, expected) in reference.under("after.") {
            assert_close(&format!("{name}: {weight}"), &weights[&weight].to_vec(), &expected, TOLERANCE);
        }
    }
}

#[test]
fn golden_training_moves_the_weights_as_pytorch_does() {
    for name in SHAPES.into_iter().chain(OPTIMIZERS) {
        let mut reference = Reference::read(name);
        // These models have tiny gradients, whose squares need a finer format than the default.
        reference.config.numerics.variance = Format::q(12, 20).into();
        let mut engine = reference.start(Plain::new);
        let losses = engine.steps(0, &reference.batches()).unwrap();
        assert_close(name, &losses[..1], &reference.tensors["losses"].picked(0..1), 0.05);

        let before = reference.under("before.");
        let weights = engine.read().unwrap();
        let distance = |from: &Tensors| -> f64 {
            let after = reference.under("after.");
            let pairs = after.iter().flat_map(|(name, values)| values.iter().zip(from[name].iter()));
            pairs.map(|(after, from)| (after - from).powi(2)).sum::<f64>().sqrt()
        };
        let share = distance(&weights) / distance(&before);
        assert!(share < 0.15, "{name} is off by {share} of the way that it moved");
    }
}
