//! Made-up tasks with one right answer for each line. A model grows very sure of them, so its tensors grow large.

use std::{fs, path::Path};

use crate::dice::Dice;

const LINES: usize = 5000;
pub const TASKS: [&str; 6] = ["sums", "differences", "products", "reversed", "sorted", "dates"];

/// Writes each of [`TASKS`] into `folder`, as a text file of its name.
pub fn write_tasks(folder: &Path) {
    for (seed, task) in (0..).zip(TASKS) {
        let mut dice = Dice::new(seed);
        let text: String = (0..LINES).map(|_| line(task, &mut dice) + "\n").collect();
        fs::write(folder.join(format!("{task}.txt")), text).unwrap();
    }
}

fn line(task: &str, dice: &mut Dice) -> String {
    let first = dice.below(100);
    let second = dice.below(100);
    let mut symbols: Vec<char> =
        (0..3 + dice.below(4)).map(|_| (b'a' + dice.below(8) as u8).into()).collect();
    let word = String::from_iter(&symbols);
    match task {
        "sums" => format!("{first}+{second}={}", first + second),
        "differences" => format!("{}-{}={}", first.max(second), first.min(second), first.abs_diff(second)),
        "products" => format!("{first}*{}={}", second % 20, first * (second % 20)),
        "reversed" => format!("{word}>{}", String::from_iter(symbols.iter().rev())),
        "sorted" => {
            symbols.sort_unstable();
            format!("{word}>{}", String::from_iter(symbols))
        }
        "dates" => format!("{}-{:02}-{:02}", 1930 + first, 1 + second % 12, 1 + dice.below(28)),
        _ => unreachable!("there is no task {task}"),
    }
}
