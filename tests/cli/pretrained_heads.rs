//! Heads on the tiny Hugging Face models in `tests/oracle/hub/`.

use std::fs;

use safetensors::SafeTensors;
use serde_json::{Value, json};

use crate::{
    pretrained::{assert_refused, edit_json, with_folders},
    sandbox::Sandbox,
};

/// These models are only a few features wide, so they need more adapters and a larger head than the preset's.
const TRAIN: &str = "train classifier --data rows.csv --engine golden --set model.context=8 --set train.steps=150 \
    --set train.learning_rate=0.01 --set train.init_deviation=0.3 --set train.lora_targets=all-linear";
/// Well below the loss of guessing among three classes, which is 1.1.
const LEARNT_LOSS: f64 = 0.7;

/// A sandbox with `folders`, and two made-up tables. A word's first syllable gives its class in `rows.csv`, and its
/// number in `numbers.csv`.
fn with_tables(folders: &[&str]) -> Sandbox {
    let sandbox = with_folders(folders);
    let table = |labels: [&str; 3]| {
        let words = ["ka", "mi", "no"].into_iter().zip(labels).flat_map(|(start, label)| {
            ["", "ka", "mi", "no", "ru", "kami", "minoru"].map(|end| format!("{start}{end},{label}\n"))
        });
        format!("text,label\n{}", String::from_iter(words).repeat(3))
    };
    sandbox.write("rows.csv", table(["up", "down", "left"]));
    sandbox.write("numbers.csv", table(["100", "110", "130"]));
    sandbox
}

/// Makes a model as pretraining leaves it, by leaving out the tensors whose names have one of these `words`.
fn remove_head(sandbox: &Sandbox, folder: &str, words: &[&str]) {
    let path = format!("{folder}/model.safetensors");
    let bytes = fs::read(sandbox.path(&path)).unwrap();
    let mut tensors = SafeTensors::deserialize(&bytes).unwrap().tensors();
    tensors.retain(|(name, _)| !words.iter().any(|word| name.contains(word)));
    sandbox.write(&path, safetensors::serialize(tensors, None).unwrap());
    edit_json(sandbox, &format!("{folder}/config.json"), "architectures", Value::Null);
}

fn loss(sandbox: &Sandbox, model: &str, data: &str) -> f64 {
    sandbox.json(&format!("eval {model} --data {data} --engine float"))["loss"].as_f64().unwrap()
}

fn tensor_names(sandbox: &Sandbox, file: &str) -> Vec<String> {
    let bytes = fs::read(sandbox.path(file)).unwrap();
    SafeTensors::deserialize(&bytes).unwrap().names().into_iter().map(String::from).collect()
}

#[test]
fn a_new_head_learns_on_each_family_and_is_exported_with_it() {
    for (base, head, learns_pooler) in [
        ("bert-classifier", json!(["bert.pooler.dense", "classifier"]), false),
        ("distilbert-classifier", json!(["classifier", "pre_classifier"]), true),
        ("roberta-classifier", json!(["classifier"]), true),
        ("qwen2", json!(["score"]), false),
    ] {
        let sandbox = with_tables(&[base]);
        remove_head(&sandbox, base, &["classifier"]);
        sandbox.run(&format!("{TRAIN} --from {base} --out run")).expect(0);
        let trained = loss(&sandbox, "run", "rows.csv");
        assert!(trained < LEARNT_LOSS, "{base}: {trained}");
        let stored = tensor_names(&sandbox, "run/model.safetensors");
        assert_eq!(stored.contains(&"pooler.weight".into()), learns_pooler, "{base}");

        sandbox.run("export run --merge --out merged").expect(0);
        assert!((loss(&sandbox, "merged", "rows.csv") - trained).abs() < 1e-5, "{base}");
        sandbox.run("export run --out adapter").expect(0);
        let read = |file| serde_json::from_str::<Value>(&sandbox.read(file)).unwrap();
        assert_eq!(read("adapter/adapter_config.json")["modules_to_save"], head);
        assert_eq!(read("adapter/classes.json"), json!(["down", "left", "up"]));
    }
}

#[test]
fn a_head_alone_learns_on_a_frozen_bert_that_was_saved_without_its_pooler() {
    let sandbox = with_tables(&["bert-classifier"]);
    remove_head(&sandbox, "bert-classifier", &["classifier", "pooler"]);
    assert_refused(&sandbox, "eval bert-classifier --data text.txt", "an encoder with no head");
    let frozen = "--set train.lora_rank=0 --set train.trainable= --set model.pooling=mean";
    let summary = sandbox.json(&format!("{TRAIN} --from bert-classifier {frozen} --out run"));
    assert_eq!(summary["verdict"], "learnt");
    assert_refused(&sandbox, "export run", "model.pooling");
}

#[test]
fn a_model_that_has_a_head_keeps_its_classes_in_their_order_and_takes_new_ones() {
    let sandbox = with_tables(&["distilbert-classifier"]);
    let classes = |model: &str| sandbox.json(&format!("predict {model} --data rows.csv"))["classes"].clone();
    assert_eq!(classes("distilbert-classifier"), json!(["up", "down", "left"]));
    sandbox.write("rows.csv", sandbox.read("rows.csv") + &"ru,right\n".repeat(9));
    sandbox.run(&format!("{TRAIN} --from distilbert-classifier --set train.steps=300 --out run")).expect(0);
    assert_eq!(classes("run").as_array().unwrap().len(), 4);
    assert!(loss(&sandbox, "run", "rows.csv") < LEARNT_LOSS);

    edit_json(
        &sandbox,
        "distilbert-classifier/config.json",
        "problem_type",
        json!("multi_label_classification"),
    );
    assert_refused(&sandbox, "predict distilbert-classifier --data rows.csv", "problem_type");
}

#[test]
fn an_exported_regression_predicts_in_the_unit_of_its_labels() {
    let sandbox = with_tables(&["bert-classifier", "gpt2"]);
    remove_head(&sandbox, "bert-classifier", &["classifier"]);
    let train = format!("{} --set model.task=regress --out run", TRAIN.replace("rows.csv", "numbers.csv"));
    sandbox.run(&format!("{train} --from bert-classifier")).expect(0);
    sandbox.run("export run --merge --out merged").expect(0);
    let [own, exported] = ["run", "merged"].map(|model| {
        let labels =
            sandbox.json(&format!("predict {model} --data numbers.csv --engine float"))["labels"].clone();
        serde_json::from_value::<Vec<f64>>(labels).unwrap()
    });
    assert!((own[0] - 100.0).abs() < 10.0, "{own:?}");
    assert!(own.iter().zip(exported).all(|(own, exported)| (own - exported).abs() < 1e-3));

    sandbox.run(&format!("{train} --from gpt2")).expect(0);
    assert_refused(&sandbox, "export run", "no bias to hold the labels' mean");
}

#[test]
fn the_options_of_bert_and_qwen3_are_bit_exact_on_the_rtl() {
    let sandbox = with_tables(&[]);
    let model = "family=bert kind=encoder post_norm=true token_types=2 qk_norm=true head_width=3 heads=2 width=4 \
        mlp_width=4 norm=layernorm norm_affine=true norm_epsilon=1e-12 activation=exactgelu bias=true context=8";
    let model = String::from_iter(model.split_whitespace().map(|setting| format!(" --set model.{setting}")));
    let train =
        "--set train.lora_rank=0 --set train.batch=2 --set train.steps=2 --set train.init_deviation=0.3";
    let line = format!("diff classifier --data rows.csv {model} {train} --set hardware.multipliers=32");
    assert_eq!(sandbox.json(&line)["bit_exact"], true);
}
