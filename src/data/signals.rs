//! Made-up signals of three channels, so that a model with a head can run with no file. No device recorded them.

use std::f64::consts::TAU;

use serde_json::{Value, json};

use crate::{config::Task, numerics::random::Random};

const EXAMPLES: usize = 2000;
const CHANNELS: usize = 3;
const SHORTEST: usize = 8;
const LONGEST: usize = 12;
const CLASSES: [&str; 4] = ["rest", "shake", "tap", "wave"];
/// The largest error of a reading, where a movement has a strength from 1 to 3.
const NOISE: f64 = 0.5;

/// JSON Lines of series and their labels. A classifier is to tell the movement, and a regression its strength.
pub(super) fn made_up_signals(task: Task) -> String {
    let record = |number: usize| {
        let mut random = Random::keyed(&[number as u64]);
        let class = CLASSES[random.below(CLASSES.len())];
        let strength = if class == "rest" { 0.0 } else { 1.0 + 2.0 * random.fraction() };
        let length = SHORTEST + random.below(LONGEST - SHORTEST + 1);
        let moment = random.below(length);
        let mut reading = |position: usize, channel: usize| {
            let time = position as f64 - moment as f64;
            let phase = TAU * channel as f64 / CHANNELS as f64;
            let movement = match class {
                "shake" => libm::cos(TAU * time / 3.0 + phase),
                "wave" => libm::cos(TAU * time / LONGEST as f64 + phase),
                _ => libm::exp(-time * time) * libm::cos(phase),
            };
            hundredths(strength * movement + NOISE * (2.0 * random.fraction() - 1.0))
        };
        let mut position = |position| Vec::from_iter((0..CHANNELS).map(|channel| reading(position, channel)));
        let readings = Vec::from_iter((0..length).map(&mut position));
        let label: Value = if task == Task::Classify { class.into() } else { hundredths(strength).into() };
        json!({ "readings": readings, "label": label }).to_string() + "\n"
    };
    (0..EXAMPLES).map(record).collect()
}

fn hundredths(value: f64) -> f64 {
    (100.0 * value).round() / 100.0
}
