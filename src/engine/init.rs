//! The initial weights. A config must give the same bits in every release, so the algorithm is written out here.

use std::ops::Range;

use super::Tensors;
use crate::{
    config::{Config, Train},
    graph::{Init, Parameter},
    numerics::{Values, random::Random},
};

/// The sum of so many uniform numbers from 0 to 1 has a variance of 1.
const UNIFORM_TERMS: u64 = 12;

/// The parameters before the first step.
pub fn initial_tensors(config: &Config) -> Tensors {
    config.parameters().iter().map(|each| (each.name.clone(), initial_values(each, &config.train))).collect()
}

/// The initial values of one parameter. They depend only on the seed, and on the parameter's name and size.
pub fn initial_values(parameter: &Parameter, train: &Train) -> Values {
    Initializer::new(parameter, train).values(0..parameter.len()).collect()
}

/// [`initial_values`] rounded to f32, and drawn anew for each use so that they take no memory.
pub fn deferred_initial_values(parameter: &Parameter, train: &Train) -> Values {
    let initializer = Initializer::new(parameter, train);
    Values::deferred(parameter.len(), move |range| {
        initializer.values(range).map(|value| value as f32).collect()
    })
}

/// Draws the initial values of one parameter.
struct Initializer {
    random: Random,
    init: Init,
    deviation: f64,
}

impl Initializer {
    fn new(parameter: &Parameter, train: &Train) -> Self {
        let keys = Vec::from_iter([train.seed].into_iter().chain(parameter.name.bytes().map(u64::from)));
        Self { random: Random::keyed(&keys), init: parameter.init, deviation: train.init_deviation }
    }

    fn values(&self, indices: Range<usize>) -> impl Iterator<Item = f64> {
        let draws_for_a_value = if self.init == Init::Normal { UNIFORM_TERMS } else { 1 };
        let mut random = self.random.after(indices.start as u64 * draws_for_a_value);
        indices.map(move |_| match self.init {
            Init::Normal => self.deviation * nearly_normal(&mut random),
            Init::Uniform(bound) => bound * (2.0 * random.fraction() - 1.0),
            Init::Ones => 1.0,
            Init::Zeros => 0.0,
        })
    }
}

/// An approximately normal number. The usual methods need a logarithm or a cosine, whose last bits differ between
/// computers.
fn nearly_normal(random: &mut Random) -> f64 {
    (0..UNIFORM_TERMS).map(|_| random.fraction()).sum::<f64>() - UNIFORM_TERMS as f64 / 2.0
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_range_of_deferred_values_is_that_of_the_whole() {
        for init in [Init::Normal, Init::Uniform(0.5)] {
            let parameter = Parameter::new("a.weight", &[5, 7], init);
            let whole = initial_values(&parameter, &Train::default());
            assert_eq!(deferred_initial_values(&parameter, &Train::default()).read(9..30), whole.read(9..30));
        }
    }

    #[test]
    fn first_weights_have_the_moments_of_a_normal_distribution() {
        let mut random = Random::keyed(&[1]);
        let values = Vec::from_iter((0..100_000).map(|_| nearly_normal(&mut random)));
        for (power, expected, tolerance) in [(1, 0.0, 0.01), (2, 1.0, 0.02), (3, 0.0, 0.05), (4, 3.0, 0.2)] {
            let moment = values.iter().map(|value| value.powi(power)).sum::<f64>() / values.len() as f64;
            assert!((moment - expected).abs() < tolerance, "moment {power} is {moment}");
        }
    }
}
