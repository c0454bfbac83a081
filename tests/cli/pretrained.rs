//! Fine-tuning the tiny Hugging Face models in `tests/oracle/hub/`.

use std::fs;

use serde_json::{Value, json};

use crate::sandbox::{Sandbox, project_file};

pub const LORA: &str = "train lora --data text.txt --engine golden --set train.learning_rate=0.005";

/// A sandbox with a folder for each of a few language models, and `text.txt`.
pub fn with_models() -> Sandbox {
    with_folders(&["gpt2", "llama", "qwen3"])
}

/// A sandbox with these folders of `tests/oracle/hub/`, and `text.txt`.
pub fn with_folders(folders: &[&str]) -> Sandbox {
    let (sandbox, root) = (Sandbox::new(), project_file("tests/oracle/hub"));
    sandbox.write("text.txt", fs::read(root.join("text.txt")).unwrap());
    for folder in folders {
        for file in fs::read_dir(root.join(folder)).unwrap().map(Result::unwrap) {
            sandbox
                .write(&format!("{folder}/{}", file.file_name().display()), fs::read(file.path()).unwrap());
        }
    }
    sandbox
}

fn loss(sandbox: &Sandbox, model: &str) -> f64 {
    sandbox.json(&format!("eval {model} --data text.txt --set model.context=16"))["loss"].as_f64().unwrap()
}

#[track_caller]
pub fn assert_refused(sandbox: &Sandbox, line: &str, cause: &str) {
    let message = sandbox.run(line).expect(2).stderr;
    assert!(message.contains(cause), "{message}");
}

pub fn edit_json(sandbox: &Sandbox, file: &str, key: &str, value: Value) {
    let mut settings: Value = serde_json::from_str(&sandbox.read(file)).unwrap();
    settings[key] = value;
    sandbox.write(file, settings.to_string());
}

#[test]
fn an_adapter_learns_as_in_float_and_its_merged_export_reads_back_with_the_same_loss() {
    let sandbox = with_models();
    for family in ["gpt2", "llama", "qwen3"] {
        let before = loss(&sandbox, family);
        assert!((before - loss(&sandbox, &format!("{family} --engine float"))).abs() < 0.005);
        let line = format!("{LORA} --from {family} --set model.context=16 --set numerics.bits=24");
        let fixed = sandbox.json(&format!("{line} --out run"))["heldout_loss"].as_f64().unwrap();
        let float = sandbox.json(&format!("{} --out float", line.replace("golden", "float")));
        assert!((fixed - float["heldout_loss"].as_f64().unwrap()).abs() < 0.005, "{fixed} against {float}");
        let after = loss(&sandbox, "run");
        assert!(after < before - 0.1, "{family}: from {before} to {after}");

        sandbox.run("export run --merge --out merged").expect(0);
        assert!((loss(&sandbox, "merged") - after).abs() < 0.005);
        sandbox.run("export run --out adapter").expect(0);
        let settings: Value = serde_json::from_str(&sandbox.read("adapter/adapter_config.json")).unwrap();
        let targets = if family == "gpt2" { json!(["c_attn"]) } else { json!(["q_proj", "v_proj"]) };
        assert_eq!((&settings["r"], &settings["target_modules"]), (&json!(8), &targets));
        assert!(
            !sandbox.json("sample run --prompt ka --length 40")["samples"][0].as_str().unwrap().is_empty()
        );
    }
}

#[test]
fn a_lora_checkpoint_holds_no_frozen_weight_and_continues_to_the_same_bits() {
    let sandbox = with_models();
    let hash = |flags: &str| sandbox.json(&format!("{LORA} {flags}"))["weights_sha256"].clone();
    hash("--from llama --set train.steps=4 --out half");
    assert_eq!(
        hash("--from llama --from half --set train.steps=8"),
        hash("--from llama --set train.steps=8")
    );
    let bytes = fs::read(sandbox.path("half/model.safetensors")).unwrap();
    let file = safetensors::SafeTensors::deserialize(&bytes).unwrap();
    assert!(file.len() == 24 && file.names().iter().all(|name| name.contains(".lora_")));
}

