//! The held-out loss of each format against float's, over whole runs of random configs.

use std::{fs, ops::Range};

use rayon::prelude::*;

use super::{
    BOUNDED_FORMAT, arithmetic,
    draw::{Kind, Run, SERIES_FILE},
    formats,
    series::series,
    variable,
};
use crate::{
    cases::LONG_STEPS,
    dice::Dice,
    program::{DataFolder, loss},
};

/// [`SHARE_NEAR`] of the runs must be within so many nats of float, and all of them within [`FAR`].
const NEAR: f64 = 0.03;
const SHARE_NEAR: f64 = 0.98;
const FAR: f64 = 0.1;
/// One case in so many is a long run. Those cases have even numbers, and so are on text and on arithmetic by turns.
const CASES_FOR_A_LONG_RUN: u64 = 10;
const KINDS_BY_TURNS: [Kind; 4] = [Kind::Text, Kind::Lora, Kind::Arithmetic, Kind::Classifier];

struct Comparison {
    kind: Kind,
    steps: u64,
    /// How many nats each format ended above float.
    costs: Vec<f64>,
}

/// Draws runs until one learns in float, and then trains that one in each of `formats`.
fn compare(case: u64, is_long: bool, folder: &DataFolder, formats: &[String]) -> Comparison {
    let kind = KINDS_BY_TURNS[case as usize % KINDS_BY_TURNS.len()];
    let base_folder = format!("base-{case}");
    let mut dice = Dice::new(case);
    loop {
        let Run { settings, learning_rate, base, steps } = Run::draw(&mut dice, folder, kind, is_long);
        if let Some(base) = &base {
            folder.json(&["train", "microgpt", "--engine", "float", "--out", &base_folder], base);
        }
        let train = |format: Option<&str>, rate: f64| {
            let (engine, numerics) = arithmetic(format);
            let out = tempfile::tempdir().unwrap();
            let mut command =
                vec!["train", "microgpt", "--engine", engine, "--out", out.path().to_str().unwrap()];
            command.extend(base.iter().flat_map(|_| ["--from", &base_folder]));
            folder.json(&command, &format!("{settings} {numerics} train.learning_rate={rate}"))
        };
        let float = train(None, learning_rate);
        if float["verdict"] != "learnt" {
            continue;
        }
        let float = loss(&float);
        let costs =
            Vec::from_iter(formats.iter().map(|format| loss(&train(Some(format), learning_rate)) - float));

        let mut line = format!("{case}: {kind:?}, float {float:.4}");
        for (format, cost) in formats.iter().zip(&costs) {
            line += &format!(", {format} {cost:+.4}");
            if format == BOUNDED_FORMAT && cost.abs() > NEAR {
                // This tells a fault of the format from a run that any small change would move as far.
                let moved = loss(&train(None, 1.01 * learning_rate)) - float;
                line += &format!(" (a rate 1% higher moves float by {moved:+.4})");
            }
        }
        println!("{line}, for {settings} train.learning_rate={learning_rate}");
        return Comparison { kind, steps, costs };
    }
}

/// The figures of one format, whose costs these are.
fn figures(mut costs: Vec<f64>) -> String {
    costs.sort_by(f64::total_cmp);
    let [best, median, worst] = [0, costs.len() / 2, costs.len() - 1].map(|place| costs[place]);
    let [near, far] = [NEAR, FAR].map(|bound| count_within(&costs, bound));
    format!(
        "of {}, {near} at most {NEAR} above float and {far} at most {FAR}; median {median:+.4}, worst {worst:+.4}, \
         best {best:+.4}",
        costs.len()
    )
}

fn count_within(costs: &[f64], bound: f64) -> usize {
    costs.iter().filter(|&&cost| cost <= bound).count()
}

fn check(cases: Range<u64>, has_long_runs: bool, formats: &[String]) {
    let folder = DataFolder::new();
    fs::write(folder.path().join(SERIES_FILE), series(10_000, 0)).unwrap();
    let compare = |case: u64| {
        compare(case, has_long_runs && case.is_multiple_of(CASES_FOR_A_LONG_RUN), &folder, formats)
    };
    let comparisons: Vec<_> = cases.par_bridge().map(compare).collect();
    let costs_of = |index: usize, is_chosen: &dyn Fn(&Comparison) -> bool| {
        Vec::from_iter(comparisons.iter().filter(|each| is_chosen(each)).map(|each| each.costs[index]))
    };
    for (index, format) in formats.iter().enumerate() {
        let kinds =
            KINDS_BY_TURNS.map(|kind| (format!("{kind:?}"), costs_of(index, &|each| each.kind == kind)));
        let long = ("long runs".into(), costs_of(index, &|each| each.steps >= LONG_STEPS));
        let all = ("all".into(), costs_of(index, &|_| true));
        for (group, costs) in kinds.into_iter().chain([long, all]).filter(|(_, costs)| !costs.is_empty()) {
            println!("{format}, {group}: {}", figures(costs));
        }
    }
    if let Some(index) = formats.iter().position(|format| format == BOUNDED_FORMAT) {
        let costs = costs_of(index, &|_| true);
        assert!(count_within(&costs, NEAR) >= (SHARE_NEAR * costs.len() as f64).round() as usize);
        assert_eq!(count_within(&costs, FAR), costs.len());
    }
}

#[test]
fn a_drawn_config_of_each_kind_learns_as_float_does() {
    check(0..KINDS_BY_TURNS.len() as u64, false, &[BOUNDED_FORMAT.into()]);
}

#[test]
#[ignore = "takes about a quarter of a CPU-hour: make check-formats"]
fn many_drawn_configs_learn_as_float_does() {
    let cases = variable("CASES").unwrap_or("0..200".into());
    let (first, end) = cases.split_once("..").expect("CASES is a range, such as 0..200");
    check(first.parse().unwrap()..end.parse().unwrap(), true, &formats());
}
