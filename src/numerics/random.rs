//! The SplitMix64 random number generator. It is written out here, so that no update of a dependency can change the
//! results of a run.

/// A sequence of random numbers that depends only on the keys that it was made with.
#[derive(Clone, Debug)]
pub struct Random {
    state: u64,
}

/// SplitMix64's step: 2^64 divided by the golden ratio.
const INCREMENT: u64 = 0x9e37_79b9_7f4a_7c15;

/// SplitMix64's output function. It is one-to-one, and each bit of `word` affects every bit of the result.
pub fn mix(word: u64) -> u64 {
    let mut word = word.wrapping_add(INCREMENT);
    word = (word ^ (word >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    word = (word ^ (word >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    word ^ (word >> 31)
}

impl Random {
    pub fn keyed(keys: &[u64]) -> Self {
        Self { state: keys.iter().fold(0, |state, key| mix(state ^ key)) }
    }

    /// The sequence without its next `draws` numbers.
    pub fn after(&self, draws: u64) -> Self {
        Self { state: self.state.wrapping_add(INCREMENT.wrapping_mul(draws)) }
    }

    pub fn word(&mut self) -> u64 {
        let word = mix(self.state);
        self.state = self.state.wrapping_add(INCREMENT);
        word
    }

    /// A uniform integer from 0 up to, but not including, `bound`.
    pub fn below(&mut self, bound: usize) -> usize {
        ((u128::from(self.word()) * bound as u128) >> 64) as usize
    }

    #[cfg(test)]
    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    /// A uniform real number from 0 up to, but not including, 1.
    pub fn fraction(&mut self) -> f64 {
        (self.word() >> (64 - f64::MANTISSA_DIGITS)) as f64 / (1u64 << f64::MANTISSA_DIGITS) as f64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stream_is_splitmix64() {
        let mut random = Random::keyed(&[]);
        assert_eq!([random.word(), random.word()], [0xe220_a839_7b1d_cdaf, 0x6e78_9e6a_a1b9_65f4]);
    }
}
