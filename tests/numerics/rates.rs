//! The automatic learning rate against the rates around it, on random changes to the presets.

use std::ops::Range;

use rayon::prelude::*;

use crate::{
    dice::Dice,
    program::{DataFolder, loss},
    tasks::TASKS,
};

const PRESETS: [&str; 7] =
    ["microgpt", "microgpt", "int8", "encoder", "gpt2-mini", "llama-mini", "shakespeare"];
const OTHER_RATES: [f64; 4] = [0.25, 0.5, 2.0, 4.0];
/// The automatic rate is good if its loss is within this many nats of the best rate's.
const BOUND: f64 = 0.1;
const SHARE_WITHIN_BOUND: f64 = 0.9;

/// A preset, and the settings that change it. The run takes at most about `multiply_adds`.
fn draw(dice: &mut Dice, folder: &DataFolder, multiply_adds: f64) -> (&'static str, String) {
    let files = TASKS.into_iter().chain(["words", "words", "names", "names", "text", "text", "text"]);
    let files = Vec::from_iter(files.filter(|name| folder.path().join(format!("{name}.txt")).exists()));
    loop {
        let file = dice.pick(&files);
        let is_stream = file == "text" || dice.below(4) == 0;
        let context = if is_stream { dice.pick(&[16, 32, 64, 128]) } else { dice.pick(&[12, 16, 32]) };
        let width: u64 = dice.pick(&[16, 16, 24, 32, 48, 64, 96]);
        let layers = dice.pick(&[1, 1, 2, 2, 3, 4, 6]);
        let batch = dice.pick(&[1, 1, 2, 4, 8, 16, 32]);
        let steps = dice.pick(&[300, 1000, 1000, 3000]);
        let length = if is_stream { context } else { 10 };
        let for_a_token = layers * width * (12 * width + 2 * length);
        if (3 * steps * batch * length * for_a_token) as f64 > multiply_adds {
            continue;
        }
        let settings = format!(
            "data.path={file}.txt data.format={} data.heldout_tokens=3000 model.context={context} \
             model.width={width} model.mlp_width={} model.layers={layers} train.batch={batch} \
             train.steps={steps} train.optimizer={}",
            if is_stream { "stream" } else { "lines" },
            4 * width,
            dice.pick(&["sgd", "momentum", "adam"]),
        );
        return (dice.pick(&PRESETS), settings);
    }
}

/// How many nats the automatic rate ends above the best rate, or `None` if it diverged.
fn regret(seed: u64, folder: &DataFolder, multiply_adds: f64) -> Option<f64> {
    let (preset, settings) = draw(&mut Dice::new(seed), folder, multiply_adds);
    let automatic = folder.train(preset, "golden", &settings);
    let rate = automatic["learning_rate"].as_f64().unwrap();
    let at_factor = |factor: f64| {
        loss(&folder.train(preset, "golden", &format!("{settings} train.learning_rate={}", factor * rate)))
    };
    let best = OTHER_RATES.map(at_factor).into_iter().fold(f64::INFINITY, f64::min);
    let regret = loss(&automatic) - best;
    println!(
        "{seed}: {} at {rate}, {regret:+.3} from the best, for {preset} {settings}",
        automatic["verdict"]
    );
    (automatic["verdict"] != "diverged").then_some(regret)
}

fn check(seeds: Range<u64>, multiply_adds: f64) {
    let folder = DataFolder::new();
    let regrets: Vec<_> = seeds.par_bridge().map(|seed| regret(seed, &folder, multiply_adds)).collect();
    let diverged = regrets.iter().filter(|regret| regret.is_none()).count();
    let within = regrets.iter().flatten().filter(|&&regret| regret <= BOUND).count();
    let worst = regrets.iter().flatten().copied().fold(0.0, f64::max);
    println!("{} configs: {diverged} diverged, {within} within {BOUND}, worst {worst:+.3}", regrets.len());
    assert_eq!(diverged, 0);
    assert!(within as f64 >= (SHARE_WITHIN_BOUND * regrets.len() as f64).floor());
}

#[test]
fn the_automatic_rate_suits_a_few_drawn_configs() {
    check(0..6, 3e8);
}

#[test]
#[ignore = "takes several CPU-minutes: make check-rates"]
fn the_automatic_rate_suits_many_drawn_configs() {
    check(1000..1100, 3e9);
}
