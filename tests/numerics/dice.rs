//! Seeded random choices.

use proptest::{
    prelude::Rng,
    test_runner::{RngAlgorithm, TestRng},
};

pub struct Dice(TestRng);

impl Dice {
    pub fn new(seed: u64) -> Self {
        Self(TestRng::from_seed(RngAlgorithm::ChaCha, &seed.to_le_bytes().repeat(4)))
    }

    pub fn below(&mut self, count: usize) -> usize {
        (self.0.next_u64() % count as u64) as usize
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    pub fn flag(&mut self) -> bool {
        self.below(2) == 1
    }

    /// Each octave is as likely as any other.
    pub fn between(&mut self, low: f64, high: f64) -> f64 {
        low * libm::pow(high / low, f64::from(self.0.next_u32()) / f64::from(u32::MAX))
    }
}
