//! Binary points that were chosen for one run, on a run with other data or a hundred times the steps.

use rayon::prelude::*;
use serde_json::Value;

use crate::program::{DataFolder, loss};

/// Each width, with how many nats worse than float it may be.
const BOUNDS: [(u32, f64); 2] = [(16, 0.03), (8, 0.1)];

/// A preset, the settings of both runs, those of the run that gives the points, and those of the other run.
type Pair = [&'static str; 4];

const NAMES: &str = "data.path=names.txt train.steps=1000";
const WORDS: &str = "data.path=words.txt train.steps=1000";

const PAIRS: [Pair; 12] = [
    ["microgpt", "", NAMES, "data.path=names.txt train.steps=100000"],
    ["microgpt", "", NAMES, "data.path=text.txt data.format=stream train.steps=10000"],
    ["microgpt", "", NAMES, "data.path=sums.txt train.steps=30000"],
    ["microgpt", "model.layers=2", NAMES, "data.path=differences.txt train.steps=60000"],
    ["microgpt", "", WORDS, "data.path=products.txt train.steps=30000"],
    ["microgpt", "", "data.path=reversed.txt train.steps=300", "data.path=reversed.txt train.steps=30000"],
    ["microgpt", "train.optimizer=momentum", NAMES, "data.path=sorted.txt train.steps=10000"],
    [
        "microgpt",
        "train.optimizer=adam",
        "data.path=names.txt train.steps=200",
        "data.path=names.txt train.steps=20000",
    ],
    [
        "microgpt",
        "train.batch=8",
        "data.path=dates.txt train.steps=1000",
        "data.path=words.txt train.steps=3000",
    ],
    ["encoder", "", "data.path=names.txt train.steps=500", "data.path=names.txt train.steps=50000"],
    ["gpt2-mini", "", "data.path=names.txt train.steps=100", "data.path=names.txt train.steps=10000"],
    ["llama-mini", "", NAMES, "data.path=sums.txt train.steps=10000"],
];

/// When a model grasps arithmetic is a matter of chance, which moves one run's loss by more than the bounds.
const ARITHMETIC: [&str; 3] = ["sums", "differences", "products"];
const ARITHMETIC_SEEDS: u64 = 3;

/// Gives a line for each width at which the pair diverges or is outside its bound.
fn failures(folder: &DataFolder, [preset, shared, first, second]: Pair) -> Vec<String> {
    let seeds = if ARITHMETIC.iter().any(|task| second.contains(task)) { ARITHMETIC_SEEDS } else { 1 };
    let train = |engine: &str, settings: &str| {
        Vec::from_iter(
            (0..seeds).map(|seed| folder.train(preset, engine, &format!("{settings} train.seed={seed}"))),
        )
    };
    let mean_loss = |runs: &[Value]| runs.iter().map(loss).sum::<f64>() / seeds as f64;
    let float = mean_loss(&train("float", &format!("{shared} {second}")));
    let mut failures = Vec::new();
    for (bits, bound) in BOUNDS {
        let width = if bits == 8 { format!("{shared} numerics.bits=8") } else { shared.to_string() };
        let calibration = folder.json(&["calibrate", preset], &format!("{width} {first}"));
        let points = calibration["tensors"].as_object().unwrap().iter();
        let points: String = points
            .map(|(name, format)| format!(" numerics.tensors.{name}={}", format.as_str().unwrap()))
            .collect();
        let runs = train("golden", &format!("{width} {second}{points}"));
        let cost = mean_loss(&runs) - float;
        let diverged = runs.iter().filter(|run| run["verdict"] == "diverged").count();
        let line = format!(
            "{bits} bits: float {float:.3}, {cost:+.3}, {diverged} diverged, for {preset} {shared}: {first}, then {second}"
        );
        println!("{line}");
        if cost > bound || diverged > 0 {
            failures.push(line);
        }
    }
    failures
}

#[test]
fn points_from_a_short_run_on_words_serve_a_longer_one_on_another_task() {
    let pair = ["microgpt", "", WORDS, "data.path=sorted.txt train.steps=10000"];
    assert_eq!(failures(&DataFolder::new(), pair), [""; 0]);
}

#[test]
#[ignore = "needs real data, and takes minutes: make check-transfer"]
fn points_from_one_run_serve_many_others() {
    let folder = DataFolder::new();
    let failures: Vec<_> = PAIRS.into_par_iter().flat_map(|pair| failures(&folder, pair)).collect();
    assert_eq!(failures, [""; 0]);
}
