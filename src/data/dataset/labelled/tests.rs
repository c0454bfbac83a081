use std::fmt::Write;

use super::*;

fn load(name: &str, text: &str, settings: &str) -> Result<(Dataset, Config)> {
    let mut config = Config::load("sensor", &Vec::from_iter(settings.split_whitespace()))?;
    let dataset = Dataset::for_training(&Corpus::new(name, text), &mut config, None)?;
    Ok((dataset, config))
}

fn examples(dataset: &Dataset) -> Vec<Example> {
    dataset.all().chain(dataset.heldout()).collect()
}

fn refusal(name: &str, text: &str, settings: &str) -> String {
    format!("{:#}", load(name, text, settings).unwrap_err())
}

/// A file with `header` and then a line for each of 30 series, which have two positions of two channels.
fn file(header: &str, line: impl Fn(usize, [f64; 4], usize) -> String) -> String {
    let mut text = String::from(header);
    for number in 0..30 {
        let readings = [7, 11, 13, 17].map(|factor| (number * factor % 23) as f64 / 4.0 - 1.0);
        writeln!(text, "{}", line(number, readings, [9, 10, 2][number % 3])).unwrap();
    }
    text
}

fn table() -> String {
    file("a,b,c,d,kind\n", |_, [a, b, c, d], class| format!("{a},{b},{c},{d},{class}"))
}

