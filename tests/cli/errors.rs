//! The wording of refusals. Each exits with status 2 and writes nothing.

use std::fs;

use crate::sandbox::Sandbox;

/// Runs each line, and gives what a user would see.
fn transcript(sandbox: &Sandbox, lines: &[&str]) -> String {
    let refusal = |line: &&str| {
        let outcome = sandbox.run(line).expect(2);
        assert!(outcome.stdout.is_empty() && !sandbox.path("build").exists(), "{line}");
        format!("$ tapegrad {line}\n{}\n", outcome.stderr)
    };
    lines.iter().map(refusal).collect()
}

#[test]
fn a_bad_config_is_refused_with_file_line_cause_and_the_nearest_choice() {
    let configs = [
        "[model]\nwidth = 16\nhaeds = 4",
        "[model]\nwidth = 16\nheads = 3  # odd",
        "[model]\nn_embd = 32",
        "[model]\nsteps = 10",
        "[modle]\nwidth = 8",
        "[optimiser]",
        "model = 3",
        "steps = 10",
        "[model]\nlayers = 0",
        "[model]\nlayers = -1",
        "[model]\nwidth = 16.5",
        "[model]\nwidth = [16]",
        "[model]\nwidth = 65536",
        "[model]\nwidth = 8192\nlayers = 96",
        "[model]\ncontext = 32767",
        "[model]\nwidth = 32\nheads = 32\nlayers = 170",
        "[model]\nnorm = \"rmsnrom\"",
        "[model]\nnorm = rmsnorm",
        "[model]\nnorm = “rmsnorm”",
        "[model]\nwidth =\u{a0}8",
        "[data]\npath = \"C:\\words.txt\"",
        "[model]\nbias = \"maybe\"",
        "[model]\nwidth = 8\nwidth = 16",
        "[train]\nlearning_rate = nan",
        "[train]\nlearning_rate = -0.1",
        "[train]\nsteps = 1e30",
        "[train]\nbeta2 = 1",
        "[numerics]\nweights = \"4.12\"",
        "[numerics]\nactivations = \"Q16.16\"",
        "[numerics]\nmaster_weights = \"Q4.12\"\nweights = \"Q2.14\"",
        "[hardware]\nname = \"3 chips */\"",
        "[hardware]\nlanes = 6",
        "[tapeout]\ntiles = \"7x2\"",
        "[tapeout]\ntop = \"trainer\"",
        "format_version = 2\n[future]\nkey = 1",
    ];
    let sandbox = Sandbox::new();
    let refusal = |config: &&str| {
        sandbox.write("bad.toml", config);
        transcript(&sandbox, &["train bad.toml"]).replace("$ tapegrad train bad.toml", config)
    };
    insta::assert_snapshot!(configs.iter().map(refusal).collect::<String>());
}

#[test]
fn bad_flags_are_refused() {
    let sandbox = Sandbox::new();
    sandbox.write("chip.toml", "format_version = 9");
    insta::assert_snapshot!(transcript(
        &sandbox,
        &[
            "train micro-gpt",
            "train absent.toml",
            "init gpt3",
            "train microgpt --set steps",
            "train microgpt --set train.lr=0.1",
            "train microgpt --set data.augment=true",
            "train microgpt --set model.width=18",
            "train microgpt --chip chip.toml",
        ]
    ));
}

#[test]
fn bad_data_is_refused() {
    let sandbox = Sandbox::new();
    sandbox.write("empty.txt", " \r\n\r\n");
    sandbox.write("one.txt", "emma\n");
    sandbox.write("latin1.txt", b"emma\nzo\xe9\n");
    sandbox.write("sheet.xlsx", b"PK\x03\x04\x14\0\x06\0\xe9");
    sandbox.write("words.txt", "banana\nbandana\ncabana\n");
    sandbox.write(
        "many.txt",
        ('\u{f0000}'..='\u{100000}').flat_map(|symbol| [symbol, '\n']).collect::<String>(),
    );
    insta::assert_snapshot!(transcript(
        &sandbox,
        &[
            "train microgpt --data absent.txt",
            "train microgpt --data .",
            "train microgpt --data empty.txt",
            "train microgpt --data one.txt",
            "train microgpt --data one.txt --set data.format=stream",
            "train microgpt --data latin1.txt",
            "train microgpt --data sheet.xlsx",
            "train microgpt --data words.txt --set model.vocab=4",
            "train microgpt --data many.txt",
        ]
    ));
}

