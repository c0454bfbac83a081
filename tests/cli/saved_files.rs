//! Configs and data in the forms that people save them in.

use crate::sandbox::Sandbox;

const WORDS: &str = "zoé\nann\nbjörn\nchloé\ndan\neve\nfay\ngus\nhal\nida\njo\nkim\n";
const CONFIG: &str = "[data]\npath = \"wörds here.txt\"\n\n[train]\nsteps = 12\n";

fn forms(text: &str) -> [(&'static str, Vec<u8>); 9] {
    let marked = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let mixed =
        text.lines().zip(["\r\n", "\n", "\r"].into_iter().cycle()).flat_map(|(line, end)| [line, end]);
    [
        ("CRLF", text.replace('\n', "\r\n").into()),
        ("bare CR", text.replace('\n', "\r").into()),
        ("mixed line ends", mixed.collect::<String>().into()),
        ("UTF-16LE", marked.encode_utf16().flat_map(u16::to_le_bytes).collect()),
        ("UTF-16BE", marked.encode_utf16().flat_map(u16::to_be_bytes).collect()),
        ("a byte order mark", marked.into()),
        ("blanks", format!("\n{}", text.replace('\n', " \t\n\n  ")).into()),
        ("no final newline", text.trim_end().into()),
        ("combining marks", text.replace('é', "e\u{301}").replace('ö', "o\u{308}").into()),
    ]
}

#[test]
fn every_form_of_a_config_and_a_word_list_trains_the_same_weights() {
    let sandbox = Sandbox::new();
    let weights = |config: &[u8], words: &[u8]| {
        sandbox.write("project/chip.toml", config);
        sandbox.write("project/wörds here.txt", words);
        sandbox.json("train project/chip.toml --engine golden")["weights_sha256"].clone()
    };
    let clean = weights(CONFIG.as_bytes(), WORDS.as_bytes());
    for ((form, config), (_, words)) in forms(CONFIG).into_iter().zip(forms(WORDS)) {
        assert_eq!(weights(&config, &words), clean, "{form}");
    }
    assert_ne!(weights(CONFIG.as_bytes(), WORDS.replace("ann", "nan").as_bytes()), clean);
}

#[test]
fn lines_that_are_longer_than_the_context_are_scored_whole() {
    let sandbox = Sandbox::new();
    sandbox.write("words.txt", WORDS);
    let targets = |context: usize| {
        let settings = format!("--set model.context={context} --set train.steps=1");
        sandbox.run(&format!("train microgpt --engine golden --data words.txt {settings}")).expect(0);
        sandbox.json("eval build/microgpt --data words.txt")["targets"].as_u64().unwrap()
    };
    assert_eq!(targets(2), targets(16));
}

#[test]
fn markup_in_the_data_and_the_config_stays_text() {
    let sandbox = Sandbox::new();
    sandbox.write("words.txt", "\"<script>\",*/\\\n".repeat(12));
    sandbox.write("odd.toml", "[tapeout]\ntitle = \"\"\"a \"b\"\n*/ '''\"\"\"\n[train]\nsteps = 100");
    sandbox.run("train odd.toml --engine golden --data words.txt").expect(0);
    let samples = sandbox.json("sample build/odd --count 1 --temperature 0");
    assert_eq!(samples["samples"][0], "\"<script>\",*/\\");
}