#[test]
fn every_form_of_the_same_series_gives_the_same_examples() {
    let (clean, config) = load("a.csv", &table(), "data.channels=2").unwrap();
    assert_eq!(clean.schema.classes, ["2", "9", "10"]);
    assert_eq!((config.model.context, config.model.inputs, config.model.outputs), (2, Some(2), Some(3)));
    assert!(clean.notices.is_empty(), "{:?}", clean.notices);

    let with_commas =
        |_, [a, b, c, d]: [f64; 4], class| format!("{a};{b};{c};{d};{class}.0").replace('.', ",");
    let with_times = |n, [a, b, c, d]: [f64; 4], class| {
        format!("{n},2027-01-02 10:00:{n:02},{},{a},{b},{c},{d},{class}", n % 4)
    };
    let as_log = |n, [a, b, c, d]: [f64; 4], class| format!("{n}.0,{a},{b},{class}\n{n}.5,{c},{d},{class}");
    let stamped =
        |_, [a, b, c, d]: [f64; 4], class| format!("(0:01,{a}),(0:02,{c}):(0:01,{b}),(0:02,{d}):{class}");
    let forms = [
        ("a.csv", file("a;b;c;d;kind\n", with_commas), "data.channels=2"),
        ("a.csv", file(",when,user_id,a,b,c,d,kind\n", with_times), "data.channels=2"),
        (
            "a.csv",
            file("label,a,b,c,d,e,f\n", |_, [a, b, c, d], class| format!("{class},{a},{b},{c},{d},,")),
            "data.channels=2",
        ),
        ("a.csv", table().replace("a,b,c,d,kind\n", ""), "data.channels=2 data.header=false"),
        ("a.csv", table().replace("a,b,c,d,kind", "0,1,2,3,4"), "data.channels=2"),
        ("a.csv", table(), "data.channels=2 data.column=a:c,d data.label_column=kind"),
        ("a.csv", file("zeit,x,y,kind\n", as_log), "data.format=stream"),
        (
            "a.jsonl",
            file("", |_, all, class| format!(r#"{{"label": {class}, "x": {all:?}}}"#)),
            "data.channels=2",
        ),
        (
            "a.jsonl",
            file("", |_, [a, b, c, d], class| {
                format!(r#"{{"x": [[{a}, {b}], [{c}, {d}]], "y": "{class}"}}"#)
            }),
            "",
        ),
        (
            "a.jsonl",
            file("", |_, [a, b, c, d], class| {
                format!(r#"{{"x": [{a}, {c}], "y": [{b}, {d}], "z": {class}}}"#)
            }),
            "",
        ),
        (
            "a.ts",
            file("# A remark\n@classLabel true 10 2 9\n@data\n", |_, [a, b, c, d], class| {
                format!("{a},{c}:{b},{d}:{class}")
            }),
            "",
        ),
        ("a.ts", file("@timeStamps true\n@classLabel true 10 2 9\n@data\n", stamped), ""),
    ];
    for (name, text, settings) in forms {
        let (dataset, _) = load(name, &text, settings).unwrap_or_else(|error| panic!("{error:#}\n{text}"));
        assert_eq!(examples(&dataset), examples(&clean), "{text}");
    }
}

#[test]
fn nothing_is_dropped_unsaid() {
    let line = |n: usize, [a, b, ..]: [f64; 4], class: usize| {
        format!("{n},{a},9.81,{b},{}", if n == 5 { String::new() } else { class.to_string() })
    };
    let (dataset, _) = load("a.csv", &file("id,a,g,b,kind\n", line), "").unwrap();
    let notices = dataset.notices.join("\n");
    for part in [r#"not read: 1 "id""#, "a.csv:7: the example has no label", r#"teach nothing: "g""#] {
        assert!(notices.contains(part), "{part}: {notices}");
    }
    assert!(examples(&dataset).iter().all(|example| example.readings.values[1] == 0));
    let (short, _) = load("a.csv", &table(), "data.channels=1 model.context=3").unwrap();
    assert!(
        short.notices[0].starts_with("30 of the 30 examples")
            && short.all().all(|example| example.length() == 3)
    );
}

#[test]
fn a_bad_row_is_refused_with_its_line() {
    for (row, problem) in [
        ("1,,3,4,9", r#"a.csv:32: column 2 "b" has no value"#),
        ("1,2,3,NaN,9", r#"a.csv:32: column 4 "d" has no value"#),
        ("1,2,3,9", "a.csv:32: `1, 2, 3, 9` has 4 fields"),
        ("1,2,3,4,5,9", "has 6 fields"),
        ("1,2,inf,4,9", r#"column 3 "c" has "inf", which is not a finite number"#),
    ] {
        let message = refusal("a.csv", &format!("{}{row}\n", table()), "data.channels=2");
        assert!(message.contains(problem), "{message}");
    }
    assert!(refusal("a.csv", &table(), "data.channels=3").contains("4 columns of numbers"));
    assert!(refusal("a.csv", &table().replace("a,b,c,d,kind\n", ""), "").contains("data.header=false"));
    assert!(refusal("a.csv", &table(), "data.label_column=a").contains("\"regress\""));
    assert!(refusal("a.csv", &table(), "data.classes=2,9").contains(r#"a.csv:3: the class "10""#));
    assert!(
        refusal("a.ts", "@classLabel true a b\n@data\n1,?,3:a\n", "").contains("a.ts:3: channel 1 lacks")
    );
    assert!(
        refusal("a.csv", "a,who,kind\n1,ann,x\n2,bo,y\n", "").contains("for its numbers --set data.column=a")
    );
}

#[test]
fn other_files_are_read_by_the_names_and_the_means_of_the_training_data() {
    let (trained, config) = load("a.csv", &table(), "data.channels=2").unwrap();
    let Dataset { vocabulary, schema, .. } = &trained;
    let labelled = |text: &str| Dataset::labelled(&Corpus::new("b.csv", text), &config, vocabulary, schema);
    let expected = labelled("a,b,c,d,kind\n1,2,3,4,9\n").unwrap().all().next().unwrap();
    assert_eq!(labelled("kind,d,c,b,a\n9,4,3,2,1\n").unwrap().all().next().as_ref(), Some(&expected));
    let unlabelled =
        Dataset::unlabelled(&Corpus::new("b.csv", "a,b,c,d\n1,2,3,4\n"), &config, vocabulary, schema);
    assert_eq!(unlabelled.unwrap().all().next().unwrap().readings, expected.readings);
    assert!(
        format!("{:#}", labelled("a,b,c,d,kind\n1,2,3,4,7\n").unwrap_err())
            .contains(r#"b.csv:2: the class "7""#)
    );
    assert!(labelled("a,x,c,d,kind\n1,2,3,4,9\n").unwrap_err().to_string().contains(r#"no column "b""#));

    let first_channel = Vec::from_iter(trained.all().flat_map(|example| example.readings.values).step_by(2));
    let moment =
        |power| first_channel.iter().map(|&value| Standardizer::real(value).powi(power)).sum::<f64>();
    assert!(moment(1).abs() < 0.01 && (moment(2) / first_channel.len() as f64 - 1.0).abs() < 0.001);
}

#[test]
fn a_log_gives_windows_that_keep_every_row_in_the_files_order() {
    let rows = (0..25).map(|row| format!("{},{}\n", row * 7 % 5, if row < 11 { "sit" } else { "run" }));
    let log = format!("x,label\n{}", String::from_iter(rows));
    let (dataset, config) =
        load("a.csv", &log, "data.format=stream model.context=4 data.shuffle=false").unwrap();
    let Dataset { vocabulary, schema, .. } = &dataset;
    let whole = Dataset::labelled(&Corpus::new("a.csv", &log), &config, vocabulary, schema).unwrap();
    let windows = Vec::from_iter(whole.all().map(|example| (example.length(), example.targets[0].unwrap())));
    assert_eq!(windows, [(4, 1), (4, 1), (3, 1), (4, 0), (4, 0), (4, 0), (2, 0)]);
    let train = crate::config::Train { batch: 6, ..config.train };
    assert!(dataset.batches(&train, 0..2).into_iter().all(|batch| batch.into_iter().eq(dataset.all())));
}

#[test]
fn a_long_text_keeps_its_start_and_the_tokenizers_special_tokens() {
    let tokenizer = r#"{"model": {"type": "WordLevel", "vocab": {"[CLS]": 0, "[SEP]": 1, "a": 2, "b": 3}, "unk_token": "a"},
        "pre_tokenizer": {"type": "Whitespace"},
        "post_processor": {"type": "BertProcessing", "sep": ["[SEP]", 1], "cls": ["[CLS]", 0]}}"#;
    let vocabulary = Vocabulary::from(
        crate::data::Subwords::from_json(tokenizer, "none/tokenizer.json".as_ref()).unwrap(),
    );
    assert_eq!(vocabulary.tokens_for_head("b a b b", 4).unwrap(), (vec![0, 3, 2, 1], 6));

    let (dataset, config) = load("a.csv", "id,text,label\n1,ab,x\n2,bba,y\n", "").unwrap();
    let mut tokens = Vec::from_iter(examples(&dataset).into_iter().map(|example| example.tokens));
    tokens.sort();
    assert_eq!((tokens, config.model.context), (vec![vec![0, 1, 2], vec![0, 2, 2, 1]], 4));
}
