//! Classifiers that go on learning in the field, from a stream that is unlike the data that they started on.

use std::{fs, path::Path};

use rayon::prelude::*;

use super::{
    BOUNDED_FORMAT, arithmetic, formats,
    series::{CHANNELS, series},
    variable,
};
use crate::program::DataFolder;

/// The accuracy may be so many points below float's.
const BOUND: f64 = 2.0;
/// Each accuracy is the mean over so many seeds.
const SEEDS: u64 = 3;
/// The steps before the stream, and again on it.
const STEPS: u64 = 500;

/// A CSV file's header, and its rows, whose last cell is a digit.
#[derive(Clone)]
struct Table {
    header: String,
    rows: Vec<Vec<i64>>,
}

impl Table {
    /// The training and the test table: those in the folder that PENDIGITS names, or else made-up ones.
    fn pair() -> [Self; 2] {
        let texts = match variable("PENDIGITS") {
            Some(folder) => ["train.csv", "test.csv"]
                .map(|name| fs::read_to_string(Path::new(&folder).join(name)).unwrap()),
            None => [series(7000, 0), series(3000, 1)],
        };
        texts.map(|text| {
            let mut lines = text.lines().filter(|line| !line.trim().is_empty());
            let header = lines.next().unwrap().into();
            let rows = lines.map(|line| line.split(',').map(|cell| cell.trim().parse().unwrap()).collect());
            Self { header, rows: rows.collect() }
        })
    }

    fn with_lower_half_of_classes(&self) -> Self {
        let mut table = self.clone();
        table.rows.retain(|row| row[row.len() - 1] < 5);
        table
    }

    fn with_readings_times(&self, factor: i64) -> Self {
        let mut table = self.clone();
        table
            .rows
            .iter_mut()
            .flat_map(|row| row.iter_mut().rev().skip(1))
            .for_each(|reading| *reading *= factor);
        table
    }

    fn write(&self, path: &Path) {
        let lines =
            self.rows.iter().map(|row| Vec::from_iter(row.iter().map(i64::to_string)).join(",") + "\n");
        fs::write(path, format!("{}\n{}", self.header, String::from_iter(lines))).unwrap();
    }
}

/// Trains the preset `sensor` on `first.csv`, then on `stream.csv` in the file's order. Gives the percentage of
/// `test.csv` that it gets right before the stream, and after it.
fn accuracies(folder: &DataFolder, format: Option<&str>, seed: u64) -> [f64; 2] {
    let (engine, numerics) = arithmetic(format);
    let runs = tempfile::tempdir().unwrap();
    let [first, second] = ["first", "second"].map(|name| runs.path().join(name).display().to_string());
    let settings = format!(
        "{numerics} data.channels={CHANNELS} data.classes=0,1,2,3,4,5,6,7,8,9 train.steps={STEPS} train.seed={seed}"
    );
    let train = ["train", "sensor", "--engine", engine];
    folder.json(&[&train[..], &["--data", "first.csv", "--out", &first]].concat(), &settings);
    folder.json(
        &[&train[..], &["--data", "stream.csv", "--from", &first, "--out", &second]].concat(),
        &format!("{settings} data.shuffle=false"),
    );
    [first, second].map(|model| {
        100.0 * folder.json(&["eval", &model, "--data", "test.csv"], "")["accuracy"].as_f64().unwrap()
    })
}

fn check(scenario: &str, first: &Table, stream: &Table, test: &Table) {
    let folder = DataFolder::new();
    for (name, table) in [("first.csv", first), ("stream.csv", stream), ("test.csv", test)] {
        table.write(&folder.path().join(name));
    }
    let mean_accuracy = |format: Option<&str>| {
        let runs: Vec<_> = (0..SEEDS).into_par_iter().map(|seed| accuracies(&folder, format, seed)).collect();
        let [before, after] =
            [0, 1].map(|stage| runs.iter().map(|run| run[stage]).sum::<f64>() / SEEDS as f64);
        println!(
            "{scenario}, {}: from {before:.1}% to {after:.1}%; by seed {runs:.1?}",
            format.unwrap_or("float")
        );
        [before, after]
    };
    let [float_before, float] = mean_accuracy(None);
    let accuracies =
        Vec::from_iter(formats().into_iter().map(|format| (mean_accuracy(Some(&format))[1], format)));
    assert!(float > float_before + BOUND, "the stream taught float nothing, so the comparison shows nothing");
    for (accuracy, format) in accuracies {
        assert!(format != BOUNDED_FORMAT || accuracy >= float - BOUND, "{accuracy} against {float}");
    }
}

#[test]
#[ignore = "takes about a CPU-minute: make check-formats"]
fn a_classifier_that_knows_half_of_its_classes_learns_the_rest() {
    let [train, test] = Table::pair();
    check("New classes", &train.with_lower_half_of_classes(), &train, &test);
}

/// The checkpoint keeps the mean and the deviation of the first data, so the model's inputs grow too.
#[test]
#[ignore = "takes about a CPU-minute: make check-formats"]
fn a_classifier_learns_readings_that_have_grown_a_hundredfold() {
    let [train, test] = Table::pair();
    check("Grown readings", &train, &train.with_readings_times(100), &test.with_readings_times(100));
}