#[test]
fn an_adapter_is_bit_exact_on_the_rtl_and_has_an_estimate_and_an_image() {
    let sandbox = with_models();
    let run = "lora --from llama --data text.txt --set model.context=4 --set train.steps=2 --set hardware.multipliers=32";
    assert_eq!(sandbox.json(&format!("diff {run}"))["bit_exact"], true);
    assert_eq!(sandbox.json(&format!("estimate {run}"))["parameters"], 8280);
    let run = format!("{run} --set numerics.bits=24 --set hardware.memory=sram");
    let trained = sandbox.json(&format!("train {run} --engine golden"));
    assert_eq!(sandbox.json(&format!("image {run}"))["weights_sha256"], trained["weights_sha256"]);
}

#[test]
fn an_adapter_takes_its_moved_base_and_refuses_any_other() {
    let sandbox = with_models();
    sandbox.run(&format!("{LORA} --from llama --set train.steps=3 --out run")).expect(0);
    let expected = loss(&sandbox, "run");
    fs::rename(sandbox.path("llama"), sandbox.path("moved")).unwrap();
    assert_refused(&sandbox, "sample run", "give it with --base");
    assert_eq!(loss(&sandbox, "run --base moved"), expected);
    assert_refused(&sandbox, "sample run --base gpt2", "is not the base");

    let shard = sandbox.path("moved/model-00002-of-00002.safetensors");
    let mut bytes = fs::read(&shard).unwrap();
    *bytes.iter_mut().nth_back(1).unwrap() ^= 1;
    fs::write(&shard, &bytes).unwrap();
    assert_refused(&sandbox, "export run --base moved", "is not the base");
}

#[test]
fn an_adapter_never_replaces_its_base() {
    let sandbox = Sandbox::new();
    sandbox.run("train llama-mini --engine golden --set train.steps=50 --out run").expect(0);
    let line = "train llama-mini --engine golden --set train.steps=20 --set train.lora_rank=2 --from run";
    assert_refused(&sandbox, &format!("{line} --out run"), "would replace its own base");
    sandbox.run(&format!("{line} --out adapter")).expect(0);
    sandbox.run("sample adapter").expect(0);
}

#[test]
fn what_is_not_implemented_is_refused_by_name() {
    for (family, key, value, cause) in [
        ("llama", "model_type", json!("gemma"), "model_type is gemma"),
        ("llama", "rope_scaling", json!({"type": "linear", "factor": 2}), "scaled RoPE"),
        ("llama", "rope_parameters", json!({"rope_type": "llama3"}), "states no factor"),
        ("llama", "rope_parameters", json!({"rope_type": "yarn"}), "yarn"),
        ("qwen3", "use_sliding_window", json!(true), "use_sliding_window"),
        ("llama", "head_dim", json!(8), "config.json needs"),
        ("llama", "hidden_act", json!("gelu"), "hidden_act"),
        ("llama", "mlp_bias", json!(true), "lacks the tensor model.layers.0.mlp.gate_proj.bias"),
        ("llama", "quantization_config", json!({"bits": 4}), "quantization_config"),
        ("llama", "num_hidden_layers", json!(1), "layers.1."),
        ("llama", "intermediate_size", json!(21), "config.json needs"),
        ("llama", "vocab_size", json!(300_000), "model.vocab"),
        ("llama", "vocab_size", json!(30), "the tokenizer has 36 tokens, and the model only 30"),
        ("gpt2", "activation_function", json!("silu"), "activation_function"),
        ("gpt2", "scale_attn_by_inverse_layer_idx", json!(true), "scale_attn_by_inverse_layer_idx"),
        ("gpt2", "n_head", json!(0), "model.heads"),
        ("gpt2", "n_embd", json!("wide"), "n_embd"),
    ] {
        let sandbox = with_models();
        edit_json(&sandbox, &format!("{family}/config.json"), key, value);
        assert_refused(&sandbox, &format!("sample {family}"), cause);
    }
    let sandbox = with_models();
    assert_refused(&sandbox, &format!("{LORA} --from gpt2 --set model.width=24"), "does not suit the model");
    assert_refused(&sandbox, "sample gpt2 --set model.context=17", "learnt 16 positions");
    assert_refused(
        &sandbox,
        &format!("{LORA} --from gpt2 --set train.lora_targets=gate"),
        "this model lacks",
    );
    assert_refused(&sandbox, &format!("{LORA} --from gpt2 --set train.trainable=h.0.*"), "matches no weight");
    assert_refused(
        &sandbox,
        &format!("{LORA} --from gpt2 --set train.trainable=*norm*"),
        "nothing would learn",
    );
}

