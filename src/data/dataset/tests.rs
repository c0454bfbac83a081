//! The examples of a dataset: their order, their windows, and what is held out.
//!
//! A window is as much of a running text or a long line as the context holds. A target is a token that the model is
//! scored on predicting. The boundary is the token that starts and ends a line in a vocabulary of characters.

use std::ops::Range;

use super::*;
use crate::{
    data::{
        example::MASK_PROBABILITY,
        windows::{prompt_excess, window_start},
    },
    numerics::random::Random,
};

fn dataset(text: &str, overrides: &[&str]) -> Dataset {
    let corpus = Corpus::new("words.txt", text);
    Dataset::for_training(&corpus, &mut Config::default().with(overrides).unwrap(), None).unwrap()
}

/// The tokens' symbols, with a dot for each boundary.
fn spelt(dataset: &Dataset, tokens: impl IntoIterator<Item = u32>) -> String {
    tokens.into_iter().map(|token| dataset.vocabulary.symbol(token).unwrap_or('.')).collect()
}

/// The examples' targets in order, with a dot for each boundary.
fn targets(dataset: &Dataset, examples: impl IntoIterator<Item = Example>) -> String {
    spelt(dataset, examples.into_iter().flat_map(|example| example.targets).flatten())
}

/// An example's tokens and then its targets, with `_` where a position has none.
fn shown(dataset: &Dataset, example: &Example) -> String {
    let target = |target: &Option<u32>| target.map_or("_".into(), |token| spelt(dataset, [token]));
    format!(
        "{} {}",
        spelt(dataset, example.tokens.clone()),
        String::from_iter(example.targets.iter().map(target))
    )
}

fn all_shown(dataset: &Dataset) -> Vec<String> {
    dataset.all().map(|example| shown(dataset, &example)).collect()
}

/// The training examples of these numbers.
fn training(dataset: &Dataset, seed: u64, numbers: Range<u64>) -> Vec<Example> {
    let example = |number| {
        let mut example = Example::default();
        dataset.fill_training(seed, number, &mut example);
        example
    };
    numbers.map(example).collect()
}

#[test]
fn every_tenth_line_is_held_out_and_each_pass_shows_the_rest_once() {
    let data = dataset(&('a'..='u').map(|symbol| format!(" {symbol} \n\n")).collect::<String>(), &[]);
    assert_eq!(spelt(&data, data.heldout().flat_map(|example| example.tokens)), ".a.k.u");
    let order =
        |seed, numbers| spelt(&data, training(&data, seed, numbers).iter().map(|example| example.tokens[1]));
    let passes = [order(0, 0..18), order(0, 18..36), order(1, 0..18)];
    assert!(passes[0] != passes[1] && passes[0] != passes[2]);
    for pass in passes {
        let mut symbols: Vec<char> = pass.chars().collect();
        symbols.sort_unstable();
        assert_eq!(String::from_iter(symbols), "bcdefghijlmnopqrst");
    }
}

#[test]
fn each_symbol_of_a_long_line_is_a_target_once_in_a_pass_and_once_in_scoring() {
    let lines = Vec::from_iter((1..=30).map(|length| noise(length as u64, length).replace(' ', "c")));
    let text = lines.join("\n");
    let ended = |is_heldout: bool| {
        let chosen = lines.iter().enumerate().filter(|(number, _)| (number % 10 == 0) == is_heldout);
        String::from_iter(chosen.map(|(_, line)| format!("{line}.")))
    };
    for context in [1, 2, 5, 8, 30, 31] {
        let setting = format!("model.context={context}");
        let data = dataset(&text, &[&setting, "data.shuffle=false"]);
        assert_eq!(targets(&data, data.all()), lines.join(".") + ".");
        assert_eq!(targets(&data, data.heldout()), ended(true));
        let pass = 0..data.training_count() as u64;
        assert_eq!(targets(&data, training(&data, 0, pass.clone())), ended(false));
        assert!(data.all().all(|example| example.tokens.len() <= context && example.target_count() > 0));
        assert_eq!(data.all_records().count(), lines.len());

        let sorted = |data: &Dataset| {
            let mut examples =
                Vec::from_iter(training(data, 0, pass.clone()).iter().map(|one| shown(data, one)));
            examples.sort();
            examples
        };
        assert_eq!(sorted(&dataset(&text, &[&setting])), sorted(&data));
    }
    let data = dataset("abcdefg\nabc\n", &["model.context=4"]);
    assert_eq!(all_shown(&data), [".abc abcd", "bcde __ef", "defg __g.", ".abc abc."]);
    assert_eq!(data.notices, [""; 0]);
}

