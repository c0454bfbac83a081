//! Which special tokens surround a line, an answer or a chat, and which tokens are targets: those that the model is
//! scored on predicting.

use serde_json::{Map, Value, json};

use super::*;
use crate::data::{Speaker, TokenizerSettings, Turn, chat_template::ChatTemplate};

/// A tokenizer like Llama's: it puts `<s>` and a space before a text, and joins a space to the `a` after it.
fn sentencepiece(framing: Framing, chat_template: Value) -> Subwords {
    let specials = ["<s>", "</s>", "<stop>"];
    let letters = "▁\n:abcdefghijklmnopqrstuvwxyz".chars().map(String::from);
    let names = specials.into_iter().map(String::from).chain(letters).chain(["▁a".into()]);
    let vocab: Map<String, Value> = names.zip((0..).map(Value::from)).collect();
    let added = specials.map(|name| {
        json!({ "id": vocab[name], "content": name, "special": true,
            "single_word": false, "lstrip": false, "rstrip": false, "normalized": false })
    });
    let text = json!({ "Sequence": { "id": "A", "type_id": 0 } });
    let tokenizer = json!({
        "version": "1.0",
        "added_tokens": added,
        "normalizer": { "type": "Sequence", "normalizers": [
            { "type": "Prepend", "prepend": "▁" },
            { "type": "Replace", "pattern": { "String": " " }, "content": "▁" },
        ] },
        "post_processor": {
            "type": "TemplateProcessing",
            "single": [{ "SpecialToken": { "id": "<s>", "type_id": 0 } }, text],
            "pair": [text, { "Sequence": { "id": "B", "type_id": 0 } }],
            "special_tokens": { "<s>": { "id": "<s>", "ids": [0], "tokens": ["<s>"] } },
        },
        "decoder": { "type": "Sequence", "decoders": [
            { "type": "Replace", "pattern": { "String": "▁" }, "content": " " },
            { "type": "Fuse" },
            { "type": "Strip", "content": " ", "start": 1, "stop": 0 },
        ] },
        "model": { "type": "BPE", "vocab": vocab, "merges": [["▁", "a"]] },
    });
    let settings = TokenizerSettings {
        begin: Some(0),
        end: Some(1),
        other_stops: vec![2],
        chat_template,
        ..Default::default()
    };
    Subwords::new(tokenizer.to_string(), settings, framing).unwrap()
}

/// The tokens' names, with each run of targets in brackets.
fn spelt(subwords: &Subwords, sequence: Result<Sequence>) -> String {
    let Sequence { tokens, is_target } = sequence.unwrap();
    let spell = |(token, is_target)| {
        let name = subwords.name_of(token).unwrap();
        if is_target { format!("[{name}]") } else { name }
    };
    String::from_iter(tokens.into_iter().zip(is_target).map(spell)).replace("][", "")
}

#[test]
fn a_line_gets_only_the_marks_that_it_lacks() {
    let subwords = sentencepiece(Framing::AsTokenizer, Value::Null);
    for text in ["b", "<s>b", "b</s>", "<s>b</s>"] {
        assert_eq!(spelt(&subwords, subwords.line(text)), "<s>[▁b</s>]");
    }
    assert_eq!(spelt(&subwords, subwords.line("b<stop>")), "<s>[▁b<stop>]");
}

#[test]
fn an_answer_has_the_tokens_of_the_joined_text_and_keeps_its_indent() {
    let subwords = sentencepiece(Framing::AsTokenizer, Value::Null);
    assert_eq!(spelt(&subwords, subwords.answered("q", "ab")), "<s>▁q\n[ab</s>]");
    assert_eq!(spelt(&subwords, subwords.answered("q\n", "  b\n")), "<s>▁q\n[▁▁b\n</s>]");

    let prompt = subwords.prompt_tokens("q").unwrap();
    let answer = subwords.tokens_after("q\n", "  b").unwrap();
    assert_eq!(subwords.decode_answer(&prompt, &answer).unwrap(), "  b");
}

