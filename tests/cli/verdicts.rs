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
    let failed = sandbox.json(&format!("train {run}"));
    assert_eq!(failed["verdict"], verdict, "{failed}");
    assert_eq!(failed["diverged"], verdict == "diverged");
    let mended = sandbox.json(&format!("train {run}{}", advised(&failed)));
    assert_eq!(mended["verdict"], "learnt", "{failed}\n{mended}");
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

/// The rate is on the summed loss, so more targets in a step need a lower one.
#[test]
fn advice_mends_a_run_that_a_long_context_or_a_large_batch_broke() {
    let sandbox = Sandbox::new();
    let lines = project_file("tests/fixtures/long-lines.txt");
    sandbox.write("long.txt", fs::read(lines).unwrap());
    for change in ["--data long.txt --set model.context=128", "--set train.batch=16"] {
        mended(&sandbox, &format!("microgpt --engine golden {change}"), "diverged");
    }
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
        let run = sandbox.json(&format!("train {config} --engine golden --out run"));
        let image = sandbox.json(&format!("image {config}"));
        assert_eq!([&run["verdict"], &image["verdict"], &point["status"]], [verdict, verdict, status]);
        assert_eq!([&image["heldout_loss"], &point["heldout_loss"]], [&run["heldout_loss"]; 2]);
        assert_eq!(point["pareto"], verdict == "learnt");
        sandbox.run("report run").expect(0);
        assert!(sandbox.read("run/report.html").contains(&format!(">{verdict}<")));
    }
}
