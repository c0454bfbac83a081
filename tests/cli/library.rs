//! The library's `Model`, `Trainer` and `Chip`, against the program.

use std::{fs, ops::ControlFlow};

use serde::Serialize;
use serde_json::Value;
use tapegrad::{
    Chip, Config, EngineKind, Failure, Model, Progress, SampleOptions, Stage, Start, Trained, Trainer,
    unobserved,
};

use crate::sandbox::{Sandbox, project_file};

const STEPS: u64 = 60;
const WORDS: &str = "words.txt";

/// A sandbox with a file of words, and `run.toml`, which trains a small model on them with bare widths.
fn sandbox_and_config() -> (Sandbox, Config) {
    let sandbox = Sandbox::new();
    let words = (0..40).map(|number| format!("{}{}\n", "ab".repeat(1 + number % 3), "c".repeat(number % 4)));
    sandbox.write(WORDS, String::from_iter(words));
    let tables = "[model]\nwidth = 8\nheads = 2\n[numerics]\nbits = 16\n";
    sandbox.write("run.toml", format!("{tables}[data]\npath = \"{WORDS}\"\n[train]\nsteps = {STEPS}\n"));
    let config = Config::load(sandbox.path("run.toml"), &[]).unwrap();
    (sandbox, config)
}

fn trainer(config: &Config) -> Trainer {
    Trainer::new(config, Start::Random, None).unwrap()
}

