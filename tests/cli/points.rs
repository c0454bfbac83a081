//! Automatic binary points, and `calibrate`.

use serde_json::Value;

use crate::sandbox::Sandbox;

const EIGHT_BITS: &str = "--set numerics.master_weights=Q2.14 --set numerics.weights=Q2.6 \
    --set numerics.activations=Q5.3 --set numerics.gradients=Q3.5 --set numerics.gradient_rounding=stochastic";

fn heldout_loss(sandbox: &Sandbox, arguments: &str) -> f64 {
    sandbox.json(&format!("train {arguments}"))["heldout_loss"].as_f64().unwrap()
}

/// The `[numerics]` table of a run's record, which is that of its checkpoint.
fn recorded(sandbox: &Sandbox, folder: &str) -> toml::Value {
    let record: Value = serde_json::from_str(&sandbox.read(&format!("{folder}/run.json"))).unwrap();
    record["config"].as_str().unwrap().parse::<toml::Table>().unwrap()["numerics"].clone()
}

#[test]
fn eight_bits_need_no_table_to_train_or_to_fine_tune() {
    let sandbox = Sandbox::new();
    let run = "gpt2-mini --set train.steps=2000";
    let float = heldout_loss(&sandbox, &format!("{run} --engine float --out base"));
    let golden = heldout_loss(&sandbox, &format!("{run} --engine golden --set numerics.bits=8 --out eight"));
    assert!(golden < float + 0.05, "{golden} against {float}");
    let points = &recorded(&sandbox, "eight")["tensors"];
    assert!(points.get("layers.0.mlp.up").is_some() && points.get("layers.1.mlp.up").is_some(), "{points}");

    let tune = "gpt2-mini --from base --set train.steps=300";
    let float = heldout_loss(&sandbox, &format!("{tune} --engine float"));
    let golden = heldout_loss(&sandbox, &format!("{tune} --engine golden --set numerics.bits=8"));
    assert!(golden < float + 0.05, "{golden} against {float}");
}

#[test]
fn a_bare_width_leaves_the_other_classes_and_the_given_points_alone() {
    let sandbox = Sandbox::new();
    let settings = "--set numerics.activations=12 --set numerics.tensors.logits=Q7.5 --set train.steps=50";
    sandbox.run(&format!("train microgpt --engine golden {settings} --out run")).expect(0);
    let points = recorded(&sandbox, "run")["tensors"].as_table().unwrap().clone();
    assert_eq!(points["logits"].as_str(), Some("Q7.5"));
    assert!(points.contains_key("layers.0.mlp.up"));
    assert!(!points.keys().any(|name| name.starts_with("gradient.") || name.ends_with(".weight")));
}

#[test]
fn the_chip_and_its_image_follow_the_points_and_the_verilog_does_not() {
    let sandbox = Sandbox::new();
    let config = "tinytapeout-small --set numerics.bits=8 --set train.steps=3";
    let golden = sandbox.json(&format!("train {config} --engine golden"));
    let rtl = sandbox.json(&format!("train {config}"));
    sandbox.run(&format!("image {config} --out image")).expect(0);
    assert_eq!((&rtl["weights_sha256"], &rtl["bit_exact"]), (&golden["weights_sha256"], &true.into()));
    sandbox.write("few.txt", "emma\nolivia\n");
    let scores = ["image/expected.safetensors", "build/tinytapeout-small"]
        .map(|checkpoint| sandbox.json(&format!("eval {checkpoint} --data few.txt"))["loss"].clone());
    assert_eq!(scores[0], scores[1]);

    sandbox.run("generate tinytapeout-small --out preset").expect(0);
    assert_eq!(sandbox.read("image/chip.toml"), sandbox.read("preset/chip.toml"));
}

#[test]
fn calibration_lets_a_gpt2_model_learn_on_eight_bits() {
    let sandbox = Sandbox::new();
    sandbox.run(&format!("init gpt2-mini {EIGHT_BITS} --set train.steps=3000")).expect(0);
    let table = sandbox.run("calibrate gpt2-mini.toml").expect(0).stdout;
    sandbox.write("calibrated.toml", sandbox.read("gpt2-mini.toml") + &table);
    let float = heldout_loss(&sandbox, "gpt2-mini.toml --engine float");
    let golden = heldout_loss(&sandbox, "calibrated.toml --engine golden");
    assert!(golden < float + 0.05, "{golden} against {float}");
}

#[test]
fn calibration_keeps_every_width_and_holds_every_peak_of_a_wide_format() {
    let result = Sandbox::new().json("calibrate microgpt --steps 50");
    let tensors = result["tensors"].as_object().unwrap();
    assert!(tensors.contains_key("mlp.up") && tensors.contains_key("gradient.logits"), "{result}");
    for (kind, format) in tensors {
        let (integer, fraction) = format.as_str().unwrap()[1..].split_once('.').unwrap();
        let [integer, fraction] = [integer, fraction].map(|bits| bits.parse::<i32>().unwrap());
        assert_eq!(integer + fraction, 16, "{kind}");
        assert!(result["peaks"][kind].as_f64().unwrap() < 2f64.powi(integer - 1), "{kind}");
    }
}

#[test]
fn calibration_refuses_a_run_that_diverges_in_wide_formats() {
    let outcome = Sandbox::new().run("calibrate microgpt --set train.learning_rate=16").expect(2);
    assert!(outcome.stderr.contains("lower train.learning_rate"), "{}", outcome.stderr);
}

#[test]
fn calibration_warns_of_narrow_gradients_rounded_to_nearest() {
    let warns = |flags| {
        Sandbox::new()
            .run(&format!("calibrate int8 --steps 1 {flags}"))
            .expect(0)
            .stderr
            .contains("stochastic")
    };
    assert!(warns("--set numerics.gradient_rounding=nearest"));
    assert!(!warns("--set numerics.gradient_rounding=stochastic"));
}
