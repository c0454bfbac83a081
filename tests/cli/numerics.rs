//! Fixed point against float over whole runs, and `calibrate`.

use crate::sandbox::Sandbox;

const EIGHT_BITS: &str = "--set numerics.master_weights=Q2.14 --set numerics.weights=Q2.6 \
    --set numerics.activations=Q5.3 --set numerics.gradients=Q3.5 --set numerics.gradient_rounding=stochastic";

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
fn calibration_refuses_a_run_that_diverges_in_float() {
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
