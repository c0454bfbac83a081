//! Models that learn completions of prompts.

use serde_json::json;

use crate::sandbox::Sandbox;

/// Made-up languages, each with the syllables of its words.
const LANGUAGES: [(&str, [&str; 6]); 3] = [
    ("north", ["ka", "ti", "ru", "ko", "sa", "ne"]),
    ("south", ["ra", "to", "ni", "se", "ku", "la"]),
    ("isles", ["an", "ik", "or", "ul", "es", "at"]),
];

/// Made-up words, each with its language. None comes twice, and each language has a third of them.
fn labelled(numbers: std::ops::Range<usize>) -> Vec<(String, &'static str)> {
    let row = |number: usize| {
        let (label, syllables) = LANGUAGES[number % 3];
        // Four digits in base 6 choose the syllables. Stepping by 125 reaches each of the 1,296 words once.
        let digits = number / 3 * 125 % 1296;
        ([1, 6, 36, 216].map(|unit| syllables[digits / unit % 6]).concat(), label)
    };
    numbers.map(row).collect()
}

fn write_table(sandbox: &Sandbox, name: &str, rows: &[(String, &str)]) {
    let rows = rows.iter().enumerate().map(|(id, (word, label))| format!("{id},{word},{label}\n"));
    sandbox.write(name, format!("id,Text,Label\n{}", String::from_iter(rows)));
}

#[test]
fn a_model_trained_on_the_rtl_labels_held_out_rows_far_better_than_the_commonest_label() {
    let sandbox = Sandbox::new();
    write_table(&sandbox, "train.csv", &labelled(0..900));
    write_table(&sandbox, "check.csv", &labelled(900..1050));
    let summary = sandbox.json(
        "train microgpt --data train.csv --set data.prompt_column=text --set data.validation=check.csv \
         --set train.steps=2000 --out run",
    );
    assert_eq!(summary["bit_exact"], true);
    let score = sandbox.json("eval run --data check.csv --engine rtl");
    assert!(score["exact_match"].as_f64().unwrap() > 0.8, "{score}");
    assert_eq!((&score["loss"], score["targets"].as_u64()), (&summary["heldout_loss"], Some(150 * 6)));
}

#[test]
fn sample_gives_the_answers_that_eval_counts() {
    let sandbox = Sandbox::new();
    let rows = labelled(900..930);
    write_table(&sandbox, "train.csv", &labelled(0..900));
    write_table(&sandbox, "check.csv", &rows);
    let train = "train microgpt --engine golden --data train.csv --set data.prompt_column=text --out run";
    // The run is short, so that some answers are wrong.
    let summary = sandbox.json(&format!("{train} --set train.steps=150"));
    let answer = |word: &str| sandbox.run(&format!("sample run --prompt {word}")).expect(0).stdout;
    let right = rows.iter().filter(|(word, label)| answer(word) == format!("{label}\n")).count();
    assert!(0 < right && right < rows.len(), "{right}");
    assert_eq!(sandbox.json("eval run --data check.csv")["exact_match"], right as f64 / rows.len() as f64);

    let first = &labelled(0..1)[0].0;
    assert_eq!(summary["samples"][0], format!("{first} -> {}", answer(first).trim_end()));
    assert!(sandbox.run("sample run").expect(2).stderr.contains("--prompt"));

    // Each answered prompt has a line of its own.
    let printed = sandbox.run(&format!("{train} --set train.steps=150")).expect(0).stdout;
    assert_eq!(
        printed.lines().filter(|line| line.contains(" -> ")).count(),
        summary["samples"].as_array().unwrap().len()
    );
}

#[test]
fn long_prompts_are_shortened_and_counted_and_the_advised_context_holds_them() {
    let sandbox = Sandbox::new();
    let rows = Vec::from_iter(labelled(0..60).into_iter().map(|(word, label)| (word.repeat(4), label)));
    write_table(&sandbox, "long.csv", &rows);
    let train =
        "train microgpt --engine golden --data long.csv --set data.prompt_column=text --set train.steps=5";
    let stderr = sandbox.run(train).expect(0).stderr;
    let shortened = sandbox.json("eval build/microgpt --data long.csv");
    assert!(shortened["shortened_prompts"] == 60 && shortened["targets"] == 60 * 6, "{shortened}");

    let notice = stderr.lines().find(|line| line.contains("60 of the 60 prompts")).expect(&stderr);
    let outcome = sandbox.run(&format!("{train} {}", &notice[notice.find("--set").unwrap()..])).expect(0);
    assert!(!outcome.stderr.contains("model.context"), "{}", outcome.stderr);
    assert_eq!(sandbox.json("eval build/microgpt --data long.csv")["shortened_prompts"], 0);
}

#[test]
fn sample_and_eval_agree_on_chats_with_long_prompts_long_answers_and_unknown_symbols() {
    let sandbox = Sandbox::new();
    let write_chats = |name: &str, rows: &[(String, &str)]| {
        let chat = |(prompt, answer): &(String, &str)| {
            let turns = json!([{ "from": "human", "value": prompt }, { "from": "gpt", "value": answer }]);
            format!("{}\n", json!({ "conversations": turns }))
        };
        sandbox.write(name, String::from_iter(rows.iter().map(chat)));
    };
    write_chats("train.jsonl", &labelled(0..90));
    let mut rows = labelled(90..102);
    rows[0].0.push('§');
    rows[1].1 = "sou§th";
    write_chats("check.jsonl", &rows);
    // In this context, every prompt is shortened and every answer takes a second window.
    sandbox.json(
        "train microgpt --engine golden --data train.jsonl --set model.context=8 --set train.steps=300 --out run",
    );
    let answer = |word: &str| sandbox.run(&format!("sample run --prompt {word}")).expect(0).stdout;
    let right = rows.iter().filter(|(word, label)| answer(word) == format!("{label}\n")).count();
    assert!(0 < right && right < rows.len(), "{right}");
    let score = sandbox.json("eval run --data check.jsonl");
    assert_eq!(score["exact_match"], right as f64 / rows.len() as f64);
    assert!(score["shortened_prompts"] == rows.len() && score["unknown_symbols"] == 2, "{score}");
}