#[test]
fn an_encoder_reads_each_symbol_of_a_long_line_once() {
    let data = dataset("abcdefghi\nabcdefg\n", &["model.kind=encoder", "model.context=4"]);
    let unmasked = |Example { tokens, targets, .. }| {
        spelt(&data, tokens.into_iter().zip(targets).map(|(token, target)| target.unwrap_or(token)))
    };
    assert_eq!(Vec::from_iter(data.all().map(unmasked)), [".abc", "defg", "hi.", ".abc", "defg"]);
}

#[test]
fn without_shuffling_every_pass_has_the_files_order_and_all_of_its_targets() {
    let lines = with_validation("c\na\nb\n", "z", &["data.shuffle=false"]);
    assert_eq!(targets(&lines, training(&lines, 5, 0..6)), "c.a.b.c.a.b.");
    let stream =
        with_validation("abcdefgh", "ab", &["data.shuffle=false", "data.format=stream", "model.context=3"]);
    assert_eq!(targets(&stream, training(&stream, 5, 0..4)), ["bcd", "efg", "fgh", "bcd"].concat());
}

#[test]
fn epochs_become_the_steps_that_cover_them() {
    let steps = |settings: &[&str]| -> Result<u64> {
        let mut config = Config::default().with(settings)?;
        Dataset::for_training(&Corpus::new("words.txt", words(100).join("\n")), &mut config, None)?;
        assert_eq!(config.train.epochs, None);
        Ok(config.train.steps)
    };
    assert_eq!(steps(&["train.epochs=2"]).unwrap(), 180);
    assert_eq!(steps(&["train.epochs=1.1"]).unwrap(), 99);
    assert_eq!(steps(&["train.epochs=1", "train.batch=16"]).unwrap(), 6);
    assert_eq!(steps(&["train.epochs=2", "train.steps=7"]).unwrap(), 7);
    assert!(steps(&["train.epochs=0"]).is_err() && steps(&["train.epochs=1e300"]).is_err());
}

#[test]
fn symbols_that_a_model_lacks_are_left_out_of_scoring_and_counted() {
    let scored = |name: &str, text: &str, settings: &[&str]| {
        let vocabulary = Vocabulary::new("ab ".chars(), false);
        Dataset::new(&Corpus::new(name, text), &Config::default().with(settings).unwrap(), vocabulary)
    };
    let lines = scored("words.txt", "aéb\néé\nb é\n", &[]).unwrap();
    assert_eq!((targets(&lines, lines.all()), lines.unknown_symbols), ("ab.b .".into(), 4));
    assert!(lines.notices[0].starts_with("4 of the 8 symbols") && lines.notices[0].contains("'é' (line 1"));

    let stream = scored("words.txt", "ab\néba", &["data.format=stream"]).unwrap();
    assert_eq!((targets(&stream, stream.all()), stream.unknown_symbols), ("bba".into(), 2));

    let prompts = scored("pairs.csv", "q,a\naé,b\na,bé\né,é", &["data.prompt_column=q"]).unwrap();
    assert_eq!(Vec::from_iter(prompts.all_records().map(|record| record.is_writable)), [true, false, false]);
    assert!(scored("words.txt", "é", &[]).is_err());
}

#[test]
fn a_stream_never_trains_on_its_last_tenth() {
    let data = dataset(&("a".repeat(89) + "bcdefghijkl"), &["data.format=stream", "model.context=4"]);
    let windows: Vec<String> = data.heldout().map(|example| spelt(&data, example.tokens)).collect();
    assert_eq!(windows, ["cdef", "ghij", "k"]);
    let examples = training(&data, 0, 0..500);
    assert!(examples.iter().all(|example| example.tokens.len() == 4));
    let last_target = examples.iter().flat_map(|example| example.targets.iter().flatten()).max();
    assert_eq!(last_target.copied(), data.vocabulary.token('b'));
}

#[test]
fn an_encoder_predicts_its_masked_symbols_alone() {
    let data = dataset(
        &format!("{}\nz\n", "abcdefghij".repeat(6)).repeat(20),
        &["model.kind=encoder", "model.context=64"],
    );
    let mut masked = 0;
    let mut symbols = 0;
    for example in training(&data, 0, 0..1000) {
        assert!(example.target_count() > 0);
        for (&token, target) in example.tokens.iter().zip(&example.targets) {
            assert_eq!(Some(token) == data.vocabulary.mask(), target.is_some());
            assert_ne!(*target, Some(Vocabulary::BOUNDARY));
        }
        if example.tokens.len() > 3 {
            masked += example.target_count();
            symbols += 60;
        }
    }
    assert!((masked as f64 / f64::from(symbols) - MASK_PROBABILITY).abs() < 0.01);
}

