//! Made-up text with something to learn, in an alphabet of any size.

use std::{fs, path::Path};

use crate::dice::Dice;

const SYMBOLS: usize = 300_000;
/// The first of 42,720 ideographs in a row, which normalisation leaves alone.
const FIRST_SYMBOL: u32 = 0x2_0000;

/// Writes words, one a line. A symbol is one of a few that may follow the last, a copy of an earlier one, or
/// any, with the early ones in the alphabet far the commonest.
pub fn write_words(path: &Path, alphabet: usize) {
    let mut dice = Dice::new(alphabet as u64);
    let symbol = |index: usize| char::from_u32(FIRST_SYMBOL + index as u32).unwrap();
    let skewed = |dice: &mut Dice| (dice.between(1.0, alphabet as f64 + 1.0) as usize - 1).min(alphabet - 1);
    let followers: Vec<[usize; 3]> = (0..alphabet).map(|_| [(); 3].map(|()| skewed(&mut dice))).collect();

    let mut words: Vec<Vec<usize>> = Vec::from_iter(0..alphabet).chunks(6).map(Vec::from).collect();
    for _ in 0..SYMBOLS / 7 {
        let mut word = vec![skewed(&mut dice)];
        for length in 1..3 + dice.below(9) {
            word.push(match dice.below(10) {
                0..5 => dice.pick(&followers[word[length - 1]]),
                5..8 => word[length.saturating_sub(3)],
                _ => skewed(&mut dice),
            });
        }
        words.push(word);
    }
    let lines = words.iter().flat_map(|word| word.iter().copied().map(symbol).chain(['\n']));
    fs::write(path, lines.collect::<String>()).unwrap();
}