/// An observer that cancels once `stage` has done `least` items.
fn cancel_in(stage: Stage, least: u64) -> impl FnMut(Progress) -> ControlFlow<()> {
    move |progress| {
        let is_due = progress.stage == stage && progress.done >= least;
        if is_due { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }
}

#[track_caller]
fn assert_interrupted<T: std::fmt::Debug>(result: anyhow::Result<T>) {
    let error = result.unwrap_err();
    assert!(matches!(error.downcast_ref(), Some(Failure::Interrupted(_))), "{error:#}");
}

fn json(result: impl Serialize) -> Value {
    serde_json::to_value(result).unwrap()
}

#[test]
fn a_model_is_the_programs_and_survives_saving() {
    let (sandbox, config) = sandbox_and_config();
    let (model, summary) = trainer(&config).run(unobserved).unwrap().finished().unwrap();
    let printed = sandbox.json("train run.toml --engine golden --out run");
    assert_eq!(printed["weights_sha256"], model.weights_sha256());
    assert_eq!(tapegrad::train(&config, EngineKind::Golden).unwrap().heldout_loss, summary.heldout_loss);

    let saved = model.save(sandbox.path("saved")).unwrap();
    assert_eq!(fs::read(&saved).unwrap(), fs::read(sandbox.path("run/model.safetensors")).unwrap());
    let reopened = Model::open(saved).unwrap();
    assert!(reopened.weights().eq(model.weights()));
    let count: usize = model.weights().map(|weight| weight.values.len()).sum();
    assert_eq!(count as u64, summary.parameters);

    let evaluation = model.evaluate(sandbox.path(WORDS), unobserved).unwrap();
    assert_eq!(json(evaluation), sandbox.json("eval run --data words.txt"));
    let options = SampleOptions { prompt: "a".into(), seed: 3, ..Default::default() };
    let samples = model.sample(&options, unobserved).unwrap();
    assert_eq!(json(samples), sandbox.json("sample run --prompt a --seed 3"));
    assert_interrupted(model.evaluate(sandbox.path(WORDS), cancel_in(Stage::Scoring, 2)));
    assert_interrupted(model.sample(&options, cancel_in(Stage::Sampling, 2)));
}

#[test]
fn a_cancelled_run_keeps_its_model_and_can_be_continued() {
    let (sandbox, config) = sandbox_and_config();
    assert_interrupted(trainer(&config).run(cancel_in(Stage::Rehearsing, 2)));

    let scoring = trainer(&config).run(cancel_in(Stage::Scoring, 0)).unwrap();
    let Trained::Cancelled { model: whole, stage: Stage::Scoring, .. } = scoring else {
        panic!("{scoring:?}")
    };
    assert_eq!(whole.steps(), STEPS);

    let saving = trainer(&config).save_to(sandbox.path("run")).unwrap();
    let training = saving.run(cancel_in(Stage::Training, 1)).unwrap();
    let Trained::Cancelled { model: part, stage: Stage::Training, .. } = training else {
        panic!("{training:?}")
    };
    assert!((1..STEPS).contains(&part.steps()));
    assert_eq!(Model::open(sandbox.path("run")).unwrap().weights_sha256(), part.weights_sha256());

    let continued = Trainer::new(&config, part.into(), None).unwrap().run(unobserved).unwrap();
    assert_eq!(continued.finished().unwrap().0.weights_sha256(), whole.weights_sha256());
}

#[test]
fn a_failed_run_keeps_its_model_if_the_search_for_a_remedy_is_cancelled() {
    let (_sandbox, config) = sandbox_and_config();
    let config = config.with(&["train.learning_rate=16"]).unwrap();
    let trained = trainer(&config).run(cancel_in(Stage::TryingRemedy, 0)).unwrap();
    let Trained::Cancelled { model, stage: Stage::TryingRemedy, .. } = trained else { panic!("{trained:?}") };
    assert_eq!(model.steps(), STEPS);
}

#[test]
fn an_adapter_exports_alone_or_merged_as_the_program_exports_it() {
    let sandbox = Sandbox::new();
    sandbox.write(WORDS, "no more\nlong line\n".repeat(10));
    let data = format!("data.path={}", sandbox.path(WORDS).display());
    let config = Config::load("microgpt", &[&data, "train.steps=2", "train.lora_rank=2", "model.context=8"]);
    sandbox.write("run.toml", config.unwrap().to_toml());
    let base = project_file("tests/oracle/hub/gpt2");
    let mut train = sandbox.command("train run.toml --engine float --out run --from");
    assert!(train.arg(&base).output().unwrap().status.success());

    let options = tapegrad::ModelOptions { base: Some(base), ..Default::default() };
    let adapter = Model::open_with(sandbox.path("run"), options).unwrap();
    let saved = adapter.save(sandbox.path("saved")).unwrap();
    assert_eq!(fs::read(saved).unwrap(), fs::read(sandbox.path("run/model.safetensors")).unwrap());
    assert!(adapter.export(sandbox.path("adapter")).unwrap().base.is_some());
    assert!(sandbox.path("adapter/adapter_model.safetensors").is_file());

    assert_eq!(adapter.merged().export(sandbox.path("merged")).unwrap().base, None);
    sandbox.json("export run --merge --out printed");
    let hash = |folder| Model::open(sandbox.path(folder)).unwrap().weights_sha256();
    assert_eq!(hash("merged"), hash("printed"));
}

#[test]
fn a_chips_results_are_what_the_program_prints() {
    let (sandbox, config) = sandbox_and_config();
    let generated = Chip::new(&config, Start::Random, None).unwrap().generate(sandbox.path("chip")).unwrap();
    let mut printed = sandbox.json("generate run.toml");
    printed["folder"] = generated.folder.clone().into();
    assert_eq!(json(generated), printed);

    let chip = Chip::new(&config, Start::Random, Some(&sandbox.path("chip/chip.toml"))).unwrap();
    assert_eq!(json(chip.estimate().unwrap()), sandbox.json("estimate run.toml --chip chip/chip.toml"));
    let image = chip.image(sandbox.path("image"), unobserved).unwrap();
    assert_eq!(json(image), sandbox.json("image run.toml --chip chip/chip.toml"));
    assert_interrupted(chip.image(sandbox.path("cancelled"), cancel_in(Stage::Training, 0)));
}
