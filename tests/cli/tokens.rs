//! A pretrained model is given the tokens that `transformers` would give it, and its export keeps them.

use std::fs;

use serde_json::{Value, json};

use crate::{
    pretrained::with_models,
    sandbox::{Sandbox, project_file},
};

const PAIRS: &str = "--set data.prompt_column=q --set data.column=a";
const TEMPLATE: &str = "{% for m in messages %}{{ {'user': 'ru', 'assistant': 'no'}[m.role] }}\n{{ m.content }}\
    {{ eos_token }}\n{% endfor %}{% if add_generation_prompt %}no\n{% endif %}";

fn read_json(sandbox: &Sandbox, file: &str) -> Value {
    serde_json::from_str(&sandbox.read(file)).unwrap()
}

fn write_records(sandbox: &Sandbox, file: &str, records: impl IntoIterator<Item = Value>) {
    sandbox.write(file, String::from_iter(records.into_iter().map(|record| format!("{record}\n"))));
}

fn write_pairs(sandbox: &Sandbox) {
    write_records(
        sandbox,
        "pairs.jsonl",
        ["ru", "no", "mi", "lé"].map(|prompt| json!({ "q": prompt, "a": "mi" })),
    );
}

/// Makes the model's tokenizer put `<s>` before a text, as Llama's does.
fn put_begin_first(sandbox: &Sandbox, model: &str) {
    let file = format!("{model}/tokenizer.json");
    let mut tokenizer = read_json(sandbox, &file);
    let processor = &mut tokenizer["post_processor"];
    processor["single"]
        .as_array_mut()
        .unwrap()
        .insert(0, json!({ "SpecialToken": { "id": "<s>", "type_id": 0 } }));
    processor["special_tokens"] = json!({ "<s>": { "id": "<s>", "ids": [0], "tokens": ["<s>"] } });
    sandbox.write(&file, tokenizer.to_string());
}

/// The loss and the count of targets that `eval` gives for one record.
fn score(sandbox: &Sandbox, model: &str, record: Value, settings: &str) -> (f64, u64) {
    write_records(sandbox, "one.jsonl", [record]);
    let score = sandbox.json(&format!("eval {model} --engine float --data one.jsonl {settings}"));
    (score["loss"].as_f64().unwrap(), score["targets"].as_u64().unwrap())
}

fn greedy(sandbox: &Sandbox, arguments: &str) -> String {
    let result = sandbox.json(&format!("sample {arguments} --engine float --temperature 0 --count 1"));
    result["samples"][0].as_str().unwrap().into()
}

#[test]
fn a_text_starts_with_a_special_token_only_if_the_tokenizer_puts_one_and_never_with_two() {
    let sandbox = with_models();
    let line = |text: &str| score(&sandbox, "llama", json!({ "text": text }), "--set data.format=lines");
    let bare = line("ru mi");
    let marked = line("<s>ru mi<|endoftext|>");
    assert_eq!(marked.1, bare.1 + 1);
    let samples = |prompt: &str| {
        sandbox.json(&format!("sample llama --engine float --prompt {prompt} --length 4 --count 8"))
    };
    let marked_samples = samples("<s>ru");
    assert_ne!(samples("ru"), marked_samples);

    put_begin_first(&sandbox, "llama");
    assert_eq!([line("ru mi"), line("<s>ru mi<|endoftext|>")], [marked; 2]);
    assert_eq!(score(&sandbox, "llama", json!({ "text": "<s>ru mi<|endoftext|>" }), ""), marked);
    assert_eq!(score(&sandbox, "llama", json!({ "text": "ru mi" }), ""), marked);
    assert_eq!(samples("ru"), marked_samples);
    assert_eq!(samples("<s>ru"), marked_samples);
}

