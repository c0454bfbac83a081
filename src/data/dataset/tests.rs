use std::ops::Range;

use super::*;

fn dataset(text: &str, overrides: &[&str]) -> Dataset {
    let corpus = Corpus::new("words.txt", text);
    Dataset::for_training(&corpus, &mut Config::default().with(overrides).unwrap(), None).unwrap()
}

fn spelt(dataset: &Dataset, tokens: impl IntoIterator<Item = u32>) -> String {
    tokens.into_iter().map(|token| dataset.vocabulary.symbol(token).unwrap_or('.')).collect()
}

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
fn a_long_line_is_cut_with_a_notice() {
    let data = dataset("abcd\nabc\n", &["model.context=4"]);
    let targets = |example: Example| spelt(&data, example.targets.into_iter().flatten());
    assert_eq!(data.all().map(targets).collect::<Vec<_>>(), ["abcd", "abc."]);
    assert!(data.notices[0].starts_with("1 of the 2 lines"));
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
    let (mut masked, mut symbols) = (0, 0);
    for example in training(&data, 0, 0..1000) {
        assert!(example.target_count() > 0);
        for (&token, target) in example.tokens.iter().zip(&example.targets) {
            assert_eq!(Some(token) == data.vocabulary.mask(), target.is_some());
            assert_ne!(*target, Some(Vocabulary::BOUNDARY));
        }
        if example.tokens.len() > 3 {
            (masked, symbols) = (masked + example.target_count(), symbols + 60);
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
    let (lines, stream) = (words(10_000).join("\n"), noise(0, 100_000));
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
        let (all, some) = (scored("auto"), scored("400"));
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
    // Two held-out lines that equal each other are still unseen.
    (lines[5], lines[30]) = (lines[10].clone(), lines[20].clone());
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
    let data = dataset("q,a\nab,c\n,d\nabcd,ef\nabcde,f\n\"a\nb\",c\n", &settings);
    let shown = |Example { tokens, targets }| {
        let target = |target: Option<u32>| target.map_or("_".into(), |token| spelt(&data, [token]));
        format!("{} {}", spelt(&data, tokens), String::from_iter(targets.into_iter().map(target)))
    };
    assert_eq!(
        Vec::from_iter(data.all().map(shown)),
        [".ab.c ___c.", "..d _d.", ".abcd. _____e", ".a\nb.c ____c."]
    );
    assert!(data.notices[0].starts_with("1 of the 5 prompts"), "{:?}", data.notices);
    assert!(data.notices[1].starts_with("1 of the 4 lines"), "{:?}", data.notices);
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
    assert_eq!((data.pieces.count(), data.vocabulary.size()), (3007, 27));
    assert_eq!(
        spelt(&data, training(&data, 0, 0..4).into_iter().flat_map(|example| example.tokens)),
        ".aliya.vada.dallin.kenya"
    );
}
