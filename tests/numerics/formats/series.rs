//! Made-up sensor readings with a class each, as CSV rows.

use crate::dice::Dice;

pub const CHANNELS: usize = 2;
pub const POSITIONS: usize = 8;
const CLASSES: usize = 10;

/// A header and `count` rows, whose class is last. Each class has a path of its own, and a row is that path with
/// enough noise that some rows are misjudged. Only the noise and the order follow from `seed`.
pub fn series(count: usize, seed: u64) -> String {
    const COLUMNS: usize = CHANNELS * POSITIONS;
    let mut dice = Dice::new(0);
    let paths = [(); CLASSES].map(|()| [(); COLUMNS].map(|()| dice.below(60)));
    let mut dice = Dice::new(1 + seed);
    let mut text: String = (0..COLUMNS).map(|column| format!("c{column},")).collect();
    text += "class\n";
    for _ in 0..count {
        let class = dice.below(CLASSES);
        text.extend(paths[class].map(|reading| format!("{},", reading + dice.below(40) + dice.below(40))));
        text += &format!("{class}\n");
    }
    text
}
