//! The first weights. They are part of the promised bits, so the algorithm is spelt out here.

use rand_chacha::{
    ChaCha8Rng,
    rand_core::{Rng, SeedableRng},
};
use sha2::{Digest, Sha256};

use super::Tensors;
use crate::{
    config::Train,
    graph::{Graph, Init, Role},
};

/// The parameters before the first step. Each depends only on the seed, its name and its size.
pub fn initial_tensors(graph: &Graph, train: &Train) -> Tensors {
    let parameters = graph.tensors.iter().filter_map(|tensor| {
        let Role::Parameter(init) = tensor.role else { return None };
        let seed = Sha256::new().chain_update(train.seed.to_le_bytes()).chain_update(&tensor.name).finalize();
        let mut random = ChaCha8Rng::from_seed(seed.into());
        let value = |_| match init {
            Init::Normal => train.init_deviation * nearly_normal(&mut random),
            Init::Ones => 1.0,
            Init::Zeros => 0.0,
        };
        Some((tensor.name.clone(), (0..tensor.len()).map(value).collect()))
    });
    parameters.collect()
}

/// The sum of twelve uniform numbers, less six: unlike a logarithm or a cosine, exact on every machine.
fn nearly_normal(random: &mut ChaCha8Rng) -> f64 {
    (0..12).map(|_| f64::from(random.next_u32())).sum::<f64>() / 2f64.powi(32) - 6.0
}
