//! Feeds seeded random bytes and mutations to the readers of configs, data and checkpoints. Whatever a reader accepts
//! must then train without a panic.

use std::panic::{AssertUnwindSafe, catch_unwind};

use anyhow::Result;

use crate::{
    checkpoint::Checkpoint,
    config::{Config, PRESETS},
    data::{Corpus, Dataset},
    machine::compile,
    numerics::random::Random,
    text,
    train::{EngineKind, Job, TrainingLoop},
};

const WORDS: &str = "zoé\nann\n𝒳\nbjörn \"b\"\n\ndan\neve\nfay\ngus\nhal\nida\njo\nkim\n";
const FRAGMENTS: [&str; 20] = [
    "\n", "\r", "\"", "'", "=", ".", "[", "]", "{", "#", "\\", "-", "0", "9", "e9", "nan", "\u{feff}",
    "\u{301}", "é", " ",
];

/// Calls `case` with `SOAK_CASES / cost` different seeds, and names the first seed that panics.
fn for_random_cases(cost: u64, case: impl Fn(&mut Random) -> Result<()>) {
    let variable = |name, default: u64| std::env::var(name).map_or(default, |text| text.parse().expect(name));
    let seed = variable("SOAK_SEED", 0);
    let cases = variable("SOAK_CASES", 3000).div_ceil(cost);
    let mut accepted = 0;
    for index in 0..cases {
        let outcome = catch_unwind(AssertUnwindSafe(|| case(&mut Random::keyed(&[seed, index]))));
        accepted += u64::from(
            outcome.unwrap_or_else(|_| panic!("case {index} of SOAK_SEED={seed} panicked")).is_ok(),
        );
    }
    assert!(
        0 < accepted && accepted < cases,
        "{accepted} of {cases} were accepted: both outcomes must be tried"
    );
}

fn pick<'a, T>(random: &mut Random, choices: &'a [T]) -> &'a T {
    &choices[random.below(choices.len())]
}

/// `original` after one to three random edits. One time in twenty, it gives random bytes in its place.
fn mutated(original: &[u8], random: &mut Random) -> Vec<u8> {
    if random.below(20) == 0 {
        let start = pick(random, &[&[][..], &[0xff, 0xfe], &[0, 0, 0xfe, 0xff]]).to_vec();
        return start.into_iter().chain((0..random.below(64)).map(|_| random.word() as u8)).collect();
    }
    let mut bytes = original.to_vec();
    for _ in 0..=random.below(3) {
        let start = random.below(bytes.len() + 1);
        let span = |length: usize| start..(start + length).min(bytes.len());
        let fragment = pick(random, &FRAGMENTS).as_bytes().to_vec();
        let (range, replacement) = match random.below(6) {
            0 => (span(1), vec![random.word() as u8]),
            1 => (span(fragment.len()), fragment),
            2 => (span(0), fragment),
            3 => (span(0), bytes[span(random.below(40))].to_vec()),
            4 => (span(random.below(12)), Vec::new()),
            _ => (span(bytes.len()), Vec::new()),
        };
        bytes.splice(range, replacement);
    }
    bytes
}

fn decoded(bytes: Vec<u8>) -> Result<String> {
    text::decode(bytes).map_err(|(_, cause)| anyhow::anyhow!(cause))
}

fn job(mut config: Config, text: String) -> Result<Job> {
    config.train.steps = config.train.steps.min(2);
    let dataset = Dataset::for_training(&Corpus::new("words", text), &mut config, None)?;
    Job::fresh(config, dataset)
}

fn train(job: &Job, engine: EngineKind) -> Result<Checkpoint> {
    let mut training = TrainingLoop::new(job.with_config(job.config.clone())?, engine)?;
    training.run(|_| Ok(std::ops::ControlFlow::Break(())))?;
    let summary = training.summary(&mut crate::train::unobserved)?;
    training.record(summary)?;
    training.checkpoint()
}

fn tiny(settings: &[&str]) -> Result<Config> {
    Config::default().with(&[&["model.width=4", "model.mlp_width=3", "model.context=4"], settings].concat())
}

