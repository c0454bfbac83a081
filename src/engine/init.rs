//! The initial weights. A config must give the same bits in every release, so the algorithm is written out here.

use super::Tensors;
use crate::{
    config::{Config, Train},
    graph::{Init, Parameter},
    numerics::{Values, random::Random},
};

/// The parameters before the first step.
pub fn initial_tensors(config: &Config) -> Tensors {
    config.parameters().iter().map(|each| (each.name.clone(), initial_values(each, &config.train))).collect()
}

/// The initial values of one parameter. They depend only on the seed, and on the parameter's name and size.
pub fn initial_values(parameter: &Parameter, train: &Train) -> Values {
    let keys = Vec::from_iter([train.seed].into_iter().chain(parameter.name.bytes().map(u64::from)));
    let mut random = Random::keyed(&keys);
    let value = |_| match parameter.init {
        Init::Normal => train.init_deviation * nearly_normal(&mut random),
        Init::Uniform(bound) => bound * (2.0 * random.fraction() - 1.0),
        Init::Ones => 1.0,
        Init::Zeros => 0.0,
    };
    (0..parameter.len()).map(value).collect()
}

/// An approximately normal number: the sum of twelve uniform numbers has variance 1 and mean 6. The usual methods
/// need a logarithm or a cosine, whose last bits differ between computers.
fn nearly_normal(random: &mut Random) -> f64 {
    (0..12).map(|_| random.fraction()).sum::<f64>() - 6.0
}

#[cfg(test)]
mod tests {
    use super::*;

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
