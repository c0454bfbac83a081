//! One example for a model of the user's own, and the checks that it has what that model declared.

use anyhow::Result;

use crate::{
    data::{Example, Readings, Standardizer},
    error::refuse,
    graph::{ExampleForm, Graph, Span},
};

/// What a [`Network`](super::Network) reads, and what it should predict.
///
/// Readings and numbers are used as they are given, so scale them to a deviation near 1 first. They keep at most 16
/// fraction bits.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct NetworkExample {
    tokens: Vec<u32>,
    readings: Vec<f64>,
    targets: Vec<Option<u32>>,
    number: Option<f64>,
}

impl NetworkExample {
    /// For a model with a [`token_input`](crate::graph::Builder::token_input).
    pub fn of_tokens(tokens: &[u32]) -> Self {
        Self { tokens: tokens.into(), ..Self::default() }
    }

    /// For a model with a [`reading_input`](crate::graph::Builder::reading_input): all channels of the first position,
    /// then those of the next.
    pub fn of_readings(readings: &[f64]) -> Self {
        Self { readings: readings.into(), ..Self::default() }
    }

    /// For a [`target_input`](crate::graph::Builder::target_input) of one target.
    pub fn with_class(self, class: u32) -> Self {
        self.with_targets(&[Some(class)])
    }

    /// For a [`target_input`](crate::graph::Builder::target_input) of a target at each position. A position with `None`
    /// is not scored.
    pub fn with_targets(self, targets: &[Option<u32>]) -> Self {
        Self { targets: targets.into(), ..self }
    }

    /// For a [`number_input`](crate::graph::Builder::number_input).
    pub fn with_number(self, number: f64) -> Self {
        Self { number: Some(number), ..self }
    }

    /// The example without its targets, as the engines take it.
    pub(super) fn unscored(&self, graph: &Graph) -> Result<Example> {
        let ExampleForm { tokens, channels, .. } = graph.example_form;
        let mut example = Example::unscored(&self.tokens);
        if let Some(channels) = channels {
            if self.readings.is_empty() || !self.readings.len().is_multiple_of(channels) {
                refuse!(
                    "an example has {} readings: give `of_readings` {channels} for each position",
                    self.readings.len()
                );
            }
            let values = self.readings.iter().copied().map(standardized).collect::<Result<_>>()?;
            example.readings = Readings { channels, values };
        }
        let vocabulary = tokens.map_or(0, |tokens| tokens.count);
        if let Some(token) = self.tokens.iter().find(|&&token| token as usize >= vocabulary) {
            refuse!(
                "an example has the token {token}, and the model's `token_input` has {vocabulary} tokens"
            );
        }
        let context = graph.positions.end;
        if !(1..=context).contains(&example.length()) {
            refuse!("an example has {} positions, and the model reads from 1 to {context}", example.length());
        }
        Ok(example)
    }

    fn scored(&self, graph: &Graph) -> Result<Example> {
        let ExampleForm { targets, has_number, .. } = graph.example_form;
        let example = self.unscored(graph)?;
        if self.number.is_some() != has_number {
            refuse!("an example needs `with_number` if the model has a `number_input`, and only then");
        }
        let needed =
            targets.map_or(0, |targets| if targets.rows == Span::ONE { 1 } else { example.length() });
        if self.targets.len() != needed {
            refuse!("an example has {} targets, and the model needs {needed}", self.targets.len());
        }
        let classes = targets.map_or(0, |targets| targets.count);
        if let Some(target) = self.targets.iter().flatten().find(|&&target| target as usize >= classes) {
            refuse!(
                "an example has the target {target}, and the model's `target_input` has {classes} classes"
            );
        }
        Ok(Example {
            targets: self.targets.clone(),
            number: self.number.map(standardized).transpose()?,
            ..example
        })
    }
}

