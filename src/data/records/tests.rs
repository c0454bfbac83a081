use super::*;
use crate::{config::Config, data::selection::Selection, numerics::random::Random};

const CLEAN: &str = "zoé\nann\nbo\ndan\n";

fn select(name: &str, text: &str, settings: &[&str]) -> Result<Selection> {
    Selection::new(&Corpus::new(name, text::normal(text.into())), &Config::default().with(settings)?, None)
}

#[track_caller]
fn selected(name: &str, text: &str, settings: &[&str]) -> String {
    select(name, text, settings).unwrap_or_else(|error| panic!("{text:?}: {error}")).text.to_string()
}

/// The settings of the `--set` flags in a message.
fn advised(message: &str) -> Vec<&str> {
    message.split("--set ").skip(1).filter_map(|rest| rest.split([' ', ';']).next()).collect()
}

#[test]
fn a_table_gives_the_same_text_however_it_was_saved() {
    for table in [
        "name\nzoé\nann\nbo\ndan",
        "name,count\r\nzoé,1\r\nann,2\r\nbo,3\r\ndan,4\r\n",
        "\"name\",\"count\"\n\"zoé\",\"1,000\"\n\"ann\" ,\"2\"\n\"bo\",\"3\"\n\"dan\",\"4\"",
        "name;share\nzoé;0,5\nann;1.234,5\nbo;1 234,5\ndan;12 %\n",
        "sep=;\nname;count\nzoé;1\nann;2\nbo;3\ndan;4\n",
        "name\tcount\nzoé\t1e3\nann\t-2\nbo\tNaN\ndan\t#DIV/0!\n",
        "id|name\n1|zoé\n2|ann\n3|bo\n4|dan\n",
        "id, name\n1, \"zoé\"\n2,  ann \n3, bo\n4, dan\n",
        "\n\nname,count,\n,,\nzoé,1,\n\n  \nann,,\nbo,3,\ndan,4,\n,,\n",
        ",0\n0,zoé\n1,ann\n2,bo\n3,dan\n",
        "name,count\nzoé,1\nann,2\nname,count\nbo,3\ndan,4\n",
    ] {
        for name in ["words.csv", "WORDS.TSV"] {
            assert_eq!(selected(name, table, &[]), CLEAN, "{name}: {table:?}");
        }
    }
}

#[test]
fn json_gives_the_same_text_however_it_was_saved() {
    for json in [
        r#"["zoe\u0301", " ann", null, "bo", "dan\r\n"]"#,
        "\"zoé\"\n\"ann\"\n\n\"bo\"\n\"dan\"",
        r#"{"version": 1, "names": ["zoé", "ann", "bo", "dan"]}"#,
        r#"[{"id": 1, "text": "zoé"}, {"text": "ann", "id": "2"}, {"text": "bo"}, {"text": "dan", "id": null}]"#,
        "{\"text\": \"zoé\"}\r\n{\n \"text\": \"ann\"\n}\n{\"text\": \"bo\"}{\"text\": \"dan\"}\n",
        r#"[["name", "count"], ["zoé", 1], ["ann", 2], ["bo", 3], ["dan", 4]]"#,
    ] {
        // One object is one record of JSON Lines.
        for name in ["words.json", "words.JSONL", "words.ndjson"].iter().take(if json.contains("version") {
            1
        } else {
            3
        }) {
            assert_eq!(selected(name, json, &[]), CLEAN, "{name}: {json}");
        }
    }
}

#[test]
fn separators_quotes_and_line_breaks_inside_a_field_are_text() {
    let texts = ["a, b", "\"c\" d", "e;\tf", "g\nh", "\"\"", " i\" "];
    let expected = selected("texts.json", &serde_json::to_string(&texts).unwrap(), &[]);
    assert_eq!(expected.lines().count(), texts.len());
    for (name, separator) in [("texts.csv", b','), ("texts.csv", b';'), ("texts.tsv", b'\t')] {
        let mut writer = csv::WriterBuilder::new().delimiter(separator).from_writer(Vec::new());
        writer.write_record(["id", "text"]).unwrap();
        texts.iter().for_each(|text| writer.write_record(["1", text]).unwrap());
        assert_eq!(selected(name, &String::from_utf8(writer.into_inner().unwrap()).unwrap(), &[]), expected);
    }
    assert_eq!(
        selected("raw.tsv", "id\ttext\n1\t\"Hi\" she said\n2\t\"open\n3\tb\n", &[]),
        "\"Hi\" she said\n\"open\nb\n"
    );
    assert_eq!(
        selected("prose.tsv", "text\nwell, yes\noh, no\nah, so\n", &[]),
        "well, yes\noh, no\nah, so\n"
    );
}

#[test]
fn a_column_is_chosen_by_its_name_in_any_case_or_by_its_number() {
    let table = "Kind, PRÉNOM ,2024\nf,zoé,1\nf,ann,2\nm,bo,3\nm,dan,4\n";
    for column in ["data.column=prénom", "data.column=2"] {
        assert_eq!(selected("words.csv", table, &[column]), CLEAN);
    }
    assert_eq!(selected("words.csv", table, &["data.column=2024"]), "1\n2\n3\n4\n");
    assert_eq!(
        selected("words.txt", table, &["data.records=CSV", "data.header=false", "data.column=1"]),
        "Kind\nf\nf\nm\nm\n"
    );
    let labels = "{\"text\": \"a\", \"label\": 0}\n{\"text\": \"b\", \"label\": 1}";
    assert_eq!(selected("labels.jsonl", labels, &["data.prompt_column=text"]), "a\u{1}0\nb\u{1}1\n");
}