#[test]
fn every_stop_token_is_obeyed_and_exported_with_the_template_and_the_special_tokens() {
    let sandbox = with_models();
    let before = greedy(&sandbox, "llama --prompt ru --length 8");
    assert_ne!(before, "ru");
    let settings = json!({
        "eos_token": "<|endoftext|>", "unk_token": { "content": "<s>" }, "chat_template": "older",
        "name_or_path": "/home/someone/llama",
    });
    sandbox.write("llama/tokenizer_config.json", settings.to_string());
    sandbox.write("llama/chat_template.jinja", TEMPLATE);
    let stops = json!(Vec::from_iter(1..36));
    sandbox.write("llama/generation_config.json", json!({ "eos_token_id": stops }).to_string());
    assert_eq!(greedy(&sandbox, "llama --prompt ru --length 8"), "ru");

    let train = "train lora --from llama --data text.txt --engine float --set train.trainable_tokens=[]";
    sandbox
        .run(&format!(
            "{train} --set model.context=4 --set train.steps=1 --set data.heldout_tokens=4 --out run"
        ))
        .expect(0);
    for (flags, folder) in [("", "adapter"), ("--merge", "merged")] {
        sandbox.run(&format!("export run {flags} --out {folder}")).expect(0);
        let exported = read_json(&sandbox, &format!("{folder}/tokenizer_config.json"));
        assert_eq!(exported["chat_template"], TEMPLATE);
        assert_eq!(exported["unk_token"], "<s>");
        assert!(!exported.to_string().contains("someone"));
        assert_eq!(read_json(&sandbox, &format!("{folder}/generation_config.json"))["eos_token_id"], stops);
    }
    assert_eq!(read_json(&sandbox, "merged/config.json")["eos_token_id"], stops);
}

/// Gives the end token the row of another token in `gpt2`, as a model has that met neither in its training.
fn make_end_token_a_twin(sandbox: &Sandbox) {
    let bytes = fs::read(sandbox.path("gpt2/model.safetensors")).unwrap();
    let file = safetensors::SafeTensors::deserialize(&bytes).unwrap();
    let table = file.tensor("transformer.wte.weight").unwrap();
    let start = table.data().as_ptr().addr() - bytes.as_ptr().addr();
    let row_bytes = table.data().len() / table.shape()[0];
    let mut edited = bytes.clone();
    edited.copy_within(start..start + row_bytes, start + row_bytes);
    sandbox.write("gpt2/model.safetensors", edited);
}

#[test]
fn an_adapter_learns_to_stop_at_a_token_that_pretraining_never_used() {
    let sandbox = with_models();
    make_end_token_a_twin(&sandbox);
    write_pairs(&sandbox);
    let train = format!(
        "train lora --from gpt2 --data pairs.jsonl {PAIRS} --engine golden --set train.learning_rate=0.03 \
         --set model.context=8 --set train.lora_targets=all-linear"
    );
    let exact_match =
        |model: &str| sandbox.json(&format!("eval {model} --data pairs.jsonl"))["exact_match"].clone();
    sandbox.run(&format!("{train} --set train.trainable_tokens=[] --out frozen"));
    assert_eq!(exact_match("frozen"), 0.0);
    sandbox.run(&format!("{train} --out run")).expect(0);
    assert_eq!(exact_match("run"), 1.0);
    assert_eq!(sandbox.json("sample run --prompt no")["samples"][0], "mi");

    sandbox.run("export run --out adapter").expect(0);
    assert_eq!(read_json(&sandbox, "adapter/adapter_config.json")["trainable_token_indices"], json!([1]));
}

#[test]
fn trained_rows_merge_into_a_tied_or_untied_head_and_are_bit_exact_on_the_rtl() {
    let sandbox = with_models();
    write_pairs(&sandbox);
    for family in ["gpt2", "llama"] {
        // The prompts have token 15, so with tied embeddings its row is looked up too.
        let run = format!(
            "lora --from {family} --data pairs.jsonl {PAIRS} --set model.context=4 --set train.steps=4 \
             --set train.learning_rate=0.05 --set train.trainable_tokens=1,15 --set hardware.multipliers=32"
        );
        sandbox.run(&format!("train {run} --engine float --out run")).expect(0);
        sandbox.run("export run --merge --out merged").expect(0);
        let [adapted, merged] =
            ["run", "merged"].map(|model| score(&sandbox, model, json!({ "q": "ru", "a": "mi" }), PAIRS).0);
        assert!((adapted - merged).abs() < 1e-5, "{family}: {adapted} and {merged}");
        assert_eq!(sandbox.json(&format!("diff {run}"))["bit_exact"], true);
    }
}