/// The examples as the engines take them. At least one must have a target.
pub(super) fn scored(graph: &Graph, examples: &[NetworkExample]) -> Result<Vec<Example>> {
    let examples: Vec<_> = examples.iter().map(|example| example.scored(graph)).collect::<Result<_>>()?;
    if examples.iter().all(|example| example.target_count() == 0) {
        refuse!("none of the {} examples has a target, so there is no loss", examples.len());
    }
    Ok(examples)
}

/// The examples of one step.
pub(super) fn batch(graph: &Graph, examples: &[NetworkExample]) -> Result<Vec<Example>> {
    if examples.len() != graph.training.batch {
        refuse!("a step has {} examples, and train.batch is {}", examples.len(), graph.training.batch);
    }
    scored(graph, examples)
}

/// A real number in the fixed point of an [`Example`].
fn standardized(number: f64) -> Result<i32> {
    let limit = Standardizer::real(i32::MAX).round();
    if number.is_nan() || number.abs() >= limit {
        refuse!(
            "an example has the number {number}, which is not between -{limit} and {limit}: scale the data"
        );
    }
    Ok((number / Standardizer::real(1)).round() as i32)
}

#[cfg(test)]
mod tests {
    use super::{super::Network, *};
    use crate::{
        config::Config,
        graph::{Init, Parameter, Pooling, ops},
        train::EngineKind,
    };

    /// A linear model of the mean of two channels, which predicts a number.
    fn regression() -> Network {
        let config = Config::load("microgpt", &["train.learning_rate=0.1", "train.steps=200"]).unwrap();
        let network = Network::new(&config, 3, |mut graph| {
            let readings = graph.reading_input("readings", 2)?;
            let number = graph.number_input("number")?;
            let weight = graph.parameter(Parameter::new("weight", &[1, 2], Init::Zeros))?;
            let mean = ops::pool(&mut graph, "mean", readings, Pooling::Mean)?;
            let prediction = ops::Linear::new(weight, None).apply(&mut graph, "prediction", mean)?;
            graph.output("prediction", prediction)?;
            graph.finish(|graph| ops::squared_error(graph, prediction, number))
        });
        network.unwrap()
    }

    #[test]
    fn readings_and_numbers_keep_their_values_and_weights_load_back() {
        let example = |step: u32| {
            let [x, y] = [step % 3, step % 5].map(|whole| f64::from(whole) / 2.0 - 0.75);
            NetworkExample::of_readings(&[x, y]).with_number(x - 0.5 * y)
        };
        regression().check_gradients(&[example(0)]).unwrap();
        let mut trainer = regression().trainer(EngineKind::Golden).unwrap();
        (0..200).for_each(|step| assert!(trainer.step(&[example(step)]).is_ok()));
        let weights = trainer.weights().unwrap();
        assert!(
            (weights["weight"][0] - 1.0).abs() < 0.02 && (weights["weight"][1] + 0.5).abs() < 0.02,
            "{weights:?}"
        );
        let mut loaded = regression().with_weights(&weights).unwrap().trainer(EngineKind::Golden).unwrap();
        assert_eq!(loaded.logits(&example(1)).unwrap(), trainer.logits(&example(1)).unwrap());
    }

    #[test]
    fn an_example_of_another_form_is_refused() {
        let mut trainer = regression().trainer(EngineKind::Golden).unwrap();
        let readings = |values: &[f64]| NetworkExample::of_readings(values).with_number(0.0);
        for (batch, cause) in [
            (vec![], "train.batch is 1"),
            (vec![readings(&[0.0; 3])], "2 for each position"),
            (vec![readings(&[0.0; 8])], "from 1 to 3"),
            (vec![readings(&[0.0, f64::NAN])], "the number NaN"),
            (vec![NetworkExample::of_tokens(&[1])], "0 readings"),
            (vec![NetworkExample::of_readings(&[0.0; 2])], "needs `with_number`"),
            (vec![readings(&[0.0; 2]).with_class(0)], "1 targets, and the model needs 0"),
        ] {
            let message = trainer.step(&batch).unwrap_err().to_string();
            assert!(message.contains(cause), "{message}");
        }
    }
}
