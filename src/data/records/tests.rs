//! Reading tables and JSON: the forms that give the same records, and the refusals.

use super::*;
use crate::{
    config::Config,
    data::{
        Speaker,
        selection::{PROMPT_END, Selection, symbol_of},
    },
    numerics::random::Random,
    text,
};

/// The text that most of these files hold, however they are written.
const CLEAN: &str = "zoé\nann\nbo\ndan\n";

fn select(name: &str, text: &str, settings: &[&str]) -> Result<Selection> {
    Selection::new(&Corpus::new(name, text::normal(text.into())), &Config::default().with(settings)?)
}

#[track_caller]
fn selected(name: &str, text: &str, settings: &[&str]) -> String {
    select(name, text, settings).unwrap_or_else(|error| panic!("{text:?}: {error}")).text.to_string()
}

#[track_caller]
fn refusal(name: &str, text: &str, settings: &[&str]) -> String {
    select(name, text, settings).err().expect("the file is refused").to_string()
}

/// Each record's prompts and completions.
#[track_caller]
fn records(name: &str, text: &str, settings: &[&str]) -> Vec<Vec<String>> {
    let spelt = |part: &str| part.chars().filter_map(symbol_of).collect();
    let lines = selected(name, text, settings);
    lines.lines().map(|line| line.split(PROMPT_END).map(spelt).collect()).collect()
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
        // In JSON Lines, an object that wraps the list would be one record.
        let is_wrapped = json.contains("version");
        let names =
            if is_wrapped { &["words.json"][..] } else { &["words.json", "words.JSONL", "words.ndjson"] };
        for name in names {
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
        let message = refusal("words.csv", table, &[]);
        let follow = |flag: &&str| select("words.csv", table, &[flag.trim_end_matches('.')]);
        assert!(
            advised(&message).iter().any(|flag| follow(flag).is_ok_and(|read| *read.text == CLEAN)),
            "{message}"
        );
    }
}

#[test]
fn records_with_no_text_are_counted_wherever_they_are() {
    let json = "{\"text\": \"a\"}\n".repeat(SAMPLE_ROWS) + "{\"id\": 7}\n{\"text\": null}\n";
    let notices = select("words.jsonl", &json, &[]).unwrap().notices;
    assert!(notices[0].starts_with("words.jsonl:1001:") && notices[0].ends_with(": 2"), "{notices:?}");
}