#[test]
fn a_reused_example_keeps_its_buffers() {
    let data = Dataset::load(&mut Config::default()).unwrap();
    let mut example = training(&data, 0, 0..1).remove(0);
    let buffers = |example: &Example| (example.tokens.capacity(), example.targets.capacity());
    let before = buffers(&example);
    (1..3000).for_each(|number| data.fill_training(0, number, &mut example));
    assert_eq!(buffers(&example), before);
}

/// Distinct words of three letters.
fn words(count: usize) -> Vec<String> {
    let word = |number: usize| {
        [number / 676, number / 26, number].map(|digit| char::from(b'a' + (digit % 26) as u8))
    };
    (0..count).map(|number| String::from_iter(word(number))).collect()
}

/// Text in which no long passage comes twice.
fn noise(seed: u64, length: usize) -> String {
    let mut random = Random::keyed(&[seed]);
    (0..length).map(|_| ['a', 'b', 'é', ' '][random.below(4)]).collect()
}

fn with_validation(text: &str, validation: &str, overrides: &[&str]) -> Dataset {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, validation).unwrap();
    dataset(text, &[&[&*format!("data.validation={}", file.path().display())], overrides].concat())
}

#[test]
fn with_a_validation_file_all_of_the_data_is_trained_on() {
    let lines = with_validation("a\nb\nc\n", "z\ny\n", &[]);
    let mut seen = Vec::from_iter(training(&lines, 0, 0..3).iter().map(|example| example.tokens[1]));
    seen.sort_unstable();
    assert_eq!(spelt(&lines, seen), "abc");
    assert_eq!(spelt(&lines, lines.heldout().flat_map(|example| example.tokens)), ".z.y");
    assert_ne!(lines.fingerprint(), with_validation("a\nb\nc\n", "y\nz\n", &[]).fingerprint());

    let stream =
        with_validation(&("a".repeat(99) + "b"), "aaaaaaa", &["data.format=stream", "model.context=4"]);
    let targets = training(&stream, 0, 0..500).into_iter().flat_map(|example| example.targets).flatten();
    assert_eq!(targets.max(), stream.vocabulary.token('b'));
    assert_eq!(Vec::from_iter(stream.heldout().map(|example| example.tokens.len())), [4, 2]);
}

#[test]
fn the_scored_examples_have_about_the_wanted_targets_and_span_the_held_out_data() {
    let lines = words(10_000).join("\n");
    let stream = noise(0, 100_000);
    for (text, settings) in [
        (&lines, ["data.format=lines", "model.kind=decoder"]),
        (&lines, ["data.format=lines", "model.kind=encoder"]),
        (&stream, ["data.format=stream", "model.kind=decoder"]),
        (&stream, ["data.format=stream", "model.kind=encoder"]),
    ] {
        let scored = |tokens: &str| {
            let setting = format!("data.heldout_tokens={tokens}");
            Vec::from_iter(dataset(text, &[settings[0], settings[1], &setting]).heldout())
        };
        let all = scored("auto");
        let some = scored("400");
        let targets: usize = some.iter().map(Example::target_count).sum();
        assert!(targets.abs_diff(400) <= 40, "{settings:?}: {targets}");
        let place = |example| all.iter().position(|other| other == example).unwrap();
        let fifths = std::collections::BTreeSet::from_iter(some.iter().map(|one| 5 * place(one) / all.len()));
        assert_eq!(fifths.len(), 5, "{settings:?}");
        assert_eq!((scored("1").len(), scored("1e15")), (1, all));
    }
}

#[test]
fn passes_count_the_training_part_alone() {
    assert_eq!(dataset(&words(100).join("\n"), &[]).passes(135), 1.5);
    assert_eq!(with_validation(&words(100).join("\n"), "ab", &[]).passes(150), 1.5);
    let stream = |context| dataset(&noise(0, 90), &["data.format=stream", context]);
    assert_eq!(stream("model.context=32").passes(5), 2.0);
    assert_eq!(stream("model.context=200").passes(5), 5.0);
}