#[test]
fn a_cut_file_a_missing_shard_and_a_pickle_are_named() {
    let sandbox = with_models();
    let whole = fs::read(sandbox.path("gpt2/model.safetensors")).unwrap();
    for length in [0, 5, 100, whole.len() - 1] {
        sandbox.write("gpt2/model.safetensors", &whole[..length]);
        assert_refused(&sandbox, "sample gpt2", "cut short");
    }
    fs::remove_file(sandbox.path("gpt2/model.safetensors")).unwrap();
    sandbox.write("gpt2/pytorch_model.bin", "PK\u{3}\u{4} and so on");
    assert_refused(&sandbox, "sample gpt2", "pickle");
    assert_refused(&sandbox, "sample gpt2/pytorch_model.bin", "pickle");
    fs::remove_file(sandbox.path("llama/model-00002-of-00002.safetensors")).unwrap();
    assert_refused(&sandbox, "sample llama", "model-00002-of-00002.safetensors is missing");
    sandbox.write("llama/tokenizer.json", &sandbox.read("llama/tokenizer.json")[..900]);
    assert_refused(&sandbox, "sample llama", "tokenizer.json is cut short");
}

#[test]
fn records_join_into_a_stream_or_are_prompts_and_completions() {
    let sandbox = with_models();
    let record =
        |line: &str| json!({ "prompt": line, "text": if line.starts_with("ka") { "mi" } else { "no" } });
    let text = sandbox.read("text.txt");
    let words = text.split_whitespace().take(300);
    sandbox.write("mine.jsonl", String::from_iter(words.map(|word| format!("{}\n", record(word)))));
    // Each record is one token and the end of a text, and the first token is no target.
    assert_eq!(sandbox.json("eval llama --data mine.jsonl --set data.column=text")["targets"], 2 * 300 - 1);

    let settings =
        "--set data.prompt_column=prompt --set train.steps=300 --set train.lora_targets=all-linear";
    let line = LORA.replace("text.txt", "mine.jsonl");
    sandbox.run(&format!("{line} --from llama {settings} --out run")).expect(0);
    assert!(sandbox.json("eval run --data mine.jsonl")["exact_match"].as_f64().unwrap() > 0.95);
    let word = text.split_whitespace().next().unwrap();
    assert_eq!(sandbox.json(&format!("sample run --prompt {word}"))["samples"][0], record(word)["text"]);
}

#[test]
fn a_completion_is_scored_as_the_line_after_its_prompt() {
    let sandbox = with_models();
    let nats = |record: Value, settings: &str| {
        sandbox.write("one.jsonl", record.to_string());
        let score = sandbox.json(&format!("eval gpt2 --engine float --data one.jsonl {settings}"));
        score["loss"].as_f64().unwrap() * score["targets"].as_f64().unwrap()
    };
    // What is left is the cost of the prompt, whatever follows it.
    let [one, other] = ["mi", "no<|endoftext|>ka"].map(|text| {
        nats(json!({ "text": format!("kami\n{text}") }), "--set data.format=lines")
            - nats(json!({ "prompt": "kami", "text": text }), "--set data.prompt_column=prompt")
    });
    assert!(one > 0.0 && (one - other).abs() < 1e-6, "{one} {other}");
}

