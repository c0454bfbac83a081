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
fn a_format_that_is_set_by_hand_applies_beside_automatic_ones() {
    let sandbox = Sandbox::new();
    let settings = "--set numerics.gradients=Q6.10 --set numerics.tensors.logits=Q7.5 --set train.steps=50";
    for bits in ["", "--set numerics.bits=12"] {
        sandbox.run(&format!("train microgpt --engine golden {bits} {settings} --out run")).expect(0);
        let numerics = recorded(&sandbox, "run");
        let points = numerics["tensors"].as_table().unwrap();
        assert_eq!(points["logits"].as_str(), Some("Q7.5"));
        assert_eq!(numerics["gradients"].as_str(), Some("Q6.10"));
        assert!(points.contains_key("layers.0.mlp.up"));
        assert!(!points.keys().any(|name| name.starts_with("gradient.")));
    }
}

#[test]
fn a_table_of_points_applies_beside_bits_in_a_file_until_a_flag_replaces_both() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "both.toml",
        "[train]\nsteps = 5\n[numerics]\nbits = 8\n[numerics.tensors]\nlogits = \"Q1.7\"",
    );
    let logits = |flags: &str| {
        sandbox.run(&format!("train both.toml --engine golden {flags} --out run")).expect(0);
        recorded(&sandbox, "run")["tensors"]["logits"].as_str().unwrap().to_string()
    };
    assert_eq!(logits(""), "Q1.7");
    assert_ne!(logits("--set numerics.bits=8"), "Q1.7");
}

#[test]
fn headroom_is_the_integer_bits_that_are_kept_to_spare() {
    let sandbox = Sandbox::new();
    let integer_bits = |headroom: u32| {
        let calibration = sandbox.json(&format!("calibrate int8 --set numerics.headroom={headroom}"));
        ["logits", "mlp.up", "head.weight"].map(|kind| {
            let format = calibration["tensors"][kind].as_str().unwrap();
            format[1..].split_once('.').unwrap().0.parse::<i32>().unwrap()
        })
    };
    assert_eq!(integer_bits(2), integer_bits(0).map(|bits| bits + 2));
}

#[test]
fn automatic_points_hold_the_first_weights() {
    let run = "train gpt2-mini --engine golden --set numerics.bits=8 --set train.steps=300";
    let stderr = Sandbox::new().run(run).expect(0).stderr;
    assert!(!stderr.contains("clips"), "{stderr}");
}

/// The points must not follow the sizes in a rehearsal that blew up, or they would hide what the run does.
#[test]
fn a_rehearsal_that_blows_up_still_gives_points_of_a_sound_run() {
    let sandbox = Sandbox::new();
    sandbox.run("train int8 --engine golden --set train.learning_rate=1 --out run").expect(1);
    let points = &recorded(&sandbox, "run")["tensors"];
    let (integer, _) = points["layers.0.mlp.up"].as_str().unwrap()[1..].split_once('.').unwrap();
    assert!((3..=6).contains(&integer.parse::<i32>().unwrap()), "{points}");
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