#[test]
fn a_title_is_left_out_and_named() {
    for (top, settings) in [
        ("Names\n\nname,count", &[][..]),
        ("Names,\n,\nname,count", &[]),
        ("Names\n# 2024\n\"name\",\"count\"", &[]),
        ("Names, by count\nname,count", &["data.column=name"]),
    ] {
        let selection = select("words.csv", &format!("{top}\nzoé,1\nann,2\nbo,3\ndan,4"), settings).unwrap();
        assert_eq!(*selection.text, CLEAN, "{top}");
        assert!(selection.notices[0].starts_with("words.csv:1: `Names"), "{:?}", selection.notices);
    }
    let one_column = format!("Names\nname\n{CLEAN}");
    assert!(
        select("words.csv", &one_column, &[]).unwrap().notices[0].contains("`Names` is taken as the header")
    );
    assert_eq!(selected("words.csv", &one_column, &["data.column=name"]), CLEAN);
}

#[test]
fn the_flags_that_a_refusal_gives_read_the_table() {
    for table in [
        "name,sex\nzoé,f\nann,f\nbo,m\ndan,m\n",
        "zoé,1\nann,2\nbo,3\ndan,4\n",
        "name,2023,2024\nzoé,1,1\nann,2,2\nbo,3,3\ndan,4,4\n",
        "name,count\nzoé,many\nann,2\nbo,3\ndan,4\n",
        "name,count\nzoé,1\nann\nbo,3\ndan,4\n",
    ] {
        let message = select("words.csv", table, &[]).err().unwrap().to_string();
        let follow = |flag: &&str| select("words.csv", table, &[flag.trim_end_matches('.')]);
        assert!(
            advised(&message).iter().any(|flag| follow(flag).is_ok_and(|read| *read.text == CLEAN)),
            "{message}"
        );
    }
}

#[test]
fn records_with_no_text_are_counted_wherever_they_are() {
    let json = "{\"text\": \"a\"}\n".repeat(SAMPLE_ROWS) + "{\"Words\": \"b\"}\n{\"text\": null}\n";
    let notices = select("words.jsonl", &json, &[]).unwrap().notices;
    assert!(notices[0].starts_with("words.jsonl:1001:") && notices[0].ends_with(": 2"), "{notices:?}");
}

#[test]
fn a_stream_is_read_as_records_only_if_their_kind_is_named() {
    let table = "name,count\nzoé,1\nann,2\nbo,3\ndan,4\n";
    assert_eq!(selected("words.csv", table, &["data.format=stream"]), table);
    assert_eq!(selected("words.csv", table, &["data.format=stream", "data.records=csv"]), CLEAN);
    let plain = select("words.csv", table, &["data.records=none"]).unwrap();
    assert!(*plain.text == table && plain.notices.is_empty());
}

#[test]
fn plain_text_that_looks_like_records_gets_the_flags_that_read_them() {
    for text in [
        "F,zoé,1\nF,ann,2\nM,bo,3\nM,dan,4\n",
        "word\tcount\nzoé\t1\nann\t2\nbo\t3\ndan\t4\n",
        "zoé;x\nann;x\nbo;y\ndan;y\n",
        "{\"text\": \"zoé\"}\n{\"text\": \"ann\"}\n{\"text\": \"bo\"}\n{\"text\": \"dan\"}\n",
    ] {
        let notices = select("words.txt", text, &[]).unwrap().notices;
        assert_eq!(selected("words.txt", text, &advised(&notices[0])), CLEAN);
    }
    for text in [CLEAN, "well, yes\noh, no\nah, so\n", "[Enter Tom]\nHo!\n", "a;\nb;\nc;\n"] {
        assert_eq!(select("words.txt", text, &[]).unwrap().notices, [""; 0]);
    }
}

#[test]
fn random_tables_and_json_never_panic() {
    let fragments = [
        ",",
        ";",
        "\t",
        "\n",
        "\n",
        "\"",
        "\"\"",
        " ",
        "é",
        "a",
        "1",
        "total",
        "sep=;\n",
        "[",
        "]",
        "{",
        "}",
        ":",
        "\"a\"",
        "null",
        "\"\\u0001\"",
        "\u{a0}",
        "{\"a\":\"b\"}",
        "[\"a\",1]",
    ];
    let settings =
        ["data.header=true", "data.header=false", "data.column=a", "data.column=2", "data.prompt_column=1"];
    let (mut random, mut accepted) = (Random::keyed(&[0]), 0);
    let configs = settings.map(|setting| Config::default().with(&[setting]).unwrap());
    const CASES: usize = 20_000;
    for _ in 0..CASES {
        let text: String = (0..random.below(14)).map(|_| fragments[random.below(fragments.len())]).collect();
        let name = ["a.csv", "a.tsv", "a.json", "a.jsonl", "a.txt"][random.below(5)];
        let (corpus, mut config) = (Corpus::new(name, &text), configs[random.below(configs.len())].clone());
        let score = move || {
            let dataset = crate::data::Dataset::for_training(&corpus, &mut config, None).ok()?;
            Some(dataset.all().all(|example| example.target_count() > 0))
        };
        let outcome = std::panic::catch_unwind(score).unwrap_or_else(|_| panic!("{name}: {text:?}"));
        assert_ne!(outcome, Some(false), "{name}: {text:?}");
        accepted += usize::from(outcome.is_some());
    }
    assert!(0 < accepted && accepted < CASES);
}
