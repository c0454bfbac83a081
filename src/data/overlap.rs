//! Finds the held-out examples that are also trained on.

use std::collections::HashSet;

use crate::numerics::random::mix;

/// A window counts as trained on if this many bytes from its start are. Shorter phrases recur in any text.
const PASSAGE_BYTES: usize = u64::BITS as usize;

/// For each held-out line, whether a training line starts with the same `context` characters.
pub(super) fn repeated_lines<'a>(
    heldout: impl Iterator<Item = &'a str>,
    training: impl Iterator<Item = &'a str>,
    context: usize,
) -> Vec<bool> {
    let fingerprint =
        |line: &str| line.chars().take(context).fold(0, |hash: u64, symbol| mix(hash ^ u64::from(symbol)));
    found_among(&Vec::from_iter(heldout.map(fingerprint)), training.map(fingerprint))
}

/// For each held-out window, given as the text from its start on, whether the training text has it too.
pub(super) fn repeated_windows<'a>(heldout: impl Iterator<Item = &'a str>, training: &str) -> Vec<bool> {
    let words: [u64; 256] = std::array::from_fn(|byte| mix(byte as u64));
    // Each byte shifts the earlier ones by a bit, so the hash is of the last `PASSAGE_BYTES` alone.
    let roll = |hash: u64, byte: u8| (hash << 1).wrapping_add(words[usize::from(byte)]);
    let (mut last, mut hash) = (0, 0);
    let wanted = heldout.map(|text| {
        // A window too near the end of the text shares the verdict of the one before it.
        if text.len() >= PASSAGE_BYTES {
            last = text.bytes().take(PASSAGE_BYTES).fold(0, roll);
        }
        last
    });
    let passages = training.bytes().map(|byte| {
        hash = roll(hash, byte);
        hash
    });
    found_among(&Vec::from_iter(wanted), passages)
}

/// Whether each of the `wanted` hashes is among the `candidates`, of which there may be hundreds of millions.
fn found_among(wanted: &[u64], candidates: impl Iterator<Item = u64>) -> Vec<bool> {
    // A bit for each wanted hash spares most candidates the set, which is far slower.
    let bits = (32 * wanted.len()).next_power_of_two().max(64).ilog2();
    let place = |hash: u64| ((hash >> (64 - bits)) as usize / 64, 1u64 << ((hash >> (64 - bits)) % 64));
    let mut filter = vec![0; (1 << bits) / 64];
    wanted.iter().map(|&hash| place(hash)).for_each(|(word, bit)| filter[word] |= bit);
    let mut missing: HashSet<u64> = wanted.iter().copied().collect();
    for hash in candidates {
        let (word, bit) = place(hash);
        if filter[word] & bit != 0 {
            missing.remove(&hash);
        }
    }
    wanted.iter().map(|hash| !missing.contains(hash)).collect()
}
