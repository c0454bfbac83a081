//! Finds the held-out lines and windows that the training text also has, by their hashes.
//!
//! A window is one example's part of a running text.

use std::collections::HashSet;

use crate::numerics::random::mix;

/// A window counts as trained on if the training text has its first this many bytes. Shorter phrases recur in any
/// text. It is also the count of bits in a hash, which [`repeated_windows`] relies on.
const PASSAGE_BYTES: usize = u64::BITS as usize;

/// For each held-out line, whether it is also a training line.
pub(super) fn repeated_lines<'a>(
    heldout: impl Iterator<Item = &'a str>,
    training: impl Iterator<Item = &'a str>,
) -> Vec<bool> {
    let hash_of = |line: &str| line.chars().fold(0, |hash: u64, symbol| mix(hash ^ u64::from(symbol)));
    found_among(&Vec::from_iter(heldout.map(hash_of)), training.map(hash_of))
}

/// For each held-out window, whether the training text has it too. A window is given as the text from its start on.
pub(super) fn repeated_windows<'a>(heldout: impl Iterator<Item = &'a str>, training: &str) -> Vec<bool> {
    let byte_hashes: [u64; 256] = std::array::from_fn(|byte| mix(byte as u64));
    // A rolling hash. Each byte shifts the earlier bytes by one bit, so only the last `PASSAGE_BYTES` count.
    let roll = |hash: u64, byte: u8| (hash << 1).wrapping_add(byte_hashes[usize::from(byte)]);
    let mut window_hash = 0;
    let wanted = heldout.map(|text| {
        // A window with too few bytes left after it takes the hash, and so the answer, of the window before it.
        if text.len() >= PASSAGE_BYTES {
            window_hash = text.bytes().take(PASSAGE_BYTES).fold(0, roll);
        }
        window_hash
    });
    let mut passage_hash = 0;
    let passages = training.bytes().map(|byte| {
        passage_hash = roll(passage_hash, byte);
        passage_hash
    });
    found_among(&Vec::from_iter(wanted), passages)
}

/// Whether each of the `wanted` hashes is among the `candidates`, of which there may be hundreds of millions.
fn found_among(wanted: &[u64], candidates: impl Iterator<Item = u64>) -> Vec<bool> {
    let filter = BitFilter::new(wanted);
    let mut missing: HashSet<u64> = wanted.iter().copied().collect();
    for hash in candidates.filter(|&hash| filter.may_hold(hash)) {
        missing.remove(&hash);
    }
    wanted.iter().map(|hash| !missing.contains(hash)).collect()
}

/// A Bloom filter with one bit for each hash. It rules out most candidates far faster than a `HashSet` does.
struct BitFilter {
    words: Vec<u64>,
    /// A hash's top this many bits are the number of its bit in the filter.
    index_bits: u32,
}

impl BitFilter {
    /// With this many bits for each hash, about one absent hash in this many passes the filter.
    const BITS_PER_HASH: usize = 32;
    const WORD_BITS: usize = u64::BITS as usize;

    fn new(hashes: &[u64]) -> Self {
        let bits = (Self::BITS_PER_HASH * hashes.len()).next_power_of_two().max(Self::WORD_BITS);
        let mut filter = Self { words: vec![0; bits / Self::WORD_BITS], index_bits: bits.ilog2() };
        for &hash in hashes {
            let (word, mask) = filter.bit_of(hash);
            filter.words[word] |= mask;
        }
        filter
    }

    fn may_hold(&self, hash: u64) -> bool {
        let (word, mask) = self.bit_of(hash);
        self.words[word] & mask != 0
    }

    /// The word that holds a hash's bit, and the mask of that bit.
    fn bit_of(&self, hash: u64) -> (usize, u64) {
        let index = (hash >> (u64::BITS - self.index_bits)) as usize;
        (index / Self::WORD_BITS, 1 << (index % Self::WORD_BITS))
    }
}
