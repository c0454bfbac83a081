//! The commands in the block-scaled formats.

use std::fs;

use serde_json::{Value, json};

use crate::{
    pretrained::{LORA, with_models},
    sandbox::{Sandbox, project_file},
};

const TRAIN: &str = "train microgpt --engine golden --set numerics.format=mxint8";

fn number(result: &Value, key: &str) -> f64 {
    result[key].as_f64().unwrap()
}

#[test]
fn a_run_has_no_rehearsal_and_every_command_reads_its_folder() {
    let sandbox = Sandbox::new();
    let run = sandbox.run(&format!("{TRAIN} --set train.steps=200 --out run --json")).expect(0);
    assert!(
        run.stderr.contains("golden engine in mxint8") && !run.stderr.contains("rehears"),
        "{}",
        run.stderr
    );
    assert_eq!(run.json()["verdict"], "learnt");

    sandbox.write("names.txt", "anna\nmarian\nelena\n");
    let loss = |flags| number(&sandbox.json(&format!("eval run --data names.txt {flags}")), "loss");
    for flags in ["--engine float", "--set numerics.format=fixed", "--set numerics.bits=12"] {
        assert!((1e-9..0.02).contains(&(loss(flags) - loss("")).abs()), "{flags}");
    }
    assert!(sandbox.json("sample run --prompt an")["samples"][0].as_str().unwrap().starts_with("an"));
    sandbox.run("report run").expect(0);
    let report = sandbox.read("run/report.html");
    assert!(report.contains("mxint8") && !report.contains("Ranges") && !report.contains("master_weights"));
    assert_eq!(sandbox.json("calibrate microgpt --set numerics.format=mxfp4")["tensors"], json!({}));
}

#[test]
fn a_run_continues_to_the_same_bits_and_into_the_other_arithmetic() {
    let sandbox = Sandbox::new();
    let recipe = "--set train.optimizer=adam --set train.schedule=constant --set train.weight_decay=0.1";
    let train = |flags: &str| sandbox.json(&format!("{TRAIN} {recipe} {flags}"));
    let whole = train("--set train.steps=40 --out whole");
    train("--set train.steps=25 --out part");
    assert_eq!(
        train("--set train.steps=40 --from part --out rest")["weights_sha256"],
        whole["weights_sha256"]
    );

    let fixed = train("--set numerics.format=fixed --set train.steps=32 --from part --out fixed");
    let back = train("--set train.steps=40 --from fixed --out back");
    assert_eq!([&fixed["first_step"], &back["first_step"]], [25, 32]);
    assert!((number(&back, "heldout_loss") - number(&whole, "heldout_loss")).abs() < 0.01);
}

/// It is 40 steps of this recipe, on `words.txt` of format 1.
#[test]
fn the_kept_checkpoint_still_scores_and_continues() {
    let sandbox = Sandbox::new();
    for (name, fixture) in
        [("kept.safetensors", "format-3/mxint8.safetensors"), ("words.txt", "format-1/words.txt")]
    {
        sandbox.write(name, fs::read(project_file("tests/fixtures").join(fixture)).unwrap());
    }
    let loss = number(&sandbox.json("eval kept.safetensors --data words.txt"), "loss");
    assert!((loss - 2.511_699_712_141).abs() < 1e-9, "{loss}");
    let recipe = "--set model.width=8 --set model.mlp_width=8 --set train.optimizer=adam --set train.schedule=constant";
    let line =
        format!("{TRAIN} {recipe} --data words.txt --set train.learning_rate=0.0042 --set train.steps=60");
    let continued = sandbox.json(&format!("{line} --from kept.safetensors"));
    assert_eq!(continued["first_step"], 40);
    assert_eq!(continued["weights_sha256"], sandbox.json(&line)["weights_sha256"]);
}

#[test]
fn an_adapter_learns_as_in_float_and_exports_its_base_unrounded() {
    let sandbox = with_models();
    for family in ["gpt2", "llama"] {
        let line = format!(
            "{LORA} --from {family} --set numerics.format=mxint8 --set model.context=16 --set train.steps=20"
        );
        let golden = sandbox.json(&format!("{line} --out run"));
        let float = sandbox.json(&format!("{} --out float", line.replace("golden", "float")));
        assert!((number(&golden, "heldout_loss") - number(&float, "heldout_loss")).abs() < 0.03, "{family}");

        sandbox.run("export run --merge --out merged").expect(0);
        let [adapter, merged] = ["run", "merged"].map(|model| {
            let line = format!("eval {model} --data text.txt --engine float --set model.context=16");
            number(&sandbox.json(&line), "loss")
        });
        assert!((adapter - merged).abs() < 1e-5, "{family}: {adapter} against {merged}");
    }
}

#[test]
fn a_sweep_compares_the_formats_with_one_float_run() {
    let sandbox = Sandbox::new();
    let line = "sweep microgpt --set train.steps=100 --set data.heldout_tokens=300 --float --out sweep";
    let result = sandbox.json(&format!("{line} --vary numerics.format=fixed,mxint8,mxfp4"));
    assert_eq!([&result["trainings"], &result["invalid"]], [4, 0]);
    let sweep: Value = serde_json::from_str(&sandbox.read("sweep/sweep.json")).unwrap();
    let point = &sweep["points"][1];
    assert!((number(point, "heldout_loss") - number(point, "float_loss")).abs() < 0.02, "{point}");
    assert!(point["area_um2"].is_null() && point["reason"].as_str().unwrap().contains("hardware.memory"));
    sandbox.run("report sweep").expect(0);

    let lost =
        sandbox.run(&format!("{line} --set numerics.headroom=1 --vary numerics.format=mxint8")).expect(0);
    assert!(lost.stderr.contains("`numerics.headroom=1` has no effect"), "{}", lost.stderr);
    sandbox.run("report sweep").expect(0);
}

#[test]
fn a_chip_of_the_wrong_memory_is_refused_by_its_key() {
    let sandbox = Sandbox::new();
    for command in ["train", "generate", "estimate", "diff", "synth", "synth --target ecp5", "tapeout"] {
        let refusal =
            sandbox.run(&format!("{command} tinytapeout --set numerics.format=mxint8")).expect(2).stderr;
        assert!(refusal.contains("needs hardware.memory = \"axi\""), "{command}: {refusal}");
    }
    sandbox.run("generate microgpt --out fixed").expect(0);
    let refusal = sandbox.run(&format!("{TRAIN} --chip fixed/chip.toml")).expect(2).stderr;
    assert!(refusal.contains("numerics.format"), "{refusal}");
}

#[test]
fn a_run_that_diverges_is_told_a_rate_that_works_and_no_width() {
    let sandbox = Sandbox::new();
    let line = format!("{TRAIN} --set train.steps=120 --set data.heldout_tokens=500");
    let advice = sandbox.run(&format!("{line} --set train.learning_rate=2")).expect(1).stderr;
    assert!(!advice.contains("numerics."), "{advice}");
    let rate = advice.rsplit_once("Set train.learning_rate=").unwrap().1.split_whitespace().next().unwrap();
    assert_eq!(sandbox.json(&format!("{line} --set train.learning_rate={rate}"))["verdict"], "learnt");
}
