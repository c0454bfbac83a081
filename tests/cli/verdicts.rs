//! How a run is judged, and whether the advice on a failed one works.

use std::fs;

use serde_json::Value;

use crate::sandbox::{Sandbox, project_file};

/// The settings that a run's last warning advises, as flags.
fn advised(summary: &Value) -> String {
    let warning = summary["warnings"].as_array().unwrap().last().expect("a warning").as_str().unwrap();
    let settings = warning.split_whitespace().filter(|word| word.contains('='));
    let flags: String =
        settings.map(|word| format!(" --set {}", word.trim_end_matches([',', '.']))).collect();
    assert!(!flags.is_empty(), "{warning}");
    flags
}

/// Checks the verdict on `run`, and that its advice gives a run that learns. Gives the warnings.
#[track_caller]
fn mended(sandbox: &Sandbox, run: &str, verdict: &str) -> String {
    let status = i32::from(["diverged", "stalled"].contains(&verdict));
    let failed = sandbox.run(&format!("train {run} --json")).expect(status).json();
    assert_eq!(failed["verdict"], verdict, "{failed}");
    assert_eq!(failed["diverged"], verdict == "diverged");
    let mended = sandbox.json(&format!("train {run}{}", advised(&failed)));
    // Data that a model learnt by heart may be too little to show that a shorter run has learnt.
    let is_too_little = verdict == "overfitted" && mended["verdict"] == "undertrained";
    assert!(mended["verdict"] == "learnt" || is_too_little, "{failed}\n{mended}");
    assert!(mended["heldout_loss"].as_f64() < failed["heldout_loss"].as_f64(), "{failed}\n{mended}");
    failed["warnings"].to_string()
}

#[test]
fn a_rate_that_float_cannot_take_is_told_to_fall() {
    let sandbox = Sandbox::new();
    for run in
        ["golden --set train.steps=20", "golden", "float --set train.optimizer=adam --set train.steps=150"]
    {
        let run = format!("microgpt --set train.learning_rate=16 --engine {run}");
        let warnings = mended(&sandbox, &run, "diverged");
        assert!(warnings.contains("too high for any format"), "{warnings}");
    }
}

/// The rate is on the summed loss, so each of these makes a step far larger at the same rate.
#[test]
fn the_automatic_rate_suits_changes_that_break_a_stated_one() {
    let sandbox = Sandbox::new();
    sandbox.write("long.txt", fs::read(project_file("tests/fixtures/long-lines.txt")).unwrap());
    for change in [
        "--data long.txt --set model.context=128",
        "--set train.batch=16",
        "--set train.optimizer=momentum",
        "--set model.layers=4 --set model.width=64 --set model.mlp_width=256",
    ] {
        let run = format!("microgpt --engine golden {change}");
        assert_eq!(sandbox.json(&format!("train {run}"))["verdict"], "learnt", "{change}");
    }
    mended(
        &sandbox,
        "microgpt --engine golden --set train.batch=16 --set train.learning_rate=0.05",
        "diverged",
    );
}

#[test]
fn a_short_run_is_undertrained_and_succeeds() {
    for run in
        ["microgpt --set train.steps=1", "shakespeare --set train.steps=2 --set data.heldout_tokens=500"]
    {
        let summary = Sandbox::new().json(&format!("train {run} --engine golden"));
        assert_eq!(summary["verdict"], "undertrained", "{run}");
    }
}

#[test]
fn spelling_random_labels_is_not_learning() {
    let sandbox = Sandbox::new();
    sandbox.write("labels.csv", fs::read(project_file("tests/fixtures/random-labels.csv")).unwrap());
    let run = "train int8 --engine golden --data labels.csv --set data.prompt_column=x";
    let summary = sandbox.json(run);
    assert_ne!(summary["verdict"], "learnt");
    let [accuracy, commonest] =
        ["heldout_accuracy", "commonest_accuracy"].map(|key| summary[key].as_f64().unwrap());
    assert!((accuracy - commonest).abs() < 0.2 && commonest > 0.0, "{summary}");
    assert!(sandbox.run(run).stdout.contains("the commonest answer scores"));
}