#[test]
fn bad_records_are_refused() {
    let sandbox = Sandbox::new();
    let files = [
        ("pets.csv", "id,Name,kind\n1,rex,dog\n2,tom,cat\n"),
        ("numbers.csv", "a;b\n0,5;1\n1,5;2\n"),
        ("twice.csv", "name,name\nrex,dog\ntom,cat\n"),
        ("header.csv", "name,count\n"),
        ("headless.csv", "emma,3\nann,4\nbo,5\n"),
        ("headers.csv", "Who,How many\nname,count\nemma,3\nann,4\n"),
        ("total.csv", "name,count\nemma,3\nann,4\nTotal,7\n"),
        ("footer.csv", "name,count\nemma,3\nann,4\nFrom the census\n"),
        ("comma.csv", "name,count\nemma,3\nann, jr,4\nbo,5\n"),
        ("quote.csv", "name,count\nemma,3\n\"ann,4\nbo,5\n"),
        ("cut.json", "[\"emma\",\n\"an"),
        ("columns.json", r#"{"name": {"0": "emma"}, "count": {"0": 3}}"#),
        ("mixed.jsonl", "{\"text\": \"emma\"}\n\"ann\"\n"),
        ("chat.jsonl", "{\"messages\": [\"hi\"]}\n"),
        ("list.txt", r#"["emma", "ann"]"#),
    ];
    files.iter().for_each(|(name, text)| sandbox.write(name, text));
    let pets = [
        "column=nmae",
        "column=4",
        "column=kind --set data.prompt_column=3",
        "prompt_column=name --set model.kind=encoder",
        "prompt_column=name --set data.records=none",
        "column=name --set data.validation=absent.csv",
        "heldout_tokens=0",
    ];
    let lines = files.iter().map(|(name, _)| name.to_string());
    let lines = lines.chain(pets.map(|settings| format!("pets.csv --set data.{settings}")));
    let lines = lines.chain(["list.txt --set data.prompt_column=1".into()]);
    let lines = Vec::from_iter(lines.map(|rest| format!("train microgpt --data {rest}")));
    insta::assert_snapshot!(transcript(&sandbox, &Vec::from_iter(lines.iter().map(String::as_str))));
}

#[test]
fn a_checkpoint_that_cannot_serve_is_refused() {
    let sandbox = Sandbox::new();
    sandbox.write("words.txt", "banana\nbandana\ncabana\n");
    sandbox.write("other.txt", "ban\nzebra\n");
    sandbox.write("foreign.txt", "zoe\n");
    for preset in ["microgpt", "encoder"] {
        sandbox
            .run(&format!(
                "train {preset} --engine golden --set train.steps=2 --data words.txt --out {preset}"
            ))
            .expect(0);
    }
    let whole = fs::read(sandbox.path("microgpt/model.safetensors")).unwrap();
    sandbox.write("cut.safetensors", &whole[..whole.len() - 1]);
    insta::assert_snapshot!(transcript(
        &sandbox,
        &[
            "sample cut.safetensors",
            "sample words.txt",
            "sample microgpt --temperature nan",
            "sample microgpt --set model.heads=2",
            "sample encoder",
            "eval microgpt --data foreign.txt",
            "export microgpt",
            "train microgpt --from microgpt",
            "train microgpt --from microgpt --data other.txt --set train.lora_rank=2",
            "train encoder --from microgpt --data words.txt",
        ]
    ));
}

#[test]
fn a_file_past_its_limit_is_refused_unread() {
    let sandbox = Sandbox::new();
    // Sparse, so it takes no room. Reading it would exhaust any machine's memory.
    fs::File::create(sandbox.path("huge")).unwrap().set_len(1 << 40).unwrap();
    insta::assert_snapshot!(transcript(
        &sandbox,
        &["train huge", "train microgpt --data huge", "sample huge"]
    ));
}
