//! Trains chips in lock-step with the golden model, and compares every result that they store.
//!
//! The golden model is the fixed-point software that defines the bits which a chip must give.

use crate::{
    config::Config,
    data::{Corpus, Dataset, Example},
    machine::compile,
    sim::{Options, Session, Simulator, plain_engine},
    train::{Diff, EngineKind, Job, Runner, diff},
};

const LAYERNORM: &str = "model.vocab=11 model.context=8 model.width=8 model.heads=2 model.layers=2 \
    model.mlp_width=16 model.norm=layernorm model.norm_affine=true model.final_norm=true";
const ODD_SIZES: &str = "model.vocab=5 model.context=7 model.width=9 model.heads=3 model.layers=2 \
    model.mlp_width=13 model.norm_affine=true";
/// A model that is small enough for Icarus.
pub const TINY: &str = "model.context=3 model.width=4 model.heads=2 model.mlp_width=5";

/// A job for a preset with `settings`. Its data is 200 made-up words over an alphabet of four letters.
pub fn try_job(preset: &str, settings: &[&str]) -> anyhow::Result<Job> {
    let words: Vec<_> = settings.iter().flat_map(|line| line.split_whitespace()).collect();
    let mut config = Config::load(preset, &words)?;
    let word = |number: usize| {
        let letters =
            (0..1 + number * 7 % 19).map(move |place| b"abcd"[(number >> (place % 5)) * (place + 1) % 4]);
        letters.chain(*b"\n")
    };
    let file = tempfile::NamedTempFile::new()?;
    std::fs::write(&file, (0..200).flat_map(word).collect::<Vec<_>>())?;
    let dataset = Dataset::for_training(&Corpus::load(Some(file.path()))?, &mut config, None)?;
    Job::fresh(config, dataset)
}

pub fn job(preset: &str, settings: &[&str]) -> Job {
    try_job(preset, settings).unwrap()
}

/// Asserts that `steps` steps are bit-exact, and that more elements were compared than the weights' updates alone.
#[track_caller]
pub fn bit_exact(job: &Job, steps: u64, options: Options) -> Diff {
    let diff = diff(job, steps, options, None).unwrap();
    diff.check().unwrap();
    assert!(diff.bit_exact && diff.elements_compared > steps * job.config.trainable_count());
    diff
}

/// Generates two texts token by token, and checks the chip's logits after each token. The second text starts with the
/// first half of the first, so the chip must drop some of attention's cached keys and values and keep the others. Gives
/// the mean cycles for a token.
pub fn generates(job: &Job, options: &Options) -> anyhow::Result<f64> {
    let Job { config, graph, tensors, chip, .. } = job;
    let mut session = Session::new(config, graph, compile(config, graph, chip.as_ref())?, options)?;
    let mut golden = plain_engine(graph, &config.train);
    session.load(tensors)?;
    golden.load(tensors)?;
    let context = config.model.context;
    let vocab = graph[graph.logits].columns.end;
    for (kept, stride) in [(0, 3), (context / 2, 1)] {
        let token = |place: usize| (place * if place < kept { 3 } else { stride } % vocab) as u32;
        let tokens = Vec::from_iter((0..context).map(token));
        for end in kept + 1..=context {
            let expected = golden.logits(&tokens[..end])?.split_off((end - 1) * vocab);
            anyhow::ensure!(
                session.logits_at(&tokens[..end], end - 1)? == expected,
                "the logits of {end} tokens differ"
            );
        }
    }
    Ok(session.cycles_per_generated_token().unwrap())
}

fn icarus() -> Options {
    Options { simulator: Simulator::Icarus, ..Options::default() }
}

/// The golden model does not depend on the number of multipliers, so this also shows that all give the same
/// weights.
#[test]
fn three_shapes_are_bit_exact_on_1_4_and_16_multipliers() {
    for multipliers in [1, 4, 16] {
        let hardware = format!(
            "hardware.multipliers={multipliers} hardware.memory_bytes=65536 hardware.instructions=512"
        );
        for shape in ["", LAYERNORM, ODD_SIZES] {
            bit_exact(&job("microgpt", &[&hardware, shape]), 2, Options::default());
        }
    }
}

#[test]
fn every_way_to_share_rams_trains_and_generates_with_no_unknown_bit() {
    let model = "model.vocab=21 model.context=5 model.width=6 model.heads=2 model.mlp_width=9";
    for hardware in [
        "hardware.multipliers=8",
        "hardware.multipliers=16 hardware.lanes=4 train.batch=2",
        "hardware.multipliers=6 hardware.lanes=2 hardware.rams=2 hardware.single_port=true",
        "hardware.multipliers=8 hardware.rams=1 hardware.logarithms=2 numerics.bits=5",
        "hardware.multipliers=3 hardware.lanes=1 hardware.memory_bytes=3840 hardware.queue=2",
    ] {
        let job = job("int8", &[model, hardware]);
        bit_exact(&job, 1, icarus());
        generates(&job, &icarus()).expect(hardware);
    }
}

#[test]
fn a_chip_that_keeps_its_keys_and_values_generates_in_under_half_the_cycles() {
    let llama = "model.positions=rotary model.width=8 model.heads=2 model.kv_heads=1 model.layers=2 model.mlp_width=8";
    for (preset, chip) in [("microgpt", "hardware.multipliers=1"), ("tinytapeout-small", "")] {
        let cycles = |kind| generates(&job(preset, &[llama, chip, kind]), &Options::default()).unwrap();
        assert!(cycles("model.kind=decoder") < 0.5 * cycles("model.kind=encoder"), "{preset}");
    }
}

