//! Fixed point against float over whole runs.

use std::fs;

use crate::sandbox::{Sandbox, project_file};

fn heldout_loss(sandbox: &Sandbox, arguments: &str) -> f64 {
    sandbox.json(&format!("train {arguments}"))["heldout_loss"].as_f64().unwrap()
}

#[test]
fn the_golden_engine_learns_as_well_as_float() {
    let sandbox = Sandbox::new();
    for (preset, tolerance) in [("microgpt", 0.02), ("int8", 0.03), ("encoder", 0.03)] {
        let [float, golden] = ["float", "golden"].map(|engine| {
            heldout_loss(&sandbox, &format!("{preset} --engine {engine} --set train.steps=10000"))
        });
        assert!((golden - float).abs() < tolerance, "{preset}: {golden} against {float}");
    }
}

/// Float needs minutes for such a run, so the yardstick is the same model on 16 bits.
#[test]
fn eight_bits_go_on_learning_in_a_long_run() {
    let sandbox = Sandbox::new();
    sandbox.write("words.txt", words(26));
    let [wide, narrow] = ["microgpt", "int8"].map(|preset| {
        heldout_loss(&sandbox, &format!("{preset} --engine golden --data words.txt --set train.steps=60000"))
    });
    assert!(narrow < wide + 0.06, "{narrow} against {wide}");
}

/// A model grows so sure of arithmetic that its tensors outgrow the formats that suit text.
#[test]
fn the_presets_learn_subtraction_as_float_does() {
    /// From the same run with `--engine float`, which takes too long to repeat here.
    const FLOAT_LOSS: f64 = 0.90;
    let sandbox = Sandbox::new();
    sandbox.write("differences.txt", fs::read(project_file("tests/fixtures/differences.txt")).unwrap());
    let run =
        "--data differences.txt --set model.layers=2 --set train.learning_rate=0.02 --set train.steps=60000";
    for (preset, tolerance) in [("microgpt", 0.03), ("int8", 0.06)] {
        let loss = heldout_loss(&sandbox, &format!("{preset} --engine golden {run}"));
        assert!(loss < FLOAT_LOSS + tolerance, "{preset}: {loss}");
    }
}

#[test]
fn a_large_vocabulary_learns_as_float_does() {
    let sandbox = Sandbox::new();
    sandbox.write("280.txt", words(280));
    for run in ["--data 280.txt", "--set model.vocab=1024 --set train.steps=300"] {
        let [float, golden] = ["float", "golden"]
            .map(|engine| heldout_loss(&sandbox, &format!("microgpt {run} --engine {engine}")));
        assert!((golden - float).abs() < 0.03, "{run}: {golden} against {float}");
    }
}

#[test]
fn eight_bits_learn_with_more_tokens_than_they_can_count() {
    let (sandbox, run) = (Sandbox::new(), "--engine golden --set model.vocab=8000 --set train.steps=300");
    let wide = heldout_loss(&sandbox, &format!("microgpt {run}"));
    for narrow in ["int8", "microgpt --set numerics.bits=8"] {
        let loss = heldout_loss(&sandbox, &format!("{narrow} {run}"));
        assert!(loss < wide + 0.06, "{narrow}: {loss} against {wide}");
    }
}

#[test]
fn the_log_has_a_held_out_score_every_so_many_steps_and_the_weights_are_the_same() {
    let sandbox = Sandbox::new();
    let train = "train microgpt --engine golden --set train.steps=3000 --out run";
    let plain = sandbox.json(train);
    let scored = sandbox.json(&format!("{train} --set train.eval_every=1000"));
    let log = sandbox.read("run/log.csv");
    let rows =
        log.lines().skip(1).map(|row| (row.split(',').next().unwrap(), row.rsplit(',').next().unwrap()));
    let (steps, losses): (Vec<_>, Vec<_>) = rows.filter(|(_, loss)| !loss.is_empty()).unzip();
    assert_eq!(steps, ["1000", "2000", "3000"]);
    assert_eq!(scored["heldout_loss"], losses[2].parse::<f64>().unwrap());
    assert_eq!(scored["weights_sha256"], plain["weights_sha256"]);
}

/// Made-up words, in which each symbol has a few likely followers.
fn words(alphabet: u32) -> String {
    let mut state = 1u32;
    let mut below = |count: u32| {
        state = state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
        (state >> 16) % count
    };
    let mut text = String::new();
    for _ in 0..20_000 {
        let mut symbol = below(alphabet);
        for _ in 0..3 + below(6) {
            text.extend(char::from_u32(0x4e00 + symbol));
            symbol = (7 * symbol + below(3) * below(4)) % alphabet;
        }
        text.push('\n');
    }
    text
}
