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

#[test]
fn the_built_in_names_and_their_order_never_change() {
    let data = Dataset::load(&mut Config::default()).unwrap();
    assert_eq!((data.pieces.count(), data.vocabulary.size()), (3007, 27));
    assert_eq!(
        spelt(&data, training(&data, 0, 0..4).into_iter().flat_map(|example| example.tokens)),
        ".aliya.vada.dallin.kenya"
    );
}