#[test]
fn format_2_keeps_its_doubled_marks_and_its_answers_apart() {
    let subwords = sentencepiece(Framing::Format2, Value::Null);
    assert_eq!(spelt(&subwords, subwords.line("<s>b</s>")), "<s>[<s>▁b</s></s>]");
    assert_eq!(spelt(&subwords, subwords.answered("q", "b")), "<s>▁q\n[▁b</s>]");
    assert_eq!(subwords.opening_tokens("b", DataFormat::Stream).unwrap(), subwords.tokens("b").unwrap());
}

/// A conversation of a system's turn and two exchanges, through `template`.
fn chat(template: impl Into<Value>) -> Result<String> {
    let subwords = sentencepiece(Framing::AsTokenizer, template.into());
    let roles = [Speaker::System, Speaker::User, Speaker::Assistant, Speaker::User, Speaker::Assistant];
    let turns = roles.into_iter().zip(["s", "q", "a", "r", "b"]);
    let turns = Vec::from_iter(turns.map(|(role, content)| Turn { role, content: content.into() }));
    let sequence = ChatTemplate::new(&subwords)?.sequence(&turns)?;
    let prompt = subwords.chat_prompt_tokens(&turns[..2])?;
    assert_eq!(sequence.is_target.iter().position(|&is_target| is_target), Some(prompt.len()));
    assert!(sequence.tokens.starts_with(&prompt));
    Ok(spelt(&subwords, Ok(sequence)))
}

#[test]
fn each_turn_of_the_assistant_is_scored_up_to_its_stop_token() {
    let template = "{{ bos_token }}{% for m in messages %}\n  {% if true %}{{ m.role[0] }}:{% endif %}\
        {%- generation %}{{ m['content'].strip() }}{% endgeneration -%}<stop>\n{% endfor %}\
        {% if add_generation_prompt %}a:{% endif %}";
    let expected = "<s>▁s:s<stop>▁\nu:q<stop>▁\na:[a<stop>]▁\nu:r<stop>▁\na:[b<stop>]";
    assert_eq!(chat(template).unwrap(), expected);
    let named = json!([{ "name": "tool_use", "template": "" }, { "name": "default", "template": template }]);
    assert_eq!(chat(named).unwrap(), expected);
}

#[test]
fn a_template_with_no_stop_token_gets_one_and_a_prompts_last_space_is_not_joined_to_the_answer() {
    let template = "{% for m in messages %}{{ m.role[0] }}: {{ m.content }}\n{% endfor %}\
        {% if add_generation_prompt %}a: {% endif %}";
    assert_eq!(chat(template).unwrap(), "▁s:▁s\nu:▁q\na:▁[a\n]u:▁r\na:▁[b\n</s>]");
}

#[test]
fn a_template_may_skip_a_turn_with_continue_and_leave_a_loop_with_break() {
    let template = "{% for m in messages %}{% if m.role == 'system' %}{% continue %}{% endif %}\
        {% for letter in m.role %}{{ letter }}{% break %}{% endfor %}:{{ m.content }}<stop>{% endfor %}\
        {% if add_generation_prompt %}a:{% endif %}";
    assert_eq!(chat(template).unwrap(), "▁u:q<stop>▁a:[a<stop>]▁u:r<stop>▁a:[b<stop>]");
}

#[test]
fn a_model_with_no_template_gets_the_plain_one() {
    assert_eq!(
        chat(Value::Null).unwrap(),
        "<s>▁system:\ns\n\nuser:\nq\n\nassistant:\n[a]\n\nuser:\nr\n\nassistant:\n[b</s>]"
    );
}

#[test]
fn a_templates_own_refusal_and_a_broken_template_are_told() {
    let refusal = chat("{{ raise_exception('System role not supported') }}").unwrap_err().to_string();
    assert!(refusal.contains("System role not supported"), "{refusal}");
    assert!(chat("{% for %}").unwrap_err().to_string().contains("chat_template.jinja"));
}
