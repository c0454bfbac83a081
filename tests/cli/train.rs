//! Training, and what is done with a checkpoint.

use std::fs;

use serde_json::Value;

use crate::sandbox::Sandbox;

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is no number"))
}

#[test]
fn microgpt_learns_names_and_writes_the_same_bytes_each_time() {
    let sandbox = Sandbox::new();
    let summary = sandbox.json("train microgpt --engine golden");
    assert!(number(&summary["heldout_loss"]) < 2.40, "{summary}");
    assert_eq!(summary["warnings"], Value::Array(Vec::new()));

    let log = sandbox.read("build/microgpt/log.csv");
    let tokens = log.lines().skip(1).map(|row| row.split(',').nth(3).unwrap().parse::<u64>().unwrap());
    assert_eq!((log.lines().count(), Value::from(tokens.sum::<u64>())), (1001, summary["tokens"].clone()));
    let record: Value = serde_json::from_str(&sandbox.read("build/microgpt/run.json")).unwrap();
    assert_eq!(record["summary"]["weights_sha256"], summary["weights_sha256"]);
    assert!(record["ranges"].as_array().unwrap().iter().any(|range| number(&range["largest"]) > 1.0));

    sandbox.json("train microgpt --engine golden --out again");
    let bytes = |folder: &str| fs::read(sandbox.path(folder).join("model.safetensors")).unwrap();
    assert!(bytes("build/microgpt") == bytes("again"));
}

#[test]
fn eval_on_the_held_out_lines_gives_the_held_out_loss() {
    let words: Vec<String> = (100..400).map(|number| (number * 37).to_string()).collect();
    let sandbox = Sandbox::new();
    sandbox.write("all.txt", words.join("\n"));
    sandbox.write("heldout.txt", words.into_iter().step_by(10).collect::<Vec<_>>().join("\n"));
    for run in ["microgpt --engine golden", "encoder --engine float"] {
        let summary = sandbox
            .json(&format!("train {run} --data all.txt --set train.steps=20 --set train.seed=5 --out run"));
        let score = sandbox.json("eval run/model.safetensors --data heldout.txt");
        assert_eq!((&score["loss"], &score["engine"]), (&summary["heldout_loss"], &summary["engine"]));
    }
}

#[test]
fn samples_keep_their_prompt_and_follow_their_seed() {
    let sandbox = Sandbox::new();
    sandbox.run("train microgpt --engine golden --set train.steps=20").expect(0);
    let sample = |seed| {
        sandbox.run(&format!("sample build/microgpt --count 7 --prompt ka --seed {seed}")).expect(0).stdout
    };
    assert_eq!(sample(1).lines().filter(|name| name.starts_with("ka")).count(), 7);
    assert!(sample(1) == sample(1) && sample(1) != sample(2));

    sandbox.write("words.txt", "abc\ncba\n".repeat(10));
    sandbox.run("train encoder --engine golden --set train.steps=300 --data words.txt").expect(0);
    assert_eq!(
        sandbox.run("sample build/encoder --count 1 --temperature 0 --prompt a_c").expect(0).stdout,
        "abc\n"
    );
}

#[test]
fn fine_tuning_keeps_the_vocabulary_and_starts_from_the_weights() {
    let sandbox = Sandbox::new();
    sandbox.write("few.txt", "anna\nhannah\nnana\nada\n");
    let base = sandbox.json("train microgpt --engine golden --set train.steps=300 --out base");
    let before = sandbox.json("eval base --data few.txt");
    let tune = |settings| {
        sandbox.json(&format!("train microgpt --engine golden --from base --data few.txt {settings}"))
    };
    let unmoved = tune("--set train.steps=1 --set train.learning_rate=0");
    assert_eq!(unmoved["weights_sha256"], base["weights_sha256"]);
    assert_eq!(tune("--set train.steps=30")["first_step"], 0);
    assert!(
        number(&sandbox.json("eval build/microgpt --data few.txt")["loss"]) < number(&before["loss"]) - 0.3
    );
    sandbox.run("sample build/microgpt --prompt zo").expect(0);

    tune("--set train.steps=30 --out base");
    assert_eq!(sandbox.json("eval base/before-fine-tuning.safetensors --data few.txt"), before);
}

#[test]
fn heavy_saturation_names_a_tensor_and_a_setting_that_can_be_set() {
    let sandbox = Sandbox::new();
    let train = "train microgpt --engine golden --set train.steps=20 --set numerics.activations=Q1.15";
    let stderr = sandbox.run(train).expect(0).stderr;
    let warning = stderr.lines().find(|line| line.contains("or numerics.tensors.")).expect(&stderr);
    assert!(warning.contains("saturated Q1.15") && warning.contains("numerics.bits=16"), "{warning}");
    let mended = sandbox.run(&format!("{train} --set {}", warning.rsplit(' ').next().unwrap())).expect(0);
    assert!(!mended.stderr.contains(warning));
}

#[test]
fn weights_that_a_format_clips_on_loading_are_counted() {
    let sandbox = Sandbox::new();
    let train = "train microgpt --engine golden --set train.steps=1 --set train.learning_rate=0";
    sandbox.run(&format!("{train} --set train.init_deviation=1 --out run")).expect(0);
    for command in ["sample run", &format!("{train} --from run")] {
        let clips = |flags| sandbox.run(&format!("{command} {flags}")).expect(0).stderr.contains("clips");
        assert!(clips("--set numerics.master_weights=Q1.15 --set numerics.weights=Q1.15") && !clips(""));
    }
}

#[test]
fn a_new_run_keeps_the_last_ones_checkpoint_and_points_out_its_report() {
    let sandbox = Sandbox::new();
    let train = |steps: u32| {
        sandbox
            .run(&format!("train microgpt --engine golden --set train.steps={steps} --out run"))
            .expect(0)
            .stderr
    };
    let bytes = |name: &str| fs::read(sandbox.path(&format!("run/{name}.safetensors"))).ok();
    assert!(!train(5).contains("note") && !train(5).contains("note") && bytes("previous").is_none());
    let first = bytes("model");
    sandbox.run("report run").expect(0);
    let notes = train(1);
    assert!(notes.contains("previous.safetensors") && notes.contains("tapegrad report run"), "{notes}");
    assert!(bytes("previous") == first && bytes("model") != first);
}

#[test]
fn an_export_never_replaces_its_checkpoint() {
    let sandbox = Sandbox::new();
    sandbox.run("train gpt2-mini --engine golden --set train.steps=1 --out run").expect(0);
    sandbox.run("export run --out run").expect(2);
    sandbox.run("export run").expect(0);
    let tokenizer: Value = serde_json::from_str(&sandbox.read("build/export/tokenizer.json")).unwrap();
    assert_eq!(tokenizer["model"]["vocab"]["z"], 26);
}
