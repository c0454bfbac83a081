//! Models that classify or regress, from a file to their predictions.

use crate::sandbox::Sandbox;

const TRAIN: &str = "train sensor --engine golden --set data.channels=2 --set train.steps=60";

/// A table of two positions of two channels, with large offsets. The first channel's level tells the label.
fn readings(labels: &[&str]) -> String {
    let row = |number: usize| {
        let level = number % labels.len();
        let noise = number * 7 % 11;
        let x = 9000 + 100 * level + noise;
        let y = number * 5 % 13;
        format!("{x},0.{y:02},{},0.{noise:02},{}\n", x + y, labels[level])
    };
    "x1,y1,x2,y2,answer\n".to_owned() + &(0..200).map(row).collect::<String>()
}

#[test]
fn a_classifier_learns_predicts_and_takes_a_new_class() {
    let sandbox = Sandbox::new();
    sandbox.write("two.csv", readings(&["low", "middle"]));
    sandbox.write("three.csv", readings(&["low", "middle", "high"]));
    sandbox.write("new.csv", "x1,y1,x2,y2\n9105,0.03,9110,0.05\n9005,0.03,9010,0.05\n");

    assert_eq!(sandbox.json(&format!("{TRAIN} --data two.csv --out two"))["heldout_accuracy"], 1.0);
    assert_eq!(sandbox.json("eval two --data two.csv")["accuracy"], 1.0);
    let predictions = sandbox.json("predict two --data new.csv");
    assert_eq!(predictions["labels"], serde_json::json!(["middle", "low"]));
    assert!(sandbox.run("eval two --data three.csv").expect(2).stderr.contains("high"));

    sandbox.run(&format!("{TRAIN} --from two --data three.csv --out three")).expect(0);
    let predictions = sandbox.json("predict three --data new.csv");
    assert_eq!(predictions["classes"], serde_json::json!(["high", "low", "middle"]));
    assert_eq!(predictions["labels"], serde_json::json!(["middle", "low"]));
    sandbox.run("report three").expect(0);
    assert!(sandbox.read("three/report.html").contains("middle"));
}

#[test]
fn a_regression_answers_in_its_labels_unit() {
    let sandbox = Sandbox::new();
    sandbox.write("levels.csv", readings(&["1000", "2000", "3000"]));
    let run = sandbox.json(&format!("{TRAIN} --set model.task=regress --data levels.csv --out run"));
    assert!((1.0..200.0).contains(&run["heldout_rmse"].as_f64().unwrap()), "{run}");
    let first = sandbox.json("predict run --data levels.csv")["labels"][0].as_f64().unwrap();
    assert!((800.0..1200.0).contains(&first), "{first}");
}

#[test]
fn a_sweep_gives_each_points_accuracy() {
    let sandbox = Sandbox::new();
    sandbox.run("sweep sensor --set train.steps=2 --vary model.pooling=mean,last --out sweep").expect(0);
    assert!(sandbox.read("sweep/sweep.csv").contains("heldout_accuracy"));
}

#[test]
fn readings_are_not_learnt_as_text() {
    let sandbox = Sandbox::new();
    sandbox.write("sensor.csv", readings(&["low", "high"]));
    let refusal = sandbox.run("train microgpt --engine golden --data sensor.csv").expect(2).stderr;
    assert!(refusal.contains("model.task"), "{refusal}");
}