#[test]
fn a_chat_is_scored_and_prompted_through_the_models_template() {
    let sandbox = with_models();
    sandbox.write("llama/chat_template.jinja", TEMPLATE);
    let messages = json!({ "messages": [{ "role": "user", "content": "lé" }, { "role": "assistant", "content": "mi" }] });
    let sharegpt =
        json!({ "conversations": [{ "from": "human", "value": "lé" }, { "from": "gpt", "value": "mi" }] });
    let by_hand = score(&sandbox, "llama", json!({ "q": "ru\nlé<|endoftext|>\nno\n", "a": "mi" }), PAIRS);
    assert_eq!(by_hand.1, 2);
    assert_eq!([messages.clone(), sharegpt].map(|chat| score(&sandbox, "llama", chat, "")), [by_hand; 2]);

    write_records(&sandbox, "chats.jsonl", vec![messages; 3]);
    sandbox
        .run("train lora --from llama --data chats.jsonl --engine float --set train.steps=1 --out run")
        .expect(0);
    let mut command =
        sandbox.command("sample run --length 6 --json --set data.chat=false --set data.prompt_column=q");
    let by_hand =
        crate::sandbox::Outcome::of(command.args(["--prompt", "ru\nlé<|endoftext|>\nno\n"])).expect(0);
    assert_eq!(by_hand.json()["samples"][0], greedy(&sandbox, "run --prompt lé --length 6"));
    assert_ne!(
        by_hand.json()["samples"][0],
        greedy(&sandbox, "run --prompt lé --length 6 --set data.chat=false --set data.prompt_column=q")
    );
}

#[test]
fn a_pretrained_model_reads_a_text_whole_that_is_longer_than_its_adapters_context() {
    let sandbox = with_models();
    write_pairs(&sandbox);
    let train =
        format!("train lora --from gpt2 --data pairs.jsonl {PAIRS} --engine float --set train.steps=1");
    sandbox.run(&format!("{train} --set model.context=4 --out run")).expect(0);
    let long = |settings| score(&sandbox, "run", json!({ "q": "ru no mi ru no", "a": "mi no" }), settings);
    assert_eq!(long(""), long("--set model.context=16"));
    assert_ne!(long(""), long("--set model.context=4"));
}

#[test]
fn nothing_that_is_published_has_a_local_path_and_the_adapter_still_finds_its_base() {
    let sandbox = with_models();
    fs::create_dir_all(sandbox.path("private/models")).unwrap();
    fs::rename(sandbox.path("llama"), sandbox.path("private/models/llama")).unwrap();
    fs::rename(sandbox.path("text.txt"), sandbox.path("private/text.txt")).unwrap();
    let train =
        "train lora --from private/models/llama --data private/text.txt --engine float --set train.steps=1";
    sandbox.run(&format!("{train} --set model.context=4 --set data.heldout_tokens=4 --out run")).expect(0);
    sandbox.run("export run --out adapter").expect(0);
    sandbox.run("export run --merge --out merged").expect(0);
    sandbox.run("report run").expect(0);
    let mut paths = ["run", "adapter", "merged"].map(|folder| sandbox.path(folder)).to_vec();
    while let Some(path) = paths.pop() {
        if path.is_dir() {
            paths.extend(fs::read_dir(&path).unwrap().map(|entry| entry.unwrap().path()));
            continue;
        }
        let text = String::from_utf8_lossy(&fs::read(&path).unwrap()).into_owned();
        assert!(!text.contains("private") && !text.contains("tapegrad tést"), "{}", path.display());
    }
    assert_eq!(read_json(&sandbox, "adapter/adapter_config.json")["base_model_name_or_path"], "llama");

    // On another machine, the base is found if it lies beside the run.
    fs::remove_dir_all(sandbox.path(".state")).unwrap();
    assert!(sandbox.run("sample run").expect(2).stderr.contains("give it with --base"));
    fs::rename(sandbox.path("private/models/llama"), sandbox.path("llama")).unwrap();
    sandbox.run("sample run --length 1").expect(0);
}

