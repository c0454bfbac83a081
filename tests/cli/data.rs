//! Records, held-out data, and the notices about data.

use std::process::Command;

use serde_json::json;

use crate::sandbox::{Outcome, Sandbox};

const TRAIN: &str = "train microgpt --engine golden";

/// Distinct words of three syllables, up to 1,331 of them. Stepping by 37 mixes their order.
fn words(count: usize) -> Vec<String> {
    const SYLLABLES: [&str; 11] = ["ka", "lé", "mi", "no", "ru", "sa", "te", "vi", "do", "bu", "ge"];
    let word =
        |number: usize| [number, number / 11, number / 121].map(|digit| SYLLABLES[digit % 11]).concat();
    (0..count).map(|number| word(number * 37 % 1331)).collect()
}

/// A text with one line for each word, which `line` makes from the word's number and the word.
fn lines(words: &[String], line: impl Fn(usize, &str) -> String) -> String {
    words.iter().enumerate().map(|(number, word)| line(number, word) + "\n").collect()
}

/// The flags at the end of the notice that has `cue` in it.
fn advice<'a>(stderr: &'a str, cue: &str) -> &'a str {
    let notice = stderr.lines().find(|line| line.contains(cue)).expect(stderr);
    &notice[notice.find("--set").expect(notice)..]
}

#[test]
fn every_kind_of_records_trains_the_weights_of_the_plain_list() {
    let sandbox = Sandbox::new();
    let words = words(40);
    let weights = |name: &str, contents: Vec<u8>| {
        sandbox.write(name, contents);
        sandbox.json(&format!("{TRAIN} --set train.steps=40 --data {name}"))["weights_sha256"].clone()
    };
    let clean = weights("words.txt", words.join("\n").into());
    let sheet =
        format!("\u{feff}Words\t\r\nword\tshare\r\n{}", lines(&words, |n, word| format!("{word}\t0,{n}\r")));
    for (name, contents) in [
        ("words.csv", format!("name,count\n{}", lines(&words, |n, word| format!("\"{word}\",{n}"))).into()),
        ("words.TSV", sheet.encode_utf16().flat_map(u16::to_le_bytes).collect()),
        ("words.json", json!(words).to_string().into()),
        ("words.jsonl", lines(&words, |n, word| json!({ "id": n, "text": word }).to_string()).into()),
    ] {
        assert_eq!(weights(name, contents), clean, "{name}");
    }

    assert_ne!(weights("counts.txt", lines(&words, |n, word| format!("{word},F,{n}")).into()), clean);
    let train = format!("{TRAIN} --set train.steps=40 --data counts.txt");
    let stderr = sandbox.run(&train).expect(0).stderr;
    assert_eq!(
        sandbox.json(&format!("{train} {}", advice(&stderr, "looks like a table")))["weights_sha256"],
        clean
    );
}

#[test]
fn a_list_that_repeats_itself_also_gets_the_loss_on_unseen_lines() {
    let sandbox = Sandbox::new();
    let rare = words(300);
    let common = words(1331).split_off(1320);
    sandbox.write("repeats.txt", lines(&[rare, vec![common; 100].concat()].concat(), |_, word| word.into()));
    let run = sandbox.json(&format!("{TRAIN} --data repeats.txt --set train.steps=3000"));
    let [all, unseen] = ["heldout_loss", "unseen_loss"].map(|key| run[key].as_f64().unwrap());
    assert!(unseen > all + 0.2, "{run}");
}

#[test]
fn eval_names_a_tensor_that_saturates() {
    let sandbox = Sandbox::new();
    sandbox.write("words.txt", words(100).join("\n"));
    sandbox.json(&format!("{TRAIN} --data words.txt --out run"));
    assert_eq!(sandbox.json("eval run --data words.txt")["saturations"], 0);
    let tight = sandbox.run("eval run --data words.txt --set numerics.tensors.logits=Q2.14 --json").expect(0);
    assert!(tight.stderr.contains("logits saturated Q2.14"), "{}", tight.stderr);
    assert!(tight.json()["saturations"].as_u64().unwrap() > 0);
}

#[test]
fn another_column_of_the_same_file_is_other_data() {
    let sandbox = Sandbox::new();
    let reversed = |word: &str| String::from_iter(word.chars().rev());
    sandbox.write(
        "two.csv",
        format!("a,b\n{}", lines(&words(40), |_, word| format!("{word},{}", reversed(word)))),
    );
    let train = format!("{TRAIN} --data two.csv --set data.column=");
    sandbox.run(&format!("{train}a --set train.steps=5 --out base")).expect(0);
    let first_step = |column| {
        sandbox.json(&format!("{train}{column} --set train.steps=9 --from base"))["first_step"].clone()
    };
    assert_eq!([first_step("1"), first_step("b")], [5, 0]);
}

