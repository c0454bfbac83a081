//! Fixed point against float, over whole runs of random configs with `numerics.bits` alone.

use std::env;

use rayon::prelude::*;
use tapegrad::{Config, EngineKind, Summary, Verdict};

use crate::{
    cases::{Case, LONG_STEPS, Source, sources},
    dice::Dice,
};

/// Each width, with how many nats worse than float it may be, and the share of the runs that must be within
/// that. The other runs must warn.
const BOUNDS: [(u32, f64, f64); 4] = [(16, 0.03, 1.0), (12, 0.03, 1.0), (8, 0.06, 0.95), (6, 0.06, 0.85)];
/// Float learns steadily if rates that are 1% higher and lower each move its loss by less than this.
const STEADY: f64 = 0.01;

fn train(settings: &[String], more: &str, engine: EngineKind) -> Summary {
    let settings: Vec<_> = settings.iter().map(String::as_str).chain(more.split_whitespace()).collect();
    let summary = Config::load("microgpt", &settings).and_then(|config| tapegrad::train(&config, engine));
    summary.unwrap_or_else(|error| panic!("{}: {error:#}", settings.join(" ")))
}

/// Float's held-out loss, if it learns steadily.
fn steady_loss(case: &Case) -> Option<f64> {
    let loss_at = |rate: f64| {
        let summary = train(&case.settings, &format!("train.learning_rate={rate}"), EngineKind::Float);
        summary.heldout_loss.filter(|_| summary.verdict == Verdict::Learnt)
    };
    let loss = loss_at(case.learning_rate)?;
    // Two runs of a chaotic config can end close together by chance.
    let stays = |factor: f64| Some((loss_at(factor * case.learning_rate)? - loss).abs() < STEADY);
    (stays(1.01)? && stays(0.99)?).then_some(loss)
}

struct Comparison {
    case: Case,
    /// The configs that were drawn before it, on which float was not steady.
    passed_over: usize,
    /// For each of [`BOUNDS`], how much worse than float it was, and whether it warned.
    widths: [(f64, bool); BOUNDS.len()],
}

fn compare(seed: u64, sources: &[Source], multiply_adds: f64, is_long: bool) -> Comparison {
    let mut dice = Dice::new(seed);
    let cases = std::iter::repeat_with(|| Case::draw(&mut dice, sources, multiply_adds, is_long));
    let mut steady = cases.enumerate().filter_map(|(index, case)| Some((index, steady_loss(&case)?, case)));
    let (passed_over, float, case) = steady.next().unwrap();
    let rate = format!("train.learning_rate={}", case.learning_rate);
    let widths = BOUNDS.map(|(bits, ..)| {
        let summary = train(&case.settings, &format!("{rate} numerics.bits={bits}"), EngineKind::Golden);
        (summary.heldout_loss.unwrap() - float, !summary.warnings.is_empty())
    });
    let costs = widths.map(|(cost, has_warned)| format!("{cost:+.3}{}", if has_warned { "!" } else { "" }));
    println!("{seed}: float {float:.4}, then {} for {rate} {}", costs.join(" "), case.settings.join(" "));
    Comparison { case, passed_over, widths }
}

/// Prints the figures for each width, and gives the bounds that do not hold.
fn broken_bounds(comparisons: &[Comparison]) -> Vec<String> {
    let long = comparisons.iter().filter(|each| each.case.steps >= LONG_STEPS).count();
    let passed_over: usize = comparisons.iter().map(|each| each.passed_over).sum();
    println!(
        "{} configs, {long} of them long; {passed_over} more were not steady in float",
        comparisons.len()
    );
    let mut broken = Vec::new();
    for (index, (bits, bound, share)) in BOUNDS.into_iter().enumerate() {
        let mut results: Vec<_> = comparisons.iter().map(|each| each.widths[index]).collect();
        results.sort_by(|one, other| one.0.total_cmp(&other.0));
        let within = results.iter().filter(|(cost, _)| *cost <= bound).count();
        let silent = results[within..].iter().filter(|(_, has_warned)| !has_warned).count();
        let [median, worst] = [results.len() / 2, results.len() - 1].map(|place| results[place].0);
        let line = format!(
            "{bits} bits: {within} within {bound}, median {median:+.4}, worst {worst:+.4}; {silent} of the rest gave no warning"
        );
        println!("{line}");
        if (within as f64) < (share * results.len() as f64).floor() || silent > 0 {
            broken.push(line);
        }
    }
    broken
}

fn check(seeds: std::ops::Range<u64>, multiply_adds: f64, is_long: impl Fn(u64) -> bool + Sync) {
    let folder = tempfile::tempdir().unwrap();
    let sources = sources(folder.path());
    let compare = |seed| compare(seed, &sources, multiply_adds, is_long(seed));
    let comparisons: Vec<_> = seeds.par_bridge().map(compare).collect();
    assert_eq!(broken_bounds(&comparisons), [""; 0]);
}

#[test]
fn a_few_drawn_configs_learn_as_float_does() {
    check(0..12, 3e8, |_| false);
}

#[test]
#[ignore = "takes most of a CPU-hour: make check-numerics"]
fn many_drawn_configs_learn_as_float_does() {
    let setting = |name, default| env::var(name).map_or(default, |number| number.parse::<u64>().unwrap());
    let first = 1000 * setting("NUMERICS_SEED", 1);
    check(first..first + setting("NUMERICS_CASES", 200), 1e9, |seed| seed % 10 == 0);
}