#[test]
fn labels_that_follow_from_their_prompts_are_learnt() {
    let sandbox = Sandbox::new();
    let numbers = (0..601).map(|row| 100 + row * 37 % 601);
    let rows = numbers.map(|number| format!("n{number},{}\n", if number < 400 { "low" } else { "high" }));
    sandbox.write("labels.csv", format!("x,y\n{}", String::from_iter(rows)));
    let summary = sandbox.json("train microgpt --engine golden --data labels.csv --set data.prompt_column=x");
    assert_eq!(summary["verdict"], "learnt", "{summary}");
    assert!(summary["heldout_accuracy"].as_f64() > Some(0.9), "{summary}");
}

#[test]
fn a_format_that_is_too_tight_is_named_with_its_first_tensor_and_step() {
    for (run, first) in [
        ("int8 --set numerics.tensors.mlp.down=Q1.7 --set train.steps=10000", "layers.0.mlp.down (Q1.7)"),
        (
            "microgpt --set train.optimizer=adam --set train.learning_rate=0.01 --set numerics.variance=Q-8.32",
            "optimizer.variance.token_embedding.weight (Q-8.32)",
        ),
    ] {
        let warnings = mended(&Sandbox::new(), &format!("{run} --engine golden"), "diverged");
        for part in
            [&format!("The first tensor to saturate heavily was {first}, by step"), "The rate is sound"]
        {
            assert!(warnings.contains(part), "{warnings}");
        }
    }
}

#[test]
fn a_rate_too_low_to_learn_is_told_to_rise() {
    for optimizer in ["sgd", "adam"] {
        let run = format!(
            "microgpt --engine golden --set train.learning_rate=1e-6 --set train.optimizer={optimizer}"
        );
        assert!(mended(&Sandbox::new(), &run, "stalled").contains("too low"));
    }
}

#[test]
fn updates_that_round_to_nothing_are_a_stall() {
    let run = "microgpt --engine golden --set numerics.update_rounding=nearest \
               --set numerics.master_weights=Q12.4 --set numerics.weights=Q12.4 --set train.learning_rate=0.003";
    let warnings = mended(&Sandbox::new(), run, "stalled");
    assert!(warnings.contains("round to nothing") && warnings.contains("The rate is sound"), "{warnings}");
}

#[test]
fn learning_by_heart_is_overfitting_and_fewer_steps_mend_it() {
    let sandbox = Sandbox::new();
    sandbox
        .write("few.txt", String::from_iter((1..80).map(|number| format!("{}\n", number * number * 7919))));
    mended(&sandbox, "microgpt --engine golden --data few.txt --set train.steps=3000", "overfitted");
}

#[test]
fn a_float_run_that_overflows_still_prints_one_object() {
    let run = "train microgpt --engine float --set train.learning_rate=16 --json";
    let summary = Sandbox::new().run(run).expect(1).json();
    assert_eq!((&summary["verdict"], &summary["checkpoint"]), (&"diverged".into(), &Value::Null));
}

#[test]
fn train_image_sweep_and_report_agree() {
    let sandbox = Sandbox::new();
    let rates = [("0.03125", "learnt", "ok"), ("16", "diverged", "diverged"), ("0", "stalled", "stalled")];
    sandbox
        .run("sweep tinytapeout --set train.steps=200 --vary train.learning_rate=0.03125,16,0 --out sweep")
        .expect(0);
    let sweep: Value = serde_json::from_str(&sandbox.read("sweep/sweep.json")).unwrap();
    for (point, (rate, verdict, status)) in sweep["points"].as_array().unwrap().iter().zip(rates) {
        let config = format!("tinytapeout --set train.steps=200 --set train.learning_rate={rate}");
        let exit = i32::from(verdict != "learnt");
        let run =
            sandbox.run(&format!("train {config} --engine golden --out run --json")).expect(exit).json();
        let image = sandbox.run(&format!("image {config} --out {verdict} --json")).expect(exit).json();
        assert_eq!(sandbox.path(&format!("{verdict}/image.json")).exists(), verdict == "learnt");
        assert_eq!([&run["verdict"], &image["verdict"], &point["status"]], [verdict, verdict, status]);
        assert_eq!([&image["heldout_loss"], &point["heldout_loss"]], [&run["heldout_loss"]; 2]);
        assert_eq!(point["pareto"], verdict == "learnt");
        sandbox.run("report run").expect(0);
        assert!(sandbox.read("run/report.html").contains(&format!(">{verdict}<")));
    }
}