#[test]
fn random_changes_to_a_config_never_panic() {
    for_random_cases(1, |random| {
        let preset = pick(random, &PRESETS).1;
        let config = Config::parse(&decoded(mutated(preset.as_bytes(), random))?, "mutant", &[])?;
        assert_eq!(Config::parse(&config.to_toml(), "resolved", &[]).unwrap(), config);
        Ok(())
    });
}

#[test]
fn random_extreme_settings_never_panic() {
    let numbers = "0 1 2 3 4 7 8 64 4096 1e-9 1e-300 0.5 0.999999 16 9223372036854775807";
    let words = "encoder gelu layernorm stream adam momentum cosine psram stochastic nearest true false";
    let formats = "Q1.3 Q4.0 Q2.6 Q24.0 Q0.24 Q-16.20 Q20.-16 Q-16.40 Q40.-16 Q16.16 Q-16.48 Q48.-16";
    let mut keys = vec!["numerics.tensors.logits".to_string(), "numerics.tensors.head.weight".into()];
    let all =
        tiny(&["model.vocab=30", "hardware.lanes=4", "hardware.queue=8", "hardware.memory_bytes=65536"])
            .unwrap();
    for (name, table) in toml::Table::try_from(all).unwrap() {
        keys.extend(table.as_table().unwrap().keys().map(|key| format!("{name}.{key}")));
    }
    let values: Vec<&str> = [numbers, words, formats].iter().flat_map(|list| list.split(' ')).collect();
    let settings = keys.iter().flat_map(|key| values.iter().map(move |value| format!("{key}={value}")));
    let is_quick = |setting: &String| {
        !setting.starts_with("tapeout")
            && (setting.starts_with("hardware") || !setting.ends_with("4096"))
            && setting != "model.layers=64"
    };
    let settings: Vec<String> =
        settings.filter(|setting| is_quick(setting) && tiny(&[setting]).is_ok()).collect();
    for_random_cases(10, |random| {
        let optimizer =
            *pick(random, &["train.optimizer=sgd", "train.optimizer=momentum", "train.optimizer=adam"]);
        let mut chosen = vec![optimizer, "hardware.gelu=true", "hardware.adam=true"];
        chosen.extend((0..5).map(|_| pick(random, &settings).as_str()));
        // The test runner shows this line only if the test fails.
        println!("{}", chosen.join(" --set "));
        let job = job(tiny(&chosen)?, WORDS.into())?;
        train(&job, *pick(random, &[EngineKind::Golden, EngineKind::Golden, EngineKind::Float]))?;
        compile(&job.config, &job.graph, None).map(drop)
    });
}

#[test]
fn random_changes_to_data_never_panic() {
    for_random_cases(10, |random| {
        let kind = *pick(random, &["model.kind=decoder", "model.kind=encoder"]);
        let format = *pick(random, &["data.format=lines", "data.format=stream"]);
        let context = format!("model.context={}", 1 + random.below(12));
        let job = job(tiny(&[kind, format, &context])?, decoded(mutated(WORDS.as_bytes(), random))?)?;
        let checkpoint = train(&job, EngineKind::Golden)?;
        assert_eq!(Checkpoint::from_bytes(&checkpoint.to_bytes()).unwrap(), checkpoint);
        Ok(())
    });
}

#[test]
fn random_changes_to_a_checkpoint_never_panic() {
    let job = job(tiny(&["train.optimizer=momentum"]).unwrap(), WORDS.into()).unwrap();
    let mut original = train(&job, EngineKind::Golden).unwrap().to_bytes();
    // A checksum would refuse every change before the rest of the reader saw it.
    let key = original.windows(8).position(|bytes| bytes == b"checksum").unwrap();
    original[key] = b'_';
    for_random_cases(1, |random| {
        let Checkpoint { config, vocabulary, tensors, .. } =
            Checkpoint::from_bytes(&mutated(&original, random))?;
        let dataset = Dataset::new(&Corpus::new("words", WORDS), &config, vocabulary)?;
        train(&Job { tensors, ..Job::fresh(config, dataset)? }, EngineKind::Golden).map(drop)
    });
}