#[test]
fn an_adapter_of_format_2_keeps_its_begin_token_and_its_export_puts_that() {
    let sandbox = with_models();
    sandbox.write(
        "old.safetensors",
        fs::read(project_file("tests/fixtures/format-2/adapter.safetensors")).unwrap(),
    );
    let old = |record, settings| score(&sandbox, "old.safetensors --base llama", record, settings);
    // These are the losses of the release that wrote the file.
    let line = old(json!({ "text": "<s>ru mi" }), "--set data.format=lines");
    let pair = old(json!({ "q": "ru", "a": "mi" }), PAIRS);
    assert!(
        (line.0 - 4.613_624_097_257).abs() < 1e-9 && (pair.0 - 5.725_332_447_320).abs() < 1e-9,
        "{line:?} {pair:?}"
    );

    write_pairs(&sandbox);
    let train =
        format!("train lora --from old.safetensors --base llama --data pairs.jsonl {PAIRS} --engine float");
    sandbox.run(&format!("{train} --set train.steps=1 --out run")).expect(0);
    sandbox.run("export run --merge --out merged").expect(0);
    let [adapted, merged] =
        ["run", "merged"].map(|model| score(&sandbox, model, json!({ "q": "ru", "a": "mi" }), PAIRS).0);
    assert!((adapted - merged).abs() < 1e-5, "{adapted} and {merged}");
}

#[test]
fn top_k_and_top_p_narrow_the_draw_to_the_likeliest_token() {
    let sandbox = with_models();
    let sample = |flags: &str| {
        sandbox.json(&format!("sample gpt2 --engine float --prompt ru --length 8 {flags}"))["samples"].clone()
    };
    let likeliest = sample("--temperature 0");
    assert_ne!(sample("--top-k 0 --top-p 1"), likeliest);
    assert_eq!([sample("--top-k 1"), sample("--top-p 0.001")], [likeliest.clone(), likeliest]);
    assert!(sandbox.run("sample gpt2 --top-p 1.5").expect(2).stderr.contains("from 0 to 1"));
}

#[test]
fn a_model_that_is_fine_tuned_at_a_short_context_keeps_its_later_positions() {
    let sandbox = with_models();
    let train = "train lora --data text.txt --engine float --set train.steps=1 --set train.learning_rate=0 \
        --set data.heldout_tokens=4";
    sandbox
        .run(&format!("{train} --from gpt2 --set train.lora_rank=0 --set model.context=4 --out run"))
        .expect(0);
    sandbox.run(&format!("{train} --from run --set model.context=8 --out adapter")).expect(0);
    sandbox.run("export run --out whole").expect(0);
    sandbox.run("export adapter --merge --out merged").expect(0);
    let long =
        |model| score(&sandbox, model, json!({ "text": "ru no mi ru no mi no" }), "--set data.format=lines");
    let (expected_loss, expected_tokens) = long("gpt2");
    assert!(expected_tokens > 8);
    for model in ["run", "adapter", "whole", "merged"] {
        let (loss, tokens) = long(model);
        assert!(tokens == expected_tokens && (loss - expected_loss).abs() < 1e-12, "{model}: {loss}");
    }
}

#[test]
fn a_model_with_no_tokenizer_is_not_given_characters_that_cannot_be_its_tokens() {
    let sandbox = with_models();
    fs::remove_file(sandbox.path("gpt2/tokenizer.json")).unwrap();
    sandbox.write("few.txt", "abc\nabc\n");
    let eval = "eval gpt2 --data few.txt --engine float";
    assert!(sandbox.run(eval).expect(2).stderr.contains("--set model.vocab=38"));
    sandbox.run(&format!("{eval} --set model.vocab=38")).expect(0);
}

#[test]
fn the_files_of_format_3_still_open() {
    let sandbox = with_models();
    for name in ["chat-adapter.safetensors", "short-context.safetensors", "chats.jsonl"] {
        sandbox.write(name, fs::read(project_file("tests/fixtures/format-3").join(name)).unwrap());
    }
    // The adapter has a trained row and the plain chat template. The other model needs its later positions here.
    for (model, expected) in [("chat-adapter", 1.866_363_396_540), ("short-context", 4.574_817_438_976)] {
        let engine = if model == "chat-adapter" { "golden" } else { "float" };
        let score = sandbox.json(&format!("eval {model}.safetensors --data chats.jsonl --engine {engine}"));
        assert!((score["loss"].as_f64().unwrap() - expected).abs() < 1e-9, "{model}: {score}");
    }
    sandbox.run("export chat-adapter.safetensors --out adapter").expect(0);
    assert_eq!(read_json(&sandbox, "adapter/generation_config.json")["eos_token_id"], json!([1, 35]));
    assert!(read_json(&sandbox, "adapter/tokenizer_config.json")["chat_template"].is_string());
}
