//! A shuffle that is computed and not stored, so that any step's examples are found without those before them.

use crate::numerics::random::mix;

/// The rounds of the Feistel network. Another count would give another training order, and so other weights.
const ROUNDS: u64 = 6;

/// Where `index` goes in the permutation of `0..count` that `key` chooses.
///
/// A Feistel network permutes the numbers below the next power of four. It is applied again until its result is below
/// `count`, which takes fewer than four tries on average.
pub fn permute(index: usize, count: usize, key: u64) -> usize {
    let half_bits = count.next_power_of_two().ilog2().div_ceil(2);
    let half_mask = (1 << half_bits) - 1;
    let mut place = index as u64;
    loop {
        let mut high = place >> half_bits;
        let mut low = place & half_mask;
        for round in 0..ROUNDS {
            (high, low) = (low, high ^ (mix(key ^ (round << 32) ^ low) & half_mask));
        }
        place = (high << half_bits) | low;
        if place < count as u64 {
            return place as usize;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_index_comes_once() {
        for count in [1, 2, 3, 16, 17, 1000] {
            let mut places: Vec<usize> = (0..count).map(|index| permute(index, count, 7)).collect();
            places.sort_unstable();
            assert!(places.into_iter().eq(0..count));
        }
    }

    #[test]
    fn neighbours_land_as_far_apart_as_chance_has_it() {
        let count = 3000;
        let distance = |index| permute(index, count, 1).abs_diff(permute(index + 1, count, 1));
        let mean = (0..count - 1).map(distance).sum::<usize>() / (count - 1);
        assert!(mean.abs_diff(count / 3) < 50, "{mean}");
    }
}