#[test]
fn held_out_lines_that_are_also_trained_on_are_counted_and_set_apart() {
    let mut lines = words(40);
    assert!(dataset(&lines.join("\n"), &[]).unseen().is_none());
    lines[5] = lines[10].clone();
    // Two held-out lines that equal each other are still unseen.
    lines[30] = lines[20].clone();
    let data = dataset(&lines.join("\n"), &[]);
    assert!(data.notices[0].starts_with("1 of the 4 held-out lines"), "{:?}", data.notices);
    assert_eq!(spelt(&data, data.unseen().unwrap().flat_map(|example| example.tokens)), ".aaa.aau.aau");

    let same = with_validation("ab\ncd", "cd\nab", &[]);
    assert!(same.notices[0].starts_with("2 of the 2") && same.unseen().is_none());
}

#[test]
fn held_out_windows_that_are_also_trained_on_are_counted_and_set_apart() {
    let settings = ["data.format=stream", "model.context=100"];
    let text = noise(0, 9500);
    assert_eq!(dataset(&text, &settings).notices, [""; 0]);
    let copied: String = text.chars().skip(1234).take(500).collect();
    let data = dataset(&(text + &copied), &settings);
    assert!(data.notices[0].starts_with("5 of the 10 held-out windows"), "{:?}", data.notices);
    assert!(data.unseen().unwrap().eq(data.heldout().take(5)));
}

#[test]
fn only_a_completion_and_its_end_are_targets() {
    let settings = ["data.records=csv", "data.prompt_column=q", "model.context=6", "data.format=stream"];
    let data = dataset("q,a\nab,c\n,d\nabcd,ef\n\"a\nb\",c\n", &settings);
    assert_eq!(
        all_shown(&data),
        [".ab.c ___c.", "..d _d.", ".abcd. _____e", "cd.ef ___f.", ".a\nb.c ____c."]
    );
    assert_eq!(data.shortened_prompts, 0);
}

#[test]
fn only_the_assistants_turns_are_targets() {
    let turns = [("user", "a"), ("assistant", "b"), ("user", "cccccc"), ("assistant", "d")];
    let turns = turns.map(|(role, content)| serde_json::json!({ "role": role, "content": content }));
    let line = serde_json::json!({ "messages": turns }).to_string();
    let examples = |context| all_shown(&dataset(&line.repeat(2), &["data.records=jsonl", context]));
    assert_eq!(examples("model.context=16")[0], ".a.b.cccccc.d __b._______d.");
    assert_eq!(examples("model.context=4")[..3], [".a.b __b.", "ccc. ___d", "c.d __."]);
}

#[test]
fn a_long_prompt_is_shortened_to_its_end_whatever_its_completion() {
    let settings = ["data.records=csv", "data.prompt_column=q", "data.column=a", "model.context=8"];
    let data = dataset("q,a\nabcdefgh,x\nabcdefgh,xyxyxyxyx\nabcdef,x\n", &settings);
    assert_eq!(all_shown(&data)[..2], [".efgh.x _____x.", ".efgh.xy _____xyx"]);
    assert_eq!(targets(&data, data.all()), "x.xyxyxyxyx.x.");
    assert_eq!(data.shortened_prompts, 2);
    assert!(
        data.notices[0].starts_with("2 of the 3 prompts") && data.notices[0].ends_with("model.context=19")
    );

    assert_eq!(prompt_excess(&[7; 9], None, 8), 0..3);
    assert_eq!([8, 9, 12, 13].map(|length| window_start(length, 8)), [0, 4, 4, 8]);
}

#[test]
fn symbols_of_a_title_or_of_no_width_are_named_with_their_lines() {
    let notices = |text: String| dataset(&text, &[]).notices.concat();
    let list = words(100).join("\n");
    assert_eq!(notices(format!("{list}\nquiz")), "");
    let title = notices(format!("\nTop 9:\n{list}"));
    assert!(["'T'", "' '", "'9'", "':'"].iter().all(|symbol| title.contains(&format!("{symbol} (line 2)"))));
    let hidden = notices(list.replace("ab", "a\u{200b}b").replace("aaz", "a\u{a0}z"));
    assert!(hidden.contains("U+200B (line 2 and 26 more), the invisible U+00A0 (line 26)"), "{hidden}");
    assert!(notices(list.replace("aac", "a\u{430}c")).contains("'\u{430}' (line 3)"));
}

#[test]
fn the_built_in_names_and_their_order_never_change() {
    let data = Dataset::load(&mut Config::default()).unwrap();
    assert_eq!((data.text().unwrap().pieces.count(), data.vocabulary.size()), (3007, 27));
    assert_eq!(
        spelt(&data, training(&data, 0, 0..4).into_iter().flat_map(|example| example.tokens)),
        ".aliya.vada.dallin.kenya"
    );
}