#[test]
fn a_validation_file_beside_the_config_is_scored_as_eval_scores_it() {
    let sandbox = Sandbox::new();
    let words = words(60);
    sandbox.write("project/train.txt", words[..40].join("\n"));
    sandbox.write("project/check.txt", words[40..].join("\n") + "\nxyz");
    sandbox.write(
        "project/run.toml",
        "[data]\npath = 'train.txt'\nvalidation = 'check.txt'\n[train]\nsteps = 20",
    );
    for setting in ["data.format=lines", "data.format=stream", "model.kind=encoder"] {
        let summary = sandbox.json(&format!("train project/run.toml --engine golden --set {setting}"));
        assert_eq!(summary["heldout_loss"], sandbox.json("eval build/run --data project/check.txt")["loss"]);
    }

    sandbox
        .run("init microgpt --data project/train.txt --set data.validation=project/check.txt --out new")
        .expect(0);
    sandbox.run("train new/microgpt.toml --engine golden --set train.steps=1").expect(0);
}

#[test]
fn a_sweep_trains_again_when_the_validation_file_changes() {
    let sandbox = Sandbox::new();
    let trainings = |validation: &str| {
        sandbox.write("check.txt", validation);
        sandbox.json("sweep microgpt --set train.steps=2 --set data.validation=check.txt")["trainings"]
            .clone()
    };
    assert_eq!(["abc", "abc", "cba"].map(trainings), [1, 0, 1]);
}

#[test]
fn fewer_held_out_tokens_change_the_score_a_little_and_neither_the_weights_nor_eval() {
    let sandbox = Sandbox::new();
    sandbox.write("few.txt", "emma\nolivia\nava\n");
    let all = sandbox.json(&format!("{TRAIN} --set train.steps=200"));
    let some = sandbox.json(&format!("{TRAIN} --set train.steps=200 --set data.heldout_tokens=1000"));
    let difference = all["heldout_loss"].as_f64().unwrap() - some["heldout_loss"].as_f64().unwrap();
    assert!(difference != 0.0 && difference.abs() < 0.1, "{difference}");
    assert_eq!(all["weights_sha256"], some["weights_sha256"]);
    assert_eq!(sandbox.json("eval build/microgpt --data few.txt --set data.heldout_tokens=1")["targets"], 16);
}

#[test]
fn eval_scores_every_symbol_of_long_lines_and_counts_the_symbols_that_the_model_lacks() {
    let sandbox = Sandbox::new();
    let text = lines(&words(12), |number, word| word.repeat(number + 1));
    sandbox.write("long.txt", &text);
    sandbox.write("strange.txt", text.replacen('a', "a§", 3));
    sandbox.run(&format!("{TRAIN} --data long.txt --set train.steps=5 --out run")).expect(0);
    let known = sandbox.json("eval run --data long.txt");
    assert_eq!((&known["targets"], &known["examples"]), (&json!(text.chars().count()), &json!(12)));
    let strange = sandbox.json("eval run --data strange.txt");
    assert_eq!((&strange["loss"], &strange["unknown_symbols"]), (&known["loss"], &json!(3)));
}

#[test]
fn epochs_stand_in_place_of_steps() {
    let sandbox = Sandbox::new();
    sandbox.write("words.txt", words(10).join("\n"));
    sandbox.run("init microgpt --data words.txt --set train.epochs=2").expect(0);
    let train = "train microgpt.toml --engine golden";
    let by_epochs = sandbox.json(&format!("{train} --out two"));
    let by_steps = sandbox.json(&format!("{TRAIN} --data words.txt --set train.steps=18"));
    assert_eq!(by_epochs["weights_sha256"], by_steps["weights_sha256"]);
    assert_eq!(sandbox.json(&format!("{train} --set train.steps=3"))["steps"], 3);

    let continued = sandbox.json(&format!("{TRAIN} --data words.txt --from two --set train.epochs=3"));
    assert_eq!((&continued["first_step"], &continued["steps"]), (&json!(18), &json!(9)));

    sandbox.write("both.toml", "[train]\nsteps = 5\nepochs = 1");
    assert!(sandbox.run("train both.toml").expect(2).stderr.contains("both.toml:3"));
}

#[test]
fn eval_tells_its_progress_on_a_large_file() {
    let sandbox = Sandbox::new();
    sandbox.write("large.txt", "a\n".repeat(70_000));
    sandbox.run(&format!("{TRAIN} --set train.steps=1")).expect(0);
    let outcome = sandbox.run("eval build/microgpt --data large.txt --json").expect(0);
    assert_eq!(outcome.json()["examples"], 70_000);
    assert!(outcome.stderr.contains("scored 35,000 of 70,000") && outcome.stderr.lines().count() == 10);
}

#[test]
fn the_python_driver_reads_a_long_line_in_the_windows_that_training_does() {
    let sandbox = Sandbox::new();
    sandbox.run("image tinytapeout-small --set model.context=4 --set train.steps=1 --out image").expect(0);
    let script = "import characters, json
sampling = {'mask_token': None, 'symbols': 'abcdefg', 'tokens': {'columns': 4}, 'format': 'lines'}
print(json.dumps(characters.examples(sampling, 'abcdefg')))";
    let printed =
        Outcome::of(Command::new("python3").args(["-c", script]).current_dir(sandbox.path("image")));
    let expected = json!([
        [[0, 1, 2, 3], [1, 2, 3, 4]],
        [[2, 3, 4, 5], [null, null, 5, 6]],
        [[4, 5, 6, 7], [null, null, 7, 0]],
    ]);
    assert_eq!(printed.expect(0).json(), expected);
}