#[test]
fn a_model_trains_from_scratch_on_a_tokenizer_that_its_checkpoint_keeps() {
    let sandbox = with_models();
    let line = "train llama-mini --engine golden --data text.txt --set data.tokenizer=gpt2/tokenizer.json";
    assert_refused(&sandbox, &format!("{line} --set model.vocab=30"), "the tokenizer has 36 tokens");
    assert_eq!(sandbox.json(&format!("{line} --set train.steps=300 --out run"))["verdict"], "learnt");
    fs::remove_dir_all(sandbox.path("gpt2")).unwrap();
    assert!(loss(&sandbox, "run") < 2.5);
}

#[test]
fn an_export_and_plain_weights_read_back_as_the_model_that_they_came_from() {
    let sandbox = Sandbox::new();
    sandbox.write("text.txt", fs::read(project_file("tests/oracle/hub/text.txt")).unwrap());
    for preset in ["gpt2-mini", "llama-mini"] {
        let train = format!("train {preset} --data text.txt --engine float");
        sandbox.run(&format!("{train} --set train.steps=100 --out run")).expect(0);
        sandbox.run("export run --out export").expect(0);
        let expected = loss(&sandbox, "run");
        assert_eq!(loss(&sandbox, "export --engine float --set data.format=lines"), expected);

        let bytes = fs::read(sandbox.path("run/model.safetensors")).unwrap();
        let tensors = safetensors::SafeTensors::deserialize(&bytes).unwrap().tensors();
        sandbox.write("plain.safetensors", safetensors::serialize(tensors, None).unwrap());
        sandbox
            .run(&format!(
                "{train} --set train.learning_rate=0 --set train.steps=1 --from plain.safetensors --out again"
            ))
            .expect(0);
        assert_eq!(loss(&sandbox, "again"), expected);
        assert_refused(&sandbox, "train microgpt --data text.txt --from plain.safetensors", "[model] table");
    }
}

#[test]
fn new_symbols_get_rows_and_the_old_ones_keep_theirs() {
    let sandbox = Sandbox::new();
    sandbox.write("text.txt", "bob\ndob\nodd\nbod\n".repeat(10));
    sandbox.write("more.txt", "bob\nabba\nzoé\ncod\n".repeat(10));
    for preset in ["microgpt", "gpt2-mini", "encoder"] {
        let train = format!("train {preset} --engine golden --set train.steps=400");
        sandbox.run(&format!("{train} --data text.txt --out old")).expect(0);
        let more = format!("{train} --data more.txt --from old --out new");
        // At a rate of zero the run stalls, and still saves its model.
        assert!(
            sandbox.run(&format!("{more} --set train.learning_rate=0")).expect(1).stderr.contains("aczé")
        );
        let [old, new] =
            ["old", "new"].map(|run| fs::read(sandbox.path(run).join("model.safetensors")).unwrap());
        let [old, new] = [&old, &new].map(|bytes| safetensors::SafeTensors::deserialize(bytes).unwrap());
        for (name, old) in old.iter().filter(|(name, _)| name.contains("token") || name.contains("head")) {
            let row_bytes = old.data().len() / old.shape()[0];
            let rows = Vec::from_iter(new.tensor(name).unwrap().data().chunks(row_bytes));
            assert_eq!(rows.len(), old.shape()[0] + 4);
            // The boundary, b, d, o, and an encoder's mask.
            assert!(old.data().chunks(row_bytes).zip([0, 2, 4, 5, 8]).all(|(row, token)| row == rows[token]));
        }
        assert!(sandbox.json(&more)["verdict"] == "learnt");
        assert_refused(
            &sandbox,
            &format!("{more} --set train.trainable=layers.*"),
            "not in the model's vocabulary",
        );
    }
}

#[test]
fn the_files_of_format_2_still_open() {
    let sandbox = with_models();
    let adapter = fs::read(project_file("tests/fixtures/format-2/adapter.safetensors")).unwrap();
    sandbox.write("adapter.safetensors", adapter);
    assert!((loss(&sandbox, "adapter.safetensors --base llama") - 3.380_616_585_702).abs() < 1e-9);
    assert_refused(&sandbox, "estimate tinytapeout-small --set model.vocab=400", "hardware.wide_ids = true");
}