#[test]
fn a_key_may_change_its_case_anywhere_in_a_file_but_not_its_name() {
    for count in [1, SAMPLE_ROWS] {
        let first = "{\"text\": \"a\"}\n".repeat(count);
        let json = format!("{first}{{\"Text\": \"b\"}}\n{{\" TEXT\": \"c\"}}\n");
        for settings in [&[][..], &["data.column=Text"]] {
            assert_eq!(selected("words.jsonl", &json, settings), "a\n".repeat(count) + "b\nc\n");
        }
        let message = refusal("words.jsonl", &format!("{first}{{\"words\": \"b\"}}"), &[]);
        assert!(message.contains("\"text\"") && message.contains("\"words\""), "{message}");
    }
    assert_eq!(selected("pairs.jsonl", r#"{"x": "a", "X": "b"}"#, &["data.column=X"]), "b\n");
}

#[test]
fn the_numbers_that_python_writes_are_read_and_nan_is_a_missing_value() {
    let json = r#"{"name": "zoé", "count": NaN} {"name": "ann", "count": -Infinity} {"name": NaN, "count": 1}
        {"name": "bo", "count": 123456789012345678901234567890} {"name": "dan", "count": Infinity}"#;
    assert_eq!(selected("words.jsonl", json, &[]), CLEAN);
    assert_eq!(selected("words.jsonl", r#"{"name": "NaN", "more": [NaN]}"#, &["data.column=name"]), "NaN\n");
}

#[test]
fn an_object_with_several_lists_is_refused_with_the_flag_that_reads_the_longest() {
    let names = r#""data": {"items": ["zoé", "ann", "bo", "dan"], "none": [ ]}"#;
    assert_eq!(selected("words.json", &format!("{{{names}}}"), &[]), CLEAN);
    let json = format!(r#"{{{names}, "tags": ["a", "b"]}}"#);
    for settings in [&[][..], &["data.field=items"]] {
        let message = refusal("words.json", &json, settings);
        assert!(message.contains(r#""data.items" (4 items), "tags" (2 items)"#), "{message}");
        assert_eq!(selected("words.json", &json, &advised(&message)), CLEAN);
    }
}

#[test]
fn two_stray_quotes_never_join_rows_unsaid() {
    let table = "text\tscore\nzoé\t0\n\"ann\t1\nbo\t2\ndan\"\t3\n";
    assert_eq!(selected("words.tsv", table, &[]), "zoé\n\"ann\nbo\ndan\"\n");

    let notices = select("words.csv", &table.replace('\t', ","), &[]).unwrap().notices;
    assert!(notices[0].starts_with("words.csv:3:") && notices[0].contains("line 5"), "{notices:?}");

    let one_column = "text\nzoé\n\"ann\nbo\ndan\"\n";
    let message = refusal("words.tsv", one_column, &[]);
    assert!(message.starts_with("words.tsv:3:") && message.contains("line 5"), "{message}");
    assert_eq!(selected("words.tsv", one_column, &advised(&message)[..1]).lines().count(), 2);

    let code = "id\ttext\n1\t\"if a:\n\tb\"\n2\tc\n";
    assert_eq!(selected("code.tsv", code, &[]).lines().count(), 2);
}

#[test]
fn prompts_and_completions_keep_their_blanks_but_not_a_tables_padding() {
    let prompts = ["data.prompt_column=q"];
    let json = r#"{"q": " def f():\n", "a": "    pass \n"}"#;
    assert_eq!(records("code.jsonl", json, &prompts), [[" def f():\n", "    pass \n"]]);
    assert_eq!(records("code.jsonl", json, &[prompts[0], "data.trim=true"]), [["def f():", "pass"]]);
    let table = "q,a\n\" f\n\" ,\" g \"\nh,    i\nj , k \n";
    assert_eq!(records("code.csv", table, &prompts), [[" f\n", " g "], ["h", "    i"], ["j", "k"]]);
    assert_eq!(records("aligned.csv", "q,    a\nh,    i\n", &prompts), [["h", "i"]]);
}

#[test]
fn several_prompt_columns_are_joined_by_line_breaks_without_the_empty_ones() {
    let table = "a,b,\"a, b\",answer\nw,x,y,z\n,x,y,z\n";
    for (columns, prompts) in
        [("b,a", ["x\nw", "x"]), ("2, A", ["x\nw", "x"]), ("a, b", ["y", "y"]), ("b,a, b", ["x\ny", "x\ny"])]
    {
        let setting = format!("data.prompt_column={columns}");
        let read = records("table.csv", table, &[&setting, "data.column=answer"]);
        assert_eq!(read, prompts.map(|prompt| [prompt, "z"]), "{columns}");
    }
    assert!(refusal("table.csv", table, &["data.prompt_column=a,c"]).contains("no column \"c\""));

    let table = "question,passage,answer\nx,y,z\n";
    let settings = ["data.prompt_column=question", "data.column=answer"];
    let notices = select("table.csv", table, &settings).unwrap().notices;
    assert_eq!(
        records("table.csv", table, &[&settings[..], &advised(&notices[0])].concat()),
        [["x\ny", "z"]]
    );
}

#[test]
fn an_instruction_is_read_with_its_input() {
    let alpaca = r#"[{"instruction": "Name it.", "input": "saw", "output": "tool"},
        {"instruction": "Greet.", "input": "", "output": "hi"}]"#;
    let dolly = alpaca.replace("input", "context").replace("output", "response");
    let expected = [["Name it.\nsaw", "tool"], ["Greet.", "hi"]];
    for json in [alpaca, &dolly] {
        for settings in
            [&[][..], &["data.format=stream"], &["data.prompt_column=instruction", "data.column=3"]]
        {
            assert_eq!(records("tasks.json", json, settings), expected, "{settings:?}");
        }
    }
    assert_eq!(records("tasks.json", alpaca, &["data.prompt_column=instruction,"])[0], ["Name it.", "tool"]);
    assert_eq!(selected("tasks.json", alpaca, &["data.column=output"]), "tool\nhi\n");
    assert_eq!(records("pairs.jsonl", r#"{"prompt": "a", "completion": "b"}"#, &[]), [["a", "b"]]);
}

#[test]
fn every_form_of_a_chat_gives_the_same_turns_with_no_key_set() {
    let messages = r#"[{"role": "system", "content": "s"}, {"role": "user", "content": "q"},
        {"role": "assistant", "content": " a"}, {"role": "user", "content": [{"type": "text", "text": "r"}]},
        {"role": "assistant", "content": "b"}, {"role": "user", "content": "unanswered"}]"#;
    let share_gpt = r#"{"id": "x", "system": "s", "conversations": [{"from": "human", "value": "q"},
        {"from": "gpt", "value": " a"}, {"from": "Human", "value": "r"}, {"from": "gpt", "value": "b"}]}"#;
    let expected = [
        (Speaker::System, "s"),
        (Speaker::User, "q"),
        (Speaker::Assistant, " a"),
        (Speaker::User, "r"),
        (Speaker::Assistant, "b"),
    ];
    for (name, text) in [
        ("chat.jsonl", format!(r#"{{"messages": {messages}}}"#)),
        ("chat.jsonl", format!("{messages}\n{messages}")),
        ("chat.json", format!("[{share_gpt}]")),
        ("chat.csv", format!("id,messages\n1,\"{}\"", messages.replace('"', "\"\""))),
    ] {
        let selection = select(name, &text, &["data.format=stream"]).unwrap();
        let turns = Vec::from_iter(selection.conversations[0].iter().map(|turn| (turn.role, &*turn.content)));
        assert_eq!(turns, expected, "{text}");
        assert_eq!((selection.data.chat, &selection.notices[..]), (Some(true), &[][..]), "{text}");
        assert_eq!(records(name, &text, &[])[0], ["s\nq", " a", "r", "b"]);
    }
    let pair = select("pair.csv", "q,a\nx,y", &["data.prompt_column=q", "data.chat=true"]).unwrap();
    assert_eq!(
        Vec::from_iter(pair.conversations[0].iter().map(|turn| turn.role)),
        [Speaker::User, Speaker::Assistant]
    );
}

#[test]
fn a_turn_that_cannot_be_read_is_refused_and_a_chat_with_no_answer_is_counted() {
    let chat = |turn: &str| {
        let line = |last: &str| format!(r#"{{"messages": [{{"role": "user", "content": "q"}}, {last}]}}"#);
        format!("{}\n{}", line(r#"{"role": "assistant", "content": "a"}"#), line(turn))
    };
    for (turn, cause) in [
        (r#"{"role": "narrator", "content": "a"}"#, "narrator"),
        (r#"{"role": "assistant", "content": null, "tool_calls": [{}]}"#, "tool_calls"),
        (r#"{"role": "assistant", "content": [{"type": "image"}]}"#, "more than text"),
        (r#"{"role": "assistant", "content": "\u0001"}"#, "control code"),
        (r#""a""#, "no speaker"),
    ] {
        let message = refusal("chat.jsonl", &chat(turn), &[]);
        assert!(message.starts_with("chat.jsonl:2: turn 2") && message.contains(cause), "{message}");
    }
    let unanswered = chat(r#"{"role": "user", "content": "r"}"#);
    assert!(select("chat.jsonl", &unanswered, &[]).unwrap().notices[0].starts_with("chat.jsonl:2:"));
    assert!(refusal("chat.jsonl", &unanswered, &["model.kind=encoder"]).contains("decoder"));
}

#[test]
fn a_stream_is_read_as_records_unless_it_is_declared_plain_text() {
    let table = "name,count\nzoé,1\nann,2\nbo,3\ndan,4\n";
    assert_eq!(selected("words.csv", table, &["data.format=stream"]), CLEAN);
    let plain = select("words.csv", table, &["data.format=stream", "data.records=none"]).unwrap();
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
        "NaN",
        "{\"role\":\"gpt\",\"value\":\"a\"}",
        "\"\\u0001\"",
        "\u{a0}",
        "{\"a\":\"b\"}",
        "[\"a\",1]",
    ];
    let settings = [
        "data.header=true",
        "data.header=false",
        "data.column=a",
        "data.column=2",
        "data.prompt_column=1",
        "data.prompt_column=2,a",
    ];
    let mut random = Random::keyed(&[0]);
    let mut accepted = 0;
    let configs = settings.map(|setting| Config::default().with(&[setting]).unwrap());
    const CASES: usize = 20_000;
    for _ in 0..CASES {
        let text: String = (0..random.below(14)).map(|_| fragments[random.below(fragments.len())]).collect();
        let name = ["a.csv", "a.tsv", "a.json", "a.jsonl", "a.txt"][random.below(5)];
        let corpus = Corpus::new(name, &text);
        let mut config = configs[random.below(configs.len())].clone();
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