#[test]
fn batches_saturate_and_wrap_round_a_short_queue() {
    let settings = "hardware.multipliers=2 hardware.queue=4 train.batch=3 train.init_deviation=4";
    assert!(bit_exact(&job("int8", &[TINY, settings]), 2, icarus()).saturations > 0);
}

#[test]
fn a_two_dimensional_array_runs_every_gpt2_option_with_adam() {
    let settings = "model.context=9 model.width=6 model.heads=2 model.layers=1 model.mlp_width=7 train.batch=2 \
        hardware.multipliers=6 hardware.lanes=2 hardware.recompute=true hardware.adam=true train.optimizer=adam";
    bit_exact(&job("gpt2-mini", &[settings]), 2, Options::default());
}

#[test]
fn the_mean_clipping_and_long_rows_are_bit_exact_on_both_memories() {
    let settings =
        "model.vocab=240 train.batch=2 train.optimizer=momentum train.reduction=mean train.clip=0.1";
    for preset in ["microgpt", "tinytapeout"] {
        let room = "hardware.adam=true hardware.multipliers=2";
        bit_exact(&job(preset, &[TINY, settings, room]), 2, Options::default());
    }
}

#[test]
fn llamas_ops_adapters_and_ids_wider_than_an_operand_are_bit_exact_on_both_memories() {
    let llama = "model.positions=rotary model.activation=swiglu model.width=8 model.heads=4 model.kv_heads=2";
    let adapted = "train.lora_rank=2 train.lora_targets=all-linear";
    for preset in ["int8", "tinytapeout"] {
        let room = "hardware.wide_ids=true hardware.multipliers=2 model.vocab=300";
        bit_exact(&job(preset, &[TINY, llama, room]), 2, Options::default());
        bit_exact(&job(preset, &[TINY, llama, room, adapted]), 2, Options::default());
    }
}

#[test]
fn the_profile_accounts_for_every_cycle_and_every_useful_product() {
    for preset in ["microgpt", "tinytapeout-small"] {
        let job = job(preset, &[TINY, "hardware.multipliers=1"]);
        let diff = bit_exact(&job, 1, icarus());
        let mut batch = [Example::default()];
        job.dataset.fill_batch(0, 0, &mut batch);
        let useful = job.graph.useful_multiply_adds(batch[0].tokens.len());
        assert_eq!(diff.profile.iter().map(|row| row.cycles).sum::<u64>(), diff.cycles);
        assert_eq!(diff.profile.iter().map(|row| row.multiply_adds).sum::<u64>(), useful);
        assert!(diff.profile.iter().all(|row| row.working >= row.multiply_adds && row.bytes_moved > 0));
    }
}

#[test]
fn the_psram_presets_train_through_the_pins_at_any_return_delay() {
    for preset in ["tinytapeout", "tinytapeout-small", "tinytapeout-mini"] {
        bit_exact(
            &job(preset, &["model.context=5"]),
            1,
            Options { return_delay_ns: 30.0, ..Options::default() },
        );
        for return_delay_ns in [0.0, 15.0] {
            let options =
                Options { return_delay_ns, load_over_link: return_delay_ns == 0.0, ..Options::default() };
            bit_exact(&job(preset, &[TINY]), 2, options);
        }
        let too_late = Options { return_delay_ns: 40.0, ..Options::default() };
        assert!(!diff(&job(preset, &[TINY]), 1, too_late, None).unwrap().bit_exact);
    }
}

#[test]
fn the_chip_of_ram_macros_trains_and_generates_microgpt_and_models_of_two_layers() {
    let first = job("tinytapeout-ihp", &["model.vocab=27"]);
    let chip = compile(&first.config, &first.graph, None).unwrap().chip();
    let on_it = |settings| Job { chip: Some(chip.clone()), ..job("tinytapeout-ihp", &[settings]) };
    for model in ["model.vocab=27", "model.layers=2 model.width=8 model.mlp_width=32", ODD_SIZES] {
        bit_exact(&on_it(model), 1, Options::default());
    }
    generates(&on_it(LAYERNORM), &Options::default()).unwrap();
    assert!(
        bit_exact(&on_it(&format!("{TINY} train.batch=3 train.init_deviation=4")), 2, icarus()).saturations
            > 0
    );
}

#[test]
fn a_psram_chip_trains_a_deeper_model_than_it_was_made_for() {
    let first = job("tinytapeout", &[]);
    let chip = compile(&first.config, &first.graph, None).unwrap().chip();
    let deeper = job("tinytapeout", &[ODD_SIZES, "model.norm=layernorm"]);
    assert_eq!(compile(&deeper.config, &deeper.graph, None).unwrap().chip(), chip);
    bit_exact(&Job { chip: Some(chip), ..deeper }, 1, Options::default());
}

#[test]
fn a_psram_chip_runs_the_forward_pass_between_steps() {
    let Job { config, dataset, graph, tensors, .. } = job("tinytapeout-small", &[TINY, "train.steps=2"]);
    let mut runner = Runner::new(EngineKind::Rtl, &config, &graph, None, &tensors).unwrap();
    for step in 0..2 {
        let mut batch = vec![Example::default()];
        dataset.fill_batch(0, step, &mut batch);
        runner.software.step(step, &batch).unwrap();
        runner.follow(step, &[batch]).unwrap();
        assert_eq!(runner.forward(&Example::unscored(&[0, 2])).unwrap().len(), 2 * dataset.vocabulary.size());
    }
    assert_ne!(runner.read().unwrap(), tensors);
}
